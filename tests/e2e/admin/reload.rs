//! Changes to the folders, under running servers.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::harness::*;

fn version(name: &str) -> Vec<u8> {
    mimic(&json!({"tools": [{"name": "t"}, {"name": name}]}))
}

#[test]
fn each_change_takes_effect_and_is_announced() {
    let home = Home::new();
    let mut client = Stdio::start(&home);
    assert_eq!(client.tool_names(), [""; 0]);
    let mut after = |change: &dyn Fn(), expected: &[&str]| {
        change();
        client.receive(|message| message["method"] == "notifications/tools/list_changed");
        assert_eq!(client.tool_names(), expected);
    };
    after(&|| home.install("m", &version("one"), OPEN), &["m_one", "m_t"]);
    after(&|| _ = home.write("home/capabilities/m/component.wasm", version("two")), &["m_t", "m_two"]);
    after(&|| home.set_policy("m", &format!("{OPEN}network = [{{ url = 'https://x.test/' }}]")), &["m_t", "m_two"]);
    for off in ["enabled = false", "this is not TOML", &format!("{OPEN}sha256 = '{}'", "0".repeat(64))] {
        after(&|| home.set_policy("m", off), &[]);
        after(&|| home.set_policy("m", OPEN), &["m_t", "m_two"]);
    }
    after(&|| fs::remove_dir_all(home.path("home/capabilities/m")).unwrap(), &[]);
    assert_has(client.process.log(), "m is off: the component is not the one that the policy pins");
}

#[test]
fn a_half_written_component_leaves_the_last_good_one_serving() {
    let (home, new) = (Home::new(), version("two"));
    home.run(&["add", &home.write("m.wasm", version("one"))]).ok();
    let mut client = Stdio::start(&home);
    client.tool_names();
    home.write("home/capabilities/m/component.wasm", &new[..new.len() / 2]);
    eventually("it is noticed", || client.process.log().contains("still serving the last good component"));
    assert_eq!(client.call("m_one", json!({}))["isError"], false);
}

#[test]
fn a_call_in_flight_finishes_on_the_old_version() {
    let (site, release) = Site::holding();
    let home = Home::probe(&format!("env.V = 'old'\n{}", site.grant()));
    let mut client = Stdio::start(&home);
    let id = client.start_call("probe_action", steps(json!([site.step(), "env"])));
    eventually("it runs", || !site.seen().is_empty());
    home.set_policy("probe", "enabled = false");
    eventually("it is gone", || client.tool_names().is_empty());
    release();
    assert_eq!(client.answer(id)["result"]["structuredContent"]["value"]["V"], "old");
}

#[test]
fn storing_a_secret_turns_its_capability_on() {
    let home = Home::probe("env.V = '${LATER}'");
    let server = Server::start(&home);
    assert_eq!(code(&server.query(json!([]))), "not_found");
    home.set_secret("LATER", "here");
    eventually("it serves", || server.query(json!(["env"]))["result"]["value"]["V"] == "here");
}

#[test]
fn a_hundred_reloads_under_load_fail_no_call_and_leak_no_memory() {
    let home = Home::new();
    let versions = ["even", "odd"].map(|name| home.write(&format!("{name}.wasm"), version(name)));
    let add = |n: usize| home.run(&["add", &versions[n % 2], "--name", "m", "--yes"]).ok();
    add(0);
    add(1);
    let (token, server, done) = (home.token("local", &[]), Server::start(&home), AtomicBool::new(false));
    at_once(3, |thread| {
        while thread > 0 && !done.load(SeqCst) {
            assert_eq!(server.call(&token, &[], "m_t", json!({})).json(), json!({"result": "t"}));
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        if thread == 0 {
            let reload = |n: usize| {
                add(n);
                eventually("the new version serves", || {
                    server.call(&token, &[], ["m_even", "m_odd"][n % 2], json!({})).status == 200
                });
                server.process.resident()
            };
            let resident =
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| (0..100).map(reload).collect::<Vec<_>>()));
            done.store(true, SeqCst);
            // Keeping each version's code would add some 40 MiB.
            let resident = resident.unwrap();
            assert!(
                *resident[85..].iter().min().unwrap() < resident[15..30].iter().max().unwrap() + 8_192,
                "{resident:?} KiB"
            );
        }
    });
}

#[test]
fn files_that_cannot_even_be_looked_at_have_not_changed() {
    let home = Home::probe("");
    let point_at = |target: &str| {
        symlink(target, home.path("home/link")).unwrap();
        fs::rename(home.path("home/link"), home.path("home/capabilities")).unwrap();
    };
    fs::rename(home.path("home/capabilities"), home.path("home/real")).unwrap();
    point_at("real");
    let server = Server::start(&home);
    assert_eq!(code(&server.query(json!([]))), "ok");
    point_at("capabilities");
    eventually("it is noticed", || server.process.log().contains("probe: still serving as before"));
    assert_eq!(code(&server.query(json!([]))), "ok");
    assert_eq!(server.get("/health", "").json()["status"], "degraded");
}
