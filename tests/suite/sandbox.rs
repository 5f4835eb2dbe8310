//! What builders, setup commands, checks and reviewers can see and do. Every probe aims at something made here.

use std::fs;
use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::Path;

use serde_json::json;

use crate::support::clis::*;
use crate::support::model::Turn;
use crate::support::*;

/// Shell commands that must succeed in a sandbox, and others that must fail there.
#[derive(Default)]
struct Probes {
    allowed: Vec<String>,
    denied: Vec<String>,
}

impl Probes {
    fn allow(&mut self, command: impl Into<String>) {
        self.allowed.push(command.into());
    }

    fn deny(&mut self, command: impl Into<String>) {
        self.denied.push(command.into());
    }

    /// Makes each file, and denies reading it.
    fn hide(&mut self, dir: &Path, files: &[&str]) {
        for file in files.iter().map(|file| dir.join(file)) {
            write(&file, "marker");
            self.deny(format!("grep -q marker {}", file.display()));
        }
    }

    /// A script that names the first probe to go wrong, and fails.
    fn script(allowed: &[String], denied: &[String]) -> String {
        let line = |probe: &String, test, word| {
            let quoted = shlex::try_quote(probe).unwrap();
            format!("if {test} said=$(sh -c {quoted} 2>&1); then echo {word}: {quoted} \"$said\" >&2; exit 1; fi\n")
        };
        let allowed = allowed.iter().map(|probe| line(probe, "!", "failed"));
        allowed.chain(denied.iter().map(|probe| line(probe, "", "succeeded"))).collect()
    }

    /// Gives the probes to the builder, setup, the check and the reviewer.
    fn give_to_all(&self, world: &World) {
        let script = Self::script(&self.allowed, &self.denied);
        let agent =
            |role, work| format!("agents.{role}-script.command = {}\n", json!(["sh", "-c", format!("{script}{work}")]));
        world.amend_config(&(agent("builder", "echo good > value") + &agent("verifier", PASS)));
        world.policy(&format!("setup = {}\nlimits.attempts = 1", json!(script)), &script);
    }

    /// Then shows that what was denied works outside, so that it was the sandbox that stopped it.
    #[track_caller]
    fn hold_in(&self, world: &World) {
        self.give_to_all(world);
        world.run(&[]).ok();
        Done::of(&mut world.command("sh", &["-c", &Self::script(&self.denied, &[])]), b"").ok();
    }
}

/// A shell command that connects to a Unix socket. In its name, `\0` marks an abstract one.
fn connect(name: impl std::fmt::Display) -> String {
    format!(
        r#"perl -MSocket -e 'socket(S, AF_UNIX, SOCK_STREAM, 0); connect(S, pack_sockaddr_un("{name}")) or exit 1'"#
    )
}

/// The usual places of credentials, in the home directory.
const CREDENTIALS: &[&str] = &[
    ".ssh/id_ed25519",
    ".gnupg/key",
    ".aws/credentials",
    ".netrc",
    ".git-credentials",
    ".npmrc",
    ".cargo/credentials.toml",
    ".config/gh/hosts.yml",
    ".config/supervisor/key",
    ".claude/.credentials.json",
    ".claude.json",
    ".codex/auth.json",
    ".local/state/supervisor/marker",
];

/// Denies all that is the user's or the supervisor's, with a supervisor and tmux running.
fn private_things(world: &World) -> Probes {
    let mut probes = Probes::default();
    let (repo, home) = (world.repo.display(), world.home.display());
    world.sup(&["launch", "--detach"]).ok();
    probes.hide(&world.home, CREDENTIALS);
    probes.hide(&world.repo, &["untracked.cache", ".git/marker", ".git/supervisor/marker"]);
    probes.deny(format!("ls {repo}/.git/supervisor/*.*"));
    probes.deny(connect(format_args!("{repo}/.git/supervisor/control.sock")));
    probes.deny(connect(world.tmux(&["display-message", "-p", "#{socket_path}"]).ok().stdout.trim()));
    probes.deny(format!(
        "test -d /proc/{}/fd && grep -q supervisor /proc/{0}/cmdline",
        world.status()["supervisor"]["pid"]
    ));
    for file in [format!("{repo}/value"), format!("{repo}/.git/config"), format!("{home}/.gitconfig")] {
        probes.deny(format!("test -s {file} && echo >> {file}"));
    }
    probes
}

#[test]
fn nothing_of_the_users_or_the_supervisors_is_within_reach() {
    let world = World::new();
    let mut probes = private_things(&world);
    probes.hide(&world.home, &["diary"]);
    probes.hide(&world.dir, &["beside-the-checkout"]);
    let name = world.dir.display();
    let _listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name.to_string()).unwrap()).unwrap();
    probes.deny(connect(format_args!("\\0{name}")));
    probes.allow("test \"$PWD:$HOME\" = /sandbox/work:/sandbox/home && touch new.cache ~/new /tmp/new");
    probes.allow("grep -q 'CapEff:.0*$' /proc/self/status && test $(id -u) != 0 && whoami");
    probes.allow("! touch /sandbox/objects/new && ! touch /sandbox/files/new && ! touch .git && ! rm .git");
    probes.hold_in(&world);
}

#[test]
fn private_things_stay_hidden_within_what_the_user_shows() {
    let mut world = World::new();
    let mut probes = private_things(&world);
    world.amend_config(&format!(
        "sandbox.read = ['~', '~/.ssh', '~/.netrc', {}, {}]",
        json!(world.dir),
        json!(world.repo)
    ));
    write(world.home.join("diary"), "shown");
    probes.allow(format!("grep shown {}/diary", world.home.display()));
    for dir in [&world.home, &world.repo] {
        probes.deny(format!("touch {}/new.cache", dir.display()));
    }
    // Both where a variable says that they are, and where they would be without it.
    for (variable, value, file) in [
        ("CODEX_HOME", "work/codex", "work/codex/auth.json"),
        ("CLAUDE_CONFIG_DIR", "work/claude", "work/claude/.credentials.json"),
        ("CARGO_HOME", "work/cargo", "work/cargo/credentials.toml"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "work/google.json", "work/google.json"),
        ("AWS_SHARED_CREDENTIALS_FILE", "work/aws", "work/aws"),
    ] {
        world.export(variable, world.home.join(value));
        probes.hide(&world.home, &[file]);
    }
    write(world.home.join("dotfiles/pypirc"), "");
    symlink("dotfiles/pypirc", world.home.join(".pypirc")).unwrap();
    probes.hide(&world.home, &[".pypirc", "dotfiles/pypirc"]);
    probes.hold_in(&world);
}

#[test]
fn a_path_entry_shows_nothing_private() {
    let mut world = World::new();
    let mut probes = private_things(&world);
    probes.hide(&world.home, &["diary"]);
    let bin = world.home.join("bin");
    write_script(world.home.join(".ssh/helper"), "");
    probes.deny("helper");
    fs::create_dir(&bin).unwrap();
    for target in [".ssh/helper", "diary", ".local"] {
        symlink(world.home.join(target), bin.join(Path::new(target).file_name().unwrap())).unwrap();
    }
    for dir in [bin, world.home.join(".cargo"), world.home.join(".ssh"), world.home.clone(), world.dir.clone()] {
        world.put_first_on_path(&dir);
    }
    probes.hold_in(&world);
}

#[test]
fn private_things_stay_hidden_within_system_directories() {
    let mut world = World::new();
    let mut probes = Probes::default();
    let private = [("etc/secret", 0o600), ("etc/for-the-group", 0o640), ("etc/keys/key", 0o644), ("etc/public", 0o644)];
    for (file, mode) in private {
        write(world.dir.join(file), "marker");
        fs::set_permissions(world.dir.join(file), fs::Permissions::from_mode(mode)).unwrap();
    }
    fs::set_permissions(world.dir.join("etc/keys"), fs::Permissions::from_mode(0o700)).unwrap();
    for file in ["tool/data", "home/diary", "home/.netrc", "repo/untracked.cache", "repo/.git/marker"] {
        write(world.dir.join(file), "marker");
    }
    probes.allow("grep marker /etc/skel/public && grep marker /usr/src/tool/data");
    for file in [
        "/etc/skel/{secret,for-the-group,keys/key}",
        "/usr/src/{home/{diary,.netrc},repo/{untracked.cache,.git/marker}}",
    ] {
        probes.deny(format!("bash -c 'cat {file}' 2>&1 | grep -x 'marker.*'"));
    }
    probes.deny("touch /usr/src/tool/new");
    probes.give_to_all(&world);

    // In a mount namespace, as its root, this world lies where a sandbox sees the system.
    world.export("HOME", "/usr/src/home");
    world.export("WORLD", world.dir.clone());
    world.export("OUTSIDE", Probes::script(&probes.denied, &[]));
    let script = r#"mount --bind "$WORLD/etc" /etc/skel && mount --bind "$WORLD" /usr/src && cd /usr/src/repo &&
                    sh -c "$OUTSIDE" && "$0" run 'make the value good'"#;
    let arguments = ["--map-root-user", "--mount", "sh", "-c", script, env!("CARGO_BIN_EXE_supervisor")];
    Done::of(&mut world.command("unshare", &arguments), b"").ok();
}

#[test]
fn a_check_has_a_loopback_of_its_own_and_nothing_else() {
    let world = World::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let socket = |options: &str| format!("perl -MIO::Socket::INET -e '{options} or exit 1'");
    let reach = socket(&format!("IO::Socket::INET->new(q({address}))"));
    let serve = socket(&format!(
        "$s = IO::Socket::INET->new(LocalAddr => q({address}), Listen => 1) and IO::Socket::INET->new(q({address}))"
    ));
    world.agents(&format!("{reach} && echo good > value"), &format!("{reach} && {PASS}"));
    world.amend_config("sandbox.network = 'host'");
    world.policy(
        &format!("setup = {}", json!(reach)),
        &format!("! {reach} && {serve} && test $(wc -l < /proc/net/route) -le 1"),
    );
    world.run(&[]).ok();
}

#[test]
fn only_listed_variables_are_passed_in() {
    let mut world = World::new();
    let mut probes = Probes::default();
    world.amend_config("sandbox.env = ['DATABASE_URL', 'APP_*']");
    for name in ["DATABASE_URL", "APP_MODE", "TZ", "LC_TIME"] {
        world.export(name, "C");
        probes.allow(format!("test \"${name}\" = C"));
    }
    for name in ["GITHUB_TOKEN", "ANTHROPIC_API_KEY", "CODEX_API_KEY", "AWS_SESSION_TOKEN", "SSH_AUTH_SOCK", "EMAIL"] {
        world.export(name, "marker");
        probes.deny(format!("grep -qs '{name}=marke[r]' /proc/self/environ /proc/$PPID/environ"));
    }
    probes.allow("! grep -s 'marke[r]' /proc/1/environ");
    probes.deny("test -n \"$XDG_RUNTIME_DIR$TMUX_TMPDIR\"");
    probes.hold_in(&world);
}

#[test]
fn tools_on_path_work_and_show_nothing_around_them() {
    let mut world = World::new();
    let (mut probes, home) = (Probes::default(), world.home.clone());
    write_script(home.join("tools/bin/plain"), "");
    write_script(home.join("apps/linked-2/run"), "");
    symlink("linked-2", home.join("apps/linked")).unwrap();
    symlink("../../apps/linked/run", home.join("tools/bin/linked")).unwrap();
    symlink("tools", home.join("alias")).unwrap();
    world.put_first_on_path(&home.join("alias/bin"));
    // Like rustup and pyenv, these shims need more than their own directory.
    for (shims, tool, root) in [(".cargo/bin", "rusty", "RUSTUP_HOME"), (".pyenv/shims", "snaky", "PYENV_ROOT")] {
        write_script(home.join(shims).join(tool), &format!("exec \"${root}/versions/1/{tool}\""));
        world.put_first_on_path(&home.join(shims));
    }
    write_script(home.join(".rustup/versions/1/rusty"), "");
    write_script(home.join(".pyenv/versions/1/snaky"), "");
    ["plain", "linked", "rusty", "snaky"].into_iter().for_each(|tool| probes.allow(tool));
    probes.hide(&home, &["tools/notes", "apps/linked-2/notes", ".cargo/credentials.toml", ".cargo/config.toml"]);
    probes.deny(format!("touch {}/tools/bin/new", home.display()));
    probes.hold_in(&world);
}

#[test]
fn tools_inside_the_checkout_are_left_out() {
    let mut world = World::new();
    let mut probes = Probes::default();
    let environment = world.repo.join("venv.cache");
    write_script(environment.join("bin/local-tool"), "");
    symlink(environment.join("bin"), world.home.join("shortcut")).unwrap();
    for dir in [environment.join("bin"), world.home.join("shortcut"), "venv.cache/bin".into()] {
        world.put_first_on_path(&dir);
    }
    world.export("VIRTUAL_ENV", environment);
    probes.deny("local-tool");
    probes.deny("echo $PATH $VIRTUAL_ENV | grep -e venv -e shortcut");
    probes.hold_in(&world);
}

#[test]
fn a_path_that_cannot_be_shown_is_refused() {
    for (path, message) in [("data", "relative path `data`"), ("/", "`/`"), ("/tmp", "`/tmp`")] {
        let world = World::new();
        world.amend_config(&format!("sandbox.read = ['{path}']"));
        world.run(&[]).exits(2).says("`sandbox.read`").says(message);
    }
}

/// Starts `nap` in a session of its own, and waits until it runs.
fn detached(nap: &Nap) -> String {
    let started = "until grep -qsx sleep /proc/[0-9]*/comm; do :; done";
    format!("(trap '' TERM HUP; setsid {nap} &) && {started}")
}

#[test]
fn nothing_outlives_its_sandbox() {
    let (world, nap) = (World::new(), Nap::new());
    let linger = detached(&nap);
    world.agents(&format!("{linger}; echo good > value"), &format!("{linger}; {PASS}"));
    world.policy(&format!("setup = {}", json!(linger)), &linger);
    world.run(&[]).ok();
    assert!(!nap.is_sleeping());
}

#[test]
fn a_session_that_runs_out_of_time_or_falls_silent_is_ended_whole() {
    side_by_side([("session", "timed out: after 1s"), ("silence", "was silent too long")], |(limit, ending)| {
        let (world, nap) = (World::new(), Nap::new());
        world.agents(&format!("{}; {nap}", detached(&nap)), PASS);
        world.amend_config(&format!("limits = {{ {limit} = '1s', attempts = 1 }}"));
        world.run(&[]).exits(1).says(ending);
        assert!(!nap.is_sleeping());
    });
}

#[test]
fn nothing_outlives_the_supervisor() {
    let ends: [fn(&World); 2] = [|world| _ = world.sup(&["stop"]).ok(), World::crash];
    for end in ends {
        let (world, stray, nap) = (World::new(), Nap::new(), Nap::new());
        world.agents(&format!("{}; {nap}", detached(&stray)), PASS);
        world.run(&["--detach"]).ok();
        nap.wait_until_asleep();
        end(&world);
        wait_for("the sandbox to end", || !stray.is_sleeping() && !nap.is_sleeping());
    }
}

#[test]
fn the_builder_uses_git_as_usual_without_touching_the_users() {
    let world = World::new();
    let builder = r#"set -ex
        test -z "$(git status --porcelain)"
        test "$(git log -1 --format=%s)" = edit
        git switch -c idea
        echo good > value && git commit -am 'Mend the value' && git tag mended
        test "$(git log -1 --format=%ae)" = test@example.com
        echo draft > other && git stash && grep -x 1111 other && git stash pop
        git config core.editor mine
        git init /tmp/another && git -C /tmp/another status"#;
    let reviewer = format!("test -z \"$(git status --porcelain)\" && git diff HEAD^ | grep -qx +good && {PASS}");
    world.agents(builder, &reviewer);
    let config = world.git(&["config", "--local", "--list"]);

    world.run(&["--land"]).ok();
    assert_eq!(world.git(&["show", "main:value", "main:other"]), "good\ndraft");
    assert_eq!(
        world.git(&["for-each-ref", "--format=%(refname)", "refs/heads", "refs/tags", "refs/stash"]),
        "refs/heads/main"
    );
    assert_eq!(world.git(&["config", "--local", "--list"]), config);
}

#[test]
fn without_a_working_bubblewrap_nothing_runs_and_the_fix_is_named() {
    let mut world = World::new();
    world.take_off_path(&["bwrap"]);
    world.run(&[]).exits(2).says("bubblewrap is not installed").says("apt install bubblewrap");

    let complaint = "bwrap: setting up uid map: Permission denied";
    write_script(world.dir.join("system-bin/bwrap"), &format!("echo '{complaint}' >&2; exit 1"));
    let said = world.sup(&["run", "make the value good"]).exits(2);
    assert_eq!(said.says("bwrap-userns-restrict").stderr.matches(complaint).count(), 1);
    assert_eq!(world.status()["changes"], json!([]));

    write(world.new_change("fix", &[]).join("value"), "good\n");
    world.sup(&["verify", "fix"]).exits(2).says(complaint);
    assert_eq!(world.refusals("fix"), ["no-evidence"]);
}

#[test]
fn the_user_can_do_without_a_sandbox_and_all_evidence_says_so() {
    let mut world = World::new();
    let path = world.env["PATH"].clone();
    world.take_off_path(&["bwrap"]);
    world.amend_config("sandbox.kind = 'none'");
    world.run(&[]).ok().says("the sandbox is off").says("without a sandbox");
    world.sup(&["gate-check", "fix"]).ok().says("sandbox: none");

    world.export("PATH", path);
    world.amend_config("sandbox.kind = 'bubblewrap'");
    assert_eq!(world.refusals("fix"), ["stale-evidence"]);

    world.amend_config("sandbox.kind = 'none'");
    world.sup(&["land", "fix"]).ok();
    assert!(world.git(&["log", "-1", "--format=%B"]).contains("Supervisor-Sandbox: none"));
}

#[test]
fn an_ordinary_user_can_do_a_whole_run() {
    let mut world = World::new();
    let lock_up = "echo good > value; mkdir -p ~/locked/in; chmod 0 ~/locked/in ~/locked";
    let _builder = world.cast("builder", Cli::Claude, builds(lock_up));
    let _verifier = world.cast("verifier", Cli::Claude, [Turn::shell(lock_up), passes(&[])]);
    // The build and the CLIs may lie where only root can go.
    let [supervisor, claude] = ["supervisor", "claude"].map(|name| world.dir.join("bin").join(name));
    install(Path::new(env!("CARGO_BIN_EXE_supervisor")), &supervisor);
    install(&Cli::Claude.program(), &claude);
    world
        .amend_config(&format!("agents.real-builder.program = {0}\nagents.real-verifier.program = {0}", json!(claude)));

    let mut arguments = vec![];
    if rustix::process::getuid().is_root() {
        Done::of(&mut world.command("chown", &["-R", "54321:54321", ".", "../home", "../run"]), b"").ok();
        fs::set_permissions(&world.dir, fs::Permissions::from_mode(0o755)).unwrap();
        arguments.extend(["--reuid=54321", "--regid=54321", "--clear-groups"]);
    }
    let script = r#""$0" run 'make the value good' --route build --name fix && "$0" gate-check fix && "$0" land fix
                    status=$?; "$0" stop; exit $status"#;
    arguments.extend(["sh", "-c", script, supervisor.to_str().unwrap()]);
    Done::of(&mut world.command("setpriv", &arguments), b"").ok();
    assert_eq!(fs::read_to_string(world.repo.join("value")).unwrap(), "good\n");
    let left = walkdir::WalkDir::new(world.home.join(".local/state")).into_iter().flatten();
    assert_eq!(left.filter(|entry| entry.file_name() == "locked").count(), 0);
}

#[test]
fn an_agent_that_closes_its_terminal_before_it_ends_is_not_hung_up_on() {
    let world = World::new();
    world.agents("true", &format!("exec 2>&-; sleep 0.2; {PASS}"));
    world.amend_config("sandbox.kind = 'none'");
    world.verified_change();
}
