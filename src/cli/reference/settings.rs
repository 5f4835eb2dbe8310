//! The keys of every file that users write, and the variables that are read.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::schema::{self, Key};
use crate::config::{Config, File, Prices, Source, UserFiles};
use crate::eval::TaskFile;
use crate::model::Plan;
use crate::os::{BASIC_VARS, Env, HOST_VARS, PROXY_VARS};
use crate::{agents, forge, sandbox};

pub fn facts() -> Value {
    let defaults = effective_defaults();
    let mut keys = schema::keys::<File>();
    // They are those of `roles` again.
    keys.retain(|key| !key.path.starts_with("profiles.NAME.roles."));
    let sections: BTreeSet<_> = keys.iter().filter_map(section_of).collect();
    let describe = |key: &Key| {
        let mut row = json!(key);
        row["default"] = json!(defaults.get(&key.path).or(key.default.as_ref()));
        row["files"] = json!(who_may_set(key));
        row["is_section"] = json!(sections.contains(key.path.as_str()));
        row["section"] = json!(section_of(key));
        row
    };
    json!({
        "settings": keys.iter().map(describe).collect::<Vec<_>>(),
        "plan": schema::keys::<Plan>(),
        "task": schema::keys::<TaskFile>(),
        "prices_date": Prices::shipped_under(Default::default()).unwrap().date,
        "variables": {
            "basic": BASIC_VARS,
            "proxy": PROXY_VARS,
            "host": HOST_VARS,
            "agents": BTreeSet::from_iter(agents::variables(&Env::default())),
            "forges": forge::VARIABLES,
            "tools": BTreeSet::from_iter(sandbox::variables()),
        },
    })
}

fn section_of(key: &Key) -> Option<&str> {
    key.path.split_once('.').map(|(section, _)| section)
}

/// Those that apply only once the files have been laid over each other.
fn effective_defaults() -> Value {
    let config = Config::layered(None, &UserFiles::default(), None, Vec::new()).unwrap();
    let policy = &config.policy;
    let time = |time| humantime::format_duration(time).to_string();
    json!({
        "route": config.default_route,
        "gate.reviewers": policy.reviewers,
        "gate.fail_before": policy.fail_before,
        "gate.mutants": policy.mutants,
        "limits.attempts": policy.limits.attempts,
        "limits.session": time(policy.limits.session),
        "limits.silence": time(policy.limits.silence),
        "limits.retries": policy.limits.retries,
        "limits.jobs": policy.limits.jobs,
        "limits.budget": policy.limits.budget,
    })
}

/// Found by giving the key to the parser of each file.
fn who_may_set(key: &Key) -> &'static str {
    let source = Source::new(key.path.clone(), toml::to_string(&key.example).unwrap().as_bytes()).unwrap();
    if let Err(problem) = source.parse::<File>() {
        panic!("the example of a key is not valid: {problem}");
    }
    match (source.parse_project().is_ok(), source.parse_user().is_ok()) {
        (true, true) => "Either",
        (true, false) => "Project",
        (false, _) => "Yours",
    }
}

#[test]
fn the_file_that_may_set_a_key_is_found_at_any_depth() {
    let keys = schema::keys::<File>();
    for (path, file) in [
        ("checks.server.timeout", "Either"),
        ("roles.NAME.model", "Either"),
        ("roles.NAME.web", "Yours"),
        ("sandbox.credentials.env", "Yours"),
        ("gate.signers", "Project"),
    ] {
        assert_eq!(who_may_set(keys.iter().find(|key| key.path == path).unwrap()), file, "{path}");
    }
}

#[test]
fn the_examples_on_the_page_are_valid() {
    let blocks = include_str!("settings.md.j2").split("```toml\n").skip(1).filter_map(|it| it.split("```").next());
    let sources: Vec<_> = blocks.map(|block| Source::new("example".to_owned(), block.as_bytes()).unwrap()).collect();
    let [project, user, plan] = &sources[..] else { panic!("the page has other examples than these three") };
    let user = UserFiles { config: Some(user.clone()), ..UserFiles::default() };
    let config = Config::layered(Some(project), &user, Some("cheap"), Vec::new()).unwrap();
    assert_eq!(config.policy.reviewers.len(), 2);
    assert_eq!(plan.parse::<Plan>().unwrap().faults(2, |_| false), [""; 0]);
}
