//! The short way for `tools/call` against rmcp's. A member that the short way does not know sends a
//! message to rmcp, which ignores it; so each message is sent with and without one.

use crate::harness::*;

fn modern() -> Value {
    json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}})
}

fn home() -> Home {
    let home = Home::probe("tools.job.access.accounts = ['other']");
    home.install("mimic", &mimic(&json!({"tools": [{"name": "any"}]})), OPEN);
    home
}

fn calls(meta: &Value) -> Vec<Value> {
    let probe = |list: Value| json!({"name": "probe_query", "arguments": steps(list)});
    let block = |block: Value| json!({"name": "mimic_any", "arguments": {"block": block}});
    let mut calls = vec![
        probe(json!([{"repeat": 3}])),
        probe(json!(["caller"])),
        probe(json!([{"fail": "no \" \u{202e}"}])),
        probe(json!([{"panic": "oh"}])),
        probe(json!("not a list")),
        block(json!({"type": "image", "data": "AA==", "mimeType": "image/png", "unknown": 1})),
        block(json!({"type": "text", "text": "a", "annotations": {"priority": "high"}})),
        block(json!({"type": "resource_link", "uri": "a:b", "name": "n"})),
        json!({"name": "mimic_any", "arguments": {"structured": [18_446_744_073_709_551_615_u64, 0.1]}}),
        json!({"name": "probe_action", "arguments": steps(json!(["random"])), "_meta": {"toolcell/requestId": "same"}}),
        json!({"name": "mimic_any", "_meta": {"toolcell/requestId": null}}),
        json!({"name": "mimic_any", "_meta": {"progressToken": true, "other/key": 1}}),
        json!({"name": "mimic_any", "_meta": {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}}),
        json!({"name": "mimic_any", "_meta": {"io.modelcontextprotocol/clientCapabilities": 1}}),
        json!({"name": "mimic_any", "_meta": {"io.modelcontextprotocol/clientInfo": 1}}),
        json!({"name": "mimic_any", "arguments": null}),
        json!({"name": "mimic_any", "arguments": []}),
        json!({"name": "mimic_any"}),
        json!({"name": "probe_job"}),
        json!({"name": "nothing"}),
    ];
    for (key, value) in meta.as_object().into_iter().flatten() {
        calls
            .iter_mut()
            .filter(|call| call["_meta"][key].is_null())
            .for_each(|call| call["_meta"][key] = value.clone());
    }
    calls
}

fn headers_for(call: &Value) -> [(&str, &str); 5] {
    [
        ("Accept", "application/json, text/event-stream"),
        ("Content-Type", "application/json"),
        ("Mcp-Protocol-Version", "2026-07-28"),
        ("Mcp-Method", "tools/call"),
        ("Mcp-Name", call["name"].as_str().unwrap()),
    ]
}

fn for_rmcp(call: &Value) -> Value {
    let mut call = call.clone();
    call["unknown"] = 1.into();
    call
}

#[test]
fn both_ways_answer_and_audit_alike_over_stdio() {
    let home = home();
    let mut client = Stdio::start(&home);
    for call in [calls(&Value::Null), calls(&modern())].concat() {
        let [mut lean, mut full] = [call.clone(), for_rmcp(&call)].map(|call| client.ask("tools/call", call));
        (lean["id"], full["id"]) = (Value::Null, Value::Null);
        assert_eq!(lean, full, "{call}");
    }
    client.input = None;
    client.process.exit();
    let mut records = home.calls();
    records.sort_by_key(|record| json!([record["tool"], record["status"], record["arguments_sha256"]]).to_string());
    let facts =
        |record: &Value| ["tool", "status", "arguments_sha256", "door", "account"].map(|key| record[key].clone());
    assert!(records.len() > 50 && records.chunks(2).all(|pair| facts(&pair[0]) == facts(&pair[1])));
}

#[test]
fn both_ways_answer_alike_over_http_whatever_the_headers() {
    let home = home();
    let (server, token) = (Server::start(&home), home.token("ada", &[]));
    let compare = |call: &Value, replaced: (&str, &[&str])| {
        let usual = headers_for(call);
        let others = usual.into_iter().filter(|(name, _)| *name != replaced.0);
        let headers: Vec<_> = others.chain(replaced.1.iter().map(|value| (replaced.0, *value))).collect();
        let [lean, full] = [call.clone(), for_rmcp(call)].map(|params| {
            let message = json!({"jsonrpc": "2.0", "id": "a", "method": "tools/call", "params": params});
            let reply = server.send("POST", "/mcp", &token, &headers, &message.to_string());
            (reply.status, reply.header("content-type"), reply.json())
        });
        assert_eq!(lean, full, "{call} {replaced:?}");
        lean.0
    };
    let all = calls(&modern());
    assert!(all.iter().filter(|call| compare(call, ("", &[])) == 200).count() > 12);
    for name in ["Accept", "Content-Type", "Mcp-Protocol-Version", "Mcp-Method", "Mcp-Name"] {
        for values in [&[][..], &["other"]] {
            assert_ne!(compare(&all[0], (name, values)), 200, "{name}");
        }
    }
    assert_ne!(compare(&all[0], ("Mcp-Protocol-Version", &["2026-07-28"; 2])), 200);
}

#[test]
fn an_array_does_not_pass_for_an_object() {
    let home = home();
    let mut client = Stdio::start(&home);
    assert!(client.ask("tools/call", json!(["mimic_any", {}]))["error"].is_object());
    assert!(client.ask("tools/call", json!({"name": "mimic_any", "_meta": []}))["error"].is_object());
}

#[test]
#[cfg_attr(windows, ignore = "it needs Unix")]
fn a_plain_call_takes_the_short_way_and_one_with_an_unknown_member_does_not() {
    let home = home();
    let tracing = |door: &[&str]| {
        let mut command = home.command(&[&["serve"], door].concat());
        command.env("TOOLCELL_LOG", "trace");
        command
    };
    let assert_one_short = |process: &mut Process| {
        process.signal("TERM");
        process.exit();
        eventually("it is logged", || process.log().contains("lean path"));
        assert_eq!(process.log().matches("answered by the lean path").count(), 1);
    };
    for meta in [Value::Null, modern()] {
        let mut client = Stdio::of(&mut tracing(&["--stdio"]));
        let call = &calls(&meta)[0];
        // rmcp may not have seen the end of the handshake before it has answered once.
        [for_rmcp(call), call.clone()].into_iter().for_each(|call| _ = client.ask("tools/call", call));
        assert_one_short(&mut client.process);
    }
    let mut server = Server::of(&mut tracing(&["--http", "--port", "0"]));
    let call = &calls(&modern())[0];
    for params in [for_rmcp(call), call.clone()] {
        let message = json!({"jsonrpc": "2.0", "id": "a", "method": "tools/call", "params": params});
        assert_eq!(server.send("POST", "/mcp", "", &headers_for(call), &message.to_string()).status, 200);
    }
    assert_one_short(&mut server.process);
}
