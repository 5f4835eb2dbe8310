//! Plain data: ids, events, and the state that is folded from them. Nothing here does I/O.

mod binding;
mod budget;
mod candidate;
mod change;
mod commands;
mod commit;
mod conduct;
mod counts;
mod decision;
mod event;
mod evidence;
mod fork;
mod globs;
mod hook;
mod ids;
mod kept_ref;
mod kind;
mod lesson;
mod mutation;
mod placement;
mod plan;
mod policy;
mod publication;
mod pull_request;
mod question;
mod role;
mod service;
mod session;
mod signer;
mod spec;
mod stream;
mod summary;
pub mod trailers;
mod trial;
mod usage;

pub use budget::*;
pub use candidate::*;
pub use change::*;
pub use commands::*;
pub use commit::*;
pub use conduct::*;
pub use counts::*;
pub use decision::*;
pub use event::*;
pub use evidence::*;
pub use fork::*;
pub use globs::*;
pub use hook::*;
pub use ids::*;
pub use kept_ref::*;
pub use kind::*;
pub use lesson::*;
pub use mutation::*;
pub use placement::*;
pub use plan::*;
pub use policy::*;
pub use publication::*;
pub use pull_request::*;
pub use question::*;
pub use role::*;
pub use service::*;
pub use session::*;
pub use signer::*;
pub use spec::*;
pub use stream::*;
pub use summary::*;
pub use trial::*;
pub use usage::*;

/// Displays an enum of plain variants under the names that it has in JSON.
macro_rules! display_as_serialized {
    ($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }
    )*};
}
display_as_serialized!(Code, SandboxKind, Severity, RunState, ChangeState, AgentKind, RoleKind, AgentTool);
