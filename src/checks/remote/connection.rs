//! The supervisor's end of the line to one worker.

use std::io::{self, BufReader, ErrorKind, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::launch::Launch;
use super::process::Process;
use super::protocol::{self, BEATS, Machine, Report, Request, SUPERVISOR_GREETING, VERSION, WORKER_GREETING};
use super::vetting;
use crate::os::{Stop, StopListener, lock};
use crate::{Problem, Result, refuse, text};

/// In bytes. It is room for a log and several rounds of a hundred thousand tests.
const LONGEST_REPORT: u64 = 128 << 20;
/// In bytes: what a login script or an engine may print before the worker's first line.
const LONGEST_BANNER: u64 = 64 << 10;
/// For an engine to clear up after a worker that was let go, as by deleting its pod.
const TIME_TO_LEAVE: Duration = Duration::from_secs(10);
/// For a command that has closed its output to end too.
const TIME_TO_FAIL: Duration = Duration::from_millis(500);
/// For a worker that has answered to try its sandbox.
const TIME_TO_GET_READY: Duration = Duration::from_mins(2);

const NEXT: &str = "See that its `command` in your config.toml starts `supervisor worker`; `supervisor doctor` tries it.\n\
                    No check has failed, and all work is kept.";

/// Dropping it lets the worker go, which ends its job.
pub struct Connection {
    line: Arc<Line>,
    reader: BufReader<UnixStream>,
    silence: Duration,
    /// Gets one message, once the command has ended.
    ending: Receiver<String>,
}

/// Shared with the thread that keeps the command and sends the heartbeats.
struct Line {
    input: UnixStream,
    output: UnixStream,
    /// Held while a message is written.
    writing: Mutex<()>,
    /// From the worker's greeting until it fails.
    is_sound: AtomicBool,
    closed: Stop,
}

impl Line {
    fn write(&self, bytes: &[u8]) -> io::Result<()> {
        let _writing = lock(&self.writing);
        (&self.input).write_all(bytes)
    }

    fn close(&self) {
        let _ = self.input.shutdown(Shutdown::Both);
        self.closed.request();
    }

    fn keep(&self, process: Process, silence: Duration) -> String {
        while !self.closed.is_requested_within(silence / BEATS) {
            if self.is_sound.load(Ordering::Relaxed) {
                // Whoever uses the connection next finds that it is broken.
                let _ = self.write(b"\n");
            }
        }
        process.end(if self.is_sound.load(Ordering::Relaxed) { TIME_TO_LEAVE } else { TIME_TO_FAIL })
    }
}

impl Connection {
    /// Starts the executor's command. `keepsake` is dropped once that has ended.
    pub fn start(launch: &Launch, keepsake: impl Send + 'static) -> Result<Self> {
        let command = launch.command()?;
        let silence = launch.settings.silence;
        // Unlike pipes, sockets have time limits, and can be shut while a thread waits on them.
        let (input, stdin) = UnixStream::pair()?;
        let (output, stdout) = UnixStream::pair()?;
        input.set_write_timeout(Some(silence))?;
        let reader = BufReader::new(output.try_clone()?);
        let closed = Stop::new()?;
        let line = Arc::new(Line { input, output, writing: Mutex::default(), is_sound: false.into(), closed });
        let (sender, ending) = mpsc::channel();
        let kept = line.clone();
        std::thread::Builder::new().spawn(move || {
            let process = Process::start(command, stdin, stdout);
            let _ = sender.send(process.map_or_else(|problem| problem.cause, |it| kept.keep(it, silence)));
            drop(keepsake);
        })?;
        Ok(Self { line, reader, silence, ending })
    }

    /// Waits until the worker has started, and has found that it can keep the terms.
    pub fn open(&mut self, launch: &Launch, stop: &Stop) -> Result<Machine> {
        let _listener = self.closed_by(stop);
        let version = self.greet(launch.settings.wait)?;
        if version != VERSION {
            let version = text::headline(&version, 60);
            refuse!(
                "its worker is version {version}, and this supervisor is {VERSION}",
                "Install the same build of supervisor there. No check has failed, and all work is kept."
            );
        }
        self.line.is_sound.store(true, Ordering::Relaxed);
        self.line.output.set_read_timeout(Some(self.silence))?;
        self.send(&Request::Open(Box::new(launch.terms.clone())))?;
        match self.receive(Instant::now() + TIME_TO_GET_READY)? {
            Report::Ready(machine) => Ok(vetting::machine(machine)),
            _ => Err(out_of_turn()),
        }
    }

    /// Gives the worker's version.
    fn greet(&mut self, wait: Duration) -> Result<String> {
        let deadline = Instant::now() + wait;
        // A command that has already ended is noticed below.
        let _ = self.line.write(format!("{SUPERVISOR_GREETING}{VERSION}\n").as_bytes());
        let mut room = LONGEST_BANNER;
        loop {
            let left = deadline.saturating_duration_since(Instant::now()).max(Duration::from_millis(1));
            self.line.output.set_read_timeout(Some(left))?;
            let line = match protocol::read_line(&mut self.reader, room) {
                Ok(line) => line,
                Err(error) if is_timeout(&error) => {
                    let cause = format!("no worker had started after {}", humantime::format_duration(wait));
                    let next = format!("If its queue is long, raise its `wait`. {NEXT}");
                    return Err(Problem { next, ..self.give_up(&cause) });
                }
                Err(error) if error.kind() == ErrorKind::InvalidData => {
                    return Err(self.give_up("its command prints something other than a worker would"));
                }
                Err(_) => return Err(self.give_up("no worker started")),
            };
            room -= line.len() as u64;
            if let Some((_, version)) = String::from_utf8_lossy(&line).split_once(WORKER_GREETING) {
                return Ok(version.trim_end().to_owned());
            }
        }
    }

    /// Has `stop` end any wait for the worker, and the worker with it.
    pub fn closed_by(&self, stop: &Stop) -> StopListener {
        let line = self.line.clone();
        stop.on_request(move || {
            line.close();
            let _ = line.output.shutdown(Shutdown::Both);
        })
    }

    pub fn is_closed(&self) -> bool {
        self.line.closed.is_requested()
    }

    pub fn send(&mut self, request: &Request) -> Result<()> {
        let Err(error) = self.line.write(&protocol::encode(request)?) else { return Ok(()) };
        // A worker that has given up has said why.
        let last_word = (!is_timeout(&error)).then(|| self.receive(Instant::now() + self.silence).err()).flatten();
        Err(last_word.unwrap_or_else(|| self.lost(&error)))
    }

    /// The next report, unless it is of a failure. Heartbeats put off the end only until `deadline`.
    pub fn receive(&mut self, deadline: Instant) -> Result<Report> {
        loop {
            match protocol::read(&mut self.reader, LONGEST_REPORT).map_err(|error| self.lost(&error))? {
                Some(Report::Failed(problem)) => return Err(vetting::problem(&problem)),
                _ if Instant::now() > deadline => return Err(self.give_up("its worker did not finish in time")),
                Some(report) => return Ok(report),
                None => {}
            }
        }
    }

    fn lost(&self, error: &io::Error) -> Problem {
        self.give_up(&match error.kind() {
            _ if is_timeout(error) => {
                format!("its worker was lost, with no heartbeat for {}", humantime::format_duration(self.silence))
            }
            ErrorKind::InvalidData => format!("its worker sent {error}"),
            _ => "its worker was lost".to_owned(),
        })
    }

    /// Ends the command, and adds its last words to `cause`.
    fn give_up(&self, cause: &str) -> Problem {
        if self.is_closed() {
            return Problem::new(cause, NEXT);
        }
        self.line.is_sound.store(false, Ordering::Relaxed);
        self.line.close();
        let ending = self.ending.recv().ok().filter(|it| !it.is_empty());
        Problem::new(ending.map_or(cause.to_owned(), |ending| format!("{cause}; {ending}")), NEXT)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.line.close();
    }
}

pub fn out_of_turn() -> Problem {
    Problem::new("its worker sent a message out of turn", NEXT)
}

fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut)
}
