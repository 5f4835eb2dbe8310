//! The programs that the dashboard hands its terminal to.

use super::news::Program;
use crate::model::ChangeName;
use crate::os::{self, HostCommand};
use crate::project::Project;
use crate::{Result, refuse};

pub fn command(program: Program, change: &ChangeName, project: &Project) -> Result<HostCommand> {
    let ours = |command: &str| {
        let program = HostCommand::new(&os::own_program()?, &project.env)?;
        Ok(program.args([command, change.as_str(), "--root"]).arg(&project.root))
    };
    match program {
        Program::Attach => ours("attach"),
        Program::Shell => ours("shell"),
        Program::Editor => editor(change, project),
    }
}

/// No shell reads the setting or the path. The editor is not started inside the worktree, where many would load the
/// settings that they find in their current directory.
fn editor(change: &ChangeName, project: &Project) -> Result<HostCommand> {
    let setting = |name| std::env::var(name).ok().filter(|it| !it.trim().is_empty()).map(|value| (name, value));
    let Some((variable, setting)) = setting("VISUAL").or_else(|| setting("EDITOR")) else {
        refuse!(
            "neither VISUAL nor EDITOR names your editor",
            "Set one and open the dashboard again. `supervisor change path {change}` prints the worktree's path."
        );
    };
    let words = shlex::split(&setting).unwrap_or_default();
    let Some((program, options)) = words.split_first() else {
        refuse!("{variable} is not a command", "Set it to a program and its options, with every quote closed.");
    };
    let worktree = project.worktree_of(&project.journal()?.change(change.as_str())?.1)?;
    Ok(HostCommand::new(program, &project.env)?.args(options).arg(worktree))
}
