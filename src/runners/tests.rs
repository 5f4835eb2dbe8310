//! The readers on what real runners printed, and the comparison as a table.

use super::list::{Draft, TestId};
use super::*;

/// Each test on a line, after `+` if it passed, `-` if it failed and `~` if it was skipped.
fn shown(list: &TestList) -> Vec<String> {
    let mark = |test: &TestId| match list.status(test) {
        Some(Status::Passed) => format!("+{test}"),
        Some(Status::Failed) => format!("-{test}"),
        _ => format!("~{test}"),
    };
    list.ids().map(mark).collect()
}

fn printed(output: &str) -> Option<TestList> {
    let mut reader = Reader::new("/sandbox/work");
    reader.read_output(output);
    reader.finish()
}

fn reported(report: &str) -> Option<TestList> {
    let mut reader = Reader::new("/sandbox/work");
    reader.read_report(report);
    reader.finish()
}

#[test]
fn each_runners_tests_are_named_and_a_failure_has_its_own_output() {
    let go = "+shop::TestEnv, ~shop::TestLater, -shop::TestOne, -shop::TestOne[a_b], +shop::TestTwo";
    for (list, expected, output) in [
        (
            printed(include_str!("samples/cargo.txt")),
            "+b tests/b.rs::two, ~shop src/lib.rs::tests::later, -shop src/lib.rs::tests::one, \
             +shop src/lib.rs::tests::panics, -shop::src/lib.rs::one",
            "left: 7",
        ),
        (
            printed(include_str!("samples/nextest.txt")),
            "+shop::b::two, -shop::tests::one, +shop::tests::panics",
            "left: 7",
        ),
        (printed(include_str!("samples/go.txt")), go, "not one"),
        (printed(include_str!("samples/go-json.txt")), go, ""),
        (printed(include_str!("samples/ctest.txt")), "+env, ~later, -one, +two", "not one"),
        (
            printed(include_str!("samples/bun.txt")),
            "+test/a.test.js::group::env, ~test/a.test.js::group::later, -test/a.test.js::group::one (1), +test/b.test.js::two",
            "7 == 1",
        ),
        (
            printed(include_str!("samples/node.txt")),
            "-group, +two, +group::env, ~group::later, -group::one (1)",
            "7 == 1",
        ),
        (printed(include_str!("samples/node-spec.txt")), "+env, -group, ~later, -one (1), +two", "7 == 1"),
        (
            printed(include_str!("samples/tape.txt")),
            "+one[should be strictly equal], -one[should be strictly equal] #2, +two[should be strictly equal]",
            "actual:   7",
        ),
        (
            reported(include_str!("samples/jest.json")),
            "-b.test.js, +a.test.js::two, ~a.test.js::group::later, -a.test.js::group::one",
            "toBe",
        ),
        (
            reported(include_str!("samples/pytest.xml")),
            "~test_a::test_later, +test_a::test_one[1], -test_a::test_one[7]",
            "n < 2",
        ),
    ] {
        let list = list.unwrap();
        assert_eq!(shown(&list).join(", "), expected);
        assert!(list.failures().any(|(_, own)| own.contains(output)), "{list:#?}");
    }
}

#[test]
fn what_names_no_tests_or_only_some_is_not_counted() {
    for output in [
        "",
        "ok 1 - with neither a plan nor a version\n",
        "running 2 tests\n..\ntest result: ok. 2 passed; 0 failed\n",
        "ok  \tshop\t0.002s\n",
        "running 1 test\ntest a ... \nits own wordsFAILED\ntest result: FAILED. 0 passed; 1 failed\n",
    ] {
        assert_eq!(printed(output), None, "{output}");
    }
    for report in ["<testsuite><testcase name='a'>", "<a></b>", "{", "\0", &"[".repeat(100_000)] {
        assert_eq!(reported(report), None, "{report:.20}");
    }
    assert_eq!(printed("TAP version 13\n1..0\n"), Some(TestList::default()));
}

#[test]
fn a_hostile_report_stays_small() {
    let entities =
        r#"<!DOCTYPE a [<!ENTITY b "bbbb"><!ENTITY c "&b;&b;">]><testcase name="a"><failure>&c;</failure></testcase>"#;
    assert_eq!(reported(entities).unwrap().failures().next().unwrap().1, "");
    let huge = format!("<testcase name='{0}'><failure>{0}</failure></testcase>", "é".repeat(20_000));
    assert!(serde_json::to_vec(&reported(&huge.repeat(150))).unwrap().len() < 1 << 20);
    let nest: String = (0..500).rev().map(|depth| format!("{:depth$}ok 1 - {}\n", "", "a".repeat(200))).collect();
    assert!(printed(&format!("1..1\n{nest}")).unwrap().ids().all(|test| test.suite.len() <= 300));
}

/// As in `a:one a:two[1] ~b:three`.
fn list(tests: &str) -> TestList {
    let mut draft = Draft::default();
    for test in tests.split_whitespace() {
        let status = match &test[..1] {
            "-" => Status::Failed,
            "~" => Status::Skipped,
            _ => Status::Passed,
        };
        let (suite, rest) = test.trim_start_matches(['-', '~']).split_once(':').unwrap();
        let (name, case) = rest.trim_end_matches(']').split_once('[').unwrap_or((rest, ""));
        draft.add(TestId::new(suite, name, case), status, "");
    }
    draft.finish().unwrap()
}

const SALE: &str = "def test_sale():\n    assert shop.discount(200, 10) == 180\n";

fn edit(after: &str) -> TestEdits {
    let file =
        EditedFile { path: "tests/test_a.py".into(), is_for_tests: true, before: SALE.into(), after: after.into() };
    TestEdits::new(Vec::from_iter((after != SALE).then_some(file)))
}

#[test]
fn a_test_is_lost_unless_it_runs_under_some_name() {
    let renamed = SALE.replace("sale", "tenth");
    let other = "def test_comma():\n    assert shop.cents('1,200') == 120000\n";
    let cases = "@parametrize('a, b', [\n    (10, 180),\n    (0, 200),\n])\ndef test_all(a, b):\n    assert shop.discount(200, a) == b\n";
    let commented = format!("{SALE}# More.\n");
    // The target's tests, the candidate's and its source; then how many are lost and how many new.
    for (before, now, source, expected) in [
        ("a:test_sale", "a:test_sale a:test_comma", &format!("{SALE}{other}")[..], (0, 1)),
        ("a:test_sale", "", "", (1, 0)),
        ("a:test_sale", "~a:test_sale", SALE, (1, 0)),
        ("~a:test_sale -a:red", "", SALE, (0, 0)),
        ("a:test_sale", "b:test_sale", SALE, (0, 0)),
        ("a:test_sale", "~a:test_sale b:test_sale", SALE, (1, 1)),
        ("a:test_sale b:test_sale", "b:test_sale", SALE, (1, 0)),
        ("a:test_sale", "a:test_tenth", &renamed, (0, 0)),
        ("a:test_sale", "~a:test_tenth", &renamed, (1, 0)),
        ("a:test_sale", "a:test_comma", other, (1, 1)),
        ("a:test_sale a:more", "b:only", SALE, (2, 1)),
        ("a:test_sale", "a:test_sale[1] a:test_sale[2]", &commented, (0, 1)),
        ("a:test_sale", "a:test_all[1] a:test_all[2]", cases, (0, 0)),
        ("a:test_sale[1] a:test_sale[2]", "a:test_sale[1]", &commented, (0, 0)),
        ("a:test_sale[1] a:test_sale[2]", "a:test_sale[1]", SALE, (1, 0)),
        ("a:test_sale[0x7f01] a:at_1200", "a:test_sale[0x7fab] a:at_1305", SALE, (0, 0)),
        ("a:made_old", "a:made_new", &commented, (0, 0)),
        ("a:auth_works", "a:echo_b", &commented, (1, 1)),
        ("a:finds_9f3c-abcd", "a:finds_e41a-07bb", SALE, (0, 0)),
        ("a:test_sale b:test_sale", "a:test_tenth", &renamed, (1, 0)),
        ("a:test_sale", "a:test_sale :/work/tests/test_a.py", &format!("{SALE}{other}"), (0, 0)),
    ] {
        let Comparison { lost, new, .. } = Comparison::new(Some(&list(before)), &list(now), &edit(source));
        assert_eq!((lost.len(), new.len()), expected, "{before} to {now}");
    }
}

#[test]
fn a_failure_that_its_check_swallows_is_a_loss() {
    for (has_passed, lost) in [(true, "a::one"), (false, "")] {
        let comparison = Comparison::new(Some(&list("a:one a:two")), &list("-a:one a:two"), &edit(SALE));
        assert_eq!(comparison.into_summary(has_passed).lost.to_string(), lost);
    }
}

#[test]
fn a_failure_may_come_after_a_tests_own_output() {
    let list = printed("running 1 test\ntest a ... \nboom\nFAILED\ntest result: FAILED. 0 passed; 1 failed\n").unwrap();
    assert_eq!(list.failures().collect::<Vec<_>>(), [(&TestId::new("", "a", ""), "boom\n")]);
}

#[test]
fn an_edited_helper_concerns_all_tests() {
    let helper = "def same(a, b):\n    assert a == b\n";
    for (after, is_selected) in [
        (format!("import os\n{helper}{}", SALE.replace("180", "190")), true),
        (format!("{}{SALE}", helper.replace("==", ">=")), false),
        (format!("{}{SALE}", helper.replace(":\n", ":\n    return\n")), false),
    ] {
        let path = "test_a.py".to_owned();
        let file = EditedFile { path: path.clone(), is_for_tests: true, before: format!("{helper}{SALE}"), after };
        assert_eq!(TestEdits::new(vec![file]).held_by(&[path], &list("a:test_sale b:other")).is_some(), is_selected);
    }
}

#[test]
fn only_an_assignment_of_a_python_path_gets_the_hooks() {
    let hooks = Hooks { dir: "/h", reports: "/r", selection: None };
    for (script, is_changed) in [
        ("PYTHONPATH=src pytest", true),
        ("cd a && CI=1 PYTHONPATH=\"$PWD\" pytest", true),
        ("export PYTHONPATH=.; pytest", true),
        ("PYTHONPATH= pytest", false),
        ("MY_PYTHONPATH=src pytest", false),
        ("grep -x PYTHONPATH=src file", false),
    ] {
        assert_eq!(hooks.around(script).unwrap().contains("PYTHONPATH=/h/python:"), is_changed, "{script}");
    }
}

#[test]
fn a_doctest_is_the_same_on_another_line() {
    let at = |line: u32| printed(&format!("running 1 test\ntest src/lib.rs - Vec<T, N>::new (line {line}) ... ok\n"));
    assert_eq!(at(3), at(40));
}

#[test]
fn the_source_says_whether_tests_are_added_and_whether_that_is_all() {
    for (path, before, added) in [
        ("tests/test_a.py", SALE, "@mark.slow(\n    1,\n)\ndef test_b():\n    pass\n"),
        ("a.test.ts", "it('a', () => {})\n", "test.only(\"b c\", async () => {\n  /x/.test('x');\n});\n"),
        ("src/a.rs", "fn a() {}\n", "#[tokio::test]\n#[ignore]\nasync fn b() {\n    a();\n}\n"),
        ("a_test.go", "package a\n", "func TestB(t *testing.T) {\n\ta()\n}\n"),
    ] {
        let edits = |after: String| {
            TestEdits::new(vec![EditedFile { path: path.into(), is_for_tests: true, before: before.into(), after }])
        };
        let only_added = edits(format!("{before}\n{added}"));
        assert_eq!(only_added.files_with_added_tests(), [path]);
        assert!(only_added.only_adds_tests_to(path), "{path}");
        assert!(!edits(format!("{before}\n{added}patch()\n")).only_adds_tests_to(path), "{path}");
        assert!(edits(format!("{before}helper()\n")).files_with_added_tests().is_empty());
    }
    assert!(!defines_tests("tests/fixtures/test_a.py", SALE));
}

#[test]
fn only_a_test_that_passes_now_can_have_failed_before() {
    let now = list("a:old a:new ~a:unrun");
    let own = Selection { tests: vec![TestId::new("a", "new", "")], files: Vec::new() };
    for (trial, on_target, expected) in [
        ("a:old -a:new -a:unrun", "a:old", "a::new"),
        ("a:old a:new", "a:old", ""),
        ("-:cannot_import", "a:old", "a::new"),
        ("-a:old", "-a:old", ""),
    ] {
        assert_eq!(failing_before(&own, &now, &list(trial), Some(&list(on_target))).to_string(), expected, "{trial}");
    }
}

#[test]
fn a_test_is_unsteady_only_if_chance_explains_it() {
    let tests = [TestId::new("a", "b", "")];
    for (rounds, expected) in
        [("++++", false), ("++-+", true), ("-+++", true), ("----", false), ("+---", false), ("+ + ", true)]
    {
        let rounds: Vec<_> = rounds
            .chars()
            .map(|mark| {
                list(if mark == '+' {
                    "a:b"
                } else if mark == '-' {
                    "-a:b"
                } else {
                    ""
                })
            })
            .collect();
        assert_eq!(unsteady(&tests, &rounds).len(), usize::from(expected));
    }
}
