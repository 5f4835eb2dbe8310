//! GitHub's published OpenAPI description, and holding requests and replies to it.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex};

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

const FILE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/openapi/node_modules/@octokit/openapi/generated/api.github.com.json");

/// GitHub describes these once for all operations, and not for each.
const GENERAL_FAILURES: &[u16] = &[401, 403, 404, 429];

/// It has 13 MB, so each part is parsed when it is needed.
#[derive(Deserialize)]
struct Description {
    paths: BTreeMap<String, Box<RawValue>>,
    components: BTreeMap<String, BTreeMap<String, Box<RawValue>>>,
}

static DESCRIPTION: LazyLock<Description> = LazyLock::new(|| {
    let text = std::fs::read_to_string(FILE).expect("scripts/test.sh installs GitHub's description");
    serde_json::from_str(&text).unwrap()
});

pub struct Operation {
    /// Such as `pulls/create`.
    pub id: String,
    template: String,
    spec: Value,
    validators: Mutex<BTreeMap<String, (boon::Schemas, boon::SchemaIndex)>>,
}

impl Operation {
    pub fn find(method: &str, path: &str) -> Result<Arc<Self>, String> {
        static KNOWN: Mutex<BTreeMap<String, Arc<Operation>>> = Mutex::new(BTreeMap::new());
        let fits = |template: &&String| {
            template.split('/').count() == path.split('/').count()
                && template.split('/').zip(path.split('/')).all(|(part, given)| part == given || part.starts_with('{'))
        };
        let template = DESCRIPTION.paths.keys().filter(fits).min_by_key(|template| template.matches('{').count());
        let template = template.ok_or("there is no such path")?;
        let key = format!("{method} {template}");
        let mut known = KNOWN.lock().unwrap();
        if !known.contains_key(&key) {
            let methods: Value = serde_json::from_str(DESCRIPTION.paths[template].get()).unwrap();
            let spec = resolved(methods.get(method.to_lowercase()).ok_or("the path has no such method")?);
            let id = spec["operationId"].as_str().unwrap().to_owned();
            known.insert(
                key.clone(),
                Arc::new(Self { id, template: template.clone(), spec, validators: Mutex::default() }),
            );
        }
        Ok(known[&key].clone())
    }

    /// The parameters of the path and the query, as one object with values of their proper types.
    pub fn check_request(&self, path: &str, query: &str, body: &Value) -> Result<Value, String> {
        let in_path = self.template.split('/').zip(path.split('/')).filter_map(|(part, given)| {
            let given = percent_encoding::percent_decode_str(given).decode_utf8_lossy();
            Some((part.strip_prefix('{')?.trim_end_matches('}').into(), given))
        });
        let declared = self.spec["parameters"].as_array().unwrap();
        let mut parameters = Map::new();
        for (name, text) in in_path.chain(url::form_urlencoded::parse(query.as_bytes())) {
            let parameter =
                declared.iter().find(|it| it["name"] == *name).ok_or(format!("there is no parameter {name}"))?;
            let number = text.parse::<u64>().ok().filter(|_| parameter["schema"]["type"] == "integer");
            let value = number.map_or(json!(text), Value::from);
            self.check(&name, &parameter["schema"], &value)?;
            parameters.insert(name.into_owned(), value);
        }
        match self.spec.pointer("/requestBody/content/application~1json/schema") {
            Some(schema) => self.check("the request's body", schema, body)?,
            None if body.is_null() => {}
            None => return Err("it takes no body".to_owned()),
        }
        Ok(parameters.into())
    }

    /// `body` with a placeholder for each required field that it lacks, if it is then a proper reply.
    pub fn complete_reply(&self, status: u16, mut body: Value) -> Result<Value, String> {
        let general = resolved(&json!({"$ref": "#/components/responses/forbidden"}));
        let described = self.spec["responses"].get(status.to_string());
        let reply = described.or(GENERAL_FAILURES.contains(&status).then_some(&general));
        let reply = reply.ok_or(format!("it is never answered with {status}"))?;
        if let Some(schema) = reply.pointer("/content/application~1json/schema") {
            complete(schema, &mut body);
            self.check(&format!("the reply {status}"), schema, &body)?;
        }
        Ok(body)
    }

    fn check(&self, what: &str, schema: &Value, value: &Value) -> Result<(), String> {
        let mut validators = self.validators.lock().unwrap();
        let (schemas, index) = validators.entry(what.to_owned()).or_insert_with(|| {
            let mut schemas = boon::Schemas::new();
            let mut compiler = boon::Compiler::new();
            compiler.set_default_draft(boon::Draft::V4);
            compiler.add_resource("urn:schema", schema.clone()).unwrap();
            let index = compiler.compile("urn:schema", &mut schemas).unwrap_or_else(|error| panic!("{error:#}"));
            (schemas, index)
        });
        schemas.validate(value, *index).map_err(|error| format!("{what}: {error:#}"))?;
        undeclared(schema, value).map_or(Ok(()), |name| Err(format!("{what} has no field {name}")))
    }
}

/// With each reference replaced by what it leads to, and OpenAPI's `nullable` put as JSON Schema puts it.
fn resolved(part: &Value) -> Value {
    if let Some((kind, name)) = part["$ref"].as_str().and_then(|it| it.strip_prefix("#/components/")?.split_once('/')) {
        return resolved(&serde_json::from_str(DESCRIPTION.components[kind][name].get()).unwrap());
    }
    match part {
        Value::Array(items) => items.iter().map(resolved).collect(),
        Value::Object(fields) => {
            let kept = fields.iter().filter(|(name, value)| {
                let is_empty_requirement = *name == "required" && **value == json!([]);
                !matches!(name.as_str(), "example" | "examples") && !is_empty_requirement
            });
            let schema: Value = kept.map(|(name, value)| (name.clone(), resolved(value))).collect();
            if part["nullable"] == true { json!({"anyOf": [{"type": "null"}, schema]}) } else { schema }
        }
        other => other.clone(),
    }
}

fn without_null(schema: &Value) -> &Value {
    if schema["anyOf"][0]["type"] == "null" { &schema["anyOf"][1] } else { schema }
}

fn complete(schema: &Value, value: &mut Value) {
    let schema = without_null(schema);
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| complete(&schema["items"], item)),
        Value::Object(fields) => {
            for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
                fields.entry(name).or_insert_with(|| placeholder(&schema["properties"][name]));
            }
            fields.iter_mut().for_each(|(name, field)| complete(&schema["properties"][name], field));
        }
        _ => {}
    }
}

fn placeholder(schema: &Value) -> Value {
    match (schema["type"].as_str(), schema["format"].as_str()) {
        _ if schema["enum"].is_array() => schema["enum"][0].clone(),
        (Some("string"), Some("date-time")) => json!("2020-01-01T00:00:00Z"),
        (Some("string"), Some("uri")) => json!("https://example.com/"),
        (Some("string"), _) => json!(""),
        (Some("integer" | "number"), _) => json!(0),
        (Some("boolean"), _) => json!(false),
        (Some("array"), _) => json!([]),
        (Some("object"), _) => json!({}),
        _ => Value::Null,
    }
}

/// The description allows further fields everywhere, which would let a misspelt one pass.
fn undeclared(schema: &Value, value: &Value) -> Option<String> {
    let schema = without_null(schema);
    match value {
        Value::Array(items) => items.iter().find_map(|item| undeclared(&schema["items"], item)),
        Value::Object(fields) => {
            let declared = schema["properties"].as_object()?;
            fields
                .iter()
                .find_map(|(name, field)| declared.get(name).map_or(Some(name.clone()), |it| undeclared(it, field)))
        }
        _ => None,
    }
}

#[test]
fn what_github_does_not_describe_is_found_out() {
    let path = "/repos/o/r/pulls/1/merge";
    let merge = Operation::find("PUT", path).unwrap();
    assert_eq!(merge.check_request(path, "", &json!({"merge_method": "squash"})).unwrap()["pull_number"], 1);
    assert!(Operation::find("POST", path).is_err());
    assert!(merge.check_request(path, "force=1", &json!({})).is_err());
    assert!(merge.check_request(path, "", &json!({"merge_method": "octopus"})).is_err());
    assert!(merge.check_request(path, "", &json!({"head": "abc"})).is_err());
    assert!(merge.complete_reply(200, json!({"merged": true})).is_ok());
    assert!(merge.complete_reply(200, json!({"merged": "yes"})).is_err());
    assert!(merge.complete_reply(201, json!({})).is_err());
}
