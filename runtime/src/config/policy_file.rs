//! `policy.toml` as it is written.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};

use serde::Deserialize;
use toml::Spanned;

use super::units::{List, Rate, Size, Time};
use crate::model::{Kind, Role};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct PolicyFile {
    pub description: Option<String>,
    pub instructions: Option<String>,
    pub projects: List<String>,
    pub clients: List<String>,
    pub enabled: Option<bool>,
    pub source: Option<String>,
    pub sha256: Option<Spanned<String>>,
    pub expose: List<Exposure>,
    pub approval: Approval,
    pub audit_arguments: bool,
    pub private_results: Option<bool>,
    pub rate: Option<Rate>,
    pub access: Rules,
    pub limits: WrittenLimits,
    pub files: Vec<WrittenFolder>,
    pub network: Vec<WrittenNetwork>,
    pub sockets: Vec<WrittenSocket>,
    pub env: BTreeMap<String, Spanned<String>>,
    pub keyvalue: Option<WrittenKeyValue>,
    pub upstream: Option<Spanned<WrittenUpstream>>,
    pub page: Option<Spanned<WrittenPage>>,
    pub tools: Tables,
    pub resources: Tables,
    pub prompts: Tables,
}

pub(super) type Tables = BTreeMap<Spanned<String>, WrittenTool>;

impl PolicyFile {
    pub(super) fn tables(&self) -> impl Iterator<Item = &WrittenTool> {
        self.tools.values().chain(self.resources.values()).chain(self.prompts.values())
    }

    pub(super) fn tables_for(&self, role: &Role) -> &Tables {
        match role {
            Role::Tool => &self.tools,
            Role::Resource { .. } => &self.resources,
            Role::Prompt => &self.prompts,
            Role::Completion { of } => self.tables_for(of),
        }
    }
}

/// A group of doors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Exposure {
    Mcp,
    Http,
}

/// Which tools wait for a person.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Approval {
    #[default]
    Destructive,
    Writes,
    Always,
    Never,
}

/// `[access]`: who may call. Every rule that is given must hold.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Rules {
    pub accounts: Option<List<String>>,
    pub scopes: List<String>,
    pub tenant_scoped: bool,
    pub public: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct WrittenLimits {
    pub fuel: Option<NonZeroU64>,
    pub memory: Option<Size>,
    pub timeout: Option<Time>,
    pub output: Option<Size>,
    pub concurrency: Option<NonZeroU32>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenFolder {
    pub host: Spanned<String>,
    pub guest: Option<Spanned<String>>,
    #[serde(default)]
    pub write: bool,
    pub hide: Option<Spanned<List<String>>>,
    pub read_only: Option<Spanned<List<String>>>,
    pub writable: Option<Spanned<List<String>>>,
    pub quota: Option<Size>,
    pub max_entries: Option<u64>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenNetwork {
    pub url: Spanned<String>,
    pub methods: Option<Spanned<List<String>>>,
    #[serde(default)]
    pub headers: BTreeMap<String, Spanned<String>>,
    #[serde(default)]
    pub private: bool,
    #[serde(default)]
    pub queries: bool,
    pub after_private: Option<super::AfterPrivate>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenSocket {
    pub address: Spanned<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct WrittenKeyValue {
    pub quota: Option<Size>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct WrittenTool {
    pub description: Option<String>,
    pub enabled: Option<bool>,
    pub expose: Option<List<Exposure>>,
    pub approval: Option<bool>,
    pub audit_arguments: Option<bool>,
    pub private_results: Option<bool>,
    pub record: Option<String>,
    pub price: u32,
    pub entitlement: Option<String>,
    pub rate: Option<Rate>,
    pub access: Option<Rules>,
    pub limits: WrittenLimits,
    // `listed.rs` says where each of these applies.
    pub remote: Option<String>,
    pub title: Option<String>,
    pub schema_sha256: Option<Spanned<String>>,
    pub output_schema_sha256: Option<Spanned<String>>,
    pub kind: Option<Kind>,
    pub destructive: Option<bool>,
    pub uri: Option<String>,
    pub mime_type: Option<String>,
    pub arguments: List<String>,
    pub optional_arguments: List<String>,
    pub argument_descriptions: BTreeMap<String, String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct WrittenUpstream {
    pub command: Option<Spanned<String>>,
    pub package: Option<Spanned<String>>,
    pub bin: Option<Spanned<String>>,
    pub lock_sha256: Option<Spanned<String>>,
    pub code: Vec<Spanned<String>>,
    pub confined: Option<bool>,
    pub trace_files: bool,
    pub args: Vec<Spanned<String>>,
    pub env: BTreeMap<String, Spanned<String>>,
    pub cwd: Option<Spanned<String>>,
    pub url: Option<Spanned<String>>,
    pub headers: BTreeMap<String, Spanned<String>>,
    pub optional: bool,
    pub elicitation: bool,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenPage {
    pub origins: Spanned<List<String>>,
    pub secret: Spanned<String>,
    pub token_lifetime: Option<Time>,
}
