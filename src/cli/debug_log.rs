//! The log of what the program itself does, for a bug report. The daemon's stderr is its `daemon.log`.

use std::io::Write;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::layer::SubscriberExt;

use crate::os::LOG_VARIABLE;
use crate::secrets;

pub fn start() {
    let level = std::env::var(LOG_VARIABLE).ok().and_then(|level| level.parse().ok()).unwrap_or(LevelFilter::WARN);
    // Libraries log requests whole.
    let own = tracing_subscriber::filter::Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    // It would report a failure to write by a panic.
    let lines = tracing_subscriber::fmt::layer().log_internal_errors(false).with_writer(|| Redacted);
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(own).with(lines));
}

/// Gets each line in one write.
struct Redacted;

impl Write for Redacted {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        std::io::stderr().write_all(secrets::redact(&String::from_utf8_lossy(line)).as_bytes())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
