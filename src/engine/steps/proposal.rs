//! Commands that a planner proposes for a project that has none that work: trying them, and asking the user.

use super::session::Consequences;
use crate::checks::Target;
use crate::config::Credentials;
use crate::engine::claimed::ClaimedChange;
use crate::model::*;
use crate::project::Survey;
use crate::{Result, secrets, text};

impl ClaimedChange {
    pub fn ask_about(&self, lead: &Change, commands: Commands) -> Result<Question> {
        let asker = lead.spec.steps.first().cloned().unwrap_or(RoleName::new("plan"));
        let text = format!("The project has no checks yet. Shall these decide what is accepted? {commands}");
        let options = [Question::YES, Question::NO].map(str::to_owned).into();
        let question = self.recorder().question(lead, &asker, text, options)?;
        Ok(Question { proposes: Some(commands), ..question })
    }

    /// For a run that is after nothing but the commands.
    pub fn consider_commands(&self, survey: &Survey, plan: Plan) -> Result<Consequences> {
        let Some(commands) = plan.commands else { return Ok(Err("it must propose `commands`".to_owned())) };
        if let Some(fault) = commands.fault(secrets::would_garble) {
            return Ok(Err(fault.to_owned()));
        }
        // Tests may really fail on the target, so a planner that stands by its command a second time is believed.
        let is_second_try = survey.change.sessions.iter().any(|session| session.ended(How::Malformed));
        let results = self.try_commands(survey, &commands)?;
        let is_fault = |result: &&CheckResult| !result.has_started() || result.has_failed() && !is_second_try;
        if let Some(CheckResult { name, outcome, log, .. }) = results.iter().find(is_fault) {
            let log = text::excerpt(&self.project.blobs().get(log)?, 4000);
            return Ok(Err(format!("on the target, its check `{name}` {outcome}:\n{log}")));
        }
        let mut question = self.ask_about(&survey.change, commands.clone())?;
        let failing = text::listed(results.iter().filter(|result| !result.has_passed()).map(|result| &result.name));
        if !failing.is_empty() {
            question.text += &format!(" (On the target, these do not pass: {failing}.)");
        }
        let plan = Plan { summary: plan.summary, commands: Some(commands), ..Plan::default() };
        Ok(Ok(vec![Event::PlanAccepted(plan), Event::Asked(question)]))
    }

    /// Nobody has approved them yet, so they get no more than their author had: no credentials, none of the user's
    /// ignored files, and not the open network of the target's own `install`.
    fn try_commands(&self, survey: &Survey, commands: &Commands) -> Result<Vec<CheckResult>> {
        let preparation: Vec<_> =
            commands.install.iter().chain(&commands.setup).map(|it| format!("({it}\n)")).collect();
        let setup = (!preparation.is_empty()).then(|| preparation.join(" && "));
        let mut config = survey.config.clone();
        config.sandbox.credentials = Credentials::default();
        config.policy = Policy { install: None, setup, included: Vec::new(), checks: None, ..config.policy };
        config.policy.adopt(&Commands { checks: commands.checks.clone(), ..Commands::default() });

        let target = Target::new(&self.project, &config, &survey.change.spec.target, &survey.tip, self.stop());
        let runner = self.engine.check_runner(target.watched_as(&self.name));
        let mut results = Vec::new();
        for check in config.policy.checks() {
            self.record(Event::BaseCheckStarted { name: check.name.clone() })?;
            let result = runner.on_target(check)?;
            self.record(Event::BaseChecked(result.clone()))?;
            results.push(result);
        }
        Ok(results)
    }
}
