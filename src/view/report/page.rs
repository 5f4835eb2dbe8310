//! A report as Markdown. Whatever is not our own wording goes through [`crate::text::markdown`].

use super::{Assignment, Decision, Outcome, Report, Reviewer, Work};
use crate::model::*;
use crate::text::markdown::{code, prose, quotation};
use crate::text::{self, counted};
use crate::view::cost;

/// A pull request's description holds about 65,000 characters. The JSON form is not cut.
const LONGEST_QUOTATION: usize = 4000;
const MOST_LISTED: usize = 50;

impl Report {
    pub fn markdown(&self) -> String {
        let title = match (text::title(&self.task, 100), &self.changes[..]) {
            (task, _) if !task.is_empty() => task,
            (_, []) => self.id.to_string(),
            (_, changes) => text::listed(changes.iter().map(|change| &change.name)),
        };
        let attached = self.attached.iter().map(|name| format!("Attached: {}", code(name)));
        let asked = [quote(&self.task), list(attached), self.each(|it| it.asked(&self.task))];
        let approach = self.approach.as_deref().map(|it| format!("The approach:\n\n{}", quote(it)));
        let by_agents = self.left_to_agents.iter().map(|choice| format!("Left to the agents: {}", prose(choice)));
        let decisions = list(self.decisions.iter().map(Decision::line).chain(by_agents));
        let decided = [approach.unwrap_or_default(), decisions, self.each(Work::decided)];
        let overridden = self.landing.as_ref().and_then(|landing| landing.overridden.as_deref());
        let overridden = overridden.map(|why| format!("**It landed by override, past the gate:**\n\n{}", quote(why)));
        let excused = blocks([overridden.unwrap_or_default(), self.each(Work::excused)]);
        let sections = [
            ("Asked", blocks(asked)),
            ("Assumed", list(self.assumptions.iter().map(|it| prose(it)))),
            ("Decided", blocks(decided)),
            ("Answered", self.answer.as_deref().map(quote).unwrap_or_default()),
            ("Changed", self.each(Work::changed)),
            ("Proven", self.each(Work::proven)),
            (
                "Overridden or dismissed",
                if excused.is_empty() && !self.changes.is_empty() { "Nothing.".to_owned() } else { excused },
            ),
            ("Follow-ups", list(self.follow_ups.iter().map(|it| prose(it)))),
            ("Cost", self.spent()),
        ];
        let sections = sections.into_iter().map(|(title, body)| headed("##", title, body));
        blocks([format!("# {}", prose(&title)), self.outcome()].into_iter().chain(sections))
    }

    /// A section's part for each change, under its name if there are several.
    fn each(&self, part: impl Fn(&Work) -> String) -> String {
        match &self.changes[..] {
            [only] => part(only),
            several => blocks(several.iter().map(|it| headed("###", &code(it.name.as_str()), part(it)))),
        }
    }

    fn outcome(&self) -> String {
        let subject = match (&self.route, self.changes.first()) {
            (None, Some(change)) => format!("The hand-made change {}", code(change.name.as_str())),
            _ => format!("Run {}", self.id),
        };
        let standing = match &self.landing {
            Some(Landing { branch, commit, digest, overridden, is_merge, .. }) => {
                let how = if overridden.is_some() { "landed by override" } else { "landed" };
                let link = if *is_merge { "by a merge of" } else { "as" };
                format!("**{how}** on {} {link} `{commit:.12}`, with diff `{digest}`", code(branch))
            }
            None if self.answer.is_some() => "is **done**".to_owned(),
            None => format!("is **{}**, and has not landed on {}", self.state, code(&self.target)),
        };
        let problem = self.problem.as_deref().map(|cause| format!(" It stopped: {}", prose(cause)));
        let fork = self.fork.as_ref().map(|Fork { from_run, attempt, role, .. }| {
            format!(" It was forked for {} from attempt {attempt} of run {from_run}.", code(role.as_str()))
        });
        format!("{subject} {standing}.{}{}", fork.unwrap_or_default(), problem.unwrap_or_default())
    }

    fn spent(&self) -> String {
        let line = |Assignment { role, models, cost }: &Assignment| {
            let models = if models.is_empty() { String::new() } else { format!(" on {}", codes(models)) };
            format!("{}{models}: {}", prose(role), cost::in_words(cost))
        };
        let total = cost::of_run(&self.cost, self.budget.as_ref()).replacen("Cost:", "In all:", 1);
        // Two dollar signs on a line would be set as mathematics.
        let exact = |line: String| line.replace(" <$", " \\<$").replace(" $", " \\$");
        blocks([exact(total), list(self.roles.iter().map(line).map(exact))])
    }
}

impl Decision {
    fn line(&self) -> String {
        let answer =
            self.answer.as_deref().map_or("**Not answered.**".to_owned(), |it| format!("**Answer:** {}", prose(it)));
        format!("{} {answer}", prose(&self.question))
    }
}

impl Work {
    fn asked(&self, request: &str) -> String {
        let criterion = |(criterion, number): (&Criterion, usize)| match criterion {
            Criterion::Statement(statement) => format!("Criterion {number}: {}", prose(statement)),
            Criterion::Command { run, new: false } => format!("Criterion {number}: {} passes", code(run)),
            Criterion::Command { run, .. } => {
                format!("Criterion {number}: {} fails before, and passes after", code(run))
            }
        };
        let task = if self.task == request { String::new() } else { quote(&self.task) };
        let messages = self.messages.iter().map(|message| format!("Added later:\n\n{}", quote(message)));
        blocks([task, list(self.criteria.iter().zip(1..).map(criterion))].into_iter().chain(messages))
    }

    fn decided(&self) -> String {
        let granted = list(self.granted.iter().map(|pattern| format!("It may also change {}.", code(pattern))));
        let told = |mail: &Mail| format!("The agent of {} told it:\n\n{}", code(mail.from.as_str()), quote(&mail.text));
        blocks([granted].into_iter().chain(self.mail.iter().map(told)))
    }

    fn changed(&self) -> String {
        let mut facts = vec![match self.diff_sha256.as_ref().filter(|_| self.files > 0) {
            Some(digest) => format!("{} in diff `{digest}`", counted(self.files, "file")),
            None => "No diff is on record".to_owned(),
        }];
        facts.extend((self.attempts > 0).then(|| format!("after {}", counted(self.attempts as usize, "attempt"))));
        facts.push(self.commit.as_ref().map_or(format!("now {}", self.state), |it| format!("as commit `{it:.12}`")));
        let paths = self.paths.iter().take(MOST_LISTED).map(|path| format!("- {}", code(path)));
        let more = (self.files > MOST_LISTED).then(|| format!("- and {} more", self.files - MOST_LISTED));
        let account = self.account.as_deref().map(|it| format!("The builder's own account:\n\n{}", quote(it)));
        let problem = self.problem.as_deref().map(|cause| format!("It stopped: {}", prose(cause)));
        let paths = paths.chain(more).collect::<Vec<_>>().join("\n");
        let conflicts = list(self.conflicts.iter().map(|conflict| match conflict.unmarked {
            Some(_) => format!("{}, where git could write no markers", code(&conflict.path)),
            None => code(&conflict.path),
        }));
        let conflicts = (!conflicts.is_empty()).then(|| format!("It had conflicts with the target in:\n\n{conflicts}"));
        blocks([facts.join(", ") + ".", paths].into_iter().chain(conflicts).chain(account).chain(problem))
    }

    fn proven(&self) -> String {
        let findings = list(self.findings.iter().filter(|it| it.dismissed.is_none()).map(Outcome::line));
        let findings = if findings.is_empty() { findings } else { format!("Blocking findings:\n\n{findings}") };
        let Some(RecordedDecision { digest, tree, reasons, evidence, sandbox }) = &self.recorded else {
            return blocks(["**Nothing:** the gate has not judged it.".to_owned(), findings]);
        };
        let is_behind = *digest != self.diff_sha256 && self.files > 0;
        let behind = is_behind
            .then(|| "**Nothing of the diff above:** it has changed since the gate last judged it.".to_owned());
        let subject =
            digest.as_ref().zip(tree.as_ref()).map(|(it, tree)| format!("diff `{:.12}`, as tree `{tree:.12}`", it));
        let verb = if reasons.is_empty() { "accepted" } else { "**refused**" };
        let heading = format!("The gate {verb} {}.", subject.unwrap_or("it".to_owned()));

        let EvidenceSummary { checks, trials, reviews, mutants, uncovered } = evidence;
        let checks =
            checks.iter().map(|it| format!("Check {} {}{}.", code(&it.name), standing(&it.standing), it.details()));
        let reviews = reviews.iter().map(|it| {
            let by = self.reviewers.iter().rfind(|by| by.role.as_str() == it.name).map(Reviewer::words);
            format!("Review by {}{} {}.", code(&it.name), by.unwrap_or_default(), standing(&it.standing))
        });
        let mut lines: Vec<_> = checks
            .chain(trials.iter().map(|it| format!("Trial: {}.", prose(&it.to_string()))))
            .chain(reviews)
            .collect();
        if lines.is_empty() && reasons.is_empty() {
            lines.push("**No check or review was required.**".to_owned());
        }
        if let Some(score) = mutants {
            lines.push(format!("Mutants: {}.", prose(&score.to_string())));
            let unheld = |it: &UnheldLine| {
                format!("No test noticed when {} at {}.", prose(&it.fault), code(&format!("{}:{}", it.path, it.line)))
            };
            lines.extend(score.unheld.iter().take(MOST_LISTED).map(unheld));
        }
        if !uncovered.is_empty() {
            let steps = text::counted(uncovered.len(), "step");
            lines.push(format!("**Not run:** {steps} of the project's CI: {}.", codes(uncovered)));
        }
        if *sandbox == Some(SandboxKind::None) {
            lines.insert(0, "**No sandbox:** agents or checks were not confined by the supervisor.".to_owned());
        }
        lines.extend(reasons.iter().map(|it| format!("**Refused** for `{}`: {}", it.code, prose(&it.message))));
        // None of these may be cut, or a failure could be among those left out.
        let lines = lines.iter().map(|line| format!("- {line}")).collect::<Vec<_>>().join("\n");
        blocks(behind.into_iter().chain([heading, lines, findings]))
    }

    fn excused(&self) -> String {
        let waived =
            self.waived.iter().map(|it| format!("Check {} was **waived**: it failed before this change.", code(it)));
        let dismissed = self.findings.iter().filter(|it| it.dismissed.is_some()).map(Outcome::line);
        list(waived.chain(dismissed).chain(self.approved.iter().map(|it| format!("**Approved:** {}", prose(it)))))
    }
}

impl Reviewer {
    fn words(&self) -> String {
        let models = if self.models.is_empty() { String::new() } else { format!(" on {}", codes(&self.models)) };
        format!(
            " ({}{models}{})",
            code(&self.agent),
            if self.is_writers_model { ", the builder's own model" } else { "" }
        )
    }
}

impl Outcome {
    fn line(&self) -> String {
        let Finding { role, digest, .. } = &self.finding;
        let raiser = role.as_ref().map_or("the user".to_owned(), |role| code(role.as_str()));
        let status = match &self.dismissed {
            Some(reason) => format!("**Dismissed:** {}", prose(reason)),
            None if self.is_open => "**Open.**".to_owned(),
            None if self.is_withdrawn => "**Withdrawn**, after the builder disputed it.".to_owned(),
            None => "Resolved.".to_owned(),
        };
        let finding = prose(&text::headline(&text::inline(&self.finding.to_string()), 500));
        format!("{finding} (by {raiser}, on diff `{digest:.12}`). {status}")
    }
}

fn standing(standing: &EvidenceStatus) -> String {
    match standing {
        EvidenceStatus::Passed => "passed".to_owned(),
        EvidenceStatus::Flaky => "passed, but is **flaky**: it failed on this same tree".to_owned(),
        EvidenceStatus::Failed(how) => format!("**did not pass**: it {}", prose(how)),
        EvidenceStatus::Waived(how) => format!("**did not pass, and was waived**: it {}", prose(how)),
        EvidenceStatus::LeftOut(cause) => format!("was **left out**, because {}", prose(cause)),
        EvidenceStatus::Never => "has **not run**".to_owned(),
        EvidenceStatus::Stale(why) => format!("is **stale**: {}", prose(why)),
        EvidenceStatus::Owed => "has **yet to consider** an open finding".to_owned(),
    }
}

fn codes<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    text::listed(names.into_iter().map(|name| code(name)))
}

fn quote(text: &str) -> String {
    match text.trim_end().split_at_checked(text.floor_char_boundary(LONGEST_QUOTATION)) {
        Some((start, rest)) if !rest.is_empty() => {
            format!("{}\n\nThe other {} are left out.", quotation(start), counted(rest.chars().count(), "character"))
        }
        _ => quotation(text),
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    let mut lines = items.map(|item| format!("- {item}"));
    let mut shown: Vec<_> = lines.by_ref().take(MOST_LISTED).collect();
    shown.extend(Some(lines.count()).filter(|more| *more > 0).map(|more| format!("- and {more} more")));
    shown.join("\n")
}

fn headed(level: &str, title: &str, body: String) -> String {
    if body.is_empty() { body } else { format!("{level} {title}\n\n{body}") }
}

fn blocks(blocks: impl IntoIterator<Item = String>) -> String {
    blocks.into_iter().filter(|block| !block.is_empty()).collect::<Vec<_>>().join("\n\n")
}
