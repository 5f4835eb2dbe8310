//! Running a job's tests on each of its mutants, in one checkout, so that only the fault is built anew.

use std::collections::HashSet;
use std::time::{Duration, Instant, SystemTime};

use super::counting::Counter;
use super::job::{CheckJob, Fate, Rounds, Tests};
use super::runner::CheckRunner;
use super::shell::Shell;
use crate::Result;
use crate::model::{Check, CommitId, TreeId};
use crate::mutants::Mutant;
use crate::runners::{Selection, Status, TestList};
use crate::sandbox::{Exit, Reach, SandboxDirs};

/// A run that takes this much longer than twice the sound one is taken to hang, which is to notice the fault.
const PATIENCE: Duration = Duration::from_secs(2);

impl CheckRunner<'_> {
    /// Nothing is remembered. With an empty `selection`, the whole check runs on each.
    pub fn fates(
        &self,
        onto: &CommitId,
        tree: &TreeId,
        check: &Check,
        selection: Selection,
        mutants: Vec<Mutant>,
        within: Duration,
    ) -> Result<Vec<Fate>> {
        let tests = if selection.tests.is_empty() { Tests::All } else { Tests::Only(selection) };
        let rounds = Rounds { within, ..Rounds::ONCE };
        let job = CheckJob { tests, rounds, mutants, ..CheckJob::new(tree.clone(), onto.clone(), check.clone()) };
        match self.executors.places_for(&job)? {
            nowhere if nowhere.is_empty() => Ok(Vec::new()),
            places => Ok(self.run_once(&job, places)?.fates),
        }
    }
}

struct Round {
    exit: Exit,
    tests: Option<TestList>,
    duration: Duration,
}

/// `started` is when the job's time began to run.
pub fn run(
    shell: &mut Shell,
    dirs: &SandboxDirs,
    job: &CheckJob,
    script: &str,
    reach: Reach,
    started: Instant,
) -> Result<Vec<Fate>> {
    let time_left = || job.rounds.within.saturating_sub(started.elapsed());
    let files = shell.sandbox.inside(dirs, SandboxDirs::FILES);
    let mut plain = CheckJob { mutants: Vec::new(), rounds: Rounds::ONCE, ..job.clone() };
    let mut round = |preparation: &str, timeout: Duration| -> Result<Round> {
        plain.check.timeout = timeout;
        let mut counter = Counter::new(&plain, dirs);
        let began = Instant::now();
        let exit = counter.run(shell, &format!("{preparation}{script}"), reach)?;
        Ok(Round { exit, tests: counter.rounds.pop(), duration: began.elapsed() })
    };

    let mut fates = vec![Fate::Untried; job.mutants.len()];
    let sound = round("", time_left())?;
    let has_passing_tests = sound.tests.as_ref().map(|tests| tests.counts().passed > 0);
    if !matches!(sound.exit, Exit::Code(_)) || !has_passing_tests.unwrap_or(sound.exit == Exit::Code(0)) {
        return Ok(fates);
    }
    let longest = 2 * sound.duration + PATIENCE;
    let mut quickest = sound.duration;
    let mut unheld = HashSet::new();
    let mut previous: Option<&Mutant> = None;
    for (position, mutant) in job.mutants.iter().enumerate() {
        if unheld.contains(&(&mutant.path, mutant.line)) {
            continue;
        }
        // The first run may have built everything, so the others can be much quicker.
        if time_left() < if previous.is_some() { quickest } else { quickest / 4 } {
            break;
        }
        // Each is dated later than the last, since Python's cache goes by whole seconds.
        let time = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
            + 2 * position as u64
            + 2;
        let mut preparation = String::new();
        let undoing =
            previous.replace(mutant).map(|earlier| ("original", &earlier.path, earlier.original().to_owned()));
        for (name, path, content) in undoing.into_iter().chain([("mutant", &mutant.path, mutant.mutated())]) {
            dirs.write(SandboxDirs::FILES, name, content)?;
            let from = files.join(name).to_string_lossy().into_owned();
            let [from, to] = [shlex::try_quote(&from)?, shlex::try_quote(path)?];
            preparation += &format!("cat {from} >./{to} && touch -d @{time} ./{to} || exit\n");
        }
        let timeout = longest.min(time_left());
        let broken = round(&preparation, timeout)?;
        fates[position] = match broken.exit {
            Exit::Code(_) => fate(&sound, &broken),
            Exit::TimedOut(_) if timeout == longest => Fate::Noticed,
            _ => break,
        };
        if fates[position] == Fate::Unnoticed {
            unheld.insert((&mutant.path, mutant.line));
        }
        if fates[position] != Fate::Untried {
            quickest = quickest.min(broken.duration);
        }
    }
    Ok(fates)
}

/// By the tests where they are known, since a part of a suite can fail for other reasons, such as its coverage.
fn fate(sound: &Round, broken: &Round) -> Fate {
    let Some(before) = &sound.tests else {
        return if broken.exit == Exit::Code(0) { Fate::Unnoticed } else { Fate::Noticed };
    };
    match broken.tests.as_ref().filter(|tests| tests.counts().total() > 0) {
        None => Fate::Untried,
        Some(after) if before.with(Status::Passed).all(|test| after.status(test) == Some(Status::Passed)) => {
            Fate::Unnoticed
        }
        Some(_) => Fate::Noticed,
    }
}
