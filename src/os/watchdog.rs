//! A process that kills a sandbox if the supervisor dies.
//!
//! Bubblewrap's `--die-with-parent` takes hold only once the sandbox is set up. A death before that would leave its
//! first process waiting for ever, or its program running unwatched.

use std::io::{self, PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use super::{daemon_marker, lock};

/// It kills the group that was on its last line, once its input has ended.
const SCRIPT: &str = r#"while read -r line; do group=$line; done; [ -z "$group" ] || kill -s KILL -- "-$group""#;
const MOST_IDLE: usize = 8;

/// Those that watch nothing, and spare the next sandbox the start of a shell.
static IDLE: Mutex<Vec<Shell>> = Mutex::new(Vec::new());

/// Dropping it ends the watch.
pub struct Watchdog(Option<Shell>);

struct Shell {
    process: Child,
    /// The kernel closes this when we die.
    pipe: PipeWriter,
}

impl Shell {
    fn start() -> io::Result<Self> {
        let (their_end, pipe) = io::pipe()?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", SCRIPT]).env_clear().current_dir("/").process_group(0);
        let process = command.stdin(their_end).stdout(daemon_marker::stdio()).stderr(Stdio::null()).spawn()?;
        Ok(Self { process, pipe })
    }

    fn is_alive(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(None))
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

impl Watchdog {
    /// Also gives what the leader of a new process group calls to be watched. That allocates nothing.
    pub(super) fn start() -> io::Result<(Self, impl Fn() -> io::Result<()> + use<>)> {
        let mut idle = lock(&IDLE).pop();
        let shell = idle.take_if(|shell| shell.is_alive()).map_or_else(Shell::start, Ok)?;
        let pipe = shell.pipe.try_clone()?;
        let register = move || {
            let mut text = io::Cursor::new([0; 12]);
            writeln!(text, "{}", std::process::id())?;
            (&pipe).write_all(&text.get_ref()[..text.position() as usize])
        };
        Ok((Self(Some(shell)), register))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let Some(mut shell) = self.0.take() else { return };
        let mut idle = lock(&IDLE);
        if idle.len() < MOST_IDLE && shell.is_alive() && writeln!(shell.pipe).is_ok() {
            idle.push(shell);
        }
    }
}

#[test]
fn at_our_end_a_watchdog_kills_only_the_group_that_it_still_watches() {
    use std::os::unix::process::ExitStatusExt;

    let sleeper = || Command::new("sleep").arg("600").process_group(0).spawn().unwrap();
    let (mut released, mut watched) = (sleeper(), sleeper());
    for lines in [format!("{}\n\n", released.id()), format!("{}\n\n{}\n", released.id(), watched.id())] {
        let mut shell = Shell::start().unwrap();
        shell.pipe.write_all(lines.as_bytes()).unwrap();
        shell.pipe = io::pipe().unwrap().1;
        shell.process.wait().unwrap();
    }
    assert_eq!(watched.wait().unwrap().signal(), Some(9));
    assert_eq!(released.try_wait().unwrap(), None);
    released.kill().and_then(|()| released.wait()).unwrap();
}
