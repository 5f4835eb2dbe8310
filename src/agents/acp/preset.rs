//! The login and the settings of an agent that we know.

use minijinja::{Environment, context};
use serde_json::Value;

use crate::agents::adapter::{Invocation, StartRequest};
use crate::agents::login::{Login, is_same_endpoint};
use crate::config::{Preset, PresetLogin};
use crate::model::Agent;
use crate::os::Env;
use crate::{Problem, Result, refuse, text};

pub fn login(preset: &Preset, agent: &Agent, env: &Env) -> Result<Login> {
    let program = agent.command.first().map_or("", String::as_str);
    let fitting = fitting_logins(preset, agent)?;
    let own_key = agent.api_key_env.as_ref();
    let chosen = match (&fitting[..], own_key) {
        ([], _) => {
            let model = agent.model.as_deref().unwrap_or_default();
            let known = text::listed(preset.logins.iter().map(|login| &login.provider));
            refuse!(
                "{program} has no provider that we know for the model `{model}`",
                "Write it as PROVIDER/MODEL, with one of {known}."
            )
        }
        ([only], Some(_)) => only,
        // A guess could send the key to another company.
        (several, Some(key)) => several.iter().find(|login| login.key == *key).ok_or_else(|| {
            Problem::new(format!("it is not clear whose key {key} is"), "Give the agent a `model`, as PROVIDER/MODEL.")
        })?,
        (all, None) => all.iter().find(|login| env.get(&login.key).is_some()).unwrap_or(&all[0]),
    };
    let found = Login::configured(agent, env, Some(&chosen.key))?
        .or_else(|| Login::from_variable(env, &chosen.key, &chosen.key, "the key"));
    let Some(login) = found else {
        let keys = fitting.iter().map(|login| login.key.as_str()).collect::<Vec<_>>().join(" or ");
        refuse!("{program} has no key", "Export {keys}.");
    };
    let is_in_use = |usual: &&String| agent.base_url.as_ref().is_none_or(|url| is_same_endpoint(url, usual));
    Ok(Login {
        is_subscription: chosen.is_subscription,
        endpoints: chosen.endpoints.iter().filter(is_in_use).cloned().collect(),
        provider: Some(chosen.provider.clone().into()),
        ..login
    })
}

fn fitting_logins<'a>(preset: &'a Preset, agent: &Agent) -> Result<Vec<&'a PresetLogin>> {
    let templates = Environment::new();
    let when = templates.compile_expression(preset.when.as_deref().unwrap_or("true"))?;
    let mut fitting = Vec::new();
    for login in &preset.logins {
        if when.eval(context! { provider => &login.provider, ..choices(agent) })?.is_true() {
            fitting.push(login);
        }
    }
    Ok(fitting)
}

fn choices(agent: &Agent) -> minijinja::Value {
    context! { model => agent.model.as_deref().unwrap_or(""), base_url => agent.base_url.as_deref().unwrap_or("") }
}

pub fn configure(preset: &'static Preset, request: &StartRequest, invocation: &mut Invocation) -> Result<()> {
    let facts = context! {
        provider => request.login.provider.as_ref().and_then(Value::as_str),
        web => request.role.web,
        has_tools => !request.mcp.is_empty(),
        ..choices(&request.role.agent)
    };
    let templates = Environment::new();
    let render = |template: &str| -> Result<String> { Ok(templates.render_str(template, facts.clone())?) };
    for (name, template) in &preset.vars {
        let value: String = render(template)?;
        if !value.is_empty() {
            invocation.vars.insert(name.clone(), value);
        }
    }
    for (path, settings) in &preset.files {
        invocation.home_files.push((path, rendered(settings, &render)?.to_string()));
    }
    Ok(())
}

/// With each string rendered, and without those that come out empty.
fn rendered(value: &Value, render: &dyn Fn(&str) -> Result<String>) -> Result<Value> {
    Ok(match value {
        Value::String(template) => render(template)?.into(),
        Value::Array(items) => {
            let items = items.iter().map(|item| rendered(item, render)).collect::<Result<Vec<_>>>()?;
            items.into_iter().filter(|item| item != "").collect()
        }
        Value::Object(fields) => {
            let fields = fields.iter().map(|(key, field)| Ok((render(key)?, rendered(field, render)?)));
            fields.collect::<Result<Vec<_>>>()?.into_iter().filter(|(_, field)| field != "").collect()
        }
        plain => plain.clone(),
    })
}
