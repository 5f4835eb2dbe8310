//! The jobs of GitHub's workflows that a change would have to pass.

use serde_json::Value;

use super::job::{self, Job, Obstacle, Step, fields, is_for_deploying, items, names_another_system, text_of};
use crate::config::detect::files::{Files, join};
use crate::config::detect::vocabulary::VOCABULARY;

const WORKFLOWS: &str = ".github/workflows";
const EVENTS: [&str; 4] = ["push", "pull_request", "merge_group", "workflow_call"];

/// Values of `shell` whose scripts have no commands to tell apart.
const PROGRAMMING_LANGUAGES: [&str; 4] = ["python", "node", "perl", "ruby"];

pub fn jobs(files: &Files) -> Vec<Job> {
    let mut jobs = Vec::new();
    for (file, _) in files.entries(WORKFLOWS).iter() {
        if !(file.ends_with(".yml") || file.ends_with(".yaml")) {
            continue;
        }
        let Some(workflow) = job::read_yaml(files, &join(WORKFLOWS, file)) else {
            jobs.push(Job::unreadable(file));
            continue;
        };
        if !runs_on_changes(&workflow["on"]) {
            continue;
        }
        for (id, job) in fields(&workflow["jobs"]) {
            let deploys =
                !job["environment"].is_null() || is_for_deploying(id) || is_for_deploying(&text_of(&job["name"]));
            if !deploys && can_refuse(job) {
                jobs.push(Job { file: file.clone(), steps: steps(&workflow, job) });
            }
        }
    }
    jobs
}

fn runs_on_changes(on: &Value) -> bool {
    let is_for_tags = |filter: &Value| !filter["tags"].is_null() && filter["branches"].is_null();
    let listed = items(on).iter().filter_map(Value::as_str);
    let filtered = fields(on).filter(|(_, filter)| !is_for_tags(filter)).map(|(event, _)| event.as_str());
    listed.chain(filtered).any(|event| EVENTS.contains(&event))
}

/// Whether the failure of a job or a step would stop a change.
fn can_refuse(part: &Value) -> bool {
    let condition = text_of(&part["if"]);
    let is_for_other_times = ["failure()", "refs/tags", "== 'schedule'", "== 'release'"];
    let is_certain = !condition.contains("||") && !condition.contains('!');
    let is_off = condition == "false" || (is_certain && is_for_other_times.iter().any(|it| condition.contains(it)));
    part["continue-on-error"] != true && !is_off
}

fn steps(workflow: &Value, job: &Value) -> Vec<Step> {
    if let Some(called) = job["uses"].as_str() {
        // One of the repository's own is read as a file of its own.
        return Vec::from_iter((!called.starts_with("./")).then(|| Step::Opaque(without_version(called).to_owned())));
    }
    let mut steps = Vec::new();
    for step in items(&job["steps"]).iter().filter(|step| can_refuse(step)) {
        let action = without_version(step["uses"].as_str().unwrap_or_default());
        let script = match action {
            "" => text_of(&step["run"]),
            "actions-rs/cargo" => {
                format!("cargo {} {}", text_of(&step["with"]["command"]), text_of(&step["with"]["args"]))
            }
            _ => {
                let name = action.split_once('/').map_or(action, |(_owner, name)| name);
                if !VOCABULARY.chore_actions.has_part_of(action) && !is_for_deploying(name) {
                    steps.push(Step::Opaque(action.to_owned()));
                }
                continue;
            }
        };
        let setting = |name: &str| {
            let places = [&step[name], &job["defaults"]["run"][name], &workflow["defaults"]["run"][name]];
            places.into_iter().find_map(Value::as_str).unwrap_or_default()
        };
        if PROGRAMMING_LANGUAGES.iter().any(|language| setting("shell").starts_with(language)) {
            steps.push(Step::Opaque(format!("the script `{}`", script.lines().next().unwrap_or_default())));
            continue;
        }
        let variables = [workflow, job, step].into_iter().flat_map(|part| fields(&part["env"]));
        let variables: Vec<_> = variables.map(|(name, value)| (name.clone(), text_of(value))).collect();
        let is_secret =
            |text: &str| text.contains("${{") && (text.contains("secrets") || text.contains("github.token"));
        let obstacle = if is_secret(&script) || variables.iter().any(|(_, value)| is_secret(value)) {
            Some(Obstacle::Secret)
        } else if is_for_another_system(job, step) {
            Some(Obstacle::OtherSystem)
        } else if text_of(&step["env"]).contains("${{") || !is_like_sh(setting("shell")) {
            Some(Obstacle::Expression)
        } else {
            None
        };
        steps.extend(job::steps(&script, &join("", setting("working-directory")), &variables, obstacle));
    }
    steps
}

fn without_version(action: &str) -> &str {
    action.split('@').next().unwrap_or_default()
}

fn is_like_sh(shell: &str) -> bool {
    matches!(shell.split(' ').next(), Some("" | "sh" | "bash"))
}

fn is_for_another_system(job: &Value, step: &Value) -> bool {
    let mut machines = text_of(&job["runs-on"]);
    if machines.contains("matrix") {
        machines += &text_of(&job["strategy"]["matrix"]);
    }
    let condition = text_of(&step["if"]);
    names_another_system(&machines) || (names_another_system(&condition) && !condition.contains('!'))
}
