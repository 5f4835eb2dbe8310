//! The top of `--help`, with the commands under headings, which clap does not offer.

use std::fmt::Write;

use clap::Command;

/// Each heading with the first of its commands. The others follow in the order of their declaration.
const HEADINGS: [(&str, &str); 6] = [
    ("run", "Hand over work"),
    ("change", "Judge and land"),
    ("launch", "Look"),
    ("fork", "Compare agents"),
    ("audit", "In CI and hooks"),
    ("demo", "Set up"),
];

const WIDTH: usize = 100;

pub fn heading_before(command: &str) -> Option<&'static str> {
    HEADINGS.iter().find(|(first, _)| *first == command).map(|(_, title)| *title)
}

pub fn with_headings(command: Command) -> Command {
    let heading = command.get_styles().get_header();
    let name = command.get_styles().get_literal();
    let mut listing = String::new();
    for subcommand in command.get_subcommands().filter(|it| !it.is_hide_set()) {
        if let Some(title) = heading_before(subcommand.get_name()) {
            let _ = writeln!(listing, "\n{heading}{title}:{heading:#}");
        }
        let about = subcommand.get_about().map(ToString::to_string).unwrap_or_default();
        let about = textwrap::wrap(&about, WIDTH - 15).join(&format!("\n{:15}", ""));
        let _ = writeln!(listing, "  {name}{:13}{name:#}{about}", subcommand.get_name());
    }
    let options = format!("{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    command.help_template(format!("{{about}}\n\n{{usage-heading}} {{usage}}\n{listing}\n{options}"))
}

#[test]
fn the_commands_are_listed_under_their_headings() {
    let help = with_headings(<super::Cli as clap::CommandFactory>::command()).render_help().to_string();
    assert!(HEADINGS.iter().all(|(first, title)| help.contains(&format!("\n{title}:\n  {first} "))), "{help}");
}
