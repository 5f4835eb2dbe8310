//! Names for the moments of a run, and a ledger of the work that it has paid for.
//!
//! A name counts from the last program to have ended and the last event. So it means the same in a run that has been
//! interrupted before, and one run can take many blows.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::tracer::Call;

#[rustfmt::skip]
const REMOVED_IN_BULK: [&str; 20] = [
    "/caches", "/caches.lock", "/files", "/git-pointer", "/group", "/passwd", "/home", "/git", "/locked", "/logs", "/HEAD",
    "/refs", "/.gitignore", "/.git", "/deps", "/other", "/generated", "/node_modules", "/supervisor.toml", "/index",
];

pub enum Moment {
    /// A program in a sandbox says that it will `begin`, `wrote` or has come to the `end`.
    Mark {
        what: String,
        key: String,
    },
    BeforeCommit,
    AfterCommit,
    /// The daemon's own change to a file.
    Effect(String),
    /// A step of git's or bubblewrap's.
    Helper(String),
}

#[derive(Default)]
pub struct Points {
    pub daemon: Option<i32>,
    /// Each thread's program.
    actors: HashMap<u32, &'static str>,
    /// The threads that are in a commit, with whether they have synced it.
    committing: HashMap<u32, bool>,
    last_program: String,
    /// The sequence number and the kind of the latest event, and how often each kind has come since that program.
    last_event: (i64, String),
    counts: HashMap<String, usize>,
    /// Those since that event, which hold none.
    commits: usize,
    bindings: usize,
    /// From a blow until the run is back on its course.
    is_astray: bool,
    pub commits_of_daemon: u32,
}

impl Points {
    pub fn lose_track(&mut self) {
        (self.is_astray, self.commits_of_daemon) = (true, 0);
        self.committing.clear();
        // The step that it began may be begun again, under the same name.
        let kind = self.last_event.1.rsplit_once(' ').unwrap_or_default().0;
        self.counts.entry(kind.to_owned()).and_modify(|count| *count = count.saturating_sub(1));
    }

    fn note_commit(&mut self, repo: &Path) {
        (self.commits, self.commits_of_daemon) = (self.commits + 1, self.commits_of_daemon + 1);
        let read = || {
            let flags = rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY;
            let db = rusqlite::Connection::open_with_flags(repo.join(".git/supervisor/journal.db"), flags)?;
            db.busy_timeout(std::time::Duration::ZERO)?;
            let sql = "SELECT seq, concat_ws(' ', change, record ->> 'kind', record ->> 'halt') FROM events ORDER BY seq DESC";
            db.query_row(sql, [], |row| <(i64, String)>::try_from(row))
        };
        let Some((seq, kind)) = read().ok().filter(|(seq, _)| *seq != self.last_event.0) else { return };
        let is_of_recovery =
            ["resumed", "interrupted", "pending", "broken", "abandoned"].iter().any(|it| kind.ends_with(it));
        self.is_astray &= is_of_recovery || !(self.last_event.1.contains("resumed") || kind.ends_with("plan-accepted"));
        let count = self.counts.entry(kind.clone()).or_default();
        *count += 1;
        (self.last_event, self.commits, self.bindings) = ((seq, format!("{kind} {count}")), 0, 0);
    }

    pub fn moment(&mut self, call: &Call, world: &Path) -> Option<Moment> {
        if call.name == "fcntl" {
            // SQLite's unlocking.
            self.committing.get(&call.thread).filter(|is_synced| **is_synced)?;
            return self.committing.remove(&call.thread).map(|_| Moment::AfterCommit);
        }
        if call.name == "prctl" {
            (call.args[0] == libc::PR_SET_PDEATHSIG as u64).then_some(())?;
            self.bindings += 1;
            return Some(Moment::Helper(format!("a sandbox's start, step {}", self.bindings)));
        }
        let path = call.path()?.to_string_lossy().into_owned();
        if let Some((what, key)) = path.strip_prefix("/mark/").and_then(|rest| rest.split_once('/')) {
            return Some(Moment::Mark { what: what.to_owned(), key: key.to_owned() });
        }
        let (whole, path) = (Path::new(&path), path.strip_prefix(world.to_str()?)?);
        match (self.actor(call), call.name) {
            // The log's header, at its start, is no commit.
            ("daemon", "pwrite") if path.ends_with("-wal") && call.args[3] > 0 => {
                self.committing.insert(call.thread, false).is_none().then_some(Moment::BeforeCommit)
            }
            ("daemon", "sync") if path.ends_with("-wal") => {
                self.committing.entry(call.thread).and_modify(|is_synced| *is_synced = true);
                None
            }
            // These leave the files as the next call finds them.
            (_, "sync") => None,
            (_, "mkdir" | "remove") if whole.exists() == (call.name == "mkdir") || path.contains("/objects") => None,
            // A few stand for all in the removal of a worktree.
            (_, "remove") if REMOVED_IN_BULK.iter().any(|name| outline(path).is_some_and(|it| it.ends_with(name))) => {
                None
            }
            (_, "link") if path.contains("/objects") => None,
            ("daemon", name) => Some(Moment::Effect(format!("{name} {}", outline(path)?))),
            ("git", name) => Some(Moment::Helper(format!("git's {name} {}", outline(path)?))),
            _ => None,
        }
    }

    fn actor(&mut self, call: &Call) -> &'static str {
        self.actors.entry(call.thread).or_insert_with(|| match call.about_caller("cmdline") {
            line if line.contains("\0daemon\0--root\0") => {
                self.daemon = call.process();
                "daemon"
            }
            line if line.contains("\0core.hooksPath=") || line.contains("/git-core/") => "git",
            _ => "",
        })
    }

    pub fn name(&mut self, moment: &Moment, repo: &Path) -> Option<String> {
        let what = match moment {
            Moment::Mark { what, key } => &format!("{what} {key}"),
            Moment::BeforeCommit => "before the journal's next commit",
            Moment::AfterCommit => "after the journal's next commit",
            Moment::Effect(what) | Moment::Helper(what) => what,
        };
        let name = format!("{} + {} + {} commits: {what}", self.last_program, self.last_event.1, self.commits);
        // The next daemon takes up these steps as it starts, and can be struck in them as well.
        let is_redone =
            ["sync-started", "landing-started", "landed", "freed"].iter().any(|it| self.last_event.1.contains(it));
        let name = Some(name)
            .filter(|_| !self.is_astray || is_redone && matches!(moment, Moment::Effect(_) | Moment::Helper(_)));
        match moment {
            Moment::AfterCommit => self.note_commit(repo),
            Moment::Mark { what, key } if what == "end" => {
                (self.last_program, self.bindings, self.is_astray) = (key.clone(), 0, false);
                self.counts.clear();
            }
            _ => {}
        }
        name
    }
}

/// A path without what differs between runs, and no deeper than matters. Nothing for what is thrown away.
fn outline(path: &str) -> Option<String> {
    if ["/scratch", "/transcripts", "/journal.db-shm", "/group", "/passwd"].iter().any(|part| path.contains(part)) {
        return None;
    }
    let in_state = path.split_once("/state/supervisor/").and_then(|(_, rest)| rest.split_once('/'));
    let parts = in_state.map_or(path, |(_, rest)| rest).split('/').filter(|part| !["", "."].contains(part));
    let mut parts: Vec<_> = parts.take(if in_state.is_some() { 3 } else { 6 }).collect();
    let is_unordered = |part: &&str| ["objects", "blobs", "warm"].contains(part) || part.starts_with(".tmp");
    parts.truncate(parts.iter().position(is_unordered).map_or(parts.len(), |at| at + 1));
    let is_random = |word: &&str| word.starts_with(['#', 't']) && !word.starts_with("third") && word.len() > 6;
    let is_hash = |word: &&str| word.len() >= 8 && word.chars().all(|c| c.is_ascii_hexdigit());
    let whole = parts.join("/");
    let words = whole.split_inclusive(['/', '-', '.']);
    Some(
        words
            .filter(|word| ![word.trim_end_matches(['/', '-', '.'])].iter().any(|it| is_hash(it) || is_random(it)))
            .collect(),
    )
}

#[derive(Default)]
pub struct Ledger {
    /// The program that has just ended, and how much more the supervisor may do before that counts as finished.
    ending: Option<(String, Grace)>,
    finished: HashSet<String>,
    written: HashSet<String>,
    pub faults: Vec<String>,
}

#[derive(Clone, Copy)]
pub enum Grace {
    OneWrite,
    Commits(usize),
}

impl Ledger {
    /// For each moment that passes unharmed. `grace` is nothing where programs overlap.
    pub fn note(&mut self, moment: &Moment, may_lose_files: bool, grace: impl Fn(&str) -> Option<Grace>) {
        match (moment, self.ending.take()) {
            (Moment::Mark { what, key }, _) => match what.as_str() {
                "begin" if self.finished.contains(key) => self.faults.push(format!("{key} was paid for again")),
                "wrote" => {
                    let was_safe = !may_lose_files || self.finished.contains(&format!("builder {key} 1"));
                    let is_lost = !self.written.insert(key.clone()) && was_safe;
                    self.faults.extend(is_lost.then(|| format!("the draft of {key} was lost")));
                }
                "end" => self.ending = grace(key).map(|grace| (key.clone(), grace)),
                _ => {}
            },
            (Moment::Effect(_) | Moment::BeforeCommit, Some((key, Grace::OneWrite))) => _ = self.finished.insert(key),
            (Moment::AfterCommit, Some((key, Grace::Commits(1)))) => _ = self.finished.insert(key),
            (Moment::AfterCommit, Some((key, Grace::Commits(left)))) => {
                self.ending = Some((key, Grace::Commits(left - 1)))
            }
            (_, ending) => self.ending = ending,
        }
    }

    pub fn interrupt(&mut self) {
        self.ending = None;
    }
}
