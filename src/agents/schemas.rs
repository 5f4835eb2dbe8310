//! The JSON Schemas of the structured answers, as models are shown them.
//!
//! They are not derived, since we ask for less than the types accept: a planner is offered no `task`, and a reviewer no
//! null lists. The descriptions are part of the prompt, too, while those of the types document the journal. A test
//! holds the two together.

use serde_json::{Value, json};

use crate::model::{Role, RoleKind, Yields};

#[derive(Clone, Copy)]
pub enum Strictness {
    Lenient,
    /// OpenAI's `strict` mode wants every property required.
    Strict,
}

/// Nothing for a role that answers in prose.
pub fn of_role(role: &Role, strictness: Strictness) -> Option<String> {
    let schema = match (role.kind, role.yields) {
        (RoleKind::Judge, _) => verdict(strictness),
        (RoleKind::Reader, Yields::Plan) => plan(strictness),
        (RoleKind::Reader, Yields::Choices) => choices(strictness),
        (RoleKind::Reader, Yields::Text) | (RoleKind::Writer, _) => return None,
    };
    Some(in_order(&schema))
}

/// A model writes an object's keys in the order of its schema, so reasons come before what follows from them.
fn in_order(schema: &Value) -> String {
    const ORDER: &str = "summary name task choice path line severity findings resolved accepts_changed_tests verdict \
                         assumptions owner question options changes";
    match schema {
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_by_key(|(key, _)| ORDER.split(' ').position(|it| it == *key).unwrap_or(usize::MAX));
            let fields: Vec<_> =
                fields.iter().map(|(key, value)| format!("{}:{}", json!(key), in_order(value))).collect();
            format!("{{{}}}", fields.join(","))
        }
        Value::Array(items) => format!("[{}]", items.iter().map(in_order).collect::<Vec<_>>().join(",")),
        plain => plain.to_string(),
    }
}

fn verdict(strictness: Strictness) -> Value {
    let finding = json!({
        "severity": {"type": "string", "enum": ["blocking", "note"]},
        "summary": text("What goes wrong, on what input, and what should happen"),
        "path": {"type": ["string", "null"], "description": "From the root of the repository"},
        "line": {"type": ["integer", "null"]},
    });
    let answer = json!({
        "findings": strictness.list(finding, &["severity", "summary"]),
        "resolved": texts("Open findings that no longer hold"),
        "accepts_changed_tests": {"type": ["boolean", "null"], "description": "Only if you are asked"},
        "verdict": {"type": "string", "enum": ["pass", "fail"]},
    });
    strictness.object(answer, &["verdict"])
}

fn plan(strictness: Strictness) -> Value {
    let command = strictness.object(json!({"run": {"type": "string"}, "new": {"type": "boolean"}}), &["run"]);
    let change = json!({
        "name": text("A few lower-case words joined by hyphens"),
        "task": {"type": "string"},
        "owns": texts("Paths or globs from the root; a directory covers all that is in it"),
        "after": texts("Names of the changes that it builds on"),
        "route": text("The name of one of the routes"),
        "with": texts("Roles to add to the route"),
        "criteria": {"type": "array", "items": {"anyOf": [{"type": "string"}, command]}},
        "assumptions": texts("Those that concern only this change"),
    });
    let role = json!({
        "name": {"type": "string"},
        "kind": {"type": "string", "enum": ["reader", "writer", "judge"]},
        "prompt": {"type": "string"},
    });
    let line = json!({"type": "string"});
    let optional = json!({"type": ["string", "null"]});
    let checks = strictness.list(json!({"name": line, "run": line, "optional": {"type": "boolean"}}), &["name", "run"]);
    let commands = strictness.object(json!({"install": optional, "setup": optional, "checks": checks}), &["checks"]);
    let plan = json!({
        "commands": {"anyOf": [commands, {"type": "null"}], "description": "Only if you are told to propose them"},
        "summary": text("The approach, and what you learned that its writers need"),
        "assumptions": texts("What you took for granted"),
        "changes": strictness.list(change, &["name", "task"]),
        "roles": strictness.list(role, &["name", "kind", "prompt"]),
        "follow_ups": texts("Work that you noticed and left out"),
    });
    strictness.object(plan, &["changes"])
}

fn choices(strictness: Strictness) -> Value {
    let choice = json!({
        "choice": text("What is decided"),
        "owner": {"type": "string", "enum": ["user", "agents"]},
        "question": {"type": ["string", "null"], "description": "For the user's choices"},
        "options": texts("For the user's choices, the proposed one first"),
        "changes": texts("The changes that cannot start without the answer"),
    });
    strictness.object(json!({"choices": strictness.list(choice, &["choice", "owner"])}), &["choices"])
}

impl Strictness {
    fn object(self, properties: Value, required: &[&str]) -> Value {
        let required = match self {
            Self::Lenient => required.to_vec(),
            Self::Strict => properties.as_object().into_iter().flat_map(|it| it.keys().map(String::as_str)).collect(),
        };
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
    }

    fn list(self, properties: Value, required: &[&str]) -> Value {
        json!({"type": "array", "items": self.object(properties, required)})
    }
}

fn text(about: &str) -> Value {
    json!({"type": "string", "description": about})
}

fn texts(about: &str) -> Value {
    json!({"type": "array", "items": {"type": "string"}, "description": about})
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agents::answers::{self, Choices};
    use crate::model::Plan;

    /// A value with just the required properties, which takes alternative `pick` wherever there are several.
    fn example(schema: &Value, pick: usize) -> Value {
        let choose = |among: &Value| among.as_array().map(|all| all[pick.min(all.len() - 1)].clone());
        if let Some(alternative) = choose(&schema["anyOf"]) {
            return example(&alternative, pick);
        }
        match choose(&schema["type"]).as_ref().unwrap_or(&schema["type"]).as_str().unwrap() {
            "object" => {
                let names = schema["required"].as_array().unwrap().iter().map(|name| name.as_str().unwrap());
                names.map(|name| (name, example(&schema["properties"][name], pick))).collect()
            }
            "array" => json!([example(&schema["items"], pick)]),
            "string" => choose(&schema["enum"]).unwrap_or(json!("word")),
            "integer" => json!(1),
            "boolean" => json!(true),
            _ => Value::Null,
        }
    }

    #[test]
    fn reasons_are_asked_for_before_what_follows_from_them() {
        let schema = in_order(&verdict(Strictness::Strict));
        let places =
            ["findings", "summary", "severity", "verdict"].map(|key| schema.find(&format!("\"{key}\":")).unwrap());
        assert!(places.is_sorted(), "{schema}");
    }

    #[test]
    fn what_a_schema_asks_for_can_be_parsed() {
        for strictness in [Strictness::Lenient, Strictness::Strict] {
            for pick in 0..3 {
                answers::parse::<Plan>(&example(&plan(strictness), pick).to_string()).unwrap();
                answers::parse::<Choices>(&example(&choices(strictness), pick).to_string()).unwrap();
                let mut answer = example(&verdict(strictness), pick);
                let is_blocked = answer["findings"][0]["severity"] == "blocking";
                answer["verdict"] = json!(if is_blocked { "fail" } else { "pass" });
                crate::agents::verdict::parse(&answer.to_string()).unwrap();
            }
        }
    }
}
