//! An upstream's processes or sessions. Callers share one only if they may see the same things.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Server, Upstream};
use crate::model::{Caller, Code, Failure, limits};

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    tenant: Option<String>,
    account: Option<String>,
    workspace: Option<PathBuf>,
}

#[derive(Default)]
struct Members {
    /// Each with the time of its last call.
    running: HashMap<Key, (Arc<Upstream>, Instant)>,
    /// Those that were stopped to make room, and whose callers have not been told yet, oldest first.
    stopped: VecDeque<Key>,
}

pub(super) struct Pool {
    pub server: Arc<Server>,
    uses_account: bool,
    most: usize,
    idle_time: Duration,
    members: Mutex<Members>,
}

impl Pool {
    pub(super) fn new(server: Arc<Server>) -> Arc<Self> {
        let uses_account = server.grants.files.iter().any(|grant| grant.per_caller.contains("{account}"));
        let most =
            if server.config.launch().is_some() { limits::UPSTREAM_PROCESSES } else { limits::UPSTREAM_SESSIONS };
        Arc::new(Self { server, uses_account, most, idle_time: limits::UPSTREAM_IDLE_TIME, members: Mutex::default() })
    }

    fn key(&self, caller: &Caller) -> Key {
        let workspace = caller.workspace.as_ref().filter(|_| self.server.grants.workspace.is_some());
        Key {
            tenant: caller.tenant.clone().filter(|tenant| !tenant.is_empty()),
            account: caller.account.clone().filter(|_| self.uses_account),
            workspace: workspace.map(|workspace| workspace.folder.clone()),
        }
    }

    /// The caller's, if that has been started.
    pub(super) fn find(&self, caller: &Caller) -> Option<Arc<Upstream>> {
        self.members.lock().running.get(&self.key(caller)).map(|(upstream, _)| upstream.clone())
    }

    /// Those of callers without a tenant. One tenant's server must not speak for the others.
    pub(super) fn common(&self) -> Option<Arc<Upstream>> {
        let members = self.members.lock();
        let common = members.running.iter().filter(|(key, _)| key.tenant.is_none() && key.account.is_none());
        common.min_by_key(|(key, _)| &key.workspace).map(|(_, (upstream, _))| upstream.clone())
    }

    pub(super) fn get_or_start(&self, caller: &Caller) -> Result<Arc<Upstream>, Failure> {
        let key = self.key(caller);
        let mut members = self.members.lock();
        if let Some((upstream, last_call)) = members.running.get_mut(&key) {
            *last_call = Instant::now();
            return Ok(upstream.clone());
        }
        if let Some(at) = members.stopped.iter().position(|stopped| *stopped == key) {
            members.stopped.remove(at);
            let why = "the tool's server was stopped while it was idle, and has lost whatever it kept only in memory";
            return Err(
                Failure::new(Code::Unavailable, why).advice("This call was not sent; the next one starts it anew.")
            );
        }
        if members.running.len() >= self.most {
            members.make_room(self.most, self.idle_time)?;
        }
        let shared = Caller {
            tenant: key.tenant.clone(),
            account: key.account.clone(),
            workspace: caller.workspace.clone(),
            ..Caller::default()
        };
        let upstream = Arc::new(Upstream::start(self.server.target(shared)));
        members.running.insert(key, (upstream.clone(), Instant::now()));
        Ok(upstream)
    }

    pub(super) async fn close(&self) {
        let all: Vec<_> = self.members.lock().running.values().map(|(upstream, _)| upstream.clone()).collect();
        futures::future::join_all(all.iter().map(|upstream| upstream.close())).await;
    }
}

impl Members {
    /// This is the only reason for which a server is ever stopped while its policy stands.
    fn make_room(&mut self, most: usize, idle_time: Duration) -> Result<(), Failure> {
        let idle = self
            .running
            .iter()
            .filter(|(_, (upstream, last_call))| upstream.is_idle() && last_call.elapsed() >= idle_time);
        let longest = idle.min_by_key(|(_, (_, last_call))| *last_call).map(|(key, _)| key.clone());
        let Some(key) = longest else {
            let why = format!("the tool's server runs for {most} tenants, accounts or workspaces already");
            return Err(Failure::new(Code::Unavailable, why).advice("Call again later."));
        };
        self.running.remove(&key);
        self.stopped.push_back(key);
        self.stopped.drain(..self.stopped.len().saturating_sub(100 * most));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Document, Home, Policy, PolicyContext, ProviderConfig};
    use crate::confine::Confiner;

    #[tokio::test]
    async fn an_idle_server_makes_room_at_the_limit_and_its_next_caller_is_told() {
        let scratch = tempfile::tempdir().unwrap();
        let home = Home { root: scratch.path().into(), cache: scratch.path().into(), uses_environment: false };
        let text = "[upstream]\ncommand = 'cat'\nconfined = false".into();
        let document = Document { path: scratch.path().join("policy.toml"), text };
        let policy = Policy::resolve(document, &PolicyContext::of(&home).unwrap()).unwrap();
        let ProviderConfig::Upstream(config) = &policy.provider else { panic!() };
        let server = Server::new(&home, "up", &policy, config, &Confiner::new(&home, None), None).await.unwrap();
        let mut pool = Pool { most: 1, ..Arc::into_inner(Pool::new(server)).unwrap() };
        let [one, two] = ["one", "two"].map(|tenant| Caller::local().with_tenant(tenant));
        let refusal =
            |pool: &Pool, caller| pool.get_or_start(caller).err().map(|failure| failure.message).unwrap_or_default();

        let first = pool.get_or_start(&one).unwrap();
        assert!(refusal(&pool, &two).contains("already"), "it has only just been used");
        pool.idle_time = Duration::ZERO;
        let call = first.begin_call(&one);
        assert!(refusal(&pool, &two).contains("already"), "it is in a call");
        drop(call);
        assert_eq!(refusal(&pool, &two), "");
        assert!(refusal(&pool, &one).contains("has lost whatever it kept only in memory"));
        assert_eq!(refusal(&pool, &one), "");
    }
}
