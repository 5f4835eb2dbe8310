//! Measuring the record of past work, in git and beside the journal, and dropping what has expired.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;

use super::expired::{Expired, RefAge, UsersHistory};
use super::stored::{GcOptions, Stored, size};
use crate::engine::Engine;
use crate::journal::{Journal, Tail, Transcript};
use crate::model::*;
use crate::project::Project;
use crate::repo::Repo;
use crate::store::LockedStore;
use crate::{Result, refuse, text};

/// The journal is locked while so many are dropped.
const OUTPUTS_AT_ONCE: usize = 200;
/// An output is stored before the event that names it, and work that is under way may be between the two.
const LONGEST_WAIT_FOR_AN_EVENT: Duration = Duration::from_hours(1);
/// Takes the place of a transcript, so that whatever shows one says so.
const DROPPED_TRANSCRIPT: &str = "[`supervisor gc` has dropped this transcript]\n";
const SNAPSHOTS: &str = "snapshots in git";

impl Engine {
    pub(super) fn gc_records(&self, project: &Project, options: GcOptions) -> Result<Vec<Stored>> {
        let repo = project.repo()?;
        // Before the journal, which then knows the owner of each.
        let refs = repo.kept_refs();
        let expired = match options.older_than {
            Some(age) => {
                let cutoff = Timestamp::now().checked_sub(age).unwrap_or(Timestamp::MIN);
                Expired::read(&project.journal()?, cutoff, repo.trees_of_branches()?)?
            }
            None => Expired::default(),
        };
        let path = project.journal_dir.clone();
        let whole = size(&path).saturating_sub(size(&project.history_dir()));
        let mut items = match refs.and_then(|refs| self.gc_refs(&repo, refs, &expired, options)) {
            // One broken ref of the user's is no reason to fail at all the rest.
            Err(problem) if options.older_than.is_none() => {
                let kept = Some(format!("git cannot measure them: {}", problem.cause));
                vec![Stored { what: SNAPSHOTS.to_owned(), path: repo.common_dir()?.join("objects"), bytes: 0, kept }]
            }
            items => items?,
        };
        let dropped = [self.drop_outputs(project, &expired, options)?, drop_transcripts(project, &expired, options)?];
        let bytes = whole.saturating_sub(dropped.iter().flatten().map(|item| item.bytes).sum());
        items.extend(dropped.into_iter().flatten());
        let kept = if options.older_than.is_some() { "evidence" } else { "evidence; --older-than drops old logs" };
        items.push(Stored { what: "journal and logs".to_owned(), bytes, path, kept: Some(kept.to_owned()) });
        Ok(items)
    }

    fn gc_refs(&self, repo: &Repo, refs: Vec<KeptRef>, expired: &Expired, options: GcOptions) -> Result<Vec<Stored>> {
        let mut sizes = repo.objects_held_only_by(&refs)?;
        let users = UsersHistory { landings: repo.held_by_user(expired.landed_commits())?, lacking: &sizes };
        let [mut current, mut unlanded, mut old] = [const { Vec::new() }; 3];
        for kept in refs {
            match expired.age_of(&kept, &users) {
                RefAge::Current => current.push(kept),
                RefAge::ExpiredUnlanded if !options.force => unlanded.push(kept),
                RefAge::ExpiredUnlanded | RefAge::Expired => old.push(kept),
            }
        }
        let owners = text::listed(BTreeSet::from_iter(unlanded.iter().map(|it| it.owner.as_str())));
        let mut items = Vec::new();
        // An object counts for the first of these that holds it.
        for (refs, what, kept) in [
            (&current, SNAPSHOTS.to_owned(), Some("they keep work; --older-than drops old ones")),
            (&unlanded, format!("unlanded work of {owners}"), Some("it may exist nowhere else; --force drops it")),
            (&old, "old snapshots, which `git gc` then prunes".to_owned(), None),
        ] {
            if !refs.is_empty() {
                let bytes = take_sizes(&mut sizes, repo.objects_added_by(refs)?);
                items.push(Stored {
                    what,
                    path: repo.common_dir()?.join("objects"),
                    bytes,
                    kept: kept.map(str::to_owned),
                });
            }
        }
        if !old.is_empty() && !options.dry_run {
            named_since(&self.store.lock(), expired)?;
            repo.delete_refs(&old)?;
        }
        Ok(items)
    }

    fn drop_outputs(&self, project: &Project, expired: &Expired, options: GcOptions) -> Result<Option<Stored>> {
        let blobs = project.blobs();
        // One that has been lost or altered must go on showing as that.
        let sound: Vec<_> = expired.outputs.iter().filter(|output| blobs.is_intact(output)).collect();
        let mut count = 0;
        let mut bytes = 0;
        for some in sound.chunks(OUTPUTS_AT_ONCE) {
            let mut store = self.store.lock();
            let named = named_since(&store, expired)?;
            let is_at_work = store.claims().next().is_some();
            let is_needed = |output: &Hash| {
                named.contains(output) || is_at_work && blobs.was_put_within(output, LONGEST_WAIT_FOR_AN_EVENT)
            };
            let outputs: Vec<_> = some.iter().copied().filter(|output| !is_needed(output)).cloned().collect();
            count += outputs.len();
            bytes += outputs.iter().map(|output| size(&blobs.path(output))).sum::<u64>();
            if !outputs.is_empty() && !options.dry_run {
                store.append(
                    &StreamId::new(Journal::GC_STREAM),
                    vec![(None, Event::OutputsDropped { outputs: outputs.clone() })],
                )?;
                blobs.drop_all(&outputs, store.journal().head()?)?;
            }
        }
        let what = "old logs and prompts".to_owned();
        Ok((count > 0).then(|| Stored { what, path: project.journal_dir.clone(), bytes, kept: None }))
    }
}

fn take_sizes(sizes: &mut HashMap<String, u64>, ids: HashSet<String>) -> u64 {
    ids.iter().filter_map(|id| sizes.remove(id)).sum()
}

/// The outputs that events have named since `expired` was read. It refuses if those have taken up its work again.
fn named_since(store: &LockedStore, expired: &Expired) -> Result<HashSet<Hash>> {
    let mut named = HashSet::new();
    for id in store.journal().streams_since(expired.head)?.iter().filter(|id| id.as_str() != Journal::GC_STREAM) {
        for record in store.journal().records_after(expired.head, Some(id))? {
            if expired.is_revived_by(&record) {
                refuse!("{id} was taken up again while gc ran", "Run the command again.");
            }
            named.extend(record.event.blobs().into_iter().cloned());
        }
    }
    Ok(named)
}

fn drop_transcripts(project: &Project, expired: &Expired, options: GcOptions) -> Result<Option<Stored>> {
    let dir = &project.journal_dir;
    let mut bytes = None;
    for name in &expired.transcripts {
        let mut tail = Tail::of(dir, name);
        if ["", DROPPED_TRANSCRIPT].contains(&tail.read()?.as_str()) {
            continue;
        }
        *bytes.get_or_insert(0) += size(tail.path()) + size(&tail.path().with_extension("earlier"));
        if !options.dry_run {
            Transcript::create(dir, name)?.write(DROPPED_TRANSCRIPT)?;
        }
    }
    Ok(bytes.map(|bytes| Stored { what: "old transcripts".to_owned(), path: dir.clone(), bytes, kept: None }))
}
