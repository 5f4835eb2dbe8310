//! What a repository may ask for, and gets only with the user's consent.

use super::Config;
use crate::model::{Check, CheckNetwork, Usd};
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

pub(super) fn network_request(check: &Check) -> Option<String> {
    let Check { name, run, network, .. } = check;
    (*network == CheckNetwork::Host).then(|| format!("this machine's network, for the check {name} (`{run}`)"))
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

    /// A check is never run with less than it asks for, since that failure would be remembered.
    pub fn check_consent(&self, check: &Check) -> Result<()> {
        match network_request(check).filter(|request| self.consent.missing().any(|it| it == request)) {
            Some(request) => refuse!(
                "this repository asks for {request}",
                "That lets a change's code reach your local services. If you agree, run `supervisor trust`."
            ),
            None => Ok(()),
        }
    }
}
