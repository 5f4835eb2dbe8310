//! Checks that start a server and probe it.

use serde_json::json;

use crate::support::*;

const SERVE: &str = "python3 -m http.server -b 127.0.0.1 8123";
const PROBE: &str = "curl -fsS http://127.0.0.1:8123/value | grep -x 'good'";

fn verify(world: &World, server: &str) -> Done {
    let check = format!("[[checks]]\nname = 'smoke'\nrun = {}\nserver = {{ {server} }}", json!(PROBE));
    world.commit(&[("supervisor.toml", &check)]);
    world.sup(&["verify", "fix"])
}

#[test]
fn the_probe_waits_for_a_port_an_address_or_a_command_and_then_the_server_goes() {
    let readiness = ["8123", "'http://127.0.0.1:8123/'", "'curl -s 127.0.0.1:8123'"];
    side_by_side(readiness, |ready| {
        let (world, nap) = (World::new(), Nap::new());
        world.edited_change("echo good > value");
        verify(&world, &format!("run = '{nap} & {SERVE}', ready = {ready}")).ok();
        assert_eq!(world.check_log().trim(), "good");
        assert!(!nap.is_sleeping());
    });
}

#[test]
fn without_a_sandbox_the_server_goes_too() {
    let (world, nap) = (World::new(), Nap::new());
    world.amend_config("sandbox.kind = 'none'");
    let server = format!("server = {{ run = 'touch up.cache; {nap}', ready = 'test -e up.cache' }}");
    world.commit(&[("supervisor.toml", &format!("[[checks]]\nname = 'smoke'\nrun = 'true'\n{server}"))]);
    world.verified_change();
    wait_for("the server to go", || !nap.is_sleeping());
}

#[test]
fn a_failure_says_whether_it_was_the_servers_and_shows_what_that_printed() {
    let world = World::new();
    world.edited_change("rm value");
    verify(&world, &format!("run = '{SERVE}', ready = 8123")).exits(1).says("GET /value HTTP/1.1\" 404");
    verify(&world, "run = 'echo no database; exit 7', ready = 8123")
        .exits(1)
        .says("its server ended with status 7 before it was ready")
        .says("no database");
    verify(&world, "run = 'true', ready = 8123, timeout = '1s'").exits(1).says("its server was not ready after 1s");
    verify(&world, "run = 'true', ready = 'true'").exits(1).says("ready before it was started");
    verify(&world, "run = 'true', ready = 0").exits(2).says("a port, an http:// address, or a command");
}
