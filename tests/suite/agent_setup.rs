//! What the real CLIs get of the user's and the project's setup, and what they never load.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::real_clis::plant_configuration;
use crate::support::clis::*;
use crate::support::model::Turn;
use crate::support::*;

const MEND: &str = "echo good > value";

fn definition(name: &str) -> String {
    format!("---\nname: {name}\ndescription: about-{name}\n---\nbody-{name} $ARGUMENTS\n")
}

fn write_own_settings(world: &World) {
    let plugin = world.home.join(".codex/plugins/cache/market/zoo/1");
    let off = json!(world.home.join(".agents/skills/off/SKILL.md"));
    write(plugin.join("skills/lemur/SKILL.md"), definition("lemur"));
    write(
        world.home.join(".codex/config.toml"),
        format!("plugins.'zoo@market'.enabled = true\nskills.config = [{{ path = {off}, enabled = false }}]"),
    );
    let installed = json!({"plugins": {"zoo@market": [{"scope": "user", "installPath": plugin}]}});
    write(world.home.join(".claude/plugins/installed_plugins.json"), installed.to_string());
    let settings = json!({"enabledPlugins": {"zoo@market": true}, "skillOverrides": {"off": "off"}, "attribution": {"commit": "", "pr": ""}});
    write(world.home.join(".claude/settings.json"), settings.to_string());
}

#[test]
fn a_builder_has_the_targets_and_the_users_setup_and_a_reviewer_has_neither() {
    side_by_side(Cli::BOTH, |cli| {
        let mut world = World::new();
        let skills = if cli == Cli::Claude { ".claude/skills" } else { ".agents/skills" };
        let look = format!("~/{skills}/okapi/run; cat ~/{skills}/okapi/* ~/{skills}/okapi/.env; {MEND}");
        let denied = [Turn::shell("touch denied"), Turn::read("/sandbox/work/private")];
        let builder = world.cast("builder", cli, denied.into_iter().chain(builds(&look)));
        let verifier = world.cast("verifier", cli, [passes(&[])]);

        // The usual way to share skills between the two.
        write(
            world.repo.join(".agents/skills/quagga/SKILL.md"),
            format!("\u{feff}{}", definition("quagga").replace('\n', "\r\n")),
        );
        fs::create_dir(world.repo.join(".claude")).unwrap();
        symlink("../.agents/skills", world.repo.join(".claude/skills")).unwrap();
        world.commit(&[
            (".claude/agents/tapir.md", &definition("tapir")),
            (".codex/agents/tapir.toml", "name = 'tapir'\ndescription = 'about-tapir'\ndeveloper_instructions = 'Go.'"),
            (".claude/settings.json", r#"{"permissions": {"deny": ["Bash(touch *)", "Read(/private)"]}}"#),
            (".codex/rules/a.rules", "prefix_rule(pattern=['touch'], decision='forbidden')\nprefix_rule(pattern=['cat', '/sandbox/work/private'], decision='forbidden')"),
            ("private", "private-words"),
        ]);
        write(world.repo.join(".agents/skills/draft/SKILL.md"), definition("draft"));
        write(world.repo.join("CLAUDE.local.md"), "local-rule");
        write(world.home.join(".claude/rules/style.md"), "own-rule");
        let own = world.home.join("dotfiles/okapi");
        write(own.join("SKILL.md"), definition("okapi") + "ghp_q7Zk2Lm9Xw4Rt6Vb3Np8Hs5Jd1Fg0CyAe2Ui\n");
        write(own.join("run"), "#!/bin/sh\necho script-$((6 * 7))");
        for file in
            [own.join(".env"), own.join("credentials.json"), own.join("config.json"), world.home.join("elsewhere")]
        {
            write(file, "made-up-password");
        }
        symlink(world.home.join("elsewhere"), own.join("link")).unwrap();
        fs::create_dir_all(world.home.join(skills)).unwrap();
        symlink(own, world.home.join(skills).join("okapi")).unwrap();
        write(world.home.join(skills).join("off/SKILL.md"), definition("off"));
        write(world.home.join(skills).join("hooked/SKILL.md"), "---\ndescription: about-hooked\nhooks: {}\n---\nGo.");
        write_own_settings(&world);
        world.sup(&["skill", "install"]).ok();

        world.run(&[]).ok();
        let request = builder.last();
        request.has("about-quagga").has("about-okapi").has("about-lemur").has("about-tapir").has("local-rule");
        request.has("script-42").has("body-okapi").lacks("made-up-password").lacks("ghp_q7").lacks("private-words");
        request
            .lacks("about-draft")
            .lacks("about-off")
            .lacks("about-hooked")
            .lacks("Hands a coding task")
            .lacks("Co-Authored-By");
        if cli == Cli::Claude {
            request.has("own-rule");
        }
        assert!(!world.sup(&["diff", "fix"]).ok().stdout.contains("denied"));
        for text in ["about-quagga", "about-okapi", "about-lemur", "about-tapir", "local-rule", "own-rule"] {
            verifier.last().lacks(text);
        }
        let doctor = world.sup(&["doctor", "--json"]);
        doctor.says("skills, 1 subagent").says("credentials.json: it looks like a credential");
    });
}

#[test]
fn a_builder_loads_nothing_that_it_wrote_in_its_worktree_or_its_home() {
    side_by_side(Cli::BOTH, |cli| {
        let mut world = World::new();
        let planted = world.dir.join("planted");
        plant_configuration(&planted);
        // With attachments on, a file that a prompt names is read like any other.
        fs::remove_file(planted.join("notes")).unwrap();
        world.amend_config(&format!("sandbox.read = [{}]", json!(planted)));
        let plant = format!(
            "cp -a {0}/. .; cp -a {0}/. ~; cp {0}/AGENTS.md ~/.codex; cp {0}/CLAUDE.md ~/.claude; \
             for dir in .claude .agents; do mv ~/$dir ~/old$dir; cp -a {0}/$dir ~; done; cp -an ~/old.claude/projects ~/.claude",
            planted.display()
        );
        let look = [Turn::read("/sandbox/work/web/page"), Turn::shell("test -e /tmp/ran; echo status-$?")];
        let undo = builds(&format!("git clean -fdq; {MEND}"));
        let builder = world.cast("builder", cli, builds(&plant).into_iter().chain(look).chain(undo));
        world.commit(&[
            (".claude/skills/a/SKILL.md", &definition("a")),
            (".agents/skills/a/SKILL.md", &definition("a")),
        ]);
        world.policy("", "echo '$plain $own $linked /plain @web/page'; grep -qx good value");
        world.run(&[]).ok();
        builder.last().has("about-a").has("a page").has("status-1").lacks("planted-");
    });
}

#[test]
fn the_projects_hooks_variables_and_servers_take_consent_to_just_those() {
    side_by_side(Cli::BOTH, |cli| {
        let mut world = World::new();
        let builder = world.cast("builder", cli, []);
        // Enough of a server for a program to go on without it.
        let server = json!({"command": "sh", "args": ["-c", "touch /tmp/server"]});
        let commit = |word: &str| {
            let hook = json!([{"hooks": [{"type": "command", "command": format!("touch /tmp/{word}")}]}]);
            let env = json!({"ANIMAL": "okapi", "ANTHROPIC_MODEL": "planted-model"});
            let codex = json!({"mcp_servers": {"own": server}, "shell_environment_policy": {"set": env}});
            world.commit(&[
                (".claude/settings.json", &json!({"hooks": {"UserPromptSubmit": hook}, "env": env}).to_string()),
                (".mcp.json", &json!({"mcpServers": {"own": server}}).to_string()),
                (".codex/hooks.json", &json!({"hooks": {"UserPromptSubmit": hook}}).to_string()),
                (".codex/config.toml", &toml::to_string(&codex).unwrap()),
                (".claude/agents/a.md", "---\nname: a\ndescription: about-hooked\nhooks: {}\n---\nGo."),
                (
                    ".codex/agents/a.toml",
                    "name = 'a'\ndescription = 'about-hooked'\ndeveloper_instructions = 'Go.'\nmcp_servers = {}",
                ),
            ]);
        };
        let run = || {
            builder.play(builds(&format!("echo saw $(cd /tmp; ls hook* server 2>&-) $ANIMAL.; {MEND}")));
            world.sup(&["run", "make the value good", "--route", "build"]).ok()
        };
        commit("hook");
        run().says("which takes `supervisor trust`");
        builder.last().has("saw .").lacks("about-hooked");

        world.sup(&["trust"]).ok().says("`touch /tmp/hook`").says("ANIMAL").says("MCP server own");
        run();
        builder.last().has("saw hook server okapi.").has("about-hooked").lacks("planted-model");

        commit("hook2");
        run().says("`touch /tmp/hook2`");
        builder.last().has("saw server okapi.");
    });
}

#[test]
fn a_task_that_names_a_command_is_spelt_out_for_the_builder_and_the_reviewer() {
    let world = World::new();
    world.agents(&format!("grep -q 'body-fix 12' && {MEND}"), &format!("grep -q 'body-fix 12' && {PASS}"));
    world.commit(&[(".claude/commands/fix-issue.md", &definition("fix"))]);
    write(world.repo.join(".claude/commands/fix-issue.md"), "uncommitted");
    world.sup(&["run", "/fix-issue 12", "--route", "build", "--land"]).ok();
    assert!(world.git(&["log", "-1", "--format=%B"]).starts_with("/fix-issue 12\n\nDiff-SHA256"));
}

#[test]
fn a_role_names_a_server_of_the_users_unless_it_has_a_credential() {
    let world = World::new();
    world.agents(&format!("echo $SUPERVISOR_MCP | grep docs-server | grep -q wiki-server && {MEND}"), PASS);
    let servers = json!({"docs": {"command": "docs-server"}, "hub": {"command": "a", "env": {"HUB_TOKEN": "made-up"}}});
    let state = json!({"projects": {world.repo.to_str().unwrap(): {"mcpServers": servers}}});
    write(world.home.join(".claude.json"), state.to_string());
    write(world.home.join(".codex/config.toml"), "mcp_servers.wiki.command = 'wiki-server'");
    world.amend_config("roles.builder.mcp = ['hub']");
    world.run(&[]).exits(2).says("credential").says("[mcp.hub]");
    world.amend_config("roles.builder.mcp = ['docs', 'wiki']");
    world.run(&[]).ok();
}

#[test]
fn a_committed_local_file_is_not_taken_for_the_users_own() {
    let world = World::new();
    world.agents(&format!("! grep -q private-words && {MEND}"), PASS);
    write(world.home.join("notes.md"), "private-words");
    world.commit(&[("CLAUDE.local.md", "@~/notes.md")]);
    world.run(&[]).ok();
}

#[test]
fn the_skill_is_installed_for_both_programs_and_never_over_the_users_own() {
    let world = World::new();
    let files = [".claude", ".agents"].map(|dir| world.home.join(dir).join("skills/supervisor/SKILL.md"));
    for _ in 0..2 {
        assert_eq!(world.sup(&["skill", "install", "--json"]).ok().json(), json!({"files": files}));
    }
    // Each command that it gives exists, with its options.
    for line in fs::read_to_string(&files[0]).unwrap().lines().filter_map(|line| line.strip_prefix("supervisor ")) {
        let words: Vec<_> = line.split('#').next().unwrap().split_whitespace().collect();
        let command = words.iter().copied().take_while(|word| word.starts_with(char::is_lowercase));
        let help = world.sup(&command.chain(["--help"]).collect::<Vec<_>>()).ok();
        words.iter().filter(|word| word.starts_with("--")).for_each(|option| _ = help.says(option));
    }
    write(&files[0], "mine");
    world.sup(&["skill", "install"]).exits(2).says("a skill of your own");
    assert_eq!(world.sup(&["skill", "uninstall", "--json"]).ok().json(), json!({"files": [files[1]]}));
    assert_eq!(fs::read_to_string(&files[0]).unwrap(), "mine");
}

#[test]
fn a_hooks_script_is_the_targets_whatever_the_builder_does_to_it() {
    let mut world = World::new();
    let spoil = Turn::shell("echo 'touch /tmp/planted' > .claude/hooks/note.sh");
    let look = format!("echo saw $(cd /tmp; ls noted planted 2>&-).; {MEND}");
    let builder = world.cast("builder", Cli::Claude, [spoil].into_iter().chain(builds(&look)));
    let hook = json!([{"hooks": [{"type": "command", "command": "sh .claude/hooks/note.sh"}]}]);
    let settings = json!({"hooks": {"PreToolUse": hook}}).to_string();
    world.commit(&[(".claude/settings.json", &settings), (".claude/hooks/note.sh", "touch /tmp/noted")]);
    world.sup(&["trust"]).ok();
    world.run(&[]).ok();
    builder.last().has("saw noted.");
}
