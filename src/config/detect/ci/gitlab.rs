//! The jobs of a GitLab pipeline that a change would have to pass.

use serde_json::{Map, Value};

use super::job::{self, Job, Obstacle, Step, fields, is_for_deploying, items, names_another_system, text_of};
use crate::config::detect::files::{Files, split};

const FILE: &str = ".gitlab-ci.yml";

/// Includes, `extends` and references can each form a circle, so only so many are followed for a pipeline or a job.
const MOST_FOLLOWED: usize = 50;

pub fn jobs(files: &Files) -> Vec<Job> {
    let mut jobs = Vec::new();
    let mut pipeline = Value::Object(Map::new());
    if files.is_file(FILE) {
        include(files, FILE, &mut pipeline, &mut jobs, &mut { MOST_FOLLOWED });
    }
    for (name, job) in fields(&pipeline).filter(|(name, _)| !name.starts_with('.')) {
        let job = extended(&pipeline, job, &mut { MOST_FOLLOWED });
        let deploys = !job["environment"].is_null()
            || !job["release"].is_null()
            || is_for_deploying(name)
            || is_for_deploying(&text_of(&job["stage"]));
        if deploys || !can_refuse(&job) {
            continue;
        }
        if !job["trigger"].is_null() {
            jobs.push(opaque(format!("the pipeline that `{name}` triggers")));
        } else if !job["script"].is_null() {
            jobs.push(Job { file: FILE.to_owned(), steps: steps(&pipeline, &job) });
        }
    }
    jobs
}

fn opaque(what: String) -> Job {
    Job { file: FILE.to_owned(), steps: vec![Step::Opaque(what)] }
}

/// Merges the file at `path` into `pipeline`. What cannot be read is added to `jobs`.
fn include(files: &Files, path: &str, pipeline: &mut Value, jobs: &mut Vec<Job>, left: &mut usize) {
    let Some(document) = job::read_yaml(files, path) else {
        jobs.push(Job::unreadable(split(path).1));
        return;
    };
    for entry in items(&document["include"]) {
        let local = entry.as_str().or(entry["local"].as_str()).filter(|path| !path.contains("://"));
        let paths = files.find("", local.unwrap_or_default().trim_start_matches('/'));
        if paths.is_empty() {
            let names = ["local", "template", "component", "project", "remote"].map(|key| &entry[key]);
            let name = names.into_iter().chain([entry]).find_map(Value::as_str).unwrap_or_default();
            jobs.push(opaque(format!("the included {name}")));
        }
        for path in paths {
            if *left > 0 {
                *left -= 1;
                include(files, &path, pipeline, jobs, left);
            }
        }
    }
    if document.is_object() {
        merge(pipeline, &document);
    }
}

/// Mappings are merged, and anything else is replaced.
fn merge(lower: &mut Value, upper: &Value) {
    match (lower, upper) {
        (Value::Object(lower), Value::Object(upper)) => {
            for (key, value) in upper {
                merge(lower.entry(key).or_insert(Value::Null), value);
            }
        }
        (lower, _) => *lower = upper.clone(),
    }
}

fn extended(pipeline: &Value, job: &Value, left: &mut usize) -> Value {
    let mut whole = Value::Null;
    for parent in items(&job["extends"]).iter().filter_map(Value::as_str) {
        if *left > 0 {
            *left -= 1;
            merge(&mut whole, &extended(pipeline, &pipeline[parent], left));
        }
    }
    merge(&mut whole, job);
    whole
}

fn can_refuse(job: &Value) -> bool {
    let only = items(&job["only"]);
    let is_for_other_times = !only.is_empty() && only.iter().all(|when| when == "tags" || when == "schedules");
    let is_automatic = !matches!(job["when"].as_str(), Some("manual" | "never" | "on_failure"));
    is_automatic && !is_for_other_times && job["allow_failure"] != true
}

fn steps(pipeline: &Value, job: &Value) -> Vec<Step> {
    let mut lines = Vec::new();
    let befores = [&job["before_script"], &pipeline["default"]["before_script"], &pipeline["before_script"]];
    for script in befores.into_iter().find(|script| !script.is_null()).into_iter().chain([&job["script"]]) {
        flatten(pipeline, script, &mut lines, &mut { MOST_FOLLOWED });
    }
    let variables = fields(&pipeline["variables"]).chain(fields(&job["variables"]));
    let variables = variables.map(|(name, value)| (name.clone(), text_of(value.get("value").unwrap_or(value))));
    let obstacle = if !job["secrets"].is_null() || !job["id_tokens"].is_null() {
        Some(Obstacle::Secret)
    } else if names_another_system(&text_of(&job["tags"])) {
        Some(Obstacle::OtherSystem)
    } else if text_of(&job["variables"]).contains('$') {
        Some(Obstacle::Expression)
    } else {
        None
    };
    job::steps(&lines.join("\n"), "", &Vec::from_iter(variables), obstacle)
}

fn flatten(pipeline: &Value, script: &Value, lines: &mut Vec<String>, left: &mut usize) {
    let Value::Array(parts) = script else {
        lines.extend(script.as_str().map(str::to_owned));
        return;
    };
    // `!reference [job, key]` has lost its tag by now.
    let referred = parts.iter().try_fold(pipeline, |value, key| value.get(key.as_str()?));
    match referred {
        Some(referred) if parts.len() > 1 => {
            if *left > 0 {
                *left -= 1;
                flatten(pipeline, referred, lines, left);
            }
        }
        _ => parts.iter().for_each(|part| flatten(pipeline, part, lines, left)),
    }
}
