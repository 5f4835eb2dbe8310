//! The daemon's life: it answers each caller on a thread of its own, and leaves when it is idle or told to.

use std::io::{BufReader, Read};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, to_value};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::protocol::{self, Call, Greeting, Reply, Request, VERSION};
use super::windows::Windows;
use crate::engine::{Caller, Engine};
use crate::os::{Stop, socket};
use crate::project::Project;
use crate::terminal::tmux;
use crate::{Context, Problem, Result};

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
    spawn(move || _ = signals.forever().try_for_each(|_| signalled.send(Arrival::Signal)))?;
    let never = Stop::new()?;
    spawn(move || {
        let mut sockets = std::iter::from_fn(|| socket::accept(&listener, &never));
        let _ = sockets.try_for_each(|socket| sender.send(Arrival::Caller(socket)));
    })?;

    let (observer, updates) = mpsc::channel();
    let windows = Arc::new(Windows::default());
    let engine = Engine::start(project, observer)?;
    engine.recover(project, lock.unclean_since)?;
    let server = Arc::new(Server { engine, windows: windows.clone(), launcher: Mutex::default() });
    let (engine, first_caller) = (server.engine.clone(), project.clone());
    spawn(move || {
        // The tmux session may have outlived an earlier supervisor.
        let session = tmux::Session::find(&first_caller.env, &first_caller.id());
        session.map(|session| windows.show_in(session, &first_caller, &engine));
        updates.iter().for_each(|update| windows.update(&update));
    })?;

    // Each caller's thread holds the server, so its count says whether there are any.
    let has_callers = || Arc::strong_count(&server) > 1;
    let mut last_needed = Instant::now();
    // Without its socket the repository has been deleted, and nobody could reach us to stop us.
    while last_needed.elapsed() < LINGER && daemon.has_socket() {
        let arrival = arrivals.recv_timeout(Duration::from_secs(1));
        server.engine.catch_up(project);
        match arrival {
            Ok(Arrival::Signal) => break,
            Ok(Arrival::Caller(socket)) => server.admit(socket),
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

fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    thread::Builder::new().spawn(work).map(drop).map_err(|error| {
        Problem::new(
            format!("the supervisor cannot start a thread: {error}"),
            "Its work goes on. Run the command again when fewer processes run, or raise `ulimit -u`.",
        )
    })
}

fn greet(socket: &UnixStream, refusal: Option<Problem>) -> std::io::Result<()> {
    protocol::send(socket, &Greeting { version: VERSION.to_owned(), refusal })
}

impl Server {
    fn launcher(&self) -> MutexGuard<'_, Option<Project>> {
        self.launcher.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn admit(self: &Arc<Self>, socket: UnixStream) {
        let socket = Arc::new(socket);
        let server = self.clone();
        let own = socket.clone();
        if let Err(problem) = spawn(move || _ = server.attend(&own)) {
            let _ = greet(&socket, Some(problem));
        }
    }

    fn attend(&self, socket: &Arc<UnixStream>) -> std::io::Result<()> {
        let mut reader = match socket.try_clone().cannot("take another caller") {
            Ok(reader) => BufReader::new(reader),
            Err(problem) => return greet(socket, Some(problem)),
        };
        greet(socket, None)?;
        let call = protocol::receive(&mut reader).map_err(|error| {
            Problem::new(format!("the running supervisor cannot read the request: {error}"), "Run `supervisor stop`.")
        });
        if let Ok(Call { request: Request::Attach { change }, .. }) = &call
            && let Some(console) = self.engine.console(change)
        {
            return protocol::send(&**socket, &Reply::Done(Ok(true))).and_then(|()| console.serve(reader));
        }
        let result = call.and_then(|Call { project, request }| {
            let listener = socket.clone();
            let caller = Caller::new(project, move |note| _ = protocol::send(&*listener, &Reply::<()>::Waiting(note)))?;
            let stop = caller.stop.clone();
            // A client says nothing after its call, so this read ends when it has gone, as after Ctrl-C.
            spawn(move || {
                let _ = reader.read(&mut [0]);
                stop.request();
            })?;
            self.answer(&caller, request).map_err(|problem| caller.project.blame_disk(problem))
        });
        protocol::send(&**socket, &Reply::Done(result)).and(socket.shutdown(Shutdown::Both))
    }

    fn answer(&self, caller: &Caller, request: Request) -> Result<Value> {
        let engine = &self.engine;
        let project = &caller.project;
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
                to_value(engine.comment(caller, &change, digest.as_deref(), objection)?)
            }
            Request::Open(order) => to_value(engine.open(caller, *order)?),
            Request::Adopt { adoption, options } => to_value(engine.adopt(caller, adoption, options)?),
            Request::OpenAudit(order) => to_value(engine.open_audit(project, *order)?),
            Request::Audit { change } => to_value(engine.audit(caller, &change)?),
            Request::Wait { stream } => engine.wait_for(caller, &stream).map(to_value)?,
            Request::Answer { question, text } => to_value(engine.answer(caller, &question, &text)?),
            Request::Resume { run } => to_value(engine.resume(caller, &run)?),
            Request::Budget { run, usd } => engine.set_budget(&run, usd).map(to_value)?,
            Request::Cancel { run } => to_value(engine.cancel(caller, &run)?),
            Request::Send { change, text } => to_value(engine.send(caller, &change, text)?),
            Request::Verify { change, again } => to_value(engine.verify(caller, &change, again)?),
            Request::Approve { change, digest } => to_value(engine.approve(caller, &change, digest.as_deref())?),
            Request::Dismiss { finding, reason } => to_value(engine.dismiss(caller, &finding, reason)?),
            Request::Waive { change, check } => to_value(engine.waive(caller, &change, &check)?),
            Request::DeleteLessons { findings } => to_value(engine.delete_lessons(&findings)?),
            Request::Gc(options) => to_value(engine.gc(caller, options)?),
            Request::Land { change, options } => to_value(engine.land(caller, &change, &options)?),
            Request::Sync { change, target } => to_value(engine.sync(caller, &change, target)?),
            Request::Remove { change, force } => to_value(engine.remove(caller, &change, force)?),
        }?)
    }
}
