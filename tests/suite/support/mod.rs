//! What the tests share: a scratch machine, and ways to wait for things.

pub mod clis;
pub mod forge;
pub mod gitea;
pub mod github;
pub mod model;
mod world;

use std::time::{Duration, Instant};

pub use world::*;

/// Polls under a generous deadline. A costly condition is tried less often, to leave the processors to the work.
#[track_caller]
pub fn wait_for(what: &str, mut condition: impl FnMut() -> bool) {
    let (started, mut asked) = (Instant::now(), Instant::now());
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(60), "gave up waiting for {what}");
        std::thread::sleep((4 * asked.elapsed()).clamp(Duration::from_millis(20), Duration::from_millis(250)));
        asked = Instant::now();
    }
}

/// Tries all cases at once, for those that mostly wait. A failure names its case.
pub fn side_by_side<T: std::fmt::Debug + Send>(cases: impl IntoIterator<Item = T>, test: impl Fn(T) + Sync) {
    std::thread::scope(|scope| {
        for case in cases {
            std::thread::Builder::new().name(format!("{case:?}")).spawn_scoped(scope, || test(case)).unwrap();
        }
    });
}

/// A `sleep` that no other process shares, by which a test can tell that a sandbox is alive.
pub struct Nap(String);

impl Nap {
    pub fn new() -> Self {
        static COUNT: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
        Self(format!("600.{}{:04}", std::process::id(), COUNT.fetch_add(1, std::sync::atomic::Ordering::Relaxed)))
    }

    fn pids(&self) -> impl Iterator<Item = i32> {
        let wanted = format!("sleep\0{}\0", self.0).into_bytes();
        let processes = std::fs::read_dir("/proc").unwrap().flatten();
        let ours =
            processes.filter(move |entry| std::fs::read(entry.path().join("cmdline")).is_ok_and(|it| it == wanted));
        ours.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
    }

    pub fn is_sleeping(&self) -> bool {
        self.pids().next().is_some()
    }

    #[track_caller]
    pub fn wait_until_asleep(&self) {
        wait_for("the sleep to start", || self.is_sleeping());
    }

    /// Lets the script that sleeps go on.
    #[track_caller]
    pub fn wake(&self) {
        self.wait_until_asleep();
        self.wake_all();
    }

    /// Lets those go on that sleep by now.
    pub fn wake_all(&self) {
        self.pids().collect::<Vec<_>>().into_iter().for_each(kill);
    }
}

/// The shell command.
impl std::fmt::Display for Nap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "sleep {}", self.0)
    }
}

fn kill(pid: i32) {
    use rustix::process::{Pid, Signal, kill_process};
    kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
}
