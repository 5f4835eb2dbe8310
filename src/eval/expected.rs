//! The tests that a SWE-bench instance names, and finding them in a log.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Expected {
    pub fail_to_pass: Vec<String>,
    pub pass_to_pass: Vec<String>,
}

impl Expected {
    /// The tests that the summary of `pytest -rA` does not show as they must be.
    pub fn missed(&self, log: &str) -> Vec<&str> {
        let mut passed = BTreeMap::new();
        for (status, rest) in log.lines().filter_map(|line| line.split_once(' ')) {
            let is_pass = matches!(status, "PASSED" | "XFAIL");
            if is_pass || matches!(status, "FAILED" | "ERROR") {
                // SWE-bench cuts a name at its first space. A test that passes may still fail in its teardown.
                let names = [rest.split(" - ").next(), rest.split(' ').next()].into_iter().flatten();
                for name in names {
                    *passed.entry(name).or_insert(true) &= is_pass;
                }
            }
        }
        let names = self.fail_to_pass.iter().chain(&self.pass_to_pass).map(String::as_str);
        names.filter(|name| passed.get(name) != Some(&true)).collect()
    }
}
