//! Policy and settings files, as people write and save them.

use std::fs;

use crate::harness::*;

#[test]
fn add_and_a_folder_made_by_hand_decide_alike() {
    let probe = guest("probe").display().to_string();
    for (policy, expected) in [
        ("", "not_found"),
        (OPEN, "denied"),
        (&format!("{OPEN}files = [{{ host = '~/notes', guest = '/data' }}]"), "ok"),
    ] {
        let home = Home::new();
        home.write("user/notes/a", "");
        home.install("by-hand", &fs::read(&probe).unwrap(), policy);
        home.run(&["add", &probe, "--name", "added", "--policy", &home.write("p.toml", policy)]).ok();
        for name in ["by-hand", "added"] {
            assert_eq!(
                code(&home.call(&format!("{name}_query"), steps(json!([{"read": "/data/a"}]))).json()),
                expected,
                "{name}: {policy}"
            );
        }
    }
}

#[test]
fn a_relative_folder_keeps_its_meaning_when_its_policy_is_copied() {
    let home = Home::new();
    home.write("notes/a", "found");
    home.write("policies/x.toml", format!("{OPEN}[[files]]\nhost = '../notes' # mine\nguest = '/data'"));
    home.run(&["add", guest("probe").to_str().unwrap(), "--policy", "policies/x.toml"]).ok();
    assert_eq!(home.act(json!([{"read": "/data/a"}]))["result"]["value"], "found");
    assert_has(home.read("home/capabilities/probe/policy.toml"), "# mine");
    home.write(
        "policies/v.toml",
        format!("{OPEN}files = [{{ host = '${{UNSET_IN_TESTS:../notes}}', guest = '/data' }}]"),
    );
    home.run(&["add", guest("probe").to_str().unwrap(), "--policy", "policies/v.toml", "--yes"]).ok();
    assert_eq!(home.act(json!([{"read": "/data/a"}]))["result"]["value"], "found");
    home.write(
        "policies/y.toml",
        format!("{OPEN}files = [{{ host = 'new/{{account}}', guest = '/data', write = true }}]"),
    );
    home.run(&["add", guest("probe").to_str().unwrap(), "--policy", "policies/y.toml", "--yes"]).ok();
    home.act(json!([{"append": ["/data/a", "made"]}]));
    assert_eq!(home.read("policies/new/local/a"), "made");
}

#[test]
fn files_read_alike_however_an_editor_saved_them() {
    let forms: [fn(&str) -> Vec<u8>; 4] = [
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| text.replace('\n', "\r").into(),
        |text| format!("\n\n  {}\n\n", text.replace('\n', " \t\n\n")).into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    let home = Home::probe("");
    for save in forms {
        home.write("home/capabilities/probe/policy.toml", save(&format!("{OPEN}[env]\nCITY = 'Köln'")));
        home.write("home/toolcell.toml", save("[limits]\noutput = '100 B'"));
        assert_eq!(home.act(json!(["env"]))["result"]["value"], json!({"CITY": "Köln"}));
        assert_eq!(code(&home.act(json!([{"repeat": 200}]))), "output_too_large");
    }
}

#[test]
fn units_and_single_items_mean_what_they_say() {
    let home = Home::probe("");
    for (memory, shown) in [("64MB", "61 MiB"), ("64 MiB", "64 MiB"), ("64Mi", "64 MiB")] {
        home.set_policy(
            "probe",
            &format!(
                "expose = 'mcp'\naccess.accounts = 'local'\nlimits = {{ memory = '{memory}', timeout = '1m 30s' }}"
            ),
        );
        assert_has(&home.act(json!([{"allocate": 70}]))["error"]["message"], shown);
    }
}

#[test]
fn a_mistake_is_named_with_its_place_and_its_fix() {
    let home = Home::probe("");
    let cases: [(&[u8], &[&str]); 16] = [
        (b"\n[[netwrok]]\nurl = 'x'", &["unknown key `netwrok`", "probe/policy.toml:2:3", "did you mean `network`?"]),
        (b"[limits]\ntimeout = 30", &["30 has no unit", "policy.toml:2:11", "write \"30s\""]),
        (b"[limits]\nmemory = 'lots'", &["not a size", "64 MiB"]),
        (b"[limits]\nconcurrency = 0", &["whole number", "policy.toml:2:"]),
        (b"expose = ['htpp']", &["unknown value `htpp`", "did you mean `http`?"]),
        (b"access.accounts = 'a, b'", &["does not make a list"]),
        (b"[files]\nhost = 'data'", &["double brackets"]),
        (b"[[files]]\nguest = '/data'", &["`host` is missing"]),
        (b"[[files]]\nhost = '/no/such/folder'\nguest = '/a'", &["is not a folder", "policy.toml:2:8"]),
        (b"[[files]]\nhost = 'data/{user}'\nguest = '/a'", &["unknown placeholder"]),
        (b"[[network]]\nurl = 'https://*'\nheaders.A = 'b'", &["cannot carry headers"]),
        (b"[tools.eccho]\nenabled = false", &["no tool `eccho`", "did you mean `echo`?"]),
        (b"env.A = '${UNSET_IN_TESTS}'", &["UNSET_IN_TESTS is not set", "toolcell secret set UNSET_IN_TESTS"]),
        ("description = “Notes”".as_bytes(), &["curly quotes"]),
        (b"description = \"C:\\users\"", &["single quotes"]),
        (b"\ndescription = 'K\xf6ln'", &["line 2 is not valid UTF-8"]),
    ];
    for (policy, parts) in cases {
        home.write("home/capabilities/probe/policy.toml", policy);
        let why = home.why_off();
        parts.iter().for_each(|part| assert_has(&why, part));
    }
    assert_has(home.with_settings("[http]\nprot = 1").run(&["list-tools"]).failed(), "did you mean `port`?");
}

#[test]
fn every_starter_policy_loads() {
    let home = Home::new();
    home.write("user/Documents/a", "");
    home.write("user/workspaces/a", "");
    home.set_secret("API_TOKEN", "token");
    let policies: Vec<_> =
        fs::read_dir(repository().join("policies")).unwrap().flatten().map(|entry| entry.path()).collect();
    for policy in &policies {
        let name = policy.file_stem().unwrap().to_str().unwrap();
        home.run(&["add", "builtin:files", "--name", name, "--policy", policy.to_str().unwrap()]).ok();
    }
    assert_eq!((home.tools()["off"].clone(), policies.len()), (json!([]), 5));
}

#[test]
fn a_page_cannot_have_the_accounts_of_an_issuers_users() {
    let home = Home::new();
    home.set_policy("oauth", &format!("[page]\norigins = ['https://app.test']\nsecret = '{}'", "s".repeat(40)));
    assert_has(home.why_off(), "could speak for an OAuth issuer's users");
}
