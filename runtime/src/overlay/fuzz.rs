//! What must hold for the diff of any two files.

use super::diff::hunks;
use crate::model::fuzz::{Target, on_text};

pub(crate) const TARGETS: &[Target] = &[("diff", |bytes| on_text(bytes, diff))];

/// The input is a file before and after, with `|` between. What a person is shown turns the one into the other.
fn diff(text: &str) {
    let Some((before, after)) = text.split_once('|') else { return };
    let old: Vec<&str> = before.split_inclusive('\n').collect();
    let shown = hunks(before.as_bytes(), after.as_bytes());
    let mut lines = shown.split_inclusive('\n').peekable();
    let mut patched = String::new();
    let mut at = 0;
    while let Some(line) = lines.next() {
        let has_no_end = lines.next_if(|next| next.starts_with('\\')).is_some();
        match line[..line.len() - usize::from(has_no_end)].split_at(1) {
            ("@", header) => {
                let numbers: Vec<usize> = header.split([' ', '-', ',']).filter_map(|word| word.parse().ok()).collect();
                let start = numbers[0] - usize::from(numbers[1] > 0);
                patched += &old[at..start].concat();
                at = start;
            }
            ("+", added) => patched += added,
            (sign, known) => {
                assert_eq!(known, old[at]);
                patched += if sign == " " { known } else { "" };
                at += 1;
            }
        }
    }
    assert_eq!(patched + &old[at..].concat(), after);
}
