//! Standing approvals.

use crate::harness::*;

fn write(path: &str) -> Value {
    json!([{"append": [format!("/data/{path}"), "x"]}])
}

fn allow(asking: &Asking, path: &str, standing: Value) {
    let card = asking.ask(write(path));
    assert!(asking.decide(&card, json!({"approve": true, "standing": standing}))["error"].is_null());
}

fn listed(asking: &Asking) -> Value {
    asking.home.run(&["approvals", "list", "--json"]).json()
}

#[test]
fn one_for_a_folder_covers_only_diffs_inside_it_and_only_its_caller() {
    let asking = Asking::start("", "");
    asking.write("src/a", "");
    asking.write("src2/a", "");
    symlink("../src2", asking.home.path(Asking::FOLDER).join("src/out")).unwrap();
    allow(&asking, "src/a", json!({"tools": "this", "lasting": "hour", "folder": "/data/src"}));

    let answers = at_once(8, |_| asking.call(write("src/a")));
    assert!(answers.iter().all(|answer| answer["error"].is_null()), "{answers:?}");
    assert_eq!(asking.read("src/a"), "x".repeat(9));
    let before = asking.tree();
    for outside in [
        write("src2/a"),
        write("src/../top"),
        write("src/out/a"),
        json!([{"rename": ["/data/src/a", "/data/a"]}]),
        json!([{"rename": ["/data/src2/a", "/data/src/b"]}]),
        json!([{"append": ["/data/src/a", "x"]}, {"set": ["k", "v"]}]),
        json!([{"write": ["/data/src/long", 300_000]}]),
    ] {
        asking.ask(outside);
    }
    for other in [asking.home.token("bob", &[]), asking.home.token("ada", &["--tenant", "acme"])] {
        assert_eq!(asking.server.call(&other, &[], "probe_destroy", steps(write("src/a"))).status, 202);
    }
    assert_eq!(asking.tree(), before);

    let id = &listed(&asking)[0]["id"];
    let covered =
        asking.home.calls().into_iter().filter(|record| record["standing"] == *id && record["approver"] == "operator");
    assert_eq!(covered.count(), 8);
}

#[test]
fn it_covers_one_tool_or_all_until_it_is_revoked_or_the_policy_changes() {
    let asking = Asking::start("tools.action.approval = true", "");
    let action = || asking.server.call(&asking.token, &[], "probe_action", steps(write("b"))).status;
    allow(&asking, "a", json!({"tools": "this", "lasting": "day"}));
    assert_eq!((asking.call(write("a"))["error"].is_null(), action()), (true, 202));

    let id = listed(&asking)[0]["id"].as_str().unwrap().to_owned();
    assert_has(asking.home.run(&["approvals", "list"]).ok(), "probe_destroy");
    let stranger = Person::of(&asking.home, &["--tenant", "acme"]);
    assert_eq!(stranger.send(&format!("standing/{id}/revoke"), json!({})).status, 404);
    asking.home.run(&["approvals", "revoke", &id]).ok();
    assert_has(asking.home.run(&["approvals", "revoke", &id]).failed(), "no such");
    allow(&asking, "a", json!({"tools": "all", "lasting": "hour"}));
    assert_eq!(action(), 200);

    asking.home.set_policy("probe", &format!("{}\n# Edited.", asking.home.read("home/capabilities/probe/policy.toml")));
    eventually("it is void", || asking.home.records(&[]).iter().any(|record| record["event"] == "standing_void"));
    assert_eq!((action(), listed(&asking)), (202, json!([])));
    let events: Vec<Value> = asking.home.records(&[]).into_iter().map(|mut record| record["event"].take()).collect();
    let events: Vec<_> = events.iter().filter_map(|event| event.as_str()?.strip_prefix("standing_")).collect();
    assert_eq!(events, ["made", "revoked", "made", "void"]);
}

#[test]
fn only_a_signed_in_person_makes_one_and_only_for_a_folder_that_was_offered() {
    let asking = Asking::start("", "");
    asking.write("src/a", "");
    let card = asking.ask(write("src/a"));
    assert_eq!(card["preview"]["folders"], json!(["/data/src", "/data"]));
    let id = card["id"].as_str().unwrap();
    let decision = |folder| json!({"approve": true, "standing": {"tools": "all", "lasting": "day", "folder": folder}});
    let route = format!("/console/api/approvals/{id}");
    let headers = [("content-type", "application/json")];
    assert_eq!(asking.server.send("POST", &route, &asking.token, &headers, &decision("/data").to_string()).status, 401);
    assert_eq!(asking.person.decide(id, decision("/")), 400);
    let statuses = at_once(4, |_| asking.person.decide(id, decision("/data")));
    assert_eq!(statuses.iter().filter(|status| **status == 200).count(), 1);
    assert_eq!(listed(&asking).as_array().unwrap().len(), 1);
}

#[test]
fn it_holds_only_in_the_workspace_where_it_was_made() {
    let home = Home::probe("files = [{ host = '{workspace}', guest = '/data', write = true }]");
    let asking = Asking::on(home);
    let [mut one, mut other] = ["one", "other"].map(|name| {
        asking.home.write(&format!("{name}/a"), "");
        Stdio::of(asking.home.command(&["serve", "--stdio"]).current_dir(asking.home.path(name)))
    });
    let waiting = |client: &mut Stdio| {
        client.call("probe_destroy", steps(write("a")))["_meta"]["toolcell/error"]["approval_id"].take()
    };
    let id = waiting(&mut one);
    let decision = json!({"approve": true, "standing": {"tools": "all", "lasting": "hour", "folder": "/data"}});
    assert_eq!(asking.person.decide(id.as_str().unwrap(), decision), 200);
    one.call("toolcell_approval_status", json!({"approval_id": id, "wait_seconds": 50}));
    assert_eq!([waiting(&mut one).is_null(), waiting(&mut other).is_null()], [true, false]);
    assert_eq!([asking.home.read("one/a"), asking.home.read("other/a")], ["xx", ""]);
}
