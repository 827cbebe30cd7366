//! Keeping an upstream connected, and knowing what it offers now.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Notify, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::target::Target;
use super::{LinkError, Session, ToolList};
use crate::model::{Caller, limits};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A call ends a pause early, but not before this much of it has passed.
const PAUSE_FOR_CALLS: Duration = Duration::from_secs(1);
/// The tools are listed this often even if the server announces no change.
const RELIST: Duration = Duration::from_secs(60);
/// The least time between two listings, however often the server announces a change.
const RELIST_GAP: Duration = Duration::from_millis(100);
/// The least time between two records of what a server does outside calls.
const ACTIVITY_GAP: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
struct State {
    /// The session, and its count of changes when the tools were listed.
    session: Option<(Arc<Session>, u64)>,
    /// What was offered last. It outlasts a lost connection.
    offer: Option<Arc<ToolList>>,
    /// Why there is no session.
    problem: Option<String>,
    /// Counts the attempts to connect that have failed.
    failures: u64,
}

/// One process or session of an upstream. Dropping it ends its session and its processes.
pub(super) struct Upstream {
    pub target: Arc<Target>,
    /// Each call in flight holds a receiver.
    calls: watch::Sender<()>,
    state: watch::Receiver<State>,
    wanted: Arc<Notify>,
    stop: CancellationToken,
    _on_drop: DropGuard,
}

impl Upstream {
    pub(crate) fn start(target: Arc<Target>) -> Self {
        let calls = watch::Sender::new(());
        let (report, state) = watch::channel(State::default());
        let wanted = Arc::<Notify>::default();
        let stop = CancellationToken::new();
        tokio::spawn(
            Supervisor {
                target: target.clone(),
                calls: calls.clone(),
                report,
                wanted: wanted.clone(),
                stop: stop.clone(),
            }
            .run(),
        );
        Self { target, calls, state, wanted, _on_drop: stop.clone().drop_guard(), stop }
    }

    /// Counts as a call in flight until it is dropped.
    pub(super) fn begin_call(&self, caller: &Caller) -> impl Send + use<> {
        if self.is_idle() {
            self.target.report_activity();
        }
        let roots = caller.workspace.as_ref().map(|_| self.target.server.roots_for(caller));
        if roots.is_some_and(|roots| std::mem::replace(&mut *self.target.roots.lock(), roots.clone()) != roots)
            && let Some((session, _)) = &self.state.borrow().session
        {
            session.tell(serde_json::json!({"jsonrpc": "2.0", "method": "notifications/roots/list_changed"}));
        }
        self.calls.subscribe()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.calls.is_closed()
    }

    pub(super) fn is_starting(&self) -> bool {
        let state = self.state.borrow();
        state.offer.is_none() && state.problem.is_none()
    }

    /// Waits for the first attempt to connect to end.
    pub(crate) async fn first_attempt(&self) {
        let _ = self.state.clone().wait_for(|state| state.offer.is_some() || state.problem.is_some()).await;
    }

    /// What was offered last. It stays the same `Arc` until the offer changes.
    pub(crate) fn offer(&self) -> Option<Arc<ToolList>> {
        self.state.borrow().offer.clone()
    }

    /// Why it cannot be called just now, for the operator.
    pub(crate) fn problem(&self) -> Option<String> {
        let state = self.state.borrow();
        state.session.is_none().then(|| state.problem.clone().unwrap_or_else(|| "it is still starting".into()))
    }

    /// A session whose tools have been listed since any sign of a change, and what it offers.
    pub(super) async fn ready(&self) -> Option<(Arc<Session>, Arc<ToolList>)> {
        let mut states = self.state.clone();
        let failures = states.borrow().failures;
        loop {
            let state = states.borrow_and_update().clone();
            match state.session.zip(state.offer) {
                Some(((session, listed), offer)) if !session.has_ended() && *session.changes.borrow() == listed => {
                    return Some((session, offer));
                }
                None if state.failures > failures => return None,
                _ => self.wanted.notify_one(),
            }
            states.changed().await.ok()?;
        }
    }

    /// Returns once its processes have ended.
    pub(crate) async fn close(&self) {
        self.stop.cancel();
        let mut states = self.state.clone();
        while states.changed().await.is_ok() {}
    }
}

struct Supervisor {
    target: Arc<Target>,
    calls: watch::Sender<()>,
    report: watch::Sender<State>,
    wanted: Arc<Notify>,
    stop: CancellationToken,
}

impl Supervisor {
    async fn run(self) {
        let reporting = async {
            loop {
                self.target.grants.noted.notified().await;
                tokio::time::sleep(ACTIVITY_GAP).await;
                // What happens during a call goes into that call's record.
                self.calls.closed().await;
                self.target.report_activity();
            }
        };
        tokio::select! { _ = self.stay_connected() => {}, () = reporting => {} }
        self.target.report_activity();
    }

    async fn stay_connected(&self) -> Option<()> {
        let server = &self.target.server;
        let mut pause = FIRST_PAUSE;
        loop {
            match self.stop.run_until_cancelled(Session::open(&self.target)).await? {
                Ok((session, offer)) => {
                    let session = Arc::new(session);
                    let since = Instant::now();
                    let fault = self.stop.run_until_cancelled(self.keep(&session, offer)).await;
                    if let Some(fault) = &fault {
                        let why = server.config.safe_to_show(&session.explain(fault));
                        tracing::warn!("{}: connecting again, because {why}", server.name);
                        self.report.send_modify(|state| (state.session, state.problem) = (None, Some(why)));
                    }
                    session.close().await;
                    fault?;
                    if since.elapsed() > LONGEST_PAUSE {
                        pause = FIRST_PAUSE;
                    }
                }
                Err(why) => {
                    self.target.report_activity();
                    self.report.send_modify(|state| (state.problem, state.failures) = (Some(why), state.failures + 1))
                }
            }
            let waiting = async {
                tokio::time::sleep(pause.min(PAUSE_FOR_CALLS)).await;
                let _ = tokio::time::timeout(pause.saturating_sub(PAUSE_FOR_CALLS), self.wanted.notified()).await;
            };
            self.stop.run_until_cancelled(waiting).await?;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Lists the tools again after each sign of a change, until the session fails.
    async fn keep(&self, session: &Arc<Session>, first: ToolList) -> LinkError {
        let relisting = async {
            let mut changes = session.changes.subscribe();
            let mut offer = first;
            let mut listed = 0;
            loop {
                self.report.send_modify(|state| {
                    if state.offer.as_deref() != Some(&offer) {
                        state.offer = Some(Arc::new(offer));
                    }
                    state.session = Some((session.clone(), listed));
                    state.problem = None;
                });
                tokio::time::sleep(RELIST_GAP).await;
                let _ = tokio::time::timeout(RELIST, changes.wait_for(|count| *count != listed)).await;
                offer = loop {
                    listed = *changes.borrow();
                    match relist(session).await {
                        Ok(offer) => break offer,
                        // A server that is busy still has the session.
                        Err(LinkError::Limited(seconds)) => {
                            tokio::time::sleep(Duration::from_secs(seconds.unwrap_or(1).max(1)).min(RELIST)).await
                        }
                        Err(fault) => return fault,
                    }
                };
            }
        };
        tokio::select! { fault = session.listen() => fault, fault = relisting => fault }
    }
}

/// Lists the tools again. A failure ends the session, so it waits for the calls in flight: a server
/// that does one thing at a time is silent just because it is in the middle of one.
async fn relist(session: &Session) -> Result<ToolList, LinkError> {
    let silent = async {
        tokio::time::sleep(limits::UPSTREAM_START_TIME).await;
        session.suspect_change();
        session.idle().await;
        tokio::time::sleep(limits::CONNECT_TIME).await;
        Err(LinkError::Lost("it has stopped answering".into()))
    };
    let listed = tokio::select! { listed = session.list() => listed, silence = silent => silence };
    if listed
        .as_ref()
        .is_err_and(|fault| !matches!(fault, LinkError::Unreached(_) | LinkError::SessionOver | LinkError::Limited(_)))
    {
        session.suspect_change();
        session.idle().await;
    }
    listed
}
