//! A scratch home and repository, with the supervisor driven from outside.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use super::wait_for;

/// Scripts for a reviewer.
pub const PASS: &str = r#"echo "{\"verdict\":\"pass\",\"resolved\":$SUPERVISOR_OPEN_FINDINGS}""#;
pub const ACCEPT_TESTS: &str = r#"echo '{"verdict":"pass","accepts_changed_tests":true}'"#;
pub const BLOCK: &str =
    r#"echo '{"verdict":"fail","findings":[{"severity":"blocking","summary":"zebra case","path":"value","line":1}]}'"#;

/// The repository starts with `value` holding "old", and its one check wants "good" there.
/// The builder writes that, and the verifier passes anything.
pub struct World {
    pub dir: PathBuf,
    pub home: PathBuf,
    pub repo: PathBuf,
    /// The whole environment of every command.
    pub env: BTreeMap<String, String>,
}

impl World {
    pub fn new() -> Self {
        Self::with_repo("repo", &[])
    }

    /// `options` are for `git init`.
    pub fn with_repo(name: &str, options: &[&str]) -> Self {
        let dir = tempfile::Builder::new().prefix("sup").tempdir().unwrap().keep().canonicalize().unwrap();
        let (home, repo, run) = (dir.join("home"), dir.join(name), dir.join("run"));
        write(home.join(".gitconfig"), "[user]\nname = Test\nemail = test@example.com\n[gc]\nauto = 0\n");
        [&repo, &run].into_iter().for_each(|dir| fs::create_dir(dir).unwrap());
        let git = which::which("git").unwrap();
        let env = [
            ("PATH", format!("{}:/usr/bin:/bin", git.parent().unwrap().display())),
            ("HOME", home.display().to_string()),
            ("XDG_RUNTIME_DIR", run.display().to_string()),
            ("TMUX_TMPDIR", run.display().to_string()),
            ("GIT_CONFIG_NOSYSTEM", "1".to_owned()),
            ("LANG", "C.UTF-8".to_owned()),
            ("TERM", "xterm-256color".to_owned()),
        ];
        let world =
            Self { dir, home, repo, env: env.into_iter().map(|(name, value)| (name.to_owned(), value)).collect() };
        world.agents("echo good > value", PASS);
        world.git(&[&["init", "-q", "-b", "main"], options].concat());
        write(world.repo.join("supervisor.toml"), policy("", "grep -qx good value"));
        world.commit(&[("value", "old\n"), ("other", "1111\n"), (".gitignore", "*.cache\n")]);
        world
    }

    pub fn user_config(&self, text: &str) {
        write(self.home.join(".config/supervisor/config.toml"), text);
    }

    /// Makes two shell scripts the builder and the verifier. They read their prompt from stdin.
    pub fn agents(&self, builder: &str, verifier: &str) {
        self.user_config(&(script_agent("builder", builder) + &script_agent("verifier", verifier)));
    }

    /// Commits a `supervisor.toml` that has `settings` and one check, called `tests`.
    pub fn policy(&self, settings: &str, check: &str) {
        self.commit(&[("supervisor.toml", &policy(settings, check))]);
    }

    pub fn commit(&self, files: &[(&str, &str)]) {
        files.iter().for_each(|(path, text)| write(self.repo.join(path), text));
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "--allow-empty", "-m", "edit"]);
    }

    /// A command in the repository, with this world's environment.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).current_dir(&self.repo).env_clear().envs(&self.env);
        command
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        Done::of(&mut self.command("git", args), b"").ok().stdout.trim().to_owned()
    }

    pub fn supervisor(&self, args: &[&str]) -> Command {
        self.command(env!("CARGO_BIN_EXE_supervisor"), args)
    }

    pub fn sup(&self, args: &[&str]) -> Done {
        Done::of(&mut self.supervisor(args), b"")
    }

    /// Runs the task "make the value good" as the change `fix`, with `--json`.
    pub fn run(&self, options: &[&str]) -> Done {
        self.sup(&[&["run", "make the value good", "--route", "build", "--name", "fix", "--json"], options].concat())
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.sup(&["status", "--json"]).ok().json()
    }

    #[track_caller]
    pub fn change(&self, name: &str) -> Value {
        self.status()["changes"].as_array().unwrap().iter().find(|change| change["name"] == name).unwrap().clone()
    }

    #[track_caller]
    pub fn new_change(&self, name: &str, options: &[&str]) -> PathBuf {
        self.sup(&[&["change", "new", name], options].concat()).ok().stdout.trim_end().into()
    }

    /// The hand-made change `fix`, which the gate accepts.
    #[track_caller]
    pub fn verified_change(&self) -> PathBuf {
        let worktree = self.new_change("fix", &[]);
        write(worktree.join("value"), "good\n");
        self.sup(&["verify", "fix"]).ok();
        worktree
    }

    /// The codes of the gate's reasons, sorted and without repeats. None means accepted.
    #[track_caller]
    pub fn refusals(&self, name: &str) -> Vec<String> {
        let done = self.sup(&["gate-check", name, "--json"]);
        let gate = done.json();
        let reasons = gate["reasons"].as_array().unwrap_or_else(|| panic!("{gate}"));
        assert_eq!(gate["accepted"], reasons.is_empty());
        done.exits(if reasons.is_empty() { 0 } else { 1 });
        let codes = reasons.iter().map(|reason| reason["code"].as_str().unwrap().to_owned());
        codes.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    /// Kills the supervisor, with no chance to clean up.
    #[track_caller]
    pub fn crash(&self) {
        super::kill(self.status()["supervisor"]["pid"].as_i64().unwrap() as i32);
        wait_for("the supervisor to be gone", || self.status()["supervisor"].is_null());
    }

    /// On this world's own server.
    pub fn tmux(&self, args: &[&str]) -> Done {
        Done::of(&mut self.command("tmux", args), b"")
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let _ = (self.supervisor(&["stop"]).output(), self.command("tmux", &["kill-server"]).output());
        if fs::remove_dir_all(&self.dir).is_err() {
            // Some tests leave directories that cannot be written to, and so does an overlay.
            let _ = Command::new("sh").args(["-c", r#"chmod -R u+rwX "$0"; rm -rf "$0""#]).arg(&self.dir).output();
        }
    }
}

pub fn script_agent(role: &str, script: &str) -> String {
    let command = json!(["sh", "-c", script]);
    format!("[agents.{role}-script]\nkind = 'command'\ncommand = {command}\n[roles.{role}]\nagent = '{role}-script'\n")
}

fn policy(settings: &str, check: &str) -> String {
    format!("{settings}\n[[checks]]\nname = 'tests'\nrun = {}\n", json!(check))
}

pub fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

#[must_use = "say how it should have exited"]
pub struct Done(Printed, Option<i32>);

#[derive(Debug)]
pub struct Printed {
    pub stdout: String,
    pub stderr: String,
}

impl Done {
    pub fn of(command: &mut Command, stdin: &[u8]) -> Self {
        let mut input = tempfile::tempfile().unwrap();
        input.write_all(stdin).and_then(|()| input.rewind()).unwrap();
        let output = command.stdin(input).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self(Printed { stdout, stderr }, output.status.code())
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Printed {
        assert_eq!(self.1, Some(status), "\n{}\n{}", self.0.stdout, self.0.stderr);
        self.0
    }

    #[track_caller]
    pub fn ok(self) -> Printed {
        self.exits(0)
    }
}

impl std::ops::Deref for Done {
    type Target = Printed;

    fn deref(&self) -> &Printed {
        &self.0
    }
}

impl Printed {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    /// Asserts that one of the outputs has `text`.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }
}
