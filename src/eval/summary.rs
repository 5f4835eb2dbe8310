//! What the cases come to, for each configuration and for each pair of them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::Serialize;

use super::bundle::LIMITS;
use super::statistics::{Rate, sign_test};
use super::{Bundle, Case, Manifest, Outcome};
use crate::model::{BudgetUse, Cost, add_usd};
use crate::request::Variant;

/// The chance of any false alarm among all the pairs of one eval.
const ALPHA: f64 = 0.05;

#[derive(Serialize)]
pub struct Summary {
    pub bundle: PathBuf,
    pub configurations: Vec<Standings>,
    pub comparisons: Vec<Pairing>,
    pub cost_usd: Option<f64>,
    pub cost: Cost,
    pub budget: BudgetUse,
    pub cases: Vec<Case>,
}

#[derive(Serialize)]
pub struct Standings {
    pub configuration: Variant,
    pub passed: usize,
    pub failed: usize,
    pub errors: usize,
    pub pending: usize,
    pub pass_rate: Option<Rate>,
    /// By the gate, of those that have a score.
    pub accepted: usize,
    /// Accepted, and failed by the hidden tests.
    pub false_accepts: usize,
    pub false_accept_rate: Option<Rate>,
    /// Not accepted, and passed by them.
    pub false_refusals: usize,
    pub seconds: f64,
    pub cost_usd: Option<f64>,
    pub cost: Cost,
    pub reported_models: BTreeSet<String>,
    /// The settings that were not the same in all of its cases.
    pub unsteady: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct Pairing {
    pub a: Variant,
    pub b: Variant,
    /// Those on which both have a score.
    pub tasks: usize,
    pub a_better: usize,
    pub b_better: usize,
    pub p: f64,
    /// What `p` must be below.
    pub threshold: f64,
    pub significant: bool,
    /// The settings that differ, on the task where most do.
    pub differences: BTreeSet<String>,
    /// More than one does, so no difference in the scores can be put down to any one.
    pub confounded: bool,
}

impl Summary {
    pub(super) fn of(bundle: &Bundle, manifest: &Manifest, cases: Vec<Case>) -> Self {
        let own = |variant: &Variant| cases.iter().filter(|it| it.configuration == *variant).collect();
        let sides: Vec<Side> = manifest.lineup.variants.iter().map(|variant| (variant, own(variant))).collect();
        let pairs: Vec<_> =
            sides.iter().enumerate().flat_map(|(at, a)| sides[at + 1..].iter().map(move |b| (a, b))).collect();
        let cost: Cost = cases.iter().map(|case| case.cost).sum();
        let used_usd = cases.iter().map(|case| case.charged_usd).fold(0.0, add_usd);
        Self {
            bundle: bundle.dir.clone(),
            configurations: sides.iter().map(Standings::of).collect(),
            comparisons: pairs.iter().map(|(a, b)| Pairing::of(a, b, ALPHA / pairs.len() as f64)).collect(),
            cost_usd: cost.usd(),
            cost,
            budget: BudgetUse { usd: manifest.budget.usd.get(), used_usd },
            cases,
        }
    }
}

type Side<'a> = (&'a Variant, Vec<&'a Case>);

/// For each task, the share of its cases for which `test` says yes, of those for which it says anything.
fn shares<'a>(cases: &[&'a Case], test: fn(&Case) -> Option<bool>) -> BTreeMap<&'a str, f64> {
    let mut counts: BTreeMap<_, (f64, f64)> = BTreeMap::new();
    for (case, is_so) in cases.iter().filter_map(|case| Some((case, test(case)?))) {
        let (yes, all) = counts.entry(case.task.as_str()).or_default();
        *yes += f64::from(is_so);
        *all += 1.0;
    }
    counts.into_iter().map(|(task, (yes, all))| (task, yes / all)).collect()
}

fn has_passed(case: &Case) -> Option<bool> {
    case.outcome.score()
}

fn is_false_accept(case: &Case) -> Option<bool> {
    has_passed(case).filter(|_| case.accepted == Some(true)).map(|has_passed| !has_passed)
}

impl Standings {
    fn of((variant, cases): &Side) -> Self {
        let count = |test: fn(&Case) -> bool| cases.iter().filter(|case| test(case)).count();
        let rate = |test| Rate::of(&shares(cases, test).into_values().collect::<Vec<_>>());
        let cost: Cost = cases.iter().map(|case| case.cost).sum();
        let mut first = BTreeMap::new();
        let settings = cases.iter().flat_map(|case| &case.settings).filter(|(name, _)| *name != LIMITS);
        let unsteady = settings.filter(|(name, value)| first.entry(*name).or_insert(*value) != value);
        Self {
            configuration: (*variant).clone(),
            passed: count(|it| has_passed(it) == Some(true)),
            failed: count(|it| has_passed(it) == Some(false)),
            errors: count(|it| matches!(it.outcome, Outcome::Error(_))),
            pending: count(|it| it.outcome == Outcome::Pending),
            pass_rate: rate(has_passed),
            accepted: count(|it| is_false_accept(it).is_some()),
            false_accepts: count(|it| is_false_accept(it) == Some(true)),
            false_accept_rate: rate(is_false_accept),
            false_refusals: count(|it| it.accepted == Some(false) && it.outcome == Outcome::Passed),
            seconds: cases.iter().map(|case| case.seconds).sum(),
            cost_usd: cost.usd(),
            cost,
            reported_models: cases.iter().flat_map(|case| case.reported_models.clone()).collect(),
            unsteady: unsteady.map(|(name, _)| name.clone()).collect(),
        }
    }
}

impl Pairing {
    fn of((a, of_a): &Side, (b, of_b): &Side, threshold: f64) -> Self {
        let left = shares(of_a, has_passed);
        let right = shares(of_b, has_passed);
        let leads: Vec<_> = left.iter().filter_map(|(task, share)| Some(share - right.get(task)?)).collect();
        let [a_better, b_better] = [1.0, -1.0].map(|sign| leads.iter().filter(|lead| **lead * sign > 0.0).count());
        // Both sides have the same tasks and runs, in the same order.
        let twins = of_a.iter().zip(of_b).filter(|(a, b)| !a.settings.is_empty() && !b.settings.is_empty());
        let differences = twins.map(|(a, b)| {
            let names = a.settings.keys().chain(b.settings.keys());
            names.filter(|name| a.settings.get(*name) != b.settings.get(*name)).cloned().collect::<BTreeSet<_>>()
        });
        let differences = differences.rev().max_by_key(BTreeSet::len).unwrap_or_default();
        let p = sign_test(a_better, b_better);
        Self {
            a: (*a).clone(),
            b: (*b).clone(),
            tasks: leads.len(),
            a_better,
            b_better,
            p,
            threshold,
            significant: p < threshold,
            confounded: differences.len() > 1,
            differences,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cases(tasks: usize, runs: usize, outcome: &Outcome) -> Vec<Case> {
        let case = |at| Case { task: format!("{}", at % tasks), outcome: outcome.clone(), ..Case::default() };
        (0..tasks * runs).map(case).collect()
    }

    #[test]
    fn only_more_tasks_make_a_difference_significant_and_an_error_is_no_loss() {
        let variant = Variant::default();
        let failed = Outcome::Failed(String::new());
        for (tasks, runs, other, is_significant) in [
            (6, 1, &failed, true),
            (5, 1, &failed, false),
            (2, 13, &failed, false),
            (9, 1, &Outcome::Error("".into()), false),
        ] {
            let good = cases(tasks, runs, &Outcome::Passed);
            let bad = cases(tasks, runs, other);
            let a = (&variant, good.iter().collect());
            let b = (&variant, bad.iter().collect());
            assert_eq!(Pairing::of(&a, &b, ALPHA).significant, is_significant, "{tasks} tasks, {runs} runs");
            assert_eq!(Standings::of(&a).pass_rate, Rate::of(&vec![1.0; tasks]));
        }
    }
}
