//! `[[sockets]]`: raw TCP to one host and port.

use url::Host;

use super::Diagnostic;
use super::policy::Expander;
use super::policy_file::WrittenSocket;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SocketGrant {
    /// As the policy has it, with variables not filled in, so that it can be shown.
    pub written: String,
    pub host: Host,
    pub port: u16,
}

impl SocketGrant {
    pub(super) fn resolve(written: &WrittenSocket, values: &mut Expander<'_>) -> Result<Self, Diagnostic> {
        let (address, _) = values.expand(&written.address)?;
        let parsed = address.trim().rsplit_once(':').filter(|_| !address.contains('*')).and_then(|(host, port)| {
            Some((
                Host::parse(host.trim_end_matches('.')).ok()?,
                port.parse().ok().filter(|port| ![0, 53].contains(port))?,
            ))
        });
        let wrong = Diagnostic::new("a socket's address is one host and a port, other than that of DNS");
        let (host, port) = parsed.ok_or_else(|| {
            values.document.at(written.address.span(), wrong.help("write it like \"db.example.com:5432\""))
        })?;
        Ok(Self { written: written.address.get_ref().clone(), host, port })
    }

    pub(crate) fn address(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }
}
