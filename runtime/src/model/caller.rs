//! Who calls, and through which door.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// An identity, as policies and guests see it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Caller {
    /// `None` for an anonymous caller.
    pub account: Option<String>,
    /// The organisation whose data the caller works on.
    pub tenant: Option<String>,
    /// What the caller's credential allows.
    pub scopes: Vec<String>,
    /// The id (never the text) of the token that the caller showed.
    pub(crate) token: Option<String>,
    /// The live page that is all this caller can reach.
    pub(crate) page: Option<PageBinding>,
    /// Known only in a call of a tool that depends on it.
    pub(crate) workspace: Option<Workspace>,
}

/// Where a local client works. All paths are real ones.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Workspace {
    pub folder: PathBuf,
    /// Empty if the client names none.
    pub roots: Vec<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PageBinding {
    pub capability: String,
    pub origin: String,
}

impl Caller {
    /// A caller with this account, no tenant and no scopes.
    pub fn new(account: impl Into<String>) -> Self {
        Self { account: Some(account.into()), ..Self::default() }
    }

    /// A caller without an account, whom only public tools admit.
    pub fn anonymous() -> Self {
        Self::default()
    }

    /// Whoever started the process: the caller over stdio and in the CLI, without a token.
    pub fn local() -> Self {
        Self::new("local")
    }

    /// Sets the tenant.
    #[must_use]
    pub fn with_tenant(mut self, tenant: impl Into<String>) -> Self {
        self.tenant = Some(tenant.into());
        self
    }

    /// Adds a scope.
    #[must_use]
    pub fn with_scope(mut self, scope: impl Into<String>) -> Self {
        self.scopes.push(scope.into());
        self
    }

    /// The account and tenant as one key, which owns tasks and request ids.
    pub(crate) fn owner(&self) -> Option<String> {
        let account = super::text::segment(self.account.as_deref()?);
        let tenant = super::text::segment(self.tenant.as_deref().unwrap_or_default());
        Some(format!("{account}@{tenant}"))
    }

    /// The account and tenant that an owner's key stands for.
    pub(crate) fn of_owner(owner: &str) -> Self {
        let (account, tenant) = owner.split_once('@').unwrap_or((owner, ""));
        let tenant = Some(super::text::unsegment(tenant)).filter(|tenant| !tenant.is_empty());
        Self { tenant, ..Self::new(super::text::unsegment(account)) }
    }
}

/// The way a call came in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Door {
    /// MCP over standard input and output.
    Stdio,
    /// MCP over Streamable HTTP.
    McpHttp,
    /// `POST /tool`.
    Http,
    /// `toolcell call`.
    Cli,
    /// The application that embeds Toolcell.
    Library,
    /// The console's form for trying a tool.
    Console,
}
