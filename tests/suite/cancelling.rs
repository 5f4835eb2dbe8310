//! What has been called off does not happen, and what waits says what for.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use crate::runs::{CHECK, GOOD, events};
use crate::support::clis::write_script;
use crate::support::*;

/// Starts a command, and returns once it has said that it waits for `what`.
fn waiting(world: &World, args: &[&str], what: &str) -> Child {
    let mut command = world.supervisor(args).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(command.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains(&format!("waiting for {what}"))), "{args:?}");
    command
}

fn interrupt(mut command: Child) {
    command.kill().unwrap();
    command.wait().unwrap();
}

/// Its change `fix` is accepted, and the first request for a signature sleeps.
fn world_with_a_stuck_signer(nap: &Nap) -> World {
    let world = World::new();
    world.verified_change();
    write_script(world.home.join("signer"), &format!("mkdir ~/asked && {nap}; exec ssh-keygen \"$@\""));
    world.shell(
        "ssh-keygen -qt ed25519 -N '' -f ~/key; git config gpg.format ssh; git config user.signingKey ~/key
         git config gpg.ssh.program ~/signer; git config commit.gpgSign true",
    );
    world
}

#[test]
fn a_landing_that_waits_for_its_signature_can_be_called_off() {
    side_by_side(["cancel", "Ctrl-C"], |way| {
        let nap = Nap::new();
        let world = world_with_a_stuck_signer(&nap);
        let mut landing = waiting(&world, &["land", "fix"], "your signature");
        nap.wait_until_asleep();
        if way == "cancel" {
            world.sup(&["cancel", "fix"]).ok();
            assert_eq!(landing.wait().unwrap().code(), Some(2));
        } else {
            interrupt(landing);
        }
        wait_for("the signer to be ended", || !nap.is_sleeping());
        world.sup(&["verify", "fix"]).ok();
        assert_eq!(world.shell("git show main:value; cat value"), "old\nold");
        world.sup(&["land", "fix"]).ok();
    });
}

#[test]
fn a_stuck_signer_holds_up_no_other_landing() {
    let nap = Nap::new();
    let world = world_with_a_stuck_signer(&nap);
    let landing = waiting(&world, &["land", "fix"], "your signature");
    nap.wait_until_asleep();
    world.shell_in(&world.new_change("next", &[]), &format!("{GOOD}; touch next"));
    world.sup(&["verify", "next"]).ok();
    world.sup(&["land", "next"]).ok();
    interrupt(landing);
}

#[test]
fn a_command_in_line_behind_a_check_does_not_run_once_it_is_called_off() {
    let commands = [&["change", "rm", "fix", "--force"][..], &["change", "sync", "fix"], &["verify", "fix", "--again"]];
    side_by_side(commands.into_iter().flat_map(|args| [(args, "cancel"), (args, "Ctrl-C")]), |(args, way)| {
        let (world, nap) = (World::new(), Nap::new());
        world.policy("", &format!("{nap}; {CHECK}"));
        let worktree = world.edited_change(GOOD);
        world.commit(&[("later", "")]);
        let mut first =
            world.supervisor(&["verify", "fix"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        nap.wait_until_asleep();
        let mut queued = waiting(&world, args, "the check tests of fix");
        if way == "cancel" {
            world.sup(&["cancel", "fix"]).ok();
            assert_eq!(queued.wait().unwrap().code(), Some(2));
        } else {
            interrupt(queued);
            nap.wake();
        }
        first.wait().unwrap();
        world.sup(&["stop"]).ok();
        assert_eq!(world.shell_in(&worktree, "test ! -e later; cat value"), "good");
        assert_eq!(events(&world, "check-started").len(), 1);
    });
}
