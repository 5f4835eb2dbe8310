//! `land --queue`: several changes through their targets' merge queues, in the user's order.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::engine::claimed::ClaimedChange;
use crate::engine::queues::Ticket;
use crate::engine::steps::series::ClaimedSeries;
use crate::engine::steps::threads::at_once;
use crate::engine::{Caller, Engine, LandOptions, LandReport};
use crate::model::*;
use crate::{Problem, Result, refuse, workflow};

const MOST_CHANGES: usize = 500;

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum QueueOutcome {
    Decided {
        #[serde(flatten)]
        report: Box<LandReport>,
        /// It did not land, and its builder is at work on that.
        is_ejected: bool,
    },
    Failed {
        change: ChangeName,
        error: Problem,
    },
}

impl Engine {
    pub fn land_in_queue(
        self: &Arc<Self>,
        caller: &Caller,
        names: &[String],
        options: &LandOptions,
    ) -> Result<Vec<QueueOutcome>> {
        if names.len() > MOST_CHANGES {
            refuse!("the queue takes at most {MOST_CHANGES} changes from one command", "Give it the rest afterwards.");
        }
        let mut in_order: Vec<ChangeName> = Vec::new();
        for name in names {
            let (_, located) = self.store.lock().journal().locate(name)?;
            if !in_order.contains(&located) {
                in_order.push(located);
            }
        }
        // All are claimed first, so that a mistake in the command starts nothing. They are claimed in the order of
        // their names, so that two commands cannot wait for each other.
        let mut claims: Vec<ClaimedChange> = Vec::new();
        for name in BTreeSet::from_iter(&in_order) {
            let claimed = self.claim_whole(caller, name.as_str(), "land --queue", options.message.as_deref())?;
            let change = claimed.change()?;
            if change.landed().is_none() && change.publishing.publication.is_some() {
                refuse!(
                    "{name} is published, so it is merged on its remote",
                    "Use `supervisor publish {name} --merge`."
                );
            }
            claims.push(claimed);
        }
        claims.sort_by_key(|claimed| in_order.iter().position(|name| *name == claimed.name));
        let entries = claims.into_iter().map(|claimed| (claimed.enter_queue(caller), claimed));
        let outcomes = at_once(entries.collect::<Vec<_>>(), |(ticket, claimed)| {
            let change = claimed.name.clone();
            let outcome = ticket.and_then(|ticket| claimed.pass_queue(caller, ticket, options));
            Ok(outcome.unwrap_or_else(|error| QueueOutcome::Failed { change, error: caller.project.blame_disk(error) }))
        });
        outcomes.into_iter().collect()
    }
}

impl ClaimedChange {
    /// Nothing for one that has landed, as when the command is run again after a crash.
    fn enter_queue(&self, caller: &Caller) -> Result<Option<Ticket>> {
        if self.change()?.landed().is_some() {
            return Ok(None);
        }
        self.return_to_local_target()?;
        self.check_siblings(false)?;
        let series = ClaimedSeries::of(self, caller)?;
        for part in series.parts() {
            part.record(Event::VerifyStarted)?;
        }
        series.survey_and_keep()?;
        self.join_targets_queue().map(Some)
    }

    fn pass_queue(self, caller: &Caller, ticket: Option<Ticket>, options: &LandOptions) -> Result<QueueOutcome> {
        let decided = |report, is_ejected| QueueOutcome::Decided { report: Box::new(report), is_ejected };
        let Some(ticket) = ticket else {
            return Ok(decided(self.report_as_it_stands(Vec::new())?, false));
        };
        let (caller, _listener) = caller.part()?;
        let report = self.land_through_queue(&caller, ticket, options, None)?;
        if report.landing.is_some() {
            return Ok(decided(report, false));
        }
        self.check_siblings(false)?;
        let change = self.change()?;
        let is_to_mend =
            |reason: &Reason| matches!(reason.code, Code::CheckFailed | Code::Conflict | Code::OpenFinding);
        let has_builder = !change.spec.kind.is_by_hand() && change.phase != Phase::Halted(Halt::Cancelled);
        let can_go_on = has_builder
            && (change.spec.kind == ChangeKind::Lead
                || workflow::has_attempts_left(&change, &self.survey()?.config.policy));
        if !can_go_on || !report.decision.reasons.iter().any(is_to_mend) {
            self.record(Event::Judged { reasons: report.decision.reasons.clone() })?;
            return Ok(decided(report, false));
        }
        self.record(Event::Resumed)?;
        if change.spec.kind != ChangeKind::Lead {
            self.eject()?;
        }
        self.drive_in_background().map(|()| decided(report, true))
    }
}
