use std::path::Path;

use serde_json::json;

use super::{Exit, output};
use crate::doctor::{self, Diagnosis, Health};
use crate::view::Tone;
use crate::{Result, text};

/// Check git, tmux, the sandbox, the agents and their logins, and the configuration
///
/// It also tries each executor, and shows the commands that would run, the steps of your CI that no check covers, and
/// what the builder has of your agent setup. A command gets no tick if its program is not on PATH, or if it is a guess.
///
/// --probe gives each agent one small review, which it can pass only with a tool call and a structured answer.
///
/// The exit status is 2 if something keeps runs from working.
///
/// With --json: `ok` and `checks`, each with `name`, `status` (`ok`, `warning` or `broken`), `detail` and `next`.
#[derive(clap::Args)]
pub struct Args {
    /// Also have each agent use a tool and give a structured answer; this makes a small paid call
    #[arg(long)]
    probe: bool,
}

pub fn run(args: Args, root: &Path, json: bool) -> Result<Exit> {
    let spinner = output::spinner("checking");
    let mut all = Vec::new();
    let mut written = Ok(());
    doctor::examine(root, args.probe, &mut |diagnosis| {
        if !json {
            written = written.clone().and_then(|()| spinner.suspend(|| output::line(words(&diagnosis))));
        }
        all.push(diagnosis);
    })?;
    drop(spinner);
    written?;
    let is_ready = all.iter().all(|diagnosis| diagnosis.health != Health::Broken);
    if json {
        output::json(&json!({"ok": is_ready, "checks": all}))?;
    }
    Ok(if is_ready { Exit::Done } else { Exit::Error })
}

fn words(Diagnosis { name, health, detail, next }: &Diagnosis) -> String {
    let tone = match health {
        Health::Ok => Tone::Good,
        Health::Warning => Tone::Attention,
        Health::Broken => Tone::Bad,
    };
    let advice: String =
        next.iter().flat_map(|next| next.lines()).map(|it| format!("\n    {}", text::inert(it))).collect();
    output::fitted(&output::marked(tone, &format!("{}: {}{advice}", text::inline(name), text::inline(detail))))
}
