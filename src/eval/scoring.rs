//! Scoring answers, and making sure that the scorers can be believed.

use serde::Serialize;

use super::bundle::{self, Slot};
use super::task::{Answer, Scorer, Task, Tests};
use super::{Bundle, Manifest, Outcome};
use crate::checks::{CheckExecutor, CheckJob, CheckRun, LocalExecutor, Target};
use crate::model::{Check, CheckOutcome, Globs, TreeId};
use crate::os::Stop;
use crate::project::Project;
use crate::{Context, Problem, Result, refuse, text};

/// These change what the hidden tests are or report, from wherever they lie. So an answer's are not used.
const STEERING: [&str; 2] = [".gitattributes", "conftest.py"];

struct Mark {
    /// Absent for a pass.
    fault: Option<String>,
    /// Setup worked, and the test command was there.
    has_started: bool,
    log: String,
}

/// How a scorer did on one answer whose worth is known.
#[derive(Serialize)]
pub struct Proof {
    pub task: String,
    pub answer: String,
    pub should_pass: bool,
    #[serde(flatten)]
    pub outcome: Outcome,
    pub holds: bool,
    /// The end of the tests' output, if it does not hold.
    pub log: Option<String>,
}

impl Mark {
    fn outcome(&self) -> Outcome {
        self.fault.clone().map_or(Outcome::Passed, Outcome::Failed)
    }
}

impl Bundle {
    fn mark(&self, manifest: &Manifest, task: &Task, answer: &Answer) -> Result<Mark> {
        let faults = match (&task.scorer, answer) {
            (Scorer::Tests(tests), Answer::Files(tree)) => return self.test(manifest, task, tests, tree),
            (Scorer::Tests(tests), _) => return self.test(manifest, task, tests, &task.base),
            (Scorer::Plan(rubric), Answer::Plan(plan)) => rubric.faults(plan),
            (Scorer::Plan(_), _) => vec!["there is no valid plan".to_owned()],
        };
        Ok(Mark { fault: (!faults.is_empty()).then(|| faults.join("; ")), has_started: true, log: faults.join("\n") })
    }

    /// The tests run an agent's code, so they run as a check does: in the sandbox, with no network.
    fn test(&self, manifest: &Manifest, task: &Task, tests: &Tests, answer: &TreeId) -> Result<Mark> {
        let files = self.store.between(answer, &task.base)?.named(&STEERING).and(tests.files.clone());
        let tree = self.store.overlaid(answer, &files)?;
        let dir = self.dir.join("scoring");
        let project = self.fresh_project(manifest, task, &dir, Some(&tree))?;
        let may_modify = Globs::try_from(vec!["**".to_owned()])?;
        let check = Check { timeout: tests.timeout, may_modify, ..Check::new("hidden".to_owned(), tests.run.clone()) };
        let run = run_check(&project, tree, check);
        let CheckRun { outcome, log, .. } = self.discard(&dir).and(run)?;
        let has_started = !matches!(outcome, CheckOutcome::NotStarted(_));
        let fault = match tests.expected.as_ref().filter(|_| has_started).map(|expected| expected.missed(&log)) {
            Some(missed) => (!missed.is_empty()).then(|| format!("these did not pass: {}", text::listed(missed))),
            None => (outcome != CheckOutcome::Passed).then(|| format!("the hidden tests {outcome}")),
        };
        Ok(Mark { fault, has_started, log })
    }

    fn prove(&self, manifest: &Manifest, task: &Task, name: &str, should_pass: bool, answer: &Answer) -> Proof {
        let (outcome, log) = match self.mark(manifest, task, answer) {
            // Tests that never ran have told nothing apart.
            Ok(Mark { fault: Some(why), has_started: false, log }) => (Outcome::Error(why), log),
            Ok(mark) => (mark.outcome(), mark.log),
            Err(Problem { cause, next, .. }) => (Outcome::Error(cause), next),
        };
        let holds = outcome.score() == Some(should_pass);
        let log = (!holds).then(|| text::excerpt(&log, 1500));
        Proof { task: task.id.clone(), answer: name.to_owned(), should_pass, outcome, holds, log }
    }

    /// Scores every reference answer, and the empty one. No agent runs.
    pub fn selftest(&self, manifest: &Manifest, mut tell: impl FnMut(&Proof)) -> Vec<Proof> {
        let mut proofs = Vec::new();
        for task in &manifest.suite.tasks {
            let lack = (!task.references.iter().any(|it| it.is_good)).then(|| Proof {
                task: task.id.clone(),
                answer: "good".to_owned(),
                should_pass: true,
                outcome: Outcome::Error("the task has no good answer".to_owned()),
                holds: false,
                log: None,
            });
            let known = task.references.iter().map(|it| (it.name.as_str(), it.is_good, &it.answer));
            let known = known.chain([("empty", false, &Answer::Nothing)]);
            let scored = known.map(|(name, is_good, answer)| self.prove(manifest, task, name, is_good, answer));
            proofs.extend(lack.into_iter().chain(scored).inspect(&mut tell));
        }
        proofs
    }

    /// Refuses a task that would fail everyone or pass everyone on this machine, as when a test tool is missing.
    pub(super) fn vet(&self, manifest: &Manifest, task: &Task) -> Result<()> {
        let good = task.references.iter().find(|it| it.is_good).map(|it| ("good", true, &it.answer));
        for (name, should_pass, answer) in good.into_iter().chain([("empty", false, &Answer::Nothing)]) {
            let how = match self.prove(manifest, task, name, should_pass, answer) {
                Proof { holds: true, .. } => continue,
                Proof { outcome: Outcome::Failed(why) | Outcome::Error(why), .. } => why,
                _ => "it passes".to_owned(),
            };
            refuse!(
                "the scorer is wrong about the {name} answer: {how}",
                "`supervisor eval SUITE --selftest` shows its output."
            );
        }
        Ok(())
    }

    pub(super) fn score(&self, manifest: &Manifest, Slot { task, dir, .. }: &Slot) -> Result<Outcome> {
        let answer = match task.scorer {
            Scorer::Tests(_) => {
                let patch = std::fs::read(dir.join(bundle::PATCH)).cannot("read the answer")?;
                Answer::Files(self.store.patched(&task.base, &patch).cannot("apply the answer")?)
            }
            Scorer::Plan(_) => match bundle::read_json::<Option<_>>(&dir.join(bundle::PLAN))? {
                Some(plan) => plan.map_or(Answer::Nothing, Answer::Plan),
                None => refuse!("the answer is missing from the bundle", "Restore it."),
            },
        };
        let mark = self.mark(manifest, task, &answer)?;
        bundle::write(&dir.join("score.log"), mark.log.as_bytes())?;
        // The answer may have broken the setup, or a registry may have gone away since the task was vetted.
        if !mark.has_started {
            self.vet(manifest, task)?;
        }
        Ok(mark.outcome())
    }
}

/// As the gate would, with the target's setup.
fn run_check(project: &Project, tree: TreeId, check: Check) -> Result<CheckRun> {
    let target = project.checked_out_target()?;
    let tip = project.repo()?.tip(&target)?;
    let config = project.config(&target)?;
    let stop = Stop::new()?;
    let job = CheckJob::new(tree, tip.clone(), check);
    LocalExecutor(Target::new(project, &config, &target, &tip, &stop)).run(&job)
}
