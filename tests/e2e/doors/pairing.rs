//! Pairing codes, and the policies of live pages. `tests/pages` has the pages in a browser.

use crate::harness::*;

fn new_code(home: &Home) -> String {
    let pairing =
        Person::of(home, &[]).send("pairings", json!({"account": "ada", "tenant": "acme", "expires": "1h"})).json();
    pairing["code"].as_str().unwrap().into()
}

fn redeem(server: &Server, code: &str) -> Reply {
    server.send("POST", "/pair", "", &[], &json!({"code": code}).to_string())
}

#[test]
#[cfg(unix)]
fn a_code_becomes_a_private_token_for_the_bridge_once() {
    let (home, laptop) = (Home::probe(""), Home::new());
    let (server, other) = (Server::start(&home), Server::start(&home));
    let (code, url) = (new_code(&home), format!("http://{}", server.address));
    let paired = laptop.run(&["pair", &code.to_lowercase().replace('-', " "), "--url", &url]);
    assert_eq!((paired.status, paired.out.as_str(), paired.err.contains("tc_")), (0, "", false), "{paired:?}");
    let saved = std::fs::read_dir(laptop.path("home/state/paired")).unwrap().next().unwrap().unwrap();
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&saved.metadata().unwrap()) & 0o077, 0);
    let caller_at = |url: &str| {
        let mut client = Stdio::of(&mut laptop.command(&["bridge", "--url", url]));
        client.call("probe_query", steps(json!(["caller"])))["structuredContent"]["value"].take()
    };
    assert_eq!(caller_at(&url), json!(["ada", "acme", [], null]));
    assert_eq!(caller_at(&format!("http://{}", other.address))[0], Value::Null, "the token goes only to its origin");
    assert_has(laptop.run(&["pair", &code, "--url", &url]).failed(), "wrong, used or expired");
    assert!(!home.state_holds(&code));
}

#[test]
fn of_many_who_send_one_code_one_gets_a_token_and_guessing_is_stopped() {
    let home = Home::new();
    let server = Server::start(&home);
    let (raced, right) = (new_code(&home), new_code(&home));
    assert_eq!(at_once(8, |_| redeem(&server, &raced).status).iter().filter(|status| **status == 200).count(), 1);
    assert!((0..12).all(|n| redeem(&server, &format!("0000-{n:04}")).status == 401));
    let refused = redeem(&server, &right);
    assert_eq!((refused.status, refused.header("retry-after").is_empty()), (429, false));
}

#[test]
fn a_mistake_in_a_pages_policy_is_named() {
    let (home, secret) = (Home::new(), format!("secret = '{}'", "s".repeat(32)));
    for (policy, problem) in [
        (format!("[page]\norigins = 'https://app.test/inbox'\n{secret}"), "without a path"),
        (format!("[page]\norigins = []\n{secret}"), "must list the pages' origins"),
        ("[page]\norigins = 'https://app.test'\nsecret = 'short'".into(), "shorter than 32 bytes"),
        (format!("[page]\norigins = 'https://app.test'\n{secret}\n[keyvalue]"), "a page is not sandboxed"),
        (format!("[page]\norigins = 'https://app.test'\n{secret}\n[tools.a]\nkind = 'job'"), "cannot run a job"),
        (format!("\u{feff}[page]\r\norigins = 'HTTPS://App.test:443/'\r\n{secret}\r\n"), "it is not off"),
    ] {
        home.set_policy("app", &policy);
        assert_has(home.why_off(), problem);
    }
    let server = Server::start(&home);
    let status_from = |origin| server.send("GET", "/pages", "", &[("Origin", origin)], "").status;
    assert_eq!(["https://app.test", "https://app.test.other.test"].map(status_from), [400, 403]);
}
