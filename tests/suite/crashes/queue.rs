//! `land --queue` with a change that must be ejected, killed at one of its moments and then run again.

use std::process::Stdio;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::mpsc;
use std::thread;

use rustix::process::{Pid, Signal, kill_process};

use super::points::Points;
use super::tracer::Tracer;
use super::{seeded, setting};
use crate::queue::{changes, landed};
use crate::support::*;

const COMMAND: [&str; 5] = ["land", "--queue", "a", "b", "c"];

/// Kills the supervisor at the moment with the number `fatal`, and gives how many moments there were by then.
fn trial(fatal: usize) -> usize {
    let world = changes("! { test -e a && test -e b; }", &["a", "b", "c"]);
    world.sup(&["stop"]).ok();
    let (mut points, mut count) = (Points::default(), 0);
    let client = AtomicI32::new(0);
    thread::scope(|scope| {
        let (sender, receiver) = mpsc::sync_channel(1);
        let (world, client) = (&world, &client);
        let user = scope.spawn(move || {
            sender.send(Tracer::of_this_thread()).unwrap();
            let mut child = world.supervisor(&COMMAND).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
            client.store(child.id() as i32, Ordering::Relaxed);
            child.wait().unwrap();
        });
        let tracer = receiver.recv().unwrap();
        let kill = |pid: i32| Pid::from_raw(pid).map(|pid| kill_process(pid, Signal::KILL));
        while !user.is_finished() {
            let Some(call) = tracer.next() else { continue };
            let is_moment = count < fatal && points.moment(&call, &world.dir).is_some();
            count += usize::from(is_moment);
            if is_moment && count == fatal {
                // The client goes first, or it might start another daemon.
                kill(client.load(Ordering::Relaxed));
                points.daemon.take().map(kill);
            }
            tracer.let_go(call);
        }
        // It cannot go on untraced.
        points.daemon.take().map(kill);
    });
    wait_for("the supervisor to be gone", || world.status()["supervisor"].is_null());
    world.sup(&COMMAND).exits(1);
    assert_eq!(landed(&world), "a c", "after a kill at moment {fatal}");
    assert_eq!(world.shell("git fsck --no-dangling 2>&1; find .git -name '*.lock' ! -name daemon.lock"), "");
    world.sup(&["log", "--verify"]).ok();
    count
}

#[test]
fn a_queue_lands_the_same_changes_whenever_it_is_killed() {
    let mut moments: Vec<_> = (1..=trial(usize::MAX)).collect();
    let all = moments.len();
    moments.sort_by_cached_key(|moment| seeded(moment));
    moments.truncate(3 * setting("KILLS", 2));
    side_by_side(moments.chunks(moments.len().div_ceil(setting("JOBS", 1))), |share| {
        share.iter().for_each(|moment| _ = trial(*moment));
    });
    println!("Kill: {} of {all} moments of a merge queue", moments.len());
}
