use std::collections::BTreeSet;
use std::io::{BufReader, IsTerminal, Read};
use std::ops::ControlFlow;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use super::{Context, Exit, output};
use crate::os::Stop;
use crate::repo::Worktree;
use crate::sandbox::{self, Io, Job, Output, Party, Reach, Watch};
use crate::terminal::{Console, viewer};
use crate::{Result, refuse, text};

/// Open a shell in a change's worktree, in the sandbox that its builder gets; without a terminal, run stdin there
///
/// It has the builder's home and git directory, but no login. Its loopback is its own, so a server that you start there
/// needs --port, which listens on 127.0.0.1 only. The exit status is 1 if the shell fails.
///
/// With --json: `success`.
#[derive(clap::Args)]
pub struct Args {
    /// The change, or its run [default: the change whose worktree this is]
    change: Option<String>,
    /// Forward this port of 127.0.0.1 into the sandbox, to try a server there; can be repeated
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    port: Vec<u16>,
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    let project = &context.project;
    let (_, change) = project.journal()?.change(&context.change(args.change)?)?;
    project.check_worktree(&change)?;
    let worktree = Worktree::of(&change);
    let config = project.config(&change.spec.target)?;
    let sandbox = project.sandbox(&config)?;
    let dirs = worktree.dirs();
    let stop = Stop::new()?;
    if std::io::stdin().is_terminal() && !std::io::stdout().is_terminal() {
        refuse!(
            "the shell cannot be typed into while its output is redirected",
            "Pipe it the commands, as in `echo ls | supervisor shell`."
        );
    }
    let users_own = if worktree.by_hand { worktree.nested_git()? } else { Vec::new() };
    let ports = BTreeSet::from_iter(args.port);
    let mut published = Vec::new();
    for port in &ports {
        published.extend(sandbox.publish(*port)?);
    }
    let addresses = ports.iter().map(|port| format!("Port {port} of this shell is at http://127.0.0.1:{port}/"));
    let addresses: Vec<_> = addresses.collect();
    let target = &change.spec.target;
    let view = project.object_view(&config, target, &project.repo()?.tip(target)?, &dirs, &stop)?;
    let mut last_words = String::new();
    let run = |io| {
        let console = if let Io::Terminal { console, .. } = &io { Some(console.clone()) } else { None };
        // Bash's usual files would replace the prompt, and the one in this home could be an agent's.
        let script = r#"for line; do echo "$line" >&2; done; command -v bash >/dev/null && exec bash --norc; exec sh"#;
        let mut job =
            Job { objects: view.dir(), reach: Reach::Listed, party: Party::User, published, ..Job::shell(script, io) };
        job.services = config.services();
        job.args.extend(["sh".to_owned()].into_iter().chain(addresses).map(Into::into));
        let place = if sandbox.is_confined() { "sandbox" } else { "no sandbox" };
        job.vars.insert("PS1".to_owned(), format!("{} ({place}) $ ", change.name()));
        sandbox.run(&dirs, job, Watch { timeout: Duration::MAX, silence: None, stop: &stop }, |output| {
            if let Output::Stdout(lines) | Output::Other(lines) = output {
                last_words += &text::printed(lines);
                last_words.drain(..last_words.ceil_char_boundary(last_words.len().saturating_sub(16 << 10)));
            }
            match output {
                Output::Other(lines) if let Some(console) = &console => console.interject(&text::printed(lines)),
                Output::Stdout(lines) if !context.json => output::print(text::printed(lines))?,
                Output::Stdout(lines) | Output::Other(lines) => {
                    output::aside(text::printed(lines).trim_end_matches('\n'))
                }
                Output::Tick | Output::Unfinished { .. } => {}
            }
            Ok(ControlFlow::Continue(()))
        })
    };
    let exit = if std::io::stdin().is_terminal() && !context.json {
        let console = Console::new(viewer::own_size(), true);
        let (ours, theirs) = UnixStream::pair()?;
        std::thread::scope(|scope| {
            scope.spawn(|| console.serve(BufReader::new(theirs)));
            scope.spawn(|| (viewer::view(ours, false), stop.request()));
            let exit = run(Io::Terminal { console: console.clone(), reports: None });
            console.close();
            exit
        })
    } else {
        let mut input = String::new();
        std::io::stdin().read_to_string(&mut input)?;
        run(Io::Headless { stdin: crate::os::memory_file(input.as_bytes())?.into() })
    };
    for notice in worktree.disarm(&users_own)?.iter() {
        output::note(notice);
    }
    let is_success = exit? == sandbox::Exit::Code(0);
    if let Some(advice) = sandbox.explain(&last_words).filter(|it| !is_success && !last_words.contains(it)) {
        output::note(&advice);
    }
    if context.json {
        output::json(&serde_json::json!({"success": is_success}))?;
    }
    Ok(Exit::done_if(is_success))
}
