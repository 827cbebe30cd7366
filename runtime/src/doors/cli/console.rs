//! `toolcell console`

use anyhow::{Context as _, Result};

use super::{Context, terminal};
use crate::catalog::Scope;
use crate::config::Settings;
use crate::identity::Addresses;
use crate::model::text;
use crate::platform;
use crate::store::approvers::Approver;

/// Open the console, with a one-time sign-in
///
/// It uses the page of a running server. If there is none, it serves one until it is stopped.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  toolcell console\n  toolcell console --approver ada --tenant acme")]
pub(super) struct Console {
    /// Print a link for this person, who may only decide calls
    #[arg(long, value_name = "NAME", value_parser = text::name)]
    approver: Option<String>,
    /// Let them decide only this tenant's calls, and do nothing else
    #[arg(long, value_parser = text::name)]
    tenant: Option<String>,
    /// Print the link, and open no browser
    #[arg(long)]
    print: bool,
    /// End every sign-in and unused link instead
    #[arg(long, conflicts_with_all = ["approver", "tenant", "print"])]
    sign_out_all: bool,
}

impl Console {
    fn is_for_operator(&self) -> bool {
        self.approver.is_none() && self.tenant.is_none()
    }

    fn hand_over(&self, context: &Context, link: &str) -> Result<()> {
        let power =
            if self.is_for_operator() { "approve calls, change policies and make tokens" } else { "approve calls" };
        terminal::say(format_args!("This link signs in once, within 15 minutes. Whoever opens it can {power}."));
        if !self.print && self.approver.is_none() && terminal::is_interactive() {
            // Other users can read a command line, so the browser is given a private file that leads on.
            let page = context.home()?.state().join("sign-in.html");
            platform::write_atomically(
                &page,
                format!("<meta http-equiv=\"refresh\" content=\"0; url={link}\">").as_bytes(),
            )?;
            platform::open_in_browser(&page);
        }
        terminal::print_raw(link)
    }

    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let admin = context.admin()?;
        if self.sign_out_all {
            admin.sign_out_all().await?;
            terminal::say("Everyone is signed out.");
            return Ok(());
        }
        let approver = Approver {
            name: match (&self.approver, &self.tenant) {
                (Some(name), _) => name.clone(),
                (None, Some(tenant)) => format!("approver for {tenant}"),
                (None, None) => "operator".into(),
            },
            tenant: self.tenant.clone(),
            operator: self.is_for_operator(),
        };
        let home = context.home()?;
        let settings = Settings::read(&home)?;
        let served =
            context.with_store(async |store| Ok(Addresses::new(&home, &settings, store.clone()).console().await));
        if let Some(page) = served.await? {
            return self.hand_over(context, &admin.sign_in_link(&page, &approver).await?);
        }
        let stop = platform::stop_signal()?;
        let host = context.host(Scope::Watch).await?;
        let served = async {
            let page = host.addresses.console().await.context("the console cannot be served; the log says why")?;
            self.hand_over(context, &admin.sign_in_link(&page, &approver).await?)?;
            terminal::say("Serving the page until you press Ctrl-C.");
            stop.await;
            anyhow::Ok(())
        };
        let served = served.await;
        host.close(host.settings.limits.grace.0).await?;
        served
    }
}
