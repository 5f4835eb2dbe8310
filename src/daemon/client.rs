//! Calling the daemon, and starting it when there is none.

use std::io::{BufReader, ErrorKind};
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::protocol::{self, Call, Greeting, Reply, VERSION};
use super::requests::{self, Request};
use crate::model::ChangeName;
use crate::project::Project;
use crate::{Context, Problem, Result, refuse, text};

pub fn call<R: Request>(project: &Project, request: R) -> Result<R::Reply> {
    call_with_notes(project, request, drop)
}

/// As [`call`], with `note` told of each thing that the request has to wait for.
pub fn call_with_notes<R: Request>(project: &Project, request: R, note: impl FnMut(String)) -> Result<R::Reply> {
    exchange(&mut connect(project).map_err(|problem| project.blame_disk(problem))?, project, request, note)
}

/// For those who only look, and so must not start the daemon.
pub fn call_if_running<R: Request>(project: &Project, request: R) -> Result<Option<R::Reply>> {
    greet(project)?.map(|mut socket| exchange(&mut socket, project, request, drop)).transpose()
}

/// A connection to the console of a change's interactive builder, if that is open.
pub fn attach(project: &Project, change: &ChangeName) -> Result<Option<UnixStream>> {
    let Some(mut socket) = greet(project)? else { return Ok(None) };
    let is_open: bool = exchange(&mut socket, project, requests::Attach { change: change.clone() }, drop)?;
    // Nothing is buffered yet, since the console waits for the viewer to speak first.
    Ok(is_open.then(|| socket.into_inner()))
}

/// The daemon calls a request off when its connection closes.
fn exchange<R: Request>(
    socket: &mut BufReader<UnixStream>,
    project: &Project,
    request: R,
    mut note: impl FnMut(String),
) -> Result<R::Reply> {
    let broken = |error: std::io::Error| match error.kind() {
        ErrorKind::InvalidData => {
            Problem::new(format!("cannot understand the supervisor: {error}"), "Run `supervisor stop`.")
        }
        _ => Problem::new(
            "the supervisor ended before it answered",
            "No work is lost; `supervisor status` shows where things stand.",
        ),
    };
    protocol::send(socket.get_ref(), &Call { project: project.clone(), request: request.into() }).map_err(broken)?;
    loop {
        match protocol::receive(socket).map_err(broken)? {
            Reply::Waiting(what_for) => note(what_for),
            Reply::Done(result) => return result,
        }
    }
}

/// As [`call`], with `meanwhile` called several times a second, with each note, and once more at the end.
pub fn call_with_progress<R: Request>(
    project: &Project,
    request: R,
    mut meanwhile: impl FnMut(Option<String>),
) -> Result<R::Reply> {
    let (sender, replies) = mpsc::channel();
    let ask = move || {
        let result = call_with_notes(project, request, |note| _ = sender.send(Reply::Waiting(note)));
        let _ = sender.send(Reply::Done(result));
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, ask).cannot("start a thread")?;
        loop {
            match replies.recv_timeout(Duration::from_millis(100)) {
                Err(RecvTimeoutError::Timeout) => meanwhile(None),
                Err(error) => return Err(error.into()),
                Ok(Reply::Waiting(note)) => meanwhile(Some(note)),
                Ok(Reply::Done(result)) => {
                    meanwhile(None);
                    return result;
                }
            }
        }
    })
}

fn greet(project: &Project) -> Result<Option<BufReader<UnixStream>>> {
    let Ok(mut socket) = project.daemon().connect().map(BufReader::new) else { return Ok(None) };
    // A daemon that is on its way out closes the connection without a greeting.
    let Ok(Greeting { version, refusal }) = protocol::receive(&mut socket) else { return Ok(None) };
    if version != VERSION {
        refuse!(
            "the running supervisor is version {version}, and this is {VERSION}",
            "Run `supervisor stop`, then this again. `supervisor resume` continues what was interrupted."
        );
    }
    refusal.map_or(Ok(Some(socket)), Err)
}

fn connect(project: &Project) -> Result<BufReader<UnixStream>> {
    let log_path = project.daemon().log_path();
    let started = Instant::now();
    let mut child: Option<Child> = None;
    let old_log = std::fs::metadata(&log_path).map_or(0, |log| log.len() as usize);
    while started.elapsed() < Duration::from_secs(60) {
        if let Some(socket) = greet(project)? {
            return Ok(socket);
        }
        match child.as_mut().map(Child::try_wait).transpose()? {
            Some(None) => {}
            Some(Some(status)) if !status.success() => break,
            _ if project.daemon().pid().is_some() => {}
            _ => {
                project.make_journal_dir()?;
                let arguments = ["daemon".as_ref(), "--root".as_ref(), project.root.as_ref()];
                child = Some(project.daemon().start(&project.env, &arguments)?);
            }
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    let log = std::fs::read_to_string(&log_path).unwrap_or_default();
    let error = log.get(old_log..).and_then(|new| new.rsplit_once("error: "));
    let said = error.map_or(String::new(), |(_, last)| format!(": {}", text::headline(last, 5000)));
    Err(Problem::new(format!("the supervisor did not start{said}"), format!("See {}.", log_path.display())))
}
