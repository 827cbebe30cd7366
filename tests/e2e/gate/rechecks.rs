//! A check holds at the moment of use, and a failed read is not an empty one.
#![cfg(target_os = "linux")]

use std::fs;
use std::io::{Read, Write};

use crate::harness::*;

/// Sends 100 calls that wait behind one that holds the only slot, makes a change, and frees the slot.
/// Returns their codes.
fn queued_across(tool: &str, change: impl FnOnce(&Home, &Server, &str)) -> Vec<String> {
    let home = Home::probe("files = [{ host = 'data', guest = '/data', write = true }]\nlimits.concurrency = 1")
        .with_settings("limits.queue_timeout = '1h'\ntelemetry.public_metrics = true");
    let ([ada, bob], server) = (["ada", "bob"].map(|account| home.token(account, &[])), Server::start(&home));
    let blocker =
        server.call(&bob, &[("Prefer", "respond-async")], "probe_job", steps(json!([{"sleep": 600_000}]))).json();
    let codes = std::thread::scope(|scope| {
        let call =
            |_| code(&server.call(&ada, &[], tool, steps(json!([{"append": ["/data/runs", "x"]}]))).json()).to_owned();
        let calling = scope.spawn(move || at_once(100, call));
        eventually("all wait", || server.metric("toolcell_waiting_calls") == 100.0);
        change(&home, &server, &ada);
        server.send("DELETE", &format!("/tasks/{}", blocker["task"]["id"].as_str().unwrap()), &bob, &[], "");
        calling.join().unwrap()
    });
    assert_eq!(home.read("home/capabilities/probe/data/runs"), "");
    codes
}

#[test]
fn no_queued_call_runs_after_its_token_is_revoked() {
    for tool in ["probe_action", "probe_query"] {
        let revoke = |home: &Home, server: &Server, token: &str| {
            // The server now remembers the token as good.
            server.get("/tools", token);
            home.run(&["token", "revoke", token]).ok();
        };
        assert_eq!(queued_across(tool, revoke), ["unauthenticated"; 100]);
    }
}

#[test]
fn no_queued_call_runs_under_a_policy_that_has_gone() {
    let shut_out = |home: &Home, server: &Server, token: &str| {
        home.set_policy("probe", "expose = ['http']\naccess.accounts = ['bob']");
        eventually("it is reloaded", || !server.get("/tools", token).body.contains("probe"));
    };
    assert_eq!(queued_across("probe_action", shut_out), ["not_found"; 100]);
}

#[test]
fn a_form_whose_body_was_held_back_does_nothing_after_signing_out() {
    let home = Home::probe("");
    let server = Server::start(&home);
    let (person, body) = (Person::at(&server, &home), r#"{"account":"eve"}"#);
    let mut stream = std::net::TcpStream::connect(&server.address).unwrap();
    let headers = format!(
        "host: localhost\r\nconnection: close\r\nexpect: 100-continue\r\nx-toolcell-session: {}",
        person.session
    );
    write!(stream, "POST /console/api/tokens HTTP/1.1\r\n{headers}\r\ncontent-length: {}\r\n\r\n", body.len()).unwrap();
    stream.read_exact(&mut [0; b"HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    assert_eq!(person.send("sign-out", json!({})).status, 200);
    stream.write_all(body.as_bytes()).unwrap();
    assert_has(std::io::read_to_string(stream).unwrap(), "401 Unauthorized");
}

/// Makes a path unreadable, even for root, by putting a link to itself there. Dropping this puts it back.
struct Unreadable(std::path::PathBuf);

impl Unreadable {
    fn make(path: std::path::PathBuf) -> Self {
        let link = path.with_extension("aside");
        symlink(&path, &link).unwrap();
        let unreadable = Self(path);
        unreadable.swap();
        unreadable
    }

    fn swap(&self) {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        renameat_with(CWD, &self.0, CWD, self.0.with_extension("aside"), RenameFlags::EXCHANGE).unwrap();
    }
}

impl Drop for Unreadable {
    fn drop(&mut self) {
        self.swap();
        fs::remove_file(self.0.with_extension("aside")).unwrap();
    }
}

#[test]
fn what_cannot_be_read_is_not_taken_for_gone() {
    let home = Home::probe("");
    let server = Server::start(&home);
    let health = || server.get("/health", "").json();
    assert_eq!(code(&server.query(json!([]))), "ok");
    for (path, problem) in
        [("capabilities", "cannot be listed"), ("capabilities/probe/component.wasm", "cannot be read")]
    {
        let unreadable = Unreadable::make(home.root.join(path));
        eventually("health says so", || health()["problems"].to_string().contains(problem));
        assert_eq!((&health()["status"], code(&server.query(json!([])))), (&json!("degraded"), "ok"), "{path}");
        drop(unreadable);
        eventually("it is whole again", || health()["status"] == "ok");
    }

    let unreadable = Unreadable::make(home.root.join("capabilities"));
    assert_has(home.run(&["list-tools"]).failed(), "cannot list");
    let late = Server::start(&home);
    assert_eq!([code(&late.query(json!([]))), code(&late.get("/tools", "").json())], ["unavailable"; 2]);
    drop(unreadable);
    eventually("the listing is tried again", || code(&late.query(json!([]))) == "ok");
    let _unreadable = Unreadable::make(home.root.join("toolcell.toml"));
    assert_has(home.run(&["list-tools"]).failed(), "cannot read the file");
}

#[test]
fn a_load_that_failed_for_want_of_a_file_is_tried_again() {
    let home = Home::probe("").with_own_cache();
    // The lock that compiling takes cannot be opened while it is a folder.
    home.call("probe_echo", json!({})).ok();
    let compiled = || fs::read_dir(home.cache.join("compiled")).unwrap().map(|entry| entry.unwrap().path());
    let lock = compiled().find(|path| path.extension().is_some_and(|extension| extension == "lock")).unwrap();
    compiled().for_each(|path| fs::remove_file(path).unwrap());
    fs::create_dir(&lock).unwrap();
    let server = Server::start(&home);
    assert_eq!(code(&server.query(json!([]))), "not_found");
    fs::remove_dir(&lock).unwrap();
    eventually("it loads, though none of its files has changed", || code(&server.query(json!([]))) == "ok");
}
