//! The paths in a policy's text.

use std::path::{Path, PathBuf};

use toml_edit::{Item, TableLike, Value};

use super::home::{expand_tilde, portable, resolve};
use super::policy_edit::{PolicyEdit, set};

/// Changes each text of a value, a list or a table, and keeps the comments.
fn respell(item: Option<&mut Item>, spell: &dyn Fn(&str) -> Option<String>) {
    let change = |value: &mut Value| {
        if let Some(mut new) = value.as_str().and_then(spell).map(Value::from) {
            *new.decor_mut() = value.decor().clone();
            *value = new;
        }
    };
    match item {
        Some(Item::Value(Value::Array(all))) => all.iter_mut().for_each(change),
        Some(Item::Value(one @ Value::String(_))) => change(one),
        table => {
            let values = table.and_then(Item::as_table_like_mut).into_iter().flat_map(TableLike::iter_mut);
            values.filter_map(|(_, item)| item.as_value_mut()).for_each(change);
        }
    }
}

impl PolicyEdit {
    /// What a written path leads to, as far as that can be told without its variables.
    pub(crate) fn real_path(&self, written: &str) -> PathBuf {
        if written.starts_with(['{', '$']) {
            written.into()
        } else {
            resolve(&self.folder.join(expand_tilde(Path::new(written))))
        }
    }

    /// With `~`, or from the policy's folder, where it can be.
    pub(crate) fn portable(&self, path: &str) -> Option<String> {
        portable(Some(Path::new(path)).filter(|path| path.is_absolute())?, &self.folder)
    }

    /// A folder as the policy has it already, or else in its portable form.
    pub(super) fn spelling_of(&self, host: &str) -> String {
        let mut known = self.entries("files").filter_map(|grant| grant.get("host")?.as_str());
        let known = known.find(|known| self.real_path(known) == self.real_path(host));
        known.map(String::from).or_else(|| self.portable(host)).unwrap_or_else(|| host.into())
    }

    /// Spells every path so that it holds in a colleague's account too, where it can.
    pub(crate) fn make_portable(&mut self) {
        let before = self.clone();
        let granted: Vec<PathBuf> = (before.entries("files").filter(|grant| grant.get("guest").is_none()))
            .filter_map(|grant| Some(before.real_path(grant.get("host")?.as_str()?)))
            .collect();
        let anywhere = |path: &str| before.portable(path);
        // Only there does an argument's `~` stand for the user's home.
        let in_a_grant = |path: &str| {
            let is_granted = granted.iter().any(|folder| Path::new(path).starts_with(folder));
            before
                .portable(path)
                .filter(|short| is_granted && short.starts_with("~/") && before.real_path(short) == Path::new(path))
        };
        self.folders().into_iter().for_each(|grant| respell(grant.get_mut("host"), &anywhere));
        respell(self.edited.as_table_mut().get_mut("projects"), &anywhere);
        if let Some(upstream) = self.edited.as_table_mut().get_mut("upstream").and_then(Item::as_table_like_mut) {
            ["command", "cwd", "code"].into_iter().for_each(|key| respell(upstream.get_mut(key), &anywhere));
            ["args", "env"].into_iter().for_each(|key| respell(upstream.get_mut(key), &in_a_grant));
        }
    }

    /// Makes relative folders absolute, so that they mean the same after the policy has moved to `new_folder`.
    /// Returns those inside its old folder, which a server would have made on first use.
    pub(crate) fn anchor_paths(&mut self, new_folder: &Path) -> Vec<PathBuf> {
        let folder = &std::mem::replace(&mut self.folder, new_folder.into());
        let mut own = Vec::new();
        for grant in self.folders() {
            let Some(host) = grant.get("host").and_then(Item::as_str).map(String::from) else { continue };
            let is_relative = |path: &str| expand_tilde(Path::new(path)).is_relative();
            if let Some(variable) = host.strip_prefix("${") {
                let default = variable.split_once('}').and_then(|(inside, rest)| Some((inside.split_once(':')?, rest)));
                if let Some(((name, path), rest)) =
                    default.map(|((name, path), rest)| ((name, path.trim_start_matches('-')), rest))
                    && is_relative(path)
                {
                    set(grant, "host", format!("${{{name}:{}}}{rest}", resolve(&folder.join(path)).display()));
                }
            } else if is_relative(&host) && !host.starts_with(super::WORKSPACE) {
                let path = resolve(&folder.join(host));
                set(grant, "host", &*path.to_string_lossy());
                let fixed: PathBuf = path.iter().take_while(|part| !part.to_string_lossy().contains('{')).collect();
                own.extend(fixed.starts_with(resolve(folder)).then_some(fixed));
            }
        }
        own
    }

    /// Gives each granted folder another host path, made from its guest path.
    pub(crate) fn move_folders(&mut self, mut host_for: impl FnMut(&str) -> String) {
        for grant in self.folders() {
            if !grant.contains_key("guest") {
                let host = grant.get("host").and_then(Item::as_str).unwrap_or_default().replace(['{', '}'], "");
                set(grant, "guest", format!("/{}", host.trim_start_matches(['~', '.']).trim_start_matches('/')));
            }
            let host = host_for(grant.get("guest").and_then(Item::as_str).unwrap_or_default());
            set(grant, "host", host);
        }
    }

    /// The host folder, as written, that is granted at this guest path.
    pub(crate) fn folder_at(&self, guest: &str) -> Option<String> {
        self.edited.get("files")?.get(self.find("files", "guest", guest)?)?.get("host")?.as_str().map(String::from)
    }

    fn folders(&mut self) -> Vec<&mut dyn TableLike> {
        self.entries_mut("files")
    }
}
