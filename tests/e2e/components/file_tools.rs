//! `builtin:files`, on files as people keep them.

use std::fs;

use crate::harness::*;

struct Files {
    server: Server,
    home: Home,
}

impl Files {
    fn with(files: &[(&str, &[u8])]) -> Self {
        let home = Home::new();
        files.iter().for_each(|(path, bytes)| _ = home.write(&format!("data/{path}"), bytes));
        let policy =
            format!("{OPEN}approval = 'never'\nfiles = [{{ host = '../../../data', guest = '/data', write = true }}]");
        home.install("files", &fs::read(guest("files")).unwrap(), &policy);
        Self { server: Server::start(&home), home }
    }

    fn call(&self, tool: &str, arguments: Value) -> Value {
        self.server.call("", &[], &format!("files_{tool}"), arguments).json()
    }

    /// The paths that a search or a `find` gives, below the folder.
    fn paths(&self, tool: &str, arguments: Value) -> String {
        let result = self.call(tool, arguments)["result"].take();
        let found = result.get("paths").unwrap_or(&result["matches"]).as_array().unwrap().iter();
        found.map(|found| &found.get("path").unwrap_or(found).as_str().unwrap()[6..]).collect::<Vec<_>>().join(" ")
    }

    fn edit(&self, path: &str, edits: &[(&str, &str)]) -> Value {
        let edits: Value = edits.iter().map(|(old, new)| json!({"old": old, "new": new})).collect();
        self.call("edit", json!({"path": path, "edits": edits}))
    }

    fn bytes(&self, path: &str) -> Vec<u8> {
        fs::read(self.home.path(&format!("data/{path}"))).unwrap()
    }
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn no_encoding_is_guessed_and_each_is_kept() {
    let files = Files::with(&[("old", b"Gr\xfc\xdfe\n"), ("wide", &utf16("Grüße\r\nzwei\r\n"))]);
    assert_has(files.call("read", json!({"path": "old"})), "not UTF-8; pass its `encoding`");
    assert_eq!(files.call("read", json!({"path": "old", "encoding": "windows-1252"}))["result"], "Grüße\n");
    assert_eq!(files.call("read", json!({"path": "wide", "line": 2}))["result"], "zwei\r\n");
    let found = files.call("search", json!({"query": "Grüße"}))["result"].take();
    assert_eq!((&found["matches"][0]["path"], &found["other_encoding"]), (&json!("/data/wide"), &json!(["/data/old"])));
    assert_eq!(files.paths("search", json!({"query": "Grüße", "encoding": "latin1"})), "old wide");

    assert_eq!(code(&files.edit("wide", &[("ße\nzwei", "ße\neins\nzwei")])), "ok");
    assert_eq!(files.bytes("wide"), utf16("Grüße\r\neins\r\nzwei\r\n"));
    let edit = |new: &str| {
        files.call("edit", json!({"path": "old", "encoding": "latin1", "edits": [{"old": "ü", "new": new}]}))
    };
    assert_eq!(
        [code(&files.edit("old", &[("G", "g")])), code(&edit("語")), code(&edit("ö"))],
        ["wrong_encoding", "wrong_encoding", "ok"]
    );
    assert_eq!(files.bytes("old"), b"Gr\xf6\xdfe\n");
}

#[test]
fn ignore_rules_are_ripgreps() {
    let hits = ["env/a", "src/target/b", "src/c.log", "src/keep.log", ".github/d", ".git/e", "inner/f.log", "private"];
    let rules: [(_, &[u8]); 5] = [
        (".gitignore", b"\xef\xbb\xbfenv/\r\n*.log\r\n"),
        ("src/.gitignore", b"!keep.log"),
        (".git/info/exclude", b"private"),
        ("inner/.git", b"gitdir: elsewhere"),
        (".ignore", b""),
    ];
    let files = Files::with(&hits.map(|path| (path, &b"hit"[..])).into_iter().chain(rules).collect::<Vec<_>>());
    for (mut arguments, expected) in [
        (json!({}), "inner/f.log src/keep.log src/target/b"),
        (json!({"path": "src"}), "src/keep.log src/target/b"),
        (json!({"path": "env"}), "env/a"),
        (json!({"glob": ".github/**"}), ".github/d"),
        (json!({"glob": "src/*"}), "src/keep.log"),
        (json!({"all": true}), ".github/d env/a inner/f.log private src/c.log src/keep.log src/target/b"),
    ] {
        arguments["query"] = "hit".into();
        assert_eq!(files.paths("search", arguments.clone()), expected, "{arguments}");
    }
    assert_eq!(files.paths("find", json!({"glob": "*.log"})), "inner/f.log src/keep.log");
    assert_eq!(files.call("find", json!({"glob": "*.log", "limit": 1}))["result"]["truncated"], true);
}

#[test]
fn names_and_words_are_found_in_either_unicode_form() {
    let stored = "cafe\u{301}/menu\u{308}";
    let files = Files::with(&[(stored, "cre\u{300}me\n".as_bytes())]);
    assert_eq!(files.call("read", json!({"path": "café/menü"}))["result"], "cre\u{300}me\n");
    assert_eq!(files.paths("search", json!({"query": "crème"})), stored);
    assert_eq!(files.paths("find", json!({"glob": "menü"})), stored);
    assert_eq!(code(&files.edit("café/menü", &[("crème", "lait")])), "ok");
    assert_eq!(files.bytes(stored), b"lait\n");
}

#[test]
fn an_edit_lands_whole_or_not_at_all() {
    let files = Files::with(&[("a", b"one\ntwo\naaa\n")]);
    for (second, expected) in [("three", "no_match"), ("\n", "ambiguous"), ("aa", "ambiguous")] {
        let answer = files.edit("a", &[("one", "1"), (second, "")]);
        assert_eq!(code(&answer), expected);
        assert_has(answer, "was not changed: edit 2");
    }
    let diff = "--- /data/a\n+++ /data/a\n@@ -1,3 +1,3 @@\n one\n-two\n+2\n aaa\n";
    assert_eq!(files.edit("a", &[("two", "zwei"), ("zwei", "2")])["result"], diff);
}

#[test]
fn edits_at_once_all_land() {
    let files = Files::with(&[("a", b"0 1 2 3 4 5 6 7")]);
    let answers = at_once(8, |number| files.edit("a", &[(&number.to_string(), "x")]));
    assert!(answers.iter().all(|answer| code(answer) == "ok"), "{answers:?}");
    assert_eq!(files.bytes("a"), b"x x x x x x x x");
    assert_eq!(fs::read_dir(files.home.path("data")).unwrap().count(), 1);
}

#[test]
fn several_are_read_and_nothing_is_moved_over_or_deleted_unseen() {
    let files = Files::with(&[("a", b"first"), ("in/b", b"second")]);
    let read = files.call("read", json!({"paths": ["a", "none", "in/b"]}));
    ["first", "Not read: /data/none", "second"].into_iter().for_each(|part| assert_has(&read, part));
    let moved = |from: &str, to: &str| code(&files.call("move", json!({"from": from, "to": to}))).to_owned();
    let delete = |path: &str| code(&files.call("delete", json!({"path": path}))) == "ok";
    assert_eq!([moved("a", "in/b"), moved("in", "in/deep"), moved("a", "/tmp/a")], ["exists", "into_itself", "denied"]);
    assert_eq!([moved("a", "new/a"), moved("new", "newer")], ["ok", "ok"]);
    assert_eq!([delete("in"), delete("in/b"), delete("in")], [false, true, true]);
    assert_eq!(
        (files.paths("find", json!({"glob": "*"})), files.bytes("newer/a")),
        ("newer/a".into(), b"first".into())
    );
}

#[test]
fn a_walk_enters_an_inner_grant_under_its_own_rules() {
    let home = Home::new();
    ["open", "app/open", "app/secret"].iter().for_each(|path| _ = home.write(&format!("data/{path}"), "word"));
    let inner = "{ host = '../../../data/app', guest = '/data/app', hide = 'secret' }";
    let policy = format!("{OPEN}files = [{{ host = '../../../data', guest = '/data' }}, {inner}]");
    home.install("files", &fs::read(guest("files")).unwrap(), &policy);
    let files = Files { server: Server::start(&home), home };
    assert_eq!(files.paths("search", json!({"query": "word", "path": "/data"})), "app/open open");
}

#[test]
fn no_append_is_lost_to_an_edit() {
    let files = Files::with(&[("log", b"<0>")]);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for n in 0..40 {
                assert_eq!(code(&files.edit("log", &[(&format!("<{n}>"), &format!("<{}>", n + 1))])), "ok");
            }
        });
        (0..40).for_each(|_| _ = files.call("write", json!({"path": "log", "text": "x", "append": true})));
    });
    assert_eq!(files.bytes("log"), format!("<40>{}", "x".repeat(40)).into_bytes());
}
