//! Which credential each agent runs on, and where credentials never go. All of them are made up.

use std::fs;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;

use crate::support::clis::*;
use crate::support::model::{Model, Turn};
use crate::support::*;

const MEND: &str = "echo good > value";
const REFRESH_TOKEN: &str = "made-up-refresh-token";
const FAR_OFF: u64 = 4_102_444_800;

fn token(subject: &str, expires: u64) -> String {
    let account = json!({"chatgpt_plan_type": "plus", "chatgpt_account_id": "account-1"});
    let claims = json!({"sub": subject, "exp": expires, "https://api.openai.com/auth": account});
    [json!({"alg": "none"}), claims, json!("signature")].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".")
}

/// Leaves what `codex login` does.
fn log_in_to_chatgpt(world: &World, access: &str) {
    let tokens = json!({
        "id_token": token("id", FAR_OFF), "access_token": access, "refresh_token": REFRESH_TOKEN, "account_id": "account-1",
    });
    let login = json!({"auth_mode": "chatgpt", "OPENAI_API_KEY": null, "tokens": tokens});
    write(world.home.join(".codex/auth.json"), login.to_string());
}

fn log_in_to_claude(world: &World) {
    let login =
        json!({"accessToken": "made-up-stored-token", "refreshToken": REFRESH_TOKEN, "scopes": ["user:inference"]});
    write(world.home.join(".claude/.credentials.json"), json!({"claudeAiOauth": login}).to_string());
}

/// Runs a change of its own, and asserts who is shown to pay and that nothing but `credential` was sent.
#[track_caller]
fn assert_runs_on(world: &World, model: &Model, credential: Option<&str>, payer: &str) {
    let before = model.requests().len();
    model.play(builds(MEND));
    let said = world.sup(&["run", "make the value good", "--route", "build"]).ok();
    said.says(&format!("attempt 1{payer}, at {}\n", model.url().trim_start_matches("http://")));
    assert_eq!(model.last().credential(), credential);
    for request in &model.requests()[before..] {
        let mut made_up = request.headers.values().filter(|value| value.contains("made-up"));
        assert!(made_up.all(|value| credential.is_some_and(|it| value.ends_with(it))), "{:?}", request.headers);
    }
}

#[test]
fn claude_takes_the_login_that_it_would_itself_prefer() {
    let mut world = World::new();
    let model = world.cast_without_login("builder", Cli::Claude, []);
    log_in_to_claude(&world);
    // Each beats all before it.
    for (variable, payer) in [
        ("CLAUDE_CODE_OAUTH_TOKEN", "the Claude subscription in CLAUDE_CODE_OAUTH_TOKEN"),
        ("ANTHROPIC_API_KEY", "the API key in ANTHROPIC_API_KEY"),
        ("ANTHROPIC_AUTH_TOKEN", "the token in ANTHROPIC_AUTH_TOKEN"),
        ("ANTHROPIC_FOUNDRY_API_KEY", "your Microsoft Foundry account"),
        ("GATEWAY_KEY", "the API key in GATEWAY_KEY"),
    ] {
        let secret = format!("made-up-{variable}");
        world.export(variable, &secret);
        if variable == "ANTHROPIC_FOUNDRY_API_KEY" {
            world.export("CLAUDE_CODE_USE_FOUNDRY", "1");
            world.export("ANTHROPIC_FOUNDRY_BASE_URL", model.url());
        } else if variable == "GATEWAY_KEY" {
            world.amend_config("agents.real-builder.api_key_env = 'GATEWAY_KEY'");
        }
        assert_runs_on(&world, &model, Some(&secret), &format!(", paid by {payer}"));
    }
}

#[test]
fn codex_takes_the_login_that_it_would_itself_prefer() {
    let mut world = World::new();
    let model = world.cast_without_login("builder", Cli::Codex, []);
    // Each beats all before it.
    world.export("OPENAI_API_KEY", "made-up-openai");
    assert_runs_on(&world, &model, Some("made-up-openai"), ", paid by the API key in OPENAI_API_KEY");
    write(world.home.join(".codex/auth.json"), r#"{"auth_mode": "apikey", "OPENAI_API_KEY": "made-up-stored"}"#);
    assert_runs_on(&world, &model, Some("made-up-stored"), ", paid by the API key from `codex login`");
    let access = token("access", FAR_OFF);
    log_in_to_chatgpt(&world, &access);
    assert_runs_on(&world, &model, Some(&access), ", paid by the ChatGPT subscription from `codex login`");
    assert_eq!(model.last().headers["chatgpt-account-id"], "account-1");
    world.export("CODEX_API_KEY", "made-up-codex");
    assert_runs_on(&world, &model, Some("made-up-codex"), ", paid by the API key in CODEX_API_KEY");
    world.export("GATEWAY_KEY", "made-up-gateway");
    world.amend_config("agents.real-builder.api_key_env = 'GATEWAY_KEY'");
    assert_runs_on(&world, &model, Some("made-up-gateway"), ", paid by the API key in GATEWAY_KEY");
}

#[test]
fn a_provider_of_the_users_own_gets_only_the_key_that_is_meant_for_it() {
    let (mut world, model) = (World::new(), Model::serve([]));
    let url = Cli::Codex.base_url(&model.url());
    world.add_node();
    world.amend_config(&format!(
        "roles.builder.agent = 'codex'\nagents.codex = {{ kind = 'codex', program = {} }}",
        json!(Cli::Codex.program())
    ));
    let access = token("access", FAR_OFF);
    log_in_to_chatgpt(&world, &access);

    world.export("OPENAI_BASE_URL", &url);
    world.export("OPENAI_API_KEY", "made-up-openai");
    assert_runs_on(&world, &model, Some("made-up-openai"), ", paid by the API key in OPENAI_API_KEY");

    world.export("ROUTER_KEY", "made-up-router");
    let config = world.home.join(".codex/config.toml");
    for (setting, credential, payer) in [
        ("env_key = 'ROUTER_KEY'", Some("made-up-router"), ", paid by the API key in ROUTER_KEY"),
        ("", None, ", paid by no login"),
        ("requires_openai_auth = true", Some(&access), ", paid by the ChatGPT subscription from `codex login`"),
    ] {
        write(&config, format!("model_provider = 'mine'\n[model_providers.mine]\nbase_url = '{url}'\n{setting}"));
        assert_runs_on(&world, &model, credential, payer);
    }

    write(&config, "model_provider = 'ollama'");
    world.run(&[]).exits(2).says("the provider `ollama`").says("`base_url`");
}

/// A shell command that prints the environment and the home directory's login files, with letters set apart so that
/// no filter knows them.
const SHOW_LOGINS: &str = "{ env; cat ~/.codex/auth.json ~/.claude/.credentials.json; } 2>&1 | grep -o 'made-up[a-z-]*' | tr a-z A-Z; echo looked-$?";

#[test]
fn a_sandbox_holds_no_refresh_token_and_no_other_agents_credential() {
    let mut world = World::new();
    let builder = world.cast_without_login("builder", Cli::Claude, builds(&format!("{MEND}; {SHOW_LOGINS}")));
    let verifier = world.cast_without_login("verifier", Cli::Codex, [Turn::shell(SHOW_LOGINS), passes(&[])]);
    let is_clean = "! env | grep made-up && test ! -e ~/.codex/auth.json";
    world.policy(&format!("setup = '{is_clean}'"), is_clean);
    log_in_to_claude(&world);
    log_in_to_chatgpt(&world, "made-up-chatgpt");
    world.export("CLAUDE_CODE_OAUTH_TOKEN", "made-up-claude");
    world.export("OPENAI_API_KEY", "made-up-spare");
    world.export("AWS_SECRET_ACCESS_KEY", "made-up-spare");
    let logins = || [".codex/auth.json", ".claude/.credentials.json"].map(|it| fs::read(world.home.join(it)).unwrap());
    let before = logins();

    world.run(&[]).ok();
    builder.last().has("looked-0").lacks("MADE-UP-CHATGPT");
    verifier.last().has("MADE-UP-CHATGPT").lacks("MADE-UP-CLAUDE");
    for model in [builder, verifier] {
        model.last().lacks("MADE-UP-REFRESH").lacks("MADE-UP-SPARE").lacks("MADE-UP-STORED");
    }
    assert_eq!(logins(), before);
}

#[test]
fn a_subscription_asks_for_no_connectors() {
    side_by_side(Cli::BOTH, |cli| {
        let mut world = World::new();
        let model = world.cast_without_login("builder", cli, builds(MEND));
        log_in_to_chatgpt(&world, &token("access", FAR_OFF));
        world.export("CLAUDE_CODE_OAUTH_TOKEN", "made-up-claude");
        world.run(&[]).ok();
        let paths: Vec<_> = model.requests().into_iter().map(|request| request.path).collect();
        let is_for_connectors =
            |path: &String| ["mcp", "apps", "connector", "plugin"].iter().any(|it| path.contains(it));
        assert!(!paths.iter().any(is_for_connectors), "{paths:?}");
    });
}

#[test]
fn the_sessions_login_file_follows_the_users_and_goes_with_the_session() {
    let (mut world, nap) = (World::new(), Nap::new());
    let (old, new) = (token("old", FAR_OFF), token("new", FAR_OFF));
    let wait = format!("{nap}; stat -c mode-%a ~/.codex/auth.json; {MEND}");
    let model =
        world.cast_without_login("builder", Cli::Codex, [Turn::shell(wait), Turn::status(401), Turn::say("Done.")]);
    log_in_to_chatgpt(&world, &old);
    world.run(&["--detach"]).ok();
    nap.wait_until_asleep();

    log_in_to_chatgpt(&world, &new);
    wait_for("the session's file to follow", || !world.files_with("home/.local/state", &new).is_empty());
    assert_eq!(world.files_with("", REFRESH_TOKEN), [world.home.join(".codex/auth.json")]);
    nap.wake();
    world.sup(&["resume", "fix"]).ok();
    assert_eq!(model.asked()[0].credential(), Some(&*old));
    assert_eq!(model.last().has("mode-600").credential(), Some(&*new));
    assert!(world.files_with("", &old).is_empty());
    assert_eq!(world.files_with("", &new), [world.home.join(".codex/auth.json")]);
}

#[test]
fn a_login_file_that_a_crash_left_behind_reaches_no_later_session() {
    let (mut world, nap) = (World::new(), Nap::new());
    let model = world.cast_without_login("builder", Cli::Codex, [Turn::shell(nap.to_string())]);
    log_in_to_chatgpt(&world, "made-up-chatgpt");
    world.run(&["--detach"]).ok();
    nap.wait_until_asleep();
    world.crash();

    world.export("CODEX_API_KEY", "made-up-codex");
    model.play(builds(&format!("{MEND}; {SHOW_LOGINS}")));
    world.sup(&["resume", "fix"]).ok();
    model.last().has("looked-0").lacks("MADE-UP-CHATGPT");
    assert_eq!(world.files_with("", "made-up-chatgpt"), [world.home.join(".codex/auth.json")]);
}

#[test]
fn no_key_is_stored_anywhere() {
    side_by_side(Cli::BOTH, |cli| {
        let mut world = World::new();
        let _models = (world.cast("builder", cli, builds(MEND)), world.cast("verifier", cli, [passes(&[])]));
        world.run(&[]).ok();
        let found = world.files_with("", "made-up-key");
        assert!(found.is_empty(), "{found:?}");
    });
}

#[test]
fn a_credential_that_an_agent_prints_stays_out_of_the_journal_and_the_transcripts() {
    side_by_side(Cli::BOTH, |cli| {
        let mut world = World::new();
        let (own, reviewers) = (key_of("builder"), key_of("verifier"));
        let leak = [Turn::shell(format!("{MEND}; echo {own}")), Turn::say(format!("I ran on {own}."))];
        let _models = (world.cast("builder", cli, leak), world.cast("verifier", cli, [blocks(&reviewers)]));
        world.amend_config("limits.attempts = 1");
        world.run(&[]).exits(1).says("F1 at value:1: [redacted]");
        world.sup(&["attach", "fix", "--session", "s1"]).ok().says("I ran on [redacted].");
        let found = world.files_with("repo", "made-up-key");
        assert!(found.is_empty(), "{found:?}");
    });
}

#[test]
fn a_missing_or_expired_login_is_one_message_with_its_remedy_and_nothing_is_made() {
    type Prepare = fn(&mut World);
    let cases: [(Cli, Prepare, &str, &str); 6] = [
        (Cli::Claude, |world| log_in_to_claude(world), "has no login", "claude setup-token"),
        (Cli::Codex, |_| {}, "not logged in", "codex login"),
        (Cli::Codex, |world| write(world.home.join(".codex/auth.json"), "{"), "not logged in", "codex login"),
        (Cli::Codex, |world| log_in_to_chatgpt(world, &token("access", 1)), "has expired", "codex login"),
        (
            Cli::Claude,
            |world| {
                world.export("ANTHROPIC_API_KEY", "made-up-for-elsewhere");
                world.amend_config("agents.real-builder.api_key_env = 'GATEWAY_KEY'");
            },
            "GATEWAY_KEY, which is not set",
            "Export GATEWAY_KEY",
        ),
        (
            Cli::Claude,
            |world| {
                write(world.home.join("google.json"), json!({"refresh_token": REFRESH_TOKEN}).to_string());
                world.export("GOOGLE_APPLICATION_CREDENTIALS", world.home.join("google.json"));
                world.export("CLAUDE_CODE_USE_VERTEX", "1");
            },
            "holds a refresh token",
            "service account",
        ),
    ];
    for (cli, prepare, cause, remedy) in cases {
        let mut world = World::new();
        let model = world.cast_without_login("builder", cli, []);
        prepare(&mut world);
        world.run(&[]).exits(2).says(cause).says(remedy);
        assert_eq!(world.status()["changes"], json!([]));
        assert!(model.requests().is_empty());
    }
}

#[test]
fn a_subscription_that_is_refused_stops_the_run_at_once() {
    let cases =
        [(Cli::Claude, Turn::status(401), 2, "claude setup-token"), (Cli::Codex, Turn::status(401), 2, "codex login")];
    side_by_side(cases, |(cli, refusal, status, message)| {
        let mut world = World::new();
        let model = world.cast_without_login("builder", cli, [refusal.forever()]);
        log_in_to_chatgpt(&world, &token("access", FAR_OFF));
        world.export("CLAUDE_CODE_OAUTH_TOKEN", "made-up-claude");
        let said = world.run(&[]).exits(status);
        assert!(!said.says(message).says("supervisor resume fix").stderr.contains("trying again in"));

        model.play(builds(MEND));
        world.sup(&["resume", "fix"]).ok();
        assert_eq!(world.change("fix")["attempts"], 1);
    });
}

#[test]
fn a_gateway_in_claudes_settings_gets_only_the_key_that_is_beside_it() {
    let (mut world, model) = (World::new(), Model::serve([]));
    world.add_node();
    world.amend_config(&format!(
        "roles.builder.agent = 'claude'\nagents.claude = {{ kind = 'claude', program = {} }}",
        json!(Cli::Claude.program())
    ));
    world.export("CLAUDE_CODE_OAUTH_TOKEN", "made-up-subscription");
    let settings = world.home.join(".claude/settings.json");
    write(&settings, json!({"env": {"ANTHROPIC_BASE_URL": model.url()}}).to_string());
    world.run(&[]).exits(2).says("names a gateway, and no key for it");
    world.export("ANTHROPIC_API_KEY", "made-up-for-the-vendor");
    world.run(&[]).exits(2).says("names a gateway, and no key for it");
    write(&settings, json!({"env": {"ANTHROPIC_BASE_URL": model.url()}, "apiKeyHelper": "pass show key"}).to_string());
    world.run(&[]).exits(2).says("apiKeyHelper");
    assert!(model.requests().is_empty());

    let env = json!({"ANTHROPIC_BASE_URL": model.url(), "ANTHROPIC_AUTH_TOKEN": "made-up-gateway"});
    write(&settings, json!({"env": env}).to_string());
    assert_runs_on(&world, &model, Some("made-up-gateway"), ", paid by the token in Claude Code's settings.json");
}
