//! The daemon's life: it answers each caller on a thread of its own, and leaves when it is idle or told to.

use std::io::{BufReader, Read};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, to_value};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::protocol::{self, Call, Greeting, Reply, VERSION};
use super::requests::{self, AnyRequest, Request};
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
    project.take_ownership()?;
    crate::secrets::learn(std::io::read_to_string(std::io::stdin())?.split('\0'));
    let (sender, arrivals) = mpsc::channel();
    let mut signals = signal_hook::iterator::Signals::new([SIGTERM, SIGINT, SIGHUP])?;
    let signalled = sender.clone();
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
    let engine = server.engine.clone();
    let first_caller = project.clone();
    spawn(move || {
        // The tmux session may have outlived an earlier supervisor.
        let session = tmux::Session::find(&first_caller.env, &first_caller.id());
        session.map(|session| windows.show_in(session, &first_caller, &engine));
        for update in &updates {
            windows.update(&update);
        }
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
        project.give_up_ownership_if_nothing_is_open();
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
        if let Ok(Call { request: AnyRequest::Attach(requests::Attach { change }), .. }) = &call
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

    fn answer(&self, caller: &Caller, request: AnyRequest) -> Result<Value> {
        let engine = &self.engine;
        caller.project.env.guard_secrets();
        tracing::debug!(request = <&str>::from(&request));
        match request {
            AnyRequest::Launch(it) => reply(it, |it| self.launch(&caller.project, it)),
            AnyRequest::Launcher(it) => reply(it, |_| Ok(self.launcher().clone())),
            AnyRequest::Peek(it) => reply(it, |it| Ok(engine.console(&it.change).map(|console| console.picture()))),
            AnyRequest::Attach(it) => reply(it, |_| Ok(false)),
            AnyRequest::Open(it) => reply(it, |it| engine.open(caller, *it.order)),
            AnyRequest::Adopt(it) => reply(it, |it| engine.adopt(caller, it.adoption, it.options)),
            AnyRequest::OpenAudit(it) => reply(it, |it| engine.open_audit(&caller.project, *it.order)),
            AnyRequest::Audit(it) => reply(it, |it| engine.audit(caller, &it.change)),
            AnyRequest::Wait(it) => reply(it, |it| engine.wait_for(caller, &it.stream)),
            AnyRequest::Answer(it) => reply(it, |it| engine.answer(caller, &it.question, &it.text)),
            AnyRequest::Resume(it) => reply(it, |it| engine.resume(caller, &it.run)),
            AnyRequest::Budget(it) => reply(it, |it| engine.set_budget(&it.run, it.usd)),
            AnyRequest::Cancel(it) => reply(it, |it| engine.cancel(caller, &it.run)),
            AnyRequest::SendMessage(it) => reply(it, |it| engine.send(caller, &it.change, it.text)),
            AnyRequest::Comment(it) => {
                reply(it, |it| engine.comment(caller, &it.change, it.digest.as_deref(), it.objection))
            }
            AnyRequest::Verify(it) => reply(it, |it| engine.verify(caller, &it.change, it.again)),
            AnyRequest::Approve(it) => reply(it, |it| engine.approve(caller, &it.change, it.digest.as_deref())),
            AnyRequest::Dismiss(it) => reply(it, |it| engine.dismiss(caller, &it.finding, it.reason)),
            AnyRequest::Waive(it) => reply(it, |it| engine.waive(caller, &it.change, &it.check)),
            AnyRequest::DeleteLessons(it) => reply(it, |it| engine.delete_lessons(&it.findings)),
            AnyRequest::Gc(it) => reply(it, |it| engine.gc(caller, it.options)),
            AnyRequest::Land(it) => reply(it, |it| engine.land(caller, &it.change, &it.options)),
            AnyRequest::LandInQueue(it) => reply(it, |it| engine.land_in_queue(caller, &it.changes, &it.options)),
            AnyRequest::Publish(it) => reply(it, |it| engine.publish(caller, &it.change, &it.options)),
            AnyRequest::Followed(it) => reply(it, |_| Ok(engine.followed())),
            AnyRequest::Undo(it) => reply(it, |it| engine.undo(caller, &it.change)),
            AnyRequest::Sync(it) => reply(it, |it| engine.sync(caller, &it.change, it.target)),
            AnyRequest::Remove(it) => reply(it, |it| engine.remove(caller, &it.change, it.force)),
        }
    }

    fn launch(&self, project: &Project, request: requests::Launch) -> Result<u32> {
        if request.stay {
            *self.launcher() = Some(project.clone());
            self.engine.follow_all(project)?;
        }
        if let Some(session) = request.tmux {
            self.windows.show_in(session, project, &self.engine)?;
        }
        Ok(std::process::id())
    }
}

/// Holds `answer` to the reply that `request` promises.
fn reply<R: Request>(request: R, answer: impl FnOnce(R) -> Result<R::Reply>) -> Result<Value> {
    Ok(to_value(answer(request)?)?)
}
