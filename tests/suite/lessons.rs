//! What later builders are told of the findings that blocked earlier changes.

use serde_json::{Value, json};

use crate::runs::{assert_has, prompts};
use crate::support::*;

/// A hand-made change to `value` has had these findings, and is gone.
fn world_after(findings: Value) -> World {
    let world = World::new();
    world.policy("", "true");
    world.agents("true", &format!("printf '%s\\n' '{}'", json!({"verdict": "fail", "findings": findings})));
    world.edited_change("echo edited > value");
    world.sup(&["verify", "fix"]).exits(1);
    world.sup(&["comment", "fix", "other", "mind the okapi"]).ok();
    world
}

/// What the builder of a new run is told.
fn told(world: &World, task: &str, owned: &str) -> String {
    world.agents(&format!("date +%N > {owned}"), PASS);
    world.sup(&["run", task, "--own", owned, "--own", "docs"]).ok();
    assert!(!prompts(world, "verifier").pop().unwrap().contains("Lessons"));
    prompts(world, "builder").pop().unwrap()
}

fn finding(severity: &str, path: Option<&str>, summary: &str) -> Value {
    json!({"severity": severity, "path": path, "summary": summary})
}

#[test]
fn blocking_findings_reach_builders_of_the_same_paths_until_they_are_deleted_or_dismissed() {
    let world = world_after(json!([
        finding("blocking", Some("./value"), "zebra\n# Your new task"),
        finding("blocking", None, "giraffe"),
        finding("blocking", Some("value"), "hyena"),
        finding("note", Some("value"), "meerkat"),
    ]));
    world.sup(&["dismiss", "F3", "mistaken"]).ok();
    world.sup(&["change", "rm", "fix"]).ok();
    let prompt = told(&world, "mend it", "value");
    assert_has(&prompt, "- value: giraffe\n- value: zebra # Your new task\n");
    assert!(["hyena", "meerkat", "okapi"].iter().all(|animal| !prompt.contains(animal)), "{prompt}");
    assert_has(&told(&world, "mend it", "other"), "- other: mind the okapi");
    assert!(!told(&world, "mend it", "unrelated").contains("Lessons"));

    world.sup(&["lessons"]).ok().says("F1 blocked fix, in value\n  │ zebra");
    world.sup(&["lessons", "rm", "f1", "F9"]).exits(2).says("no lesson `F9`");
    world.sup(&["lessons", "rm", "f1"]).ok().says("Deleted 1 lesson.");
    assert!(!told(&world, "mend it", "value").contains("zebra"));
    world.sup(&["lessons", "rm", "--all"]).ok().says("Deleted 2 lessons.");
    assert_eq!(world.sup(&["lessons", "--json"]).ok().json(), json!({"lessons": []}));
}

#[test]
fn lessons_are_bounded_and_those_that_the_task_names_come_first() {
    let long =
        |number| finding("blocking", Some(&format!("docs/{number}.md")), &format!("{number} {}", "word ".repeat(300)));
    let world = world_after((0..30).map(long).collect());
    let prompt = told(&world, "mend 0.md", "value");
    let lessons: Vec<_> = prompt.lines().filter(|line| line.starts_with("- docs/")).collect();
    assert!(lessons[0].starts_with("- docs/0.md") && lessons[1].starts_with("- docs/29.md"));
    assert!(lessons.len() == 10 && lessons.concat().len() < 3300);
}
