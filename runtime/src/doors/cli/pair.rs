//! `toolcell pair`

use anyhow::{Context as _, Result, bail};

use super::remote::{self, Paired};
use super::{Context, terminal};
use crate::model::{json, text};
use crate::platform;
use crate::provider::upstream::Web;

/// Trade the code that a page shows for a token, and save it for `bridge`
#[derive(clap::Args)]
#[command(after_help = "Example:\n  toolcell pair 7KQ2-M9XD --url https://tools.example.com")]
pub(super) struct Pair {
    /// The code, which works once
    code: String,
    /// The server's origin
    #[arg(long)]
    url: String,
    /// What the operator sees beside the token [default: this machine's name]
    #[arg(long, value_parser = text::name)]
    label: Option<String>,
}

impl Pair {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let home = context.locate()?;
        let url = remote::web_address(&self.url)?.join("/pair")?;
        let path = remote::token_file(&home, &url);
        let origin = url.origin().ascii_serialization();
        // Before the code is used up.
        home.prepare_state()
            .and_then(|()| platform::private_folder(path.parent().unwrap_or(&path)))
            .with_context(|| format!("cannot keep a token in {}", home.state().display()))?;
        remote::warn_if_unencrypted(&url);
        let server = Web::new(url, Default::default()).await?;
        let answer = server
            .exchange(&serde_json::json!({"code": self.code, "label": self.label.or_else(|| whoami::hostname().ok())}))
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
