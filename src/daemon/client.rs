//! Calling the daemon, and starting it when there is none.

use std::io::{BufReader, ErrorKind};
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use super::protocol::{self, Call, Greeting, Request, VERSION};
use crate::model::ChangeName;
use crate::project::Project;
use crate::{Problem, Result, refuse, text};

pub fn call<T: DeserializeOwned>(project: &Project, request: Request) -> Result<T> {
    exchange(&mut connect(project).map_err(|problem| project.blame_disk(problem))?, project, request)
}

/// For those who only look, and so must not start the daemon.
pub fn call_if_running<T: DeserializeOwned>(project: &Project, request: Request) -> Result<Option<T>> {
    greet(project)?.map(|mut socket| exchange(&mut socket, project, request)).transpose()
}

/// A connection to the console of a change's interactive builder, if that is open.
pub fn attach(project: &Project, change: &ChangeName) -> Result<Option<UnixStream>> {
    let Some(mut socket) = greet(project)? else { return Ok(None) };
    let is_open: bool = exchange(&mut socket, project, Request::Attach { change: change.clone() })?;
    // Nothing is buffered yet, since the console waits for the viewer to speak first.
    Ok(is_open.then(|| socket.into_inner()))
}

fn exchange<T: DeserializeOwned>(socket: &mut BufReader<UnixStream>, project: &Project, request: Request) -> Result<T> {
    let reply = protocol::send(socket.get_ref(), &Call { project: project.clone(), request })
        .and_then(|()| protocol::receive::<Result<T>>(socket));
    reply.map_err(|error| match error.kind() {
        ErrorKind::InvalidData => {
            Problem::new(format!("cannot understand the supervisor: {error}"), "Run `supervisor stop`.")
        }
        _ => Problem::new(
            "the supervisor ended before it answered",
            "No work is lost; `supervisor status` shows where things stand.",
        ),
    })?
}

/// As [`call`], with `meanwhile` called several times a second, and once more at the end.
pub fn call_with_progress<T: DeserializeOwned + Send>(
    project: &Project,
    request: Request,
    mut meanwhile: impl FnMut(),
) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    std::thread::scope(|scope| {
        scope.spawn(move || _ = sender.send(call(project, request)));
        loop {
            let reply = receiver.recv_timeout(Duration::from_millis(100));
            meanwhile();
            if !matches!(reply, Err(RecvTimeoutError::Timeout)) {
                return reply?;
            }
        }
    })
}

fn greet(project: &Project) -> Result<Option<BufReader<UnixStream>>> {
    let Ok(mut socket) = project.daemon().connect().map(BufReader::new) else { return Ok(None) };
    // A daemon that is on its way out closes the connection without a greeting.
    let Ok(Greeting { version }) = protocol::receive(&mut socket) else { return Ok(None) };
    if version != VERSION {
        refuse!(
            "the running supervisor is version {version}, and this is {VERSION}",
            "Run `supervisor stop`, then this again. `supervisor resume` continues what was interrupted."
        );
    }
    Ok(Some(socket))
}

fn connect(project: &Project) -> Result<BufReader<UnixStream>> {
    let (daemon, started) = (project.daemon(), Instant::now());
    let mut child: Option<Child> = None;
    let old_log = std::fs::metadata(daemon.log_path()).map_or(0, |log| log.len() as usize);
    while started.elapsed() < Duration::from_secs(60) {
        if let Some(socket) = greet(project)? {
            return Ok(socket);
        }
        match child.as_mut().map(Child::try_wait).transpose()? {
            Some(None) => {}
            Some(Some(status)) if !status.success() => break,
            _ if daemon.pid().is_some() => {}
            _ => {
                child =
                    Some(daemon.start(&project.env, &["daemon".as_ref(), "--root".as_ref(), project.root.as_ref()])?)
            }
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    let log = std::fs::read_to_string(daemon.log_path()).unwrap_or_default();
    let error = log.get(old_log..).and_then(|new| new.rsplit_once("error: "));
    let said = error.map_or(String::new(), |(_, last)| format!(": {}", text::headline(last, 300)));
    Err(Problem::new(format!("the supervisor did not start{said}"), format!("See {}.", daemon.log_path().display())))
}
