//! `policy.toml` as it is enforced. Nothing here is parsed again on the call path.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use toml::Spanned;

use super::folder_grant;
use super::home::{expand_tilde, resolve};
use super::listed::{self, Listed};
use super::policy_file::{Approval, PolicyFile, WrittenTool};
use super::protected::Protected;
use super::settings::Totals;
use super::{
    Diagnostic, Document, Exposure, FolderGrant, Home, NetworkGrant, PageConfig, Pin, Rate, Rules, SocketGrant,
    UpstreamConfig, Variables,
};
use crate::model::{Kind, Manifest, Role, Tool};
use crate::model::{Secrets, text};

/// The key-value quota of a `[keyvalue]` table that names none.
const KEYVALUE_QUOTA: u64 = 10 << 20;

type Found = Result<Protected, Diagnostic>;

/// What a policy is read against.
pub(crate) struct PolicyContext {
    pub variables: Variables,
    /// Found only for a policy that grants a folder, since that looks at every capability.
    protected: LazyLock<Found, Box<dyn FnOnce() -> Found + Send>>,
}

impl PolicyContext {
    pub(crate) fn of(home: &Home) -> Result<Self, Diagnostic> {
        let variables = Variables::read(home)?;
        let home = home.clone();
        Ok(Self { variables, protected: LazyLock::new(Box::new(move || Protected::of(&home))) })
    }
}

/// Everything that a guest may reach.
#[derive(Debug, Default)]
pub(crate) struct Grants {
    pub files: Vec<FolderGrant>,
    /// What `{workspace}` may not reach, if the policy uses that.
    pub workspace: Option<Protected>,
    pub network: Vec<Arc<NetworkGrant>>,
    pub sockets: Vec<SocketGrant>,
    pub env: Vec<(String, String)>,
    /// The quota in bytes, if the store is granted.
    pub keyvalue: Option<u64>,
    /// The values of every variable that the policy uses.
    pub secrets: Secrets,
    /// Whether its data is private, if its grants are not what decides that.
    pub private_results: Option<bool>,
}

impl Grants {
    pub(crate) fn has_private_data(&self) -> bool {
        let has_secret = self.secrets.longest() > 0 || self.network.iter().any(|grant| grant.secrets.longest() > 0);
        self.private_results
            .unwrap_or(has_secret || !self.files.is_empty() || !self.sockets.is_empty() || self.keyvalue.is_some())
    }

    /// Whether private data can keep one of its requests from being sent.
    pub(crate) fn holds_back(&self) -> bool {
        self.network.iter().any(|grant| grant.after_private != super::AfterPrivate::Allow)
    }

    /// Whether a process that was started under the one is right under the other.
    pub(crate) fn confine_like(&self, other: &Self) -> bool {
        (&self.files, &self.network, &self.sockets) == (&other.files, &other.network, &other.sockets)
            && self.has_private_data() == other.has_private_data()
    }
}

/// The bounds of one call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Limits {
    pub fuel: u64,
    pub memory: usize,
    pub timeout: Duration,
    pub output: usize,
}

/// Which clients have a capability. An empty list leaves none out.
#[derive(Debug, PartialEq)]
pub(crate) struct Audience {
    /// The folders that they work in.
    pub projects: Vec<PathBuf>,
    /// Their names, as `serve --client` gives them.
    pub clients: Vec<String>,
}

/// The policy for one tool, with everything that it inherits filled in.
#[derive(Clone, Debug)]
pub(crate) struct ToolPolicy {
    pub description: String,
    pub enabled: bool,
    pub expose: Vec<Exposure>,
    pub access: Rules,
    pub audience: Arc<Audience>,
    pub approval: bool,
    pub private_results: Option<bool>,
    /// Whether the policy has `destructive` for it, either way.
    pub states_destructive: bool,
    pub audit_arguments: bool,
    pub record: Option<String>,
    /// Credits for each call that succeeds.
    pub price: u32,
    pub entitlement: Option<String>,
    pub rate: Option<Rate>,
    pub limits: Limits,
    /// The tool's own limit on calls at once, within its capability's.
    pub concurrency: Option<u32>,
    /// The provider's name for it, and what was reviewed of it.
    pub pin: Pin,
}

impl ToolPolicy {
    pub(crate) fn is_free(&self) -> bool {
        self.price == 0 && self.entitlement.is_none()
    }
}

/// What runs a capability's tools.
#[derive(Clone, Debug)]
pub(crate) enum ProviderConfig {
    Component { sha256: Option<String> },
    Upstream(Arc<UpstreamConfig>),
    Page(Arc<PageConfig>),
}

impl ProviderConfig {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Component { .. } => "component",
            Self::Upstream(_) => "upstream",
            Self::Page(_) => "page",
        }
    }

    /// Whether a server may not start without it.
    pub(crate) fn is_required(&self) -> bool {
        matches!(self, Self::Upstream(upstream) if !upstream.optional)
    }
}

#[derive(Debug)]
pub(crate) struct Policy {
    pub document: Document,
    pub description: Option<String>,
    pub grants: Arc<Grants>,
    pub audience: Arc<Audience>,
    pub provider: ProviderConfig,
    /// Those that it lists of an upstream.
    pub resources_and_prompts: Vec<Tool>,
    listed: Vec<Listed>,
    written: PolicyFile,
}

/// Fills in one value's variables, and points any error at it.
pub(super) struct Expander<'a> {
    pub document: &'a Document,
    context: &'a PolicyContext,
    secrets: Secrets,
}

impl<'a> Expander<'a> {
    pub(super) fn protected(&self) -> Result<&'a Protected, Diagnostic> {
        self.context.protected.as_ref().map_err(Clone::clone)
    }

    /// The value, and the secrets in it.
    pub(super) fn expand(&mut self, value: &Spanned<String>) -> Result<(String, Secrets), Diagnostic> {
        let mut found = Secrets::default();
        let text = self
            .context
            .variables
            .expand(value.get_ref(), &mut found)
            .map_err(|error| self.document.at(value.span(), error))?;
        found.iter().for_each(|secret| self.secrets.add(secret));
        Ok((text, found))
    }
}

impl Policy {
    /// `None` for a policy with `enabled = false`, whose variables and folders need not exist.
    pub(crate) fn parse(document: Document, context: &PolicyContext) -> Result<Option<Self>, Diagnostic> {
        let written: PolicyFile = document.parse()?;
        (written.enabled != Some(false)).then(|| Self::from_written(document, written, context)).transpose()
    }

    /// The policy as it would be enforced if it were enabled.
    pub(crate) fn resolve(document: Document, context: &PolicyContext) -> Result<Self, Diagnostic> {
        let written = document.parse()?;
        Self::from_written(document, written, context)
    }

    fn from_written(document: Document, written: PolicyFile, context: &PolicyContext) -> Result<Self, Diagnostic> {
        listed::check_keys_apply(&document, &written)?;
        let mut values = Expander { document: &document, context, secrets: Secrets::default() };
        let files = match written.files.as_slice() {
            [] => Vec::new(),
            folders => folder_grant::resolve_all(folders, &mut values)?,
        };
        let network = written.network.iter().map(|grant| NetworkGrant::resolve(grant, &mut values).map(Arc::new));
        let network = network.collect::<Result<_, _>>()?;
        let sockets = written.sockets.iter().map(|grant| SocketGrant::resolve(grant, &mut values));
        let sockets = sockets.collect::<Result<_, _>>()?;
        let env = written.env.iter().map(|(name, value)| {
            super::check_variable_name(name).map_err(|error| document.at(value.span(), error))?;
            Ok((name.clone(), values.expand(value)?.0))
        });
        let env = env.collect::<Result<_, _>>()?;
        let (provider, listed, resources_and_prompts) = match (&written.upstream, &written.page) {
            (Some(table), _) => (
                ProviderConfig::Upstream(UpstreamConfig::resolve(table, &written.limits, &files, &mut values)?.into()),
                listed::tools(&document, &written)?,
                listed::resources_and_prompts(&document, &written)?,
            ),
            (_, Some(table)) => (
                ProviderConfig::Page(PageConfig::resolve(table.get_ref(), &mut values)?.into()),
                listed::tools(&document, &written)?,
                Vec::new(),
            ),
            _ => {
                let sha256 = written.sha256.as_ref().map(|pin| digest(&document, pin)).transpose()?;
                (ProviderConfig::Component { sha256 }, Vec::new(), Vec::new())
            }
        };
        let keyvalue = written.keyvalue.as_ref().map(|grant| grant.quota.map_or(KEYVALUE_QUOTA, |quota| quota.0));
        let uses_workspace = files.iter().any(FolderGrant::is_in_workspace)
            || matches!(&provider, ProviderConfig::Upstream(upstream) if upstream.uses_workspace());
        let workspace = uses_workspace.then(|| values.protected().cloned()).transpose()?;
        let has_credentials = matches!(&provider, ProviderConfig::Upstream(upstream) if upstream.secrets.longest() > 0);
        let grants = Arc::new(Grants {
            private_results: written.private_results.or(has_credentials.then_some(true)),
            files,
            workspace,
            network,
            sockets,
            env,
            keyvalue,
            secrets: values.secrets,
        });
        Ok(Self {
            description: written.description.clone(),
            grants,
            audience: Arc::new(Audience {
                projects: written
                    .projects
                    .0
                    .iter()
                    .map(|path| resolve(&document.folder().join(expand_tilde(Path::new(path)))))
                    .collect(),
                clients: written.clients.0.clone(),
            }),
            provider,
            resources_and_prompts,
            listed,
            written,
            document,
        })
    }

    /// The digest that its component must have.
    pub(crate) fn sha256(&self) -> Option<&str> {
        if let ProviderConfig::Component { sha256 } = &self.provider { sha256.as_deref() } else { None }
    }

    /// Who may call the tools that have no rules of their own.
    pub(crate) fn access(&self) -> &Rules {
        &self.written.access
    }

    /// What a model is told of the capability, before any of its tools.
    pub(crate) fn instructions(&self) -> Option<&str> {
        self.written.instructions.as_deref()
    }

    pub(crate) fn is_exposed_to_mcp(&self) -> bool {
        self.written.expose.0.contains(&Exposure::Mcp)
    }

    /// An upstream's or a page's tools that are not disabled.
    pub(crate) fn listed_tools(&self) -> &[Listed] {
        &self.listed
    }

    /// Whether `[tools]` has a table for this name, or for this tool of an upstream.
    pub(crate) fn mentions_tool(&self, name: &str) -> bool {
        self.written.tools.iter().any(|(key, tool)| key.get_ref() == name || tool.remote.as_deref() == Some(name))
    }

    /// What a component offers, with the kinds that the policy gives plain functions. It fails if a
    /// table names something that does not exist: its rule would silently guard nothing.
    pub(crate) fn apply_to(&self, manifest: &Manifest) -> Result<Vec<Tool>, Diagnostic> {
        let written = &self.written;
        let lists = [
            ("tool", &written.tools, &manifest.tools),
            ("resource", &written.resources, &manifest.resources),
            ("prompt", &written.prompts, &manifest.prompts),
        ];
        for (what, tables, offered) in lists {
            let names = || offered.iter().map(|tool| tool.name.as_str());
            for (name, table) in tables {
                let found = if !names().any(|own| own == name.get_ref()) {
                    let help = match text::nearest(name.get_ref(), names()) {
                        Some(nearest) => format!("did you mean `{}`?", text::one_line(nearest)),
                        None => format!("`toolcell inspect` lists the component's {what}s"),
                    };
                    Diagnostic::new(format!("the component has no {what} `{}`", name.get_ref())).help(help)
                } else if !manifest.plain && (table.kind.is_some() || table.destructive.is_some()) {
                    Diagnostic::new("`kind` and `destructive` are for an upstream, a page or a plain function")
                        .help("this component states them itself; remove them")
                } else {
                    continue;
                };
                return Err(self.document.at(name.span(), found));
            }
        }
        let with_kind = |tool: &Tool| {
            let table = written.tables_for(&tool.role).get(tool.name.as_str());
            let (kind, destructive) = table.map(|table| (table.kind, table.destructive)).unwrap_or_default();
            Tool {
                kind: kind.unwrap_or(tool.kind),
                destructive: destructive.unwrap_or(tool.destructive),
                ..tool.clone()
            }
        };
        let completions = manifest.offered().filter(|_| manifest.completes).filter_map(Tool::completion);
        Ok(manifest.offered().map(with_kind).chain(completions).collect())
    }

    /// The limit on calls at once, for the whole capability.
    pub(crate) fn concurrency(&self, defaults: &Totals) -> u32 {
        self.written.limits.concurrency.unwrap_or(defaults.concurrency).get()
    }

    pub(crate) fn for_tool(&self, tool: &Tool, defaults: &Totals) -> ToolPolicy {
        let all = &self.written;
        let mut own: WrittenTool = all.tables_for(&tool.role).get(tool.name.as_str()).cloned().unwrap_or_default();
        let approval = own.approval.unwrap_or(match all.approval {
            Approval::Destructive => tool.destructive,
            Approval::Writes => tool.destructive || tool.kind.writes(),
            Approval::Always => true,
            Approval::Never => false,
        });
        // Suggestions come with every key that a user types: they are free, and never worth a question.
        if matches!(tool.role, Role::Completion { .. }) {
            own.price = 0;
            own.record = None;
            own.enabled = own.enabled.filter(|_| !approval).or(Some(!approval));
        }
        let pin = match self.listed.iter().find(|listed| tool.role.is_tool() && listed.name == tool.name) {
            Some(listed) => listed.pin.clone(),
            None => Pin {
                remote: own.remote.unwrap_or_else(|| tool.name.clone()),
                schema_sha256: None,
                output_schema_sha256: None,
            },
        };
        let (fuel, timeout) = match tool.kind {
            Kind::Job => (defaults.job_fuel, defaults.job_timeout),
            _ => (defaults.fuel, defaults.timeout),
        };
        ToolPolicy {
            description: own.description.unwrap_or_else(|| tool.description.clone()),
            enabled: own.enabled.unwrap_or(true),
            expose: own.expose.unwrap_or_else(|| all.expose.clone()).0,
            access: own.access.unwrap_or_else(|| all.access.clone()),
            audience: self.audience.clone(),
            approval,
            states_destructive: own.destructive.is_some(),
            audit_arguments: own.audit_arguments.unwrap_or(all.audit_arguments),
            private_results: own.private_results.or(all.private_results),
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
            pin,
        }
    }
}

/// A digest may be written with or without `sha256:`, in either case.
pub(crate) fn plain_digest(written: &str) -> String {
    written.trim().trim_start_matches("sha256:").to_ascii_lowercase()
}

pub(super) fn digest(document: &Document, pin: &Spanned<String>) -> Result<String, Diagnostic> {
    let hex = plain_digest(pin.get_ref());
    if hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(hex);
    }
    let found =
        Diagnostic::new("a SHA-256 digest is 64 hex digits").help("`toolcell inspect` prints a component's digest");
    Err(document.at(pin.span(), found))
}
