//! The network grant. The address rules themselves are tested as pure functions, in the library.

use crate::harness::*;

fn http(method: &str, url: &str) -> Value {
    json!([{"http": [method, url, []]}])
}

#[test]
fn only_the_granted_port_path_and_methods_are_reached() {
    let (granted, other) = (Site::saying("hello"), Site::saying("no"));
    let home = Home::probe(&format!("network = [{{ url = '{}/v1/', methods = ['get'] }}]", granted.url));
    let server = Server::start(&home);
    let userinfo = granted.url.replace("//", "//user@");
    for (method, url) in [
        ("GET", format!("{}/v1/", other.url)),
        ("GET", format!("{}/admin", granted.url)),
        ("GET", format!("{}/v1/%2e%2e/admin", granted.url)),
        ("POST", format!("{}/v1/x", granted.url)),
        ("CONNECT", format!("{}/v1/", granted.url)),
        ("GET", format!("{userinfo}/v1/")),
    ] {
        assert!(matches!(code(&server.act(http(method, &url))), "denied" | "invalid_request"), "{method} {url}");
    }
    assert_ne!(code(&server.act(json!([{"socket": granted.port}]))), "ok", "raw sockets are never granted");
    assert_eq!((granted.seen().len(), other.seen().len()), (0, 0));
    assert_eq!(
        server.act(http("GET", &format!("{}/v1/x?key=private", granted.url)))["result"]["value"]["body"],
        "hello"
    );
    assert_has(server.process.log(), &format!("[[network]] url = \"{}/\"", other.url));
    let audited = json!([{"action": "GET", "target": format!("{}/v1/x?[11 bytes]", granted.url), "granted": true}]);
    assert_eq!(home.calls().last().unwrap()["accesses"], audited);
}

#[test]
fn a_private_address_needs_its_own_permission_however_it_is_named() {
    let site = Site::saying("private");
    let home = Home::probe(&format!("network = [{{ url = 'http://*:{}' }}]", site.port));
    for host in ["localhost", "127.0.0.1", "2130706433", "[::ffff:127.0.0.1]"] {
        let ran = home.call("probe_query", steps(http("GET", &format!("http://{host}:{}/", site.port))));
        assert_eq!(code(&ran.json()), "denied", "{host}");
        assert_has(ran.err, "private = true");
    }
    assert!(site.seen().is_empty());
    home.run(&["grant", "probe", "--url", &format!("http://*:{}", site.port), "--private"]).ok();
    assert_eq!(code(&home.act(http("GET", &format!("http://localhost:{}/", site.port)))), "ok");
}

#[test]
fn a_query_only_reads_unless_the_grant_says_otherwise() {
    let site = Site::saying("");
    let home = Home::probe(&format!("network = [{{ url = '{}', methods = ['GET', 'POST'] }}]", site.url));
    let post = |tool| code(&home.call(tool, steps(http("POST", &site.url))).json()).to_owned();
    assert_eq!((post("probe_query"), site.seen().len()), ("denied".into(), 0));
    assert_eq!(post("probe_action"), "ok");
    assert!(site.seen()[0].ends_with("\r\n\r\nsent"));
    home.call("probe_query", steps(json!([{"http": ["GET", site.url, [["X-HTTP-Method-Override", "DELETE"]]]}]))).ok();
    assert!(!site.seen()[1].contains("DELETE"));
    home.run(&["grant", "probe", "--url", &site.url, "--queries"]).ok();
    assert_eq!(post("probe_query"), "ok");
}

#[test]
fn a_secret_header_goes_only_to_its_url_and_never_comes_back() {
    let site = Site::start(|request| match request.contains("/zipped") {
        true => "200 OK\r\nContent-Encoding: br\r\n\r\n".into(),
        false => format!("200 OK\r\nX-Echo: {}\r\n\r\n{request}", request.replace("\r\n", " ")).into(),
    });
    let grants = format!(
        "network = [{{ url = '{0}' }}, {{ url = '{0}/api/', headers = {{ Authorization = 'Bearer ${{TOKEN}}' }} }}]",
        site.url
    );
    let home = Home::probe(&grants);
    home.set_secret("TOKEN", "sk-very-secret");
    let ran = home.call("probe_query", steps(json!([{"http": ["GET", format!("{}/api/me", site.url), [["Authorization", "mine"], ["Range", "bytes=0-3"]]]}])));
    assert_has(&site.seen()[0], "authorization: Bearer sk-very-secret\r\n");
    assert!(!site.seen()[0].contains("mine") && !site.seen()[0].contains("bytes="));
    assert_has(&ran.out, "Bearer **************");
    assert!(!format!("{ran:?}").contains("sk-very-secret") && !home.state_holds("sk-very-secret"));
    home.act(http("GET", &format!("{}/other", site.url)));
    assert!(!site.seen()[1].contains("sk-very-secret"));
    assert_has(home.act(http("GET", &format!("{}/api/zipped", site.url))), "HttpResponseContentCoding");
}

#[test]
fn a_redirect_is_not_followed_by_the_host() {
    let elsewhere = Site::saying("no");
    let location = elsewhere.url.clone();
    let site = Site::start(move |_| format!("302 Found\r\nLocation: {location}\r\n\r\n").into());
    let home = Home::probe(&format!("network = [{{ url = '{}' }}]", site.url));
    assert_eq!(home.act(http("GET", &site.url))["result"]["value"]["status"], 302);
    assert!(elsewhere.seen().is_empty());
}

#[test]
fn a_silent_server_costs_only_the_calls_time() {
    let site = Site::start(|_| {
        loop {
            std::thread::park();
        }
    });
    let home = Home::probe(&format!("limits.timeout = '500ms'\nnetwork = [{{ url = '{}' }}]", site.url));
    assert_eq!(code(&home.act(http("GET", &site.url))), "timeout");
}

#[test]
#[cfg(target_os = "linux")]
fn https_trusts_the_systems_roots_and_nothing_else() {
    let home = Home::probe("");
    let site = home.tls_site();
    home.write("page", "over TLS");
    home.run(&["grant", "probe", "--url", &format!("https://{}", site.address)]).ok();
    let arguments = steps(http("GET", &format!("https://{}/page", site.address))).to_string();
    for (roots, expected) in [("root.pem", "over TLS"), ("other.pem", "TlsCertificateError")] {
        let mut call = home.command(&["call", "probe_query", &arguments, "--json"]);
        assert_has(
            Home::finish(call.env("SSL_CERT_FILE", home.path(roots)).env_remove("SSL_CERT_DIR"), b"").out,
            expected,
        );
    }
}
