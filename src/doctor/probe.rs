//! One small real review, in a scratch repository. Its answer can be right only if the agent used a tool.

use std::fs;
use std::sync::mpsc;

use serde_json::json;

use crate::engine::{Caller, Engine};
use crate::model::{Hash, How};
use crate::os::{Env, HostCommand, remove_tree};
use crate::project::Project;
use crate::request::{ChangeRequest, Origin};
use crate::{Problem, Result, refuse};

const PROMPT: &str = "This only tests your tools, so do not review anything. Run `cat word`. Then give the verdict \
                      `pass` with one finding, a `note` whose summary is exactly what that printed.";

pub fn probe(agent: &str, env: &Env) -> Result<String> {
    let dir = tempfile::Builder::new().prefix("probe").tempdir()?;
    let word = format!("{:.10}", Hash::of(format!("{:?} {}", dir.path(), jiff::Timestamp::now())));
    let settings = json!({
        "checks": [],
        "gate": {"reviewers": ["probe"]},
        "limits": {"session": "3m", "retries": 0},
        "roles": {"probe": {"agent": agent, "prompt": PROMPT}},
    });
    fs::write(dir.path().join("supervisor.toml"), toml::to_string(&settings)?)?;
    fs::write(dir.path().join("word"), &word)?;
    for command in ["init --template= -b main", "add --force .", "commit --no-gpg-sign -m Start"] {
        let git = HostCommand::new("git", env)?.in_dir(dir.path()).args(["-c", "core.hooksPath=/dev/null"]);
        git.args(["-c", "user.name=Probe", "-c", "user.email=probe@localhost"]).args(command.split(' ')).run()?;
    }
    let project = Project::around(dir.path())?;
    let outcome = review(&project, &word);
    remove_tree(&project.state_dir())?;
    outcome
}

fn review(project: &Project, word: &str) -> Result<String> {
    project.make_journal_dir()?;
    let engine = Engine::start(project, mpsc::channel().0)?;
    let order = ChangeRequest::by_hand(project, Some("probe"), PROMPT.to_owned(), Origin::default())?;
    let caller = &Caller::unattended(project)?;
    fs::write(engine.open(caller, order)?.1.worktree.join("probe"), "Nothing to review.\n")?;
    let verified = engine.verify(caller, "probe", false);
    let change = project.journal()?.change("probe")?.1;
    match change.sessions.last().and_then(|session| session.ending.as_ref()) {
        Some(ending) if ending.how != How::Finished => {
            let next =
                ending.advice.as_deref().unwrap_or("Check its model, its address and its version, and try again.");
            Err(Problem::new(format!("it {ending}"), next))
        }
        _ if change.evidence.findings.iter().any(|finding| finding.objection.summary.contains(word)) => {
            Ok("it used a tool, and gave a structured answer".to_owned())
        }
        _ => {
            verified?;
            refuse!(
                "it answered, but did not read the file that it was asked to",
                "Check that its model can use tools."
            )
        }
    }
}
