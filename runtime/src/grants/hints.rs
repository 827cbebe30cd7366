//! What to tell the operator when a guest is denied something. A guest chooses the target, so only
//! plain characters of it are ever put into a line that someone may paste.

use http::Method;
use url::Url;

use crate::config::{FolderGrant, WORKSPACE};

pub(super) const QUERY: &str = "the tool is a query, which never writes; its author must make it an action";

pub(super) const RUN_BY_OTHERS: &str =
    "another program would run this unconfined; to allow it, name it in `writable` of the folder's [[files]]";

fn plain<'a>(text: &'a str, otherwise: &'a str) -> &'a str {
    let is_plain =
        text.len() < 200 && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._:/-".contains(&byte));
    if is_plain && !text.starts_with('-') { text } else { otherwise }
}

fn suggest(capability: &str, flags: &str, lines: &str) -> String {
    format!("to allow it, run `toolcell grant {capability} {flags}`, or add to the policy: {lines}")
}

pub(super) fn folder(capability: &str, path: &str, write: bool) -> String {
    let first = path.split('/').find(|part| !part.is_empty() && !part.starts_with('.')).unwrap_or("data");
    // A file directly under the root needs the root.
    let first = if first.contains('.') && path.matches('/').count() == 1 { "" } else { plain(first, "data") };
    let (flag, key) = if write { ("write", ", write = true") } else { ("read", "") };
    suggest(
        capability,
        &format!("--{flag} FOLDER --at /{first}"),
        &format!("[[files]] host = \"FOLDER\", guest = \"/{first}\"{key}"),
    )
}

pub(super) fn read_only(capability: &str, grant: &FolderGrant) -> String {
    let Some(guest) = &grant.guest else { return host_folder(capability, &grant.shown(None), true) };
    suggest(
        capability,
        &format!("--write FOLDER --at {}", plain(guest, "PATH")),
        &format!("write = true, in the [[files]] with guest = {guest:?}"),
    )
}

/// A folder that keeps its path.
pub(super) fn host_folder(capability: &str, folder: &str, write: bool) -> String {
    let folder = if folder == WORKSPACE { folder } else { plain(folder, "FOLDER") };
    let (flag, key) = if write { ("write", ", write = true") } else { ("read", "") };
    suggest(capability, &format!("--{flag} {folder}"), &format!("[[files]] host = \"{folder}\"{key}"))
}

pub(super) fn name(capability: &str, name: &str) -> String {
    let name = plain(name, "HOST");
    format!(
        "to allow it, run `toolcell grant {capability} --url https://{name}/`, or for a database `--socket {name}:PORT`"
    )
}

pub(super) fn connection(capability: &str, host: &str, port: u16) -> String {
    let host = plain(host, "HOST");
    match port {
        80 => format!("to allow it, run `toolcell grant {capability} --url http://{host}/`"),
        443 => format!("to allow it, run `toolcell grant {capability} --url https://{host}/`"),
        _ => format!(
            "to allow it, run `toolcell grant {capability} --socket {host}:{port}`, or for HTTP `--url http://{host}:{port}/`"
        ),
    }
}

pub(super) fn url(capability: &str, url: &Url, method: &Method) -> String {
    let origin = url.origin().ascii_serialization();
    let origin = plain(&origin, "URL");
    let name = plain(method.as_str(), "METHOD");
    let (flag, key) = match *method {
        Method::GET | Method::HEAD => Default::default(),
        _ => (format!(" --method {name}"), format!(", methods = [\"{name}\"]")),
    };
    suggest(capability, &format!("--url {origin}/{flag}"), &format!("[[network]] url = \"{origin}/\"{key}"))
}

/// A switch (`private` or `queries`) on a grant that exists.
pub(super) fn on_grant(capability: &str, switch: &str, written_url: &str) -> String {
    suggest(
        capability,
        &format!("--url '{written_url}' --{switch}"),
        &format!("{switch} = true, in the [[network]] with url = {written_url:?}"),
    )
}

pub(super) fn keyvalue(capability: &str) -> String {
    suggest(capability, "--keyvalue", "[keyvalue]")
}
