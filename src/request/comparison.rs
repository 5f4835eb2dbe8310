//! Sibling runs: one starting point and one budget, with other players in each.

use super::run::ChangeRequest;
use super::variant::Variant;
use crate::model::*;
use crate::project::Project;
use crate::{Result, refuse, text};

/// A letter tells each from the others, and tells a reviewer nothing of who built it.
const LETTERS: &str = "abcdefghijklmnopqrstuvwxyz";

/// Configurations, and how often each is to run.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Lineup {
    pub variants: Vec<Variant>,
    pub runs: usize,
}

impl Lineup {
    pub fn new(mut variants: Vec<Variant>, runs: usize) -> Result<Self> {
        if variants.is_empty() {
            variants.push(Variant::default());
        }
        if let Some((_, twice)) = variants.iter().enumerate().find(|(at, it)| variants[..*at].contains(it)) {
            refuse!("--agents has `{twice}` twice", "To repeat a configuration, use --runs.");
        }
        let most = LETTERS.len();
        if !(1..=most).contains(&variants.len().saturating_mul(runs)) {
            refuse!("a task can have from 1 to {most} runs", "Change --runs, or name fewer configurations.");
        }
        Ok(Self { variants, runs })
    }

    /// Each run's configuration, and which of its runs that is, from 1. All have a first before any has a second.
    pub fn entries(&self) -> impl Iterator<Item = (&Variant, usize)> {
        (1..=self.runs).flat_map(|run| self.variants.iter().map(move |variant| (variant, run)))
    }
}

impl ChangeRequest {
    /// One order for each entry of `lineup`, as `vary` makes it of a copy of this one. Several become siblings.
    pub fn into_siblings(
        self,
        project: &Project,
        lineup: &Lineup,
        vary: impl Fn(Self, &Variant) -> Result<Self>,
    ) -> Result<Vec<Self>> {
        let mut orders =
            lineup.entries().map(|(variant, _)| vary(self.clone(), variant)).collect::<Result<Vec<_>>>()?;
        if orders.len() == 1 {
            return Ok(orders);
        }
        let journal = project.journal()?;
        let letters = LETTERS[..orders.len()].chars();
        let name = |stem: &str, letter: char| ChangeName::new(format!("{stem}-{letter}"));
        let is_free = |stem: &str| letters.clone().all(|it| matches!(journal.stream_of(&name(stem, it)), Ok(None)));
        let of_fork = self.inheritance.as_ref().map(|it| it.free_name(|_| true));
        let wanted = self.name.or(of_fork).unwrap_or(ChangeName::for_task(&self.task));
        let stem = text::first_free(&format!("{wanted:.56}"), is_free);
        for ((order, (variant, _)), letter) in orders.iter_mut().zip(lineup.entries()).zip(letters) {
            order.name = Some(name(&stem, letter));
            let Some(run) = &mut order.run else { continue };
            run.name.clone_from(&order.name);
            run.sibling = Some(Sibling { eldest: None, variant: variant.to_string() });
        }
        Ok(orders)
    }

    /// The id is known only once the first of them has been opened.
    pub fn younger_than(mut self, eldest: Option<&StreamId>) -> Self {
        for it in self.run.iter_mut().flat_map(|run| &mut run.sibling) {
            it.eldest = eldest.cloned();
        }
        self
    }

    /// Who is to review it.
    pub fn judges(&self) -> Vec<Role> {
        self.run.iter().flat_map(|run| &run.roles).filter(|role| role.kind == RoleKind::Judge).cloned().collect()
    }

    /// Whether it is one change from the start, with no planner to decide that later.
    pub fn writes_at_once(&self) -> bool {
        let writes = |run: &Run, name| run.role(name).is_some_and(|role| role.kind == RoleKind::Writer);
        self.run.iter().any(|run| run.routes[&run.route].iter().any(|name| writes(run, name)))
    }

    /// For a run that draws on a budget which is kept elsewhere.
    pub fn with_budget(mut self, budget: Budget) -> Self {
        if let Some(run) = &mut self.run {
            run.budget = budget;
        }
        self
    }
}
