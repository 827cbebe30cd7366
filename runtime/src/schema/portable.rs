//! A schema in the form that every major client accepts: an object root with `properties`, no union
//! at the root, no `$ref`, one `type` on each node, `items` on every array, no boolean schemas.
//!
//! It only guides the model. The original still validates every call.

use serde_json::{Map, Value, json};

type Node = Map<String, Value>;

/// Inlining can make a schema exponentially larger; past this many nodes, the rest are plain.
const NODES: usize = 5_000;
const DEPTH: usize = 24;
/// Keywords that clients pass on, and that hold no subschema.
const KEPT: [&str; 17] = [
    "title",
    "description",
    "enum",
    "default",
    "examples",
    "format",
    "pattern",
    "minLength",
    "maxLength",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minItems",
    "maxItems",
    "uniqueItems",
];

pub(crate) fn portable(schema: &Value) -> Value {
    let mut simplifier = Simplifier { root: schema, open: vec!["#"], nodes: 0, bytes: 0 };
    let mut root = simplifier.flatten(schema, 0);
    root.retain(|key, _| {
        matches!(key.as_str(), "title" | "description" | "properties" | "required" | "additionalProperties")
    });
    root.shift_insert(0, "type".into(), "object".into());
    root.entry("properties").or_insert_with(|| json!({}));
    root.into()
}

/// The schema untouched, but for what MCP requires of its root.
pub(crate) fn as_object(schema: &Value) -> Value {
    let mut root = without_boolean_properties(schema);
    root["type"] = "object".into();
    root
}

/// The same schema with each of its root's properties as an object. The official 1.x client refuses
/// a whole list in which one is `true` or `false`.
pub(crate) fn without_boolean_properties(schema: &Value) -> Value {
    let mut schema = schema.clone();
    for property in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut) {
        if let Some(allowed) = property.as_bool() {
            *property = if allowed { json!({}) } else { json!({"not": {}}) };
        }
    }
    schema
}

/// Whether an input schema is in the portable form already.
pub(crate) fn is_portable(schema: &Value) -> bool {
    fn is_plain(node: &Value) -> bool {
        let branches = ["anyOf", "oneOf", "allOf"].iter().filter_map(|key| node[key].as_array()).flatten();
        let mut below = node["properties"]
            .as_object()
            .into_iter()
            .flat_map(Map::values)
            .chain(node.get("items"))
            .chain(branches.clone());
        node.get("$ref").is_none()
            && (node["type"].is_string() || branches.count() > 0)
            && (node["type"] != "array" || node["items"].is_object())
            && below.all(is_plain)
    }
    schema["properties"].is_object()
        && ["anyOf", "oneOf", "allOf"].iter().all(|key| schema.get(key).is_none())
        && is_plain(schema)
}

struct Simplifier<'a> {
    root: &'a Value,
    /// The references that are being inlined.
    open: Vec<&'a str>,
    nodes: usize,
    bytes: usize,
}

impl<'a> Simplifier<'a> {
    fn simplify(&mut self, schema: &'a Value, depth: usize) -> Value {
        let mut node = self.flatten(schema, depth);
        let kind = node.get("type").cloned().unwrap_or_else(|| guess_type(&node).into());
        if kind == "array" {
            node.entry("items").or_insert_with(|| json!({"type": "string"}));
        }
        node.shift_insert(0, "type".into(), kind);
        node.into()
    }

    /// One node with its references and unions folded in. It may still lack a type.
    fn flatten(&mut self, schema: &'a Value, depth: usize) -> Node {
        let mut node = Node::new();
        self.nodes += 1;
        let Some(schema) = schema.as_object() else { return node };
        if let Some(kind) = schema.get("type").and_then(one_type) {
            node.insert("type".into(), kind.into());
        }
        if self.nodes > NODES || depth > DEPTH || self.bytes > crate::model::limits::SCHEMA_BYTES {
            return node;
        }
        for (key, value) in schema {
            match key.as_str() {
                "const" => drop(node.insert("enum".into(), json!([value]))),
                "default" if value.is_null() => {}
                key if KEPT.contains(&key) => drop(node.insert(key.into(), value.clone())),
                _ => continue,
            }
            self.bytes += value.to_string().len();
        }
        if let Some(Value::Array(choices)) = node.get_mut("enum") {
            choices.retain(|choice| !choice.is_null());
        }
        self.add_children(schema, &mut node, depth + 1);
        if let Some(target) = schema.get("$ref").and_then(Value::as_str) {
            intersect(&mut node, self.inline(target, depth + 1));
        }
        let list = |key: &str| schema.get(key).and_then(Value::as_array).into_iter().flatten();
        for part in list("allOf") {
            intersect(&mut node, self.flatten(part, depth + 1));
        }
        let branches =
            list("anyOf").chain(list("oneOf")).filter(|branch| branch["type"] != "null" && **branch != false);
        let union = branches.map(|branch| self.flatten(branch, depth + 1)).reduce(unite);
        intersect(&mut node, union.unwrap_or_default());
        node
    }

    fn add_children(&mut self, schema: &'a Node, node: &mut Node, depth: usize) {
        if let Some(Value::Object(properties)) = schema.get("properties") {
            let allowed = properties.iter().filter(|(_, property)| **property != false);
            let listed: Node = allowed.map(|(name, property)| (name.clone(), self.simplify(property, depth))).collect();
            self.bytes += listed.keys().map(String::len).sum::<usize>();
            node.insert("properties".into(), listed.into());
        }
        if let Some(required @ Value::Array(_)) = schema.get("required") {
            self.bytes += required.to_string().len();
            node.insert("required".into(), required.clone());
        }
        match schema.get("additionalProperties") {
            Some(Value::Bool(false)) => drop(node.insert("additionalProperties".into(), false.into())),
            Some(rest @ Value::Object(rule)) if !rule.is_empty() => {
                node.insert("additionalProperties".into(), self.simplify(rest, depth));
            }
            _ => {}
        }
        let tuple = ["prefixItems", "items"].iter().find_map(|key| schema.get(*key)?.as_array()?.first());
        if let Some(items) = schema.get("items").filter(|items| items.is_object()).or(tuple) {
            node.insert("items".into(), self.simplify(items, depth));
        }
    }

    fn inline(&mut self, reference: &'a str, depth: usize) -> Node {
        let pointer = reference
            .strip_prefix('#')
            .map(|pointer| percent_encoding::percent_decode_str(pointer).decode_utf8_lossy());
        let Some(target) = pointer.and_then(|pointer| self.root.pointer(&pointer)) else { return Node::new() };
        if self.open.contains(&reference) {
            let kind = target.get("type").and_then(one_type).unwrap_or("object");
            return Node::from_iter([("type".to_owned(), kind.into())]);
        }
        self.open.push(reference);
        let node = self.flatten(target, depth);
        self.open.pop();
        node
    }
}

fn one_type(written: &Value) -> Option<&str> {
    match written {
        Value::Array(kinds) => kinds.iter().filter_map(Value::as_str).find(|kind| *kind != "null"),
        kind => kind.as_str(),
    }
    .filter(|kind| kind.len() <= "boolean".len())
}

fn guess_type(node: &Node) -> &'static str {
    let has = |keys: &[&str]| keys.iter().any(|key| node.contains_key(*key));
    match node.get("enum").map(|choices| &choices[0]).or(node.get("default")) {
        Some(Value::Bool(_)) => "boolean",
        Some(Value::Number(_)) => "number",
        Some(Value::Array(_)) => "array",
        Some(Value::Object(_)) => "object",
        _ if has(&["properties", "required", "additionalProperties"]) => "object",
        _ if has(&["items", "minItems", "maxItems"]) => "array",
        _ if has(&["minimum", "maximum", "multipleOf"]) => "number",
        _ => "string",
    }
}

fn extend_unique(list: &mut Vec<Value>, more: Vec<Value>) {
    let mut seen: std::collections::HashSet<String> = list.iter().map(Value::to_string).collect();
    list.extend(more.into_iter().filter(|item| seen.insert(item.to_string())));
}

/// Adds what `other` demands to `node`, whose own words win.
fn intersect(node: &mut Node, other: Node) {
    for (key, value) in other {
        match (key.as_str(), node.get_mut(&key), value) {
            ("properties", Some(Value::Object(own)), Value::Object(more)) => {
                for (name, property) in more {
                    own.entry(name).or_insert(property);
                }
            }
            ("required", Some(Value::Array(own)), Value::Array(more)) => extend_unique(own, more),
            (_, None, value) => drop(node.insert(key, value)),
            _ => {}
        }
    }
}

/// One node that admits both branches, or the first if their types differ.
fn unite(mut node: Node, mut other: Node) -> Node {
    let kind = |node: &Node| node.get("type").cloned().unwrap_or_else(|| guess_type(node).into());
    if kind(&node) != kind(&other) {
        return node;
    }
    if let Some(Value::Object(more)) = other.remove("properties")
        && let Value::Object(own) = node.entry("properties").or_insert_with(|| json!({}))
    {
        for (name, property) in more {
            match (own.get_mut(&name), property) {
                (Some(Value::Object(first)), Value::Object(second)) => *first = unite(std::mem::take(first), second),
                (_, property) => drop(own.insert(name, property)),
            }
        }
    }
    node.retain(|key, own| match (key.as_str(), own, other.remove(key)) {
        ("properties" | "type" | "items", ..) => true,
        ("enum", Value::Array(own), Some(Value::Array(more))) => {
            extend_unique(own, more);
            true
        }
        ("required", Value::Array(own), Some(Value::Array(more))) => {
            own.retain(|name| more.contains(name));
            !own.is_empty()
        }
        (_, own, more) => more.as_ref() == Some(own),
    });
    node
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_union_at_the_root_becomes_one_object() {
        let branch = |tag: &str, own: &str| json!({"type": "object", "properties": {"by": {"const": tag}, own: {"type": "string"}}, "required": ["by", own]});
        assert_eq!(
            portable(&json!({"oneOf": [branch("id", "id"), branch("mail", "address")]})),
            json!({"type": "object", "required": ["by"], "properties": {
                "by": {"type": "string", "enum": ["id", "mail"]}, "id": {"type": "string"}, "address": {"type": "string"},
            }})
        );
    }

    #[test]
    fn every_property_has_one_type_and_every_array_has_items() {
        let listed = portable(&json!({"properties": {
            "a": {"type": "array"}, "b": {"type": ["array", "null"]}, "c": true, "d": false,
            "e": {"anyOf": [{"type": "null"}, {"type": "integer"}], "description": "kept"},
        }}));
        let array = json!({"type": "array", "items": {"type": "string"}});
        assert_eq!(
            listed["properties"],
            json!({"a": array, "b": array, "c": {"type": "string"}, "e": {"type": "integer", "description": "kept"}})
        );
    }

    #[test]
    fn references_are_inlined_and_cycles_end() {
        let listed = portable(&json!({
            "$defs": {"node": {"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}}},
            "properties": {"head": {"$ref": "#/$defs/node"}, "again": {"$ref": "#"}},
        }));
        assert_eq!(
            listed["properties"],
            json!({"head": {"type": "object", "properties": {"next": {"type": "object"}}}, "again": {"type": "object"}})
        );
    }

    #[test]
    fn inlining_is_bounded() {
        let defs: Node = (0..40)
            .map(|n| {
                let next = json!({"$ref": format!("#/$defs/d{}", n + 1)});
                (format!("d{n}"), json!({"properties": {"a": next, "b": next, "c": next, "d": next}}))
            })
            .collect();
        assert!(portable(&json!({"$defs": defs, "$ref": "#/$defs/d0"})).to_string().len() < 1 << 20);
        let properties: Node = (0..900).map(|n| (n.to_string(), json!({"$ref": "#/$defs/d"}))).collect();
        let repeated = json!({"$defs": {"d": {"required": ["x".repeat(100_000)]}}, "properties": properties});
        assert!(portable(&repeated).to_string().len() < 1 << 20);
    }
}
