//! Bounds the time and stack of one validation.
//!
//! References and unions let a small schema take exponential time, and the validator has no limit
//! of its own. So each subschema gets one more keyword, which leaves the validator by unwinding
//! once the budget is spent. Where unwinding is off it fails instead, which ends a yes-or-no check
//! quickly but not a search for errors.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Instant;

use jsonschema::{Keyword, ValidationError};
use serde_json::{Value, json};

use super::walk;
use crate::model::limits;

pub(super) const KEYWORD: &str = "toolcellStep";
pub(super) const REFERENCES: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];
/// Keywords that can apply many subschemas to one value, or do much work on it. A small schema
/// without them costs about as much as parsing the value did.
const COSTLY: [&str; 11] = [
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "contains",
    "patternProperties",
    "dependentSchemas",
    "dependencies",
    "pattern",
    "uniqueItems",
];
const CHEAP_BYTES: usize = limits::KIB;

/// Memory for finding out why a value failed. Each failed branch of a union keeps a copy of it.
const EXPLANATION_BYTES: usize = 128 * limits::MIB;

#[derive(Clone, Copy)]
struct Budget {
    deadline: Instant,
    stack_base: usize,
    /// How many copies of a value one step may make, and the bytes of them so far.
    copies: usize,
    copied: usize,
    spent: bool,
}

thread_local! {
    static BUDGET: Cell<Option<Budget>> = const { Cell::new(None) };
}

fn stack_position() -> usize {
    let marker = 0_u8;
    std::ptr::from_ref(std::hint::black_box(&marker)).addr()
}

/// Roughly what a copy of the value costs in memory.
fn weight(value: &Value) -> usize {
    100 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(map) => map.iter().map(|(key, value)| key.len() + weight(value)).sum(),
        _ => 0,
    }
}

/// Runs a validation of `value` that may make so many `copies` of each part. `None` if it ran out
/// of budget.
pub(super) fn within<T>(value: &Value, copies: usize, validate: impl FnOnce() -> T) -> Option<T> {
    let deadline = Instant::now() + limits::VALIDATION_TIME;
    BUDGET.set(Some(Budget { deadline, stack_base: stack_position(), copies, copied: 0, spent: false }));
    let verdict = catch_unwind(AssertUnwindSafe(|| Step.is_valid(value).then(validate))).ok().flatten();
    BUDGET.take().filter(|budget| !budget.spent).and(verdict)
}

pub(super) struct Step;

impl<'i> Keyword<'i> for Step {
    fn validate(&self, instance: &'i Value) -> Result<(), ValidationError<'i>> {
        if self.is_valid(instance) { Ok(()) } else { Err(ValidationError::custom("out of budget")) }
    }

    fn is_valid(&self, instance: &'i Value) -> bool {
        let Some(mut budget) = BUDGET.get() else { return true };
        if budget.copies > 0 {
            budget.copied = budget.copied.saturating_add(budget.copies.saturating_mul(weight(instance)));
        }
        budget.spent |= budget.copied > EXPLANATION_BYTES
            || budget.stack_base.abs_diff(stack_position()) > limits::VALIDATION_STACK
            || Instant::now() > budget.deadline;
        BUDGET.set(Some(budget));
        if budget.spent && cfg!(panic = "unwind") {
            resume_unwind(Box::new(()));
        }
        !budget.spent
    }
}

/// Adds the counting keyword, if the schema could be costly. `siblings` says whether its dialect
/// applies the keywords beside a `$ref`.
pub(super) fn instrument(schema: &mut Value, siblings: bool) -> Result<(), String> {
    let costly = walk::count_keys(schema, &REFERENCES) + walk::count_keys(schema, &COSTLY);
    if costly == 0 && schema.to_string().len() < CHEAP_BYTES {
        return Ok(());
    }
    add_steps(schema, siblings)
}

fn add_steps(value: &mut Value, siblings: bool) -> Result<(), String> {
    let schema = match value {
        Value::Array(items) => return items.iter_mut().try_for_each(|item| add_steps(item, siblings)),
        Value::Object(schema) => schema,
        _ => return Ok(()),
    };
    // A reference can point into data, where no step may be added.
    schema.remove("default");
    schema.remove("examples");
    if walk::DATA.iter().filter_map(|key| schema.get(*key)).any(|data| walk::count_keys(data, &REFERENCES) > 0) {
        return Err("it has a `$ref` inside `const` or `enum`".into());
    }
    walk::children(schema).into_iter().try_for_each(|child| add_steps(child, siblings))?;

    // The validator runs its own keywords before ours and stops at the first failure, so a step
    // that must come first goes at the head of an `allOf`.
    let mut first = Vec::new();
    for keyword in REFERENCES {
        first.extend(schema.remove(keyword).map(|target| json!({ keyword: target })));
    }
    if !first.is_empty() {
        if !siblings && first[0].get("$ref").is_some() {
            schema.retain(|key, _| matches!(key.as_str(), "$schema" | "definitions" | "$defs"));
        }
        first.insert(0, json!({ KEYWORD: true }));
        match schema.entry("allOf").or_insert_with(|| json!([])) {
            Value::Array(all) => all.append(&mut first),
            _ => return Err("its `allOf` is not a list".into()),
        }
    }
    if let Some(contains) = schema.get_mut("contains").filter(|contains| contains.is_object()) {
        *contains = json!({ "allOf": [{ KEYWORD: true }, contains.take()] });
    }
    schema.insert(KEYWORD.into(), true.into());
    Ok(())
}
