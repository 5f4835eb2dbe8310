//! Every command and option, as `--help` has them.

use clap::{Arg, Command, CommandFactory};
use serde_json::{Value, json};
use strum::{EnumMessage, VariantArray};

use super::schema;
use crate::ProblemKind;
use crate::cli::help::heading_before;
use crate::cli::{Cli, Exit};

pub fn facts() -> Value {
    let mut program = Cli::command().disable_help_subcommand(true);
    program.build();
    let exit = |exit: &Exit| json!({"status": *exit as u8, "meaning": exit.get_documentation().unwrap()});
    json!({
        "global_options": program.get_arguments().map(argument).collect::<Vec<_>>(),
        "exits": Exit::VARIANTS.iter().map(exit).collect::<Vec<_>>(),
        "problem_kinds": schema::variants::<ProblemKind>(),
        "commands": commands_under(&program),
    })
}

fn commands_under(parent: &Command) -> Vec<Value> {
    let mut all = Vec::new();
    for command in parent.get_subcommands().filter(|command| !command.is_hide_set()) {
        let name = command.get_bin_name().unwrap();
        let about = command.get_about().unwrap_or_else(|| panic!("`{name}` has no description")).to_string();
        let long_about = command.get_long_about().map(ToString::to_string).unwrap_or_default();
        let is_own = |it: &&Arg| !it.is_hide_set() && !it.is_global_set() && it.get_id() != "help";
        let is_on_top = parent.get_bin_name().is_none_or(|name| !name.contains(' '));
        all.push(json!({
            "name": name,
            "is_on_top": is_on_top,
            "heading": heading_before(command.get_name()).filter(|_| is_on_top),
            "about": with_options_as_code(&about),
            "details": long_about.split_once("\n\n").map(|(_, details)| with_options_as_code(details)),
            "usage": command.clone().render_usage().to_string().trim_start_matches("Usage: ").replace("\n       ", "\n"),
            "arguments": command.get_arguments().filter(is_own).map(argument).collect::<Vec<_>>(),
        }));
        all.extend(commands_under(command));
    }
    all
}

fn argument(argument: &Arg) -> Value {
    let help = argument.get_help().unwrap_or_else(|| panic!("`{argument}` has no description"));
    let short = argument.get_short().map(|letter| format!("-{letter}, ")).unwrap_or_default();
    let takes_value = argument.get_action().takes_values();
    let defaults = argument.get_default_values().iter().filter(|_| takes_value);
    let values = argument.get_possible_values().into_iter().filter(|_| takes_value);
    json!({
        "form": format!("{short}{argument}"),
        "help": with_options_as_code(&help.to_string()),
        "defaults": defaults.map(|value| value.to_string_lossy()).collect::<Vec<_>>(),
        "choices": values.map(|value| value.get_name().to_owned()).collect::<Vec<_>>(),
    })
}

/// The help writes an option bare, as in "with --json".
fn with_options_as_code(text: &str) -> String {
    let mark = |word: &str| {
        let end = word.find(|c: char| c != '-' && !c.is_ascii_lowercase()).unwrap_or(word.len());
        if word.starts_with("--") { format!("`{}`{}", &word[..end], &word[end..]) } else { word.to_owned() }
    };
    let part = |(position, part): (usize, &str)| match position % 2 {
        0 => part.split_inclusive(char::is_whitespace).map(mark).collect(),
        _ => part.to_owned(),
    };
    text.split('`').enumerate().map(part).collect::<Vec<String>>().join("`")
}
