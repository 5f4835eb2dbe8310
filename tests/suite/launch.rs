//! `launch`, its tmux windows, the bell, `notify` and `shell`.

use std::fs;

use crate::support::*;

/// A pane on a world's own tmux server.
pub struct Pane<'a>(pub &'a World, pub String);

impl<'a> Pane<'a> {
    /// A terminal of the user's, in a session of its own, with `supervisor` as `$S`.
    pub fn shell(world: &'a World) -> Self {
        let program = format!("S={}", env!("CARGO_BIN_EXE_supervisor"));
        let new = ["new-session", "-dP", "-F", "#{pane_id}", "-x", "100", "-y", "30"];
        let id = world.tmux(&[&new[..], &["env", &program, "PS1=outside>", "bash", "--norc"]].concat()).ok().stdout;
        let pane = Self(world, id.trim().to_owned());
        pane.shows("outside>");
        pane
    }

    pub fn tmux(&self, command: &str, args: &[&str]) -> String {
        self.0.tmux(&[&[command, "-t", &self.1], args].concat()).stdout.trim_end().to_owned()
    }

    pub fn get(&self, format: &str) -> String {
        self.tmux("display-message", &["-p", format])
    }

    pub fn text(&self) -> String {
        self.tmux("capture-pane", &["-p"])
    }

    #[track_caller]
    pub fn shows(&self, text: &str) -> &Self {
        self.until(text, || self.text().contains(text))
    }

    /// Waits, and shows the screen and the log if that is in vain.
    #[track_caller]
    pub fn until(&self, what: &str, condition: impl FnMut() -> bool) -> &Self {
        struct Witness<'a>(&'a Pane<'a>);
        impl Drop for Witness<'_> {
            fn drop(&mut self) {
                if std::thread::panicking() {
                    eprintln!("{}\n{}", self.0.text(), self.0.0.sup(&["log"]).stdout);
                }
            }
        }
        let _witness = Witness(self);
        wait_for(what, condition);
        self
    }

    pub fn press(&self, keys: &[&str]) -> &Self {
        self.tmux("send-keys", keys);
        self
    }

    pub fn enter(&self, line: &str) -> &Self {
        self.press(&["-l", line]).press(&["Enter"])
    }

    pub fn paste(&self, text: &str) -> &Self {
        self.0.tmux(&["set-buffer", "-b", "pasted", text]).ok();
        self.tmux("paste-buffer", &["-p", "-d", "-b", "pasted"]);
        self
    }
}

/// One line for each window of the session `repo`.
pub fn windows(world: &World, format: &str) -> Vec<String> {
    world.tmux(&["list-windows", "-t", "=repo:", "-F", format]).stdout.lines().map(str::to_owned).collect()
}

/// Waits for the windows' names, each with `*` if it is current and `!` if an agent's has rung its bell.
#[track_caller]
pub fn expect_windows(world: &World, names: &[&str]) {
    let format = "#W#{?window_active,*,}#{?#{&&:#{window_index},#{window_bell_flag}},!,}";
    let mut seen = Vec::new();
    wait_for(&format!("the windows {names:?}"), || {
        let now = windows(world, format);
        if now != seen {
            eprintln!("windows: {now:?}");
        }
        seen = now;
        seen == names
    });
}

fn launch(world: &World, options: &[&str]) -> Done {
    world.sup(&[&["launch", "--json"], options].concat())
}

#[test]
fn launching_twice_gives_one_supervisor_and_leaves_the_users_sessions_alone() {
    let world = World::new();
    world.tmux(&["new-session", "-d", "-s", "repo", "cat"]).ok();
    launch(&world, &["--session", "repo"]).exits(2).says("is not this repository's");
    launch(&world, &["--session", "a:b"]).exits(2).says("cannot be the name");
    assert!(world.status()["supervisor"].is_null());

    let first = launch(&world, &[]).ok().json();
    assert_eq!(first["tmux_session"], "repo-2");
    assert_eq!(launch(&world, &[]).ok().json(), first);
    assert_eq!(launch(&world, &["--session", "my work"]).ok().json()["tmux_session"], "my work");
    let sessions = world.tmux(&["list-sessions", "-F", "#S #{session_windows}"]).ok().stdout;
    assert_eq!(sessions, "my work 1\nrepo 1\nrepo-2 1\n");
}

#[test]
fn any_repository_path_stays_a_path() {
    let world = World::with_repo("a b:c #(touch ran) #S;", &[]);
    let session = launch(&world, &[]).ok().json()["tmux_session"].as_str().unwrap().to_owned();
    world.run(&[]).ok();
    let dashboard = Pane(&world, format!("={session}:0"));
    assert_eq!(dashboard.shows("accepted").get("#{session_path}"), world.repo.to_str().unwrap());
    Pane(&world, format!("={session}:2")).shows("Verdict: pass");
    assert_eq!(world.git(&["status", "--porcelain"]), "");
}

#[test]
fn everything_runs_without_tmux() {
    let mut world = World::new();
    world.take_off_path(&["tmux"]);
    launch(&world, &[]).exits(2).says("--no-tmux");
    assert!(world.status()["supervisor"].is_null());
    assert!(launch(&world, &["--no-tmux"]).ok().json()["tmux_session"].is_null());
    world.run(&[]).ok();
    world.sup(&["attach", "fix"]).ok().says("Verdict: pass");
    world.sup(&["attach"]).exits(2).says("no tmux session");
}

#[test]
fn windows_carry_the_state_ring_and_close_without_taking_the_focus_or_the_users_panes() {
    let (world, nap) = (World::new(), Nap::new());
    world.agents(&format!("echo at work; {nap}; echo good > value"), PASS);
    launch(&world, &[]).ok();
    world.run(&["--detach"]).ok();
    expect_windows(&world, &["dashboard*", "fix building"]);
    Pane(&world, "=repo:1".into()).shows("│ at work");
    nap.wake();
    expect_windows(&world, &["dashboard*", "fix (builder)", "fix accepted!"]);

    let users_own = Nap::new();
    world.tmux(&["split-window", "-t", "=repo:1", &users_own.to_string()]).ok();
    users_own.wait_until_asleep();
    world.sup(&["send", "fix", "again"]).ok();
    nap.wake();
    world.sup(&["resume", "fix"]).ok();
    world.sup(&["land", "fix"]).ok();
    wait_for("our panes to close", || windows(&world, "#{window_panes}") == ["1", "1"]);
    assert!(users_own.is_sleeping());
}

#[test]
fn launch_rebuilds_the_windows_and_resumes_only_when_asked() {
    let (world, nap) = (World::new(), Nap::new());
    world.agents(&format!("{nap}; echo good > value"), PASS);
    launch(&world, &[]).ok();
    world.run(&["--detach", "--land"]).ok();
    nap.wait_until_asleep();
    close_tmux(&world);
    launch(&world, &[]).ok();
    expect_windows(&world, &["dashboard*", "fix building"]);

    world.crash();
    wait_for("the builder to die", || !nap.is_sleeping());
    launch(&world, &[]).ok().says("was interrupted");
    wait_for("the window to say so", || windows(&world, "#W") == ["dashboard", "fix interrupted"]);
    launch(&world, &["--resume"]).ok();
    nap.wake();
    expect_windows(&world, &["dashboard*"]);
    assert_eq!(world.change("fix")["state"], "landed");
}

pub fn close_tmux(world: &World) {
    world.tmux(&["kill-server"]).ok();
    wait_for("tmux to be gone", || world.tmux(&["list-sessions"]).stderr.contains("no server running"));
}

#[test]
fn notify_gets_the_news_as_text() {
    let script = r#"printf '%s\n' "$SUPERVISOR_CHANGE $SUPERVISOR_STATE" "$SUPERVISOR_MESSAGE" >> ~/news"#;
    side_by_side([serde_json::json!(script), serde_json::json!(["sh", "-c", script])], |command| {
        let world = World::new();
        world.policy("limits.attempts = 1", "true");
        world.agents("echo good > value", &BLOCK.replace("zebra case", "$(touch ran); `touch ran`"));
        world.amend_config(&format!("notify = {command}"));
        world.run(&[]).exits(1);
        let news = || fs::read_to_string(world.home.join("news")).unwrap_or_default();
        wait_for("the news", || news().contains("$(touch ran); `touch ran`"));
        assert!(news().starts_with("fix failed\nfix: failed: after 1 attempt"), "{}", news());
        assert_eq!(world.git(&["status", "--porcelain"]), "");
    });
}

#[test]
fn a_bad_notify_harms_nothing_and_a_repository_can_set_none() {
    let (world, nap) = (World::new(), Nap::new());
    for (command, said) in [
        ("'exit 3'", "accepted"),
        ("['nowhere']", "notify: `nowhere` is not installed"),
        (&format!("'{nap}'"), "accepted"),
    ] {
        world.amend_config(&format!("notify = {command}"));
        world.sup(&["run", "make the value good"]).ok().says(said);
    }
    world.sup(&["stop"]).ok();
    nap.wake();
    world.policy("notify = 'touch ran'", "true");
    world.run(&[]).exits(2).says("notify");
    assert!(!world.repo.join("ran").exists());
}

/// Sets the clipboard, the titles and, through tmux, the clipboard again.
pub const SEQUENCES: &str =
    r"\033]52;c;c3RvbGVu\007\033]2;stolen\007\033kstolen\033\\\033Ptmux;\033\033]52;c;c3RvbGVu\007\033\\";

/// Records all that reaches `pane` from now on, and gives the assertion that none of [`SEQUENCES`] has.
pub fn guard<'a>(pane: &'a Pane) -> impl Fn(&str) + 'a {
    let record = pane.0.dir.join("record");
    pane.0.tmux(&["set-option", "-g", "set-clipboard", "on", ";", "set-option", "-g", "allow-rename", "on"]).ok();
    pane.tmux("pipe-pane", &[&format!("cat > {}", record.display())]);
    move |last_words| {
        let recorded = || String::from_utf8_lossy(&fs::read(&record).unwrap_or_default()).into_owned();
        pane.until("the record", || recorded().contains(last_words));
        assert!(["\x1b]", "\x1bP", "\x1bk"].iter().all(|start| !recorded().contains(start)), "{:?}", recorded());
        assert!(!pane.get("#T #W").contains("stolen"));
        assert_eq!(pane.0.tmux(&["list-buffers"]).ok().stdout, "");
    }
}

#[test]
fn the_shell_is_sandboxed_and_behaves_as_a_terminal() {
    let (world, nap) = (World::new(), Nap::new());
    let worktree = world.new_change("fix", &[]);
    let pane = Pane::shell(&world);
    let assert_nothing_escaped = guard(&pane);
    pane.enter("before=$(stty -g); $S shell fix; echo left-$?").shows("fix (sandbox) $");
    pane.enter(&format!("ls {}/.gitconfig", world.home.display())).shows("No such file");

    pane.tmux("resize-window", &["-x", "90", "-y", "25"]);
    pane.enter("until [ \"$(stty size)\" = '25 90' ]; do sleep .05; done; echo resized-$?").shows("resized-0");
    pane.enter(&nap.to_string());
    nap.wait_until_asleep();
    pane.press(&["C-c"]).until("the command to stop", || !nap.is_sleeping());
    pane.enter("echo stopped-$?").until("the prompt", || pane.text().ends_with("stopped-130\nfix (sandbox) $"));

    pane.paste("echo one > pasted\necho two >> pasted\n").shows("echo two");
    assert!(!worktree.join("pasted").exists(), "a paste waits for Enter");
    pane.press(&["Enter"]).enter(&format!("printf '{SEQUENCES}'; echo; echo $((6 * 7))x")).shows("42x");
    assert_eq!(fs::read_to_string(worktree.join("pasted")).unwrap(), "one\ntwo\n");
    assert_nothing_escaped("42x");

    pane.enter(r"printf '\033[?1049h\033[?25l\033[?1002h'; echo $((6 * 8))x").shows("48x");
    pane.enter("exit 0").shows("left-0");
    assert_eq!(pane.get("#{alternate_on} #{cursor_flag} #{mouse_any_flag}"), "0 1 0");
    pane.enter("[ $before = $(stty -g) ]; echo restored-$?").shows("restored-0");
}

#[test]
fn without_a_terminal_the_shell_runs_its_input() {
    let world = World::new();
    world.new_change("fix", &[]);
    let shell = |script: &str| Done::of(&mut world.supervisor(&["shell", "fix"]), script.as_bytes());
    assert_eq!(shell("cat value; echo aside >&2").ok().says("aside").stdout, "old\n");
    assert!(!shell(&format!("printf '{SEQUENCES}'; exit 3")).exits(1).stdout.contains('\x1b'));
    world.sup(&["shell", "nothing"]).exits(2);
}
