//! What a caller has read stays away from hosts that no policy names.

use std::fs;

use crate::harness::*;

/// `notes` reads a folder, and `fetch` reaches every host on this port.
fn home_with(site: &Site, more: &str) -> Home {
    let home = Home::new();
    home.write("notes/a", "private words");
    let add = |name: &str, source: &str, policy: &str| {
        home.install(name, &fs::read(guest(source)).unwrap(), &format!("{OPEN}{policy}"))
    };
    add("notes", "files", "files = [{ host = '../../../notes', guest = '/data' }]");
    add("fetch", "fetch", &format!("[[network]]\nurl = 'http://*:{}'\nprivate = true\n{more}", site.port));
    home
}

#[test]
fn after_a_private_read_a_new_host_waits_for_a_person() {
    let site = Site::saying("a page");
    let home = home_with(&site, "");
    let [ada, bob] = ["ada", "bob"].map(|account| home.token(account, &[]));
    let server = Server::start(&home);
    let other = Server::start(&home);
    let get = |server: &Server, token: &str, path: &str| {
        server.call(token, &[], "fetch_get", json!({"url": format!("{}{path}", site.url)})).json()
    };
    assert_eq!([code(&get(&server, &ada, "/a")), code(&get(&server, &ada, "/b"))], ["ok", "ok"]);
    assert_eq!(code(&server.call(&ada, &[], "notes_read", json!({"path": "a"})).json()), "ok");
    assert_eq!(code(&get(&server, &bob, "/c")), "ok");
    assert_eq!(code(&get(&other, &ada, "/d?words")), "pending_approval");
    server.stop();
    other.stop();

    let server = Server::start(&home);
    let person = Person::at(&server, &home);
    let ask = |path: &str| {
        let seen = site.seen().len();
        let answer = get(&server, &ada, path);
        assert_eq!((code(&answer), site.seen().len()), ("pending_approval", seen));
        assert_has(answer, "ran in part");
        let waiting = person.waiting();
        let card = waiting.as_array().unwrap().last().unwrap();
        assert_eq!(card["held"]["read_from"], json!(["notes_read"]));
        assert_has(&card["arguments"], path);
        card["id"].as_str().unwrap().to_owned()
    };
    let id = ask("/d?words");
    assert_eq!([person.approve(&id), person.approve(&id)], [200, 404]);
    assert_has(server.get(&format!("/approvals/{id}"), &ada).json(), "call the tool again");
    assert_eq!(site.seen().len(), 3, "nothing ran by itself");
    assert_eq!(person.decide(&ask("/other"), json!({"approve": false})), 200);
    assert_eq!(code(&get(&server, &ada, "/d?words")), "ok");

    assert_eq!(person.decide(&ask("/d?words"), json!({"approve": true, "lasting": "day"})), 200);
    assert_eq!([code(&get(&server, &ada, "/e")), code(&get(&server, &ada, "/f"))], ["ok", "ok"]);
    let by_another_name = json!({"url": format!("http://localhost:{}/", site.port)});
    assert_eq!(code(&server.call(&ada, &[], "fetch_get", by_another_name).json()), "pending_approval");
    let id = person.waiting()[0]["id"].as_str().unwrap().to_owned();
    let always = json!({"approve": true, "lasting": "always"});
    assert_eq!(Person::of(&home, &["--approver", "eve"]).decide(&id, always.clone()), 403);
    assert_eq!(person.decide(&id, always), 200);
    assert_has(home.read("home/capabilities/fetch/policy.toml"), &format!("url = \"http://localhost:{}/\"", site.port));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it needs Linux")]
fn a_held_request_leaves_no_name_lookup() {
    let site = Site::start(|request| match request.contains("/away") {
        true => {
            let port = request.split(".test:").nth(1).unwrap_or_default().lines().next().unwrap_or_default();
            format!("302 Found\r\nLocation: http://redirect.test:{port}/\r\n\r\n").into()
        }
        false => "200 OK\r\n\r\na page".into(),
    });
    let url = |name: &str| format!("http://{name}.test:{}/", site.port);
    let home = home_with(&site, &format!("[[network]]\nurl = '{}'\nprivate = true", url("named")));
    let every_host = format!("network = [{{ url = 'http://*:{}', private = true }}]", site.port);
    let folder = "files = [{ host = '../../../notes', guest = '/data' }]";
    home.install("probe", &fs::read(guest("probe")).unwrap(), &format!("{OPEN}{folder}\n{every_host}"));
    let shim = home.shim("names");
    let serve = || {
        let mut command = home.command(&["serve", "--http", "--port", "0"]);
        Server::of(command.env("LD_PRELOAD", &shim).env("LOOKUPS", home.path("lookups")))
    };
    let token = home.token("ada", &[]);
    let get = |server: &Server, url: String| server.call(&token, &[], "fetch_get", json!({"url": url})).status;
    let [one, other] = [serve(), serve()];
    assert_eq!(get(&one, url("before")), 200);

    let in_one_call = steps(json!([{"read": "/data/a"}, {"http": ["GET", url("call"), []]}]));
    assert_eq!(one.call(&token, &[], "probe_query", in_one_call).status, 202);
    assert_eq!([get(&other, url("process")), get(&one, url("named") + "away")], [202, 202]);
    drop([one, other]);
    let restarted = serve();
    assert_eq!(get(&restarted, url("restart")), 202);
    assert_eq!((home.read("lookups"), site.seen().len()), ("before.test\nnamed.test\n".into(), 2));

    let person = Person::at(&restarted, &home);
    person.approve(person.waiting()[3]["id"].as_str().unwrap());
    assert_eq!(get(&restarted, url("restart")), 200);
    assert_eq!(home.read("lookups").lines().last(), Some("restart.test"));
}

#[test]
fn a_named_host_cannot_lead_on_to_another() {
    let site = Site::start(|request| {
        let port = request.split("127.0.0.1:").nth(1).unwrap_or_default().lines().next().unwrap_or_default();
        format!("302 Found\r\nLocation: http://localhost:{port}/onward\r\n\r\n").into()
    });
    let home = home_with(&site, &format!("[[network]]\nurl = '{}'", site.url));
    home.call("notes_read", json!({"path": "a"})).ok();
    assert_eq!(code(&home.call("fetch_get", json!({"url": site.url})).json()), "pending_approval");
    assert_eq!(site.seen().len(), 1);
}

#[test]
fn each_request_of_a_call_is_asked_about_only_once() {
    let site = Site::start(|request| match request.contains("/old") {
        true => "302 Found\r\nLocation: /new\r\n\r\n".into(),
        false => "200 OK\r\n\r\na page".into(),
    });
    let home = home_with(&site, "");
    let server = Server::start(&home);
    let person = Person::at(&server, &home);
    let get = || code(&home.call("fetch_get", json!({"url": format!("{}/old", site.url)})).json()).to_owned();
    home.call("notes_read", json!({"path": "a"})).ok();
    for _ in 0..2 {
        assert_eq!(get(), "pending_approval");
        person.approve(person.waiting()[0]["id"].as_str().unwrap());
    }
    assert_eq!([get(), get()], ["ok", "pending_approval"]);
}

#[test]
fn a_read_holds_back_the_rest_of_its_own_call() {
    let site = Site::saying("a page");
    let grants = format!(
        "files = [{{ host = '../../../notes', guest = '/data' }}]\nnetwork = [{{ url = 'http://*:{}', private = true }}]",
        site.port
    );
    let home = Home::probe(&grants);
    home.write("notes/a", "private words");
    let get = json!({"http": ["GET", site.url, []]});
    assert_eq!(code(&home.act(json!([get, {"read": "/data/a"}, get]))), "pending_approval");
    assert_eq!(site.seen().len(), 1);
}

#[test]
fn a_policy_says_what_is_private_and_what_follows() {
    let site = Site::saying("a page");
    for (notes, fetch, expected) in [
        ("", "after_private = 'allow'", "ok"),
        ("", "after_private = 'deny'", "denied"),
        ("private_results = false\n", "", "ok"),
    ] {
        let home = home_with(&site, fetch);
        home.set_policy("notes", &format!("{notes}{}", home.read("home/capabilities/notes/policy.toml")));
        home.call("notes_read", json!({"path": "a"})).ok();
        assert_eq!(code(&home.call("fetch_get", json!({"url": site.url})).json()), expected, "{notes}{fetch}");
    }
    let server_home = home_with(&site, "");
    let server = Server::start(&server_home);
    server.call("", &[], "notes_read", json!({"path": "a"}));
    assert_eq!(code(&server.call("", &[], "fetch_get", json!({"url": site.url})).json()), "rejected");
    assert_eq!(site.seen().len(), 2);
}
