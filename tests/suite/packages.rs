//! What a release is made of. scripts/check-package.sh installs a real one.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::*;

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn run(program: &str, args: &[&str]) -> Done {
    Done::of(Command::new(program).args(args), b"")
}

fn manifest() -> toml::Table {
    fs::read_to_string("Cargo.toml").unwrap().parse().unwrap()
}

#[test]
fn the_packages_have_the_program_its_completions_and_man_pages_under_names_of_their_own() {
    let dir = tempfile::tempdir().unwrap();
    // Compressing the program itself would take a minute.
    let program = dir.path().join("program");
    write(&program, format!("#!/bin/sh\nexec '{}' \"$@\"\n", env!("CARGO_BIN_EXE_supervisor")));
    fs::set_permissions(&program, fs::Permissions::from_mode(0o700)).unwrap();
    let out = dir.path().to_str().unwrap();
    let written = run("scripts/assemble-packages.sh", &[program.to_str().unwrap(), out]).ok().stdout;
    let (archive, deb) = written.trim_end().split_once('\n').unwrap();

    run("dpkg-deb", &["--field", deb])
        .ok()
        .says(&format!("Package: agent-supervisor\nVersion: {VERSION}\n"))
        .says("Depends: bubblewrap, git (>= 1:2.36), libc6 (>= 2.31)\n");
    let files = run("dpkg-deb", &["--contents", deb]).ok();
    for file in [
        "bash-completion/completions/supervisor",
        "fish/vendor_completions.d/supervisor.fish",
        "zsh/vendor-completions/_supervisor",
        "man/man1/supervisor.1agent.gz",
        "man/man1/supervisor-change-new.1.gz",
        "agent-supervisor/apparmor-profile",
    ] {
        files.says(&format!("./usr/share/{file}\n"));
    }
    // The first three are supervisord's.
    for unwanted in ["/supervisor.1.gz", "/doc/supervisor/", "/etc/supervisor", "supervisor-daemon"] {
        assert!(!files.stdout.contains(unwanted), "{unwanted}");
    }
    let line = files.stdout.lines().find(|line| line.ends_with("./usr/bin/supervisor")).unwrap();
    assert!(line.starts_with("-rwxr-xr-x root/root"), "{line}");

    let binstall = |key: &str| {
        let template = manifest()["package"]["metadata"]["binstall"][key].as_str().unwrap().to_owned();
        let target = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
        template.replace("{ version }", VERSION).replace("{ target }", &target).replace("{ bin }", "supervisor")
    };
    assert_eq!(binstall("pkg-url").rsplit('/').next(), archive.rsplit('/').next());
    run("tar", &["-xzf", archive, "-C", out]).ok();
    let unpacked = dir.path().join(binstall("bin-dir"));
    run(unpacked.to_str().unwrap(), &["--version"]).ok().says(VERSION);
    let page = unpacked.with_file_name("../share/man/man1/supervisor-land.1.gz");
    run("gzip", &["-dc", page.to_str().unwrap()]).ok().says(r"\-\-digest");
}

#[test]
fn a_program_that_needs_more_than_the_old_glibc_is_refused() {
    let check = |program, version| run("scripts/check-glibc.sh", &[program, version]);
    check("/bin/true", "2.999").ok();
    check("/bin/true", "2.3").exits(1).says("which is newer than 2.3");
    check(env!("CARGO_BIN_EXE_supervisor"), "2.999").exits(1).says("besides glibc:").says("libgcc_s");
    check("Cargo.toml", "2.999").exits(1);
}

#[test]
fn the_virtual_machine_and_the_container_have_the_tested_versions() {
    let pinned: serde_json::Value = serde_json::from_str(include_str!("../clis/package.json")).unwrap();
    let manifest = manifest();
    for file in ["lima.yaml", "Dockerfile"] {
        let text = fs::read_to_string(format!("docs/mac-and-windows/{file}")).unwrap();
        assert!(text.contains(manifest["package"]["rust-version"].as_str().unwrap()), "{file}");
        for agent in ["@anthropic-ai/claude-code", "@openai/codex"] {
            let version = pinned["dependencies"][agent].as_str().unwrap();
            assert!(text.contains(&format!("{agent}@{version}")), "{file} lacks {agent} {version}");
        }
    }
}
