use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::{Exit, gate_check, output};
use crate::attest::hook::Hook;
use crate::attest::{self, Key};
use crate::os::Env;
use crate::project::Project;
use crate::{Problem, Result, refuse, text};

/// Some hundred thousand refs.
const LONGEST_INPUT: u64 = 64 << 20;
const WAY_PAST: &str = "To push all the same, use `git push --no-verify`.";

/// Have `git push` check the attestations of the commits that it sends
///
/// The hook checks the commits that no remote is known to have, as `gate-check --range` does, and trusts your own key
/// as well as `gate.signers`. The range starts at what the remote has under that name, or for a new branch or tag at
/// the pushed commit that it grew from. In a first push, each commit answers to its parent's supervisor.toml.
///
/// Hand-written commits and merges pass, unless the project sets `gate.allow_unattested = false`. A commit with an
/// attestation or a `Diff-SHA256` trailer must hold. `git push --no-verify` skips the hook, so it guards against
/// accidents and does not replace CI.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Add the pre-push hook; one that you have already keeps running, before it
    ///
    /// An existing `pre-push` is moved to `hooks.before-supervisor/`, beside the hooks' directory, with links to its
    /// neighbours. It gets the same arguments and stdin, and its failure stops the push.
    ///
    /// If `core.hooksPath` is outside the repository, the hook goes there, for every repository that uses that
    /// directory. If it is in the checkout, what is added is listed in `.git/info/exclude`. A `pre-push` that is
    /// tracked or has a `pre-push.d` is refused; call `supervisor hook pre-push` from it.
    ///
    /// Install again after a hook manager has rewritten `pre-push`. One that you have edited is neither replaced nor
    /// removed.
    ///
    /// With --json: `hook` and `earlier`.
    Install,
    /// Remove the hook, and put your own back
    ///
    /// With --json: `hook` and `removed`.
    Uninstall,
    /// The check itself, for a hook that you keep by other means; reads that hook's stdin
    PrePush {
        /// What git gave the hook; unused
        #[arg(value_name = "ARGUMENT")]
        _arguments: Vec<String>,
    },
}

pub fn run(command: Command, root: &Path, json: bool) -> Result<Exit> {
    match command {
        Command::Install => install(root, json),
        Command::Uninstall => uninstall(root, json),
        Command::PrePush { .. } => {
            pre_push(root, json).map_err(|it| Problem { next: format!("{}\n{WAY_PAST}", it.next), ..it })
        }
    }
}

fn shown(path: &Path) -> String {
    text::inline(&path.to_string_lossy())
}

fn install(root: &Path, json: bool) -> Result<Exit> {
    let repo = Project::around(root)?.repo()?;
    let hook = Hook::of(&repo)?;
    hook.install(&std::env::current_exe()?)?;
    if hook.is_shared()? {
        output::note("that directory is outside the repository, so the hook runs for every one that uses it");
    }
    output::report(json, &json!({"hook": hook.path(), "earlier": hook.earlier()}), || {
        let earlier = hook.earlier().map(|path| format!("\nYour own hook runs first, from {}", shown(&path)));
        format!("Installed {}{}", shown(&hook.path()), earlier.unwrap_or_default())
    })?;
    Ok(Exit::Done)
}

fn uninstall(root: &Path, json: bool) -> Result<Exit> {
    let repo = Project::around(root)?.repo()?;
    let hook = Hook::of(&repo)?;
    let had_earlier = hook.earlier().is_some();
    let removed = hook.is_installed();
    hook.uninstall()?;
    let path = hook.path();
    output::report(json, &json!({"hook": path, "removed": removed}), || match (removed, had_earlier) {
        (true, true) => format!("{} is your own hook again", shown(&path)),
        (true, false) => format!("Removed {}", shown(&path)),
        (false, _) => format!("supervisor has no hook at {}", shown(&path)),
    })?;
    Ok(Exit::Done)
}

fn pre_push(root: &Path, json: bool) -> Result<Exit> {
    let mut updates = Vec::new();
    if std::io::stdin().take(LONGEST_INPUT + 1).read_to_end(&mut updates)? as u64 > LONGEST_INPUT {
        refuse!("the list of refs to push is longer than 64 MiB", "Push fewer at a time.");
    }
    // Git sets this for a hook whenever the directory alone would not lead to the repository.
    let dir = std::env::var_os("GIT_DIR").map_or(root.to_owned(), PathBuf::from);
    let own = Key::find(&Env::capture(&[])?)?.map(|key| key.signer());
    let spinner = output::spinner("Checking attestations");
    let report = attest::check_push(&dir, &String::from_utf8_lossy(&updates), own.as_slice())?;
    drop(spinner);
    if json {
        output::json(&report)?;
    } else if !report.accepted {
        // A branch and its tag bring the same commits.
        let mut told = BTreeSet::new();
        let refused = report.commits.iter();
        let refused = refused.filter(|it| it.objections.iter().any(|it| !it.allowed) && told.insert(&it.commit));
        output::aside(gate_check::describe("supervisor: this push is", &report, refused));
        output::aside(format_args!("{WAY_PAST}"));
    }
    Ok(Exit::done_if(report.accepted))
}
