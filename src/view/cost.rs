//! Cost in words, and summed in the ways that `cost` lists it.

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;

use crate::model::{Bill, BudgetUse, Cost, CostLine};
use crate::text::{self, counted, dollars};

/// All that is known of a cost, and all that is not.
pub fn in_words(cost: &Cost) -> String {
    let Cost { tokens, priced_usd, api_equivalent_usd, unpriced_tokens, unknown_sessions } = *cost;
    let mut parts = Vec::new();
    if priced_usd > api_equivalent_usd || (api_equivalent_usd == 0.0 && tokens.total() > unpriced_tokens) {
        parts.push(dollars(priced_usd - api_equivalent_usd));
    }
    parts.extend((api_equivalent_usd > 0.0).then(|| format!("{} API equivalent", dollars(api_equivalent_usd))));
    parts.extend((unpriced_tokens > 0).then(|| format!("{} unpriced tokens", grouped(unpriced_tokens))));
    match unknown_sessions {
        0 if parts.is_empty() => parts.push("nothing".to_owned()),
        0 => {}
        _ if parts.is_empty() => parts.push("unknown".to_owned()),
        count => parts.push(format!("{} of unknown cost", counted(count, "session"))),
    }
    parts.join(" + ")
}

/// For where there is little room: `~` marks an API equivalent, and `?` what has no price or was not reported.
pub fn in_short(cost: &Cost) -> Option<String> {
    let about = if cost.api_equivalent_usd > 0.0 { "~" } else { "" };
    let more = if cost.unpriced_tokens > 0 || cost.unknown_sessions > 0 { "+?" } else { "" };
    match cost.tokens.total() {
        0 => None,
        all if all == cost.unpriced_tokens => Some("$?".to_owned()),
        _ => Some(format!("{about}{}{more}", dollars(cost.priced_usd))),
    }
}

/// One sentence for a run.
pub fn of_run(cost: &Cost, budget: Option<&BudgetUse>) -> String {
    let tokens = Some(cost.tokens.total()).filter(|all| *all > cost.unpriced_tokens);
    let tokens = tokens.map(|all| format!(" ({} tokens)", grouped(all))).unwrap_or_default();
    let budget = budget.map(|it| format!("; {} of the budget of {} is used", dollars(it.used_usd), dollars(it.usd)));
    format!("Cost: {}{tokens}{}.", in_words(cost), budget.unwrap_or_default())
}

pub fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum By {
    Run,
    Change,
    Role,
    Model,
    Day,
    Session,
}

#[derive(Default, Serialize)]
pub struct Group {
    /// Absent for no run, or for no reported model.
    pub name: Option<String>,
    pub cost_usd: Option<f64>,
    #[serde(flatten)]
    pub cost: Cost,
    pub configured_models: BTreeSet<String>,
    pub reported_models: BTreeSet<String>,
}

impl Group {
    fn add(&mut self, bill: &Bill, line: &CostLine) {
        self.cost = self.cost.plus(line.cost);
        self.cost_usd = self.cost.usd();
        self.configured_models.extend(bill.configured_model.as_deref().map(text::inline));
        self.reported_models.extend(line.model.as_deref().map(text::inline));
    }
}

fn lines(bills: &[Bill]) -> impl Iterator<Item = (&Bill, &CostLine)> {
    bills.iter().flat_map(|bill| bill.lines.iter().map(move |line| (bill, line)))
}

pub fn total(bills: &[Bill]) -> Group {
    let mut total = Group::default();
    for (bill, line) in lines(bills) {
        total.add(bill, line);
    }
    total
}

/// In the order in which they first cost something.
pub fn groups(bills: &[Bill], by: By) -> Vec<Group> {
    let mut groups = Vec::new();
    let mut places = HashMap::new();
    for (bill, line) in lines(bills) {
        let name = match by {
            By::Run => bill.run.as_ref().map(ToString::to_string),
            By::Change => Some(bill.change.to_string()),
            By::Role => Some(text::inline(bill.role.as_str())),
            By::Model => line.model.as_deref().map(text::inline),
            By::Day => Some(line.day.to_string()),
            By::Session => Some(bill.session.to_string()),
        };
        let place = *places.entry(name.clone()).or_insert_with(|| {
            groups.push(Group { name, ..Group::default() });
            groups.len() - 1
        });
        groups[place].add(bill, line);
    }
    groups
}
