//! One home for many processes, and a disk that fills.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::harness::*;

#[test]
fn three_servers_and_the_cli_outlive_the_lock_holder() {
    let home = Home::probe("[keyvalue]");
    let mut holder = Stdio::start(&home);
    holder.call("probe_action", steps(json!([])));
    let pid = holder.process.child.id();
    assert_eq!(home.read("home/state/store/holder"), pid.to_string());
    let clients = [holder, Stdio::start(&home), Stdio::start(&home)].map(Mutex::new);
    let done = AtomicUsize::new(0);
    let answered = at_once(4, |n| {
        let mut answered = Vec::new();
        for count in 0..if n == 3 { 15 } else { 150 } {
            let (id, arguments) = (format!("{n}-{count}"), steps(json!([{"increment": n.to_string()}])));
            let value = match clients.get(n).map(|client| client.lock().unwrap()) {
                Some(mut client) => {
                    let sent = client.send(
                        "tools/call",
                        json!({"name": "probe_action", "arguments": arguments, "_meta": {"toolcell/requestId": id}}),
                    );
                    if n == 0 && (done.load(SeqCst) > 100 || count == 149) {
                        client.process.child.kill().unwrap();
                        break;
                    }
                    client.answer(sent)["result"]["structuredContent"].take()
                }
                None => home.run(&["call", "probe_action", &arguments.to_string(), "--request-id", &id]).json(),
            };
            assert_eq!(value["value"], count + 1, "{id}");
            done.fetch_add(1, SeqCst);
            answered.push(id);
        }
        answered
    });
    assert_ne!(home.read("home/state/store/holder"), pid.to_string());
    let mut recorded: HashMap<String, usize> = HashMap::new();
    home.calls()
        .iter()
        .for_each(|record| *recorded.entry(record["request_id"].as_str().unwrap_or_default().into()).or_default() += 1);
    assert!(answered.concat().iter().all(|id| recorded.get(id) == Some(&1)));
    home.run(&["audit", "verify"]).ok();
}

#[test]
#[cfg_attr(windows, ignore = "it needs Unix")]
fn a_suspended_holder_is_named_and_service_returns_with_it() {
    let home = Home::probe("");
    let holder = Server::start(&home);
    holder.act(json!([]));
    let mut other = Stdio::start(&home);
    other.call("probe_action", steps(json!([])));
    holder.process.suspend("STOP");
    let call = json!({"name": "probe_action", "arguments": steps(json!([])), "_meta": {"toolcell/requestId": "r"}});
    let (unrecorded, with_id) =
        (other.start_call("probe_action", steps(json!([]))), other.send("tools/call", call.clone()));
    assert_has(home.run(&["token", "list"]).failed(), &format!("process {} holds it", holder.process.child.id()));
    [unrecorded, with_id].into_iter().for_each(|id| assert_has(other.answer(id), "unavailable"));
    holder.process.signal("CONT");
    eventually("the refused id can be used", || other.ask("tools/call", call.clone())["result"]["isError"] == false);
    other.input = None;
    other.process.exit();
    assert!(home.calls().iter().all(|record| record["status"] != "interrupted"));
}

#[test]
#[cfg_attr(windows, ignore = "it needs Unix")]
fn a_holder_that_the_terminal_suspends_hands_the_store_on() {
    let home = Home::probe("[keyvalue]");
    let (token, holder) = (home.token("ada", &[]), Server::start(&home));
    let count = |server: &Server| server.act(json!([{"increment": "n"}]))["result"]["value"].clone();
    for (round, signal) in ["TSTP", "TTIN", "TSTP"].into_iter().enumerate() {
        assert_eq!(count(&holder), 2 * round + 1);
        assert_eq!(home.read("home/state/store/holder"), holder.process.child.id().to_string());
        let other = Server::start(&home);
        holder.process.suspend(signal);
        assert_eq!(count(&other), 2 * round + 2);
        home.run(&["token", "revoke", &token]).ok();
        other.stop();
        holder.process.signal("CONT");
    }
    assert_eq!(holder.get("/tools", &token).status, 401);
}

/// The state is on a small file system that only the server's own mount namespace has.
#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_refuses_calls_loses_nothing_and_recovers() {
    // With no reserve, the store meets the system's own error.
    for reserve in ["16 MiB", "0 B"] {
        let home = Home::probe("[keyvalue]").with_settings(&format!("store.reserve = '{reserve}'"));
        home.write("home/state/.keep", "");
        let script = format!(
            "mount -t tmpfs -o size=48m none home/state && exec {} serve --http --port 0",
            env!("CARGO_BIN_EXE_toolcell")
        );
        let server = Server::of(&mut home.program("unshare", &["--map-root-user", "--mount", "sh", "-c", &script]));
        let inside = format!("/proc/{}/root{}", server.process.child.id(), home.root.display());
        let increment = || server.act(json!([{"increment": "n"}]));
        let mut answered = (0..5).filter(|_| code(&increment()) == "ok").count();
        assert_eq!(code(&server.query(json!([]))), "ok");
        assert!(std::fs::write(format!("{inside}/state/filler"), vec![1; 48 << 20]).is_err());

        eventually("actions are refused", || {
            let answer = increment();
            answered += usize::from(code(&answer) == "ok");
            code(&answer) == "unavailable" && answer.to_string().contains("could not be audited")
        });
        eventually("queries are refused", || code(&server.query(json!([]))) == "unavailable");
        assert_eq!(server.get("/health", "").status, 503);
        std::fs::remove_file(format!("{inside}/state/filler")).unwrap();
        eventually("service returns", || code(&server.query(json!([]))) == "ok");
        let stored = server.query(json!([{"get": "n"}]))["result"]["value"].as_u64().unwrap() as usize;
        let recorded = home
            .run(&["--home", &inside, "audit", "export", "--tool", "probe_action", "--status", "ok"])
            .ok()
            .lines()
            .count();
        assert!(stored == recorded && stored >= answered && answered >= 5, "{stored} {recorded} {answered}");
        home.run(&["--home", &inside, "audit", "verify"]).ok();
    }
}

#[test]
fn revoking_and_pruning_may_use_the_reserve() {
    let home = Home::probe("");
    let token = home.token("ada", &[]);
    let home = home.with_settings("store.reserve = '900 TiB'");
    assert_has(home.run(&["token", "create", "--account", "bob"]).failed(), "`reserve` under [store]");
    home.run(&["token", "revoke", &token]).ok();
    assert_has(home.run(&["audit", "prune", "--before", "1ms"]).err, "Pruned 2");
}
