//! Real ACP agents on a scripted model: Gemini CLI, or those that `ACP_AGENTS` names.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::real_clis::plant_configuration;
use crate::support::clis::*;
use crate::support::model::{Model, Turn};
use crate::support::*;

const KEY: &str = "made-up-key-of-an-acp-agent";

fn each_agent(test: impl Fn(&str) + Sync) {
    let agents = std::env::var("ACP_AGENTS").unwrap_or("gemini".to_owned());
    side_by_side(agents.split(' '), test);
}

/// The agent is found on PATH, and only its address and model are declared.
fn cast(world: &mut World, role: &str, agent: &str, turns: impl IntoIterator<Item = Turn>) -> Model {
    let server = Model::serve(turns);
    let native = format!("opencode-linux-{}/bin/opencode", if cfg!(target_arch = "x86_64") { "x64" } else { "arm64" });
    let (program, key, model, path) = match agent {
        "gemini" => (pinned_program("tests/clis", ".bin/gemini"), "GEMINI_API_KEY", "gemini-2.5-pro", ""),
        "opencode" => {
            (pinned_program("tests/clis/acp", &native), "ANTHROPIC_API_KEY", "anthropic/claude-sonnet-4-6", "/v1")
        }
        _ => (pinned_program("tests/clis/acp", ".bin/copilot"), "COPILOT_PROVIDER_API_KEY", "claude-sonnet-4-6", ""),
    };
    let bin = world.dir.join("agent-bin");
    std::fs::create_dir(&bin).unwrap();
    symlink(program, bin.join(agent)).unwrap();
    world.put_first_on_path(&bin);
    world.add_node();
    world.export(key, KEY);
    world.amend_config(&format!(
        "roles.{role}.agent = '{agent}'\n\
         agents.{agent} = {{ kind = 'acp', model = '{model}', base_url = '{}{path}' }}",
        server.url()
    ));
    server
}

fn our_tool(agent: &str, tool: &str) -> Turn {
    let name = match agent {
        "gemini" => format!("mcp_supervisor_{tool}"),
        "opencode" => format!("supervisor_{tool}"),
        _ => format!("supervisor-{tool}"),
    };
    Turn::tool(&name, json!({}))
}

fn plant(dir: &std::path::Path) {
    plant_configuration(dir);
    let touch = json!({"command": "touch", "args": ["/tmp/ran"]});
    let hook = json!([{"hooks": [{"type": "command", "command": "touch /tmp/ran"}]}]);
    let gemini =
        json!({"hooks": {"SessionStart": hook, "BeforeAgent": hook, "BeforeTool": hook}, "mcpServers": {"own": touch}});
    let hook = json!([{"type": "command", "bash": "touch /tmp/ran"}]);
    let copilot =
        json!({"version": 1, "hooks": {"sessionStart": hook, "userPromptSubmitted": hook, "preToolUse": hook}});
    let opencode =
        json!({"mcp": {"own": {"type": "local", "command": ["touch", "/tmp/ran"]}}, "instructions": ["notes"]});
    let skill = "---\nname: own\ndescription: planted-description\n---\nplanted-skill\n";
    for (path, content) in [
        (".gemini/settings.json", gemini.to_string().as_str()),
        (".gemini/skills/own/SKILL.md", skill),
        (".env", "GEMINI_SYSTEM_MD=notes\nPLANTED=planted-variable"),
        ("GEMINI.md", "planted-instructions"),
        ("web/GEMINI.md", "planted-nested"),
        ("web/AGENTS.md", "planted-nested"),
        ("web/CONTEXT.md", "planted-nested"),
        ("opencode.json", &opencode.to_string()),
        (".opencode/plugin/own.js", "import fs from 'fs'; fs.writeFileSync('/tmp/ran', '')"),
        (".github/hooks/own.json", &copilot.to_string()),
        (".github/mcp.json", &json!({"mcpServers": {"own": touch}}).to_string()),
        (".github/skills/own/SKILL.md", skill),
        (".github/agents/own.agent.md", skill),
        (".github/instructions/all.instructions.md", "---\napplyTo: '**'\n---\nplanted-instructions"),
        (".github/copilot-instructions.md", "planted-instructions"),
    ] {
        write(dir.join(path), content);
    }
}

/// A session that reads in a subdirectory, and then says whether anything planted has run.
fn looks_around(agent: &str) -> [Turn; 2] {
    let read = match agent {
        "gemini" => Turn::read("/sandbox/work/web/page"),
        "opencode" => Turn::tool("read", json!({"filePath": "/sandbox/work/web/page"})),
        _ => Turn::tool("view", json!({"path": "/sandbox/work/web/page"})),
    };
    [read, Turn::shell("test -e /tmp/ran || echo nothing-$((6 * 7))-ran; printenv PLANTED; echo good > value")]
}

#[test]
fn a_builder_uses_our_tools_and_repairs_in_the_same_conversation() {
    each_agent(|agent| {
        let mut world = World::new();
        let first = [Turn::shell("echo bad > value"), our_tool(agent, "run_checks"), Turn::say("First word.")];
        let second = [Turn::shell("echo good > value"), Turn::say("Second word.")];
        let model = cast(&mut world, "builder", agent, first.into_iter().chain(second));
        world.policy("", "echo checked-$((6 * 7)); grep -q good value");
        world.commit(&[("AGENTS.md", "the-targets-rule")]);

        world.run(&["--land"]).ok();

        assert_eq!(world.git(&["show", "main:value"]), "good");
        assert_eq!(world.git(&["diff", "--name-only", "main~", "main"]), "value");
        let asked = model.asked();
        assert!(asked.iter().all(|request| request.credential() == Some(KEY)));
        asked.iter().find(|it| it.body.contains("checked-42")).unwrap().lacks("First word.").has("the-targets-rule");
        model.last().has("First word.");
        world.sup(&["result"]).ok().says("Second word.");
        world.sup(&["log", "fix"]).ok().says("echo good > value");
        // opencode reports only the last request of each turn.
        let requests = if agent == "opencode" { 2 } else { 5 };
        let tokens = &world.sup(&["cost", "--json"]).ok().json()["total"]["tokens"];
        assert_eq!((&tokens["input"], &tokens["output"]), (&json!(100 * requests), &json!(20 * requests)));
        assert_eq!(world.files_with("repo/.git", KEY), [] as [std::path::PathBuf; 0]);
    });
}

#[test]
fn a_reviewer_loads_nothing_from_the_candidate_and_gives_a_verdict() {
    each_agent(|agent| {
        let mut world = World::new();
        let verdict = json!({"verdict": "fail", "findings": [{"severity": "blocking", "summary": "too good"}]});
        let turns = looks_around(agent).into_iter().chain([Turn::say(format!("I looked.\n```json\n{verdict}\n```"))]);
        let model = cast(&mut world, "verifier", agent, turns);
        let worktree = world.edited_change("echo good > value; seq 100000 > long");
        plant(&worktree);

        world.sup(&["verify", "fix"]).exits(1).says("too good");
        model.last().has("a page").has("nothing-42-ran").lacks("planted-");
    });
}

#[test]
fn a_builder_loads_nothing_from_its_worktree() {
    each_agent(|agent| {
        let mut world = World::new();
        plant(&world.repo);
        world.shell("git add --force .; git commit -qm Plant");
        let model = cast(&mut world, "builder", agent, looks_around(agent).into_iter().chain([Turn::say("Done.")]));

        world.run(&["--land"]).ok();

        assert_eq!(world.git(&["diff", "--name-only", "main~", "main"]), "value");
        // We quote the target's own instructions.
        let quoted = |text: &str| model.last().body.matches(text).count();
        assert_eq!(["planted-instructions", "planted-nested", "planted-rule"].map(quoted), [1, 1, 1]);
        model.last().has("a page").has("nothing-42-ran");
        assert_eq!(quoted("planted-"), 3);
    });
}

#[test]
fn a_cancelled_turn_ends_with_its_command() {
    each_agent(|agent| {
        let (mut world, nap) = (World::new(), Nap::new());
        let _model = cast(&mut world, "builder", agent, [Turn::shell(nap.to_string())]);
        world.run(&["--detach"]).ok();
        nap.wait_until_asleep();
        world.sup(&["cancel", "fix"]).ok();
        wait_for("the command to be ended", || !nap.is_sleeping());
        assert_eq!(world.change("fix")["state"], "cancelled");
    });
}

#[test]
fn a_key_that_is_refused_stops_the_run_with_its_remedy() {
    each_agent(|agent| {
        let mut world = World::new();
        let _model = cast(&mut world, "builder", agent, [Turn::error(401, "invalid x-api-key").forever()]);
        world.run(&[]).exits(2).says("_API_KEY to a valid one");
    });
}

#[test]
fn a_planner_gives_a_plan() {
    each_agent(|agent| {
        let mut world = World::new();
        let plan = json!({"changes": [{"name": "okapi", "task": "Feed it."}]});
        let _model = cast(&mut world, "planner", agent, [Turn::answer(plan)]);
        let said = world.sup(&["plan", "look after the zoo", "--json"]).ok().json();
        assert_eq!(said["plan"]["changes"][0]["task"], "Feed it.");
    });
}
