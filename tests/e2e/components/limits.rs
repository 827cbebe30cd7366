//! A guest that misbehaves gets the right refusal, and costs one call.

use crate::harness::*;

#[test]
fn each_broken_limit_has_its_code_and_the_next_call_succeeds() {
    let home = Home::probe(
        "limits = { memory = '32 MiB', output = '64 KiB', fuel = 300_000_000 }
         tools.job.limits = { timeout = '300ms', fuel = 1_000_000_000_000_000 }
         tools.query.limits = { memory = '64 MiB' }
         files = [{ host = 'data', guest = '/data' }]",
    );
    home.write("home/capabilities/probe/data/file", "");
    let server = Server::start(&home);
    let cases = [
        ("action", json!("spin"), "fuel_exhausted", 500),
        ("job", json!("spin"), "timeout", 408),
        ("job", json!("spin_on_host"), "timeout", 408),
        ("job", json!({"sleep": 3_600_000}), "timeout", 408),
        ("action", json!({"allocate": 40}), "memory_exceeded", 500),
        ("query", json!({"allocate": 40}), "ok", 200),
        ("action", json!("recurse"), "crashed", 500),
        ("action", json!({"panic": "boom"}), "crashed", 500),
        ("action", json!("exit"), "crashed", 500),
        ("action", json!({"hold_open": "/data/file"}), "crashed", 500),
        ("action", json!({"repeat": 70_000}), "output_too_large", 500),
        ("action", json!({"repeat": 60_000}), "ok", 200),
    ];
    for (tool, step, expected, status) in cases {
        let reply = server.call("", &[], &format!("probe_{tool}"), steps(json!([step])));
        assert_eq!((code(&reply.json()), reply.status), (expected, status), "{step}");
        assert_eq!(server.call("", &[], "probe_echo", json!({"text": "next"})).json(), json!({"result": "next"}));
    }
}

#[test]
fn a_result_too_large_to_copy_out_is_refused_as_too_large() {
    assert_eq!(code(&Home::probe("").act(json!([{"repeat": 18 << 20}]))), "output_too_large");
}

#[test]
fn looping_guests_starve_nobody() {
    let home =
        Home::probe("limits = { timeout = '1s', fuel = 1_000_000_000_000_000 }\ntools.job.limits = { timeout = '1h' }");
    let mut client = Stdio::start(&home);
    client.call("probe_echo", json!({}));
    // These outlast the test, so everything below is answered while every thread has a looping guest.
    let loopers = 2 * std::thread::available_parallelism().unwrap().get().min(12);
    (0..loopers).for_each(|_| _ = client.start_call("probe_job", steps(json!(["spin"]))));
    let limited = [json!("spin"), json!("spin"), json!({"sleep": 3_600_000})]
        .map(|step| client.start_call("probe_query", steps(json!([step]))));
    assert_eq!(client.call("probe_echo", json!({"text": "quick"}))["content"][0]["text"], "quick");
    assert_eq!(client.ask("ping", json!({}))["result"], json!({}));
    for id in limited {
        assert_eq!(client.answer(id)["result"]["_meta"]["toolcell/error"]["code"], "timeout");
    }
    assert!(client.others.is_empty(), "the jobs still loop");
}

#[test]
fn no_byte_survives_into_the_next_instance() {
    for pagemap_scan in [true, false] {
        let home = Home::probe("").with_settings(&format!("sandbox.pagemap_scan = {pagemap_scan}"));
        let server = Server::start(&home);
        for _ in 0..5 {
            assert_eq!(server.query(json!(["residue"]))["result"]["value"], 0);
        }
        assert_ne!(server.query(json!(["random"])), server.query(json!(["random"])));
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it needs Linux")]
fn calls_run_where_the_pool_has_no_address_space() {
    let home = Home::probe("");
    let script =
        format!("ulimit -v 30000000; exec {} call probe_echo '{{\"text\": \"hi\"}}'", env!("CARGO_BIN_EXE_toolcell"));
    let ran = Home::finish(&mut home.program("sh", &["-c", &script]), b"");
    assert_has(&ran.err, "the instance pool was refused");
    assert_eq!(ran.ok(), "hi");
}

#[test]
fn a_flood_of_output_is_cut_short_and_stays_off_the_protocol_stream() {
    let home = Home::probe("");
    let mut client = Stdio::start(&home);
    let flood = json!([{"print": [format!("\x1b[2J{}", "x".repeat(1_000)), 20_000]}, {"print": ["last words", 1]}]);
    assert_eq!(client.call("probe_query", steps(flood))["isError"], false);
    eventually("the end is logged", || client.process.log().contains("last words"));
    let log = client.process.log();
    assert!(log.len() < 12_000 && !log.contains('\x1b'), "{log}");
    assert_has(log, "MiB omitted");
}

#[test]
fn a_server_whose_log_is_never_read_keeps_answering() {
    let home = Home::probe("");
    let (unread, stderr) = std::io::pipe().unwrap();
    let mut command = home.command(&["serve", "--stdio"]);
    let mut client = Stdio::of(command.stderr(stderr));
    for _ in 0..700 {
        assert_eq!(client.call("probe_query", steps(json!([{"print": ["x".repeat(500), 1]}])))["isError"], false);
    }
    drop(unread);
}

#[test]
fn a_crash_says_what_was_printed_last() {
    let answer = Home::probe("").act(json!([{"print": ["before", 1]}, {"panic": "the widget is missing"}]));
    assert_has(&answer["error"]["message"], "before");
    assert_has(&answer["error"]["message"], "the widget is missing");
}

#[test]
fn describe_has_no_grants_a_fixed_clock_and_fixed_randomness() {
    let described = [(); 2].map(|()| {
        let home = Home::new().with_own_cache();
        home.install(
            "m",
            &mimic(&json!({"tools": [{"name": "t"}]})),
            &format!("{OPEN}env.A = 'b'\nfiles = [{{ host = 'data', guest = '/data' }}]"),
        );
        home.write("home/capabilities/m/data/a", "");
        home.tools()["capabilities"][0]["description"].as_str().unwrap().to_owned()
    });
    assert_eq!(described[0], described[1]);
    assert!(described[0].contains("1700000000") && described[0].ends_with(" 0 false"), "{described:?}");
}

#[test]
fn a_describe_that_loops_turns_off_only_its_capability() {
    let home = Home::probe("");
    home.install("looping", &mimic(&json!({"spin": true})), OPEN);
    let listed = home.tools();
    assert_has(&listed["off"][0]["reason"], "`describe` passed a limit");
    assert_eq!(listed["capabilities"][0]["name"], "probe");
}
