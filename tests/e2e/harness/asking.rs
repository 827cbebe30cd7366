//! A server whose probe has a folder and keys, with an agent that asks and a person who decides.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::*;

pub struct Asking {
    pub server: Server,
    pub person: Person,
    pub token: String,
    pub home: Home,
}

/// Every path below a folder, with a file's contents or a link's target.
pub fn tree(folder: &Path) -> BTreeMap<PathBuf, String> {
    let mut all = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        let held = match fs::read_link(entry.path()) {
            Ok(target) => format!("link to {target:?}"),
            Err(_) if entry.path().is_dir() => {
                all.extend(tree(&entry.path()).into_iter().map(|(below, held)| (name.join(below), held)));
                "folder".into()
            }
            Err(_) => format!("{:?}", String::from_utf8_lossy(&fs::read(entry.path()).unwrap())),
        };
        all.insert(name, held);
    }
    all
}

impl Asking {
    pub const FOLDER: &str = "home/capabilities/probe/data";

    /// `more` goes at the top of the policy, and `folder` into its one folder's table.
    pub fn policy(more: &str, folder: &str) -> String {
        format!("{more}\nkeyvalue = {{}}\nfiles = [{{ host = 'data', guest = '/data', write = true {folder} }}]")
    }

    pub fn start(more: &str, folder: &str) -> Self {
        Self::on(Home::probe(&Self::policy(more, folder)))
    }

    pub fn on(home: Home) -> Self {
        fs::create_dir_all(home.path(Self::FOLDER)).unwrap();
        let server = Server::start(&home);
        Self { person: Person::at(&server, &home), token: home.token("ada", &[]), server, home }
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        self.home.write(&format!("{}/{name}", Self::FOLDER), contents);
    }

    pub fn read(&self, name: &str) -> String {
        self.home.read(&format!("{}/{name}", Self::FOLDER))
    }

    pub fn tree(&self) -> BTreeMap<PathBuf, String> {
        tree(&self.home.path(Self::FOLDER))
    }

    pub fn call(&self, list: Value) -> Value {
        self.server.call(&self.token, &[], "probe_destroy", steps(list)).json()
    }

    /// The card of a call that must wait.
    pub fn ask(&self, list: Value) -> Value {
        let answer = self.call(list);
        assert_eq!(
            code(&answer),
            "pending_approval",
            "{answer}\n{}",
            self.server.process.log().lines().rev().take(6).collect::<String>()
        );
        let waiting = self.person.waiting();
        waiting.as_array().unwrap().iter().find(|card| card["id"] == answer["error"]["approval_id"]).unwrap().clone()
    }

    pub fn approve(&self, card: &Value) -> Value {
        self.decide(card, json!({"approve": true}))
    }

    /// Returns what the agent then reads.
    pub fn decide(&self, card: &Value, decision: Value) -> Value {
        let id = card["id"].as_str().unwrap();
        assert_eq!(self.person.decide(id, decision), 200);
        let read = || self.server.get(&format!("/approvals/{id}"), &self.token);
        eventually("it ends", || read().status != 202);
        // The answer is stored a moment before the drafts are tidied away.
        eventually("it is settled", || !self.home.path("home/state/landing.json").exists());
        read().json()
    }
}
