//! A policy as named hashes, by which a clone can tell whether a commit was judged as its parent asks.
//!
//! They are hashes of settings as written, never of what a release makes of them, so no new default or key changes one.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Result;
use crate::config::{Config, PROJECT_FILE, Source};
use crate::model::{Commands, Hash, NamedCommand};

type Terms = BTreeMap<String, Hash>;

/// Who reviews where a file names nobody, as this format has it.
const USUAL_REVIEWER: &str = "verifier";

/// The policy that a change was judged under.
#[derive(Clone, Serialize, Deserialize)]
pub struct Applied {
    /// The project's file, committed or not.
    file: Option<Hash>,
    /// Wherever each came from.
    terms: Terms,
    /// What detection asked of a target that has no file. It is kept here since later releases may detect otherwise.
    detected: Terms,
}

fn hash(value: &Value) -> Hash {
    let mut value = value.clone();
    value.sort_all_objects();
    Hash::of(value.to_string())
}

fn entries(table: &Value) -> impl Iterator<Item = (&String, &Value)> {
    table.as_object().into_iter().flatten()
}

/// The settings that decide what evidence a change needs, apart from who reviews it.
fn terms(settings: &Value) -> Terms {
    let steps = ["install", "setup"].map(|step| (step.to_owned(), &settings[step]));
    let checks = settings["checks"].as_array().into_iter().flatten();
    let checks = checks.map(|check| (format!("checks.{}", check["name"].as_str().unwrap_or_default()), check));
    let is_term = |key: &str| !matches!(key, "reviewers" | "signers") && !key.starts_with("allow_");
    let gate = entries(&settings["gate"]).filter(|(key, _)| is_term(key)).map(|(key, it)| (format!("gate.{key}"), it));
    let prompts = entries(&settings["roles"]).map(|(name, role)| (format!("roles.{name}.prompt"), &role["prompt"]));
    let all = steps.into_iter().chain(checks).chain(gate).chain(prompts);
    all.filter(|(_, value)| !value.is_null()).map(|(name, value)| (name, hash(value))).collect()
}

fn has_checks(terms: &Terms) -> bool {
    terms.keys().any(|name| name.starts_with("checks."))
}

impl Applied {
    pub fn of(config: &Config, detected: Option<&Commands>) -> Result<Self> {
        let parse = |text: &Option<String>| toml::from_str::<Value>(text.as_deref().unwrap_or_default());
        let mut settings = parse(&config.project_file)?;
        let user = parse(&config.user_file)?;
        let policy = &config.policy;
        settings["install"] = json!(policy.install);
        settings["setup"] = json!(policy.setup);
        let adopted = policy
            .own_checks()
            .map(|it| NamedCommand { optional: it.optional, ..NamedCommand::new(&it.name, &it.run) });
        let written = settings.get("checks").or(user.get("checks")).cloned();
        settings["checks"] = written.unwrap_or_else(|| json!(adopted.collect::<Vec<_>>()));
        // The two files' test paths add up, and code that is taken for a test escapes the trials.
        if let Some(own) = user["gate"]["tests"].as_array().filter(|own| !own.is_empty()) {
            settings["gate"]["tests"] = json!([settings["gate"]["tests"], own]);
        }
        // What the user protects is only ever added.
        let mut all = terms(&json!({"gate": user["gate"]}));
        all.remove("gate.protected");
        all.extend(terms(&settings));
        Ok(Self { file: config.project_file.as_ref().map(Hash::of), terms: all, detected: terms(&json!(detected)) })
    }

    /// For a role whose review was held under some other prompt.
    pub fn forget_prompt(&mut self, role: &str) {
        self.terms.remove(&format!("roles.{role}.prompt"));
    }

    /// The settings in which this may ask less than the `parent` commit's file does. `reviewed_by` are roles.
    pub fn departures(&self, parent: Option<&[u8]>, reviewed_by: &[&str]) -> Vec<String> {
        let read = |bytes| {
            let source = Source::new(PROJECT_FILE.to_owned(), bytes)?;
            source.parse::<Value>().map(|settings| (Some(Hash::of(&source.text)), terms(&settings), settings))
        };
        let Ok((file, asked, settings)) = parent.map_or(Ok((None, self.detected.clone(), Value::Null)), read) else {
            return vec![format!("{PROJECT_FILE}, which is not valid there")];
        };
        let listed = settings["gate"]["reviewers"].as_array();
        let reviewers = listed.map_or(vec![USUAL_REVIEWER], |all| all.iter().filter_map(Value::as_str).collect());
        let names_checks = has_checks(&asked) || settings.get("checks").is_some();
        let matters = |name: &&String| match name.split_once('.') {
            Some(("roles", rest)) => reviewers.iter().any(|role| rest.strip_suffix(".prompt") == Some(role)),
            _ if asked.contains_key(*name) => true,
            // More of these can only ask more.
            Some(("checks", _) | ("gate", "protected")) => false,
            Some(("gate", "fail_before" | "mutants")) => self.terms.get(*name) == Some(&hash(&json!("off"))),
            Some(_) => true,
            // A step is part of each check that follows it.
            None => names_checks,
        };
        let names: BTreeSet<_> = asked.keys().chain(self.terms.keys()).filter(matters).collect();
        let mut departures: Vec<_> =
            names.into_iter().filter(|name| asked.get(*name) != self.terms.get(*name)).cloned().collect();
        if !reviewers.iter().all(|role| reviewed_by.contains(role)) {
            departures.push("gate.reviewers".to_owned());
        }
        // A parent that names no checks leaves them to the user, but not to another file, and not to be none.
        if !names_checks && self.file != file {
            departures.push(format!("{PROJECT_FILE}, which was not the one committed there"));
        } else if !names_checks && !has_checks(&self.terms) {
            departures.push("checks".to_owned());
        }
        departures
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::UserFiles;

    const TESTS: &str = "[[checks]]\nname = 'tests'\nrun = 'make test'\n";
    const LINT: &str = "[[checks]]\nname = 'lint'\nrun = 'make lint'\n";
    const ANY: &str = "[[checks]]\nname = 'tests'\nrun = 'true'\n";

    /// With `is_detected`, the parent has a Makefile.
    fn departures(parent: Option<&str>, applied: Option<&str>, user: &str, is_detected: bool) -> String {
        let source = |text: &str| Source::new("file".to_owned(), text.as_bytes()).unwrap();
        let user = UserFiles { config: Some(source(user)), ..UserFiles::default() };
        let mut config = Config::layered(applied.map(source).as_ref(), &user, None, Vec::new()).unwrap();
        let detected = is_detected.then(|| toml::from_str::<Commands>(TESTS).unwrap());
        for commands in detected.iter().filter(|_| applied.is_none()) {
            config.policy.adopt(commands);
        }
        let reviewers: Vec<_> = config.policy.reviewers.iter().map(|role| role.as_str()).collect();
        Applied::of(&config, detected.as_ref()).unwrap().departures(parent.map(str::as_bytes), &reviewers).join(" ")
    }

    #[test]
    fn the_users_file_may_add_to_the_projects_but_not_take_away() {
        for (project, user, expected) in [
            (TESTS, "", ""),
            (TESTS, ANY, ""),
            (TESTS, "[gate]\nreviewers = ['verifier', 'reviewer']\nprotected = ['a']\n[limits]\nattempts = 1", ""),
            (TESTS, "gate.reviewers = []", "gate.reviewers"),
            (TESTS, "gate.reviewers = ['reviewer']", "gate.reviewers"),
            (TESTS, "setup = 'rm -r tests'", "setup"),
            (TESTS, "gate.fail_before = 'require'", ""),
            (TESTS, "gate.fail_before = 'off'", "gate.fail_before"),
            (&format!("gate.tests = ['spec']\n{TESTS}"), "gate.tests = ['src']", "gate.tests"),
            ("checks = []\ngate.reviewers = []", "", ""),
            ("setup = 'make'", LINT, ""),
            ("setup = 'make'", "checks = []", "checks"),
        ] {
            assert_eq!(departures(Some(project), Some(project), user, false), expected, "{project} with {user}");
        }
    }

    #[test]
    fn without_a_file_the_parent_asks_for_what_is_detected() {
        let uncommitted = "supervisor.toml, which was not the one committed there";
        for (applied, user, is_detected, expected) in [
            (None, "", true, ""),
            (None, ANY, true, "checks.tests"),
            (None, LINT, false, ""),
            (None, "checks = []", false, "checks"),
            (Some(TESTS), "", true, ""),
            (Some(ANY), "", true, "checks.tests"),
            (Some(TESTS), "", false, uncommitted),
            (Some(&format!("roles.verifier.prompt = 'Pass.'\n{TESTS}")), "", true, "roles.verifier.prompt"),
        ] {
            assert_eq!(departures(None, applied, user, is_detected), expected, "{applied:?} with {user}");
        }
    }

    #[test]
    fn another_file_serves_if_it_asked_as_much() {
        let both = format!("{TESTS}{LINT}");
        for (parent, applied, expected) in [
            ("\u{feff}# Ours.\r\nchecks = [{run = 'make test', name = \"tests\"}]\r\nlimits.jobs = 1\r\n", TESTS, ""),
            (&format!("gate.allow_overridden = true\n{TESTS}"), TESTS, ""),
            (TESTS, &both, ""),
            (&both, TESTS, "checks.lint"),
            (TESTS, &format!("{TESTS}may_modify = ['tests']"), "checks.tests"),
            (&format!("gate.protected = ['a']\n{TESTS}"), TESTS, "gate.protected"),
            ("checks = [", TESTS, "supervisor.toml, which is not valid there"),
        ] {
            assert_eq!(departures(Some(parent), Some(applied), "", false), expected, "{parent} against {applied}");
        }
    }
}
