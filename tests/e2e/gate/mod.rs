//! What a call must pass, and what is recorded of it.

mod admission;
mod approvals;
mod audit;
#[cfg(target_os = "linux")]
mod budgets;
mod calls;
mod diffs;
mod outflow;
mod prices;
#[cfg(target_os = "linux")]
mod rechecks;
mod request_ids;
mod schemas;
mod standing;
mod tasks;
