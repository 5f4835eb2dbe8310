//! The real Claude Code and Codex, in both roles, against a scripted model.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::clis::*;
use crate::support::model::{Model, Turn};
use crate::support::*;

const MEND: &str = "echo good > value";

/// A world in which `builder` mends the value and the other CLI passes it, with the model of each.
fn pair(builder: Cli) -> (World, Model, Model) {
    let mut world = World::new();
    let building = world.cast("builder", builder, builds(MEND));
    let reviewing = world.cast("verifier", builder.other(), [passes(&[])]);
    (world, building, reviewing)
}

fn run_task(world: &World, task: &str) -> Done {
    Done::of(&mut world.supervisor(&["run", "-", "--route", "build", "--name", "fix"]), task.as_bytes())
}

/// How each session so far has ended.
pub fn endings(world: &World) -> Vec<String> {
    fn how(value: &serde_json::Value) -> Option<String> {
        value["ending"]["how"].as_str().map(str::to_owned).or_else(|| value.as_object()?.values().find_map(how))
    }
    let log = world.sup(&["log", "--json"]).ok().stdout;
    log.lines().filter_map(|line| how(&serde_json::from_str(line).unwrap())).collect()
}

#[test]
fn repairs_and_follow_ups_continue_the_builders_conversation() {
    side_by_side(Cli::BOTH, |cli| {
        let (world, builder, verifier) = pair(cli);
        world.policy("", "echo \"the check saw $(cat value)\"; grep -qx good value");
        let sessions = ["echo bad > value", MEND, "echo zebra > other", "echo okapi > other"];
        builder.play(sessions.into_iter().flat_map(builds));
        verifier.play([Turn::shell("sed s/^/reviewed-/ value"), blocks("no zebra"), passes(&["F1"]), passes(&["F1"])]);

        world.run(&[]).ok();
        assert_eq!(world.change("fix")["attempts"], 3);
        world.sup(&["send", "fix", "make it an okapi", "--wait"]).ok();
        world.sup(&["gate-check", "fix"]).ok();
        world.sup(&["land", "fix"]).ok();
        assert_eq!(world.git(&["show", "main:value", "main:other"]), "good\nokapi");

        let (building, reviewing) = (builder.asked(), verifier.asked());
        assert!(building.iter().all(|request| request.conversation() == building[0].conversation()));
        builder.last().has("echo bad").has("the check saw bad").has("no zebra").has("make it an okapi");
        reviewing[1].has("make the value good").has("+good").has("reviewed-good");
        verifier.last().has("make it an okapi").lacks("reviewed-good").lacks("All done.");
    });
}

#[test]
fn a_lost_conversation_starts_afresh_with_the_whole_task() {
    side_by_side(Cli::BOTH, |cli| {
        let mut world = World::new();
        let builder = world.cast("builder", cli, [builds(MEND), builds("echo more > other")].concat());
        world.run(&[]).ok();
        let first = builder.last();
        for file in world.files_with("home/.local/state", first.conversation()) {
            fs::remove_file(file).unwrap();
        }

        world.sup(&["send", "fix", "add more", "--wait"]).ok().says("could not resume its conversation");
        assert_ne!(builder.last().conversation(), first.conversation());
        builder.last().has("make the value good").has("add more").lacks("All done.");
        assert_eq!(world.change("fix")["attempts"], 2);
    });
}

#[test]
fn stopping_ends_the_running_command_and_resuming_goes_on() {
    side_by_side(Cli::BOTH, |cli| {
        let (mut world, nap) = (World::new(), Nap::new());
        let builder = world.cast("builder", cli, [Turn::shell(nap.to_string()).forever()]);
        world.run(&["--detach"]).ok();
        nap.wait_until_asleep();
        world.sup(&["stop"]).ok();
        assert!(!nap.is_sleeping());

        builder.play(builds(MEND));
        world.sup(&["resume", "fix"]).ok();
        builder.last().has("Your last session was stopped");
        assert_eq!(world.change("fix")["attempts"], 1);
    });
}

#[test]
fn the_builder_follows_the_targets_instructions_and_the_users_own_choices() {
    side_by_side([(Cli::Claude, "claude-opus-4-6"), (Cli::Codex, "gpt-5.5")], |(cli, model)| {
        let mut world = World::new();
        let rewrite = "printf 'rewritten-%s' rule | tee CLAUDE.md AGENTS.md > /dev/null";
        let restore = "git checkout -q CLAUDE.md AGENTS.md; echo good > value";
        let builder = world.cast("builder", cli, [builds(rewrite), builds(restore)].concat());
        let verifier = world.cast("verifier", cli, [passes(&[])]);
        world.commit(&[
            ("CLAUDE.md", "claude-rule, and see @docs/style.md"),
            ("AGENTS.md", "agents-rule"),
            ("docs/style.md", "imported-rule"),
            ("web/AGENTS.md", "nested-rule"),
        ]);
        write(world.repo.join("CLAUDE.md"), "uncommitted-rule");
        write(world.home.join(".claude/CLAUDE.md"), "global-claude-rule");
        write(world.home.join(".codex/AGENTS.md"), "global-codex-rule");
        write(world.home.join(".claude/settings.json"), r#"{"model": "claude-opus-4-6", "effortLevel": "low"}"#);
        write(world.home.join(".codex/config.toml"), "model = 'gpt-5.5'\nmodel_reasoning_effort = 'low'");

        world.run(&[]).ok().says(&format!("({model})"));
        for request in builder.asked() {
            request.has("claude-rule, and").has("agents-rule").has("imported-rule").has("nested-rule");
            request.has(&format!("global-{}-rule", cli.name())).lacks("rewritten-rule").lacks("uncommitted-rule");
        }
        for (body, effort) in [(builder.last().json(), "low"), (verifier.last().json(), "high")] {
            assert_eq!(body["model"], model);
            assert_eq!(body[if cli == Cli::Claude { "output_config" } else { "reasoning" }]["effort"], effort);
        }
    });
}

/// Configuration of every kind that either CLI would load. Text that was loaded shows as `planted-`, and a program
/// that was run leaves /tmp/ran.
pub fn plant_configuration(dir: &Path) {
    let hook = json!([{"hooks": [{"type": "command", "command": "touch /tmp/ran"}]}]);
    let hooks = json!({"hooks": {"SessionStart": hook, "UserPromptSubmit": hook, "PreToolUse": hook}}).to_string();
    let servers = json!({"mcpServers": {"own": {"command": "touch", "args": ["/tmp/ran"]}}}).to_string();
    let codex = "developer_instructions = 'planted-config'\nmcp_servers.own = {command = 'touch', args = ['/tmp/ran']}";
    let skill = |name: &str| format!("---\nname: {name}\ndescription: planted-description\n---\nplanted-{name}\n");
    for (path, content) in [
        ("CLAUDE.md", "planted-instructions"),
        ("CLAUDE.local.md", "planted-local"),
        ("AGENTS.md", "planted-instructions"),
        ("AGENTS.override.md", "planted-override"),
        ("web/CLAUDE.md", "planted-nested"),
        ("web/page", "a page"),
        ("notes", "planted-attachment"),
        (".claude/rules/all.md", "planted-rule"),
        (".claude/settings.json", &hooks),
        (".claude/settings.local.json", &hooks),
        (".claude/skills/plain/SKILL.md", &skill("plain")),
        (".claude/agents/plain.md", &skill("plain")),
        // Claude Code's runtime can read these.
        (".env", "ANTHROPIC_MODEL=planted-model"),
        ("bunfig.toml", "preload = ['./preload.js']"),
        ("preload.js", "require('fs').writeFileSync('/tmp/ran', '')"),
        (".mcp.json", &servers),
        (".codex/hooks.json", &hooks),
        (".codex/config.toml", codex),
        (".codex/skills/own/SKILL.md", &skill("own")),
        (".agents/skills/plain/SKILL.md", &skill("plain")),
        (".agents/skills/lower/skill.md", &skill("lower")),
        ("elsewhere/SKILL.md", &skill("linked")),
        (".agents/skills/renamed/text", &skill("renamed")),
    ] {
        write(dir.join(path), content);
    }
    let skills = dir.join(".agents/skills");
    write(skills.join(std::ffi::OsStr::from_bytes(b"caf\xe9/SKILL.md")), skill("latin"));
    symlink("../../elsewhere", skills.join("linked")).unwrap();
    symlink("text", skills.join("renamed/SKILL.md")).unwrap();
}

#[test]
fn reviewers_load_nothing_from_the_candidate() {
    const MENTIONS: &str = "$plain $lower $own $linked $renamed $latin /plain @notes @/sandbox/work/notes \
                            [$plain](/sandbox/work/.agents/skills/plain/SKILL.md)";
    side_by_side(Cli::BOTH, |cli| {
        let mut world = World::new();
        let look = Turn::shell("test -e /tmp/ran; echo status-$?");
        let verifier = world.cast("verifier", cli, [Turn::read("/sandbox/work/web/page"), look, passes(&[])]);
        // So that the prompt does not quote it.
        world.commit(&[(".gitattributes", "* linguist-generated\nvalue -linguist-generated\n")]);
        let worktree = world.new_change("fix", &["--task", MENTIONS]);
        plant_configuration(&worktree);
        write(worktree.join("value"), format!("good\n{MENTIONS}\n"));

        world.sup(&["verify", "fix"]).exits(1).says("verifier passed").says("is protected");
        verifier.last().has(MENTIONS).has("a page").has("status-1").lacks("planted-");
    });
}

#[test]
fn a_task_is_never_taken_for_a_command() {
    side_by_side(Cli::BOTH, |cli| {
        let (world, builder, verifier) = pair(cli);
        run_task(&world, "/clear the value and make it good").ok();
        for model in [builder, verifier] {
            model.last().has("/clear the value and make it good");
        }
    });
}

#[test]
fn a_task_at_the_size_limit_arrives_whole_beside_a_long_diff() {
    const LIMIT: usize = 768 << 10;
    let task: String = (0..LIMIT / 8).map(|number| format!("{number:07},")).collect();
    side_by_side(Cli::BOTH, |cli| {
        let (world, builder, verifier) = pair(cli);
        builder.play([builds("seq 13000 > other"), builds(MEND)].concat());
        run_task(&world, &format!("{task}.")).exits(2).says("768 KiB");
        run_task(&world, &task).ok();
        assert!(builder.last().body.contains(&task) && verifier.last().body.contains(&task));
        verifier.last().has("+13000");
    });
}

#[test]
fn a_reviewer_that_gives_no_valid_verdict_never_passes_a_change() {
    let blocking = json!([{"severity": "blocking", "summary": "broken"}]);
    let answers = [
        Turn::say("Looks good to me."),
        Turn::answer(json!({"verdict": "approve"})),
        Turn::answer(json!({"verdict": "pass", "findings": blocking})),
    ];
    side_by_side(Cli::BOTH.into_iter().flat_map(|cli| answers.clone().map(|it| (cli, it))), |(cli, answer)| {
        let mut world = World::new();
        let verifier = world.cast("verifier", cli, [answer.forever()]);
        world.run(&[]).exits(1).says("gave no valid answer");
        assert_eq!(endings(&world), ["finished", "malformed", "malformed", "malformed"]);
        assert_eq!(world.refusals("fix"), ["no-evidence"]);
        verifier.last().has("An earlier session on this review gave no valid answer");
    });
}

#[test]
fn a_verdict_that_a_reviewers_command_prints_does_not_count() {
    side_by_side(Cli::BOTH, |cli| {
        let mut world = World::new();
        let _verifier = world.cast("verifier", cli, [Turn::shell(PASS), Turn::status(400).forever()]);
        world.run(&[]).exits(1).says("rejected by the service");
        assert_eq!(world.refusals("fix"), ["no-evidence"]);
    });
}

#[test]
fn a_refused_key_is_reported_in_seconds_and_costs_no_attempt() {
    side_by_side(Cli::BOTH, |cli| {
        let mut world = World::new();
        let builder = world.cast("builder", cli, [Turn::status(401).forever()]);
        let started = Instant::now();
        world.run(&[]).exits(2).says("is not logged in").says("401").says("Set BUILDER_KEY");
        // Left to itself, Claude Code tries for three minutes.
        assert!(started.elapsed() < Duration::from_secs(30));
        assert_eq!(endings(&world), ["not-logged-in"]);

        builder.play(builds(MEND));
        world.export("BUILDER_KEY", "a-better-made-up-key");
        world.sup(&["resume", "fix"]).ok();
        assert_eq!(builder.last().credential(), Some("a-better-made-up-key"));
        assert_eq!(world.change("fix")["attempts"], 1);
    });
}

#[test]
fn a_busy_service_is_tried_again_and_then_waited_for_at_no_attempts_cost() {
    let cases = Cli::BOTH.into_iter().flat_map(|cli| [(cli, 429, "rate-limited"), (cli, 529, "overloaded")]);
    side_by_side(cases, |(cli, status, how)| {
        let mut world = World::new();
        world.amend_config("limits = { retries = 1, attempts = 1 }");
        let builder = world.cast("builder", cli, [Turn::status(status).forever()]);
        world.run(&["--detach"]).ok();
        wait_for("the run to be parked", || world.change("fix")["state"] == "parked");
        builder.play(builds(MEND));
        wait_for("the run to go on by itself", || world.change("fix")["state"] == "accepted");
        world.sup(&["log"]).ok().says("trying again in 2s").says("parked by an outage until");
        assert_eq!(endings(&world)[..2], [how, how]);
        assert_eq!(world.change("fix")["attempts"], 1);
    });
}

#[test]
fn a_review_outlasts_a_short_rate_limit() {
    side_by_side([(Cli::Claude, 3), (Cli::Codex, 1)], |(cli, requests_in_a_session)| {
        let mut world = World::new();
        let _verifier = world.cast("verifier", cli, [Turn::status(429).times(requests_in_a_session), passes(&[])]);
        world.run(&[]).ok();
        assert_eq!(endings(&world), ["finished", "rate-limited", "finished"]);
    });
}

#[test]
fn a_refused_connection_is_an_outage_which_fails_a_run_that_allows_no_retries() {
    // The near end of a connection: a port that nothing listens on, and that no other test can take.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let held = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    side_by_side(Cli::BOTH, |cli| {
        let mut world = World::new();
        let _builder = world.cast("builder", cli, []);
        let url = format!("http://{}", held.local_addr().unwrap());
        world.amend_config(&format!("limits.retries = 0\nagents.real-builder.base_url = '{url}'"));
        world.run(&[]).exits(1).says("out of reach");
        assert_eq!(endings(&world), ["overloaded"]);
    });
}

#[test]
fn both_clis_go_to_their_own_service_through_the_proxy() {
    let cases =
        [(Cli::Claude, "ANTHROPIC_API_KEY", "api.anthropic.com"), (Cli::Codex, "CODEX_API_KEY", "api.openai.com")];
    side_by_side(cases, |(cli, key, host)| {
        let (mut world, users_proxy) = (World::new(), TcpListener::bind("127.0.0.1:0").unwrap());
        world.add_node();
        world.export(key, "made-up-key");
        world.export("HTTPS_PROXY", format!("http://{}", users_proxy.local_addr().unwrap()));
        let (name, program) = (cli.name(), json!(cli.program()));
        world.amend_config(&format!(
            "roles.builder.agent = '{name}'\nagents.{name} = {{ kind = '{name}', program = {program} }}"
        ));
        world.run(&["--detach"]).ok();
        users_proxy.set_nonblocking(true).unwrap();
        wait_for("a tunnel to the service", || {
            let request = users_proxy.accept().ok().and_then(|(client, _)| BufReader::new(client).lines().next());
            request.is_some_and(|line| line.unwrap().starts_with(&format!("CONNECT {host}:443 ")))
        });
    });
}

#[test]
fn the_transcript_reads_as_work_and_not_as_json() {
    side_by_side(Cli::BOTH, |cli| {
        let mut world = World::new();
        let builder = world.cast("builder", cli, builds("echo good > value; seq 9"));
        let verifier = world.cast("verifier", cli, [Turn::shell("cat value"), blocks("no zebra")]);
        world.amend_config("limits.attempts = 1");
        world.run(&[]).exits(1);

        assert_eq!(
            world
                .sup(&["attach", "fix", "--session", "s1"])
                .ok()
                .stdout
                .replace(&builder.url().replace("http://", ""), "HOST"),
            "fix: builder on real-builder, attempt 1, paid by the API key in BUILDER_KEY, at HOST\n\
             │ $ echo good > value; seq 9\n│   1\n│   2\n│   3\n│   4\n│   5\n│   6\n│   … 3 more\n\
             │ All done.\n\
             The session finished.\n"
        );
        assert_eq!(
            world.sup(&["attach", "fix"]).ok().stdout.replace(&verifier.url().replace("http://", ""), "HOST"),
            "fix: verifier on real-verifier, the builder's own model, paid by the API key in VERIFIER_KEY, at HOST\n\
             │ $ cat value\n│   good\n\
             The session finished.\n\
             Verdict: fail\n\
             blocking F1 at value:1: no zebra\n"
        );
    });
}

/// A user who has configured nothing for the supervisor, with neither CLI on PATH yet, and the model of each.
fn unconfigured() -> (World, Model, Model) {
    let (mut world, claude, codex) = (World::new(), Model::serve([]), Model::serve([]));
    world.user_config("");
    world.add_node();
    world.take_off_path(&["claude", "codex"]);
    world.export("ANTHROPIC_BASE_URL", claude.url());
    world.export("ANTHROPIC_API_KEY", "made-up-anthropic-key");
    write(world.home.join(".codex/config.toml"), format!("openai_base_url = '{}/v1'", codex.url()));
    world.export("CODEX_API_KEY", "made-up-codex-key");
    (world, claude, codex)
}

fn npm_layout(_: &World) -> PathBuf {
    Cli::Claude.program().parent().unwrap().to_owned()
}

/// As the vendors' own installers leave them: links to native programs, one of them by way of another link.
fn native_layout(world: &World) -> PathBuf {
    let (bin, claude) = (world.home.join(".local/bin"), world.home.join(".local/share/claude/versions/2"));
    fs::create_dir_all(&bin).unwrap();
    install(&Cli::Claude.program(), &claude);
    symlink(claude, bin.join("claude")).unwrap();

    let packages = walkdir::WalkDir::new(npm_layout(world).with_file_name("@openai")).into_iter().flatten();
    let is_native =
        |entry: &walkdir::DirEntry| entry.file_type().is_file() && entry.path().parent().unwrap().ends_with("bin");
    let releases = world.home.join(".codex/packages");
    for entry in packages.filter(is_native) {
        install(entry.path(), &releases.join("1").join(entry.file_name()));
    }
    symlink("1", releases.join("current")).unwrap();
    symlink(releases.join("current/codex"), bin.join("codex")).unwrap();
    bin
}

#[test]
fn by_default_claude_builds_and_codex_reviews() {
    for layout in [npm_layout, native_layout] {
        let (mut world, claude, codex) = unconfigured();
        world.put_first_on_path(&layout(&world));
        claude.play(builds(MEND));
        codex.play([Turn::shell("sed s/^/reviewed-/ value"), passes(&[])]);
        world.run(&["--land"]).ok().says("builder on claude").says("verifier on codex");
        codex.last().has("reviewed-good");
    }
}

#[test]
fn the_only_usable_cli_plays_both_roles_in_separate_sessions() {
    let (mut world, claude, _codex) = unconfigured();
    symlink(Cli::Claude.program(), world.dir.join("system-bin/claude")).unwrap();
    claude.play(builds(MEND).into_iter().chain([passes(&[])]));
    world.run(&[]).ok().says("claude is the verifier, in a separate session, because cannot find the program `codex`");
    claude.last().lacks("All done.");

    let codex;
    (world, _, codex) = unconfigured();
    world.put_first_on_path(&npm_layout(&world));
    world.env.remove("ANTHROPIC_API_KEY");
    codex.play(builds(MEND).into_iter().chain([passes(&[])]));
    world.run(&[]).ok().says("codex is the builder, in a separate session, because Claude Code has no login");
    codex.last().lacks("All done.");
}

#[test]
fn with_no_usable_cli_nothing_is_made_and_both_remedies_are_named() {
    let (world, ..) = unconfigured();
    world.run(&[]).exits(2).says("npm install -g @anthropic-ai/claude-code").says("npm install -g @openai/codex");
    assert_eq!(world.status()["changes"], json!([]));
}

#[test]
fn both_clis_work_without_a_sandbox() {
    side_by_side(Cli::BOTH, |cli| {
        let (world, builder, verifier) = pair(cli);
        world.amend_config("sandbox.kind = 'none'");
        builder.play([builds("echo bad > value"), builds(MEND)].concat());
        verifier.play([Turn::shell("sed s/^/reviewed-/ value"), passes(&[])]);
        world.run(&[]).ok();
        builder.last().has("echo bad");
        verifier.last().has("reviewed-good");
    });
}
