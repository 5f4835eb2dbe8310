//! The merge queue: who is checked on which tree, and whose turn it is.
//!
//! Each entry is checked on the tree that there would be if those before it went through, so all are checked at once.
//! The queue only guesses at trees. Whatever it guesses, nothing passes its front that the gate does not accept there.
//!
//! A target has one queue. A plan also puts its changes through one of its own, whose front is the top of its stack,
//! and then joins its target's as one entry, since it lands whole.

use crate::model::{ChangeName, CommitId, TreeId};

/// A commit that stands for its tree. The commit that lands will be another, with the same tree.
#[derive(Clone, Debug, PartialEq)]
pub struct Draft {
    pub commit: CommitId,
    pub tree: TreeId,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Position {
    pub onto: Draft,
    /// What the next entry stands on. That is `onto` again, if this one is not expected to go through.
    pub top: Draft,
}

#[derive(Debug, PartialEq)]
pub enum Turn {
    /// All before it have left. What it stands on is no guess, and it is decided now.
    Front,
    /// It is to be checked on this.
    Check(Draft),
    Wait,
}

/// Those that have a position come first, and each of them stands on the one before.
#[derive(Debug, Default)]
pub struct Queue {
    entries: Vec<(ChangeName, Option<Position>)>,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Gives the entry that it is behind.
    pub fn join(&mut self, name: ChangeName) -> Option<ChangeName> {
        let last = self.entries.last().map(|(name, _)| name.clone());
        self.entries.push((name, None));
        last
    }

    /// How many are before it.
    pub fn place_of(&self, name: &ChangeName) -> Option<usize> {
        self.entries.iter().position(|(other, _)| other == name)
    }

    pub fn position_of(&self, name: &ChangeName) -> Option<&Position> {
        self.entries[self.place_of(name)?].1.as_ref()
    }

    pub fn turn(&self, name: &ChangeName) -> Turn {
        match self.place_of(name) {
            Some(0) => Turn::Front,
            Some(place) => match &self.entries[place - 1..=place] {
                [(_, Some(before)), (_, None)] => Turn::Check(before.top.clone()),
                _ => Turn::Wait,
            },
            None => Turn::Wait,
        }
    }

    /// Gives the entries that are to be stacked again, so that their checks can be stopped. That includes this one, if
    /// the entry before it has moved since it was given its turn.
    pub fn place(&mut self, name: &ChangeName, position: Position) -> Vec<ChangeName> {
        if let Some(place) = self.place_of(name) {
            self.entries[place].1 = Some(position);
        }
        self.restack()
    }

    /// For an entry that fails where it stands. It keeps its place, since the fault may be that of one before it, but
    /// those behind it are checked without it.
    pub fn step_aside(&mut self, name: &ChangeName) -> Vec<ChangeName> {
        match self.position_of(name).map(|position| position.onto.clone()) {
            Some(onto) => self.place(name, Position { top: onto.clone(), onto }),
            None => Vec::new(),
        }
    }

    /// One that has not gone through must [step aside](Self::step_aside) first.
    pub fn leave(&mut self, name: &ChangeName) {
        self.entries.retain(|(other, _)| other != name);
    }

    fn restack(&mut self) -> Vec<ChangeName> {
        let holds = |pair: &[(ChangeName, Option<Position>)]| match pair {
            [(_, Some(before)), (_, Some(after))] => before.top.tree == after.onto.tree,
            _ => false,
        };
        let first_loose = 1 + self.entries.windows(2).take_while(|pair| holds(pair)).count();
        let loose = self.entries.iter_mut().skip(first_loose);
        loose.filter_map(|(name, position)| position.take().map(|_| name.clone())).collect()
    }
}
