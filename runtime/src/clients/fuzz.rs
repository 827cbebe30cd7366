//! What must hold for any file of a client's.

use std::path::Path;

use clap::ValueEnum as _;

use super::{Client, ClientFile, ClientRules, Dialect, Entry, ListedServer, Start, literal};
use crate::config::{Document, Variables};
use crate::model::Secrets;
use crate::model::fuzz::{Target, on_text};

pub(crate) const TARGETS: &[Target] = &[("client_file", client_file), ("client_value", |bytes| on_text(bytes, value))];

fn sorted(mut servers: Vec<ListedServer>) -> Vec<ListedServer> {
    servers.sort_by(|one, other| (&one.section, &one.name).cmp(&(&other.section, &other.name)));
    servers
}

fn read_entry(file: &ClientFile, server: &ListedServer) {
    // No client is named here, so no file of the user's is read.
    let rules = ClientRules::of(file, &Dialect { client: None, project: None }).unwrap();
    rules.turns_off(&server.name, &server.entry);
    let for_tools = rules.for_tools_of(&server.name, &server.entry);
    for_tools.unmovable();
    assert!(for_tools.may_apply() || for_tools.restriction("read", true).is_none(), "a restriction would be lost");
    for client in Client::value_variants() {
        let dialect = Dialect { client: Some(*client), project: Some("/project".into()) };
        dialect.timeout(&server.entry);
        if let Ok(Start::Process(process)) = dialect.start(&server.entry) {
            drop(process.package());
        }
    }
}

/// The input is read as JSON with comments, and as TOML.
fn client_file(bytes: &[u8]) {
    let Ok(text) = Document::decode(bytes) else { return };
    for client in [Client::ClaudeCode, Client::Codex] {
        let mut file = ClientFile::empty(Path::new("/project/file"), Some(client));
        file.document.text = text.clone();
        let Ok(before) = file.servers().map(sorted) else { continue };
        for server in &before {
            read_entry(&file, server);
            let Ok(Some(taken)) = file.take(&server.section, &server.name) else { continue };
            assert_eq!(file.servers().unwrap().len(), before.len() - 1);
            file.put_back(&server.section, &server.name, &taken).unwrap();
            assert!(sorted(file.servers().unwrap()) == before, "it is not put back as it was");
        }
        let entry = Entry { name: "fuzzed".into(), command: "toolcell".into(), ..Entry::default() };
        if file.set(client, &entry).is_ok() {
            let after = file.servers().unwrap();
            assert!(after.iter().any(|server| server.name == entry.name && server.is_toolcell()));
            assert!(before.iter().all(|server| server.name == entry.name || after.contains(server)));
        }
    }
}

/// The input is a value in an entry. Where the client takes it as it is, so must a policy.
fn value(text: &str) {
    let expand = |text: &str| Variables::default().expand(text, &mut Secrets::default());
    assert_eq!(expand(&literal(text)).as_deref(), Ok(text));
    for client in Client::value_variants() {
        let Ok(translated) = Dialect { client: Some(*client), project: None }.translate(text) else { continue };
        if matches!(client, Client::ClaudeDesktop | Client::Codex) {
            assert_eq!(expand(&translated).as_deref(), Ok(text));
        }
    }
}
