//! JSON Schema: checking values against untrusted schemas, and listing schemas so that clients accept them.

mod budget;
mod portable;
mod validator;
mod walk;

pub(crate) use portable::{as_object, portable};
pub(crate) use validator::Validator;
