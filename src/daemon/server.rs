//! The daemon's life: it answers each caller on a thread of its own, and leaves when it is idle or told to.

use std::io::BufReader;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, to_value};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::protocol::{self, Call, Greeting, Request, VERSION};
use super::windows::Windows;
use crate::engine::Engine;
use crate::process::tmux;
use crate::project::Project;
use crate::{Problem, Result};

/// Long enough that a series of commands shares one daemon.
const LINGER: Duration = Duration::from_secs(5);

struct Server {
    engine: Arc<Engine>,
    windows: Arc<Windows>,
    /// Once there is one, the daemon stays until `stop`.
    launcher: Mutex<Option<Project>>,
}

enum Arrival {
    Caller(UnixStream),
    Signal,
}

pub fn serve(project: &Project) -> Result<()> {
    let daemon = project.daemon();
    let Some((lock, listener)) = daemon.claim()? else { return Ok(()) };
    crate::secrets::learn(std::io::read_to_string(std::io::stdin())?.split('\0'));
    let (sender, arrivals) = mpsc::channel();
    let (mut signals, signalled) = (signal_hook::iterator::Signals::new([SIGTERM, SIGINT, SIGHUP])?, sender.clone());
    thread::spawn(move || signals.forever().try_for_each(|_| signalled.send(Arrival::Signal)));
    thread::spawn(move || listener.incoming().flatten().try_for_each(|socket| sender.send(Arrival::Caller(socket))));

    let (observer, updates) = mpsc::channel();
    let windows = Arc::new(Windows::default());
    let engine = Engine::start(project, observer)?;
    engine.recover(project, lock.unclean_since)?;
    let server = Arc::new(Server { engine, windows: windows.clone(), launcher: Mutex::default() });
    let (engine, first_caller) = (server.engine.clone(), project.clone());
    thread::spawn(move || {
        // The tmux session may have outlived an earlier supervisor.
        let session = tmux::Session::find(&first_caller.env, &first_caller.id());
        session.map(|session| windows.show_in(session, &first_caller, &engine));
        updates.iter().for_each(|update| windows.update(&update));
    });

    // Each caller's thread holds the server, so its count says whether there are any.
    let has_callers = || Arc::strong_count(&server) > 1;
    let mut last_needed = Instant::now();
    // Without its socket the repository has been deleted, and nobody could reach us to stop us.
    while last_needed.elapsed() < LINGER && daemon.has_socket() {
        let arrival = arrivals.recv_timeout(Duration::from_secs(1));
        server.engine.catch_up(project);
        match arrival {
            Ok(Arrival::Signal) => break,
            Ok(Arrival::Caller(socket)) => {
                let server = server.clone();
                thread::spawn(move || server.attend(socket));
            }
            Err(_) if has_callers() || !server.engine.is_idle() || server.launcher().is_some() => {}
            Err(_) => continue,
        }
        last_needed = Instant::now();
    }
    daemon.remove_socket();
    server.engine.close();
    let closed = Instant::now();
    while has_callers() && closed.elapsed() < Duration::from_secs(2) {
        thread::sleep(Duration::from_millis(2));
    }
    if project.flush().is_ok() {
        lock.end_in_order();
    }
    Ok(())
}

impl Server {
    fn launcher(&self) -> MutexGuard<'_, Option<Project>> {
        self.launcher.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn attend(&self, socket: UnixStream) -> std::io::Result<()> {
        protocol::send(&socket, &Greeting { version: VERSION.to_owned() })?;
        let mut reader = BufReader::new(socket.try_clone()?);
        let call = protocol::receive(&mut reader).map_err(|error| {
            Problem::new(format!("the running supervisor cannot read the request: {error}"), "Run `supervisor stop`.")
        });
        if let Ok(Call { request: Request::Attach { change }, .. }) = &call
            && let Some(console) = self.engine.console(change)
        {
            return protocol::send(&socket, &Result::<_>::Ok(true)).and_then(|()| console.serve(reader));
        }
        let answer = |Call { project, request }| self.answer(&project, request).map_err(|it| project.blame_disk(it));
        protocol::send(&socket, &call.and_then(answer))
    }

    fn answer(&self, project: &Project, request: Request) -> Result<Value> {
        let engine = &self.engine;
        project.env.guard_secrets();
        Ok(match request {
            Request::Launch { tmux, stay } => {
                if stay {
                    *self.launcher() = Some(project.clone());
                }
                tmux.map_or(Ok(()), |session| self.windows.show_in(session, project, engine))?;
                to_value(std::process::id())
            }
            Request::Launcher => to_value(&*self.launcher()),
            Request::Peek { change } => to_value(engine.console(&change).map(|console| console.picture())),
            Request::Attach { .. } => to_value(false),
            Request::Comment { change, digest, objection } => {
                to_value(engine.comment(project, &change, digest.as_deref(), objection)?)
            }
            Request::Open(order) => to_value(engine.open(project, *order)?),
            Request::Adopt { adoption, options } => to_value(engine.adopt(project, adoption, options)?),
            Request::OpenAudit(order) => to_value(engine.open_audit(project, *order)?),
            Request::Audit { change } => to_value(engine.audit(project, &change)?),
            Request::Wait { stream } => engine.wait_for(&stream).map(to_value)?,
            Request::Answer { question, text } => to_value(engine.answer(project, &question, &text)?),
            Request::Resume { run } => to_value(engine.resume(project, &run)?),
            Request::Budget { run, usd } => engine.set_budget(&run, usd).map(to_value)?,
            Request::Cancel { run } => to_value(engine.cancel(&run)?),
            Request::Send { change, text } => to_value(engine.send(project, &change, text)?),
            Request::Verify { change, again } => to_value(engine.verify(project, &change, again)?),
            Request::Approve { change, digest } => to_value(engine.approve(project, &change, digest.as_deref())?),
            Request::Dismiss { finding, reason } => to_value(engine.dismiss(project, &finding, reason)?),
            Request::Waive { change, check } => to_value(engine.waive(project, &change, &check)?),
            Request::DeleteLessons { findings } => to_value(engine.delete_lessons(&findings)?),
            Request::Gc(options) => to_value(engine.gc(project, options)?),
            Request::Land { change, options } => to_value(engine.land(project, &change, &options)?),
            Request::Sync { change } => to_value(engine.sync(project, &change)?),
            Request::Remove { change, force } => to_value(engine.remove(project, &change, force)?),
        }?)
    }
}
