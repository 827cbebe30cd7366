//! Asking a stdio client for its roots, when a call first depends on them.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use url::Url;

use crate::catalog::Roots;
use crate::config::resolve;
use crate::model::{Code, Failure, Workspace, id, limits};

pub(super) struct ClientRoots {
    /// Where the client started Toolcell.
    start: PathBuf,
    send: Box<dyn Fn(String) + Send + Sync>,
    are_offered: AtomicBool,
    changes: AtomicU64,
    /// With the count of changes when they were asked for. One call asks at a time.
    known: tokio::sync::Mutex<Option<(u64, Vec<PathBuf>)>>,
    /// The request that is unanswered, by its id.
    asked: Mutex<Option<(String, oneshot::Sender<Value>)>>,
}

impl ClientRoots {
    pub(super) fn new(start: Option<&Path>, send: impl Fn(String) + Send + Sync + 'static) -> Self {
        Self {
            start: start.unwrap_or(Path::new("/")).into(),
            send: Box::new(send),
            are_offered: false.into(),
            changes: 0.into(),
            known: None.into(),
            asked: None.into(),
        }
    }

    /// Takes note of a message from the client. Returns whether it was the answer that is awaited here.
    pub(super) fn overhear(&self, message: &Value) -> bool {
        match message["method"].as_str() {
            Some("initialize") => {
                self.are_offered.store(message["params"]["capabilities"]["roots"].is_object(), SeqCst)
            }
            Some("notifications/roots/list_changed") => _ = self.changes.fetch_add(1, SeqCst),
            Some(_) => {}
            None => {
                let asked = self.asked.lock().take_if(|(id, _)| message["id"] == *id);
                return asked.map(|(_, answer)| answer.send(message["result"]["roots"].clone())).is_some();
            }
        }
        false
    }

    /// A client that answers with an error has none.
    async fn ask(&self) -> Result<Vec<PathBuf>, Failure> {
        let id = format!("roots-{}", id::unique());
        let (answer, answered) = oneshot::channel();
        let request = json!({"jsonrpc": "2.0", "id": id, "method": "roots/list"});
        *self.asked.lock() = Some((id, answer));
        (self.send)(request.to_string());
        let Ok(Ok(roots)) = tokio::time::timeout(limits::ROOTS_TIME, answered).await else {
            return Err(Failure::new(
                Code::Unavailable,
                "the client did not name its roots, so the call was not run. Call again.",
            ));
        };
        let folder =
            |root: &Value| Url::parse(root["uri"].as_str()?).ok()?.to_file_path().ok().map(|path| resolve(&path));
        Ok(roots
            .as_array()
            .into_iter()
            .flatten()
            .take(limits::ROOTS)
            .filter_map(folder)
            .filter(|path| path.to_str().is_some())
            .collect())
    }
}

#[async_trait::async_trait]
impl Roots for ClientRoots {
    async fn workspace(&self) -> Result<Workspace, Failure> {
        let mut known = self.known.lock().await;
        let changes = self.changes.load(SeqCst);
        if self.are_offered.load(SeqCst) && known.as_ref().is_none_or(|(at, _)| *at != changes) {
            *known = Some((changes, self.ask().await?));
        }
        let roots = known.as_ref().map(|(_, roots)| roots.clone()).unwrap_or_default();
        Ok(Workspace { folder: roots.first().unwrap_or(&self.start).clone(), roots })
    }
}
