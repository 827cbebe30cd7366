//! `add` and `grant`: needs, questions and updates.

use crate::harness::*;

const POLICY: &str = "home/capabilities/probe/policy.toml";

/// Runs a command at a terminal, and types the answers.
fn at_a_terminal(home: &Home, arguments: &[&str], typed: &str) -> String {
    let terminal = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
    let mut command = home.program("python3", &[&["-c", terminal, env!("CARGO_BIN_EXE_toolcell")], arguments].concat());
    Home::finish(command.env("HOME", std::env::home_dir().unwrap()), typed.as_bytes()).ok()
}

#[test]
fn a_need_grants_nothing_by_itself() {
    let home = Home::new();
    let said = home.run(&["add", guest("probe").to_str().unwrap(), "--yes"]).err;
    [
        "read and write a folder",
        "send GET, POST requests to https://api.shop.test/v1/",
        "\"counters\"",
        "4 of its needs were not granted",
    ]
    .into_iter()
    .for_each(|part| assert_has(&said, part));
    let policy: toml::Table = home.read(POLICY).parse().unwrap();
    assert_eq!(policy.keys().collect::<Vec<_>>(), ["access", "expose", "sha256", "source"]);
}

#[test]
fn the_answers_make_the_smallest_policy() {
    let home = Home::new();
    home.write("mine/a", "hello");
    at_a_terminal(&home, &["add", guest("probe").to_str().unwrap()], "y\nmine\ny\nn\n\n\n\ntyped-secret\n");
    let mut policy = json!(home.read(POLICY).parse::<toml::Table>().unwrap());
    policy["sha256"].take();
    assert!(policy["source"].take().as_str().unwrap().ends_with("probe.wasm"));
    let expected = json!({
        "sha256": null, "source": null, "expose": ["mcp", "http"], "approval": "writes", "access": {"accounts": ["local"]},
        "files": [{"host": home.path("mine"), "guest": "/data", "write": true}],
        "network": [{"url": "https://api.shop.test/v1/", "methods": ["GET", "POST"], "headers": {"Authorization": "Bearer ${TOOL_PROBE__TOKEN}"}}],
    });
    assert_eq!(policy, expected);
    assert_eq!(home.call("probe_query", steps(json!([{"read": "/data/a"}]))).json()["result"]["value"], "hello");
}

#[test]
fn a_component_cannot_name_the_operators_variables_or_folders() {
    let home = Home::new();
    let needs = json!([
        {"kind": "secret", "name": "HOME"}, {"kind": "url", "url": "https://x.test/${HOME}"}, {"kind": "folder", "guest": "/../../state"},
        {"kind": "url", "url": "https://x.test/", "headers": {"A": "${HOME:a}"}}, {"kind": "from-the-future"},
    ]);
    let wasm = home.write("probe.wasm", mimic(&json!({"tools": [{"name": "t"}], "extras": {"needs": needs}})));
    assert_eq!(home.run(&["add", &wasm, "--grant-needs"]).err.matches("cannot be granted").count(), 3);
    assert_has(home.read(POLICY), "HOME = \"${TOOL_PROBE__HOME}\"");
    assert_has(home.why_off(), "toolcell secret set TOOL_PROBE__HOME");
}

#[test]
fn an_update_shows_what_changed_and_needs_a_yes() {
    let home = Home::new();
    let old = home.write("old.wasm", mimic(&json!({"tools": [{"name": "a"}, {"name": "gone"}]})));
    let tools = json!([{"name": "a", "kind": "action", "description": "Now more."}, {"name": "new"}]);
    let new = home.write(
        "new.wasm",
        mimic(&json!({"tools": tools, "extras": {"needs": [{"kind": "keyvalue", "reason": "why"}]}})),
    );
    home.run(&["add", &old, "--name", "probe"]).ok();
    home.write(POLICY, home.read(POLICY) + "# my note\n");
    let said = home.run(&["add", &new, "--name", "probe"]).failed();
    ["- tool gone", "+ tool new", "was query, is now action", "Now more.", "+ need: keep data", "--yes"]
        .into_iter()
        .for_each(|part| assert_has(&said, part));
    assert_eq!(code(&home.call("probe_gone", json!({})).json()), "ok");
    home.run(&["add", &new, "--name", "probe", "--yes"]).ok();
    assert_eq!(code(&home.call("probe_new", json!({})).json()), "ok");
    assert!(home.read(POLICY).contains("# my note") && !home.read(POLICY).contains("[keyvalue]"));
}

#[test]
fn grant_widens_a_policy_and_never_breaks_it() {
    let home = Home::probe("network = [{ url = 'https://a.test/' }]\n# kept\n");
    home.run(&["grant", "probe", "--url", "https://a.test/", "--method", "post", "--header", "X-Key=${LATER}"]).ok();
    home.run(&["grant", "probe", "--env", "CITY=Köln"]).ok();
    let text = home.read(POLICY);
    let policy = json!(text.parse::<toml::Table>().unwrap());
    assert_eq!(
        policy["network"],
        json!([{"url": "https://a.test/", "methods": ["GET", "HEAD", "POST"], "headers": {"X-Key": "${LATER}"}}])
    );
    assert!(policy["env"]["CITY"] == "Köln" && text.contains("# kept"));
    for (flags, why) in [
        (["--read", "."], "no tool may touch"),
        (["--url", "ftp://a.test"], "not an http"),
        (["--read", "none"], "not a folder"),
    ] {
        assert_has(home.run(&[&["grant", "probe"], &flags[..]].concat()).failed(), why);
        assert_eq!(home.read(POLICY), text);
    }
}

#[test]
fn no_edit_silently_undoes_another() {
    let home = Home::probe("enabled = false");
    at_once(8, |n| home.run(&["grant", "probe", "--env", &format!("V{n}=x")]).ok());
    assert_eq!(home.read(POLICY).matches("= \"x\"").count(), 8);
    for folder in ["one", "two"] {
        home.write(&format!("{folder}/data/a"), "");
    }
    home.run(&["grant", "probe", "--read", "one/data"]).ok();
    assert_has(home.run(&["grant", "probe", "--read", "two/data"]).failed(), "as /data already");
    let probe = guest("probe").display().to_string();
    home.run(&["add", &probe, "--yes", "--grant-needs"]).ok();
    assert_has(home.read(POLICY), "one/data\"");

    let pinned = home.write("pinned.toml", format!("enabled = false\nsha256 = '{}'", "0".repeat(64)));
    assert_has(home.run(&["add", &probe, "--yes", "--policy", &pinned]).failed(), "pins another component");
    let (old, said) =
        (home.read(POLICY), home.run(&["add", &probe, "--yes", "--policy", &home.write("new.toml", OPEN)]).err);
    assert_eq!(home.read(said.split_once("kept as ").unwrap().1.lines().next().unwrap()), old);
}

#[test]
fn a_capability_whose_folder_another_uses_is_not_removed() {
    let home = Home::probe("files = [{ host = '../text/data', guest = '/data' }]");
    home.run(&["add", "builtin:text"]).ok();
    home.write("home/capabilities/text/data/a", "shared");
    assert_has(home.run(&["remove", "text", "--purge"]).failed(), "probe is granted a folder inside");
}

#[test]
fn an_update_that_needs_more_of_a_granted_url_asks_for_it() {
    let home = Home::new();
    let add = |need: Value| {
        let wasm = home.write("probe.wasm", mimic(&json!({"tools": [{"name": "t"}], "extras": {"needs": [need]}})));
        home.run(&["add", &wasm, "--grant-needs", "--yes"]).ok();
        json!(home.read(POLICY).parse::<toml::Table>().unwrap())["network"][0].take()
    };
    add(json!({"kind": "url", "url": "https://x.test/", "methods": ["POST"]}));
    assert_eq!(add(json!({"kind": "url", "url": "https://x.test/"}))["methods"], json!(["POST", "GET"]));
    assert_eq!(add(json!({"kind": "url", "url": "https://x.test/", "headers": {"A": "b"}}))["headers"]["A"], "b");
}
