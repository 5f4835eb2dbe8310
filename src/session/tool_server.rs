//! The socket on which an agent calls its tools. The socket says who it is, so it cannot act as another.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use super::tools::Tools;
use crate::os::{Stop, socket};
use crate::{Context, Result};

const LONGEST_CALL: u64 = 16 << 10;
const SOCKET_TIMEOUT: Duration = Duration::from_secs(2);

/// Serves until it is dropped.
pub struct ToolServer {
    pub is_serving: Arc<AtomicBool>,
    stop: Stop,
    thread: Option<JoinHandle<()>>,
}

impl ToolServer {
    pub fn start(path: &Path, mut tools: Tools) -> Result<Self> {
        let listener = socket::listen(path).cannot("open the socket for the agent's tools")?;
        let stop = Stop::new()?;
        let is_serving = Arc::new(AtomicBool::new(false));
        let thread = std::thread::Builder::new().spawn({
            let stop = stop.clone();
            let is_serving = is_serving.clone();
            move || {
                while let Some(caller) = socket::accept(&listener, &stop) {
                    is_serving.store(true, Ordering::Relaxed);
                    // A caller that fails harms only itself.
                    let _ = serve(caller, &mut tools, &stop);
                    is_serving.store(false, Ordering::Relaxed);
                }
            }
        })?;
        Ok(Self { is_serving, stop, thread: Some(thread) })
    }
}

impl Drop for ToolServer {
    fn drop(&mut self) {
        self.stop.request();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

fn serve(mut caller: UnixStream, tools: &mut Tools, stop: &Stop) -> std::io::Result<()> {
    caller.set_read_timeout(Some(SOCKET_TIMEOUT))?;
    caller.set_write_timeout(Some(SOCKET_TIMEOUT))?;
    let mut line = String::new();
    BufReader::new((&caller).take(LONGEST_CALL)).read_line(&mut line)?;
    let reply = tools.call(&line, stop).map_err(|problem| problem.to_string());
    writeln!(caller, "{}", serde_json::json!(reply))
}
