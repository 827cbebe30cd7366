//! Approving a diff: nothing lands before, and exactly that lands after.

use std::fs;
#[cfg(unix)]
use std::os::unix::fs::PermissionsExt;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::harness::*;

#[test]
#[cfg(unix)]
fn what_lands_is_the_diff_that_was_shown_whatever_a_second_run_would_do() {
    let asking = Asking::start("", "");
    asking.write("old", "gone\n");
    asking.write("script", "one\n");
    let script = asking.home.path(Asking::FOLDER).join("script");
    fs::set_permissions(&script, fs::Permissions::from_mode(0o751)).unwrap();
    let before = asking.tree();
    let card = asking.ask(json!([
        {"append": ["/data/script", "two\n"]}, {"delete": "/data/old"}, {"set": ["k", "v"]}, {"stamp": "/data/stamp"},
    ]));
    assert_eq!(asking.tree(), before);
    assert_eq!(asking.server.query(json!([{"get": "k"}]))["result"]["value"], Value::Null);

    let stamp = asking.approve(&card)["result"]["value"].as_str().unwrap().to_owned();
    assert_eq!(
        card["preview"]["changes"],
        json!([
            {"change": "changed", "kind": "file", "path": "/data/script", "diff": "@@ -1,1 +1,2 @@\n one\n+two\n"},
            {"change": "created", "kind": "file", "path": "/data/stamp", "diff": format!("@@ -0,0 +1,1 @@\n+{stamp}")},
            {"change": "deleted", "kind": "file", "path": "/data/old", "diff": "@@ -1,1 +0,0 @@\n-gone\n"},
            {"change": "created", "kind": "key", "path": "k", "diff": "@@ -0,0 +1,1 @@\n+\"v\"\n\\ No newline at end of file\n"},
        ])
    );
    assert_eq!([asking.read("script"), asking.read("stamp")], ["one\ntwo\n", &stamp]);
    assert_eq!((asking.tree().len(), fs::metadata(script).unwrap().permissions().mode() & 0o777), (2, 0o751));
    assert_eq!(asking.server.query(json!([{"get": "k"}]))["result"]["value"], "v");
}

#[test]
fn a_change_to_anything_that_the_call_saw_is_a_conflict_and_nothing_lands() {
    let asking = Asking::start("", "");
    let by_hand = |name| asking.write(name, "by hand");
    let cases: [(Value, &dyn Fn()); 8] = [
        (json!({"append": ["/data/written", "x"]}), &|| by_hand("written")),
        (json!({"read": "/data/read"}), &|| by_hand("read")),
        (json!({"write": ["/data/absent", 1]}), &|| by_hand("absent")),
        (json!({"list": "/data/listed"}), &|| by_hand("listed/new")),
        (json!({"delete": "/data/deleted"}), &|| by_hand("deleted")),
        (json!({"rename": ["/data/moved", "/data/there"]}), &|| asking.write("moved", "longer than it was")),
        (json!({"get": "read"}), &|| drop(asking.server.act(json!([{"set": ["read", "1"]}])))),
        (json!({"set": ["written", "x"]}), &|| drop(asking.server.act(json!([{"set": ["written", "1"]}])))),
    ];
    // As long as the text that takes its place, so only the contents differ.
    for name in ["written", "read", "listed/old", "deleted", "moved"] {
        asking.write(name, "initial");
    }
    for (step, change) in cases {
        let card = asking.ask(json!([step, {"write": ["/data/mark", 1]}, {"set": ["mark", "x"]}]));
        change();
        let before = asking.tree();
        assert_eq!(code(&asking.approve(&card)), "conflict", "{step}");
        assert_eq!(asking.tree(), before, "{step}");
        assert_eq!(asking.server.query(json!([{"get": "mark"}]))["result"]["value"], Value::Null);
    }
    let card = asking.ask(json!([{"read": "/data/read"}, {"write": ["/data/mark", 1]}]));
    asking.write("read", "by hand");
    asking.write("unrelated", "by hand");
    assert!(asking.approve(&card)["error"].is_null(), "saving the same text again changes nothing");
}

#[test]
fn a_folder_that_became_a_link_meanwhile_leads_nowhere() {
    let asking = Asking::start("", "");
    asking.write("docs/a", "");
    asking.write(".git/hooks/a", "");
    let card = asking.ask(json!([{"write": ["/data/docs/pre-commit", 1]}]));
    let folder = asking.home.path(Asking::FOLDER);
    fs::remove_dir_all(folder.join("docs")).and_then(|()| symlink(".git/hooks", folder.join("docs"))).unwrap();
    assert_eq!(code(&asking.approve(&card)), "conflict");
    assert!(!folder.join(".git/hooks/pre-commit").exists());
}

#[test]
fn the_caller_learns_nothing_until_a_person_has_decided() {
    let asking = Asking::start("", "");
    asking.write("notes", "canary");
    let mut client = Stdio::start(&asking.home);
    client.ask("logging/setLevel", json!({"level": "debug"}));
    let arguments = steps(json!([{"progress": [2, 60]}, {"print": ["canary", 1]}, {"read": "/data/notes"}]));
    let id = client
        .send("tools/call", json!({"name": "probe_destroy", "arguments": arguments, "_meta": {"progressToken": 1}}));
    let first = client.receive(|message| message["method"] != "notifications/tools/list_changed");
    assert_eq!((&first["id"], first.to_string().contains("canary")), (&json!(id), false), "{first}");

    let command = asking.home.call("probe_destroy", steps(json!([{"print": ["canary", 1]}, {"read": "/canary"}])));
    assert!(!command.failed().contains("canary"));

    for (step, ends_in) in [(json!({"fail": "own"}), "tool_error"), (json!({"panic": "canary"}), "crashed")] {
        let card = asking.ask(json!([step]));
        assert_eq!(card["preview"]["error"]["code"], ends_in);
        assert_eq!(asking.approve(&card)["error"]["code"], ends_in);
    }
}

#[test]
fn a_write_that_the_host_denies_fails_at_once_in_the_hosts_words() {
    let asking = Asking::start("", ", hide = ['.env']");
    asking.write(".git/hooks/a", "");
    symlink(".git/hooks", asking.home.path(Asking::FOLDER).join("hooks")).unwrap();
    let before = asking.tree();
    for path in ["/canary", "/data/../canary", "/data/.git/hooks/canary", "/data/hooks/canary", "/data/.env"] {
        // More denials than a record lists come first.
        let tries = (0..20).map(|n| json!({"read": format!("/{n}")})).chain([json!({"write": [path, 1]})]);
        let answer = asking.call(json!([{"write": ["/data/first", 1]}, {"each": tries.collect::<Value>()}]));
        assert_eq!((code(&answer), answer.to_string().contains("canary")), ("forbidden", false), "{path}: {answer}");
    }
    assert_eq!((asking.person.waiting(), asking.tree()), (json!([]), before));
}

#[test]
fn what_no_diff_can_hold_waits_unrun_and_is_shown_by_its_arguments() {
    let asking = Asking::start("", "");
    asking.write("dated", "");
    for (step, why) in [
        (json!({"write": ["/data/long", 300_000]}), "too large to show"),
        (json!({"resize": ["/data/large", 40_000_000]}), "writes too much"),
        (json!({"make_files": ["/data/n", 300]}), "too many files"),
        (json!({"set_time": "/data/dated"}), "times"),
        (json!({"make_folder": "/data/.toolcell-draft-1"}), "draft's name"),
    ] {
        let before = asking.tree();
        let card = asking.ask(json!([step]));
        assert_has(&card["preview"]["why"], why);
        assert_eq!(asking.tree(), before);
        assert!(asking.approve(&card)["error"].is_null());
        fs::remove_file(asking.home.path(Asking::FOLDER).join("large")).ok();
    }
    assert_eq!(asking.tree().len(), 303);

    let web = Site::saying("hello");
    let asking = Asking::on(Home::probe(&format!("tools.destroy.price = 7\n{}", web.grant())));
    asking.home.run(&["account", "credit", "ada", "7"]).ok();
    let card = asking.ask(json!([{"print": ["two\nlines", 1]}, web.step()]));
    assert_has(&card["preview"]["why"], "network");
    assert_eq!(json!([card["price"], card["texts"]]), json!([7, [{"name": "/steps/0/print/0", "text": "two\nlines"}]]));
    assert!(web.seen().is_empty());
}

#[test]
fn the_overlays_run_counts_against_the_rate_once_and_is_free() {
    let asking = Asking::start("tools.destroy = { rate = '2/hour', price = 5 }", "");
    asking.home.run(&["account", "credit", "ada", "5"]).ok();
    let [first, again, second] =
        ["a", "a", "b"].map(|name| asking.ask(json!([{"write": [format!("/data/{name}"), 1]}])));
    assert_eq!(first["id"], again["id"]);
    assert_eq!(code(&asking.call(json!([]))), "rate_limited");
    assert!(asking.approve(&first)["error"].is_null());
    assert_eq!((code(&asking.approve(&second)), asking.tree().len()), ("payment_required", 1));
}

#[test]
fn diffs_that_each_fit_a_quota_cannot_pass_it_together() {
    let asking = Asking::start("", ", quota = '10 KiB'");
    let [first, second] = ["a", "b"].map(|name| asking.ask(json!([{"write": [format!("/data/{name}"), 6_000]}])));
    assert!(asking.approve(&first)["error"].is_null());
    assert_eq!(code(&asking.approve(&second)), "too_large");
    assert_eq!(code(&asking.call(json!([{"write": ["/data/c", 6_000]}]))), "too_large");
    assert!(asking.approve(&asking.ask(json!([{"write": ["/data/a", 9_000]}])))["error"].is_null());
}

#[test]
fn a_secret_is_not_shown_in_a_diff() {
    let home = Home::probe(&Asking::policy("env.KEY = '${KEY}'", ""));
    home.set_secret("KEY", "canary-0123456789");
    let asking = Asking::on(home);
    asking.write("settings", "key = canary-0123456789\n");
    let card = asking.ask(json!([{"append": ["/data/settings", "more\n"]}]));
    assert_has(&card["preview"]["changes"][0]["diff"], "+more");
    assert!(!card.to_string().contains("canary"));
}

fn random_step(random: &mut StdRng) -> Value {
    let [one, other] = [(); 2].map(|()| {
        let names = ["a", "a", "b", "b", "c", "d", "up", "to-c", "loose", "..", "."];
        let names: Vec<_> =
            (0..random.random_range(1..4)).map(|_| names[random.random_range(0..names.len())]).collect();
        format!("/data/top/mid/low/{}{}", names.join("/"), if random.random_ratio(1, 12) { "/" } else { "" })
    });
    match random.random_range(0..14) {
        0 => json!({"write": [one, random.random_range(0..50)]}),
        1 | 2 => json!({"append": [one, format!("{}\n", random.random::<u8>())]}),
        3 => json!({"resize": [one, random.random_range(0..9)]}),
        4 => json!({"delete": one}),
        5 => json!({"make_folder": one}),
        6 => json!({"remove_folder": one}),
        7 => json!({"list": one}),
        8 => json!({"read": one}),
        9 => json!({"stat": one}),
        _ => json!({"rename": [one, other]}),
    }
}

#[test]
fn the_overlay_gives_the_answers_and_the_tree_of_a_direct_run() {
    let asking = Asking::start("", "");
    let folder = asking.home.path(Asking::FOLDER);
    let reset = || {
        fs::remove_dir_all(&folder).unwrap();
        for name in ["a/a/c", "a/c", "a/b/a", "b/c", "b/a/b", "c"] {
            asking.write(&format!("top/mid/low/{name}"), format!("{name}\n"));
        }
        let low = folder.join("top/mid/low");
        for (link, target) in [("up", "b/a"), ("to-c", "c"), ("loose", "d"), ("b/up", "../a")] {
            symlink(target, low.join(link)).unwrap();
        }
    };
    let mut changes = 0;
    for seed in 0..60 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut list: Vec<Value> = (0..60).map(|_| random_step(&mut random)).collect();
        // A denial, as of moving a link, would end the call in the overlay.
        let direct = loop {
            reset();
            let direct = asking.server.act(json!([{"each": list}]))["result"]["value"].take();
            match direct.as_array().unwrap().iter().position(|answer| answer.to_string().contains("denied")) {
                Some(denied) => drop(list.remove(denied)),
                None => break direct,
            }
        };
        let expected = asking.tree();
        reset();
        let card = asking.ask(json!([{"each": list}]));
        changes += card["preview"]["changes"].as_array().unwrap().len();
        let overlaid = asking.approve(&card)["result"]["value"].take();
        for (index, step) in list.iter().enumerate() {
            // Systems differ in which error a path gets that ends in a slash or a dot.
            let is_odd = ["/\"", ".\""].iter().any(|end| step.to_string().contains(end));
            let answer =
                |all: &Value| all[index].to_string().split("code").take(if is_odd { 1 } else { 2 }).collect::<String>();
            assert_eq!(answer(&overlaid), answer(&direct), "seed {seed}, step {index}: {step}");
        }
        assert_eq!(asking.tree(), expected, "seed {seed}");
    }
    assert!(changes > 300, "{changes}");
}

#[test]
fn a_kill_while_changes_land_leaves_all_or_none_after_a_restart() {
    let mut asking = Asking::start("", "");
    let (folder, journal) = (asking.home.path(Asking::FOLDER), asking.home.path("home/state/landing.json"));
    let mut cut_short = 0;
    for round in 0..12 {
        (0..100).for_each(|n| asking.write(&format!("{n:03}"), "old"));
        let before = asking.tree();
        let mut list: Vec<Value> = (0..100).map(|n| json!({"append": [format!("/data/{n:03}"), "new"]})).collect();
        list.push(json!({"set": ["round", round.to_string()]}));
        let card = asking.ask(list.into());
        assert_eq!(asking.person.approve(card["id"].as_str().unwrap()), 200);
        // As the drafts are written, as the first file is replaced, or as the last is.
        let is_due = || match round % 3 {
            0 => journal.exists() || asking.read("099") != "old",
            1 => asking.read("000") != "old",
            _ => asking.read("099") != "old",
        };
        let since = std::time::Instant::now();
        while !is_due() {
            assert!(since.elapsed().as_secs() < 60);
        }
        asking.server.process.child.kill().unwrap();
        asking.server.process.exit();
        cut_short += usize::from(journal.exists() && tree(&folder) != before);

        let Asking { server, home, .. } = asking;
        drop(server);
        asking = Asking::on(home);
        let has_landed = asking.server.query(json!([{"get": "round"}]))["result"]["value"] == json!(round.to_string());
        let expected =
            before.into_keys().map(|name| (name, format!("{:?}", if has_landed { "oldnew" } else { "old" })));
        assert_eq!(asking.tree(), expected.collect(), "round {round}");
    }
    assert!(cut_short > 0);
}
