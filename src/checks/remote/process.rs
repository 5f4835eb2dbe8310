//! An executor's command while it runs. It dies with the thread that started it.

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::os::{SessionLeader, Stop, Streams, lock};
use crate::{Result, secrets, text};

/// Of what it writes to stderr, so many bytes from the end are kept.
const LONGEST_COMPLAINT: usize = 2000;
/// For an engine's client to give up its place in the queue, once it is told to end.
const GRACE: Duration = Duration::from_secs(2);

pub struct Process {
    leader: SessionLeader,
    stderr: Arc<Mutex<Vec<u8>>>,
    end_of_stderr: Stop,
}

impl Process {
    pub fn start(command: Command, stdin: UnixStream, stdout: UnixStream) -> Result<Self> {
        let (mut complaints, writer) = std::io::pipe()?;
        let stderr = Arc::new(Mutex::new(Vec::new()));
        let end_of_stderr = Stop::new()?;
        let (kept, end) = (stderr.clone(), end_of_stderr.clone());
        std::thread::Builder::new().spawn(move || {
            let mut piece = [0; 4096];
            while let Ok(count @ 1..) = complaints.read(&mut piece) {
                let mut kept = lock(&kept);
                kept.extend_from_slice(&piece[..count]);
                let excess = kept.len().saturating_sub(LONGEST_COMPLAINT);
                kept.drain(..excess);
            }
            end.request();
        })?;
        let streams =
            Streams { stdin: stdin.into(), stdout: stdout.into(), stderr: writer.into(), has_terminal: false };
        Ok(Self { leader: SessionLeader::start(command.into(), streams)?, stderr, end_of_stderr })
    }

    /// Gives it `time` to end by itself. Says how it ended, and what it last complained of.
    pub fn end(mut self, time: Duration) -> String {
        let has_ended = self.leader.handle.ends_within(time);
        if !has_ended {
            let _ = self.leader.handle.terminate(GRACE);
        }
        let status = self.leader.end().ok().filter(|_| has_ended);
        self.end_of_stderr.is_requested_within(Duration::from_millis(200));
        let said = text::printed(&lock(&self.stderr));
        let said = text::inline(secrets::redact(&said).trim());
        let how = status.map(|status| match status.code() {
            Some(code) => format!("its command ended with status {code}"),
            None => "its command was killed".to_owned(),
        });
        how.into_iter().chain((!said.is_empty()).then_some(said)).collect::<Vec<_>>().join(": ")
    }
}
