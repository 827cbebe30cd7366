//! JSON Schema: checking values against untrusted schemas, and listing schemas so that clients accept them.

mod budget;
mod portable;
mod sample;
mod validator;
mod walk;

pub(crate) use portable::{as_object, is_portable, portable, without_boolean_properties};
pub(crate) use sample::sample;
pub(crate) use validator::Validator;
pub(crate) use walk::patterns;
