//! What a diff adds that should not land, or be sent to a reviewer, without the user's word.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use git2::Tree;
use memchr::memmem;

use super::delta::{Delta, SUBMODULE, SYMLINK};
use super::{Repo, as_path, shown};
use crate::model::{Code, CommitId, Reason};
use crate::{Result, secrets, text};

/// A larger file is not searched for credentials.
const LARGE: usize = 10 << 20;
/// As in Linux.
const MOST_HOPS: usize = 40;
/// Of one file. With more, the file is refused even if the project has them all.
const MOST_SECRETS: usize = 1000;

struct Suspect {
    path: String,
    /// What it is, and where.
    words: String,
    value: Vec<u8>,
}

impl Repo {
    /// `deltas` lead to `tree`. What `base` holds already is no news.
    pub(super) fn hazards(&self, deltas: &[Delta], tree: &Tree, base: &CommitId) -> Result<Vec<Reason>> {
        let former: HashSet<_> = deltas.iter().filter_map(|delta| Some(delta.old?.id)).collect();
        let (mut hazards, mut suspects) = (Vec::new(), Vec::new());
        for Delta { path: bytes, old, new } in deltas {
            let (path, Some(new)) = (shown(bytes), new.filter(|side| side.mode != SUBMODULE)) else { continue };
            if new.mode == SYMLINK && self.leads_out(tree, as_path(bytes)) {
                hazards.push(Reason::at(Code::ProtectedPath, &path, "is a link that leaves the repository"));
            }
            if former.contains(&new.id) {
                continue;
            }
            let blob = self.git.find_blob(new.id)?;
            if blob.size() > LARGE {
                hazards.push(Reason::at(Code::TooLarge, &path, "is over 10 MiB, and was not searched for credentials"));
                continue;
            }
            let (content, mut found) = (blob.content(), secrets::scan(&path, blob.content()));
            let before = old.filter(|_| !found.is_empty()).and_then(|side| self.git.find_blob(side.id).ok());
            let mut seen = HashSet::new();
            found.retain(|it| seen.insert(&content[it.place.clone()]));
            found.sort_by_key(|it| it.place.start);
            for (count, secrets::Found { kind, place }) in found.into_iter().enumerate().take(MOST_SECRETS + 1) {
                let value = &content[place.clone()];
                if count == MOST_SECRETS || before.as_ref().is_none_or(|it| memmem::find(it.content(), value).is_none())
                {
                    let line = memchr::memchr_iter(b'\n', &content[..place.start]).count() + 1;
                    let (path, words) = (path.clone(), format!("{kind} in line {line}"));
                    suspects.push(Suspect {
                        path,
                        words,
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
        // An approval is for the whole file, so its reason names all that is in it.
        let in_file = |all: &[Suspect]| {
            Reason::at(Code::Secret, &all[0].path, &format!("has {}", text::listed(all.iter().map(|it| &it.words))))
        };
        let secrets = suspects.chunk_by(|one, next| one.path == next.path).map(in_file);
        Ok(hazards.into_iter().chain(secrets).map(Reason::approvable).collect())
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
        let (mut reached, mut ahead, mut hops) = (PathBuf::new(), path.to_owned(), 0);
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

/// None for binary data, whose pieces could be anywhere.
fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let text = if text.contains(&0) { &[] } else { text };
    text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty())
}
