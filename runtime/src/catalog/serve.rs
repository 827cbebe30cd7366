//! Tools and their policy into what a call needs, with the schemas compiled.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, anyhow, bail};

use super::snapshot::clash;
use super::{Capability, Served, served_name};
use crate::config::{Policy, ProviderConfig, Settings, ToolPolicy};
use crate::model::{Tool, id, json, limits};
use crate::provider::Offer;
use crate::schema::{self, Validator};

/// Applies a policy to what a provider offers.
pub(crate) async fn serve(name: &str, policy: Arc<Policy>, offer: Offer, settings: &Settings) -> Result<Capability> {
    let served = serve_tools(name, &policy, &offer, settings).await?;
    let (tools, resources_and_prompts): (_, Vec<_>) = served.into_iter().partition(|served| served.tool.role.is_tool());
    let is_off = |tool: &Tool| {
        tool.role.template().is_some() && !resources_and_prompts.iter().any(|served| served.tool.role == tool.role)
    };
    Ok(Capability {
        description: policy.description.clone().unwrap_or(offer.description),
        keeps_state: offer.keeps_state,
        turned_off: offer.tools.into_iter().filter(is_off).collect(),
        digest: offer.digest,
        problems: offer.problems,
        provider: offer.provider,
        policy,
        tools,
        resources_and_prompts,
    })
}

/// The enabled tools, with their schemas compiled.
async fn serve_tools(name: &str, policy: &Policy, offer: &Offer, settings: &Settings) -> Result<Vec<Arc<Served>>> {
    let with_policies = offer.tools.iter().map(|tool| (tool.clone(), policy.for_tool(tool, &settings.limits)));
    let enabled: Vec<_> = with_policies.filter(|(_, policy)| policy.enabled).collect();
    let capability = Arc::<str>::from(name);
    let provider = offer.provider.clone();
    let grants = policy.grants.clone();
    let concurrency = policy.concurrency(&settings.limits);
    let raw_schemas = settings.mcp.raw_schemas;
    let revision = Arc::<str>::from(id::sha256(format!("{} {}", offer.revision, policy.document.text)));
    let digest = offer.digest.clone();
    let may_elicit = matches!(&policy.provider, ProviderConfig::Upstream(upstream) if upstream.elicitation);
    let Offer { pattern_bytes, states_effects, checks_input, .. } = *offer;
    let compile = move || {
        let mut by_name: HashMap<String, Arc<Served>> = HashMap::new();
        let started = std::time::Instant::now();
        let serve = |(tool, policy): (Tool, ToolPolicy)| {
            anyhow::ensure!(
                started.elapsed() < limits::SCHEMA_COMPILE_TIME,
                "its schemas did not compile within {} s",
                limits::SCHEMA_COMPILE_TIME.as_secs()
            );
            let validator = |schema, which| {
                let unchecked = || Validator::new(&true.into(), pattern_bytes);
                Validator::new(schema, pattern_bytes)
                    .or_else(|why| {
                        if checks_input && json::size(schema) <= limits::SCHEMA_BYTES { unchecked() } else { Err(why) }
                    })
                    .map_err(|why| anyhow!("the {which} schema of {:?} cannot be used: {why}", tool.name))
            };
            let listed_name = served_name(&capability, &tool.name);
            let served = Arc::new(Served {
                name: tool.role.key(&listed_name),
                listed_name,
                digest: digest.clone(),
                may_elicit,
                input: validator(&tool.input_schema, "input")?,
                output: tool.output_schema.as_ref().map(|schema| validator(schema, "output")).transpose()?,
                listed_input: if raw_schemas {
                    schema::as_object(&tool.input_schema)
                } else {
                    schema::portable(&tool.input_schema)
                },
                destructive_hint: (tool.destructive
                    || !tool.kind.writes()
                    || states_effects
                    || policy.states_destructive)
                    .then_some(tool.destructive),
                capability: capability.clone(),
                revision: revision.clone(),
                provider: provider.clone(),
                grants: grants.clone(),
                concurrency,
                tool,
                policy,
            });
            match by_name.insert(served.name.clone(), served.clone()) {
                Some(other) => bail!(clash(&served, &other)),
                None => Ok(served),
            }
        };
        enabled.into_iter().map(serve).collect()
    };
    let threads = SCHEMA_THREADS.as_ref().map_err(|error| anyhow!("cannot compile its schemas: {error}"))?;
    threads.spawn_blocking(compile).await.context("its schemas crashed the validator")?
}

/// Compiling a schema follows its references on the stack, so these have large ones.
static SCHEMA_THREADS: LazyLock<std::io::Result<tokio::runtime::Runtime>> = LazyLock::new(|| {
    let mut threads = tokio::runtime::Builder::new_current_thread();
    threads.thread_name("schemas").thread_stack_size(64 * limits::MIB).max_blocking_threads(4).build()
});
