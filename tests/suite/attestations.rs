//! The signed statement in a landed commit, its key, checking a range from a clone, and the pre-push hook.

mod hook;
mod key;
mod range;

use std::collections::BTreeSet;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use supervisor::model::Hash;

use crate::support::*;

const HEADER: &str = "supervisor-attestation ";
const ACCEPTED: [&str; 0] = [];

impl World {
    fn key(&self) -> String {
        self.sup(&["key"]).ok().stdout.trim_end().to_owned()
    }

    /// Lands a hand-made change that adds the file `name` and makes the value good.
    #[track_caller]
    fn land_file(&self, name: &str, options: &[&str]) {
        self.shell_in(&self.new_change(name, &[]), &format!("echo {name} > {name}; echo good > value"));
        if !options.contains(&"--override") {
            self.sup(&["verify", name]).ok();
        }
        self.sup(&[&["land", name], options].concat()).ok();
    }

    fn envelope(&self, commit: &str) -> Value {
        let object = self.git(&["cat-file", "commit", commit]);
        serde_json::from_str(object.lines().find_map(|line| line.strip_prefix(HEADER)).unwrap()).unwrap()
    }

    fn statement(&self, commit: &str) -> Value {
        serde_json::from_slice(&STANDARD.decode(self.envelope(commit)["payload"].as_str().unwrap()).unwrap()).unwrap()
    }

    /// Stores a copy of `commit` whose text has been through `edit`.
    fn edited_commit(&self, commit: &str, edit: impl FnOnce(String) -> String) -> String {
        let object = edit(self.git(&["cat-file", "commit", commit]) + "\n");
        let mut store = self.command("git", &["hash-object", "-t", "commit", "-w", "--stdin"]);
        Done::of(&mut store, object.as_bytes()).ok().stdout.trim().to_owned()
    }

    /// The codes of the reasons against `range`, sorted and without repeats. There is no environment at all.
    #[track_caller]
    fn faults_with(&self, range: &str, options: &[&str]) -> Vec<String> {
        let mut check = self.supervisor(&[&["gate-check", "--json", "--range", range], options].concat());
        let done = Done::of(check.env_clear(), b"");
        let report = done.json();
        let reasons = report["reasons"].as_array().unwrap_or_else(|| panic!("{report}"));
        assert_eq!(report["accepted"], reasons.is_empty());
        done.exits(if reasons.is_empty() { 0 } else { 1 });
        let codes: BTreeSet<_> = reasons.iter().map(|reason| reason["code"].as_str().unwrap().to_owned()).collect();
        codes.into_iter().collect()
    }

    #[track_caller]
    fn faults(&self, range: &str) -> Vec<String> {
        self.faults_with(range, &["--signer", &self.key()])
    }
}

/// Sigstore's reading of an envelope, and its answer for the key in hex.
const SIGSTORE: &str = r#"
const [envelope, hex] = process.argv.slice(1);
const bundle = require("@sigstore/bundle").bundleFromJSON({
  mediaType: "application/vnd.dev.sigstore.bundle.v0.3+json",
  verificationMaterial: { publicKey: { hint: "key" } },
  dsseEnvelope: JSON.parse(envelope),
});
const jwk = { kty: "OKP", crv: "Ed25519", x: Buffer.from(hex, "hex").toString("base64url") };
const key = require("node:crypto").createPublicKey({ key: jwk, format: "jwk" });
console.log(require("@sigstore/verify").toSignedEntity(bundle).signature.verifySignature(key));
"#;

#[test]
fn the_statement_has_hashes_names_and_outcomes_and_sigstore_verifies_it() {
    let world = World::new();
    world.policy("gate.protected = ['value']", "echo zebra log; grep -qx good value");
    world.agents("true", BLOCK);
    let worktree = world.new_change("fix", &["--task", "zebra task"]);
    world.shell_in(&worktree, "echo good > value; mkdir tests; echo zebra > tests/test_zebra.py");
    world.sup(&["verify", "fix"]).exits(1);
    world.sup(&["dismiss", "F1", "zebra dismissal"]).ok();
    world.sup(&["approve", "fix"]).ok();
    let digest = world.sup(&["land", "fix", "--json"]).ok().json()["diff_sha256"].clone();

    let (statement, tree) = (world.statement("HEAD"), world.git(&["rev-parse", "HEAD^{tree}"]));
    assert_eq!(statement["_type"], "https://in-toto.io/Statement/v1");
    assert_eq!(
        statement["subject"],
        json!([{"name": "tree", "digest": {"gitTree": tree}}, {"name": "diff", "digest": {"sha256": digest}}])
    );
    let policy = Hash::of(std::fs::read(world.repo.join("supervisor.toml")).unwrap());
    for (pointer, expected) in [
        ("/parentTree", json!(world.git(&["rev-parse", "HEAD~^{tree}"]))),
        ("/policy/file", json!(policy)),
        ("/sandbox", json!("bubblewrap")),
        ("/checks/0/name", json!("tests")),
        ("/checks/0/outcome", json!("passed")),
        // The check fails on the target with or without the new test.
        ("/trials", json!([{"name": "new-tests", "outcome": "does-not-hold"}])),
        ("/reviews/0/name", json!("verifier")),
        ("/reviews/0/outcome", json!("passed")),
        ("/reviews/0/verdict", json!("fail")),
        ("/dismissedFindings", json!(1)),
        ("/approvals", json!({"protected-path": 1})),
        ("/override", Value::Null),
    ] {
        assert_eq!(statement["predicate"].pointer(pointer), Some(&expected), "{pointer}");
    }
    assert!(!world.git(&["log", "--format=fuller"]).contains("payload"));

    let (key, envelope) = (world.key(), world.envelope("HEAD"));
    let sigstore = |envelope: &Value| {
        let args = ["-e", SIGSTORE, &envelope.to_string(), key.strip_prefix("ed25519:").unwrap()];
        let mut node = world.command(which::which("node").unwrap(), &args);
        Done::of(node.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/clis")), b"").ok().stdout
    };
    let mut forged = envelope.clone();
    forged["payload"] = json!(STANDARD.encode(statement.to_string().replace("fail", "pass")));
    assert_eq!([sigstore(&envelope), sigstore(&forged)], ["true\n", "false\n"]);

    world.land_file("late", &["--override", "zebra reason"]);
    let overridden = world.statement("HEAD");
    assert_eq!(
        overridden["predicate"]["override"],
        json!({"reason": Hash::of("zebra reason"), "against": ["no-evidence"]})
    );
    assert_eq!(overridden["predicate"]["checks"], json!([{"name": "tests", "outcome": "never"}]));
    let all = json!([statement, overridden]).to_string();
    assert!(!all.contains("zebra") && !all.contains("grep") && !all.contains(world.dir.to_str().unwrap()), "{all}");
}

#[test]
fn a_waived_check_is_attested_as_such() {
    let world = World::new();
    world.policy("", "false");
    world.run(&[]).exits(1);
    world.sup(&["waive", "fix", "tests"]).ok();
    world.sup(&["verify", "fix"]).ok();
    world.sup(&["land", "fix"]).ok();
    world.sup(&["gate-check", "--range", "HEAD~..", "--signer", &world.key()]).ok().says("check tests waived");
}

#[test]
fn the_users_signature_covers_it_and_it_travels_through_a_strict_server() {
    for format in ["sha1", "sha256"] {
        let world = World::with_repo("repo", &[&format!("--object-format={format}")]);
        world.shell(&format!(
            r#"ssh-keygen -q -t ed25519 -N '' -f ~/id; echo "test@example.com $(cat ~/id.pub)" > ~/allowed
            git config gpg.format ssh; git config user.signingkey ~/id; git config commit.gpgsign true
            git config gpg.ssh.allowedSignersFile ~/allowed
            git init -q --bare -b main --object-format={format} ../server; git -C ../server config receive.fsckObjects true"#
        ));
        world.land_file("one", &[]);
        world.shell(
            "git verify-commit HEAD; git fsck --strict; git push -q ../server main
            git clone -q --no-local -c transfer.fsckObjects=true ../server ../clone; git -C ../clone checkout -q --detach
            mkdir ../clone/below",
        );
        let stripped = world.edited_commit("HEAD", |object| object.replacen(HEADER, "x", 1));
        Done::of(&mut world.command("git", &["verify-commit", &stripped]), b"").exits(1);

        let files = || world.shell("find ../server ../clone -printf '%p %s %T@\n'");
        let before = files();
        for root in ["../server", "../clone/below"] {
            assert_eq!(world.faults_with("HEAD~..HEAD", &["--root", root, "--signer", &world.key()]), ACCEPTED);
        }
        assert_eq!(files(), before);
    }
}

/// Made by scripts/make-attestation-fixture.sh.
#[test]
fn commits_in_the_first_format_still_verify() {
    let mut world = World::new();
    let bundle = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/attestations-1.bundle");
    world.git(&["clone", "-q", bundle.to_str().unwrap(), "../old"]);
    world.repo = world.dir.join("old");
    let signer = world.envelope("honest")["signatures"][0]["keyid"].clone();
    assert_eq!(world.faults_with("detected~..honest", &["--signer", signer.as_str().unwrap()]), ACCEPTED);
    assert_eq!(world.faults_with("policy..honest", &[]), ACCEPTED);
    for fault in ["unconfined", "other-policy", "overridden"] {
        assert_eq!(world.faults_with(&format!("{fault}~..{fault}"), &[]), [fault]);
    }
}
