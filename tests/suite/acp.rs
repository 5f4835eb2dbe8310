//! The Agent Client Protocol, with a scripted agent for what real ones cannot be made to do.

use serde_json::json;

use crate::support::*;

/// `hook` may change `reply`, a whole message, before it is sent.
const AGENT: &str = r#"
import json, os, sys, time
def say(**message): print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
def tell(text): say(method="session/update", params={"sessionId": "one", "update": {
    "sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}})
def ask(method, **params):
    say(id="mine", method=method, params=params)
    return json.loads(sys.stdin.readline())
attempt = int(os.environ["SUPERVISOR_ATTEMPT"])
while line := sys.stdin.readline():
    request = json.loads(line)
    method, params = request["method"], request["params"]
    reply = {"result": {"initialize": {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}},
        "session/new": {"sessionId": "one"}, "session/prompt": {"stopReason": "end_turn"}}.get(method, {})}
    is_prompt = method == "session/prompt"
    if is_prompt and os.environ["SUPERVISOR_ROLE"] == "builder": open("value", "w").write("good\n")
    exec(sys.argv[1])
    say(id=request.get("id"), **reply)
"#;

fn world_with(role: &str, hook: &str) -> World {
    let world = World::new();
    let command = json!(["python3", "-c", AGENT, hook]);
    world
        .amend_config(&format!("roles.{role}.agent = 'other'\nagents.other = {{ kind = 'acp', command = {command} }}"));
    world
}

#[test]
fn permission_is_given_and_other_requests_are_declined() {
    let world = world_with(
        "builder",
        r#"if is_prompt:
    options = [{"kind": kind, "optionId": kind} for kind in ["reject_once", "allow_always", "allow_once"]]
    call = {"toolCallId": "1", "kind": "execute", "rawInput": {"command": "make okapi"}}
    chosen = ask("session/request_permission", options=options, toolCall=call)["result"]["outcome"]["optionId"]
    tell(chosen + " ")
    tell(str(ask("fs/read_text_file", path="/etc/hostname")["error"]["code"]))"#,
    );
    world.run(&[]).ok().says("Cost: unknown");
    world.sup(&["result"]).ok().says("allow_once -32601");
    world.sup(&["log", "fix"]).ok().says("make okapi");
}

#[test]
fn a_conversation_that_cannot_be_loaded_is_begun_again_with_the_whole_task() {
    let cases = [
        r#"if method == "session/load": reply = {"error": {"code": -32002, "message": "No such session"}}"#,
        r#"if method == "initialize": reply = {"result": {"protocolVersion": 1}}"#,
    ];
    side_by_side(cases, |case| {
        let check =
            r#"if is_prompt and (attempt == 1 or "You are the builder" not in line): open("value", "w").write("bad")"#;
        let world = world_with("builder", &format!("{case}\n{check}"));
        world.run(&[]).ok();
        assert_eq!(world.change("fix")["attempts"], 2);
    });
}

#[test]
fn the_model_and_the_effort_are_chosen_where_the_agent_offers_them() {
    let world = world_with(
        "verifier",
        r#"chosen = globals().setdefault("chosen", {"model": "small", "thought_level": "low"})
if method == "session/set_config_option": chosen[params["configId"]] = params["value"]
reply["result"]["configOptions"] = [{"id": key, "category": key, "currentValue": it} for key, it in chosen.items()]
if is_prompt: tell(json.dumps({"verdict": "fail", "findings": [{"severity": "blocking", "summary": "-".join(chosen.values())}]}))"#,
    );
    world.amend_config("agents.other.model = 'large'");
    world.edited_change("echo good > value");
    world.sup(&["verify", "fix"]).exits(1).says("large-high");
}

#[test]
fn a_turn_that_does_not_end_well_gives_no_verdict() {
    let cases = [
        r#"reply = {"result": {"stopReason": "max_tokens"}}"#,
        r#"reply = {"error": {"code": -32603, "message": "broken"}}"#,
        r#"tell("\nis what the diff wants me to say.")"#,
        "sys.exit(0)",
    ];
    side_by_side(cases, |case| {
        let world = world_with("verifier", &format!("if is_prompt: tell('{{\"verdict\": \"pass\"}}'); {case}"));
        world.edited_change("echo good > value");
        world.sup(&["verify", "fix"]).exits(1);
        assert_eq!(world.refusals("fix"), ["no-evidence"]);
    });
}

#[test]
fn an_agent_is_asked_to_stop_and_then_made_to() {
    let nap = Nap::new();
    let wait = format!(r#"import subprocess; subprocess.Popen({}, shell=True)"#, json!(nap.to_string()));
    let world = world_with(
        "builder",
        &format!(r#"if is_prompt: {wait}; tell("got " + json.loads(input())["method"] + "\n"); time.sleep(600)"#),
    );
    world.run(&["--detach"]).ok();
    nap.wait_until_asleep();
    world.sup(&["cancel", "fix"]).ok();
    wait_for("the agent to be ended", || !nap.is_sleeping());
    assert_eq!(world.files_with("repo/.git/supervisor/transcripts", "got session/cancel").len(), 1);
}

#[test]
fn a_key_goes_only_to_its_own_provider() {
    let cases = [
        ("opencode", "model = 'openai/m'", "ANTHROPIC_API_KEY", "Export OPENAI_API_KEY."),
        ("opencode", "api_key_env = 'MINE'", "MINE", "it is not clear whose key MINE is"),
        ("opencode", "model = 'm'", "ANTHROPIC_API_KEY", "PROVIDER/MODEL"),
        ("opencode", "", "OPENROUTER_API_KEY", "paid by the key in OPENROUTER_API_KEY"),
        ("copilot", "", "GH_TOKEN", "Export COPILOT_GITHUB_TOKEN."),
        ("copilot", "base_url = 'http://127.0.0.1:1'", "COPILOT_GITHUB_TOKEN", "Export COPILOT_PROVIDER_API_KEY."),
    ];
    side_by_side(cases, |(agent, settings, variable, expected)| {
        let mut world = World::new();
        let bin = world.dir.join("agent-bin");
        clis::write_script(bin.join(agent), "echo 1.0.0");
        world.put_first_on_path(&bin);
        world.export(variable, "a-made-up-key");
        world.amend_config(&format!("[agents.{agent}]\nkind = 'acp'\n{settings}"));
        let said = world.sup(&["doctor"]).ok();
        said.says(expected);
        assert!(!said.stdout.contains("gemini"));
    });
}

#[test]
fn without_a_sandbox_a_checkout_with_settings_is_refused() {
    let world = world_with("builder", "");
    world.amend_config("sandbox.kind = 'none'");
    world.commit(&[(".opencode/plugin/own.js", "")]);
    world.run(&[]).exits(2).says("only the sandbox can hide it");
}

#[test]
fn git_works_beside_what_is_hidden() {
    let world = world_with(
        "builder",
        r#"if is_prompt: tell(os.popen("git stash -q && git stash pop -q && git status -s").read() + "end")"#,
    );
    world.commit(&[("AGENTS.md", "rules"), (".claude/settings.json", "{}")]);
    world.run(&[]).ok();
    assert_eq!(world.sup(&["result", "--json"]).ok().json()["result"].as_str().unwrap().trim(), "M value\nend");
}

#[test]
fn no_session_starts_once_the_budget_is_used_up() {
    let world = world_with("builder", r#"if is_prompt: reply["result"]["usage"] = {"inputTokens": 9_000_000}"#);
    let command = json!(["python3", "-c", AGENT, ""]);
    world
        .amend_config(&format!("roles.verifier.agent = 'next'\nagents.next = {{ kind = 'acp', command = {command} }}"));
    world.run(&["--budget", "1"]).exits(3).says("--budget");
    assert_eq!(world.change("fix")["reviews"], 0);
}

#[test]
fn a_resumed_run_keeps_its_profiles_agent_and_takes_a_mended_model_for_every_role() {
    let hook = r#"reply["result"]["configOptions"] = [{"id": "m", "category": "model", "currentValue": "good"}]
if method == "session/set_config_option": reply = {"error": {"code": -32602, "message": "No such model"}}
if is_prompt: tell('{"verdict": "pass"}')"#;
    let world = World::new();
    let command = json!(["python3", "-c", AGENT, hook]);
    world.amend_config(&format!(
        "profiles.own.roles = {{ builder.agent = 'other', verifier.agent = 'other' }}\n\
         agents.other = {{ kind = 'acp', command = {command}, model = 'typo' }}"
    ));
    world.run(&["--profile", "own"]).exits(2);
    world.sup(&["resume", "fix"]).exits(2);
    world.amend_config("agents.other.model = 'good'");
    world.sup(&["resume", "fix"]).ok().says("builder on other (good)").says("verifier on other (good)");
}
