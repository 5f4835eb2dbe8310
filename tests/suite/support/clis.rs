//! The pinned Claude Code and Codex as agents in a [`World`], each with a scripted model.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;
use toml::{Table, Value};

use super::model::{Model, Turn};
use super::{World, write};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cli {
    Claude,
    Codex,
}

impl Cli {
    pub const BOTH: [Self; 2] = [Self::Claude, Self::Codex];

    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
        }
    }

    pub fn other(self) -> Self {
        match self {
            Self::Claude => Self::Codex,
            Self::Codex => Self::Claude,
        }
    }

    pub fn program(self) -> PathBuf {
        pinned_program("tests/clis", &format!(".bin/{}", self.name()))
    }

    pub fn base_url(self, server: &str) -> String {
        format!("{server}{}", if self == Self::Codex { "/v1" } else { "" })
    }
}

/// The only way to an agent's program, so that no test runs one where it could reach a real service.
pub fn pinned_program(package: &str, path: &str) -> PathBuf {
    let modules = Path::new(env!("CARGO_MANIFEST_DIR")).join(package).join("node_modules");
    assert!(modules.join(".installed").exists(), "the agent CLIs are not installed; run scripts/test.sh");
    assert!(
        has_only_loopback(),
        "the agent CLIs may run only where loopback is the whole network; run scripts/test.sh"
    );
    modules.join(path)
}

fn has_only_loopback() -> bool {
    let table = |name| fs::read_to_string(format!("/proc/self/net/{name}")).unwrap_or_default();
    table("route").lines().skip(1).all(|route| route.starts_with("lo\t"))
        && table("if_inet6").lines().all(|address| address.ends_with(" lo"))
}

/// A builder's whole session: one command, and a last word.
pub fn builds(command: &str) -> [Turn; 2] {
    [Turn::shell(command), Turn::say("All done.")]
}

/// A reviewer's whole session.
pub fn passes(resolved: &[&str]) -> Turn {
    Turn::answer(json!({"verdict": "pass", "findings": [], "resolved": resolved}))
}

pub fn blocks(summary: &str) -> Turn {
    let finding = json!({"severity": "blocking", "summary": summary, "path": "value", "line": 1});
    Turn::answer(json!({"verdict": "fail", "findings": [finding], "resolved": []}))
}

/// The made-up key that [`World::cast`] gives to `role`.
pub fn key_of(role: &str) -> String {
    format!("made-up-key-of-the-{role}")
}

impl World {
    /// Has `cli` play `role`, as the agent `real-ROLE`, with a key and a model of its own.
    pub fn cast(&mut self, role: &str, cli: Cli, turns: impl IntoIterator<Item = Turn>) -> Model {
        let variable = format!("{}_KEY", role.to_uppercase());
        self.amend_config(&format!("agents.real-{role}.api_key_env = '{variable}'"));
        self.export(&variable, key_of(role));
        self.cast_without_login(role, cli, turns)
    }

    pub fn cast_without_login(&mut self, role: &str, cli: Cli, turns: impl IntoIterator<Item = Turn>) -> Model {
        let model = Model::serve(turns);
        let (kind, program, url) = (cli.name(), json!(cli.program()), cli.base_url(&model.url()));
        self.amend_config(&format!(
            "roles.{role}.agent = 'real-{role}'\n\
             agents.real-{role} = {{ kind = '{kind}', program = {program}, base_url = '{url}' }}"
        ));
        self.add_node();
        model
    }

    /// Gives both CLIs a made-up subscription.
    pub fn subscribe(&mut self) {
        let account = json!({"chatgpt_plan_type": "plus", "chatgpt_account_id": "account-1"});
        let claims = json!({"exp": 4_102_444_800u64, "email": "a@example.com", "https://api.openai.com/auth": account});
        let token = format!("e30.{}.made-up", URL_SAFE_NO_PAD.encode(claims.to_string()));
        let tokens = json!({"id_token": token, "access_token": token, "account_id": "account-1"});
        write(self.home.join(".codex/auth.json"), json!({"tokens": tokens}).to_string());
        self.export("CLAUDE_CODE_OAUTH_TOKEN", "made-up-token-of-a-subscription");
    }

    /// npm's `codex` is a Node script.
    pub fn add_node(&mut self) {
        let node = which::which("node").expect("Node is installed").canonicalize().unwrap();
        self.export("PATH", format!("{}:{}", self.env["PATH"], node.parent().unwrap().display()));
    }

    pub fn export(&mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) {
        self.env.insert(name.to_owned(), value.as_ref().to_str().unwrap().to_owned());
    }

    pub fn put_first_on_path(&mut self, dir: &Path) {
        self.export("PATH", format!("{}:{}", dir.display(), self.env["PATH"]));
    }

    /// Makes PATH one directory, with links to all that was on it but `programs`.
    pub fn take_off_path(&mut self, programs: &[&str]) {
        let bin = self.dir.join("system-bin");
        fs::create_dir(&bin).unwrap();
        for entry in std::env::split_paths(&self.env["PATH"]).flat_map(fs::read_dir).flatten().flatten() {
            let link = bin.join(entry.file_name());
            if !link.is_symlink() && !programs.iter().any(|program| link.ends_with(program)) {
                symlink(entry.path(), link).unwrap();
            }
        }
        self.export("PATH", bin);
    }

    /// Lays `settings` over the user's config.toml.
    pub fn amend_config(&self, settings: &str) {
        fn merge(lower: &mut Table, upper: Table) {
            for (key, value) in upper {
                match (lower.get_mut(&key), value) {
                    (Some(Value::Table(lower)), Value::Table(upper)) => merge(lower, upper),
                    (_, value) => _ = lower.insert(key, value),
                }
            }
        }
        let config = fs::read_to_string(self.home.join(".config/supervisor/config.toml")).unwrap();
        let mut config = config.parse().unwrap();
        merge(&mut config, settings.parse().unwrap());
        self.user_config(&config.to_string());
    }

    /// The files of this world, under `dir`, that have `text` in them.
    pub fn files_with(&self, dir: impl AsRef<Path>, text: &str) -> Vec<PathBuf> {
        let entries = walkdir::WalkDir::new(self.dir.join(dir)).into_iter().flatten();
        let has_text = |path: &PathBuf| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).contains(text);
        entries
            .filter(|entry| entry.file_type().is_file())
            .map(|entry| entry.path().to_owned())
            .filter(has_text)
            .collect()
    }
}

pub fn write_script(path: impl AsRef<Path>, script: &str) {
    write(&path, format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// A copy of a large program, made cheaply where that is possible.
pub fn install(program: &Path, place: &Path) {
    let program = program.canonicalize().unwrap();
    fs::create_dir_all(place.parent().unwrap()).unwrap();
    fs::hard_link(&program, place).or_else(|_| fs::copy(&program, place).map(drop)).unwrap();
}
