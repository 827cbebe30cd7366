//! A server as an MCP registry describes it, in `server.json`. All of that is a stranger's text.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use toml_edit::InlineTable;
use url::Url;

use super::draft::Draft;
use super::secrets::own_variable;
use super::{Admin, PackageRequest, Trial};
use crate::clients::literal;
use crate::config::{Document, Grant, PackageSpec, Settings, check_variable_name};
use crate::model::{json, limits, text};
use crate::provider::upstream::ToolList;
use crate::transfer;

const OFFICIAL_REGISTRY: &str = "https://registry.modelcontextprotocol.io";

#[derive(Deserialize)]
pub(crate) struct ServerJson {
    name: String,
    packages: Option<Vec<Package>>,
    remotes: Option<Vec<Transport>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Package {
    registry_type: String,
    identifier: String,
    version: Option<String>,
    transport: Transport,
    package_arguments: Vec<Input>,
    environment_variables: Vec<Input>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Transport {
    r#type: String,
    url: String,
    headers: Vec<Input>,
    variables: BTreeMap<String, Input>,
}

/// An argument, a variable or a header.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Input {
    r#type: String,
    name: String,
    value_hint: String,
    value: Option<String>,
    default: Option<String>,
    is_required: bool,
    variables: BTreeMap<String, Input>,
}

/// Turns inputs into a policy's values. What the user must supply becomes a secret of this capability's own.
struct Filling<'a> {
    capability: &'a str,
    secrets: Vec<String>,
}

impl Filling<'_> {
    fn ask(&mut self, name: &str) -> String {
        let words: Vec<&str> =
            name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let variable = own_variable(self.capability, text::cut(&words.join("_").to_ascii_uppercase(), 48));
        self.secrets.push(variable.clone());
        format!("${{{variable}}}")
    }

    /// Fills in each `{name}` of `variables`.
    fn template(&mut self, mut rest: &str, variables: &BTreeMap<String, Input>) -> String {
        let mut filled = String::new();
        let mut own = String::new();
        while let Some((before, after)) = rest.split_once('{') {
            own += before;
            match after.split_once('}').and_then(|(name, after)| Some((variables.get_key_value(name)?, after))) {
                Some(((name, input), after)) => {
                    rest = after;
                    match input.value.as_ref().or(input.default.as_ref()) {
                        Some(fixed) => own += fixed,
                        // A `$` before it would make it text.
                        None => filled += &(literal(std::mem::take(&mut own).trim_end_matches('$')) + &self.ask(name)),
                    }
                }
                None => {
                    own.push('{');
                    rest = after;
                }
            }
        }
        filled + &literal(&(own + rest))
    }

    /// `None` if the server does without it.
    fn value(&mut self, input: &Input) -> Option<String> {
        match (&input.value, &input.default) {
            (Some(value), _) => Some(self.template(value, &input.variables)),
            (None, Some(default)) => Some(literal(default)),
            (None, None) => {
                input.is_required.then(|| self.ask(if input.name.is_empty() { &input.value_hint } else { &input.name }))
            }
        }
    }
}

impl Package {
    fn spec(&self) -> Option<Result<PackageSpec>> {
        let is_usable = ["npm", "pypi"].contains(&self.registry_type.as_str()) && self.transport.r#type == "stdio";
        let version = self.version.as_deref().unwrap_or("latest");
        is_usable.then(|| Ok(PackageSpec::parse(&format!("{}:{}@{version}", self.registry_type, self.identifier))?))
    }
}

impl ServerJson {
    pub(crate) fn is_one(source: &str) -> bool {
        source.starts_with("mcp:") || (source.ends_with(".json") && super::source::is_file(source))
    }

    pub(super) fn parse(text: &[u8]) -> Result<Self> {
        let mut found = json::parse_request(text).ok().context("it is not JSON")?;
        // A registry's answer has it under `server`.
        let described = found.get_mut("server").map(serde_json::Value::take).unwrap_or(found);
        serde_json::from_value(described).context("it is not a server.json")
    }

    /// `io.github.acme/weather-mcp` is `weather`.
    pub(crate) fn default_name(&self) -> String {
        let name = self.name.rsplit('.').next().filter(|last| last.contains('/')).unwrap_or(&self.name);
        PackageRequest::default_name(&PackageSpec {
            registry: crate::config::Registry::Npm,
            name: name.into(),
            version: None,
        })
    }

    fn package(&self) -> Option<(&Package, Result<PackageSpec>)> {
        self.packages.iter().flatten().find_map(|package| Some((package, package.spec()?)))
    }

    /// It never leads to another package, which would inherit the grants.
    pub(super) fn version_of(&self, own: &PackageSpec) -> Result<PackageSpec> {
        let mut specs = self.packages.iter().flatten().filter_map(|package| package.spec()?.ok());
        let same = specs.find(|spec| spec.registry == own.registry && spec.name == own.name);
        same.with_context(|| format!("the registry no longer lists {} for this server", own.name))
    }

    pub(crate) fn package_spec(&self) -> Result<Option<PackageSpec>> {
        self.package().map(|(_, spec)| spec).transpose()
    }

    /// Adds what the request does not say itself. Returns the secrets that this uses, and the variables that were left out.
    pub(crate) fn complete(&self, request: &mut PackageRequest) -> (Vec<String>, Vec<String>) {
        let mut filling = Filling { capability: &request.name, secrets: Vec::new() };
        let mut left_out = Vec::new();
        let Some((package, _)) = self.package() else { return Default::default() };
        let has_own_arguments = !request.args.is_empty();
        for argument in package.package_arguments.iter().filter(|_| !has_own_arguments) {
            let Some(value) = filling.value(argument) else { continue };
            let flag = (argument.r#type == "named").then(|| literal(&argument.name));
            request.args.extend(flag.into_iter().chain([value]));
        }
        for variable in
            package.environment_variables.iter().filter(|variable| check_variable_name(&variable.name).is_ok())
        {
            if request.grants.iter().any(|grant| matches!(grant, Grant::Env { name, .. } if *name == variable.name)) {
                continue;
            }
            match filling.value(variable) {
                Some(value) => request.grants.push(Grant::Env { name: variable.name.clone(), value }),
                None => left_out.push(variable.name.clone()),
            }
        }
        (filling.secrets, left_out)
    }
}

/// A remote server that has not been reached yet.
pub(crate) struct RemoteDraft {
    pub draft: Draft,
    pub url: String,
    pub secrets: Vec<String>,
}

impl Admin {
    /// `name` may end in `@VERSION`.
    pub(super) async fn look_up(&self, name: &str) -> Result<ServerJson> {
        let (name, version) = name.split_once('@').unwrap_or((name, "latest"));
        let base = Settings::read(&self.home)?.registry.mcp;
        let base = base.as_deref().unwrap_or(OFFICIAL_REGISTRY).trim().trim_end_matches('/');
        const KEPT: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');
        let [in_path, version] = [name, version].map(|word| utf8_percent_encode(word, KEPT));
        let url = Url::parse(&format!("{base}/v0.1/servers/{in_path}/versions/{version}")).ok();
        let url =
            url.filter(|url| transfer::may_lead(url, url)).context("`mcp` under [registry] is not an https address")?;
        let asking = async {
            let response = transfer::send(transfer::client(&url)?.get(url.clone()), limits::HTTP_READ_TIME).await?;
            ensure!(
                response.status() != 404,
                "it has no such server or version\nhelp: write it like mcp:io.github.owner/name"
            );
            ensure!(response.status().is_success(), "it answered {}", response.status());
            let server = ServerJson::parse(&transfer::body(response, limits::CONFIG_BYTES, &|_, _| ()).await?)?;
            ensure!(server.name == name, "it answered with another server");
            Ok(server)
        };
        asking.await.with_context(|| format!("cannot find {name} in the MCP registry"))
    }

    /// `mcp:NAME[@VERSION]`, or a file.
    pub(crate) async fn server_json(&self, source: &str) -> Result<ServerJson> {
        match source.strip_prefix("mcp:") {
            Some(name) => self.look_up(name).await,
            None => ServerJson::parse(Document::read(Path::new(source))?.text.as_bytes())
                .with_context(|| format!("cannot use {source}")),
        }
    }

    /// For a server that has no package to run.
    pub(crate) async fn draft_remote(
        &self,
        server: &ServerJson,
        name: &str,
        source: Option<&str>,
        approval: Option<&str>,
    ) -> Result<RemoteDraft> {
        let Some(remote) = server.remotes.iter().flatten().find(|remote| remote.r#type == "streamable-http") else {
            let packages = server.packages.iter().flatten().map(|package| match package.registry_type.as_str() {
                "oci" => "an OCI container image".into(),
                kind => format!("a package of type {kind} for {}", package.transport.r#type),
            });
            let offered: Vec<String> = packages
                .chain(server.remotes.iter().flatten().map(|remote| format!("an address for {}", remote.r#type)))
                .collect();
            bail!(
                "{} comes only as {}\nnote: Toolcell takes an npm or PyPI package for stdio, or a Streamable HTTP address",
                text::one_line(&server.name),
                text::one_line(&text::brief(&offered.join(", "), 300))
            );
        };
        let mut draft = self.draft(name).await?;
        ensure!(
            draft.before.is_none(),
            "there is a capability {name} already\nhelp: remove it, or choose another --name"
        );
        let mut filling = Filling { capability: name, secrets: Vec::new() };
        let url = filling.template(&remote.url, &remote.variables);
        let headers: InlineTable =
            remote.headers.iter().filter_map(|header| Some((&header.name, filling.value(header)?))).collect();
        source.into_iter().for_each(|source| draft.policy.set("source", source));
        approval.into_iter().for_each(|approval| draft.policy.set("approval", approval));
        draft.policy.set_in("upstream", "url", url.as_str().into());
        draft.policy.set_in("upstream", "headers", headers.into());
        draft.policy.set_in("upstream", "optional", true.into());
        Ok(RemoteDraft { draft, url, secrets: filling.secrets })
    }

    /// Reaches it, and lists all that it offers in the draft.
    pub(crate) async fn try_remote(&self, draft: &mut Draft, trial: &Trial) -> Result<ToolList> {
        let server = trial.server(&self.home, &draft.name, &draft.resolve(&draft.policy)?).await?;
        let offer = server.fetch_tool_list(None).await?;
        draft.pin_all(&offer)?;
        Ok(offer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn its_text_never_becomes_one_of_the_users_variables() {
        let variables = [("key", None), ("dollar", Some("$")), ("brace", Some("{HOME}"))];
        let input = |value: Option<&str>| Input { value: value.map(String::from), ..Input::default() };
        let variables = variables.into_iter().map(|(name, value)| (name.into(), input(value))).collect();
        let fill = |text| Filling { capability: "a", secrets: Vec::new() }.template(text, &variables);
        assert_eq!(fill("Bearer {key} {other}"), "Bearer ${TOOL_A__KEY} {other}");
        assert_eq!(["${HOME}", "{dollar}{HOME}", "${brace}"].map(fill), ["$${HOME}"; 3]);
    }
}
