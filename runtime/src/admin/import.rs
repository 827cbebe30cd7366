//! Turning the servers in a client's file into pinned upstreams.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use toml_edit::Array;

use super::draft::{Draft, empty_policy};
use super::import_values::Values;
use super::package::{InstallOptions, set_known_variables};
use super::{Admin, Progress, Trial};
use crate::clients::{Client, ClientFile, ClientRules, Dialect, Entry, ListedServer, Restriction, Start, ToolRules};
use crate::config::{Document, PackageSpec};
use crate::model::text;
use crate::provider::upstream::ToolList;

/// A client's file, read.
pub(crate) struct Import {
    pub servers: Vec<ListedServer>,
    pub(super) file: PathBuf,
    pub(super) rules: ClientRules,
    pub(super) trial: Trial,
    dialect: Dialect,
    /// Whether they are to keep all of the user's access.
    unconfined: bool,
}

/// What became of one server, in words.
pub(crate) enum Imported {
    Pinned(String),
    LeftOut(String),
}

/// An entry as a policy that lists no tools yet.
pub(super) struct Translated {
    pub draft: Draft,
    pub start: Start,
    /// What is still to be installed.
    pub package: Option<PackageSpec>,
}

fn capability_name(words: &str) -> String {
    let lower = words.to_lowercase();
    lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}

impl Import {
    pub(crate) fn read(path: &Path, client: Option<Client>, trial: Trial, unconfined: bool) -> Result<Self> {
        ensure!(path.exists(), "there is no file {}", path.display());
        let file = ClientFile::read(path, client)?;
        let dialect = Dialect::of(path, client);
        let servers = file.servers()?;
        let rules = ClientRules::of(&file, &dialect)?;
        Ok(Self { servers, file: path.into(), rules, trial, dialect, unconfined })
    }

    pub(super) fn dialect_of(&self, server: &ListedServer) -> Dialect {
        Dialect { client: self.dialect.client, project: server.project().or(self.dialect.project.clone()) }
    }

    /// The project whose own file this is.
    pub(crate) fn project(&self) -> Option<&Path> {
        self.dialect.project.as_deref()
    }

    /// Where two entries would share a name, a project's adds that of its folder.
    pub(super) fn name_of(&self, server: &ListedServer) -> String {
        let name = capability_name(&server.name);
        let is_shared = self.servers.iter().any(|other| other != server && capability_name(&other.name) == name);
        match server.project().as_deref().and_then(Path::file_name).filter(|_| is_shared) {
            Some(folder) => capability_name(&format!("{name} {}", folder.to_string_lossy())),
            None => name,
        }
    }

    pub(super) fn why_left_out(&self, server: &ListedServer) -> Option<String> {
        let off = self.rules.turns_off(&server.name, &server.entry).map(|key| format!("it is disabled by `{key}`"));
        server.is_toolcell().then(|| "it is Toolcell itself".into()).or(off)
    }

    /// Fails if the client's rules would keep it from starting this entry.
    pub(crate) fn check_starts(&self, entry: &Entry) -> Result<()> {
        let known = self.servers.iter().find(|server| server.name == entry.name && server.entry.is_object());
        let mut written = known.map(|server| server.entry.clone()).unwrap_or_default();
        written["command"] = entry.command.as_str().into();
        written["args"] = entry.args.clone().into();
        match self.rules.turns_off(&entry.name, &written) {
            Some(key) => bail!(
                "the client would not start Toolcell, because of `{key}`\nhelp: allow the server {} there first",
                entry.name
            ),
            None => Ok(()),
        }
    }

    pub(super) fn rules_for<'a>(&'a self, server: &'a ListedServer) -> ToolRules<'a> {
        self.rules.for_tools_of(&server.name, &server.entry)
    }

    /// Lists all that the server offers, under the client's rules. Returns what a person should know of that.
    pub(super) fn pin(&self, server: &ListedServer, draft: &mut Draft, offer: &ToolList) -> Result<Vec<String>> {
        let rules = self.rules_for(server);
        let mut notes = draft.pin_all(offer)?;
        let mut off = Vec::new();
        let mut asking = Vec::new();
        for tool in offer.tools.values() {
            let (key, value, names) = match rules.restriction(&tool.name, tool.read_only_hint == Some(true)) {
                Some(Restriction::Off) => ("enabled", false, &mut off),
                Some(Restriction::Ask) => ("approval", true, &mut asking),
                None => continue,
            };
            draft.policy.set_for_tool(&tool.name, key, Some(value.into()));
            names.push(tool.name.as_str());
        }
        rules.named_as_off().for_each(|tool| draft.policy.set_for_tool(tool, "enabled", Some(false.into())));
        let lists = [
            ("off, as in the client", off),
            ("waiting for approval, as in the client", asking),
            (
                "these run only as the server's own tasks, and so will fail",
                offer.tools.values().filter(|tool| tool.needs_task()).map(|tool| tool.name.as_str()).collect(),
            ),
            ("not carried over", server.unread_keys().collect()),
        ];
        let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
        notes.extend(lists.map(|(what, names)| format!("{what}: {}", names.join(", "))));
        Ok(notes.iter().map(|note| text::one_line(note).into()).collect())
    }
}

impl Admin {
    /// Unless it `replaces`, there must be no such capability yet.
    pub(super) async fn translate(
        &self,
        import: &Import,
        server: &ListedServer,
        name: &str,
        replaces: bool,
    ) -> Result<Translated> {
        let dialect = import.dialect_of(server);
        let mut start = dialect.start(&server.entry)?;
        let mut policy = empty_policy(&self.home, name)?;
        let mut values = Values::of(name);
        let mut package = None;
        let mut set = |key: &str, value: toml_edit::Value| policy.set_in("upstream", key, value);
        match &mut start {
            Start::Remote { url, headers } => {
                set("url", values.argument("URL", "", url).into());
                set("headers", values.table(headers).into());
            }
            Start::Process(process) => {
                match if import.unconfined { None } else { process.package()? } {
                    Some(run) => {
                        set("package", run.spec.to_string().into());
                        run.bin.into_iter().for_each(|bin| set("bin", bin.into()));
                        process.args = run.args;
                        // It was there to find the runner.
                        process.env.retain(|(name, _)| name != "PATH");
                        package = Some(run.spec);
                    }
                    None => set("command", values.plain(&process.command).into()),
                }
                set("args", values.arguments(&process.args).into());
                set("env", values.table(&process.env).into());
                process.cwd.iter().for_each(|cwd| set("cwd", values.plain(cwd).into()));
                if import.unconfined {
                    ensure!(
                        server.entry["sandboxEnabled"] != true,
                        "it has `sandboxEnabled`, and would run with no sandbox here; import it without --unconfined"
                    );
                    set("confined", false.into());
                }
            }
        }
        set("optional", true.into());
        set("elicitation", true.into());
        package.iter().for_each(|spec| set_known_variables(&mut policy, spec));
        policy.set_in("limits", "timeout", format!("{}s", dialect.timeout(&server.entry).as_secs()).into());
        if let Some(project) = dialect.project.filter(|_| dialect.client.is_some()) {
            policy.set("projects", Array::from_iter([project.to_string_lossy().as_ref()]));
        }
        let mut draft = self.draft(name).await?;
        // An earlier run leaves such a policy for a server that wants a sign-in.
        let mut portable = policy.clone();
        portable.make_portable();
        let is_earlier_run = |before: &Document| before.text == portable.text();
        ensure!(replaces || draft.before.as_ref().is_none_or(is_earlier_run), "there is a capability {name} already");
        draft.policy = policy;
        draft.secrets = values.secrets;
        Ok(Translated { draft, start, package })
    }

    pub(crate) async fn import_server(
        &self,
        import: &Import,
        server: &ListedServer,
        progress: &dyn Progress,
    ) -> Result<Imported> {
        if let Some(why) = import.why_left_out(server) {
            return Ok(Imported::LeftOut(why));
        }
        let name = import.name_of(server);
        let Translated { mut draft, package, .. } = self.translate(import, server, &name, false).await?;
        let Import { trial, file, .. } = import;
        let origin = file.display().to_string();
        if let Some(spec) = package {
            draft.install(spec, None, &InstallOptions::default(), trial, progress).await?;
        }
        let listing = async {
            let upstream = trial.server(&self.home, &name, &draft.resolve(&draft.policy)?).await?;
            upstream.fetch_tool_list(trial.workspace.clone()).await
        };
        let offer = match listing.await {
            Ok(offer) => offer,
            // A later `pin --all` would know nothing of the client's rules.
            Err(error) if import.rules_for(server).may_apply() => {
                return Err(error.context("it was not imported, so import it again once it works"));
            }
            Err(error) => {
                self.add_draft(draft, None, &origin).await?;
                return Err(error.context(format!(
                    "its policy lists no tools yet, so run `toolcell upstream pin {name} --all` once it works"
                )));
            }
        };
        let mut report = vec![format!("pinned {} as {name}", text::count(offer.tools.len(), "tool"))];
        report.extend(import.pin(server, &mut draft, &offer)?);
        self.add_draft(draft, Some(&offer), &origin).await?;
        Ok(Imported::Pinned(report.join("\n  ")))
    }
}
