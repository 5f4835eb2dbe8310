//! Makes the pages of `docs/reference` from the code, and holds the committed ones to it.
//!
//! Each page has a template here, for what no type or table in the code says.

mod commands;
mod ecosystems;
mod reasons;
mod schema;
mod settings;

use std::fs;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::Value;

const UPDATE_VARIABLE: &str = "UPDATE_REFERENCE";

fn render(template: &str, facts: &Value) -> String {
    let mut templates = Environment::new();
    templates.set_syntax(SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build().unwrap());
    templates.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    templates.add_filter("cell", |text: &str| text.replace('|', "\\|"));
    templates.add_filter("toml", |value: minijinja::Value| toml::Value::try_from(value).unwrap().to_string());
    templates.add_filter("codes", |items: Vec<String>| {
        items.iter().map(|item| format!("`{item}`")).collect::<Vec<_>>().join(", ")
    });
    templates.render_str(template, Serde(facts)).unwrap_or_else(|error| panic!("{error:#}"))
}

fn assert_current(name: &str, facts: &Value) {
    let path = format!("docs/reference/{name}.md");
    let template = format!("src/cli/reference/{name}.md.j2");
    let update = format!("{UPDATE_VARIABLE}=1 cargo test --lib reference");
    let body = render(&fs::read_to_string(&template).unwrap(), facts);
    let page = format!("<!-- Do not edit. `{update}` makes this from the code and {template}. -->\n\n{body}");
    if std::env::var_os(UPDATE_VARIABLE).is_some() {
        fs::write(&path, &page).unwrap();
    }
    let committed = fs::read_to_string(&path).unwrap();
    let difference = page.lines().zip(committed.lines()).find(|(made, committed)| made != committed);
    assert!(page == committed, "{path} is out of date; run `{update}`\n{difference:#?}");
}

#[test]
fn the_page_of_commands_is_current() {
    assert_current("commands", &commands::facts());
}

#[test]
fn the_page_of_settings_is_current() {
    assert_current("settings", &settings::facts());
}

#[test]
fn the_page_of_reasons_is_current() {
    assert_current("reasons", &reasons::facts());
}

#[test]
fn the_page_of_ecosystems_is_current() {
    assert_current("ecosystems", &ecosystems::facts());
}
