//! The seam to the service that hosts a remote: its issues, pull requests, CI and reviews.
//!
//! Nothing here decides or records anything. All text that comes from a forge is untrusted.

mod api;
mod client;
mod error;
mod gitea;
mod github;
mod http;
mod job_log;
mod links;
mod login;
mod remote;
mod repository;
mod seam;
mod site;
mod template;

pub use crate::os::{Env, Stop};
pub use error::{ForgeError, ForgeErrorKind, ForgeResult};
pub use links::page_to_propose;
pub use login::VARIABLES;
pub use seam::{Comment, CommentKind, Forge, Head, Issue, Job, NewPullRequest, STATUS_NAME};
pub use template::template;

use crate::Result;
use crate::config::{ForgeKind, UserFiles};

/// The repository at a remote's address, if that is on a forge that we know. It makes no request, and needs no login.
///
/// A request that `stop` ends is `Unreachable`, with a problem that [`is_stop`](crate::Problem::is_stop).
pub fn find(remote_url: &str, env: &Env, stop: &Stop) -> Result<Option<Box<dyn Forge>>> {
    let Some(remote) = remote::Remote::parse(remote_url) else { return Ok(None) };
    let sites = site::Sites::new(UserFiles::read(&env.config_dir())?.forges()?, env);
    let Some(site) = sites.of(&remote)? else { return Ok(None) };
    let kind = site.kind;
    let repository = repository::Repository::new(remote, site, sites, env, stop);
    Ok(Some(match kind {
        ForgeKind::Github => Box::new(client::Client::new(repository, github::Github)),
        ForgeKind::Gitea => Box::new(client::Client::new(repository, gitea::Gitea)),
    }))
}
