//! Tokens and dollars, from the real CLIs against a scripted model and from scripts that report them.

use serde_json::{Value, json};

use crate::launch::Pane;
use crate::support::clis::*;
use crate::support::model::{Model, Turn};
use crate::support::*;

pub const MEND: &str = "echo good > value";

/// At these prices a response of the scripted model costs four cents, unless it is given another usage.
const PRICES: &str =
    "prices.priced = { input = 200, output = 1000, cache_read = 1, cache_write = 10, cache_write_1h = 100 }";

/// Has `cli` play `role` with the model `priced`.
pub fn cast_priced(world: &mut World, role: &str, cli: Cli, turns: impl IntoIterator<Item = Turn>) -> Model {
    let model = world.cast(role, cli, turns);
    world.amend_config(&format!("{PRICES}\nagents.real-{role}.model = 'priced'"));
    model
}

pub fn priced(cli: Cli, turns: impl IntoIterator<Item = Turn>) -> (World, Model) {
    let mut world = World::new();
    let model = cast_priced(&mut world, "builder", cli, turns);
    (world, model)
}

/// A script's report of one response of four cents.
pub const SPEND: &str = r#"echo '{"model": "priced", "input": 100, "output": 20}' >> "$SUPERVISOR_USAGE""#;

pub fn with_scripts(builder: &str, verifier: &str) -> World {
    let world = World::new();
    world.agents(builder, verifier);
    world.amend_config(PRICES);
    world
}

pub fn cost(world: &World) -> Value {
    world.sup(&["cost", "--json"]).ok().json()
}

/// The name and the dollars of each row.
fn rows(cost: &Value, table: &str) -> Value {
    cost[table].as_array().unwrap().iter().map(|row| json!([row["name"], row["cost_usd"]])).collect()
}

#[test]
fn every_kind_of_token_is_counted_once_across_attempts_and_follow_ups() {
    side_by_side(Cli::BOTH, |cli| {
        let sessions = ["echo bad > value", MEND, "echo more > other"].into_iter().flat_map(builds);
        let (mut world, _builder) = priced(cli, sessions.map(|turn| turn.caching(1000, 300, 50)));
        let _verifier = cast_priced(&mut world, "verifier", cli.other(), [passes(&[]).forever()]);
        // Codex has only one kind of cache write.
        let (short, long) = if cli == Cli::Claude { (300, 50) } else { (350, 0) };
        let usd =
            |responses, reviews| f64::from(responses * (41_000 + 10 * short + 100 * long) + reviews * 40_000) / 1e6;

        assert_eq!(world.run(&[]).ok().says("Cost: $0.2").json()["cost_usd"], usd(4, 1));
        assert_eq!(world.sup(&["send", "fix", "more", "--wait", "--json"]).ok().json()["cost_usd"], usd(6, 2));
        let cost = cost(&world);
        assert_eq!(rows(&cost, "by_role"), json!([["builder", usd(6, 0)], ["verifier", 0.08]]));
        assert_eq!(
            cost["total"]["tokens"],
            json!({"input": 800, "output": 160, "cache_read": 6000, "cache_write": 6 * short, "cache_write_1h": 6 * long})
        );
    });
}

#[test]
fn sub_agents_and_compactions_are_counted() {
    let turns = [Turn::delegate("look around"), Turn::shell("ls").by("small"), Turn::say("Seen.").by("small")];
    let nearly_full = Turn::shell(MEND).caching(990_000, 0, 0);
    let (world, model) = priced(Cli::Claude, turns.into_iter().chain([nearly_full, Turn::say("All done.")]));
    world.amend_config("prices.small = { input = 0, output = 500 }");

    let said = world.run(&[]).ok();
    assert!(!said.stderr.contains("in place of"), "{said:?}");
    model.last().has("A scripted summary");
    assert_eq!(model.asked().len(), 6);
    assert_eq!(rows(&cost(&world), "by_model"), json!([["priced", 1.15], ["small", 0.02], [null, null]]));
}

#[test]
fn what_was_spent_before_a_kill_is_counted_once() {
    let cases = Cli::BOTH.into_iter().flat_map(|cli| [(cli, "builder"), (cli, "verifier")]);
    side_by_side(cases, |(cli, role)| {
        let (mut world, nap) = (World::new(), Nap::new());
        let model = cast_priced(&mut world, role, cli, [Turn::shell("true"), Turn::shell(nap.to_string())]);
        world.run(&["--detach"]).ok();
        nap.wait_until_asleep();
        wait_for("the cost so far", || world.status()["runs"][0]["cost_usd"] == 0.08);
        world.crash();

        model.play([Turn::shell(MEND), if role == "builder" { Turn::say("All done.") } else { passes(&[]) }]);
        assert_eq!(world.sup(&["resume", "fix", "--json"]).ok().json()["cost_usd"], 0.16);
    });
}

#[test]
fn what_only_the_agents_files_know_after_a_kill_is_counted_at_the_next_start() {
    let nap = Nap::new();
    let world = with_scripts(MEND, &format!("{SPEND}; {nap}"));
    world.run(&["--detach"]).ok();
    nap.wait_until_asleep();
    wait_for("the cost so far", || cost(&world)["cost_usd"] == 0.04);
    world.crash();
    // As if it had been written in the last moment.
    let [file] = &world.files_with("home/.local/state", r#""model": "priced""#)[..] else { panic!("one usage file") };
    write(file, std::fs::read_to_string(file).unwrap().repeat(2));

    world.sup(&["cancel", "fix"]).ok();
    assert_eq!(cost(&world)["cost_usd"], 0.08);
}

#[test]
fn interactive_turns_are_counted_and_shown_live() {
    side_by_side(Cli::BOTH, |cli| {
        let nap = Nap::new();
        let (world, model) = priced(cli, builds(&format!("{nap}; {MEND}")));
        world.run(&["--interactive", "--detach"]).ok();
        Pane(&world, "=repo:0".into()).shows("$0.04");
        nap.wake();
        assert_eq!(world.sup(&["resume", "fix", "--json"]).ok().json()["cost_usd"], 0.08);

        model.play(builds("echo more > other"));
        Pane(&world, "=repo:1".into()).press(&["-l", "and more"]).shows("and more").press(&["End", "Enter"]);
        wait_for("the second review", || world.change("fix")["reviews"] == 2);
        world.sup(&["resume", "fix"]).ok();
        assert_eq!(rows(&cost(&world), "by_role"), json!([["builder", 0.16], ["verifier", null]]));
    });
}

#[test]
fn another_model_than_the_configured_one_is_named_and_is_not_free() {
    side_by_side(Cli::BOTH, |cli| {
        let (world, _model) = priced(cli, builds(&format!("sleep 0.2; {MEND}")).map(|turn| turn.by("priced-mini")));
        let said = world.run(&[]).ok();
        said.says("priced-mini answered the builder, in place of priced").says("unpriced tokens");
        assert_eq!(said.json()["cost_usd"], Value::Null);
        world.sup(&["cost"]).ok().says("priced-mini (configured: priced)").says("[prices.\"priced-mini\"]");
    });
}

#[test]
fn each_clis_default_model_has_a_shipped_price() {
    side_by_side([(Cli::Claude, 0.0016), (Cli::Codex, 0.0032)], |(cli, usd)| {
        let mut world = World::new();
        let _model = world.cast("builder", cli, builds(MEND));
        assert_eq!(world.run(&[]).ok().json()["cost_usd"], usd);
    });
}

#[test]
fn cost_is_listed_every_way_and_outlasts_its_change() {
    let world = with_scripts(&format!("{SPEND}; {SPEND}; {MEND}"), PASS);
    world.sup(&["cost"]).ok().says("No agent has had a session yet.");
    world.run(&[]).ok().says("Cost: $0.08 + 1 session of unknown cost (240 tokens); $0.08 of the budget of $20.00");
    world.sup(&["change", "rm", "fix"]).ok();
    world.agents(MEND, &format!("echo '{{\"model\": \"odd\", \"output\": 1500}}' > \"$SUPERVISOR_USAGE\"; {PASS}"));
    write(world.new_change("mine", &[]).join("value"), "good\n");
    world.sup(&["verify", "mine"]).ok();

    insta::assert_snapshot!(world.sup(&["cost", "--by", "run,change,role,model,session"]).ok().stdout, @r#"
    RUN      INPUT  OUTPUT  CACHE READ  WRITE 5M  WRITE 1H  COST
    r1       200    40      0           0         0         $0.08 + 1 session of unknown cost
    by hand  0      1,500   0           0         0         1,500 unpriced tokens

    CHANGE  INPUT  OUTPUT  CACHE READ  WRITE 5M  WRITE 1H  COST
    fix     200    40      0           0         0         $0.08 + 1 session of unknown cost
    mine    0      1,500   0           0         0         1,500 unpriced tokens

    ROLE      INPUT  OUTPUT  CACHE READ  WRITE 5M  WRITE 1H  COST
    builder   200    40      0           0         0         $0.08
    verifier  0      1,500   0           0         0         1,500 unpriced tokens + 1 session of unknown cost

    MODEL    INPUT  OUTPUT  CACHE READ  WRITE 5M  WRITE 1H  COST
    priced   200    40      0           0         0         $0.08
    unknown  -      -       -           -         -         unknown
    odd      0      1,500   0           0         0         1,500 unpriced tokens

    SESSION       INPUT  OUTPUT  CACHE READ  WRITE 5M  WRITE 1H  COST
    s1 on priced  200    40      0           0         0         $0.08
    s2            -      -       -           -         -         unknown
    s3 on odd     0      1,500   0           0         0         1,500 unpriced tokens

    Cost: $0.08 + 1,500 unpriced tokens + 1 session of unknown cost (1,740 tokens).
    odd lacked a price. Give it one for later sessions under [prices."odd"] in your config.toml.
    Prices are the list prices of 2026-12-31, or your own.
    "#);
    assert_eq!(
        cost(&world)["by_day"]
            .as_array()
            .unwrap()
            .iter()
            .map(|day| day["tokens"]["output"].as_u64().unwrap())
            .sum::<u64>(),
        1540
    );
    assert_eq!(world.sup(&["cost", "r1", "--json"]).ok().json()["cost_usd"], 0.08);
    assert_eq!(rows(&world.sup(&["cost", "mine", "--json"]).ok().json(), "by_model"), json!([["odd", null]]));
}

#[test]
fn a_usage_file_full_of_nonsense_harms_nothing() {
    let nonsense = r#"cd "$(dirname "$SUPERVISOR_USAGE")"; mkfifo pipe.jsonl; ln -s /dev/zero link.jsonl
        printf '%s\n' 'no json' '[]' '{"input": -5}' '{"model": "priced", "input": 1e99}' >> usage.jsonl; cd -"#;
    let world = with_scripts(&format!("{nonsense}; {SPEND}; {MEND}"), PASS);
    assert_eq!(world.run(&[]).ok().json()["cost_usd"], 0.04);
}
