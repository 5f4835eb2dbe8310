//! A real Gitea on loopback. The tests of a process share one, and each has a repository of its own there.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use base64::prelude::*;
use serde_json::{Value, json};

use super::forge::{Account, Hosted, address, connect, program, request};
use super::{Done, World, wait_for, write};

const PASSWORD: &str = "the-same-for-all";

/// The shell's input ends when this process does, however that happens.
const SERVE: &str = r#""$0" web >log 2>&1 & read -r _; kill -9 $!; wait; rm -rf "$GITEA_WORK_DIR""#;

static SERVER: LazyLock<Server> = LazyLock::new(Server::start);

struct Server {
    url: String,
    tokens: [String; 4],
    _shell: Child,
}

impl Server {
    fn start() -> Self {
        let dir = tempfile::Builder::new().prefix("gitea").tempdir().unwrap().keep();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let url = format!("http://127.0.0.1:{port}");
        write(dir.join("custom/conf/app.ini"), settings(port));
        let gitea = program("gitea");
        let command = |program: &std::path::Path| {
            let mut command = Command::new(program);
            command.current_dir(&dir).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
            command.env("HOME", &dir).env("GITEA_WORK_DIR", &dir);
            command
        };
        Done::of(command(&gitea).arg("migrate"), b"").ok();
        let mut create = command(&gitea);
        create.args(["admin", "user", "create", "--admin", "--must-change-password=false", "--username", "operator"]);
        Done::of(create.args(["--password", PASSWORD, "--email", "operator@example.com"]), b"").ok();
        let mut serve = command("sh".as_ref());
        serve.args(["-c", SERVE]).arg(&gitea).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // Out of reach of Ctrl-C, so that it lives to clear up.
        let shell = std::os::unix::process::CommandExt::process_group(&mut serve, 0).spawn().unwrap();
        wait_for("Gitea to listen", || {
            let log = std::fs::read_to_string(dir.join("log")).unwrap_or_default();
            assert!(!log.contains("[F]"), "{log}");
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });

        let post_as = |login: &str, path: &str, body: Value| {
            let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{login}:{PASSWORD}")));
            let (status, reply) = request("POST", &format!("{url}/api/v1/{path}"), &[("authorization", &basic)], &body);
            assert_eq!(status, 201, "{reply}");
            reply
        };
        let tokens = Account::ALL.map(Account::login).map(|login| {
            let email = format!("{login}@example.com");
            let user = json!({"username": login, "password": PASSWORD, "email": email, "must_change_password": false});
            post_as("operator", "admin/users", user);
            let token = post_as(login, &format!("users/{login}/tokens"), json!({"name": "tests", "scopes": ["all"]}));
            token["sha1"].as_str().unwrap().to_owned()
        });
        Self { url, tokens, _shell: shell }
    }
}

fn settings(port: u16) -> String {
    format!(
        "I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true\n\
         [server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = http://127.0.0.1:{port}/\n\
         DISABLE_SSH = true\nOFFLINE_MODE = true\n\
         [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\nSQLITE_TIMEOUT = 30000\n\
         [security]\nINSTALL_LOCK = true\nPASSWORD_HASH_ALGO = pbkdf2$1$50\n\
         [indexer]\nISSUE_INDEXER_TYPE = db\n\
         [queue]\nTYPE = channel\n\
         [log]\nLEVEL = Warn\n\
         [cron.update_checker]\nENABLED = false\n"
    )
}

/// A public repository of [`Account::Owner`]'s.
pub struct Gitea {
    /// The server's address.
    pub url: String,
    pub name: String,
}

impl Gitea {
    /// Makes it the world's `origin`, with the user's login for git and in `GITEA_TOKEN`.
    pub fn host(world: &mut World) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let gitea = Self { url: SERVER.url.clone(), name: format!("repo{}", COUNT.fetch_add(1, Ordering::Relaxed)) };
        let format = world.git(&["rev-parse", "--show-object-format"]);
        let new = json!({"name": gitea.name, "default_branch": "main", "object_format_name": format});
        gitea.api(Account::Owner, "POST", "/user/repos", new);
        for writer in [Account::User, Account::Teammate] {
            gitea.api(
                Account::Owner,
                "PUT",
                &format!("collaborators/{}", writer.login()),
                json!({"permission": "write"}),
            );
        }
        write(world.home.join(".git-credentials"), gitea.url_with_login(Account::User) + "\n");
        world.git(&["config", "--global", "credential.helper", "store"]);
        // The helper also stores the logins of others who push.
        world.git(&["config", "--global", "credential.username", Account::User.login()]);
        world.env.insert("GITEA_TOKEN".to_owned(), gitea.token(Account::User));
        connect(world, &gitea);
        // Gitea takes note of a push after it has answered.
        wait_for("Gitea to see the first push", || gitea.get("")["empty"] == false);
        gitea
    }

    pub fn token(&self, account: Account) -> String {
        SERVER.tokens[account as usize].clone()
    }

    /// An address to which git pushes as `account`.
    pub fn push_url(&self, account: Account) -> String {
        format!("{}/owner/{}.git", self.url_with_login(account), self.name)
    }

    fn url_with_login(&self, account: Account) -> String {
        self.url.replace("://", &format!("://{}:{}@", account.login(), self.token(account)))
    }

    /// Nobody may push to `main`, and a merge needs these statuses.
    pub fn protect_main(&self, statuses: &[&str]) {
        let rule = json!({"rule_name": "main", "enable_status_check": !statuses.is_empty(), "status_check_contexts": statuses});
        self.api(Account::Owner, "POST", "branch_protections", rule);
    }
}

impl Hosted for Gitea {
    fn remote_url(&self) -> String {
        format!("{}/owner/{}.git", self.url, self.name)
    }

    fn settings(&self) -> String {
        format!("[forges.\"{}\"]\nkind = 'gitea'\n", self.url.trim_start_matches("http://"))
    }

    fn try_api(&self, account: Account, method: &str, path: &str, body: Value) -> (u16, Value) {
        let url = address(&format!("{}/api/v1", self.url), &format!("owner/{}", self.name), path);
        request(method, &url, &[("authorization", &format!("token {}", self.token(account)))], &body)
    }

    fn review(&self, account: Account, number: u64, event: &str, body: &str, lines: &[(&str, u32, &str)]) {
        let lines = lines.iter().map(|(path, line, body)| json!({"path": path, "new_position": line, "body": body}));
        let event = if event == "APPROVE" { "APPROVED" } else { event };
        let review = json!({"event": event, "body": body, "comments": lines.collect::<Vec<_>>()});
        self.api(account, "POST", &format!("pulls/{number}/reviews"), review);
    }

    fn fork(&self, _: &World) -> String {
        self.api(Account::User, "POST", "forks", json!({}))["clone_url"].as_str().unwrap().to_owned()
    }
}
