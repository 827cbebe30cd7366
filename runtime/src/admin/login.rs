//! Signing in to a remote upstream, and out.

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use axum::extract::RawQuery;
use http::StatusCode;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use url::Url;

use super::{Admin, policy};
use crate::config::{Policy, PolicyContext, ProviderConfig};
use crate::model::limits;
use crate::provider::upstream::{Login, LoginOptions};
use crate::store::audit::{Change, Record};

fn state_in(url: &Url) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == "state").map(|(_, state)| state.into_owned())
}

/// Waits for the browser to come back from the issuer. Any other request is turned away.
async fn await_browser(listener: TcpListener, callback: Url, state: Option<String>) -> Result<Url> {
    let (sender, mut answers) = mpsc::channel(1);
    let take = async move |RawQuery(query): RawQuery| {
        let mut answer = callback.clone();
        answer.set_query(query.as_deref());
        match state_in(&answer) == state && sender.try_send(answer).is_ok() {
            true => (
                StatusCode::OK,
                [(http::header::CONNECTION, "close")],
                "Toolcell has the answer. You can close this page.",
            ),
            false => (
                StatusCode::BAD_REQUEST,
                [(http::header::CONNECTION, "close")],
                "This is not the sign-in that Toolcell waits for.",
            ),
        }
    };
    // It goes on until the command ends, so that the browser gets its page.
    tokio::spawn(axum::serve(listener, axum::Router::new().route("/callback", axum::routing::get(take))).into_future());
    tokio::time::timeout(limits::LOGIN_TIME, answers.recv()).await.ok().flatten().context("nobody signed in in time")
}

impl Admin {
    fn login_of(&self, name: &str) -> Result<Arc<Login>> {
        let policy = Policy::resolve(policy::read_accepted(&self.home, name)?, &PolicyContext::of(&self.home)?)?;
        let login = if let ProviderConfig::Upstream(config) = &policy.provider {
            Login::of(&self.home, name, config)
        } else {
            None
        };
        self.home.prepare_state()?;
        login.with_context(|| {
            format!("{name} takes no sign-in: that is for an upstream with a `url`, and no Authorization header")
        })
    }

    async fn note_login(&self, change: Change, name: &str) -> Result<()> {
        self.note(Record { reason: Some(name.into()), ..Record::change(change) })?;
        self.commit_records().await;
        Ok(())
    }

    /// `show` is given the address at which the person signs in. With the port 0, a free one is taken.
    pub(crate) async fn log_in(
        &self,
        name: &str,
        options: LoginOptions,
        port: u16,
        show: impl FnOnce(&Url) -> Result<()>,
    ) -> Result<()> {
        let login = self.login_of(name)?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .await
            .with_context(|| format!("cannot listen on port {port}"))?;
        let callback = Url::parse(&format!("http://{}/callback", listener.local_addr()?))?;
        let beginning = tokio::time::timeout(2 * limits::HTTP_READ_TIME, login.begin(callback.as_str(), options));
        let pending = beginning.await.context("its issuer does not answer")??;
        show(&pending.url)?;
        let answer = await_browser(listener, callback, state_in(&pending.url)).await?;
        tokio::time::timeout(2 * limits::HTTP_READ_TIME, login.finish(pending, &answer))
            .await
            .context("its issuer does not answer")??;
        self.note_login(Change::UpstreamSignedIn, name).await
    }

    /// Returns whether there was a sign-in.
    pub(crate) async fn log_out(&self, name: &str) -> Result<bool> {
        let existed = self.login_of(name)?.forget().await?;
        if existed {
            self.note_login(Change::UpstreamSignedOut, name).await?;
        }
        Ok(existed)
    }
}
