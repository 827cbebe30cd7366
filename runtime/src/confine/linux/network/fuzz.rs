//! What must hold for whatever a confined process asks its resolver.

use std::sync::{Arc, LazyLock};

use simple_dns::Packet;

use super::{Names, Network};
use crate::config::Grants;
use crate::grants::CallGrants;
use crate::model::fuzz::Target;
use crate::model::{Budget, Kind};

pub(crate) const TARGETS: &[Target] = &[("dns", dns)];

fn dns(query: &[u8]) {
    static GRANTS: LazyLock<Arc<Grants>> = LazyLock::new(|| {
        crate::config::fuzz::resolved(b"network = [{ url = 'https://api.example/' }]").unwrap().grants
    });
    let network = Network {
        grants: Arc::new(CallGrants::new("fuzzed".into(), Arc::default(), GRANTS.clone(), Kind::Query)),
        clients: Arc::default(),
        names: Names::default(),
        authority: None,
        connections: Budget::new(0, 0).hold(()),
        stop: Default::default(),
    };
    let Some(reply) = network.answer(query) else { return };
    let own = rustix::system::uname().nodename().to_string_lossy().to_lowercase();
    for answer in Packet::parse(&reply).unwrap().answers {
        let name = answer.name.to_string().to_lowercase();
        assert!(["api.example", "localhost", &own].contains(&name.trim_end_matches('.')), "{name} is not granted");
    }
}
