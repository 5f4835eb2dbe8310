//! Keeping siblings' work from one another.
//!
//! A sandbox reads the repository's git objects, and every snapshot is among them. So a sibling is lent an object
//! directory of its own: hard links to what there was before any of them started, and packs of what it needs since.

use std::fs;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Engine;
use crate::journal::Journal;
use crate::model::*;
use crate::process::{Fenced, Room, Tool, make_private_dir, remove_tree};
use crate::project::Project;
use crate::{Context, Result};

const LOANS: &str = "loans";
const OBJECTS: &str = "objects";
/// A file with the id of the run that has taken the loan up.
const BORROWER: &str = "run";
const LONGEST_UNCLAIMED: Duration = Duration::from_secs(24 * 60 * 60);

/// Dropping it gives the room the repository's own objects again, which is what the user's shell expects there.
pub struct Loan {
    link: PathBuf,
    usual: PathBuf,
}

impl Drop for Loan {
    fn drop(&mut self) {
        let _ = point(&self.link, &self.usual);
    }
}

fn point(link: &Path, target: &Path) -> std::io::Result<()> {
    let _ = fs::remove_file(link);
    symlink(target, link)
}

/// Sets the objects that there are now aside, and gives the name that they are under.
pub fn prepare(project: &Project) -> Result<String> {
    let loans = project.journal_dir.join(LOANS);
    make_private_dir(&project.journal_dir).and_then(|()| make_private_dir(&loans))?;
    let dir = tempfile::Builder::new().prefix("").rand_bytes(12).tempdir_in(loans)?;
    link_objects(project, &dir.path().join(OBJECTS))?;
    Ok(dir.keep().file_name().unwrap_or_default().to_string_lossy().into_owned())
}

fn link_objects(project: &Project, to: &Path) -> Result<()> {
    let from = project.journal_dir.with_file_name(OBJECTS);
    for entry in walkdir::WalkDir::new(&from) {
        let entry = entry?;
        let (old, new) = (entry.path(), to.join(entry.path().strip_prefix(&from)?));
        let made = match old.is_dir() {
            true => fs::create_dir_all(&new),
            false => fs::hard_link(old, &new).or_else(|_| fs::copy(old, &new).map(drop)),
        };
        // Git's temporary files come and go.
        made.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
            .cannot(format_args!("link {} to {}", old.display(), new.display()))?;
    }
    Ok(fs::create_dir_all(to.join("pack"))?)
}

/// Removes what was lent to runs that are over, or that never started.
pub fn call_in(project: &Project, journal: &Journal) {
    for dir in project.journal_dir.join(LOANS).read_dir().into_iter().flatten().flatten().map(|it| it.path()) {
        let is_over = match fs::read_to_string(dir.join(BORROWER)) {
            Ok(run) => journal.changes_of(&StreamId::new(run)).is_ok_and(|all| {
                all.iter().all(|change| change.state.has_landed() || change.state == ChangeState::Done)
            }),
            Err(_) => {
                let made = dir.metadata().and_then(|it| it.modified());
                made.is_ok_and(|made| made.elapsed().is_ok_and(|age| age > LONGEST_UNCLAIMED))
            }
        };
        if is_over {
            let _ = remove_tree(&dir);
        }
    }
}

impl Engine {
    /// If `name` is a sibling's change, leaves `room` only the objects that are that run's business.
    pub(super) fn lend_objects(&self, project: &Project, name: &ChangeName, room: &Room) -> Result<Option<Loan>> {
        let mut books = self.books();
        let Some(id) = books.journal.stream_of(name)? else { return Ok(None) };
        let stream = books.stream(&id)?;
        let Some((sibling, change)) = stream.sibling().zip(stream.change(name)) else { return Ok(None) };
        let (dir, start) = (project.journal_dir.join(LOANS).join(&sibling.loan), change.spec.base.clone());
        let own = [&change.base].into_iter().chain(change.snapshot.iter().map(|it| &it.commit));
        let mut wanted: Vec<_> = own.map(ToString::to_string).collect();
        drop(books);

        let objects = dir.join(OBJECTS);
        if !objects.exists() {
            link_objects(project, &objects)?;
        }
        fs::write(dir.join(BORROWER), id.as_str())?;
        // A builder may have moved its branch to a commit of its own, or written anything there.
        let branch = Fenced::open(&room.part(Room::GIT)).and_then(|git| git.file(Path::new("refs/heads/work")));
        let head = branch.and_then(|file| std::io::read_to_string(file.take(100))).unwrap_or_default();
        let is_known = head.trim().len() == start.as_str().len() && project.repo()?.has_tree(head.trim());
        wanted.extend(is_known.then(|| head.trim().to_owned()));
        wanted.retain(|commit| commit != start.as_str());
        if !wanted.is_empty() {
            let git = Tool::new("git", &project.env)?.in_dir(&project.root).args(["pack-objects", "-q", "--revs"]);
            let revisions = format!("{}\n^{start}\n", wanted.join("\n"));
            git.arg(objects.join("pack/pack")).input(revisions.as_bytes())?.run().cannot("lend git objects")?;
        }
        let loan = Loan { link: room.part(Room::OBJECTS), usual: project.journal_dir.with_file_name(OBJECTS) };
        point(&loan.link, &objects).cannot(format_args!("make {}", loan.link.display()))?;
        Ok(Some(loan))
    }
}
