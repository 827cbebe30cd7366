//! `policy.toml` as it is enforced. Nothing here is parsed again on the call path.

use std::sync::Arc;
use std::time::Duration;

use toml::Spanned;

use super::folder_grant::{self, Protected};
use super::policy_file::{Approval, PolicyFile, WrittenTool};
use super::settings::Totals;
use super::{Diagnostic, Document, Exposure, FolderGrant, Home, NetworkGrant, Rate, Rules, Variables};
use crate::model::text::{self, Secrets};
use crate::model::{Kind, Tool};

/// The key-value quota of a `[keyvalue]` table that names none.
const KEYVALUE_QUOTA: u64 = 10 << 20;

/// What a policy is read against.
pub(crate) struct Surroundings {
    pub variables: Variables,
    pub(super) protected: Protected,
}

impl Surroundings {
    pub(crate) fn of(home: &Home) -> Result<Self, Diagnostic> {
        Ok(Self { variables: Variables::read(home)?, protected: Protected::of(home) })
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
    pub rate: Option<Rate>,
    pub limits: Limits,
    /// The tool's own limit on calls at once, within its capability's.
    pub concurrency: Option<u32>,
}

#[derive(Debug)]
pub(crate) struct Policy {
    pub document: Document,
    pub description: Option<String>,
    pub sha256: Option<String>,
    pub grants: Arc<Grants>,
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
        if written.enabled == Some(false) {
            return Ok(None);
        }
        let mut values = Expander { document: &document, variables: &around.variables, secrets: Secrets::default() };
        let files = folder_grant::resolve_all(&written.files, &mut values, &around.protected)?;
        let network = written.network.iter().map(|grant| NetworkGrant::resolve(grant, &mut values).map(Arc::new));
        let network = network.collect::<Result<_, _>>()?;
        let env = written.env.iter().map(|(name, value)| {
            super::check_variable_name(name).map_err(|error| document.at(value.span(), error))?;
            Ok((name.clone(), values.expand(value)?.0))
        });
        let env = env.collect::<Result<_, _>>()?;
        let keyvalue = written.keyvalue.as_ref().map(|grant| grant.quota.map_or(KEYVALUE_QUOTA, |quota| quota.0));
        let grants = Arc::new(Grants { files, network, env, keyvalue, secrets: values.secrets });
        let sha256 = written.sha256.as_ref().map(|pin| digest(&document, pin)).transpose()?;
        Ok(Some(Self { description: written.description.clone(), sha256, grants, written, document }))
    }

    /// Fails if `[tools]` names a tool that does not exist: its rule would silently guard nothing.
    pub(crate) fn check_tools(&self, tools: &[Tool]) -> Result<(), Diagnostic> {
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
            rate: own.rate.or(all.rate),
            limits: Limits {
                fuel: own.limits.fuel.or(all.limits.fuel).unwrap_or(fuel).get(),
                memory: own.limits.memory.or(all.limits.memory).unwrap_or(defaults.memory).bytes(),
                timeout: own.limits.timeout.or(all.limits.timeout).unwrap_or(timeout).0,
                output: own.limits.output.or(all.limits.output).unwrap_or(defaults.output).bytes(),
            },
            concurrency: own.limits.concurrency.map(std::num::NonZeroU32::get),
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
