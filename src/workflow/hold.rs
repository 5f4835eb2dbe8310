//! Why a run waits for the user.

use crate::model::*;
use crate::{Problem, ProblemKind, text};

#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    Questions(Vec<Question>),
    Approval {
        digest: Digest,
        reasons: Vec<Reason>,
    },
    /// This check fails only in tests that fail on the target too.
    Waiver(String),
    /// An interactive builder has ended its turn without an edit.
    NoEdit,
    /// The builder has answered the user's comments, and there is no reviewer to judge that.
    UnjudgedComments(Vec<FindingId>),
    /// The builder disputes these, and their reviewers stand by them.
    Dispute(Vec<Finding>),
    /// The builder has answered these, which came from the pull request, with no edit.
    AnsweredFeedback(Vec<Finding>),
}

impl Hold {
    /// As the journal keeps it, for the change `name`.
    pub fn problem(&self, name: &ChangeName) -> Problem {
        let (cause, next) = match self {
            Self::Questions(questions) => {
                let all = questions.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n");
                let first = questions.first().map_or("", |question| question.id.as_str());
                let next = format!("Answer with `supervisor answer {first} TEXT`, or with an option's number.");
                return Problem::new(format!("a decision is yours\n{all}"), next).of_kind(ProblemKind::NeedsAnswer);
            }
            Self::Approval { digest, reasons } => (
                format!("it needs your approval: {}", text::listed(reasons.iter().map(|reason| &reason.message))),
                format!(
                    "Read `supervisor diff {name}`, then run `supervisor approve {name} --digest {}`.",
                    digest.short()
                ),
            ),
            Self::Dispute(findings) => {
                let all: String = findings.iter().map(|finding| format!("\n{finding}")).collect();
                let first = findings.first().map_or("FINDING", |finding| finding.id.as_str());
                (
                    format!("the builder disputes what its reviewer stands by, so you decide{all}"),
                    format!(
                        "`supervisor result {name}` has the builder's answer. Side with it by `supervisor dismiss {first} \
                         REASON`, or with the reviewer by `supervisor send {name} \"...\"`."
                    ),
                )
            }
            Self::AnsweredFeedback(findings) => {
                let all: String = findings.iter().map(|finding| format!("\n{finding}")).collect();
                let first = findings.first().map_or("FINDING", |finding| finding.id.as_str());
                (
                    format!("the builder sees nothing to change for the pull request, so you decide{all}"),
                    format!(
                        "`supervisor result {name}` has its answer. `supervisor dismiss {first} REASON` agrees, and posts \
                         that answer to a comment. To insist, use `supervisor send {name} \"...\"`."
                    ),
                )
            }
            Self::Waiver(check) => (
                format!("check `{check}` fails only in tests that fail on the target too"),
                format!(
                    "To do without those tests, run `supervisor waive {name} {}`, then `supervisor resume {name}`.\n\
                     If they are the builder's to mend, say so with `supervisor send {name} \"...\"`.",
                    shlex::try_quote(check).unwrap_or_default()
                ),
            ),
            Self::NoEdit => (
                "the builder has changed nothing yet".to_owned(),
                format!("It may have asked you something. Step in with `supervisor attach {name}`."),
            ),
            Self::UnjudgedComments(comments) => (
                format!(
                    "the builder has answered {}, and the project has no reviewer to judge that",
                    text::listed(comments)
                ),
                format!("Read `supervisor diff {name}`. If you are content, run `supervisor dismiss FINDING done`."),
            ),
        };
        Problem::new(cause, next).of_kind(ProblemKind::NeedsAttention)
    }
}
