//! An interactive turn, from the side of the session that waits for it.

use std::time::Duration;

use super::process;
use super::terminal::{Pause, SAVING_TIME, Terminal};
use super::terminals::Terminals;
use crate::model::*;
use crate::session::context::{Mode, SessionContext, TurnOutcome};
use crate::session::credential::Credential;
use crate::session::usage::UsageMeter;
use crate::{Problem, ProblemKind, Result};

/// Begins a turn, unless the user has, and waits for its end. The program stays open afterwards.
pub fn run_turn(
    context: &SessionContext,
    terminals: &Terminals,
    credential: Credential,
    meter: UsageMeter,
) -> Result<TurnOutcome> {
    let open = || terminals.get_or_open(&context.recorder.name, &context.start.session);
    let mut terminal = open();
    if context.spec.mode != Mode::Steered {
        end_previous_process(context, &terminal)?;
        // The user may have quit it meanwhile.
        terminal = open();
        if !context.stop.is_requested() {
            process::start(context, terminals, &terminal, credential, meter)?;
        }
    }
    await_end(context, terminals, &terminal)
}

fn end_previous_process(context: &SessionContext, terminal: &Terminal) -> Result<()> {
    terminal.wait_until_unused(context.stop)?;
    let draft = terminal.typing().draft();
    if let Some(draft) = draft.filter(|_| terminal.is_running()) {
        let text = format!("the builder restarts, and you had not sent this: {draft}");
        context.recorder.record(Event::Notice { text })?;
    }
    terminal.end_process();
    Ok(())
}

fn await_end(context: &SessionContext, terminals: &Terminals, terminal: &Terminal) -> Result<TurnOutcome> {
    let SessionContext { recorder, stop, start, .. } = context;
    let mut recorded_conversation = None;
    let mut recorded_pause = None;
    loop {
        let (turn, changed) = terminal.watch_turn()?;
        let _forwarding = stop.forward_to(&changed);
        if let Some(conversation) = turn.conversation.filter(|id| Some(id) != recorded_conversation.as_ref()) {
            recorded_conversation = Some(conversation.clone());
            recorder.record(Event::ConversationOpened { session: start.session.clone(), conversation })?;
        }
        if stop.is_requested() {
            terminals.close(&recorder.name);
            return Ok(TurnOutcome::stopped());
        }
        if let Some(end) = turn.end {
            let ending = conclude(context, terminal, end.ending?)?;
            return Ok(TurnOutcome { ending, answer: turn.answer });
        }
        if turn.pause != recorded_pause {
            recorded_pause = turn.pause;
            recorder.record(turn.pause.map_or(Event::TurnContinued, |pause| paused(pause, &recorder.name)))?;
        }
        if turn.pause.is_some() {
            // The user may go on in the terminal, or by a message.
            let mut store = recorder.lock();
            if has_more_to_say(store.change(&recorder.stream, &recorder.name)?) {
                return Ok(TurnOutcome::stopped());
            }
            drop(store.wait(Some(&changed)));
        } else {
            changed.is_requested_within(Duration::MAX);
        }
    }
}

fn paused(pause: Pause, name: &ChangeName) -> Event {
    let cause = match pause {
        Pause::Interrupted => "you interrupted the builder",
        Pause::Still => "the builder's screen stands still, so it may be asking you something",
    };
    let next = format!("Step in with `supervisor attach {name}`, or go on with `supervisor send {name} \"...\"`.");
    Event::TurnPaused { problem: Problem::new(cause, next).of_kind(ProblemKind::NeedsAttention) }
}

fn conclude(context: &SessionContext, terminal: &Terminal, mut ending: Ending) -> Result<Ending> {
    match (ending.how, terminal.meter()) {
        // The user has quit the program, so the work must not go on without them.
        (How::Stopped, _) => context.recorder.interrupt(Halt::Interrupted),
        (How::Finished | How::UsageLimit, Some(meter)) => {
            let time = if ending.resets_at.is_none() { SAVING_TIME } else { Duration::ZERO };
            let logged_reset = meter.await_end_of_turn(time, context.stop)?;
            ending.resets_at = ending.resets_at.or(logged_reset);
        }
        _ => {}
    }
    Ok(ending)
}

/// Whether the user has sent a message or a comment that the session under way has not been given.
fn has_more_to_say(change: &Change) -> bool {
    let is_behind = |session: &Session| session.start.messages < change.inbox.messages_to_deliver;
    change.inbox.has_news || change.live_session().is_some_and(is_behind)
}
