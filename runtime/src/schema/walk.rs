//! Where subschemas are in a schema.

use serde_json::{Map, Value};

/// Keywords whose value maps names to subschemas.
const NAMED: [&str; 7] = [
    "properties",
    "patternProperties",
    "dependentSchemas",
    "dependencies",
    "dependentRequired",
    "$defs",
    "definitions",
];
/// Keywords whose value is data, however much it looks like a schema.
pub(super) const DATA: [&str; 5] = ["const", "enum", "default", "examples", "$vocabulary"];

/// Every value directly below `schema` that is, or could be referred to as, a subschema.
pub(super) fn children(schema: &mut Map<String, Value>) -> Vec<&mut Value> {
    let mut found = Vec::new();
    for (keyword, value) in schema.iter_mut().filter(|(keyword, _)| !DATA.contains(&keyword.as_str())) {
        if NAMED.contains(&keyword.as_str()) && value.is_object() {
            found.extend(value.as_object_mut().into_iter().flat_map(Map::values_mut));
        } else {
            found.push(value);
        }
    }
    found
}

/// How often one of `keys` occurs in the value, at any depth.
pub(super) fn count_keys(value: &Value, keys: &[&str]) -> usize {
    match value {
        Value::Array(items) => items.iter().map(|item| count_keys(item, keys)).sum(),
        Value::Object(map) => {
            map.iter().map(|(key, value)| usize::from(keys.contains(&key.as_str())) + count_keys(value, keys)).sum()
        }
        _ => 0,
    }
}

/// The sum of `own` over the value and everything in it.
fn total(value: &Value, own: fn(&Value) -> usize) -> usize {
    own(value)
        + match value {
            Value::Array(items) => items.iter().map(|item| total(item, own)).sum(),
            Value::Object(map) => map.values().map(|member| total(member, own)).sum(),
            _ => 0,
        }
}

/// The branches of all the unions in a schema.
pub(super) fn union_branches(schema: &Value) -> usize {
    total(schema, |node| ["anyOf", "oneOf"].iter().filter_map(|key| node[key].as_array()).map(Vec::len).sum())
}

/// The regular expressions in a schema.
pub(crate) fn patterns(schema: &Value) -> usize {
    total(schema, |node| {
        usize::from(node["pattern"].is_string()) + node["patternProperties"].as_object().map_or(0, Map::len)
    })
}
