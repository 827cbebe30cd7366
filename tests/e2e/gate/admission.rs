//! Rates, overload, stopping, and tokens that lapse.

use crate::harness::*;

const DATA: &str = "files = [{ host = 'data', guest = '/data', write = true }]";

fn long_call() -> Value {
    steps(json!([{"append": ["/data/began", "x"]}, {"sleep": 600_000}]))
}

fn wait_until_begun(home: &Home, calls: usize) {
    eventually("the calls run", || home.read("home/capabilities/probe/data/began").len() == calls);
}

#[test]
fn a_rate_holds_for_each_account_across_processes() {
    let home = Home::probe("tools.echo.rate = '5/h'");
    let (ada, bob, servers) =
        (home.token("ada", &[]), home.token("bob", &[]), [Server::start(&home), Server::start(&home)]);
    let replies = at_once(20, |n| servers[n % 2].call(&ada, &[], "probe_echo", json!({})));
    let refused: Vec<_> = replies.iter().filter(|reply| reply.status != 200).collect();
    assert_eq!(refused.len(), 15);
    assert!(
        refused.iter().all(|reply| reply.status == 429 && reply.header("retry-after").parse::<u32>().unwrap() > 3_000)
    );
    assert_eq!(servers[0].call(&bob, &[], "probe_echo", json!({})).status, 200);
}

#[test]
fn past_the_slots_and_the_queue_calls_are_refused() {
    let home = Home::probe(&format!("{DATA}\nlimits.concurrency = 2"))
        .with_settings("limits = { queue = 3, queue_timeout = '1h' }");
    home.install("m", &mimic(&json!({"tools": [{"name": "t"}]})), OPEN);
    let mut client = Stdio::start(&home);
    let running = [(); 2].map(|()| client.start_call("probe_job", long_call()));
    wait_until_begun(&home, 2);
    (0..20).for_each(|_| _ = client.start_call("probe_echo", json!({})));
    for _ in 0..17 {
        assert_eq!(client.receive(|_| true)["result"]["_meta"]["toolcell/error"]["code"], "unavailable");
    }
    assert_eq!(client.call("m_t", json!({}))["isError"], false, "another capability is untouched");
    client.notify("notifications/cancelled", json!({"requestId": running[0]}));
    (0..3).for_each(|_| assert_eq!(client.receive(|_| true)["result"]["isError"], false));
}

#[test]
fn a_call_waits_for_a_slot_only_so_long() {
    let home = Home::probe(&format!("{DATA}\ntools.job.limits.concurrency = 1"))
        .with_settings("limits.queue_timeout = '100ms'");
    let mut client = Stdio::start(&home);
    client.start_call("probe_job", long_call());
    wait_until_begun(&home, 1);
    assert_eq!(client.call("probe_job", long_call())["_meta"]["toolcell/error"]["code"], "unavailable");
    assert_eq!(client.call("probe_echo", json!({}))["isError"], false);
}

#[test]
#[cfg_attr(windows, ignore = "it needs Unix")]
fn stopping_lets_short_calls_finish_and_interrupts_the_rest() {
    let (site, release) = Site::holding();
    let home = Home::probe(&format!("{DATA}\n{}", site.grant())).with_settings("limits.grace = '2s'");
    let mut server = Server::start(&home);
    let codes = at_once(3, |n| {
        if n == 2 {
            wait_until_begun(&home, 2);
            server.process.signal("TERM");
            eventually("it stops listening", || std::net::TcpStream::connect(&server.address).is_err());
            release();
            return String::new();
        }
        code(&server.act(
            json!([{"append": ["/data/began", "x"]}, if n == 0 { site.step() } else { json!({"sleep": 25_000}) }]),
        ))
        .into()
    });
    assert_eq!((&codes[..2], server.process.exit()), (&["ok".to_owned(), "interrupted".into()][..], Some(0)));
    assert_eq!(home.calls().len(), 2);
}

#[test]
fn a_revoked_token_stops_working_in_every_process_and_on_open_streams() {
    let home = Home::probe(DATA);
    let (token, server) = (home.token("ada", &[]), Server::start(&home));
    let mut client = Stdio::of(home.command(&["serve", "--stdio"]).env("TOOLCELL_TOKEN", &token));
    let (running, session) = (client.start_call("probe_job", long_call()), server.session("/mcp", &token));
    let statuses = at_once(3, |n| match n {
        0 => {
            server
                .send("GET", "/mcp", &token, &[("Accept", "text/event-stream"), ("Mcp-Session-Id", &session)], "")
                .status
        }
        1 => server.call(&token, &[], "probe_job", long_call()).status,
        _ => {
            wait_until_begun(&home, 2);
            home.run(&["token", "revoke", &token]).status as u16
        }
    });
    assert_eq!(statuses, [200, 401, 0], "the stream ended, and the call was stopped");
    assert_eq!(client.answer(running)["result"]["_meta"]["toolcell/error"]["code"], "unauthenticated");
    assert_has(&client.ask("tools/list", json!({}))["error"]["message"], "revoked");
}

#[test]
fn an_expired_token_stops_its_call() {
    let home = Home::probe(DATA);
    let server = Server::start(&home);
    server.act(json!([]));
    let reply = server.call(&home.token("ada", &["--expires", "2s"]), &[], "probe_job", long_call());
    assert_has(reply.body, "has expired");
    wait_until_begun(&home, 1);
}
