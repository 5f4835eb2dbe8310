//! What a diff adds that should not land, or be sent to a reviewer, without the user's word.

use std::borrow::Cow;
use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use git2::Tree;
use memchr::memmem;

use super::delta::{Delta, SUBMODULE, SYMLINK, Side};
use super::edits::side_at;
use super::{Repo, as_path, shown};
use crate::model::{Code, CommitId, Reason};
use crate::{Result, secrets, text};

/// A larger file is not searched for credentials.
const LARGE: usize = 10 << 20;
/// As in Linux.
const MOST_HOPS: usize = 40;
/// Of one file. With more, the file is refused even if the project has them all.
const MOST_SECRETS: usize = 1000;

pub(super) struct Suspect {
    pub path: Vec<u8>,
    /// What it is, and where.
    words: String,
    /// Empty when it stands for the whole file.
    pub value: Vec<u8>,
}

impl Repo {
    /// `deltas` lead to `tree`. What `base` holds already is no news.
    pub(super) fn hazards(&self, deltas: &[Delta], tree: &Tree, base: &CommitId) -> Result<Vec<Reason>> {
        let mut hazards = Vec::new();
        for Delta { path, new, .. } in deltas {
            if new.is_some_and(|side| side.mode == SYMLINK) && self.leads_out(tree, as_path(path)) {
                hazards.push(Reason::at(Code::ProtectedPath, &shown(path), "is a link that leaves the repository"));
            }
        }
        for (delta, new) in new_content(deltas) {
            if self.git.odb()?.read_header(new.id)?.0 > LARGE {
                let predicate = "is over 10 MiB, and was not searched for credentials";
                hazards.push(Reason::at(Code::TooLarge, &shown(&delta.path), predicate));
            }
        }
        // An approval is for the whole file, so its reason names all that is in it.
        for in_file in self.suspects(deltas, base)?.chunk_by(|one, next| one.path == next.path) {
            hazards.push(Reason::at(Code::Secret, &shown(&in_file[0].path), &format!("has {}", in_words(in_file))));
        }
        Ok(hazards.into_iter().map(Reason::approvable).collect())
    }

    /// The credentials that the commits from `base` to `head` have and its files lack. A push would publish them.
    pub fn credentials_in_history(&self, base: &CommitId, head: &CommitId) -> Result<Vec<Reason>> {
        let last = self.tree(head)?;
        let is_still_there = |suspect: &Suspect| {
            let blob = side_at(&last, &suspect.path).and_then(|side| self.git.find_blob(side.id).ok());
            blob.is_some_and(|blob| memmem::find(&as_text(blob.content()), &suspect.value).is_some())
        };
        let mut walk = self.git.revwalk()?;
        walk.push(self.oid(head)?)?;
        walk.hide(self.oid(base)?)?;
        let mut reasons = Vec::new();
        for id in walk {
            let commit = self.git.find_commit(id?)?;
            let id = CommitId::new(commit.id());
            let name = format!("{id:.12}");
            let parents = commit.parents().map(|parent| parent.tree()).collect::<Result<Vec<_>, _>>()?;
            let mut deltas = self.deltas(parents.first(), &commit.tree()?)?;
            deltas.retain(|delta| parents.iter().skip(1).all(|parent| side_at(parent, &delta.path) != delta.new));
            if deltas.iter().filter_map(|delta| delta.new).any(|side| !self.has_object(&side.id.to_string())) {
                self.fetch_missing(&id)?;
            }
            let mut suspects = self.suspects(&deltas, base)?;
            suspects.retain(|suspect| !is_still_there(suspect));
            for in_file in suspects.chunk_by(|one, next| one.path == next.path) {
                let predicate = format!("has {}, which stays in the history; rewrite that commit", in_words(in_file));
                reasons.push(Reason::at(Code::Secret, &format!("{name}:{}", shown(&in_file[0].path)), &predicate));
            }
            if let Some(found) = secrets::scan("", commit.message_bytes()).first() {
                reasons.push(Reason::at(Code::Secret, &name, &format!("has {} in its message; reword it", found.kind)));
            }
        }
        Ok(reasons.into_iter().map(Reason::approvable).collect())
    }

    /// The credentials that `deltas` add, in the order of their paths.
    pub(super) fn suspects(&self, deltas: &[Delta], base: &CommitId) -> Result<Vec<Suspect>> {
        let mut suspects = Vec::new();
        for (Delta { path, old, .. }, new) in new_content(deltas) {
            if self.git.odb()?.read_header(new.id)?.0 > LARGE {
                continue;
            }
            let blob = self.git.find_blob(new.id)?;
            let content = &*as_text(blob.content());
            let mut found = secrets::scan(&shown(path), content);
            let before = old.filter(|_| !found.is_empty()).and_then(|side| self.git.find_blob(side.id).ok());
            let before = before.as_ref().map(|blob| as_text(blob.content()));
            let mut seen = HashSet::new();
            found.retain(|it| seen.insert(&content[it.place.clone()]));
            found.sort_by_key(|it| it.place.start);
            for (count, secrets::Found { kind, place }) in found.into_iter().enumerate().take(MOST_SECRETS + 1) {
                let value = &content[place.clone()];
                if count == MOST_SECRETS || before.as_ref().is_none_or(|it| memmem::find(it, value).is_none()) {
                    let line = memchr::memchr_iter(b'\n', &content[..place.start]).count() + 1;
                    suspects.push(Suspect {
                        path: path.clone(),
                        words: format!("{kind} in line {line}"),
                        value: if count == MOST_SECRETS { Vec::new() } else { value.to_vec() },
                    });
                }
            }
        }
        let published = self.lines_held(base, &suspects);
        let is_news =
            |it: &Suspect| lines(&it.value).next().is_none() || lines(&it.value).any(|it| !published.contains(it));
        suspects.retain(is_news);
        secrets::withhold(suspects.iter().flat_map(|it| lines(&it.value)));
        Ok(suspects)
    }

    /// Those lines of the suspects that `commit` has in any file. If that cannot be told, none.
    fn lines_held(&self, commit: &CommitId, suspects: &[Suspect]) -> HashSet<Vec<u8>> {
        let wanted = suspects.iter().flat_map(|it| lines(&it.value)).collect::<Vec<_>>().join(&b'\n');
        let search = || {
            let options = ["grep", "--no-color", "--no-line-number", "--no-column", "-ahoF", "-f", "-"];
            self.cli()?.args(options).args([commit.as_str(), "--"]).input(&wanted)?.run()
        };
        let report = if wanted.is_empty() { Vec::new() } else { search().unwrap_or_default() };
        lines(&report).map(<[u8]>::to_vec).collect()
    }

    /// Whether the link at `path` ends outside `tree`, or in git's own directory, by way of whatever other links.
    fn leads_out(&self, tree: &Tree, path: &Path) -> bool {
        let mut reached = PathBuf::new();
        let mut ahead = path.to_owned();
        let mut hops = 0;
        loop {
            let mut rest = ahead.components();
            match rest.next() {
                None => return false,
                Some(Component::Normal(name)) if !name.eq_ignore_ascii_case(".git") => reached.push(name),
                Some(Component::CurDir) => {}
                Some(Component::ParentDir) if reached.pop() => {}
                Some(_) => return true,
            }
            let link = tree.get_path(&reached).ok().filter(|entry| entry.filemode() as u32 == SYMLINK);
            ahead = match link.and_then(|entry| self.git.find_blob(entry.id()).ok()) {
                Some(_) if hops == MOST_HOPS => return false,
                Some(target) => {
                    hops += usize::from(reached.pop());
                    as_path(target.content()).join(rest)
                }
                None => rest.as_path().to_owned(),
            };
        }
    }
}

/// Those of `deltas` that bring content which none of them had before.
fn new_content(deltas: &[Delta]) -> impl Iterator<Item = (&Delta, Side)> {
    let former: HashSet<_> = deltas.iter().filter_map(|delta| Some(delta.old?.id)).collect();
    let with_new_side = deltas.iter().filter_map(|delta| Some((delta, delta.new?)));
    with_new_side.filter(move |(_, new)| new.mode != SUBMODULE && !former.contains(&new.id))
}

/// In UTF-8, if a byte-order mark says what it is in.
pub(super) fn as_text(content: &[u8]) -> Cow<'_, [u8]> {
    match encoding_rs::Encoding::for_bom(content).filter(|(encoding, _)| *encoding != encoding_rs::UTF_8) {
        Some((encoding, _)) => encoding.decode(content).0.into_owned().into_bytes().into(),
        None => content.into(),
    }
}

fn in_words(suspects: &[Suspect]) -> String {
    text::listed(suspects.iter().map(|suspect| &suspect.words))
}

/// None for binary data, whose pieces could be anywhere.
fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let text = if text.contains(&0) { &[] } else { text };
    text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty())
}
