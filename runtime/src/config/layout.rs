//! Keeping what an edit did not mean to change: comments, where they stand, and how the file is saved.

use std::collections::{HashMap, VecDeque};
use std::time::Instant;

use encoding_rs::{Encoding, UTF_8, UTF_16LE};
use similar::{Algorithm, DiffOp, DiffTag};
use toml_edit::visit_mut::{self, VisitMut};
use toml_edit::{Array, DocumentMut, RawString, Table, Value};
use toml_parser::lexer::TokenKind;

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
        let is_unwritten = table.is_implicit() && table.get_values().is_empty();
        let has_header = !table.is_dotted() && !is_unwritten;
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

/// Each comment, with the number of its line.
fn comments(text: &str) -> Vec<(usize, &str)> {
    let mut line = 0;
    let mut found = Vec::new();
    for token in toml_parser::Source::new(text).lex() {
        let written = &text[token.span().start()..token.span().end()];
        found.extend((token.kind() == TokenKind::Comment).then_some((line, written)));
        line += written.matches('\n').count();
    }
    found
}

/// For each line as toml_edit writes a document, its number in the file. That gathers dotted keys which stood apart.
fn places(written: &[&str], saved: &[&str]) -> Option<Vec<usize>> {
    let mut numbers = HashMap::<&str, VecDeque<usize>>::new();
    saved.iter().enumerate().for_each(|(number, line)| numbers.entry(line).or_default().push_back(number));
    written.iter().map(|line| numbers.get_mut(line)?.pop_front()).collect()
}

/// Adds to a list on a line of its own, if its others are, and leaves each comment beside what it is about.
pub(super) fn push(list: &mut Array, new: impl Into<Value>) {
    let indent = list.iter().last().and_then(|last| Some(raw(last.decor().prefix()).rsplit_once('\n')?.1.to_owned()));
    let (Some(indent), Some(last)) = (indent, list.iter_mut().last()) else { return list.push(new.into()) };
    let mut end = raw(last.decor().suffix()).to_owned();
    last.decor_mut().set_suffix("");
    end += raw(Some(list.trailing()));
    let (comments, before_bracket) = end.rsplit_once('\n').unwrap_or_default();
    list.push_formatted(new.into().decorated(format!("{comments}\n{indent}"), ""));
    list.set_trailing(format!("\n{before_bracket}"));
}

/// Removes from a list. What stood before the item, which may be about the one before it, stays.
pub(super) fn remove(list: &mut Array, index: usize) {
    let removed = list.remove(index);
    let before = [removed.decor().prefix(), removed.decor().suffix()].map(raw).concat();
    let joined = |after: &str| match after.trim_start_matches([' ', '\t']) {
        comment if comment.starts_with('#') => format!("{before}{comment}"),
        _ if before.contains('#') => format!("{}\n{}", before.trim_end(), after.strip_prefix('\n').unwrap_or(after)),
        _ if index == 0 && !after.contains('\n') => before.clone(),
        _ => after.into(),
    };
    match list.get_mut(index).map(Value::decor_mut) {
        Some(next) => next.set_prefix(joined(raw(next.prefix()))),
        None => list.set_trailing(joined(raw(Some(list.trailing())))),
    }
}

fn raw(text: Option<&RawString>) -> &str {
    text.and_then(RawString::as_str).unwrap_or_default()
}

/// The text of a document that was read from `before`.
pub(super) fn text_after_edit(before: &str, edited: &DocumentMut) -> String {
    let mut document = edited.clone();
    let trailing = document.trailing().as_str().unwrap_or_default().to_owned();
    let mut placing = NewTablesLast { next: before.len() as isize + 1, trailing };
    visit_mut::visit_table_mut(&mut placing, document.as_table_mut());
    document.set_trailing(placing.trailing);
    let plain = document.to_string();

    let unedited = before.parse::<DocumentMut>().map_or_else(|_| before.into(), |document| document.to_string());
    let [saved, old, new] = [before, &unedited, &plain].map(|text| text.lines().collect::<Vec<_>>());
    let places = places(&old, &saved).unwrap_or_else(|| (0..old.len()).collect());
    let mut left = HashMap::<String, usize>::new();
    comments(&plain).into_iter().for_each(|(_, comment)| *left.entry(comment.into()).or_default() += 1);
    let mut is_left = |comment: &str| {
        left.get_mut(comment).is_some_and(|count| count.checked_sub(1).map(|rest| *count = rest).is_some())
    };
    let old_comments: HashMap<usize, &str> = comments(&unedited).into_iter().collect();

    // Each line of the result, after the line of the file that it takes the place of or follows.
    let mut lines = Vec::new();
    let (same, changed): (Vec<_>, Vec<_>) =
        line_changes(&old, &new).into_iter().partition(|change| change.tag() == DiffTag::Equal);
    for line in same.iter().flat_map(DiffOp::old_range) {
        old_comments.get(&line).map(|comment| is_left(comment));
        lines.push((Some(places[line]), old[line]));
    }
    for change in changed {
        let range = change.old_range();
        let place =
            if range.is_empty() { range.start.checked_sub(1) } else { Some(range.start) }.map(|line| places[line]);
        let lost = range.filter_map(|line| old_comments.get(&line).copied()).filter(|comment| !is_left(comment));
        lines.extend(lost.chain(new[change.new_range()].iter().copied()).map(|line| (place, line)));
    }
    lines.sort_by_key(|(place, _)| *place);
    let text: String = lines.into_iter().flat_map(|(_, line)| [line, "\n"]).collect();
    if text.parse::<toml::Table>().ok() == plain.parse().ok() { text } else { plain }
}

impl Document {
    /// The text as the file at its path is saved now: in its encoding, and each unchanged line with its own line end.
    pub(crate) fn bytes_as_saved(&self) -> Vec<u8> {
        let Self { path, text } = self;
        let bytes = std::fs::read(path).unwrap_or_default();
        let (saved, encoding, _) = UTF_8.decode(&bytes);
        let usual_end = match saved.find(['\r', '\n']).map(|at| &saved[at..]) {
            Some(rest) if rest.starts_with("\r\n") => "\r\n",
            Some(rest) if rest.starts_with('\r') => "\r",
            _ => "\n",
        };
        let saved: Vec<&str> = saved.split_inclusive(if usual_end == "\r" { '\r' } else { '\n' }).collect();
        let old: Vec<&str> = saved.iter().map(|line| line.trim_end_matches(['\r', '\n'])).collect();
        let new: Vec<&str> = text.lines().collect();
        let mut whole = String::from_iter(Encoding::for_bom(&bytes).map(|_| '\u{feff}'));
        for change in line_changes(&old, &new) {
            for (offset, index) in change.new_range().enumerate() {
                let own = saved.get(change.old_range().start + offset).filter(|_| change.tag() == DiffTag::Equal);
                match own.filter(|line| line.ends_with(['\r', '\n'])) {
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
        let forms: [fn(&str) -> Vec<u8>; 6] = [
            |text| text.replace('\n', "\r").into(),
            |text| text.into(),
            |text| text.replace('\n', "\r\n").into(),
            |text| text.replace("true\n", "true\r\n").into(),
            |text| format!("\u{feff}{text}").into(),
            utf_16,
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
    fn comments_and_the_order_of_lines_outlast_every_kind_of_edit() {
        type Edit = fn(&mut PolicyEdit);
        let revoke_second: Edit = |policy| assert!(policy.revoke(&policy.grant_ids()[1]));
        let clear: Edit = |policy| policy.set_for_tool("a", "entitlement", None);
        let put: Edit = |policy| {
            let (url, methods) = ("https://a.test/".into(), vec!["PUT".into()]);
            policy.grant(&Grant::Url { url, methods, headers: Default::default(), private: false, queries: false });
        };
        let cases: [(&str, Edit, &str); 6] = [
            (
                "sockets = [ # all\n  { address = 'a:1' }, # a\n  # about b\n  { address = 'b:1' }, # b\n]\n",
                revoke_second,
                "sockets = [ # all\n  { address = 'a:1' }, # a\n  # about b\n  # b\n]\n",
            ),
            (
                "sockets = [\n  { address = 'a:1' } # a\n]\n",
                |policy| policy.grant(&Grant::Socket { address: "b:1".into() }),
                "sockets = [\n  { address = 'a:1' }, # a\n  { address = \"b:1\" }\n]\n",
            ),
            (
                "[[network]]\nurl = 'https://a.test/'\nmethods = [\n  'GET', # reads\n]\n",
                put,
                "[[network]]\nurl = 'https://a.test/'\nmethods = [\n  'GET', # reads\n  \"PUT\",\n]\n",
            ),
            (
                "[[network]]\nurl = 'u'\n[network.headers]\nA = '1'\n[[network]] # prod\nurl = 'u'\n[network.headers]\nA = '2'\n",
                revoke_second,
                "[[network]]\nurl = 'u'\n[network.headers]\nA = '1'\n# prod\n",
            ),
            (
                "# ask Bob first\n[tools.a]\nentitlement = 'p' # ask Bob\n",
                clear,
                "# ask Bob first\n[tools.a]\n# ask Bob\n",
            ),
            (
                "tools.a.price = 1\nenv.A = '1'\ntools.a.entitlement = 'p' # e\nenv.B = '2'\ntools.b.price = 2\n",
                clear,
                "tools.a.price = 1\nenv.A = '1'\n# e\nenv.B = '2'\ntools.b.price = 2\n",
            ),
        ];
        for (before, edit, after) in cases {
            assert_eq!(String::from_utf8(edited(before.as_bytes(), edit)).unwrap(), after);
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
