//! What keys and the mouse do.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use super::app::{App, Effect};
use super::dialog::{Answer, Dialog};
use super::news::{Action, NewTask, Program};
use super::pages::Tab;
use super::row::{Group, Row};
use crate::model::{ChangeState, Code, Part, Reason};
use crate::text;
use crate::view::{self, Tone};

/// The keys that act on the selection.
const ACTIONS: &str = "aAsdcvVplrxue!";

/// The keys worth showing for the selection, most useful first.
pub fn hints(app: &App) -> Vec<(&'static str, &'static str)> {
    if app.replay.is_some() {
        return vec![(".", "forward"), (",", "back"), ("< >", "start, end"), ("Space", "play"), ("←→", "pages")];
    }
    let Some(row) = app.row() else { return vec![("n", "new task")] };
    let state = row.summary.state;
    let gate_has = |test: fn(&Reason) -> bool| row.decision().is_some_and(|it| it.reasons.iter().any(test));
    let subject = app.subject().filter(|_| app.is_in_detail && !state.has_landed());
    let is_idle = row.is_idle();
    let is_on_diff = app.tab == Tab::Diff;
    let hints = [
        (app.query.is_some(), "n", "next match"),
        (!row.summary.questions.is_empty(), "A", "answer"),
        (subject.is_some_and(|it| it.finding.is_some()), "d", "dismiss"),
        (subject.is_some_and(|it| it.path.is_some()) && is_on_diff, "c", "comment"),
        (is_idle && row.state().0 == Group::Ready, "l", if row.is_for_publishing { "publish" } else { "land" }),
        (is_mergeable(row), "l", "merge"),
        (row.can_be_renewed(), "l", if row.is_for_publishing { "recheck and publish" } else { "recheck and land" }),
        (row.needs_repair(), "r", "repair"),
        (state.has_landed() && row.summary.part != Part::Member, "u", "undo"),
        (is_idle && gate_has(|it| it.approvable), "p", "approve"),
        (state == ChangeState::Interrupted && !row.needs_repair(), "r", "resume"),
        (state == ChangeState::Parked, "r", "try now"),
        (is_idle && gate_has(|it| matches!(it.code, Code::NoEvidence | Code::StaleEvidence)), "v", "verify"),
        (row.summary.session.is_some() && state.is_working() || is_idle && is_interactive(row), "a", "attach"),
        (is_idle && row.digest().is_some() && !is_on_diff, "3", "diff"),
        (!state.has_landed() && row.summary.part != Part::Lead, "s", "send"),
        (state.is_working() || !row.queue.is_empty(), "x", "cancel"),
        (is_idle && row.summary.part != Part::Lead, "e", "edit"),
        (app.is_in_detail, "Esc", "back"),
        (!app.is_in_detail, "Enter", "open"),
        (app.query.is_none(), "n", "new task"),
        (true, "←→", "pages"),
        (true, "/", "search"),
    ];
    hints.into_iter().filter(|hint| hint.0).map(|(_, key, meaning)| (key, meaning)).collect()
}

fn is_mergeable(row: &Row) -> bool {
    row.summary.state == ChangeState::Published && has_open_pull_request(row)
}

fn has_open_pull_request(row: &Row) -> bool {
    row.pull_request().is_some_and(|status| status.is_open())
}

fn is_paused(row: &Row) -> bool {
    matches!(row.summary.state, ChangeState::Waiting | ChangeState::Interrupted)
}

fn is_interactive(row: &Row) -> bool {
    row.summary.terminal.is_some()
}

pub fn handle(app: &mut App, event: Event) -> Option<Effect> {
    match app.dialog.take().map(|dialog| dialog.handle(event.clone())) {
        Some(Answer::Pending(dialog)) => app.dialog = Some(dialog),
        Some(Answer::Closed) => {}
        Some(Answer::Do(action)) => return start(app, action),
        Some(Answer::Visit(program, change)) => return Some(Effect::Visit(program, change)),
        Some(Answer::Search(query)) => {
            app.query = Some(query).filter(|query| !query.is_empty());
            search(app, true);
        }
        None => match event {
            Event::Key(key) => return press(app, key),
            Event::Mouse(mouse) => point(app, mouse),
            _ => {}
        },
    }
    None
}

fn start(app: &mut App, action: Action) -> Option<Effect> {
    app.tell(Tone::Busy, "Working on it…");
    Some(Effect::Do(action))
}

fn search(app: &mut App, forward: bool) {
    let Some((page, query)) = app.page.as_ref().zip(app.query.clone()) else { return };
    app.is_in_detail = true;
    if !app.pager.search(page, forward, &query) {
        app.tell(Tone::Attention, format!("This page has no “{query}”."));
    }
}

fn press(app: &mut App, key: KeyEvent) -> Option<Effect> {
    use KeyCode::{BackTab, Char, Down, End, Enter, Esc, Home, Left, Right, Up};
    app.toast = None;
    let turn = |app: &mut App, step: usize| {
        app.show(app.selected.clone(), Tab::ALL[(app.tab as usize + step) % Tab::ALL.len()])
    };
    match key.code {
        Char('c') if key.modifiers == KeyModifiers::CONTROL => return Some(Effect::Quit),
        _ if key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) => {}
        Char('q') => return Some(Effect::Quit),
        Char('?') if app.replay.is_some() => app.dialog = Some(Dialog::ReplayHelp),
        Char('?') => app.dialog = Some(Dialog::Help),
        Char('/') => app.dialog = Some(Dialog::input(None)),
        Char(letter @ ('n' | 'N')) if app.query.is_some() => search(app, letter == 'n'),
        Char(letter) if app.replay.is_some() && (letter == 'n' || ACTIONS.contains(letter)) => {
            app.tell(Tone::Attention, "This is a replay, so nothing can be changed.")
        }
        Char('n') => {
            app.dialog = Some(Dialog::input(Some(Action::Run(NewTask::default()))));
            return Some(Effect::ListChoices);
        }
        Esc if app.query.is_some() => app.query = None,
        Esc => (app.is_in_detail, app.is_zoomed) = (false, false),
        Char('z') => (app.is_zoomed, app.is_in_detail) = (!app.is_zoomed, true),
        Right | KeyCode::Tab => turn(app, 1),
        Left | BackTab => turn(app, Tab::ALL.len() - 1),
        Char(digit @ '1'..='7') => app.show(app.selected.clone(), Tab::ALL[digit as usize - '1' as usize]),
        Enter if !app.is_in_detail => app.is_in_detail = true,
        Enter => app
            .subject()
            .filter(|it| it.path.is_some() && (it.line.is_none() || it.finding.is_some()))
            .cloned()
            .into_iter()
            .for_each(|it| app.go_to(it)),
        Up | Char('k') if !app.is_in_detail => app.select(app.position().unwrap_or(0).saturating_sub(1)),
        Down | Char('j') if !app.is_in_detail => app.select(app.position().map_or(0, |position| position + 1)),
        Home | Char('g') if !app.is_in_detail => app.select(0),
        End | Char('G') if !app.is_in_detail => app.select(usize::MAX),
        Char(letter) if ACTIONS.contains(letter) => {
            return act(app, letter).unwrap_or_else(|why_not| {
                app.tell(Tone::Attention, why_not);
                None
            });
        }
        code => move_in_page(app, code),
    }
    None
}

fn move_in_page(app: &mut App, code: KeyCode) {
    use KeyCode::*;
    let (Some(page), pager) = (&app.page, &mut app.pager) else { return };
    match code {
        Up | Char('k') => pager.step(page, -1),
        Down | Char('j') => pager.step(page, 1),
        PageUp | Char('b') => pager.scroll(page, -pager.screenful()),
        PageDown | Char(' ') => pager.scroll(page, pager.screenful()),
        Home | Char('g') => pager.go_to(page, 0),
        End | Char('G') => pager.go_to(page, usize::MAX),
        Char(bracket @ ('[' | ']')) => app.is_in_detail |= pager.seek(page, bracket == ']', |line| line.is_heading),
        _ => {}
    }
}

/// An action on the selection, or why it does not apply.
fn act(app: &mut App, letter: char) -> Result<Option<Effect>, String> {
    let row = app.row().cloned().ok_or("There is no change yet. Press n to start one.")?;
    let change = row.summary.name.clone();
    let state = row.summary.state;
    if state.has_landed() && letter != 'u' {
        return Err(format!("{change} has already landed."));
    }
    // Fixed now, so that what the user confirms is what they saw.
    let digest = app.digest_on_screen().ok_or(format!("{change} has no diff."));
    if "pl".contains(letter) && row.digest().is_some_and(|it| digest.as_ref() != Ok(it)) {
        return Err("The diff has just changed. Look at it again.".to_owned());
    }
    let subject = app.subject().filter(|_| app.is_in_detail).cloned().unwrap_or_default();
    let reasons = row.decision().map_or(&[][..], |decision| &decision.reasons);
    let ask = |action| Some(Dialog::input(Some(action)));
    app.dialog = match letter {
        '!' => return Ok(Some(Effect::Visit(Program::Shell, change))),
        'e' if row.summary.part == Part::Lead => {
            return Err("A run has no worktree. Select one of its changes.".to_owned());
        }
        'e' if row.summary.run.is_none() => return Ok(Some(Effect::Visit(Program::Editor, change))),
        'e' => Some(Dialog::OpenEditor(change)),
        'u' if !state.has_landed() => return Err(format!("{change} has not landed, so there is nothing to undo.")),
        'u' if row.summary.part == Part::Member => {
            return Err("A run is taken back whole. Press u on its own row, above.".to_owned());
        }
        'u' => {
            let words = "Its branch moves back, and it is open again. If it has been pushed or built on, a change that \
                         reverts it is opened instead.";
            let details = vec![(Tone::Plain, words.to_owned())];
            Some(Dialog::Confirm { question: format!("Undo {change}?"), details, action: Action::Undo { change } })
        }
        'A' => {
            let of_run = app.rows().iter().filter(|other| other.summary.run == row.summary.run);
            let asking =
                [&row].into_iter().chain(of_run).find_map(|it| Some((&it.summary.name, it.summary.questions.first()?)));
            let (asking, question) =
                asking.map(|(name, it)| (name.clone(), it.id.clone())).ok_or("No question is open.")?;
            app.show(Some(asking), Tab::Summary);
            app.pager = Default::default();
            ask(Action::Answer { question, text: String::new() })
        }
        'l' if row.summary.part == Part::Member => {
            return Err("A run lands whole. Press l on its own row, above.".to_owned());
        }
        'a' if row.summary.session.is_none() => return Err(format!("No agent has worked on {change}.")),
        'a' => return Ok(Some(Effect::Visit(Program::Attach, change))),
        'v' | 'V' => return Ok(start(app, Action::Verify { change, again: letter == 'V' })),
        // `resume` needs a run that is not over.
        'r' if row.needs_repair() && (row.summary.run.is_none() || state == ChangeState::Cancelled) => {
            Some(message(&row, format!("Resolve the conflicts with {}.", row.summary.target)))
        }
        'r' if has_open_pull_request(&row) && !state.is_working() => return Ok(start(app, Action::Resume { change })),
        'r' if row.summary.run.is_none() => return Err(format!("{change} has no builder. Press s to give it one.")),
        'r' if state.is_working() && state != ChangeState::Parked => {
            return Err(format!("{change} is already at work."));
        }
        'r' if state == ChangeState::Cancelled || row.state().0 == Group::Ready => {
            return Err("This run is over. Press s to give its builder more to do.".to_owned());
        }
        'x' if !(state.is_working() || state.is_in_line() || is_paused(&row) || is_interactive(&row)) => {
            return Err(format!("Nothing of {change} is running."));
        }
        'r' => return Ok(start(app, Action::Resume { change })),
        's' => Some(message(&row, String::new())),
        'c' => {
            let path = subject
                .path
                .filter(|_| app.tab == Tab::Diff)
                .ok_or("Go to a line of the diff first: press 3, then Enter.")?;
            ask(Action::Comment { change, digest: digest?, path, line: subject.line, text: String::new() })
        }
        'd' => {
            let finding = subject.finding.ok_or("Go to a finding first: press 5, then Enter.")?;
            ask(Action::Dismiss { finding, reason: String::new() })
        }
        'x' => {
            let details = vec![(Tone::Plain, "Its agent or check is stopped, and its work is kept.".to_owned())];
            Some(Dialog::Confirm { question: format!("Cancel {change}?"), details, action: Action::Cancel { change } })
        }
        'p' => {
            let approvable: Vec<_> = reasons.iter().filter(|reason| reason.approvable).collect();
            let shown = approvable.iter().take(10).map(|reason| (Tone::Plain, text::inline(&reason.message)));
            let more = approvable
                .get(10..)
                .filter(|more| !more.is_empty())
                .map(|more| (Tone::Attention, format!("and {} more", more.len())));
            let details = Some(shown.chain(more).collect::<Vec<_>>())
                .filter(|it| !it.is_empty())
                .ok_or("Nothing needs approval.")?;
            let digest = digest?;
            Some(Dialog::Confirm {
                question: format!("Approve diff {}?", digest.short()),
                details,
                action: Action::Approve { change, digest },
            })
        }
        _ if !row.queue.is_empty() => return Err(format!("{change} is in the merge queue already.")),
        _ => {
            let is_renewed = row.can_be_renewed();
            let decision = row.decision().filter(|decision| decision.accepted || is_renewed).ok_or_else(|| {
                format!(
                    "The gate does not accept {change}: {}",
                    reasons.first().map_or("it is not judged yet", |it| &it.message)
                )
            })?;
            let evidence = decision.evidence.pieces().map(view::piece);
            let evidence = evidence.map(|(tone, words)| (tone, format!("{} {words}", tone.mark())));
            let digest = digest?;
            let target = &row.summary.target;
            let renewal = "The missing evidence is made first, and it goes on only if the gate then accepts it. \
                           Quitting the dashboard calls that off.";
            let renewal = is_renewed.then(|| (Tone::Plain, renewal.to_owned()));
            let title = (Tone::Plain, format!("{change}: {}", row.summary.title));
            let details = [title].into_iter().chain(evidence).chain(renewal).collect();
            let short = digest.short();
            let (question, action) = match row.is_for_publishing {
                _ if is_mergeable(&row) => {
                    (format!("Merge diff {short} into {target}?"), Action::Land { change, digest })
                }
                true => (format!("Publish diff {short} for {target}?"), Action::Publish { change, digest }),
                false if is_renewed => (
                    format!("Put diff {short} in the merge queue of {target}?"),
                    Action::LandInQueue { change, digest },
                ),
                false => (format!("Land diff {short} on {target}?"), Action::Land { change, digest }),
            };
            Some(Dialog::Confirm { question, details, action })
        }
    };
    Ok(None)
}

fn message(row: &Row, text: String) -> Dialog {
    let note = "It has none yet, so this starts one. That works on a copy, and your own files stay as they are.";
    let action = Action::Send { change: row.summary.name.clone(), text };
    Dialog::input(Some(action)).with_note(row.summary.run.is_none().then_some(note))
}

fn point(app: &mut App, mouse: MouseEvent) {
    let at = Position::new(mouse.column, mouse.row);
    let layout = &app.layout;
    let wheel = match mouse.kind {
        MouseEventKind::ScrollUp => -1,
        MouseEventKind::ScrollDown => 1,
        MouseEventKind::Down(MouseButton::Left) => 0,
        _ => return,
    };
    if layout.list.contains(at) {
        let under_pointer = layout.rows.get(usize::from(at.y - layout.list.y)).copied();
        let under_pointer = under_pointer.or(app.position()).unwrap_or(0);
        app.is_in_detail = false;
        app.select(if wheel == 0 { under_pointer } else { app.position().unwrap_or(0).saturating_add_signed(wheel) });
    } else if let Some(&(_, tab)) = layout.tabs.iter().find(|(area, _)| area.contains(at) && wheel == 0) {
        app.show(app.selected.clone(), tab);
    } else if let Some(page) = app.page.as_ref().filter(|_| layout.page.contains(at)) {
        if wheel == 0 {
            app.is_in_detail = true;
            app.pager.click(page, usize::from(at.y - layout.page.y));
        } else {
            app.pager.scroll(page, 3 * wheel);
        }
    }
}
