//! `doctor` and `completions`, which work outside a repository too.

use serde_json::json;

use crate::support::clis::*;
use crate::support::model::Turn;
use crate::support::*;

#[test]
fn a_machine_that_is_ready_passes_in_a_repository_and_outside() {
    let mut world = World::new();
    let models = Cli::BOTH.map(|cli| world.cast(if cli == Cli::Claude { "builder" } else { "verifier" }, cli, []));
    let report = world.sup(&["doctor"]).ok();
    report
        .says("✓ git: git version")
        .says("✓ tmux")
        .says("main has the checks tests")
        .says("real-builder is the builder");
    report.says("(Claude Code), paid by the API key in BUILDER_KEY").says("codex-cli");
    assert!(!report.stdout.contains(&key_of("builder")) && models.iter().all(|model| model.requests().is_empty()));
    assert!(!world.repo.join(".git/supervisor").exists());

    let outside = world.sup(&["doctor", "--json", "--root", "/"]).ok().json();
    assert_eq!((&outside["ok"], &outside["checks"][3]["status"]), (&json!(true), &json!("warning")));
}

#[test]
fn each_fault_comes_with_its_remedy() {
    type Spoil = fn(&mut World);
    fn stand_in(world: &mut World, program: &str, script: &str) {
        write_script(world.dir.join("bin").join(program), script);
        world.put_first_on_path(&world.dir.join("bin"));
    }
    let cases: [(Spoil, i32, &str, &str); 7] = [
        (|it| stand_in(it, "git", "echo git version 2.30.2"), 2, "2.30.2 is too old", "git 2.36"),
        (|it| it.take_off_path(&["tmux"]), 0, "! tmux", "Install tmux"),
        (|it| stand_in(it, "bwrap", "echo 'setting up uid map: Permission denied'; false"), 2, "apparmor", "container"),
        (World::take_overlays_away, 0, "copied for each check", "bubblewrap 0.11"),
        (|it| it.user_config("[sandbx]"), 2, "config.toml:1: unknown key", "`sandbox`"),
        (|it| it.commit(&[("supervisor.toml", "")]), 2, "names no checks", "[[checks]]"),
        (|it| it.user_config(""), 2, "no agent can be the builder", "npm install -g"),
    ];
    for (spoil, status, cause, remedy) in cases {
        let mut world = World::new();
        spoil(&mut world);
        world.sup(&["doctor"]).exits(status).says(cause).says(remedy);
    }
}

#[test]
fn a_probe_passes_only_an_agent_that_uses_a_tool_and_answers_in_form() {
    side_by_side(Cli::BOTH, |cli| {
        let mut world = World::new();
        let model = world.cast("verifier", cli, [passes(&[])]);
        world.sup(&["doctor", "--probe"]).exits(2).says("did not read the file");
        model.play([Turn::status(401).forever()]);
        world.sup(&["doctor", "--probe"]).exits(2).says("is not logged in").says("Set VERIFIER_KEY");

        // The model learns the word only as a real one would: from what the tool gave back.
        let (nap, note) =
            (Nap::new(), |word: &str| json!({"severity": "note", "summary": word, "path": null, "line": null}));
        let model =
            world.cast("verifier", cli, [Turn::shell("echo \"<$(cat word)>\""), Turn::shell(format!("{nap}; true"))]);
        std::thread::scope(|scope| {
            scope
                .spawn(|| _ = world.sup(&["doctor", "--probe"]).ok().says("used a tool, and gave a structured answer"));
            nap.wait_until_asleep();
            let said = model.last().json().to_string();
            let is_word = |it: &&str| it.len() == 10 && it.bytes().all(|byte| byte.is_ascii_hexdigit());
            let word = said.split(['<', '>']).find(is_word).unwrap();
            model.play([Turn::answer(json!({"verdict": "pass", "findings": [note(word)], "resolved": []}))]);
            nap.wake();
        });
        assert_eq!(world.home.join(".local/state/supervisor").read_dir().unwrap().count(), 0);
    });
}

#[test]
fn bash_completes_commands_and_their_options() {
    let world = World::new();
    let script = world.sup(&["completions", "bash", "--root", "/"]).ok().stdout;
    write(world.dir.join("completions"), script);
    let complete = |words: &str| {
        let script = format!(
            "source ../completions; COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _supervisor supervisor \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo ${{COMPREPLY[*]}}"
        );
        Done::of(&mut world.command("bash", &["-c", &script]), b"").ok().stdout
    };
    assert_eq!(complete("supervisor ga"), "gate-check\n");
    assert_eq!(complete("supervisor da"), "\n");
    assert_eq!(complete("supervisor land --ov"), "--override\n");
}

#[test]
fn only_a_known_kind_of_project_whose_programs_are_there_gets_a_tick() {
    let cases = [
        (("test_a.py", "class A(TestCase): pass"), 0, "✓ project", "unittest"),
        (("Makefile", "test:\n\ttrue\n"), 0, "! project", "supervisor init --propose"),
        (("mix.exs", ""), 2, "PATH has no mix", "Install mix"),
    ];
    for (file, status, mark, words) in cases {
        let mut world = World::new();
        world.take_off_path(&["mix"]);
        std::fs::remove_file(world.repo.join("supervisor.toml")).unwrap();
        world.commit(&[file]);
        world.sup(&["doctor"]).exits(status).says(mark).says(words);
    }
}

#[test]
fn the_steps_of_ci_that_no_check_covers_are_listed() {
    let world = World::new();
    let workflow =
        "\u{feff}on: push\r\njobs:\r\n  ci:\r\n    steps:\r\n      - run: make test\r\n      - run: make lint\r\n";
    let policy = "[[checks]]\nname = 'tests'\nrun = 'make test'";
    world.commit(&[(".github/workflows/ci.yml", workflow), ("supervisor.toml", policy)]);
    world.sup(&["doctor"]).ok().says("no check covers 1 step").says("- ci.yml: make lint\n");
}
