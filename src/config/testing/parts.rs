//! Moving the part of a file that concerns tests into another version of it, and leaving the rest.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::{doctests, sections, speaks_of_tests};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TestPart {
    Tests,
    Runner,
    /// With doctests.
    RustModules,
    PythonDoctests,
    /// Of make or just.
    Recipes,
    SetupCfg,
    PackageJson,
    Pyproject,
    CargoToml,
    CargoConfig,
}

impl TestPart {
    pub fn is_whole_file(self) -> bool {
        matches!(self, Self::Tests | Self::Runner)
    }

    /// As against settings for their runner.
    pub fn holds_tests(self) -> bool {
        matches!(self, Self::Tests | Self::RustModules | Self::PythonDoctests)
    }

    /// `host` with the part that `donor` has. Nothing if theirs is the same.
    pub fn graft(self, donor: &str, host: &str) -> Option<String> {
        let donor = &crate::text::as_typed(donor);
        let host = &crate::text::as_typed(host);
        let keys: &[&str] = match self {
            Self::Tests | Self::Runner => return (donor != host).then(|| donor.clone()),
            Self::RustModules => {
                let with_doctests = doctests::graft(doctests::in_rust, donor, host);
                return sections::graft(sections::rust_items, donor, with_doctests.as_ref().unwrap_or(host))
                    .or(with_doctests);
            }
            Self::PythonDoctests => return doctests::graft(doctests::in_python, donor, host),
            Self::Recipes => return sections::graft(sections::recipes, donor, host),
            Self::SetupCfg => return sections::graft(sections::ini, donor, host),
            Self::PackageJson => return graft_package(donor, host),
            Self::Pyproject => &["tool.pytest", "tool.tox"],
            Self::CargoConfig => &["target", "alias"],
            Self::CargoToml => {
                &["test", "lib.test", "lib.doctest", "lib.harness", "package.autotests", "workspace.default-members"]
            }
        };
        let (donor, before): (toml::Table, toml::Table) = (donor.parse().unwrap_or_default(), host.parse().ok()?);
        let mut host = before.clone();
        for key in keys {
            let (table, name) = key.split_once('.').map_or((None, *key), |(table, name)| (Some(table), name));
            let value = table.map_or(donor.get(name), |table| donor.get(table)?.get(name));
            if let Some(table) = table.filter(|_| value.is_some()) {
                host.entry(table).or_insert(toml::Table::new().into());
            }
            let place = match table {
                Some(table) => host.get_mut(table).and_then(toml::Value::as_table_mut),
                None => Some(&mut host),
            };
            match (place, value) {
                (Some(place), Some(value)) => _ = place.insert(name.to_owned(), value.clone()),
                (Some(place), None) => _ = place.remove(name),
                (None, _) => {}
            }
        }
        (host != before).then(|| host.to_string())
    }
}

/// Values stay as they were written, since the order of keys matters in `exports`.
fn graft_package(donor: &str, host: &str) -> Option<String> {
    type Object = BTreeMap<String, Box<RawValue>>;
    fn graft(donor: &Object, host: &mut Object, concerns_tests: &dyn Fn(&str) -> bool) -> bool {
        let part = |object: &Object| {
            let fields = object.iter().filter(|(key, _)| concerns_tests(key));
            fields.map(|(key, it)| (key.clone(), it.get().parse::<serde_json::Value>().ok())).collect::<Vec<_>>()
        };
        let differs = part(donor) != part(host);
        host.retain(|key, _| !concerns_tests(key));
        host.extend(donor.clone().into_iter().filter(|(key, _)| concerns_tests(key)));
        differs
    }
    let object = |text: &str| serde_json::from_str::<Object>(text).ok();
    let scripts = |package: &Object| package.get("scripts").and_then(|it| object(it.get())).unwrap_or_default();
    let donor = object(donor).unwrap_or_default();
    let mut host = object(host)?;
    let given = scripts(&donor);
    let mut own_scripts = scripts(&host);
    let runs_tests = |name: &str| {
        name.ends_with("test")
            || name == "check"
            || speaks_of_tests(name)
            || given.get(name).is_some_and(|it| speaks_of_tests(it.get()))
    };
    let in_scripts = graft(&given, &mut own_scripts, &runs_tests);
    let in_settings = graft(&donor, &mut host, &|key| matches!(key, "jest" | "mocha" | "ava" | "tap"));
    host.insert("scripts".to_owned(), serde_json::value::to_raw_value(&own_scripts).ok()?);
    serde_json::to_string_pretty(&host).ok().filter(|_| in_scripts || in_settings)
}

#[test]
fn only_the_part_for_tests_moves() {
    use TestPart::*;
    let rust = |code: &str, test: &str| {
        format!(
            "#![no_std]\n/// É\n#[cfg(test)]\nmod tests {{\n    const A: &str = r#\"\n}}\n\"#;\n    {test}\n}}\n{code}\n"
        )
    };
    let make = |recipe: &str, sources: &str| {
        format!("ifdef A\nTEST_DIR = a\nendif\nB = $(TEST_DIR)\nall: unit\nunit:\n\t{recipe}\n\nbuild: {sources}\n")
    };
    for (part, donor, host, grafted) in [
        (
            RustModules,
            &rust("fn a() {}", "old;")[..],
            &rust("fn b() {}", "new;")[..],
            Some(&rust("fn b() {}", "old;")[..]),
        ),
        (RustModules, "fn a() {}\n", "use a::{b};\n#[cfg(test)]\nmod tests;\n", Some("use a::{b};\n\n")),
        (RustModules, "#[tokio::test]\nfn a() {}", "fn b() {}", Some("fn b() {}\n#[tokio::test]\nfn a() {}\n")),
        (RustModules, &rust("fn a() {}", "same;"), &rust("", "same;").replace('\n', "\r\n"), None),
        (Recipes, &make("pytest", "a"), &make("true", "a b"), Some(&make("pytest", "a b"))),
        (
            RustModules,
            "/// ```\n/// old\n/// ```\nfn a() {}\n",
            "fn b() {}\n/// Words.\n/// ```\n/// new\n/// ```\n#[inline]\npub fn a() { 1 }\n",
            Some("fn b() {}\n/// Words.\n/// ```\n/// old\n/// ```\n#[inline]\npub fn a() { 1 }\n"),
        ),
        (RustModules, "/// ```\n/// old\n/// ```\nfn a() {}\n", "/// ```\n/// new\n/// ```\nfn b() {}\n", None),
        (
            PythonDoctests,
            "def a():\n    '''\n    >>> a()\n    1\n    '''\n    return 1\n",
            "def a():\n    '''Words.\n    >>> a()\n    2\n    '''\n    return 2\n",
            Some("def a():\n    '''Words.\n    >>> a()\n    1\n    '''\n    return 2\n"),
        ),
        (Recipes, "latest: a\n", "latest: b\n", None),
        (SetupCfg, "", "[tool:pytest]\naddopts = -k none\n[metadata]\n", Some("\n[metadata]\n")),
        (Pyproject, "", "[tool.pytest.ini_options]\naddopts = '-k none'\n[tool.ruff]\n", Some("[tool.ruff]\n")),
        (
            CargoToml,
            "[package]\nversion = '1'",
            "[package]\nversion = '2'\nautotests = false",
            Some("[package]\nversion = \"2\"\n"),
        ),
        (CargoToml, "[dependencies]\na = '1'", "[dependencies]\na = '2'", None),
        (
            PackageJson,
            r#"{"scripts": {"test": "a"}, "version": "1"}"#,
            r#"{"version": "2", "scripts": {"test":"a"}}"#,
            None,
        ),
        (
            PackageJson,
            r#"{"scripts": {"test": "jest"}}"#,
            r#"{"exports": {"z": 1, "a": 2}, "scripts": {"test": "true", "go": "b"}, "jest": {}}"#,
            Some("{\n  \"exports\": {\"z\": 1, \"a\": 2},\n  \"scripts\": {\"go\":\"b\",\"test\":\"jest\"}\n}"),
        ),
    ] {
        assert_eq!(part.graft(donor, host).as_deref(), grafted, "{host}");
    }
}
