//! What `docker login` or `podman login` has stored.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Result, bail};
use docker_credential::{CredentialRetrievalError, DockerCredential};

use crate::model::text;

/// What every credential helper says when it has none.
const NONE_STORED: &str = "credentials not found in native keychain";

fn of_docker(host: &str) -> Result<DockerCredential, CredentialRetrievalError> {
    // The library looks only under HOME, which Windows does not set.
    let folder =
        std::env::var_os("DOCKER_CONFIG").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".docker")));
    let config = folder.and_then(|folder| File::open(folder.join("config.json")).ok());
    let key = if host == "docker.io" { "https://index.docker.io/v1/" } else { host };
    docker_credential::get_credential_from_reader(config.ok_or(CredentialRetrievalError::ConfigNotFound)?, key)
}

fn unless_missing(found: Result<DockerCredential, CredentialRetrievalError>) -> Result<Option<DockerCredential>> {
    use CredentialRetrievalError::{ConfigNotFound, ConfigReadError, HelperFailure, NoCredentialConfigured};
    match found {
        Ok(credential) => Ok(Some(credential)),
        Err(ConfigNotFound | ConfigReadError | NoCredentialConfigured) => Ok(None),
        Err(HelperFailure { stdout, .. }) if stdout.contains(NONE_STORED) => Ok(None),
        // By their protocol, helpers print an error where a credential would stand. A credential is a JSON object.
        Err(HelperFailure { helper, stdout, stderr }) => {
            let words = format!("{} {stderr}", stdout.split('{').next().unwrap_or_default());
            bail!("the credential helper {helper} failed: {}", text::one_line(text::cut(words.trim(), 300)))
        }
        Err(error) => bail!("the stored credential cannot be used: {error}"),
    }
}

pub(super) fn stored_for(host: &str) -> Result<Option<DockerCredential>> {
    match unless_missing(of_docker(host))? {
        None => unless_missing(docker_credential::get_podman_credential(host)),
        found => Ok(found),
    }
}
