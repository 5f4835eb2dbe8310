//! What is known of the responses of one agent process, and which of it the journal still lacks.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use crate::agents::{AgentEvent, Response, Stage, is_same_model};
use crate::config::{Prices, Quote};
use crate::model::*;
use crate::session::redactor::Redactor;
use crate::text;

#[derive(Default)]
pub struct UsageTotals {
    /// Sets its responses' ids apart from those of other changes.
    scope: String,
    configured_model: Option<String>,
    redactor: Redactor,

    /// The model and the stage of each response.
    responses: HashMap<String, (String, Stage)>,
    latest: Option<String>,
    /// The response that was let finish after the budget was used up.
    spared: Option<String>,
    /// The response with which the last interactive turn ended.
    closed_with: Option<String>,
    expected_model: Option<String>,
    rerouted_to: Option<String>,
    pub resets_at: Option<Timestamp>,

    /// The responses that may have grown since the journal was last told, each with its model and all of its tokens.
    unrecorded: BTreeMap<String, (String, Tokens)>,
    /// The first model to answer, if the session's line does not have its name.
    unannounced: Option<String>,
    /// The model that was expected, and the one that answered.
    fallbacks: Vec<(String, String)>,
    /// By model: what this process has had recorded, and what it gives as its totals.
    recorded: BTreeMap<String, Tokens>,
    totals: BTreeMap<String, Tokens>,
}

impl UsageTotals {
    pub fn new(change: &ChangeName, configured_model: Option<String>, redactor: Redactor) -> Self {
        Self { scope: change.to_string(), configured_model, redactor, ..Self::default() }
    }

    /// What has been noted so far was in the conversation before this process.
    pub fn begin(&mut self) {
        self.latest = None;
        self.resets_at = None;
        self.expected_model = self.configured_model.clone();
        self.recorded.clear();
    }

    pub fn note(&mut self, event: &AgentEvent) {
        match event {
            AgentEvent::Response(response) => self.note_response(response.clone()),
            AgentEvent::TokenTotal { model, tokens } => {
                let model = self.model_name(model);
                add(&mut self.totals, model, *tokens);
            }
            AgentEvent::ModelRequested(model) => self.expected_model = Some(self.model_name(model)),
            AgentEvent::ModelRerouted(model) => self.rerouted_to = Some(model.clone()),
            AgentEvent::Compacted => {
                if let Some((_, stage)) = self.latest.as_ref().and_then(|id| self.responses.get_mut(id)) {
                    *stage = Stage::Continues;
                }
            }
            AgentEvent::LimitedUntil(until) => self.resets_at = Some(*until),
            _ => {}
        }
    }

    fn note_response(&mut self, Response { id, model, tokens, stage, by_sub_agent }: Response) {
        let id = format!("{:.20}", Hash::of(format!("{} {id}", self.scope)));
        if !self.responses.contains_key(&id) {
            let named = self.rerouted_to.as_ref().or(model.as_ref()).or(self.configured_model.as_ref());
            let model = self.model_name(named.map_or("", String::as_str));
            // A sub-agent may have a model of its own.
            if !by_sub_agent {
                let expected = self.expected_model.replace(model.clone()).filter(|it| !is_same_model(it, &model));
                if self.latest.is_none() && expected.is_none() && named != self.configured_model.as_ref() {
                    self.unannounced = Some(model.clone());
                }
                self.fallbacks.extend(expected.map(|expected| (expected, model.clone())));
            }
            self.responses.insert(id.clone(), (model, stage));
            self.latest = Some(id.clone());
        }
        let Some((model, reached)) = self.responses.get_mut(&id) else { return };
        *reached = stage.max(*reached);
        let (_, largest) = self.unrecorded.entry(id).or_insert((model.clone(), tokens));
        *largest = largest.zip(tokens, u64::max);
    }

    fn model_name(&self, reported: &str) -> String {
        let is_secret = self.redactor.finds_secret_in(reported);
        if reported.is_empty() || is_secret { "unnamed".to_owned() } else { text::headline(reported, 120) }
    }

    /// Notes what only the totals hold, such as a compaction. All else must have been recorded.
    pub fn note_remainder(&mut self, session: &SessionId) {
        let sum = |by_model: &BTreeMap<_, Tokens>| by_model.values().copied().fold(Tokens::default(), Tokens::plus);
        // Totals go by the model that was asked for, and responses by the one that answered.
        let mut missing = sum(&self.totals).beyond(sum(&self.recorded));
        for (model, total) in std::mem::take(&mut self.totals) {
            let tokens = total.beyond(self.recorded.get(&model).copied().unwrap_or_default()).zip(missing, u64::min);
            missing = missing.beyond(tokens);
            self.unrecorded.insert(format!("{session} {model}"), (model, tokens));
        }
    }

    pub fn has_unrecorded(&self) -> bool {
        !self.unrecorded.is_empty()
    }

    /// The events for what `stream` has yet to count.
    pub fn unrecorded_events(&self, stream: &Stream, start: &SessionStart, prices: &Prices) -> Vec<Event> {
        let notice = |(expected, model): &(String, String)| Event::Notice {
            text: format!("{model} answered the {}, in place of {expected}", start.role),
        };
        let usage = |(response, (model, reported)): (&String, &(String, Tokens))| {
            let known = stream.responses.get(response).copied().unwrap_or_default();
            let tokens = Some(reported.beyond(known)).filter(|new| new.total() > 0)?;
            let Quote { usd, unpriced_tokens, charge } = prices.quote(model, tokens, known.plus(tokens));
            Some(Event::Used(Usage {
                session: start.session.clone(),
                response: response.clone(),
                model: model.clone(),
                tokens,
                usd,
                unpriced_tokens,
                charge,
            }))
        };
        let usages: Vec<_> = self.unrecorded.iter().filter_map(usage).collect();
        // A fallback among responses that were all counted before has been told of too.
        if usages.is_empty() {
            return usages;
        }
        let named = self.unannounced.clone().map(|model| Event::ModelNamed { role: start.role.clone(), model });
        named.into_iter().chain(self.fallbacks.iter().map(notice)).chain(usages).collect()
    }

    pub fn mark_recorded(&mut self, events: &[Event]) {
        self.unrecorded.clear();
        self.fallbacks.clear();
        self.unannounced = None;
        for event in events {
            if let Event::Used(Usage { model, tokens, .. }) = event {
                add(&mut self.recorded, model.clone(), *tokens);
            }
        }
    }

    pub fn responses(&self) -> usize {
        self.responses.len()
    }

    pub fn has_responded(&self) -> bool {
        self.latest.is_some()
    }

    /// A response that is under way is paid for already, and one that ends the turn leads to no other.
    /// So one such may finish after the budget is used up.
    pub fn may_go_on(&mut self, is_used_up: bool) -> bool {
        self.spared.take_if(|_| !is_used_up);
        let is_spared = |id: &String| {
            self.responses[id].1 != Stage::Continues && self.spared.get_or_insert_with(|| id.clone()) == id
        };
        !is_used_up || self.latest.as_ref().is_some_and(is_spared)
    }

    /// Whether a turn has ended since this last said so.
    pub fn take_end_of_turn(&mut self) -> bool {
        let last = self.latest.clone().filter(|id| self.responses[id].1 == Stage::EndsTurn);
        last.is_some() && std::mem::replace(&mut self.closed_with, last.clone()) != last
    }
}

fn add(by_model: &mut BTreeMap<String, Tokens>, model: String, tokens: Tokens) {
    let sum = by_model.entry(model).or_default();
    *sum = sum.plus(tokens);
}
