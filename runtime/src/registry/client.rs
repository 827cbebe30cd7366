//! The OCI distribution protocol, with the credentials that Docker and Podman keep.

use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use docker_credential::DockerCredential;
use http::{HeaderValue, Method, StatusCode, header};
use parking_lot::Mutex;
use reqwest::Response;
use serde_json::Value;
use url::Url;

use super::reference::is_digest;
use super::{Reference, credentials};
use crate::model::{id, json, limits, text};
use crate::transfer::{self, Progress};

pub(super) const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const ACCEPTED: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json";
/// A manifest, a token or a signature. It is the size of manifest that registries must accept.
pub(super) const DOCUMENT_BYTES: usize = 4 * limits::MIB;
/// Of one list of referrers or tags.
const PAGES: usize = 100;

pub(crate) struct Registry {
    pub(super) reference: Reference,
    base: Url,
    client: reqwest::Client,
    /// What the last challenge was answered with.
    authorization: Mutex<Option<HeaderValue>>,
    /// Why the stored credential could not be read.
    without_credential: Mutex<Option<String>>,
}

pub(super) fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{}", id::sha256(bytes))
}

async fn document(response: Response) -> Result<Vec<u8>> {
    transfer::body(response, DOCUMENT_BYTES, &|_, _| ()).await
}

/// Where the next page of a list is, by RFC 8288.
fn next_page(response: &Response) -> Option<Url> {
    let links = response.headers().get_all(header::LINK).iter().filter_map(|links| links.to_str().ok());
    let (place, _) = (links.flat_map(|links| links.split('<')))
        .filter_map(|link| link.split_once('>'))
        .find(|(_, relation)| relation.replace('"', "").contains("rel=next"))?;
    response.url().join(place).ok()
}

impl Registry {
    pub(crate) fn new(reference: Reference) -> Result<Self> {
        let base = reference.base()?;
        Ok(Self {
            client: transfer::client(&base)?,
            base,
            reference,
            authorization: Mutex::default(),
            without_credential: Mutex::default(),
        })
    }

    /// Sends a request, and once more if that takes answering a challenge. `route` may be a whole URL.
    pub(super) async fn send(&self, method: Method, route: &str, body: Option<(&str, Bytes)>) -> Result<Response> {
        let url = self.base.join(route)?;
        ensure!(transfer::may_lead(&self.base, &url), "the registry points to an address that is not safe");
        let is_own = |url: &Url| url.origin() == self.base.origin();
        let attempt = || {
            let mut request = self.client.request(method.clone(), url.clone()).header(header::ACCEPT, ACCEPTED);
            if let Some(authorization) = self.authorization.lock().clone().filter(|_| is_own(&url)) {
                request = request.header(header::AUTHORIZATION, authorization);
            }
            match body.clone() {
                // An upload's answer comes only after it, so the client's own limit is the one that holds.
                Some((kind, bytes)) if bytes.len() > limits::MIB => {
                    transfer::send(request.header(header::CONTENT_TYPE, kind).body(bytes), Duration::MAX)
                }
                Some((kind, bytes)) => {
                    let request =
                        request.header(header::CONTENT_TYPE, kind).header(header::CONTENT_LENGTH, bytes.len());
                    transfer::send(request.body(bytes), limits::HTTP_READ_TIME)
                }
                None => transfer::send(request, limits::HTTP_READ_TIME),
            }
        };
        let response = attempt().await?;
        // Where a redirect has led, nobody may ask for the registry's password.
        let is_challenge = response.status() == StatusCode::UNAUTHORIZED && is_own(response.url());
        let challenge = response.headers().get(header::WWW_AUTHENTICATE).and_then(|value| value.to_str().ok());
        let Some(challenge) = challenge.filter(|_| is_challenge) else { return Ok(response) };
        let Some(answer) = self.answer(challenge).await? else { return Ok(response) };
        let mut answer = HeaderValue::try_from(answer).ok().context("the registry's token is malformed")?;
        answer.set_sensitive(true);
        *self.authorization.lock() = Some(answer);
        attempt().await
    }

    async fn answer(&self, challenge: &str) -> Result<Option<String>> {
        let challenges = http_auth::parse_challenges(challenge).unwrap_or_default();
        // What is public can be pulled all the same.
        let credential = credentials::stored_for(&self.reference.host)
            .map_err(|error| *self.without_credential.lock() = Some(error.to_string()))
            .unwrap_or_default();
        let Some(bearer) = challenges.iter().find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer")) else {
            let Some(DockerCredential::UsernamePassword(user, password)) = credential else { return Ok(None) };
            return Ok(Some(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))));
        };
        let param = |name: &str| {
            bearer.params.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_unescaped())
        };
        let realm = param("realm")
            .and_then(|realm| Url::parse(&realm).ok())
            .filter(|realm| transfer::may_lead(&self.base, realm));
        let mut realm = realm.context("the registry names no safe address to get a token from")?;
        let asked = ["service", "scope"].into_iter().filter_map(|name| Some((name, param(name)?)));
        let request = if let Some(DockerCredential::IdentityToken(token)) = &credential {
            let grant = [("grant_type", "refresh_token"), ("client_id", "toolcell"), ("refresh_token", token)];
            let form =
                url::form_urlencoded::Serializer::new(String::new()).extend_pairs(asked).extend_pairs(grant).finish();
            self.client.post(realm).header(header::CONTENT_TYPE, "application/x-www-form-urlencoded").body(form)
        } else {
            realm.query_pairs_mut().extend_pairs(asked);
            match credential {
                Some(DockerCredential::UsernamePassword(user, password)) => {
                    self.client.get(realm).basic_auth(user, Some(password))
                }
                _ => self.client.get(realm),
            }
        };
        let granted = json::parse_request(&document(transfer::send(request, limits::HTTP_READ_TIME).await?).await?)
            .unwrap_or_default();
        Ok(granted["token"].as_str().or(granted["access_token"].as_str()).map(|token| format!("Bearer {token}")))
    }

    /// Fails with the registry's own words, unless it has done what was asked.
    pub(super) async fn succeeded(&self, response: Response) -> Result<Response> {
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let refusal = json::parse_request(&document(response).await.unwrap_or_default()).unwrap_or_default();
        let words =
            text::one_line(text::cut(refusal["errors"][0]["message"].as_str().unwrap_or("no reason given"), 300))
                .into_owned();
        match (status.as_u16(), self.without_credential.lock().clone()) {
            (401 | 403, Some(why)) => bail!("{why}\nnote: without it, the registry answered {status}: {words}"),
            (401 | 403, None) => bail!(
                "the registry answered {status}: {words}\nhelp: sign in with `docker login {}`",
                self.reference.host
            ),
            _ => bail!("the registry answered {status}: {words}"),
        }
    }

    /// A manifest or an index, with the digest of what came. `None` if the registry has none there.
    pub(super) async fn manifest(&self, route: &str) -> Result<Option<(Value, String)>> {
        let response = self.send(Method::GET, route, None).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let bytes = document(self.succeeded(response).await?).await?;
        let digest = digest_of(&bytes);
        let asked = route.strip_prefix("manifests/").filter(|asked| is_digest(asked));
        ensure!(
            asked.is_none_or(|asked| asked == digest),
            "the manifest was tampered with: its digest is {digest}, not the one asked for"
        );
        Ok(Some((json::parse_request(&bytes).ok().context("the registry's manifest is not JSON")?, digest)))
    }

    /// The items under `key` on every page of a list. `None` if the registry has none there.
    pub(super) async fn list(&self, route: &str, key: &str) -> Result<Option<Vec<Value>>> {
        let mut route = route.to_owned();
        let mut items = Vec::new();
        let mut room = DOCUMENT_BYTES;
        for page in 0..PAGES {
            let response = self.send(Method::GET, &route, None).await?;
            // A registry that lacks the route refuses it in one of several ways.
            if page == 0 && [400, 404, 405, 406].contains(&response.status().as_u16()) {
                return Ok(None);
            }
            let next = next_page(&response);
            let bytes = transfer::body(self.succeeded(response).await?, room, &|_, _| ()).await?;
            room -= bytes.len();
            let listed = json::parse_request(&bytes).ok().context("the registry's list is not JSON")?;
            items.extend(listed[key].as_array().into_iter().flatten().cloned());
            match next {
                Some(next) => route = next.into(),
                None => return Ok(Some(items)),
            }
        }
        bail!("the registry's list has more than {PAGES} pages")
    }

    pub(super) async fn listed_manifest(&self, descriptor: &Value) -> Result<Value> {
        let found = self.manifest(&format!("manifests/{}", listed_digest(descriptor)?)).await?;
        Ok(found.context("the registry lacks a manifest that it lists")?.0)
    }

    pub(super) async fn blob(&self, descriptor: &Value, limit: usize, progress: Progress<'_>) -> Result<Vec<u8>> {
        let digest = listed_digest(descriptor)?;
        let response = self.succeeded(self.send(Method::GET, &format!("blobs/{digest}"), None).await?).await?;
        let bytes = transfer::body(response, limit, progress).await?;
        ensure!(
            digest_of(&bytes) == digest,
            "a layer was tampered with: it does not have the digest {digest} that its manifest gives"
        );
        Ok(bytes)
    }
}

fn listed_digest(descriptor: &Value) -> Result<&str> {
    descriptor["digest"]
        .as_str()
        .filter(|digest| is_digest(digest))
        .context("a manifest has a digest that is not SHA-256")
}
