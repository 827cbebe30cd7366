//! The host's state: tokens, the audit log, calls in flight, tasks and guests' keys.
//!
//! A back end offers only [`interface::Op`]: reads, atomic transactions and one chained log. The
//! other modules here build on that, and so work on every back end.

pub(crate) mod accounts;
pub(crate) mod activity;
mod addresses;
pub(crate) mod approvals;
pub(crate) mod approvers;
pub(crate) mod audit;
pub(crate) mod backup;
pub(crate) mod calls;
mod chain;
pub(crate) mod denials;
mod embedded;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod handle;
mod interface;
pub(crate) mod keyvalue;
mod lazy;
pub(crate) mod outflow;
mod pairings;
pub(crate) mod policies;
mod postgres;
mod rates;
mod recovery;
pub(crate) mod search;
pub(crate) mod standing;
#[cfg(test)]
mod suite;
pub(crate) mod tasks;
pub(crate) mod tokens;

pub(crate) use chain::Link;
pub(crate) use handle::{Batch, Store};
pub(crate) use interface::{Recovered, StoreError, Transaction};
pub(crate) use lazy::LazyStore;
#[cfg(test)]
pub(crate) use suite::with_store;
