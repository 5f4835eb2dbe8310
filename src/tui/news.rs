//! What passes between the dashboard and its threads.

use super::pager::Page;
use super::pages::Tab;
use super::row::Row;
use crate::model::{ChangeName, Digest, FindingId, QuestionId};
use crate::view::Tone;
use crate::{Problem, Result};

pub enum News {
    Rows(Result<Vec<Row>>),
    /// How many finished runs and changes have no row.
    Older(usize),
    Page(ChangeName, Tab, Page),
    /// A task was started, as this change.
    Started(ChangeName),
    Done(Result<(Tone, String)>),
    /// An action failed, and this is what the user had typed for it.
    Undelivered(Problem, Box<Action>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Run { task: String, interactive: bool },
    Send { change: ChangeName, text: String },
    Comment { change: ChangeName, digest: Digest, path: String, line: Option<u32>, text: String },
    Answer { question: QuestionId, text: String },
    Dismiss { finding: FindingId, reason: String },
    Verify { change: ChangeName, again: bool },
    Approve { change: ChangeName, digest: Digest },
    Land { change: ChangeName, digest: Digest },
    Publish { change: ChangeName, digest: Digest },
    Cancel { change: ChangeName },
    Resume { change: ChangeName },
}

impl Action {
    /// The part that the user types, if it has one.
    pub fn text_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Run { task: text, .. } | Self::Dismiss { reason: text, .. } => Some(text),
            Self::Send { text, .. } | Self::Answer { text, .. } | Self::Comment { text, .. } => Some(text),
            _ => None,
        }
    }
}
