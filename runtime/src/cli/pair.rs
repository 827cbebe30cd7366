//! `toolcell pair`, and the tokens that it saves for `bridge`.

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Context, bridge, terminal};
use crate::config::Home;
use crate::model::{id, json, text};
use crate::platform;
use crate::upstream::Web;

/// Trade the code that a page shows for a token, and save it for `bridge`
#[derive(clap::Args)]
#[command(after_help = "Example:\n  toolcell pair 7KQ2-M9XD --url https://tools.example.com")]
pub(super) struct Pair {
    /// The code, which works once
    code: String,
    /// The server's origin
    #[arg(long)]
    url: String,
}

/// What a server gave for a code.
#[derive(Serialize, Deserialize)]
pub(super) struct Paired {
    pub token: String,
    account: String,
    expires: Option<String>,
    /// The path of the MCP endpoint that the token is meant for.
    pub endpoint: String,
}

/// One file for each origin, so that a token is never sent to another.
fn file(home: &Home, url: &Url) -> PathBuf {
    home.state().join("paired").join(format!("{}.json", id::sha256(url.origin().ascii_serialization())))
}

impl Paired {
    pub(super) fn read(home: &Home, url: &Url) -> Result<Option<Self>> {
        let path = file(home, url);
        match std::fs::read(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            read => (read.ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).map(Some))
                .with_context(|| format!("cannot read {}\nhelp: run `toolcell pair` again", path.display())),
        }
    }
}

impl Pair {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let (home, url) = (context.locate()?, bridge::web_address(&self.url)?.join("/pair")?);
        let (path, origin) = (file(&home, &url), url.origin().ascii_serialization());
        // Before the code is used up.
        platform::private_folder(&home.state())
            .and_then(|()| platform::private_folder(path.parent().unwrap_or(&path)))
            .with_context(|| format!("cannot keep a token in {}", home.state().display()))?;
        bridge::warn_if_unencrypted(&url);
        let server = Web::new(url, Default::default()).await?;
        let answer = server
            .exchange(&serde_json::json!({"code": self.code}))
            .await
            .with_context(|| format!("cannot pair with {origin}"))?;
        if let Some(why) = answer["error"]["message"].as_str() {
            bail!("{}", text::one_line(text::cut(why, 500)));
        }
        let paired: Paired =
            serde_json::from_value(answer).ok().with_context(|| format!("{origin} is not a Toolcell server"))?;
        platform::write_atomically(&path, json::to_text(&paired).as_bytes())?;
        let until = paired.expires.map(|time| format!(" until {time}")).unwrap_or_default();
        terminal::say(format_args!(
            "Paired as {}.\nAn MCP client can now run `toolcell bridge --url {origin}`; `toolcell install CLIENT --url {origin}` sets that up.",
            text::one_line(text::cut(&(paired.account + &until), 300))
        ));
        Ok(())
    }
}
