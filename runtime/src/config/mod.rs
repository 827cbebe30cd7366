//! `toolcell.toml` and `policy.toml`, from text into checked values.

mod accepted;
mod document;
mod folder_grant;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod guards;
mod home;
mod layout;
mod listed;
mod network_grant;
mod oauth;
mod package;
mod page;
mod policy;
mod policy_edit;
mod policy_file;
mod policy_paths;
mod policy_revoke;
mod protected;
mod repository;
mod settings;
mod socket_grant;
mod units;
mod upstream;
mod url_rule;
mod variables;
mod widening;

pub(crate) use accepted::Accepted;
pub(crate) use document::{Diagnostic, Document};
pub(crate) use folder_grant::{FolderGrant, Quota, WORKSPACE, guest_path};
pub(crate) use guards::Guards;
pub(crate) use home::{Home, check_name, expand_tilde, resolve};
pub(crate) use listed::Listed;
pub(crate) use network_grant::{AfterPrivate, NetworkGrant, is_credential};
pub(crate) use oauth::OAuth;
pub(crate) use package::{Package, PackageSpec, Registry};
pub(crate) use page::PageConfig;
pub(crate) use policy::{Audience, Grants, Limits, Policy, PolicyContext, ProviderConfig, ToolPolicy, plain_digest};
pub(crate) use policy_edit::{Grant, PolicyEdit, set as set_key};
pub(crate) use policy_file::{Exposure, Rules};
pub(crate) use repository::check_state_is_own;
pub(crate) use settings::{Settings, Telemetry};
pub(crate) use socket_grant::SocketGrant;
pub(crate) use units::{List, Network, Rate, parse_duration};
pub(crate) use upstream::{Executable, Launch, Pin, Transport, UpstreamConfig};
pub(crate) use url_rule::{UrlRule, is_loopback, is_public};
pub(crate) use variables::{NETWORK_VARIABLES, Variables, check_variable_name};

pub(crate) const DEFAULT_POLICY: &str = "\
# Whatever is not granted here is denied. `toolcell grant` adds a folder, a URL, a variable or storage.
expose = [\"mcp\", \"http\"]

[access]
accounts = [\"local\"]
";
