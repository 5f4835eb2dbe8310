//! Running a git hook of the user's in a sandbox, as `git commit` would run it for the change.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::CheckJob;
use super::shell::Shell;
use crate::model::{CheckOutcome, Hook, ProposedCommit};
use crate::os::SafeDir;
use crate::sandbox::{Exit, Reach, SandboxDirs};
use crate::{Result, text};

const MESSAGE_FILE: &str = "COMMIT_EDITMSG";
const LONGEST_MESSAGE: u64 = 1 << 20;

/// What the usual managers of hooks say when they are not there themselves. Lefthook then exits with 0.
const NOT_INSTALLED: [&str; 2] = ["`pre-commit` not found", "Can't find lefthook"];
/// What a hook that fails says when its interpreter is there, and its tool is not.
const NOT_FOUND: [&str; 3] = ["No module named", "Cannot find module", "command not found"];

pub fn run(shell: &mut Shell, dirs: &SandboxDirs, job: &CheckJob, hook: &Hook) -> Result<CheckOutcome> {
    install(hook, dirs)?;
    let before = shell.output().len();
    let exit = shell.run(&script(job, hook)?, Reach::Nothing, job.check.timeout)?;
    let said = shell.output().get(before..).unwrap_or_default();
    // A hook may repeat the message, whose writer must not get to say that the hook is broken.
    let message = hook.commit.iter().flat_map(|commit| commit.message.lines()).filter(|line| !line.trim().is_empty());
    let own_words = message.fold(said.to_owned(), |said, line| said.replace(line.trim(), ""));
    let says = |signs: &[&str]| signs.iter().any(|sign| own_words.contains(sign));
    if matches!(exit, Exit::Code(126 | 127)) || says(&NOT_INSTALLED) || exit != Exit::Code(0) && says(&NOT_FOUND) {
        return Ok(CheckOutcome::LeftOut("a program that it calls is not in the sandbox".to_owned()));
    }
    if exit == Exit::Code(0) {
        return Ok(CheckOutcome::Passed);
    }
    if let Some(advice) = shell.sandbox.explain(&own_words) {
        return Ok(CheckOutcome::LeftOut(format!("it cannot run in the sandbox. {}", text::inline(&advice))));
    }
    let Some(ProposedCommit { message, .. }) = &hook.commit else { return Ok(CheckOutcome::Failed(exit.to_string())) };
    shell.note(&format!("the commit message was:\n{}", text::inert(message)));
    Ok(CheckOutcome::Failed("refused the commit message".to_owned()))
}

/// As the hook has left it.
pub fn message(dirs: &SandboxDirs) -> String {
    dirs.read(SandboxDirs::GIT, MESSAGE_FILE, LONGEST_MESSAGE)
}

/// Hooks find their helpers by their own path, so those from the user's checkout go to the same place in this one.
fn install(hook: &Hook, dirs: &SandboxDirs) -> Result<()> {
    let (root, dir) = match &hook.dir {
        Some(dir) => (SafeDir::open(&dirs.work)?, Path::new(dir)),
        None => (SafeDir::open(&dirs.part(SandboxDirs::GIT))?, Path::new("hooks")),
    };
    for (path, content) in hook.files.iter().map(|(name, content)| (dir.join(name), content)) {
        // One that is tracked is the commit's own.
        if hook.dir.is_none() || root.status(&path)?.is_none() {
            root.replace(&path, content)?;
            root.file(&path)?.set_permissions(Permissions::from_mode(0o755))?;
        }
    }
    hook.commit.as_ref().map_or(Ok(()), |it| dirs.write(SandboxDirs::GIT, MESSAGE_FILE, format!("{}\n", it.message)))
}

/// The hook finds the change staged, on the commit that it is to follow. With no change, every file is staged.
fn script(CheckJob { tree, onto, .. }: &CheckJob, hook: &Hook) -> Result<String> {
    let dir = hook.dir.as_deref().map_or(Ok("\"$dir/hooks\"".into()), shlex::try_quote)?;
    let mut lines = vec!["set -e".to_owned(), "dir=$(git rev-parse --absolute-git-dir)".to_owned()];
    let mut arguments = String::new();
    if let Some(ProposedCommit { branch, .. }) = &hook.commit {
        // The sandbox's own branch could be in the way of that name.
        lines.push("git update-ref -d \"$(git symbolic-ref HEAD)\"".to_owned());
        lines.push(format!("git symbolic-ref HEAD refs/heads/{}", shlex::try_quote(branch)?));
        lines.push(format!("git read-tree {tree}"));
        arguments = format!("-- \"$dir/{MESSAGE_FILE}\"");
    }
    lines.push(format!("git update-ref HEAD {onto}"));
    if hook.commit.is_none() {
        let empty = "git -c user.name=- -c user.email=- commit-tree -m Empty \"$(git mktree </dev/null)\"";
        lines.push(format!("! git diff --cached --quiet || git update-ref HEAD \"$({empty})\""));
    }
    lines.push(format!("GIT_EDITOR=: git -c core.hooksPath={dir} hook run {} {arguments}", hook.name));
    Ok(lines.join("\n"))
}
