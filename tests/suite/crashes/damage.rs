//! The marks of a power cut or a full disk, made by hand.

use serde_json::json;

use super::disks::{Disk, with_own_mounts};
use super::trial::Blow;
use crate::runs::{CHECK, GOOD, IS_BASE, events, run_until, tally};
use crate::support::*;

#[test]
fn what_a_power_cut_tears_or_leaves_locked_is_cleared_away() {
    let (world, nap) = (World::new(), Nap::new());
    world.agents(&format!("test -e big || {{ {GOOD}; seq 9999 > big; {nap}; }}; git commit -qam own"), PASS);
    run_until(&world, &nap, &["--land"]);
    world.crash();
    world.shell(
        r#"place=$(echo ~/.local/state/supervisor/*); own=$place/private/fix
        object() { echo .git/objects/$(git hash-object -w $place/worktrees/fix/$1 | sed 's,..,&/,'); }
        value=$(object value) big=$(object big); chmod u+w $value $big
        mkdir -p .git/refs/supervisor .git/refs/supervisor-history/fix
        tree=$(printf '100644 blob %s\tbig\n' $(git hash-object $place/worktrees/fix/big) | git mktree)
        git commit-tree -m torn $tree > .git/refs/supervisor-history/fix/snapshot-1
        truncate -s 0 $value .git/refs/supervisor/fix $own/index-*; truncate -s 4096 $big
        touch .git/refs/supervisor/fix.lock .git/worktrees/fix/HEAD.lock $own/git/index.lock $(echo $own/index-*).lock"#,
    );
    world.sup(&["resume", "r1"]).ok();
    assert_eq!(tally(&world), json!(["landed", 1, 1]));
    assert_eq!(world.shell("git fsck --no-dangling 2>&1; cat value; wc -l < big"), "good\n9999");
}

#[test]
fn a_check_that_runs_out_of_space_has_not_failed_unless_there_is_plenty() {
    with_own_mounts(|| {
        let world = World::new();
        let _disk = Disk::under(&world, Blow::FullDisk);
        // It tidies up after itself, so that the disk is full only for a moment.
        world.policy("", &format!("trap 'rm -f big' EXIT; {IS_BASE} || {{ head -c 20M /dev/zero > big && {CHECK}; }}"));
        world.run(&["--land"]).exits(2).says(&format!("the disk at {} is full", world.dir.display()));
        assert_eq!(events(&world, "check-finished").len(), 0);

        world.shell("mount --options-mode ignore -o remount,size=2g ..");
        world.sup(&["launch", "--no-tmux", "--detach", "--resume"]).ok();
        wait_for("the landing", || tally(&world) == json!(["landed", 1, 1]));

        world.policy("", "echo more > /dev/full || /bin/echo more > /dev/full");
        write(world.new_change("next", &[]).join("other"), "new");
        world.sup(&["verify", "next"]).exits(1).says("No space left on device").says("check-failed");
        world.sup(&["stop"]).ok();
    });
}
