//! What is sent to a worker, and what is not.

use super::support::*;
use crate::support::*;

/// It keeps all that it is sent, and its own environment.
const RECORDING: &str = r#"env >>received; tee -a received | "$0" worker"#;

fn received(world: &World) -> String {
    std::fs::read_to_string(world.dir.join("far/received")).unwrap_or_default()
}

/// About 128 KiB that git cannot compress.
fn noise(seed: &str) -> String {
    (0..4096).map(|number| supervisor::model::Hash::of(format!("{seed} {number}")).to_string()).collect()
}

#[test]
fn a_worker_gets_only_the_objects_that_it_lacks_and_that_a_sandbox_is_shown() {
    let world = with_worker(RECORDING);
    world.git(&["switch", "-q", "-c", "private"]);
    world.commit(&[("plans", "private work")]);
    world.git(&["tag", "-a", "-m", "Private", "private-tag"]);
    world.git(&["switch", "-q", "main"]);
    world.commit(&[("large", &noise("target"))]);
    let bytes_for = |command: &[&str]| {
        let before = received(&world).len();
        world.sup(command).ok();
        world.sup(&["stop"]).ok();
        received(&world).len() - before
    };
    write(world.change_to("a", "good").join("new"), noise("change"));
    assert!(bytes_for(&["verify", "a"]) > 256 << 10);
    world.sup(&["land", "a"]).ok();
    write(world.new_change("b", &[]).join("other"), "more\n");
    assert!(bytes_for(&["verify", "b"]) < 32 << 10);
    let packs = received(&world).matches("EndOfPack").count();
    bytes_for(&["verify", "b", "--again"]);
    assert_eq!(received(&world).matches("EndOfPack").count(), packs);

    let mut listing = world.command("git", &["cat-file", "--batch-all-objects", "--batch-check"]);
    let stored =
        Done::of(listing.env("GIT_OBJECT_DIRECTORY", world.worker_store("far").join("objects")), b"").ok().stdout;
    assert!(stored.contains(&world.git(&["rev-parse", "main:large"])));
    for private in ["private", "private:plans", "private-tag"].map(|name| world.git(&["rev-parse", name])) {
        assert!(!stored.contains(&private) && !received(&world).contains(&private));
    }
}

#[test]
fn a_worker_gets_no_login_and_ignored_files_only_by_consent() {
    let mut world = World::new();
    let logins = ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GH_TOKEN", "DEPLOY_TOKEN", "REGISTRY_LOGIN"];
    world.env.extend(logins.map(|name| (name.to_owned(), format!("dummy-login-{}", name.len()))));
    let settings = "sandbox.env = ['DEPLOY_TOKEN']\nsandbox.credentials.env = ['REGISTRY_LOGIN']";
    world.policy("", "grep -qx 'the ignored words' env.cache");
    world.commit(&[(".worktreeinclude", "env.cache\n"), ("env.cache", "the ignored words\n")]);
    world.only_executors(settings, &world.executor("far", RECORDING));
    world.sup(&["trust"]).ok();
    world.change_to("fix", "good");
    world.sup(&["verify", "fix"]).exits(2).says("(env.cache), which no executor may have").says("ignored_files = true");
    assert_eq!(received(&world), "");

    let tables = world.executor("a", WORKER) + &world.executor("far", RECORDING) + "ignored_files = true";
    world.only_executors(settings, &tables);
    world.sup(&["verify", "fix"]).exits(2).says("checks get DEPLOY_TOKEN, which looks secret");

    let with_its_own = format!("export DEPLOY_TOKEN=its-own; {RECORDING}");
    let tables = world.executor("a", WORKER) + &world.executor("far", &with_its_own) + "ignored_files = true";
    world.only_executors(settings, &tables);
    world.sup(&["verify", "fix"]).ok().says("on far");
    assert_eq!(world.worker_pids("a"), [0; 0]);
    assert!(received(&world).contains("env.cache") && !received(&world).contains("dummy-login"));
}

#[test]
fn an_executors_command_gets_no_password_of_a_proxy() {
    let mut world = with_worker(&format!("if env | grep -q dummy-password; then exit 1; fi; {WORKER}"));
    world.env.insert("HTTPS_PROXY".to_owned(), "http://me:dummy-password@127.0.0.1:9".to_owned());
    world.verified_change();
}

#[test]
fn a_worker_on_the_same_file_system_hides_the_users_checkout_from_its_checks() {
    let world = World::new();
    write(world.dir.join("public"), "");
    world.only_executors(&format!("sandbox.read = [{:?}]", world.dir), &world.executor("far", WORKER));
    world.policy("", &format!("test -e {:?}/public && ! test -e {:?}/value", world.dir, world.repo));
    world.verified_change();
}
