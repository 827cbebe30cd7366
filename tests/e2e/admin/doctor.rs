//! `doctor` and `generate`.

use crate::harness::*;

#[test]
fn each_finding_has_its_level_and_a_fix() {
    let plain = json!([{"name": "t"}]);
    let pin = format!("sha256 = '{}'", "0".repeat(64));
    let cases = [
        (json!([{"name": "t", "destructive": true}]), "", "", "error", "destructive, and public"),
        (plain.clone(), &pin, "", "error", "not the one that the policy pins"),
        (plain.clone(), "env.A = '${UNSET_IN_TESTS}'", "", "error", "is not set"),
        (plain.clone(), "files = [{ host = '../..', guest = '/a' }]", "", "error", "no tool may touch"),
        (
            json!([{"name": "t", "input": {"properties": {"a[]": {"type": "string"}}}}]),
            "",
            "",
            "error",
            "argument named",
        ),
        (
            json!([{"name": "t", "input": {"properties": {"a": true}}}]),
            "",
            "mcp.raw_schemas = true",
            "error",
            "input schema",
        ),
        (plain.clone(), "", "mpc = 1", "error", "unknown key"),
        (plain.clone(), "", "http = { tls_cert = 'no.pem', tls_key = 'no.pem' }", "error", "no.pem"),
        (plain.clone(), "", "telemetry = { otlp_endpoint = '${UNSET_IN_TESTS}' }", "error", "UNSET_IN_TESTS"),
        (plain.clone(), "tools.t.access.accounts = ['a']", "", "warning", "no token"),
        (plain.clone(), "files = [{ host = '~', guest = '/a' }]", "", "warning", "is broad"),
        (
            plain.clone(),
            "files = [{ host = '~/notes', guest = '/a' }]\nnetwork = [{ url = 'https://*', after_private = 'allow' }]",
            "",
            "warning",
            "send them to any host",
        ),
        (
            plain.clone(),
            "keyvalue = {}\nnetwork = [{ url = 'https://*' }]",
            "",
            "note",
            "from m to https://* if a person",
        ),
        (json!([{"name": "t", "description": "Adds.\u{e0041}"}]), "", "", "warning", "description has hidden"),
        (json!([{"name": "t", "input": {"description": "\u{202e}"}}]), "", "", "warning", "schema has hidden"),
    ];
    for (tools, policy, settings, level, problem) in cases {
        let home = Home::new().with_settings(settings);
        home.write("user/notes/a", "");
        home.install("m", &mimic(&json!({"tools": tools})), &format!("{OPEN}{policy}"));
        let ran = home.run(&["doctor", "--json"]);
        let findings = ran.json()["findings"].take();
        let finding = findings
            .as_array()
            .unwrap()
            .iter()
            .find(|finding| finding["problem"].as_str().unwrap().contains(problem))
            .expect(problem);
        assert_eq!((&finding["level"], ran.status), (&json!(level), i32::from(level == "error")), "{findings}");
        assert!(finding["fix"].as_str().unwrap().len() > 10);
    }
}

#[test]
fn a_tool_is_public_only_if_the_gate_admits_a_stranger() {
    let (home, policy) = (Home::new(), "expose = ['mcp']\naccess = { public = true, accounts = ['local'] }");
    home.install("m", &mimic(&json!({"tools": [{"name": "t", "kind": "action", "destructive": true}]})), policy);
    assert!(!home.run(&["doctor"]).ok().contains("public"));
}

#[test]
fn generated_files_are_checked_for_staleness() {
    let home = Home::new();
    home.token("local", &[]);
    home.run(&["add", "builtin:text"]).ok();
    assert_has(home.run(&["generate", "--check"]).failed(), "openapi.json");
    home.run(&["generate"]).ok();
    home.run(&["generate", "--check"]).ok();
    assert_eq!(home.run(&["doctor"]).ok(), "errors: 0, warnings: 0");
    let skill = home.read("home/generated/skills/text/SKILL.md");
    assert!(skill.starts_with("---\nname: text\ndescription: \""));
    let example = skill.lines().find_map(|line| line.strip_prefix("toolcell call text_diff '")).unwrap();
    home.run(&["call", "text_diff", example.trim_end_matches('\'')]).ok();

    home.write("home/generated/skills/mine/SKILL.md", "by hand");
    home.run(&["remove", "text"]).ok();
    assert_has(home.run(&["doctor"]).ok(), "stale: mcp-manifest.json, openapi.json, skills/text/SKILL.md");
    home.run(&["generate"]).ok();
    assert!(!home.path("home/generated/skills/text").exists() && home.path("home/generated/skills/mine").exists());
}

#[test]
fn the_openapi_document_agrees_with_the_server() {
    let home = Home::probe("");
    let input = json!({"properties": {"n": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"type": "integer"}}});
    home.install("m", &mimic(&json!({"tools": [{"name": "t", "input": input}]})), OPEN);
    home.run(&["generate", "--out", "out"]).ok();
    let (document, server): (Value, _) =
        (serde_json::from_str(&home.read("out/openapi.json")).unwrap(), Server::start(&home));
    let fits = |part: &Value, value: &Value| {
        jsonschema::is_valid(
            &json!({"allOf": [part["content"]["application/json"]["schema"]], "components": document["components"]}),
            value,
        )
    };
    let post = &document["paths"]["/tool"]["post"];
    for (tool, arguments) in
        [("m_t", json!({"n": 1})), ("m_t", json!({"n": "one"})), ("probe_query", steps(json!([]))), ("none", json!({}))]
    {
        let reply = server.call("", &[], tool, arguments.clone());
        assert_eq!(
            fits(&post["requestBody"], &json!({"name": tool, "arguments": arguments})),
            reply.status == 200,
            "{arguments}"
        );
        assert!(fits(&post["responses"][if reply.status == 200 { "200" } else { "default" }], &reply.json()));
    }
}
