//! The signing key.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::*;

fn key_path(world: &World) -> PathBuf {
    world.sup(&["key", "--json"]).ok().json()["path"].as_str().unwrap().into()
}

#[test]
fn one_private_key_is_made_however_many_ask_at_once() {
    let world = World::new();
    let printed = std::sync::Mutex::new(BTreeSet::new());
    side_by_side(0..6, |_| {
        let line = Done::of(world.supervisor(&["key"]).current_dir(&world.home), b"").ok().stdout;
        printed.lock().unwrap().insert(line);
    });
    assert_eq!(printed.into_inner().unwrap(), [format!("{}\n", world.key())].into());
    assert_eq!(world.key().len(), "ed25519:".len() + 64);
    let path = key_path(&world);
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(path.parent().unwrap().read_dir().unwrap().count(), 1);
}

#[test]
fn a_damaged_key_stops_a_landing_and_is_never_replaced() {
    let world = World::new();
    let (key, path, tip) = (world.key(), key_path(&world), world.git(&["rev-parse", "main"]));
    let pem = fs::read_to_string(&path).unwrap();
    world.verified_change();
    for damaged in ["", &pem[..60]] {
        write(&path, damaged);
        for command in [&["key"][..], &["land", "fix"]] {
            world.sup(command).exits(2).says(path.to_str().unwrap()).says("Restore it");
        }
        assert_eq!(
            (fs::read_to_string(&path).unwrap(), world.git(&["rev-parse", "main"])),
            (damaged.into(), tip.clone())
        );
    }
    fs::remove_file(&path).unwrap();
    std::os::unix::fs::symlink("elsewhere", &path).unwrap();
    world.sup(&["key"]).exits(2).says("not a regular file");

    fs::remove_file(&path).unwrap();
    write(&path, format!("\u{feff}{}", pem.replace('\n', "\r\n")));
    world.sup(&["land", "fix"]).ok();
    assert_eq!(world.faults_with("HEAD~..HEAD", &["--signer", &key]), ACCEPTED);
}

#[test]
fn no_sandbox_sees_the_key_even_when_shown_all_around_it() {
    let world = World::new();
    let (path, witness) = (key_path(&world), world.home.join(".local/state/witness"));
    write(&witness, "");
    let blind = format!("test -e {} && ! cat {}", witness.display(), path.display());
    let read = json!(["~", "~/.local/state", path.parent(), path]);
    let agents = script_agent("builder", &format!("{blind} && echo good > value"))
        + &script_agent("verifier", &format!("{blind} && {PASS}"));
    world.user_config(&format!("sandbox.read = {read}\n{agents}"));
    world.policy(&format!("setup = {}", json!(blind)), &blind);
    world.run(&["--land"]).ok();
    assert_eq!(world.faults("HEAD~..HEAD"), ACCEPTED);
}
