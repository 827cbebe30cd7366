//! Which certificate the database may show.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject as _;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use rustls_platform_verifier::ConfigVerifierExt as _;

use crate::platform;

pub(super) enum Trust {
    /// There is no TLS.
    Nobody,
    System,
    File {
        file: String,
        checks_name: bool,
    },
}

impl Trust {
    /// A relative file starts at `folder`.
    pub(super) fn client(&self, folder: &Path) -> anyhow::Result<ClientConfig> {
        platform::choose_tls_provider();
        let provider = Arc::new(platform::tls_provider());
        let algorithms = provider.signature_verification_algorithms;
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let mut roots = RootCertStore::empty();
        let builder = match self {
            Self::System => return Ok(ClientConfig::with_platform_verifier()?),
            Self::Nobody => builder.with_root_certificates(roots),
            Self::File { file, checks_name } => {
                let listed = CertificateDer::pem_file_iter(folder.join(file))?.collect::<Result<Vec<_>, _>>()?;
                listed.iter().try_for_each(|certificate| roots.add(certificate.clone()))?;
                if *checks_name {
                    builder.with_root_certificates(roots)
                } else {
                    builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyName {
                        listed,
                        roots,
                        algorithms,
                    }))
                }
            }
        };
        Ok(builder.with_no_client_auth())
    }
}

/// libpq's `verify-ca`.
#[derive(Debug)]
struct AnyName {
    listed: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        between: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(shown)?;
        match verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, between, now, self.algorithms.all) {
            // A self-signed one is usually marked as an authority's. Its dates have been checked by then.
            Err(error) if self.listed.contains(shown) && error.to_string().contains("CaUsedAsEndEntity") => Ok(()),
            checked => checked,
        }
        .map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, shown, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, shown, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// Adds the cure to a failure to connect, if that is about the certificate. The driver passes on only rustls's words.
pub(super) fn with_cure(why: String) -> String {
    let cure = match why.contains("UnsupportedCertVersion") {
        _ if !why.contains("invalid peer certificate") => return why,
        true => "it is of X.509 version 1, so sign it again with an extension, as `openssl x509 -req -extfile` does",
        false => {
            "name its authority's file with sslrootcert=FILE, and add sslmode=verify-ca if the certificate is \
             self-signed or has no subjectAltName for this host"
        }
    };
    format!("{why}; {cure}")
}
