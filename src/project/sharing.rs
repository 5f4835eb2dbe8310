//! A repository that more than one machine can reach, as in a virtual machine's shared folder or on NFS.
//!
//! Locks there may not reach from one machine to another, and each machine keeps its worktrees to itself. So one
//! machine *owns* the repository, for as long as its daemon runs or any change is open, and the others are refused.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Project;
use crate::journal::Journal;
use crate::os::{self, make_private_dir};
use crate::{Context, Problem, Result};

const OWNER: &str = "owner.json";
const TIME_FOR_READERS_TO_LEAVE: Duration = Duration::from_secs(10);
/// After this, an owner's file that is still unfinished was left by a crash.
const TIME_TO_WRITE_OWNER: Duration = Duration::from_secs(2);

#[derive(PartialEq, Serialize, Deserialize)]
struct Owner {
    host: String,
    machine_id: String,
    /// Tells apart the users of one machine, and two mounts of one folder.
    state_dir: PathBuf,
}

impl Project {
    /// Must come before a daemon or an engine starts.
    pub fn make_journal_dir(&self) -> Result<()> {
        make_private_dir(&self.journal_dir)?;
        if self.needs_sharing() {
            self.refuse_other_owner()?;
            Journal::share(&self.journal_dir, TIME_FOR_READERS_TO_LEAVE)?;
        }
        Ok(())
    }

    /// The same for a reader, who makes no directory and waits for nobody.
    pub(super) fn share_journal_if_free(&self) -> Result<()> {
        if self.needs_sharing() {
            self.refuse_other_owner()?;
            // An older daemon may have it open, and `stop` must still reach that one.
            let _ = Journal::share(&self.journal_dir, Duration::ZERO);
        }
        Ok(())
    }

    fn needs_sharing(&self) -> bool {
        !Journal::is_shared(&self.journal_dir) && os::is_on_shared_file_system(&self.journal_dir)
    }

    pub(super) fn open_shared_journal(&self) -> Result<Journal> {
        self.refuse_other_owner()?;
        Journal::open(&self.journal_dir).or_else(|_| {
            // Another machine may have begun to write just now.
            self.refuse_other_owner()?;
            Journal::roll_back(&self.journal_dir)?;
            Journal::open(&self.journal_dir)
        })
    }

    /// For the daemon, once it has its lock.
    pub fn take_ownership(&self) -> Result<()> {
        if self.owner() == Some(self.as_owner()) {
            return Ok(());
        }
        let path = self.owner_file();
        let owner = serde_json::to_vec(&self.as_owner())?;
        if !Journal::is_shared(&self.journal_dir) {
            // Here the lock is enough. This is for a machine that comes later, and must not stop `gc` on a full disk.
            let _ = fs::write(path, owner);
            return Ok(());
        }
        // The server decides who makes a file, even where it knows nothing of locks.
        let file = match File::create_new(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                self.refuse_other_owner()?;
                std::thread::sleep(TIME_TO_WRITE_OWNER);
                self.refuse_other_owner()?;
                File::create(&path)
            }
            made => made,
        };
        let written = file.and_then(|mut file| file.write_all(&owner).and_then(|()| file.sync_all()));
        written.cannot(format_args!("write {}", path.display()))
    }

    /// For the daemon, once it has stopped writing.
    pub fn give_up_ownership_if_nothing_is_open(&self) {
        let is_done = self.journal().and_then(|journal| journal.current(0)).is_ok_and(|(_, open, _)| open.is_empty());
        if is_done {
            let _ = fs::remove_file(self.owner_file());
        }
    }

    fn refuse_other_owner(&self) -> Result<()> {
        let Some(owner) = self.owner().filter(|owner| *owner != self.as_owner()) else { return Ok(()) };
        Err(Problem::new(
            format!(
                "this repository is in a shared folder, and is in use on {}, whose worktrees are in {}",
                owner.host,
                owner.state_dir.display()
            ),
            format!(
                "Work there, or in a clone of your own. To take it over, run `supervisor stop` there unless it is gone,\n\
                 then delete {}. Open changes go on from their last snapshots.",
                self.owner_file().display()
            ),
        ))
    }

    fn owner_file(&self) -> PathBuf {
        self.journal_dir.join(OWNER)
    }

    fn owner(&self) -> Option<Owner> {
        serde_json::from_slice(&fs::read(self.owner_file()).ok()?).ok()
    }

    fn as_owner(&self) -> Owner {
        // The id is meant to stay on its machine.
        let machine_id = crate::model::Hash::of(os::machine_id()).to_string();
        Owner { host: os::host_name(), machine_id, state_dir: self.state_dir() }
    }
}
