//! After a push: the proof, the pull request, its status, and the answers to its comments.

use std::path::Path;

use super::{description, feedback};
use crate::engine::steps::commit_message::Wording;
use crate::engine::steps::series::ClaimedSeries;
use crate::forge::{self, Forge, ForgeErrorKind, Head, NewPullRequest};
use crate::model::*;
use crate::project::{Series, Survey};
use crate::{Problem, Result, secrets, text};

const LONGEST_TITLE: usize = 120;

impl ClaimedSeries<'_> {
    /// Gives the pull request's page or, on a forge that we do not know, the page on which to open one.
    pub(super) fn announce(
        &self,
        series: &Series,
        destination: &Destination,
        publication: &Publication,
        wording: &Wording,
        notices: &mut Vec<String>,
    ) -> Result<Option<String>> {
        let project = &self.head.project;
        let repo = project.repo()?;
        let stop = &self.caller.stop;
        let Destination { target, head: branch, .. } = destination;
        match project.connect(&repo, stop).push_proof(destination, publication) {
            Err(problem) if problem.is_stop() => return Err(problem),
            Err(problem) => {
                let cause = text::headline(&text::inline(&problem.cause), 300);
                notices.push(format!(
                    "a squash or rebase of it will fail `gate-check --range` on {}: {cause}",
                    target.remote
                ));
            }
            Ok(()) => {}
        }

        let head = self.forge_head(destination)?;
        let page = project.page_to_propose(&self.head.change()?);
        let Some(forge) = project.forge_at(&target.remote, stop)? else { return Ok(page) };
        let told = self.propose(&*forge, &head, series, destination, publication, wording).and_then(|pull_request| {
            match forge.set_status(&publication.commit, &description::status(&series.decision)) {
                // As on a repository that the user has only forked.
                Err(error) if error.kind == ForgeErrorKind::Refused => {
                    notices.push(format!("the commit's status could not be set: {}", error.problem.cause));
                }
                outcome => outcome?,
            }
            self.parts()
                .iter()
                .try_for_each(|part| feedback::answer(part, &*forge, &pull_request, &publication.commit))?;
            Ok(Some(pull_request.url))
        });
        told.map_err(|problem| {
            let has_none = self.head.change().is_ok_and(|change| change.publishing.open_pull_request().is_none());
            let by_hand = page.filter(|_| has_none).map(|page| format!(" Or open it yourself: {page}"));
            let name = &self.head.name;
            Problem {
                cause: format!("{branch} is pushed, but its pull request is not up to date: {}", problem.cause),
                next: format!(
                    "{}\n`supervisor publish {name}` does the rest.{}",
                    problem.next,
                    by_hand.unwrap_or_default()
                ),
                ..problem
            }
        })
    }

    fn forge_head(&self, Destination { head, .. }: &Destination) -> Result<Head> {
        let remote_url = self.head.project.repo()?.push_url(&head.remote).unwrap_or_default();
        Ok(Head { remote_url, branch: head.branch.clone() })
    }

    /// The one that the branch has, whoever has opened it.
    pub(super) fn open_pull_request(&self, destination: &Destination) -> Result<Option<PullRequest>> {
        if let Some(known) = self.head.change()?.publishing.open_pull_request() {
            return Ok(Some(known.clone()));
        }
        let Some(forge) = self.head.project.forge_at(&destination.target.remote, &self.caller.stop)? else {
            return Ok(None);
        };
        match forge.find_pull_request(&self.forge_head(destination)?) {
            // Git may push though the forge cannot be asked. The user hears of that afterwards.
            Err(error) if error.kind == ForgeErrorKind::NotLoggedIn => Ok(None),
            found => Ok(found?),
        }
    }

    /// Opens the pull request, or brings its evidence up to date.
    fn propose(
        &self,
        forge: &dyn Forge,
        head: &Head,
        series: &Series,
        destination: &Destination,
        publication: &Publication,
        wording: &Wording,
    ) -> Result<PullRequest> {
        let decisions: Vec<_> = series.parts.iter().map(Survey::judge).collect();
        let evidence = secrets::redact(&description::evidence(publication, &decisions)).into_owned();
        let known = self.head.change()?.publishing.open_pull_request().cloned();
        let pull_request = match known.clone().map_or_else(|| forge.find_pull_request(head), |it| Ok(Some(it)))? {
            Some(pull_request) => {
                let before = forge.description(pull_request.number)?;
                let after = description::updated(&before, &evidence);
                if text::as_typed(&after) != text::as_typed(&before) {
                    forge.set_description(pull_request.number, &after)?;
                }
                pull_request
            }
            None => {
                let (title, summary) = self.title_and_summary(series, wording)?;
                let repo = self.head.project.repo()?;
                let read = |path: &str| Some(text::as_saved(&repo.file_at(&series.tip, Path::new(path)).ok()??));
                let issue = self.head.run()?.and_then(|run| run.issue);
                let body = description::first(forge::template(read).as_deref(), &summary, issue, &evidence);
                let base = &destination.target.branch;
                forge.open_pull_request(&NewPullRequest {
                    head,
                    base,
                    title: &title,
                    body: &body,
                    is_draft: destination.is_draft,
                })?
            }
        };
        if known.is_none() {
            let status =
                PullRequestStatus { pull_request: pull_request.clone(), ci: None, review: ReviewState::Unreviewed };
            self.head.record(Event::PullRequestSeen(status))?;
        }
        Ok(pull_request)
    }

    fn title_and_summary(&self, series: &Series, wording: &Wording) -> Result<(String, String)> {
        let project = &self.head.project;
        let repo = project.repo()?;
        let message = |part| project.commit_message(&repo, part, wording.message);
        let messages = series.parts.iter().map(message).collect::<Result<Vec<_>>>()?;
        if let ([message], false) = (&messages[..], self.is_plan()) {
            return Ok((text::headline(message, LONGEST_TITLE), description::summary_of(trailers::without(message))));
        }
        let lead = self.head.change()?;
        let summary = lead.planning.plan.map(|plan| plan.summary).unwrap_or_default();
        let subjects: Vec<_> = messages.iter().map(|message| text::headline(message, LONGEST_TITLE)).collect();
        let mut titles =
            [&lead.spec.task, &summary].into_iter().chain(&subjects).map(|it| text::title(it, LONGEST_TITLE));
        let title = titles.find(|title| !title.is_empty()).unwrap_or_default();
        Ok((title, description::summary_of_plan(&summary, &subjects)))
    }
}
