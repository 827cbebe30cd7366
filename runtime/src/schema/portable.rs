//! A schema in the form that every major client accepts: an object root with `properties`, no union
//! at the root, no `$ref`, one `type` on each node or on each branch of its `anyOf`, `items` on every array, no boolean schemas.
//!
//! It only guides the model. The original still validates every call.

use serde_json::{Map, Value, json};

type Node = Map<String, Value>;

/// Inlining can make a schema exponentially larger; past this many nodes, the rest are plain.
const NODES: usize = 5_000;
const DEPTH: usize = 24;
const TYPES: [&str; 7] = ["string", "number", "integer", "boolean", "object", "array", "null"];
const ANY: [&str; 6] = ["string", "number", "boolean", "object", "array", "null"];
/// What is said of a value, whichever type it has.
const ABOUT: [&str; 4] = ["title", "description", "default", "examples"];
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
    let mut simplifier = Simplifier { root: schema, open: vec!["#"], wanted: "object", nodes: 0, bytes: 0 };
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
    /// Of the types that a schema admits, the one that is being written out.
    wanted: &'static str,
    nodes: usize,
    bytes: usize,
}

impl<'a> Simplifier<'a> {
    /// Null is offered only where the value cannot be left out instead.
    fn simplify(&mut self, schema: &'a Value, depth: usize, keeps_null: bool) -> Value {
        let mut kinds = self.types_of(schema, depth);
        kinds.retain(|kind| keeps_null || *kind != "null");
        let outer = self.wanted;
        let mut branches: Vec<Node> = kinds.into_iter().map(|kind| self.as_type(schema, kind, depth)).collect();
        self.wanted = outer;
        if branches.len() < 2 {
            return branches.pop().map_or(json!({"type": "null"}), Value::from);
        }
        let mut union: Node =
            ABOUT.iter().filter_map(|key| Some(((*key).into(), branches[0].get(*key)?.clone()))).collect();
        branches.iter_mut().for_each(|branch| branch.retain(|key, own| union.get(key) != Some(own)));
        union.insert("anyOf".into(), branches.into());
        union.into()
    }

    fn as_type(&mut self, schema: &'a Value, kind: &'static str, depth: usize) -> Node {
        self.wanted = kind;
        let mut node = self.flatten(schema, depth);
        node.retain(|key, _| kind != "null" || ABOUT.contains(&key.as_str()));
        if kind == "array" {
            let any = ANY.iter().filter(|kind| **kind != "array").map(|kind| json!({"type": kind}));
            node.entry("items").or_insert_with(|| json!({"anyOf": any.collect::<Value>()}));
        }
        node.shift_insert(0, "type".into(), kind.into());
        node
    }

    fn types_of(&mut self, schema: &Value, depth: usize) -> Vec<&'static str> {
        self.nodes += 1;
        let list = |key: &str| schema[key].as_array().into_iter().flatten();
        let has = |keys: &[&str]| keys.iter().any(|key| schema.get(key).is_some());
        let mut kinds: Vec<_> = if has(&["type"]) {
            list("type")
                .chain([&schema["type"]])
                .filter_map(|kind| TYPES.into_iter().find(|known| kind == known))
                .collect()
        } else if has(&["const", "enum"]) {
            list("enum").chain(schema.get("const")).map(type_of).collect()
        } else if self.nodes > NODES || depth > DEPTH || has(&["properties", "required", "additionalProperties"]) {
            vec!["object"]
        } else if let Some(target) = schema["$ref"].as_str().and_then(|reference| self.target_of(reference)) {
            self.types_of(target, depth + 1)
        } else if has(&["anyOf", "oneOf"]) {
            list("anyOf")
                .chain(list("oneOf"))
                .filter(|branch| **branch != false)
                .flat_map(|branch| self.types_of(branch, depth + 1))
                .collect()
        } else {
            let of_parts = list("allOf").map(|part| self.types_of(part, depth + 1)).find(|kinds| *kinds != ANY);
            let hints: [(&[&str], _); 3] = [
                (&["items", "minItems", "maxItems"], "array"),
                (&["minimum", "maximum", "multipleOf"], "number"),
                (&["pattern", "format", "minLength", "maxLength"], "string"),
            ];
            of_parts
                .or_else(|| hints.into_iter().find(|(keys, _)| has(keys)).map(|(_, kind)| vec![kind]))
                .unwrap_or_default()
        };
        let mut seen = std::collections::HashSet::new();
        kinds.retain(|kind| seen.insert(*kind));
        // Null comes last, so that the first branch has the schema's words.
        kinds.sort_by_key(|kind| *kind == "null");
        if kinds.is_empty() { ANY.into() } else { kinds }
    }

    fn target_of(&self, reference: &str) -> Option<&'a Value> {
        self.root.pointer(&percent_encoding::percent_decode_str(reference.strip_prefix('#')?).decode_utf8_lossy())
    }

    /// One node of the wanted type, with its references and unions folded in.
    fn flatten(&mut self, schema: &'a Value, depth: usize) -> Node {
        let mut node = Node::new();
        self.nodes += 1;
        let Some(schema) = schema.as_object() else { return node };
        if self.nodes > NODES || depth > DEPTH || self.bytes > crate::model::limits::SCHEMA_BYTES {
            return node;
        }
        for (key, value) in schema {
            match key.as_str() {
                "const" => drop(node.insert("enum".into(), json!([value]))),
                "default" if value.is_null() => {}
                // Draft 4 had these as switches.
                "exclusiveMinimum" | "exclusiveMaximum" if !value.is_number() => {}
                key if KEPT.contains(&key) => drop(node.insert(key.into(), value.clone())),
                _ => continue,
            }
            self.bytes += value.to_string().len();
        }
        if let Some(Value::Array(choices)) = node.get_mut("enum") {
            choices.retain(|choice| type_of(choice) == self.wanted || (choice.is_number() && self.wanted == "integer"));
        }
        self.add_children(schema, &mut node, depth + 1);
        if let Some(target) = schema.get("$ref").and_then(Value::as_str) {
            intersect(&mut node, self.inline(target, depth + 1));
        }
        let list = |key: &str| schema.get(key).and_then(Value::as_array).into_iter().flatten();
        for part in list("allOf") {
            intersect(&mut node, self.flatten(part, depth + 1));
        }
        let mut branches: Vec<_> = list("anyOf").chain(list("oneOf")).filter(|branch| **branch != false).collect();
        let wanted = self.wanted;
        branches.retain(|branch| self.types_of(branch, depth + 1).contains(&wanted));
        let union = branches.into_iter().map(|branch| self.flatten(branch, depth + 1)).reduce(unite);
        intersect(&mut node, union.unwrap_or_default());
        node
    }

    fn add_children(&mut self, schema: &'a Node, node: &mut Node, depth: usize) {
        if let Some(Value::Object(properties)) = schema.get("properties").filter(|_| self.wanted == "object") {
            let is_required = |name: &str| {
                schema
                    .get("required")
                    .and_then(Value::as_array)
                    .is_some_and(|names| names.iter().any(|known| known == name))
            };
            let allowed = properties.iter().filter(|(_, property)| **property != false);
            let listed: Node = allowed
                .map(|(name, property)| (name.clone(), self.simplify(property, depth, is_required(name))))
                .collect();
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
                node.insert("additionalProperties".into(), self.simplify(rest, depth, true));
            }
            _ => {}
        }
        let tuple = ["prefixItems", "items"].iter().find_map(|key| schema.get(*key)?.as_array()?.first());
        if let Some(items) =
            schema.get("items").filter(|items| items.is_object()).or(tuple).filter(|_| self.wanted == "array")
        {
            node.insert("items".into(), self.simplify(items, depth, true));
        }
    }

    fn inline(&mut self, reference: &'a str, depth: usize) -> Node {
        let Some(target) = self.target_of(reference).filter(|_| !self.open.contains(&reference)) else {
            return Node::new();
        };
        self.open.push(reference);
        let node = self.flatten(target, depth);
        self.open.pop();
        node
    }
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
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

/// One node that admits both branches.
fn unite(mut node: Node, mut other: Node) -> Node {
    if node.get("type") != other.get("type") || node.get("anyOf") != other.get("anyOf") {
        let branches_of = |mut node: Node| match node.remove("anyOf") {
            Some(Value::Array(branches)) => branches,
            _ => vec![node.into()],
        };
        let mut branches = branches_of(node);
        extend_unique(&mut branches, branches_of(other));
        return Node::from_iter([("anyOf".to_owned(), branches.into())]);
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
    fn every_branch_has_one_type_and_every_value_can_be_sent() {
        let schema = json!({"required": ["f", "g"], "properties": {
            "a": {"type": "array"}, "b": {"type": ["string", "null"]}, "c": {}, "d": false,
            "e": {"anyOf": [{"type": "null"}, {"type": "integer"}], "description": "kept"},
            "f": {"type": ["string", "null"], "description": "kept"}, "g": {"enum": ["x", 1, null]},
            "h": {"type": "number", "minimum": 0, "exclusiveMinimum": true},
        }});
        let listed = portable(&schema);
        assert!(is_portable(&listed) && listed["properties"].get("d").is_none());
        assert_eq!(
            ["b", "e", "f", "h"].map(|name| listed["properties"][name].clone()),
            [
                json!({"type": "string"}),
                json!({"type": "integer", "description": "kept"}),
                json!({"description": "kept", "anyOf": [{"type": "string"}, {"type": "null"}]}),
                json!({"type": "number", "minimum": 0}),
            ]
        );
        for (any, choice) in [
            (json!("x"), json!("x")),
            (json!(1.5), json!(1)),
            (json!({"k": [1]}), json!(null)),
            (json!([true]), json!(1)),
        ] {
            assert!(
                jsonschema::is_valid(&listed, &json!({"a": [1, "x", {}], "c": any, "f": null, "g": choice})),
                "{listed}"
            );
        }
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
