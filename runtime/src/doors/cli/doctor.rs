//! `toolcell doctor`

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::{Context, Reported, generate, terminal};
use crate::authoring::checks::{Findings, Level};
use crate::authoring::documents::Documents;
use crate::catalog::Scope;
use crate::config::Settings;
use crate::doors::mcp::wire;

/// Check the home for what is broken or unsafe, and say how to fix it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  toolcell doctor")]
pub(super) struct Doctor {
    /// Where `generate` wrote its files [default: generated, in the home]
    #[arg(long, value_name = "DIR")]
    generated: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Doctor {
    async fn examine(&self, context: &Context, findings: &mut Findings) -> Result<()> {
        let home = context.home()?;
        let settings = Settings::read(&home)?;
        let snapshot = context.snapshot(Scope::Examine).await?;
        let tokens = context.with_store(async |store| Ok(store.tokens().await?)).await;
        if let Err(error) = &tokens {
            findings.add_error(
                "store",
                &format!("{error:#}"),
                match settings.store.url {
                    Some(_) => "make sure that the database runs, and that `url` under [store] is right",
                    None => "unless that names a command, make sure that the home's state folder is yours, and its disk has room",
                },
            );
        } else if let Err(error) = context.with_store(async |store| Ok(store.verify_log(None).await?)).await {
            let fix = match settings.store.url {
                Some(_) => "find out who changed the database, and restore it from a backup",
                None => "restore state/store/audit from a copy, or run `toolcell recover` to move it aside",
            };
            findings.add_error("audit", &format!("{error:#}"), fix);
        }
        if let Some(Err(error)) = settings.http.tls_files(&home).map(crate::doors::http::Tls::new) {
            findings.add_error("tls", &format!("{error:#}"), "correct `tls_cert` and `tls_key` under [http]");
        }
        if let Err(error) = crate::telemetry::Traces::start(&settings.telemetry, &home) {
            findings.add_error("telemetry", &format!("{error:#}"), "correct [telemetry] in toolcell.toml");
        }
        findings.check(
            &snapshot,
            settings.oauth.is_some()
                || tokens.map_or(true, |tokens| {
                    tokens.iter().any(|token| token.revoked_ms.is_none() && !token.is_expired())
                }),
        );
        for journal in crate::overlay::unsettled(&home) {
            let problem = format!("the changes that {} lists may have landed in part", journal.display());
            let fix = "check those files, and any `.toolcell-draft-*` or `toolcell-kept-*` beside them, which hold what was there; then delete it";
            findings.add_error("approvals", &problem, fix);
        }
        let folder = self.generated.clone().unwrap_or_else(|| generate::default_folder(&home));
        let stale = if folder.exists() || self.generated.is_some() {
            Documents::of(&snapshot, &settings, wire::manifest).stale(&folder)
        } else {
            Vec::new()
        };
        if !stale.is_empty() {
            let fix = format!("run `toolcell generate --out {}`", folder.display());
            findings.add(
                Level::Warning,
                "generated",
                format!("these files are stale: {}", generate::names(&stale)),
                fix,
            );
        }
        Ok(())
    }

    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let mut findings = Findings::default();
        if let Err(error) = self.examine(context, &mut findings).await {
            findings.add_error("home", &format!("{error:#}"), "correct that, and run `toolcell doctor` again");
        }
        let Findings(mut findings) = findings;
        findings.sort_by_key(|finding| finding.level);
        let [errors, warnings] = [Level::Error, Level::Warning]
            .map(|level| findings.iter().filter(|finding| finding.level == level).count());
        if self.json {
            terminal::print_json(&json!({"findings": findings}))?;
        } else {
            for finding in &findings {
                let level = match finding.level {
                    Level::Error => "error",
                    Level::Warning => "warning",
                    Level::Note => "note",
                };
                terminal::print(format_args!(
                    "{level}: {}: {}\n  fix: {}\n",
                    finding.subject, finding.problem, finding.fix
                ))?;
            }
            terminal::print(format_args!("errors: {errors}, warnings: {warnings}"))?;
        }
        if errors > 0 { Err(Reported.into()) } else { Ok(()) }
    }
}
