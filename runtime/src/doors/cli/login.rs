//! `toolcell upstream login`

use anyhow::{Context as _, Result};

use super::{Context, terminal};
use crate::config::Variables;
use crate::platform;
use crate::provider::upstream::LoginOptions;

#[derive(clap::Args)]
pub(super) struct Login {
    /// The capability whose policy has [upstream] with a `url`
    name: String,
    /// Ask for this scope; repeat for more [default: those that the server names]
    #[arg(long)]
    scope: Vec<String>,
    /// A client that you have registered with the issuer [default: Toolcell registers one]
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// The stored secret or variable that holds that client's secret
    #[arg(long, value_name = "NAME", requires = "client_id")]
    client_secret_from: Option<String>,
    /// The port of http://127.0.0.1:PORT/callback, to which the browser returns [default: a free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Print the address, and open no browser
    #[arg(long)]
    print: bool,
}

impl Login {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let Self { name, scope, client_id, client_secret_from, port, print } = self;
        let variables = Variables::read(&context.home()?)?;
        let secret = |name: String| {
            variables.get(&name).with_context(|| format!("{name} is not set\nhelp: run `toolcell secret set {name}`"))
        };
        let options =
            LoginOptions { client_id, client_secret: client_secret_from.map(secret).transpose()?, scopes: scope };
        let show = |url: &url::Url| {
            terminal::say(format_args!("Sign in to {name} at this address:"));
            if !print && terminal::is_interactive() {
                platform::open_in_browser(url.as_str().as_ref());
            }
            terminal::print_raw(url.as_str())
        };
        context
            .admin()?
            .log_in(&name, options, port, show)
            .await
            .with_context(|| format!("cannot sign in to {name}"))?;
        terminal::say(format_args!("Signed in to {name}."));
        Ok(())
    }
}
