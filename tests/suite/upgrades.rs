//! Work that a released build left unfinished goes on in this one.

use serde_json::Value;

use crate::support::clis::install;
use crate::support::*;

/// The fixture names its own paths, so it is unpacked where it was made.
const AT_ITS_OWN_PLACE: &str = r#"
    mkdir ../mnt/run; tar -C ../mnt --no-same-owner -xzf "$1"
    PATH=/mnt:$PATH HOME=/mnt/home XDG_RUNTIME_DIR=/mnt/run bwrap --dev-bind / / --bind ../mnt /mnt --chdir /mnt/shop \
        sh -ec 'trap "supervisor stop >&2" EXIT; eval "$0"' "$2"
"#;

#[test]
fn a_run_in_progress_a_hand_made_change_and_an_open_finding_go_on_with_no_review_repeated() {
    let world = World::new();
    install(env!("CARGO_BIN_EXE_supervisor").as_ref(), &world.dir.join("mnt/supervisor"));
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/unfinished-1.tar.gz");
    let script = "
        supervisor log --json --kind verdict-given | wc -l
        {
            supervisor gate-check sign
            supervisor resume r1
            supervisor verify sign
            supervisor land sign
            supervisor verify till || :
            supervisor log --verify
        } >&2
        supervisor gate-check till | grep -o 'open-finding.*'
        cat basket.txt prices.txt sign.txt
        supervisor log --json --kind verdict-given";
    let done = Done::of(&mut world.command("sh", &["-ec", AT_ITS_OWN_PLACE, "sh", fixture, script]), b"").ok();

    let lines: Vec<_> = done.stdout.lines().collect();
    assert_eq!(lines[..5], ["4", "open-finding: F1 at till.txt:1: It does not lock", "1", "2", "Open"]);
    let reviewed = lines[5..].iter().map(|line| serde_json::from_str::<Value>(line).unwrap()["change"].clone());
    assert_eq!(Vec::from_iter(reviewed), ["sign", "till", "prices", "prices", "basket"]);
}
