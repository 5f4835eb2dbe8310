//! Checks that share this machine.

use crate::support::*;

#[test]
fn a_check_that_times_out_beside_another_is_run_again_alone() {
    let (world, hog, slowed) = (World::new(), Nap::new(), Nap::new());
    let shown = world.dir.join("shown");
    write(shown.join("busy"), "");
    world.user_config(&format!("gate.reviewers = []\nsandbox.read = [{shown:?}]"));
    let quick = format!("name = 'quick'\ntimeout = '2s'\nrun = 'if test -e a -a -e {shown:?}/busy; then {slowed}; fi'");
    let heavy = format!("name = 'heavy'\nrun = 'if test -e b; then {hog}; fi; true'");
    world.commit(&[("supervisor.toml", &format!("[[checks]]\n{quick}\n[[checks]]\n{heavy}"))]);
    for name in ["a", "b"] {
        write(world.new_change(name, &[]).join(name), "");
    }
    std::thread::scope(|scope| {
        scope.spawn(|| world.sup(&["verify", "b"]).ok());
        hog.wait_until_asleep();
        scope.spawn(|| world.sup(&["verify", "a"]).ok());
        slowed.wait_until_asleep();
        wait_for("the time to run out", || !slowed.is_sleeping());
        std::fs::remove_file(shown.join("busy")).unwrap();
        hog.wake();
    });
    let gate = world.sup(&["gate-check", "a", "--json"]).ok().json();
    assert_eq!(gate["checks"][0]["standing"], "passed");
    world.sup(&["export", "--blobs"]).ok().says("so it was run again alone");
}
