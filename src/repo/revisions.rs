//! What an audit is asked to read, as two commits.

use git2::Signature;

use super::Repo;
use crate::model::{CommitId, TreeId};
use crate::{Problem, Result, refuse, text};

pub struct Span {
    /// What the user set it against: a range's left side, a commit's parent, or what a diff applies to.
    pub start: CommitId,
    /// Where the diff begins.
    pub base: CommitId,
    pub head: CommitId,
}

impl Repo {
    pub fn commit_named(&self, revision: &str) -> Result<CommitId> {
        match self.git.revparse_single(revision).and_then(|object| object.peel_to_commit()) {
            Ok(commit) => Ok(CommitId::new(commit.id())),
            Err(_) => {
                let revision = text::headline(revision, 200);
                refuse!(
                    "`{revision}` is no commit of this repository",
                    "Name a branch, a tag or a commit that `git log` shows; you may have to fetch it first."
                )
            }
        }
    }

    /// One commit, or with two dots or three, what the right side has added since it left the left.
    pub fn span_of_range(&self, range: &str) -> Result<Span> {
        let Some((left, right)) = range.split_once("...").or(range.split_once("..")) else {
            let head = self.commit_named(range)?;
            let base = self.first_parent(&head)?;
            return Ok(Span { start: base.clone(), base, head });
        };
        let [left, right] = [left, right].map(|side| if side.is_empty() { "HEAD" } else { side });
        let start = self.commit_named(left)?;
        let head = self.commit_named(right)?;
        Ok(Span { base: self.fork_point((right, &head), (left, &start))?, start, head })
    }

    /// For a root commit, one that has no files.
    fn first_parent(&self, commit: &CommitId) -> Result<CommitId> {
        let found = self.git.find_commit(self.oid(commit)?)?;
        if let Ok(parent) = found.parent_id(0) {
            return Ok(CommitId::new(parent));
        }
        if found.header_field_bytes("parent").is_ok() {
            refuse!("this shallow clone lacks the parent of {commit:.12}", "Fetch it with `git fetch --deepen 1`.");
        }
        let nobody = Signature::new("supervisor", "supervisor@localhost", &git2::Time::new(0, 0))?;
        let empty = self.git.find_tree(self.git.treebuilder(None)?.write()?)?;
        Ok(CommitId::new(self.git.commit(None, &nobody, &nobody, "Nothing", &empty, &[])?))
    }

    /// `diff` as a commit on `revision`. The user's files and index stay as they are.
    pub fn span_of_diff(&self, diff: &[u8], revision: &str) -> Result<Span> {
        let base = self.commit_named(revision)?;
        let scratch = tempfile::tempdir()?;
        self.fetch_missing(&base)?;
        let git = || {
            let git = self.cli()?.var("GIT_INDEX_FILE", scratch.path().join("index"));
            Result::<_>::Ok(git.args(["-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false"]))
        };
        git()?.args(["read-tree", base.as_str()]).run()?;
        let apply = |diff: &[u8], options: &[&str]| {
            // The user's settings could have git mend the diff, or refuse it for its white space.
            let git = git()?.args(["apply", "--cached", "--whitespace=nowarn", "--no-ignore-whitespace"]);
            git.args(options).input(diff)?.run()
        };
        // Its line ends may be the files' own, or those of an editor or a mail program.
        let diff = diff.strip_prefix("\u{feff}".as_bytes()).unwrap_or(diff);
        let lines: Vec<_> = diff.split(|&byte| byte == b'\n').map(|it| it.strip_suffix(b"\r").unwrap_or(it)).collect();
        let is_converted = diff.split_inclusive(|&byte| byte == b'\n').all(|line| line.ends_with(b"\r\n"));
        let diff = if is_converted { &lines.join(&b'\n') } else { diff };
        // Git would pass over these in silence.
        let omissions: [&[u8]; 3] = [b"diff --cc ", b"diff --combined ", b"Only in "];
        if lines.iter().any(|line| omissions.iter().any(|start| line.starts_with(start))) {
            refuse!(
                "the diff has an unresolved merge, or names a file without its content",
                "Give a whole diff, as `git diff HEAD` or `diff -ruN` prints it."
            );
        }
        let header = lines.iter().find_map(|line| line.strip_prefix(b"diff --git "));
        let has_no_prefix =
            header.is_some_and(|names| names.get(names.len() / 2 + 1..) == Some(&names[..names.len() / 2]));
        let [likely, other] = if has_no_prefix { ["-p0", "-p1"] } else { ["-p1", "-p0"] };
        apply(diff, &[likely]).or_else(|problem| apply(diff, &[other]).map_err(|_| problem)).map_err(|problem| {
            // Git may quote the diff, which has not been searched for credentials yet.
            let said = crate::secrets::redact(&problem.cause);
            let why = text::headline(said.trim_start_matches("git: ").trim_start_matches("error: "), 200);
            Problem::new(
                format!("what came on stdin is no diff that applies to {}: {why}", text::inline(revision)),
                "Name the commit that it was made against with `--base REV`, or audit a range like `main..HEAD`.",
            )
        })?;
        let head = self.draft_commit(&TreeId::new(git()?.arg("write-tree").text()?), &base, "The diff")?;
        Ok(Span { start: base.clone(), base, head })
    }
}
