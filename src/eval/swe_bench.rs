//! Tasks as SWE-bench writes them, one JSON object a line, and how its tests are read.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use serde::{Deserialize, Deserializer};

use super::expected::Expected;
use super::loader::{Loader, misfit};
use super::task::{Answer, Reference, Scorer, Task, Tests};
use crate::model::Check;
use crate::{Context, Problem, Result, refuse, text};

const LONGEST_LINE: u64 = 64 << 20;
/// A list of tests can be too long for a command line.
const LIST: &str = ".supervisor-tests";

#[derive(Deserialize)]
struct Instance {
    instance_id: String,
    repo: String,
    base_commit: String,
    problem_statement: String,
    patch: Option<String>,
    test_patch: Option<String>,
    #[serde(rename = "FAIL_TO_PASS", deserialize_with = "names")]
    fail_to_pass: Vec<String>,
    #[serde(rename = "PASS_TO_PASS", deserialize_with = "names", default)]
    pass_to_pass: Vec<String>,
    /// Ours, for tests that are not pytest's. It runs the one test that `$1` names.
    test_cmd: Option<String>,
}

fn names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let names = match serde_json::Value::deserialize(deserializer)? {
        serde_json::Value::String(json) => serde_json::from_str::<Vec<String>>(&json),
        list => serde_json::from_value(list),
    };
    let is_a_line = |name: &String| !name.trim().is_empty() && !name.contains(['\n', '\0']);
    let names = names.ok().filter(|names| names.iter().all(is_a_line));
    names
        .ok_or_else(|| serde::de::Error::custom("tests must be a list of one-line names, or a string with one in JSON"))
}

pub fn read(path: &Path, loader: &mut Loader) -> Result<()> {
    let reading = format!("read {}", path.display());
    let mut file = BufReader::new(std::fs::File::open(path).cannot(&reading)?);
    for number in 1.. {
        let mut line = Vec::new();
        let place = format!("{}:{number}", path.display());
        match file.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).cannot(&reading)? as u64 {
            0 => break,
            LONGEST_LINE => refuse!("{place}: the line is longer than 64 MiB", "Give each task a line of its own."),
            _ => {}
        }
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        if line.is_empty() {
            continue;
        }
        let instance: Instance = serde_json::from_slice(line).map_err(|error| {
            let cause = format!("{place}: {}", text::headline(&error.to_string().replace(" line 1 ", " "), 200));
            Problem::new(cause, "Each line is one SWE-bench instance, as a JSON object; see `supervisor eval --help`.")
        })?;
        loader.add(&instance.instance_id.clone(), &place, |loader| instance.into_task(loader))?;
    }
    Ok(())
}

/// Django's instances name a test as unittest prints it, `test_x (module.Class)`, which no runner takes.
fn as_label(name: &str) -> String {
    match name.strip_suffix(')').and_then(|name| name.split_once(" (")) {
        Some((test, place)) if !test.contains(' ') && !place.contains(' ') => {
            format!("{}.{test}", place.strip_suffix(&format!(".{test}")).unwrap_or(place))
        }
        _ => name.to_owned(),
    }
}

impl Instance {
    fn into_task(self, loader: &mut Loader) -> Result<Task> {
        let Self { fail_to_pass, pass_to_pass, .. } = self;
        if fail_to_pass.is_empty() {
            refuse!("FAIL_TO_PASS is empty, so doing nothing would pass", "Name the tests that the task mends.");
        }
        let base = loader.base_in(&self.repo, &self.base_commit)?;
        let store = loader.store;
        let names = fail_to_pass.iter().chain(&pass_to_pass).map(String::as_str);
        let (list, run): (Vec<_>, _) = match &self.test_cmd {
            Some(command) => {
                let test = format!("sh -c {} sh \"$name\" </dev/null", shlex::try_quote(command)?);
                let give_up = "status=$?; printf 'FAILED %s\\n' \"$name\"; exit $status";
                (
                    names.map(as_label).collect(),
                    format!("while IFS= read -r name; do {test} || {{ {give_up}; }}; done <{LIST}"),
                )
            }
            None => {
                if let Some(name) = names.clone().find(|name| !name.contains("::") && !name.ends_with(".py")) {
                    refuse!(
                        "the test `{name}` has no file for pytest to run",
                        "Give the instance a `test_cmd` that runs one test."
                    );
                }
                let files: BTreeSet<_> = names.filter_map(|name| name.split("::").next()).map(str::to_owned).collect();
                let run = format!("tr '\\n' '\\0' <{LIST} | xargs -0 python3 -m pytest -rA --color=no --");
                (files.into_iter().collect(), run)
            }
        };
        let tests =
            store.patched(&base, self.test_patch.unwrap_or_default().as_bytes()).map_err(misfit("test_patch"))?;
        let files = store.between(&base, &tests)?.and(store.file(LIST, &(list.join("\n") + "\n"))?);
        let good = self.patch.filter(|patch| !patch.trim().is_empty()).map(|it| store.patched(&base, it.as_bytes()));
        let good = good.transpose().map_err(misfit("patch"))?.map(Answer::Files);
        let expected = self.test_cmd.is_none().then_some(Expected { fail_to_pass, pass_to_pass });
        Ok(Task {
            id: self.instance_id,
            request: self.problem_statement,
            base,
            scorer: Scorer::Tests(Tests { files, run, timeout: Check::default_timeout(), expected }),
            references: Vec::from_iter(good.map(|answer| Reference { name: "patch".into(), is_good: true, answer })),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_as_unittest_prints_it_becomes_one_that_it_takes() {
        for name in ["test_x (app.tests.Cases)", "test_x (app.tests.Cases.test_x)", "app.tests.Cases.test_x"] {
            assert_eq!(as_label(name), "app.tests.Cases.test_x");
        }
    }

    #[test]
    fn a_test_counts_only_if_the_summary_shows_it_passing() {
        let log = "PASSED t.py::a\nXFAIL t.py::b - known\nPASSED t.py::c[x y]\nPASSED t.py::d\nERROR t.py::d - teardown\n\
                   FAILED t.py::e - assert 1\nSKIPPED [1] t.py:3: f\nFAILED t.py::unasked\nPASSED t.py::g2\n";
        let names = |names: &[&str]| names.iter().map(|name| format!("t.py::{name}")).collect();
        let expected =
            Expected { fail_to_pass: names(&["a", "b", "c[x", "c[x y]", "d"]), pass_to_pass: names(&["e", "f", "g"]) };
        assert_eq!(expected.missed(log), ["t.py::d", "t.py::e", "t.py::f", "t.py::g"]);
    }
}
