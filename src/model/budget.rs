//! What a run may spend, and how much of it is gone.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::*;

/// An amount that can be a budget.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
pub struct Usd(f64);

impl Usd {
    pub const DEFAULT_BUDGET: Self = Self(20.0);
    const RULE: &str = "a budget is a number of US dollars above zero, like 5 or 2.50";

    pub fn get(self) -> f64 {
        self.0
    }
}

impl TryFrom<f64> for Usd {
    type Error = &'static str;

    fn try_from(usd: f64) -> Result<Self, Self::Error> {
        if usd > 0.0 && usd <= 1e9 { Ok(Self(usd)) } else { Err(Self::RULE) }
    }
}

impl std::str::FromStr for Usd {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.trim_start_matches('$').parse::<f64>().map_err(|_| Self::RULE)?.try_into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Budget {
    pub usd: Usd,
    /// Whether what a subscription covers counts too, at its API equivalent.
    pub counts_subscriptions: bool,
}

impl Budget {
    /// The one that the user `named` for a run, or else the usual one.
    pub fn of(named: Option<Usd>, limits: &Limits) -> Self {
        Self { usd: named.unwrap_or(limits.budget), counts_subscriptions: named.is_some() }
    }

    pub fn counts(&self, is_subscription: bool) -> bool {
        self.counts_subscriptions || !is_subscription
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BudgetUse {
    pub usd: f64,
    pub used_usd: f64,
}

impl BudgetUse {
    pub fn left(&self) -> f64 {
        add_usd(self.usd, -self.used_usd)
    }
}

/// The runs that draw on one budget: a run alone, or the siblings of a comparison.
pub struct SharedBudget<'a> {
    /// The one that asks. It is among `all`.
    pub own: &'a Stream,
    pub all: Vec<&'a Stream>,
}

impl SharedBudget<'_> {
    pub fn budget(&self) -> Option<Budget> {
        self.own.run.as_ref().map(|run| run.budget)
    }

    pub fn used(&self) -> Option<BudgetUse> {
        let used_usd = self.all.iter().filter_map(|run| run.budget_use()).map(|it| it.used_usd).reduce(add_usd)?;
        Some(BudgetUse { usd: self.budget()?.usd.get(), used_usd })
    }

    pub fn sessions(&self) -> impl Iterator<Item = &Session> {
        self.all.iter().flat_map(|run| run.sessions())
    }

    pub fn dearest_response(&self) -> f64 {
        self.all.iter().map(|run| run.dearest_response).fold(0.0, f64::max)
    }
}

impl Stream {
    /// Nothing until the run has had a session that its budget applies to.
    pub fn budget_use(&self) -> Option<BudgetUse> {
        let budget = self.run.as_ref()?.budget;
        let counts = |session: &&Session| {
            let reports = session.start.agent_kind.always_reports_usage() || !session.spending.lines.is_empty();
            reports && budget.counts(session.start.is_subscription)
        };
        let used_usd = self.sessions().filter(counts).map(|session| session.spending.charged).reduce(add_usd)?;
        Some(BudgetUse { usd: budget.usd.get(), used_usd })
    }
}
