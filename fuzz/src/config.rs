//! The parsers of settings, and a stand-in for what they name.

#[path = "../../runtime/src/config/units.rs"]
pub(crate) mod units;
#[path = "../../runtime/src/config/url_rule.rs"]
pub(crate) mod url_rule;

pub(crate) struct Diagnostic;

impl Diagnostic {
    fn new(_: String) -> Self {
        Self
    }

    fn help(self, _: &str) -> Self {
        self
    }
}
