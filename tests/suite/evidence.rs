//! Remembered results of checks: when they stand in for a run, and when they must not.

use crate::runs::{GOOD, events};
use crate::support::clis::write_script;
use crate::support::*;

/// Makes the change `name`, always with the same diff, and verifies it.
fn verify_the_same_edit(world: &World, name: &str) -> Done {
    world.shell_in(&world.new_change(name, &[]), GOOD);
    world.sup(&["verify", name])
}

fn checks_run(world: &World) -> usize {
    events(world, "check-remembered").len()
}

#[test]
fn a_result_is_remembered_until_a_program_or_a_setting_of_the_sandbox_changes() {
    let mut world = World::new();
    let tool = world.dir.join("tools/tool");
    write_script(&tool, "true");
    world.put_first_on_path(tool.parent().unwrap());
    world.policy("", "tool");
    verify_the_same_edit(&world, "first").ok();
    verify_the_same_edit(&world, "second").ok();
    assert_eq!(checks_run(&world), 1);

    world.amend_config("sandbox.hosts = ['example.invalid']");
    verify_the_same_edit(&world, "third").ok();
    assert_eq!(checks_run(&world), 2);

    write_script(&tool, "false");
    verify_the_same_edit(&world, "fourth").exits(1).says("check-failed");
    world.sup(&["verify", "first", "--again"]).exits(1).says("check-failed");
}

#[test]
fn a_remembered_result_that_has_been_edited_is_not_used_and_breaks_the_chain() {
    let world = World::new();
    world.policy("", "false");
    verify_the_same_edit(&world, "first").exits(1);
    world.sup(&["stop"]).ok();
    let journal = rusqlite::Connection::open(world.repo.join(".git/supervisor/journal.db")).unwrap();
    let forgery = "UPDATE events SET record = json_set(record, '$.result.failure', NULL) WHERE stream = '+checks'";
    // The change's result, and the target's.
    assert_eq!(journal.execute(forgery, []).unwrap(), 2);
    verify_the_same_edit(&world, "second").exits(1).says("check-failed");
    world.sup(&["log", "--verify"]).exits(1).says("does not match its hash");
}

#[test]
fn checks_at_the_same_time_keep_their_own_logs() {
    let (world, nap) = (World::new(), Nap::new());
    let checks = format!(
        "[[checks]]\nname = 'slow'\nrun = 'echo own words; {nap}; true'\n\
         [[checks]]\nname = 'other'\nrun = 'echo foreign words; false'\n"
    );
    world.commit(&[("supervisor.toml", &checks)]);
    world.edited_change(GOOD);
    std::thread::scope(|scope| {
        scope.spawn(|| world.sup(&["verify", "fix"]).ok());
        nap.wait_until_asleep();
        world.sup(&["waive", "fix", "other"]).ok();
        nap.wake();
    });
    let slow = events(&world, "check-finished").into_iter().find(|it| it["name"] == "slow").unwrap();
    assert_eq!(world.shell(&format!("grep words .git/supervisor/blobs/{}", slow["log"])), "own words");
}
