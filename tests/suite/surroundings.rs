//! A sandbox finds what the user's own worktree would: git's refs, clean files, neighbours, programs and services.

use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use serde_json::json;

use crate::runs::{CHECK, GOOD, events};
use crate::support::*;

/// Its `main` has a tag.
fn with_a_remote() -> World {
    let world = World::new();
    world.git(&["remote", "add", "origin", "https://me:letmein@example.com/a.git"]);
    world.git(&["tag", "-am", "First", "v1.0"]);
    world
}

fn follow_a_remote_that_is_ahead(world: &World) {
    let ahead = world.git(&["commit-tree", "-p", "main", "-m", "Theirs", "main^{tree}"]);
    world.git(&["update-ref", "refs/remotes/origin/main", &ahead]);
    world.git(&["symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/main"]);
    world.git(&["branch", "-q", "--set-upstream-to", "origin/main"]);
}

#[test]
fn builders_checks_and_reviewers_see_the_target_its_upstream_and_their_tags() {
    let history = r#"git describe | grep -q '^v1.0-' && git fsck --no-dangling >&2 &&
        [ "$(git tag)" = v1.0 ] && [ "$(git log -1 --format=%s origin)" = Theirs ] &&
        [ "$(git rev-parse --abbrev-ref main@{upstream})" = origin/main ] &&
        [ "$(git remote get-url origin)" = https://example.com/a.git ] && ! git rev-parse -q --verify private"#;
    let diff = r#"{ grep -q old value || [ "$(git diff --name-only origin/main...HEAD)" = value ]; }"#;
    side_by_side(["", "sandbox.kind = 'none'"], |settings| {
        let world = with_a_remote();
        world.policy("limits.attempts = 1", &format!("{history} && {diff}"));
        follow_a_remote_that_is_ahead(&world);
        let private = world.git(&["commit-tree", "-p", "main", "-m", "Mine", "main^{tree}"]);
        world.git(&["tag", "private", &private]);
        // Without a sandbox, a builder's git is the user's own.
        let builder = if settings.is_empty() { format!("{history} && {GOOD}") } else { GOOD.to_owned() };
        world.agents(&builder, &format!("{history} && {diff} && {PASS}"));
        let config = world.home.join(".config/supervisor/config.toml");
        fs::write(&config, format!("{settings}\n{}", fs::read_to_string(&config).unwrap())).unwrap();
        world.run(&["--land"]).ok().says("check tests passes on the base");
        assert_eq!(world.git(&["for-each-ref", "refs/supervisor*/**/builder*"]), "");
    });
}

#[test]
fn a_change_to_another_branch_still_finds_the_main_line() {
    let world = World::new();
    world.policy(
        "",
        "[ \"$(git diff --name-only main...HEAD | xargs)\" = 'other value' ] && ! git diff --quiet work...HEAD",
    );
    world.git(&["switch", "-qc", "work"]);
    world.commit(&[("other", "on the branch\n")]);
    world.verified_change();
}

#[test]
fn a_builders_own_refs_outlast_a_gc_and_a_change_of_the_users_tags() {
    let world = with_a_remote();
    let first = "git switch -qc aside; git commit -qm Aside --allow-empty; git switch -q -; git pack-refs --all";
    let second = format!("git rev-parse aside v2.0 && ! git rev-parse -q --verify v1.0 && {GOOD}");
    world.policy("limits.attempts = 1", CHECK);
    world.agents(&crate::runs::by_attempt(&[first, &second]), PASS);
    world.run(&[]).exits(1);
    world.git(&["tag", "-d", "v1.0"]);
    world.git(&["tag", "v2.0"]);
    world.sup(&["send", "fix", "go on", "--wait"]).ok();
    world.sup(&["land", "fix"]).ok();
    assert!(world.git(&["log", "--all", "--format=%s"]).contains("Aside"));
}

#[test]
fn a_result_is_remembered_across_histories_only_if_it_did_not_read_one() {
    let world = World::new();
    let noise = "cat /proc/sys/kernel/random/uuid";
    world.policy("[[checks]]\nname = 'version'\nrun = 'git describe --always'", noise);
    for name in ["one", "two"] {
        world.sup(&["run", "mend it", "--name", name, "--route", "build"]).ok();
        world.git(&["tag", "-am", name, name]);
    }
    let tried = events(&world, "base-checked");
    let [version, tests] = ["version", "tests"]
        .map(|name| tried.iter().filter(|it| it["name"] == name).map(|it| &it["log"]).collect::<Vec<_>>());
    assert_ne!(version[0], version[1]);
    assert_eq!(tests[0], tests[1]);
}

#[test]
fn an_install_that_reads_the_history_is_not_shared() {
    let world = World::new();
    world.policy("install = 'git diff --name-only main...HEAD > changed.cache'", "grep -qx value changed.cache");
    world.verified_change();
}

#[test]
fn a_file_that_is_filtered_or_older_than_its_rule_is_clean() {
    let world = World::new();
    world.git(&["config", "filter.vault.clean", "tr a-z n-za-m"]);
    world.git(&["config", "filter.vault.smudge", "tr a-z n-za-m"]);
    world.commit(&[("old.txt", "one\r\n")]);
    write(world.repo.join(".gitattributes"), "*.vault filter=vault\n*.txt text eol=lf\n");
    write(world.repo.join("notes.vault"), "words\n");
    write(world.repo.join("supervisor.toml"), "[[checks]]\nname = 'tests'\nrun = 'git diff --exit-code HEAD'");
    world.git(&["add", ".gitattributes", "notes.vault", "supervisor.toml"]);
    world.git(&["commit", "-qm", "Rules"]);
    world.agents(&format!("[ -z \"$(git status --porcelain)\" ] && {GOOD}"), PASS);
    world.run(&[]).ok().says("check tests passes on the base");
}

#[test]
fn following_the_advice_for_a_sibling_takes_effect_and_nothing_is_flaky() {
    let world = World::new();
    let common = world.repo.with_file_name("common");
    write(common.join("lib.sh"), "true");
    write(world.repo.with_file_name("unshown").join("file"), "");
    world.policy("", ". ../common/lib.sh && ! test -e ../unshown");
    world.edited_change(GOOD);
    world.sup(&["verify", "fix"]).exits(1).says(&format!("does not show {}/lib.sh", common.display()));
    world.amend_config(&format!("[sandbox]\nread = [{common:?}]"));
    world.sup(&["verify", "fix"]).ok().says("what failed runs again");
    assert_eq!(world.judgement()["checks"][0]["standing"], "passed");
}

#[test]
fn a_conda_program_on_path_finds_its_libraries_and_another_does_not() {
    let mut world = World::new();
    for prefix in ["conda", "plain"].map(|name| world.home.join(name)) {
        let program = prefix.join("bin").join(prefix.file_name().unwrap()).with_extension("sh");
        write(&program, "#!/bin/sh\ncat \"$(dirname \"$0\")/../lib/data\"");
        fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
        write(prefix.join("lib/data"), "");
        let path = format!("{}:{}", prefix.join("bin").display(), world.env["PATH"]);
        world.env.insert("PATH".into(), path);
    }
    write(world.home.join("conda/conda-meta/history"), "");
    world.policy("", "conda.sh && ! plain.sh");
    world.verified_change();
}

#[test]
fn a_port_and_a_socket_are_reached_by_checks_and_builders_after_one_consent() {
    let world = World::new();
    let [database, other] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [port, other_port] = [&database, &other].map(|it| it.local_addr().unwrap().port());
    let socket = world.repo.with_file_name("docker.sock");
    let daemon = UnixListener::bind(&socket).unwrap();
    std::thread::spawn(move || database.incoming().for_each(|it| _ = it.unwrap().write_all(b"rows")));
    std::thread::spawn(move || daemon.incoming().for_each(|it| _ = it.unwrap().write_all(b"pods")));
    let client = format!(
        "import os, socket\n\
         assert socket.create_connection(('localhost', {port})).recv(4) == b'rows'\n\
         s = socket.socket(socket.AF_UNIX); s.connect(os.environ['DOCKER_HOST'][7:]); assert s.recv(4) == b'pods'\n\
         assert socket.socket().connect_ex(('127.0.0.1', {other_port}))"
    );
    let policy = format!("[[checks]]\nname = 'tests'\nrun = 'python3 client.py'\nconnect = {}", json!([port, socket]));
    world.commit(&[("client.py", &client), ("supervisor.toml", &policy)]);
    world.agents(&format!("python3 client.py && {GOOD}"), &format!("! python3 client.py 2>/dev/null && {PASS}"));

    world.run(&[]).exits(2).says("supervisor trust");
    world.sup(&["trust"]).ok().says(&format!("port {port} of this machine")).says("start containers");
    world.run(&[]).ok();
}

#[test]
fn no_consent_gives_a_check_the_supervisors_own_socket_or_a_plain_file() {
    let world = World::new();
    world.edited_change(GOOD);
    for (path, cause) in
        [(world.repo.join(".git/supervisor/control.sock"), "no sandbox may reach"), ("/etc/passwd".into(), "no socket")]
    {
        world.commit(&[("supervisor.toml", &format!("[[checks]]\nname = 'a'\nrun = 'true'\nconnect = [{path:?}]"))]);
        world.sup(&["trust"]).ok();
        world.sup(&["verify", "fix"]).exits(2).says(cause);
    }
}

#[test]
fn a_result_that_read_the_refs_goes_stale_with_them() {
    let world = World::new();
    world.policy("", "! git rev-parse -q --verify v1");
    world.verified_change();
    world.git(&["tag", "v1"]);
    world.sup(&["land", "fix"]).exits(1).says("it read branches or tags that have changed");
    world.sup(&["verify", "fix"]).exits(1);
}

#[test]
fn a_fork_shows_both_of_its_remotes() {
    let world = World::new();
    world.policy("", "git rev-parse --verify origin/main && git rev-parse --verify upstream/main");
    world.shell(
        "for it in origin upstream; do git remote add $it /nowhere; git update-ref refs/remotes/$it/main HEAD; done
         git branch -u upstream/main",
    );
    world.verified_change();
}
