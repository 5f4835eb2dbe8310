//! A request for a change, checked in full before anything is made.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Deserialize, Serialize};

use super::roles::assign_agent;
use crate::agents::setup::{Sources, expand_command};
use crate::config::{Config, DEFAULT_WRITER, Source};
use crate::model::*;
use crate::os::Stop;
use crate::project::{Notices, Project};
use crate::workflow::{self, planning};
use crate::{Problem, Result, refuse, secrets, text};

/// In bytes, follow-ups included. Codex takes 1 MiB, and a prompt holds more than the task.
pub const LONGEST_TASK: usize = 768 << 10;
const MOST_CHANGES: usize = 500;
const MOST_CONTEXT: usize = 20 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct ChangeRequest {
    /// Made from the task when absent.
    pub name: Option<ChangeName>,
    pub task: String,
    pub owns: Globs,
    pub target: String,
    pub base: CommitId,
    pub seed: Option<CommitId>,
    /// Absent for a hand-made change.
    pub run: Option<Run>,
    /// The user's own.
    pub plan: Option<Plan>,
    pub inheritance: Option<super::fork::Inheritance>,
    /// What the run names by hash, in Base64.
    blobs: Vec<String>,
    pub notices: Vec<String>,
    /// Those among them that are about the repository, and so hold for other requests too.
    #[serde(skip)]
    standing_notices: Vec<Notices>,
}

/// Where a change starts, and what it may touch.
#[derive(Default)]
pub struct Origin {
    pub owns: Vec<String>,
    pub target: Option<String>,
    pub with_uncommitted: bool,
}

impl Origin {
    /// Fetches the remote's target, and starts from that. Gives a notice if that leaves commits of the user's out.
    pub fn move_to_remote(&mut self, project: &Project) -> Result<Option<String>> {
        let repo = project.repo()?;
        let local = project.target(self.target.clone())?;
        let remote = project.remote_target(&local, None)?;
        let own_tip = repo.tip(&local)?;
        let tip = project.connect(&repo, &Stop::new()?).fetch_target(&remote)?;
        // That lies on the user's own branch, and is moved over when it is published.
        if !self.with_uncommitted {
            self.target = Some(remote.to_string());
        }
        Ok((!repo.contains(&tip, &own_tip)?)
            .then(|| format!("{local} has commits that {remote} lacks, and they are left out")))
    }
}

#[derive(Clone, Default)]
pub struct RunOptions {
    pub route: Option<String>,
    pub plan: Option<PathBuf>,
    pub profile: Option<String>,
    /// Its own profile, if it has one, replaces that.
    pub variant: super::Variant,
    pub context: Vec<PathBuf>,
    pub jobs: Option<usize>,
    pub waived: Vec<String>,
    pub budget: Option<Usd>,
    pub land: bool,
    /// Then `land` has its pull request merged.
    pub publish: bool,
    pub issue: Option<u64>,
    pub interactive: bool,
    pub plan_only: bool,
    pub proposes_commands: bool,
}

impl ChangeRequest {
    pub fn by_hand(project: &Project, name: Option<&str>, task: String, origin: Origin) -> Result<Self> {
        check_length(task.len())?;
        let name = name.map(ChangeName::parse).transpose()?;
        let owns = scope(project, origin.owns).map_err(|fault| {
            Problem::new(format!("--own: {fault}"), "Give a path or a glob from the repository's root, like `src/**`.")
        })?;
        let repo = project.repo()?;
        let target = project.target(origin.target)?;
        let base = repo.tip(&target)?;
        let of_config = project.config_notices(&target)?;
        let mut notices: Vec<_> = of_config.texts().cloned().collect();
        // Done here already, since the change's name is made from it.
        let as_given = task;
        let task = secrets::redact(&as_given).into_owned();
        if task != as_given {
            notices.push(
                "a key or token in the task was redacted, for the agents too; `sandbox.env` passes one".to_owned(),
            );
        }
        let mut order = Self {
            name,
            task,
            owns,
            target,
            base,
            seed: None,
            run: None,
            plan: None,
            inheritance: None,
            blobs: Vec::new(),
            notices,
            standing_notices: vec![of_config],
        };
        let target = &order.target;
        project.config(target).map_err(|problem| order.with_notices(problem))?;
        if origin.with_uncommitted {
            if repo.current_branch()?.as_ref() != Some(target) {
                refuse!(
                    "your uncommitted work is not on {target}",
                    "Check {target} out, or leave out --with-uncommitted."
                );
            }
            let copy = repo.copy_uncommitted(&order.base)?;
            order.seed = (repo.tree_of(&copy)? != repo.tree_of(&order.base)?).then_some(copy);
        }
        Ok(order)
    }

    /// Adds what the user should know of the commit that the work starts from.
    pub fn with_base_notices(mut self, project: &Project) -> Result<Self> {
        let of_base = project.base_notices(&self.target, self.seed.is_some())?;
        self.notices.extend(of_base.texts().cloned());
        self.standing_notices.push(of_base);
        Ok(self)
    }

    /// Drops the notices that the user has had. What it gives is to be called once they have had the rest.
    pub fn drop_repeated_notices<'a>(&mut self, project: &'a Project) -> impl FnOnce() + use<'a> {
        let standing = std::mem::take(&mut self.standing_notices);
        let repeats: Vec<_> = standing.iter().flat_map(|notices| project.said_before(notices)).collect();
        self.notices.retain(|notice| !repeats.contains(notice));
        move || standing.iter().for_each(|notices| project.remember_as_said(notices))
    }

    /// The user may have mended their copy of the project's file, and not know that it takes a commit.
    fn with_notices(&self, problem: Problem) -> Problem {
        let notes: String = self.notices.iter().map(|notice| format!("\nNote that {notice}.")).collect();
        Problem { next: problem.next + &notes, ..problem }
    }

    /// Hands the order to agents.
    pub fn into_run(mut self, project: &Project, options: RunOptions) -> Result<Self> {
        if let Some(path) = &options.plan {
            let Some(source) = Source::read(path)? else {
                return Err(Problem::new(
                    format!("there is no plan file {}", path.display()),
                    "Write one with `supervisor plan TASK`.",
                ));
            };
            let plan: Plan = source.parse()?;
            self.task.clone_from(&plan.task);
            check_length(plan.task.len() + plan.changes.iter().map(|change| change.task.len()).max().unwrap_or(0))?;
            self.plan = Some(Plan { route: options.route.clone().or(plan.route), ..plan });
        } else if self.task.trim().is_empty() {
            refuse!("the task is empty", "Say what to do, like `supervisor run \"fix the off-by-one in pager.rs\"`.");
        }
        if options.land && !options.publish && project.repo()?.as_remote_branch(&self.target)?.is_some() {
            let target = &self.target;
            refuse!(
                "{target} is on a remote, so --land cannot move it",
                "Add --publish, to have a pull request merged."
            );
        }
        let profile = options.variant.profile.as_ref().or(options.profile.as_ref());
        let mut config = project.config_with_profile(&self.target, profile.map(String::as_str))?;
        let route = match &self.plan {
            Some(plan) => plan.route.clone().unwrap_or(planning::PLAIN_ROUTE.to_owned()),
            // Someone who steps in does their own planning.
            None if options.interactive => options.route.unwrap_or(planning::PLAIN_ROUTE.to_owned()),
            None => options.route.unwrap_or(config.default_route.clone()),
        };
        let usual = super::Variant::usual_roles(&config, &route)?;
        options.variant.apply(&mut config, &usual)?;
        if options.proposes_commands {
            config.policy.checks = Some(Vec::new());
        }
        let (roles, writes) = self.cast_all(project, &config, &route, options.interactive)?;
        let writes = writes && !options.proposes_commands;
        self.spell_out_command(project, &config, &roles)?;
        let is_playable = |route: &Vec<RoleName>| route.iter().all(|name| roles.iter().any(|role| role.name == *name));
        let run = Run {
            route,
            routes: config
                .routes
                .iter()
                .filter(|(_, route)| is_playable(route))
                .map(|(name, route)| (name.clone(), route.clone()))
                .collect(),
            policy: config.project_file.as_ref().map(|text| self.attach(text.as_bytes())),
            profile: profile.cloned(),
            settings: Some(config.files_id()),
            context: self.attach_files(&options.context)?,
            name: self.name.clone(),
            waived: options.waived,
            jobs: options.jobs.unwrap_or(config.policy.limits.jobs),
            budget: Budget::of(options.budget, &config.policy.limits),
            land: options.land && !options.publish,
            publish: options.publish.then_some(if options.land {
                AfterPublishing::Merge
            } else {
                AfterPublishing::Follow
            }),
            issue: options.issue,
            interactive: options.interactive,
            plan_only: options.plan_only,
            proposes_commands: options.proposes_commands,
            sibling: None,
            roles,
        };
        let mut named = options.variant.assignments.iter().flat_map(|assignment| &assignment.role);
        if let Some(role) = named.find(|role| run.role(role).is_none()) {
            let route = &run.route;
            let roles = text::listed(run.roles.iter().map(|role| &role.name));
            refuse!("the {role} has no part on the route `{route}`", "Name one of {roles}, or another --route.");
        }
        if options.plan_only && !run.plans_on(&run.route) {
            return Err(Problem::new(
                format!("the route `{}` has no planner", run.route),
                "Name one that has with --route, like `auto`.",
            ));
        }
        if let Some(plan) = &self.plan {
            refuse_plan(planning::faults(&run, plan, MOST_CHANGES, crate::secrets::would_garble))?;
        }
        if self.seed.is_some() && self.plan.as_ref().is_some_and(|plan| plan.changes.len() > 1) {
            refuse!("uncommitted work can go into only one change, and this plan has several", "Commit it first.");
        }
        for name in &run.waived {
            config.check(name).map(drop)?;
        }
        for check in config.policy.checks().iter().filter(|_| writes) {
            config.check_consent(check)?;
        }
        project.sandbox(&config)?;
        if config.policy.sandbox == SandboxKind::None {
            self.notices.push("the sandbox is off: agents and checks run with all of your rights".to_owned());
        }
        if writes && config.policy.checks.as_ref().is_some_and(Vec::is_empty) && config.policy.reviewers.is_empty() {
            self.notices.push("the project has no checks and no reviewers, so nothing tests this change".to_owned());
        }
        Self { run: Some(run), ..self }.with_base_notices(project)
    }

    /// For a task such as `/fix-issue 12`. A plan file has it spelt out already.
    fn spell_out_command(&mut self, project: &Project, config: &Config, roles: &[Role]) -> Result<()> {
        let builder = roles.iter().find(|role| role.kind == RoleKind::Writer).or(roles.first());
        let Some(builder) = builder.filter(|_| self.plan.is_none()) else { return Ok(()) };
        let sources = Sources { repo: &project.repo()?, tip: &self.base, env: &project.env };
        if let Some(task) = expand_command(&self.task, builder.agent.kind, &sources, &config.consent.given)? {
            check_length(task.len())?;
            self.task = secrets::redact(&task).into_owned();
        }
        Ok(())
    }

    /// The roles that the run needs, then any others that a plan could call on. Also says whether it may write.
    fn cast_all(
        &mut self,
        project: &Project,
        config: &Config,
        route: &str,
        is_interactive: bool,
    ) -> Result<(Vec<Role>, bool)> {
        let planned = self.plan.iter().flat_map(|plan| &plan.changes);
        let mut needed = config.route(route)?.clone();
        needed.extend(
            planned
                .flat_map(|it| {
                    config.routes.get(it.route.as_deref().unwrap_or(route)).into_iter().flatten().chain(&it.with)
                })
                .cloned(),
        );
        needed.retain(|name| config.roles.contains_key(name));
        let has = |test: fn(&crate::config::RoleSettings) -> bool| needed.iter().any(|name| test(&config.roles[name]));
        let plans = has(|role| role.yields == Some(Yields::Plan));
        let writes = plans || has(|role| role.kind == Some(RoleKind::Writer));
        let is_proposed = self.plan.as_ref().is_some_and(|plan| plan.commands.is_some());
        if writes && config.policy.checks.is_none() && !is_proposed && !(plans && project.is_blank(&self.target)?) {
            return Err(self.with_notices(workflow::no_checks()));
        }
        // A plan's own roles are modelled on the first writer and the first judge.
        let builder = RoleName::new(DEFAULT_WRITER);
        let first = [&builder]
            .into_iter()
            .filter(|_| plans || needed.contains(&builder))
            .chain(config.policy.reviewers.iter().filter(|_| writes));
        let others = config.roles.keys().filter(|_| plans || self.plan.is_some());

        let mut roles: Vec<Role> = Vec::new();
        let mut told: Vec<String> = Vec::new();
        for (name, is_needed) in first.chain(&needed).map(|name| (name, true)).chain(others.map(|name| (name, false))) {
            match assign_agent(name, config, &project.env) {
                _ if roles.iter().any(|role| role.name == *name) => {}
                Err(problem) if is_needed => return Err(problem),
                Err(_) => {}
                Ok((role, _))
                    if is_needed
                        && is_interactive
                        && role.kind == RoleKind::Writer
                        && !crate::agents::adapter(role.agent.kind).capabilities().has_interface =>
                {
                    refuse!(
                        "the {name} is a `command` agent, which has no interface to step into",
                        "Leave out --interactive, or make Claude Code or Codex the {name}."
                    )
                }
                Ok((role, passed_over)) => {
                    if let Some(Problem { cause, next, .. }) =
                        passed_over.filter(|it| is_needed && !told.contains(&it.cause))
                    {
                        self.notices.push(format!(
                            "{} is the {name}, in a separate session, because {cause}. {next}",
                            role.agent_name
                        ));
                        told.push(cause);
                    }
                    roles.push(role);
                }
            }
        }
        Ok((roles, writes))
    }

    fn attach(&mut self, bytes: &[u8]) -> Hash {
        let bytes = &secrets::redact_bytes(bytes);
        self.blobs.push(BASE64_STANDARD.encode(bytes));
        Hash::of(bytes)
    }

    fn attach_files(&mut self, paths: &[PathBuf]) -> Result<BTreeMap<String, Hash>> {
        let mut files = BTreeMap::new();
        let mut room = MOST_CONTEXT;
        for path in paths {
            let mut bytes = Vec::new();
            std::fs::File::open(path).and_then(|file| file.take(room as u64 + 1).read_to_end(&mut bytes)).map_err(
                |error| {
                    Problem::new(
                        format!("--context: cannot read {}: {error}", path.display()),
                        "Name a file that you can read.",
                    )
                },
            )?;
            let Some(left) = room.checked_sub(bytes.len()) else {
                refuse!(
                    "--context: the files are larger than the limit of 20 MiB",
                    "Attach only the part that matters."
                );
            };
            let name = text::inline(&path.file_name().unwrap_or_default().to_string_lossy());
            let name = if files.contains_key(&name) { format!("{}-{name}", files.len() + 1) } else { name };
            room = left;
            _ = files.insert(name, self.attach(&bytes));
        }
        Ok(files)
    }

    pub fn store_blobs(&self, project: &Project) -> Result<()> {
        self.blobs.iter().try_for_each(|blob| project.blobs().put_exactly(&BASE64_STANDARD.decode(blob)?).map(drop))
    }
}

pub fn refuse_plan(faults: Vec<String>) -> Result<()> {
    if faults.is_empty() {
        return Ok(());
    }
    let more = faults.get(20..).filter(|more| !more.is_empty()).map(|more| format!("and {} more", more.len()));
    let listed = faults.iter().take(20).cloned().chain(more).collect::<Vec<_>>().join("\n");
    refuse!("the plan is invalid:\n{listed}", "Correct the plan file; nothing has been started.")
}

/// Refuses a pattern that could match nothing, or by accident everything, before attempts are spent on it.
fn scope(project: &Project, patterns: Vec<String>) -> Result<Globs, String> {
    if let Some(pattern) = patterns.iter().find(|pattern| Path::new(pattern).starts_with(&project.root)) {
        return Err(format!("`{pattern}` is not relative to the repository's root"));
    }
    let globs = Globs::try_from(patterns).map_err(|error| error.to_string())?;
    globs.fault().map_or(Ok(globs), Err)
}

pub fn check_length(bytes: usize) -> Result<()> {
    let limit = LONGEST_TASK >> 10;
    if bytes > LONGEST_TASK {
        refuse!(
            "the task is longer than the limit of {limit} KiB",
            "Commit the long part as a file, and name it in the task."
        );
    }
    Ok(())
}
