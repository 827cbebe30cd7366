//! What commands check of a capability before they change it.

use anyhow::{Result, bail};

use crate::config::{Diagnostic, Document, Home, Policy, Surroundings};
use crate::model::text;

pub(super) fn require(home: &Home, name: &str) -> Result<()> {
    let names = home.capability_names()?;
    if !names.iter().any(|known| known == name) {
        let hint =
            text::nearest(name, names.iter().map(String::as_str)).map(|nearest| format!("did you mean `{nearest}`?"));
        bail!(
            "there is no capability {name:?}\nhelp: {}",
            hint.as_deref().unwrap_or("`toolcell list-tools` shows them")
        );
    }
    Ok(())
}

/// Checks a policy as a server would, even a disabled one, except that its secrets may be stored later.
pub(super) fn check_policy(home: &Home, document: Document) -> Result<Policy, Diagnostic> {
    let mut around = Surroundings::of(home)?;
    let strict = Policy::resolve(document.clone(), &around);
    around.variables.stand_in = Some("unset");
    // Where the stand-in itself does not fit, such as for a URL, the unset variable is the news.
    strict.or_else(|strict| {
        Policy::resolve(document, &around).map_err(|other| if other.place == strict.place { strict } else { other })
    })
}
