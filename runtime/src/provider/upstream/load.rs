//! An upstream's reviewed tools as a provider.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::Value;

use super::first_seen::{FirstSeen, first_seen, memory_key};
use super::pool::Pool;
use super::{Installation, Offered, Server, ToolList, Upstream, read_definitions};
use crate::config::{Executable, Listed, UpstreamConfig};
use crate::model::{Caller, Failure, Kind, Tool, Usage, Workspace};
use crate::provider::{Confinement, Health, Invocation, Load, Occasion, Offer, Permit, Provider, Ran};

/// How long a server's other tools wait for an optional upstream, whose own then come later.
const OPTIONAL_WAIT: Duration = Duration::from_secs(5);

struct UpstreamProvider {
    pool: Arc<Pool>,
    /// What the tools were made from.
    list: Option<Arc<ToolList>>,
}

#[async_trait::async_trait]
impl Provider for UpstreamProvider {
    async fn call(&self, permit: Permit, input: Value) -> Ran {
        let invocation = permit.into_invocation();
        let Invocation { stop, caller, .. } = &invocation;
        let upstream = match self.pool.get_or_start(caller) {
            Ok(upstream) => upstream,
            Err(failure) => return Err(failure).into(),
        };
        let _in_flight = upstream.begin_call(caller);
        let grants = &upstream.target.grants;
        let outflow = invocation.outflow.as_ref().map(|outflow| grants.begin_outflow(outflow));
        let calling = upstream.call(&invocation, input);
        let outcome = stop.run_until_cancelled(calling).await.unwrap_or_else(|| Err(Failure::cancelled()));
        let usage = Usage { accesses: grants.take_accesses(), ..Usage::default() };
        Ran { usage, held: outflow.and_then(|call| grants.end_outflow(call)), ..outcome.into() }
    }

    fn confinement(&self) -> Confinement {
        self.pool.server.confinement
    }

    fn is_prepared(&self, caller: &Caller) -> bool {
        self.pool.find(caller).is_some_and(|upstream| !upstream.is_starting())
    }

    async fn prepare(&self, caller: &Caller) -> Result<(), Failure> {
        let upstream = self.pool.get_or_start(caller)?;
        upstream.first_attempt().await;
        let Some(why) = upstream.problem().filter(|_| upstream.offer().is_none()) else { return Ok(()) };
        tracing::warn!("{}", down(&self.pool.server.name, &why));
        Err(self.pool.server.not_reached())
    }

    fn health(&self) -> Option<Health> {
        let problem = self
            .pool
            .common()
            .filter(|upstream| self.list.is_none() || !upstream.is_starting())
            .and_then(|upstream| upstream.problem());
        Some(problem.map_or(Health::Up, |why| Health::Down(down(&self.pool.server.name, &why))))
    }

    fn is_outdated(&self) -> bool {
        let offer = self.pool.common().and_then(|upstream| upstream.offer());
        offer.is_some_and(|offer| !self.list.as_ref().is_some_and(|list| Arc::ptr_eq(list, &offer)))
    }

    async fn close(&self) {
        self.pool.close().await;
    }
}

fn down(name: &str, why: &str) -> String {
    format!("the upstream {name} is down: {why}")
}

/// What the server offers, from itself or as it was pinned, or else why that is not known.
async fn find_list(load: &Load<'_>, pool: &Pool, definitions: Option<Arc<ToolList>>) -> Result<Arc<ToolList>, String> {
    let server = &pool.server;
    let offer_of = |upstream: Arc<Upstream>| {
        upstream.offer().ok_or_else(|| down(load.name, &upstream.problem().unwrap_or_default()))
    };
    if let Some(Ok(offer)) = pool.common().map(offer_of) {
        return Ok(offer);
    }
    let is_in =
        |list: &ToolList, tool: &Listed| list.pinned(&tool.pin.remote, tool.pin.schema_sha256.as_deref()).is_ok();
    let pinned = definitions.filter(|list| load.policy.listed_tools().iter().all(|tool| is_in(list, tool)));
    let is_optional = server.config.optional;
    let must_answer = load.occasion == Occasion::Examination || (!is_optional && load.occasion != Occasion::Reload);
    // No workspace is known before a client calls.
    let needs_workspace = server.grants.workspace.is_some();
    if let Some(pinned) = pinned.filter(|_| !must_answer) {
        if !is_optional && !needs_workspace {
            // A full pool takes no tools from those who are in it.
            let _ = pool.get_or_start(&Caller::default());
        }
        return Ok(pinned);
    }
    if needs_workspace {
        // A server may refuse the empty folder, and this one is what a client without roots would give it.
        let start = std::env::current_dir().ok().map(|folder| Workspace { folder, roots: Vec::new() });
        let listed = match server.fetch_tool_list(None).await {
            Err(_) if start.as_ref().is_some_and(|start| server.grants.check_workspace(&start.folder).is_ok()) => {
                server.fetch_tool_list(start).await
            }
            listed => listed,
        };
        return listed.map(Arc::new).map_err(|error| error.to_string());
    }
    // The first answer may only be that it was stopped while it was idle.
    let start = || pool.get_or_start(&Caller::default());
    let upstream = start().or_else(|_| start()).map_err(|failure| failure.message)?;
    let patience = match load.occasion {
        Occasion::Reload => Duration::ZERO,
        Occasion::ServerStart if is_optional => OPTIONAL_WAIT,
        _ => Duration::MAX,
    };
    let _ = tokio::time::timeout(patience, upstream.first_attempt()).await;
    offer_of(upstream)
}

/// Keeps the processes that served before if they are of the same server, under the same grants. At the start,
/// an upstream that is not optional must be whole; after it, only the tools that have changed are turned off.
pub(crate) async fn load(load: Load<'_>, config: &Arc<UpstreamConfig>) -> Result<Offer> {
    let Load { home, name, policy, occasion, .. } = load;
    if let Some(Executable::Package(package)) = config.launch().map(|launch| &launch.executable) {
        Installation::check_lock(home, name, package)?;
    }
    let server = Server::new(home, name, policy, config, load.confiner, load.audit.clone()).await?;
    let before = load.before::<UpstreamProvider>().filter(|before| before.pool.server.is_like(&server));
    let pool = before.map_or_else(|| Pool::new(server), |before| before.pool.clone());
    let definitions = read_definitions(home, name).map(Arc::new);
    let (list, never_up) = match find_list(&load, &pool, definitions.clone()).await {
        Ok(list) => (Some(list), None),
        Err(why) => (None, Some(why)),
    };
    let mut found = Vec::new();
    let mut problems = Vec::new();
    for (list, tool) in list.iter().flat_map(|list| policy.listed_tools().iter().map(move |tool| (list, tool))) {
        match list.pinned(&tool.pin.remote, tool.pin.schema_sha256.as_deref()) {
            Ok(offered) => found.push((tool, offered)),
            Err(why) => {
                problems.push(format!("the upstream {name} {why}\nhelp: review it with `toolcell upstream pin {name}`"))
            }
        }
    }
    if let Some(why) =
        never_up.clone().or(problems.first().cloned()).filter(|_| occasion != Occasion::Reload && !config.optional)
    {
        pool.close().await;
        bail!(why);
    }
    // Otherwise its health says so.
    problems.extend(never_up.filter(|_| pool.common().is_none()));

    let seen = first_seen(load.home, name, &found)?;
    let mut tools: Vec<Tool> =
        found.iter().map(|(listed, offered)| reviewed(listed, offered, seen.get(&memory_key(offered)))).collect();
    for (tool, (listed, _)) in tools.iter_mut().zip(&found) {
        tool.icons = definitions.as_ref().and_then(|pinned| pinned.tools.get(&listed.pin.remote)?.icons());
    }
    tools.extend(policy.resources_and_prompts.iter().cloned());
    tools.extend(policy.resources_and_prompts.iter().filter_map(Tool::completion));
    Ok(Offer { problems, checks_input: true, ..Offer::new(UpstreamProvider { pool, list }, tools) })
}

/// The tool with only such words of the server's as were reviewed, or were there from the start.
fn reviewed(listed: &Listed, offered: &Offered, seen: Option<&FirstSeen>) -> Tool {
    let output_pin = listed.pin.output_schema_sha256.clone().or_else(|| Some(seen?.output_schema_sha256.clone()));
    // A server's hints can only tighten what the policy says.
    let says_destructive = offered.destructive_hint == Some(true) || seen.is_some_and(|seen| seen.destructive);
    let says_it_writes = says_destructive || offered.read_only_hint == Some(false);
    Tool {
        destructive: says_destructive || listed.destructive == Some(true),
        kind: if says_it_writes && listed.kind == Kind::Query { Kind::Action } else { listed.kind },
        description: seen.map(|seen| seen.description.clone()).unwrap_or_default(),
        idempotent_hint: offered.definition["annotations"]["idempotentHint"].as_bool(),
        input_schema: offered.input_schema.clone(),
        output_schema: offered.output_schema.clone().filter(|_| Some(offered.output_digest()) == output_pin),
        ..listed.as_tool()
    }
}
