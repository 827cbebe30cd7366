//! Importing a client's servers never loosens what the client or the server said.

use crate::harness::*;

fn tools() -> Value {
    let mut script = offering(&["look", "note", "wipe"]);
    script["tools"][0]["annotations"] = json!({"readOnlyHint": true, "destructiveHint": false});
    script
}

/// Imports the server `up` with these keys beside its command, from a file with these other keys.
/// Returns each served tool, with `?` if it asks, and what the command said.
fn import(file: &str, keys: Value, mut root: Value, beside: &[(&str, Value)]) -> (String, String) {
    let home = Home::new();
    let mut server = json!({"command": python(), "args": home.script("up", &tools())});
    server.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    let text = if file.ends_with(".toml") {
        toml::to_string(&json!({"mcp_servers": {"up": server}})).unwrap()
    } else {
        root["mcpServers"] = json!({"up": server});
        root.to_string()
    };
    beside.iter().for_each(|(path, value)| _ = home.write(path, value.to_string()));
    let said = home.run(&["upstream", "import", "--unconfined", &home.write(file, text)]).err;
    let listed = home.tools()["capabilities"][0]["tools"].clone();
    let name =
        |tool: &Value| tool["name"].as_str().unwrap()[3..].to_owned() + if tool["approval"] == true { "?" } else { "" };
    (listed.as_array().into_iter().flatten().map(name).collect::<Vec<_>>().join(" "), said)
}

#[test]
fn a_servers_own_keys_keep_restricting_it() {
    let (codex, json) = ("user/.codex/config.toml", "mcp.json");
    for (file, keys, expected) in [
        (codex, json!({}), "look note wipe"),
        (codex, json!({"disabled_tools": ["wipe"]}), "look note"),
        (codex, json!({"enabled_tools": ["look", "wipe"], "disabled_tools": ["wipe"]}), "look"),
        (codex, json!({"enabled_tools": []}), ""),
        (codex, json!({"tools": {"wipe": {"approval_mode": "prompt"}}}), "look note wipe?"),
        (
            codex,
            json!({"default_tools_approval_mode": "writes", "tools": {"note": {"approval_mode": "approve"}}}),
            "look note wipe?",
        ),
        (codex, json!({"approval_mode": "prompt"}), "look? note? wipe?"),
        (json, json!({"includeTools": ["look(a)", "note"], "excludeTools": ["note"]}), "look"),
        (json, json!({"disabledTools": ["wipe"], "tools": ["*"]}), "look note"),
        (json, json!({"sandboxEnabled": true}), ""),
        (json, json!({"disabled": true}), ""),
    ] {
        assert_eq!(import(file, keys.clone(), json!({}), &[]).0, expected, "{keys}");
    }
    let said = import(json, json!({"trust": true, "timeout": 5, "disabledTools": ["wipe"]}), json!({}), &[]).1;
    assert_has(said, "off, as in the client: wipe\n  not carried over: trust, timeout");
}

#[test]
fn the_rest_of_a_clients_files_keeps_restricting_it() {
    let (gemini, claude, project) = ("user/.gemini/settings.json", "user/.claude.json", "work/.mcp.json");
    for (file, root, expected) in [
        (gemini, json!({"mcp": {"excluded": ["up"]}}), ""),
        (gemini, json!({"mcp": {"allowed": ["other"]}}), ""),
        (
            gemini,
            json!({"mcp": {"allowed": ["up"]}, "tools": {"exclude": ["mcp_up_w*"], "confirmationRequired": ["note"]}}),
            "look note?",
        ),
        (claude, json!({"projects": {"/work": {"disabledMcpServers": ["up"]}}}), ""),
    ] {
        assert_eq!(import(file, json!({}), root.clone(), &[]).0, expected, "{root}");
    }
    for (file, other, rules, expected) in [
        (gemini, "user/.gemini/mcp-server-enablement.json", json!({"up": {"enabled": false}}), ""),
        (
            claude,
            "user/.claude/settings.json",
            json!({"permissions": {"deny": ["mcp__up__wipe", "Bash(rm *)"], "ask": ["mcp__up"]}}),
            "look? note?",
        ),
        (project, "user/.claude/settings.json", json!({"allowedMcpServers": [{"serverName": "other"}]}), ""),
        (project, "work/.claude/settings.local.json", json!({"disabledMcpjsonServers": ["up"]}), ""),
        (
            "work/.vscode/mcp.json",
            "work/.vscode/settings.json",
            json!({"chat.mcp.deniedServers": [{"serverName": "up"}]}),
            "",
        ),
        (
            "user/.cursor/mcp.json",
            "user/.cursor/cli-config.json",
            json!({"permissions": {"deny": ["Mcp(up:wipe)"]}}),
            "look note",
        ),
    ] {
        assert_eq!(import(file, json!({}), json!({}), &[(other, rules.clone())]).0, expected, "{rules}");
    }
}

#[test]
fn a_restricted_server_that_is_down_leaves_no_policy_to_be_pinned_whole() {
    let home = Home::new();
    let servers = json!({"mcpServers": {"up": {"command": "no-such-program", "includeTools": ["look"]}}});
    assert_has(
        home.run(&["upstream", "import", "--unconfined", &home.write("mcp.json", servers.to_string())]).failed(),
        "import it again",
    );
    assert!(!home.path("home/capabilities/up").exists());
}

/// Each tool's `destructiveHint`, and the code of a call of `wipe`.
fn hints(home: &Home) -> (Value, Value) {
    let mut client = Stdio::start(home);
    let listed = client.ask("tools/list", json!({}))["result"]["tools"].take();
    let hints = listed.as_array().unwrap().iter().take(3).map(|tool| tool["annotations"]["destructiveHint"].clone());
    (hints.collect(), client.call("up_wipe", json!({}))["_meta"]["toolcell/error"]["code"].take())
}

#[test]
fn a_servers_hints_are_pinned_and_only_tighten() {
    let (home, mut script) = (Home::new(), tools());
    script["tools"][2]["annotations"] = json!({"destructiveHint": true});
    home.child_upstream("up", &script, "");
    home.pin_all("up");
    let pinned = home.read("home/capabilities/up/policy.toml");
    assert!(pinned.contains("destructive = true"), "{pinned}");
    assert_eq!(hints(&home), (json!([false, null, true]), json!("pending_approval")));

    // As a release that pinned no hints wrote it.
    home.set_policy("up", &pinned.replace("destructive = true", "").replace("destructive = false", ""));
    let expected = (json!([null, null, true]), json!("pending_approval"));
    assert_eq!(hints(&home), expected);
    (1..3).for_each(|tool| script["tools"][tool]["annotations"] = json!({"destructiveHint": false}));
    home.script("up", &script);
    assert_eq!(hints(&home), expected, "a later, milder hint changes nothing");
}
