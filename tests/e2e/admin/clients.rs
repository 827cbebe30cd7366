//! `install` and `upstream import`, on clients' files as people keep them.

use crate::harness::*;

#[test]
#[cfg(target_os = "linux")]
fn every_client_gets_an_entry_that_starts_without_a_shell() {
    let home = Home::probe("");
    for (client, file, section) in [
        ("claude-desktop", ".config/Claude/claude_desktop_config.json", "mcpServers"),
        ("claude-code", ".claude.json", "mcpServers"),
        ("cursor", ".cursor/mcp.json", "mcpServers"),
        ("vscode", ".config/Code/User/mcp.json", "servers"),
        ("codex", ".codex/config.toml", "mcp_servers"),
        ("gemini", ".gemini/settings.json", "mcpServers"),
    ] {
        let mut command = home.command(&["--home", "home", "install", client]);
        Home::finish(
            command.env_remove("XDG_CONFIG_HOME").env_remove("CODEX_HOME").env_remove("CLAUDE_CONFIG_DIR"),
            b"",
        )
        .ok();
        let text = home.read(&format!("user/{file}"));
        assert_eq!(home.run(&["install", client, "--print"]).out, text);
        let config: Value = serde_json::from_str(&text).or_else(|_| toml::from_str(&text)).unwrap();
        let entry = &config[section]["toolcell"];
        let args: Vec<&str> = entry["args"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
        let mut started = home.program(entry["command"].as_str().unwrap(), &args);
        started
            .current_dir("/")
            .env_clear()
            .envs(entry["env"].as_object().unwrap().iter().map(|(name, value)| (name, value.as_str().unwrap())));
        assert!(
            entry["env"]["PATH"].as_str().unwrap().contains("/usr/bin")
                && Stdio::of(&mut started).tool_names().len() == 7
        );
    }
}

#[test]
fn the_rest_of_a_file_survives() {
    let home = Home::new();
    let commented = "{\n  // mine\n  \"servers\": {\n    \"other\": {\"command\": \"x\"}, /* kept */\n    \"toolcell\": {\"env\": {\"MINE\": \"1\"}},\n  },\n}\n";
    for (client, before, kept) in [
        ("cursor", "", &[][..]),
        ("vscode", commented, &["// mine", "/* kept */", "\"other\": {\"command\": \"x\"}", "\"MINE\": \"1\""]),
        ("cursor", "\u{feff}{\r\n  \"theme\": 1.50\r\n}\r\n", &["\"theme\": 1.50,\r\n"]),
        (
            "codex",
            "# mine\nmodel = 'm'\n[mcp_servers.other] # kept\ncommand = 'x'\n",
            &["# mine\nmodel = 'm'", "# kept\ncommand = 'x'"],
        ),
    ] {
        let path = home.write("config", before);
        home.run(&["install", client, "--file", &path]).ok();
        let after = home.read("config");
        assert!(
            after.contains("--stdio") && !after.contains('\u{feff}') && kept.iter().all(|part| after.contains(part)),
            "{after}"
        );
        home.run(&["install", client, "--file", &path]).ok();
        assert_eq!(home.read("config"), after);
    }
    for broken in ["{\"mcpServers\": ", "[1]", "{\"mcpServers\": 5}"] {
        assert_has(home.run(&["install", "cursor", "--file", &home.write("config", broken)]).failed(), "not changed");
        assert_eq!(home.read("config"), broken);
    }
    assert_has(
        home.run(&["install", "cursor", "--print", "--url", "https://tools.test", "--site", "m"]).ok(),
        "https://tools.test/mcp/sites/m",
    );
}

#[test]
fn import_makes_pinned_optional_upstreams_without_their_secrets() {
    let home = Home::new();
    let [program, script] = home.script("up", &offering(&["a", "b"]));
    let servers = json!({"mcpServers": {
        "My Docs": {"command": python(), "args": [program, script, "--api-key", "hush-1", "--token=hush-2", "postgres://u:hush-3@db.test/x",
            "--dsn=postgres://u:hush-5@db.test", "--env=API_KEY=hush-6", r#"{"a":1,"apiKey":"hush-7"}"#, "https://hush-8@db.test/"],
            "env": {"API_KEY": "hush-4", "OTHER": "${UNSET_IN_TESTS:-hush-9}", "DB": "db://u:hush-10@${HOME}/?key=hush-11"}},
        "far": {"url": "http://127.0.0.1:1/mcp", "headers": {"Authorization": "Bearer ${UNSET_IN_TESTS:-hush-12}", "Other": "Bearer ${HOME}"}},
        "gone": {"command": "no-such-program-anywhere"},
        "toolcell": {"command": "toolcell"},
    }});
    let said = home
        .run(&["upstream", "import", "--unconfined", &home.write(".cursor/mcp.json", format!("// mine\n{servers:#}"))])
        .failed();
    ["My Docs: pinned 2 tools as my-docs", "error: gone", "toolcell: left out"]
        .into_iter()
        .for_each(|part| assert_has(&said, part));
    let policy = home.read("home/capabilities/my-docs/policy.toml");
    assert!(!policy.contains("hush") && policy.contains("optional = true"), "{policy}");
    assert_eq!(home.read("home/state/secrets.json").matches("hush").count(), 12);
    let far = home.read("home/capabilities/far/policy.toml");
    assert!(!far.contains("hush") && far.contains("Bearer ${HOME}"), "{far}");
    assert_eq!(Stdio::start(&home).call("my-docs_b", json!({}))["isError"], false);
}
