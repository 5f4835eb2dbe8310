//! What has been said to a change's writers, and what they have asked.

use crate::model::*;

#[derive(Clone, Debug, Default)]
pub struct Inbox {
    pub messages: Vec<String>,
    /// How many of them there were after the last that came by `send`; those typed to a builder need no delivering.
    pub messages_to_deliver: usize,
    /// The user has begun a turn that no session has taken up yet.
    pub is_steered: bool,
    /// A comment, an answer or mail has come since the builder was last prompted.
    pub has_news: bool,
    /// Attempts made before the user last spoke. Their word renews the allowance.
    pub attempts_before_message: u32,
    /// Each with its answer, once it has one.
    pub questions: Vec<(Question, Option<String>)>,
    pub path_request: Option<PathRequest>,
    pub granted: Vec<Globs>,
    /// What the user agreed to for a project that has no checks.
    pub commands: Option<Commands>,
    pub mail: Vec<Mail>,
    /// What the gate last said.
    decision: Option<RecordedDecision>,
    /// What it had said when the latest turn began, which that turn was therefore asked to mend.
    pub asked_to_mend: Option<RecordedDecision>,
}

impl Inbox {
    /// `attempts` is how many the change's writer has made.
    pub(super) fn apply(&mut self, event: &Event, attempts: u32) {
        match event {
            // Its files were written with all of that in mind.
            Event::Forked(fork) if fork.is_built => {
                self.has_news = false;
                self.messages_to_deliver = 0;
            }
            // Its open questions have gone to the changes that wait for them.
            Event::PlanOpened => self.questions.retain(|(_, answer)| answer.is_some()),
            Event::Asked(question) => {
                self.path_request.take_if(|_| question.grants.is_some());
                self.questions.push((question.clone(), None));
            }
            Event::Answered { question, answer, basis } => self.take_answer(question, basis, answer, attempts),
            Event::PathsRequested(request) => self.path_request = Some(request.clone()),
            Event::PathsGranted { paths } => {
                self.path_request = None;
                self.granted.push(paths.clone());
                self.owe_a_free_turn(attempts);
            }
            Event::PathsTakenIn { paths } => self.granted.push(paths.clone()),
            Event::MailDelivered(mail) => {
                self.mail.push(mail.clone());
                self.owe_a_free_turn(attempts);
            }
            Event::StageDone { .. } => {
                self.attempts_before_message = 0;
                self.decision = None;
            }
            Event::Ruled(decision) => self.decision = Some(decision.clone()),
            Event::MessageSent { text } => {
                self.messages.push(text.clone());
                self.messages_to_deliver = self.messages.len();
                self.attempts_before_message = attempts;
            }
            Event::Steered { text } => {
                self.messages.extend(text.clone());
                self.is_steered = true;
                self.attempts_before_message = attempts;
            }
            Event::Commented(_) => {
                self.has_news = true;
                self.attempts_before_message = attempts;
            }
            // Only a person's word renews the allowance, so that CI and bots cannot keep a builder busy for ever.
            Event::FeedbackReceived(Feedback { finding: Some(_), source, .. }) => {
                self.has_news = true;
                if *source == FeedbackSource::Writer {
                    self.attempts_before_message = attempts;
                }
            }
            Event::SessionStarted(start) if start.role_kind == RoleKind::Writer => {
                self.asked_to_mend = self.decision.clone().filter(|_| start.prompt.is_some());
                self.is_steered = false;
                self.has_news &= start.prompt.is_none();
            }
            _ => {}
        }
    }

    fn take_answer(&mut self, id: &QuestionId, basis: &Hash, answer: &str, attempts: u32) {
        let Some((question, slot)) = self.questions.iter_mut().find(|(it, _)| it.id == *id && it.basis == *basis)
        else {
            return;
        };
        if answer == Question::YES {
            self.granted.extend(question.grants.clone());
            self.commands = question.proposes.clone().or(self.commands.take());
        }
        *slot = Some(answer.to_owned());
        self.has_news = true;
        self.attempts_before_message = attempts;
    }

    fn owe_a_free_turn(&mut self, attempts: u32) {
        self.attempts_before_message += u32::from(!self.has_news && attempts > 0);
        self.has_news = true;
    }
}
