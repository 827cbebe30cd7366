//! `toolcell test`

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, ensure};

use super::{Reported, consent, terminal};
use crate::approvals::STATUS_TOOL;
use crate::authoring::Project;
use crate::authoring::cases::{Case, Cases};
use crate::catalog::served_name;
use crate::catalog::why_hidden;
use crate::config::{DEFAULT_POLICY, Document, PolicyEdit, guest_path};
use crate::doors::testing::Server;
use crate::model::{Code, id, text};
use crate::provider::component::read_component;
use crate::{Caller, Door, platform, schema};

/// Run a project's tests.toml through the real gate, in a throwaway home
///
/// It first checks the handshake, the list and a sample call. Granted folders are replaced by
/// empty ones, and no request reaches the network.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  toolcell test\n  toolcell test --only greets")]
pub(super) struct Test {
    /// The project, or a folder inside it
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// Run only the cases whose name has this text
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
}

#[derive(Default)]
struct Tally {
    passed: usize,
    failed: usize,
}

impl Tally {
    fn note(&mut self, name: &str, verdict: Result<(), String>) -> Result<()> {
        *(if verdict.is_ok() { &mut self.passed } else { &mut self.failed }) += 1;
        super::log::flush();
        match verdict {
            Ok(()) => terminal::print(format_args!("ok      {name}")),
            Err(why) => terminal::print(format_args!("FAILED  {name}\n        {}", why.replace('\n', "\n        "))),
        }
    }
}

impl Test {
    pub(super) async fn run(self) -> Result<()> {
        let project = Project::find(&self.folder)?;
        ensure!(project.component().exists(), "there is no component.wasm yet\nhelp: run `toolcell build`");
        let cases = Cases::read(&project.folder.join("tests.toml"))?;
        if !project.folder.join("tests.toml").exists() {
            terminal::say("There is no tests.toml, so only the smoke test runs.");
        }
        let server = start(&project, &cases).await?;
        let mut tally = Tally::default();
        if self.only.is_none() {
            smoke_test(&server, &cases, &mut tally).await?;
        }
        for (number, case) in cases.case.iter().enumerate() {
            let name = case.name.clone().unwrap_or_else(|| format!("case {} ({})", number + 1, case.tool));
            if self.only.as_ref().is_none_or(|only| name.contains(only)) {
                tally.note(&name, run_case(&server, &project, &cases, case).await?)?;
            }
        }
        let served = server.runtime().host.catalog.snapshots.snapshot().await;
        served.serving().filter_map(|(_, own)| consent::lost_state(&own.keeps_state)).try_for_each(terminal::print)?;
        server.runtime().shutdown().await?;
        ensure!(tally.passed + tally.failed > 0, "no case has that text in its name");
        terminal::print(format_args!("{} passed, {} failed", tally.passed, tally.failed))?;
        if tally.failed > 0 { Err(Reported.into()) } else { Ok(()) }
    }
}

/// A server for the project's policy, with stand-ins for its folders and secrets.
async fn start(project: &Project, cases: &Cases) -> Result<Server> {
    let path = project.policy();
    let mut policy = PolicyEdit::of(&if path.exists() {
        Document::read(&path)?
    } else {
        Document { path: path.clone(), text: DEFAULT_POLICY.into() }
    })?;
    let mut folders = Vec::new();
    let wasm = read_component(&project.component())?;
    // The component changes with every build, and the test's client speaks MCP.
    policy.set_if_present("sha256", id::sha256(&wasm));
    policy.expose_only_to_mcp();
    policy.move_folders(|guest| {
        folders.push(guest_path(guest).unwrap_or_default());
        format!("folders/{}", folders.len())
    });
    let policy = policy.document(&path).text;
    let mut builder = Server::builder().capability(&project.name, wasm, &policy);
    builder.compiler = Some(platform::own_binary()?);
    for name in
        policy.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0)).filter(|name| !name.contains(':'))
    {
        builder = builder.secret(name, &format!("test-{name}"));
    }
    let server = cases.secrets.iter().fold(builder, |builder, (name, value)| builder.secret(name, value)).start().await;
    let server = server.map_err(|error| {
        anyhow!("{error}\nnote: in a test, a variable is `test-NAME` unless [secrets] in tests.toml gives it")
    })?;
    for (file, text) in &cases.files {
        let file = guest_path(file)
            .with_context(|| format!("{file:?} under [files] in tests.toml is not a path in the sandbox"))?;
        let inside = folders
            .iter()
            .zip(1..)
            .filter_map(|(guest, number)| Some((Path::new(&file).strip_prefix(guest).ok()?, number)));
        let (below, number) = inside
            .min_by_key(|(below, _)| below.as_os_str().len())
            .with_context(|| format!("{file} in tests.toml is in no folder that policy.toml grants"))?;
        let target = server.home().join(format!("capabilities/{}/folders/{number}", project.name)).join(below);
        fs::create_dir_all(target.parent().unwrap_or(&target))
            .and_then(|()| fs::write(&target, text))
            .with_context(|| format!("{file} under [files] in tests.toml cannot be a file"))?;
    }
    Ok(server)
}

async fn smoke_test(server: &Server, cases: &Cases, tally: &mut Tally) -> Result<()> {
    let mut client = server.connect(cases.case.first().map_or_else(Caller::local, Case::caller)).await?;
    tally.note("handshake", Ok(()))?;
    let mut tools = client.list_tools().await?;
    tools.retain(|tool| tool["name"] != STATUS_TOOL);
    let hidden =
        "no tool is listed; policy.toml needs \"mcp\" in `expose`, and an [access] that admits the first case's caller";
    tally.note(&format!("list ({} found)", tools.len()), if tools.is_empty() { Err(hidden.into()) } else { Ok(()) })?;
    let Some(query) = tools.iter().find(|tool| tool["annotations"]["readOnlyHint"] == true) else { return Ok(()) };
    let name = query["name"].as_str().unwrap_or_default();
    let arguments = schema::sample(&query["inputSchema"]);
    server.mocks.all.lock().clone_from(&cases.http);
    let title = format!("sample call: {name} {}", text::brief(&arguments.to_string(), 80));
    // A made-up argument may well be turned down. A crash or a broken limit is a fault.
    let fault = client
        .call(name, arguments)
        .await
        .err()
        .filter(|failure| !matches!(failure.code, Code::ToolError | Code::InvalidInput | Code::Rejected));
    tally.note(&title, fault.map_or(Ok(()), |failure| Err(failure.to_string())))
}

async fn run_case(server: &Server, project: &Project, cases: &Cases, case: &Case) -> Result<Result<(), String>> {
    *server.mocks.all.lock() = cases.http.iter().chain(&case.http).cloned().collect();
    server.approve(case.approve);
    let mut client = server.connect(case.caller()).await?;
    let snapshot = server.runtime().host.catalog.snapshots.snapshot().await;
    let name = served_name(&project.name, &case.tool);
    let Some(served) = snapshot.tools.get(&name) else {
        let known: Vec<&str> = snapshot.tools.values().map(|served| served.tool.name.as_str()).collect();
        return Ok(Err(format!("there is no enabled tool {:?}; there are {}", case.tool, known.join(", "))));
    };
    let unapproved = (served.policy.approval && !case.approve)
        .then_some("it needs approval, which `approve = true` in the case gives");
    let hint = why_hidden(served, &case.caller(), Door::Stdio)
        .map(|why| why.to_string())
        .or(unapproved.map(String::from))
        .map(|hint| format!("\n    note {hint}"));
    Ok(case.judge(client.call(&name, case.arguments()).await).map_err(|why| why + &hint.unwrap_or_default()))
}
