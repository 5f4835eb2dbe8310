//! Seeded properties: the gate against an oracle, and snapshots against git.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use supervisor::gate;
use supervisor::model::*;

use crate::support::{World, write};

fn seeded(cases: u32) -> TestRunner {
    let rng_seed = RngSeed::Fixed(1);
    TestRunner::new(Config { cases, rng_seed, failure_persistence: None, max_shrink_time: 20_000, ..Config::default() })
}

/// What each version of the work touches. The change owns `src` and `ci`, and `ci` is always protected.
const VERSIONS: [&[&str]; 5] = [&[], &["src/a"], &["src/a", "src/b"], &["ci/run", "src/a"], &["docs/a"]];

#[derive(Clone, Debug)]
enum Step {
    Edit(usize),
    /// The target's tip, elsewhere and under the change's own files.
    Target(u8, u8),
    Obstacle(Option<Code>),
    Checks(Option<Vec<u8>>),
    /// Flips one of the setup, the command, the timeout, `may_modify` and the sandbox.
    Redefine(usize),
    Reviewers(Vec<u8>),
    ProtectAll(bool),
    Message,
    Check(u8, bool),
    Review {
        role: u8,
        raises: Option<Severity>,
        resolves: bool,
    },
    Dismiss(usize),
    Approve,
    /// Every check and review that is wanted passes.
    Verify,
}

fn step() -> impl Strategy<Value = Step> {
    let some = || proptest::sample::subsequence(vec![0, 1], 0..=2);
    let severity = select(vec![None, Some(Severity::Note), Some(Severity::Blocking)]);
    let obstacle = select(vec![Code::Conflict, Code::UnsupportedFile, Code::TooLarge]);
    prop_oneof![
        4 => (0..VERSIONS.len()).prop_map(Step::Edit),
        2 => (0..2u8, 0..2u8).prop_map(|(elsewhere, under)| Step::Target(elsewhere, under)),
        1 => proptest::option::weighted(0.3, obstacle).prop_map(Step::Obstacle),
        1 => proptest::option::weighted(0.8, some()).prop_map(Step::Checks),
        2 => (0..5usize).prop_map(Step::Redefine),
        1 => some().prop_map(Step::Reviewers),
        1 => any::<bool>().prop_map(Step::ProtectAll),
        1 => Just(Step::Message),
        3 => (0..2u8, any::<bool>()).prop_map(|(name, passes)| Step::Check(name, passes)),
        3 => (0..2u8, severity, any::<bool>()).prop_map(|(role, raises, resolves)| Step::Review { role, raises, resolves }),
        1 => (0..4usize).prop_map(Step::Dismiss),
        2 => Just(Step::Approve),
        4 => Just(Step::Verify),
    ]
}

/// A version of the work, and what the target has under its files.
type ExactDiff = (usize, u8);

/// The rules of the gate over plain numbers. It shares no code with the gate.
#[derive(Default)]
struct Oracle {
    diff: ExactDiff,
    elsewhere: u8,
    obstacle: Option<Code>,
    checks: Option<Vec<u8>>,
    definition: [bool; 5],
    reviewers: Vec<u8>,
    protects_all: bool,
    task: usize,

    passed: HashMap<(u8, ExactDiff, u8, [bool; 5]), bool>,
    reviewed: HashSet<(u8, ExactDiff, usize)>,
    /// Who raised each blocking finding, and on what.
    findings: Vec<(u8, ExactDiff)>,
    resolved: HashSet<(usize, u8, ExactDiff)>,
    dismissed: HashSet<usize>,
    approved: HashSet<(ExactDiff, bool, &'static str)>,
}

impl Oracle {
    /// Each path that needs approval, and whether that is for being protected.
    fn doubts(&self) -> Vec<(ExactDiff, bool, &'static str)> {
        let paths = VERSIONS[self.diff.0].iter();
        let protected = paths.clone().filter(|path| self.protects_all || path.starts_with("ci"));
        let outside = paths.filter(|path| path.starts_with("docs"));
        protected.map(|path| (self.diff, true, *path)).chain(outside.map(|path| (self.diff, false, *path))).collect()
    }

    fn accepts(&self) -> bool {
        let has_passed =
            |name: &u8| self.passed.get(&(*name, self.diff, self.elsewhere, self.definition)) == Some(&true);
        let is_closed = |(id, (role, raised_on)): (usize, &(u8, ExactDiff))| {
            self.dismissed.contains(&id) || (*raised_on != self.diff && self.resolved.contains(&(id, *role, self.diff)))
        };
        self.diff.0 != 0
            && self.obstacle.is_none()
            && self.checks.as_ref().is_some_and(|checks| checks.iter().all(has_passed))
            && self.reviewers.iter().all(|role| self.reviewed.contains(&(*role, self.diff, self.task)))
            && self.findings.iter().enumerate().all(is_closed)
            && self.doubts().iter().all(|doubt| self.approved.contains(doubt))
    }
}

/// One history, told both to the oracle and, as events, to the gate.
struct History {
    oracle: Oracle,
    change: Change,
}

fn globs(patterns: &[&str]) -> Globs {
    Globs::new(patterns.iter().map(ToString::to_string).collect(), false).unwrap()
}

impl History {
    fn new() -> Self {
        let spec = ChangeSpec {
            task: "task".to_owned(),
            owns: globs(&["src", "ci"]),
            ..ChangeSpec::new(ChangeName::new("fix"), "main".to_owned(), CommitId::new("base"))
        };
        let oracle = Oracle { diff: (1, 0), checks: Some(vec![0]), reviewers: vec![0], ..Oracle::default() };
        Self { oracle, change: Change::new(spec, jiff::Timestamp::UNIX_EPOCH) }
    }

    fn check(&self, name: u8) -> Check {
        let [_, run, timeout, may_modify, _] = self.oracle.definition;
        Check {
            name: name.to_string(),
            run: run.to_string(),
            timeout: Duration::from_secs(1 + u64::from(timeout)),
            may_modify: globs(if may_modify { &["lock"] } else { &[] }),
            ..Check::default()
        }
    }

    fn policy(&self) -> Policy {
        let Oracle { checks, definition: [setup, .., unconfined], reviewers, protects_all, .. } = &self.oracle;
        Policy {
            setup: Some(setup.to_string()),
            checks: checks.as_ref().map(|names| names.iter().map(|name| self.check(*name)).collect()),
            reviewers: reviewers.iter().map(RoleName::new).collect(),
            protected: globs(if *protects_all { &["**"] } else { &["ci"] }),
            sandbox: if *unconfined { SandboxKind::None } else { SandboxKind::Bubblewrap },
            ..Policy::default()
        }
    }

    fn diff(&self) -> Diff {
        let Oracle { diff, elsewhere, .. } = self.oracle;
        let paths = VERSIONS[diff.0].iter().map(ToString::to_string).collect();
        Diff { tree: TreeId::new(format!("{diff:?} {elsewhere}")), digest: Digest::new(format!("{diff:?}")), paths }
    }

    fn judge(&self) -> gate::GateDecision {
        let obstacle = self.oracle.obstacle;
        let candidate = Candidate {
            diff: Some(self.diff()).filter(|_| obstacle != Some(Code::Conflict)),
            paths: self.diff().paths,
            obstacles: Vec::from_iter(obstacle.map(|code| Reason::at(code, "src/a", "is in the way"))),
            ..Candidate::without_files(CommitId::new("onto"), TreeId::new("snapshot"))
        };
        gate::judge(&self.change, &candidate, &self.policy())
    }

    fn take(&mut self, step: Step) {
        let (Diff { tree, digest, .. }, policy) = (self.diff(), self.policy());
        let oracle = &mut self.oracle;
        match step {
            Step::Edit(version) => oracle.diff.0 = version,
            Step::Target(elsewhere, under) => (oracle.elsewhere, oracle.diff.1) = (elsewhere, under),
            Step::Obstacle(code) => oracle.obstacle = code,
            Step::Checks(names) => oracle.checks = names,
            Step::Redefine(part) => oracle.definition[part] ^= true,
            Step::Reviewers(roles) => oracle.reviewers = roles,
            Step::ProtectAll(all) => oracle.protects_all = all,
            Step::Message => {
                oracle.task += 1;
                self.change.apply(&Event::MessageSent { text: "more".to_owned() });
            }
            Step::Check(name, passes) => {
                oracle.passed.insert((name, oracle.diff, oracle.elsewhere, oracle.definition), passes);
                self.change.apply(&Event::CheckFinished(CheckResult {
                    tests: None,
                    comparison: None,
                    placement: Placement::default(),
                    name: name.to_string(),
                    digest,
                    tree,
                    definition: policy.definition(&self.check(name)),
                    sandbox: policy.sandbox,
                    outcome: if passes { CheckOutcome::Passed } else { CheckOutcome::Failed("failed".to_owned()) },
                    log: Hash::of(""),
                    millis: 0,
                    environment: None,
                    fails_on_target: false,
                    passes_without_change: false,
                    refs: None,
                }));
            }
            Step::Review { role, raises, resolves } => {
                // It claims to resolve every finding, also those that are not its to resolve.
                let known = 0..oracle.findings.len();
                let resolved = known.clone().filter(|_| resolves);
                oracle.reviewed.insert((role, oracle.diff, oracle.task));
                oracle.resolved.extend(resolved.clone().map(|id| (id, role, oracle.diff)));
                oracle.findings.extend((raises == Some(Severity::Blocking)).then_some((role, oracle.diff)));
                let finding = raises.map(|severity| Finding {
                    id: if severity == Severity::Note { FindingId::new("note") } else { FindingId::new(known.end) },
                    role: Some(RoleName::new(role)),
                    digest: digest.clone(),
                    objection: Objection { severity, summary: "wrong".to_owned(), path: None, line: None },
                });
                self.change.apply(&Event::VerdictGiven(Verdict {
                    disputed: Vec::new(),
                    accepts_changed_tests: None,
                    role: RoleName::new(role),
                    digest,
                    task: self.change.task_hash(),
                    session: SessionId::new("s1"),
                    sandbox: policy.sandbox,
                    findings: Vec::from_iter(finding),
                    considered: known.map(FindingId::new).collect(),
                    resolved: resolved.map(FindingId::new).collect(),
                }));
            }
            Step::Dismiss(id) => {
                oracle.dismissed.insert(id);
                self.change.apply(&Event::FindingDismissed { finding: FindingId::new(id), reason: "no".to_owned() });
            }
            Step::Approve if oracle.obstacle == Some(Code::Conflict) => {}
            Step::Approve => {
                oracle.approved.extend(oracle.doubts());
                let reasons = self.judge().reasons.into_iter().filter(|reason| reason.approvable);
                let covers = reasons.map(|reason| (reason.code, reason.path.unwrap())).collect();
                self.change.apply(&Event::Approved(Approval { digest, covers }));
            }
            Step::Verify => {
                let checks = oracle.checks.clone().into_iter().flatten().map(|name| Step::Check(name, true));
                let review = |role| Step::Review { role, raises: None, resolves: true };
                checks.chain(oracle.reviewers.clone().into_iter().map(review)).for_each(|step| self.take(step));
            }
        }
    }
}

#[test]
fn the_gate_accepts_exactly_the_candidates_that_have_passing_evidence() {
    let answers = std::cell::RefCell::new([0, 0]);
    let outcome = seeded(400).run(&vec(step(), 1..40), |steps| {
        let mut history = History::new();
        for step in steps {
            history.take(step);
            let judgement = history.judge();
            prop_assert_eq!(judgement.accepted, history.oracle.accepts(), "{:?}", judgement);
            prop_assert_eq!(judgement.accepted, judgement.reasons.is_empty());
            answers.borrow_mut()[usize::from(judgement.accepted)] += 1;
        }
        Ok(())
    });
    outcome.unwrap();
    assert!(answers.borrow().iter().all(|&count| count > 500), "too one-sided to prove much: {answers:?}");
}

const ATTRIBUTES: &str = "*.txt text\n*.crlf eol=crlf\n*.auto text=auto\n*.id ident\n*.bin binary\n";

const DIRS: [&[u8]; 7] = [b"", b"", b"a/", b"a/a/", b"a b/", b"build/", b"\xff/"];

#[rustfmt::skip]
const NAMES: [&[u8]; 19] = [
    b"a", b"a", b"a b", b"a.txt", b"A.txt", b"a.crlf", b"a.auto", b"a.id", b"a.bin", b"a.log", b"build", b"\xff",
    b"line\nbreak", b" edge ", b"-n", b":!x", b"[a]*", b"\"q\\", "é".as_bytes(),
];

const RULES: [&str; 7] = ["*.log\n", "!a.log\n", "build/\n", "!build/\n", "/a\n", "*\n!*/\n!*.txt\n", "a/*\n!a/a\n"];

#[derive(Clone, Debug)]
enum Edit {
    Write(Vec<u8>),
    Append(Vec<u8>),
    Link(&'static str),
    FlipMode,
    Remove,
    /// Writes the `.gitignore` beside the path.
    Ignore(&'static str),
}

fn edits() -> impl Strategy<Value = Vec<(String, Edit)>> {
    let pieces = [&b"line\n"[..], b"other\n", b"dos\r\n", b"\r", b"$Id$", b"\n", b"-- a\n", b"\\ No", b"\xe9", b"\0"];
    let text = vec(select(pieces.to_vec()), 0..8).prop_map(|pieces| pieces.concat());
    let binary = vec(any::<u8>(), 0..200).prop_map(|bytes| [&[0][..], &bytes].concat());
    let edit = prop_oneof![
        5 => text.clone().prop_map(Edit::Write),
        1 => binary.prop_map(Edit::Write),
        1 => Just(Edit::Write(Vec::new())),
        2 => text.prop_map(Edit::Append),
        2 => select(vec!["a", "..", "/etc", "missing"]).prop_map(Edit::Link),
        2 => Just(Edit::FlipMode),
        3 => Just(Edit::Remove),
        1 => select(RULES.to_vec()).prop_map(Edit::Ignore),
    ];
    // One character for each byte, so that a failing case is readable.
    let path = (select(DIRS.to_vec()), select(NAMES.to_vec()))
        .prop_map(|(dir, name)| dir.iter().chain(name).map(|&byte| char::from(byte)).collect());
    vec((path, edit), 0..50)
}

/// Whatever is in the way of an edit goes, which is what swaps files, links and directories.
fn apply(root: &Path, edits: &[(String, Edit)]) {
    for (path, edit) in edits {
        let path = root.join(OsStr::from_bytes(&path.chars().map(|c| c as u8).collect::<Vec<_>>()));
        let parents: Vec<_> = path.ancestors().skip(1).take_while(|dir| *dir != root).collect();
        for dir in parents.into_iter().rev() {
            let _ = (fs::remove_file(dir), fs::create_dir(dir));
        }
        let file = path.symlink_metadata().ok().filter(|it| it.is_file());
        let clear = || _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
        match (edit, file) {
            (Edit::Write(content), Some(_)) => write(&path, content),
            (Edit::Append(more), Some(_)) => write(&path, [&fs::read(&path).unwrap()[..], more].concat()),
            (Edit::Write(content) | Edit::Append(content), None) => {
                clear();
                write(&path, content);
            }
            (Edit::Link(target), _) => {
                clear();
                symlink(target, &path).unwrap();
            }
            (Edit::FlipMode, Some(file)) => {
                fs::set_permissions(&path, PermissionsExt::from_mode(file.permissions().mode() ^ 0o111)).unwrap();
            }
            (Edit::FlipMode, None) => {}
            (Edit::Remove, _) => clear(),
            (Edit::Ignore(rules), _) => write(path.with_file_name(".gitignore"), rules),
        }
    }
}

#[test]
fn snapshots_digests_and_patches_agree_with_git() {
    let outcome = seeded(10).run(&(edits(), vec(edits(), 1..4)), |(base, rounds)| {
        let world = World::new();
        world.commit(&[("a.auto", "stored\r\nunconverted\r\n")]);
        world.commit(&[(".gitattributes", ATTRIBUTES)]);
        apply(&world.repo, &base);
        // A second conversion can differ from the first, and git would call that an edit.
        world.commit_script("git add -A; for again in 1 2 3; do git checkout-index -af; git add -A; done");
        let worktree = world.new_change("fix", &[]);
        for edits in rounds {
            apply(&worktree, &edits);
            world.assert_agrees_with_git(&worktree);
        }
        Ok(())
    });
    outcome.unwrap();
}
