//! One accepted connection, and what serving it needs.

use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::CancellationToken;

use super::{Routes, Traffic};

/// It counts against its port's limit for as long as any task works for it.
pub struct Client {
    pub routes: Arc<Routes>,
    pub traffic: Traffic,
    pub sandbox_ended: CancellationToken,
    pub _permit: OwnedSemaphorePermit,
}

impl Client {
    /// Runs `work` until it is done or the sandbox ends.
    pub fn spawn(self: &Arc<Self>, work: impl Future<Output = ()> + Send + 'static) {
        let client = self.clone();
        tokio::spawn(async move { client.sandbox_ended.run_until_cancelled(work).await });
    }
}
