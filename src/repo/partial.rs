//! Partial clones, which lack files until they are asked for.

use super::Repo;
use crate::model::CommitId;
use crate::os::HostCommand;
use crate::{Context, Result};

impl Repo {
    fn promisors(&self) -> Result<impl Iterator<Item = &str>> {
        Ok(self.settings()?.keys().filter_map(|name| name.strip_prefix("remote.")?.strip_suffix(".promisor")))
    }

    pub(super) fn is_partial(&self) -> Result<bool> {
        Ok(self.promisors()?.next().is_some())
    }

    /// Fetches what `commit` lacks. git2 cannot, and git would ask for each file by itself.
    pub fn fetch_missing(&self, commit: &CommitId) -> Result<()> {
        let mut outcome = Ok(());
        // One round brings the trees, and the next their files.
        for remote in self.promisors()?.flat_map(|remote| [remote; 2]) {
            let git = self.cli()?.args(["rev-list", "--objects", "--no-object-names", "--no-walk", "--missing=print"]);
            let listing = git.arg(commit.as_str()).text()?;
            let missing: Vec<_> = listing.lines().filter_map(|line| line.strip_prefix('?')).collect();
            if missing.is_empty() {
                return Ok(());
            }
            let git = self.cli()?.args(["-c", "fetch.negotiationAlgorithm=noop", "fetch", "--quiet", "--no-tags"]);
            let git =
                git.args(["--no-write-fetch-head", "--no-auto-gc", "--filter=blob:none", "--stdin", "--", remote]);
            outcome = git.input(missing.join("\n").as_bytes())?.within(HostCommand::LONG_TIME_LIMIT).run().map(drop);
        }
        outcome.cannot("fetch the files that this partial clone lacks")
    }
}
