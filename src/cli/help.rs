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

pub fn with_headings(command: Command) -> Command {
    let heading = command.get_styles().get_header();
    let name = command.get_styles().get_literal();
    let mut listing = String::new();
    for subcommand in command.get_subcommands().filter(|it| !it.is_hide_set()) {
        if let Some((_, title)) = HEADINGS.iter().find(|(first, _)| *first == subcommand.get_name()) {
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
fn every_command_and_option_is_described_and_in_the_manual() {
    fn check(command: &Command, manual: &str) {
        for subcommand in command.get_subcommands().filter(|it| !it.is_hide_set()) {
            let name = subcommand.get_name();
            assert!(subcommand.get_about().is_some() && manual.contains(name), "{name}");
            for argument in subcommand.get_arguments().filter(|it| !it.is_hide_set()) {
                assert!(argument.get_help().is_some(), "{name} {}", argument.get_id());
                assert!(
                    argument.get_long().is_none_or(
                        |it| manual.contains(&format!("`--{it}")) || manual.contains(&format!("{name} --{it}"))
                    ),
                    "{name} {argument:?}"
                );
            }
            check(subcommand, manual);
        }
    }
    let command = <super::Cli as clap::CommandFactory>::command();
    check(&command, include_str!("../../docs/commands.md"));
    let help = with_headings(command).render_help().to_string();
    assert!(HEADINGS.iter().all(|(first, title)| help.contains(&format!("\n{title}:\n  {first} "))), "{help}");
}
