//! `supervisor watch` in a real tmux, driven by keys and read from the screen; and what `status` says of the same.

use std::fs;

use crate::support::forge::Account::{Stranger, Teammate};
use crate::support::forge::Hosted;
use crate::support::github::Github;
use crate::support::*;

const PROGRAM: &str = env!("CARGO_BIN_EXE_supervisor");

/// A terminal of 80 by 24 with a shell in it.
struct Pane<'a>(&'a World);

impl<'a> Pane<'a> {
    fn shell(world: &'a World) -> Self {
        world.tmux(&["new-session", "-d", "-x", "80", "-y", "24", "sh"]).ok();
        // So that a program that tried could set the clipboard and the window's name.
        world.tmux(&["set", "-g", "set-clipboard", "on", ";", "set", "-g", "allow-rename", "on"]).ok();
        Self(world)
    }

    fn dashboard(world: &'a World) -> Self {
        let pane = Self::shell(world);
        pane.watch();
        pane
    }

    /// The dashboard's pid is then in the file `pid`.
    fn watch(&self) {
        self.enter(&format!("clear; sh -c 'echo $$ > ../pid; exec {PROGRAM} watch'; echo status $?")).shows("q quit");
    }

    fn pid(&self) -> String {
        fs::read_to_string(self.0.dir.join("pid")).unwrap().trim().to_owned()
    }

    /// tmux's names of keys, with spaces between.
    fn press(&self, keys: &str) -> &Self {
        self.0.tmux(&[vec!["send-keys"], keys.split(' ').collect()].concat()).ok();
        self
    }

    fn write(&self, text: &str) -> &Self {
        self.0.tmux(&["send-keys", "-l", text]).ok();
        self
    }

    fn enter(&self, text: &str) -> &Self {
        self.write(text).press("Enter")
    }

    /// Presses a mouse button on the first `text` on the screen.
    fn point(&self, button: u8, text: &str) -> &Self {
        let screen = self.shows(text).screen();
        let find = |(y, line): (usize, &str)| Some((line[..line.find(text)?].chars().count() + 1, y + 1));
        let (x, y) = screen.lines().enumerate().find_map(find).unwrap();
        self.write(&format!("\x1b[<{button};{x};{y}M"))
    }

    fn screen(&self) -> String {
        self.0.tmux(&["capture-pane", "-p"]).ok().stdout
    }

    fn format(&self, format: &str) -> String {
        self.0.tmux(&["display-message", "-p", format]).ok().stdout.trim().to_owned()
    }

    #[track_caller]
    fn shows(&self, text: &str) -> &Self {
        wait_for(&format!("{text:?} on the screen"), || self.screen().contains(text));
        self
    }

    #[track_caller]
    fn loses(&self, text: &str) -> &Self {
        wait_for(&format!("{text:?} to leave the screen"), || !self.screen().contains(text));
        self
    }
}

impl Drop for Pane<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.0.tmux(&["capture-pane", "-p"]).stdout);
        }
    }
}

#[test]
fn evidence_is_stale_for_just_as_long_as_it_does_not_hold_and_watching_leaves_no_trace() {
    let world = World::new();
    let worktree = world.verified_change();
    world.sup(&["stop"]).ok();
    let objects = world.git(&["count-objects", "-v"]);
    let pane = Pane::dashboard(&world);
    pane.shows("✓ tests  ✓ verifier");
    for (key, sign) in
        [("3", "+ good"), ("4", "tests passed"), ("6", "gate accepts"), ("?", "Keys"), ("x 1", "Worktree")]
    {
        assert!(!pane.press(key).shows(sign).screen().to_lowercase().contains("stale"));
    }

    write(worktree.join("value"), "better\n");
    pane.shows("stale: it was for diff").shows("1 for you");
    write(worktree.join("value"), "good\n");
    pane.loses("stale");

    fs::create_dir_all(worktree.join("new/deep")).unwrap();
    for _ in 0..2 {
        write(worktree.join("new/deep/file"), "new\n");
        pane.shows("stale");
        fs::remove_file(worktree.join("new/deep/file")).unwrap();
        pane.loses("stale");
    }
    assert_eq!(world.git(&["count-objects", "-v"]), objects);

    world.commit(&[("other", "2222\n")]);
    pane.shows("stale: main has moved");
    world.git(&["reset", "-q", "--hard", "HEAD~"]);
    pane.loses("stale").shows("1 ready to land");
    assert!(world.status()["supervisor"].is_null());
}

#[test]
fn a_task_is_started_cancelled_reopened_and_landed_by_keys() {
    let (world, nap) = (World::new(), Nap::new());
    world.agents(&format!("grep -q hurry || {{ echo thinking; {nap}; }}; echo good > value"), PASS);
    let pane = Pane::dashboard(&world);
    pane.shows("Nothing is under way").press("n").enter("fix").shows("│ thinking").shows("building");
    pane.press("a").shows("Esc back").press("x").shows("Cancel fix?").press("y").shows("cancelled");
    assert!(!nap.is_sleeping());

    pane.press("s").enter("hurry").shows("1 ready to land");
    pane.press("!").shows("(sandbox)").enter("echo is-$(cat value)").shows("is-good").enter("exit");
    pane.shows("ready to land").press("l").shows("Land diff").press("y").shows("Landed fix on main");
    assert_eq!(world.git(&["show", "main:value"]), "good");
}

#[test]
fn under_launch_attaching_goes_to_the_agents_window() {
    let (world, nap) = (World::new(), Nap::new());
    world.agents(&nap.to_string(), PASS);
    world.sup(&["launch", "--detach"]).ok();
    world.run(&["--detach"]).ok();
    wait_for("the window", || world.tmux(&["list-windows"]).ok().stdout.contains("fix building"));
    let pane = Pane(&world);
    pane.shows("building").press("a");
    wait_for("the window to be current", || pane.format("#{window_name}") == "fix building");
}

#[test]
fn an_interrupted_run_is_resumed_and_its_end_rings_the_bell() {
    let (world, nap) = (World::new(), Nap::new());
    world.agents(&format!("{nap}; echo good > value"), PASS);
    world.run(&["--detach"]).ok();
    nap.wait_until_asleep();
    world.sup(&["stop"]).ok();
    let pane = Pane::dashboard(&world);
    pane.shows("interrupted").press("r").shows("building");
    assert_eq!(pane.format("#{window_bell_flag}"), "0");
    nap.wake();
    wait_for("the bell", || pane.format("#{window_bell_flag}") == "1");
}

#[test]
fn approving_and_landing_refuse_a_diff_that_changed_behind_the_dialog() {
    let world = World::new();
    let worktree = world.new_change("fix", &["--own", "value"]);
    write(worktree.join("value"), "good\n");
    write(worktree.join("other"), "2222\n");
    let (pane, before) = (Pane::dashboard(&world), world.git(&["rev-parse", "main"]));
    let digest =
        || world.sup(&["gate-check", "fix", "--json"]).json()["diff_sha256"].as_str().unwrap()[..12].to_owned();

    pane.shows("p approve").press("p").shows(&format!("Approve diff {}?", digest()));
    write(worktree.join("other"), "3333\n");
    pane.press("y").shows("fix is not approved").press("x").shows(&digest());
    assert!(world.refusals("fix").contains(&"out-of-scope".to_owned()));
    pane.press("p y").shows("Approved diff").press("v").shows("1 ready to land");

    // Even though the newer diff has all its evidence.
    pane.press("l").shows(&format!("Land diff {} on main?", digest()));
    write(worktree.join("other"), "1111\n");
    world.sup(&["verify", "fix"]).ok();
    pane.press("y").shows("fix has not landed");
    assert_eq!(world.git(&["rev-parse", "main"]), before);
}

/// A builder that acts only on a comment that names its place.
const HEEDS: &str = "if grep -q 'value:1.*add a zebra'; then echo zebra >> value; else echo good > value; fi";

#[test]
fn a_comment_on_a_line_reaches_the_builder_as_a_finding() {
    let world = World::new();
    world.agents(HEEDS, PASS);
    world.run(&[]).ok();
    let pane = Pane::dashboard(&world);
    pane.shows("ready to land").press("3").point(0, "+ good").press("c").shows("Comment on value:1");
    pane.enter("add a zebra").shows("+ zebra").press("5").shows("F1 resolved from you, at value:1");
    pane.shows("ready to land");
}

#[test]
fn without_reviewers_a_comment_holds_the_change_until_it_is_dismissed() {
    let world = World::new();
    world.policy("[gate]\nreviewers = []", "grep -qx good value");
    world.agents(HEEDS, PASS);
    world.run(&[]).ok();
    world.sup(&["comment", "fix", "missing:1", "add a zebra"]).exits(2).says("no file `missing`");
    world.sup(&["comment", "fix", "value:1", "add a zebra", "--digest", "00000000"]).exits(2);
    world.sup(&["comment", "fix", "./value:1", "add a zebra"]).ok().says("Raised F1");
    world.sup(&["resume", "fix"]).exits(3).says("no reviewer");
    world.sup(&["diff", "fix"]).ok().says("+zebra");

    let pane = Pane::dashboard(&world);
    pane.shows("waiting").press("5 Enter").shows("F1 open").press("d").enter("done").shows("1 ready to land");
}

#[test]
fn a_long_diff_is_searched_and_scrolled_and_the_mouse_selects() {
    let world = World::new();
    let lines: String = (1..=200).map(|number| format!("line {number}.\n")).collect();
    write(world.new_change("long", &[]).join("lines"), lines);
    world.new_change("blank", &[]);
    let pane = Pane::dashboard(&world);
    pane.point(0, "long").point(0, "3 Diff").shows("line 1.");
    pane.press("/").enter("LINE 15").shows("line 15.").press("n").shows("line 150.").press("N").loses("line 150.");
    pane.press("/").enter("zebra").shows("has no “zebra”").press("G").shows("line 200.");
    pane.point(64, "line 199.").loses("line 200.").press("g NPage").shows("line 20.");
    pane.point(0, "blank").shows("Nothing differs");
}

#[test]
fn control_sequences_stay_text_in_the_dashboard_and_in_every_command() {
    // Sets the clipboard, the title and the window's name, turns on a mode, and rings.
    const CONTROLS: &str = "\x1b]52;c;eA==\x07\x1b]2;seized\x07\x1bkseized\x1b\\\x1b[?7l\u{9b}2J\x07marker";
    let world = World::new();
    let finding = serde_json::json!({"severity": "blocking", "summary": CONTROLS, "path": CONTROLS, "line": 1});
    let verdict = serde_json::json!({"verdict": "fail", "findings": [finding]}).to_string();
    world.commit(&[("controls", CONTROLS), ("verdict", &verdict)]);
    world.policy("[limits]\nattempts = 1", "cat controls");
    world.agents(r#"cat controls; cat controls >&2; cp controls value; cp controls "$(cat controls)""#, "cat verdict");
    world.sup(&["run", &format!("do {CONTROLS}"), "--name", "fix"]).exits(1);

    let pane = Pane::dashboard(&world);
    for (key, sign) in [
        ("1", "F1"),
        ("2", "verifier on"),
        ("3", "new file"),
        ("4", "tests passed"),
        ("5", "F1 open"),
        ("6", "objects to"),
    ] {
        pane.press(key).shows(sign).shows("marker").shows(" supervisor  repo").shows("q quit");
    }
    assert_eq!(pane.format("#{window_bell_flag}"), "0");
    pane.press("q").shows("status 0");

    let commands = "status,diff fix,diff fix --stat,diff fix --json,log fix,log fix --json,gate-check fix,verify fix,\
                    land fix,attach fix,attach fix --session s1,resume fix,status --json,approve fix";
    let script: String = commands.split(',').map(|command| format!("{PROGRAM} {command}\n")).collect();
    write(world.dir.join("commands"), script);
    pane.enter("sh ../commands; echo finished $?").shows("finished 0");
    assert!(!pane.format("#{pane_title} #{window_name}").contains("seized"));
    assert_eq!(pane.format("#{wrap_flag}"), "1");
    assert_eq!(world.tmux(&["list-buffers"]).ok().stdout, "");

    // The same bytes, printed as they are, do have an effect.
    pane.enter("cat controls");
    wait_for("the clipboard", || !world.tmux(&["list-buffers"]).ok().stdout.is_empty());
}

#[test]
fn the_terminal_is_given_back_however_the_dashboard_ends() {
    let world = World::new();
    let pane = Pane::shell(&world);
    let modes = || {
        let settings = world.command("stty", &["-g", "-F", &pane.format("#{pane_tty}")]).output().unwrap().stdout;
        (settings, pane.format("#{alternate_on} #{cursor_flag} #{mouse_any_flag}"))
    };
    let before = modes();
    for (ending, status) in [("q", 0), ("C-c", 0), ("-TERM", 143), ("-INT", 130)] {
        pane.watch();
        assert_ne!(modes(), before);
        match ending.starts_with('-') {
            true => _ = Done::of(&mut world.command("sh", &["-c", &format!("kill {ending} {}", pane.pid())]), b"").ok(),
            false => _ = pane.press(ending),
        }
        pane.shows(&format!("status {status}"));
        assert_eq!(modes(), before, "{ending}");
    }
    world.sup(&["watch"]).exits(2).says("needs a terminal");
}

#[test]
fn the_dashboard_ends_with_its_terminal_even_if_no_signal_says_so() {
    for preamble in ["true", "trap '' HUP"] {
        let world = World::new();
        let pane = Pane::shell(&world);
        pane.enter(preamble).watch();
        world.tmux(&["kill-server"]).ok();
        let is_alive = || fs::read(format!("/proc/{}/cmdline", pane.pid())).is_ok_and(|it| !it.is_empty());
        wait_for("the dashboard to end", || !is_alive());
    }
}

#[test]
fn a_plan_shows_its_graph_queue_and_messages_and_is_answered_and_landed_in_place() {
    let world = World::new();
    world.policy("", "true");
    let call = |tool: &str, arguments: &str| {
        let call = format!(
            r#"{{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{{"name":"{tool}","arguments":{arguments}}}}}"#
        );
        let hello = r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}"#;
        let ready = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
        // Its input stays open until the reply has come.
        format!(
            "{{ printf '%s\\n' '{hello}' '{ready}' '{call}'; until grep -qs '\"id\":2' /tmp/{tool}; do sleep 0.05; done; }} \
             | {PROGRAM} mcp /sandbox/files/tools.sock {tool} > /tmp/{tool}"
        )
    };
    let (ask, tell) = (
        call("ask_user", r#"{"question":"Which colour?","options":["Teal","Ochre"]}"#),
        call("message", r#"{"change":"ui","text":"It is called paint now."}"#),
    );
    world.agents(
        &format!(
            "case $SUPERVISOR_CHANGE$SUPERVISOR_ATTEMPT in api1) {tell}; {ask};; *) cat > $SUPERVISOR_CHANGE;; esac"
        ),
        PASS,
    );
    let change = |name: &str, after: &str| {
        format!("[[changes]]\nname = '{name}'\ntask = 'Do {name}'\nowns = ['{name}']\nafter = [{after}]\n")
    };
    write(world.dir.join("plan.toml"), change("db", "") + &change("api", "'db'") + &change("ui", "'api'"));
    world.sup(&["run", "--plan", "../plan.toml"]).exits(3);

    let pane = Pane::dashboard(&world);
    pane.shows("asks you").press("7 z").shows("└─! api asks you").shows("  └─· ui pending").shows("1. db, as diff");
    pane.press("G").shows("api → ui").shows("It is called paint now.");
    pane.press("A").shows("2 Ochre").enter("2").shows("Answered Q1: Ochre");
    pane.press("Escape").shows("1 ready to land").press("g l").shows("Land diff").press("y").shows("Landed r1");
    assert!(world.git(&["show", "main:api"]).contains("Which colour? Answer: Ochre"));
    assert!(world.git(&["show", "main:ui"]).contains("It is called paint now."));
}

#[test]
fn an_unfinished_line_is_shown_and_ignore_rules_and_the_plan_page_are_kept_current() {
    let (world, nap) = (World::new(), Nap::new());
    write(world.repo.join(".git/info/exclude"), "hidden\n");
    world.agents(&format!("echo good | tee hidden > value; printf 'half way'; {nap} || :"), PASS);
    world.run(&["--detach"]).ok();
    let pane = Pane::dashboard(&world);
    pane.shows("building").press("2").shows("│ half way");
    nap.wake();
    pane.press("7").shows("1 ready to land").shows("✓ fix accepted  make");
    write(world.repo.join(".git/info/exclude"), "");
    pane.shows("! fix stale  make");
}

#[test]
fn a_replay_steps_through_a_run_from_its_journal_and_no_key_changes_anything() {
    let world = World::with_history();
    let head = world.sup(&["log", "--verify"]).ok().stdout;
    world.sup(&["replay", "r1"]).exits(2).says("needs a terminal");
    let pane = Pane::shell(&world);
    pane.enter(&format!("clear; {PROGRAM} replay r1; echo status $?")).shows("replay  r1 1/").shows("opened on main");
    assert!(!pane.screen().contains("planned"));
    pane.write(".").shows("r1 2/").shows("planned 2 changes").write(",").shows("r1 1/").loses("planned");
    pane.write(">").shows("landed diff").shows("3 done").shows("$0.27");
    pane.press("j 5").shows("F1 resolved").press("2").shows("$ echo 2 >prices.txt").press("4").shows("1 passed");
    pane.press("3").shows("no longer has this snapshot").shows("prices.txt").press("7").shows("Prices are in euros");

    pane.press("6").write("<").shows("r1 1/").press("Space").shows("▸").shows("builder on writer").write(".");
    for key in "naAsdcvVplrx!".chars() {
        pane.write(&key.to_string()).shows("nothing can be changed").press("y").loses("nothing can be changed");
    }
    pane.press("?").shows("one step back").press("x q").shows("status 0");
    assert_eq!(world.sup(&["log", "--verify"]).ok().stdout, head);
    assert!(!world.repo.join(".git/supervisor/daemon.lock").exists());
}

#[test]
fn install_preflight_and_setup_are_shown_with_their_output_and_the_box_sets_up_the_run() {
    let world = World::new();
    let [install, check, setup] = [Nap::new(), Nap::new(), Nap::new()];
    world.git(&["switch", "-q", "-c", "next"]);
    let settings = format!("install = 'echo fetching; {install}; true'\nsetup = 'echo furnishing; {setup}; true'");
    world.policy(&settings, &format!("grep -qx good value || {{ echo probing; {check}; }}; true"));
    world.git(&["switch", "-q", "main"]);
    let other = "[agents.other]\nkind = 'command'\ncommand = ['sh', '-c', 'echo good > value']\n";
    world.user_config(&(script_agent("builder", "false") + &script_agent("verifier", PASS) + other));

    let pane = Pane::dashboard(&world);
    pane.press("n").shows("other").write("make it good").press("Down").write("mine").press("Down").write("nowhere");
    pane.press("Down").write("other").press("Down").enter("next").shows("That did not work").shows("nowhere");
    pane.press("x Down Down C-w").enter("build").shows("preflight: tests on next").shows("│ $ echo fetching");
    pane.shows("│ fetching");
    install.wake();
    // Checks have setups of their own.
    let pass_setups_until = |what: &str, is_there: &dyn Fn() -> bool| {
        wait_for(what, || {
            let is_in_setup = setup.is_sleeping();
            let is_there = is_there();
            if is_in_setup && !is_there {
                setup.wake_all();
            }
            is_there
        })
    };
    pass_setups_until("the check", &|| check.is_sleeping());
    pane.shows("│ probing").press("4").shows("│ probing").press("1").shows("│ probing");
    world.sup(&["status"]).ok().says("mine: preflight: tests on next (");
    check.wake();
    pass_setups_until("the builder's setup", &|| world.change("mine")["running"][0]["kind"] == "setup");
    pane.shows("setting up the worktree").shows("│ furnishing");
    pass_setups_until("its acceptance", &|| world.change("mine")["state"] == "accepted");
    pane.shows("1 ready to land").shows("make it good");
    assert_eq!(world.change("mine")["target"], "next");
}

/// Hand-made and accepted, each with a file of its own name.
fn accepted_changes(check: &str, names: &[&str]) -> World {
    let world = World::new();
    world.policy("", check);
    for name in names {
        write(world.new_change(name, &[]).join(name), "x\n");
        world.sup(&["verify", name]).ok();
    }
    world
}

#[test]
fn stale_changes_go_through_the_queue_in_the_order_shown_and_a_landing_is_undone() {
    let nap = Nap::new();
    let world =
        accepted_changes(&format!("if [ -e moved -a -e one -a ! -e two ]; then {nap}; fi; true"), &["one", "two"]);
    world.commit(&[("moved", "")]);
    let pane = Pane::dashboard(&world);
    pane.shows("2 for you").point(0, "! one").shows("▌! one").shows("l recheck and land");
    pane.press("l").shows("in the merge queue of main?").press("y").shows("queue 1/1");
    pane.point(0, "! two").shows("▌! two").press("l y").shows("queue 2/2").shows("1. one").shows("2. two");
    world.sup(&["status"]).ok().says("The merge queue of main: one, then two");
    nap.wake();
    pane.shows("2 done").press("u").shows("Undo two?").press("y").shows("Took two back from main");
    pane.shows("1 ready to land");
    assert_eq!(world.git(&["diff", "--name-only", "main~", "main"]), "one");
}

#[test]
fn a_conflict_is_repaired_by_a_builder_whoever_made_the_change() {
    side_by_side([true, false], |is_by_hand| {
        let world = World::new();
        match is_by_hand {
            true => _ = world.verified_change(),
            false => _ = world.run(&[]).ok(),
        }
        world.commit(&[("value", "theirs\n")]);
        let command = if is_by_hand { "supervisor send fix" } else { "supervisor resume fix" };
        world.sup(&["status"]).ok().says("conflict").says(command);
        let pane = Pane::dashboard(&world);
        pane.shows("✗ fix           conflict").shows("r repair").press("r");
        if is_by_hand {
            pane.shows("this starts one").shows("Resolve the conflicts with main.").press("Enter");
        }
        pane.shows("1 ready to land");
    });
}

#[test]
fn l_publishes_and_then_merges_and_comments_are_shown_with_their_authors() {
    let mut world = World::new();
    world.policy("publish = true", "grep -qx good value");
    world.agents("grep -q zebra && echo x > zebra; echo good > value", PASS);
    let github = Github::host(&mut world);
    world.run(&[]).ok();
    let pane = Pane::dashboard(&world);
    pane.shows("l publish").press("l").shows("Publish diff").press("y").shows("Pull request #1").shows("/pull/1");

    github.comment(Stranger, 1, "Add a lion.");
    github.comment(Teammate, 1, "Add a zebra.");
    let _looks_at_once = world.sup(&["resume", "fix"]);
    pane.shows("No builder hears 1 comment").press("5");
    pane.shows(&format!("F1 resolved from {} on the pull request", Teammate.login()));
    pane.shows(&format!("A comment by {}", Stranger.login())).shows("│ Add a lion.");
    pane.shows("l merge").press("l").shows("Merge diff").press("y").shows("1 done");
    assert_eq!(world.change("fix")["state"], "landed");
}

#[test]
fn the_editor_gets_the_worktree_as_one_word_and_an_agents_only_after_a_warning() {
    let mut world = World::new();
    let state = world.dir.join("state $(touch ran) ; x");
    world.env.insert("XDG_STATE_HOME".to_owned(), state.display().to_string());
    world.run(&[]).ok();
    let worktree = world.sup(&["change", "path", "fix"]).ok().stdout;
    assert_eq!(world.change("fix")["worktree"], worktree.trim_end());
    assert_eq!(world.sup(&["change", "path", "--root", worktree.trim_end()]).ok().stdout, worktree);
    world.sup(&["change", "path"]).exits(2).says("no change is named");

    let pane = Pane::dashboard(&world);
    pane.shows("ready to land").press("e y").shows("neither VISUAL nor EDITOR").press("x q").shows("status 0");
    write(world.dir.join("my editor"), "printf '%s\\n' \"$PWD\" \"$@\" > ../opened");
    pane.enter(r#"export EDITOR=false VISUAL='sh "../my editor" $HOME;'"#).watch();
    pane.shows("ready to land").press("e").shows("An agent wrote files there").press("y");
    let expected = format!("{}\n$HOME;\n{worktree}", world.repo.display());
    wait_for("the editor", || fs::read_to_string(world.dir.join("opened")).is_ok_and(|it| it == expected));
    pane.shows("q quit");
}

#[test]
fn status_follows_the_target_and_is_filtered_by_state() {
    let world = accepted_changes("true", &["apart", "clash"]);
    world.new_change("draft", &[]);
    let change = |name: &str| format!("[[changes]]\nname = '{name}'\ntask = 'Do it'\nowns = ['{name}']\n");
    write(world.dir.join("plan.toml"), change("db") + &change("ui"));
    world.agents("echo x > $SUPERVISOR_CHANGE", PASS);
    world.sup(&["run", "--plan", "../plan.toml"]).ok();
    let listed = |states: &str| {
        let table = world.sup(&["status", "--state", states]).ok().stdout;
        let rows = table.lines().skip(1).take_while(|line| !line.is_empty());
        rows.filter_map(|row| row.split(' ').next()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(listed("accepted"), "apart clash r1 db ui");
    let file = std::path::Path::new(world.change("apart")["worktree"].as_str().unwrap()).join("apart");
    write(&file, "edited\n");
    assert_eq!(listed("stale"), "apart");
    write(&file, "x\n");

    world.commit(&[("clash", "theirs\n")]);
    let objects = world.git(&["count-objects", "-v"]);
    assert_eq!([listed("stale"), listed("conflict,editing")], ["apart r1 db ui", "clash draft"]);
    world.sup(&["status", "--state", "accepted"]).ok().says("No change is listed as accepted.");
    assert!(!world.sup(&["status"]).ok().says("land --queue apart").stdout.contains("  accepted"));
    let clash = world.change("clash");
    assert_eq!(
        [&clash["state"], &clash["outdated"], &world.status()["runs"][0]["outdated"]],
        ["accepted", "conflict", "stale"]
    );
    let filtered = world.sup(&["status", "--json", "--state", "conflict"]).ok().json();
    assert_eq!([&filtered["changes"], &filtered["runs"]], [&serde_json::json!([clash]), &serde_json::json!([])]);
    assert_eq!(world.git(&["count-objects", "-v"]), objects);

    world.sup(&["verify", "apart"]).ok();
    assert_eq!(listed("accepted"), "apart");
    world.git(&["reset", "-q", "--hard", "HEAD~"]);
    assert_eq!(listed("accepted"), "apart clash r1 db ui");
    world.sup(&["land", "apart"]).ok();
    assert_eq!(listed("landed"), "apart");
    world.sup(&["status", "--state", "green"]).exits(2).says("the states are editing,");
}

#[test]
fn a_notice_is_said_once_and_again_when_its_subject_changes() {
    let world = World::new();
    world.verified_change();
    let notes = |args: &[&str]| world.sup(args).ok().stderr.matches("differs from the one committed").count();
    let check = || notes(&["gate-check", "fix"]);
    let edit = |text: &str| write(world.repo.join("supervisor.toml"), text);
    edit("# one\n");
    assert_eq!([check(), check(), notes(&["verify", "fix"]), notes(&["change", "new", "more"])], [1, 0, 0, 0]);
    edit("# two\n");
    let run = |name| notes(&["run", "mend it", "--route", "build", "--name", name]);
    assert_eq!([run("first"), run("second"), check()], [1, 0, 0]);
    world.git(&["checkout", "supervisor.toml"]);
    assert_eq!(check(), 0);
    edit("# two\n");
    assert_eq!(check(), 1);

    // Where it cannot be remembered, it is repeated.
    let worktree = std::path::PathBuf::from(world.change("fix")["worktree"].as_str().unwrap());
    let said = worktree.parent().unwrap().with_file_name("notices");
    fs::remove_dir_all(&said).unwrap();
    write(&said, "");
    assert_eq!([check(), check()], [1, 1]);
}

#[test]
fn looking_works_where_nothing_can_be_written() {
    let world = World::new();
    world.verified_change();
    world.sup(&["stop"]).ok();
    world.commit(&[("value", "theirs\n")]);
    write(world.repo.join("supervisor.toml"), "# edited\n");
    let look = |args: &[&str]| {
        let mounts = ["--ro-bind", "/", "/", "--dev", "/dev", PROGRAM];
        Done::of(&mut world.command("bwrap", &[&mounts, args].concat()), b"")
    };
    look(&["status", "--state", "conflict"]).ok().says("fix: it conflicts with main");
    look(&["change", "path", "fix"]).ok();
    look(&["gate-check", "fix"]).exits(1).says("conflicts with main").says("differs from the one committed");
}
