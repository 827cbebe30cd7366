//! What a release stored or built works in every later one. Never change a file in `tests/fixtures`.

use crate::harness::*;

/// The home has the ticket desk as it was built then, a secret, a live and a revoked token, and one
/// ticket. `token` and `head` hold the live token and the audit's head.
#[test]
fn a_home_of_format_1_opens_whole() {
    let home = Home::of_fixture("home-format-1");
    assert_has(home.run(&["audit", "verify", "--head", &home.read("home/head")]).ok(), "4 records verify");
    assert_eq!(home.run(&["token", "list", "--json"]).json()[1]["status"], "revoked");
    assert_eq!(home.run(&["secret", "list"]).ok(), "EXAMPLE");
    let (token, server) = (home.read("home/token"), Server::start(&home));
    let reply = server.call(token.trim(), &[], "tickets_reply", json!({"id": 1, "text": "Still here"})).json();
    assert_eq!(reply["result"]["messages"][0]["text"], "Grüße");
    home.run(&["audit", "verify"]).ok();
}

/// The account `local` was given 10 credits and `pro`, and paid 2 for one call.
#[test]
fn a_ledger_of_format_1_opens_whole() {
    let home = Home::of_fixture("ledger-format-1");
    assert_eq!(
        home.run(&["account", "list", "--json"]).json(),
        json!([{"account": "local", "credits": 8, "entitlements": ["pro"]}])
    );
    assert_eq!(
        home.run(&["usage", "--json"]).json(),
        json!([{"day": "2026-12-25", "account": "local", "tool": "text_count", "calls": 1, "credits": 2}])
    );
}

/// The home has `builtin:files` as it was built then, under the name `notes`, with a folder of its own.
#[test]
fn an_outdated_builtin_is_named_with_the_command_that_updates_it() {
    let (home, update) = (Home::of_fixture("files-format-1"), "toolcell add builtin:files --name notes --yes");
    assert_has(home.run(&["doctor"]).out, update);
    let server = Server::start(&home);
    eventually("the log names it", || server.process.log().contains(update));
    home.run(&update.split(' ').skip(1).collect::<Vec<_>>()).ok();
    assert!(!home.run(&["doctor"]).out.contains("outdated"));
    assert_eq!(home.call("notes_read", json!({"path": "a.txt"})).json()["result"], "kept");
}

/// A killed server left it. `local` has 10 credits, a live `token` and a `revoked` one, and has counted "one two" with the
/// request id `once`. A request id lasts a day, so the server's clock was set to 2096. The record of the secret `EXAMPLE`
/// has not reached the store.
#[test]
fn a_crashed_home_of_format_2_opens_whole() {
    let home = Home::of_fixture("crash-format-2");
    home.run(&["audit", "verify", "--head", home.read("home/head").trim()]).ok();
    assert_eq!(home.records(&[]).last().unwrap()["reason"], "EXAMPLE");
    assert_eq!(home.run(&["account", "list", "--json"]).json()[0]["credits"], 10);
    let server = Server::start(&home);
    let count = |token: &str| {
        server
            .call(home.read(token).trim(), &[("Idempotency-Key", "once")], "text_count", json!({"text": "one two"}))
            .json()
    };
    assert_eq!(code(&count("home/revoked")), "unauthenticated");
    assert_eq!(count("home/token")["result"]["words"], 2);
    eventually("the repeat is recorded", || home.calls().last().unwrap()["decision"] == "replayed");
}
