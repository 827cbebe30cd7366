//! Trying each of a client's servers behind Toolcell, without changing anything of the client's.

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::super::draft::{Draft, reach};
use super::super::import::Translated;
use super::super::{Admin, Import, InstallOptions, Progress};
use super::grants::{self, Host};
use super::journal::Journal;
use crate::catalog::{served_name, words};
use crate::clients::{Client, ListedServer, Permission, Start};
use crate::model::text;
use crate::provider::upstream::{Offered, ToolList};

/// The name of Toolcell's own entry.
pub(crate) const ENTRY: &str = "toolcell";
/// How long a server is watched after it has listed its tools.
const LINGER: Duration = Duration::from_millis(300);
/// The most hosts that one server is asked about.
const HOSTS: usize = 16;
/// These only reach a daemon or another machine, which does the work.
const OUT_OF_REACH: [&str; 6] = ["docker", "podman", "ssh", "wsl", "sudo", "kubectl"];

/// A server that goes behind Toolcell.
pub(crate) struct Move {
    pub server: ListedServer,
    /// What it becomes, in words.
    pub summary: String,
    pub details: Vec<String>,
    /// The tools that Codex ran without asking, by their new names.
    pub(super) approved: Vec<String>,
    pub(super) permissions: Vec<Permission>,
    pub(super) draft: Draft,
    pub(super) offer: ToolList,
}

pub(crate) struct Plan {
    pub moves: Vec<Move>,
    /// The servers that stay with the client, each with the reason.
    pub stays: Vec<(String, String)>,
    /// Policies with no tools, which `upstream login` needs.
    pub(super) for_login: Vec<Draft>,
    pub(super) client: Client,
    pub(super) import: Import,
    pub(super) journal: Journal,
    taken_elsewhere: Vec<String>,
    _one_at_a_time: std::fs::File,
}

/// Asks a person whether the server of this name may reach a host.
pub(crate) type AllowHost<'a> = &'a dyn Fn(&str, &Host) -> Result<bool>;

impl Plan {
    pub(crate) fn is_empty(&self) -> bool {
        self.moves.is_empty() && self.for_login.is_empty()
    }

    /// If another file's server has its name, it adds that of the client.
    fn name_for(&self, server: &ListedServer) -> String {
        let name = self.import.name_of(server);
        let earlier = self.journal.servers.iter().find(|taken| taken.is_for(server));
        match earlier {
            Some(earlier) => earlier.capability.clone(),
            None if self.taken_elsewhere.contains(&name) => format!("{name}-{}", self.client),
            None => name,
        }
    }

    /// Sets what the client's rules that allow a tool mean under its new name.
    fn follow_permissions(&self, moved: &mut Move) {
        let Move { draft, offer, .. } = moved;
        let rules = self.import.rules_for(&moved.server);
        let own_entry =
            self.import.servers.iter().find(|server| server.name == ENTRY).map(|server| server.entry.clone());
        let own_entry = own_entry.unwrap_or_default();
        let own_rules = self.import.rules.for_tools_of(ENTRY, &own_entry);
        let mut allowed = 0;
        for tool in offer.tools.values() {
            let is_read_only = tool.read_only_hint == Some(true) && tool.destructive_hint != Some(true);
            if is_read_only {
                draft.policy.set_for_tool(&tool.name, "kind", Some("query".into()));
            }
            if rules.restriction(&tool.name, is_read_only).is_some() {
                continue;
            }
            let served = served_name(&draft.name, &tool.name);
            let permissions = rules.permissions(self.client, &tool.name, ENTRY, &served);
            if rules.is_trusted(&tool.name) || !permissions.is_empty() {
                allowed += 1;
                if tool.destructive_hint == Some(true) {
                    draft.policy.set_for_tool(&tool.name, "approval", Some(false.into()));
                }
                moved.permissions.extend(permissions);
                moved.approved.extend((self.client == Client::Codex).then_some(served));
            } else if own_rules.is_trusted(&served)
                || !own_rules.permissions(self.client, &served, ENTRY, &served).is_empty()
            {
                // The client would no longer ask.
                draft.policy.set_for_tool(&tool.name, "approval", Some(true.into()));
            }
        }
        let is_waiting =
            |tool: &&Offered| tool.destructive_hint == Some(true) && !draft.policy.has_for_tool(&tool.name, "approval");
        let waiting: Vec<_> = offer.tools.values().filter(is_waiting).map(|tool| tool.name.as_str()).collect();
        if !waiting.is_empty() {
            moved
                .details
                .push(format!("waiting for approval, since the server calls them destructive: {}", waiting.join(", ")));
        }
        if allowed > 0 {
            moved.details.push(format!("the client still runs {} without asking", text::count(allowed, "tool")));
        }
    }
}

impl Admin {
    /// Installs packages, and starts each server once, confined.
    pub(crate) async fn plan_adoption(
        &self,
        client: Client,
        import: Import,
        allow: AllowHost<'_>,
        progress: &dyn Progress,
    ) -> Result<Plan> {
        let one_at_a_time = self.lock("clients").await?;
        let journal = Journal::of(&self.home, &import.file)?;
        let taken_elsewhere = Journal::capabilities_of_others(&self.home, &import.file)?;
        let is_read = |server: &&ListedServer| server.section.last().is_some_and(|key| key == client.section());
        let servers: Vec<_> =
            import.servers.iter().filter(is_read).filter(|server| !server.is_toolcell()).cloned().collect();
        let mut plan = Plan {
            moves: Vec::new(),
            stays: Vec::new(),
            for_login: Vec::new(),
            client,
            import,
            journal,
            taken_elsewhere,
            _one_at_a_time: one_at_a_time,
        };
        for server in servers {
            match self.try_moving(&mut plan, &server, allow, progress).await {
                Ok(moved) => plan.moves.push(moved),
                Err(error) => plan.stays.push((server.name, format!("{error:#}"))),
            }
        }
        Ok(plan)
    }

    async fn try_moving(
        &self,
        plan: &mut Plan,
        server: &ListedServer,
        allow: AllowHost<'_>,
        progress: &dyn Progress,
    ) -> Result<Move> {
        let import = &plan.import;
        let trial = &import.trial;
        let name = &plan.name_for(server);
        if let Some(why) = import.why_left_out(server).or(import.rules_for(server).unmovable()) {
            bail!(why);
        }
        ensure!(server.entry["sandboxEnabled"] != true, "the client confines it, by rules that do not carry over");
        let mut names =
            plan.moves.iter().map(|moved| &moved.draft.name).chain(plan.for_login.iter().map(|draft| &draft.name));
        ensure!(!names.any(|other| other == name), "another entry has the name {name}; rename one");
        let was_cut_short = plan.journal.servers.iter().any(|taken| taken.is_for(server) && !taken.has_left);
        let Translated { mut draft, start, package } = self.translate(import, server, name, was_cut_short).await?;
        let process = if let Start::Process(process) = &start { Some(process) } else { None };
        if let Some(process) = process {
            let program = process.program();
            ensure!(!OUT_OF_REACH.contains(&program), "what {program} runs is out of Toolcell's reach");
            grants::grant_named_paths(&mut draft, process, server.entry.get("cwd").is_some())?;
        }
        if let Some(spec) = package {
            draft.install(spec, None, &InstallOptions::default(), trial, progress).await?;
        }
        progress.step(format_args!("Trying {name}"));
        let mut asked: Vec<Host> = Vec::new();
        let mut details = Vec::new();
        let (upstream, listed, accesses) = loop {
            let mut traced = draft.policy.clone();
            process.iter().for_each(|_| traced.set_in("upstream", "trace_files", true.into()));
            let upstream = trial.server(&self.home, name, &draft.resolve(&traced)?).await?;
            ensure!(process.is_none() || upstream.confinement.is_sandboxed(), "it would not be confined");
            let (listed, accesses) = upstream.observe(trial.workspace.clone(), LINGER).await;
            let mut has_more = false;
            for host in
                process.map(|process| grants::wanted_hosts(&draft, process, &accesses)).transpose()?.unwrap_or_default()
            {
                if asked.contains(&host) || asked.len() == HOSTS {
                    continue;
                }
                if allow(name, &host)? {
                    draft.policy.grant(&host.grant());
                    has_more = true;
                } else {
                    details.push(format!(
                        "it may not reach {}, unless you run `toolcell grant {name} {}`",
                        host.address(),
                        host.flags()
                    ));
                }
                asked.push(host);
            }
            if !has_more {
                break (upstream, listed, accesses);
            }
        };
        let offer = match listed {
            Ok(offer) => offer,
            Err(_) if upstream.wants_sign_in() => {
                plan.for_login.extend(draft.before.is_none().then_some(draft));
                bail!("it wants a sign-in; afterwards run `toolcell upstream login {name}`, and adopt again");
            }
            Err(error) => {
                let why = error.to_string();
                let why = why.split("\nhelp:").next().unwrap_or_default();
                let denied: Vec<_> = accesses
                    .list
                    .iter()
                    .filter(|access| !access.granted)
                    .take(5)
                    .map(|access| &*access.target)
                    .collect();
                bail!(
                    "{why}{}",
                    if denied.is_empty() { String::new() } else { format!("; it was denied {}", denied.join(", ")) }
                );
            }
        };
        let rules = import.rules_for(server);
        if let Some(why) = offer.tools.keys().find_map(|tool| rules.hook_lost_by(tool, ENTRY, &served_name(name, tool)))
        {
            bail!(why);
        }
        details.splice(..0, reach(upstream.confinement, &draft.resolve(&draft.policy)?));
        let code: Vec<_> = draft.policy.strings_in("upstream", "code").map(|file| format!("Read {file}")).collect();
        details.retain(|line| code.is_empty() || line != words::NOTHING);
        details.extend(code);
        draft.policy.set("clients", toml_edit::Array::from_iter([plan.client.to_string()]));
        details.extend(import.pin(server, &mut draft, &offer)?);
        let own_home = self.home.private_homes(name);
        details.extend(
            grants::left_behind(&draft, &accesses)
                .iter()
                .map(|path| format!("{} stays behind; its new home is under {}", path.display(), own_home.display())),
        );
        details
            .extend(import.dialect_of(server).project.iter().map(|project| format!("only in {}", project.display())));
        let origin = draft.package().map(|spec| format!(" from {spec}")).unwrap_or_default();
        let tools = text::count(offer.tools.len(), "tool");
        let summary = format!("{name}{origin}, {}, with {tools}", upstream.confinement.as_str());
        let mut moved = Move {
            server: server.clone(),
            summary,
            details,
            approved: Vec::new(),
            permissions: Vec::new(),
            draft,
            offer,
        };
        plan.follow_permissions(&mut moved);
        Ok(moved)
    }
}
