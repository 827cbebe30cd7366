//! Signing in to a remote server with OAuth. The tokens lie in one private file, which every process of the home shares.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use http::{StatusCode, header};
use parking_lot::Mutex;
use rmcp::transport::auth::{
    AuthError, AuthorizationCallback, AuthorizationManager, AuthorizationMetadata, CredentialStore as _,
    InMemoryCredentialStore, OAuthClientConfig, StoredCredentials,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::LinkError;
use crate::config::{Home, Transport, UpstreamConfig, is_loopback};
use crate::model::{Secrets, id, json, limits};
use crate::platform;

/// A token is renewed this long before it expires, or after half its life if that is later.
const EARLY_SECONDS: u64 = 30;

#[derive(Serialize, Deserialize)]
struct Stored {
    /// The digest of the server's URL. A policy that names another server gets no token.
    url_sha256: String,
    /// As it was at the sign-in, so that the server cannot send a refresh token elsewhere.
    issuer: AuthorizationMetadata,
    client_secret: Option<String>,
    credentials: StoredCredentials,
}

impl Stored {
    fn access_token(&self) -> String {
        json!(self.credentials.token_response)["access_token"].as_str().unwrap_or_default().into()
    }

    fn is_fresh(&self) -> bool {
        let life = json!(self.credentials.token_response)["expires_in"].as_u64();
        let renew_at = |(life, since): (u64, u64)| since.saturating_add(life - EARLY_SECONDS.min(life / 2));
        life.zip(self.credentials.token_received_at).map(renew_at).is_none_or(|at| id::now_ms() / 1_000 < at)
    }
}

#[derive(Default)]
pub(crate) struct LoginOptions {
    /// For an issuer that registers no clients by itself.
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub scopes: Vec<String>,
}

/// A sign-in that waits for the person.
pub(crate) struct PendingLogin {
    /// Where they sign in.
    pub url: Url,
    manager: AuthorizationManager,
    kept: InMemoryCredentialStore,
    issuer: AuthorizationMetadata,
    client_secret: Option<String>,
}

pub(crate) struct Login {
    name: String,
    url: Url,
    file: PathBuf,
    /// The last tokens that were sent, and what finds them.
    sent: Mutex<(Vec<String>, Secrets)>,
    is_wanted: AtomicBool,
}

fn is_safe(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && url.host_str().is_some_and(is_loopback))
}

impl Login {
    /// `None` for a process, and for a server whose policy gives it a credential.
    pub(crate) fn of(home: &Home, name: &str, config: &UpstreamConfig) -> Option<Arc<Self>> {
        let Transport::Web { url, headers } = &config.transport else { return None };
        let login = Self {
            name: name.into(),
            url: url.clone(),
            file: home.login(name),
            sent: Mutex::default(),
            is_wanted: false.into(),
        };
        (!headers.contains_key(header::AUTHORIZATION)).then(|| login.into())
    }

    /// Whether the server has refused the last request for want of a sign-in.
    pub(crate) fn is_wanted(&self) -> bool {
        self.is_wanted.load(Relaxed)
    }

    pub(super) fn advice(&self) -> String {
        format!("the server wants a sign-in, so the user must run `toolcell upstream login {}`", self.name)
    }

    fn refusal(&self) -> LinkError {
        self.is_wanted.store(true, Relaxed);
        LinkError::Unauthenticated(self.advice())
    }

    fn read(&self) -> Option<Stored> {
        let stored: Stored = serde_json::from_slice(&fs::read(&self.file).ok()?).ok()?;
        (stored.url_sha256 == id::sha256(self.url.as_str())).then_some(stored)
    }

    /// Keeps every other process from changing the file.
    async fn lock(&self) -> Result<File> {
        platform::create_folder_durably(self.file.parent().unwrap_or(&self.file))?;
        let lock = platform::lock_file(&self.file.with_extension("lock"))?;
        let locking = async {
            while lock.try_lock().is_err() {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(2 * limits::HTTP_READ_TIME, locking)
            .await
            .context("another process is renewing the sign-in")?;
        Ok(lock)
    }

    async fn manager(&self) -> Result<(AuthorizationManager, InMemoryCredentialStore), AuthError> {
        platform::choose_tls_provider();
        // A company's issuer is often on its own network. Loopback and link-local addresses stay refused.
        let mut manager = AuthorizationManager::new_allowing_private_addresses(self.url.clone()).await?;
        let kept = InMemoryCredentialStore::new();
        manager.set_credential_store(kept.clone());
        Ok((manager, kept))
    }

    /// Finds the issuer, and registers there.
    pub(crate) async fn begin(&self, callback: &str, options: LoginOptions) -> Result<PendingLogin> {
        ensure!(is_safe(&self.url), "its token would be sent unencrypted\nhelp: give the server an https URL");
        let (mut manager, kept) = self.manager().await?;
        let issuer = manager.resolve_metadata().await.context("cannot find out where to sign in")?.metadata;
        let endpoints = [&issuer.authorization_endpoint, &issuer.token_endpoint];
        ensure!(
            endpoints.iter().all(|url| Url::parse(url).is_ok_and(|url| is_safe(&url))),
            "its issuer does not use https"
        );
        manager.set_metadata(issuer.clone());
        let LoginOptions { client_id, client_secret, scopes } = options;
        let scopes = if scopes.is_empty() { manager.select_initial_scopes(&[]).await } else { scopes };
        let scopes: Vec<&str> = scopes.iter().map(String::as_str).collect();
        let client = match client_id {
            Some(id) => client_secret.into_iter().fold(OAuthClientConfig::new(id, callback), OAuthClientConfig::with_client_secret),
            None => manager.register_client("Toolcell", callback, &scopes).await.map_err(|error| {
                anyhow::anyhow!("cannot register with its issuer: {error}\nhelp: register a client there, and pass --client-id and --port")
            })?,
        };
        let client_secret = client.client_secret.clone();
        manager.configure_client(client)?;
        let url = Url::parse(&manager.get_authorization_url(&scopes).await?)?;
        Ok(PendingLogin { url, manager, kept, issuer, client_secret })
    }

    /// `answer` is the address that the browser was sent back to.
    pub(crate) async fn finish(&self, pending: PendingLogin, answer: &Url) -> Result<()> {
        let PendingLogin { manager, kept, issuer, client_secret, .. } = pending;
        if let Some((_, error)) = answer.query_pairs().find(|(key, _)| key == "error") {
            anyhow::bail!("the issuer refused: {error:?}");
        }
        let AuthorizationCallback { code, csrf_token, issuer: named, .. } =
            AuthorizationCallback::from_redirect_url(answer.as_str())?;
        manager.exchange_code_for_token_with_issuer(&code, &csrf_token, named.as_deref()).await?;
        let credentials = kept.load().await?.context("the issuer gave no token")?;
        let _one_at_a_time = self.lock().await?;
        self.write(&Stored { url_sha256: id::sha256(self.url.as_str()), issuer, client_secret, credentials })
    }

    fn write(&self, stored: &Stored) -> Result<()> {
        platform::write_atomically(&self.file, json::to_text(stored).as_bytes()).context("cannot store the sign-in")
    }

    /// Returns whether there was a sign-in.
    pub(crate) async fn forget(&self) -> Result<bool> {
        let _one_at_a_time = self.lock().await?;
        let existed = self.file.try_exists()?;
        existed.then(|| fs::remove_file(&self.file)).transpose()?;
        Ok(existed)
    }

    /// A token other than `stale`, or `None` if the sign-in has lapsed. An issuer may accept a refresh token only once.
    async fn renew(&self, stale: &str) -> Result<Option<String>> {
        let _one_at_a_time = self.lock().await?;
        let Some(mut stored) = self.read() else { return Ok(None) };
        if stored.access_token() != stale && stored.is_fresh() {
            return Ok(Some(stored.access_token()));
        }
        let (mut manager, kept) = self.manager().await?;
        // This tells it by which name the server knows itself.
        let _ = tokio::time::timeout(limits::CONNECT_TIME, manager.resolve_metadata()).await;
        manager.set_metadata(stored.issuer.clone());
        let client = OAuthClientConfig::new(&stored.credentials.client_id, self.url.as_str());
        manager.configure_client(stored.client_secret.iter().fold(client, OAuthClientConfig::with_client_secret))?;
        kept.save(stored.credentials.clone()).await?;
        match tokio::time::timeout(limits::HTTP_READ_TIME, manager.refresh_token())
            .await
            .context("its issuer does not answer")?
        {
            Ok(_) => {}
            Err(AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_)) => {
                // Otherwise every call would offer the issuer the same dead token.
                fs::remove_file(&self.file)?;
                return Ok(None);
            }
            // The issuer's words may quote the token.
            Err(_) => anyhow::bail!("its issuer failed; if that lasts, run `toolcell upstream login {}`", self.name),
        }
        stored.credentials = kept.load().await?.context("its issuer gave no token")?;
        self.write(&stored).map(|()| Some(stored.access_token()))
    }

    /// The renewal goes on when its call is given up, since the old refresh token may be void by then.
    async fn renewed(self: &Arc<Self>, stale: String) -> Result<String, LinkError> {
        let login = self.clone();
        let renewing =
            tokio::spawn(async move { login.renew(&stale).await }).await.unwrap_or_else(|error| Err(error.into()));
        renewing
            .map_err(|why| LinkError::Unauthenticated(format!("the sign-in cannot be renewed: {why}")))?
            .ok_or_else(|| self.refusal())
    }

    fn note_sent(&self, token: &str) {
        let (tokens, secrets) = &mut *self.sent.lock();
        if !tokens.iter().any(|known| known == token) {
            tokens.drain(..tokens.len().saturating_sub(3));
            tokens.push(token.into());
            *secrets = Secrets::default();
            tokens.iter().for_each(|token| secrets.add(token));
        }
    }

    /// Sends a request with the present token, if there is one, and once more if the server refuses that.
    pub(super) async fn with_token<F>(
        self: &Arc<Self>,
        send: impl Fn(Option<String>) -> F,
    ) -> Result<reqwest::Response, LinkError>
    where
        F: Future<Output = Result<reqwest::Response, LinkError>>,
    {
        let mut failed = None;
        let (mut token, mut may_renew) = match self.read() {
            Some(stored) if stored.is_fresh() => (Some(stored.access_token()), true),
            // One that is about to expire may still do.
            Some(stored) => {
                let renewed = self.renewed(stored.access_token()).await.map_err(|error| failed = Some(error));
                (Some(renewed.unwrap_or(stored.access_token())), true)
            }
            None => (None, false),
        };
        loop {
            token.iter().for_each(|token| self.note_sent(token));
            let response = send(token.clone()).await?;
            let wants_login = token.is_some() || response.headers().contains_key(header::WWW_AUTHENTICATE);
            if response.status() != StatusCode::UNAUTHORIZED || !wants_login {
                self.is_wanted.store(false, Relaxed);
                return Ok(response);
            }
            // An issuer may take a refresh token that comes twice for a stolen one.
            failed.take().map_or(Ok(()), Err)?;
            let stale = token.filter(|_| std::mem::take(&mut may_renew)).ok_or_else(|| self.refusal())?;
            token = Some(self.renewed(stale).await?);
        }
    }

    /// A server may echo the token.
    pub(super) fn keep_out_of(&self, answer: Result<Value, LinkError>) -> Result<Value, LinkError> {
        let secrets = &self.sent.lock().1;
        match answer {
            Ok(mut message) => {
                secrets.redact_json(&mut message);
                Ok(message)
            }
            Err(LinkError::Lost(why)) => Err(LinkError::Lost(secrets.redact(&why))),
            Err(LinkError::Protocol(why)) => Err(LinkError::Protocol(secrets.redact(&why))),
            other => other,
        }
    }
}
