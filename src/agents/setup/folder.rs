//! A directory of skills, commands, subagents or rules, and its place in an agent's home.

use std::path::{Path, PathBuf};

use super::automation::{TRUST, version};
use super::own_files::{self, LARGEST_FILE, OwnFile};
use super::{Definition, Holds, OWN_SKILL, Setup, Sources, front_matter};
use crate::{Result, text};

const SKILL_FILE: &str = "SKILL.md";
const MOST_ENTRIES: usize = 5000;
/// For all files of a setup together, since they are written at each turn.
const MOST_BYTES: usize = 64 << 20;

pub struct Folder {
    pub holds: Holds,
    /// Of the files that it holds.
    pub extension: &'static str,
    /// The user's own if absolute, and otherwise on the target.
    pub source: PathBuf,
    pub in_home: String,
    /// Put before the names of what it holds.
    pub prefix: String,
}

/// One definition. Each file has its path in the folder and its real one, and the main file is first.
struct Entry {
    name: String,
    files: Vec<(String, PathBuf)>,
}

impl Folder {
    /// Of Markdown.
    pub fn new(holds: Holds, source: impl Into<PathBuf>, in_home: impl Into<String>) -> Self {
        Self { holds, extension: "md", source: source.into(), in_home: in_home.into(), prefix: String::new() }
    }

    /// What is in the setup already keeps its place.
    pub(super) fn add_to(&self, setup: &mut Setup, sources: &Sources, trusted: &[String]) -> Result<()> {
        let mut room = MOST_BYTES.saturating_sub(setup.files.values().map(Vec::len).sum());
        for entry in self.entries(sources)? {
            let Some((main, real)) = entry.files.first() else { continue };
            let path = self.place_of(main);
            let is_ours = self.holds == Holds::Skills && entry.name == OWN_SKILL;
            if is_ours || setup.files.contains_key(&path) || setup.turned_off.contains(real) {
                continue;
            }
            match self.request_for(&entry, sources)? {
                Some(_) if self.source.is_absolute() => {
                    let cause = format!("{}: it has hooks or servers that are made for your machine", self.shown(main));
                    setup.leave_out(cause, "Take those out of it, or commit it in the project.");
                    continue;
                }
                Some(request) if !trusted.contains(&request) => {
                    setup.leave_out(format!("{request}: you have not agreed to it"), TRUST);
                    continue;
                }
                _ => {}
            }
            for (within, real) in &entry.files {
                let Some(content) = self.read(within, real, sources, setup)? else { continue };
                if content.len() > room {
                    setup.leave_out(format!("{}: the setup has reached 64 MiB", self.shown(within)), "Remove some.");
                    return Ok(());
                }
                room -= content.len();
                setup.files.insert(self.place_of(within), content);
            }
            if setup.files.contains_key(&path) {
                let name = format!("{}{}", self.prefix, entry.name);
                setup.definitions.push(Definition { holds: self.holds, name, path });
            }
        }
        Ok(())
    }

    pub(super) fn requests(&self, sources: &Sources) -> Result<Vec<String>> {
        let entries = self.entries(sources)?;
        entries.iter().filter_map(|entry| self.request_for(entry, sources).transpose()).collect()
    }

    /// For a definition that brings hooks or servers of its own.
    fn request_for(&self, entry: &Entry, sources: &Sources) -> Result<Option<String>> {
        let mut automating = Vec::new();
        let is_loaded = |within: &str| self.holds != Holds::Skills || within.to_lowercase().ends_with("/skill.md");
        for (_, real) in entry.files.iter().filter(|(within, _)| is_loaded(within)) {
            let content = match real.is_absolute() {
                true => text::as_saved(&own_files::start_of(real).unwrap_or_default()),
                false => sources.committed(&real.to_string_lossy())?,
            };
            let has_servers = self.extension == "toml" && defines_more_than_an_agent(&content);
            if has_servers || front_matter::may_automate(&content) {
                automating.push(content);
            }
        }
        let main = entry.files.first().filter(|_| !automating.is_empty());
        let version = version(automating.concat());
        Ok(main.map(|(main, _)| format!("the hooks or servers in {}, for builders ({version})", self.shown(main))))
    }

    fn entries(&self, sources: &Sources) -> Result<Vec<Entry>> {
        let mut files = match self.source.is_absolute() {
            true => own_files::files_under(&self.source, MOST_ENTRIES),
            false => sources.repo.files_under(sources.tip, &self.source.to_string_lossy(), MOST_ENTRIES)?,
        };
        files.retain(|(within, _)| !within.split('/').any(own_files::is_clutter));
        if self.holds == Holds::Skills {
            return Ok(skills(files));
        }
        let entry = |(within, real): (String, PathBuf)| {
            let name = within.strip_suffix(self.extension)?.strip_suffix('.')?.replace('/', ":");
            Some(Entry { name, files: vec![(within, real)] })
        };
        Ok(files.into_iter().filter_map(entry).collect())
    }

    fn read(&self, within: &str, real: &Path, sources: &Sources, setup: &mut Setup) -> Result<Option<Vec<u8>>> {
        const PASS_IT: &str = "If agents may have it, keep it in a variable and name that in `sandbox.env`.";
        let file = match real.is_absolute() {
            true => own_files::read(real),
            false => match sources.repo.file_at(sources.tip, real)? {
                Some(content) if content.len() > LARGEST_FILE => OwnFile::TooLarge,
                content => content.map_or(OwnFile::Unreadable, OwnFile::Clean),
            },
        };
        let shown = self.shown(within);
        match file {
            // The programs read neither a byte-order mark nor carriage returns as an editor means them.
            OwnFile::Clean(content) if within.ends_with(".md") => return Ok(Some(as_typed(&content))),
            OwnFile::Clean(content) => return Ok(Some(content)),
            OwnFile::Redacted(content) => {
                setup.leave_out(format!("a part of {shown}: it looks like a credential"), PASS_IT);
                return Ok(Some(as_typed(&content)));
            }
            OwnFile::Credential => setup.leave_out(format!("{shown}: it looks like a credential"), PASS_IT),
            OwnFile::TooLarge => setup.leave_out(format!("{shown}: it is larger than 1 MiB"), "Split it."),
            OwnFile::Unreadable => setup.leave_out(format!("{shown}: it cannot be read"), "Check its permissions."),
        }
        Ok(None)
    }

    fn place_of(&self, within: &str) -> String {
        // Rules add up, so the project's must not take the place of the user's.
        let mark = if self.holds == Holds::Rules && self.source.is_relative() { "project-" } else { "" };
        format!("{}/{mark}{within}", self.in_home)
    }

    fn shown(&self, within: &str) -> String {
        self.source.join(within).display().to_string()
    }
}

fn as_typed(content: &[u8]) -> Vec<u8> {
    text::as_saved(content).into_bytes()
}

/// A subagent in TOML is a layer of configuration, and can set anything.
fn defines_more_than_an_agent(content: &str) -> bool {
    const PLAIN: [&str; 7] = [
        "name",
        "description",
        "developer_instructions",
        "nickname_candidates",
        "model",
        "model_reasoning_effort",
        "sandbox_mode",
    ];
    content.parse::<toml::Table>().map_or(true, |table| table.keys().any(|key| !PLAIN.contains(&key.as_str())))
}

/// Each directory with a `SKILL.md`, and all that is under it. `files` has the shallow ones first.
fn skills(files: Vec<(String, PathBuf)>) -> Vec<Entry> {
    let mut dirs: Vec<&str> = Vec::new();
    let mut entries = Vec::new();
    for main in &files {
        let Some(dir) = main.0.strip_suffix(SKILL_FILE).filter(|dir| dir.ends_with('/')) else { continue };
        if dirs.iter().any(|outer| dir.starts_with(outer)) {
            continue;
        }
        dirs.push(dir);
        let others = files.iter().filter(|file| file.0.starts_with(dir) && *file != main);
        let name = dir.rsplit('/').nth(1).unwrap_or_default().to_owned();
        entries.push(Entry { name, files: [main].into_iter().chain(others).cloned().collect() });
    }
    entries
}
