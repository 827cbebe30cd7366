//! `new`, `build` and `test`. `tests/authoring` takes each language from `new` to an official client.

use crate::harness::*;

/// A project whose component is the probe.
fn project(policy: &str, cases: &str) -> Home {
    let home = Home::new();
    home.write("p/capability.toml", "name = 'p'\nlang = 'rust'");
    home.write("p/component.wasm", std::fs::read(guest("probe")).unwrap());
    home.write("p/policy.toml", format!("{OPEN}{policy}"));
    home.write("p/tests.toml", cases);
    home
}

#[test]
fn cases_run_with_mocked_http_approvals_folders_and_secrets() {
    let site = Site::saying("the real one");
    let policy = format!(
        "network = [{{ url = '{}', headers.Authorization = '${{KEY}}' }}]\nfiles = [{{ host = '../real', guest = '/data', write = true }}]",
        site.url
    );
    let cases = r#"
        http = [{ url = 'SITE/a', body = 'mocked' }, { url = 'https://other.test/', body = 'never' }]
        files."/data/in/note" = 'seeded'
        case = [
          { tool = 'query', arguments.steps = [{ http = ['GET', 'SITE/a?q=1', []] }], result.value = { status = 200, body = 'mocked' } },
          { tool = 'query', arguments.steps = [{ http = ['GET', 'SITE/a', []] }], http = [{ url = 'SITE/a', status = 503 }], result.value.status = 503 },
          { tool = 'query', arguments.steps = [{ http = ['GET', 'SITE/unmocked', []] }], error = 'network' },
          { tool = 'query', arguments.steps = [{ http = ['GET', 'https://other.test/', []] }], error = 'denied' },
          { tool = 'destroy', arguments.steps = [{ delete = '/data/in/note' }], error = 'rejected' },
          { tool = 'query', arguments.steps = [{ read = '/data/in/note' }], contains = 'seeded' },
          { tool = 'destroy', arguments.steps = [{ delete = '/data/in/note' }], approve = true },
          { tool = 'query', arguments.steps = ['caller'], account = 'ada', tenant = 't', contains = '"ada","t"' },
        ]"#;
    let home = project(&policy, &cases.replace("SITE", &site.url));
    home.write("real/in/note", "untouched");
    assert_has(home.run(&["test", "p"]).ok(), "11 passed, 0 failed");
    assert_eq!((site.seen().len(), home.read("real/in/note")), (0, "untouched".into()));
}

#[test]
fn a_failed_case_shows_both_sides_and_fails_the_command() {
    let wrong = ["result = 'b'", "contains = 'b'", "error = 'crashed'"]
        .map(|expects| format!("[[case]]\ntool = 'echo'\narguments.text = 'a'\n{expects}\n"));
    let ran = project("", &wrong.concat()).run(&["test", "p"]);
    assert_eq!(ran.status, 1);
    ["FAILED  case 1 (echo)", "expected \"b\"", "got \"a\"", "3 passed, 3 failed"]
        .into_iter()
        .for_each(|part| assert_has(&ran.out, part));
    assert_has(
        project("", "[[case]]\ntool = 'eccho'\nerror = 'not_found'").run(&["test", "p"]).out,
        "no enabled tool \"eccho\"",
    );
    let home = project(
        "env.A = '${PATH}'\ntools.query.expose = ['http']",
        "[[case]]\ntool = 'query'\narguments.steps = ['env']\nresult.value.A = 'test-PATH'",
    );
    assert_has(home.run(&["test", "p"]).ok(), "4 passed");
    assert_has(
        project("", "[[case]]\ntool = 'echo'\nreslut = 1").run(&["test", "p"]).failed(),
        "did you mean `result`?",
    );
}

#[test]
fn a_missing_tool_is_named_with_its_install_command() {
    let home = Home::new();
    for (language, command) in [("rust", "rustup"), ("python", "python"), ("typescript", "node"), ("c", "make")] {
        home.run(&["new", language, "--lang", language]).ok();
        let said = Home::finish(home.command(&["build", language]).env("PATH", ""), b"").failed();
        assert_has(said.split_once("help: run `").unwrap().1, command);
    }
    assert_has(home.run(&["new", "c", "--lang", "rust"]).failed(), "is not empty");
    assert_has(home.run(&["build"]).failed(), "toolcell new");
}

#[test]
fn the_smoke_test_counts_and_calls_only_the_tools_of_the_project() {
    let listed = Home::probe("").run(&["list-tools"]).ok();
    let own = listed.lines().filter(|line| line.starts_with("probe_")).count();
    assert_has(project("", "").run(&["test", "p"]).ok(), &format!("list ({own} found)"));
}

#[test]
fn a_new_project_never_takes_a_folder_that_holds_something() {
    let home = Home::new();
    home.write("mine/policy.toml", "mine");
    let server = home.write("server.py", "print()");
    let around = home.path("missing/../mine");
    assert_has(home.run(&["new", around.to_str().unwrap(), "--from", &server]).failed(), "not empty");
    assert_eq!(home.read("mine/policy.toml"), "mine");

    assert_has(home.run(&["new", home.path("made").to_str().unwrap(), "--from", &server]).failed(), "official MCP SDK");
    assert!(!home.path("made").exists());
}
