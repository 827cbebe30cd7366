//! What must hold for what registries say, and for values that are imported.

use super::import_values::Values;
use super::secrets::own_variable;
use super::{InstallOptions, PackageRequest, ServerJson};
use crate::clients::literal;
use crate::config::{Grant, Variables};
use crate::model::Secrets;
use crate::model::fuzz::{Target, on_text};

pub(crate) const TARGETS: &[Target] = &[
    ("server_json", server_json),
    ("imported_value", |bytes| on_text(bytes, imported_value)),
    ("package_manager", |bytes| on_text(bytes, super::package::fuzz::settings_and_report)),
];

fn expanded(text: &str, stored: impl IntoIterator<Item = (String, String)>) -> String {
    let mut variables = Variables::default();
    variables.stored.extend(stored);
    variables.expand(text, &mut Secrets::default()).unwrap()
}

/// A stranger's text names no secret but those of its own capability.
fn server_json(bytes: &[u8]) {
    let Ok(server) = ServerJson::parse(bytes) else { return };
    server.default_name();
    let Ok(Some(spec)) = server.package_spec() else { return };
    let mut request = PackageRequest::for_version("fuzzed", spec, InstallOptions::default());
    let (secrets, _) = server.complete(&mut request);
    assert!(secrets.iter().all(|name| name.starts_with(own_variable("fuzzed", "").trim_end_matches('_'))));
    let of_env = request.grants.iter().filter_map(|grant| match grant {
        Grant::Env { value, .. } => Some(value),
        _ => None,
    });
    for value in request.args.iter().chain(of_env) {
        expanded(value, secrets.iter().map(|name| (name.clone(), String::new())));
    }
}

/// The input is an argument and a variable's value. It means the same once its secrets are moved out.
fn imported_value(text: &str) {
    let mut values = Values::of("fuzzed");
    let written = literal(text);
    let moved =
        [values.argument("1", "", &written), values.argument("2", "--token", &written), values.secret("KEY", &written)];
    for moved in moved {
        assert_eq!(expanded(&moved, values.secrets.clone()), text);
    }
}
