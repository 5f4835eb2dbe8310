//! Looking through a project's own scripts, to the commands that they run.

use serde_json::Value;

use super::action::{Action, unwrapped};
use super::files::{Files, join};
use super::patterns::is_like;
use super::shell::{self, Command};

/// Scripts can call each other in a circle.
const MOST_SCRIPTS: usize = 50;

/// What a command does.
pub struct Expansion {
    /// The command itself, the scripts that it calls, and all that they run.
    pub all: Vec<Action>,
    /// Of those, the ones that call no further script and are no chores.
    pub work: Vec<Action>,
}

pub fn expand(command: &Command, files: &Files) -> Expansion {
    let mut expansion = Expansion { all: Vec::new(), work: Vec::new() };
    expansion.add(command, files, &mut { MOST_SCRIPTS });
    expansion
}

/// The work of a whole script that starts at the root.
pub fn work_of(script: &str, files: &Files) -> Vec<Action> {
    shell::parse(script, "").iter().flat_map(|command| expand(command, files).work).collect()
}

impl Expansion {
    fn add(&mut self, command: &Command, files: &Files, scripts_left: &mut usize) {
        let action = Action::of(command, files);
        self.all.push(action.clone());
        if action.is_chore() {
            return;
        }
        let work_before = self.work.len();
        let script = if *scripts_left > 0 { script_behind(command, files) } else { None };
        if let Some(script) = &script {
            *scripts_left -= 1;
            for inner in shell::parse(script, &command.dir) {
                self.add(&inner, files, scripts_left);
            }
        }
        // A script can check something with nothing but `git` and `sed`.
        if script.is_none() || (self.work.len() == work_before && action.kind().is_some()) {
            self.work.push(action);
        }
    }
}

fn script_behind(command: &Command, files: &Files) -> Option<String> {
    let dir = &command.dir;
    let (program, arguments) = unwrapped(&command.words).split_first()?;
    let scripts = |file: &str, key: &str| files.document(&join(dir, file))[key].clone();
    match program.as_str() {
        "bun" if arguments.first().is_some_and(|word| word == "test") => None,
        "npm" | "pnpm" | "yarn" | "bun" => package_script(&scripts("package.json", "scripts"), program, arguments),
        "run-s" | "run-p" | "npm-run-all" => Some(calls(&scripts("package.json", "scripts"), arguments)),
        "composer" => named_script(&scripts("composer.json", "scripts"), arguments),
        "deno" if arguments.first()? == "task" => named_script(&scripts("deno.json", "tasks"), &arguments[1..]),
        "make" => recipes(&files.text(&join(dir, "Makefile")), arguments),
        _ if program.contains('/') || program.ends_with(".sh") => shell_script(&join(dir, program), files),
        _ => None,
    }
}

/// The name of the script that `arguments` ask for, and the arguments that it gets.
fn script_call(arguments: &[String]) -> Option<(&str, &[String])> {
    let is_filler = |word: &String| matches!(word.as_str(), "run" | "run-script" | "-s" | "--silent" | "--if-present");
    let (name, rest) = arguments[arguments.iter().position(|word| !is_filler(word))?..].split_first()?;
    Some((name, rest))
}

fn named_script(scripts: &Value, arguments: &[String]) -> Option<String> {
    let (name, rest) = script_call(arguments)?;
    let script = match &scripts[name] {
        Value::Array(lines) => lines.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("\n"),
        other => other.as_str()?.to_owned(),
    };
    let passed = rest.iter().filter(|word| *word != "--" && *word != "--ignore-scripts");
    Some(passed.fold(script, |script, word| format!("{script} {}", shell::quote(word))))
}

fn package_script(scripts: &Value, manager: &str, arguments: &[String]) -> Option<String> {
    let (name, _) = script_call(arguments)?;
    // pnpm takes a regex, which is nearly always a prefix.
    if let Some(prefix) = name.strip_prefix("/^") {
        return Some(calls(scripts, &[format!("{}*", prefix.trim_end_matches(['/', '*', '.']))]));
    }
    let Some(script) = named_script(scripts, arguments) else {
        // All but npm also run the programs of the project's dependencies.
        let is_program = manager != "npm" && !name.starts_with('-');
        let words = arguments.iter().skip_while(|word| *word != name).map(|word| shell::quote(word));
        return is_program.then(|| words.collect::<Vec<_>>().join(" "));
    };
    if arguments.iter().any(|word| word == "--ignore-scripts") {
        return Some(script);
    }
    let hook = |when: &str| scripts[format!("{when}{name}")].as_str().unwrap_or_default();
    Some([hook("pre"), &script, hook("post")].join("\n"))
}

/// A script that calls each of `scripts` whose name is like one of `patterns`.
fn calls(scripts: &Value, patterns: &[String]) -> String {
    let names = scripts.as_object().into_iter().flatten().map(|(name, _)| name);
    let called = names.filter(|name| patterns.iter().any(|pattern| is_like(name, &pattern.replace("**", "*"))));
    called.map(|name| format!("npm run {}\n", shell::quote(name))).collect()
}

/// The rules for `goals`, as a script that first makes their prerequisites.
fn recipes(makefile: &str, goals: &[String]) -> Option<String> {
    let makefile = makefile.replace("\\\n", " ");
    let rule_for = |goal: &str| {
        let mut lines = makefile.lines();
        let prerequisites = lines.find_map(|line| {
            let (names, rest) = line.split_once(':')?;
            let is_rule = !line.starts_with(['\t', '#']) && !rest.starts_with('=');
            (is_rule && names.split_whitespace().any(|name| name == goal)).then_some(rest)
        })?;
        let recipe = lines.take_while(|line| line.is_empty() || line.starts_with(['\t', '#']));
        Some((prerequisites.split('#').next().unwrap_or_default(), recipe))
    };
    let mut script = String::new();
    for goal in goals.iter().filter(|word| !word.starts_with('-')) {
        let (prerequisites, recipe) = rule_for(goal)?;
        for prerequisite in prerequisites.split_whitespace().filter(|name| rule_for(name).is_some()) {
            script += &format!("make {prerequisite}\n");
        }
        for line in recipe {
            script += &format!("({}\n)\n", line.trim_start_matches(['\t', '@', '-', '+']).replace("$(MAKE)", "make"));
        }
    }
    Some(script).filter(|script| !script.is_empty())
}

fn shell_script(path: &str, files: &Files) -> Option<String> {
    let text = files.text(path);
    let first_line = text.lines().next()?;
    let names_a_shell = first_line.starts_with("#!") && first_line.split_whitespace().any(|word| word.ends_with("sh"));
    (names_a_shell || path.ends_with(".sh")).then(|| text.to_string())
}
