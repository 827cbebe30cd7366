//! A component in the CNCF's Wasm OCI Artifact layout: one `application/wasm` layer, and a config.

use anyhow::{Context as _, Result, bail};
use bytes::Bytes;
use http::{Method, header};
use serde_json::{Value, json};

use super::client::{MANIFEST, digest_of};
use super::{Reference, Registry};
use crate::model::{id, limits};
use crate::transfer::Progress;

const CONFIG: &str = "application/vnd.wasm.config.v0+json";
const LAYER: &str = "application/wasm";
/// What tools wrote before the layout was agreed.
const OLDER_LAYERS: [&str; 2] =
    ["application/vnd.wasm.content.layer.v1+wasm", "application/vnd.module.wasm.content.layer.v1+wasm"];

pub(super) fn entries<'a>(manifest: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    manifest[key].as_array().into_iter().flatten()
}

impl Registry {
    fn pinned(&self, digest: String) -> Reference {
        Reference { digest: Some(digest), ..self.reference.clone() }
    }

    /// The manifest that the reference means now, and the reference with its digest.
    pub(crate) async fn resolve(&self) -> Result<(Value, Reference)> {
        let found = self.manifest(&format!("manifests/{}", self.reference.version())).await?;
        let (manifest, digest) = found.context("the registry has no such repository or version")?;
        Ok((manifest, self.pinned(digest)))
    }

    pub(crate) async fn tags(&self) -> Result<Vec<String>> {
        let tags = self.list("tags/list", "tags").await?.unwrap_or_default();
        Ok(tags.iter().filter_map(Value::as_str).map(String::from).collect())
    }

    pub(crate) async fn pull(&self, mut manifest: Value, progress: Progress<'_>) -> Result<Vec<u8>> {
        if let Some(own) =
            entries(&manifest.clone(), "manifests").find(|entry| entry["platform"]["architecture"] == "wasm")
        {
            manifest = self.listed_manifest(own).await?;
        }
        let is_wasm = |layer: &&Value| {
            layer["mediaType"].as_str().is_some_and(|kind| kind == LAYER || OLDER_LAYERS.contains(&kind))
        };
        match entries(&manifest, "layers").filter(is_wasm).collect::<Vec<_>>().as_slice() {
            [layer] => self.blob(layer, limits::COMPONENT_BYTES, progress).await,
            _ => bail!("it is not a Wasm artifact, which has exactly one {LAYER} layer"),
        }
    }

    async fn upload(&self, kind: &str, bytes: Bytes) -> Result<Value> {
        let digest = digest_of(&bytes);
        let octets = "application/octet-stream";
        if !self.send(Method::HEAD, &format!("blobs/{digest}"), None).await?.status().is_success() {
            let opened =
                self.succeeded(self.send(Method::POST, "blobs/uploads/", Some((octets, Bytes::new()))).await?).await?;
            let place =
                opened.headers().get(header::LOCATION).and_then(|place| opened.url().join(place.to_str().ok()?).ok());
            let mut place = place.context("the registry names no place to upload to")?;
            place.query_pairs_mut().append_pair("digest", &digest);
            self.succeeded(self.send(Method::PUT, place.as_str(), Some((octets, bytes.clone()))).await?).await?;
        }
        Ok(json!({"mediaType": kind, "digest": digest, "size": bytes.len()}))
    }

    /// Returns the reference with its digest. The config has a fixed time, so that the same
    /// component always has the same digest, and keeps its signatures.
    pub(crate) async fn push(&self, wasm: Vec<u8>, imports: &[String], exports: &[String]) -> Result<Reference> {
        let layer = self.upload(LAYER, wasm.into()).await?;
        let config = json!({
            "created": id::timestamp(0), "architecture": "wasm", "os": "wasip2", "layerDigests": [layer["digest"]],
            "component": {"exports": exports, "imports": imports},
        });
        let config = self.upload(CONFIG, config.to_string().into()).await?;
        let manifest = Bytes::from(
            json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]}).to_string(),
        );
        let route = format!("manifests/{}", self.reference.version());
        self.succeeded(self.send(Method::PUT, &route, Some((MANIFEST, manifest.clone()))).await?).await?;
        Ok(self.pinned(digest_of(&manifest)))
    }
}
