//! Reaching a runner under whatever script starts it, with no edit to the project.
//!
//! Python and Node load a file of ours as they start, and other runners are found on PATH behind a script of ours. The
//! hook that meets a runner takes all of them out of the environment, so tests and their own programs see none.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::list::Selection;
use super::table::{Call, TABLE};
use crate::Result;

/// More names or files do not go on a command line, and all tests run instead.
const MOST_ARGUMENTS: usize = 200;

/// With both directories as the sandbox sees them.
pub struct Hooks<'a> {
    pub dir: &'a str,
    /// Where runners are to write.
    pub reports: &'a str,
    pub selection: Option<&'a Selection>,
}

pub struct HookFile {
    /// Within the hooks' directory.
    pub path: String,
    pub content: String,
}

impl Hooks<'_> {
    /// Each is to be executable.
    pub fn files(&self) -> Result<Vec<HookFile>> {
        let file = |path: &str, content: &str| HookFile { path: path.to_owned(), content: content.to_owned() };
        let mut files = vec![
            file("python/sitecustomize.py", include_str!("hooks/sitecustomize.py")),
            file("preload.cjs", include_str!("hooks/preload.cjs")),
            file("plan.json", &self.plan()),
        ];
        let mut by_program: BTreeMap<&str, Vec<&Call>> = BTreeMap::new();
        for call in calls() {
            if let Some(program) = &call.program {
                by_program.entry(program).or_default().push(call);
            }
        }
        let hooks = format!("hooks={}", shlex::try_quote(self.dir)?);
        for (program, calls) in &by_program {
            let cases = calls.iter().map(|call| self.case(call)).collect::<Result<String>>()?;
            let shim = include_str!("hooks/shim.sh").replace("hooks=HOOKS", &hooks).replace("PROGRAM", program);
            files.push(file(&format!("bin/{program}/{program}"), &shim.replace("  # CASES\n", &cases)));
        }
        let programs = by_program.into_keys().collect::<Vec<_>>().join(" ");
        let start = include_str!("hooks/start.sh").replace("PROGRAMS", &programs);
        files.push(file("start.sh", &start.replace("hooks=HOOKS", &hooks)));
        Ok(files)
    }

    /// `script` with the hooks in its environment. Its lines keep their numbers.
    pub fn around(&self, script: &str) -> Result<String> {
        let start = shlex::try_quote(&format!("{}/start.sh", self.dir))?.into_owned();
        // A command that sets its own path would drop ours. Only a plain directory is safe within any quotes.
        let is_plain = self.dir.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c));
        let mut script = script.to_owned();
        for position in python_paths(&script).into_iter().rev().filter(|_| is_plain) {
            script.insert_str(position, &format!("{}/python:", self.dir));
        }
        Ok(format!(". {start}; {script}"))
    }

    /// What the hooks of Python and Node go by.
    fn plan(&self) -> String {
        let describe = |call: &Call| {
            let selecting = self.selecting(call);
            json!({
                "script": call.script,
                "unless": call.unless,
                "listens": call.listens,
                "dropsFiles": call.replaces_files && !selecting.is_empty(),
                "count": call.count,
                "select": selecting,
            })
        };
        let scripts: Vec<_> = calls().filter(|call| call.script.is_some()).map(describe).collect();
        let tests = self
            .selection
            .map(|selection| selection.tests.iter().map(|test| (&test.suite, &test.name)).collect::<BTreeSet<_>>());
        json!({"reports": self.reports, "tests": tests, "scripts": scripts}).to_string()
    }

    /// A branch of the shim's `case`.
    fn case(&self, call: &Call) -> Result<String> {
        let patterns: Vec<_> = call.when.iter().map(|pattern| pattern.replace(' ', "\\ ")).collect();
        Ok(format!(
            "  {}) unless='{}' drop='{}' count='{}' select={} ;;\n",
            patterns.join(" | "),
            call.unless.join(" "),
            call.drop.join(" "),
            call.count.join(" "),
            shlex::try_quote(&self.selecting(call).join("\n"))?,
        ))
    }

    /// The arguments that select. None where this runner cannot.
    fn selecting(&self, call: &Call) -> Vec<String> {
        let Some(selection) = self.selection else { return Vec::new() };
        let names: BTreeSet<_> = selection.tests.iter().map(|test| test.name.clone()).collect();
        let names = Vec::from_iter(names);
        let is_usable = |words: &[String]| {
            let is_plain =
                |word: &String| !word.is_empty() && !word.starts_with('-') && !word.contains(char::is_control);
            (1..=MOST_ARGUMENTS).contains(&words.len()) && words.iter().all(is_plain)
        };
        let mut arguments = Vec::new();
        for argument in &call.select {
            let words = if argument == "{files}" { &selection.files } else { &names };
            if !is_usable(words) && argument.contains('{') {
                return Vec::new();
            }
            match argument.as_str() {
                "{files}" | "{names}" => arguments.extend_from_slice(words),
                _ => arguments.push(argument.replace("{pattern}", &any_of(words))),
            }
        }
        arguments
    }
}

/// Where each value starts that `script` assigns to PYTHONPATH. Not one that may be empty, which would come to mean `.`.
fn python_paths(script: &str) -> Vec<usize> {
    const ASSIGNMENT: &str = "PYTHONPATH=";
    let is_assigned = |start: &usize| {
        let command = script[..*start].rsplit([';', '&', '|', '(', '\n']).next().unwrap_or_default();
        let value = script[start + ASSIGNMENT.len()..].trim_start_matches(['"', '\'']);
        (command.is_empty() || command.ends_with(' '))
            && command.split_whitespace().all(|word| word.contains('=') || ["export", "env"].contains(&word))
            && (value.starts_with(|c: char| c.is_alphanumeric() || "./_".contains(c)) || value.starts_with("$PWD"))
    };
    let starts = script.match_indices(ASSIGNMENT).map(|(start, _)| start);
    starts.filter(is_assigned).map(|start| start + ASSIGNMENT.len()).collect()
}

fn calls() -> impl Iterator<Item = &'static Call> {
    TABLE.runners.iter().filter_map(|runner| runner.call.as_ref())
}

/// A regular expression that means the same to Go, CMake and JavaScript.
fn any_of(names: &[String]) -> String {
    let is_special = |c: char| r"\.+*?()|[]{}^$/".contains(c);
    let loosely = |name: &String| name.replace(is_special, ".");
    names.iter().map(loosely).collect::<Vec<_>>().join("|")
}
