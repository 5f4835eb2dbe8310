//! Reports in JSON: the lines that our own hooks write, and Jest's form, which Vitest has too.

use serde::Deserialize;

use super::list::{Draft, Status, Test, TestId};

/// A line that is cut short, as when its runner is killed, is passed over.
pub fn read_lines(report: &str, draft: &mut Draft) {
    for Test { id, status, output } in report.lines().filter_map(|line| serde_json::from_str(line).ok()) {
        draft.add(TestId { copy: 0, ..id }, status, &output);
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JestReport {
    test_results: Vec<JestFile>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JestFile {
    name: String,
    status: String,
    message: Option<String>,
    assertion_results: Vec<JestTest>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JestTest {
    ancestor_titles: Vec<String>,
    title: String,
    status: String,
    failure_messages: Option<Vec<String>>,
}

pub fn read_jest(report: &str, draft: &mut Draft) -> Option<()> {
    let report: JestReport = serde_json::from_str(report).ok()?;
    for file in report.test_results {
        // It could not be loaded, or a hook failed.
        if file.status == "failed" && file.assertion_results.iter().all(|test| test.status != "failed") {
            draft.add(TestId::new("", &file.name, ""), Status::Failed, &file.message.unwrap_or_default());
        }
        for test in file.assertion_results {
            let status = match test.status.as_str() {
                "passed" => Status::Passed,
                "failed" => Status::Failed,
                _ => Status::Skipped,
            };
            let mut id = TestId::new(&test.ancestor_titles.join("::"), &test.title, "");
            id.nest_in(&file.name);
            draft.add(id, status, &test.failure_messages.unwrap_or_default().join("\n"));
        }
    }
    Some(())
}
