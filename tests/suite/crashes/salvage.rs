//! What is not paid for again after a crash: a builder's conversation, and an answer that had been given.

use std::fs;

use serde_json::{Value, json};

use crate::runs::{GOOD, events, prompts, run_until, tally, worktree};
use crate::support::clis::{Cli, builds};
use crate::support::model::Turn;
use crate::support::*;

#[test]
fn a_builder_goes_on_in_its_own_conversation_and_only_when_asked() {
    let resumes: [&[&str]; 2] = [&["resume", "r1"], &["launch", "--no-tmux", "--detach", "--resume"]];
    side_by_side(Cli::BOTH, |cli| {
        let (mut world, naps) = (World::new(), [Nap::new(), Nap::new()]);
        let turn =
            |index: usize| [Turn::shell(format!("echo $((40 + {index}))-noted")), Turn::shell(naps[index].to_string())];
        let builder = world.cast("builder", cli, turn(0));
        // A CLI saves its conversation a moment after it has gone on.
        let crash_once_saved = |words: &str| {
            let mut search = world.command("grep", &["-rq", "--include=*.jsonl", words]);
            search.arg(world.home.join(".local/state"));
            wait_for("the conversation to be saved", || search.status().unwrap().success());
            world.crash();
        };
        run_until(&world, &naps[0], &["--land"]);
        crash_once_saved("40-noted");
        wait_for("the builder to end", || !naps[0].is_sleeping());

        let asked = builder.asked().len();
        world
            .sup(&["launch", "--no-tmux", "--detach"])
            .ok()
            .says("r1 (fix) was interrupted")
            .says("supervisor resume r1");
        assert_eq!((tally(&world), builder.asked().len()), (json!(["interrupted", 1, 0]), asked));

        builder.play(turn(1));
        std::thread::scope(|scope| {
            let waiter = scope.spawn(|| world.sup(resumes[0]));
            naps[1].wait_until_asleep();
            crash_once_saved("41-noted");
            waiter.join().unwrap().exits(1);
        });
        builder.play(builds(GOOD));
        world.sup(resumes[1]).ok();
        wait_for("the landing", || tally(&world) == json!(["landed", 1, 1]));
        builder.last().has("40-noted").has("41-noted").has("Your last session was stopped");
        assert!(builder.asked().iter().all(|request| request.conversation() == builder.last().conversation()));
    });
}

#[test]
fn a_plan_that_was_still_being_tried_out_is_not_asked_for_again() {
    let stop = |world: &World| _ = world.sup(&["stop"]).ok();
    for end in [stop, World::crash] {
        let (mut world, nap) = (World::new(), Nap::new());
        let criterion = json!({"run": format!("[ -z $PAUSE ] || {nap}; grep good value"), "new": true});
        let plan = json!({"changes": [{"name": "a", "task": "t", "criteria": [criterion]}]});
        world.amend_config(&(script_agent("planner", &format!("echo '{plan}'")) + "[sandbox]\nenv = ['PAUSE']"));
        world.export("PAUSE", "yes");
        world.sup(&["run", "mend the value", "--detach"]).ok();
        nap.wait_until_asleep();
        end(&world);

        world.env.remove("PAUSE");
        assert_eq!(world.sup(&["resume", "r1", "--json"]).ok().json()["state"], "accepted");
        assert_eq!(prompts(&world, "planner").len(), 1);
    }
}

#[test]
fn an_answer_that_outlasted_a_crash_counts_only_for_what_was_asked() {
    let pass = r#"{"verdict":"pass"}"#;
    for (answer, meanwhile, reviews) in [(pass, "", 1), (pass, "edit", 2), (pass, "send", 2), ("fine", "", 2)] {
        let (mut world, nap) = (World::new(), Nap::new());
        world.agents(GOOD, &format!("[ -z $PAUSE ] || {nap}; {PASS}"));
        world.amend_config("sandbox.env = ['PAUSE']");
        world.export("PAUSE", "yes");
        run_until(&world, &nap, &[]);
        world.crash();
        world.env.remove("PAUSE");
        // As if the reviewer had just exited.
        let [path] = crate::parallel::receipts(&world).try_into().unwrap();
        let mut receipt: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        receipt["answer"] = json!(answer);
        write(&path, receipt.to_string());

        match meanwhile {
            "edit" => write(worktree(&world).join("other"), "unseen"),
            "send" => _ = world.sup(&["send", "fix", "one more thing"]).ok(),
            _ => {}
        }
        world.sup(&["resume", "fix"]).ok();
        assert_eq!(world.change("fix")["reviews"], reviews, "{answer} {meanwhile}");
        assert_eq!(events(&world, "verdict-given").len(), 1);
        assert!(!path.exists());
    }
}
