//! A check that probes a running server, as one script for one sandbox, whose loopback they share.

use crate::Result;
use crate::model::{Check, Ready, Server};

/// What `check` has the shell run.
pub fn script(check: &Check) -> Result<String> {
    let Some(Server { run, ready, timeout }) = &check.server else { return Ok(check.run.clone()) };
    let ready = match ready {
        Ready::Port(port) => crate::os::socket::is_listening_script(port.get()),
        Ready::Text(url) if url.starts_with("http://") => {
            format!("curl -fsS -m 5 --noproxy '*' {}", shlex::try_quote(url)?)
        }
        Ready::Text(command) => command.clone(),
    };
    let arguments = shlex::try_join([run.as_str(), &ready, &timeout.as_secs().to_string(), &check.run])?;
    Ok(format!("set -- {arguments}\n{}", include_str!("smoke.sh")))
}

/// How a check failed, if its log says that the probe never ran.
pub fn failure(check: &Check, log: &str) -> Option<String> {
    let how = log.lines().rev().find_map(|line| Some(line.split_once("supervisor: its server ")?.1))?;
    check.server.as_ref().map(|_| format!("failed, because its server {}", crate::text::headline(how, 100)))
}

/// Whether its log says that its server was still starting when the time for that was up.
pub fn was_late(check: &Check, log: &str) -> bool {
    check.server.is_some() && log.lines().rev().any(|line| line.contains("supervisor: its server was not ready after"))
}
