//! `bridge`. `tests/clients` joins the official clients to it.

#[cfg(unix)]
use std::os::unix::fs::PermissionsExt;

use crate::harness::*;

#[test]
fn it_passes_everything_and_survives_a_restart() {
    let home = Home::probe("");
    let (token, server) = (home.token("ada", &[]), Server::start(&home));
    let address = server.address.clone();
    let mut client =
        Stdio::of(home.command(&["bridge", "--url", &format!("http://{address}")]).env("TOOLCELL_TOKEN", &token));
    assert_eq!(client.call("probe_query", steps(json!(["caller"])))["structuredContent"]["value"][0], "ada");

    let id = client.send("tools/call", json!({"name": "probe_job", "arguments": steps(json!([{"progress": [1, 0]}, "spin"])), "_meta": {"progressToken": 1}}));
    client.receive(|message| message["method"] == "notifications/progress");
    client.notify("notifications/cancelled", json!({"requestId": id}));
    eventually("the call stops", || home.calls().iter().any(|record| record["status"] == "cancelled"));
    let task =
        client.ask("tools/call", json!({"name": "probe_job", "arguments": steps(json!([{"repeat": 1}])), "task": {}}))
            ["result"]["task"]
            .take();
    let result = |client: &mut Stdio| {
        client.ask("tasks/result", json!({"taskId": task["taskId"]}))["result"]["structuredContent"].take()
    };
    assert_eq!(result(&mut client), json!({"value": "x"}));

    drop(server);
    let waiting = client.send("tools/list", json!({}));
    let _server = Server::of(&mut home.command(&["serve", "--http", "--port", address.rsplit(':').next().unwrap()]));
    assert!(client.answer(waiting)["result"]["tools"].is_array());
    assert_eq!(result(&mut client), json!({"value": "x"}));
    client.receive(|message| message["method"] == "notifications/tools/list_changed");
    home.install("m", &mimic(&json!({"tools": [{"name": "t"}]})), OPEN);
    client.receive(|message| message["method"] == "notifications/tools/list_changed");
    assert!(client.tool_names().contains(&"m_t".into()));
    client.input = None;
    assert_eq!(client.process.exit(), Some(0));
}

#[test]
fn a_call_that_was_cut_off_is_not_sent_again() {
    let home = Home::probe("files = [{ host = 'data', guest = '/data', write = true }]");
    let server = Server::start(&home);
    let mut client = Stdio::of(&mut home.command(&["bridge", "--url", &format!("http://{}/mcp", server.address)]));
    let id = client.start_call("probe_action", steps(json!([{"append": ["/data/f", "x"]}, {"sleep": 20_000}])));
    eventually("it runs", || home.read("home/capabilities/probe/data/f") == "x");
    drop(server);
    assert_has(&client.answer(id)["error"]["message"], "The effect is unknown");
}

#[test]
fn a_read_that_was_cut_off_is_not_sent_again() {
    let home = Home::new();
    let policy = format!("{OPEN}resources.template.limits.fuel = 1_000_000_000_000");
    home.install("test", &std::fs::read(guest("conformance")).unwrap(), &policy);
    let (token, server) = (home.token("ada", &["--scope", "toolcell:metrics"]), Server::start(&home));
    let mut client = Stdio::of(&mut home.command(&["bridge", "--url", &format!("http://{}/mcp", server.address)]));
    let id = client.send("resources/read", json!({"uri": "test://template/spin/data"}));
    eventually("it runs", || server.get("/metrics", &token).body.contains("toolcell_running_calls 1"));
    drop(server);
    assert_has(&client.answer(id)["error"]["message"], "The effect is unknown");
}

#[test]
#[cfg(unix)]
fn it_takes_a_site_and_a_private_token_file() {
    let home = Home::probe("");
    home.install("m", &mimic(&json!({"tools": [{"name": "t"}]})), "expose = ['mcp']\naccess.accounts = ['ada']");
    let (server, file) = (Server::start(&home), home.write("token", format!("\u{feff}{}\r\n", home.token("ada", &[]))));
    let arguments = ["bridge", "--url", &format!("http://{}", server.address), "--site", "m", "--token-file", &file];
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o644)).unwrap();
    assert_has(home.run(&arguments).failed(), "chmod 600");
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o600)).unwrap();
    assert_eq!(Stdio::of(&mut home.command(&arguments)).tool_names(), ["m_t"]);
    home.write("token", "tc_wrong");
    assert_has(
        Home::finish(&mut home.command(&arguments), br#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{}}"#)
            .out,
        "unauthenticated: the server refused the token",
    );
}
