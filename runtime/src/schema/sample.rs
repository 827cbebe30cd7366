//! A plausible value for a schema, for smoke tests and examples. It may miss a pattern.

use serde_json::Value;

/// `schema` is in the portable form, so it has no references or unions.
pub(crate) fn sample(schema: &Value) -> Value {
    let given = [&schema["examples"][0], &schema["default"], &schema["enum"][0]];
    if let Some(value) = given.into_iter().find(|value| !value.is_null()) {
        return value.clone();
    }
    let at_least = |key: &str, usual: u64| schema[key].as_u64().unwrap_or(usual).min(64) as usize;
    match schema["type"].as_str() {
        Some("object") => {
            let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            required.map(|name| (name, sample(&schema["properties"][name]))).collect()
        }
        // One item however many are asked for, since nested minimums would multiply.
        Some("array") => vec![sample(&schema["items"]); at_least("minItems", 0).min(1)].into(),
        Some("integer" | "number") => {
            schema["minimum"].as_i64().unwrap_or(0).max(1).min(schema["maximum"].as_i64().unwrap_or(i64::MAX)).into()
        }
        Some("boolean") => false.into(),
        _ => "example"
            .chars()
            .cycle()
            .take(at_least("minLength", 0).max(7).min(at_least("maxLength", 64)))
            .collect::<String>()
            .into(),
    }
}
