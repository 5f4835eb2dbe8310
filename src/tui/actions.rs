//! What the user can do from the dashboard. Each is the same request as one of the commands.

use std::sync::mpsc::Sender;

use super::news::{Action, Choices, NewTask, News};
use crate::daemon::{self, Request, requests};
use crate::engine::{ApprovalReport, LandOptions, LandReport, PublishReport, QueueOutcome, UndoReport};
use crate::gate::GateDecision;
use crate::model::*;
use crate::project::{Project, PublishOptions};
use crate::request::{ChangeRequest, Origin, RunOptions};
use crate::terminal::tmux;
use crate::view::Tone;
use crate::{Problem, Result, agents, text};

pub fn start(action: Action, project: Project, is_launched: bool, news: Sender<News>) {
    std::thread::spawn(move || {
        // A tmux window has the server's environment, which may be older than the user's logins.
        let launcher = is_launched.then(|| daemon::call_if_running(&project, requests::Launcher {}).ok()??).flatten();
        let outcome = perform(action.clone(), &Link { project: launcher.unwrap_or(project), news: &news });
        news.send(outcome.unwrap_or_else(|problem| News::Undelivered(problem, Box::new(action))))
    });
}

/// A broken configuration leaves the choices out, and is reported when the task is started.
pub fn list_choices(project: Project, news: Sender<News>) {
    std::thread::spawn(move || {
        let mut choices = Choices { target: project.checked_out_target().ok(), ..Choices::default() };
        if let Some(config) = choices.target.as_ref().and_then(|target| project.config(target).ok()) {
            choices.routes = config.routes.keys().cloned().collect();
            choices.routes.sort_by_key(|name| *name != config.default_route);
            let installed = config.agents.iter().filter(|(_, agent)| agents::locate(agent, &project.env).is_ok());
            choices.agents = installed.map(|(name, _)| name.clone()).collect();
        }
        news.send(News::Choices(choices))
    });
}

/// The way to the daemon, with the dashboard told of what a request waits for.
struct Link<'a> {
    project: Project,
    news: &'a Sender<News>,
}

impl Link<'_> {
    fn call<R: Request>(&self, request: R) -> Result<R::Reply> {
        daemon::call_with_notes(&self.project, request, |note| _ = self.news.send(News::Done(Ok((Tone::Busy, note)))))
    }
}

fn perform(action: Action, link: &Link) -> Result<News> {
    let project = &link.project;
    let done = |tone, text: String| News::Done(Ok((tone, text)));
    let refused = |what: String, reasons: &[Reason]| {
        Problem::new(format!("{what}: {}", text::listed(reasons.iter().map(|it| &it.message))), "Nothing has changed.")
    };
    let landed = |change: &ChangeName, report| match report {
        LandReport { landing: Some(it), .. } => Ok(done(Tone::Good, format!("Landed {change} on {}.", it.place()))),
        LandReport { mut decision, .. } => {
            decision.reasons.reverse(); // A digest that has changed comes last, and explains the rest.
            Err(refused(format!("{change} has not landed"), &decision.reasons))
        }
    };
    Ok(match action {
        Action::Run(NewTask { task, name, route, agent, target, interactive }) => {
            let [name, route, agent, target] = [name, route, agent, target].map(|it| (!it.is_empty()).then_some(it));
            let variant = agent.map(|agent| agent.parse()).transpose().map_err(|_: &str| {
                Problem::new("that does not name an agent", "Write AGENT or AGENT:MODEL, like `claude:opus`.")
            })?;
            let order = ChangeRequest::by_hand(project, name.as_deref(), task, Origin { target, ..Origin::default() })?;
            let options =
                RunOptions { route, variant: variant.unwrap_or_default(), interactive, ..RunOptions::default() };
            let order = order.into_run(project, options)?;
            News::Started(link.call(requests::Open { order: Box::new(order) })?.1.name)
        }
        Action::Send { change, text } => {
            link.call(requests::SendMessage { change: change.to_string(), text })?;
            done(Tone::Good, format!("The builder of {change} gets it at its next turn."))
        }
        Action::Comment { change, digest, path, line, text } => {
            let objection = Objection { severity: Severity::Blocking, summary: text, path: Some(path), line };
            let request = requests::Comment { change: change.to_string(), digest: Some(digest.to_string()), objection };
            done(Tone::Good, format!("Raised {} on {change}.", link.call(request)?))
        }
        Action::Answer { question, text } => {
            let (_, answer): (StreamId, String) = link.call(requests::Answer { question: question.clone(), text })?;
            done(Tone::Good, format!("Answered {question}: {answer}"))
        }
        Action::Dismiss { finding, reason } => {
            link.call(requests::Dismiss { finding: finding.clone(), reason })?;
            done(Tone::Good, format!("Dismissed {finding}."))
        }
        Action::Verify { change, again } => match link.call(requests::Verify { change: change.to_string(), again })? {
            GateDecision { accepted: true, .. } => done(Tone::Good, format!("The gate accepts {change}.")),
            GateDecision { reasons, .. } => {
                let why = text::listed(reasons.iter().map(|reason| &reason.message));
                done(Tone::Bad, format!("The gate refuses {change}: {why}"))
            }
        },
        Action::Approve { change, digest } => {
            match link.call(requests::Approve { change: change.to_string(), digest: Some(digest.to_string()) })? {
                ApprovalReport { reasons, .. } if !reasons.is_empty() => {
                    return Err(refused(format!("{change} is not approved"), &reasons));
                }
                _ => done(Tone::Good, format!("Approved diff {} of {change}.", digest.short())),
            }
        }
        Action::Land { change, digest } => {
            let options = LandOptions { digest: Some(digest.to_string()), ..LandOptions::default() };
            landed(&change, link.call(requests::Land { change: change.to_string(), options })?)?
        }
        Action::LandInQueue { change, digest } => {
            let options = LandOptions { digest: Some(digest.to_string()), ..LandOptions::default() };
            match link.call(requests::LandInQueue { changes: vec![change.to_string()], options })?.pop() {
                Some(QueueOutcome::Decided { is_ejected: true, .. }) => {
                    done(Tone::Attention, format!("{change} failed in the merge queue, and is back with its builder."))
                }
                Some(QueueOutcome::Decided { report, .. }) => landed(&change, *report)?,
                Some(QueueOutcome::Failed { error, .. }) => return Err(error),
                None => return Err(Problem::unforeseen("the merge queue gave no answer")),
            }
        }
        Action::Undo { change } => match link.call(requests::Undo { change: change.to_string() })? {
            UndoReport { revert: Some(revert), .. } => {
                done(Tone::Attention, format!("{change} is pushed or built on. The change {} reverts it.", revert.name))
            }
            UndoReport { landing, .. } => done(Tone::Good, format!("Took {change} back from {}.", landing.branch)),
        },
        Action::Publish { change, digest } => {
            let options = PublishOptions { digest: Some(digest.to_string()), ..PublishOptions::default() };
            match link.call(requests::Publish { change: change.to_string(), options })? {
                PublishReport { publication: Some(it), url, .. } => {
                    done(Tone::Good, format!("Published {change} on {}. {}", it.branch, url.unwrap_or_default()))
                }
                PublishReport { mut decision, .. } => {
                    decision.reasons.reverse();
                    return Err(refused(format!("{change} is not published"), &decision.reasons));
                }
            }
        }
        Action::Cancel { change } => {
            link.call(requests::Cancel { run: change.to_string() })?;
            done(Tone::Plain, format!("Stopped {change}. Its work is kept."))
        }
        Action::Resume { change } => {
            link.call(requests::Resume { run: change.to_string() })?;
            done(Tone::Busy, format!("Resumed {change}."))
        }
    })
}

/// Inside tmux, goes to the change's window. Says whether it did.
pub fn show_window(project: &Project, change: &ChangeSummary) -> bool {
    let session = project.env.get("TMUX").and_then(|_| tmux::Session::find(&project.env, &project.id()));
    session.is_some_and(|session| daemon::select_window(&session, change) && session.enter().is_ok())
}
