//! Whether a headless agent still shows signs of life. Codex prints nothing while it waits for a tool.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::usage::UsageMeter;
use crate::model::{Ending, How};
use crate::sandbox::Output;

pub struct SilenceClock {
    limit: Duration,
    /// Set while the agent waits for one of our tools.
    is_served: Arc<AtomicBool>,
    responses: usize,
    last_sign: Instant,
}

impl SilenceClock {
    pub fn start(limit: Duration, is_served: Arc<AtomicBool>) -> Self {
        Self { limit, is_served, responses: 0, last_sign: Instant::now() }
    }

    /// Gives the session's ending, once it has been silent too long.
    pub fn note(&mut self, output: &Output, meter: &UsageMeter) -> Option<Ending> {
        if !matches!(output, Output::Tick) || self.has_new_response(meter) || self.is_served.load(Ordering::Relaxed) {
            self.last_sign = Instant::now();
        }
        let detail = || format!("after {}", humantime::format_duration(self.limit));
        (self.last_sign.elapsed() >= self.limit).then(|| Ending::new(How::Silent, detail()))
    }

    fn has_new_response(&mut self, meter: &UsageMeter) -> bool {
        let before = std::mem::replace(&mut self.responses, meter.responses());
        self.responses > before
    }
}
