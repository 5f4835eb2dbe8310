//! Starting the program, following it to its end or a deadline, and killing what is left.

use std::cell::Cell;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use super::source::Source;
use super::stdio;
use crate::Result;
use crate::os::{ProcessHandle, Program, SessionLeader, ready};
use crate::sandbox::job::OnOutput;
use crate::sandbox::{Exit, Io, Output, Watch};

const TICK: Duration = Duration::from_secs(1);
const LONGEST_WAIT_FOR_INIT: Duration = Duration::from_secs(10);
const FIRST_OUTPUT_BYTES: usize = 1000;

/// Dropping it ends the program. So does the end of the thread that started it.
pub struct Child {
    leader: SessionLeader,
    /// The sandbox's first process, which ends only after all the others.
    init: Option<ProcessHandle>,
    sources: Vec<Source>,
}

pub enum Ending {
    /// By a deadline or a stop.
    CutShort(Exit),
    Exited {
        status: ExitStatus,
        /// The start of what it printed beside stdout, where a back end says why it could not start.
        first_output: Vec<u8>,
    },
}

impl Ending {
    pub fn exit(&self) -> Exit {
        match self {
            Self::CutShort(exit) => *exit,
            Self::Exited { status, .. } => {
                Exit::Code(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()))
            }
        }
    }
}

impl Child {
    pub fn start(program: Program, io: Io) -> Result<Self> {
        let (streams, sources) = stdio::connect(io)?;
        Ok(Self { leader: SessionLeader::start(program, streams)?, init: None, sources })
    }

    pub fn set_init(&mut self, pid: i32) {
        self.init = ProcessHandle::open(pid).ok();
    }

    pub fn ends_within(&self, time: Duration) -> bool {
        self.leader.handle.ends_within(time)
    }

    pub fn follow(mut self, watch: &Watch, on_output: OnOutput) -> Result<Ending> {
        let mut first_output = Vec::new();
        let is_told_to_stop = Cell::new(false);
        let mut deliver = |output: Output| {
            if let Output::Other(lines) = output
                && first_output.is_empty()
            {
                first_output.extend(lines.iter().take(FIRST_OUTPUT_BYTES));
            }
            if on_output(output)?.is_break() {
                is_told_to_stop.set(true);
            }
            Ok(())
        };
        let cut_short = self.read_until_end(watch, &is_told_to_stop, &mut deliver)?;
        let status = self.end()?;
        for source in &mut self.sources {
            source.drain(&mut deliver)?;
        }
        Ok(match cut_short {
            Some(exit) => Ending::CutShort(exit),
            None => Ending::Exited { status, first_output },
        })
    }

    /// Gives the reason to cut the program short, unless it ends first.
    fn read_until_end(
        &mut self,
        watch: &Watch,
        is_told_to_stop: &Cell<bool>,
        deliver: &mut impl FnMut(Output) -> Result<()>,
    ) -> Result<Option<Exit>> {
        let started = Instant::now();
        let mut last_output = started;
        let mut last_tick = started;
        loop {
            let silence_left = watch.silence.map_or(Duration::MAX, |time| time.saturating_sub(last_output.elapsed()));
            let time_left = watch.timeout.saturating_sub(started.elapsed());
            // Those that have ended are not dropped, since closing a terminal would hang up on the program.
            let mut fds = vec![self.leader.handle.as_fd(), watch.stop.as_fd()];
            fds.extend(self.sources.iter().filter(|source| source.is_open).map(AsFd::as_fd));
            let is_ready = ready(&fds, TICK.min(silence_left).min(time_left));
            let has_exited = is_ready[0];
            let is_stopped = is_ready[1];

            let open_sources = self.sources.iter_mut().filter(|source| source.is_open);
            for (source, &has_output) in open_sources.zip(&is_ready[2..]) {
                if has_output {
                    source.read(deliver)?;
                    last_output = Instant::now();
                }
            }
            if last_tick.elapsed() >= TICK {
                last_tick = Instant::now();
                for source in &mut self.sources {
                    source.show_unfinished(deliver)?;
                }
                deliver(Output::Tick)?;
            }

            if has_exited {
                return Ok(None);
            }
            if is_stopped || is_told_to_stop.get() {
                return Ok(Some(Exit::Stopped));
            }
            if started.elapsed() >= watch.timeout {
                return Ok(Some(Exit::TimedOut(watch.timeout)));
            }
            if let Some(time) = watch.silence.filter(|time| last_output.elapsed() >= *time) {
                return Ok(Some(Exit::Silent(time)));
            }
        }
    }

    /// Kills all that the program started, and gives its own ending.
    pub fn end(&mut self) -> std::io::Result<ExitStatus> {
        let status = self.leader.end();
        if let Some(init) = self.init.take() {
            init.ends_within(LONGEST_WAIT_FOR_INIT);
        }
        status
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.end();
    }
}
