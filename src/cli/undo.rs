use super::{Context, Exit, output};
use crate::daemon::requests::{self, UndoReport};
use crate::view::Tone;
use crate::{Result, text};

/// Take a landing back, or if it is pushed or built on, open a change that reverts it
///
/// If the landing is still the tip of its branch and is not pushed, the branch moves back, and the change is open again
/// with its evidence. Otherwise the new change is called `revert-NAME`, and goes through the gate like any other.
///
/// With --json: `change`, `landing`, `revert` (null, or the new change) and `conflicts`.
#[derive(clap::Args)]
pub struct Args {
    /// A change or a run
    change: String,
}

pub fn run(Args { change }: Args, context: &Context) -> Result<Exit> {
    let report: UndoReport = context.call(requests::Undo { change })?;
    let UndoReport { change: name, landing, revert, conflicts } = &report;
    let branch = text::inline(&landing.branch);
    context.report(&report, || {
        let Some(revert) = revert else {
            let word = output::style(Tone::Good).bold().apply_to("taken back");
            return format!("{name}: {word} from {branch}\nIt is open again, with its evidence. `supervisor land {name}` lands it anew.");
        };
        let own = &revert.name;
        let mut lines = vec![format!("{name} is pushed or built on, so {branch} stays as it is. The change {own} reverts it.")];
        lines.extend(conflicts.iter().map(|path| output::marked(Tone::Bad, &format!("conflict in {}", text::inline(path)))));
        lines.push(match conflicts.is_empty() {
            true => format!("Put it through the gate with `supervisor verify {own}`."),
            false => format!(
                "Resolve that in {} and run `supervisor verify {own}`, or have a builder do it with `supervisor send {own} \"...\"`.",
                revert.worktree.display()
            ),
        });
        lines.join("\n")
    })?;
    Ok(Exit::Done)
}
