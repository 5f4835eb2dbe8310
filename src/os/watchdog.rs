//! A process that kills a sandbox if the supervisor dies.
//!
//! Bubblewrap's `--die-with-parent` takes hold only once the sandbox is set up. A death before that would leave its
//! first process waiting for ever, or its program running unwatched.

use std::io::{self, PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use super::daemon_marker;

pub struct Watchdog {
    process: Child,
    /// The kernel closes this when we die.
    pipe: PipeWriter,
}

impl Watchdog {
    pub(super) fn start() -> io::Result<Self> {
        let (their_end, pipe) = io::pipe()?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", "read -r group && ! read -r _ && kill -s KILL -- -$group"]).env_clear().process_group(0);
        let process = command.stdin(their_end).stdout(daemon_marker::stdio()).stderr(Stdio::null()).spawn()?;
        Ok(Self { process, pipe })
    }

    /// What the leader of a new process group calls to be watched. It allocates nothing.
    pub(super) fn registration(&self) -> io::Result<impl Fn() -> io::Result<()> + use<>> {
        let pipe = self.pipe.try_clone()?;
        Ok(move || {
            let mut text = io::Cursor::new([0; 12]);
            writeln!(text, "{}", std::process::id())?;
            (&pipe).write_all(&text.get_ref()[..text.position() as usize])
        })
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
