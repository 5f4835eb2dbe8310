//! `gate-check --range`.

use super::*;

const CHECK: &str = "grep -qx good value";

#[test]
fn a_commit_holds_only_as_it_landed() {
    let world = World::new();
    world.git(&["tag", "start"]);
    world.land_file("one", &[]);
    world.land_file("two", &[]);
    let report = world.sup(&["gate-check", "--range", "main~..main", "--signer", &world.key(), "--json"]).ok().json();
    assert_eq!(report["tree"], world.git(&["rev-parse", "main^{tree}"]));
    assert_eq!(report["diff_sha256"], world.statement("main")["predicate"]["diffSha256"]);
    assert_eq!(world.faults("start..main"), ACCEPTED);

    for (script, expected) in [
        ("git commit --amend --no-edit --signoff", &ACCEPTED[..]),
        ("echo x > other; git commit -a --amend --no-edit", &["altered"]),
        ("chmod +x two; git commit -a --amend --no-edit", &["altered"]),
        ("git commit --amend -m Reworded", &["altered"]),
        ("git commit --amend --no-edit --trailer 'Supervisor-Review: security'", &["altered"]),
        ("git reset --hard start; git cherry-pick main", &["unattested"]),
        ("git rebase --onto start HEAD~", &["unattested"]),
        ("git reset --soft start; git commit -C main", &["altered"]),
        ("git commit --allow-empty -m 'By hand'", &["unattested"]),
    ] {
        world.shell(&format!("git checkout -q --detach main; {script}"));
        assert_eq!(world.faults("start..HEAD"), expected, "{script}");
    }

    let [start, parent] = ["start", "main~"].map(|name| world.git(&["rev-parse", name]));
    let [own, other] = ["main", "main~"].map(|name| world.envelope(name));
    let with_header = |header: String| {
        world.edited_commit("main", |object| {
            object.replace(object.lines().find_map(|line| line.strip_prefix(HEADER)).unwrap(), &header)
        })
    };
    let mut forged = own.clone();
    forged["payload"] = json!(STANDARD.encode(world.statement("main").to_string().replace("verifier", "security")));
    // The same diff, with its header and trailer, on another tree.
    world.shell("git checkout -q --detach start; git cherry-pick main");
    let trees = ["main^{tree}", "HEAD^{tree}"].map(|name| world.git(&["rev-parse", name]));
    for commit in [
        with_header(other.to_string()),
        with_header(forged.to_string()),
        with_header(format!("{own}\n{HEADER}{own}")),
        with_header("[".repeat(5000)),
        world.edited_commit("main", |object| object.replace(&parent, &start).replace(&trees[0], &trees[1])),
        world.edited_commit("main", |object| object.replace(&format!("parent {parent}\n"), "")),
    ] {
        assert_eq!(
            world.faults(&format!("start..{commit}")),
            ["altered"],
            "{}",
            world.git(&["cat-file", "-p", &commit])
        );
    }
    assert_eq!(world.faults(&format!("start..{}", with_header(own.to_string()))), ACCEPTED);
}

#[test]
fn trust_comes_from_the_start_of_the_range_and_the_command_line() {
    let (world, stranger) = (World::new(), World::new().key());
    let key = world.key();
    world.land_file("one", &[]);
    assert_eq!(world.faults_with("HEAD~..HEAD", &[]), ["no-signers", "untrusted-signer"]);
    assert_eq!(world.faults_with("HEAD~..HEAD", &["--signer", &stranger]), ["untrusted-signer"]);
    write(world.dir.join("keys"), format!("\u{feff}# The team\r\n\r\n{key} # Test\r\n"));
    assert_eq!(world.faults_with("HEAD~..HEAD", &["--signer", &stranger, "--signer", "../keys"]), ACCEPTED);

    world.policy(&format!("gate.signers = ['{key}']\ngate.allow_unattested = true"), CHECK);
    world.land_file("two", &[]);
    assert_eq!(world.faults_with("HEAD~..HEAD", &[]), ACCEPTED);
    assert_eq!(world.faults_with("HEAD~2..HEAD", &[]), ["no-signers", "unattested", "untrusted-signer"]);

    world.policy("gate.allow_unattested = true", CHECK);
    world.commit(&[]);
    assert_eq!(world.faults("HEAD~..HEAD"), ACCEPTED);
    assert_eq!(world.faults_with("HEAD~..HEAD", &[]), ["no-signers"]);

    world.policy("gate.signers = ['ed25519:00']", CHECK);
    world.sup(&["gate-check", "--range", "HEAD..HEAD"]).exits(2).says("supervisor.toml:1").says("`supervisor key`");
    world.policy("", CHECK);
    world.user_config(&format!("gate.signers = ['{key}']"));
    world.sup(&["change", "new", "three"]).exits(2).says("Move that to the project's");
}

#[test]
fn what_is_no_range_or_no_key_is_an_error_and_an_empty_range_is_refused() {
    let world = World::new();
    let key = world.key();
    let private = world.sup(&["key", "--json"]).ok().json()["path"].as_str().unwrap().to_owned();
    for (range, signer, said) in [
        ("HEAD", &key[..], "two dots"),
        ("HEAD...HEAD", &key, "two dots"),
        ("HEAD~..HEAD", &key, "`HEAD~` is no commit"),
        ("HEAD..HEAD^{tree}", &key, "is no commit"),
        (&format!("{:040}..HEAD", 0), &key, "is no commit"),
        ("HEAD..HEAD", "", "neither a key nor a file"),
        ("HEAD..HEAD", &key[..40], "not a public key"),
        ("HEAD..HEAD", &format!("ed25519:01{:062}", 0), "not a public key"),
        ("HEAD..HEAD", &private, "line 1 of"),
    ] {
        let printed = world.sup(&["gate-check", "--json", "--range", range, "--signer", signer]).exits(2);
        assert!(printed.says(said).json()["error"].is_object() && !printed.stderr.contains("PRIVATE"));
    }
    world.sup(&["gate-check", "fix", "--range", "HEAD..HEAD"]).exits(2).says("cannot be used with");
    world.sup(&["gate-check", "--signer", &key]).exits(2).says("--range");
    assert_eq!(world.faults("HEAD..HEAD"), ["empty-diff"]);
}

#[test]
fn weaker_landings_pass_only_where_the_project_allows_them() {
    let world = World::new();
    let verifier = script_agent("verifier", PASS);
    for (fault, user, options) in [
        ("overridden", "", &["--override", "No time"][..]),
        ("unconfined", "sandbox.kind = 'none'", &[]),
        ("other-policy", "gate.reviewers = []", &[]),
    ] {
        world.user_config(&format!("{user}\n{verifier}"));
        world.policy(&format!("gate.allow_{} = true", fault.replace('-', "_")), CHECK);
        world.land_file(fault, options);
        let allowed = world.sup(&["gate-check", "--range", "HEAD~..", "--signer", &world.key()]);
        allowed.ok().says(&format!("{fault} (allowed)"));
        // The commit before has allowed something else.
        assert!(world.faults("HEAD~2..HEAD").contains(&fault.to_owned()));
    }
}

#[test]
fn without_a_committed_file_the_policy_is_what_is_detected() {
    let world = World::new();
    world.commit_script(&format!("rm supervisor.toml; printf 'test:\\n\\t{CHECK}\\n' > Makefile"));
    world.land_file("detected", &[]);
    assert_eq!(world.faults("HEAD~..HEAD"), ACCEPTED);
    write(world.repo.join("supervisor.toml"), "checks = [{name = 'tests', run = 'true'}]");
    world.land_file("uncommitted", &[]);
    assert_eq!(world.faults("HEAD~..HEAD"), ["other-policy"]);
}

#[test]
fn a_run_that_tightens_the_policy_does_not_pass_its_later_commits_under_it() {
    let world = World::new();
    let builder = r#"case $SUPERVISOR_CHANGE in
        a) echo '# A remark.' >> supervisor.toml ;;
        b) printf '[[checks]]\nname = "lint"\nrun = "false"\n' >> supervisor.toml ;;
        c) touch c ;;
    esac"#;
    world.agents(builder, PASS);
    world.policy("gate.reviewers = []", "true");
    let plan = "changes = [{name = 'a', task = 'a', owns = ['supervisor.toml']},
        {name = 'b', task = 'b', owns = ['supervisor.toml'], after = ['a']}, {name = 'c', task = 'c', owns = ['c'], after = ['b']}]";
    write(world.dir.join("plan.toml"), plan);
    world.sup(&["run", "--plan", "../plan.toml"]).exits(3);
    world.sup(&["approve", "a"]).ok();
    world.sup(&["resume", "r1"]).exits(3);
    world.sup(&["approve", "b"]).ok();
    world.sup(&["resume", "r1"]).ok();
    world.sup(&["land", "r1"]).ok();
    assert_eq!(world.faults("HEAD~3..HEAD~"), ACCEPTED);
    world.sup(&["gate-check", "--range", "HEAD~3..", "--signer", &world.key()]).exits(1).says("parent's: checks.lint");
}

#[test]
fn a_merge_may_add_nothing_and_what_it_brings_is_checked() {
    let world = World::new();
    world.commit_script("seq 20 > long");
    for (name, script) in [("left", "sed -i 1d long"), ("right", "sed -i 20d long"), ("third", "echo 3 > other")] {
        world.shell_in(&world.new_change(name, &[]), &format!("{script}; echo good > value"));
        world.sup(&["verify", name]).ok();
        world.sup(&["land", name, "--branch", name]).ok();
    }
    world.shell("git checkout -qb clash main; echo 4 > other; git commit -qam 'By hand'");
    assert_eq!(world.faults("left..right"), ACCEPTED, "a branch that is behind its target");
    assert_eq!(world.faults("left..main"), ["empty-diff"]);
    for (script, expected) in [
        ("git merge right", &ACCEPTED[..]),
        ("git merge right third", &[]),
        ("git merge right; git checkout -q --detach right; git merge left; git merge HEAD@{2}", &[]),
        ("git merge --no-commit right; touch extra; git add .; git commit -m Merge", &["merge-adds-content"]),
        ("git merge -s ours right", &["merge-adds-content"]),
        ("git merge clash", &["unattested"]),
        ("git merge third; git merge -X ours clash", &["merge-adds-content", "unattested"]),
        ("git merge --allow-unrelated-histories $(git commit-tree -m Root $(git mktree </dev/null))", &["unattested"]),
    ] {
        world.shell(&format!("git checkout -q --detach left; {script}"));
        let objects = world.git(&["count-objects"]);
        assert_eq!(world.faults("main..HEAD"), expected, "{script}");
        assert_eq!(world.git(&["count-objects"]), objects);
    }
}

#[test]
fn replace_refs_grafts_dates_and_shallow_boundaries_hide_no_commit() {
    let world = World::new();
    world.shell("git tag start; GIT_COMMITTER_DATE='2001-01-01 00:00Z' git commit -q --allow-empty -m 'By hand'");
    world.land_file("one", &[]);
    assert_eq!(world.faults("start..main"), ["unattested"]);
    for (disguise, undo) in [
        ("git replace --graft main start", "git replace -d main"),
        ("echo $(git rev-parse main start) > .git/info/grafts", "rm .git/info/grafts"),
        ("git rev-parse main > .git/shallow", "rm .git/shallow"),
    ] {
        world.shell(disguise);
        assert_eq!(world.git(&["rev-list", "--count", "start..main"]), "1");
        assert_eq!(world.faults("start..main"), ["unattested"], "{disguise}");
        assert_eq!(world.faults("main~..main"), ACCEPTED, "{disguise}");
        world.shell(undo);
    }

    world.shell(
        "git clone -q --no-local --depth 1 . ../shallow; git -C ../shallow fetch -q --depth 1 origin tag start
        git config uploadpack.allowFilter true; git clone -q --no-local --filter=blob:none . ../partial",
    );
    let check = |root, range| world.sup(&["gate-check", "--root", root, "--range", range, "--signer", &world.key()]);
    for range in ["start..HEAD", "HEAD~..HEAD"] {
        check("../shallow", range).exits(2).says("git fetch --unshallow");
    }
    check("../partial", "HEAD~..HEAD").exits(2).says("without --filter");
    world.shell("git -C ../shallow fetch -q --depth 2 origin main");
    check("../shallow", "HEAD~..HEAD").ok();
}
