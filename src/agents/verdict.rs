//! A reviewer's answer.

use serde::Deserialize;

use crate::model::{FindingId, Objection, Severity};

#[derive(Debug, PartialEq)]
pub struct Answer {
    pub objections: Vec<Objection>,
    pub resolved: Vec<FindingId>,
    pub accepts_changed_tests: bool,
}

#[derive(Deserialize)]
struct Given {
    verdict: Word,
    findings: Option<Vec<Objection>>,
    resolved: Option<Vec<FindingId>>,
    accepts_changed_tests: Option<bool>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Word {
    Pass,
    Fail,
}

/// The answer, or what is wrong with it.
pub fn parse(answer: &str) -> Result<Answer, String> {
    let given: Given = super::answers::parse(answer)?;
    let objections = given.findings.unwrap_or_default();
    match (given.verdict, objections.iter().any(|objection| objection.severity == Severity::Blocking)) {
        (Word::Pass, true) => Err("`pass` came with a blocking finding".to_owned()),
        (Word::Fail, false) => Err("`fail` came without a blocking finding".to_owned()),
        _ if objections.iter().any(|it| it.summary.trim().is_empty()) => Err("a finding had no summary".to_owned()),
        _ => Ok(Answer {
            objections,
            resolved: given.resolved.unwrap_or_default(),
            accepts_changed_tests: given.accepts_changed_tests == Some(true),
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn optional_parts_may_be_left_out_or_null() {
        assert_eq!(
            parse(r#"{"verdict": "pass"}"#),
            Ok(Answer { objections: vec![], resolved: vec![], accepts_changed_tests: false })
        );
        let answer =
            r#"{"verdict":"fail","findings":[{"severity":"blocking","summary":"x","path":null}],"resolved":["F1"]}"#;
        assert_eq!(parse(answer).unwrap().resolved, [FindingId::new("F1")]);
    }

    #[test]
    fn anything_doubtful_is_malformed() {
        for answer in [
            "",
            "pass",
            r#"["pass", [], []]"#,
            r#"{"verdict": "approve"}"#,
            r#"{"verdict": "pass"} and more"#,
            r#"{"verdict": "fail", "verdict": "pass"}"#,
            r#"{"verdict": "fail"}"#,
            r#"{"verdict": "fail", "findings": [{"severity": "note", "summary": "x"}]}"#,
            r#"{"verdict": "pass", "findings": [{"severity": "blocking", "summary": "x"}]}"#,
            r#"{"verdict": "pass", "findings": [{"severity": "critical", "summary": "x"}]}"#,
            r#"{"verdict": "fail", "findings": [{"severity": "blocking", "summary": " "}]}"#,
        ] {
            assert!(parse(answer).is_err(), "{answer}");
        }
    }
}
