//! Moving a client's servers behind Toolcell, and back. At every moment each entry is in the client's file, or in
//! the journal with its capability in place, so either command can be cut short and run again.

mod grants;
mod journal;
mod plan;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry as Slot;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

pub(crate) use self::grants::Host;
use self::journal::{Journal, Taken};
use self::plan::Move;
pub(crate) use self::plan::{ENTRY, Plan};
use super::Admin;
use crate::clients::{Client, ClientFile, Entry, Permission};
use crate::config::resolve;
use crate::store::audit::{Change, Record};

/// The client's file, and the others that hold its rules, each read once.
struct Files {
    own: ClientFile,
    others: BTreeMap<PathBuf, ClientFile>,
}

impl Files {
    fn read(path: &Path, client: Client) -> Result<Self> {
        Ok(Self { own: ClientFile::read(path, Some(client))?, others: BTreeMap::new() })
    }

    fn holding(&mut self, permission: &Permission) -> Result<&mut ClientFile> {
        let path = resolve(&permission.file);
        if path == resolve(&self.own.document.path) {
            return Ok(&mut self.own);
        }
        Ok(match self.others.entry(path) {
            Slot::Occupied(known) => known.into_mut(),
            Slot::Vacant(free) => free.insert(ClientFile::read(&permission.file, None)?),
        })
    }
}

/// What `uninstall` did.
#[derive(Default)]
pub(crate) struct Uninstalled {
    pub had_entry: bool,
    pub restored: Vec<String>,
    pub notes: Vec<String>,
}

impl Admin {
    fn note_client(&self, change: Change, file: &Path, servers: &[String]) -> Result<()> {
        let reason = Some(format!("{}: {}", file.display(), servers.join(", ")));
        self.note(Record { reason, ..Record::change(change) })
    }

    /// Carries out the plan. `entry` is Toolcell's own.
    pub(crate) async fn adopt(&self, mut plan: Plan, mut entry: Entry) -> Result<()> {
        let path = &plan.import.file;
        let origin = path.display().to_string();
        for draft in std::mem::take(&mut plan.for_login) {
            self.add_draft(draft, None, &origin).await?;
        }
        if plan.moves.is_empty() {
            return Ok(());
        }
        // The client may have written its file while the plan was made.
        let mut files = Files::read(path, plan.client)?;
        let listed = files.own.servers()?;
        let journal = &mut plan.journal;
        journal.had_entry |= journal.servers.is_empty() && listed.iter().any(|server| server.name == entry.name);
        for moved in &plan.moves {
            let server = &moved.server;
            ensure!(listed.contains(server), "the entry {} was changed meanwhile; run this again", server.name);
            let text = files.own.take(&server.section, &server.name)?.unwrap_or_default();
            entry.timeout = entry.timeout.max(plan.import.dialect_of(server).timeout(&server.entry));
            entry.approved.extend(moved.approved.iter().cloned());
            entry.passed.extend(moved.draft.variables_from_outside());
            journal.servers.retain(|taken| !taken.is_for(server));
            journal.servers.push(Taken {
                server: server.clone(),
                text,
                capability: moved.draft.name.clone(),
                has_left: false,
            });
        }
        for permission in plan.moves.iter().flat_map(|moved| &moved.permissions) {
            if files.holding(permission)?.set_permission(permission, true)? && !journal.permissions.contains(permission)
            {
                journal.permissions.push(permission.clone());
            }
        }
        files.own.set(plan.client, &entry)?;
        files.others.values().chain([&files.own]).for_each(|file| journal.note(file));
        journal.save(&self.home, path)?;

        let names: Vec<String> = plan.moves.iter().map(|moved| moved.draft.name.clone()).collect();
        for Move { draft, offer, .. } in plan.moves.drain(..) {
            self.add_draft(draft, Some(&offer), &origin).await?;
        }
        files.others.values().chain([&files.own]).try_for_each(ClientFile::save)?;
        journal.servers.iter_mut().for_each(|taken| taken.has_left |= names.contains(&taken.capability));
        journal.save(&self.home, path)?;
        self.note_client(Change::Adopted, path, &names)?;
        self.commit_records().await;
        Ok(())
    }

    /// Takes the entry `name` out of the client's file, and puts back what was adopted from it.
    pub(crate) async fn uninstall(&self, client: Client, path: &Path, name: &str) -> Result<Uninstalled> {
        let _one_at_a_time = self.lock("clients").await?;
        let journal = if name == ENTRY { Journal::of(&self.home, path)? } else { Journal::default() };
        let mut files = Files::read(path, client)?;
        let listed = files.own.servers()?;
        let section = [client.section().to_owned()];
        let own = listed.iter().find(|server| server.section == section && server.name == name);
        ensure!(own.is_none_or(|own| own.is_toolcell()), "the entry {name} is not Toolcell's, so nothing was changed");
        let mut done = Uninstalled { had_entry: own.is_some(), ..Uninstalled::default() };
        let mut is_all_back = true;
        for taken in &journal.servers {
            let server = &taken.server;
            match listed.iter().find(|other| other.section == server.section && other.name == server.name) {
                None => files.own.put_back(&server.section, &server.name, &taken.text)?,
                Some(other) if other == server => {}
                Some(_) => {
                    done.notes.push(format!("{} has a newer entry, which stays", server.name));
                    is_all_back = false;
                    continue;
                }
            }
            done.restored.push(server.name.clone());
        }
        files.own.take(&section, name)?;
        for permission in &journal.permissions {
            files.holding(permission)?.set_permission(permission, false)?;
        }
        if done.had_entry || !journal.servers.is_empty() {
            // If Toolcell was installed before it adopted, the bytes from before still have its entry.
            let own_original = journal.original(&files.own).filter(|_| !journal.had_entry);
            files.own.replace_with(&own_original.unwrap_or_else(|| files.own.bytes()))?;
        }
        for file in files.others.values().filter(|file| file.original.is_some()) {
            file.replace_with(&journal.original(file).unwrap_or_else(|| file.bytes()))?;
        }

        let others = Journal::capabilities_of_others(&self.home, path)?;
        for capability in journal.servers.iter().map(|taken| &taken.capability) {
            if self.home.policy(capability).exists() && !others.contains(capability) {
                let place = self.remove(capability, false).await?;
                done.notes.extend(
                    place.map(|place| format!("the policy and data of {capability} are in {}", place.display())),
                );
            }
        }
        let kept = Journal::path(&self.home, path);
        if !is_all_back {
            let aside = kept.with_extension(format!("{}.old", crate::model::id::now_ms()));
            fs::rename(&kept, &aside).with_context(|| format!("cannot move {}", kept.display()))?;
            done.notes.push(format!("the older entries are in {}", aside.display()));
        } else if !journal.servers.is_empty() {
            fs::remove_file(&kept).with_context(|| format!("cannot delete {}", kept.display()))?;
        }
        if done.had_entry || !done.restored.is_empty() {
            self.note_client(Change::Uninstalled, path, &done.restored)?;
            self.commit_records().await;
        }
        Ok(done)
    }
}
