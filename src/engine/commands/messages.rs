//! What the user says to a builder: messages, answers and comments.

use std::sync::Arc;

use super::guards::{check_open, is_unlanded};
use crate::engine::steps::series;
use crate::engine::{Caller, Engine};
use crate::model::*;
use crate::project::Survey;
use crate::{Result, refuse, request};

impl Engine {
    /// Gives the run and the answer as it was understood.
    pub fn answer(self: &Arc<Self>, caller: &Caller, id: &QuestionId, words: &str) -> Result<(StreamId, String)> {
        if words.trim().is_empty() || words.len() > 16 << 10 {
            refuse!("an answer must have some text, and at most 16 KiB", "Give an option's number, or your own words.");
        }
        let mut store = self.store.lock();
        let names = store.journal().changes_asking(id)?;
        let (stream, _) = store.journal().resolve(names[0].as_str())?;
        let question = store.change(&stream, &names[0])?.open_questions().find(|question| question.id == *id).cloned();
        let question = question.ok_or_else(|| crate::Problem::unforeseen("the question is not in the journal"))?;
        let answer = question.answer_from(words);
        if question.is_yes_or_no() && !question.options.contains(&answer) {
            refuse!(
                "{id} takes only `yes` or `no`",
                "Answer with one of those, and say any more with `supervisor send CHANGE \"...\"`."
            );
        }
        let event = Event::Answered { question: id.clone(), answer: answer.clone(), basis: question.basis };
        store.append(&stream, names.iter().map(|name| (Some(name.clone()), event.clone())).collect())?;
        drop(store);
        for name in names.iter().rev() {
            self.release_hold(caller, name).map(drop)?;
        }
        Ok((stream, answer))
    }

    pub fn send(self: &Arc<Self>, caller: &Caller, name: &str, text: String) -> Result<StreamId> {
        if text.trim().is_empty() {
            refuse!("the message is empty", "Say what the builder should do.");
        }
        self.follow_git(caller, name)?;
        let (stream, change) = self.store.find(name)?;
        if change.spec.kind.is_by_hand() {
            check_open(&change)?;
            request::check_length(change.spec.task.len() + text.len())?;
            self.assign_builder(caller, name)?;
        }
        self.store.amend(&stream, change.name(), |change| {
            check_open(change)?;
            if change.spec.kind == ChangeKind::Lead {
                refuse!(
                    "{name} is a run, and a message goes to one change's builder",
                    "Name one from `supervisor status`."
                );
            }
            request::check_length(
                change.inbox.messages.iter().chain([&change.spec.task, &text]).map(String::len).sum(),
            )?;
            Ok(vec![Event::MessageSent { text }])
        })?;
        self.continue_work(caller, change.name(), is_unlanded).map(|_| stream)
    }

    /// The user has begun a turn in an interactive builder.
    pub fn steer(self: &Arc<Self>, caller: &Caller, name: &ChangeName, text: Option<String>) -> Result<()> {
        self.store.amend(&self.store.find(name.as_str())?.0, name, |change| {
            check_open(change)?;
            let length: usize =
                change.inbox.messages.iter().chain([&change.spec.task]).chain(&text).map(String::len).sum();
            Ok(vec![Event::Steered { text: text.filter(|_| request::check_length(length).is_ok()) }])
        })?;
        self.continue_work(caller, name, is_unlanded).map(drop)
    }

    pub fn comment(
        self: &Arc<Self>,
        caller: &Caller,
        name: &str,
        digest: Option<&str>,
        objection: Objection,
    ) -> Result<FindingId> {
        if objection.summary.trim().is_empty() || objection.summary.len() > 16 << 10 {
            refuse!(
                "a comment must have some text, and at most 16 KiB",
                "For more, use `supervisor send {name} \"...\"`."
            );
        }
        self.follow_git(caller, name)?;
        let (stream, change) = self.store.find(name)?;
        check_open(&change)?;
        let Survey { change, candidate, .. } =
            caller.project.survey(&caller.project.repo()?.keeping_nothing()?, change)?;
        if let Some(Reason { message, .. }) = series::mismatch(digest, candidate.digest())? {
            refuse!("{message}", "Then comment on the diff as it is now.");
        }
        let Some(diff) = candidate.diff.filter(|diff| !diff.paths.is_empty()) else {
            refuse!("{name} has no diff to comment on", "See why with `supervisor gate-check {name}`.");
        };
        let is_unknown = |path: &&String| !diff.paths.contains(path) && !change.spec.files().join(path).exists();
        if let Some(path) = objection.path.as_ref().filter(is_unknown) {
            refuse!("{name} has no file `{path}`", "`supervisor diff {name} --stat` lists those that it changes.");
        }
        let id = FindingId::new(self.store.next_id("F")?);
        let finding = Finding { id: id.clone(), role: None, digest: diff.digest, objection };
        let lesson = Lesson::from(&finding, change.name(), &diff.paths).map(Event::LessonLearnt);
        let events = [Event::Commented(finding)].into_iter().chain(lesson).collect();
        self.store.amend(&stream, change.name(), |change| check_open(change).map(|()| events))?;
        if !change.spec.kind.is_by_hand() {
            self.continue_work(caller, change.name(), is_unlanded)?;
        }
        Ok(id)
    }
}
