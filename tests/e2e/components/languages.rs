//! One behaviour suite for every SDK, under the default limits, and each language's example.

use std::fs;

use crate::harness::*;

/// Builds a project of this repository with the real command.
fn built(project: &str) -> Vec<u8> {
    let (home, folder) = (Home::new(), repository().join(project));
    let toolchain = std::process::Command::new(repository().join("scripts/c-toolchain")).output().unwrap();
    let variables = String::from_utf8(toolchain.stdout).unwrap();
    let mut build = home.command(&["build", folder.to_str().unwrap()]);
    // The toolchains keep their caches and settings in the real user's folder.
    build.env("HOME", std::env::home_dir().unwrap()).envs(variables.lines().filter_map(|line| line.split_once('=')));
    if project.ends_with("-go") {
        let go = std::process::Command::new(repository().join("scripts/go-toolchain")).output().unwrap().stdout;
        build.env("PATH", format!("{}:{}", String::from_utf8(go).unwrap().trim(), std::env::var("PATH").unwrap()));
    }
    Home::finish(&mut build, b"").ok();
    fs::read(folder.join("component.wasm")).unwrap()
}

fn behaves(wasm: &[u8], has_time_zones: bool) {
    let (granted, other, home) = (Site::saying("grüße"), Site::saying("no"), Home::new());
    let secure = home.tls_site();
    home.write("page", "over TLS");
    Home::finish(&mut home.program("gzip", &["--keep", "page"]), b"").ok();
    let compressed = fs::read(home.path("page.gz")).unwrap();
    let all_have_arrived = std::sync::Barrier::new(3);
    let more = Site::start(move |request| match request.split(' ').nth(1).unwrap() {
        "/gzip" => [b"200 OK\r\nContent-Encoding: gzip\r\n\r\n".as_slice(), &compressed].concat(),
        path => {
            all_have_arrived.wait();
            format!("200 OK\r\n\r\n{path}").into()
        }
    });
    let grants = format!(
        "keyvalue = {{}}\nenv.CITY = 'Köln'\nnetwork = [{{ url = '{}', methods = ['GET', 'POST'] }}, {{ url = '{}' }}, {{ url = 'https://{}' }}]
         files = [{{ host = 'data', guest = '/data', write = true }}]",
        granted.url, more.url, secure.address
    );
    home.install("b", wasm, &format!("{OPEN}{grants}"));
    let token = home.token("ada", &["--tenant", "acme"]);
    let mut serve = home.command(&["serve", "--http", "--port", "0"]);
    let server = Server::of(serve.env("SSL_CERT_FILE", home.path("root.pem")).env_remove("SSL_CERT_DIR"));
    let call = |tool: &str, arguments: Value| server.call(&token, &[], &format!("b_{tool}"), arguments).json();
    let result = |tool: &str, arguments: Value| {
        let mut answer = call(tool, arguments);
        assert_eq!(code(&answer), "ok", "{tool}: {answer}");
        answer["result"].take()
    };

    for text in ["né 日本 🦀 \u{0}\"\\\n\u{2028}".into(), "é🦀".repeat(175_000)] {
        assert!(result("echo", json!({"text": text})) == text);
    }
    assert_eq!(code(&call("echo", json!({"text": 1}))), "invalid_input");
    assert_eq!(code(&call("fail", json!({"code": "sold_out"}))), "sold_out");
    let crash = call("crash", json!({}));
    assert_eq!(code(&crash), "crashed");
    assert_has(crash, "It printed last");
    assert_ne!(result("random", json!({})), result("random", json!({})));
    result("write_file", json!({"path": "/data/é.txt", "text": "grüße"}));
    assert_eq!(home.read("home/capabilities/b/data/é.txt"), "grüße");
    assert_eq!(result("read_file", json!({"path": "/data/é.txt"})), "grüße");
    for (path, expected) in [("/etc/passwd", "denied"), ("/data/../policy.toml", "denied"), ("/data/none", "not_found")]
    {
        assert_eq!(code(&call("read_file", json!({"path": path}))), expected, "{path}");
    }
    assert_eq!(result("fetch", json!({"url": granted.url, "method": "POST"})), json!({"status": 200, "body": "grüße"}));
    assert!(granted.seen()[0].ends_with("\r\n\r\nsent"));
    assert_eq!((code(&call("fetch", json!({"url": other.url}))), other.seen().len()), ("denied", 0));
    for url in [format!("https://{}/page", secure.address), format!("{}/gzip", more.url)] {
        assert_eq!(result("fetch", json!({"url": url}))["body"], "over TLS");
    }
    let urls = ["/1", "/2", "/3"].map(|path| format!("{}{path}", more.url));
    assert_eq!(result("fetch_all", json!({"urls": urls})), json!({"bodies": ["/1", "/2", "/3"]}));
    for (instant, zone, expected) in [
        ("2026-07-01T12:00:00Z", "Asia/Tokyo", "2026-07-01 21:00"),
        ("2026-07-01T12:00:00Z", "Europe/Paris", "2026-07-01 14:00"),
        ("2026-01-01T12:00:00Z", "Europe/Paris", "2026-01-01 13:00"),
    ] {
        let answer = call("local_time", json!({"instant": instant, "zone": zone}));
        assert_eq!(
            answer["result"].as_str().unwrap_or(code(&answer)),
            if has_time_zones { expected } else { "unsupported" }
        );
    }
    for text in ["one", "twö"] {
        assert_eq!(result("scratch", json!({"text": text})), json!({"before": 0, "text": text}));
    }
    eventually("no /tmp is left", || fs::read_dir(home.path("home/state/scratch")).unwrap().count() == 0);
    assert_eq!(result("env", json!({"name": "CITY"})), "Köln");
    assert_eq!(result("whoami", json!({})), json!({"account": "ada", "tenant": "acme"}));
    assert_eq!([(); 2].map(|()| result("increment", json!({"key": "n"}))["count"].take()), [1, 2]);

    let mut client = Stdio::start(&home);
    let counted =
        client.ask("tools/call", json!({"name": "b_count", "arguments": {"steps": 3}, "_meta": {"progressToken": 1}}));
    assert_eq!(
        (&counted["result"]["content"][0]["text"], &client.others.back().unwrap()["params"]["progress"]),
        (&json!("done"), &json!(3.0))
    );
}

#[test]
fn rust_behaves() {
    behaves(&fs::read(guest("behaviour")).unwrap(), true);
}

#[test]
fn python_behaves() {
    behaves(&built("tests/guests/behaviour-python"), true);
}

#[test]
fn javascript_behaves() {
    behaves(&built("tests/guests/behaviour-javascript"), false);
}

#[test]
fn go_behaves() {
    behaves(&built("tests/guests/behaviour-go"), true);
}

#[test]
fn a_private_tmp_is_bounded_and_in_no_diff_and_only_for_a_component_that_asks() {
    let home = Home::probe("");
    assert_eq!(code(&home.act(json!([{"write": ["/tmp/a", 1]}]))), "denied");

    let wasm = fs::read(guest("behaviour")).unwrap();
    home.install("b", &wasm, &format!("approval = 'writes'\n{OPEN}"));
    let asking = Asking::on(home);
    let write =
        |path: &str| asking.server.call(&asking.token, &[], "b_write_file", json!({"path": path, "text": "x"})).json();
    assert_eq!([code(&write("/tmp/../a")), code(&write("/tmp/a"))], ["forbidden", "pending_approval"]);
    assert_eq!(asking.person.waiting()[0]["preview"], json!({"changes": [], "folders": []}));

    let fill =
        |bytes: u64| code(&asking.server.call("", &[], "b_fill_scratch", json!({"bytes": bytes})).json()) == "ok";
    assert_eq!([fill(64 << 20), fill((64 << 20) + 1)], [true, false]);
}

#[test]
fn a_component_with_collected_types_and_exceptions_is_served_within_its_memory() {
    let wasm = wat::parse_str(
        r#"(component
          (core module $module
            (type $link (struct (field (ref null $link))))
            (tag $length (param i32))
            (func (export "chain") (param $wanted i32) (result i32)
              (local $head (ref null $link)) (local $made i32)
              (block $caught (result i32)
                (try_table (catch $length $caught)
                  (loop $more
                    (local.set $head (struct.new $link (local.get $head)))
                    (local.set $made (i32.add (local.get $made) (i32.const 1)))
                    (br_if $more (i32.lt_u (local.get $made) (local.get $wanted))))
                  (throw $length (local.get $made)))
                (unreachable))))
          (core instance $instance (instantiate $module))
          (func (export "chain") (param "wanted" u32) (result u32) (canon lift (core func $instance "chain"))))"#,
    );
    let home = Home::new();
    home.install("gc", &wasm.unwrap(), &format!("{OPEN}[limits]\nmemory = '8 MiB'"));
    assert_has(&home.call("gc_chain", json!({"wanted": 1_234})).json()["result"], "1234");
    assert_eq!(code(&home.call("gc_chain", json!({"wanted": 10_000_000})).json()), "memory_exceeded");
}

#[test]
fn spins_versions_of_keys_and_settings_are_served() {
    let home = Home::new();
    home.install("spin", &fs::read(guest("spin")).unwrap(), &format!("{OPEN}keyvalue = {{}}\nenv.CITY = 'Köln'"));
    for count in [-2, -4] {
        let expected = format!(r#"{count} true [("k", Some([49])), ("none", None)] ["k", "n"]"#);
        assert_has(home.run(&["call", "spin_keys"]).ok().replace('\\', ""), &expected);
    }
    assert_has(home.call("spin_setting", json!({"key": "CITY"})).ok(), "Köln");
}

#[test]
fn the_examples_pass_their_own_cases() {
    for example in ["csv", "images", "markdown"].map(|name| format!("guest-examples/{name}")) {
        built(&example);
        assert!(repository().join(&example).join("tests.toml").exists());
        assert_has(Home::new().run(&["test", repository().join(example).to_str().unwrap()]).ok(), " passed, 0 failed");
    }
}
