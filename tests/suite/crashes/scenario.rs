//! The run that is put through everything, and what must be true of it in the end.
//!
//! `first` comes to conflict with a commit of the user's. `second` depends on it, commits on its own, and is sent back
//! by a finding. `third`, if there is one, works beside them. Each program says what it does by trying to remove
//! `/mark/WHAT/KEY`, which the tracer sees, so that the count of work done does not rest on the supervisor's word.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};
use supervisor::journal::Blobs;
use supervisor::model::Hash;

use crate::support::*;

const MARK: &str = r#"set -e; mark() { rmdir "/mark/$1/$key" 2>/dev/null || :; }"#;
/// With the files' names, since a builder on a full disk leaves an empty file, which makes another tree.
const CONTENT: &str = "$(cksum value */draft */mended 2>/dev/null | cksum)";

const BUILDER: &str = r#"
    own=$SUPERVISOR_CHANGE
    grep -q whole node_modules/dep
    test -s $own/draft || { mkdir -p $own; echo $own > $own/draft; key=$own mark wrote; }
    [ "$SUPERVISOR_OPEN_FINDINGS" = [] ] || echo mended > $own/mended
    case $own in
        first) if git grep -q theirs HEAD -- value; then echo ours and theirs; else echo ours; fi > value ;;
        second) git commit -q --allow-empty -m 'its own' || : ;;
    esac"#;

pub fn world() -> World {
    let world = World::new();
    let marked = |key: &str, script: &str| format!("{MARK}; key=\"{key}\"; mark begin; {script}\nmark end");
    let verifier = format!("if [ $SUPERVISOR_CHANGE = second -a ! -e second/mended ]; then {BLOCK}; else {PASS}; fi");
    world.agents(
        &marked("builder $SUPERVISOR_CHANGE $SUPERVISOR_ATTEMPT", BUILDER),
        &marked(&format!("review $SUPERVISOR_CHANGE {CONTENT}"), &verifier),
    );
    write(world.repo.join("deps"), "whole\n");
    let install = "mkdir -p node_modules; cp deps node_modules/dep";
    // Only the target's is kept. A checkout with new files has its own, each time.
    let install =
        json!(format!("if [ -e first ] || [ -e third ]; then {install}; else {}; fi", marked("install", install)));
    let check = marked(&format!("check {CONTENT}"), "grep -q whole node_modules/dep; test -s generated");
    // Two attempts are just enough, so that none can be wasted.
    world.policy(&format!("install = {install}\nsetup = 'echo more >> generated'\nlimits.attempts = 2"), &check);
    world.shell("git checkout -qb theirs; echo theirs > value; git commit -qam theirs; git checkout -q main");
    world
}

pub fn write_plan(world: &World, names: &[&str]) {
    let table = |name: &&str| {
        let (also, after) = (if *name == "first" { ", 'value'" } else { "" }, ["first"]);
        let after = json!(after[..usize::from(*name == "second")]);
        format!("[[changes]]\nname = '{name}'\ntask = 'Write {name}'\nowns = ['{name}/**'{also}]\nafter = {after}\n")
    };
    write(world.dir.join("plan.toml"), names.iter().map(table).collect::<String>());
}

/// The user's commit arrives as this ends.
pub const CUE: &str = "builder first 1";

pub fn move_the_target(world: &World) {
    world.shell("git merge -q --ff-only theirs; sync -f .");
}

#[track_caller]
pub fn assert_not_half_landed(world: &World, names: &[&str]) {
    let commits = world.git(&["rev-list", "--count", "theirs..main"]).parse().unwrap();
    assert!([0, names.len()].contains(&commits), "{commits} commits landed");
    assert_eq!(world.git(&["--no-optional-locks", "status", "--porcelain", "--ignored"]), "");
}

pub fn assert_landed_once_and_whole(world: &World, names: &[&str]) {
    let mut files: Vec<_> = names.iter().map(|name| format!("{name}/draft:{name}")).collect();
    files.extend(["second/mended:mended", "value:ours and theirs"].map(str::to_owned));
    files.sort();
    let found = world.shell("git diff --name-only theirs main | xargs grep -H ''");
    assert_eq!(found, files.join("\n"));
    assert_eq!(world.git(&["rev-list", "--count", "theirs..main"]), names.len().to_string());
    assert_not_half_landed(world, names);
    assert_eq!(world.shell("git fsck --no-dangling 2>&1; find .git -name '*.lock' ! -name daemon.lock"), "");
    assert_journal_is_sound(world, names);
}

/// Apart from a power cut, which may tear the builder's own git directory, so that it stays for the user to see.
pub fn assert_tidy(world: &World) {
    assert_eq!(world.shell("find ~/.local/state/supervisor/*/ -mindepth 2 -maxdepth 2 ! -path '*/warm/*'"), "");
    assert_eq!(world.shell("ls .git/worktrees"), "");
    assert_eq!(world.git(&["log", "-1", "--format=%s", "--glob=refs/supervisor-history/second/builder-*"]), "its own");
}

fn assert_journal_is_sound(world: &World, names: &[&str]) {
    let dir = world.repo.join(".git/supervisor");
    let db = rusqlite::Connection::open(dir.join("journal.db")).unwrap();
    assert_eq!(db.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(), "ok");
    let mut rows = db.prepare("SELECT record, hash FROM events ORDER BY seq").unwrap();
    let rows = rows.query_map([], |row| Ok((row.get::<_, String>(0)?, row.get::<_, String>(1)?))).unwrap();

    let (mut chain, mut live, mut done, mut objects) = (String::new(), HashMap::new(), HashSet::new(), Vec::new());
    for (record, hash) in rows.map(Result::unwrap) {
        chain = Hash::of(chain + &record).to_string();
        assert_eq!(chain, hash);
        let event: Value = serde_json::from_str(&record).unwrap();
        let (kind, change) = (event["kind"].as_str().unwrap(), event["change"].to_string());
        let mut once = |what: String| assert!(done.insert(format!("{change} {kind} {what}")), "twice: {event}");
        match kind {
            "session-started" => assert!(live.insert(change.clone(), event.clone()).is_none(), "two at once: {event}"),
            "session-ended" => match (live.remove(&change).unwrap(), event["ending"]["how"].as_str().unwrap()) {
                (start, "finished") if start["role"] == "builder" => once(start["attempt"].to_string()),
                (_, how) => assert!(["finished", "stopped"].contains(&how), "{event}"),
            },
            "verdict-given" => once(event["digest"].to_string()),
            "check-finished" | "base-checked" => assert!(event["failure"].is_null(), "{event}"),
            "landed" => once(String::new()),
            _ => {}
        }
        for hash in ["prompt", "answer", "log"].iter().filter_map(|field| event[field].as_str()) {
            assert_eq!(Hash::of(Blobs::beside_journal(&dir).bytes(&Hash::new(hash)).unwrap()).as_str(), hash);
        }
        let fields = ["commit", "tree", "base", "onto", "saved", "merged", "before", "after"];
        objects.extend(fields.iter().filter_map(|field| event[field].as_str().map(str::to_owned)));
    }
    assert!(live.is_empty(), "{live:?}");
    assert_eq!(done.iter().filter(|it| it.contains(" landed ")).count(), names.len() + 1);
    world.shell(&format!("git rev-list --quiet --objects {}", objects.join(" ")));
}
