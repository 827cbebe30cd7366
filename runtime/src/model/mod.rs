//! Plain data that every layer shares.

pub(crate) mod blocking;
mod budget;
mod caller;
mod failure;
#[cfg(test)]
pub(crate) mod faults;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
pub(crate) mod id;
pub(crate) mod json;
pub(crate) mod limits;
pub(crate) mod mcp;
mod output;
mod report;
mod secrets;
mod shutdown;
mod template;
pub(crate) mod text;
mod tool;

pub(crate) use budget::{Budget, Hold};
pub use caller::{Caller, Door};
pub(crate) use caller::{PageBinding, Workspace};
pub(crate) use failure::Waiting;
pub use failure::{Code, Failure};
pub(crate) use output::payload_size;
pub use output::{Outcome, Output};
pub(crate) use report::{Access, Accesses, Asker, LogLevel, LogSink, Progress, ProgressSink, ProgressThrottle, Usage};
pub(crate) use secrets::Secrets;
pub(crate) use shutdown::Shutdown;
pub(crate) use template::{UriTemplate, may_climb};
pub(crate) use tool::{Argument, Feature, Kind, Manifest, Need, Role, Tool, Wanted};
