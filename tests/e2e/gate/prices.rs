//! Credits and entitlements.

use crate::harness::*;

fn balance(home: &Home) -> u64 {
    home.run(&["account", "list", "--json"]).json()[0]["credits"].as_u64().unwrap_or(0)
}

fn used(home: &Home) -> u64 {
    home.run(&["usage", "--json"]).json().as_array().unwrap().iter().map(|line| line["credits"].as_u64().unwrap()).sum()
}

#[test]
fn a_hundred_credits_buy_exactly_a_hundred_calls_across_two_processes() {
    let home = Home::probe("tools.echo.price = 1");
    home.run(&["account", "credit", "ada", "100"]).ok();
    let (token, servers) = (home.token("ada", &[]), [Server::start(&home), Server::start(&home)]);
    let statuses =
        at_once(64, |n| [(); 3].map(|()| servers[n % 2].call(&token, &[], "probe_echo", json!({})).status)).concat();
    assert_eq!([200, 402].map(|wanted| statuses.iter().filter(|status| **status == wanted).count()), [100, 92]);
    assert_eq!((balance(&home), used(&home)), (0, 100));
}

#[test]
#[cfg_attr(windows, ignore = "it needs Unix")]
fn the_ledger_balances_after_sigkill() {
    let home = Home::probe("tools.job.price = 3\nfiles = [{ host = 'data', guest = '/data', write = true }]");
    home.run(&["account", "credit", "ada", "3000"]).ok();
    let (token, server) = (home.token("ada", &[]), Server::start(&home));
    let answered = at_once(9, |n| {
        if n == 8 {
            eventually("calls have ended, and one hangs", || {
                used(&home) >= 60 && home.read("home/capabilities/probe/data/0") == "x"
            });
            server.process.signal("KILL");
        }
        let arguments =
            steps(json!([{"append": [format!("/data/{n}"), "x"]}, {"sleep": if n == 0 { 600_000 } else { 20 }}]));
        (0..).take_while(|_| n < 8 && server.call(&token, &[], "probe_job", arguments.clone()).status == 200).count()
            as u64
    });
    let records = home.calls();
    let charged: u64 = records.iter().filter_map(|record| record["credits"].as_u64()).sum();
    assert!(
        records.iter().any(|record| record["status"] == "interrupted") && charged >= 3 * answered.iter().sum::<u64>()
    );
    assert_eq!((used(&home), balance(&home)), (charged, 3_000 - charged));
}

#[test]
fn only_a_success_is_charged_and_only_once() {
    let home = Home::probe("tools.action.price = 5");
    home.run(&["account", "credit", "local", "12"]).ok();
    assert_eq!(
        [json!({"fail": "no"}), json!({"panic": ""})].map(|step| code(&home.act(json!([step]))).to_owned()),
        ["no", "crashed"]
    );
    assert_eq!(balance(&home), 12);
    for id in ["a", "a", "b", "a"] {
        home.run(&["call", "probe_action", r#"{"steps": []}"#, "--request-id", id]).ok();
    }
    assert_eq!((balance(&home), code(&home.act(json!([])))), (2, "payment_required"));
    assert_has(home.run(&["account", "credit", "local", "-3"]).failed(), "only 2 credits");
    assert_has(home.run(&["audit", "list"]).ok(), "credits 12");
}

#[test]
fn a_tool_that_only_lacks_payment_is_listed_with_its_price() {
    let home = Home::probe("tools.echo.entitlement = 'pro'\ntools.query.price = 2");
    let (token, server) = (home.token("ada", &[]), Server::start(&home));
    let status = |token: &str| server.call(token, &[], "probe_echo", json!({})).status;
    assert_eq!((status(&token), status(""), code(&server.query(json!([])))), (402, 402, "payment_required"));
    ["\"entitlement\":\"pro\"", "\"price\":2"]
        .into_iter()
        .for_each(|part| assert_has(server.get("/tools", "").body, part));
    assert_has(Stdio::start(&home).ask("tools/list", json!({})), "\"toolcell/price\":2");
    home.run(&["account", "entitle", "ada", "pro"]).ok();
    assert_eq!(status(&token), 200);
    home.run(&["account", "entitle", "ada", "pro", "--remove"]).ok();
    assert_eq!(status(&token), 402);
}

#[test]
fn an_accounts_name_stays_text_in_csv() {
    let (home, account) = (Home::probe("tools.echo.price = 2"), "=SUM(1,\"2\")");
    home.run(&["account", "credit", account, "9"]).ok();
    Server::start(&home).call(&home.token(account, &[]), &[], "probe_echo", json!({}));
    let csv = home.run(&["usage", "--csv", "--since", "2020-01-01"]).ok();
    assert!(
        csv.starts_with("day,account,tool,calls,credits\n20")
            && csv.ends_with(",\"'=SUM(1,\"\"2\"\")\",probe_echo,1,2"),
        "{csv}"
    );
    assert_eq!(home.run(&["usage", "--json", "--until", "2020-01-01"]).json(), json!([]));
}
