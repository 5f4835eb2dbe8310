//! The dashboard. This thread only draws and takes keys; all that could be slow happens on others.

mod actions;
mod app;
mod board;
mod detail;
mod dialog;
mod draw;
mod help;
mod keys;
mod live;
mod news;
mod pager;
mod pages;
mod replay;
mod row;
mod row_lines;
mod syntax;
mod task_form;
#[cfg(test)]
mod tests;
mod theme;
mod visit;

use std::io::{Write, stdout};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use crossterm::event::{self, DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture};
use crossterm::execute;
use ratatui::DefaultTerminal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::project::Project;
use crate::{Context, Result, os};
use app::{App, Effect};
use news::{News, Program};
pub use replay::replay;

/// Held while another program has the terminal, which must not be left to it alone.
static VISIT: std::sync::Mutex<()> = std::sync::Mutex::new(());

/// `is_launched` says that `launch` started this, so that its logins apply rather than tmux's.
pub fn watch(project: &Project, is_launched: bool, shows_all: bool) -> Result<()> {
    leave_on_trouble()?;
    let (sender, news) = mpsc::channel();
    board::watch_in_background(project.clone(), shows_all, sender.clone());
    let focus = detail::load_in_background(project.clone(), sender.clone());
    let mut app = App::new(project.name(), theme::has_colour());
    let mut screen = Screen::take()?;

    let mut drawn_at = None;
    let mut wanted = None;
    loop {
        // Clocks on the screen move once a second.
        if drawn_at.is_none_or(|at: Instant| at.elapsed() >= Duration::from_secs(1)) {
            app.now = jiff::Timestamp::now();
            screen.0.draw(|frame| draw::draw(frame, &mut app))?;
            drawn_at = Some(Instant::now());
        }
        let mut effects = Vec::new();
        if event::poll(Duration::from_millis(if app.is_loading() { 10 } else { 100 }))? {
            effects.extend(keys::handle(&mut app, event::read()?));
            drawn_at = None;
        }
        for item in news.try_iter() {
            effects.extend(app.hear(item));
            drawn_at = None;
        }
        if app.wanted() != wanted {
            wanted = app.wanted();
            let _ = focus.send(wanted.clone());
        }
        for effect in effects {
            match effect {
                Effect::Quit => return Ok(()),
                Effect::Bell => stdout().write_all(b"\x07")?,
                Effect::Do(action) => actions::start(action, project.clone(), is_launched, sender.clone()),
                Effect::ListChoices => actions::list_choices(project.clone(), sender.clone()),
                Effect::Visit(Program::Attach, _)
                    if app.row().is_some_and(|row| actions::show_window(project, &row.summary)) => {}
                Effect::Visit(Program::Attach, change)
                    if app.row().is_some_and(|row| row.summary.terminal.is_none()) =>
                {
                    app.show(Some(change), pages::Tab::Terminal);
                    app.is_zoomed = true;
                    app.is_in_detail = true;
                }
                Effect::Visit(program, change) => {
                    let outcome = match visit::command(program, &change, project) {
                        Ok(command) => {
                            let _visiting = VISIT.lock();
                            drop(screen);
                            let outcome = command.in_foreground();
                            screen = Screen::take()?;
                            outcome
                        }
                        Err(problem) => Err(problem),
                    };
                    if let Some(problem) = outcome.err() {
                        let _ = app.hear(News::Done(Err(problem)));
                    }
                }
            }
        }
    }
}

/// From other threads, because after a hangup crossterm never returns from reading the terminal.
fn leave_on_trouble() -> Result<()> {
    fn leave(status: i32, last_words: impl FnOnce()) {
        let _nothing_more_is_drawn = stdout().lock();
        Screen::give_back();
        last_words();
        std::process::exit(status);
    }
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP, SIGQUIT])?;
    std::thread::spawn(move || {
        let signal = signals.forever().next().unwrap_or_default();
        let _no_visit = VISIT.lock();
        leave(128 + signal, || ());
    });
    // A shell that outlives its terminal passes no signal on.
    std::thread::spawn(|| {
        os::wait_for_hangup(stdout());
        leave(128 + SIGHUP, || ());
    });
    // Without one of its threads, the dashboard would go on showing verdicts that no longer hold.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| leave(101, || report(panic))));
    Ok(())
}

/// The terminal, for as long as it is ours. Dropping it gives it back as it was.
struct Screen(DefaultTerminal);

impl Screen {
    fn take() -> Result<Self> {
        let screen = Self(ratatui::try_init().cannot("take over the terminal")?);
        execute!(stdout(), EnableMouseCapture, EnableBracketedPaste)?;
        Ok(screen)
    }

    fn give_back() {
        let _ = execute!(stdout(), DisableMouseCapture, DisableBracketedPaste, crossterm::cursor::Show);
        let _ = ratatui::try_restore();
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        Self::give_back();
    }
}
