//! What a repository may ask for, and gets only with the user's consent.

use std::collections::BTreeSet;

use super::Config;
use crate::model::{Check, CheckNetwork, Service, Usd};
use crate::{Result, refuse};

pub const INCLUDE_FILE: &str = ".worktreeinclude";

/// Requests are known by their words, so that one that is changed needs consent anew.
#[derive(Clone, Default)]
pub struct Consent {
    pub given: Vec<String>,
    pub asked: Vec<String>,
}

impl Consent {
    /// Notes the request, and says whether the user has agreed to it.
    pub fn ask(&mut self, request: String) -> bool {
        let is_given = self.given.contains(&request);
        self.asked.push(request);
        is_given
    }

    pub fn missing(&self) -> impl Iterator<Item = &String> {
        self.asked.iter().filter(|request| !self.given.contains(request))
    }
}

pub(super) fn requests(check: &Check) -> impl Iterator<Item = String> {
    let Check { name, run, network, connect, .. } = check;
    let network =
        (*network == CheckNetwork::Host).then(|| format!("this machine's network, for the check {name} (`{run}`)"));
    network.into_iter().chain(connect.iter().map(service_request))
}

fn service_request(service: &Service) -> String {
    let warning =
        ", with which they can start containers, and so read and write all that its daemon can: often everything";
    format!("{service}, for checks and builders{}", if service.runs_containers() { warning } else { "" })
}

pub(super) fn budget_request(usd: Usd) -> String {
    format!("a budget of {} for each run", crate::text::dollars(usd.get()))
}

impl Config {
    /// Takes on the patterns of a `.worktreeinclude`, if the user has agreed to them.
    pub fn include(&mut self, file: &str) {
        let patterns: Vec<_> = file.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#')).collect();
        let request = format!("copies of the ignored files that {INCLUDE_FILE} names ({})", patterns.join(", "));
        if !patterns.is_empty() && self.consent.ask(request) {
            self.policy.included = patterns.into_iter().map(str::to_owned).collect();
        }
    }

    /// What a builder may connect to, so that it can run the checks itself.
    pub fn services(&self) -> Vec<Service> {
        let asked: BTreeSet<_> = self.policy.checks().iter().flat_map(|check| &check.connect).collect();
        let is_agreed = |service: &&Service| self.consent.missing().all(|it| *it != service_request(service));
        asked.into_iter().filter(is_agreed).cloned().collect()
    }

    /// A check is never run with less than it asks for, since that failure would be remembered.
    pub fn check_consent(&self, check: &Check) -> Result<()> {
        match requests(check).find(|request| self.consent.missing().any(|it| it == request)) {
            Some(request) => refuse!(
                "this repository asks for {request}",
                "That lets a change's code reach your local services. If you agree, run `supervisor trust`."
            ),
            None => Ok(()),
        }
    }
}
