//! What the journal names that has expired: the outputs and refs of work that finished before some time.

use std::collections::{BTreeSet, HashMap, HashSet};

use jiff::Timestamp;

use crate::Result;
use crate::journal::{Journal, Transcript};
use crate::model::*;

#[derive(Default)]
pub struct Expired {
    /// The journal's latest event when it was read.
    pub head: i64,
    pub streams: HashSet<StreamId>,
    /// Those that nothing else needs.
    pub outputs: BTreeSet<Hash>,
    pub transcripts: Vec<String>,
    /// All that have had each name, expired or not.
    changes: HashMap<ChangeName, Vec<RefOwner>>,
}

/// What a change's past says of its refs.
#[derive(Default)]
struct RefOwner {
    /// A worktree that is still there relies on the refs for what it has saved.
    has_expired: bool,
    snapshots: HashSet<CommitId>,
    landed: Option<LandedWork>,
}

struct LandedWork {
    commit: CommitId,
    /// The snapshots that led up to it.
    drafts: HashSet<CommitId>,
    last_snapshot: Option<TreeId>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RefAge {
    Current,
    /// Its work has landed, or is in the user's own history.
    Expired,
    /// It may be the only copy of some work.
    ExpiredUnlanded,
}

/// What git says of the user's own refs.
pub struct UsersHistory<'a> {
    /// The landed commits that they still reach.
    pub landings: HashSet<CommitId>,
    /// The ids of the objects that they lack.
    pub lacking: &'a HashMap<String, u64>,
}

impl Expired {
    /// A result for one of `current_trees` is likely to be recalled, so its log stays.
    pub fn read(journal: &Journal, cutoff: Timestamp, mut current_trees: HashSet<TreeId>) -> Result<Self> {
        let mut expired = Self { head: journal.head()?, ..Self::default() };
        let mut needed = HashSet::new();
        let mut remembered = Vec::new();
        for id in journal.stream_ids()? {
            let records = journal.records_after(0, Some(&id))?;
            let mut stream = Stream::new(id);
            records.iter().for_each(|record| stream.apply(record));
            let has_expired = has_finished(&stream) && records.iter().all(|it| it.at < cutoff || is_tidying(&it.event));
            for Record { event, at, .. } in &records {
                match event {
                    Event::CheckRemembered { result, .. } if *at < cutoff => {
                        remembered.push((result.tree.clone(), result.log.clone()));
                    }
                    event if has_expired => {
                        let droppable = droppable_outputs(event);
                        needed.extend(event.blobs().into_iter().filter(|it| !droppable.contains(it)).cloned());
                        expired.outputs.extend(droppable.into_iter().cloned());
                    }
                    event => needed.extend(event.blobs().into_iter().cloned()),
                }
            }
            for change in &stream.changes {
                let owner = RefOwner::of(change, &records, has_expired);
                expired.changes.entry(change.name().clone()).or_default().push(owner);
                if has_expired {
                    expired.transcripts.extend(change.sessions.iter().map(|it| it.start.session.to_string()));
                } else {
                    current_trees.extend(change.evidence.checks.iter().map(|result| result.tree.clone()));
                }
            }
            expired.streams.extend(has_expired.then_some(stream.id));
        }
        for (tree, log) in remembered {
            if current_trees.contains(&tree) {
                needed.insert(log);
            } else {
                expired.outputs.insert(log);
            }
        }
        expired.outputs.retain(|output| !needed.contains(output));
        let names = expired.changes.iter().filter(|(_, owners)| owners.iter().all(|owner| owner.has_expired));
        expired.transcripts.extend(names.map(|(name, _)| Transcript::name_for_checks(name)));
        Ok(expired)
    }

    /// Whether `record`, which came after the journal was read, takes up some of the expired work again.
    pub fn is_revived_by(&self, record: &Record) -> bool {
        self.streams.contains(&record.stream) && !is_tidying(&record.event)
    }

    pub fn landed_commits(&self) -> HashSet<CommitId> {
        let owners = self.changes.values().flatten().filter(|owner| owner.has_expired);
        owners.filter_map(|owner| Some(owner.landed.as_ref()?.commit.clone())).collect()
    }

    pub fn age_of(&self, kept: &KeptRef, users: &UsersHistory) -> RefAge {
        let Some(namesakes) = self.changes.get(&kept.owner) else { return RefAge::Current };
        let mut owners: Vec<_> = namesakes.iter().filter(|owner| owner.snapshots.contains(&kept.commit)).collect();
        if owners.is_empty() {
            owners.extend(namesakes);
        }
        if owners.iter().any(|owner| !owner.has_expired) {
            return RefAge::Current;
        }
        let is_users = |id: &str| !users.lacking.contains_key(id);
        let has_landed = |owner: &&RefOwner| {
            let landed = owner.landed.as_ref().filter(|landed| users.landings.contains(&landed.commit));
            landed.is_some_and(|landed| match kept.content {
                KeptContent::Files => landed.drafts.contains(&kept.commit),
                KeptContent::Setup | KeptContent::Stacked => true,
                KeptContent::Commits => landed.last_snapshot.as_ref() == Some(&kept.tree),
                KeptContent::Merge => false,
            })
        };
        let is_elsewhere = is_users(kept.commit.as_str())
            || kept.content == KeptContent::Files && is_users(kept.tree.as_str())
            || owners.iter().all(has_landed);
        if is_elsewhere { RefAge::Expired } else { RefAge::ExpiredUnlanded }
    }
}

impl RefOwner {
    fn of(change: &Change, records: &[Record], has_expired: bool) -> Self {
        let mut snapshots = HashSet::new();
        let mut drafts = HashSet::new();
        for record in records.iter().filter(|record| record.change.as_ref() == Some(change.name())) {
            match &record.event {
                Event::SnapshotTaken(snapshot) => _ = snapshots.insert(snapshot.commit.clone()),
                Event::Landed(_) => drafts.clone_from(&snapshots),
                _ => {}
            }
        }
        let last_snapshot = change.workspace.landed_snapshot.clone();
        let landed =
            change.landed().map(|landing| LandedWork { commit: landing.commit.clone(), drafts, last_snapshot });
        Self { has_expired: has_expired && !change.workspace.has_worktree, snapshots, landed }
    }
}

/// A run finishes as a whole. One that only answered a question has nothing but its record, so that stays.
fn has_finished(stream: &Stream) -> bool {
    let has_members = stream.changes.len() > 1;
    let is_over = |change: &Change| {
        let only_leads = change.spec.kind == ChangeKind::Lead && has_members;
        !change.is_active() && (change.removed || change.landed().is_some() || only_leads)
    };
    !stream.changes.is_empty() && stream.changes.iter().all(is_over)
}

/// Such an event does not make finished work recent.
fn is_tidying(event: &Event) -> bool {
    matches!(event, Event::WorktreeFreed | Event::Notice { .. } | Event::CommitMessagesKept { .. })
}

/// Logs, prompts and tools' input. Reports and forks are made from the rest, such as answers and lists of tests.
fn droppable_outputs(event: &Event) -> Vec<&Hash> {
    match event {
        Event::SessionStarted(_) | Event::ToolCalled(_) | Event::TestsRepeated(_) => event.blobs(),
        Event::BaseChecked(result) | Event::CheckFinished(result) => vec![&result.log],
        Event::TrialFinished(trial) => vec![&trial.result.log],
        _ => Vec::new(),
    }
}

#[test]
fn a_ref_goes_unasked_only_if_its_work_has_landed_or_the_user_has_it() {
    use KeptContent::*;
    use RefAge::{Current, Expired as Goes, ExpiredUnlanded as Unlanded};
    let commits = |ids: &[&str]| ids.iter().map(CommitId::new).collect::<HashSet<_>>();
    let landed = |commit: &str| RefOwner {
        has_expired: true,
        snapshots: commits(&["draft", "later"]),
        landed: Some(LandedWork {
            commit: CommitId::new(commit),
            drafts: commits(&["draft"]),
            last_snapshot: Some(TreeId::new("final")),
        }),
    };
    let open = RefOwner { snapshots: commits(&["new"]), ..RefOwner::default() };
    let changes = [
        ("landed", vec![landed("on-main")]),
        ("reset-away", vec![landed("gone")]),
        ("removed", vec![RefOwner { landed: None, ..landed("") }]),
        ("reused", vec![landed("on-main"), open]),
    ];
    let changes = changes.into_iter().map(|(name, owners)| (ChangeName::new(name), owners)).collect();
    let expired = Expired { changes, ..Expired::default() };
    let lacking = &["draft", "later", "new", "own", "tree", "final"].map(|id| (id.to_owned(), 1)).into();
    let users = UsersHistory { landings: commits(&["on-main"]), lacking };
    for (owner, content, commit, tree, expected) in [
        ("landed", Files, "draft", "tree", Goes),
        ("landed", Files, "later", "tree", Unlanded),
        ("landed", Setup, "own", "tree", Goes),
        ("landed", Stacked, "own", "tree", Goes),
        ("removed", Stacked, "own", "tree", Unlanded),
        ("landed", Commits, "own", "final", Goes),
        ("landed", Commits, "own", "tree", Unlanded),
        ("landed", Merge, "own", "final", Unlanded),
        ("reset-away", Files, "draft", "final", Unlanded),
        ("removed", Files, "draft", "tree", Unlanded),
        ("removed", Files, "draft", "users-tree", Goes),
        ("removed", Commits, "own", "users-tree", Unlanded),
        ("removed", Commits, "users-commit", "users-tree", Goes),
        ("reused", Files, "draft", "tree", Goes),
        ("reused", Files, "new", "tree", Current),
        ("reused", Commits, "own", "final", Current),
        ("unknown", Files, "draft", "tree", Current),
    ] {
        let kept = KeptRef {
            name: String::new(),
            owner: ChangeName::new(owner),
            content,
            commit: CommitId::new(commit),
            tree: TreeId::new(tree),
        };
        assert_eq!(expired.age_of(&kept, &users), expected, "{kept:?}");
    }
}
