//! Budgets and usage limits: what stops a run, and what lets it go on.

use serde_json::{Value, json};

use crate::cost::*;
use crate::support::clis::*;
use crate::support::model::{Model, Turn};
use crate::support::*;

/// One step of an agent that never finishes. It takes time, as a model does.
fn looping() -> Turn {
    Turn::shell("echo step >> other; sleep 0.5").forever()
}

fn run(world: &World) -> Value {
    world.status()["runs"][0].clone()
}

/// Each change owns the file of its name.
fn run_plan(world: &World, names: &[&str], options: &[&str]) -> Done {
    let file = world.dir.join("plan.toml");
    let change = |name| format!("[[changes]]\nname = '{name}'\ntask = 'Write it.'\nowns = ['{name}']\n");
    write(&file, names.iter().map(change).collect::<String>());
    world.sup(&[&["run", "--plan", file.to_str().unwrap()], options].concat())
}

#[test]
fn a_looping_builder_is_stopped_at_the_budget_and_goes_on_with_a_higher_one() {
    let cases = Cli::BOTH.into_iter().flat_map(|cli| [(cli, &[][..]), (cli, &["--interactive"])]);
    side_by_side(cases, |(cli, manner)| {
        let (world, model) = priced(cli, [looping()]);
        let said = world.run(&[manner, &["--budget", "0.10"]].concat()).exits(3);
        said.says("the budget of $0.10 is used up: $0.12 is spent").says("supervisor resume r1 --budget 1");
        assert_eq!((&said.json()["state"], &said.json()["cost_usd"]), (&json!("waiting"), &json!(0.12)));
        world.sup(&["diff", "fix"]).ok().says("+step");
        let asked = model.asked().len();
        world.sup(&["resume", "fix"]).exits(3);
        assert_eq!(model.asked().len(), asked);

        model.play(builds(MEND));
        assert_eq!(world.sup(&["resume", "fix", "--budget", "1", "--json"]).ok().json()["cost_usd"], 0.2);
        model.last().has("echo step");
        assert_eq!(world.change("fix")["attempts"], 1);
    });
}

#[test]
fn a_looping_sub_agent_is_stopped_too() {
    let (world, model) = priced(Cli::Claude, [Turn::delegate("go round"), looping()]);
    assert_eq!(world.run(&["--budget", "0.10"]).exits(3).json()["cost_usd"], 0.12);
    assert_eq!(model.asked().len(), 3);
}

#[test]
fn a_last_word_that_uses_the_budget_up_is_not_paid_for_twice() {
    side_by_side(Cli::BOTH, |cli| {
        let (mut world, builder) = priced(cli, builds(MEND));
        let verifier = cast_priced(&mut world, "verifier", cli, [passes(&[])]);
        world.run(&["--budget", "0.08"]).exits(3).says("check tests passed");
        world.sup(&["verify", "fix"]).exits(2).says("is used up");
        assert!(verifier.asked().is_empty());

        world.sup(&["resume", "fix", "--budget", "0.09"]).ok();
        assert_eq!((builder.asked().len(), verifier.asked().len()), (2, 1));
    });
}

#[test]
fn parallel_sessions_share_one_budget_and_wait_for_a_share_of_it() {
    // With a dollar all three have a share; with less, one has it all.
    side_by_side([("1", 25..=27, 3), ("0.2", 5..=5, 1)], |(budget, responses, sessions)| {
        let (world, model) = priced(Cli::Codex, [Turn::shell("sleep 0.5").forever()]);
        world.policy("", "true");
        let said = run_plan(&world, &["a", "b", "c"], &["--budget", budget]).exits(3);
        said.says("r1: waiting for you: the budget of");
        assert!(responses.contains(&model.asked().len()), "{}", model.asked().len());
        assert_eq!(said.stderr.matches("builder on real-builder").count(), sessions, "{said:?}");

        let write_own_file = "touch $SUPERVISOR_CHANGE";
        model.play([Turn::say("All done.").when(write_own_file).forever(), Turn::shell(write_own_file).forever()]);
        world.sup(&["resume", "r1", "--budget", "5"]).ok();
    });
}

#[test]
fn a_session_that_is_busy_elsewhere_is_stopped_when_another_uses_the_budget_up() {
    let (idler, spender) = (Nap::new(), Nap::new());
    let script = format!("{SPEND}; if [ $SUPERVISOR_CHANGE = a ]; then {idler}; else {spender}; {SPEND}; {idler}; fi");
    let world = with_scripts(&script, PASS);
    run_plan(&world, &["a", "b"], &["--budget", "5", "--detach"]).ok();
    wait_for("both to have begun", || run(&world)["cost_usd"] == 0.08);

    let mut waiter = world.supervisor(&["resume", "r1", "--budget", "0.1"]);
    std::thread::scope(|scope| {
        scope.spawn(|| Done::of(&mut waiter, b"").exits(3));
        wait_for("the lower budget", || run(&world)["budget"]["usd"] == 0.1);
        spender.wake();
    });
    assert!(!idler.is_sleeping());
}

#[test]
fn an_unpriced_model_is_charged_at_the_highest_known_rate() {
    let world = with_scripts(&format!("while true; do {}; sleep 0.5; done", SPEND.replace("priced", "odd")), PASS);
    let said = world.run(&["--budget", "0.05"]).exits(3);
    let run = said.says("$0.08 is spent, with unpriced tokens at the highest known rate").json();
    assert_eq!((&run["cost_usd"], &run["cost"]["unpriced_tokens"]), (&Value::Null, &json!(240)));
}

#[test]
fn an_agent_that_reports_nothing_is_bounded_by_time_and_costs_an_unknown_amount() {
    let world = with_scripts(&Nap::new().to_string(), PASS);
    world.amend_config("limits = { session = '300ms', attempts = 1 }");
    let run = world.run(&["--budget", "0.01"]).exits(1).says("timed out").says("Cost: unknown.").json();
    assert_eq!((&run["cost_usd"], &run["cost"]["unknown_sessions"]), (&Value::Null, &json!(1)));
}

#[test]
fn the_budget_is_the_flags_or_else_the_repositorys_up_to_the_users() {
    let cases = [
        ("", "", &[][..], 20.0),
        ("limits.budget = 7", "", &[], 7.0),
        ("limits.budget = 7", "limits.budget = 2.5", &[], 2.5),
        ("limits.budget = 7", "limits.budget = 2.5", &["--budget", "90"], 90.0),
    ];
    side_by_side(cases, |(user, project, flags, expected)| {
        let world = with_scripts(&format!("{SPEND}; {MEND}"), PASS);
        world.amend_config(user);
        world.policy(project, "true");
        assert_eq!(world.run(flags).ok().json()["budget"], json!({"usd": expected, "used_usd": 0.04}));
    });
}

#[test]
fn a_repository_raises_the_budget_only_with_consent() {
    let world = with_scripts(&format!("{SPEND}; {MEND}"), PASS);
    world.policy("limits.budget = 500", "true");
    assert_eq!(world.run(&[]).ok().says("supervisor trust").json()["budget"]["usd"], 20.0);
    world.sup(&["trust"]).ok().says("a budget of $500.00 for each run");
    let budget = || world.sup(&["run", "again", "--route", "build", "--json"]).ok().json()["budget"]["usd"].clone();
    assert_eq!(budget(), 500.0);
    world.policy("limits.budget = 600", "true");
    assert_eq!(budget(), 20.0);
}

#[test]
fn a_planner_keeps_to_the_budget_too() {
    let world = with_scripts(&format!("{SPEND}; {}", Nap::new()), PASS);
    world.sup(&["plan", "think", "--budget", "0.01"]).exits(3).says("supervisor resume r1 --budget");
}

#[test]
fn a_budget_or_a_price_that_is_no_amount_is_refused() {
    let world = World::new();
    for amount in ["0", "-1", "nan", "inf", "five"] {
        world.run(&[&format!("--budget={amount}")]).exits(2).says("a number of US dollars above zero");
    }
    world.new_change("mine", &[]);
    world.sup(&["resume", "mine", "--budget", "1"]).exits(2).says("has no run or budget");
    for (setting, rule) in
        [("limits.budget = 0", "above zero"), ("prices.m = {input = -1, output = 1}", "zero or more")]
    {
        world.user_config(setting);
        world.run(&[]).exits(2).says("config.toml:1").says(rule);
    }
}

fn subscribed(cli: Cli, turns: impl IntoIterator<Item = Turn>) -> (World, Model) {
    let mut world = World::new();
    let model = world.cast_without_login("builder", cli, turns);
    world.subscribe();
    (world, model)
}

#[test]
fn a_subscription_shows_the_api_equivalent_and_has_a_budget_only_on_request() {
    side_by_side(Cli::BOTH, |cli| {
        let (world, model) = subscribed(cli, builds(MEND));
        world.amend_config("limits.budget = 0.0001");
        assert_eq!(world.run(&[]).ok().says("API equivalent").json()["budget"], Value::Null);
        model.play([looping()]);
        world.sup(&["run", "loop", "--route", "build", "--budget", "0.0001"]).exits(3);
    });
}

#[test]
fn a_usage_limit_parks_the_run_until_it_resets() {
    side_by_side(Cli::BOTH, |cli| {
        // Longer than an idle supervisor stays.
        let reset = jiff::Timestamp::now().as_second() as u64 + 8;
        let (world, _model) = subscribed(cli, [Turn::usage_limit_until(reset)].into_iter().chain(builds(MEND)));
        world.run(&["--detach"]).ok();
        wait_for("the run to go on by itself", || run(&world)["state"] == "accepted");
        world.sup(&["log"]).ok().says("parked by a usage limit until");
        assert_eq!(world.change("fix")["attempts"], 1);
    });
}

#[test]
fn a_parked_run_says_until_when_and_can_be_stopped_cancelled_and_resumed() {
    let cases = [(Cli::Claude, &[][..]), (Cli::Codex, &[]), (Cli::Claude, &["--interactive"])];
    side_by_side(cases, |(cli, manner)| {
        let (mut world, model) = subscribed(cli, [Turn::usage_limit().forever()]);
        world.export("TZ", "UTC");
        let parks = |world: &World| {
            wait_for("the run to be parked", || run(world)["parked_until"] == "2100-01-01T00:00:00Z");
            assert_eq!((&run(world)["state"], &world.change("fix")["state"]), (&json!("waiting"), &json!("parked")));
        };
        world.run(&[manner, &["--detach"]].concat()).ok();
        parks(&world);
        world.sup(&["status"]).ok().says("fix: parked by a usage limit until 2100-01-01 00:00:00 UTC");
        world.sup(&["land", "fix"]).exits(2).says("is being worked on");
        assert_eq!(world.sup(&["cancel", "fix", "--json"]).ok().json()["state"], "cancelled");

        for end in [|world: &World| _ = world.sup(&["stop"]).ok(), World::crash] {
            world.sup(&["send", "fix", "go on"]).ok();
            parks(&world);
            end(&world);
            assert_eq!((&run(&world)["state"], &run(&world)["parked_until"]), (&json!("interrupted"), &Value::Null));
        }

        world.sup(&["send", "fix", "go on"]).ok();
        parks(&world);
        model.play(builds(MEND));
        world.export(if cli == Cli::Claude { "ANTHROPIC_API_KEY" } else { "CODEX_API_KEY" }, "made-up-key-that-pays");
        world.sup(&["resume", "fix"]).ok();
        assert_eq!(model.last().credential(), Some("made-up-key-that-pays"));
    });
}

#[test]
fn a_named_fallback_takes_over_at_once_in_a_conversation_of_its_own() {
    side_by_side(Cli::BOTH, |cli| {
        let (mut world, limited) = subscribed(cli, [Turn::shell("echo half > other"), Turn::usage_limit().forever()]);
        let spare = Model::serve([builds("echo bad > value"), builds(MEND)].concat());
        let (kind, program, url) =
            (cli.other().name(), json!(cli.other().program()), cli.other().base_url(&spare.url()));
        world.amend_config(&format!(
            "agents.real-builder.fallback = 'spare'\n\
             agents.spare = {{ kind = '{kind}', program = {program}, base_url = '{url}', api_key_env = 'SPARE_KEY' }}"
        ));
        world.export("SPARE_KEY", "made-up-spare-key");

        let said = world.run(&["--land"]).ok();
        said.says("spare is the builder for now, since real-builder has reached its usage limit");
        assert!(!said.stderr.contains("could not resume") && !said.stderr.contains("parked"), "{said:?}");
        assert_eq!(limited.asked().len(), 2);
        spare.last().has("make the value good").has("echo bad");
        assert_eq!(world.git(&["show", "main:value", "main:other"]), "good\nhalf");
    });
}

#[test]
fn a_plan_whose_changes_are_all_parked_is_waiting() {
    let (world, _model) = subscribed(Cli::Codex, [Turn::usage_limit().forever()]);
    world
        .amend_config("agents.real-builder.fallback = 'gone'\nagents.gone = { kind = 'command', command = ['/gone'] }");
    run_plan(&world, &["a", "b"], &["--detach"]).ok();
    wait_for("the run to be parked", || run(&world)["state"] == "waiting" && run(&world)["parked_until"].is_string());
    world.sup(&["log"]).ok().says("gone cannot stand in, because cannot find the program");
    assert_eq!(world.sup(&["cancel", "r1", "--json"]).ok().json()["state"], "cancelled");
}
