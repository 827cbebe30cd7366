//! The issuer's public keys, fetched when they are needed and again when they may have changed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{DecodingKey, Header};
use parking_lot::Mutex;
use serde_json::{Value, json};
use url::Url;

use crate::config::OAuth;
use crate::model::{Code, Failure, json, limits, text};
use crate::transfer;

/// A key that the issuer has withdrawn is believed for this long.
const FRESH: Duration = Duration::from_secs(300);
/// And this long while the issuer cannot be reached.
const STALE: Duration = Duration::from_secs(3_600);
/// The least time between two fetches, however many tokens name unknown keys.
const GAP: Duration = Duration::from_secs(2);
const FETCH_TIME: Duration = Duration::from_secs(5);
/// Keys of the issuer's, and those that are tried on one token that names none.
const KEYS: (usize, usize) = (100, 4);

struct Key {
    id: Value,
    algorithm: Value,
    key: DecodingKey,
}

pub(super) struct Keys {
    settings: OAuth,
    known: Mutex<Option<(Instant, Arc<[Key]>)>>,
    /// When the last fetch ended. Whoever holds it is fetching.
    attempt: tokio::sync::Mutex<Option<Instant>>,
}

async fn document(url: &Url) -> Result<Value> {
    let response = transfer::send(transfer::client(url)?.get(url.clone()), FETCH_TIME).await?;
    ensure!(response.status().is_success(), "{url} answered {}", response.status());
    Ok(json::parse_request(&transfer::body(response, limits::MIB, &|_, _| ()).await?)?)
}

impl Keys {
    pub(super) fn new(settings: OAuth) -> Self {
        Self { settings, known: Mutex::new(None), attempt: Default::default() }
    }

    /// From OpenID's metadata, else from that of RFC 8414.
    async fn address(&self) -> Result<Url> {
        if let Some(url) = &self.settings.jwks_url {
            return Ok(url.parse()?);
        }
        let issuer = Url::parse(&self.settings.issuer)?;
        let path = issuer.path().trim_end_matches('/');
        let metadata = match document(&issuer.join(&format!("{path}/.well-known/openid-configuration"))?).await {
            Ok(metadata) => metadata,
            Err(_) => document(&issuer.join(&format!("/.well-known/oauth-authorization-server{path}"))?).await?,
        };
        ensure!(
            metadata["issuer"] == *self.settings.issuer,
            "its metadata names the issuer {}",
            text::cut(&metadata["issuer"].to_string(), 200)
        );
        let url = metadata["jwks_uri"].as_str().and_then(|url| Url::parse(url).ok());
        url.filter(|url| transfer::may_lead(&issuer, url)).context("its metadata has no safe `jwks_uri`")
    }

    /// A key that cannot be read is passed over, as RFC 7517 asks.
    async fn fetch(&self) -> Result<Arc<[Key]>> {
        let set = document(&self.address().await?).await?;
        let for_signing = |key: &&Value| key["kty"] != "oct" && key.get("use").is_none_or(|purpose| purpose == "sig");
        let keys = set["keys"].as_array().context("its key set has no `keys`")?.iter().filter(for_signing).filter_map(
            |written| {
                let key = DecodingKey::from_jwk(&serde_json::from_value::<Jwk>(written.clone()).ok()?).ok()?;
                Some(Key { id: written["kid"].clone(), algorithm: written["alg"].clone(), key })
            },
        );
        Ok(keys.take(KEYS.0).collect())
    }

    fn fitting(&self, header: &Header, age: Duration) -> Option<Vec<DecodingKey>> {
        let (_, keys) = self.known.lock().clone().filter(|(at, _)| at.elapsed() < age)?;
        let fits = |key: &&Key| {
            key.key.family() == header.alg.family()
                && header.kid.as_ref().is_none_or(|id| key.id == **id)
                && (key.algorithm.is_null() || key.algorithm == json!(header.alg))
        };
        Some(keys.iter().filter(fits).take(KEYS.1).map(|key| key.key.clone()).collect())
    }

    /// The keys that may have signed a token with this header.
    pub(super) async fn for_token(&self, header: &Header) -> Result<Vec<DecodingKey>, Failure> {
        let usable = |age| self.fitting(header, age).filter(|keys| !keys.is_empty());
        if let Some(keys) = usable(FRESH) {
            return Ok(keys);
        }
        // While one request waits for the issuer, those that have a key go on.
        let mut attempt = match (self.attempt.try_lock(), usable(STALE)) {
            (Ok(attempt), _) => attempt,
            (_, Some(keys)) => return Ok(keys),
            (_, None) => self.attempt.lock().await,
        };
        if attempt.is_none_or(|at| at.elapsed() >= GAP) {
            *attempt = Some(Instant::now());
            match tokio::time::timeout(FETCH_TIME, self.fetch()).await.context("it does not answer").flatten() {
                Ok(keys) => *self.known.lock() = Some((Instant::now(), keys)),
                Err(error) => tracing::warn!("cannot get the keys of the OAuth issuer: {error:#}"),
            }
            *attempt = Some(Instant::now());
        }
        self.fitting(header, STALE)
            .ok_or_else(|| Failure::new(Code::Unavailable, "the token's issuer cannot be reached. Try again later."))
    }
}
