//! Every file of an eval, as git objects. Answers and tests are combined there and not in a directory, so no link in
//! an answer can lead a write astray.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::model::TreeId;
use crate::os::{Env, HostCommand};
use crate::{Problem, Result, refuse};

const DIGITS: usize = 40;

pub struct Store {
    env: Env,
    objects: PathBuf,
    /// Never the bundle's own, so that a bundle from elsewhere brings no git settings with it.
    git_dir: TempDir,
}

/// Files to lay over a tree or take out of it, as lines for `git update-index --index-info`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Overlay(Vec<String>);

impl Overlay {
    pub fn and(self, other: Self) -> Self {
        Self([self.0, other.0].concat())
    }

    /// Only the files that have one of `names`, in any directory.
    pub fn named(mut self, names: &[&str]) -> Self {
        self.0
            .retain(|line| line.trim_end_matches('"').rsplit(['/', '\t']).next().is_some_and(|it| names.contains(&it)));
        self
    }
}

/// Git with none of the user's settings, so that a task is the same for everyone.
fn plain_git(env: &Env) -> Result<HostCommand> {
    let identities = ["AUTHOR", "COMMITTER"].into_iter().flat_map(|who| {
        [("NAME", "supervisor"), ("EMAIL", "supervisor@localhost"), ("DATE", "2000-01-01T00:00:00Z")]
            .map(|(what, value)| (format!("GIT_{who}_{what}"), value))
    });
    let git = identities.fold(HostCommand::new("git", env)?, |git, (name, value)| git.var(name, value));
    let git = git.var("GIT_CONFIG_GLOBAL", "/dev/null").var("GIT_CONFIG_NOSYSTEM", "1").var("GIT_CONFIG_COUNT", "0");
    Ok(git.var("GIT_LITERAL_PATHSPECS", "1").args(["-c", "core.attributesFile=/dev/null"]))
}

pub fn users_git(env: &Env, dir: &Path) -> Result<HostCommand> {
    Ok(HostCommand::new("git", env)?.arg("-C").arg(dir).args(["-c", "core.quotePath=false"]))
}

/// Ids come from a bundle's files too, and must not pass for options.
fn checked(tree: &TreeId) -> Result<&str> {
    if tree.as_str().len() != DIGITS || !tree.as_str().bytes().all(|digit| digit.is_ascii_hexdigit()) {
        refuse!("`{tree:.70}` is not the id of a tree in a SHA-1 repository", "Take the task from such a repository.");
    }
    Ok(tree.as_str())
}

impl Store {
    pub fn open(env: &Env, objects: PathBuf) -> Result<Self> {
        let git_dir = tempfile::tempdir()?;
        plain_git(env)?.args(["init", "-q", "--bare", "--template="]).arg(git_dir.path()).run()?;
        fs::create_dir_all(objects.join("pack"))?;
        Ok(Self { env: env.clone(), objects, git_dir })
    }

    fn git(&self) -> Result<HostCommand> {
        let dir = self.git_dir.path();
        Ok(plain_git(&self.env)?.in_dir(dir).var("GIT_DIR", dir).var("GIT_OBJECT_DIRECTORY", &self.objects))
    }

    /// What `edit` makes of `tree`, or of an empty one.
    fn edited(&self, tree: Option<&TreeId>, edit: HostCommand) -> Result<TreeId> {
        self.git()?.arg("read-tree").arg(tree.map_or(Ok("--empty"), checked)?).run()?;
        edit.run()?;
        Ok(TreeId::new(self.git()?.arg("write-tree").text()?))
    }

    pub fn add_dir(&self, dir: &Path) -> Result<TreeId> {
        let dir = dir.canonicalize()?;
        self.edited(None, self.git()?.in_dir(&dir).var("GIT_WORK_TREE", &dir).args(["add", "--all", "--force"]))
    }

    /// Copies the files of one commit, and nothing else of its repository.
    pub fn add_commit(&self, repository: &Path, commit: &str) -> Result<TreeId> {
        let source = || users_git(&self.env, repository);
        let tree = source()?.args(["rev-parse", "--verify", "--end-of-options", &format!("{commit}^{{tree}}")]).text();
        let tree = TreeId::new(tree.map_err(|problem| {
            let cause = format!("cannot find the commit {commit:.70} in {}: {}", repository.display(), problem.cause);
            Problem::new(cause, "Fetch it, or correct `base_commit`.")
        })?);
        let all = source()?.args(["rev-list", "--objects", "--no-object-names", checked(&tree)?]).run()?;
        let known = self.git()?.args(["cat-file", "--batch-check"]).input(&all)?.text()?;
        let new: String =
            known.lines().filter_map(|it| it.strip_suffix(" missing")).flat_map(|it| [it, "\n"]).collect();
        if !new.is_empty() {
            let pack = source()?.args(["pack-objects", "-q", "--stdout"]).input(new.as_bytes())?.run()?;
            self.git()?.args(["index-pack", "--stdin"]).input(&pack)?.run()?;
        }
        Ok(tree)
    }

    pub fn patched(&self, tree: &TreeId, patch: &[u8]) -> Result<TreeId> {
        if patch.trim_ascii().is_empty() {
            return Ok(tree.clone());
        }
        let patch = [patch, if patch.ends_with(b"\n") { b"" } else { b"\n" }].concat();
        self.edited(Some(tree), self.git()?.args(["apply", "--cached", "--whitespace=nowarn"]).input(&patch)?)
    }

    pub fn overlaid(&self, tree: &TreeId, overlay: &Overlay) -> Result<TreeId> {
        let lines: String = overlay.0.iter().flat_map(|line| [line, "\n"]).collect();
        self.edited(Some(tree), self.git()?.args(["update-index", "--index-info"]).input(lines.as_bytes())?)
    }

    pub fn without(&self, tree: &TreeId, path: &Path) -> Result<TreeId> {
        let listing = self.git()?.args(["ls-tree", "-r", checked(tree)?, "--"]).arg(path).text()?;
        let removals = listing.lines().filter_map(|line| Some(format!("0 {}", line.split_once(' ')?.1)));
        self.overlaid(tree, &Overlay(removals.collect()))
    }

    pub fn files_in(&self, dir: &Path) -> Result<Overlay> {
        let listing = self.git()?.args(["ls-tree", "-r", self.add_dir(dir)?.as_str()]).text()?;
        Ok(Overlay(listing.lines().map(str::to_owned).collect()))
    }

    pub fn file(&self, name: &str, content: &str) -> Result<Overlay> {
        let blob = self.git()?.args(["hash-object", "-w", "--stdin"]).input(content.as_bytes())?.text()?;
        Ok(Overlay(vec![format!("100644 {blob}\t{name}")]))
    }

    /// The whole files that make `to` of `from`.
    pub fn between(&self, from: &TreeId, to: &TreeId) -> Result<Overlay> {
        let listing = self.git()?.args(["diff-tree", "-r", checked(from)?, checked(to)?]).text()?;
        let new_side = |line: &str| {
            let (sides, path) = line.split_once('\t')?;
            let sides: Vec<_> = sides.split(' ').collect();
            Some(format!("{} {}\t{path}", sides.get(1)?, sides.get(3)?))
        };
        Ok(Overlay(listing.lines().filter_map(new_side).collect()))
    }

    /// Makes `dir` a repository whose one commit has `base`. It has no other objects than those, and those of `also`.
    pub fn make_repository(&self, dir: &Path, base: &TreeId, also: Option<&TreeId>) -> Result<()> {
        let trees = [base].into_iter().chain(also).map(|tree| Ok(format!("{}\n", checked(tree)?)));
        let trees = trees.collect::<Result<String>>()?;
        let pack = self.git()?.args(["pack-objects", "-q", "--revs", "--stdout"]).input(trees.as_bytes())?.run()?;
        plain_git(&self.env)?.args(["init", "-q", "--template=", "--initial-branch=main"]).arg(dir).run()?;
        let git = || plain_git(&self.env).map(|git| git.in_dir(dir));
        git()?.args(["index-pack", "--stdin"]).input(&pack)?.run()?;
        let commit = git()?.args(["commit-tree", "-m", "Start", base.as_str()]).text()?;
        git()?.args(["reset", "-q", "--hard", &commit]).run().map(drop)
    }
}
