//! `policy.toml` as it is enforced. Nothing here is parsed again on the call path.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use toml::Spanned;

use super::folder_grant::{self, Protected};
use super::policy_file::{Approval, PolicyFile, WrittenTool};
use super::settings::Totals;
use super::{
    Diagnostic, Document, Exposure, FolderGrant, Home, NetworkGrant, PageConfig, Pin, Rate, Rules, UpstreamConfig,
    Variables,
};
use crate::model::text::{self, Secrets};
use crate::model::{Kind, Tool};

/// The key-value quota of a `[keyvalue]` table that names none.
const KEYVALUE_QUOTA: u64 = 10 << 20;

/// What a policy is read against.
pub(crate) struct Surroundings {
    pub variables: Variables,
    /// Found only for a policy that grants a folder, since that looks at every capability.
    protected: LazyLock<Protected, Box<dyn FnOnce() -> Protected + Send>>,
}

impl Surroundings {
    pub(crate) fn of(home: &Home) -> Result<Self, Diagnostic> {
        let (variables, home) = (Variables::read(home)?, home.clone());
        Ok(Self { variables, protected: LazyLock::new(Box::new(move || Protected::of(&home))) })
    }
}

/// Everything that a guest may reach.
#[derive(Debug, Default)]
pub(crate) struct Grants {
    pub files: Vec<FolderGrant>,
    pub network: Vec<Arc<NetworkGrant>>,
    pub env: Vec<(String, String)>,
    /// The quota in bytes, if the store is granted.
    pub keyvalue: Option<u64>,
    /// The values of every variable that the policy uses.
    pub secrets: Secrets,
}

/// The bounds of one call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Limits {
    pub fuel: u64,
    pub memory: usize,
    pub timeout: Duration,
    pub output: usize,
}

/// The policy for one tool, with everything that it inherits filled in.
#[derive(Clone, Debug)]
pub(crate) struct ToolPolicy {
    pub description: String,
    pub enabled: bool,
    pub expose: Vec<Exposure>,
    pub access: Rules,
    pub approval: bool,
    pub audit_arguments: bool,
    pub record: Option<String>,
    /// Credits for each call that succeeds.
    pub price: u32,
    pub entitlement: Option<String>,
    pub rate: Option<Rate>,
    pub limits: Limits,
    /// The tool's own limit on calls at once, within its capability's.
    pub concurrency: Option<u32>,
    /// For an upstream's tool.
    pub pin: Option<Pin>,
}

/// A tool of an upstream or a page that the policy lists. Only the policy says what it may do.
#[derive(Clone, Debug)]
pub(crate) struct Listed {
    pub name: String,
    pub pin: Pin,
    pub description: Option<String>,
    pub kind: Kind,
    pub destructive: bool,
}

impl Listed {
    /// The tool as far as the policy tells.
    pub(crate) fn as_tool(&self) -> Tool {
        Tool {
            name: self.name.clone(),
            title: None,
            description: String::new(),
            kind: self.kind,
            destructive: self.destructive,
            input_schema: serde_json::Value::Null,
            output_schema: None,
            record: None,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Policy {
    pub document: Document,
    pub description: Option<String>,
    pub sha256: Option<String>,
    pub grants: Arc<Grants>,
    pub upstream: Option<Arc<UpstreamConfig>>,
    pub page: Option<Arc<PageConfig>>,
    listed: Vec<Listed>,
    written: PolicyFile,
}

/// Fills in one value's variables, and points any error at it.
pub(super) struct Expander<'a> {
    pub document: &'a Document,
    variables: &'a Variables,
    secrets: Secrets,
}

impl Expander<'_> {
    /// The value, and the secrets in it.
    pub(super) fn expand(&mut self, value: &Spanned<String>) -> Result<(String, Secrets), Diagnostic> {
        let mut found = Secrets::default();
        let text = self
            .variables
            .expand(value.get_ref(), &mut found)
            .map_err(|error| self.document.at(value.span(), error))?;
        found.iter().for_each(|secret| self.secrets.add(secret));
        Ok((text, found))
    }
}

impl Policy {
    /// `None` for a policy with `enabled = false`, whose variables and folders need not exist.
    pub(crate) fn parse(document: Document, around: &Surroundings) -> Result<Option<Self>, Diagnostic> {
        let written: PolicyFile = document.parse()?;
        (written.enabled != Some(false)).then(|| Self::from_written(document, written, around)).transpose()
    }

    /// The policy as it would be enforced if it were enabled.
    pub(crate) fn resolve(document: Document, around: &Surroundings) -> Result<Self, Diagnostic> {
        let written = document.parse()?;
        Self::from_written(document, written, around)
    }

    fn from_written(document: Document, written: PolicyFile, around: &Surroundings) -> Result<Self, Diagnostic> {
        check_keys_apply(&document, &written)?;
        let mut values = Expander { document: &document, variables: &around.variables, secrets: Secrets::default() };
        let files = match written.files.as_slice() {
            [] => Vec::new(),
            folders => folder_grant::resolve_all(folders, &mut values, &around.protected)?,
        };
        let network = written.network.iter().map(|grant| NetworkGrant::resolve(grant, &mut values).map(Arc::new));
        let network = network.collect::<Result<_, _>>()?;
        let env = written.env.iter().map(|(name, value)| {
            super::check_variable_name(name).map_err(|error| document.at(value.span(), error))?;
            Ok((name.clone(), values.expand(value)?.0))
        });
        let env = env.collect::<Result<_, _>>()?;
        let upstream = written
            .upstream
            .as_ref()
            .map(|table| UpstreamConfig::resolve(table, &mut values).map(Arc::new))
            .transpose()?;
        let page = written.page.as_ref().map(|table| PageConfig::resolve(table.get_ref(), &mut values).map(Arc::new));
        let page = page.transpose()?;
        let listed = if upstream.is_some() || page.is_some() { listed_tools(&document, &written)? } else { Vec::new() };
        let keyvalue = written.keyvalue.as_ref().map(|grant| grant.quota.map_or(KEYVALUE_QUOTA, |quota| quota.0));
        let grants = Arc::new(Grants { files, network, env, keyvalue, secrets: values.secrets });
        let sha256 = written.sha256.as_ref().map(|pin| digest(&document, pin)).transpose()?;
        Ok(Self { description: written.description.clone(), sha256, grants, upstream, page, listed, written, document })
    }

    /// Who may call the tools that have no rules of their own.
    pub(crate) fn access(&self) -> &Rules {
        &self.written.access
    }

    /// An upstream's or a page's tools that are not disabled.
    pub(crate) fn listed_tools(&self) -> &[Listed] {
        &self.listed
    }

    /// Whether `[tools]` has a table for this name, or for this tool of an upstream.
    pub(crate) fn mentions_tool(&self, name: &str) -> bool {
        self.written.tools.iter().any(|(key, tool)| key.get_ref() == name || tool.remote.as_deref() == Some(name))
    }

    /// Fails if `[tools]` names a tool that does not exist: its rule would silently guard nothing.
    pub(crate) fn check_tools(&self, tools: &[Tool]) -> Result<(), Diagnostic> {
        if self.upstream.is_some() || self.page.is_some() {
            return Ok(());
        }
        let names = || tools.iter().map(|tool| tool.name.as_str());
        let Some(unknown) = self.written.tools.keys().find(|key| !names().any(|name| name == key.get_ref())) else {
            return Ok(());
        };
        let help = match text::nearest(unknown.get_ref(), names()) {
            Some(nearest) => format!("did you mean `{}`?", text::one_line(nearest)),
            None => "`toolcell inspect` lists the component's tools".into(),
        };
        let found = Diagnostic::new(format!("the component has no tool `{}`", unknown.get_ref())).help(help);
        Err(self.document.at(unknown.span(), found))
    }

    /// The limit on calls at once, for the whole capability.
    pub(crate) fn concurrency(&self, defaults: &Totals) -> u32 {
        self.written.limits.concurrency.unwrap_or(defaults.concurrency).get()
    }

    pub(crate) fn for_tool(&self, tool: &Tool, defaults: &Totals) -> ToolPolicy {
        let all = &self.written;
        let own: WrittenTool = all.tools.get(tool.name.as_str()).cloned().unwrap_or_default();
        let (fuel, timeout) = match tool.kind {
            Kind::Job => (defaults.job_fuel, defaults.job_timeout),
            _ => (defaults.fuel, defaults.timeout),
        };
        ToolPolicy {
            description: own.description.unwrap_or_else(|| tool.description.clone()),
            enabled: own.enabled.unwrap_or(true),
            expose: own.expose.unwrap_or_else(|| all.expose.clone()).0,
            access: own.access.unwrap_or_else(|| all.access.clone()),
            approval: own.approval.unwrap_or(match all.approval {
                Approval::Destructive => tool.destructive,
                Approval::Writes => tool.destructive || tool.kind.writes(),
                Approval::Always => true,
                Approval::Never => false,
            }),
            audit_arguments: own.audit_arguments.unwrap_or(all.audit_arguments),
            record: own.record,
            price: own.price,
            entitlement: own.entitlement,
            rate: own.rate.or(all.rate),
            limits: Limits {
                fuel: own.limits.fuel.or(all.limits.fuel).unwrap_or(fuel).get(),
                memory: own.limits.memory.or(all.limits.memory).unwrap_or(defaults.memory).bytes(),
                timeout: own.limits.timeout.or(all.limits.timeout).unwrap_or(timeout).0,
                output: own.limits.output.or(all.limits.output).unwrap_or(defaults.output).bytes(),
            },
            concurrency: own.limits.concurrency.map(std::num::NonZeroU32::get),
            pin: self.listed.iter().find(|listed| listed.name == tool.name).map(|listed| listed.pin.clone()),
        }
    }
}

/// A pinned digest, with or without `sha256:`, in either case.
fn digest(document: &Document, pin: &Spanned<String>) -> Result<String, Diagnostic> {
    let hex = pin.get_ref().trim().trim_start_matches("sha256:").to_ascii_lowercase();
    if hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(hex);
    }
    let found =
        Diagnostic::new("a SHA-256 digest is 64 hex digits").help("`toolcell inspect` prints a component's digest");
    Err(document.at(pin.span(), found))
}

fn listed_tools(document: &Document, written: &PolicyFile) -> Result<Vec<Listed>, Diagnostic> {
    let read = |pin: &Option<Spanned<String>>| pin.as_ref().map(|pin| digest(document, pin)).transpose();
    let enabled = written.tools.iter().filter(|(_, tool)| tool.enabled != Some(false));
    let listed = enabled.map(|(name, tool)| {
        let remote = tool.remote.clone().unwrap_or_else(|| name.get_ref().clone());
        Ok(Listed {
            name: name.get_ref().clone(),
            pin: Pin {
                remote,
                schema_sha256: read(&tool.schema_sha256)?,
                output_schema_sha256: match &tool.output_schema_sha256 {
                    Some(pin) if pin.get_ref() == Pin::NO_SCHEMA => Some(Pin::NO_SCHEMA.into()),
                    pin => read(pin)?,
                },
            },
            description: tool.description.clone(),
            kind: tool.kind.unwrap_or(Kind::Action),
            destructive: tool.destructive.unwrap_or(false),
        })
    });
    listed.collect()
}

/// Fails on a key that means nothing for this kind of capability, and so would only mislead.
fn check_keys_apply(document: &Document, written: &PolicyFile) -> Result<(), Diagnostic> {
    if let Some(page) = &written.page {
        let job = written.tools.iter().find(|(_, tool)| tool.kind == Some(Kind::Job));
        let (place, problem, help) = match job {
            _ if written.upstream.is_some() => {
                (page.span(), "a capability is an upstream or a page, not both", "remove one table")
            }
            Some((name, _)) => {
                (name.span(), "a page cannot run a job, since it may close at any time", "make it an \"action\"")
            }
            None => return check_unsandboxed(document, written, page.span(), "a page", "remove it"),
        };
        return Err(document.at(place, Diagnostic::new(problem).help(help)));
    }
    let Some(upstream) = &written.upstream else {
        let pins = |tool: &WrittenTool| {
            tool.remote.is_some()
                || tool.schema_sha256.is_some()
                || tool.output_schema_sha256.is_some()
                || tool.kind.is_some()
                || tool.destructive.is_some()
        };
        let found = Diagnostic::new(
            "`remote`, `kind`, `destructive` and the schema digests are for an upstream's or a page's tools",
        )
        .help("a component states these itself; remove them");
        return written
            .tools
            .iter()
            .find(|(_, tool)| pins(tool))
            .map_or(Ok(()), |(name, _)| Err(document.at(name.span(), found)));
    };
    let help = "remove it; an upstream's variables go in `env` under [upstream]";
    check_unsandboxed(document, written, upstream.span(), "an upstream", help)
}

fn check_unsandboxed(
    document: &Document,
    written: &PolicyFile,
    place: std::ops::Range<usize>,
    what: &str,
    help: &str,
) -> Result<(), Diagnostic> {
    let limits = || std::iter::once(&written.limits).chain(written.tools.values().map(|tool| &tool.limits));
    let for_components = [
        ("[[files]]", !written.files.is_empty()),
        ("[[network]]", !written.network.is_empty()),
        ("[env]", !written.env.is_empty()),
        ("[keyvalue]", written.keyvalue.is_some()),
        ("`sha256`", written.sha256.is_some()),
        ("`fuel` or `memory`", limits().any(|limits| limits.fuel.is_some() || limits.memory.is_some())),
    ];
    for_components.iter().find(|(_, used)| *used).map_or(Ok(()), |(key, _)| {
        Err(document.at(place, Diagnostic::new(format!("{what} is not sandboxed, so {key} cannot hold it")).help(help)))
    })
}
