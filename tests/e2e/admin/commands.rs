//! The command line.

use std::fs;
#[cfg(unix)]
use std::os::unix::fs::PermissionsExt;

use crate::harness::*;

#[test]
#[cfg(unix)]
fn init_gives_a_working_capability_and_can_be_repeated() {
    let home = Home::new();
    fs::remove_dir_all(&home.root).unwrap();
    assert_has(home.run(&["list-tools"]).failed(), "run `toolcell init`");
    home.run(&["init"]).ok();
    home.write("home/toolcell.toml", "# mine");
    home.run(&["init"]).ok();
    assert_eq!(home.read("home/toolcell.toml"), "# mine");
    assert_eq!(
        home.run(&["call", "text_count", r#"{"text": "né two"}"#]).json(),
        json!({"lines": 1, "words": 2, "characters": 6, "bytes": 7})
    );
    assert_eq!(fs::metadata(home.path("home/state")).unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn the_home_is_never_the_working_directory() {
    let home = Home::probe("");
    let mut command = home.command(&["list-tools"]);
    assert_has(
        Home::finish(command.current_dir(&home.root).env_remove("TOOLCELL_HOME").env_remove("XDG_DATA_HOME"), b"")
            .failed(),
        "no Toolcell home",
    );
}

#[test]
fn the_exit_status_tells_failure_from_wrong_usage() {
    let home = Home::probe("");
    assert_eq!(
        [&["serve"][..], &["call"], &["token", "create", "--account", ""]].map(|line| home.run(line).status),
        [2; 3]
    );
    let ran = home.run(&["call", "probe_eccho"]);
    assert_eq!(ran.out, "");
    assert_has(ran.failed(), "did you mean `probe_echo`?");
    assert_has(home.run(&["call", "probe_echo", "{text: 1}"]).failed(), "the arguments are not valid JSON");
}

#[test]
fn inspect_shows_what_a_component_is_without_letting_it_drive_the_terminal() {
    let home = Home::new();
    let wasm = home.write("m.wasm", mimic(&json!({"tools": [{"name": "t", "description": "Safe.\x1b[2J\u{202e}"}]})));
    let (shown, data) = (home.run(&["inspect", &wasm]).ok(), home.run(&["inspect", &wasm, "--json"]));
    assert_has(&shown, r"Safe.\u{1b}[2J\u{202e}");
    assert_has(&shown, "wasi:cli/environment");
    assert!(
        !data.out.contains('\u{202e}') && data.json()["manifest"]["tools"][0]["description"] == "Safe.\x1b[2J\u{202e}"
    );
    assert_has(
        Home::finish(&mut home.program("sha256sum", &[&wasm]), b"").ok(),
        data.json()["sha256"].as_str().unwrap(),
    );
}

#[test]
fn add_exposes_to_local_with_no_grants() {
    let home = Home::new();
    home.run(&["add", guest("probe").to_str().unwrap()]).ok();
    assert_eq!(
        Stdio::start(&home).call("probe_action", steps(json!([{"set": ["k", "v"]}])))["_meta"]["toolcell/error"]["tool_code"],
        "denied"
    );
    assert_eq!(code(&Server::start(&home).act(json!([]))), "not_found");
    for name in ["toolcell", "Upper", "../up", "a_b"] {
        assert_has(home.run(&["add", "builtin:text", "--name", name]).failed(), "name");
    }
}

#[test]
fn remove_keeps_data_and_a_reused_name_inherits_none() {
    let (home, probe) = (Home::new(), guest("probe").display().to_string());
    let add = || {
        home.run(&["add", &probe, "--grant-needs", "--approval", "never"]).ok();
        home.set_secret("TOOL_PROBE__TOKEN", "token");
        home.set_secret("TOOL_PROBE__HOME", "token");
    };
    add();
    assert_eq!(code(&home.act(json!([{"append": ["/data/f", "kept-file"]}, {"set": ["k", "kept-key"]}]))), "ok");
    let kept = home.run(&["remove", "probe"]).err.split_whitespace().last().unwrap().to_owned();
    assert_eq!(home.read(&format!("{kept}/probe/data/data/f")), "kept-file");
    assert_has(home.read(&format!("{kept}/keys.jsonl")), "kept-key");
    assert_has(home.read(&format!("{kept}/secrets.json")), "TOOL_PROBE__HOME");
    assert_eq!(home.run(&["secret", "list"]).ok(), "");
    add();
    assert_eq!(code(&home.act(json!([{"read": "/data/f"}]))), "not_found");
    assert_eq!(home.act(json!([{"set": ["new", ""]}, "keys"]))["result"]["value"], json!(["new"]));
    home.run(&["remove", "probe", "--purge"]).ok();
    assert_eq!(fs::read_dir(home.path("home/state/removed")).unwrap().count(), 1);
    assert_has(home.run(&["remove", ".."]).failed(), "there is no capability");
}

#[test]
#[cfg(unix)]
fn secrets_are_private_and_listed_by_name() {
    let home = Home::new();
    home.set_secret("API_KEY", "value");
    assert_eq!(home.run(&["secret", "list"]).ok(), "API_KEY");
    assert_eq!(fs::metadata(home.path("home/state/secrets.json")).unwrap().permissions().mode() & 0o777, 0o600);
    assert_has(home.run(&["secret", "set", "EMPTY"]).failed(), "empty");
    home.run(&["secret", "remove", "API_KEY"]).ok();
    assert_eq!(home.run(&["secret", "list", "--json"]).json(), json!([]));
}
