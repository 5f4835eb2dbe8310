//! Screens, drawn from made-up changes. Real terminals are in the integration tests.

use crossterm::event::{Event as Input, KeyCode};
use insta::assert_snapshot;
use jiff::Timestamp;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::style::Color;
use unicode_width::UnicodeWidthStr;

use super::app::{App, Effect};
use super::news::{Action, Choices, NewTask, News, Program};
use super::pager::Page;
use super::pages::{self, Live, Scrollback, Tab};
use super::row::Row;
use super::{draw, keys};
use crate::Problem;
use crate::gate::{EvidenceStatus, GateDecision, Item};
use crate::journal::Transcript;
use crate::model::*;
use crate::repo::FilePatch;
use crate::view::Tone;

const PATCH: &str = "diff --git a/src/page.rs b/src/page.rs\n@@ -7,3 +7,4 @@ impl Page {\n fn last(&self) -> usize {\n\
                     -\tself.len\n+\t// 最后一页从零开始\n+\tself.len - 1\n }\n";

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn digest() -> Digest {
    Digest::new(Hash::of("diff"))
}

fn session(role: &str, role_kind: RoleKind) -> SessionStart {
    SessionStart {
        is_writers_model: false,
        session: SessionId::new("s1"),
        role: RoleName::new(role),
        role_kind,
        agent: "claude".to_owned(),
        model: Some("opus".to_owned()),
        agent_kind: AgentKind::Claude,
        login: None,
        is_subscription: false,
        home: "/home".into(),
        attempt: 1,
        messages: 0,
        system: None,
        prompt: None,
        terminal: None,
    }
}

fn events() -> Vec<Event> {
    let summary = "This underflows when the list is empty.".to_owned();
    let objection =
        Objection { severity: Severity::Blocking, summary, path: Some("src/page.rs".into()), line: Some(9) };
    vec![
        Event::WorktreeMade,
        Event::SessionStarted(session("builder", RoleKind::Writer)),
        Event::CheckFinished(CheckResult {
            tests: None,
            comparison: None,
            environment: None,
            fails_on_target: false,
            passes_without_change: false,
            refs: None,
            name: "tests".to_owned(),
            digest: digest(),
            tree: TreeId::new("tree"),
            definition: Hash::of("tests"),
            placement: Placement::default(),
            sandbox: SandboxKind::None,
            outcome: CheckOutcome::Failed("exited with 1".to_owned()),
            log: Hash::of("log"),
            millis: 1500,
        }),
        Event::Commented(Finding { id: FindingId::new("F1"), role: None, digest: digest(), objection }),
    ]
}

fn change(name: &str) -> Change {
    let spec = ChangeSpec {
        task: "Fix the last page".to_owned(),
        worktree: "/worktrees/paging".into(),
        kind: ChangeKind::Agent,
        ..ChangeSpec::new(ChangeName::new(name), "main".to_owned(), CommitId::new("base"))
    };
    let mut change = Change::new(spec, at(0));
    for event in events().iter() {
        change.apply(event);
    }
    change
}

fn since_3970<const N: usize>(work: [Work; N]) -> Vec<Activity> {
    work.map(|work| Activity { work, started_at: at(3970) }).into()
}

/// With the standings of its one check and its one review.
fn row(name: &str, state: ChangeState, [check, review]: [EvidenceStatus; 2], reason: Option<(Code, &str)>) -> Row {
    let mut summary = Stream::new(StreamId::new("r1")).change_summary(&change(name));
    summary.state = state;
    summary.updated_at = at(95);
    summary.diff_sha256 = Some(digest());
    match state {
        ChangeState::Editing | ChangeState::Rejected => summary.session = None,
        ChangeState::Reviewing => {
            summary.session = Some(session("verifier", RoleKind::Judge));
            summary.running =
                since_3970([Work::Session { role: RoleName::new("verifier"), session: SessionId::new("s1") }]);
        }
        ChangeState::Checking => {
            let names = ["tests".to_owned(), Trial::TargetsTests.name("tests")];
            summary.running = since_3970(names.map(|name| Work::Check { name }));
        }
        ChangeState::Running => summary.running = since_3970([Work::BaseCheck { name: "tests".to_owned() }]),
        ChangeState::Failed => summary.problem = Some(Problem::new("the builder crashed", "Resume it.")),
        _ => {}
    }
    summary.run = summary.session.as_ref().map(|_| StreamId::new("r1"));
    let decision = GateDecision {
        part: Part::Alone,
        accepted: reason.is_none(),
        change: summary.name.clone(),
        diff_sha256: Some(digest()),
        tree: None,
        reasons: Vec::from_iter(reason.map(|(code, message)| Reason {
            approvable: code == Code::ProtectedPath,
            ..Reason::new(code, message.to_owned())
        })),
        evidence: EvidenceSummary {
            trials: Vec::new(),
            mutants: None,
            uncovered: Vec::new(),
            checks: vec![Item::new("tests".to_owned(), check)],
            reviews: vec![Item::new("verifier".to_owned(), review)],
        },
        ignored: Vec::new(),
        sandbox: None,
    };
    Row::new(&summary, None, (!state.has_landed()).then_some(Ok(decision)))
}

fn failed() -> EvidenceStatus {
    EvidenceStatus::Failed("exited with 1".to_owned())
}

fn accepted() -> Row {
    row("paging", ChangeState::Accepted, [EvidenceStatus::Passed, EvidenceStatus::Passed], None)
}

fn waiting() -> Row {
    let reason = (Code::ProtectedPath, "supervisor.toml is protected");
    row("policy", ChangeState::Waiting, [EvidenceStatus::Passed, EvidenceStatus::Never], Some(reason))
}

fn every_state() -> Vec<Row> {
    use {ChangeState as S, EvidenceStatus::*};
    let missing = Some((Code::NoEvidence, ""));
    let stale = || Stale("main has moved since it ran".to_owned());
    let broken = Some(Err(Problem::new("gone has no worktree", "Remove it.")));
    vec![
        row("done", S::Landed, [Passed, Passed], None),
        row("forced", S::Overridden, [Never, Never], missing),
        row("dropped", S::Cancelled, [Never, Never], missing),
        row("draft", S::Editing, [Never, Never], missing),
        row("starting", S::Running, [Never, Never], missing),
        row("a-name-that-is-much-too-long-for-its-column", S::Building, [Never, Never], missing),
        row("search", S::Checking, [Never, Never], missing),
        row("export", S::Reviewing, [Flaky, Never], missing),
        accepted(),
        waiting(),
        row("overtaken", S::Accepted, [stale(), Passed], Some((Code::StaleEvidence, ""))),
        row("mine", S::Rejected, [failed(), Never], Some((Code::CheckFailed, ""))),
        row("crash", S::Failed, [Never, Never], missing),
        row("paused", S::Interrupted, [Passed, Never], missing),
        Row { decision: broken, ..row("gone", S::Editing, [Never, Never], missing) },
    ]
}

fn page(row: &Row, tab: Tab) -> Page {
    let change = change(row.summary.name.as_str());
    let mut live = Live::new(row.steps.clone(), at(4000));
    live.output.insert(Transcript::name_for_checks(change.name()), "test last_page \x1b[2J... ok\n".to_owned());
    match tab {
        Tab::Summary => pages::summary(row, &change, Some("Pages now count from zero."), &live),
        Tab::Terminal => {
            let dir = tempfile::tempdir().unwrap();
            let mut scrollback = Scrollback::default();
            Transcript::create(dir.path(), "s1").unwrap().write("builder on claude\n│ Reading the code.\n").unwrap();
            scrollback.catch_up(&change, dir.path());
            scrollback.page(Some("\x1b[32m> \x1b[m修复 ✓ accepted"))
        }
        Tab::Diff => {
            let file = FilePatch { path: "src/page.rs".to_owned(), text: PATCH.into(), added: 2, removed: 1 };
            pages::diff(&change, Some(&digest()), &[file], true)
        }
        Tab::Checks => pages::checks(&change, row.decision(), &live, |_| "last_page \x1b[2J... FAILED".to_owned()),
        Tab::Findings => pages::findings(&change, row.digest()),
        Tab::Plan => pages::plan(
            &Stream { changes: vec![change], ..Stream::new(StreamId::new("r1")) },
            &Default::default(),
            None,
        ),
        Tab::Timeline => {
            let record = |event| Record { seq: 0, at: at(0), stream: StreamId::new("r1"), change: None, event };
            let mut page = pages::timeline(&events().into_iter().map(record).collect::<Vec<_>>());
            // The clock is in the machine's time zone.
            for line in &mut page.lines {
                line.margin[0].content = "12:00:00 ".into();
            }
            page
        }
    }
}

fn showing(rows: Vec<Row>) -> App {
    let mut app = App::new("shop".to_owned(), true);
    app.now = at(4000);
    app.hear(News::Rows(Ok(rows)));
    press(&mut app, "");
    app
}

/// Gives the last key's effect. Pages arrive at once.
fn press(app: &mut App, letters: &str) -> Option<Effect> {
    let load = |app: &mut App| {
        if let Some(wanted) = app.wanted().filter(|_| app.page.is_none()) {
            app.hear(News::Page(wanted.row.summary.name.clone(), wanted.tab, page(&wanted.row, wanted.tab)));
        }
    };
    let mut effect = None;
    for letter in letters.chars() {
        load(app);
        effect =
            keys::handle(app, Input::Key(if letter == '\n' { KeyCode::Enter } else { KeyCode::Char(letter) }.into()));
    }
    load(app);
    effect
}

fn drawn(app: &mut App, width: u16, height: u16) -> ratatui::buffer::Buffer {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| draw::draw(frame, app)).unwrap().buffer.clone()
}

fn screen(app: &mut App, width: u16, height: u16) -> String {
    let buffer = drawn(app, width, height);
    let line = |y| {
        let mut line = String::new();
        while line.width() < width.into() {
            line += buffer[(line.width() as u16, y)].symbol();
        }
        line.trim_end().to_owned() + "\n"
    };
    (0..height).map(line).collect()
}

#[test]
fn cost_is_in_the_header_the_row_and_the_summary() {
    let mut stream = Stream::new(StreamId::new("r1"));
    stream.changes.push(change("paging"));
    let tokens = Tokens { input: 40_000, output: 2000, ..Tokens::default() };
    for (model, usd, unpriced_tokens) in [("claude-opus-5-6", 1.25, 0), ("new-model", 0.0, 42_000)] {
        let session = SessionId::new("s1");
        let response = model.to_owned();
        let model = model.to_owned();
        let event = Event::Used(Usage { session, response, model, tokens, usd, unpriced_tokens, charge: 1.25 });
        stream.apply(&Record {
            seq: 1,
            at: at(0),
            stream: stream.id.clone(),
            change: Some(ChangeName::new("paging")),
            event,
        });
    }
    let change = &stream.changes[0];
    let mut row = Row { budget: Some(BudgetUse { usd: 20.0, used_usd: 2.5 }), ..accepted() };
    row.summary.cost = stream.change_summary(change).cost;
    let page = pages::summary(&row, change, None, &Live::default());
    let mut app = showing(vec![row]);
    app.hear(News::Page(change.name().clone(), Tab::Summary, page));
    assert_snapshot!("cost", screen(&mut app, 100, 24));
}

#[test]
fn the_empty_screen_teaches_the_first_step() {
    assert_snapshot!("empty", screen(&mut showing(Vec::new()), 80, 24));
}

#[test]
fn what_needs_the_user_comes_first() {
    assert_snapshot!("overview", screen(&mut showing(every_state()), 80, 24));
    assert_snapshot!("wide", screen(&mut showing(every_state()), 160, 34));
}

#[test]
fn a_scrolled_list_counts_the_changes_above_it_and_below() {
    let mut app = showing(every_state());
    press(&mut app, "jjjjjjj");
    let screen = screen(&mut app, 80, 24);
    assert!(screen.contains("↑ 2 more") && screen.contains("↓ 7 more"), "{screen}");
}

#[test]
fn five_changes_take_a_quarter_of_a_small_screen_and_keep_their_tasks() {
    let mut app = showing(every_state()[4..9].to_vec());
    let screen = screen(&mut app, 80, 24);
    assert_eq!(app.layout.list.height, 6);
    assert_eq!(screen.lines().take(7).filter(|line| line.contains("Fix the last page")).count(), 5, "{screen}");
}

#[test]
fn what_is_running_is_shown_with_its_time_and_its_output() {
    let missing = Some((Code::NoEvidence, ""));
    let checking = row("search", ChangeState::Checking, [EvidenceStatus::Never, EvidenceStatus::Never], missing);
    assert_snapshot!("running", screen(&mut showing(vec![checking]), 80, 24));
}

#[test]
fn a_row_counts_tests_and_unheld_lines() {
    let mut row = accepted();
    let evidence = &mut row.decision.as_mut().unwrap().as_mut().unwrap().evidence;
    let counts = Some(TestCounts { passed: 412, ..TestCounts::default() });
    evidence.checks[0].tests = Some(TestSummary { counts, new: 3, lost: Some(0), ..TestSummary::default() });
    let unheld = vec![UnheldLine { path: "src/page.rs".to_owned(), line: 9, fault: "`-` became `+`".to_owned() }];
    evidence.mutants = Some(MutationScore { lines: 2, tried_lines: 2, tried: 3, unheld, untested: Vec::new() });
    assert_snapshot!("counts", screen(&mut showing(vec![row]), 80, 24));
}

#[test]
fn the_new_task_box_takes_a_name_a_route_an_agent_and_a_target() {
    let mut app = showing(Vec::new());
    assert_eq!(press(&mut app, "n"), Some(Effect::ListChoices));
    let words = |words: &str| words.split(' ').map(str::to_owned).collect();
    let target = Some("main".to_owned());
    app.hear(News::Choices(Choices { routes: words("auto build"), agents: words("claude codex"), target }));
    assert!(screen(&mut app, 80, 24).contains("auto; or build"));
    assert_eq!(press(&mut app, "\n"), None);
    keys::handle(&mut app, Input::Paste("two\nlines".to_owned()));
    for text in ["fix ", "build", "codex", "next"] {
        keys::handle(&mut app, Input::Key(KeyCode::Down.into()));
        press(&mut app, text);
    }
    keys::handle(&mut app, Input::Key(KeyCode::Tab.into()));
    let [task, name, route, agent, target] = ["two\nlines", "fix", "build", "codex", "next"].map(str::to_owned);
    let typed = NewTask { task, name, route, agent, target, interactive: true };
    assert_eq!(press(&mut app, "\n"), Some(Effect::Do(Action::Run(typed))));
}

#[test]
fn a_key_does_what_fits_the_change() {
    use {ChangeState as S, EvidenceStatus::*};
    let change = || ChangeName::new("it");
    let with = |state, code| row("it", state, [Never, Never], Some((code, "")));
    let to_publish = |row| Row { is_for_publishing: true, ..row };
    let repair = || Action::Send { change: change(), text: "Resolve the conflicts with main.".to_owned() };
    let stale = || with(S::Accepted, Code::StaleEvidence);
    let doing = |action| Some(Effect::Do(action));
    let editing = || Some(Effect::Visit(Program::Editor, change()));
    for (row, keys, effect) in [
        (stale(), "ly", doing(Action::LandInQueue { change: change(), digest: digest() })),
        (to_publish(stale()), "ly", doing(Action::Publish { change: change(), digest: digest() })),
        (with(S::Accepted, Code::CheckFailed), "ly", None),
        (with(S::Accepted, Code::Conflict), "r", doing(Action::Resume { change: change() })),
        (with(S::Editing, Code::Conflict), "r\n", doing(repair())),
        (with(S::Cancelled, Code::Conflict), "r\n", doing(repair())),
        (with(S::Landed, Code::EmptyDiff), "uy", doing(Action::Undo { change: change() })),
        (stale(), "uy", None),
        (with(S::Editing, Code::NoEvidence), "e", editing()),
        (stale(), "e", None),
        (stale(), "ey", editing()),
    ] {
        let state = row.summary.state;
        assert_eq!(press(&mut showing(vec![row]), keys), effect, "{state} {keys:?}");
    }
}

#[test]
fn pages_and_dialogs_fit_a_small_terminal() {
    let red = || row("paging", ChangeState::Failed, [failed(), EvidenceStatus::Never], Some((Code::CheckFailed, "")));
    for (name, row, keys) in [
        ("summary", red(), "1"),
        ("terminal", red(), "2"),
        ("diff", red(), "3"),
        ("checks", red(), "4"),
        ("findings", red(), "5\n"),
        ("timeline", red(), "6"),
        ("help", red(), "?"),
        ("task", red(), "n修复最后一页"),
        ("comment", red(), "3/len - 1\ncWhy?"),
        ("land", accepted(), "l"),
        ("approve", waiting(), "p"),
    ] {
        let mut app = showing(vec![row]);
        press(&mut app, keys);
        assert_snapshot!(name, screen(&mut app, 80, 24));
    }
}

#[test]
fn no_size_is_too_small() {
    for keys in ["", "2", "3z/页\n", "4", "5", "6", "7", "?", "n修复", "/x", "p"] {
        for rows in [Vec::new(), every_state()] {
            let mut app = showing(rows);
            press(&mut app, keys);
            for width in [0, 1, 2, 3, 5, 12, 40, 160] {
                for height in [0, 1, 2, 3, 4, 7] {
                    let _ = drawn(&mut app, width, height);
                }
            }
        }
    }
}

#[test]
fn without_colour_the_screen_says_the_same() {
    let mut app = showing(every_state());
    press(&mut app, "3");
    let has_colour = |app: &mut App| {
        drawn(app, 160, 34).content.iter().any(|cell| (cell.fg, cell.bg) != (Color::Reset, Color::Reset))
    };
    let coloured = screen(&mut app, 160, 34);
    assert!(has_colour(&mut app));
    app.has_colour = false;
    assert!(!has_colour(&mut app));
    assert_eq!(screen(&mut app, 160, 34), coloured);
}

#[test]
fn a_failure_stays_in_view_among_many_checks() {
    let mut row = row("many", ChangeState::Rejected, [failed(), EvidenceStatus::Never], Some((Code::CheckFailed, "")));
    let passed = (0..9).map(|number| Item::new(format!("integration-{number}"), EvidenceStatus::Passed));
    row.decision.as_mut().unwrap().as_mut().unwrap().evidence.checks.splice(..0, passed);
    assert!(screen(&mut showing(vec![row]), 80, 24).contains("✓ ✓ ✓ ✓ ✓ ✓ ✓ ✓ ✓ ○  ✗ tests"));
}

#[test]
fn only_y_confirms_and_only_for_the_digest_that_was_shown() {
    let mut app = showing(vec![accepted()]);
    assert_eq!(press(&mut app, "l\n"), None);
    press(&mut app, "l");
    let mut edited = accepted();
    edited.decision.as_mut().unwrap().as_mut().unwrap().diff_sha256 = Some(Digest::new("another"));
    app.hear(News::Rows(Ok(vec![edited])));
    let landing = Action::Land { change: ChangeName::new("paging"), digest: digest() };
    assert_eq!(press(&mut app, "y"), Some(Effect::Do(landing)));

    // The page still has the old diff, which the row's evidence is not about.
    press(&mut app, "3l");
    assert!(screen(&mut app, 80, 24).contains("The diff has just changed."));
}

#[test]
fn all_of_a_line_taller_than_the_view_can_be_read_or_is_said_to_be_cut() {
    let words: Vec<_> = (0..100).map(|number| format!("<{number}>")).collect();
    let mut app = showing(vec![accepted()]);
    app.page = Some(pages::saying(Tone::Plain, &format!("start\n{}\nend", words.join(" "))));
    for (start, key) in [("\ng", "j"), ("g", " "), ("G", "k"), ("G", "b")] {
        press(&mut app, start);
        let seen: String = (0..35).map(|_| (screen(&mut app, 20, 16), press(&mut app, key)).0).collect();
        assert!(words.iter().all(|word| seen.contains(word)), "{key:?}");
    }
    app.page = Some(pages::saying(Tone::Plain, &"x".repeat(20_000)));
    press(&mut app, "G");
    assert!(screen(&mut app, 80, 24).contains("[the rest of this line is not shown]"));
}

#[test]
fn an_error_loses_no_typing() {
    let mut app = showing(Vec::new());
    let action = Action::Run(NewTask {
        task: "a long task".to_owned(),
        name: "fix".to_owned(),
        interactive: true,
        ..NewTask::default()
    });
    app.hear(News::Undelivered(Problem::new("claude is not installed", "Install it."), Box::new(action.clone())));
    assert_snapshot!("problem", screen(&mut app, 80, 24));
    assert_eq!(press(&mut app, " \n"), Some(Effect::Do(action)));
}
