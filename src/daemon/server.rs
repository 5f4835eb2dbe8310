//! The daemon's life: it answers each caller on a thread of its own, and leaves when it is idle or told to.

use std::io::BufReader;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, to_value};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::protocol::{self, Call, Greeting, Request, VERSION};
use super::windows::Windows;
use crate::Result;
use crate::engine::Engine;
use crate::project::Project;

/// Long enough that a series of commands shares one daemon.
const LINGER: Duration = Duration::from_secs(5);

struct Server {
    engine: Arc<Engine>,
    windows: Arc<Windows>,
    is_resident: AtomicBool,
}

enum Arrival {
    Caller(UnixStream),
    Signal,
}

pub fn serve(project: &Project) -> Result<()> {
    let daemon = project.daemon();
    let Some((_lock, listener)) = daemon.claim()? else { return Ok(()) };
    let (sender, arrivals) = mpsc::channel();
    let (mut signals, signalled) = (signal_hook::iterator::Signals::new([SIGTERM, SIGINT, SIGHUP])?, sender.clone());
    thread::spawn(move || signals.forever().try_for_each(|_| signalled.send(Arrival::Signal)));
    thread::spawn(move || listener.incoming().flatten().try_for_each(|socket| sender.send(Arrival::Caller(socket))));

    let (observer, updates) = mpsc::channel();
    let windows = Arc::new(Windows::default());
    let server = Arc::new(Server {
        engine: Engine::start(project, observer)?,
        windows: windows.clone(),
        is_resident: false.into(),
    });
    thread::spawn(move || updates.iter().for_each(|update| windows.update(&update)));

    // Each caller's thread holds the server, so its count says whether there are any.
    let has_callers = || Arc::strong_count(&server) > 1;
    let mut last_needed = Instant::now();
    // Without its socket the repository has been deleted, and nobody could reach us to stop us.
    while last_needed.elapsed() < LINGER && daemon.has_socket() {
        match arrivals.recv_timeout(Duration::from_secs(1)) {
            Ok(Arrival::Signal) => break,
            Ok(Arrival::Caller(socket)) => {
                let server = server.clone();
                thread::spawn(move || server.attend(socket));
            }
            Err(_) if has_callers() || !server.engine.is_idle() || server.is_resident.load(Ordering::Relaxed) => {}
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
    Ok(())
}

impl Server {
    fn attend(&self, socket: UnixStream) -> std::io::Result<()> {
        protocol::send(&socket, &Greeting { version: VERSION.to_owned() })?;
        let reply = protocol::receive(&mut BufReader::new(&socket)).map_err(|error| {
            crate::Problem::new(
                format!("the running supervisor cannot read the request: {error}"),
                "Run `supervisor stop`.",
            )
        });
        protocol::send(&socket, &reply.and_then(|Call { project, request }| self.answer(&project, request)))
    }

    fn answer(&self, project: &Project, request: Request) -> Result<Value> {
        let engine = &self.engine;
        Ok(match request {
            Request::Launch { tmux } => {
                self.is_resident.store(true, Ordering::Relaxed);
                tmux.map_or(Ok(()), |session| self.windows.show_in(session, project))?;
                to_value(std::process::id())
            }
            Request::Open(order) => to_value(engine.open(project, *order)?),
            Request::Wait { stream } => {
                engine.wait_for(&stream);
                Ok(Value::Null)
            }
            Request::Resume { run } => to_value(engine.resume(project, &run)?),
            Request::Cancel { run } => to_value(engine.cancel(&run)?),
            Request::Send { change, text } => to_value(engine.send(project, &change, text)?),
            Request::Verify { change, again } => to_value(engine.verify(project, &change, again)?),
            Request::Approve { change, digest } => to_value(engine.approve(project, &change, digest.as_deref())?),
            Request::Dismiss { finding, reason } => to_value(engine.dismiss(&finding, reason)?),
            Request::Land { change, options } => to_value(engine.land(project, &change, &options)?),
            Request::Sync { change } => to_value(engine.sync(project, &change)?),
            Request::Remove { change, force } => to_value(engine.remove(project, &change, force)?),
        }?)
    }
}
