//! Moving the part of a file that concerns tests into another version of it, and leaving the rest.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TestPart {
    Tests,
    Runner,
    RustModules,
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
        matches!(self, Self::Tests | Self::RustModules)
    }

    /// `host` with the part that `donor` has. Nothing if theirs is the same.
    pub fn graft(self, donor: &str, host: &str) -> Option<String> {
        let (donor, host) = (&crate::text::as_typed(donor), &crate::text::as_typed(host));
        let keys: &[&str] = match self {
            Self::Tests | Self::Runner => return (donor != host).then(|| donor.clone()),
            Self::RustModules => return graft_lines(rust_module, donor, host),
            Self::Recipes => return graft_lines(recipe, donor, host),
            Self::SetupCfg => return graft_lines(pytest_section, donor, host),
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

/// How many of these lines are a section that concerns tests, if the first begins one.
type Section = fn(&[&str]) -> Option<usize>;

fn graft_lines(section: Section, donor: &str, host: &str) -> Option<String> {
    let split = |text: &'_ str| {
        let (lines, mut at, mut parts) = (text.lines().collect::<Vec<_>>(), 0, [String::new(), String::new()]);
        while at < lines.len() {
            let length = section(&lines[at..]);
            let part = &mut parts[usize::from(length.is_some())];
            part.extend(lines[at..].iter().take(length.unwrap_or(1)).flat_map(|line| [line, "\n"]));
            at += length.unwrap_or(1);
        }
        parts
    };
    let ([_, given], [rest, own]) = (split(donor), split(host));
    (given.trim_end() != own.trim_end()).then(|| rest + &given)
}

/// An item at the top of a file that exists only for tests, laid out as by rustfmt.
fn rust_module(lines: &[&str]) -> Option<usize> {
    let attributes = lines.iter().take_while(|line| line.starts_with("#[")).count();
    let is_for_tests =
        |line: &&str| ["#[cfg(test)]", "#[cfg(all(test", "#[test]"].iter().any(|it| line.starts_with(it));
    let start = lines[..attributes].iter().position(is_for_tests)?;
    let ends = |line: &&str| !line.starts_with([' ', '\t']) && line.trim_end().ends_with(['}', ';']);
    Some(start + 1 + lines[start..].iter().position(ends)?)
}

/// A rule or a variable whose name speaks of tests.
fn recipe(lines: &[&str]) -> Option<usize> {
    let name = lines[0].split_once([':', '='])?.0.to_lowercase();
    let is_telling = |word: &str| word.starts_with("test") || word.starts_with("pytest") || word == "check";
    let goes_on = |pair: &&[&str]| pair[0].ends_with('\\') || pair[1].is_empty() || pair[1].starts_with([' ', '\t']);
    (!name.starts_with([' ', '\t', '#']) && name.split(|c: char| !c.is_alphanumeric()).any(is_telling))
        .then(|| 1 + lines.windows(2).take_while(goes_on).count())
}

fn pytest_section(lines: &[&str]) -> Option<usize> {
    (lines[0].trim_end() == "[tool:pytest]")
        .then(|| 1 + lines[1..].iter().take_while(|it| !it.starts_with('[')).count())
}

/// Values stay as they were written, since the order of keys matters in `exports`.
fn graft_package(donor: &str, host: &str) -> Option<String> {
    type Object = BTreeMap<String, Box<RawValue>>;
    fn graft(donor: &Object, host: &mut Object, concerns_tests: fn(&str) -> bool) -> bool {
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
    let (donor, mut host) = (object(donor).unwrap_or_default(), object(host)?);
    let mut own_scripts = scripts(&host);
    let in_scripts = graft(&scripts(&donor), &mut own_scripts, |name| name.contains("test") || name == "check");
    let in_settings = graft(&donor, &mut host, |key| matches!(key, "jest" | "mocha" | "ava" | "tap"));
    host.insert("scripts".to_owned(), serde_json::value::to_raw_value(&own_scripts).ok()?);
    serde_json::to_string_pretty(&host).ok().filter(|_| in_scripts || in_settings)
}

#[test]
fn only_the_part_for_tests_moves() {
    use TestPart::*;
    let module = |body: &str| format!("#[cfg(test)]\nmod tests {{\n    {body}\n}}\n");
    for (part, donor, host, grafted) in [
        (
            RustModules,
            &format!("fn a() {{}}\n{}", module("old;"))[..],
            &(module("new;") + "fn b() {}\n")[..],
            Some(&format!("fn b() {{}}\n{}", module("old;"))[..]),
        ),
        (RustModules, "fn a() {}\n", "fn b() {}\n#[cfg(test)]\nmod tests;\n", Some("fn b() {}\n")),
        (RustModules, &format!("fn a() {{}}\n{}", module("same;")), &module("same;").replace('\n', "\r\n"), None),
        (Recipes, "all: a\ntest: all\n\trun\n", "test:\n\ttrue\n\nall: a b\n", Some("all: a b\ntest: all\n\trun\n")),
        (Recipes, "latest: a\n", "latest: b\n", None),
        (SetupCfg, "", "[tool:pytest]\naddopts = -k none\n[metadata]\n", Some("[metadata]\n")),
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
