//! What goes into the gate, what comes out, and what is known of a call in between.

use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::preview::Asking;
use super::rerun::Racing;
use crate::approvals::{Approved, Awaiting};
use crate::budgets::MessageRoom;
use crate::catalog::{Hidden, Served, View};
use crate::model::{Asker, Code, Failure, Feature, Hold, LogSink, Outcome, ProgressSink, id, limits, text};
use crate::store::StoreError;
use crate::store::audit::{Decision, Record};
use crate::store::tasks::Task;
use crate::tasks::AsTask;
use crate::telemetry::TraceParent;

/// A call as a door hands it in.
pub(crate) struct Call {
    pub view: View,
    /// What `tool` must name. A door for tools cannot reach a resource or a prompt.
    pub feature: Option<Feature>,
    pub tool: String,
    pub arguments: Value,
    pub request_id: Option<String>,
    pub task: Option<AsTask>,
    pub progress: Option<ProgressSink>,
    pub log: Option<LogSink>,
    pub asker: Option<Asker>,
    /// Stops the call, unless it has become a task.
    pub cancel: CancellationToken,
    pub approved: Option<Approved>,
    /// What its arguments take of the budget for requests.
    pub room: Option<MessageRoom>,
}

impl Call {
    pub(crate) fn new(view: View, tool: String, arguments: Option<Value>) -> Self {
        let arguments = arguments.filter(|arguments| !arguments.is_null());
        Self {
            view,
            feature: Some(Feature::Tool),
            tool,
            arguments: arguments.unwrap_or_else(|| Value::Object(Default::default())),
            request_id: None,
            task: None,
            progress: None,
            log: None,
            asker: None,
            cancel: CancellationToken::new(),
            approved: None,
            room: None,
        }
    }

    /// A call of a resource, a prompt or a completion, by its key.
    pub(crate) fn of(feature: Feature, view: View, key: String, arguments: Value) -> Self {
        Self { feature: Some(feature), ..Self::new(view, key, Some(arguments)) }
    }
}

/// An outcome, with what its caller is not told.
pub(crate) struct Done {
    pub outcome: Outcome,
    /// Why a tool was not found.
    pub hidden: Option<Hidden>,
    /// Whether the tool was started.
    pub ran: bool,
    /// What the outcome takes of the budget for unread answers, until the door has its text.
    pub room: Option<Hold>,
}

impl From<Outcome> for Done {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, hidden: None, ran: false, room: None }
    }
}

impl From<Failure> for Done {
    fn from(failure: Failure) -> Self {
        Err(failure).into()
    }
}

pub(crate) enum Answer {
    Done(Done),
    Task(Task),
    AwaitingApproval(Awaiting),
}

impl Answer {
    /// For a door that can hand out a task. A call that awaits approval without one is done for now.
    #[expect(clippy::result_large_err, reason = "both are answers, and neither is rare")]
    pub(crate) fn task_or_done(self) -> Result<Task, Done> {
        match self {
            Self::Done(done) => Err(done),
            Self::Task(task) => Ok(task),
            Self::AwaitingApproval(Awaiting { task, notice }) => task.ok_or_else(|| notice.into()),
        }
    }

    /// The answer to a call that did not ask for a task.
    pub(crate) fn inline(self) -> Done {
        self.task_or_done()
            .err()
            .unwrap_or_else(|| Failure::new(Code::Internal, "the call became a task unasked.").into())
    }
}

/// How a stage ends a call before it runs.
pub(super) struct EarlyAnswer(pub Box<Answer>);

impl From<Answer> for EarlyAnswer {
    fn from(answer: Answer) -> Self {
        Self(Box::new(answer))
    }
}

impl From<Done> for EarlyAnswer {
    fn from(done: Done) -> Self {
        Answer::Done(done).into()
    }
}

impl From<Failure> for EarlyAnswer {
    fn from(failure: Failure) -> Self {
        Done::from(failure).into()
    }
}

impl From<StoreError> for EarlyAnswer {
    fn from(error: StoreError) -> Self {
        Failure::from(error).into()
    }
}

/// One call on its way through the gate.
pub(super) struct CallState {
    pub call: Call,
    /// Each stage adds what it has learned.
    pub record: Record,
    /// What the call has been found to mean.
    pub served: Option<Arc<Served>>,
    /// Whether it has been counted against its rate.
    pub is_counted: bool,
    pub outflow: Option<Box<crate::grants::Outflow>>,
    /// Only for a call that needs approval and has not had it from a person.
    pub asking: Option<Box<Asking>>,
    /// Whether it has waited since its tool was looked up.
    pub has_waited: bool,
    pub started: Instant,
    pub span: Option<TraceParent>,
    /// Only for a call that may be run again if it loses a race for its keys.
    pub racing: Option<Box<Racing>>,
}

impl CallState {
    pub(super) fn new(call: Call, span: Option<TraceParent>) -> Self {
        let record = Record {
            id: Some(id::unique()),
            door: Some(call.view.door),
            tool: Some(text::cut(&call.tool, limits::NAME_BYTES).into()),
            decision: Some(Decision::Refused),
            approval: call.approved.as_ref().map(|approved| approved.id().into()),
            approver: call.approved.as_ref().map(|approved| approved.by().into()),
            ..Record::event("call")
        };
        Self {
            // Its run in the overlay was.
            is_counted: call.approved.as_ref().is_some_and(Approved::has_proposal),
            call,
            record,
            served: None,
            asking: None,
            outflow: None,
            has_waited: false,
            started: Instant::now(),
            span,
            racing: None,
        }
    }

    pub(super) fn id(&self) -> &str {
        self.record.id.as_deref().unwrap_or_default()
    }

    pub(super) fn note_duration(&mut self) {
        self.record.duration_us = Some(u64::try_from(self.started.elapsed().as_micros()).unwrap_or(u64::MAX));
    }
}
