use super::*;

/// With every line changed.
fn all_in(path: &str, source: &str) -> Changes {
    changes_in(path, source, &(1..=source.lines().count() as u32).collect()).unwrap()
}

#[test]
fn each_language_has_its_operators_constants_conditions_and_statements_broken() {
    for (path, source, expected) in [
        (
            "a.py",
            "if a is not b:\n  f(1)",
            &[
                "if a is b:\n  f(1)",
                "if (not (a is not b)):\n  f(1)",
                "if a is not b:\n  f(2)",
                "if a is not b:\n  pass",
            ][..],
        ),
        ("a.py", "\u{feff}x = True\r\n", &["\u{feff}x = False\r\n", "\u{feff}pass\r\n"]),
        ("a.js", "if (a) throw e;", &["if (!((a))) throw e;", "if (a) ;"]),
        ("a.ts", "const a: 1 = b < c;", &["const a: 1 = b >= c;"]),
        ("a.tsx", "const a = <b c={d && e} />;", &["const a = <b c={d || e} />;"]),
        ("a.go", "func f() { n += m }", &["func f() { n -= m }", "func f() {  }"]),
        (
            "a.rs",
            "fn f() -> u8 { g(); if let A = a { 1_0 } else { b } }",
            &[
                "fn f() -> u8 { g(); if let A = a { 11 } else { b } }",
                "fn f() -> u8 {  if let A = a { 1_0 } else { b } }",
            ],
        ),
    ] {
        assert_eq!(all_in(path, source).mutants.iter().map(Mutant::mutated).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn comments_types_imports_and_tests_are_no_code() {
    for (path, source) in [
        ("a.py", "\"\"\"1 + 1\"\"\"\nimport os\n# a > b"),
        ("a.ts", "interface A { b: 1 }\n/* a + b */"),
        ("a.rs", "/// 1 + 1\n#[cfg(test)]\nmod tests { fn f() { 1 + 1; } }\n#[test]\nfn g() { h(); }"),
    ] {
        let changes = all_in(path, source);
        assert!(!changes.has_code && changes.mutants.is_empty(), "{source}");
    }
    let logging = all_in("a.py", "logger.info(1)");
    assert!(logging.has_code && logging.mutants.is_empty());
    assert!(changes_in("a.c", "int a = 1;", &[1].into()).is_none());
}

#[test]
fn only_changed_lines_are_broken_and_each_function_has_its_turn_first() {
    let source = "def f():\n  a(1)\n  b()\n  unchanged(1)\ndef g():\n  c(1)\n";
    let mutants = spread(changes_in("a.py", source, &[2, 3, 6].into()).unwrap().mutants);
    assert_eq!(mutants.iter().map(|mutant| mutant.line).collect::<Vec<_>>(), [2, 6, 3, 2, 6]);
}
