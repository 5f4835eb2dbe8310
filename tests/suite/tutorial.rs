//! The tutorial works as it is written, and the written manual stays short.

use std::path::Path;
use std::{fs, iter};

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

use crate::support::*;

const MOST_WORDS: usize = 18_000;
/// Printed after each step, with its exit status.
const END_OF_STEP: &str = "end of step: ";

/// What the reader types, and the lines of its output that the page shows.
#[derive(Debug)]
struct Step {
    typed: String,
    shown: Vec<String>,
}

/// An `sh` block is typed whole. In a `console` block, commands follow a `$`.
fn steps(page: &str) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    let mut events = Parser::new(page);
    while let Some(event) = events.next() {
        let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) = event else { continue };
        let Some(Event::Text(block)) = events.next() else { panic!("a block of {language} is empty") };
        if &*language == "sh" {
            steps.push(Step { typed: block.to_string(), shown: Vec::new() });
            continue;
        }
        assert_eq!(&*language, "console");
        for line in block.lines() {
            match line.strip_prefix("$ ") {
                Some(command) => steps.push(Step { typed: command.to_owned(), shown: Vec::new() }),
                None => steps.last_mut().unwrap().shown.push(line.to_owned()),
            }
        }
    }
    steps
}

/// Without the commit id after "as" and the time after "in", which differ from run to run. Digests do not.
fn repeatable_words(line: &str) -> Vec<&str> {
    let before = iter::once("").chain(line.split(' '));
    line.split(' ').zip(before).filter(|(_, before)| !matches!(*before, "as" | "in")).map(|(word, _)| word).collect()
}

#[track_caller]
fn assert_shown_in_order(step: &Step, printed: &str) {
    let mut lines = printed.lines();
    for shown in &step.shown {
        let is_found = lines.any(|line| repeatable_words(line) == repeatable_words(shown));
        assert!(is_found, "`{}` did not print {shown:?} in its place:\n{printed}", step.typed);
    }
}

#[test]
fn the_tutorial_and_the_readme_show_what_their_commands_print() {
    let (without_login, _) = include_str!("../../docs/tutorial.md").split_once("## Use a real agent").unwrap();
    let tutorial = steps(without_login);
    let mut world = World::new();
    let program_dir = Path::new(env!("CARGO_BIN_EXE_supervisor")).parent().unwrap();
    world.env.insert("PATH".to_owned(), format!("{}:{}", program_dir.display(), world.env["PATH"]));
    fs::remove_file(world.home.join(".gitconfig")).unwrap();

    let mut script = "exec 2>&1\n".to_owned();
    for step in &tutorial {
        script += &format!("{}\necho \"{END_OF_STEP}$?\"\n", step.typed);
    }
    let output = Done::of(world.command("sh", &["-c", &script]).current_dir(&world.home), b"").ok().stdout;

    let mut rest = output.as_str();
    let mut outputs = Vec::new();
    for step in &tutorial {
        let (printed, after) = rest.split_once(END_OF_STEP).unwrap();
        let (status, after) = after.split_once('\n').unwrap();
        let is_refused = step.shown.iter().any(|line| line.contains(": refused"));
        assert_eq!(status, if is_refused { "1" } else { "0" }, "`{}` printed:\n{printed}", step.typed);
        assert_shown_in_order(step, printed);
        outputs.push(printed);
        rest = after;
    }

    let readme = steps(include_str!("../../README.md"));
    let transcript: Vec<_> = readme.iter().filter(|step| !step.shown.is_empty()).collect();
    assert!(!transcript.is_empty());
    for step in transcript {
        let place = tutorial.iter().position(|it| it.typed == step.typed).expect("the tutorial has the same command");
        assert_shown_in_order(step, outputs[place]);
    }
}

#[test]
fn the_written_manual_is_within_its_word_limit() {
    let entries = ["README.md", "SECURITY.md", "docs"].into_iter().flat_map(walkdir::WalkDir::new);
    let words: usize = entries
        .map(|entry| entry.unwrap().into_path())
        .filter(|path| path.extension().is_some_and(|it| it == "md") && !path.starts_with("docs/reference"))
        .map(|page| fs::read_to_string(page).unwrap().split_whitespace().count())
        .sum();
    assert!(words <= MOST_WORDS, "the manual has {words} words, and may have {MOST_WORDS}");
}
