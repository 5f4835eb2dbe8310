//! What the two forges of the tests have in common.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{World, write};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Account {
    /// Owns and administers the repository.
    Owner,
    /// The supervisor's user, who may write to it.
    User,
    /// May write to it too.
    Teammate,
    Stranger,
}

impl Account {
    pub const ALL: [Self; 4] = [Self::Owner, Self::User, Self::Teammate, Self::Stranger];

    pub fn login(self) -> &'static str {
        match self {
            Self::Owner => "owner",
            Self::User => "developer",
            Self::Teammate => "teammate",
            Self::Stranger => "stranger",
        }
    }
}

/// A world's repository on a forge, as its `origin`.
pub trait Hosted {
    /// As it is in the git configuration.
    fn remote_url(&self) -> String;

    /// The `[forges]` table. Its last line is in the table, so more keys can follow.
    fn settings(&self) -> String;

    /// The status and the reply. `path` is below the repository, or with a leading slash below the API's root.
    fn try_api(&self, account: Account, method: &str, path: &str, body: Value) -> (u16, Value);

    /// Submits a review that says `event` (`COMMENT`, `APPROVE` or `REQUEST_CHANGES`), and things about lines.
    fn review(&self, account: Account, number: u64, event: &str, body: &str, lines: &[(&str, u32, &str)]);

    /// Gives the user a fork, and returns its address.
    fn fork(&self, world: &World) -> String;

    #[track_caller]
    fn api(&self, account: Account, method: &str, path: &str, body: Value) -> Value {
        let (status, reply) = self.try_api(account, method, path, body);
        assert!(status < 300, "{method} {path}: {status} {reply}");
        reply
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        self.api(Account::Owner, "GET", path, Value::Null)
    }

    #[track_caller]
    fn open_issue(&self, account: Account, title: &str, body: &str) -> u64 {
        self.api(account, "POST", "issues", json!({"title": title, "body": body}))["number"].as_u64().unwrap()
    }

    #[track_caller]
    fn comment(&self, account: Account, number: u64, body: &str) {
        self.api(account, "POST", &format!("issues/{number}/comments"), json!({"body": body}));
    }

    /// `state` is `pending`, `success`, `failure` or `error`.
    #[track_caller]
    fn set_status(&self, commit: &str, name: &str, state: &str, description: &str) {
        let status = json!({"context": name, "state": state, "description": description});
        self.api(Account::Owner, "POST", &format!("statuses/{commit}"), status);
    }
}

/// Pushes `main`, and adds the forge to the user's settings. [`World::agents`] writes those anew, so call that first.
pub(super) fn connect(world: &World, hosted: &dyn Hosted) {
    world.git(&["remote", "add", "origin", &hosted.remote_url()]);
    world.git(&["push", "-q", "--set-upstream", "origin", "main"]);
    let path = world.home.join(".config/supervisor/config.toml");
    write(&path, std::fs::read_to_string(&path).unwrap() + "\n" + &hosted.settings());
}

pub(super) fn address(api: &str, repository: &str, path: &str) -> String {
    match path {
        "" => format!("{api}/repos/{repository}"),
        _ if path.starts_with('/') => format!("{api}{path}"),
        _ => format!("{api}/repos/{repository}/{path}"),
    }
}

pub fn request(method: &str, url: &str, headers: &[(&str, &str)], body: &Value) -> (u16, Value) {
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
    let mut builder = ureq::http::Request::builder().method(method).uri(url).header("content-type", "application/json");
    for (name, value) in headers {
        builder = builder.header(*name, *value);
    }
    let sent = match body {
        Value::Null => agent.run(builder.body(()).unwrap()),
        body => agent.run(builder.body(body.to_string()).unwrap()),
    };
    let mut response = sent.unwrap_or_else(|error| panic!("{method} {url}: {error}"));
    let text = response.body_mut().read_to_string().unwrap();
    (response.status().as_u16(), serde_json::from_str(&text).unwrap_or(Value::String(text)))
}

/// One that scripts/test.sh has installed from conda-forge, or else the machine's own.
pub fn program(name: &str) -> PathBuf {
    let pinned = Path::new(env!("CARGO_MANIFEST_DIR")).join(".tools/bin").join(name);
    let found = which::which(pinned).or_else(|_| which::which(name));
    found.unwrap_or_else(|_| panic!("{name} is not installed; scripts/test.sh installs it"))
}
