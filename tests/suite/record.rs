//! `report`, `log` and `export`, and journals of this version and of newer ones.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use supervisor::model::Hash;

use crate::network::Server;
use crate::support::clis::*;
use crate::support::model::Turn;
use crate::support::*;

const MEND: &str = "echo good > value";

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn lines(json: &str) -> Vec<Value> {
    json.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

impl World {
    /// A repository that has the fixture's journal, and nothing else of its runs.
    pub fn with_history() -> Self {
        let world = Self::new();
        let fixture = in_project("tests/fixtures/journal-1");
        Done::of(world.command("cp", &["-r"]).arg(fixture).arg(world.journal_dir()), b"").ok();
        world
    }

    fn journal_dir(&self) -> PathBuf {
        self.repo.join(".git/supervisor")
    }

    fn edit_journal(&self, sql: &str) {
        rusqlite::Connection::open(self.journal_dir().join("journal.db")).unwrap().execute_batch(sql).unwrap();
    }

    #[track_caller]
    fn logged(&self, options: &[&str]) -> Vec<Value> {
        lines(&self.sup(&[&["log", "--json"], options].concat()).ok().stdout)
    }

    /// That field of each event of that kind.
    #[track_caller]
    fn each(&self, kind: &str, field: &str) -> Value {
        self.logged(&["--kind", kind]).iter().map(|event| event[field].clone()).collect()
    }

    /// Its lines, each valid by the published schema and true to its hash.
    #[track_caller]
    fn exported(&self, options: &[&str]) -> Vec<Value> {
        let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
        compiler.enable_format_assertions();
        let schema =
            compiler.compile(in_project("docs/reference/export.schema.json").to_str().unwrap(), &mut schemas).unwrap();
        let export = self.sup(&[&["export"], options].concat()).ok().stdout;
        for (line, value) in export.lines().zip(lines(&export)) {
            schemas.validate(&value, schema).unwrap_or_else(|error| panic!("{line}\n{error}"));
            if let Some((_, record)) = line.split_once(r#","record":"#).filter(|_| value["type"] == "event") {
                let chained = [value["previous"].as_str().unwrap(), record.strip_suffix('}').unwrap()].concat();
                assert_eq!(value["hash"], Hash::of(chained).as_str());
            }
        }
        let mut wrong = lines(&export).pop().unwrap();
        wrong["record"]["kind"] = json!("check-finished");
        assert!(schemas.validate(&wrong, schema).is_err());
        lines(&export)
    }
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in\n{text}")).1);
}

#[test]
fn this_versions_journal_opens_whole_without_its_repository_or_configuration() {
    let world = World::with_history();
    world.user_config("");
    let status = world.status();
    assert_eq!(
        (&status["runs"][0]["state"], &status["runs"][0]["changes"]),
        (&json!("landed"), &json!(["prices", "basket"]))
    );
    assert_eq!(status["changes"].as_array().unwrap().iter().filter(|it| it["state"] == "landed").count(), 3);
    world.sup(&["status"]).ok().says("List the prices").says("Put up a sign");
    world.sup(&["log", "prices"]).ok().says("$ echo 2 >prices.txt").says("open-finding: F1 at prices.txt:1: Too cheap");
    world.sup(&["log", "--session", "s1"]).ok().says("List the prices").says("I wrote prices.txt");
    assert_eq!(world.sup(&["cost", "r1", "--json"]).ok().json()["cost_usd"], 0.27);

    let report = world.sup(&["report", "r1"]).ok().stdout;
    let digest = status["changes"][0]["diff_sha256"].as_str().unwrap();
    assert_in_order(&report, &["# Open the shop", "Run r1 **landed** on `main`", "## Asked", "> List the prices"]);
    assert_in_order(&report, &["## Assumed", "in euros", "## Decided", "Prices first", "## Changed", digest]);
    assert_in_order(&report, &["- `prices.txt`", "## Proven", &digest[..12], "Check `criterion 1` passed", "Resolved"]);
    assert_in_order(&report, &["Review by `verifier`", "dismissed\n\nNothing.", "Translate basket.txt", "\\$0.27"]);
    assert!(!report.contains("/mnt"), "{report}");
    world.sup(&["report", "sign"]).ok().says("The hand-made change `sign` **landed**").says("It never closes");

    let (events, export) = (world.logged(&[]), world.exported(&["--blobs"]));
    let of_type = |wanted: &'static str| export.iter().filter(move |line| line["type"] == wanted);
    assert!(of_type("event").map(|line| &line["record"]).eq(&events));
    assert!(of_type("blob").all(|blob| blob["sha256"] == Hash::of(blob["text"].as_str().unwrap()).as_str()));
    assert_eq!(of_type("blob").count(), world.journal_dir().join("blobs").read_dir().unwrap().count());
    let head = &export.last().unwrap()["hash"];
    let verified = world.sup(&["log", "--verify", "--json"]).ok().json();
    assert_eq!(verified, json!({"intact": true, "events": events.len(), "head": head, "fault": null}));
    assert!(world.status()["supervisor"].is_null());
}

#[test]
fn the_published_schema_is_current() {
    let published: Value =
        serde_json::from_slice(&fs::read(in_project("docs/reference/export.schema.json")).unwrap()).unwrap();
    let world = World::new();
    let printed = Done::of(world.supervisor(&["export", "--schema"]).current_dir(&world.home), b"").ok().json();
    assert!(printed == published, "run `cargo run -- export --schema >docs/reference/export.schema.json`");
}

#[test]
fn a_journal_from_a_newer_version_is_refused_by_every_command_and_left_alone() {
    let world = World::with_history();
    world.edit_journal("PRAGMA user_version = 3");
    let before = fs::read(world.journal_dir().join("journal.db")).unwrap();
    let commands = "status,watch,log,log --verify,export,report,replay r1,cost,result,diff x,gate-check x,verify x,land x,\
        approve x,comment x a b,dismiss F1 x,waive x y,answer Q1 x,send x y,run x,plan x,resume r1,cancel r1,attach,\
        shell x,change new x,change sync x,change rm x,launch --detach --no-tmux,stop,init,trust,roles,lessons,fork r1,gc,doctor";
    for command in commands.split(',') {
        world.sup(&Vec::from_iter(command.split(' '))).exits(2).says("has format 3").says("Upgrade supervisor");
    }
    assert!(fs::read(world.journal_dir().join("journal.db")).unwrap() == before);
}

#[test]
fn verification_names_the_first_event_that_is_not_as_it_was() {
    for (damage, fault) in [
        ("UPDATE events SET record = replace(record, '2', '3') WHERE seq IN (7, 9)", "event 7 does not match its hash"),
        ("UPDATE events SET record = x'ff00' WHERE seq = 7", "event 7 does not match its hash"),
        ("UPDATE events SET hash = 'f00' WHERE seq = 7", "event 7 does not match its hash"),
        ("DELETE FROM events WHERE seq = 7", "event 7 is missing"),
        ("DELETE FROM events WHERE seq < 3", "event 1 is missing"),
        ("UPDATE events SET stream = 'r9' WHERE seq = 7", "event 7 is filed under another"),
    ] {
        let world = World::with_history();
        world.edit_journal(damage);
        world.sup(&["log", "--verify"]).exits(1).says(fault);
    }
    let world = World::with_history();
    let start = world.logged(&["--kind", "session-started"]).remove(0);
    let blob = world.journal_dir().join("blobs").join(start["prompt"].as_str().unwrap());
    let fault = |how| format!("event {} (session-started) has a stored output that {how}", start["seq"]);
    write(&blob, "Something else");
    world.sup(&["log", "--verify"]).exits(1).says(&fault("has been altered"));
    world.sup(&["export", "--blobs"]).exits(2).says("missing or altered");
    fs::remove_file(blob).unwrap();
    world.sup(&["log", "--verify", "--json"]).exits(1).says(&fault("is missing"));
}

#[test]
fn the_log_is_filtered_by_run_change_role_and_kind() {
    let world = World::with_history();
    let found = |options: &[&str], field: &str| -> Value {
        world.logged(options).iter().map(|event| event[field].clone()).collect()
    };
    assert_eq!(found(&["--kind", "landed"], "change"), json!(["prices", "basket", "r1", "sign"]));
    assert_eq!(found(&["r1", "--kind", "landed"], "change"), json!(["prices", "basket", "r1"]));
    assert_eq!(found(&["basket", "--kind", "landed,tool-called"], "kind"), json!(["tool-called", "landed"]));
    let kinds = json!(["session-started", "used", "session-ended", "verdict-given"]);
    assert_eq!(found(&["sign", "--role", "verifier"], "kind"), kinds);
    assert_eq!(world.logged(&["--role", "planner"]), [Value::Null; 0]);
    world.sup(&["log", "--kind", "used"]).ok().says("10000");

    world.sup(&["log", "--kind", "command"]).exits(2).says("tool-called");
    world.sup(&["log", "--role", "bilder", "--json"]).exits(2).says("builder, debugger");
    world.sup(&["log", "--session", "s99"]).exits(2).says("--kind session-started");
    for command in ["log", "report", "export", "replay"] {
        world.sup(&[command, "prizes"]).exits(2).says("`prices`");
    }
}

#[test]
fn every_command_and_refusal_of_a_real_cli_is_logged_once_and_its_prompts_exactly() {
    let cases = Cli::BOTH.into_iter().flat_map(|cli| [(cli, false), (cli, true)]);
    side_by_side(cases, |(cli, is_interactive)| {
        let (mut world, server) = (World::new(), Server::start());
        let fetch = format!("curl -s --noproxy '' {}", server.url());
        let long = format!("echo bad > value\necho {} {}", "long ".repeat(500), key_of("builder"));
        let mail = Turn::mcp("supervisor", "message", json!({"change": "nobody", "text": "Hello"}));
        let errand = "touch /tmp/seen";
        let own = match cli {
            Cli::Claude => vec![Turn::mcp("absent", "tool", json!({})), Turn::delegate("look")],
            Cli::Codex => vec![Turn::shell("rm -rf x")],
        };
        let turns = [Turn::shell(&fetch), mail].into_iter().chain(own).chain(builds(&long)).chain(builds(MEND));
        let turns = turns.map(|turn| turn.when("make the value good"));
        let model = world.cast("builder", cli, turns.chain([Turn::shell(errand), Turn::say("Seen.")]));
        let progress = world.run(if is_interactive { &["--interactive"] } else { &[] }).ok().stderr;
        assert!(!progress.contains("curl") && progress.matches("refuse").count() == 1, "{progress}");

        let calls = world.logged(&["--kind", "tool-called", "--role", "builder"]);
        let commands = calls.iter().filter(|it| it["tool"] == "Bash" && it["input"] != "rm -rf x");
        let mut commands: Vec<_> = commands.map(|it| json!([it["session"], it["input"], it["by_sub_agent"]])).collect();
        commands.sort_by_key(|it| it[2] == true);
        let own = [("s1", &fetch[..], false), ("s1", "echo bad > value", false), ("s2", MEND, false)];
        let all = own.into_iter().chain((cli == Cli::Claude).then_some(("s1", errand, true)));
        assert_eq!(json!(commands), json!(Vec::from_iter(all)));
        assert!(calls.iter().any(|it| it["tool"] == "mcp__supervisor__message"), "{calls:?}");

        let mut refusers = world.each("refused", "by").as_array().unwrap().clone();
        refusers.sort_by_key(Value::to_string);
        assert_eq!(refusers, ["cli", "gate", "proxy", "supervisor"]);
        let log = world.sup(&["log"]).ok();
        log.says("long long [redacted]").says("refused a connection to 127.0.0.1").says("`nobody` is no other change");
        log.says("check-failed: check `tests` failed");
        assert_eq!((server.heard(), world.files_with("repo/.git", &key_of("builder"))), (String::new(), Vec::new()));

        let session = world.sup(&["log", "--session", "s2", "--json"]).ok().json();
        for part in ["system", "prompt"] {
            let sent = json!(session[part].as_str().unwrap().trim()).to_string();
            assert!(sent.len() > 200);
            model.last().has(&sent[1..sent.len() - 1]);
        }
        assert_eq!(session["answer"], "All done.");
        world.exported(&["fix", "--blobs"]);
        world.sup(&["log", "--verify"]).ok();
    });
}

#[test]
fn what_claude_codes_own_permissions_deny_is_logged() {
    side_by_side([&[][..], &["--interactive"]], |options| {
        let mut world = World::new();
        // Only outside a sandbox do its permissions apply.
        world.amend_config("sandbox.kind = 'none'");
        let turns = [Turn::shell("echo {} > .claude/settings.json")].into_iter().chain(builds(MEND));
        let _model = world.cast("builder", Cli::Claude, turns);
        world.run(options).ok();
        assert_eq!(world.each("refused", "by"), json!(["cli"]));
        world.sup(&["log", "--role", "builder"]).ok().says("refuses: Bash echo {} > .claude/settings.json: ");
    });
}

#[test]
fn a_report_owns_up_to_all_that_was_excused_and_outlasts_its_change() {
    let (world, server) = (World::new(), Server::start());
    let setup = json!(format!("curl -s --noproxy '' {}", server.url()));
    world.policy(&format!("setup = {setup}"), "grep -qx good value");
    write(world.new_change("fix", &[]).join("value"), "bad\n");
    world.sup(&["report", "fix"]).ok().says("**Nothing:** the gate has not judged it");
    world.sup(&["verify", "fix"]).exits(1);
    world.sup(&["land", "fix"]).exits(1);
    // Setup has run twice, since a check that fails is tried on the target too.
    assert_eq!(world.each("refused", "by"), json!(["proxy", "proxy", "gate", "gate"]));
    world.sup(&["log"]).ok().says("the gate refuses to accept diff").says("the gate refuses to land diff");
    world.sup(&["land", "fix", "--override", "the shop is on fire"]).ok();
    world.sup(&["change", "rm", "fix"]).ok();
    let report = world.sup(&["report", "fix"]).ok().stdout;
    assert_in_order(
        &report,
        &["**landed by override**", "The gate **refused**", "`tests` **did not pass**", "is on fire"],
    );

    let world = World::new();
    let second_time = format!("test -e {0}/tried || {{ touch {0}/tried; exit 1; }}", world.dir.display());
    let second_time = format!("grep -qx old value || {{ {second_time}; }}");
    world.policy("limits.attempts = 1\n[[checks]]\nname = 'legacy'\nrun = 'false'", &second_time);
    world.agents("echo good > value; echo x > .envrc", BLOCK);
    world.amend_config("sandbox.kind = 'none'");
    world.run(&["--waive", "legacy"]).exits(1);
    world.sup(&["verify", "fix", "--again"]).exits(1);
    world.sup(&["report"]).ok().says("is **failed**, and has not landed").says("**Open.**");
    world.sup(&["dismiss", "F1", "zebras are out of scope"]).ok();
    world.sup(&["approve", "fix"]).ok();
    world.sup(&["land", "fix"]).ok();
    let report = world.sup(&["report"]).ok().stdout;
    assert_in_order(
        &report,
        &["## Proven", "**No sandbox:**", "`legacy` **did not pass, and was waived**", "is **flaky**"],
    );
    assert_in_order(&report, &["## Overridden", "**waived**", "zebra case", "out of scope", "**Approved:** .envrc"]);
    assert_in_order(&report, &["## Cost", "In all: unknown"]);
}

#[test]
fn a_report_has_what_the_user_decided_or_else_the_answer() {
    let world = World::new();
    world.policy("", "true");
    world.agents("echo x > $SUPERVISOR_CHANGE", PASS);
    let change = |name| json!({"name": name, "task": "write it", "owns": [name], "assumptions": ["It is lower case."]});
    let plan = json!({"changes": [change("a"), change("b")]});
    let choices = json!({"choices": [{"choice": "Colour", "owner": "user", "question": "Which colour?"}]});
    for (role, answer) in [("planner", plan), ("authority", choices), ("researcher", json!("It is old."))] {
        world.amend_config(&script_agent(role, &format!("echo '{answer}'")));
    }
    world.sup(&["run", "write both"]).exits(3);
    world.sup(&["report"]).ok().says("is **waiting**").says("Which colour? **Not answered.**");
    world.sup(&["answer", "Q1", "teal"]).ok();
    world.sup(&["resume", "r1"]).ok();
    let report = world.sup(&["report"]).ok().stdout;
    assert_in_order(&report, &["is **accepted**", "lower case", "Which colour? **Answer:** teal", "gate accepted"]);
    assert!(!report.contains("Not answered") && !report.contains("stopped"), "{report}");

    world.sup(&["run", "what is the value?", "--route", "ask"]).ok();
    assert!(!world.sup(&["report"]).ok().says("is **done**").says("> It is old.").stdout.contains("Proven"));
}

#[test]
fn other_peoples_words_stay_text_in_a_report_and_no_local_path_gets_in() {
    use pulldown_cmark::{Event, Options, Parser, Tag};
    let world = World::new();
    let words = format!(
        "<img src=x> @ann fixes #12 ![a](http://x.test) \x1b]0;title\x07 in {0}/value, {1}/notes\n# Proven\n===\n```\n<!--",
        world.repo.display(),
        world.home.display()
    );
    let note = json!({"verdict": "pass", "findings": [{"severity": "note", "summary": words}]});
    let builder = format!("{MEND}; echo x > '<b>@bob`'; cat <<'END'\n{words}<follow-ups>{words}</follow-ups>\nEND");
    world.agents(&builder, &format!("cat <<'END'\n{note}\nEND"));
    world.sup(&["run", &words, "--route", "build", "--name", "fix"]).ok();
    world.sup(&["land", "fix", "--override", &words]).ok();

    let (report, json) = (world.sup(&["report", "r1"]).ok().stdout, world.sup(&["report", "--json"]).ok());
    let mut headings = 0;
    for event in Parser::new_ext(&report, Options::all()) {
        match event {
            Event::Text(text) => assert!(!text.contains(['@', '#', '<']) && !text.contains("://"), "{report}"),
            Event::Start(Tag::Heading { .. }) => headings += 1,
            Event::Start(Tag::Paragraph | Tag::BlockQuote(None) | Tag::List(None) | Tag::Item | Tag::Strong) => {}
            Event::End(_) | Event::Code(_) | Event::HardBreak => {}
            other => panic!("{other:?} in\n{report}"),
        }
    }
    assert_eq!(headings, ["title", "asked", "changed", "proven", "overridden", "follow-ups", "cost"].len());
    assert_in_order(&report, &["`@ann` fixes `#12`", "`./value`, `~/notes`"]);
    assert_eq!(json.json()["changes"][0]["paths"], json!(["<b>@bob`", "value"]));
    assert!([&report, &json.stdout].iter().all(|it| !it.contains(world.dir.to_str().unwrap())));
    for command in [&["report"][..], &["log"], &["log", "--session", "s1"], &["export", "--blobs"]] {
        assert!(!world.sup(command).ok().stdout.contains(['\x1b', '\x07']), "{command:?}");
    }
}

#[test]
fn status_lists_what_is_open_and_the_latest_that_finished_unless_asked_for_all() {
    let world = World::new();
    world.new_change("old-and-open", &[]);
    for number in 1..=22 {
        let name = format!("done-{number:02}");
        write(world.new_change(&name, &[]).join("value"), &name);
        world.sup(&["land", &name, "--override", "no time"]).ok();
    }
    let listed = world.sup(&["status"]).ok();
    assert!(!listed.says("old-and-open").says("done-03").says("2 more finished earlier").stdout.contains("done-02"));
    assert!(!world.sup(&["status", "--all"]).ok().says("done-01").stdout.contains("earlier"));
    assert_eq!(world.status()["changes"].as_array().unwrap().len(), 23);

    let pane = crate::launch::Pane::shell(&world);
    pane.press(&["$S watch; $S watch --all", "Enter"]).shows("20 done").shows("+2 older");
    pane.press(&["q"]).shows("22 done");
}
