use super::{Context, Exit};
use crate::Result;
use crate::os::Termination;

pub fn run(context: &Context) -> Result<Exit> {
    let was_running = context.project.daemon().terminate()? == Termination::Ended;
    let words = if was_running { "The supervisor has stopped." } else { "No supervisor is running." };
    context.report(&serde_json::json!({"stopped": was_running}), || words.to_owned()).map(|()| Exit::Done)
}
