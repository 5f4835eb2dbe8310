//! The structured answers that roles owe, and their JSON Schemas.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::model::{ChangeName, Role, RoleKind, Yields};

const LARGEST: usize = 128 << 10;

/// Neither CLI can be relied on to validate an answer, so we do.
pub fn parse<T: DeserializeOwned>(answer: &str) -> Result<T, String> {
    if !answer.trim_start().starts_with('{') || answer.len() > LARGEST {
        return Err("its answer was not a JSON object of at most 128 KiB".to_owned());
    }
    serde_json::from_str(answer).map_err(|error| error.to_string())
}

#[derive(Deserialize)]
pub struct Choices {
    pub choices: Vec<Choice>,
}

#[derive(Deserialize)]
pub struct Choice {
    pub choice: String,
    pub owner: Owner,
    pub question: Option<String>,
    #[serde(default)]
    pub options: Vec<String>,
    /// Those that cannot start without the answer. None named means all.
    #[serde(default)]
    pub changes: Vec<ChangeName>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Owner {
    User,
    Agents,
}

/// Nothing for a role that answers in prose. OpenAI's `strict` mode wants every field required.
pub fn schema(role: &Role, strict: bool) -> Option<String> {
    let object = |properties: Value, required: &[&str]| {
        let all: Vec<_> = properties.as_object().into_iter().flat_map(|it| it.keys().map(String::as_str)).collect();
        let required = if strict { &all } else { required };
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
    };
    let text = |about: &str| json!({"type": "string", "description": about});
    let texts = |about: &str| json!({"type": "array", "items": {"type": "string"}, "description": about});
    let list = |properties: Value, required: &[&str]| json!({"type": "array", "items": object(properties, required)});
    let schema = match (role.kind, role.yields) {
        (RoleKind::Judge, _) => {
            let finding = json!({
                "severity": {"type": "string", "enum": ["blocking", "note"]},
                "summary": text("What goes wrong, on what input, and what should happen"),
                "path": {"type": ["string", "null"], "description": "From the root of the repository"},
                "line": {"type": ["integer", "null"]},
            });
            let answer = json!({
                "findings": list(finding, &["severity", "summary"]),
                "resolved": texts("Open findings that no longer hold"),
                "accepts_changed_tests": {"type": ["boolean", "null"], "description": "Only if you are asked"},
                "verdict": {"type": "string", "enum": ["pass", "fail"]},
            });
            object(answer, &["verdict"])
        }
        (RoleKind::Reader, Yields::Plan) => {
            let command = object(json!({"run": {"type": "string"}, "new": {"type": "boolean"}}), &["run"]);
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
            let (line, optional) = (json!({"type": "string"}), json!({"type": ["string", "null"]}));
            let checks = list(json!({"name": line, "run": line}), &["name", "run"]);
            let commands = object(json!({"install": optional, "setup": optional, "checks": checks}), &["checks"]);
            let plan = json!({
                "commands": {"anyOf": [commands, {"type": "null"}], "description": "Only if you are told to propose them"},
                "summary": text("The approach, and what you learned that its writers need"),
                "assumptions": texts("What you took for granted"),
                "changes": list(change, &["name", "task"]),
                "roles": list(role, &["name", "kind", "prompt"]),
                "follow_ups": texts("Work that you noticed and left out"),
            });
            object(plan, &["changes"])
        }
        (RoleKind::Reader, Yields::Choices) => {
            let choice = json!({
                "choice": text("What is decided"),
                "owner": {"type": "string", "enum": ["user", "agents"]},
                "question": {"type": ["string", "null"], "description": "For the user's choices"},
                "options": texts("For the user's choices, the proposed one first"),
                "changes": texts("The changes that cannot start without the answer"),
            });
            object(json!({"choices": list(choice, &["choice", "owner"])}), &["choices"])
        }
        _ => return None,
    };
    Some(schema.to_string())
}
