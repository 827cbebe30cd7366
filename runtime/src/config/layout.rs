//! Keeping what an edit did not mean to change: comments, where they stand, and how the file is saved.

use std::time::Instant;

use encoding_rs::{Encoding, UTF_8, UTF_16LE};
use similar::{Algorithm, DiffOp, DiffTag};
use toml_edit::visit_mut::{self, VisitMut};
use toml_edit::{DocumentMut, Table};

use super::Document;
use crate::model::limits;

fn line_changes(before: &[&str], after: &[&str]) -> Vec<DiffOp> {
    similar::capture_diff_slices_deadline(Algorithm::Myers, before, after, Some(Instant::now() + limits::DIFF_TIME))
}

/// Puts new tables last, after any comment that ended the file. Anywhere else they would part a table from its comments.
struct NewTablesLast {
    next: isize,
    trailing: String,
}

impl VisitMut for NewTablesLast {
    fn visit_table_mut(&mut self, table: &mut Table) {
        let has_header = !table.is_dotted() && !(table.is_implicit() && table.get_values().is_empty());
        if table.position().is_none() && has_header {
            table.set_position(Some(self.next));
            self.next += 1;
            if !self.trailing.trim().is_empty() {
                table.decor_mut().set_prefix(format!("{}\n\n", std::mem::take(&mut self.trailing).trim_end()));
            }
        }
        visit_mut::visit_table_mut(self, table);
    }
}

/// The comment of a line that is being removed, with its line end.
fn comment_of(line: &str) -> Option<String> {
    let parsed = line.parse::<DocumentMut>().ok()?;
    let decor = match parsed.iter().next() {
        None => return line.trim_start().starts_with('#').then(|| line.into()),
        Some((_, item)) => item.as_value()?.decor(),
    };
    Some(format!("{}\n", decor.suffix()?.as_str()?.trim())).filter(|comment| comment.starts_with('#'))
}

/// The text of a document that was read from `before`.
pub(super) fn text_after_edit(before: &str, edited: &DocumentMut) -> String {
    let mut document = edited.clone();
    let trailing = document.trailing().as_str().unwrap_or_default().to_owned();
    let mut placing = NewTablesLast { next: before.len() as isize + 1, trailing };
    visit_mut::visit_table_mut(&mut placing, document.as_table_mut());
    document.set_trailing(placing.trailing);
    let plain = document.to_string();

    let [old, new] = [before, &plain].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let mut text = String::new();
    for change in line_changes(&old, &new) {
        let removed = old[change.old_range()].iter().filter(|_| change.tag() == DiffTag::Delete);
        // One that has only moved is there already.
        text.extend(removed.filter_map(|line| comment_of(line)).filter(|comment| !plain.contains(comment.trim())));
        text.extend(new[change.new_range()].iter().copied());
    }
    // What looked like a comment may have been a line of a string.
    if text.parse::<toml::Table>().ok() == plain.parse().ok() { text } else { plain }
}

impl Document {
    /// The text as the file at its path is saved now: in its encoding, and each unchanged line with its own line end.
    pub(crate) fn bytes_as_saved(&self) -> Vec<u8> {
        let Self { path, text } = self;
        let bytes = std::fs::read(path).unwrap_or_default();
        let (saved, encoding, _) = UTF_8.decode(&bytes);
        let saved: Vec<&str> = saved.split_inclusive('\n').collect();
        let usual_end = if saved.first().is_some_and(|line| line.ends_with("\r\n")) { "\r\n" } else { "\n" };
        let old: Vec<&str> = saved.iter().map(|line| line.trim_end_matches(['\r', '\n'])).collect();
        let new: Vec<&str> = text.lines().collect();
        let mut whole = String::from_iter(Encoding::for_bom(&bytes).map(|_| '\u{feff}'));
        for change in line_changes(&old, &new) {
            for (offset, index) in change.new_range().enumerate() {
                let own = saved.get(change.old_range().start + offset).filter(|_| change.tag() == DiffTag::Equal);
                match own.filter(|line| line.ends_with('\n')) {
                    Some(line) => whole += line,
                    None => whole.extend([new[index], usual_end]),
                }
            }
        }
        if !text.ends_with('\n') {
            whole.truncate(whole.trim_end_matches(['\r', '\n']).len());
        }
        if encoding == UTF_8 {
            return whole.into_bytes();
        }
        whole
            .encode_utf16()
            .flat_map(|unit| if encoding == UTF_16LE { unit.to_le_bytes() } else { unit.to_be_bytes() })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use crate::config::{Document, Grant, PolicyEdit};

    fn edited(saved: &[u8], edit: impl FnOnce(&mut PolicyEdit)) -> Vec<u8> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, saved).unwrap();
        let mut policy = PolicyEdit::of(&Document::read(file.path()).unwrap()).unwrap();
        edit(&mut policy);
        policy.document(file.path()).bytes_as_saved()
    }

    #[test]
    fn an_edit_changes_only_its_own_lines_however_the_file_is_saved() {
        let before = "files = [ # inline\n  { host = 'a' },\n]\n[tools.a]\n# above\nentitlement = 'pro' # beside\nprice = 1 # cheap\n\
            # of a\n\n[access]\npublic = true\n# of access\n";
        let after = "files = [ # inline\n  { host = 'a' },\n]\n[tools.a]\n# above\n# beside\nprice = 2 # cheap\n\
            # of a\n\n[access]\npublic = true\n# of access\n\n[tools.b]\nprice = 3\n";
        let utf_16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let forms: [&dyn Fn(&str) -> Vec<u8>; 5] = [
            &|text| text.into(),
            &|text| text.replace('\n', "\r\n").into(),
            &|text| text.replace("true\n", "true\r\n").into(),
            &|text| format!("\u{feff}{text}").into(),
            &utf_16,
        ];
        for form in forms {
            let found = edited(&form(before), |policy| {
                policy.set_for_tool("a", "entitlement", None);
                policy.set_for_tool("c", "entitlement", None);
            });
            let found = edited(&found, |policy| policy.set_for_tool("a", "price", Some(2.into())));
            let found = edited(&found, |policy| policy.set_for_tool("b", "price", Some(3.into())));
            assert_eq!(String::from_utf8_lossy(&found), String::from_utf8_lossy(&form(after)));
        }
    }

    #[test]
    fn a_grant_is_added_to_and_revoked_from_a_list_in_either_form() {
        for before in ["sockets = [{ address = 'a:1' }] # why\n", "# why\n[[sockets]]\naddress = 'a:1'\n"] {
            let found = edited(before.as_bytes(), |policy| {
                policy.grant(&Grant::Socket { address: "b:2".into() });
                assert!(policy.revoke(&policy.grant_ids()[0]) && !policy.revoke("sockets/0"));
            });
            let found = String::from_utf8(found).unwrap();
            assert!(found.contains("# why") && found.contains("b:2") && !found.contains("a:1"), "{found}");
            assert_eq!(found.contains("[["), before.contains("[["));
        }
    }
}
