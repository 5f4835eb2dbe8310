//! What a session needs before it starts: a share of the budget, and an agent that is under no usage limit.

use std::time::Duration;

use jiff::Timestamp;

use crate::config::{DEFAULT_REVIEWER, DEFAULT_WRITER};
use crate::engine::Engine;
use crate::engine::claimed::ClaimedChange;
use crate::model::*;
use crate::project::Project;
use crate::request::roles::assign_agent;
use crate::session::Mode;
use crate::workflow::budget::{self, Admission};
use crate::{Problem, Result, agents, refuse, workflow};

/// A timer stands still while the machine sleeps, so a parked change looks at the clock this often.
const CLOCK_CHECK: Duration = Duration::from_secs(30);

/// A usage limit or an outage that keeps a role from working.
#[derive(Clone, Copy)]
pub struct Hindrance {
    pub until: Timestamp,
    how: How,
}

impl Hindrance {
    /// Before the next look at the clock.
    pub fn time_to_wait(self) -> Duration {
        Duration::try_from(Timestamp::now().duration_until(self.until)).unwrap_or_default().min(CLOCK_CHECK)
    }
}

/// Dropping it gives the share back.
pub struct Reservation<'a>(&'a ClaimedChange);

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.0.engine.store.lock().remove_reservation(&self.0.claim);
    }
}

impl ClaimedChange {
    /// Waits for a share of the budget. It gets none if the budget does not apply. If none is left, the claim is interrupted.
    pub fn reserve(&self, role: &Role, is_subscription: bool, mode: Mode) -> Result<Option<Reservation<'_>>> {
        // A turn that the user has begun cannot wait for others.
        let has_begun = mode == Mode::Steered;
        let id = &self.claim.stream;
        let mut has_told = false;
        let mut store = self.engine.store.lock();
        while self.claim.interruption().is_none() && !self.stop().is_requested() {
            let family = store.family(id)?;
            let claims = store.claims().filter(|it| family.contains(&it.stream));
            let reservations = claims.filter(|_| !has_begun).map(|it| it.reservations()).sum();
            match budget::admit(&store.shared_budget(id)?, role, is_subscription, reservations) {
                Admission::Hold(problem) => self.claim.interrupt(Halt::Waiting(problem)),
                Admission::Wait if has_told => store = store.wait(Some(self.stop())),
                Admission::Wait => {
                    let text =
                        format!("the {} waits, since other sessions have reserved the rest of the budget", role.name);
                    store.append(id, vec![(Some(self.name.clone()), Event::Notice { text })])?;
                    has_told = true;
                }
                Admission::Free => return Ok(None),
                Admission::Reserve => {
                    store.add_reservation(&self.claim);
                    return Ok(Some(Reservation(self)));
                }
            }
        }
        Err(Problem::stopped("the wait for the budget"))
    }

    /// If `role` is hindered, this waits until it is not, and then gives nothing, since much may have changed.
    pub fn role_or_park(&self, change: &Change, role: &Role) -> Result<Option<Role>> {
        match self.available_role(change, role)? {
            Ok(role) => Ok(Some(role)),
            Err(hindrance) => self.park(hindrance).map(|()| None),
        }
    }

    /// `role` with its own agent, or else with its fallback, unless both are under a usage limit or out of service.
    pub fn available_role(&self, change: &Change, role: &Role) -> Result<Result<Role, Hindrance>> {
        let role = &self.recast(change, role)?;
        if let Some(turn) =
            change.turns().next_back().filter(|_| role.kind == RoleKind::Writer && self.is_steered(change))
        {
            return Ok(Ok(role.as_played_by(&turn.start.agent)));
        }
        let limit = |agent: &str| budget::hindrance(change, agent, Timestamp::now());
        let Some((how, mut until)) = limit(&role.agent_name) else { return Ok(Ok(role.clone())) };
        if let Some(Fallback { agent_name, agent, .. }) = &role.fallback {
            let Role { agent_name: own, name, .. } = role;
            match (limit(agent_name), self.check_usable(agent, role.kind)) {
                (Some((_, its_own)), _) => until = until.min(its_own),
                (None, Ok(())) => {
                    let why = if how.is_transient() { "is out of service" } else { "has reached its usage limit" };
                    let text = format!("{agent_name} is the {name} for now, since {own} {why}");
                    return self.record(Event::Notice { text }).map(|()| Ok(role.as_played_by(agent_name)));
                }
                (None, Err(problem)) => self.record(Event::Notice {
                    text: format!("{agent_name} cannot stand in, because {}", problem.cause),
                })?,
            }
        }
        Ok(Err(Hindrance { until, how }))
    }

    /// A run keeps the agents that it started with, until one cannot do the work. Then today's configuration applies,
    /// but the work goes to another agent only if the user has edited that.
    fn recast(&self, change: &Change, role: &Role) -> Result<Role> {
        let mut store = self.engine.store.lock();
        let stream = store.stream(&self.claim.stream)?;
        if !workflow::needs_recasting(stream, change, role) {
            return Ok(role.clone());
        }
        let (profile, settings) = stream.run.as_ref().map(|run| (run.profile.clone(), run.settings.clone())).unzip();
        drop(store);
        let config = self.project.config_with_profile(&change.spec.target, profile.flatten().as_deref())?;
        // A plan's own role is in no configuration.
        let like = match role.kind {
            _ if config.role(&role.name).is_ok() => role.name.clone(),
            RoleKind::Judge => RoleName::new(DEFAULT_REVIEWER),
            RoleKind::Reader | RoleKind::Writer => RoleName::new(DEFAULT_WRITER),
        };
        let (Role { agent_name, agent, effort, fallback, .. }, _) = assign_agent(&like, &config, &self.project.env)?;
        if agent_name != role.agent_name && settings.flatten() == Some(config.files_id()) {
            return Ok(role.clone());
        }
        self.check_usable(&agent, role.kind)?;
        Ok(Role { agent_name, agent, effort, fallback, ..role.clone() })
    }

    fn check_usable(&self, agent: &Agent, kind: RoleKind) -> Result<()> {
        let needs_interface = kind == RoleKind::Writer && self.run()?.is_some_and(|run| run.interactive);
        if needs_interface && !agents::adapter(agent.kind).capabilities().has_interface {
            refuse!("it has no interface to step into", "Name another agent.");
        }
        let env = &self.project.env;
        agents::locate(agent, env).and_then(|_| agents::login(agent, env)).map(drop)
    }

    /// Only when nothing else runs for the change.
    pub fn park(&self, hindrance: Hindrance) -> Result<()> {
        let Hindrance { until, how } = hindrance;
        self.engine.terminals.pause(&self.name);
        self.record(Event::Parked { until, by_outage: how.is_transient() })?;
        // By the wall clock, which goes on while the machine sleeps.
        let mut store = self.engine.store.lock();
        while Timestamp::now() < until && !self.stop().is_requested() && !self.claim.is_resumed() {
            store = store.wait_at_most(Some(self.stop()), hindrance.time_to_wait());
        }
        drop(store);
        match self.claim.interruption() {
            Some(_) => Ok(()),
            None if self.claim.is_resumed() => self.record(Event::Resumed),
            None => self.record(Event::Unparked),
        }
    }
}

impl Engine {
    /// Has a run's parked changes try again at once, with the logins of `project`.
    pub fn unpark(&self, project: &Project, id: &StreamId) -> Result<()> {
        let mut store = self.store.lock();
        let parked = store.stream(id)?.changes.iter().filter(|change| change.pending.parked_until.is_some());
        let names: Vec<_> = parked.map(|change| change.name().clone()).collect();
        for name in &names {
            store.unpark(name, project);
        }
        Ok(())
    }

    /// Gives a run, with its siblings, a new total to spend, whether it waits or works.
    pub fn set_budget(&self, run: &str, usd: Usd) -> Result<()> {
        let mut store = self.store.lock();
        let (id, _) = store.journal().resolve(run)?;
        store.forget_families();
        let family = store.family(&id)?;
        let shared_budget = store.shared_budget(&id)?;
        let Some(budget) = shared_budget.budget() else {
            refuse!("{run} is made by hand, so it has no run or budget", "Use `supervisor verify {run}`.");
        };
        // For a run that only subscriptions have paid for, a budget could mean nothing else.
        let counts_subscriptions = budget.counts_subscriptions || shared_budget.used().is_none();
        for id in &family {
            store.append(id, vec![(None, Event::BudgetSet(Budget { usd, counts_subscriptions }))])?;
        }
        // A change that the old budget is stopping must be at rest before it can be resumed.
        while store
            .claims()
            .any(|it| family.contains(&it.stream) && matches!(it.interruption(), Some(Halt::Waiting(_))))
        {
            store = store.wait(None);
        }
        Ok(())
    }
}
