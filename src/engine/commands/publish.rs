//! `publish`, with a user waiting for its outcome.

use std::sync::Arc;

use crate::Result;
use crate::engine::publishing::{PublishReport, Publisher};
use crate::engine::{Caller, Engine};
use crate::project::PublishOptions;

impl Engine {
    pub fn publish(self: &Arc<Self>, caller: &Caller, name: &str, options: &PublishOptions) -> Result<PublishReport> {
        let claimed = self.claim_whole(caller, name, "publish", options.message.as_deref())?;
        if claimed.change()?.landed().is_some() {
            return claimed.report_without_push(Vec::new());
        }
        claimed.check_siblings(false)?;
        let _listener = claimed.end_with(caller);
        claimed.publish(caller, options, Publisher::User)
    }
}
