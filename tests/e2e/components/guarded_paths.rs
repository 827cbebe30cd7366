//! `hide`, `read_only`, `writable` and `{workspace}`, for components. `tests/confinement` has them for processes.

use crate::harness::*;

const FILES: &str = ".env a/.ENV.local a/key.pem keys/k a/keys/k deploy/run .git/config .git/hooks/sample .git/index \
    a/.mcp.json loose/hooks/pre-commit open";

fn project(keys: &str) -> Home {
    let home = Home::probe(&format!("[[files]]\nhost = '../../../work'\nguest = '/w'\nwrite = true\n{keys}"));
    FILES.split_whitespace().for_each(|name| drop(home.write(&format!("work/{name}"), "words")));
    for (link, target) in
        [("to-env", ".env"), ("to-git", ".git"), ("to-keys", "a/../keys"), ("to-nothing", ".git/hooks/new")]
    {
        symlink(target, home.path(&format!("work/{link}"))).unwrap();
    }
    home
}

/// Each attempt is denied under `guarded`, and succeeds in a fresh copy under `open`.
fn assert_denied(guarded: &str, open: &str, attempts: Value) {
    let home = project(guarded);
    let server = Server::start(&home);
    for attempt in attempts.as_array().unwrap() {
        assert_eq!(code(&server.act(json!([attempt]))), "denied", "{attempt}");
        assert_eq!(code(&project(open).act(json!([attempt]))), "ok", "{attempt}");
    }
    assert!(FILES.split_whitespace().all(|name| home.read(&format!("work/{name}")) == "words"));
    eventually("each is audited", || home.records(&["--denied"]).len() == attempts.as_array().unwrap().len());
}

#[test]
fn a_hidden_path_cannot_be_read_replaced_or_moved_by_any_name() {
    let hide = "hide = ['.env*', '**/*.pem', '/keys', 'a/keys/k']";
    let attempts = json!([
        {"read": "/w/.env"}, {"read": "/w/a/.ENV.local"}, {"read": "/w/a/../a/key.pem"}, {"read": "/w/keys/k"},
        {"read": "/w/to-env"}, {"read": "/w/to-keys/k"}, {"list": "/w/to-keys"}, {"write": ["/w/to-env", 1]},
        {"write": ["/w/.env.new", 1]}, {"delete": "/w/.env"}, {"rename": ["/w/.env", "/w/moved"]},
        {"rename": ["/w/open", "/w/.env"]}, {"rename": ["/w/a", "/w/moved"]},
    ]);
    assert_denied(hide, "", attempts);
    let listed = project(hide).act(json!([{"read": "/w/open"}, {"list": "/w/a"}]));
    assert_eq!(listed["result"]["value"], json!([".mcp.json", "keys"]));
}

#[test]
fn what_other_programs_run_is_read_only_by_default() {
    let attempts = json!([
        {"append": ["/w/.git/config", "x"]}, {"write": ["/w/.git/hooks/pre-commit", 1]}, {"write": ["/w/.mcp.json", 1]},
        {"delete": "/w/a/.mcp.json"}, {"write": ["/w/to-git/config", 1]}, {"write": ["/w/to-nothing", 1]},
        {"create_below": ["to-git", "hooks/new"]}, {"write": ["/w/a/.git", 1]}, {"rename": ["/w/.git", "/w/moved"]},
        {"rename": ["/w/loose", "/w/a/.git"]}, {"rename": ["/w/open", "/w/.git/config"]}, {"make_folder": "/w/.husky"},
    ]);
    assert_denied("", "writable = ['*']", attempts);
    let allowed = json!([{"append": ["/w/.git/index", "x"]}, {"rename": ["/w/a", "/w/b"]}, {"read": "/w/.git/config"}]);
    assert_eq!(project("").act(allowed)["result"]["value"], "words");
}

#[test]
fn read_only_adds_to_the_defaults_and_leaves_the_rest_writable() {
    let guard = "read_only = ['deploy', 'a/**/*.pem']";
    let attempts =
        json!([{"write": ["/w/deploy/new", 1]}, {"delete": "/w/a/key.pem"}, {"rename": ["/w/deploy", "/w/moved"]}]);
    assert_denied(guard, "", attempts);
    let home = project(guard);
    assert_eq!(code(&home.act(json!([{"read": "/w/deploy/run"}, {"rename": ["/w/open", "/w/a/open"]}]))), "ok");
    assert_eq!(code(&home.act(json!([{"append": ["/w/.git/config", "x"]}]))), "denied");
}

#[test]
fn a_repository_cannot_be_carried_to_where_its_hooks_are_writable() {
    let home = project("writable = ['scratch']");
    home.write("work/scratch/note", "");
    assert_ne!(code(&home.act(json!([{"rename": ["/w/a", "/w/scratch/a"]}]))), "ok");
    assert_eq!(code(&home.act(json!([{"rename": ["/w/open", "/w/scratch/.mcp.json"]}]))), "ok");
}

#[test]
fn a_pattern_that_would_guard_nothing_is_an_error() {
    for (keys, why) in [
        ("hide = ['../x']", "would match nothing"),
        ("hide = ['~/work/.env']", "would match nothing"),
        ("read_only = ['!a']", "would match nothing"),
        ("hide = ['[a']", "unclosed"),
    ] {
        assert_has(project(keys).why_off(), why);
    }
}

#[test]
fn an_approved_call_runs_in_the_workspace_that_asked() {
    let home = Home::probe("files = [{ host = '{workspace}', guest = '/w', write = true }]");
    ["one", "two"].into_iter().for_each(|name| drop(home.write(&format!("{name}/f"), "")));
    let ask = |workspace: &str| {
        let arguments = steps(json!([{"append": ["/w/f", "x"]}])).to_string();
        let asked = Home::finish(
            home.command(&["call", "probe_destroy", &arguments, "--json"]).current_dir(home.path(workspace)),
            b"",
        );
        asked.json()["error"]["approval_id"].as_str().unwrap().to_owned()
    };
    let ids = [ask("one"), ask("two"), ask("one")];
    assert!(ids[0] != ids[1] && ids[0] == ids[2]);
    let server = Server::of(home.command(&["serve", "--http", "--port", "0"]).current_dir(home.path("two")));
    let person = Person::at(&server, &home);
    assert_has(person.waiting(), &format!("Read and write the folder {}", home.path("one").display()));
    assert_eq!(person.approve(&ids[0]), 200);
    eventually("it runs", || home.read("one/f") == "x");
    assert_eq!((home.read("two/f").as_str(), code(&server.act(json!([])))), ("", "not_found"));
}

#[test]
fn a_folder_keeps_its_path_unless_it_is_given_another() {
    let home = Home::probe("");
    let note = home.write("work/docs/note", "words");
    home.run(&["grant", "probe", "--read", "{workspace}/docs"]).ok();
    let read_in = |folder: &str| {
        let arguments = steps(json!([{"read": note}])).to_string();
        Home::finish(home.command(&["call", "probe_query", &arguments, "--json"]).current_dir(home.path(folder)), b"")
            .json()
    };
    assert_eq!(read_in("work")["result"]["value"], "words");
    assert_eq!([code(&read_in("work/docs")), code(&read_in(""))], ["denied", "forbidden"]);
}

#[test]
fn a_drafts_name_leaves_no_file_where_none_may_be_written() {
    let home = project("read_only = ['deploy/*']");
    let draft = "/w/deploy/.toolcell-draft-x";
    for attempt in [json!({"write": [draft, 1]}), json!({"rename": ["/w/open", draft]})] {
        assert_eq!(code(&home.act(json!([attempt]))), "denied", "{attempt}");
    }
    assert!(!home.path("work/deploy/.toolcell-draft-x").exists());
}
