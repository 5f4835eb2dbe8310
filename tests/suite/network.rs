//! What a sandbox can connect to. Every server here is the test's own, on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::support::*;

/// Answers each request with its own head and body, and remembers them. As a proxy, it is also every host behind it.
pub struct Server {
    pub port: u16,
    heard: Arc<Mutex<String>>,
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), heard: Arc::default() };
        let heard = server.heard.clone();
        std::thread::spawn(move || listener.incoming().flatten().for_each(|client| _ = Self::answer(&client, &heard)));
        server
    }

    fn answer(mut client: &TcpStream, heard: &Mutex<String>) -> std::io::Result<()> {
        let (mut reader, mut request) = (BufReader::new(client), String::new());
        while reader.read_line(&mut request)? > 2 {}
        let length = request.lines().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
        reader.take(length.unwrap_or(0)).read_to_string(&mut request)?;
        *heard.lock().unwrap() += &request;
        if request.starts_with("CONNECT") {
            return client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").and_then(|()| Self::answer(client, heard));
        }
        write!(client, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{request}", request.len())
    }

    pub fn heard(&self) -> String {
        self.heard.lock().unwrap().clone()
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }
}

impl World {
    /// Runs `script` in the sandbox of the change `fix`, until a command fails.
    pub fn inside(&self, script: &str) -> Done {
        Done::of(&mut self.supervisor(&["shell", "fix"]), format!("set -e\n{script}\n").as_bytes())
    }

    pub fn with_change() -> Self {
        let world = Self::new();
        world.new_change("fix", &[]);
        world
    }
}

/// Even for a loopback address.
const BY_PROXY: &str = "curl -sS --noproxy ''";

/// A command that leaves a server behind on the sandbox's own loopback.
fn serve(address: &str, port: u16, words: &str) -> String {
    format!(
        r#"perl -MIO::Socket::IP -e '$s = IO::Socket::IP->new(LocalHost => "{address}", LocalPort => {port}, Listen => 9)
           or die $!; fork and exit; while ($c = $s->accept) {{
           while (<$c>) {{ last if /^\r$/ }} print $c "HTTP/1.0 200 OK\r\n\r\n{words}"; close $c }}'"#
    )
}

#[test]
fn the_hosts_loopback_is_out_of_reach_by_any_name() {
    let (world, server) = (World::with_change(), Server::start());
    let port = server.port;
    world.inside(&format!("curl -sS {}", server.url())).exits(1).says("(7)");
    for host in ["127.0.0.1", "localhost", "LOCALHOST.", "0.0.0.0", "[::ffff:127.0.0.1]", "2130706433", "0x7f.1"] {
        let target = format!("--request-target 'http://{host}:{port}/' {}", server.url());
        let said = world.inside(&format!("{BY_PROXY} -i {target}")).ok();
        assert!(said.stdout.starts_with("HTTP/1.1 403") && said.stdout.contains("to allow it"), "{said:?}");
    }
    let tunnel = world.inside(&format!("{BY_PROXY} --proxytunnel {} 2>/dev/null", server.url())).exits(1);
    tunnel.says(&format!("`hosts = [\"127.0.0.1:{port}\"]` under [sandbox]"));
    assert_eq!(server.heard(), "");

    world.amend_config("sandbox.network = 'host'");
    world.inside(&format!("curl -sS {}/shared", server.url())).ok().says("GET /shared");
}

#[test]
fn a_listed_host_is_open_on_its_port_alone() {
    let (world, listed, other) = (World::with_change(), Server::start(), Server::start());
    world.amend_config(&format!("sandbox.hosts = ['localhost:{}']", listed.port));
    let url = format!("http://localhost:{}", listed.port);
    for curl in ["curl -sS", BY_PROXY, &format!("{BY_PROXY} --proxytunnel")] {
        let said = world.inside(&format!("{curl} -H 'X-Mine: kept' -d payload '{url}/path?query'")).ok();
        said.says("POST /path?query HTTP/1.1").says("X-Mine: kept").says("\npayload");
        world.inside(&format!("! {curl} -f localhost:{}", other.port)).ok();
    }
    assert!(!listed.heard().contains("Proxy-"), "{}", listed.heard());
    assert_eq!(other.heard(), "");

    world.amend_config("sandbox.hosts = ['https://nexus.example.com']");
    world.inside("true").exits(2).says("`sandbox.hosts` has `https://nexus.example.com`");
}

#[test]
fn an_agent_reaches_its_own_endpoints_and_a_refusal_shows_in_its_output() {
    let (world, model, tools) = (World::new(), Server::start(), Server::start());
    let (model_url, tools_url) = (model.url(), tools.url());
    world.agents(
        &format!("curl -sf {model_url}/builder && curl -sf {tools_url}/builder && echo good > value"),
        &format!("! curl -sf {model_url}/verifier && ! {BY_PROXY} -f {tools_url}/verifier 2>/dev/null && {PASS}"),
    );
    world.amend_config(&format!(
        "agents.builder-script.base_url = '{model_url}/v1'\nmcp.docs.url = '{tools_url}'\nroles.builder.mcp = ['docs']"
    ));
    world.run(&[]).ok();
    assert!(!(model.heard() + &tools.heard()).contains("verifier"));
    let refusal = format!("refused a connection to 127.0.0.1:{}", tools.port);
    assert_ne!(world.files_with("repo/.git/supervisor", &refusal), Vec::<std::path::PathBuf>::new());
}

#[test]
fn builders_side_by_side_serve_on_the_same_port() {
    let (world, taken) = (World::new(), Server::start());
    let naps = [Nap::new(), Nap::new()];
    for (name, nap) in ["one", "two"].into_iter().zip(&naps) {
        let (server, port) = (serve("127.0.0.1", taken.port, name), taken.port);
        world.agents(
            &format!("{server} && {{ {nap}; curl -s localhost:{port} | grep {name}; }} && echo good > value"),
            PASS,
        );
        world.sup(&["run", "serve", "--route", "build", "--name", name, "--detach"]).ok();
        nap.wait_until_asleep();
    }
    naps.iter().for_each(Nap::wake);
    ["one", "two"].into_iter().for_each(|name| _ = world.sup(&["resume", name]).ok());
    assert_eq!(taken.heard(), "");
}

#[test]
fn the_users_proxy_is_chained_and_its_password_stays_outside() {
    let (mut world, proxy, private) = (World::with_change(), Server::start(), Server::start());
    for name in ["http_proxy", "HTTPS_PROXY"] {
        world.export(name, format!("http://me:marker@127.0.0.1:{}", proxy.port));
    }
    world.export("NO_PROXY", ".direct.invalid");
    world.amend_config("sandbox.network = 'public'");
    world.inside("curl -sS http://plain.invalid/a").ok().says("GET http://plain.invalid/a HTTP/1.1");
    world.inside("curl -sS --proxytunnel http://tunnel.invalid:81/b").ok().says("GET /b HTTP/1.1");
    assert!(proxy.heard().contains("CONNECT tunnel.invalid:81 "));
    assert_eq!(proxy.heard().matches("Basic bWU6bWFya2Vy").count(), 2);

    let before = proxy.heard();
    world.inside("curl -sS http://host.direct.invalid").ok().says("Cannot reach host.direct.invalid:80");
    for url in [proxy.url(), private.url()] {
        world.inside(&format!("{BY_PROXY} {url}; ! curl -s {url}")).ok().says("to allow it");
    }
    world.inside("! env | grep marker").ok();
    assert_eq!((proxy.heard(), private.heard()), (before, String::new()));

    world.export("HTTPS_PROXY", format!("https://127.0.0.1:{}", proxy.port));
    world.inside("curl -s https://tunnel.invalid").exits(1).says("`sandbox.network = \"host\"`");
}

/// A world in which `proxy` stands for every public host.
fn behind(proxy: &Server) -> World {
    let mut world = World::new();
    world.export("http_proxy", proxy.url());
    world
}

#[test]
fn an_agent_reaches_no_unlisted_public_host_and_the_user_is_told_once() {
    let proxy = Server::start();
    let world = behind(&proxy);
    let try_all = "for host in listed.invalid paste.invalid paste.invalid; do curl -s http://$host/$SUPERVISOR_ROLE; done >/dev/null";
    world.agents(&format!("{try_all}; echo good > value"), &format!("{try_all}; {PASS}"));
    world.amend_config("sandbox.hosts = ['listed.invalid']");
    let progress = world.run(&[]).ok().stderr;
    assert_eq!(progress.matches(r#"`hosts = ["paste.invalid:80"]`"#).count(), 1, "{progress}");
    assert!(proxy.heard().contains("listed.invalid/builder") && !proxy.heard().contains("paste.invalid"));

    world.amend_config("roles.builder.web = true");
    world.sup(&["run", "again", "--route", "build"]).ok();
    assert!(proxy.heard().contains("paste.invalid/builder") && !proxy.heard().contains("paste.invalid/verifier"));
}

#[test]
fn the_hosts_of_the_targets_install_are_open_and_those_of_a_changes_are_not() {
    let proxy = Server::start();
    let world = behind(&proxy);
    world.commit(&[("source", "packages.invalid")]);
    world.policy("install = 'curl -sf http://$(cat source)/install'\nlimits.attempts = 1", "true");
    world.agents("curl -sf http://packages.invalid/builder && echo paste.invalid > source", PASS);
    world.run(&[]).exits(1).says("paste.invalid");
    assert!(proxy.heard().contains("packages.invalid/builder") && !proxy.heard().contains("paste.invalid"));
}

#[test]
fn a_connection_ends_with_its_sandbox() {
    let (world, nap, listener) = (World::new(), Nap::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = listener.local_addr().unwrap();
    world.agents(&format!("{BY_PROXY} --proxytunnel {address} & {nap}; echo good > value"), PASS);
    world.amend_config(&format!("sandbox.hosts = [{}]", json!(address)));
    world.sup(&["launch", "--detach", "--no-tmux"]).ok();
    world.run(&["--detach"]).ok();
    let (mut connection, _) = listener.accept().unwrap();
    nap.wake();
    // Only a write tells a closed connection from one that is half closed.
    wait_for("the connection to close", || connection.write_all(b"H").is_err());
    assert!(!world.status()["supervisor"].is_null());
}

#[test]
fn the_shell_forwards_ports_into_its_sandbox() {
    let (world, nap, taken) = (World::with_change(), Nap::new(), Server::start());
    let in_use = world.sup(&["shell", "fix", "--port", &taken.port.to_string()]).exits(2);
    in_use.says(&format!("port {} is in use", taken.port));

    // Below those that the kernel gives to other tests.
    let script = format!("{}; {}; {nap}; true", serve("127.0.0.1", 8004, "four"), serve("::1", 8006, "six"));
    let mut shell = world.supervisor(&["shell", "fix", "--port", "8004", "--port", "8006"]);
    let mut shell = shell.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    shell.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
    nap.wait_until_asleep();
    let get = |url| Done::of(&mut world.command("curl", &["-sS", url]), b"");
    get("127.0.0.1:8004").ok().says("four");
    get("127.0.0.1:8006").ok().says("six");
    nap.wake();
    let said = String::from_utf8(shell.wait_with_output().unwrap().stderr).unwrap();
    assert!(said.contains("http://127.0.0.1:8004/"), "{said}");
    get("127.0.0.1:8004").exits(7);
}
