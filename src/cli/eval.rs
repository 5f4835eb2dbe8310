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
