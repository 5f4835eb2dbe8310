//! The code map is true, and the manual's links lead somewhere.

use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Parser, Tag};

fn files(dir: &str, extension: &str) -> Vec<(PathBuf, String)> {
    let paths = walkdir::WalkDir::new(dir).into_iter().map(|entry| entry.unwrap().path().to_owned());
    let paths = paths.filter(|path| path.extension().is_some_and(|it| it == extension));
    paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

fn module_of(path: &Path) -> &str {
    path.iter().nth(1).unwrap().to_str().unwrap().trim_end_matches(".rs")
}

/// The names that follow `crate::`, with those of a group in braces.
fn used_names(source: &str) -> Vec<&str> {
    let names = source.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(group) => group.split(';').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    names.filter_map(|name| name.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next()).collect()
}

#[test]
fn each_module_depends_only_on_those_above_it_in_the_code_map() {
    let map = include_str!("../../docs/ARCHITECTURE.md").split("## Code map").nth(1).unwrap().split("\n## ").next();
    let order: Vec<_> = map.unwrap().lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()).collect();
    let rank = |name: &str| order.iter().position(|it| *it == name);
    for (path, source) in files("src", "rs").iter().filter(|(path, _)| !matches!(module_of(path), "lib" | "main")) {
        let own = rank(module_of(path)).unwrap_or_else(|| panic!("{path:?} is not on the map"));
        let later: Vec<_> = used_names(source).into_iter().filter(|name| rank(name) > Some(own)).collect();
        assert!(later.is_empty(), "{path:?} uses {later:?}");
    }
}

#[test]
fn the_model_the_gate_and_the_workflow_are_pure() {
    for (path, source) in ["src/model", "src/gate", "src/workflow"].into_iter().flat_map(|dir| files(dir, "rs")) {
        for effect in ["std::fs", "std::io", "std::env", "std::process", "std::thread", "::now()", "tokio"] {
            assert!(!source.contains(effect), "{path:?} has {effect}");
        }
    }
}

#[test]
fn every_link_in_the_manual_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    let mut broken = Vec::new();
    for (page, text) in ["docs", "README.md", "SECURITY.md"].into_iter().flat_map(|place| files(place, "md")) {
        for event in Parser::new(&text) {
            let Event::Start(Tag::Link { dest_url: link, .. } | Tag::Image { dest_url: link, .. }) = event else {
                continue;
            };
            let (file, heading) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || {
                let text = std::fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            if !(link.starts_with("https://") || target.exists() && (heading.is_empty() || has_heading())) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
