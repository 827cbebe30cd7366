//! `[upstream]`: how to reach another MCP server, and which of its tools were reviewed.

use std::path::{Path, PathBuf};

use http::HeaderMap;
use toml::Spanned;
use url::Url;

use super::home::{expand_tilde, resolve};
use super::network_grant::{is_credential, resolve_headers};
use super::policy::{Expander, digest};
use super::policy_file::{WrittenLimits, WrittenUpstream};
use super::{Diagnostic, Document, FolderGrant, Package, PackageSpec, WORKSPACE};
use crate::model::limits;
use crate::model::{Secrets, text};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Executable {
    Command(PathBuf),
    Package(Package),
}

/// `args`, `env` and `cwd` may still hold `{workspace}` and `{home}`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Launch {
    pub executable: Executable,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub cwd: Option<String>,
    /// The policy's, where relative paths start.
    pub folder: PathBuf,
    /// Further folders that the program is made of.
    pub code: Vec<PathBuf>,
    pub confined: bool,
    pub memory: u64,
    pub trace_files: bool,
}

impl Launch {
    pub(crate) fn mentions(&self, placeholder: &str) -> bool {
        self.args
            .iter()
            .chain(self.env.iter().map(|(_, value)| value))
            .chain(&self.cwd)
            .any(|text| text.contains(placeholder))
    }
}

fn package(table: &WrittenUpstream, written: &Spanned<String>, document: &Document) -> Result<Package, Diagnostic> {
    Ok(Package {
        spec: PackageSpec::parse(written.get_ref()).map_err(|error| document.at(written.span(), error))?,
        bin: table.bin.as_ref().map(|bin| bin.get_ref().clone()),
        lock_sha256: table.lock_sha256.as_ref().map(|pin| digest(document, pin)).transpose()?,
    })
}

fn code_folder(written: &Spanned<String>, values: &mut Expander<'_>) -> Result<PathBuf, Diagnostic> {
    let path = values.document.folder().join(expand_tilde(Path::new(&values.expand(written)?.0)));
    let missing = || Diagnostic::new("there is no such folder").help("correct the path, or remove it");
    let checked = values.protected()?.check(&path).and_then(|real| real.exists().then_some(path).ok_or_else(missing));
    checked.map_err(|error| values.document.at(written.span(), error))
}

#[derive(PartialEq)]
pub(crate) enum Transport {
    Child(Launch),
    Web { url: Url, headers: HeaderMap },
}

#[derive(PartialEq)]
pub(crate) struct UpstreamConfig {
    pub transport: Transport,
    pub optional: bool,
    /// Whether its questions are passed to the client that calls it.
    pub elicitation: bool,
    /// Kept out of logs and errors: the credentials, and every variable's value.
    pub secrets: Secrets,
    /// Kept out of results too: whatever has a name like a credential's. A path from a variable
    /// has to pass, or a file server's answers would be useless.
    pub credentials: Secrets,
}

impl std::fmt::Debug for UpstreamConfig {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("UpstreamConfig").field("optional", &self.optional).finish_non_exhaustive()
    }
}

/// What the operator reviewed of one tool.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Pin {
    /// The server's name for it.
    pub remote: String,
    pub schema_sha256: Option<String>,
    pub output_schema_sha256: Option<String>,
}

impl Pin {
    /// The `output_schema_sha256` of a tool that was reviewed without an output schema.
    pub(crate) const NO_SCHEMA: &str = "none";
}

/// Whether a value under a credential's name is only a switch, or a path to one.
fn is_setting(value: &str) -> bool {
    const SWITCHES: [&str; 14] = [
        "true", "false", "enabled", "disabled", "none", "null", "auto", "default", "basic", "bearer", "oauth",
        "oauth2", "token", "apikey",
    ];
    let is_in_a_folder = || {
        let path = expand_tilde(Path::new(value));
        path.is_absolute() && path.components().count() > 2 && path.parent().is_some_and(Path::is_dir)
    };
    SWITCHES.iter().any(|switch| value.eq_ignore_ascii_case(switch)) || is_in_a_folder()
}

/// The password of a URL, and the values in its query that have a credential's name.
fn url_credentials(text: &str) -> Vec<String> {
    let after_flag = || Url::parse(text.split_once('=')?.1).ok();
    let Some(url) = Url::parse(text).ok().or_else(after_flag) else { return Vec::new() };
    let in_query = url.query_pairs().filter(|(name, _)| is_credential(name)).map(|(_, value)| value.into_owned());
    in_query.chain(url.password().map(String::from)).collect()
}

impl UpstreamConfig {
    /// A server's words without secrets or hidden characters, and short.
    pub(crate) fn safe_to_show(&self, words: &str) -> String {
        text::visible(&text::brief(&self.secrets.redact(words), limits::KIB)).into_owned()
    }

    pub(crate) fn launch(&self) -> Option<&Launch> {
        if let Transport::Child(launch) = &self.transport { Some(launch) } else { None }
    }

    pub(super) fn uses_workspace(&self) -> bool {
        self.launch().is_some_and(|launch| launch.mentions(WORKSPACE))
    }

    pub(super) fn resolve(
        written: &Spanned<WrittenUpstream>,
        bounds: &WrittenLimits,
        folders: &[FolderGrant],
        values: &mut Expander<'_>,
    ) -> Result<Self, Diagnostic> {
        let document = values.document;
        let table = written.get_ref();
        let wrong = |message: &str, help: &str| document.at(written.span(), Diagnostic::new(message).help(help));
        let (headers, mut credentials) = resolve_headers(&table.headers, values)?;
        let code = table.code.iter().map(|folder| code_folder(folder, values)).collect::<Result<Vec<_>, _>>()?;
        let mut secrets = Secrets::default();
        let mut expand = |name: &str, value: &Spanned<String>| {
            let (text, found) = values.expand(value)?;
            found.iter().for_each(|secret| secrets.add(secret));
            url_credentials(&text).iter().for_each(|secret| credentials.add(secret));
            if is_setting(&text) || text.starts_with("{home}") {
                return Ok(text);
            }
            if is_credential(name) {
                credentials.add(&text);
            } else if value
                .get_ref()
                .split("${")
                .skip(1)
                .any(|rest| is_credential(rest.split(['}', ':']).next().unwrap_or_default()))
            {
                found.iter().for_each(|secret| credentials.add(secret));
            }
            Ok::<_, Diagnostic>(text)
        };
        // A confined process has a home of its own, so it could not find a granted folder in the user's.
        let in_user_home = |text: String| {
            let real = text.starts_with("~/").then(|| resolve(&expand_tilde(Path::new(&text))));
            let is_granted = |real: &PathBuf| {
                folders
                    .iter()
                    .any(|folder| !folder.is_in_workspace() && folder.guest.is_none() && real.starts_with(&folder.base))
            };
            real.filter(is_granted).and_then(|real| dunce::simplified(&real).to_str().map(String::from)).unwrap_or(text)
        };
        let for_child =
            !table.args.is_empty() || !table.env.is_empty() || table.cwd.is_some() || table.confined.is_some();
        let executable = match (&table.command, &table.package) {
            (Some(_), Some(_)) => {
                return Err(wrong("an upstream has a `command` or a `package`", "remove one of them"));
            }
            (_, None) if table.bin.is_some() || table.lock_sha256.is_some() => {
                return Err(wrong("`bin` and `lock_sha256` belong to a `package`", "remove them"));
            }
            (Some(command), None) => {
                let command = expand("", command)?;
                let is_path = command.contains(std::path::is_separator);
                Some(Executable::Command(if is_path {
                    document.folder().join(expand_tilde(Path::new(&command)))
                } else {
                    command.into()
                }))
            }
            (None, written) => {
                written.as_ref().map(|written| package(table, written, document)).transpose()?.map(Executable::Package)
            }
        };
        let transport = match (executable, &table.url) {
            (Some(executable), None) if table.headers.is_empty() => Transport::Child(Launch {
                executable,
                args: table
                    .args
                    .iter()
                    .map(|argument| expand("", argument).map(in_user_home))
                    .collect::<Result<_, _>>()?,
                env: table
                    .env
                    .iter()
                    .map(|(name, value)| Ok((name.clone(), in_user_home(expand(name, value)?))))
                    .collect::<Result<_, _>>()?,
                cwd: table.cwd.as_ref().map(|cwd| expand("", cwd)).transpose()?,
                folder: document.folder().into(),
                code,
                confined: table.confined.unwrap_or(true),
                memory: bounds.memory.map_or(limits::CONFINED_MEMORY, |size| size.0),
                trace_files: table.trace_files,
            }),
            (None, Some(url)) if !for_child => {
                let url =
                    Url::parse(expand("", url)?.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
                Transport::Web {
                    url: url.ok_or_else(|| {
                        wrong("`url` is not a web address", "write it like \"https://example.com/mcp\"")
                    })?,
                    headers,
                }
            }
            _ => {
                return Err(wrong(
                    "an upstream is either a process or a URL",
                    "give `command` or `package` with `args`, `env` and `cwd`, or `url` with `headers`",
                ));
            }
        };
        credentials.iter().for_each(|secret| secrets.add(secret));
        Ok(Self { transport, optional: table.optional, elicitation: table.elicitation, secrets, credentials })
    }
}
