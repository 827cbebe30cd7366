//! `toolcell bridge`

use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use http::{HeaderMap, HeaderValue, header};
use url::Url;

use super::pair::Paired;
use super::{Context, terminal};
use crate::config::{Document, check_name, is_loopback};
use crate::upstream::Web;
use crate::{mcp, platform};

/// Join a stdio client to a remote Toolcell
#[derive(clap::Args)]
#[command(
    mut_arg("url", |url| url.required(true)),
    after_help = "Example:\n  toolcell bridge --url https://tools.example.com --token-file ~/.toolcell-token"
)]
pub(super) struct Bridge {
    #[command(flatten)]
    remote: Remote,
}

#[derive(clap::Args)]
#[group(requires = "url")]
pub(super) struct Remote {
    /// The server's origin, or the full URL of its MCP endpoint
    #[arg(long, required = false)]
    url: String,
    /// Only this capability's tools
    #[arg(long, value_name = "NAME")]
    site: Option<String>,
    /// A file that only you can read, with the token [default: TOOLCELL_TOKEN, else what `pair` saved, else none]
    #[arg(long, value_name = "FILE")]
    pub token_file: Option<PathBuf>,
}

pub(super) fn web_address(text: &str) -> Result<Url> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.context("--url is not a web address\nhelp: write it like https://tools.example.com")
}

pub(super) fn warn_if_unencrypted(url: &Url) {
    if url.scheme() == "http" && !url.host_str().is_some_and(is_loopback) {
        terminal::say("warning: the token will cross the network unencrypted; use https");
    }
}

impl Remote {
    /// What `toolcell pair` saved for this server, unless another token is given.
    pub(super) fn paired(&self, context: &Context) -> Result<Option<Paired>> {
        let is_given = self.token_file.is_some() || std::env::var_os("TOOLCELL_TOKEN").is_some();
        match context.locate() {
            Ok(home) if !is_given => Paired::read(&home, &web_address(&self.url)?),
            _ => Ok(None),
        }
    }

    pub(super) fn endpoint(&self, paired: Option<&Paired>) -> Result<Url> {
        let mut url = web_address(&self.url)?;
        let usual = paired.filter(|_| self.site.is_none()).map_or("/mcp", |paired| &paired.endpoint);
        let mut path =
            Some(url.path().trim_end_matches('/')).filter(|path| !path.is_empty()).unwrap_or(usual).to_owned();
        if let Some(site) = &self.site {
            check_name(site)?;
            path = format!("{}/sites/{site}", path.split("/sites/").next().unwrap_or_default());
        }
        url.set_path(&path);
        Ok(url)
    }

    fn token(&self) -> Result<Option<String>> {
        let Some(path) = self.token_file.as_deref().map(crate::config::expand_tilde) else {
            return Ok(std::env::var_os("TOOLCELL_TOKEN").map(|token| token.to_string_lossy().into()));
        };
        let token = Document::read(&path)?.text;
        ensure!(platform::is_private(&path), "others can read {0}\nhelp: run `chmod 600 {0}`", path.display());
        Ok(Some(token))
    }
}

impl Bridge {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let paired = self.remote.paired(context)?;
        let (url, stop, mut headers) =
            (self.remote.endpoint(paired.as_ref())?, platform::stop_signal()?, HeaderMap::new());
        if let Some(token) = self.remote.token()?.or(paired.map(|paired| paired.token)) {
            ensure!(
                !token.trim().is_empty(),
                "the token is empty\nhelp: make one on the server with `toolcell token create`"
            );
            let mut bearer = HeaderValue::try_from(format!("Bearer {}", token.trim()))
                .ok()
                .context("the token is more than one line")?;
            bearer.set_sensitive(true);
            headers.insert(header::AUTHORIZATION, bearer);
            warn_if_unencrypted(&url);
        }
        mcp::bridge(Web::new(url, headers).await?, mcp::standard_streams(), stop).await;
        Ok(())
    }
}
