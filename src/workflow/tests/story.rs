//! A change that is taken through the workflow with no engine: each step leads to the events that a script says.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use crate::model::*;
use crate::workflow::{self, EvidenceStep, Goal, Hold, Repeat, Step, Verification};

/// How the next session or check goes. Past the end of a script, all go well.
#[derive(Clone, Copy, Debug)]
pub enum Act {
    Well,
    /// A check fails, or a reviewer blocks.
    Badly,
    Ends(How),
    /// A builder changes nothing.
    Idly,
    /// A builder also writes this path.
    Writes(&'static str),
    DoesNotStart,
    /// A check passes with three tests, as on the target, but for what this makes of its result.
    Counted(fn(&mut TestCounts, &mut TestComparison)),
    /// It has not ended yet, when this happens.
    Meanwhile(fn(&mut Story)),
}

pub struct Story {
    pub run: Run,
    pub change: Change,
    pub candidate: Candidate,
    pub policy: Policy,
    /// What its reviewers say to changed tests.
    pub accepts_changed_tests: Option<bool>,
    /// Whether its `verify` makes them.
    pub with_reviews: bool,
    edits: u32,
}

pub fn globs(pattern: &str) -> Globs {
    Globs::try_from(vec![pattern.to_owned()]).unwrap()
}

fn role(name: &str, kind: &str) -> serde_json::Value {
    json!({
        "name": name, "about": "", "kind": kind, "yields": "text", "agent_name": "claude", "agent": {"kind": "claude"},
        "prompt": "", "prompt_sha256": "", "writes": [], "must_fail": name == "test-author", "tools": [], "web": false,
        "mcp": {},
    })
}

impl Story {
    /// With one check, a builder and a verifier.
    pub fn new() -> Self {
        let roles = [
            ("researcher", "reader"),
            ("test-author", "writer"),
            ("builder", "writer"),
            ("verifier", "judge"),
            ("second", "judge"),
        ];
        let run = json!({
            "route": "build", "routes": {"build": ["builder"]}, "roles": roles.map(|(name, kind)| role(name, kind)),
            "context": {}, "waived": [], "jobs": 2, "budget": {"usd": 20.0, "counts_subscriptions": false},
            "land": false, "interactive": false, "plan_only": false,
        });
        let spec = ChangeSpec {
            kind: ChangeKind::Agent,
            steps: vec![RoleName::new("builder")],
            ..ChangeSpec::new(ChangeName::new("fix"), "main".to_owned(), CommitId::new("tip"))
        };
        let policy = Policy {
            checks: Some(vec![Check::new("tests".to_owned(), "make test".to_owned())]),
            reviewers: vec![RoleName::new("verifier")],
            protected: globs("ci"),
            ..Policy::default()
        };
        let mut story = Self {
            run: serde_json::from_value(run).unwrap(),
            change: Change::new(spec, Timestamp::UNIX_EPOCH),
            candidate: Candidate::without_files(CommitId::new("tip"), TreeId::new("0")),
            policy,
            accepts_changed_tests: None,
            with_reviews: true,
            edits: 0,
        };
        story.edit(&[]);
        story
    }

    pub fn follow(&mut self, steps: &[&str]) {
        let roles: Vec<_> = steps.iter().map(|name| self.run.role(&RoleName::new(name)).unwrap()).collect();
        self.change.spec.follow(&roles);
    }

    pub fn record(&mut self, event: Event) {
        self.change.apply(&event);
        self.change.revision += 1;
    }

    /// Gives the change a new diff, of `paths`.
    pub fn edit(&mut self, paths: &[&str]) {
        self.edits += 1;
        let tree = TreeId::new(self.edits.to_string());
        let paths: Vec<_> = paths.iter().map(ToString::to_string).collect();
        self.candidate.snapshot = tree.clone();
        self.candidate.paths.clone_from(&paths);
        self.candidate.diff = Some(Diff { digest: Digest::new(Hash::of(tree.as_str())), tree, paths });
    }

    pub fn digest(&self) -> Digest {
        self.candidate.digest().unwrap().clone()
    }

    /// The steps of its run, in short, up to the one that ends them. Those that ready the worktree are left out.
    ///
    /// Those that start together are joined by `+`, and end in that order. One that is stopped has a `-` before it.
    pub fn play(&mut self, script: &[Act]) -> String {
        let run = self.run.clone();
        self.record(Event::Resumed);
        self.steps(Goal::Run(&run), script).replace("Preflight MakeWorktree Prepare ", "")
    }

    pub fn verify(&mut self, again: bool, script: &[Act]) -> String {
        self.record(Event::VerifyStarted);
        let repeat = again.then(|| Repeat::of(&self.change, &self.candidate, &self.policy, |_| false));
        self.steps(
            Goal::Verify(Verification { repeat: repeat.as_ref(), with_reviews: self.with_reviews, run: None }),
            script,
        )
    }

    fn steps(&mut self, goal: Goal, script: &[Act]) -> String {
        let mut script = VecDeque::from(script.to_vec());
        let mut taken = Vec::new();
        let mut running = VecDeque::new();
        while taken.len() < 100 {
            let step = workflow::next(goal, &self.change, &self.candidate, &self.policy);
            let mut act = || script.pop_front().unwrap_or(Act::Well);
            taken.extend(self.stop_and_start(&step, &mut running));
            if let Some(oldest) = running.pop_front() {
                match act() {
                    Act::Meanwhile(happen) => {
                        running.push_front(oldest);
                        happen(self);
                    }
                    act => self.make_evidence(oldest, act),
                }
                continue;
            }
            taken.push(in_short(&step));
            match step {
                Step::Preflight => self.record(Event::Preflighted),
                Step::MakeWorktree => self.record(Event::WorktreeMade),
                Step::Prepare => self.record(Event::Prepared),
                Step::Read { role, .. } => self.read(role, act()),
                Step::Build { attempt, .. } => {
                    if self.change.last_finished_turn().is_some() {
                        let decision = crate::gate::judge(&self.change, &self.candidate, &self.policy);
                        self.record(Event::Ruled(decision.into_recorded()));
                    }
                    self.build(attempt, act());
                }
                Step::FinishStage { role, frozen } => self.record(Event::StageDone { role, frozen }),
                Step::Sync => self.sync(),
                Step::Halt(halt) => {
                    self.record(Event::Halted(halt));
                    break;
                }
                _ => break,
            }
        }
        taken.join(" ")
    }

    /// As the engine does when the workflow asks for `next`. Says what it did.
    fn stop_and_start(&mut self, next: &Step, running: &mut VecDeque<EvidenceStep>) -> Vec<String> {
        let (kept, stopped): (VecDeque<_>, _) = running.drain(..).partition(|it| next.lets_go_on(it, &self.change));
        *running = kept;
        for role in stopped.iter().filter_map(EvidenceStep::reviewer) {
            self.end_session(role, Act::Ends(How::Stopped));
        }
        let mut words: Vec<_> = stopped.iter().map(|step| format!("-{}", evidence_in_short(step))).collect();
        let Step::MakeEvidence(wanted) = next else { return words };
        let new: Vec<_> = wanted.iter().filter(|step| !running.iter().any(|it| it.is_same_work(step))).collect();
        for step in &new {
            step.reviewer().inspect(|role| self.start_session(role, 1));
            running.push_back((*step).clone());
        }
        words.extend(new.into_iter().map(evidence_in_short).reduce(|all, next| format!("{all}+{next}")));
        words
    }

    fn make_evidence(&mut self, step: EvidenceStep, act: Act) {
        match step {
            EvidenceStep::Check(check) => self.record(Event::CheckFinished(self.result(&check, act))),
            EvidenceStep::Trial(TrialTree { trial, tree, .. }, check) => {
                let result = CheckResult { tree, ..self.result(&check, act) };
                self.record(Event::TrialFinished(TrialResult { trial, result, fails_anyway: false, failing: None }));
            }
            EvidenceStep::RepeatTests(check) => self.repeat(&check, act),
            EvidenceStep::TryMutants => self.record(Event::MutantsTried(MutationResult {
                digest: self.digest(),
                definition: self.policy.definition_of_tests(),
                sandbox: self.policy.sandbox,
                score: MutationScore::default(),
                millis: 0,
            })),
            EvidenceStep::Review { role, .. } => self.review(role, act),
        }
    }

    pub fn session(&mut self, role: &RoleName, attempt: u32, act: Act) -> Option<SessionId> {
        self.start_session(role, attempt);
        self.end_session(role, act)
    }

    pub fn start_session(&mut self, role: &RoleName, attempt: u32) {
        let session = SessionId::new(format!("s{}", self.change.sessions.len()));
        self.record(Event::SessionStarted(SessionStart {
            session,
            role: role.clone(),
            role_kind: self.run.role(role).unwrap().kind,
            agent: "claude".to_owned(),
            agent_kind: AgentKind::Claude,
            model: None,
            is_writers_model: false,
            login: None,
            is_subscription: false,
            home: Default::default(),
            attempt,
            messages: self.change.inbox.messages.len(),
            system: None,
            prompt: Some(Hash::of("")),
            terminal: None,
        }));
    }

    /// Gives the session if it has finished.
    fn end_session(&mut self, role: &RoleName, act: Act) -> Option<SessionId> {
        let session = self.change.latest_session_of(role).unwrap().start.session.clone();
        let how = if let Act::Ends(how) = act { how } else { How::Finished };
        self.record(Event::SessionEnded { session: session.clone(), ending: Ending::new(how, ""), answer: None });
        (how == How::Finished).then_some(session)
    }

    fn read(&mut self, role: RoleName, act: Act) {
        if self.session(&role, 1, act).is_some() {
            self.record(Event::DocumentWritten { role, document: Hash::of("") });
        }
    }

    fn build(&mut self, attempt: u32, act: Act) {
        let writer = workflow::writers(&self.run, &self.change).next().unwrap().name.clone();
        self.session(&writer, attempt, act);
        match act {
            Act::Well => self.edit(&["src/a"]),
            Act::Writes(path) => self.edit(&["src/a", path]),
            _ => {}
        }
    }

    fn repeat(&mut self, check: &Check, act: Act) {
        self.record(Event::TestsRepeated(Repetition {
            check: check.name.clone(),
            digest: self.digest(),
            definition: self.policy.definition(check),
            sandbox: self.policy.sandbox,
            placement: Placement::default(),
            rounds: 10,
            unsteady: TestNames::of(matches!(act, Act::Badly).then_some("new")),
            log: Hash::of(""),
            millis: 0,
        }));
    }

    pub fn result(&self, check: &Check, act: Act) -> CheckResult {
        if let Act::Counted(arrange) = act {
            let mut counts = TestCounts { passed: 3, ..TestCounts::default() };
            let mut comparison = TestComparison { on_target: Some(counts), ..TestComparison::default() };
            arrange(&mut counts, &mut comparison);
            return CheckResult {
                tests: Some(CountedTests { counts, list: Hash::of("") }),
                comparison: Some(Box::new(comparison)),
                ..self.result(check, if counts.failed > 0 { Act::Badly } else { Act::Well })
            };
        }
        CheckResult {
            placement: Placement::default(),
            environment: None,
            fails_on_target: false,
            passes_without_change: false,
            refs: None,
            name: check.name.clone(),
            digest: self.digest(),
            tree: self.candidate.snapshot.clone(),
            definition: self.policy.definition(check),
            sandbox: self.policy.sandbox,
            outcome: match act {
                Act::Badly => CheckOutcome::Failed("failed".to_owned()),
                Act::DoesNotStart => CheckOutcome::NotStarted("of an outage".to_owned()),
                _ => CheckOutcome::Passed,
            },
            log: Hash::of(""),
            millis: 0,
            tests: None,
            comparison: None,
        }
    }

    pub fn finding(&self, role: Option<RoleName>) -> Finding {
        let id = FindingId::new(format!("F{}", self.change.evidence.findings.len()));
        let objection = Objection { severity: Severity::Blocking, summary: String::new(), path: None, line: None };
        Finding { id, role, digest: self.digest(), objection }
    }

    fn review(&mut self, role: RoleName, act: Act) {
        let Some(session) = self.end_session(&role, act) else { return };
        let digest = self.digest();
        let open: Vec<_> = self.change.open_findings(&digest).map(|finding| finding.id.clone()).collect();
        self.record(Event::VerdictGiven(Verdict {
            disputed: Vec::new(),
            findings: Vec::from_iter(matches!(act, Act::Badly).then(|| self.finding(Some(role.clone())))),
            role,
            digest,
            task: self.change.task_hash(),
            session,
            sandbox: self.policy.sandbox,
            considered: open.clone(),
            resolved: open,
            accepts_changed_tests: self.accepts_changed_tests,
        }));
    }

    pub fn conflict_with_a_new_tip(&mut self) {
        self.candidate.onto = CommitId::new("later");
        self.candidate.diff = None;
        self.candidate.obstacles = vec![Reason::at(Code::Conflict, "src/a", "conflicts")];
    }

    fn sync(&mut self) {
        let conflict = |it: Reason| Conflict { path: it.path.unwrap(), markers_before: 0, unmarked: None };
        let conflicts = self.candidate.obstacles.drain(..).map(conflict).collect();
        let tree = self.candidate.snapshot.clone();
        let onto = self.candidate.onto.clone();
        self.record(Event::SyncStarted(Sync {
            from: None,
            onto,
            saved: tree.clone(),
            merged: tree,
            conflicts,
            frozen: BTreeMap::new(),
        }));
        self.record(Event::Synced);
    }
}

fn in_short(step: &Step) -> String {
    let name = match step {
        Step::Build { attempt, .. } => format!("Build{attempt}"),
        Step::Hold(Hold::Questions(_)) => "Questions".to_owned(),
        Step::Hold(Hold::Approval { .. }) => "Approval".to_owned(),
        Step::Hold(Hold::Waiver(_)) => "Waiver".to_owned(),
        Step::Hold(Hold::NoEdit) => "NoEdit".to_owned(),
        Step::Hold(Hold::UnjudgedComments(_)) => "UnjudgedComments".to_owned(),
        Step::Halt(halt) => json!(halt)["halt"].as_str().unwrap().to_owned(),
        step => <&str>::from(step).to_owned(),
    };
    with_delay(name, step.delay())
}

/// Only a check or a reviewer that the story did not start with is named.
fn evidence_in_short(step: &EvidenceStep) -> String {
    let kind = <&str>::from(step);
    match step {
        EvidenceStep::Check(check) if check.name != "tests" => format!("{kind}({})", check.name),
        EvidenceStep::Review { role, after } if role.as_str() != "verifier" => {
            with_delay(format!("{kind}({role})"), *after)
        }
        EvidenceStep::Review { after, .. } => with_delay(kind.to_owned(), *after),
        _ => kind.to_owned(),
    }
}

fn with_delay(name: String, delay: Duration) -> String {
    match delay.as_secs() {
        0 => name,
        seconds => format!("{seconds}s:{name}"),
    }
}
