//! The life of one untrusted program: its input and output, its deadlines, and its certain end.

use std::cell::Cell;
use std::fs::File;
use std::io::{BufRead, BufReader, PipeReader, PipeWriter, Read};
use std::ops::ControlFlow;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use landlock::{Ruleset, RulesetAttr, Scope};
use portable_pty::PtySize;
use rustix::fs::{Mode, OFlags};
use rustix::process::{self, Pid, PidfdFlags, Resource, Signal};
use tokio_util::sync::DropGuard;

use super::network::Gateway;
use super::watchdog::Watchdog;
use super::{Exit, Io, Output, Watch};
use crate::os::command::memory_file;
use crate::os::descriptors;
use crate::os::stop::ready;
use crate::terminal::Console;
use crate::{Context, Problem, Result, refuse};

/// The rest of a longer line is dropped.
const LONGEST_LINE: usize = 8 << 20;
const TICK: Duration = Duration::from_secs(1);

pub(super) struct Confinement {
    /// Bubblewrap's reports: the sandbox's first process, then the program's exit if it ever started.
    pub status: PipeReader,
    pub shares_network: bool,
    /// The program starts when this pipe closes.
    pub gateway: Option<(Gateway, PipeWriter)>,
}

pub(super) fn run(
    command: Command,
    io: Io,
    confinement: Option<Confinement>,
    watch: Watch,
    on_output: impl FnMut(Output) -> Result<ControlFlow<()>> + Send,
) -> Result<Exit> {
    // The child dies with the thread that starts it, and Landlock binds that thread for good: so it gets its own.
    let supervise = || {
        if confinement.as_ref().is_some_and(|it| it.shares_network) {
            // Abstract sockets, such as X11's, come with the host's network. Kernels before 6.12 ignore this.
            Ruleset::default().scope(Scope::AbstractUnixSocket)?.create()?.restrict_self()?;
        }
        Running::start(command, io, confinement)?.follow(&watch, on_output)
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, supervise).cannot("start a thread")?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

struct Running {
    child: Child,
    exited: OwnedFd,
    /// The sandbox's first process, which ends only after all the others.
    init: Option<OwnedFd>,
    status: Option<BufReader<PipeReader>>,
    sources: Vec<Source>,
    gateway: Option<DropGuard>,
    watchdog: Option<Watchdog>,
}

impl Running {
    fn start(mut command: Command, io: Io, confinement: Option<Confinement>) -> Result<Self> {
        let (sources, has_terminal) = match io {
            Io::Captured => {
                let (reader, writer) = std::io::pipe()?;
                command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
                (vec![Source::new(reader.into(), Use::Other)], false)
            }
            Io::Headless { input } => {
                let (master, slave) = open_terminal()?;
                let (ours, theirs) = UnixStream::pair()?;
                command.stdin(memory_file(input.as_bytes())?).stdout(OwnedFd::from(theirs)).stderr(slave);
                (vec![Source::new(ours.into(), Use::Stdout), Source::new(master, Use::Other)], true)
            }
            Io::Terminal { console, reports } => {
                let (master, slave) = open_terminal()?;
                rustix::fs::fcntl_setfl(&master, OFlags::NONBLOCK)?;
                console.connect(master.try_clone()?.into());
                command.stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave);
                let reports = reports.map(|pipe| Source::new(pipe.into(), Use::Reports));
                (reports.into_iter().chain([Source::new(master, Use::Drawing(console))]).collect(), true)
            }
        };
        let open_files = *descriptors::USERS_LIMIT;
        let watchdog = Watchdog::start().cannot("start /bin/sh")?;
        let enrol = watchdog.enrolment()?;
        let prepare = move || {
            process::setrlimit(Resource::Nofile, open_files)?;
            process::setsid()?;
            enrol()?;
            if has_terminal {
                process::ioctl_tiocsctty(rustix::stdio::stderr())?;
            }
            Ok(process::set_parent_process_death_signal(Some(Signal::KILL))?)
        };
        #[allow(unsafe_code)]
        // SAFETY: `prepare` makes only system calls that are safe between fork and exec, and allocates nothing.
        unsafe {
            command.pre_exec(prepare)
        };
        let child = command.spawn().cannot(format_args!("start {}", command.get_program().display()))?;
        drop(command); // It holds the child's ends, which would keep ours from ever closing.
        let exited = process::pidfd_open(Pid::from_child(&child), PidfdFlags::empty())?;
        let (status, gateway) = confinement.map(|it| (BufReader::new(it.status), it.gateway)).unzip();
        let mut running = Self { child, exited, init: None, status, sources, gateway: None, watchdog: Some(watchdog) };
        let init = running.reported("child-pid").and_then(|pid| Pid::from_raw(pid as i32));
        running.init = init.and_then(|pid| process::pidfd_open(pid, PidfdFlags::empty()).ok());
        if let (Some(init), Some((gateway, _hold))) = (init, gateway.flatten()) {
            match gateway.open(init) {
                Ok(open) => running.gateway = Some(open),
                // A sandbox that failed to start has its own account of why.
                Err(_) if ready(&[running.exited.as_fd()], TICK) == [true] => {}
                Err(error) => {
                    running.end();
                    refuse!(
                        "cannot give the sandbox its proxy: {error}",
                        "To share this machine's network instead, set `sandbox.network = \"host\"` in your config.toml."
                    );
                }
            }
        }
        Ok(running)
    }

    fn reported(&mut self, field: &str) -> Option<i64> {
        let line = self.status.as_mut()?.lines().next()?.ok()?;
        serde_json::from_str::<serde_json::Value>(&line).ok()?[field].as_i64()
    }

    fn follow(mut self, watch: &Watch, mut on_output: impl FnMut(Output) -> Result<ControlFlow<()>>) -> Result<Exit> {
        let started = Instant::now();
        let (mut heard, mut ticked) = (started, started);
        let (mut first_words, has_heard_enough) = (Vec::new(), Cell::new(false));
        let mut deliver = |output: Output| {
            if let (Output::Other(lines), true) = (&output, first_words.is_empty()) {
                first_words.extend(lines.iter().take(1000));
            }
            has_heard_enough.set(on_output(output)?.is_break() || has_heard_enough.get());
            Ok(())
        };
        let cut_short = loop {
            let silence_left = watch.silence.map_or(Duration::MAX, |time| time.saturating_sub(heard.elapsed()));
            let time_left = watch.timeout.saturating_sub(started.elapsed());
            // Those that have ended stay open, since closing a terminal would hang up on the program.
            let sources = self.sources.iter().filter(|source| source.is_open).map(|source| source.file.as_fd());
            let fds: Vec<_> = [self.exited.as_fd(), watch.stop.as_fd()].into_iter().chain(sources).collect();
            let is_ready = ready(&fds, TICK.min(silence_left).min(time_left));
            let sources = self.sources.iter_mut().filter(|source| source.is_open);
            for (source, _) in sources.zip(&is_ready[2..]).filter(|(_, is_ready)| **is_ready) {
                source.read(&mut deliver)?;
                heard = Instant::now();
            }
            if ticked.elapsed() >= TICK {
                ticked = Instant::now();
                self.sources.iter_mut().try_for_each(|source| source.show_unfinished(&mut deliver))?;
                deliver(Output::Tick)?;
            }
            match watch.silence.filter(|time| heard.elapsed() >= *time) {
                _ if is_ready[0] => break None,
                _ if is_ready[1] || has_heard_enough.get() => break Some(Exit::Stopped),
                _ if started.elapsed() >= watch.timeout => break Some(Exit::TimedOut(watch.timeout)),
                Some(time) => break Some(Exit::Silent(time)),
                None => {}
            }
        };
        self.end();
        let status = self.child.wait()?;
        for source in &mut self.sources {
            source.drain(&mut deliver)?;
        }
        match (cut_short, status.code()) {
            (Some(exit), _) => Ok(exit),
            (None, Some(_)) if self.status.is_some() && self.reported("exit-code").is_none() => {
                Err(super::run::cannot_start(&first_words))
            }
            (None, code) => Ok(Exit::Code(code.unwrap_or_else(|| 128 + status.signal().unwrap_or_default()))),
        }
    }

    /// Must come before the child is reaped, while its process group's id cannot be anyone else's.
    fn end(&mut self) {
        let _ = process::kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        self.watchdog = None;
        if let Some(init) = self.init.take() {
            ready(&[init.as_fd()], Duration::from_secs(10));
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            self.end();
            let _ = self.child.wait();
        }
    }
}

fn open_terminal() -> Result<(OwnedFd, OwnedFd)> {
    let size = PtySize { rows: 40, cols: 120, ..PtySize::default() };
    let pair =
        portable_pty::native_pty_system().openpty(size).map_err(Problem::unforeseen).cannot("open a terminal")?;
    let (Some(master), Some(name)) = (pair.master.as_raw_fd(), pair.master.tty_name()) else {
        return Err(Problem::unforeseen("the new terminal has no name"));
    };
    #[allow(unsafe_code)]
    // SAFETY: `pair` keeps the descriptor open until after it has been duplicated.
    let master = unsafe { BorrowedFd::borrow_raw(master) }.try_clone_to_owned()?;
    Ok((master, rustix::fs::open(name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?))
}

enum Use {
    Stdout,
    Other,
    /// A named pipe, which has no end.
    Reports,
    Drawing(Arc<Console>),
}

/// One of the program's outputs, cut into lines.
struct Source {
    file: File,
    used: Use,
    is_open: bool,
    unfinished_line: Vec<u8>,
    /// How long that was when it was last shown.
    shown: usize,
}

impl Source {
    fn new(fd: OwnedFd, used: Use) -> Self {
        Self { file: fd.into(), used, is_open: true, unfinished_line: Vec::new(), shown: 0 }
    }

    fn read(&mut self, deliver: &mut impl FnMut(Output) -> Result<()>) -> Result<()> {
        let mut buffer = [0; 32 << 10];
        let count = match self.file.read(&mut buffer) {
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => return Ok(()),
            // A terminal reports its end as an error.
            count => count.unwrap_or(0),
        };
        self.is_open = count > 0;
        if let Use::Drawing(console) = &self.used {
            console.draw(&buffer[..count]);
            return Ok(());
        }
        let chunk = if count == 0 && !self.unfinished_line.is_empty() { b"\n" } else { &buffer[..count] };
        let Some(end) = chunk.iter().rposition(|&byte| byte == b'\n') else {
            self.unfinished_line.extend(chunk.iter().take(LONGEST_LINE.saturating_sub(self.unfinished_line.len())));
            return Ok(());
        };
        let mut lines = std::mem::replace(&mut self.unfinished_line, chunk[end + 1..].to_vec());
        self.shown = 0;
        lines.extend(&chunk[..=end]);
        deliver(if matches!(self.used, Use::Other) { Output::Other(&lines) } else { Output::Stdout(&lines) })
    }

    fn show_unfinished(&mut self, deliver: &mut impl FnMut(Output) -> Result<()>) -> Result<()> {
        let length = self.unfinished_line.len();
        if std::mem::replace(&mut self.shown, length) == length {
            return Ok(());
        }
        deliver(Output::Unfinished {
            is_stdout: !matches!(self.used, Use::Other),
            end: &self.unfinished_line[length.saturating_sub(2000)..],
        })
    }

    fn drain(&mut self, deliver: &mut impl FnMut(Output) -> Result<()>) -> Result<()> {
        // Without a sandbox, a stray process can hold the other end open for ever.
        let (started, wait) = (Instant::now(), if matches!(self.used, Use::Reports) { Duration::ZERO } else { TICK });
        while self.is_open && started.elapsed() < 5 * TICK && ready(&[self.file.as_fd()], wait) == [true] {
            self.read(deliver)?;
        }
        Ok(())
    }
}
