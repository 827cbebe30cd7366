//! Exact answers about text, where a model would guess. It needs no grants.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::Serialize;
use toolcell_guest::{capability, tool};

#[derive(Serialize, JsonSchema)]
struct Counts {
    lines: usize,
    words: usize,
    /// Unicode code points.
    characters: usize,
    /// In UTF-8.
    bytes: usize,
}

/// Counts the lines, words, characters and bytes of a text.
#[tool(query)]
fn count(text: String) -> Counts {
    Counts {
        lines: text.lines().count(),
        words: text.split_whitespace().count(),
        characters: text.chars().count(),
        bytes: text.len(),
    }
}

/// Compares two texts line by line, and returns a unified diff.
#[tool(query)]
fn diff(
    old: String,
    new: String,
    /// Unchanged lines to show around each change. The default is 3.
    context: Option<u16>,
) -> String {
    if old == new {
        return "The texts are the same.".into();
    }
    similar::TextDiff::from_lines(&old, &new)
        .unified_diff()
        .context_radius(context.unwrap_or(3).into())
        .header("old", "new")
        .to_string()
}

#[derive(Serialize, JsonSchema)]
struct Frequency {
    word: String,
    count: usize,
}

/// Lists the most frequent words of a text, ignoring case.
#[tool(query)]
fn frequent_words(
    text: String,
    /// How many to list. The default is 20.
    limit: Option<u16>,
) -> Vec<Frequency> {
    let mut counts: HashMap<String, usize> = HashMap::new();
    let words = text
        .split(|c: char| !c.is_alphanumeric() && !matches!(c, '\'' | '’' | '\u{300}'..='\u{36f}'))
        .map(|word| word.trim_matches(['\'', '’']));
    for word in words.filter(|word| !word.is_empty()) {
        *counts.entry(word.to_lowercase()).or_default() += 1;
    }
    let mut words: Vec<Frequency> = counts.into_iter().map(|(word, count)| Frequency { word, count }).collect();
    words.sort_by(|a, b| b.count.cmp(&a.count).then_with(|| a.word.cmp(&b.word)));
    words.truncate(limit.unwrap_or(20).into());
    words
}

capability! { description: "Counts and compares text exactly.", tools: [count, diff, frequent_words] }
