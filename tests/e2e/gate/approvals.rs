//! Approvals, through the console's own routes. `tests/console` has the page in a browser.

use std::io::{BufRead, BufReader};

use crate::harness::*;

const DATA: &str = "files = [{ host = 'data', guest = '/data', write = true }]";
/// A tool that can reach the network does not run until it is approved.
const UNSEEN: &str = "network = [{ url = 'https://example.test/' }]";
const RAN: &str = "home/capabilities/probe/data/ran";

fn append(text: &str) -> Value {
    steps(json!([{"append": ["/data/ran", text]}, "caller"]))
}

fn ask(server: &Server, token: &str, arguments: Value) -> String {
    let reply = server.call(token, &[], "probe_destroy", arguments);
    assert_eq!((reply.status, code(&reply.json())), (202, "pending_approval"));
    reply.json()["error"]["approval_id"].as_str().unwrap().into()
}

fn outcome(server: &Server, token: &str, id: &str) -> Value {
    let read = || server.get(&format!("/approvals/{id}"), token);
    eventually("it ends", || read().status != 202);
    read().json()
}

#[test]
fn a_stdio_server_opens_a_page_and_runs_the_approved_call_itself() {
    let home = Home::probe(&format!("{DATA}\nenv.WHO = '${{WHO:another}}'"));
    let mut client = Stdio::of(home.command(&["serve", "--stdio"]).env("WHO", "itself"));
    let arguments = steps(json!([{"append": ["/data/ran", "x"]}, "env"]));
    let pending = client.call("probe_destroy", arguments.clone())["_meta"]["toolcell/error"].take();
    let (id, other) = (pending["approval_id"].as_str().unwrap(), Server::start(&home));
    let person = Person::of(&home, &[]);
    assert_eq!(pending["approval_url"], format!("http://{}/console#approval={id}", person.address));
    let shown = person.waiting()[0].take();
    assert_eq!(
        json!([shown["account"], shown["arguments"], home.read(RAN)]),
        json!(["local", format!("{arguments:#}"), ""])
    );
    assert_has(&shown["may_touch"][0], "Read and write the folder");
    assert_eq!(
        Person { address: other.address.clone(), ..person }.approve(id),
        401,
        "a session holds only where it was given"
    );
    assert_eq!(Person::at(&other, &home).approve(id), 200);
    let result = client.call("toolcell_approval_status", json!({"approval_id": id, "wait_seconds": 50}));
    assert_eq!(json!([result["structuredContent"]["value"]["WHO"], home.read(RAN)]), json!(["itself", "x"]));
    assert!(
        home.calls().iter().any(|record| record["decision"] == "allowed"
            && record["approver"] == "operator"
            && record["approval"] == id)
    );
}

#[test]
fn simultaneous_approvals_in_two_processes_run_the_call_once() {
    let home = Home::probe(DATA);
    let (token, servers) = (home.token("ada", &[]), [Server::start(&home), Server::start(&home)]);
    let (ids, people) = (
        at_once(8, |n| ask(&servers[n % 2], &token, append("x"))),
        servers.each_ref().map(|server| Person::at(server, &home)),
    );
    assert!(ids.iter().all(|id| *id == ids[0]), "identical calls share one approval");
    let statuses = at_once(8, |n| people[n % 2].approve(&ids[0]));
    assert_eq!(statuses.iter().filter(|status| **status == 200).count(), 1);
    assert_eq!(outcome(&servers[1], &token, &ids[0])["result"]["value"][0], "ada");
    assert_eq!(home.read(RAN), "x");
    assert_ne!(ask(&servers[0], &token, append("x")), ids[0], "an approval is good for one call");
}

#[test]
fn a_repeated_request_id_gets_the_approved_calls_outcome() {
    let home = Home::probe(DATA);
    let (token, server) = (home.token("ada", &[]), Server::start(&home));
    let call = || server.call(&token, &[("Idempotency-Key", "r")], "probe_destroy", append("x")).json();
    Person::of(&home, &[]).approve(call()["error"]["approval_id"].as_str().unwrap());
    eventually("the repeat has the outcome", || code(&call()) == "ok");
    assert_eq!(home.read(RAN), "x");
}

#[test]
fn a_rejected_expired_or_void_approval_runs_nothing() {
    let home = Home::probe(DATA);
    let [token, doomed] = [(); 2].map(|()| home.token("ada", &[]));
    let (server, person) = (Server::start(&home), Person::of(&home, &[]));
    let refusal = |id: &str| {
        let answer = outcome(&server, &token, id);
        assert_eq!(code(&answer), "rejected");
        answer
    };
    let [rejected, revoked, unseen, changed] = [(&token, "a"), (&doomed, "b"), (&doomed, "e"), (&token, "c")]
        .map(|(token, text)| ask(&server, token, append(text)));
    assert_eq!(
        [person.decide(&rejected, json!({"approve": false, "reason": "not today"})), person.approve(&rejected)],
        [200, 404]
    );
    assert_has(refusal(&rejected), "not today");
    home.run(&["token", "revoke", &doomed]).ok();
    eventually("the token is gone", || server.get("/tools", &doomed).status == 401);
    person.approve(&revoked);
    assert_has(refusal(&revoked), "its token has lapsed");
    assert_eq!(person.waiting().as_array().unwrap().len(), 1, "nobody is asked about a void call");
    assert_has(refusal(&unseen), "its token has lapsed");
    home.set_policy("probe", &format!("{OPEN}{DATA}\ndescription = 'Changed'"));
    eventually("the policy is loaded", || server.get("/tools", "").body.contains("Changed"));
    person.approve(&changed);
    assert_has(refusal(&changed), "changed meanwhile");

    let home = home.with_settings("limits.approval_timeout = '1ms'");
    let expired = ask(&Server::start(&home), &token, append("d"));
    assert_has(refusal(&expired), "expired");
    assert_eq!((person.approve(&expired), home.read(RAN)), (404, String::new()));
}

#[test]
fn only_a_signed_in_person_at_the_page_decides() {
    let home = Home::probe(DATA).with_settings("http.allowed_origins = ['https://app.test']");
    let (token, server) = (home.token("local", &[]), Server::start(&home));
    let (id, link) = (ask(&server, &token, append("x")), home.run(&["console"]).ok());
    let decide = |headers: &[(&str, &str)]| {
        server.send("POST", &format!("/console/api/approvals/{id}"), &token, headers, r#"{"approve": true}"#).status
    };
    let code = link.split_once("#code=").unwrap().1;
    assert_eq!(["", &token, &id, code].map(|session| decide(&[("X-Toolcell-Session", session)])), [401; 4]);
    let person = Person::with_link(&link);
    assert_eq!(sign_in(&link).1.status, 401, "a link works once");
    assert_eq!(decide(&[("X-Toolcell-Session", &person.session), ("Origin", "https://app.test")]), 403);
    assert_eq!(server.get("/tools", &person.session).status, 401, "a session is no token");
    assert!(!home.state_holds(&person.session) && !home.state_holds(code));
    assert_has(server.get("/console", "").header("content-security-policy"), "frame-ancestors 'none'");
    home.run(&["console", "--sign-out-all"]).ok();
    assert_eq!((person.approve(&id), home.read(RAN)), (401, String::new()));
}

#[test]
fn approvals_are_kept_to_their_owner_and_their_tenants_approvers() {
    let home = Home::probe(DATA);
    let [acme, other] = ["acme", "other"].map(|tenant| home.token("ada", &["--tenant", tenant]));
    let server = Server::start(&home);
    let (ours, theirs, person) = (
        ask(&server, &acme, append("x")),
        ask(&server, &other, append("x")),
        Person::of(&home, &["--approver", "eve", "--tenant", "acme"]),
    );
    assert_eq!(person.waiting().as_array().unwrap().iter().map(|shown| &shown["id"]).collect::<Vec<_>>(), [&ours]);
    assert_eq!([person.approve(&theirs), person.approve(&ours)], [404, 200]);
    outcome(&server, &acme, &ours);
    for (token, id) in [(&*other, &ours), (&acme, &theirs), ("", &ours)] {
        assert_eq!(server.get(&format!("/approvals/{id}"), token).status, 404);
    }
}

#[test]
fn waiting_calls_are_bounded() {
    let home = Home::probe(DATA);
    let (token, server) = (home.token("ada", &[]), Server::start(&home));
    let call =
        |token: &str, text: &str| code(&server.call(token, &[], "probe_destroy", append(text)).json()).to_owned();
    assert_eq!([call("", "x"), call(&token, &"x".repeat(300_000))], ["rejected", "too_large"]);
    assert_eq!(
        at_once(30, |n| call(&token, &n.to_string())).iter().filter(|code| *code == "pending_approval").count(),
        20
    );
    let person = Person::of(&home, &[]);
    person.decide(person.waiting()[0]["id"].as_str().unwrap(), json!({"approve": false}));
    assert_eq!([call(&token, "again"), call(&token, "more")], ["pending_approval", "unavailable"]);
}

#[test]
fn the_console_runs_a_call_whose_process_has_gone_and_never_reruns_one_that_was_cut_off() {
    let home = Home::probe(&format!("{DATA}\n{UNSEEN}"));
    let pending = home.call("probe_destroy", steps(json!([{"append": ["/data/ran", "x"]}, {"sleep": 25_000}]))).json();
    let id = pending["error"]["approval_id"].as_str().unwrap();
    let mut console = home.command(&["console"]).spawn().unwrap();
    let link = BufReader::new(console.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert_eq!(Person::with_link(&link).approve(id), 200);
    eventually("it runs", || home.read(RAN) == "x");
    console.kill().unwrap();
    console.wait().unwrap();
    assert_eq!(code(&outcome(&Server::start(&home), &home.token("local", &[]), id)), "interrupted");
    assert_eq!(home.read(RAN), "x");
}

#[test]
fn an_expired_approval_is_not_shared_even_with_no_server_to_clear_it() {
    let home = Home::probe("").with_settings("limits.approval_timeout = '1ms'");
    let ids = [(); 2].map(|()| home.call("probe_destroy", steps(json!([]))).json()["error"]["approval_id"].take());
    assert_ne!(ids[0], ids[1]);
    assert_eq!(code(&home.call("toolcell_approval_status", json!({"approval_id": ids[1]})).json()), "rejected");
}

#[test]
fn nobody_is_asked_about_a_call_that_cannot_be_paid_for() {
    let home = Home::probe(&format!("{DATA}\ntools.destroy.price = 2"));
    let (token, server) = (home.token("ada", &[]), Server::start(&home));
    home.run(&["account", "credit", "ada", "1"]).ok();
    assert_eq!(server.call(&token, &[], "probe_destroy", append("x")).status, 402);

    home.run(&["account", "credit", "ada", "1"]).ok();
    let id = ask(&server, &token, append("x"));
    assert_eq!(Person::of(&home, &[]).approve(&id), 200);
    assert_eq!(outcome(&server, &token, &id)["error"], Value::Null);
    assert_eq!(home.run(&["usage", "--json"]).json()[0]["credits"], 2);
    assert_has(home.run(&["audit", "list"]).ok(), " approved ");
}

#[test]
fn a_task_waits_for_its_approval_and_cancelling_it_withdraws_the_question() {
    let home = Home::probe(&format!("{DATA}\n{UNSEEN}"));
    let mut client = Stdio::start(&home);
    let mut start = |arguments: Value| {
        let task = client.ask("tools/call", json!({"name": "probe_destroy", "arguments": arguments, "task": {}}))["result"]["task"].take();
        assert_has(&task["statusMessage"], "waits for a person's approval, at http://127.0.0.1:");
        task["taskId"].as_str().unwrap().to_owned()
    };
    let endless = steps(json!([{"progress": [1, 0]}, {"sleep": 3_600_000}]));
    let [approved, same, rejected, withdrawn, stopped] =
        [append("a"), append("a"), append("r"), append("w"), endless].map(&mut start);
    assert_eq!(approved, same);
    let mut task = |method: &str, id: &str| client.ask(method, json!({"taskId": id}))["result"].take();
    assert_eq!(task("tasks/cancel", &withdrawn)["status"], "cancelled");
    let person = Person::of(&home, &[]);
    assert_eq!([person.approve(&withdrawn), person.approve(&approved), person.approve(&stopped)], [404, 200, 200]);
    assert_eq!(person.decide(&rejected, json!({"approve": false})), 200);
    assert_eq!(task("tasks/result", &approved)["isError"], false);
    assert_eq!(task("tasks/result", &rejected)["_meta"]["toolcell/error"]["code"], "rejected");
    eventually("it runs", || task("tasks/get", &stopped)["statusMessage"] == "working (1 of 1)");
    task("tasks/cancel", &stopped);
    eventually("it stops", || {
        home.calls().iter().any(|call| call["status"] == "cancelled" && call["approval"] == *stopped)
    });
    assert_eq!(json!([task("tasks/get", &stopped)["status"], home.read(RAN)]), json!(["cancelled", "a"]));
}
