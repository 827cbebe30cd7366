//! Names and schemas, as clients get them.

use crate::harness::*;

fn with_tools(tools: Value) -> Home {
    let home = Home::new();
    home.install("m", &mimic(&json!({"tools": tools})), OPEN);
    home
}

#[test]
fn a_clash_names_both_tools() {
    let why = with_tools(json!([{"name": "kv:get"}, {"name": "kv/get"}])).why_off();
    ["\"kv:get\"", "\"kv/get\"", "m_kv_get"].into_iter().for_each(|part| assert_has(&why, part));
}

#[test]
fn long_names_become_short_distinct_and_lasting() {
    let names = ["a", "b"].map(|last| "n".repeat(69) + last);
    let home = with_tools(json!([{"name": names[0]}, {"name": names[1]}]));
    let served = Stdio::start(&home).tool_names();
    assert_eq!(served.iter().map(String::len).collect::<Vec<_>>(), [46, 46]);
    let mut routed: Vec<_> =
        served.iter().map(|name| home.call(name, json!({})).json()["result"].as_str().unwrap().to_owned()).collect();
    routed.sort();
    assert_eq!(routed, names);
}

#[test]
fn a_plain_schema_is_listed_and_the_original_validates() {
    let branch = |key: &str| json!({"properties": {key: {"$ref": "#/$defs/id"}}, "required": [key]});
    let schema = json!({"oneOf": [branch("id"), branch("number")], "$defs": {"id": {"type": ["integer", "null"]}}});
    let home = with_tools(json!([{"name": "t", "input": schema}]));
    let nullable = json!({"anyOf": [{"type": "integer"}, {"type": "null"}]});
    let listed =
        |home: &Home| Stdio::start(home).ask("tools/list", json!({}))["result"]["tools"][0]["inputSchema"].take();
    assert_eq!(listed(&home), json!({"type": "object", "properties": {"id": nullable, "number": nullable}}));
    assert_eq!(code(&home.call("m_t", json!({"id": null})).json()), "ok");
    assert_eq!(code(&home.call("m_t", json!({"id": 1, "number": 2})).json()), "invalid_input");
    assert_eq!(listed(&home.with_settings("mcp.raw_schemas = true"))["oneOf"], schema["oneOf"]);
}

#[test]
fn a_malformed_manifest_is_a_load_error() {
    for (tool, why) in [
        (json!({"name": ""}), "its name must have"),
        (json!({"name": "t", "input": "{"}), "input schema is not valid JSON"),
        (json!({"name": "t", "input": {"type": "string"}}), "must describe an object"),
        (json!({"name": "t", "input": {"properties": {"a": {"type": "text"}}}}), "cannot be used"),
        (json!({"name": "t", "input": {"$ref": "https://schemas.invalid/a.json"}}), "cannot be used"),
    ] {
        assert_has(with_tools(json!([tool])).why_off(), why);
    }
}
