//! A stand-in for GitHub on loopback, over bare repositories on disk.
//!
//! Each request and reply is held to GitHub's own description of its API. One that departs from it fails the test.

mod description;
mod server;
mod state;

use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use super::World;
use super::forge::{Account, Hosted, address, connect, request};
use server::Shared;
pub use server::{Fault, Recorded};

/// The repository `owner/repo`, at an address like that of GitHub Enterprise.
pub struct Github {
    /// The server's address.
    pub url: String,
    shared: Arc<Mutex<Shared>>,
    servers: [Arc<tiny_http::Server>; 2],
}

impl Github {
    /// Makes it the world's `origin`, with the user's login in `GH_ENTERPRISE_TOKEN`.
    pub fn host(world: &mut World) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let servers = [(); 2].map(|()| Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap()));
        let [api, storage] = servers.clone();
        let dir = world.dir.join("github");
        let shared = Arc::new(Mutex::new(Shared {
            state: state::State::new(&url, dir.clone()),
            tokens: Account::ALL.map(|account| format!("stand-in-token-of-{}-0", account.login())),
            page_size: None,
            faults: Vec::new(),
            requests: Vec::new(),
            violations: Vec::new(),
            storage_url: format!("http://{}", storage.server_addr()),
            connections: Default::default(),
            is_over: false,
        }));
        let api_address = api.server_addr().to_ip().unwrap();
        let [for_relay, for_api, for_logs] = [(); 3].map(|()| shared.clone());
        std::thread::spawn(move || server::relay(&listener, api_address, &for_relay));
        std::thread::spawn(move || server::serve_api(&api, &for_api));
        std::thread::spawn(move || server::serve_logs(&storage, &for_logs));

        let github = Self { url, shared, servers };
        world.git(&["init", "-q", "--bare", "-b", "main", &github.git_dir(Account::Owner)]);
        world.git(&["config", "--global", &format!("url.{}/.insteadOf", dir.display()), &format!("{}/", github.url)]);
        world.env.insert("GH_ENTERPRISE_TOKEN".to_owned(), github.token(Account::User));
        connect(world, &github);
        github
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    /// The bare repository of the owner, or the user's fork.
    pub fn git_dir(&self, account: Account) -> String {
        self.shared().state.git_dir(account.login()).display().to_string()
    }

    pub fn token(&self, account: Account) -> String {
        self.shared().tokens[account as usize].clone()
    }

    /// The user's token is no longer taken. Returns the one that is.
    pub fn expire_token(&self) -> String {
        self.shared().tokens[Account::User as usize].push('1');
        self.token(Account::User)
    }

    pub fn page_by(&self, size: usize) {
        self.shared().page_size = Some(size);
    }

    /// Has `fault` befall the supervisor's next request whose operation starts with `operation`.
    pub fn fail_next(&self, operation: &str, fault: Fault) {
        self.shared().faults.push((operation.to_owned(), fault));
    }

    /// Of `merge` and `squash`. At first both are allowed.
    pub fn allow_merge_methods(&self, methods: &[&str]) {
        self.shared().state.merge_methods = methods.iter().map(|it| (*it).to_owned()).collect();
    }

    /// It is only reported, and not enforced.
    pub fn add_rule(&self, rule: Value) {
        self.shared().state.rules.push(rule);
    }

    /// A run of a job of Actions, which replaces any earlier one. Without a `conclusion` it is still running.
    pub fn run_job(&self, commit: &str, name: &str, conclusion: Option<&str>, log: &str) {
        let mut body = json!({"name": name, "head_sha": commit});
        if let Some(conclusion) = conclusion {
            body["conclusion"] = conclusion.into();
        }
        let call = state::Call {
            account: Account::Owner,
            operation: "checks/create",
            parameters: &json!({"owner": "owner", "repo": "repo"}),
            body: &body,
        };
        let stamped: String = log.lines().flat_map(|line| ["2024-05-06T07:08:09.1234567Z ", line, "\n"]).collect();
        // Under one lock, so that nobody sees the job without its log.
        let mut shared = self.shared();
        let (_, run) = shared.state.answer(&call);
        shared.state.logs.insert(run["id"].as_u64().unwrap(), format!("\u{feff}{stamped}"));
    }

    /// The supervisor's requests since this was last called.
    pub fn take_requests(&self) -> Vec<Recorded> {
        std::mem::take(&mut self.shared().requests)
    }
}

impl Hosted for Github {
    fn remote_url(&self) -> String {
        format!("{}/owner/repo.git", self.url)
    }

    fn settings(&self) -> String {
        format!("[forges.\"{}\"]\nkind = 'github'\n", self.url.trim_start_matches("http://"))
    }

    fn try_api(&self, account: Account, method: &str, path: &str, body: Value) -> (u16, Value) {
        let url = address(&format!("{}/api/v3", self.url), "owner/repo", path);
        request(method, &url, &[("authorization", &format!("Bearer {}", self.token(account)))], &body)
    }

    fn review(&self, account: Account, number: u64, event: &str, body: &str, lines: &[(&str, u32, &str)]) {
        let lines = lines.iter().map(|(path, line, body)| json!({"path": path, "line": line, "body": body}));
        let review = json!({"event": event, "body": body, "comments": lines.collect::<Vec<_>>()});
        self.api(account, "POST", &format!("pulls/{number}/reviews"), review);
    }

    fn fork(&self, world: &World) -> String {
        world.git(&["clone", "-q", "--bare", &self.git_dir(Account::Owner), &self.git_dir(Account::User)]);
        format!("{}/{}/repo.git", self.url, Account::User.login())
    }
}

impl Drop for Github {
    fn drop(&mut self) {
        self.shared().is_over = true;
        // The relay sees that at its next connection.
        let _ = TcpStream::connect(self.url.trim_start_matches("http://"));
        self.servers.iter().for_each(|server| server.unblock());
        let violations = self.shared().violations.join("\n");
        if std::thread::panicking() {
            eprintln!("{violations}");
        } else {
            assert!(violations.is_empty(), "{violations}");
        }
    }
}
