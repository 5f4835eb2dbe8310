//! Publishing a change on a remote, and following its pull request.
//!
//! Every step is safe to repeat, since the remote and the forge are asked what they have before anything is sent.

mod announce;
mod description;
mod fate;
mod feedback;
mod follow;
mod publish;
mod take_in;
mod update;

pub use follow::{Followers, Following};
pub use publish::{PublishReport, Publisher};
