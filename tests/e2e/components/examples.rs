//! The Rust examples, built from source.

use std::fs;

use crate::harness::*;

fn example(name: &str, policy: &str) -> Home {
    let home = Home::new();
    home.install(name, &fs::read(guest(name)).unwrap(), &format!("{OPEN}approval = 'never'\n{policy}"));
    home
}

#[test]
fn the_built_in_capabilities_offer_what_their_sources_do() {
    let home = Home::new();
    for entry in fs::read_dir(repository().join("runtime/assets/builtin")).unwrap().flatten() {
        let wasm = fs::read(entry.path()).unwrap();
        assert_eq!(memchr::memmem::find(&wasm, b".cargo/"), None, "{entry:?} holds a path of whoever built it");
    }
    let manifest = |source: &str| home.run(&["inspect", source, "--json"]).json()["manifest"].take();
    for name in ["fetch", "files", "text"] {
        assert_eq!(manifest(&format!("builtin:{name}")), manifest(guest(name).to_str().unwrap()), "run scripts/bundle");
    }
}

#[test]
fn files_lists_reads_searches_and_writes() {
    let home = example("files", "files = [{ host = '../../../data', guest = '/data', write = true, quota = '1 MiB' }]");
    home.write("data/.gitignore", "/target\n");
    home.write("data/src/a.rs", "\u{feff}fn one() {}\r\n\r\nfn two() {} // fn\r\n");
    for (path, contents) in
        [("b.txt", "fn"), (".git/c.rs", "fn"), ("target/d.rs", "fn"), ("e.rs", "fn\0"), ("f.png", "png")]
    {
        home.write(&format!("data/{path}"), contents);
    }
    let server = Server::start(&home);
    let call = |tool: &str, arguments| server.call("", &[], &format!("files_{tool}"), arguments).json();
    let found = call("search", json!({"query": r"^FN \w+|// fn", "regex": true, "ignore_case": true, "glob": "*.rs"}));
    let matches = json!([{"path": "/data/src/a.rs", "line": 1, "text": "fn one() {}"}, {"path": "/data/src/a.rs", "line": 3, "text": "fn two() {} // fn"}]);
    assert_eq!(
        found["result"],
        json!({"matches": matches, "files_searched": 1, "files_skipped": 1, "truncated": false})
    );
    assert_eq!(call("search", json!({"query": "fn", "limit": 1}))["result"]["truncated"], true);
    assert_eq!(
        call("list", json!({"path": "src"}))["result"]["entries"],
        json!([{"name": "a.rs", "kind": "file", "size": 37}])
    );
    assert_eq!(call("list", json!({"path": "/"}))["result"]["entries"], json!([{"name": "/data", "kind": "folder"}]));
    assert_eq!(call("read", json!({"path": "src/a.rs", "line": 3}))["result"], "fn two() {} // fn\r\n");
    assert_eq!(call("read", json!({"path": "f.png"}))["result"], "[image]");
    assert_eq!(
        [json!({"path": "e.rs"}), json!({"path": "/etc/passwd"})].map(|path| code(&call("read", path)).to_owned()),
        ["binary", "denied"]
    );
    for (text, append) in [("a longer text", false), ("short", false), ("er", true)] {
        assert_eq!(code(&call("write", json!({"path": "new/g", "text": text, "append": append}))), "ok");
    }
    assert_eq!(code(&call("write", json!({"path": "new/g", "text": "x".repeat(2 << 20)}))), "full");
    assert_eq!(home.read("data/new/g"), "shorter");
}

#[test]
fn fetch_follows_granted_redirects_and_returns_readable_text() {
    let elsewhere = Site::saying("no");
    let away = elsewhere.url.clone();
    let site = Site::start(move |request| {
        match request.split(' ').nth(1) {
        Some("/old") => "301 Moved\r\nLocation: /page\r\n\r\n".into(),
        Some("/away") => format!("302 Found\r\nLocation: {away}\r\n\r\n").into(),
        Some("/page") => b"200 OK\r\nContent-Type: text/html; charset=latin1\r\n\r\n<script>hidden()</script><h1>K\xf6ln</h1><p>a &amp; b</p>".into(),
        _ => "404 Not Found\r\n\r\n".into(),
    }
    });
    let home = example("fetch", &format!("network = [{{ url = '{}' }}]", site.url));
    let get = |path: &str| home.call("fetch_get", json!({"url": format!("{}{path}", site.url)})).json();
    let page = get("/old")["result"].take();
    assert_eq!((&page["url"], &page["text"]), (&json!(format!("{}/page", site.url)), &json!("# Köln\n\na & b\n")));
    assert_eq!((code(&get("/away")), code(&get("/none"))), ("denied", "http_status"));
    assert!(elsewhere.seen().is_empty());
}

#[test]
fn fetch_reads_compressed_pages_and_refuses_what_is_not_text() {
    let gzip = |text: &str| {
        let home = Home::new();
        let path = home.write("page", text);
        std::process::Command::new("gzip").args(["-c", &path]).output().unwrap().stdout
    };
    let page = gzip("the key is sk-very-secret");
    let site = Site::start(move |request| match request.contains("/paper") {
        true => b"200 OK\r\nContent-Type: application/pdf\r\n\r\n%PDF-1.7 \xe2\xe3".into(),
        false => [&b"200 OK\r\nContent-Type: text/plain\r\nContent-Encoding: gzip\r\n\r\n"[..], &page].concat(),
    });
    let url = &site.url;
    let home = example(
        "fetch",
        &format!("network = [{{ url = '{url}' }}, {{ url = '{url}/own', headers.Key = 'sk-very-secret' }}]"),
    );
    let get = |path: &str| home.call("fetch_get", json!({"url": format!("{url}{path}")})).json();
    assert_eq!(get("/page?name=hush")["result"]["text"], "the key is sk-very-secret");
    assert_eq!(home.calls()[0]["accesses"][0]["target"], format!("{url}/page?[9 bytes]"));
    assert_eq!(get("/own")["result"]["text"], "the key is **************");
    assert_eq!(code(&get("/paper")), "binary");
}

#[test]
fn text_diffs_and_ranks_words() {
    let home = example("text", "");
    let diff = home.call("text_diff", json!({"old": "a\nb\n", "new": "a\nc\n"})).json();
    assert_eq!(diff["result"], "--- old\n+++ new\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n");
    let words = home.call("text_frequent_words", json!({"text": "It's b, it's a: IT'S B", "limit": 2.0})).json();
    assert_eq!(words["result"]["result"], json!([{"word": "it's", "count": 3}, {"word": "b", "count": 2}]));
}

#[test]
fn the_ticket_desk_opens_answers_merges_and_deletes() {
    let home = example("tickets", "keyvalue = {}");
    let server = Server::start(&home);
    let call = |tool: &str, arguments| server.call("", &[], &format!("tickets_{tool}"), arguments).json();
    for subject in ["The printer is on fire", "Lost password", "the printer is on fire!"] {
        call("open", json!({"subject": subject, "text": "Help"}));
    }
    assert_eq!(call("close_duplicates", json!({}))["result"]["result"], json!([{"id": 3, "of": 1}]));
    assert_eq!(code(&call("reply", json!({"id": 3, "text": "Hello"}))), "closed");
    assert_eq!(call("reply", json!({"id": 1, "text": "Run"}))["result"]["messages"][1]["text"], "Run");
    assert_eq!([code(&call("delete", json!({"id": 1}))), code(&call("delete", json!({"id": 1})))], ["ok", "not_found"]);
    let open = call("list", json!({"status": "open"}))["result"]["result"].take();
    assert_eq!((open.as_array().unwrap().len(), &open[0]["id"]), (1, &json!(2)));
}

/// `builtin:files` with a folder `notes` that it may write without asking.
fn files_home() -> Home {
    let home = Home::new();
    home.write("notes/.keep", "");
    home.run(&["add", "builtin:files", "--approval", "never"]).ok();
    home.run(&["grant", "files", "--write", "notes", "--at", "/data"]).ok();
    home
}

#[test]
#[cfg(unix)]
fn a_written_file_is_always_one_whole_text_with_its_mode() {
    use std::os::unix::fs::PermissionsExt;
    let home = files_home();
    let (path, texts) = (home.path("notes/a.sh"), ["a".repeat(2_000), "b".repeat(1_000), "c".repeat(900_000)]);
    home.write("notes/a.sh", &texts[0]);
    std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o750)).unwrap();
    symlink("a.sh", home.path("notes/link")).unwrap();
    let check = || assert!(texts.contains(&home.read("notes/a.sh")), "{} bytes", home.read("notes/a.sh").len());
    let start = |client: &mut Stdio, n: usize| {
        client.start_call("files_write", json!({"path": (["a.sh", "link"][n % 2]), "text": texts[n % 3]}))
    };
    let mut client = Stdio::start(&home);
    for round in 0..10 {
        let ids = [0, 1, 2, 5].map(|n| start(&mut client, n));
        client.notify("notifications/cancelled", json!({"requestId": ids[2]}));
        for id in [ids[0], ids[1], ids[3]] {
            check();
            assert_eq!(client.answer(id)["result"]["isError"], false, "round {round}");
        }
    }
    eventually("no draft is left", || std::fs::read_dir(home.path("notes")).unwrap().count() == 3);
    (0..20).for_each(|n| _ = start(&mut client, n));
    drop(client);
    check();
    assert!(path.metadata().unwrap().permissions().mode() & 0o777 == 0o750 && home.path("notes/link").is_symlink());

    home.call("files_write", json!({"path": "new.txt", "text": "x"})).ok();
    let mode = |name: &str| home.path(name).metadata().unwrap().permissions().mode();
    assert_eq!(mode("notes/new.txt"), mode("notes/.keep"));
}

#[test]
fn texts_that_are_appended_at_once_stay_whole() {
    let (home, size) = (files_home(), 300_000);
    let mut client = Stdio::start(&home);
    let append = |letter: char| json!({"path": "log", "text": letter.to_string().repeat(size), "append": true});
    let ids: Vec<u64> = ('a'..='h').map(|letter| client.start_call("files_write", append(letter))).collect();
    ids.into_iter().for_each(|id| assert_eq!(client.answer(id)["result"]["isError"], false));
    let log = home.read("notes/log").into_bytes();
    assert!(log.len() == 8 * size && log.chunks(size).all(|text| text.iter().all(|byte| *byte == text[0])));
}
