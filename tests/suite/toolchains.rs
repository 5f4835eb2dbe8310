//! The user's mirrors, credentials and package caches, as package managers meet them in a sandbox.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::network::Server;
use crate::support::clis::write_script;
use crate::support::*;

const NONE: [PathBuf; 0] = [];

/// Settings for every package manager that name `mirror`, with credentials that all have `marker` in them.
fn use_mirror(world: &mut World, mirror: &Server) {
    let (host, home) = (format!("127.0.0.1:{}", mirror.port), world.home.clone());
    let cargo = format!("[registries.corp]\nindex = 'sparse+http://{host}/cargo/'\n[build]\nrustc-wrapper = 'absent'");
    for (file, content) in [
        (".cargo/config.toml", format!("{cargo}\n[registries.old]\nindex = 'https://old.invalid'\ntoken = 'stranger'")),
        (".cargo/credentials.toml", "[registries.corp]\ntoken = 'marker-of-cargo'".to_owned()),
        (".npmrc", format!("registry=http://{host}/npm/\n//{host}/npm/:_authToken=marker-of-npm\n_auth=stranger")),
        (".yarnrc.yml", format!("npmRegistryServer: 'http://{host}/yarn'\nnpmAuthToken: stranger")),
        (".config/pip/pip.conf", format!("[global]\nextra-index-url =\n  http://me:marker-of-pip@{host}/pip/")),
        (".config/uv/uv.toml", format!("[[index]]\nurl = 'http://me:marker-of-uv@{host}/uv/'")),
        (".config/go/env", format!("GOPROXY=http://me:marker-of-go@{host}/go,direct\nGOBIN=/stranger")),
        (".condarc", format!("channels:\n  - http://{host}/t/stranger/conda\nanaconda_token: stranger")),
        (
            ".netrc",
            "machine 127.0.0.1 login me password marker-of-netrc\ndefault login me password stranger".to_owned(),
        ),
    ] {
        write(home.join(file), content);
    }
    world.export("UV_DEFAULT_INDEX", format!("http://me:marker-of-variable@{host}/default"));
    world.export("UV_PUBLISH_TOKEN", "stranger");
    world.export("NPM_TOKEN", "marker-of-the-project");
}

/// Prints every variable and every file of settings.
const SETTINGS: &str = "{ env; find /sandbox/settings /sandbox/caches ~ -type f -exec cat {} +; }";

fn add_toolchains(world: &mut World) {
    world.add_node();
    let cargo = Path::new(env!("CARGO"));
    world.put_first_on_path(cargo.parent().unwrap());
    world.amend_config(&format!("sandbox.read = [{}]", json!(cargo.ancestors().nth(2))));
}

#[test]
fn mirrors_are_passed_on_without_their_credentials() {
    let (mut world, mirror) = (World::with_change(), Server::start());
    use_mirror(&mut world, &mirror);
    add_toolchains(&mut world);
    let seen = world.inside(SETTINGS).ok().stdout;
    for path in ["cargo/", "npm/", "yarn", "pip/", "uv/", "go,direct", "conda", "default"] {
        assert!(seen.contains(&format!("{}/{path}", mirror.url())), "{path} in {seen}");
    }
    assert!(["marker", "stranger", "absent"].iter().all(|word| !seen.contains(word)), "{seen}");

    world.inside("npm view left-pad || true; ! cargo info --registry corp itoa").ok();
    let heard = mirror.heard();
    assert!(heard.contains("GET /npm/left-pad") && heard.contains("GET /cargo/config.json"), "{heard}");
    assert!(!heard.to_lowercase().contains("authorization"), "{heard}");
}

#[test]
fn named_credentials_reach_setup_alone_and_are_kept_nowhere() {
    let (mut world, mirror) = (World::new(), Server::start());
    let lacks = format!("! {SETTINGS} | grep -e 'marke[r]' -e 'strange[r]'");
    let setup = format!(
        "{SETTINGS} > /tmp/all; cat /tmp/all; ! grep 'strange[r]' /tmp/all || exit
         for it in cargo npm pip uv go netrc variable the-project; do grep -q \"marke[r]-of-$it\" /tmp/all || exit; done
         npm ping >/dev/null 2>&1; true"
    );
    world.policy(&format!("setup = {}", json!(setup)), &lacks);
    world.agents(&format!("{lacks} && echo good > value"), &format!("{lacks} && {PASS}"));
    use_mirror(&mut world, &mirror);
    add_toolchains(&mut world);
    world.amend_config("sandbox.credentials = { hosts = ['127.0.0.1'], env = ['NPM_TOKEN'] }");
    world.run(&[]).ok();
    assert!(mirror.heard().contains("Bearer marker-of-npm"));
    for dir in ["home/.local/state", "repo/.git"] {
        assert_eq!(world.files_with(dir, "marker-of"), NONE);
    }

    world.inside(&lacks).ok();
    world.amend_config("sandbox.credentials.shell = true");
    world.inside("echo $NPM_TOKEN").ok().says("[redacted]");
}

#[test]
fn npm_gets_no_login_in_a_url_since_its_cache_would_keep_that() {
    let (mut world, mirror) = (World::with_change(), Server::start());
    let url = format!("http://me:p%40ss@127.0.0.1:{}", mirror.port);
    world.add_node();
    write(world.home.join(".npmrc"), format!("@corp:registry={url}/scoped/"));
    world.export("npm_config_registry", format!("{url}/all/"));
    world.amend_config("sandbox.credentials = { hosts = ['127.0.0.1'], shell = true }");
    world.inside(&format!("npm view @corp/pad || true; ! {SETTINGS} | grep 'me:[p]'")).ok();
    let heard = mirror.heard();
    assert!(heard.contains("GET /scoped/") && heard.contains("Basic bWU6cEBzcw=="), "{heard}");
}

#[test]
fn a_role_gets_credentials_only_by_name() {
    let mut world = World::new();
    world.export("NPM_TOKEN", "made-up-token");
    world.agents("test $NPM_TOKEN && echo good > value", &format!("test -z \"$NPM_TOKEN\" && {PASS}"));
    world.amend_config("sandbox.credentials = { env = ['NPM_*'], roles = ['builder'] }");
    world.run(&[]).ok();
}

#[test]
fn a_package_managers_proxy_and_certificate_apply() {
    let (world, proxy) = (World::with_change(), Server::start());
    write(world.home.join("certificates/corp.pem"), "the certificate");
    let settings = format!("registry=http://mirror.invalid/\nproxy={}\ncafile=~/certificates/corp.pem", proxy.url());
    write(world.home.join(".npmrc"), settings);
    world.inside("curl -sS http://mirror.invalid/a").ok().says("GET http://mirror.invalid/a");
    world.inside(". $NPM_CONFIG_USERCONFIG; test -z \"$proxy\"; cat $cafile").ok().says("the certificate");
}

#[test]
fn caches_lie_over_the_users_which_are_never_written() {
    let mut world = World::new();
    world.export("XDG_CACHE_HOME", world.home.join("moved"));
    let caches = [
        (".cargo/registry", "$CARGO_HOME/registry"),
        (".cargo/git", "$CARGO_HOME/git"),
        (".npm/_cacache", "$npm_config_cache/_cacache"),
        ("moved/pip", "$PIP_CACHE_DIR"),
        ("moved/uv", "$UV_CACHE_DIR"),
        ("go/pkg/mod", "$GOMODCACHE"),
    ];
    let (mut setup, mut check) = ("set -e".to_owned(), "set -e".to_owned());
    for (outside, inside) in caches {
        write(world.home.join(outside).join("package"), "theirs\n");
        setup += &format!("\necho fetched >> {inside}/package");
        check += &format!("\ntest \"$(xargs < {inside}/package)\" = 'theirs fetched'");
    }
    world.policy(&format!("setup = {}", json!(setup)), &check);
    world.run(&[]).ok();
    for (outside, _) in caches {
        assert_eq!(fs::read_to_string(world.home.join(outside).join("package")).unwrap(), "theirs\n");
    }
    assert!(world.files_with("home/.local/state", "fetched").iter().any(|it| it.ends_with("caches/uv/package")));
}

#[test]
fn a_cache_is_left_out_if_it_is_private_or_unwanted_or_cannot_be_layered() {
    let cases: [fn(&mut World); 4] = [
        |world| world.export("UV_CACHE_DIR", world.repo.join("uv.cache")),
        |world| world.export("UV_CACHE_DIR", world.home.clone()),
        |world| world.amend_config("sandbox.caches = false"),
        World::take_overlays_away,
    ];
    for case in cases {
        let mut world = World::with_change();
        for dir in [world.repo.join("uv.cache"), world.home.clone(), world.home.join(".cache/uv")] {
            write(dir.join("package"), "theirs");
        }
        case(&mut world);
        world.inside("mkdir -p $UV_CACHE_DIR; cd $UV_CACHE_DIR; test ! -e package; touch own").ok();
        world.inside("test -e $UV_CACHE_DIR/own").ok();
    }
}

#[test]
fn what_setup_downloads_into_an_empty_cache_is_on_disk_and_reaches_the_check() {
    let world = World::new();
    let caches = "$PIP_CACHE_DIR $GOMODCACHE $GRADLE_USER_HOME $CARGO_HOME/registry $npm_config_cache/_cacache";
    let setup = format!("for cache in {caches}; do mkdir -p $cache && echo fetched > $cache/package || exit; done");
    let is_on_disk = "test $(stat -c %d $cache) != $(stat -c %d /sandbox/caches)";
    let check = format!("for cache in {caches}; do test -s $cache/package && {is_on_disk} || exit; done");
    world.policy(&format!("setup = {}", json!(setup)), &check);
    world.run(&[]).ok();
}

#[test]
fn a_changes_cache_stays_where_it_is_when_the_user_gets_one_of_their_own() {
    let world = World::with_change();
    world.inside("mkdir -p $PLAYWRIGHT_BROWSERS_PATH; touch $PLAYWRIGHT_BROWSERS_PATH/browser").ok();
    write(world.home.join(".cache/ms-playwright/another"), "");
    write(world.home.join(".cache/pip/package"), "");
    world.inside("test -e $PLAYWRIGHT_BROWSERS_PATH/browser; test -e $PIP_CACHE_DIR/package").ok();
}

#[test]
fn an_install_is_done_again_when_the_users_cache_has_lost_a_package() {
    let world = World::new();
    let (package, inside) = ("registry/cache/index/itoa.crate", "$CARGO_HOME/registry/cache/index");
    write(world.home.join(".cargo").join(package), "theirs");
    let install = format!("test -e {inside}/itoa.crate || {{ mkdir -p {inside}; touch {inside}/itoa.crate; }}");
    world.policy(&format!("install = {}", json!(install)), &format!("test -e {inside}/itoa.crate"));
    let worktree = world.verified_change();
    fs::remove_file(world.home.join(".cargo").join(package)).unwrap();
    write(worktree.join("value"), "better\n");
    world.sup(&["verify", "fix"]).ok();
}

#[test]
fn a_shell_beside_a_builder_leaves_its_caches_whole() {
    let (world, nap) = (World::new(), Nap::new());
    write(world.home.join(".cache/uv/package"), "theirs\n");
    let builder = format!("cd $UV_CACHE_DIR; touch early; {nap}; echo more >> package && cd - && echo good > value");
    world.agents(&builder, PASS);
    world.amend_config("limits.attempts = 1");
    world.run(&["--detach"]).ok();
    nap.wait_until_asleep();
    world.inside("cd $UV_CACHE_DIR; test -e early; touch mine").ok();
    nap.wake();
    world.sup(&["resume", "fix"]).ok();
}

#[test]
fn conda_and_mise_come_with_their_settings_and_no_secrets() {
    let mut world = World::with_change();
    let conda = world.home.join("apps/conda");
    write(conda.join("conda-meta/history"), "");
    write(conda.join(".condarc"), "channels: [https://me:marker@conda.invalid/main]");
    write_script(conda.join("envs/tools/bin/tool"), "");
    world.export("CONDA_EXE", conda.join("bin/conda"));
    write(world.home.join(".config/mise/config.toml"), "[tools]\nnode = '22'\n[env]\nTOKEN = 'marker'");
    let script = format!("cd {}; envs/tools/bin/tool; cat .condarc $CONDARC $MISE_GLOBAL_CONFIG_FILE", conda.display());
    let seen = world.inside(&script).ok();
    assert!(!seen.says("[https://conda.invalid/main]").says("node = ").stdout.contains("marker"));
}

#[test]
fn a_failure_of_the_sandboxs_making_names_the_setting() {
    let (mut world, server) = (World::with_change(), Server::start());
    let home = world.home.display().to_string();
    write(world.home.join("data/table"), "");
    write_script(world.home.join("runtime/interpreter"), "");
    write_script(world.home.join("bin/tool"), "");
    write(world.home.join("bin/tool"), format!("#!{home}/runtime/interpreter\n"));
    write_script(world.repo.join("venv.cache/local-tool"), "");
    world.put_first_on_path(&world.home.join("bin"));
    world.put_first_on_path(&world.repo.join("venv.cache"));
    for (script, advice) in [
        (format!("cat {home}/data/table"), format!("does not show {home}/data/table; add it")),
        ("sh -c tool".to_owned(), format!("does not show {home}/runtime/interpreter")),
        ("local-tool".to_owned(), "make what is needed in `install`".to_owned()),
        (
            format!("curl -sS {}", server.url()),
            format!("{}\" to `sandbox.hosts`", server.url().replace("http://127.0.0.1", "\"localhost")),
        ),
        ("curl -sS --noproxy '*' http://name.invalid".to_owned(), "`sandbox.network = \"host\"`".to_owned()),
        ("echo npm error code E401; false".to_owned(), "`sandbox.credentials.hosts`".to_owned()),
    ] {
        world.inside(&script).exits(1).says(&advice);
    }
    for script in ["cat /nowhere", "no-such-tool", "echo /tmp /usr/bin: not found; false", "echo 401 tests; false"] {
        let said = world.inside(script).exits(1);
        assert!(!said.stderr.contains("sandbox"), "{said:?}");
    }
}
