//! Results on stdout, everything else on stderr, and nobody's text as a terminal's command.

use std::fmt::Display;
use std::io::{self, IsTerminal, Read, Write};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;

use crate::admin::Progress;
use crate::config::Document;
use crate::model::{limits, text};

#[derive(Debug, thiserror::Error)]
#[error("the output was closed")]
pub(super) struct OutputClosed;

/// Prints a result exactly as it is.
pub(super) fn print_raw(line: impl Display) -> Result<()> {
    writeln!(io::stdout().lock(), "{line}").map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => OutputClosed.into(),
        _ => anyhow!("cannot write the output: {error}"),
    })
}

/// Prints a result for a person.
pub(super) fn print(line: impl Display) -> Result<()> {
    print_raw(text::visible(&line.to_string()))
}

/// Prints JSON text. Hidden characters can only stand inside its strings, where an escape means the same.
pub(super) fn print_json_text(json: &str) -> Result<()> {
    let mut shown = String::with_capacity(json.len());
    for c in json.chars() {
        match text::is_hidden(c) {
            true => c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| shown += &format!("\\u{unit:04x}")),
            false => shown.push(c),
        }
    }
    print_raw(shown)
}

pub(super) fn print_json(value: &Value) -> Result<()> {
    print_json_text(&if io::stdout().is_terminal() { format!("{value:#}") } else { value.to_string() })
}

/// Aligns rows in columns, each cell on one line.
pub(super) fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> =
        rows.into_iter().map(|row| row.map(|cell| text::one_line(&cell).into_owned())).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// The start of a description, for a table.
pub(super) fn gist(description: &str) -> String {
    let paragraph = description.trim().split("\n\n").next().unwrap_or_default().replace('\n', " ");
    text::brief(paragraph.split_inclusive(". ").next().unwrap_or_default().trim(), 90).into_owned()
}

/// Tells the person something that is not a result.
pub(super) fn say(line: impl Display) {
    super::log::flush();
    let _ = writeln!(io::stderr(), "{}", text::visible(&line.to_string()));
}

pub(super) fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

fn prompt(question: &str) {
    let _ = write!(io::stderr(), "{} ", text::visible(question));
}

pub(super) fn ask(question: &str) -> Result<String> {
    prompt(question);
    let mut answer = String::new();
    ensure!(io::stdin().read_line(&mut answer)? > 0, "the input ended before an answer; nothing was changed");
    Ok(answer.trim().to_owned())
}

pub(super) fn confirm(question: &str, default: bool) -> Result<bool> {
    loop {
        match ask(&format!("{question} {}", if default { "[Y/n]" } else { "[y/N]" }))?.to_lowercase().as_str() {
            "" => return Ok(default),
            "y" | "yes" => return Ok(true),
            "n" | "no" => return Ok(false),
            _ => {}
        }
    }
}

/// All of stdin as text, in whichever encoding a shell piped it.
pub(super) fn read_input(limit: usize) -> Result<String> {
    let mut bytes = Vec::new();
    io::stdin().take(limit as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= limit, "the input is larger than {}", text::size(limit as u64));
    Document::decode(&bytes).map_err(|why| anyhow!("cannot read the input: {why}"))
}

/// Rewrites one line of a terminal for each quarter of a MiB.
#[derive(Default)]
pub(super) struct Download {
    shown: AtomicUsize,
}

impl Progress for Download {
    fn step(&self, what: std::fmt::Arguments<'_>) {
        say(what);
    }

    fn status(&self, line: &str) {
        if io::stderr().is_terminal() {
            let _ = write!(io::stderr(), "{:78}\r", text::visible(text::cut(line, 78)));
        }
    }

    fn received(&self, bytes: usize, total: Option<u64>) {
        let step = bytes / (256 * limits::KIB);
        if self.shown.swap(step, Relaxed) != step && io::stderr().is_terminal() {
            let total = total.map(|total| format!(" of {}", text::size(total))).unwrap_or_default();
            let _ = write!(io::stderr(), "{:30}\r", text::size(bytes as u64) + &total);
        }
    }
}
