//! cosign's signatures by a key, in both of its forms: the simple signing of its SIGNATURE_SPEC, which
//! version 2 writes, and the Sigstore bundle of its BUNDLE_SPEC, which version 3 does.

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use p256::ecdsa::signature::Verifier;
use p256::ecdsa::{Signature, VerifyingKey};
use p256::pkcs8::DecodePublicKey;
use serde_json::Value;

use super::Registry;
use super::artifact::entries;
use super::client::DOCUMENT_BYTES;
use crate::config::Document;
use crate::model::json;

const SIMPLE_SIGNATURE: &str = "dev.cosignproject.cosign/signature";
const SIMPLE_TYPE: &str = "cosign container image signature";
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const PREDICATE: &str = "dev.sigstore.bundle.predicateType";
const IN_TOTO: &str = "application/vnd.in-toto+json";
/// Any other statement by the same key, such as a failed scan's, is no signature.
const SIGNED: &str = "https://sigstore.dev/cosign/sign/v1";
/// Signatures that are looked at, in each form.
const MOST: usize = 64;

pub(crate) struct TrustedKeys(Vec<(PathBuf, VerifyingKey)>);

fn is_bundle(kind: &Value) -> bool {
    kind.as_str().is_some_and(|kind| kind.starts_with(BUNDLE))
}

fn decoded(text: &Value) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text.as_str()?).ok()
}

impl TrustedKeys {
    pub(crate) fn read(paths: Vec<PathBuf>) -> Result<Self> {
        let key = |path: PathBuf| {
            let text = Document::read(&path)?.text;
            let lines: Vec<&str> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
            let key = VerifyingKey::from_public_key_pem(&lines.join("\n")).ok().with_context(|| {
                format!(
                    "{} is not an ECDSA P-256 public key\nhelp: list the cosign.pub of `cosign generate-key-pair`",
                    path.display()
                )
            })?;
            Ok((path, key))
        };
        paths.into_iter().map(key).collect::<Result<_>>().map(Self)
    }

    fn signer(&self, message: &[u8], signature: &Value) -> Option<&PathBuf> {
        let signature = Signature::from_der(&decoded(signature)?).ok()?;
        self.0.iter().find(|(_, key)| key.verify(message, &signature).is_ok()).map(|(path, _)| path)
    }

    fn simple_signer(&self, payload: &[u8], signature: &Value, digest: &str) -> Option<&PathBuf> {
        let claim = &json::parse_request(payload).ok()?["critical"];
        let is_for_this = claim["type"] == SIMPLE_TYPE
            && ["docker-manifest-digest", "Docker-manifest-digest"].iter().any(|key| claim["image"][key] == digest);
        self.signer(payload, signature).filter(|_| is_for_this)
    }

    fn bundle_signer(&self, bundle: &[u8], digest: &str) -> Option<&PathBuf> {
        let envelope = &json::parse_request(bundle).ok()?["dsseEnvelope"];
        let payload = decoded(&envelope["payload"])?;
        let statement = json::parse_request(&payload).ok()?;
        let hex = digest.strip_prefix("sha256:")?;
        let is_for_this = statement["predicateType"] == SIGNED
            && entries(&statement, "subject").any(|subject| subject["digest"]["sha256"] == hex);
        // DSSE signs this encoding of the payload and its type.
        let message = [format!("DSSEv1 {} {IN_TOTO} {} ", IN_TOTO.len(), payload.len()).as_bytes(), &payload].concat();
        entries(envelope, "signatures")
            .take(MOST)
            .find_map(|entry| self.signer(&message, &entry["sig"]))
            .filter(|_| is_for_this)
    }

    /// The file of a listed key that has signed the manifest with this digest.
    pub(crate) async fn verify(&self, registry: &Registry, digest: &str) -> Result<PathBuf> {
        let tag = digest.replace(':', "-");
        let mut found = 0;
        let read = async |layer: &Value| registry.blob(layer, DOCUMENT_BYTES, &|_, _| ()).await;
        let simple = registry.manifest(&format!("manifests/{tag}.sig")).await?.unwrap_or_default().0;
        // One that cannot be read must not hide the next.
        let mut unread = None;
        for layer in entries(&simple, "layers").take(MOST) {
            found += 1;
            let Ok(payload) = read(layer).await.map_err(|error| unread = Some(error)) else { continue };
            if let Some(key) = self.simple_signer(&payload, &layer["annotations"][SIMPLE_SIGNATURE], digest) {
                return Ok(key.clone());
            }
        }
        let mut referrers = match registry.list(&format!("referrers/{digest}"), "manifests").await {
            Ok(Some(listed)) => listed,
            without_api => {
                unread = unread.or(without_api.err());
                registry.list(&format!("manifests/{tag}"), "manifests").await?.unwrap_or_default()
            }
        };
        // Scans and bills of materials pile up. A list need not say what each is, so none is ruled out.
        referrers
            .sort_by_key(|listed| (listed["annotations"][PREDICATE] != SIGNED, !is_bundle(&listed["artifactType"])));
        for referrer in referrers.iter().take(MOST) {
            let Ok(listed) = registry.listed_manifest(referrer).await.map_err(|error| unread = Some(error)) else {
                continue;
            };
            let layer = &listed["layers"][0];
            if is_bundle(&layer["mediaType"]) {
                found += 1;
                let Ok(bundle) = read(layer).await.map_err(|error| unread = Some(error)) else { continue };
                if let Some(key) = self.bundle_signer(&bundle, digest) {
                    return Ok(key.clone());
                }
            }
        }
        unread.map_or(Ok(()), Err)?;
        let problem = if found == 0 {
            "it is not signed"
        } else {
            "none of its signatures is by a listed key, for this very manifest"
        };
        bail!(
            "{problem}, and `keys` under [trust] in toolcell.toml requires one\nhelp: its publisher can sign it with `cosign sign --key`"
        )
    }
}
