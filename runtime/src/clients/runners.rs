//! Commands such as `npx` and `uvx`, which download a package and run it.

use std::path::Path;

use anyhow::{Context as _, Result, bail};

use super::Process;
use crate::config::PackageSpec;

/// Flags that make no difference to what runs.
const IDLE_FLAGS: [&str; 10] = [
    "-y",
    "--yes",
    "-q",
    "--quiet",
    "--silent",
    "--prefer-online",
    "--prefer-offline",
    "--refresh",
    "--isolated",
    "--",
];

pub(crate) struct PackageRun {
    pub spec: PackageSpec,
    pub bin: Option<String>,
    pub args: Vec<String>,
}

impl Process {
    /// Its command's name, without folder or extension.
    pub(crate) fn program(&self) -> &str {
        Path::new(&self.command).file_stem().and_then(|stem| stem.to_str()).unwrap_or_default()
    }

    /// `None` if its command is no such runner.
    pub(crate) fn package(&self) -> Result<Option<PackageRun>> {
        let words: Vec<&str> = std::iter::once(self.program()).chain(self.args.iter().map(String::as_str)).collect();
        let (registry, package_flags, rest) = match words.strip_prefix(&["cmd", "/c"]).unwrap_or(&words) {
            ["npx" | "bunx" | "pnpx", rest @ ..] | ["npm", "exec", rest @ ..] | ["pnpm" | "yarn", "dlx", rest @ ..] => {
                ("npm", ["-p", "--package"], rest)
            }
            ["uvx", rest @ ..] | ["uv", "tool", "run", rest @ ..] | ["pipx", "run", rest @ ..] => {
                ("pypi", ["--from", "--spec"], rest)
            }
            _ => return Ok(None),
        };
        let mut rest = rest.iter().copied();
        let mut package = None;
        let named = loop {
            let word = rest.next().context("it names no package")?;
            let (flag, value) = word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value)));
            match flag {
                _ if !word.starts_with('-') => break word,
                _ if IDLE_FLAGS.contains(&word) => {}
                _ if package_flags.contains(&flag) && package.is_none() => package = value.or_else(|| rest.next()),
                _ => bail!("it passes `{flag}` to {}, which a pinned package has no place for", self.program()),
            }
        };
        // A URL may hold a password, so it is not repeated.
        let spec = PackageSpec::parse(&format!("{registry}:{}", package.unwrap_or(named)))
            .ok()
            .context("it runs a path, a URL or a range of versions, which cannot be pinned")?;
        let mut args: Vec<String> = rest.map(String::from).collect();
        if self.program() == "npm" && args.first().is_some_and(|first| first == "--") {
            args.remove(0);
        }
        Ok(Some(PackageRun { spec, bin: package.map(|_| named.into()), args }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_runners_own_words_are_told_from_the_servers() {
        for (line, expected) in [
            ("npx -y @a/b@latest -p 80", "npm:@a/b None -p 80"),
            ("cmd /c npx --package=a@1.0.0 -y run-a x", "npm:a@1.0.0 Some(\"run-a\") x"),
            ("npm exec -y a -- --flag", "npm:a None --flag"),
            ("/opt/bin/uvx --from a==2.0 b", "pypi:a@2.0 Some(\"b\") "),
            ("uvx --with other a", "it passes `--with`"),
            ("uvx --from git+https://u:hush@example.test/a a", "it runs a path"),
            ("npx -y", "it names no package"),
            ("node npx", "no package"),
        ] {
            let mut words = line.split(' ').map(String::from);
            let process = Process { command: words.next().unwrap(), args: words.collect(), env: Vec::new(), cwd: None };
            let found = match process.package() {
                Ok(Some(run)) => format!("{} {:?} {}", run.spec, run.bin, run.args.join(" ")),
                Ok(None) => "no package".into(),
                Err(error) => format!("{error:#}"),
            };
            assert!(found.starts_with(expected) && !found.contains("hush"), "{line}: {found}");
        }
    }
}
