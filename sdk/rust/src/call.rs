//! The call that is running.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;
use wasip2::filesystem::preopens;
use wasip2::filesystem::types::DescriptorFlags;

use crate::__private::bindings::toolcell::capability::host;

/// Who is calling, and under what terms.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Caller {
    /// `None` for an anonymous caller.
    pub account: Option<String>,
    /// The organisation whose data the caller works on.
    pub tenant: Option<String>,
    /// What the caller's token allows.
    pub scopes: Vec<String>,
    /// The caller's id for this request, which makes a good idempotency key for an outside API.
    pub request_id: Option<String>,
    /// The time until the call is stopped.
    pub remaining: Option<Duration>,
}

/// Who is calling.
pub fn caller() -> Caller {
    let host::Call { account, tenant, scopes, extras } = host::context();
    let extras: Value = extras.and_then(|extras| serde_json::from_str(&extras).ok()).unwrap_or_default();
    let request_id = extras["request_id"].as_str().map(String::from);
    Caller {
        account,
        tenant,
        scopes,
        request_id,
        remaining: extras["remaining_ms"].as_u64().map(Duration::from_millis),
    }
}

/// Reports progress. Call it as often as you like: the host thins the reports out.
pub fn progress(done: f64, total: Option<f64>, message: Option<&str>) {
    host::progress(done, total, message);
}

/// A granted folder.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Folder {
    /// Where `std::fs` finds it.
    pub path: PathBuf,
    /// Whether this call may write there.
    pub writable: bool,
}

/// The folders that the policy grants, in its order.
pub fn folders() -> Vec<Folder> {
    let folders = preopens::get_directories().into_iter().filter_map(|(folder, path)| {
        let flags = folder.get_flags().ok().filter(|flags| flags.contains(DescriptorFlags::READ))?;
        Some(Folder { path: path.into(), writable: flags.contains(DescriptorFlags::MUTATE_DIRECTORY) })
    });
    folders.collect()
}
