//! The merge queue and the gate together, with its entries taking their steps in any order.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::story::{Act, Story};
use crate::gate;
use crate::model::*;
use crate::workflow::queue::{Draft, Position, Queue, Turn};

/// A tree is the letters of the changes that it has.
fn draft(tree: &str) -> Draft {
    Draft { commit: CommitId::new(tree), tree: TreeId::new(tree) }
}

struct Entry {
    name: ChangeName,
    story: Story,
    /// The tree on which its check is running.
    checking: Option<String>,
}

#[derive(Default)]
struct Simulation {
    queue: Queue,
    entries: Vec<Entry>,
    /// A tree that has all the letters of one of these fails the check.
    clashes: Vec<String>,
    target: String,
    /// Each tree that the target has had by a landing.
    landed: Vec<String>,
    checks: usize,
}

fn passes(tree: &str, clashes: &[String]) -> bool {
    !clashes.iter().any(|clash| clash.chars().all(|letter| tree.contains(letter)))
}

impl Simulation {
    fn new(names: &str, clashes: Vec<String>) -> Self {
        let mut simulation = Self { clashes, ..Self::default() };
        for name in names.chars().map(ChangeName::new) {
            let mut story = Story::new();
            story.play(&[]);
            simulation.queue.join(name.clone());
            simulation.entries.push(Entry { name, story, checking: None });
        }
        simulation
    }

    fn stop(&mut self, restacked: Vec<ChangeName>) {
        self.entries.iter_mut().filter(|it| restacked.contains(&it.name)).for_each(|it| it.checking = None);
    }

    /// The gate's answer for the entry's diff, as `tree`.
    fn is_accepted(&mut self, index: usize, tree: &str) -> bool {
        let Story { change, candidate, policy, .. } = &mut self.entries[index].story;
        candidate.diff.iter_mut().for_each(|diff| diff.tree = TreeId::new(tree));
        gate::judge(change, candidate, policy).accepted
    }

    fn leave(&mut self, index: usize, has_landed: bool) {
        let name = self.entries.remove(index).name;
        let restacked = if has_landed { Vec::new() } else { self.queue.step_aside(&name) };
        self.queue.leave(&name);
        self.stop(restacked);
    }

    /// One step of what the engine does for an entry.
    fn step(&mut self, index: usize) {
        let name = self.entries[index].name.clone();
        if let Some(tree) = self.entries[index].checking.take() {
            let act = if passes(&tree, &self.clashes) { Act::Well } else { Act::Badly };
            let story = &mut self.entries[index].story;
            for check in story.policy.checks().to_vec() {
                story.record(Event::CheckFinished(CheckResult {
                    tree: TreeId::new(&tree),
                    ..story.result(&check, act)
                }));
            }
            self.checks += 1;
            let restacked = if self.is_accepted(index, &tree) { Vec::new() } else { self.queue.step_aside(&name) };
            return self.stop(restacked);
        }
        let onto = match self.queue.turn(&name) {
            Turn::Wait => return,
            Turn::Check(onto) => onto,
            Turn::Front => draft(&self.target),
        };
        let tree = format!("{}{name}", onto.tree);
        if self.queue.position_of(&name).is_some_and(|position| position.onto == onto) {
            let has_landed = self.is_accepted(index, &tree);
            if has_landed {
                self.target.clone_from(&tree);
                self.landed.push(tree);
            }
            return self.leave(index, has_landed);
        }
        self.entries[index].checking = Some(tree.clone());
        let restacked = self.queue.place(&name, Position { onto, top: draft(&tree) });
        self.stop(restacked);
    }

    fn run(&mut self, order: &[usize]) {
        for choice in order.iter().copied().chain(0..10_000) {
            if self.entries.is_empty() {
                return assert!(self.queue.is_empty());
            }
            self.step(choice % self.entries.len());
        }
        panic!("the queue is stuck: {:?}", self.queue);
    }
}

#[test]
fn a_failure_ejects_only_its_change() {
    for (clashes, expected) in [("", "abcd"), ("b", "acd"), ("ac", "abd"), ("a ab", "bcd"), ("ab bc", "acd")] {
        let mut simulation = Simulation::new("abcd", clashes.split_whitespace().map(str::to_owned).collect());
        simulation.run(&[]);
        assert_eq!(simulation.target, expected, "{clashes}");
    }
}

#[test]
fn all_positions_are_checked_at_once() {
    let mut simulation = Simulation::new("abc", Vec::new());
    (0..3).for_each(|index| simulation.step(index));
    let trees: Vec<_> = simulation.entries.iter().map(|entry| entry.checking.as_deref()).collect();
    assert_eq!(trees, [Some("a"), Some("ab"), Some("abc")]);
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn what_lands_is_what_would_one_at_a_time(
        clashes in prop::collection::vec("[a-f]{1,2}", 0..4),
        order in prop::collection::vec(0..6usize, 0..80),
    ) {
        let mut simulation = Simulation::new("abcdef", clashes.clone());
        simulation.run(&order);
        let with = |tree: String, name| Some(format!("{tree}{name}")).filter(|it| passes(it, &clashes)).unwrap_or(tree);
        prop_assert_eq!(&simulation.target, &"abcdef".chars().fold(String::new(), with));
        prop_assert!(!clashes.is_empty() || simulation.checks == 6);
    }

    #[test]
    fn nothing_lands_unchecked_when_entries_are_cancelled_and_the_target_moves(
        clashes in prop::collection::vec("[a-fx]{1,2}", 0..4),
        rounds in prop::collection::vec((prop::collection::vec(0..6usize, 0..12), 0..8usize), 0..5),
    ) {
        let mut simulation = Simulation::new("abcdef", clashes.clone());
        for (order, upset) in rounds {
            for choice in order {
                let count = simulation.entries.len();
                (count > 0).then(|| simulation.step(choice % count));
            }
            match upset {
                index if index < simulation.entries.len() => simulation.leave(index, false),
                _ => simulation.target.push('x'),
            }
        }
        simulation.run(&[]);
        prop_assert!(simulation.landed.iter().all(|tree| passes(tree, &clashes)));
    }
}
