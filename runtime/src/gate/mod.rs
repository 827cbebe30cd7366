//! The one path that every call takes. `docs/architecture.md` lists its stages.

mod addresses;
mod admit;
mod approve;
mod authorize;
mod call;
mod decide;
mod facade;
mod hooks;
mod identify;
mod lifecycle;
mod operate;
mod others;
mod pages;
mod pair;
mod pay;
mod record;
mod recorder;
mod repeat;
mod run;
mod sign_in;
mod tasks;
mod validate;

pub(crate) use approve::{LONGEST_WAIT_SECONDS, STATUS_TOOL};
pub(crate) use authorize::{View, why_hidden, why_refused};
pub(crate) use call::{Answer, AsTask, Call, Done};
pub(crate) use decide::Decider;
pub(crate) use facade::{DESCRIBE_TOOL, ENTRIES, INVOKE_TOOL};
pub use hooks::CallEvent;
pub(crate) use hooks::Hook;
pub(crate) use identify::Credential;
pub(crate) use lifecycle::{Gate, Options};
pub(crate) use operate::Operator;
pub(crate) use pages::Opened;
pub(crate) use tasks::TaskSink;
