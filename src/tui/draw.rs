//! The screen: a header, the list of changes, the selected one's page, and the keys.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Paragraph, Wrap};

use super::app::App;
use super::keys;
use super::pages::Tab;
use super::row::{Group, Row};
use super::theme::{self, span};
use crate::model::Part;
use crate::view::Tone;

/// From this width on, the list stands beside the page instead of above it.
const WIDE: u16 = 160;
/// From this height on, there is room for blank lines around the list.
const TALL: u16 = 28;
const TOAST_SECONDS: i64 = 8;

pub fn draw(frame: &mut Frame, app: &mut App) {
    if frame.area().width < 5 || frame.area().height < 3 {
        return;
    }
    let [header, body, footer] =
        frame.area().layout(&Layout::vertical([Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)]));
    // What a dialog is about stays in view above it.
    let dialog = app.dialog.as_ref().map(|dialog| dialog.draw(frame, footer, &app.choices));
    let free = Rect { height: dialog.unwrap_or(footer).y, ..frame.area() };
    draw_header(frame, header.intersection(free), app);
    if let Some(problem) = &app.trouble {
        let lines = [(Tone::Bad, &problem.cause), (Tone::Plain, &problem.next)]
            .map(|(tone, text)| Line::from(span(tone, text)));
        frame.render_widget(Paragraph::new(lines.to_vec()).wrap(Wrap { trim: false }), body.intersection(free));
    } else if app.rows.as_ref().is_some_and(Vec::is_empty) {
        draw_welcome(frame, body.intersection(free));
    } else if app.rows.is_some() {
        let (list, detail) = split(frame, body, free, app);
        draw_list(frame, list.intersection(free), app);
        draw_detail(frame, detail.intersection(free), app);
    }
    if dialog.is_none() {
        draw_footer(frame, footer, app);
    }
    if !app.has_colour {
        theme::remove_colour(frame.buffer_mut());
    }
}

fn split(frame: &mut Frame, body: Rect, free: Rect, app: &App) -> (Rect, Rect) {
    if body.width >= WIDE && !app.is_zoomed {
        let [list, detail] = body.layout(&Layout::horizontal([Constraint::Length(79), Constraint::Fill(1)]));
        let border = Block::new().borders(Borders::RIGHT | Borders::TOP).border_style(theme::style(Tone::Quiet));
        frame.render_widget(&border, list.intersection(free));
        return (border.inner(list), detail);
    }
    // Zoomed in, the selected change's own row stays, since its digest is what actions act on.
    let most =
        if app.is_zoomed { 2 } else { (usize::from(body.height) * if app.is_in_detail { 3 } else { 4 } / 10).max(2) };
    let count = app.rows().len();
    let fits_in_full = 2 * count <= usize::from(body.height) * 3 / 10;
    let height = if fits_in_full { 2 * count } else { count + 1 }.min(most) as u16;
    let air = u16::from(body.height >= TALL);
    let body = Rect { y: body.y + air, height: body.height - air, ..body };
    body.layout(&Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).spacing(air)).into()
}

/// `left`, cut short if need be to leave room for `right`.
fn draw_both(frame: &mut Frame, area: Rect, left: Line, right: Line) {
    if area.is_empty() {
        return;
    }
    let widths = [Constraint::Fill(1), Constraint::Length(right.width() as u16), Constraint::Length(1)];
    let [start, end, _] = area.layout(&Layout::horizontal(widths));
    let start = Rect { width: start.width.saturating_sub(u16::from(right.width() > 0)), ..start };
    frame.render_widget(&left, start);
    if left.width() > usize::from(start.width) && !start.is_empty() {
        frame.render_widget(span(Tone::Quiet, "…"), Rect { x: start.right() - 1, width: 1, ..start });
    }
    frame.render_widget(right, end);
}

fn draw_header(frame: &mut Frame, area: Rect, app: &App) {
    let groups = [
        (Group::NeedsYou, Tone::Attention, "for you"),
        (Group::Ready, Tone::Good, "ready to land"),
        (Group::Working, Tone::Busy, "working"),
        (Group::Done, Tone::Quiet, "done"),
    ];
    let counts = groups.into_iter().filter_map(|(group, tone, label)| {
        let count = app.rows().iter().filter(|row| row.state().0 == group).count();
        (count > 0).then(|| span(tone, format!("  {count} {label}")))
    });
    // A run's row includes its members.
    let cost = app.rows().iter().filter(|row| row.summary.part != Part::Member).map(|row| row.summary.cost).sum();
    let counts = counts.chain(crate::view::cost::in_short(&cost).map(|cost| span(Tone::Plain, format!("  {cost}"))));
    let counts = counts.chain((app.older > 0).then(|| span(Tone::Quiet, format!("  +{} older", app.older))));
    let mut title = vec![" supervisor ".bold().reversed(), span(Tone::Plain, format!(" {}", app.project)).bold()];
    if let Some(place) = &app.replay {
        title = vec![" replay ".bold().reversed(), span(Tone::Plain, format!(" {place}")).bold()];
    }
    draw_both(frame, area, title.into(), counts.collect());
}

fn draw_welcome(frame: &mut Frame, area: Rect) {
    let step = |key: &'static str, meaning: &'static str| {
        Line::from(vec![span(Tone::Busy, format!("{key:<30}")), meaning.into()])
    };
    let lines = vec![
        Line::from("Nothing is under way.".bold()),
        Line::default(),
        step("n", "give the agents a task"),
        step("supervisor run \"TASK\"", "the same, from a shell"),
        step("supervisor change new NAME", "put your own work under the gate"),
        Line::default(),
        span(Tone::Quiet, "One agent builds, your checks run, and another agent reviews.").into(),
        span(Tone::Quiet, "What you then land is exactly the diff that passed.").into(),
    ];
    let area = area.centered(Constraint::Length(62), Constraint::Length(lines.len() as u16));
    frame.render_widget(Paragraph::new(lines), area);
}

/// Where there is no room for two lines a change, only the selected one has its second.
fn draw_list(frame: &mut Frame, area: Rect, app: &mut App) {
    let count = app.rows().len();
    let height = usize::from(area.height);
    let is_in_full = 2 * count <= height;
    let has_count_line = count >= height && height > 2;
    let room = height.saturating_sub(1 + usize::from(has_count_line)).max(1);
    let selected = app.position();
    let first =
        selected.map_or(0, |selected| app.layout.first_row.clamp((selected + 1).saturating_sub(room), selected));
    let first = first.min(count.saturating_sub(room));

    let name_width = |row: &Row| row.summary.name.as_str().len() + if row.summary.part == Part::Member { 2 } else { 0 };
    let name_width =
        app.rows().iter().map(name_width).max().unwrap_or(0).clamp(13, (usize::from(area.width) / 5).max(13));
    let mut places = area.rows();
    let mut shown = Vec::new();
    for (position, row) in app.rows().iter().enumerate().skip(first).take(room) {
        let is_selected = Some(position) == selected;
        let second = (is_in_full || is_selected).then(|| row.second_line(area.width.into(), app.now));
        let lines = [row.first_line(name_width, !is_in_full, app.now)].into_iter().chain(second);
        for ((mut left, right), place) in lines.zip(places.by_ref()) {
            let tone = if app.is_in_detail { Tone::Quiet } else { Tone::Busy };
            left.spans.insert(0, span(tone, if is_selected { "▌" } else { " " }));
            draw_both(frame, place, left, right);
            shown.push(position);
        }
    }
    if let Some(place) = places.next().filter(|_| has_count_line) {
        let hidden = [('↑', first), ('↓', count.saturating_sub(first + room))].into_iter().filter(|(_, it)| *it > 0);
        let words = hidden.map(|(arrow, hidden)| span(Tone::Quiet, format!("   {arrow} {hidden} more")));
        draw_both(frame, place, words.collect(), Line::default());
    }
    app.layout.list = area;
    app.layout.first_row = first;
    app.layout.rows = shown;
}

fn draw_detail(frame: &mut Frame, area: Rect, app: &mut App) {
    if area.is_empty() {
        return;
    }
    let [bar, inside] = area.layout(&Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]));
    frame.render_widget(span(Tone::Quiet, "─".repeat(bar.width.into())), bar);
    app.layout.page = inside;
    app.layout.tabs.clear();
    let mut x = bar.x + 1;
    for tab in Tab::ALL {
        let label = format!(" {} {tab:?} ", tab as usize + 1);
        let place = Rect { x, width: label.len() as u16, ..bar }.intersection(bar);
        frame.render_widget(if tab == app.tab { label.bold().reversed().not_dim() } else { label.not_dim() }, place);
        app.layout.tabs.push((place, tab));
        x = place.right();
    }
    let Some(page) = &app.page else { return };
    app.pager.draw(page, inside, frame.buffer_mut(), app.is_in_detail, app.query.as_deref());
    let position = app.pager.position(page).map(|position| format!(" {position} ")).unwrap_or_default();
    let file = app
        .subject()
        .and_then(|it| it.path.as_ref())
        .filter(|it| x as usize + it.len() + 10 < bar.right().into() && app.tab == Tab::Diff);
    let file = file.map(|path| format!(" {path} ")).unwrap_or_default();
    frame.render_widget(
        Line::from(span(Tone::Quiet, file + &position)).right_aligned(),
        Rect { x, ..bar }.intersection(bar),
    );
}

fn draw_footer(frame: &mut Frame, area: Rect, app: &App) {
    let hint = |(key, meaning): (&str, &str)| {
        [span(Tone::Busy, format!(" {key}")).bold(), span(Tone::Quiet, format!(" {meaning} "))]
    };
    let right = Line::from([hint(("?", "keys")), hint(("q", "quit"))].concat());
    let left = match app.toast.as_ref().filter(|(.., at)| app.now.as_second() - at.as_second() < TOAST_SECONDS) {
        Some((tone, text, _)) => {
            return draw_both(frame, area, span(*tone, format!(" {text}")).into(), Line::default());
        }
        None => {
            let mut room = usize::from(area.width).saturating_sub(right.width() + 2);
            let fits = |spans: &[Span; 2]| {
                room.checked_sub(spans.iter().map(Span::width).sum()).inspect(|left| room = *left).is_some()
            };
            keys::hints(app).into_iter().map(hint).take_while(fits).flatten().collect()
        }
    };
    draw_both(frame, area, left, right);
}
