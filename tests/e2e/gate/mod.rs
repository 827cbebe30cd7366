//! What a call must pass, and what is recorded of it.

mod admission;
mod approvals;
mod audit;
mod budgets;
mod calls;
mod diffs;
mod outflow;
mod prices;
mod rechecks;
mod request_ids;
mod schemas;
mod standing;
mod tasks;
