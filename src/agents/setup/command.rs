//! A task that names a command or a skill, such as `/fix-issue 12`.
//!
//! We spell it out once, for the whole run. So the planner and the reviewers know what was asked, and any kind of agent
//! can build it.

use super::{Holds, Setup, Sources, front_matter};
use crate::Result;
use crate::agents::adapter;
use crate::model::{AgentKind, RoleKind};

const EXPANSION: &str = "\n\nThat command stands for:\n\n";

/// A task as it was typed. The text of a command may be private.
pub fn without_expansion(task: &str) -> &str {
    task.split_once(EXPANSION).filter(|_| task.starts_with('/')).map_or(task, |(typed, _)| typed)
}

/// `task` followed by what it stands for. The definitions of `builder`'s program come first.
pub fn expand_command(task: &str, builder: AgentKind, sources: &Sources, trusted: &[String]) -> Result<Option<String>> {
    let Some(call) = task.trim().strip_prefix('/') else { return Ok(None) };
    let (name, arguments) = call.split_once(char::is_whitespace).unwrap_or((call, ""));
    for kind in [builder, AgentKind::Claude, AgentKind::Codex] {
        let setup = Setup::gather(adapter(kind), RoleKind::Writer, sources, trusted)?;
        let named = |holds| setup.definitions.iter().find(|it| it.holds == holds && it.name == name);
        let Some(definition) = named(Holds::Skills).or_else(|| named(Holds::Commands)) else { continue };
        let first = adapter(kind).first_argument();
        let body = fill_in(front_matter::body(&setup.text_of(definition)), arguments.trim(), first);
        let mut expanded = format!("{}{EXPANSION}{body}\n", task.trim());
        if body.contains("!`") {
            expanded += "\nWhere that has !`COMMAND`, what the command prints is meant.\n";
        }
        if definition.holds == Holds::Skills && kind == builder {
            let dir = definition.path.trim_end_matches("SKILL.md");
            expanded += &format!("\nThe builder has the skill's other files in ~/{dir}.\n");
        }
        return Ok(Some(expanded));
    }
    Ok(None)
}

/// `$ARGUMENTS` is all of them. `$ARGUMENTS[0]` and `$N`, where N is `first`, are the first.
fn fill_in(body: &str, arguments: &str, first: usize) -> String {
    let words = shlex::split(arguments).unwrap_or_else(|| arguments.split_whitespace().map(str::to_owned).collect());
    let word = |number: &str, first: usize| words.get(number.parse::<usize>().ok()?.checked_sub(first)?);
    let mut parts = body.split('$');
    let mut filled = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (digits, after_digits) = part.split_at(part.find(|c: char| !c.is_ascii_digit()).unwrap_or(part.len()));
        let indexed = part.strip_prefix("ARGUMENTS[").and_then(|rest| rest.split_once(']'));
        let (value, rest) = if let Some((index, rest)) = indexed {
            (word(index, 0).map_or("", String::as_str), rest)
        } else if let Some(rest) = part.strip_prefix("ARGUMENTS") {
            (arguments, rest)
        } else if let Some(word) = word(digits, first) {
            (word.as_str(), after_digits)
        } else {
            ("$", part)
        };
        filled.extend([value, rest]);
    }
    filled
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_filled_in_once() {
        for (body, arguments, first, expected) in [
            ("Fix $ARGUMENTS.", "12 $0", 0, "Fix 12 $0."),
            ("$1, $0, $ARGUMENTS[1]", "a 'b c'", 0, "b c, a, b c"),
            ("$1 $2", "it's here", 1, "it's here"),
            ("$HOME costs $50 $", "a", 0, "$HOME costs $50 $"),
        ] {
            assert_eq!(fill_in(body, arguments, first), expected);
        }
    }
}
