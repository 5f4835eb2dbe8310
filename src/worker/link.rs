//! The worker's end of the line. One thread reads and one writes, so that a job is stopped whatever it is doing.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::checks::protocol::{self, BEATS, Report, Request, SUPERVISOR_GREETING, Terms, VERSION, WORKER_GREETING};
use crate::os::{self, Stop};
use crate::{Problem, Result, refuse, text};

/// In bytes. It is room for the ids of twenty million objects.
const LONGEST_REQUEST: u64 = 1 << 30;
const LONGEST_GREETING: u64 = 1000;
/// For the supervisor's first words, which a pod gets only once its client has attached.
const TIME_TO_GREET: Duration = Duration::from_mins(2);
/// For a job to clear up. After that the worker ends anyway, and its sandbox with it.
const TIME_TO_STOP: Duration = Duration::from_secs(10);
/// So many messages may wait in each direction.
const BACKLOG: usize = 256;

pub struct Link {
    requests: Receiver<Request>,
    reports: SyncSender<Vec<u8>>,
    writer: JoinHandle<()>,
    reader: JoinHandle<io::Error>,
    stop: Stop,
}

/// Stdin, which fails when nothing comes in time or the worker is told to end.
struct Input {
    stdin: File,
    silence: Duration,
    stop: Stop,
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match os::ready(&[self.stop.as_fd(), self.stdin.as_fd()], self.silence)[..] {
            [true, _] => Err(io::Error::other("it was told to end")),
            [_, true] => self.stdin.read(buffer),
            _ => Err(io::Error::other(format!("nothing came for {}", humantime::format_duration(self.silence)))),
        }
    }
}

impl Link {
    /// Nothing if the supervisor goes before it has given its terms.
    pub fn accept() -> Result<Option<(Self, Terms)>> {
        let stop = Stop::new()?;
        end_with_stop_or_signal(&stop)?;
        let stdin = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let mut stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let mut input = BufReader::new(Input { stdin, silence: TIME_TO_GREET, stop: stop.clone() });
        let greeting = match protocol::read_line(&mut input, LONGEST_GREETING) {
            Ok(line) => String::from_utf8_lossy(&line).into_owned(),
            Err(error) => return ending(&error).map(|()| None),
        };
        let Some(version) = greeting.trim_end().strip_prefix(SUPERVISOR_GREETING) else {
            return Err(not_a_supervisor());
        };
        stdout.write_all(format!("{WORKER_GREETING}{VERSION}\n").as_bytes())?;
        if version != VERSION {
            let version = text::headline(version, 60);
            refuse!(
                "the supervisor is version {version}, and this worker is {VERSION}",
                "Install the same build on both."
            );
        }
        let terms = match next_request(&mut input) {
            Ok(Request::Open(terms)) => *terms,
            Ok(_) => return Err(out_of_turn()),
            Err(error) => return ending(&error).map(|()| None),
        };
        input.get_mut().silence = terms.silence;

        let (reports, outgoing) = mpsc::sync_channel(BACKLOG);
        let (incoming, requests) = mpsc::sync_channel(BACKLOG);
        let (beat, readers_stop) = (terms.silence / BEATS, stop.clone());
        let writer = thread::Builder::new().spawn(move || write_all(stdout, &outgoing, beat))?;
        let reader = thread::Builder::new().spawn(move || read_all(input, &incoming, &readers_stop))?;
        Ok(Some((Self { requests, reports, writer, reader, stop }, terms)))
    }

    /// It is requested when the supervisor has gone, or the engine ends the worker.
    pub fn stop(&self) -> &Stop {
        &self.stop
    }

    /// Nothing after a stop.
    pub fn receive(&self) -> Option<Request> {
        self.requests.recv().ok().filter(|_| !self.stop.is_requested())
    }

    pub fn send(&self, report: &Report) -> Result<()> {
        // If nothing can be written, the supervisor has gone, and the reader notices.
        let _ = self.reports.send(protocol::encode(report)?);
        Ok(())
    }

    /// Sends a job's output. What a slow line has no room for is dropped, so that the job is not held up.
    pub fn output(&self) -> impl Fn(&str) + Send + Sync + 'static {
        let reports = self.reports.clone();
        move |lines| drop(protocol::encode(&Report::Output(lines.to_owned())).map(|line| reports.try_send(line)))
    }

    /// Fails if the supervisor went without closing stdin.
    pub fn close(self) -> Result<()> {
        let Self { requests, reports, writer, reader, stop } = self;
        let was_stopped = stop.is_requested();
        drop((requests, reports));
        if !was_stopped {
            // The last report says why the worker ends.
            let _ = writer.join();
            return Ok(());
        }
        reader.join().map_or(Ok(()), |error| ending(&error))
    }
}

fn end_with_stop_or_signal(stop: &Stop) -> Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([SIGTERM, SIGINT, SIGHUP])?;
    let signalled = stop.clone();
    thread::Builder::new().spawn(move || signals.forever().for_each(|_| signalled.request()))?;
    let stop = stop.clone();
    thread::Builder::new().spawn(move || {
        stop.is_requested_within(Duration::MAX);
        thread::sleep(TIME_TO_STOP);
        std::process::exit(2);
    })?;
    Ok(())
}

fn next_request(input: &mut BufReader<Input>) -> io::Result<Request> {
    loop {
        if let Some(request) = protocol::read(input, LONGEST_REQUEST)? {
            return Ok(request);
        }
    }
}

/// Gives what ended it.
fn read_all(mut input: BufReader<Input>, requests: &SyncSender<Request>, stop: &Stop) -> io::Error {
    loop {
        match next_request(&mut input) {
            Ok(request) => drop(requests.send(request)),
            Err(error) => {
                stop.request();
                return error;
            }
        }
    }
}

fn write_all(mut stdout: File, reports: &Receiver<Vec<u8>>, beat: Duration) {
    loop {
        let line = match reports.recv_timeout(beat) {
            Ok(line) => line,
            Err(RecvTimeoutError::Timeout) => b"\n".to_vec(),
            Err(RecvTimeoutError::Disconnected) => return,
        };
        if stdout.write_all(&line).is_err() {
            return;
        }
    }
}

/// To close stdin is the usual way to let a worker go.
fn ending(error: &io::Error) -> Result<()> {
    match error.kind() {
        ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => Ok(()),
        ErrorKind::InvalidData => Err(not_a_supervisor()),
        _ => refuse!("the worker has ended, because {error}", "Its supervisor, if it still runs, starts another."),
    }
}

pub fn not_a_supervisor() -> Problem {
    Problem::new(
        "a worker takes its orders from a supervisor on stdin, and this is none",
        "Name it in the `command` of an [executors.NAME] table in your config.toml.",
    )
}

pub fn out_of_turn() -> Problem {
    Problem::unforeseen("the supervisor sent a message out of turn")
}
