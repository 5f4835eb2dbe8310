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
    Choices(Choices),
    /// A task was started, as this change.
    Started(ChangeName),
    Done(Result<(Tone, String)>),
    /// An action failed, and this is what the user had typed for it.
    Undelivered(Problem, Box<Action>),
}

/// What a new task can be given. Of the routes, the usual one is first.
#[derive(Default)]
pub struct Choices {
    pub routes: Vec<String>,
    pub agents: Vec<String>,
    pub target: Option<String>,
}

/// As typed. What is left empty is as `run` would have it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NewTask {
    pub task: String,
    pub name: String,
    pub route: String,
    pub agent: String,
    pub target: String,
    pub interactive: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Program {
    Attach,
    Shell,
    Editor,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Run(NewTask),
    Send { change: ChangeName, text: String },
    Comment { change: ChangeName, digest: Digest, path: String, line: Option<u32>, text: String },
    Answer { question: QuestionId, text: String },
    Dismiss { finding: FindingId, reason: String },
    Verify { change: ChangeName, again: bool },
    Approve { change: ChangeName, digest: Digest },
    Land { change: ChangeName, digest: Digest },
    LandInQueue { change: ChangeName, digest: Digest },
    Undo { change: ChangeName },
    Publish { change: ChangeName, digest: Digest },
    Cancel { change: ChangeName },
    Resume { change: ChangeName },
}

impl Action {
    /// The part that the user types, if it has one.
    pub fn text_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Run(NewTask { task: text, .. }) | Self::Dismiss { reason: text, .. } => Some(text),
            Self::Send { text, .. } | Self::Answer { text, .. } | Self::Comment { text, .. } => Some(text),
            _ => None,
        }
    }
}
