//! Installing a component. It is prepared in memory, where a person can agree to each grant, and written last.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};

use super::needs::{self, Proposal};
use super::policy::{check_policy, check_unchanged, host_path, read_accepted};
use super::source::is_file;
use super::wassette::Translation;
use super::{Admin, Source, previous, remove};
use crate::catalog::{self, Capability};
use crate::config::{
    DEFAULT_POLICY, Diagnostic, Document, Grant, Home, Policy, PolicyEdit, Settings, check_name, guest_path,
};
use crate::model::{Manifest, Need, Wanted};
use crate::platform;
use crate::provider::component::{self, Component, Sandbox};
use crate::store::audit::{Change, Record};

/// An installation that has written nothing yet.
pub(crate) struct Install {
    pub name: String,
    pub is_update: bool,
    /// What a Wassette policy says that cannot be said here, each with its reason.
    pub not_carried: Vec<String>,
    /// The variables that the new grants use.
    pub secrets: Vec<String>,
    home: Home,
    sandbox: Arc<Sandbox>,
    source: Source,
    component: Arc<Component>,
    policy: PolicyEdit,
    /// The policy that it starts from, before any new grant.
    starting: Policy,
    /// The policy that it will replace.
    before: Option<Document>,
    is_policy_given: bool,
    grants_writing: bool,
}

pub(crate) struct Installed {
    pub capability: Capability,
    /// Where the policy that a given one replaced is kept.
    pub old_policy: Option<PathBuf>,
}

/// A policy from elsewhere, and what could not be carried over from it.
fn given_policy(home: &Home, name: &str, path: &Path) -> Result<(PolicyEdit, Vec<String>)> {
    let document = Document::read(&std::path::absolute(path)?)?;
    if path
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("yaml") || extension.eq_ignore_ascii_case("yml"))
    {
        let Translation { policy, left, .. } = Translation::of(&document, home, name)?;
        return Ok((policy, left));
    }
    let mut policy = PolicyEdit::of(&document)?;
    for folder in policy.anchor_paths(&home.capability(name)) {
        fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    }
    Ok((policy, Vec::new()))
}

impl Admin {
    /// Starts from the `given` policy, else from the capability's own, else from one that grants nothing.
    pub(crate) async fn prepare_install(
        &self,
        source: Source,
        name: Option<&str>,
        given: Option<&Path>,
        sandbox: Arc<Sandbox>,
    ) -> Result<Install> {
        let home = self.home.clone();
        let name = name.unwrap_or(&source.name).to_owned();
        check_name(&name)
            .map_err(|error| error.help("pass --name with up to 64 lower-case letters, digits and hyphens"))?;
        let component = source.describe(&sandbox).await?;
        let path = home.policy(&name);
        let is_update = path.try_exists().with_context(|| format!("cannot read the policy of {name}"))?;
        let before = Document::read(&path);
        let (policy, not_carried) = match given {
            Some(given) => given_policy(&home, &name, given)?,
            None if is_update => (PolicyEdit::of(&read_accepted(&home, &name)?)?, Vec::new()),
            None => (PolicyEdit::of(&Document { path: path.clone(), text: DEFAULT_POLICY.into() })?, Vec::new()),
        };
        ensure!(
            policy.is_for_component(),
            "this policy is an upstream's or a page's, which has no component\nhelp: choose another --name or --policy"
        );
        // Errors in a given policy should point into the file that its author can see.
        let starting = check_policy(&home, policy.document(&path)).map_err(|mut error| {
            if let Some((given, place)) = given.zip(error.place.as_mut()) {
                *place = place.replace(&*path.to_string_lossy(), &given.to_string_lossy());
            }
            error
        })?;
        ensure!(
            given.is_none() || starting.sha256().is_none_or(|pin| pin == component.digest),
            "the given policy pins another component; this one's digest is {}",
            component.digest
        );
        Ok(Install {
            name,
            is_update,
            not_carried,
            secrets: Vec::new(),
            home,
            sandbox,
            source,
            component,
            policy,
            starting,
            before: before.ok(),
            is_policy_given: given.is_some(),
            grants_writing: false,
        })
    }

    pub(crate) async fn install(&self, install: &Install) -> Result<Installed> {
        let Install { name, home, source, component, is_update, .. } = install;
        let mut policy = install.policy.clone();
        let old_version = (policy.get("source").map(String::from), policy.pin());
        match &source.origin {
            Some(origin) => policy.set("source", policy.portable(origin).unwrap_or_else(|| origin.clone())),
            None => policy.remove("source"),
        }
        policy.set("sha256", &component.digest);
        policy.make_portable();
        let document = policy.document(&home.policy(name));
        let capability = install.load(&document).await.map_err(|mut error| {
            // The text that this would point into has not been written anywhere.
            error.downcast_mut::<Diagnostic>().into_iter().for_each(|found| found.place = None);
            error
        })?;
        if !is_update {
            ensure!(!document.path.exists(), "{name} was added meanwhile, so nothing was written; try again");
            self.retire_leftovers(name).await?;
        }
        let one_at_a_time = self.lock("policies").await?;
        ensure!(*is_update || !document.path.exists(), "{name} was added meanwhile, so nothing was written; try again");
        install.before.iter().try_for_each(check_unchanged)?;
        let old_policy =
            (install.is_policy_given && *is_update).then(|| remove::keep_policy(home, name)).transpose()?;
        let is_new_version = *is_update && old_version != (policy.get("source").map(String::from), policy.pin());
        (if is_new_version { previous::keep(home, name, &document.text) } else { Ok(()) })
            .and_then(|()| write_files(home, name, &source.wasm, &document))
            .and_then(|()| {
                ignore_component(home, name, source.origin.as_deref().is_some_and(|origin| !is_file(origin)))
            })
            .with_context(|| format!("cannot write to {}", home.capability(name).display()))?;
        let change = if *is_update { Change::CapabilityUpdated } else { Change::CapabilityAdded };
        let details = Record {
            component: Some(component.digest.clone()),
            reason: Some(format!("{name}: from {}", source.path.display())),
            ..Record::default()
        };
        let before = install.before.as_ref().map(|before| before.text.as_str());
        self.note_policy(change, name, [before, Some(&document.text)], details)?;
        self.accept_own_change(
            name,
            install.before.as_ref().filter(|_| !install.is_policy_given),
            Some(&document.text),
        )?;
        drop(one_at_a_time);
        self.commit_records().await;
        Ok(Installed { capability, old_policy })
    }
}

impl Install {
    pub(crate) fn manifest(&self) -> &Manifest {
        &self.component.manifest
    }

    /// The version that this one would replace, if it still loads.
    pub(crate) async fn replaced(&self) -> Option<Arc<Component>> {
        Source::read(&self.home.component(&self.name).to_string_lossy()).ok()?.describe(&self.sandbox).await.ok()
    }

    /// The needs that the policy does not meet, and those for which one of `folders` was chosen.
    pub(crate) fn open_needs(&self, folders: &BTreeMap<String, String>) -> Result<Vec<Need>> {
        let is_for = |guest: &String, need: &Need| matches!(&need.wanted, Wanted::Folder { guest: asked, .. } if guest_path(asked).as_ref() == Ok(guest));
        let needs = &self.manifest().needs;
        if let Some(guest) = folders.keys().find(|guest| !needs.iter().any(|need| is_for(guest, need))) {
            bail!(
                "the component asks for no folder at {guest}\nhelp: add it without --folder, then run `toolcell grant {} --read FOLDER --at {guest}`",
                self.name
            );
        }
        let is_open = |need: &&Need| {
            folders.keys().any(|guest| is_for(guest, need)) || !needs::is_met(need, &self.starting.grants)
        };
        Ok(needs.iter().filter(is_open).cloned().collect())
    }

    /// Fails if no grant may meet the need.
    pub(crate) fn propose(&self, need: &Need) -> Result<Proposal> {
        Proposal::to_meet(need, &self.name)
    }

    /// A need for a folder is met with the `chosen` one, else the one that is granted there, else a new one.
    pub(crate) fn accept(&mut self, Proposal { mut grant, secrets }: Proposal, chosen: Option<&Path>) -> Result<()> {
        match &mut grant {
            Grant::Folder { guest: Some(guest), host, quota, .. } => {
                if let Some(folder) = chosen.map(host_path).transpose()?.or_else(|| self.policy.folder_at(guest)) {
                    *host = folder;
                    *quota = None;
                }
            }
            // Methods are added to those that the URL has.
            Grant::Url { url, methods, .. }
                if methods.is_empty() && self.starting.grants.network.iter().any(|granted| granted.written == *url) =>
            {
                methods.push("GET".into())
            }
            _ => {}
        }
        self.grants_writing |= grant.writes();
        self.policy.grant(&grant);
        self.secrets.extend(secrets);
        Ok(())
    }

    /// Whether it can newly change things, and the policy does not say which calls wait for a person.
    pub(crate) fn lacks_approval(&self) -> bool {
        self.grants_writing && !self.policy.has("approval")
    }

    pub(crate) fn set_approval(&mut self, approval: &str) {
        self.policy.set("approval", approval);
    }

    /// Describes one of its tools, unless the policy does.
    pub(crate) fn describe_tool(&mut self, tool: &str, description: String) {
        if self.manifest().tools.iter().any(|own| own.name == tool) && !self.policy.has_for_tool(tool, "description") {
            self.policy.set_for_tool(tool, "description", Some(description.into()));
        }
    }

    /// Loads the capability as a server would, so that nothing broken is ever installed.
    async fn load(&self, document: &Document) -> Result<Capability> {
        let policy = check_policy(&self.home, document.clone())?;
        let offer = component::offer(&self.sandbox, self.component.clone(), &policy)?;
        catalog::serve(&self.name, policy.into(), offer, &Settings::read(&self.home)?).await
    }
}

/// Tells git whether to leave the component out, and keeps any other rule there.
fn ignore_component(home: &Home, name: &str, is_ignored: bool) -> std::io::Result<()> {
    const RULE: &str = "/component.wasm";
    let file = home.capability(name).join(".gitignore");
    let before = if file.exists() && !file.is_symlink() { fs::read_to_string(&file)? } else { String::new() };
    if before.lines().any(|rule| rule == RULE) == is_ignored {
        return Ok(());
    }
    let rules = before.lines().filter(|rule| *rule != RULE).chain(is_ignored.then_some(RULE));
    platform::replace_atomically(&file, rules.map(|rule| format!("{rule}\n")).collect::<String>().as_bytes())
}

/// Swaps component and pin together, as far as a running server can tell. A crash between the two
/// leaves a pin that does not match, which turns the capability off.
fn write_files(home: &Home, name: &str, wasm: &[u8], policy: &Document) -> std::io::Result<()> {
    let folder = home.capability(name);
    if !folder.exists() {
        platform::create_folder_durably(&home.capabilities())?;
        let new = tempfile::tempdir_in(home.capabilities())?;
        for (file, bytes) in [("component.wasm", wasm), ("policy.toml", policy.text.as_bytes())] {
            let mut file = fs::File::create(new.path().join(file))?;
            file.write_all(bytes)?;
            file.sync_data()?;
        }
        platform::sync_folder(new.path())?;
        fs::rename(new.path(), folder)?;
        return platform::sync_folder(&home.capabilities());
    }
    let place_component = platform::prepare_replace(home.component(name), wasm)?;
    let place_policy = platform::prepare_write(&policy.path, &policy.bytes_as_saved())?;
    place_component().and_then(|()| place_policy())
}
