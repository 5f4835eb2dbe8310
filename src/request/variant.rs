//! What sets one sibling run apart from another: who plays which role. `fork`, `compare` and `eval` all take these.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::config::{Config, DEFAULT_REVIEWER, DEFAULT_WRITER, RoleSettings};
use crate::model::{RoleKind, RoleName, Yields};

const UNCHANGED: &str = "default";
const SPELLING: &str = "write AGENT, AGENT:MODEL or :MODEL, with ROLE= before it if you like, or @PROFILE, \
                        and join several with +";

/// A configuration, as `--agents` spells it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Variant {
    pub profile: Option<String>,
    /// They override the profile.
    pub assignments: Vec<Assignment>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    /// Absent for whichever role does the task.
    pub role: Option<RoleName>,
    pub agent: Option<String>,
    pub model: Option<String>,
}

impl Variant {
    /// Lays its players over `config`, as a profile would, and gives their roles. `usual` is for those that name none.
    pub fn apply(&self, config: &mut Config, usual: &[RoleName]) -> Result<Vec<RoleName>> {
        let mut reassign = Vec::new();
        for assignment in &self.assignments {
            if let Some(agent) = &assignment.agent {
                config.agent(agent).map(drop)?;
            }
            for role in assignment.role.as_ref().map_or(usual, std::slice::from_ref) {
                config.role(role)?;
                for (name, settings) in config.roles.iter_mut().filter(|(name, it)| *name == role || follows(it, role))
                {
                    assignment.take_over(settings);
                    settings.has_borrowed_agents &= name != role;
                    reassign.push(name.clone());
                }
            }
        }
        Ok(reassign)
    }

    /// The roles that do a task on `route`: its planner, if it has one, and its last writer or else the usual one.
    pub fn usual_roles(config: &Config, route: &str) -> Result<Vec<RoleName>> {
        let route = config.route(route)?;
        let last = |test: fn(&RoleSettings) -> bool| route.iter().rfind(|name| test(&config.roles[*name])).cloned();
        Ok(match last(|role| role.yields == Some(Yields::Plan)) {
            Some(planner) => vec![RoleName::new(DEFAULT_WRITER), planner],
            None => Vec::from_iter(last(|role| role.kind == Some(RoleKind::Writer)).or(route.last().cloned())),
        })
    }
}

fn follows(settings: &RoleSettings, role: &RoleName) -> bool {
    let usual = if settings.kind == Some(RoleKind::Judge) { DEFAULT_REVIEWER } else { DEFAULT_WRITER };
    settings.has_borrowed_agents && settings.like.as_ref().map_or(usual, RoleName::as_str) == role.as_str()
}

impl Assignment {
    fn take_over(&self, settings: &mut RoleSettings) {
        if let Some(agent) = &self.agent {
            // A model and an effort belong to the agent that they were chosen for.
            if settings.agents().unwrap_or_default().first() != Some(agent) {
                settings.model = None;
                settings.effort = None;
            }
            settings.agent = Some(agent.clone());
        }
        settings.model = self.model.clone().or(settings.model.take());
    }
}

impl FromStr for Variant {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let word = |word: &str| Some(word.trim().to_owned()).filter(|it| !it.is_empty()).ok_or(SPELLING);
        let mut variant = Self::default();
        if text.len() > 200 || text.contains(char::is_control) {
            return Err("a configuration is one line of at most 200 bytes");
        }
        for part in text.split('+').map(str::trim).filter(|_| text.trim() != UNCHANGED) {
            if let Some(profile) = part.strip_prefix('@') {
                variant.profile.replace(word(profile)?).map_or(Ok(()), |_| Err("a configuration has one profile"))?;
                continue;
            }
            // A model's name may have anything in it.
            let (who, model) = part.split_once(':').map_or((part, None), |(who, model)| (who, Some(model)));
            let (role, agent) = who.split_once('=').map_or((None, who), |(role, agent)| (Some(role), agent));
            variant.assignments.push(Assignment {
                role: role.map(word).transpose()?.map(RoleName::new),
                agent: if model.is_some() { word(agent).ok() } else { Some(word(agent)?) },
                model: model.map(word).transpose()?,
            });
        }
        Ok(variant)
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spelt = |Assignment { role, agent, model }: &Assignment| {
            let role = role.as_ref().map(|it| format!("{it}="));
            let model = model.as_ref().map(|it| format!(":{it}"));
            [role, agent.clone(), model].into_iter().flatten().collect()
        };
        let profile = self.profile.iter().map(|name| format!("@{name}"));
        let parts: Vec<String> = profile.chain(self.assignments.iter().map(spelt)).collect();
        f.write_str(&if parts.is_empty() { UNCHANGED.to_owned() } else { parts.join("+") })
    }
}

impl TryFrom<String> for Variant {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Variant> for String {
    fn from(variant: Variant) -> Self {
        variant.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_configuration_is_printed_as_it_is_spelt() {
        for text in ["default", "codex", ":opus", "@cheap+verifier=claude:haiku", "scout=:a=b:0@1+codex"] {
            assert_eq!(text.parse::<Variant>().unwrap().to_string(), text);
        }
        let assignment =
            Assignment { role: Some(RoleName::new("scout")), agent: None, model: Some("a=b:0".to_owned()) };
        assert_eq!("scout=:a=b:0".parse::<Variant>().unwrap().assignments, [assignment]);
        for text in ["", "a+", "@", "@a+@b", "a:", "=a", "a=", ":", "a\x1b"] {
            assert!(text.parse::<Variant>().is_err(), "{text}");
        }
    }
}
