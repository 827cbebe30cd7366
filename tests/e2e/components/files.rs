//! The files grant.

use std::fs;

use crate::harness::*;

/// The probe with the scratch folder `data` at /data, under these further keys.
fn with_data(keys: &str) -> Home {
    let home = Home::probe(&format!("[[files]]\nhost = '../../../data'\nguest = '/data'\n{keys}"));
    home.write("data/note", "inside");
    home.write("secret", "outside");
    home
}

#[test]
#[cfg_attr(windows, ignore = "it needs Unix")]
fn no_path_or_link_leads_out_of_a_folder() {
    let home = with_data("write = true");
    symlink(home.path("secret"), home.path("data/absolute")).unwrap();
    symlink("..", home.path("data/up")).unwrap();
    assert!(home.program("mkfifo", &["data/fifo"]).status().unwrap().success());
    let server = Server::start(&home);
    let attempts = json!([
        {"read": "/data/../secret"}, {"read": home.path("secret")}, {"read": "/data/absolute"}, {"read": "/data/up/secret"},
        {"open_raw": "../secret"}, {"open_raw": home.path("secret")}, {"write": ["/data/../secret", 1]},
        {"write": ["/data/absolute", 1]}, {"write": ["/data/up/new", 1]}, {"delete": "/data/../secret"},
        {"rename": ["/data/note", "/data/../moved"]}, {"rename": ["/data/up", "/data/moved"]}, {"symlink": ["../secret", "link"]},
        {"symlink": ["note", "link"]}, {"hard_link": ["/data/note", "/data/link"]}, {"read": "/data/fifo"},
    ]);
    for attempt in attempts.as_array().unwrap() {
        assert_eq!(code(&server.act(json!([attempt]))), "denied", "{attempt}");
    }
    assert_eq!(server.act(json!([{"read": "/data/note"}]))["result"]["value"], "inside");
    assert_eq!((home.read("secret"), fs::read_dir(home.path("data")).unwrap().count()), ("outside".into(), 4));
    assert_eq!(home.records(&["--denied"]).len(), attempts.as_array().unwrap().len(), "each attempt is in the audit");
}

#[test]
fn a_read_only_grant_and_a_query_cannot_write() {
    for (keys, tool, hint) in [("", "probe_action", "write = true"), ("write = true", "probe_query", "is a query")] {
        let home = with_data(keys);
        for step in [
            json!({"write": ["/data/note", 1]}),
            json!({"delete": "/data/note"}),
            json!({"rename": ["/data/note", "/data/x"]}),
        ] {
            let ran = home.call(tool, steps(json!([step])));
            assert_eq!(code(&ran.json()), "denied");
            assert_has(ran.err, hint);
        }
        assert_eq!(home.read("data/note"), "inside");
    }
}

#[test]
fn a_denial_names_the_line_and_the_command_that_would_allow_it() {
    let home = Home::probe("");
    let read = || home.call("probe_query", steps(json!([{"read": "/notes/a"}])));
    assert_has(read().err, r#"[[files]] host = "FOLDER", guest = "/notes""#);
    assert_has(read().err, "toolcell grant probe --read FOLDER --at /notes");
    home.write("mine/a", "hello");
    home.run(&["grant", "probe", "--read", "mine", "--at", "/notes"]).ok();
    assert_eq!(read().json()["result"]["value"], "hello");
    let hostile = home.call("probe_query", steps(json!([{"read": "/$(reboot)/a"}]))).err;
    assert_has(hostile, "--at /data`");
}

#[test]
fn a_quota_bounds_bytes_however_they_are_written() {
    let home = with_data("write = true\nquota = '1 MiB'");
    let server = Server::start(&home);
    for step in [
        json!({"write": ["/data/f", 2 << 20]}),
        json!({"write_at": ["/data/f", 1_u64 << 40]}),
        json!({"resize": ["/data/f", 2 << 20]}),
    ] {
        assert_ne!(code(&server.act(json!([step]))), "ok", "{step}");
        assert!(fs::metadata(home.path("data/f")).unwrap().len() <= 1 << 20);
    }
    let reuse = json!([{"write": ["/data/f", 700_000]}, {"write": ["/data/f", 900_000]}, {"delete": "/data/f"}, {"write": ["/data/g", 900_000]}]);
    assert_eq!(code(&server.act(reuse)), "ok", "freed space can be used again");
    assert_ne!(code(&server.act(json!([{"write": ["/data/h", 200_000]}]))), "ok", "earlier calls count");
    eventually("the log says why", || server.process.log().contains("raise `quota`"));
}

#[test]
fn concurrent_calls_share_one_quota() {
    let home = with_data("write = true\nquota = '1 MiB'");
    let server = Server::start(&home);
    at_once(8, |n| server.act(json!([{"write": [format!("/data/{n}"), 400_000]}])));
    let total: u64 =
        fs::read_dir(home.path("data")).unwrap().map(|entry| entry.unwrap().metadata().unwrap().len()).sum();
    assert!((400_000..=1 << 20).contains(&total), "{total}");
}

#[test]
fn entries_and_one_calls_writes_are_bounded() {
    let home = with_data("write = true\nmax_entries = 10");
    assert_eq!(code(&home.act(json!([{"make_files": ["/data/f", 50]}]))), "full");
    assert_eq!(fs::read_dir(home.path("data")).unwrap().count(), 10);
    let unlimited = with_data("write = true");
    let ran = unlimited.call("probe_action", steps(json!([{"resize": ["/data/f", 1 << 30]}])));
    assert_eq!(code(&ran.json()), "full");
    assert_has(ran.err, "one call may write 256 MiB");
}

#[test]
fn each_tenant_has_its_own_folder() {
    let home = Home::probe("files = [{ host = 'data/{tenant}', guest = '/data', write = true }]");
    let (acme, sly) = (home.token("a", &["--tenant", "acme"]), home.token("b", &["--tenant", "../Acme"]));
    let server = Server::start(&home);
    let act = |token: &str, step: Value| {
        code(&server.call(token, &[], "probe_action", steps(json!([step]))).json()).to_owned()
    };
    assert_eq!(act(&acme, json!({"append": ["/data/f", "ours"]})), "ok");
    assert_eq!(act(&sly, json!({"read": "/data/f"})), "not_found");
    assert_eq!(act(&sly, json!({"read": "/data/../acme/f"})), "denied");
    assert_eq!(home.read("home/capabilities/probe/data/acme/f"), "ours");
    assert!(home.path("home/capabilities/probe/data/%2E%2E%2F%41cme").is_dir());
    assert_eq!(
        server.call(&home.token("c", &[]), &[], "probe_echo", json!({})).status,
        404,
        "a caller without a tenant is not admitted"
    );
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it needs Linux")]
fn no_grant_reaches_the_home_or_the_cache() {
    let home = Home::probe("").with_own_cache();
    home.tools();
    symlink(&home.root, home.path("alias")).unwrap();
    let hosts = [
        ".",
        "..",
        "../other",
        "../..",
        "../../state",
        "../../state/store",
        "/",
        "/proc/self",
        "{tenant}",
        "../../../cache/compiled",
        "../../../alias",
    ];
    for host in hosts {
        home.set_policy("probe", &format!("{OPEN}files = [{{ host = '{host}', guest = '/data' }}]"));
        assert_has(home.why_off(), "which no tool may touch");
    }
}

#[test]
fn a_folder_inside_a_writable_one_is_refused() {
    let home =
        Home::probe("files = [{ host = 'data', guest = '/a', write = true }, { host = 'data/inner', guest = '/b' }]");
    assert_has(home.why_off(), "inside a writable one");
}

#[test]
fn a_guest_sees_only_the_variables_that_are_granted() {
    let home = Home::probe("env = { REGION = '${REGION:eu}', KEY = '${API_KEY}' }");
    home.set_secret("API_KEY", "sk-stored-value\r\n");
    assert_eq!(home.act(json!(["env"]))["result"]["value"], json!({"KEY": "sk-stored-value", "REGION": "eu"}));
    let from_shell =
        Home::finish(home.command(&["call", "probe_query", r#"{"steps": ["env"]}"#]).env("API_KEY", "from-shell"), b"");
    assert_eq!(from_shell.json()["value"]["KEY"], "from-shell");
    let leaked =
        home.call("probe_query", steps(json!([{"print": ["sk-stored-value", 1]}, {"read": "/sk-stored-value"}])));
    assert!(leaked.err.contains("[secret]") && !leaked.err.contains("sk-stored-value"), "{}", leaked.err);
    assert!(!home.state_holds("sk-stored-value"));
}

#[test]
fn a_folder_moves_only_if_no_link_would_move_with_it() {
    let home = with_data("write = true");
    home.write("data/plain/inner/a", "");
    home.write("data/linked/inner/a", "");
    symlink("../../note", home.path("data/linked/inner/link")).unwrap();
    assert_eq!(code(&home.act(json!([{"rename": ["/data/linked/inner", "/data/inner"]}]))), "denied");
    assert_eq!(code(&home.act(json!([{"rename": ["/data/linked", "/data/moved"]}]))), "denied");
    assert_eq!(code(&home.act(json!([{"rename": ["/data/plain", "/data/moved"]}]))), "ok");
}
