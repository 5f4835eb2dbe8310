use std::path::{Path, PathBuf};

use indicatif::ProgressBar;

use super::compare::Contenders;
use super::{Exit, output, progress, scores};
use crate::config::Source;
use crate::eval::{self, Audience, Bundle, Case, Manifest, Outcome, Suite};
use crate::model::{Budget, Limits, StreamId, Usd};
use crate::project::Project;
use crate::workflow::planning::PLAIN_ROUTE;
use crate::{Problem, Result, refuse, text};

/// Measure configurations on a set of tasks, by tests that the agents never see
///
/// It needs no repository around it. `compare --help` explains --agents. A case is one run of one configuration on one
/// task:
///
/// 1. The task's scorer must pass its good answer, if it has one, and fail the empty one. Otherwise nothing is spent on
///    it.
///
/// 2. A new repository is made, whose one commit has the base's files.
///
/// 3. An ordinary run takes the task through the sandbox and the gate. Nobody answers questions or approves paths, so a
///    run that reaches such a hold ends there, not accepted.
///
/// 4. Its final diff is the answer, whether or not the gate accepted it. A planning task's answer is the plan.
///
/// 5. In another new repository, the hidden files are laid over the answer, and run as a check does, with no network.
///    Every `.gitattributes` and `conftest.py` is the base's. The answer's code runs in the tests' process, where it
///    could subvert them, so read the answers that matter.
///
/// The suite, the bundle, the repositories that tasks name and any repository around the suite are hidden from every
/// sandbox, even within `sandbox.read`. A suite that lies in a task's repository is left out of the base. Other copies
/// that you have made readable are not hidden, and without a sandbox nothing is. A role with `web` or a wider network
/// can reach a public task's solution.
///
/// Cases run one at a time under one budget. After Ctrl-C only the case at hand goes on. The same command, or `eval
/// BUNDLE`, goes on where it stopped, and pays for no finished session again. The report has these figures:
///
/// - The pass rate is the mean over tasks of the share of runs that passed. Its 95% Wilson interval counts tasks, since
///   runs of one task are not independent.
///
/// - "Accepted, but failed" is the share of the answers that the gate accepted and the hidden tests failed. "Refused,
///   but passed" is the reverse.
///
/// - "Not scored" lists the cases that have yet to run, or met a broken environment or scorer, a missing login or an
///   outage. They are in no rate, and are tried again. An agent that crashes, times out, is cancelled or changes
///   nothing is scored.
///
/// - Time and cost are totals of the sessions and the gate's checks.
///
/// - Each pair gets an exact two-sided sign test on the tasks that both have a score for; with one run each, that is
///   McNemar's test. The threshold is 0.05 divided by the number of pairs, which takes at least six tasks. "No
///   significant difference" does not say that the two are equal.
///
/// - "What differs" compares each role's agent, model, effort, prompt, rights and use of a fallback, the sandbox, and
///   the limits on attempts and sessions. It flags more than one difference, and a setting that changed during the
///   eval.
///
/// A SWE-bench file has one instance a line, as JSON, and nothing is downloaded:
///
/// - `instance_id` and `problem_statement` are the id and the request.
///
/// - `repo` and `base_commit` name a local SHA-1 repository, bare or not. `owner/name` is looked for in --repos as
///   `owner/name`, `owner__name` and `name`. The base has no content of submodules or LFS files.
///
/// - `patch` is the good answer, and is optional. The files that `test_patch` touches replace the answer's.
///
/// - Every test in `FAIL_TO_PASS` and `PASS_TO_PASS` must pass. Each is a list, or a string that holds one in JSON.
///
/// - `test_cmd` is optional, and is not SWE-bench's. It is a shell command that runs the one test `$1`. A name like
///   `test_x (module.Class)` is given as `module.Class.test_x`.
///
/// Without `test_cmd`, `python3 -m pytest -rA` runs the files that the tests' names start with, and an instance whose
/// names have no file is refused. Each test must be listed as `PASSED` or `XFAIL` in the last MiB of the output. The
/// tests run with this machine's tools and the `install` of --policy. For a score to set beside published ones, give
/// the predictions to SWE-bench's own harness.
///
/// The bundle can be moved once no case is at work. It holds:
///
/// - `eval.json` and `objects/`: the settings, and the tasks with all their files, hidden tests included.
///
/// - `report.json`: what --json prints.
///
/// - `predictions/*.jsonl`: `instance_id`, `model_name_or_path` and `model_patch`, in a file for each configuration and
///   run. For a patch that is not UTF-8, only `answer.patch` is exact.
///
/// - `cases/TASK/RUN/`: `case.json`, `answer.patch` or `answer.json`, `score.log` and the run's `report.md`. Until it
///   has an answer it also has `repository/`, where `supervisor --root` shows its log or stops it.
///
/// --rescore needs neither the suite, its repositories nor a login, and no network unless the base's `install` or
/// `setup` does. It stops at a task that this machine cannot score, and keeps that task's scores.
///
/// The exit status is 0 when every case has a score, 3 if some have yet to run, and otherwise 2. --selftest exits with
/// 1 if a scorer is wrong about an answer, or a task has no good one.
///
/// With --json: `configurations`, `comparisons`, `cases`, `cost_usd`, `cost` and `budget`. For --selftest: `sound` and
/// `answers`.
#[derive(clap::Args)]
pub struct Args {
    /// A folder of tasks, a SWE-bench .jsonl file, `starter` for the shipped tasks, or a bundle to go on with
    suite: PathBuf,
    #[command(flatten)]
    contenders: Contenders,
    /// Only this task; can be repeated
    #[arg(long, value_name = "ID")]
    task: Vec<String>,
    /// The roles to take a coding task through, from `supervisor roles` [default: build]
    #[arg(long)]
    route: Option<String>,
    /// The most that the whole eval may spend, what it has spent included [default: `limits.budget`, or 20]
    #[arg(long, value_name = "USD")]
    budget: Option<Usd>,
    /// The bundle, which gets every answer and score [default: eval-SUITE]
    #[arg(long, short, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Where the repositories are that tasks name [default: the suite's directory]
    #[arg(long, value_name = "DIR")]
    repos: Option<PathBuf>,
    /// The supervisor.toml for each task whose base has none
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Run no agent: prove that each scorer passes the good answers, and fails the bad and the empty ones
    #[arg(long, conflicts_with_all = ["agents", "runs", "route", "budget", "output", "rescore"])]
    selftest: bool,
    /// Run no agent: score a bundle's answers again
    #[arg(long, conflicts_with = "budget")]
    rescore: bool,
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    let env = Project::environment()?;
    let suite = args.suite.display();
    let is_bundle = Bundle::is_at(&args.suite);
    let has_settings = args.contenders.are_named() || args.route.is_some() || !args.task.is_empty();
    if is_bundle && (has_settings || [&args.output, &args.repos, &args.policy].iter().any(|it| it.is_some())) {
        refuse!("{suite} is a bundle, whose tasks and configurations are settled", "Give only --budget or --rescore.");
    }
    if args.rescore && !is_bundle {
        refuse!("{suite} is not a bundle", "Name the directory that an eval has written, which has an eval.json.");
    }
    let scratch = (args.selftest && !is_bundle).then(tempfile::tempdir).transpose()?;
    let dir = match &scratch {
        Some(scratch) => scratch.path().to_owned(),
        None if is_bundle => args.suite.clone(),
        None => args.output.clone().unwrap_or_else(|| usual_output(&args.suite)),
    };
    let bundle = Bundle::open(&dir, &env)?;
    let manifest = manifest(&args, &bundle, is_bundle).inspect_err(|_| bundle.remove_if_unused())?;
    if args.selftest {
        return selftest(&bundle, &manifest, json);
    }
    let command = format!("supervisor eval {}", shlex::try_quote(&text::inert(&dir.to_string_lossy()))?);
    let summary = if args.rescore {
        bundle.rescore(&manifest, &mut Terminal(None))?
    } else {
        bundle.save(&manifest)?;
        output::aside(format_args!("After Ctrl-C only the case at hand goes on, and `{command}` continues."));
        bundle.run(&manifest, &mut Terminal(None))?
    };
    if json {
        output::json(&summary)?;
    } else {
        output::line(scores::summary(&summary, &command))?;
    }
    let any = |test: fn(&Outcome) -> bool| summary.cases.iter().any(|case| test(&case.outcome));
    Ok(match () {
        () if any(|outcome| *outcome == Outcome::Pending) => Exit::Waiting,
        () if any(|outcome| outcome.score().is_none()) => Exit::Error,
        () => Exit::Done,
    })
}

fn usual_output(suite: &Path) -> PathBuf {
    let suite = suite.canonicalize().unwrap_or(suite.to_owned());
    format!("eval-{}", suite.file_stem().unwrap_or_default().to_string_lossy()).into()
}

/// The bundle's own, if it has one, with any new budget.
fn manifest(args: &Args, bundle: &Bundle, is_bundle: bool) -> Result<Manifest> {
    let mut manifest = match bundle.manifest()? {
        Some(earlier) if is_bundle => earlier,
        Some(earlier) => {
            let new = described(args, bundle)?;
            if !new.is_like(&earlier) {
                let dir = bundle.dir.display();
                refuse!("{dir} has an eval of other tasks or settings", "Name another directory with --output.");
            }
            Manifest { budget: earlier.budget, ..new }
        }
        None => described(args, bundle)?,
    };
    manifest.budget = args.budget.map_or(manifest.budget, |usd| Budget { usd, counts_subscriptions: true });
    Ok(manifest)
}

fn described(args: &Args, bundle: &Bundle) -> Result<Manifest> {
    let lineup = args.contenders.lineup()?;
    let route = args.route.clone().unwrap_or(PLAIN_ROUTE.to_owned());
    let limits = if args.selftest { Limits::default() } else { eval::check_lineup(&bundle.env, &lineup, &route)? };
    let read = |path: &PathBuf| {
        let missing = || Problem::new(format!("there is no file {}", path.display()), "Correct --policy.");
        let source = Source::read(path)?.ok_or_else(missing)?;
        source.parse_project().map(|_| source.text)
    };
    let policy = args.policy.as_ref().map(read).transpose()?;
    let _spinner = output::spinner("reading the tasks");
    let suite = Suite::load(bundle, &args.suite, args.repos.as_deref(), &args.task)?;
    Ok(Manifest { lineup, route, policy, budget: Budget::of(args.budget, &limits), suite })
}

fn selftest(bundle: &Bundle, manifest: &Manifest, json: bool) -> Result<Exit> {
    let spinner = output::spinner("scoring the known answers");
    let proofs = bundle.selftest(manifest, |proof| {
        // The last line reports a failure to write.
        spinner
            .suspend(|| if json { output::aside(scores::proof(proof)) } else { _ = output::line(scores::proof(proof)) })
    });
    drop(spinner);
    let wrong = proofs.iter().filter(|proof| !proof.holds).count();
    let answers = text::counted(proofs.len(), "answer");
    let tasks = text::counted(manifest.suite.tasks.len(), "task");
    match wrong {
        _ if json => output::json(&serde_json::json!({"sound": wrong == 0, "answers": proofs}))?,
        0 => output::line(format_args!("The scorers are right about all {answers} to {tasks}. No agent ran."))?,
        _ => output::line(format_args!(
            "The scorers are wrong about {wrong} of {answers}. Mend those tasks, or what they need here."
        ))?,
    }
    Ok(Exit::done_if(wrong == 0))
}

struct Terminal(Option<ProgressBar>);

impl Audience for Terminal {
    fn begin(&mut self, case: &Case, number: usize, all: usize) {
        output::aside(format_args!("[{number}/{all}] {}", scores::case(case)));
    }

    fn busy(&mut self, with: &str) {
        self.0 = None;
        self.0 = Some(output::spinner(with));
    }

    fn follow(&mut self, project: &Project, run: &StreamId, seen: i64) -> Result<()> {
        self.0 = None;
        progress::follow_run(project, run, seen)
    }

    fn end(&mut self, case: &Case) {
        self.0 = None;
        let (tone, words) = scores::outcome(&case.outcome);
        let mark = output::style(tone).for_stderr().apply_to(tone.mark());
        output::aside(output::fitted(&format!("{mark} {}: {words}", scores::case(case))));
    }
}
