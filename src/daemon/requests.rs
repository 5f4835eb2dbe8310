//! All that a client can ask of the daemon, each with the type of its reply.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use crate::engine::{
    AdoptOptions, Adopted, ApprovalReport, AuditReport, AuditRequest, GcOptions, LandOptions, LandReport,
    PublishReport, QueueOutcome, Removal, Stored, UndoReport,
};
use crate::gate::GateDecision;
use crate::model::{self, Adoption, ChangeName, ChangeSummary, FindingId, Objection, QuestionId, StreamId, Usd};
use crate::project::Project;
pub use crate::project::PublishOptions;
use crate::request::ChangeRequest;
use crate::terminal::tmux;

pub trait Request: Into<AnyRequest> + Send {
    type Reply: Serialize + DeserializeOwned + Send;
}

/// Makes a struct of each request, and the enum in which any of them is sent.
macro_rules! requests {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty),* } -> $reply:ty;)*) => {
        $(
            $(#[$doc])*
            #[derive(Serialize, Deserialize)]
            pub struct $name { $(pub $field: $type),* }

            impl Request for $name {
                type Reply = $reply;
            }

            impl From<$name> for AnyRequest {
                fn from(request: $name) -> Self {
                    Self::$name(request)
                }
            }
        )*

        #[derive(Serialize, Deserialize, strum::IntoStaticStr)]
        pub enum AnyRequest { $($name($name)),* }
    };
}

requests! {
    /// Show sessions in this tmux session, and with `stay`, do not leave before `stop`. Gives the daemon's process id.
    Launch { tmux: Option<tmux::Session>, stay: bool } -> u32;
    /// The project as `launch` was given it, if it was.
    Launcher {} -> Option<Project>;
    /// An interactive builder's screen.
    Peek { change: ChangeName } -> Option<String>;
    /// If the answer is true, the connection then belongs to that builder's console.
    Attach { change: ChangeName } -> bool;
    Open { order: Box<ChangeRequest> } -> (StreamId, ChangeSummary);
    Adopt { adoption: Adoption, options: AdoptOptions } -> Adopted;
    OpenAudit { order: Box<AuditRequest> } -> (StreamId, ChangeName);
    /// Carries out an audit that has been opened, and forgets it.
    Audit { change: String } -> AuditReport;
    Wait { stream: StreamId } -> ();
    /// Gives the run, and the answer as it was understood.
    Answer { question: QuestionId, text: String } -> (StreamId, String);
    Resume { run: String } -> StreamId;
    Budget { run: String, usd: Usd } -> ();
    Cancel { run: String } -> StreamId;
    SendMessage { change: String, text: String } -> StreamId;
    Comment { change: String, digest: Option<String>, objection: Objection } -> FindingId;
    Verify { change: String, again: bool } -> GateDecision;
    Approve { change: String, digest: Option<String> } -> ApprovalReport;
    Dismiss { finding: FindingId, reason: String } -> ChangeName;
    Waive { change: String, check: String } -> StreamId;
    DeleteLessons { findings: Vec<FindingId> } -> ();
    Gc { options: GcOptions } -> Vec<Stored>;
    Land { change: String, options: LandOptions } -> LandReport;
    LandInQueue { changes: Vec<String>, options: LandOptions } -> Vec<QueueOutcome>;
    Publish { change: String, options: PublishOptions } -> PublishReport;
    /// The runs and changes whose pull requests are being followed.
    Followed {} -> Vec<StreamId>;
    Undo { change: String } -> UndoReport;
    Sync { change: String, target: Option<String> } -> model::Sync;
    Remove { change: String, force: bool } -> Removal;
}
