//! Who may call what, at every door.

use crate::harness::*;

#[test]
fn every_rule_that_is_given_must_hold() {
    let home = Home::probe("");
    let callers = [
        String::new(),
        home.token("ada", &[]),
        home.token("ada", &["--scope", "a", "--scope", "b", "--tenant", "t"]),
        home.token("bob", &["--scope", "a", "--tenant", "t"]),
    ];
    let cases = [
        ("", [false; 4]),
        ("tenant_scoped = true", [false; 4]),
        ("accounts = []", [false; 4]),
        ("public = true", [true; 4]),
        ("accounts = ['ada']", [false, true, true, false]),
        ("scopes = ['a']", [false, false, true, true]),
        ("scopes = ['a', 'b']", [false, false, true, false]),
        ("accounts = ['ada'], tenant_scoped = true", [false, false, true, false]),
    ];
    for (rules, admitted) in cases {
        home.set_policy("probe", &format!("expose = ['http']\naccess = {{ {rules} }}"));
        let server = Server::start(&home);
        for (token, admitted) in callers.iter().zip(admitted) {
            assert_eq!(server.call(token, &[], "probe_echo", json!({})).status == 200, admitted, "{rules}");
            assert_eq!(server.get("/tools", token).body.contains("probe"), admitted, "{rules}");
        }
    }
}

#[test]
fn a_hidden_tool_looks_like_no_tool_except_to_the_operator() {
    let home =
        Home::probe("tools.echo.access.accounts = ['other']\ntools.query.expose = ['mcp']\ntools.job.enabled = false");
    let server = Server::start(&home);
    let absent = server.call("", &[], "probe_none", json!({})).body;
    for tool in ["probe_echo", "probe_query", "probe_job"] {
        assert_eq!(server.call("", &[], tool, json!({"bad": 1})).body, absent.replace("probe_none", tool));
    }
    assert_eq!(
        Stdio::start(&home).tool_names(),
        ["probe_action", "probe_destroy", "probe_picture", "probe_query", "toolcell_approval_status"]
    );
    assert_has(home.call("probe_echo", json!({})).err, "not among `accounts`");
    assert_has(home.run(&["list-tools"]).err, "probe_echo is hidden");
}

#[test]
fn the_cli_needs_no_exposure_and_every_other_door_does() {
    let home = Home::probe("");
    home.set_policy("probe", "access.public = true");
    assert_eq!(code(&home.act(json!([]))), "ok");
    assert_eq!(code(&Server::start(&home).act(json!([]))), "not_found");
    assert_eq!(Stdio::start(&home).ask("tools/call", json!({"name": "probe_echo"}))["error"]["code"], -32602);
}

#[test]
fn a_bad_token_is_refused_and_never_downgraded() {
    let home = Home::probe("");
    let (expired, revoked) = (home.token("a", &["--expires", "1ms"]), home.token("b", &[]));
    home.run(&["token", "revoke", home.run(&["token", "list", "--json"]).json()[1]["id"].as_str().unwrap()]).ok();
    let server = Server::start(&home);
    for token in ["tc_wrong", "", &expired, &revoked] {
        for path in ["/tool", "/mcp"] {
            let reply = server.send(
                "POST",
                path,
                "",
                &[("Authorization", &format!("Bearer {token}"))],
                r#"{"name": "probe_echo"}"#,
            );
            assert_eq!((reply.status, reply.header("www-authenticate").starts_with("Bearer")), (401, true), "{token}");
        }
        for command in [["call", "probe_echo"], ["serve", "--stdio"]] {
            assert_has(
                Home::finish(home.command(&command).env("TOOLCELL_TOKEN", token), b"").failed(),
                "unauthenticated",
            );
        }
    }
    assert_eq!(server.send("GET", "/tools", "", &[("Authorization", "Basic YTpi")], "").status, 401);
}

#[test]
fn a_token_carries_its_caller_and_is_stored_only_as_a_hash() {
    let home = Home::probe("");
    let token = home.token("ada", &["--tenant", "acme", "--scope", "read"]);
    let ran = Home::finish(
        home.command(&["call", "probe_query", r#"{"steps": ["caller"]}"#]).env("TOOLCELL_TOKEN", &token),
        b"",
    );
    assert_eq!(ran.json()["value"], json!(["ada", "acme", ["read"], null]));
    assert_eq!(home.act(json!(["caller"]))["result"]["value"][0], "local");
    assert!(!home.state_holds(&token[3..]) && !home.run(&["token", "list"]).ok().contains(&token[3..]));
}

#[test]
fn a_tool_that_needs_approval_has_no_effect() {
    for (policy, tool, runs) in [
        ("", "destroy", false),
        ("", "action", true),
        ("approval = 'writes'", "action", false),
        ("approval = 'never'", "destroy", true),
        ("tools.destroy.approval = false", "destroy", true),
        ("approval = 'never'\ntools.action.approval = true", "action", false),
    ] {
        let home = Home::probe(&format!("{policy}\nfiles = [{{ host = 'data', guest = '/data', write = true }}]"));
        let answer = home.call(&format!("probe_{tool}"), steps(json!([{"append": ["/data/ran", "x"]}]))).json();
        assert_eq!(
            (code(&answer) == "ok", home.read("home/capabilities/probe/data/ran") == "x"),
            (runs, runs),
            "{policy}: {answer}"
        );
    }
}

#[test]
fn input_is_checked_before_the_guest_runs() {
    let home = Home::probe("");
    let answer = home.call("probe_echo", json!({"text": 10})).json();
    assert_eq!(
        answer["error"],
        json!({"code": "invalid_input", "message": "/text must be a string, not 10. Correct it and call again."})
    );
    assert_eq!(code(&home.call("probe_echo", json!([1])).json()), "invalid_input");
    assert!(home.calls().iter().all(|record| record["decision"] == "refused" && record["fuel"].is_null()));
}

#[test]
fn output_is_checked_before_the_caller_gets_it() {
    let home = Home::new();
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
    home.install("m", &mimic(&json!({"tools": [{"name": "typed", "output": schema}, {"name": "free"}]})), OPEN);
    let server = Server::start(&home);
    let deep = "[".repeat(100) + &"]".repeat(100);
    for (tool, arguments, expected) in [
        ("m_typed", json!({"structured": {"n": 1}}), "ok"),
        ("m_typed", json!({"structured": {"n": "one"}}), "invalid_output"),
        ("m_typed", json!({}), "invalid_output"),
        ("m_free", json!({"structured": "{not json"}), "invalid_output"),
        ("m_free", json!({"structured": deep}), "invalid_output"),
        ("m_free", json!({"block": {"type": "script"}}), "invalid_output"),
        ("m_free", json!({"block": {"type": "resource_link", "uri": 1}}), "invalid_output"),
    ] {
        assert_eq!(code(&server.call("", &[], tool, arguments.clone()).json()), expected, "{arguments}");
    }
}
