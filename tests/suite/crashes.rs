//! A run of several changes lands once and whole, whenever its supervisor is killed, its disk fills or its power fails.
//!
//! These take a seeded sample of the moments. scripts/prove-recovery.sh takes them all.

mod damage;
mod disks;
mod points;
mod queue;
mod salvage;
mod scenario;
mod tracer;
mod trial;

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

pub use disks::with_own_mounts;
use supervisor::model::Hash;
use trial::{Blow, Schedule, Trial, lock};

use crate::support::*;

/// `SUPERVISOR_TEST_NAME`, or else `usual`.
fn setting(name: &str, usual: usize) -> usize {
    std::env::var(format!("SUPERVISOR_TEST_{name}")).map_or(usual, |value| value.parse().unwrap())
}

fn seeded(subject: impl std::fmt::Display) -> u32 {
    u32::from_str_radix(&Hash::of(format!("{} {subject}", setting("SEED", 1))).as_str()[..8], 16).unwrap()
}

/// Runs trials until one of them meets no blow, and gives the moments of all the blows and the number of trials.
fn exhaust(blow: Blow, schedule: &Mutex<Schedule>) -> (Vec<String>, usize) {
    let tally = Mutex::new((Vec::new(), 0));
    side_by_side(0..setting("JOBS", 1), |_| {
        loop {
            let struck = Trial::run(blow, schedule).struck.clone();
            let (all, trials) = &mut *lock(&tally);
            all.extend(struck.clone());
            *trials += 1;
            let at_commits = all.iter().filter(|name| name.contains("journal's")).count();
            println!("{blow:?}: {trials} runs have landed after {} blows, {at_commits} at a commit", all.len());
            let is_over = match &*lock(schedule) {
                Schedule::At(points) => points.is_empty() || struck.is_empty(),
                Schedule::After(delays) => delays.is_empty(),
            };
            if is_over {
                break;
            }
        }
    });
    tally.into_inner().unwrap()
}

/// Strikes at `most` of the points that follow the end of each program.
fn strike_at_points(blow: Blow, most: usize) {
    let known = Trial::run(blow, &Mutex::new(Schedule::At(BTreeSet::new()))).seen.clone();
    let mut shuffled: Vec<_> = known.iter().collect();
    let stretch = |name: &String| name.split(" + ").next().unwrap().to_owned();
    shuffled.sort_by_cached_key(|name| (stretch(name), seeded(format_args!("{blow:?} {name}"))));
    let stretches = shuffled.chunk_by(|a, b| stretch(a) == stretch(b));
    let chosen: BTreeSet<_> = stretches.flat_map(|points| points.iter().take(most)).map(|it| it.to_string()).collect();

    let schedule = Mutex::new(Schedule::At(chosen.clone()));
    let (struck, trials) = exhaust(blow, &schedule);
    let missed: Vec<_> = chosen.iter().filter(|name| !struck.contains(name)).collect();
    let at_commits = |names: Vec<&String>| names.iter().filter(|name| name.contains("journal's")).count();
    println!(
        "{blow:?}: {} of {} points ({} of {} at a commit of the journal), in {trials} runs. Not met again: {missed:#?}",
        struck.len(),
        known.len(),
        at_commits(struck.iter().collect()),
        at_commits(known.iter().collect()),
    );
    assert!(missed.len() * 5 <= chosen.len());
}

#[test]
fn a_run_survives_a_kill_before_and_after_each_record_and_within_each_side_effect() {
    strike_at_points(Blow::Kill, setting("KILLS", 2));
}

#[test]
fn a_run_survives_kills_at_random_moments() {
    let count = setting("MOMENTS", 10) as u32;
    // So that even a few are spread over the whole run.
    let commits = |number| seeded(number) % (16 + 200 / count);
    let delays: Vec<_> =
        (0..count).map(|it| (commits(it), Duration::from_micros((seeded(it + count) % 100_000).into()))).collect();
    let (struck, trials) = exhaust(Blow::Kill, &Mutex::new(Schedule::After(delays.clone())));
    println!("Kill: {} random moments, in {trials} runs", struck.len());
    assert_eq!(struck.len(), delays.len());
}

#[test]
fn a_run_survives_a_full_disk_and_a_power_cut_at_each_of_those_points() {
    with_own_mounts(|| {
        // Only root can mount a real file system, so the power is cut only on request.
        let blows = [(Blow::FullDisk, setting("FILLS", 1)), (Blow::PowerCut, setting("CUTS", 0))];
        blows.into_iter().filter(|(_, most)| *most > 0).for_each(|(blow, most)| strike_at_points(blow, most));
    });
}
