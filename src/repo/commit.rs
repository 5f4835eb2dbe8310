//! Commit objects: our own drafts, and those that land, made in memory as the user's git would make them.

use std::io::Write;
use std::time::Duration;

use git2::{ObjectFormat, ObjectType, Signature};

use super::Repo;
use crate::model::{CommitId, TreeId};
use crate::os::{HostCommand, Stop};
use crate::{Context, Problem, Result, refuse};

/// Time to find a security key, or to type a passphrase.
const TIME_TO_SIGN: Duration = Duration::from_mins(3);

impl Repo {
    pub fn signs_commits(&self) -> bool {
        self.setting("commit.gpgsign").is_some() && self.flag("commit.gpgsign") != Some(false)
    }

    /// A commit for our own bookkeeping, which needs no identity from the user.
    pub fn draft_commit(&self, tree: &TreeId, parent: &CommitId, message: &str) -> Result<CommitId> {
        let author = Signature::now("supervisor", "supervisor@localhost")?;
        let parent = self.git.find_commit(self.oid(parent)?)?;
        Ok(CommitId::new(self.git.commit(None, &author, &author, message, &self.tree(tree)?, &[&parent])?))
    }

    /// A commit by the user, with one more `header` line. If their configuration has it signed, that covers the line.
    pub fn user_commit(
        &self,
        tree: &TreeId,
        parents: &[CommitId],
        header: &str,
        message: &str,
        stop: &Stop,
    ) -> Result<CommitId> {
        let author = self.identity("GIT_AUTHOR_IDENT")?;
        let committer = self.identity("GIT_COMMITTER_IDENT")?;
        let parents: String = parents.iter().map(|parent| format!("parent {parent}\n")).collect();
        let mut headers = format!("tree {tree}\n{parents}author {author}\ncommitter {committer}\n{header}\n");
        if self.signs_commits() {
            let signature = self.sign(&format!("{headers}\n{message}"), &committer, stop).map_err(|problem| {
                let next = "Make `git commit -S` work in this repository, then try again. Nothing has moved.";
                Problem::new(format!("cannot sign the commit, as commit.gpgsign asks: {}", problem.cause), next)
            })?;
            let header = if self.git.object_format() == ObjectFormat::Sha1 { "gpgsig" } else { "gpgsig-sha256" };
            headers += &format!("{header} {}\n", signature.replace('\r', "").replace('\n', "\n "));
        }
        Ok(CommitId::new(self.git.odb()?.write(ObjectType::Commit, format!("{headers}\n{message}").as_bytes())?))
    }

    /// A commit that has no files and no parents, and is only there for its `headers`.
    pub fn bare_commit(&self, headers: &[String], message: &str) -> Result<CommitId> {
        let tree = self.git.treebuilder(None)?.write()?;
        let nobody = format!("supervisor <supervisor@localhost> {} +0000", jiff::Timestamp::now().as_second());
        let commit = format!("tree {tree}\nauthor {nobody}\ncommitter {nobody}\n{}\n\n{message}\n", headers.join("\n"));
        Ok(CommitId::new(self.git.odb()?.write(ObjectType::Commit, commit.as_bytes())?))
    }

    /// The user's `Signed-off-by` line, if they have asked for one.
    pub fn sign_off(&self) -> Result<Option<String>> {
        if self.flag("supervisor.signOff") != Some(true) {
            return Ok(None);
        }
        let committer = self.identity("GIT_COMMITTER_IDENT")?;
        Ok(committer.split_inclusive('>').next().map(|person| format!("Signed-off-by: {person}")))
    }

    fn identity(&self, variable: &str) -> Result<String> {
        let ask = || self.cli()?.args(["var", variable]).text();
        self.env.recently_if_ok(("identity", &self.root, variable), ask).map_err(|_| {
            let next = "Run `git config --global user.name \"Your Name\"`, and the same for user.email.";
            Problem::new("git does not know who you are, so it cannot make a commit", next)
        })
    }

    fn sign(&self, payload: &str, committer: &str, stop: &Stop) -> Result<String> {
        let setting = |name: &str| self.setting(name).filter(|value| !value.is_empty());
        let format = setting("gpg.format").unwrap_or("openpgp".to_owned());
        let default_program = match format.as_str() {
            "ssh" => "ssh-keygen".to_owned(),
            "x509" => "gpgsm".to_owned(),
            _ => setting("gpg.program").unwrap_or("gpg".to_owned()),
        };
        let program = setting(&format!("gpg.{format}.program")).unwrap_or(default_program);
        let signer = self.signer(&program, stop)?;
        let key = setting("user.signingkey");
        if format == "ssh" {
            return self.sign_with_ssh(signer, key, payload, stop);
        }
        let key = key.unwrap_or_else(|| committer.split_inclusive('>').next().unwrap_or_default().to_owned());
        let signature = signer.args(["--status-fd=2", "-bsau", &key]).input(payload.as_bytes())?.text()?;
        if signature.is_empty() {
            Err(Problem::unforeseen(format_args!("{program} gave no signature")))
        } else {
            Ok(signature)
        }
    }

    fn signer(&self, program: &str, stop: &Stop) -> Result<HostCommand> {
        Ok(HostCommand::new(program, &self.env)?.in_dir(&self.root).within(TIME_TO_SIGN).stopped_by(stop))
    }

    fn sign_with_ssh(&self, signer: HostCommand, key: Option<String>, payload: &str, stop: &Stop) -> Result<String> {
        let key = match (key, self.setting("gpg.ssh.defaultKeyCommand")) {
            (Some(key), _) => key,
            (None, Some(command)) => {
                self.signer("sh", stop)?.args(["-c", &command]).text()?.lines().next().unwrap_or_default().to_owned()
            }
            (None, None) => refuse!("user.signingkey is not set", "Set it to your SSH key."),
        };
        let scratch = tempfile::tempdir()?;
        let write = |name: &str, content: &str| -> Result<_> {
            let path = scratch.path().join(name);
            std::fs::File::create(&path)?.write_all(content.as_bytes())?;
            Ok(path)
        };
        let signer = signer.args(["-Y", "sign", "-n", "git", "-f"]);
        // A key given literally is a public one, whose private half is with the SSH agent.
        let signer = match key.strip_prefix("key::").or(key.starts_with("ssh-").then_some(&key)) {
            Some(public) => signer.arg(write("key", public)?).arg("-U"),
            None => signer.arg(self.env.expand(&key)),
        };
        signer.arg(write("commit", payload)?).run()?;
        Ok(std::fs::read_to_string(scratch.path().join("commit.sig"))
            .cannot("read the signature")?
            .trim_end()
            .to_owned())
    }
}
