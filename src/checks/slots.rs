//! Deciding which of a repository's checks runs next, and where.

use std::sync::{Arc, Mutex};

use super::job::CheckRun;
use crate::model::Hash;
use crate::os::{Monitor, Stop, lock};
use crate::{Problem, Result};

/// The least goes first, and of equals the one that has waited longest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Priority {
    /// How many changes are to be decided before this one, as in a merge queue.
    pub position: usize,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    #[default]
    Check,
    Trial,
    /// Of new tests, or on mutants.
    Repeat,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Place {
    Here,
    /// By its name.
    Executor(String),
}

/// What a job waits for.
pub(super) struct Demand {
    /// No two jobs with the same run at once.
    pub work: Hash,
    pub exclusive: Option<String>,
    pub priority: Priority,
    /// Where it may run, best first, each with how many jobs that takes at once.
    pub places: Vec<(Place, usize)>,
}

#[derive(Default)]
pub struct CheckSlots(Mutex<Queue>);

pub(super) enum Turn<T> {
    Ours(T),
    /// Another has done the same work meanwhile.
    Shared(Arc<CheckRun>),
}

/// Dropping it frees it.
pub(super) struct Slot<'a> {
    slots: &'a CheckSlots,
    arrival: u64,
    answer: Arc<Monitor<Option<Answer>>>,
    place: Place,
}

enum Answer {
    Run(Place),
    Shared(Arc<CheckRun>),
}

/// In the order in which they are served.
#[derive(Default)]
struct Queue {
    jobs: Vec<Job>,
    arrivals: u64,
}

struct Job {
    demand: Demand,
    arrival: u64,
    place: Option<Place>,
    /// From its first slot on, it keeps its work and its exclusive resource, even while it waits for another.
    has_begun: bool,
    needs_whole_place: bool,
    has_had_company: bool,
    /// Each has its own, so that a free slot wakes one thread of hundreds.
    answer: Arc<Monitor<Option<Answer>>>,
}

impl Demand {
    fn clashes_with(&self, other: &Self) -> bool {
        self.work == other.work || (self.exclusive.is_some() && self.exclusive == other.exclusive)
    }
}

impl Job {
    fn tell(&self, answer: Answer) {
        *self.answer.lock() = Some(answer);
        self.answer.notify();
    }

    fn may_run_at(&self, place: &Place) -> bool {
        self.demand.places.iter().any(|(own, _)| own == place)
    }
}

impl Queue {
    fn add(&mut self, demand: Demand) -> (u64, Arc<Monitor<Option<Answer>>>) {
        self.arrivals += 1;
        let arrival = self.arrivals;
        let answer = Arc::new(Monitor::new(None));
        let position = self.jobs.partition_point(|job| job.demand.priority <= demand.priority);
        let job = Job {
            demand,
            arrival,
            place: None,
            has_begun: false,
            needs_whole_place: false,
            has_had_company: false,
            answer: answer.clone(),
        };
        self.jobs.insert(position, job);
        self.serve();
        (arrival, answer)
    }

    fn job(&mut self, arrival: u64) -> Option<&mut Job> {
        self.jobs.iter_mut().find(|job| job.arrival == arrival)
    }

    /// Takes a job's slot from it, and has it wait for another on the terms that `amend` sets.
    fn requeue(&mut self, arrival: u64, amend: impl FnOnce(&mut Job)) {
        if let Some(job) = self.job(arrival) {
            job.place = None;
            job.has_had_company = false;
            amend(job);
        }
        self.serve();
    }

    fn remove(&mut self, arrival: u64) {
        self.jobs.retain(|job| job.arrival != arrival);
        self.serve();
    }

    fn move_here_if_free(&mut self, arrival: u64) -> bool {
        let Some(index) = self.jobs.iter().position(|job| job.arrival == arrival) else { return false };
        let job = &self.jobs[index];
        if !job.demand.places.iter().any(|(place, limit)| *place == Place::Here && self.has_room(job, place, *limit)) {
            return false;
        }
        self.jobs[index].has_had_company = false;
        self.start(index, Place::Here);
        self.serve();
        true
    }

    fn has_room(&self, job: &Job, place: &Place, limit: usize) -> bool {
        let running = self.jobs.iter().filter(|other| other.place.as_ref() == Some(place)).count();
        // One that needs the whole place would never get it if others kept starting there.
        let is_reserved = || self.jobs.iter().any(|other| other.needs_whole_place && other.may_run_at(place));
        if job.needs_whole_place { running == 0 } else { running < limit && !is_reserved() }
    }

    fn serve(&mut self) {
        // Most of those who wait want the same, and the places only get fuller.
        let mut full = Vec::new();
        for index in 0..self.jobs.len() {
            let job = &self.jobs[index];
            if job.place.is_some() {
                continue;
            }
            let mut free = None;
            for wanted @ (place, limit) in &job.demand.places {
                if full.contains(wanted) && !job.needs_whole_place {
                    continue;
                }
                if self.has_room(job, place, *limit) {
                    free = Some(place.clone());
                    break;
                }
                full.push(wanted.clone());
            }
            let clashes = |other: &Job| other.has_begun && other.demand.clashes_with(&job.demand);
            if let Some(place) = free.filter(|_| job.has_begun || !self.jobs.iter().any(clashes)) {
                self.start(index, place.clone());
                self.jobs[index].tell(Answer::Run(place));
            }
        }
    }

    fn start(&mut self, index: usize, place: Place) {
        self.jobs[index].has_begun = true;
        self.jobs[index].place = Some(place.clone());
        let mut neighbours: Vec<_> = self.jobs.iter_mut().filter(|job| job.place.as_ref() == Some(&place)).collect();
        if neighbours.len() > 1 {
            neighbours.iter_mut().for_each(|job| job.has_had_company = true);
        }
    }
}

impl CheckSlots {
    /// Waits until one of the places has room, and nothing runs that clashes.
    pub(super) fn take(&self, demand: Demand, stop: &Stop) -> Result<Turn<Slot<'_>>> {
        let (arrival, answer) = lock(&self.0).add(demand);
        let mut slot = Slot { slots: self, arrival, answer, place: Place::Here };
        Ok(slot.wait(stop)?.map_or(Turn::Ours(slot), Turn::Shared))
    }
}

impl Slot<'_> {
    /// Gives the run, if another has done the work instead.
    fn wait(&mut self, stop: &Stop) -> Result<Option<Arc<CheckRun>>> {
        let mut answer = self.answer.lock();
        loop {
            match answer.take() {
                Some(Answer::Run(place)) => {
                    self.place = place;
                    return Ok(None);
                }
                Some(Answer::Shared(run)) => return Ok(Some(run)),
                None if stop.is_requested() => return Err(Problem::stopped("the check")),
                None => answer = self.answer.wait_or_stop(answer, stop),
            }
        }
    }

    pub fn place(&self) -> &Place {
        &self.place
    }

    pub fn has_other_places(&self) -> bool {
        lock(&self.slots.0).job(self.arrival).is_some_and(|job| job.demand.places.len() > 1)
    }

    /// Gives up its place for good, and waits for a slot in another.
    pub fn move_elsewhere(&mut self, stop: &Stop) -> Result<()> {
        lock(&self.slots.0).requeue(self.arrival, |job| job.demand.places.retain(|(place, _)| *place != self.place));
        self.wait(stop).map(drop)
    }

    /// Exchanges it for one on this machine, if the job may run here and one is free. Says whether it has.
    pub fn move_here_if_free(&mut self) -> bool {
        let has_moved = lock(&self.slots.0).move_here_if_free(self.arrival);
        if has_moved {
            self.place = Place::Here;
        }
        has_moved
    }

    /// Whether another job has run in the same place since this one got its slot.
    pub fn has_had_company(&self) -> bool {
        lock(&self.slots.0).job(self.arrival).is_some_and(|job| job.has_had_company)
    }

    /// Waits until no other job runs in its place. None starts there until this is dropped.
    pub fn wait_until_alone(&mut self, stop: &Stop) -> Result<()> {
        lock(&self.slots.0).requeue(self.arrival, |job| {
            job.needs_whole_place = true;
            job.demand.places.retain(|(place, _)| *place == self.place);
        });
        self.wait(stop).map(drop)
    }

    /// Frees the slot, and gives `run` to all who wait to do the same work.
    pub fn share(self, run: &CheckRun) {
        let mut queue = lock(&self.slots.0);
        let Some(work) = queue.job(self.arrival).map(|job| job.demand.work.clone()) else { return };
        let mut shared = None;
        for job in queue.jobs.extract_if(.., |job| !job.has_begun && job.demand.work == work) {
            job.tell(Answer::Shared(shared.get_or_insert_with(|| Arc::new(run.clone())).clone()));
        }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        lock(&self.slots.0).remove(self.arrival);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn demand(work: &str, limit: usize) -> Demand {
        Demand {
            work: Hash::new(work),
            exclusive: None,
            priority: Priority::default(),
            places: vec![(Place::Here, limit)],
        }
    }

    fn running(queue: &Queue) -> String {
        queue.jobs.iter().filter(|job| job.place.is_some()).map(|job| job.demand.work.as_str()).collect()
    }

    #[test]
    fn slots_go_by_position_then_purpose_then_arrival() {
        let mut queue = Queue::default();
        queue.add(demand("-", 1));
        for (work, position, purpose) in [
            ("f", 1, Purpose::Trial),
            ("c", 0, Purpose::Repeat),
            ("d", 1, Purpose::Check),
            ("b", 0, Purpose::Trial),
            ("e", 1, Purpose::Check),
            ("a", 0, Purpose::Check),
        ] {
            queue.add(Demand { priority: Priority { position, purpose }, ..demand(work, 1) });
        }
        let mut order = String::new();
        while let Some(arrival) = queue.jobs.iter().find(|job| job.place.is_some()).map(|job| job.arrival) {
            order += &running(&queue);
            queue.remove(arrival);
        }
        assert_eq!(order, "-abcdef");
    }

    #[test]
    fn a_job_that_clashes_keeps_no_other_waiting() {
        let mut queue = Queue::default();
        let with_database = |work| Demand { exclusive: Some("db".to_owned()), ..demand(work, 3) };
        for demand in [with_database("a"), with_database("b"), demand("a", 3), demand("c", 3)] {
            queue.add(demand);
        }
        assert_eq!(running(&queue), "ac");
        queue.remove(1);
        assert_eq!(running(&queue), "bac");
    }

    #[test]
    fn an_executor_takes_what_this_machine_has_no_room_for() {
        let mut queue = Queue::default();
        let far = Place::Executor("far".to_owned());
        let anywhere = |work| Demand { places: vec![(Place::Here, 1), (far.clone(), 1)], ..demand(work, 1) };
        for demand in [anywhere("a"), anywhere("b"), anywhere("c")] {
            queue.add(demand);
        }
        let places = |queue: &Queue| Vec::from_iter(queue.jobs.iter().map(|job| job.place.clone()));
        assert_eq!(places(&queue), [Some(Place::Here), Some(far.clone()), None]);
        assert!(!queue.move_here_if_free(2));
        queue.remove(3);
        queue.remove(1);
        assert!(queue.move_here_if_free(2));
        assert_eq!(places(&queue), [Some(Place::Here)]);
    }

    #[test]
    fn jobs_that_need_the_whole_machine_have_it_in_turn() {
        let mut queue = Queue::default();
        for work in ["a", "b", "c", "d"] {
            queue.add(demand(work, 3));
        }
        assert!(queue.jobs[..3].iter().all(|job| job.has_had_company));
        for arrival in [1, 2] {
            queue.requeue(arrival, |job| job.needs_whole_place = true);
        }
        assert_eq!(running(&queue), "c");
        for (ended, next) in [(3, "a"), (1, "b"), (2, "d")] {
            queue.remove(ended);
            assert_eq!(running(&queue), next);
            assert!(queue.jobs.iter().all(|job| !job.has_had_company));
        }
    }
}
