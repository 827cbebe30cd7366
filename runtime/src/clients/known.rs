//! The clients that Toolcell knows.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, fs};

use anyhow::{Context, Result};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Client {
    ClaudeDesktop,
    ClaudeCode,
    Cursor,
    #[value(alias = "vs-code")]
    Vscode,
    Codex,
    #[value(alias = "gemini-cli")]
    Gemini,
}

impl fmt::Display for Client {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        clap::ValueEnum::to_possible_value(self).iter().try_for_each(|value| out.write_str(value.get_name()))
    }
}

/// Installed from the Microsoft Store, Claude Desktop has a folder of settings to itself.
fn packaged_settings(local_data: &Path) -> Option<PathBuf> {
    let mut packages = fs::read_dir(local_data.join("Packages")).ok()?.flatten();
    let package = packages.find(|package| package.file_name().as_encoded_bytes().starts_with(b"Claude_"))?;
    Some(package.path().join("LocalCache/Roaming"))
}

impl Client {
    /// Whose file this is, going by its path.
    pub(super) fn of_file(path: &Path) -> Option<Self> {
        let folder = path.parent()?.file_name().unwrap_or_default().to_str()?;
        Some(match (folder, path.file_name()?.to_str()?) {
            (_, "claude_desktop_config.json") => Self::ClaudeDesktop,
            (_, ".claude.json" | ".mcp.json") => Self::ClaudeCode,
            (_, name) if name.ends_with(".toml") => Self::Codex,
            (".cursor", _) => Self::Cursor,
            (".vscode" | "User", _) => Self::Vscode,
            (".gemini", _) => Self::Gemini,
            _ => return None,
        })
    }

    /// How long it waits for a call, unless an entry says. Some wait for hours, which no tool needs by default.
    pub(super) fn timeout(self) -> Duration {
        Duration::from_secs(match self {
            Self::ClaudeDesktop => 60,
            Self::Codex => 300,
            _ => 600,
        })
    }

    /// The user's own file, which holds for every project.
    pub(crate) fn file(self) -> Result<PathBuf> {
        let folders =
            directories::BaseDirs::new().context("this user has no home folder; name the file with --file")?;
        let user = folders.home_dir();
        let settings = folders.config_dir();
        let moved = |variable| std::env::var_os(variable).filter(|folder| !folder.is_empty()).map(PathBuf::from);
        Ok(match self {
            Self::ClaudeDesktop => packaged_settings(folders.data_local_dir())
                .unwrap_or_else(|| settings.into())
                .join("Claude/claude_desktop_config.json"),
            Self::ClaudeCode => moved("CLAUDE_CONFIG_DIR").unwrap_or_else(|| user.into()).join(".claude.json"),
            Self::Cursor => user.join(".cursor/mcp.json"),
            Self::Vscode => settings.join("Code/User/mcp.json"),
            Self::Codex => moved("CODEX_HOME").unwrap_or_else(|| user.join(".codex")).join("config.toml"),
            Self::Gemini => moved("GEMINI_CLI_HOME").unwrap_or_else(|| user.into()).join(".gemini/settings.json"),
        })
    }

    /// The key under which its file lists servers.
    pub(crate) fn section(self) -> &'static str {
        match self {
            Self::Vscode => "servers",
            Self::Codex => "mcp_servers",
            _ => "mcpServers",
        }
    }
}
