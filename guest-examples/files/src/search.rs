//! Searching the text of files.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use encoding_rs::Encoding;
use regex::bytes::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::Serialize;
use toolcell_guest::{Failure, Result, tool};

use crate::handle;
use crate::text::{self, FILE_BYTES, Text};
use crate::walk::Walk;

const LINE_BYTES: usize = 300;
const NAMED_FILES: usize = 50;

#[derive(Serialize, JsonSchema)]
struct Match {
    path: PathBuf,
    line: usize,
    text: String,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Found {
    matches: Vec<Match>,
    files_searched: usize,
    /// Files that are binary, in another encoding, larger than 16 MiB or unreadable.
    files_skipped: usize,
    /// The first 50 that are in another encoding. Search them again with their `encoding`.
    #[serde(skip_serializing_if = "Option::is_none")]
    other_encoding: Option<Vec<PathBuf>>,
    /// Whether there are more matches than the limit.
    truncated: bool,
}

struct Search {
    pattern: Regex,
    encoding: &'static Encoding,
    /// Whether it is found in a file's bytes as it would be in its text.
    is_plain: bool,
    limit: usize,
    found: Found,
}

/// Finds the lines that contain a text, in a file or in every file below a folder. It passes over
/// links, and over hidden and ignored files that the glob does not name.
#[tool(query)]
#[allow(clippy::too_many_arguments, reason = "they are the tool's input")]
pub fn search(
    /// The text to find.
    #[schemars(length(min = 1))]
    query: String,
    /// Where to search. The default is the first granted folder.
    path: Option<String>,
    /// Only files whose name or relative path matches, like `*.rs` or `src/**/*.py`.
    glob: Option<String>,
    /// Reads the query as a regular expression.
    #[serde(default)]
    regex: bool,
    #[serde(default)] ignore_case: bool,
    /// Includes hidden files, and those that .gitignore or .ignore names.
    #[serde(default)]
    all: bool,
    /// For files that are not UTF-8 and have no byte order mark, like `windows-1252`.
    encoding: Option<String>,
    /// The most matches to return. The default is 100.
    #[schemars(range(min = 1, max = 5000))]
    limit: Option<usize>,
) -> Result<Found> {
    let query = text::composed(&query);
    let is_plain = !regex && query.is_ascii() && encoding.is_none();
    let pattern = if regex { query.into_owned() } else { regex::escape(&query) };
    let pattern = RegexBuilder::new(&pattern).case_insensitive(ignore_case).multi_line(true).crlf(true).build();
    let mut search = Search {
        pattern: pattern.map_err(|error| Failure::new("invalid_pattern", error.to_string()))?,
        encoding: text::named(encoding.as_deref())?,
        is_plain,
        limit: limit.unwrap_or(100),
        found: Found::default(),
    };
    let mut walk = Walk::new(path, glob, all)?;
    walk.run(&mut |path, open| {
        match open().ok().and_then(|file| handle::read(&file, FILE_BYTES)) {
            Some(contents) => search.file(path, &contents),
            None => search.found.files_skipped += 1,
        }
        if search.found.truncated { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    search.found.files_skipped += walk.unreadable;
    Ok(search.found)
}

impl Search {
    fn file(&mut self, path: &Path, contents: &[u8]) {
        // Most files have no match, and so need no decoding.
        if self.is_plain
            && Encoding::for_bom(contents).is_none()
            && !text::is_binary(contents)
            && !self.pattern.is_match(contents)
        {
            self.found.files_searched += 1;
            return;
        }
        match Text::decode(contents, self.encoding) {
            Ok(Text { text, .. }) if self.pattern.as_str().is_ascii() => return self.lines(path, &text),
            Ok(Text { text, .. }) => return self.lines(path, &text::composed(&text)),
            Err(failure) if failure.code() == "wrong_encoding" => {
                let named = self.found.other_encoding.get_or_insert_default();
                named.extend((named.len() < NAMED_FILES).then(|| path.into()));
            }
            Err(_) => {}
        }
        self.found.files_skipped += 1;
    }

    fn lines(&mut self, path: &Path, text: &str) {
        self.found.files_searched += 1;
        let mut from = 0;
        let mut line = 1;
        while let Some(hit) = (from < text.len()).then(|| self.pattern.find_at(text.as_bytes(), from)).flatten() {
            let start = text.as_bytes()[..hit.start()].iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
            let end = text.as_bytes()[hit.start()..]
                .iter()
                .position(|byte| *byte == b'\n')
                .map_or(text.len(), |at| hit.start() + at);
            self.found.truncated = start < text.len() && self.found.matches.len() == self.limit;
            if self.found.truncated || start == text.len() {
                return;
            }
            line += memchr::memchr_iter(b'\n', &text.as_bytes()[from..start]).count();
            let first =
                if end - start > LINE_BYTES { start.max(hit.start().saturating_sub(LINE_BYTES / 3)) } else { start };
            let shown = &text[text.floor_char_boundary(first)..text.floor_char_boundary(end.min(first + LINE_BYTES))];
            self.found.matches.push(Match { path: path.into(), line, text: shown.trim().into() });
            from = end + 1;
            line += 1;
        }
    }
}
