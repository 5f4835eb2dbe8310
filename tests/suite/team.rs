//! A request through a whole team, and the agents' tools, with the real Claude Code and Codex.

use serde_json::json;

use crate::support::clis::*;
use crate::support::model::Turn;
use crate::support::*;

#[test]
fn a_request_is_planned_decided_built_in_parallel_repaired_and_landed() {
    side_by_side(Cli::BOTH, |cli| {
        let mut world = World::new();
        world.policy("", "! grep '<<<' other");
        let change = |name: &str, owns: &[&str]| json!({"name": name, "task": format!("write {name}"), "owns": owns});
        let changes = [change("left", &["left", "other"]), change("right", &["right"]), change("paint", &["paint"])];
        let colour = json!({
            "choice": "Red", "owner": "user", "question": "Which colour?", "options": ["red", "teal"], "changes": ["paint"],
        });
        let (left, right) = (Nap::new(), Nap::new());
        let sessions = [
            ("write left", builds(&format!("{left}; echo L | tee left > other")).to_vec()),
            (
                "write right",
                vec![Turn::mcp("supervisor", "request_paths", json!({"paths": ["other"], "reason": "index"}))],
            ),
            ("write right", builds(&format!("{right}; echo R > right")).to_vec()),
            ("write right", builds("echo R > other").to_vec()),
            ("write paint", builds("echo teal > paint").to_vec()),
        ];
        let own =
            sessions.map(|(task, turns)| turns.into_iter().map(move |it| it.when(&format!("the rest.\n\n{task}"))));
        let repair = builds("echo LR > other").map(|turn| turn.when("## Conflicts"));
        let planner =
            world.cast("planner", cli, [Turn::answer(json!({"summary": "Three files.", "changes": changes}))]);
        let choices = [json!({"choices": [colour]}), json!({"choices": []})];
        let authority = world.cast("authority", cli.other(), choices.map(Turn::answer));
        let builder = world.cast("builder", cli, own.into_iter().flatten().chain(repair));
        let _verifier = world.cast("verifier", cli.other(), [passes(&[]).forever()]);

        world.sup(&["run", "furnish the room", "--detach"]).ok();
        [&left, &right].into_iter().for_each(Nap::wait_until_asleep);
        [&left, &right].into_iter().for_each(Nap::wake);
        world.sup(&["resume", "r1"]).exits(3).says("Q1: Which colour?").says("2. teal");
        assert_eq!(world.change("paint")["attempts"], 0);
        world.sup(&["answer", "Q1", "2"]).ok();
        world.sup(&["resume", "r1"]).ok();
        let before = world.git(&["rev-parse", "main"]);
        world.sup(&["land", "r1"]).ok();

        assert_eq!(world.git(&["show", "main:left", "main:right", "main:other", "main:paint"]), "L\nR\nLR\nteal");
        assert_eq!(world.git(&["rev-parse", "main~3", "main@{1}"]), format!("{before}\n{before}"));
        planner.last().has("furnish the room").has("You are the planner");
        authority.asked()[0].has("write paint");
        authority.last().has("more paths than it was given: other");
        builder.last().has("furnish the room").has("Three files.").has("Which colour? Answer: teal");
    });
}

#[test]
fn an_agent_has_our_tools_and_only_the_access_that_the_user_gave_its_role() {
    const SERVER: &str = r#"while read -r line; do
        id=$(echo "$line" | sed -n 's/.*"id":\("[^"]*"\|[0-9][0-9]*\)[,}].*/\1/p')
        case $line in
        *'"initialize"'*) reply='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"wiki","version":"1"}}' ;;
        *tools/list*) reply='"result":{"tools":[{"name":"lookup","description":"Looks up","inputSchema":{"type":"object"}}]}' ;;
        *tools/call*) reply='"result":{"content":[{"type":"text","text":"the wiki says '$WIKI_WORD'"}]}' ;;
        *) reply='"error":{"code":-32601,"message":"unknown"}' ;;
        esac
        [ -z "$id" ] || echo '{"jsonrpc":"2.0","id":'$id,$reply'}'
    done"#;
    side_by_side(Cli::BOTH, |cli| {
        let mut world = World::new();
        world.export("WIKI_WORD", "okapi");
        let calls = [
            Turn::shell("echo good > value"),
            Turn::mcp("supervisor", "run_checks", json!({})),
            Turn::mcp("wiki", "lookup", json!({})),
            Turn::say("Done."),
        ];
        let builder = world.cast("builder", cli, calls);
        let verifier = world.cast("verifier", cli, [Turn::shell("echo \"word:$WIKI_WORD:\""), passes(&[])]);
        world.amend_config(&format!(
            "roles.builder = {{ web = true, mcp = ['wiki'] }}\nmcp.wiki = {{ command = {}, env = ['WIKI_WORD'] }}",
            json!(["sh", "-c", SERVER])
        ));
        world.sup(&["run", "mend it", "--route", "build"]).ok().says("the builder's own model");

        let web = if cli == Cli::Claude { r#""name":"WebSearch""# } else { "web__run" };
        builder.last().has("Check `tests` passed.").has("the wiki says okapi").has(web);
        for tool in ["ask_user", "message", "request_paths", "run_checks"] {
            builder.asked()[0].has(&format!("mcp__supervisor__{tool}"));
        }
        verifier.last().has("word::").lacks("mcp__supervisor").lacks("mcp__wiki").lacks(web);
    });
}
