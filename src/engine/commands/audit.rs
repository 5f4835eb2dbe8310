//! One review of commits or a diff: a change without a worktree that is verified and then forgotten, verdicts and all.

use std::io::Read;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::engine::{Caller, Engine};
use crate::gate::GateDecision;
use crate::model::*;
use crate::project::Project;
use crate::repo::Span;
use crate::request::roles::assign_agent;
use crate::workflow::budget;
use crate::{Problem, Result, refuse, request, text};

const MOST_MIB_OF_DIFF: u64 = 32;

#[derive(Default)]
pub struct AuditOptions {
    pub task: String,
    pub roles: Vec<String>,
    /// The revision whose policy applies.
    pub target: Option<String>,
    pub budget: Option<Usd>,
}

/// A request for an audit, checked in full.
#[derive(Serialize, Deserialize)]
pub struct AuditRequest {
    spec: ChangeSpec,
    /// Holds its budget.
    run: Run,
    pub notices: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PassOrFail {
    Pass,
    Fail,
}

#[derive(Serialize, Deserialize)]
pub struct AuditReport {
    /// What `log` and `cost` know it by.
    pub name: ChangeName,
    pub verdict: PassOrFail,
    pub diff_sha256: Option<Digest>,
    pub files: Vec<String>,
    pub reviews: Vec<Review>,
    pub findings: Vec<Finding>,
    /// What stands against it, apart from findings.
    pub reasons: Vec<Reason>,
    pub sandbox: Option<SandboxKind>,
    pub cost_usd: Option<f64>,
    pub cost: Cost,
}

#[derive(Serialize, Deserialize)]
pub struct Review {
    pub role: RoleName,
    pub verdict: PassOrFail,
    pub session: SessionId,
}

impl PassOrFail {
    fn pass_if(passes: bool) -> Self {
        if passes { Self::Pass } else { Self::Fail }
    }
}

impl AuditRequest {
    pub fn of_range(project: &Project, range: &str, options: AuditOptions) -> Result<Self> {
        let repo = project.repo()?;
        let span = repo.span_of_range(range)?;
        // The user may have checked out the very code that they ask about.
        let is_apart = |here: &CommitId| {
            let shared = repo.merge_bases(here, &span.head);
            shared.is_ok_and(|shared| shared.iter().all(|it| repo.contains(&span.base, it) == Ok(true)))
        };
        let policy = repo.head().filter(is_apart).unwrap_or(span.start.clone());
        Self::new(project, span, policy, options)
    }

    pub fn of_diff(project: &Project, input: impl Read, base: &str, options: AuditOptions) -> Result<Self> {
        let mut diff = Vec::new();
        if input.take((MOST_MIB_OF_DIFF << 20) + 1).read_to_end(&mut diff)? as u64 > MOST_MIB_OF_DIFF << 20 {
            refuse!("the diff is larger than the limit of {MOST_MIB_OF_DIFF} MiB", "Audit it in parts.");
        }
        if diff.trim_ascii().is_empty() {
            refuse!("nothing came on stdin, so there is nothing to review", "Pipe a diff in, like `git diff HEAD`.");
        }
        let span = project.repo()?.span_of_diff(&diff, base)?;
        let policy = span.start.clone();
        Self::new(project, span, policy, options)
    }

    fn new(project: &Project, Span { base, head, .. }: Span, policy: CommitId, options: AuditOptions) -> Result<Self> {
        request::check_length(options.task.len())?;
        let repo = project.repo()?;
        if repo.tree_of(&base)? == repo.tree_of(&head)? {
            refuse!(
                "the diff is empty, so there is nothing to review",
                "Name commits that change something, with the older side first, like `main..HEAD`."
            );
        }
        let policy = options.target.map_or(Ok(policy), |target| repo.commit_named(&target))?;
        let config = project.config_against(&repo, &policy, &head)?;
        let named: Vec<_> = options.roles.iter().map(RoleName::new).collect();
        let reviewers = if named.is_empty() { config.policy.reviewers.clone() } else { named };
        if reviewers.is_empty() {
            refuse!("the project has no reviewers", "Name one, as in `--role verifier`.");
        }
        let mut roles = Vec::new();
        let mut notices = Vec::new();
        for name in &reviewers {
            if config.role(name)?.kind.is_some_and(|kind| kind != RoleKind::Judge) {
                refuse!("the {name} gives no verdict", "Name a role that `supervisor roles` lists as a judge.");
            }
            let (role, passed_over) = assign_agent(name, &config, &project.env)?;
            notices.extend(passed_over.map(|it| format!("{} is the {name}, because {}", role.agent_name, it.cause)));
            roles.push(role);
        }
        let run = Run {
            route: String::new(),
            routes: Default::default(),
            roles,
            policy: None,
            context: Default::default(),
            name: None,
            waived: Vec::new(),
            jobs: 1,
            budget: Budget::of(options.budget, &config.policy.limits),
            land: false,
            publish: None,
            issue: None,
            interactive: false,
            plan_only: false,
            profile: None,
            settings: None,
            proposes_commands: false,
            sibling: None,
        };
        let spec = ChangeSpec {
            task: crate::secrets::redact(&options.task).into_owned(),
            root: project.root.clone(),
            reviewers,
            kind: ChangeKind::Audit(Audit { head, policy: policy.clone() }),
            ..ChangeSpec::new(ChangeName::new("audit"), format!("{policy:.12}"), base)
        };
        Ok(Self { spec, run, notices })
    }
}

impl Engine {
    /// Only enters it in the journal, so that the caller can follow it. A later supervisor forgets one that is left.
    pub fn open_audit(&self, project: &Project, order: AuditRequest) -> Result<(StreamId, ChangeName)> {
        let AuditRequest { mut spec, run, .. } = order;
        let mut store = self.store.lock();
        store.check_open()?;
        let id = StreamId::new(store.journal().next_id("a")?);
        let name = format!("audit-{}", id.as_str().trim_start_matches('a'));
        let name = ChangeName::new(text::first_free(&name, |it| store.is_free(&ChangeName::new(it))));
        (spec.worktree, spec.private) = store.place_for(project, &name);
        spec.name = name.clone();
        let events = vec![(None, Event::RunStarted(run)), (Some(name.clone()), Event::ChangeOpened(Box::new(spec)))];
        store.append(&id, events).map(|()| (id, name))
    }

    pub fn audit(self: &Arc<Self>, caller: &Caller, name: &str) -> Result<AuditReport> {
        let project = &caller.project;
        let decision = self.verify(caller, name, false);
        let Ok(claimed) = self.claim_or_refuse(&Caller::unattended(project)?, name, |_| true) else {
            refuse!("the audit was stopped", "Run `supervisor audit` again.");
        };
        let change = claimed.change()?;
        let over_budget = budget::used_up(&self.store.lock().shared_budget(&claimed.claim.stream)?);
        let survey = project.survey(&project.repo()?.keeping_nothing()?, change.clone());
        claimed.discard(&change)?;
        let decision = decision.map_err(|problem| match over_budget {
            Some(used_up) => Problem { next: "Run the audit again with a higher --budget.".to_owned(), ..used_up },
            None => problem,
        })?;
        conclude(change, survey?.candidate.paths, decision)
    }
}

fn conclude(change: Change, files: Vec<String>, decision: GateDecision) -> Result<AuditReport> {
    let GateDecision { change: name, diff_sha256, mut reasons, sandbox, .. } = decision;
    let has_secret = reasons.iter().any(|reason| reason.code == Code::Secret);
    // Which paths need the user's approval is a matter for landing.
    reasons.retain(|reason| match reason.code {
        Code::Secret | Code::TooLarge => true,
        Code::NoEvidence => !has_secret,
        code => !reason.approvable && code != Code::OpenFinding,
    });
    let is_blocked = has_secret || change.evidence.findings.iter().any(Finding::is_blocking);
    let has_said = |role: &RoleName| change.evidence.verdicts.iter().any(|verdict| verdict.role == *role);
    if !is_blocked && !change.spec.reviewers.iter().all(has_said) {
        let why = text::listed(reasons.iter().map(|reason| text::inline(&reason.message)));
        refuse!(
            "the audit has no verdict: {why}",
            "`supervisor log {name}` has its record. Mend that and audit again."
        );
    }
    let review = |it: &Verdict| Review {
        role: it.role.clone(),
        verdict: PassOrFail::pass_if(it.passes()),
        session: it.session.clone(),
    };
    let cost: Cost = change.sessions.iter().map(Session::cost).sum();
    Ok(AuditReport {
        name,
        verdict: PassOrFail::pass_if(!is_blocked),
        diff_sha256,
        files,
        reviews: change.evidence.verdicts.iter().map(review).collect(),
        findings: change.evidence.findings,
        reasons,
        sandbox,
        cost_usd: cost.usd(),
        cost,
    })
}
