//! Real ssh, to two hosts in network namespaces that cannot see the repository.

use std::process::{Child, Stdio};

use super::support::*;
use crate::support::*;

struct Cluster(Child);

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn checks_run_side_by_side_on_two_hosts_through_ssh() {
    let (world, naps) = (World::new(), [Nap::new(), Nap::new()]);
    let dir = world.dir.join("cluster");
    let mut command = world.command(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/cluster.sh"), &["ssh"]);
    command.arg(&dir).args([PROGRAM, "2"]).args([&world.repo, &world.home]).current_dir("/").stdin(Stdio::null());
    let mut cluster = Cluster(command.spawn().unwrap());
    wait_for("the cluster", || {
        assert_eq!(cluster.0.try_wait().unwrap(), None);
        dir.join("executors.toml").exists()
    });
    world.only_executors("", &std::fs::read_to_string(dir.join("executors.toml")).unwrap());
    world.policy("", &format!("case $(cat value) in good) {};; bad) {}; exit 1;; esac; true", naps[0], naps[1]));
    std::thread::scope(|scope| {
        for (name, status) in [("good", 0), ("bad", 1)] {
            let world = &world;
            world.change_to(name, name);
            scope.spawn(move || world.sup(&["verify", name]).exits(status));
        }
        naps.iter().for_each(Nap::wait_until_asleep);
        naps.iter().for_each(Nap::wake);
    });
    let mut executors: Vec<_> =
        world.events_of_kind("check-finished").iter().map(|it| it["executor"].clone()).collect();
    executors.sort_by_key(ToString::to_string);
    assert_eq!(executors, ["w1", "w2"]);
    assert_eq!((world.refusals("good"), world.refusals("bad")), (vec![], vec!["check-failed".to_owned()]));
}
