//! The parsers of settings, and stand-ins for what they and the store name.

#[path = "../../runtime/src/config/units.rs"]
pub(crate) mod units;
#[path = "../../runtime/src/config/url_rule.rs"]
pub(crate) mod url_rule;

use std::num::NonZeroU32;
use std::path::PathBuf;

pub(crate) struct Diagnostic;

impl Diagnostic {
    fn new(_: String) -> Self {
        Self
    }

    fn help(self, _: &str) -> Self {
        self
    }
}

pub(crate) struct Home {
    pub root: PathBuf,
}

impl Home {
    pub(crate) fn state(&self) -> PathBuf {
        unreachable!("no store is opened")
    }
}

pub(crate) struct Settings {
    pub store: StoreSettings,
}

pub(crate) struct StoreSettings {
    pub url: Option<String>,
    pub reserve: units::Size,
    pub connections: NonZeroU32,
}

pub(crate) struct Variables;

impl Variables {
    pub(crate) fn fill(_: &Home, _: &str) -> Result<String, String> {
        unreachable!("no store is opened")
    }
}
