//! The code map is true, and the manual's links lead somewhere.

use std::collections::{BTreeMap, BTreeSet};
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
        for effect in ["std::fs", "std::io", "std::env", "std::process", "std::thread", "::now()", "tokio", "secrets::"]
        {
            assert!(!source.contains(effect), "{path:?} has {effect}");
        }
    }
}

#[test]
fn only_os_and_the_sandboxs_back_end_are_particular_to_linux() {
    for (path, source) in files("src", "rs") {
        let may_be = path.starts_with("src/os") || path.starts_with("src/sandbox/linux");
        for sign in ["rustix::", " nix::", "libc::", "landlock::", "\"/proc"] {
            assert!(may_be || !source.contains(sign), "{path:?} has {sign}");
        }
    }
}

/// The paths of the `use` lines that start with `start`, split at `::`. Groups are not nested here.
fn imports<'a>(source: &'a str, start: &str) -> Vec<Vec<&'a str>> {
    let lines = source.match_indices(start).filter_map(|(at, _)| source[at + start.len()..].split(';').next());
    let paths = lines.flat_map(|line| match line.split_once("::{") {
        Some((head, group)) => group.split([',', '}']).map(|name| vec![head, name]).collect(),
        None => vec![vec![line]],
    });
    paths.map(|parts| parts.into_iter().flat_map(|part| part.trim().split("::")).collect()).collect()
}

/// The file that defines what `path` names in the file `from`.
fn definer(sources: &BTreeMap<PathBuf, String>, from: &Path, path: &[&str]) -> PathBuf {
    let file_of = |module: &Path| {
        [module.with_extension("rs"), module.join("mod.rs")].into_iter().find(|it| sources.contains_key(it))
    };
    let mut module = if from.ends_with("mod.rs") { from.with_file_name("") } else { from.with_extension("") };
    for &name in path {
        match name {
            "crate" => module = "src".into(),
            "super" => _ = module.pop(),
            _ if file_of(&module.join(name)).is_some() && !name.is_empty() => module.push(name),
            _ => {
                let Some(file) = file_of(module.components().as_path()) else { break };
                let exported = imports(&sources[&file], "\npub use ").into_iter().find(|it| it.last() == Some(&name));
                return exported
                    .filter(|_| !name.is_empty() && file != from)
                    .map_or(file.clone(), |it| definer(sources, &file, &it));
            }
        }
    }
    file_of(&module).unwrap_or(from.to_owned())
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let sources: BTreeMap<_, _> = files("src", "rs").into_iter().collect();
    let needs = |(file, source): (&PathBuf, &String)| {
        let used = imports(source, "\nuse ").into_iter().map(|path| definer(&sources, file, &path));
        (file.clone(), used.filter(|other| other != file).collect())
    };
    let mut left: BTreeMap<PathBuf, BTreeSet<PathBuf>> = sources.iter().map(needs).collect();
    assert!(left[Path::new("src/engine/driver.rs")].contains(Path::new("src/workflow/next.rs")));
    // A file that needs none of the rest, or that none of the rest needs, is in no circle.
    while let Some(free) = left.keys().find(|file| {
        left[*file].iter().all(|used| !left.contains_key(used)) || left.values().all(|used| !used.contains(*file))
    }) {
        left.remove(&free.clone());
    }
    assert!(left.is_empty(), "{:#?}", left.keys());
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
