//! Running an agent's interface in a terminal, on a thread that outlasts the session.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use super::hook_listener::HookListener;
use super::stillness::Stillness;
use super::terminal::{Process, Terminal, Turn, TurnEnd};
use super::terminals::Terminals;
use crate::agents::typing::Typing;
use crate::model::{Ending, How};
use crate::os::{Env, Stop};
use crate::repo::Worktree;
use crate::sandbox::{Exit, Output, SandboxDirs, Watch};
use crate::session::context::SessionContext;
use crate::session::credential::Credential;
use crate::session::launch::Launch;
use crate::session::usage::{ClaimState, UsageMeter};
use crate::{Problem, Result, text};

pub fn start(
    context: &SessionContext,
    terminals: &Terminals,
    terminal: &Arc<Terminal>,
    credential: Credential,
    meter: UsageMeter,
) -> Result<()> {
    let launch = Launch::prepare(context, &credential.login, Some(terminal.console.clone()))?;
    let home_inside = launch.sandbox.inside(context.dirs, SandboxDirs::HOME);
    let stop = Stop::new()?;
    let mut runner = Runner {
        terminals: terminals.clone(),
        terminal: terminal.clone(),
        worktree: Worktree::of(&context.survey.change),
        dirs: context.dirs.clone(),
        env: context.project.env.clone(),
        credential,
        listener: HookListener::new(context, terminal.clone(), home_inside),
        stillness: Stillness::new(context.survey.config.policy.limits.silence),
        stop: stop.clone(),
        is_resumed: context.spec.resume.is_some(),
    };
    terminal.update(|turn| *turn = Turn::default());
    *terminal.typing() = Typing::default();

    let metering = meter.start({
        let stop = stop.clone();
        let terminals = terminals.clone();
        let name = context.recorder.name.clone();
        move |claim| {
            stop.request();
            // Otherwise the claim's holder closes it.
            if claim == ClaimState::Unclaimed {
                terminals.close(&name);
            }
        }
    })?;
    let meter = Arc::downgrade(metering.meter());
    let thread = std::thread::Builder::new().spawn(move || {
        let exit = runner.run(launch, metering.meter());
        // It writes in the home, which may be removed once the terminal is gone.
        drop(metering);
        runner.conclude(exit);
    })?;
    terminal.set_process(Process { stop, thread, meter });
    Ok(())
}

struct Runner {
    terminals: Terminals,
    terminal: Arc<Terminal>,
    worktree: Worktree,
    dirs: SandboxDirs,
    env: Env,
    credential: Credential,
    listener: HookListener,
    stillness: Stillness,
    stop: Stop,
    is_resumed: bool,
}

impl Runner {
    fn run(&mut self, launch: Launch, meter: &UsageMeter) -> Result<Exit> {
        let Self { dirs, env, credential, listener, stillness, terminal, stop, .. } = self;
        // The user may be away or thinking, so no deadline applies.
        let watch = Watch { timeout: Duration::MAX, silence: None, stop };
        let exit = credential.put_in(dirs).and_then(|()| {
            launch.run(dirs, watch, &meter.tool_log, |output| {
                match output {
                    Output::Stdout(lines) => listener.read_hooks(lines, &credential.redactor, &meter.tool_log)?,
                    Output::Other(_) | Output::Unfinished { .. } => {}
                    Output::Tick => {
                        credential.follow_renewal(dirs, env);
                        listener.read_home(&credential.redactor);
                        stillness.look_at(terminal);
                    }
                }
                Ok(ControlFlow::Continue(()))
            })
        });
        Credential::take_out(dirs);
        let closed = meter.close();
        let disarmed = self.worktree.disarm(&[]);
        closed.and(disarmed).and(exit)
    }

    fn conclude(self, exit: Result<Exit>) {
        if exit != Ok(Exit::Stopped) {
            self.terminals.remove(&self.terminal);
        }
        let picture = self.credential.redactor.redact(&text::printed(self.terminal.console.picture().as_bytes()));
        let last_words = picture.lines().rfind(|line| line.contains(char::is_alphabetic)).unwrap_or_default();
        self.terminal.update(|turn| {
            let ending = exit.map(|exit| match exit {
                Exit::Code(0) => Ending::new(How::Stopped, "you closed it"),
                Exit::Code(_) if self.is_resumed && turn.conversation.is_none() => {
                    Ending::new(How::ConversationLost, "")
                }
                Exit::Code(code) => Ending::new(How::Crashed, format!("exit status {code}. {last_words}")),
                Exit::OverLimit(_) => Ending::new(How::Crashed, format!("it {exit}")),
                _ => Ending::new(How::Stopped, ""),
            });
            turn.end.get_or_insert(TurnEnd::now(ending));
        });
    }
}

impl Drop for Runner {
    /// Even after a panic, nobody is left waiting for the turn.
    fn drop(&mut self) {
        let problem = || Err(Problem::unforeseen("the terminal failed"));
        self.terminal.update(|turn| _ = turn.end.get_or_insert_with(|| TurnEnd::now(problem())));
    }
}
