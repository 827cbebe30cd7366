//! The command line: a file for each command.

mod account;
mod add;
mod add_package;
mod adopt;
mod approvals;
mod audit;
mod backup;
mod bridge;
mod build;
mod call;
mod completions;
mod consent;
mod console;
mod context;
mod doctor;
mod generate;
mod grant;
mod init;
mod inspect;
mod install;
mod list;
mod list_tools;
mod log;
mod login;
mod new;
mod pair;
mod push;
mod recover;
mod remote;
mod remove;
mod secret;
mod serve;
mod sync;
mod terminal;
mod test;
mod token;
mod update;
mod upstream;
mod upstream_import;
mod usage;
mod wit_docs;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use self::context::Context;
use crate::model::limits;
use crate::provider::component;
use crate::{confine, identity};

/// Runs untrusted tools and MCP servers in a sandbox, and serves them to agents.
#[derive(Parser)]
#[command(
    name = "toolcell",
    version,
    after_help = "Example:\n  toolcell init\n  toolcell call text_count '{\"text\": \"one two\"}'"
)]
struct Cli {
    /// The folder with settings, capabilities and state [default: TOOLCELL_HOME, else the user's data folder]
    #[arg(long, global = true, value_name = "DIR", help_heading = "Options for every command")]
    home: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Init),
    Inspect(inspect::Inspect),
    Add(add::Add),
    Grant(grant::GrantCommand),
    Revoke(grant::Revoke),
    Remove(remove::Remove),
    List(list::List),
    Sync(sync::SyncCommand),
    Outdated(update::OutdatedCommand),
    Update(update::Update),
    ListTools(list_tools::ListTools),
    Call(call::CallCommand),
    Serve(serve::Serve),
    #[command(subcommand)]
    Token(token::Token),
    #[command(subcommand)]
    Secret(secret::Secret),
    #[command(subcommand)]
    Audit(audit::Audit),
    #[command(subcommand)]
    Upstream(upstream::Upstream),
    #[command(subcommand)]
    Account(account::Account),
    Usage(usage::Usage),
    Console(console::Console),
    #[command(subcommand)]
    Approvals(approvals::Approvals),
    Pair(pair::Pair),
    Install(install::Install),
    Adopt(adopt::Adopt),
    Uninstall(adopt::Uninstall),
    Bridge(bridge::Bridge),
    New(new::New),
    Build(build::Build),
    Test(test::Test),
    Push(push::Push),
    Doctor(doctor::Doctor),
    Generate(generate::Generate),
    Export(backup::Export),
    Import(backup::Import),
    Recover(recover::Recover),
    Completions(completions::Completions),
}

/// Ends a command with status 1 after it has said why itself.
#[derive(Debug, thiserror::Error)]
#[error("failed")]
struct Reported;

/// The `toolcell` binary's `main`. It is no part of the library's promise.
pub fn run_cli() -> ExitCode {
    let result = match std::env::args_os().nth(1).as_deref().and_then(OsStr::to_str) {
        Some(component::COMPILE_COMMAND) => component::compile_from_stdin(),
        Some(confine::LAUNCH_COMMAND) => confine::launch(),
        Some(identity::KEEP_COMMAND) => identity::keep_port(),
        _ => run(Cli::parse()),
    };
    log::flush();
    match result {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever reads the output, such as `head`, has all that it wants.
        Err(error) if error.is::<terminal::OutputClosed>() => ExitCode::SUCCESS,
        Err(error) => {
            if !error.is::<Reported>() {
                log::fatal(&error);
            }
            ExitCode::FAILURE
        }
    }
}

fn run(cli: Cli) -> Result<()> {
    log::start(matches!(cli.command, Command::Serve(_) | Command::Bridge(_)));
    let threads =
        tokio::runtime::Builder::new_multi_thread().enable_all().thread_keep_alive(limits::IDLE_THREAD_TIME).build()?;
    let context = Context::new(cli.home);
    let result = threads.block_on(dispatch(&context, cli.command));
    threads.block_on(context.close());
    // A read of stdin or a guest's file operation may never return.
    threads.shutdown_background();
    result
}

async fn dispatch(context: &Context, command: Command) -> Result<()> {
    context.release_store_when_suspended()?;
    match command {
        Command::Init(command) => command.run(context).await,
        Command::Inspect(command) => command.run(context).await,
        Command::Add(command) => command.run(context).await,
        Command::Grant(command) => command.run(context).await,
        Command::Remove(command) => command.run(context).await,
        Command::Revoke(command) => command.run(context).await,
        Command::List(command) => command.run(context).await,
        Command::Sync(command) => command.run(context).await,
        Command::Outdated(command) => command.run(context).await,
        Command::Update(command) => command.run(context).await,
        Command::ListTools(command) => command.run(context).await,
        Command::Call(command) => command.run(context).await,
        Command::Serve(command) => command.run(context).await,
        Command::Token(command) => command.run(context).await,
        Command::Secret(command) => command.run(context).await,
        Command::Audit(command) => command.run(context).await,
        Command::Upstream(command) => command.run(context).await,
        Command::Account(command) => command.run(context).await,
        Command::Usage(command) => command.run(context).await,
        Command::Console(command) => command.run(context).await,
        Command::Approvals(command) => command.run(context).await,
        Command::Install(command) => command.run(context).await,
        Command::Adopt(command) => command.run(context).await,
        Command::Uninstall(command) => command.run(context).await,
        Command::Bridge(command) => command.run(context).await,
        Command::Pair(command) => command.run(context).await,
        Command::Completions(command) => command.run(),
        Command::New(command) => command.run(context),
        Command::Build(command) => command.run(context).await,
        Command::Test(command) => command.run().await,
        Command::Push(command) => command.run(context).await,
        Command::Doctor(command) => command.run(context).await,
        Command::Generate(command) => command.run(context).await,
        Command::Export(command) => command.run(context).await,
        Command::Import(command) => command.run(context).await,
        Command::Recover(command) => command.run(context).await,
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    fn check(command: &clap::Command) {
        assert!(
            command.get_after_help().is_some_and(
                |help| help.to_string().contains("  toolcell ") || help.to_string().contains("| toolcell ")
            ),
            "{command}"
        );
        command.get_subcommands().for_each(check);
    }

    #[test]
    fn every_command_has_an_example() {
        super::Cli::command().debug_assert();
        check(&super::Cli::command());
    }
}
