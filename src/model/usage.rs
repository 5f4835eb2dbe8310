//! Tokens and what they cost: of one response, of a session, and of anything larger.

use std::iter::Sum;

use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::*;

/// No token is of two kinds, so `input` leaves out the cached ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    /// For five minutes, or for as long as a provider with only one kind keeps it.
    pub cache_write: u64,
    pub cache_write_1h: u64,
}

impl Tokens {
    pub fn by_kind(self) -> [u64; 5] {
        [self.input, self.output, self.cache_read, self.cache_write, self.cache_write_1h]
    }

    /// Combines each kind with the same kind of `other`.
    pub fn zip(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        let [input, output, cache_read, cache_write, cache_write_1h] =
            std::array::from_fn(|kind| combine(self.by_kind()[kind], other.by_kind()[kind]));
        Self { input, output, cache_read, cache_write, cache_write_1h }
    }

    pub fn plus(self, other: Self) -> Self {
        self.zip(other, u64::saturating_add)
    }

    pub fn beyond(self, other: Self) -> Self {
        self.zip(other, u64::saturating_sub)
    }

    pub fn total(self) -> u64 {
        self.by_kind().into_iter().fold(0, u64::saturating_add)
    }
}

/// What a response added to the tokens that were already known of it, at the prices of that moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    pub session: SessionId,
    pub response: String,
    /// As the agent reported it.
    pub model: String,
    pub tokens: Tokens,
    /// For the tokens that have a price.
    pub usd: f64,
    pub unpriced_tokens: u64,
    /// What a budget counts: `usd`, and the unpriced tokens at the highest known rate.
    pub charge: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub tokens: Tokens,
    pub priced_usd: f64,
    /// The part of `priced_usd` that a subscription covered.
    pub api_equivalent_usd: f64,
    pub unpriced_tokens: u64,
    /// Sessions whose agent reported no usage.
    pub unknown_sessions: usize,
}

impl Cost {
    /// What its tokens cost, if it has any and each has a price.
    pub fn usd(&self) -> Option<f64> {
        (self.tokens.total() > 0 && self.unpriced_tokens == 0).then_some(self.priced_usd)
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            tokens: self.tokens.plus(other.tokens),
            priced_usd: add_usd(self.priced_usd, other.priced_usd),
            api_equivalent_usd: add_usd(self.api_equivalent_usd, other.api_equivalent_usd),
            unpriced_tokens: self.unpriced_tokens.saturating_add(other.unpriced_tokens),
            unknown_sessions: self.unknown_sessions + other.unknown_sessions,
        }
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), Self::plus)
    }
}

/// To a billionth of a dollar, so that sums carry no binary noise and a budget can be met exactly.
pub fn add_usd(one: f64, other: f64) -> f64 {
    ((one + other) * 1e9).round() / 1e9
}

/// What one session cost on one model on one day.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CostLine {
    /// Absent when the agent reported nothing.
    pub model: Option<String>,
    /// In UTC.
    pub day: Date,
    pub cost: Cost,
}

/// A session's usage so far.
#[derive(Clone, Debug, Default)]
pub struct Spending {
    pub began: Date,
    pub lines: Vec<CostLine>,
    pub charged: f64,
}

/// What `cost` lists. It is stored beside the events, and outlasts its change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bill {
    pub session: SessionId,
    pub run: Option<StreamId>,
    pub change: ChangeName,
    pub role: RoleName,
    pub configured_model: Option<String>,
    pub lines: Vec<CostLine>,
}

impl Session {
    pub(super) fn spend(&mut self, usage: &Usage, day: Date) {
        let Usage { tokens, usd, unpriced_tokens, charge, .. } = *usage;
        let api_equivalent_usd = if self.start.is_subscription { usd } else { 0.0 };
        let cost = Cost { tokens, priced_usd: usd, api_equivalent_usd, unpriced_tokens, unknown_sessions: 0 };
        let Spending { lines, charged, .. } = &mut self.spending;
        *charged = add_usd(*charged, charge);
        match lines.iter_mut().find(|line| line.model.as_ref() == Some(&usage.model) && line.day == day) {
            Some(line) => line.cost = line.cost.plus(cost),
            None => lines.push(CostLine { model: Some(usage.model.clone()), day, cost: cost.plus(Cost::default()) }),
        }
    }

    /// A CLI that never got an answer has cost nothing. One that finished did get some, but those of a turn that
    /// the user typed may have come before its session began, and be counted with the one before.
    fn is_of_unknown_cost(&self) -> bool {
        self.spending.lines.is_empty()
            && (!self.start.agent_kind.always_reports_usage()
                || (self.ended(How::Finished) && self.start.prompt.is_some()))
    }

    pub fn cost(&self) -> Cost {
        let known: Cost = self.spending.lines.iter().map(|line| line.cost).sum();
        Cost { unknown_sessions: self.is_of_unknown_cost().into(), ..known }
    }

    pub fn cost_lines(&self) -> Vec<CostLine> {
        match self.is_of_unknown_cost() {
            true => vec![CostLine { model: None, day: self.spending.began, cost: self.cost() }],
            false => self.spending.lines.clone(),
        }
    }
}

impl Stream {
    pub fn sessions(&self) -> impl Iterator<Item = &Session> {
        self.changes.iter().flat_map(|change| &change.sessions)
    }

    pub fn bill(&self, change: &Change, id: &SessionId) -> Option<Bill> {
        let session = change.sessions.iter().rfind(|session| session.start.session == *id)?;
        Some(Bill {
            session: id.clone(),
            run: self.run.as_ref().map(|_| self.id.clone()),
            change: change.name().clone(),
            role: session.start.role.clone(),
            configured_model: session.start.model.clone(),
            lines: session.cost_lines(),
        })
    }
}
