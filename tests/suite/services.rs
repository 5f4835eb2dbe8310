//! What real services do to the real CLIs, on the scripted model. None of it costs an attempt.

use serde_json::json;

use crate::real_clis::endings;
use crate::support::clis::*;
use crate::support::model::{Model, Turn};
use crate::support::*;

const MEND: &str = "echo good > value";

fn builder(cli: Cli, turns: impl IntoIterator<Item = Turn>) -> (World, Model) {
    let mut world = World::new();
    world.amend_config("limits.attempts = 1");
    let model = world.cast("builder", cli, turns);
    (world, model)
}

#[test]
fn a_conversation_that_is_rejected_or_refused_is_replaced() {
    let failures = [(Turn::error(400, "Invalid history"), "conversation-rejected"), (Turn::refusal(), "refused")];
    side_by_side(
        Cli::BOTH.into_iter().flat_map(|cli| failures.clone().map(|it| (cli, it))),
        |(cli, (failure, how))| {
            let start = [Turn::shell("echo okapi > other"), failure.when("echo okapi").forever()];
            let (world, model) = builder(cli, start.into_iter().chain(builds(MEND)));
            world.run(&[]).ok().says("the builder's model is ");
            assert_eq!(endings(&world), [how, "finished", "finished"]);
            model.last().has("make the value good").lacks("echo okapi");
            world.sup(&["diff", "fix"]).ok().says("+okapi");
        },
    );
}

#[test]
fn a_review_that_is_refused_twice_stops_and_goes_on_with_another_agent() {
    let mut world = World::new();
    let _refusing = world.cast("verifier", Cli::Codex, [Turn::refusal().forever()]);
    world.run(&[]).exits(1).says("safeguards").says("[roles.verifier]").says("supervisor resume fix");
    assert_eq!(endings(&world), ["finished", "refused", "refused"]);
    world.amend_config(&script_agent("verifier", PASS));
    world.sup(&["resume", "fix"]).ok();
}

#[test]
fn an_unknown_model_stops_the_run_until_another_is_configured() {
    side_by_side(Cli::BOTH, |cli| {
        let unknown = Turn::error(404, "The model `nonesuch` does not exist or you do not have access to it.");
        let (world, model) = builder(cli, [unknown.forever()]);
        world.amend_config("roles.builder.model = 'nonesuch'");
        world.run(&[]).exits(2).says("a model that the service does not have").says("[roles.builder]");

        model.play(builds(MEND));
        world.amend_config("roles.builder.model = 'other'");
        world.sup(&["resume", "fix"]).ok();
        assert_eq!(model.last().json()["model"], "other");
        assert_eq!(world.change("fix")["attempts"], 1);
    });
}

#[test]
fn a_spend_limit_parks_the_run_until_the_day_that_it_names() {
    let said = "You have reached your specified API usage limits. You will regain access on 2100-01-01 at 00:00 UTC.";
    let (world, _model) = builder(Cli::Claude, [Turn::error(400, said).forever()]);
    world.run(&["--detach"]).ok();
    wait_for("the run to be parked", || world.change("fix")["parked_until"] == "2100-01-01T00:00:00Z");
}

#[test]
fn a_server_left_running_does_not_hold_the_turn() {
    side_by_side(Cli::BOTH, |cli| {
        let nap = Nap::new();
        let in_background = Turn::tool("Bash", json!({"command": nap.to_string(), "run_in_background": true}));
        let turns = [in_background.times(usize::from(cli == Cli::Claude))].into_iter();
        let (world, _model) = builder(cli, turns.chain(builds(&format!("nohup {nap} > /dev/null 2>&1 & {MEND}"))));
        world.run(&[]).ok();
        assert!(!nap.is_sleeping());
    });
}

#[test]
fn a_review_goes_on_in_its_conversation_and_progress_renews_the_retries() {
    side_by_side([(Cli::Claude, 3), (Cli::Codex, 1)], |(cli, requests_in_a_session)| {
        let mut world = World::new();
        world.amend_config("limits.retries = 1");
        let step = |word: &str| [Turn::shell(format!("echo {word}")), Turn::status(429).times(requests_in_a_session)];
        let verifier =
            world.cast("verifier", cli, [step("okapi"), step("zebra")].concat().into_iter().chain([passes(&[])]));
        let said = world.run(&[]).ok();
        assert!(!said.stderr.contains("parked"), "{said:?}");
        assert_eq!(endings(&world), ["finished", "rate-limited", "rate-limited", "finished"]);
        verifier.last().has("+good").has("echo okapi").has("echo zebra");
        assert_eq!(world.sup(&["log", "--kind", "tool-called"]).ok().stdout.matches("echo okapi").count(), 1);
    });
}

#[test]
fn waiting_for_our_checks_is_no_silence() {
    let run_checks = Turn::mcp("supervisor", "run_checks", json!({}));
    let (world, _model) = builder(Cli::Codex, [Turn::shell(MEND), run_checks, Turn::say("All done.")]);
    world.policy("[limits]\nsilence = '5s'", "if grep -qx good value; then sleep 7; else false; fi");
    world.run(&[]).ok();
}

#[test]
fn a_subscriptions_token_gets_the_model_that_the_users_terminal_has() {
    let mut world = World::new();
    let model = world.cast_without_login("builder", Cli::Claude, builds(MEND));
    world.subscribe();
    world.run(&[]).ok().says("builder on real-builder (opus)").says("the builder's model is claude-opus");
    assert!(model.last().json()["model"].as_str().unwrap().contains("opus"));
}

/// Codex as the builder, with nothing but `config` of its own to say where its model is.
fn codex_with(config: impl Fn(&str) -> String) -> (World, Model) {
    let mut world = World::new();
    let model = Model::serve(builds(MEND));
    world.add_node();
    let program = json!(Cli::Codex.program());
    world.amend_config(&format!(
        "roles.builder.agent = 'codex'\nagents.codex = {{ kind = 'codex', program = {program} }}"
    ));
    write(world.home.join(".codex/config.toml"), config(&Cli::Codex.base_url(&model.url())));
    (world, model)
}

#[test]
fn codex_sends_what_it_sends_only_to_openai() {
    side_by_side([&[][..], &["--interactive"]], |manner| {
        let (mut world, model) = codex_with(|url| format!("openai_base_url = '{url}'"));
        world.export("CODEX_API_KEY", "made-up-codex-key");
        world.export("OPENAI_PROJECT", "project-1");
        world.run(&[manner, &["--detach"]].concat()).ok();
        wait_for("acceptance", || world.change("fix")["state"] == "accepted");
        let request = model.last();
        assert_eq!(request.credential(), Some("made-up-codex-key"));
        assert_eq!(request.headers["openai-project"], "project-1");
        assert_eq!(request.headers.contains_key("version"), manner.is_empty());
    });
}

#[test]
fn a_provider_of_the_users_own_keeps_its_parameters_and_headers() {
    let (mut world, model) = codex_with(|url| {
        format!(
            "model_provider = 'azure'\n[model_providers.azure]\nname = 'Azure'\nbase_url = '{url}'\n\
             query_params.api-version = '2025-04-01'\nhttp_headers.x-team = 'made-up-written'\n\
             env_http_headers.api-key = 'AZURE_KEY'"
        )
    });
    world.export("AZURE_KEY", "made-up-exported");
    world.run(&[]).ok();
    let request = model.last();
    assert_eq!(request.query, "api-version=2025-04-01");
    assert_eq!([&request.headers["x-team"], &request.headers["api-key"]], ["made-up-written", "made-up-exported"]);
    assert_eq!(world.files_with("home/.local/state", "made-up-"), [] as [std::path::PathBuf; 0]);
}

#[test]
fn a_login_in_the_keyring_gets_a_remedy_that_works() {
    let (world, _model) = codex_with(|_| "cli_auth_credentials_store = 'keyring'".to_owned());
    world.run(&[]).exits(2).says("keyring").says("cli_auth_credentials_store = \"file\"");
}
