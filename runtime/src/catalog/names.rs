//! The names that tools are served under.

use crate::model::id;

/// Clients add a prefix of their own, and stop at 64.
const LONGEST: usize = 46;
const KEPT: usize = 37;

/// `<capability>_<tool>`, in the characters and length that every client accepts.
pub(crate) fn served_name(capability: &str, tool: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let name: String = format!("{capability}_{tool}").chars().map(plain).collect();
    if name.len() <= LONGEST { name } else { format!("{}_{}", &name[..KEPT], &id::sha256(&name)[..8]) }
}

/// Whether a served name could be one of this capability's.
pub(crate) fn may_serve(capability: &str, served: &str) -> bool {
    let prefix = format!("{capability}_");
    served.starts_with(prefix.get(..KEPT).unwrap_or(&prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_plain_short_and_stable() {
        assert_eq!(served_name("kv", "get:größe"), "kv_get_gr__e");
        assert_eq!(served_name("a", &"x".repeat(44)).len(), 46);
        let long = format!("a_{}", "x".repeat(45));
        assert_eq!(served_name("a", &"x".repeat(45)), format!("{}_{}", &long[..37], &id::sha256(&long)[..8]));
        assert!(may_serve(&"c".repeat(50), &served_name(&"c".repeat(50), "t")));
    }
}
