//! Reading doc comments and types from the JSON Schema that `schemars` derives.

use schemars::{JsonSchema, schema_for};
use serde::Serialize;
use serde_json::{Value, json};

/// Types that the page of settings explains once, each with a valid value.
const NAMED_TYPES: [(&str, &str, &str); 3] =
    [("Duration", "time", r#""1m""#), ("Globs", "globs", "[]"), ("Size", "size", r#""1GiB""#)];

#[derive(Serialize)]
pub struct Variant {
    name: String,
    meaning: String,
}

/// One key of a TOML file.
#[derive(Serialize)]
pub struct Key {
    /// Dotted, with `NAME` for a name of the user's choice.
    pub path: String,
    pub type_name: String,
    pub is_required: bool,
    pub default: Option<Value>,
    pub meaning: String,
    /// A whole file that sets it, and has what else that requires.
    #[serde(skip)]
    pub example: Value,
}

/// Of an enum, each of which must have a doc comment.
pub fn variants<T: JsonSchema>() -> Vec<Variant> {
    let root = schema_for!(T).to_value();
    let variant = |schema: &Value| {
        let name =
            schema.get("const").or_else(|| schema["properties"].as_object()?.values().find_map(|it| it.get("const")));
        let (name, meaning) = name.zip(description(schema)).unwrap_or_else(|| panic!("{schema} has no description"));
        Variant { name: name.as_str().unwrap().to_owned(), meaning }
    };
    let all = root["oneOf"].as_array().unwrap_or_else(|| panic!("{} has no descriptions", T::schema_name()));
    all.iter().map(variant).collect()
}

/// Of the file that `T` is read from, at any depth. Each must have a doc comment.
pub fn keys<T: JsonSchema>() -> Vec<Key> {
    let root = schema_for!(T).to_value();
    let mut walk = Walk { definitions: &root["$defs"], keys: Vec::new() };
    walk.collect(&root, "", &|file| file);
    walk.keys
}

fn description(schema: &Value) -> Option<String> {
    Some(schema["description"].as_str()?.replace('\n', " "))
}

fn referenced_name(schema: &Value) -> Option<&str> {
    schema["$ref"].as_str()?.strip_prefix("#/$defs/")
}

fn named_type(schema: &Value) -> Option<(&'static str, Value)> {
    let (_, name, example) = NAMED_TYPES.iter().find(|(rust_name, ..)| referenced_name(schema) == Some(rust_name))?;
    Some((name, example.parse().unwrap()))
}

/// Leaves out `null`, which TOML does not have.
fn json_type(schema: &Value) -> &str {
    schema["type"].as_str().or(schema["type"][0].as_str()).unwrap_or_default()
}

fn is_required(table: &Value, name: &str) -> bool {
    table["required"].as_array().is_some_and(|names| names.contains(&json!(name)))
}

struct Walk<'a> {
    definitions: &'a Value,
    keys: Vec<Key>,
}

impl<'a> Walk<'a> {
    /// The plain forms that a value may take, with references followed as far as a named type.
    fn forms(&self, schema: &'a Value) -> Vec<&'a Value> {
        if let Some(name) = referenced_name(schema).filter(|_| named_type(schema).is_none()) {
            return self.forms(&self.definitions[name]);
        }
        match schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
            Some(alternatives) => alternatives.iter().flat_map(|it| self.forms(it)).collect(),
            None if json_type(schema) == "null" => Vec::new(),
            None => vec![schema],
        }
    }

    /// `in_file` puts a value of `schema` in its place in a whole file.
    fn collect(&mut self, schema: &'a Value, path: &str, in_file: &dyn Fn(Value) -> Value) {
        for form in self.forms(schema) {
            if let Some(item) = form.get("items") {
                self.collect(item, path, &|value| in_file(json!([value])));
            }
            if let Some(entry) = form.get("additionalProperties").filter(|entry| entry.is_object()) {
                self.collect(entry, &format!("{path}NAME."), &|value| in_file(json!({"name": value})));
            }
            for (name, property) in form["properties"].as_object().into_iter().flatten() {
                let table = self.example(form);
                let in_file = |value| {
                    let mut table = table.clone();
                    table[name] = value;
                    in_file(table)
                };
                let path = format!("{path}{name}");
                let meaning = description(property).unwrap_or_else(|| panic!("the key `{path}` has no description"));
                self.keys.push(Key {
                    type_name: self.type_name(property),
                    is_required: is_required(form, name),
                    default: property.get("default").filter(|it| !it.is_null() && !it.is_object()).cloned(),
                    meaning: meaning + &self.meanings_of_values(property),
                    example: in_file(self.example(property)),
                    path: path.clone(),
                });
                self.collect(property, &format!("{path}."), &in_file);
            }
        }
    }

    fn type_name(&self, schema: &'a Value) -> String {
        let name = |form: &'a Value| match (named_type(form), json_type(form)) {
            (Some((name, _)), _) => name.to_owned(),
            _ if form["const"].is_string() => format!("`{}`", form["const"]),
            _ if form["enum"].is_array() => {
                let values = form["enum"].as_array().into_iter().flatten();
                values.map(|value| format!("`{value}`")).collect::<Vec<_>>().join(" or ")
            }
            (_, "array") => format!("list ({})", self.type_name(&form["items"])),
            (_, "object") => "table".to_owned(),
            (_, plain) => plain.to_owned(),
        };
        self.forms(schema).into_iter().map(name).collect::<Vec<_>>().join(" or ")
    }

    /// The doc comments of an enum's variants, to follow that of the key.
    fn meanings_of_values(&self, schema: &'a Value) -> String {
        let meaning = |form: &Value| Some(format!("<br>`{}`: {}", form["const"].as_str()?, description(form)?));
        self.forms(schema).into_iter().filter_map(meaning).collect()
    }

    /// The least that is a value of `schema`.
    fn example(&self, schema: &'a Value) -> Value {
        let form = self.forms(schema)[0];
        let given = named_type(form).map(|(_, example)| example);
        given.or(form.get("const").or(form["enum"].get(0)).cloned()).unwrap_or_else(|| match json_type(form) {
            "object" => {
                let properties = form["properties"].as_object().into_iter().flatten();
                let required = properties.filter(|(name, _)| is_required(form, name));
                required.map(|(name, property)| (name, self.example(property))).collect()
            }
            "array" => json!([]),
            "string" => json!("word"),
            "boolean" => json!(true),
            _ => json!(1),
        })
    }
}

#[test]
#[should_panic = "the key `inner.bare` has no description"]
fn a_key_without_a_description_is_refused() {
    #[derive(JsonSchema, Serialize)]
    struct Outer {
        /// Described.
        inner: Option<Vec<Inner>>,
    }
    #[derive(JsonSchema, Serialize)]
    struct Inner {
        bare: bool,
    }
    keys::<Outer>();
}
