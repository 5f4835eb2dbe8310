//! A reviewer's answer. Neither CLI can be relied on to validate it, so we do.

use serde::Deserialize;
use serde_json::json;

use crate::model::{FindingId, Objection, Severity};

const LARGEST: usize = 128 << 10;

#[derive(Debug, PartialEq)]
pub struct Answer {
    pub objections: Vec<Objection>,
    pub resolved: Vec<FindingId>,
}

#[derive(Deserialize)]
struct Given {
    verdict: Word,
    findings: Option<Vec<Objection>>,
    resolved: Option<Vec<FindingId>>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Word {
    Pass,
    Fail,
}

/// The answer, or what is wrong with it.
pub fn parse(answer: &str) -> Result<Answer, String> {
    if !answer.trim_start().starts_with('{') || answer.len() > LARGEST {
        return Err("its answer was not a JSON object of at most 128 KiB".to_owned());
    }
    let given: Given = serde_json::from_str(answer).map_err(|error| error.to_string())?;
    let objections = given.findings.unwrap_or_default();
    match (given.verdict, objections.iter().any(|objection| objection.severity == Severity::Blocking)) {
        (Word::Pass, true) => Err("`pass` came with a blocking finding".to_owned()),
        (Word::Fail, false) => Err("`fail` came without a blocking finding".to_owned()),
        _ if objections.iter().any(|it| it.summary.trim().is_empty()) => Err("a finding had no summary".to_owned()),
        _ => Ok(Answer { objections, resolved: given.resolved.unwrap_or_default() }),
    }
}

/// The answer's JSON Schema. OpenAI's `strict` mode wants every field required, with null for those left out.
pub fn schema(strict: bool) -> String {
    let object = |properties: serde_json::Value, required: &[&str]| {
        let all: Vec<_> = properties.as_object().into_iter().flat_map(|it| it.keys().map(String::as_str)).collect();
        let required = if strict { &all } else { required };
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
    };
    let finding = json!({
        "severity": {"type": "string", "enum": ["blocking", "note"]},
        "summary": {"type": "string", "description": "What goes wrong, on what input, and what should happen"},
        "path": {"type": ["string", "null"], "description": "From the root of the repository"},
        "line": {"type": ["integer", "null"]},
    });
    let answer = json!({
        "findings": {"type": "array", "items": object(finding, &["severity", "summary"])},
        "resolved": {"type": "array", "items": {"type": "string"}, "description": "Open findings that no longer hold"},
        "verdict": {"type": "string", "enum": ["pass", "fail"]},
    });
    object(answer, &["verdict"]).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn optional_parts_may_be_left_out_or_null() {
        assert_eq!(parse(r#"{"verdict": "pass"}"#), Ok(Answer { objections: vec![], resolved: vec![] }));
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
