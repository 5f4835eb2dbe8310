//! A repository in a folder that another machine can reach.
//!
//! Where a user may not mount FUSE, the folder is a local one with the mark that such a machine would leave.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use crate::crashes::with_own_mounts;
use crate::support::*;

/// Dropping it unmounts the folder.
struct Fuse {
    server: Child,
    place: PathBuf,
}

impl Fuse {
    fn over(place: &Path) -> Self {
        let server = Command::new("bindfs").args(["-f", "--no-allow-other"]).args([place, place]).spawn().unwrap();
        let mounted = format!(" {} ", place.display());
        wait_for("the mount", || fs::read_to_string("/proc/self/mountinfo").unwrap().contains(&mounted));
        Self { server, place: place.to_owned() }
    }
}

impl Drop for Fuse {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.place).status();
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

fn share(world: &World) -> Option<Fuse> {
    if fs::File::options().read(true).write(true).open("/dev/fuse").is_ok() {
        return Some(Fuse::over(&world.repo));
    }
    eprintln!("/dev/fuse is closed to this user, so the folder is marked as shared instead");
    let dir = world.repo.join(".git/supervisor");
    fs::create_dir_all(&dir).unwrap();
    supervisor::journal::Journal::share(&dir, std::time::Duration::ZERO).unwrap();
    None
}

/// With a state directory of its own, and so neither the first machine's lock nor its socket.
fn on_another_machine(world: &World, args: &[&str]) -> Done {
    Done::of(world.supervisor(args).env("XDG_STATE_HOME", world.dir.join("elsewhere")), b"")
}

fn uses_write_ahead_log(world: &World) -> bool {
    // The header has 1 here for a rollback journal.
    fs::read(world.repo.join(".git/supervisor/journal.db")).unwrap()[18] == 2
}

#[test]
fn a_journal_that_a_crash_left_with_its_log_is_converted_and_its_change_lands() {
    with_own_mounts(|| {
        let world = World::new();
        world.verified_change();
        world.crash();
        assert!(uses_write_ahead_log(&world));

        let fuse = share(&world);
        assert_eq!(world.refusals("fix"), [""; 0]);
        assert!(!uses_write_ahead_log(&world));
        world.sup(&["land", "fix"]).ok();
        assert!(world.status()["supervisor"]["pid"].is_number());
        world.sup(&["stop"]).ok();

        // As the machine that serves the folder sees it.
        drop(fuse);
        world.new_change("next", &[]);
        world.sup(&["log", "--verify"]).ok();
        assert!(!uses_write_ahead_log(&world));
    });
}

#[test]
fn a_run_goes_through_while_it_is_read_and_leaves_no_socket_or_lock_in_the_folder() {
    with_own_mounts(|| {
        let world = World::new();
        let _fuse = share(&world);
        std::thread::scope(|scope| {
            let run = scope.spawn(|| world.run(&[]).ok());
            while !run.is_finished() {
                world.status();
            }
        });
        world.sup(&["land", "fix"]).ok();
        for name in ["control.sock", "daemon.lock", "journal.db-wal", "journal.db-shm"] {
            assert!(!world.repo.join(".git/supervisor").join(name).exists(), "{name}");
        }
        world.sup(&["stop"]).ok();
        world.sup(&["log", "--verify"]).ok();

        // Nothing is open, so the next machine may have it.
        on_another_machine(&world, &["change", "new", "next"]).ok();
        world.sup(&["status"]).exits(2).says("is in use on");
        on_another_machine(&world, &["stop"]).ok();
    });
}

#[test]
fn another_machine_is_refused_while_a_change_is_open_until_the_user_hands_it_over() {
    with_own_mounts(|| {
        let world = World::new();
        world.verified_change();
        world.sup(&["stop"]).ok();
        let _fuse = share(&world);

        let owner = world.repo.join(".git/supervisor/owner.json");
        for command in [&["status"][..], &["land", "fix"], &["stop"]] {
            on_another_machine(&world, command).exits(2).says("is in use on").says(owner.to_str().unwrap());
        }
        fs::remove_file(owner).unwrap();
        // The other machine cannot see this one's worktrees.
        fs::remove_dir_all(world.home.join(".local/state")).unwrap();
        on_another_machine(&world, &["verify", "fix"]).ok();
        on_another_machine(&world, &["land", "fix"]).ok();
        on_another_machine(&world, &["stop"]).ok();
        assert_eq!(world.git(&["show", "main:value"]), "good");
        assert!(!world.home.join(".local/state").exists());
    });
}
