//! Gathering the configuration: the target's files, what they show of the project, the user's files and their consent.

use std::path::{Path, PathBuf};

use super::{Notices, Project};
use crate::agents::setup::{self, Sources};
use crate::config::{self, Config, Detected, INCLUDE_FILE, PROJECT_FILE, Source, USER_FILE, UserFiles};
use crate::model::*;
use crate::os::make_private_dir;
use crate::repo::Repo;
use crate::{Context, Problem, Result, text};

const IDENTITY: &str = "identity";

impl Project {
    pub fn config(&self, target: &str) -> Result<Config> {
        self.config_with_profile(target, None)
    }

    pub fn config_with_profile(&self, target: &str, profile: Option<&str>) -> Result<Config> {
        let repo = self.repo()?;
        self.config_at(&repo, &repo.tip(target)?, profile)
    }

    pub fn config_at(&self, repo: &Repo, tip: &CommitId, profile: Option<&str>) -> Result<Config> {
        self.gather(repo, tip, profile, None)
    }

    /// For judging `work`, which may be what the user has checked out.
    pub fn config_against(&self, repo: &Repo, tip: &CommitId, work: &CommitId) -> Result<Config> {
        self.gather(repo, tip, None, Some(work))
    }

    fn gather(&self, repo: &Repo, tip: &CommitId, profile: Option<&str>, work: Option<&CommitId>) -> Result<Config> {
        let project = self.applying(repo, tip, work, PROJECT_FILE)?;
        let hooks = repo.tracked_hooks_dir().map(|dir| globset::escape(&dir));
        let hooks = hooks.into_iter().flat_map(|dir| [format!("{dir}{}", Repo::HOOKS_ASIDE), dir]);
        let user = UserFiles { trusted: self.trusted()?, ..UserFiles::read(&self.env.config_dir())? };
        let mut config = Config::layered(project.as_ref(), &user, profile, hooks.collect())?;
        if project.is_none() && config.policy.checks.is_none() {
            config.detected = self.detect(repo, tip)?;
            if let Some(detected) = &config.detected {
                config.policy.adopt(&detected.commands);
                for check in config.policy.checks.iter_mut().flatten() {
                    if let Some(patterns) = detected.test_files.get(&check.name) {
                        check.test_files = Globs::new(patterns.clone(), false)?;
                    }
                }
            }
        }
        config.policy.uncovered = self.uncovered(repo, tip, &config.policy)?;
        for file in self.applying(repo, tip, work, INCLUDE_FILE)?.iter() {
            config.include(&file.text);
        }
        config.consent.asked.extend(setup::requests(&Sources { repo, tip, env: &self.env })?);
        config.add_mcp_servers(|name| setup::users_server(name, &self.env, &self.root));
        // Whoever can change what a protected link leads to has no need to change the link.
        let protected = &mut config.policy.protected;
        let behind_links =
            repo.top_links(tip)?.into_iter().filter(|(link, _)| protected.covers(link)).flat_map(|(_, hops)| hops);
        let behind_links: Vec<_> = behind_links.map(|path| globset::escape(&path)).collect();
        if !behind_links.is_empty() {
            *protected = Globs::new([protected.patterns(), &behind_links].concat(), true)?;
        }
        Ok(config)
    }

    /// A file of the project's as committed at `tip`, or else as it is in the checkout, unless `work` brings one.
    fn applying(&self, repo: &Repo, tip: &CommitId, work: Option<&CommitId>, name: &str) -> Result<Option<Source>> {
        match committed(repo, tip, name)? {
            None if !work.map_or(Ok(false), |work| repo.has_entry(work, name))? => Source::read(&self.root.join(name)),
            source => Ok(source),
        }
    }

    pub fn detect(&self, repo: &Repo, tip: &CommitId) -> Result<Option<Detected>> {
        self.env.recently(("detected", tip), || config::detect(&Committed(repo, tip)))
    }

    fn uncovered(&self, repo: &Repo, tip: &CommitId, policy: &Policy) -> Result<Vec<String>> {
        let checks = policy.checks().iter().map(|check| &check.run);
        let commands: Vec<_> = policy.preparation().into_iter().chain(checks).map(String::as_str).collect();
        self.env.recently(("uncovered", tip, &commands), || config::uncovered(&Committed(repo, tip), &commands))
    }

    /// Whether there is as yet no project on `target` that could have checks.
    pub fn is_blank(&self, target: &str) -> Result<bool> {
        let repo = self.repo()?;
        config::is_blank(&Committed(&repo, &repo.tip(target)?))
    }

    /// Outside the repository, so that no copy of one can bring consent with it. Named after a random mark inside, so
    /// that no other repository at the same path inherits it.
    fn trust_file(&self) -> PathBuf {
        let mark = std::fs::read(self.journal_dir.join(IDENTITY)).unwrap_or_default();
        self.state_dir().join(format!("trusted-{:.32}.json", Hash::of(mark)))
    }

    fn make_identity(&self) -> Result<()> {
        let path = self.journal_dir.join(IDENTITY);
        if std::fs::read(&path).unwrap_or_default().is_empty() {
            let mut mark = [0; 16];
            getrandom::fill(&mut mark).map_err(Problem::unforeseen)?;
            make_private_dir(&self.journal_dir)?;
            std::fs::write(&path, hex::encode(mark)).cannot(format_args!("write {}", path.display()))?;
        }
        Ok(())
    }

    fn trusted(&self) -> Result<Vec<String>> {
        // No file means no consent.
        let Ok(json) = std::fs::read(self.trust_file()) else { return Ok(Vec::new()) };
        serde_json::from_slice(&json).cannot(format_args!("read {}", self.trust_file().display()))
    }

    /// Agrees to `requests` as well as to the earlier ones. Without any, takes all consent back.
    pub fn trust(&self, requests: Option<&[String]>) -> Result<()> {
        self.make_identity()?;
        let mut all = requests.map_or(Ok(Vec::new()), |new| self.trusted().map(|old| [&old, new].concat()))?;
        all.sort();
        all.dedup();
        let draft = tempfile::NamedTempFile::new_in(self.make_state_dir()?)?;
        serde_json::to_writer_pretty(&draft, &all)?;
        draft.persist(self.trust_file()).map(drop).cannot(format_args!("write {}", self.trust_file().display()))
    }

    /// The files, apart from what is committed, that our configuration and git's usually come from.
    pub fn config_files(&self) -> Vec<PathBuf> {
        let in_git_dir =
            ["config", "info/exclude", "info/attributes"].map(|name| self.journal_dir.with_file_name("").join(name));
        let global = ["git/config", "git/ignore"].map(|name| self.env.config_dir().with_file_name("").join(name));
        let ours = [
            self.root.join(PROJECT_FILE),
            self.env.config_dir().join(USER_FILE),
            self.trust_file(),
            self.journal_dir.join(IDENTITY),
        ];
        [&ours[..], &in_git_dir, &global, &[self.env.home().join(".gitconfig")]].concat()
    }

    pub fn notify_command(&self) -> Result<Vec<String>> {
        UserFiles::read(&self.env.config_dir())?.notify_command()
    }

    /// What the user should know about the configuration that applies to `target`, even if it is broken.
    pub fn config_notices(&self, target: &str) -> Result<Notices> {
        let repo = self.repo()?;
        let mut notices = Notices::of(format!("the configuration of {target}"));
        let tip = repo.tip(target)?;
        for name in [PROJECT_FILE, INCLUDE_FILE] {
            let both = committed(&repo, &tip, name)?.zip(Source::read(&self.root.join(name)).ok().flatten());
            if let Some((committed, in_checkout)) = both.filter(|(one, other)| one.text != other.text) {
                let text = format!("{name} in your checkout differs from the one committed on {target}, which applies");
                notices.add_about(text, &[committed.text, in_checkout.text]);
            }
        }
        let Ok(config) = self.config_at(&repo, &tip, None) else { return Ok(notices) };
        if let Some(Detected { commands, .. }) = &config.detected {
            notices.add(format!(
                "with no {PROJECT_FILE} at the root, these apply: {commands}. `supervisor init` writes them down"
            ));
        }
        let requests: Vec<_> = Vec::from_iter(config.consent.missing());
        if !requests.is_empty() {
            let text = format!("this repository asks for {}, which takes `supervisor trust`", text::listed(&requests));
            notices.add_about(text, &requests);
        }
        Ok(notices)
    }

    /// Where a change that starts from `target` will differ from what the user has before them.
    pub fn base_notices(&self, target: &str, takes_uncommitted: bool) -> Result<Notices> {
        let repo = self.repo()?;
        let mut notices = Notices::of(format!("the base on {target}"));
        if let Some((upstream, commits)) = repo.behind_upstream(target)? {
            let commits = text::counted(commits, "commit");
            notices.add(format!("{target} is {commits} behind {upstream}; pull first to build on them"));
        }
        if !takes_uncommitted && repo.current_branch()?.as_deref() == Some(target) {
            let mut paths = repo.uncommitted_paths()?;
            // These have notices of their own, or apply as they are.
            paths.retain(|path| path != PROJECT_FILE && path != INCLUDE_FILE);
            if !paths.is_empty() {
                let listed = text::listed(&paths);
                let text = format!(
                    "your uncommitted work is not in the base ({listed}); `run` and `change new` take a copy with --with-uncommitted"
                );
                notices.add_about(text, &paths);
            }
        }
        if let Some(empty) = Some(text::listed(repo.absent_submodules(&repo.tip(target)?)?)).filter(|it| !it.is_empty())
        {
            notices.add(format!(
                "agents and checks find {empty} empty, as you do; `git submodule update --init` mends that"
            ));
        }
        Ok(notices)
    }
}

fn committed(repo: &Repo, tip: &CommitId, path: &str) -> Result<Option<Source>> {
    repo.file_at(tip, Path::new(path))?.map(|bytes| Source::new(path.to_owned(), &bytes)).transpose()
}

struct Committed<'a>(&'a Repo, &'a CommitId);

impl config::Tree for Committed<'_> {
    fn entries(&self, dir: &str) -> Result<Vec<(String, bool)>> {
        self.0.entries_at(self.1, Path::new(dir))
    }

    fn text(&self, file: &str) -> Result<String> {
        Ok(text::as_saved(&self.0.file_at(self.1, Path::new(file))?.unwrap_or_default()))
    }
}
