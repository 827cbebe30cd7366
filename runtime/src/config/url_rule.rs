//! Which URLs and addresses a network grant covers. Pure functions: nothing here connects.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::{Host, Url};

use super::Diagnostic;
use crate::model::may_climb;

#[derive(Clone, Debug, PartialEq)]
enum Hosts {
    Any,
    /// The suffix, with its leading dot.
    Below(String),
    Exactly(Host),
}

/// A scheme, hosts, a port and a path prefix.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct UrlRule {
    scheme: String,
    hosts: Hosts,
    port: Option<u16>,
    path: String,
}

/// A URL's host without the dot that may end a full name. The parser has made it lower-case.
fn host_of(url: &Url) -> Option<Host<&str>> {
    Some(match url.host()? {
        Host::Domain(name) => Host::Domain(name.strip_suffix('.').unwrap_or(name)),
        address => address,
    })
}

impl UrlRule {
    pub(crate) fn parse(text: &str) -> Result<Self, Diagnostic> {
        let wrong = |what: &str| {
            Diagnostic::new(format!("this URL {what}"))
                .help("write it like \"https://api.example.com/v1/\", \"https://*.example.com\" or \"https://*\"")
        };
        let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| wrong("is not an http or https address"))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(wrong("has a user name or password, which belong in `headers`"));
        }
        if url.query().is_some() || url.fragment().is_some() {
            return Err(wrong("has a query or fragment, which a grant cannot check"));
        }
        let hosts = match host_of(&url).ok_or_else(|| wrong("has no host"))? {
            Host::Domain("*") => Hosts::Any,
            Host::Domain(name) if name.trim_start_matches("*.").contains('*') => {
                return Err(wrong("has a `*` inside its host"));
            }
            Host::Domain(name) if name.starts_with("*.") => Hosts::Below(name[1..].into()),
            host => Hosts::Exactly(host.to_owned()),
        };
        // A path is a prefix already, so a closing `/*` adds nothing.
        let path = url.path().trim_end_matches('*');
        if path.contains('*') || (path != url.path() && !path.ends_with('/')) {
            return Err(wrong("has a `*` in its path, which is matched as a prefix of whole segments"));
        }
        Ok(Self { scheme: url.scheme().into(), hosts, port: url.port_or_known_default(), path: path.into() })
    }

    pub(crate) fn names_one_host(&self) -> bool {
        matches!(self.hosts, Hosts::Exactly(_))
    }

    /// Whether the rule covers the URL. Send this very `Url`, whose dot segments are resolved.
    pub(crate) fn covers(&self, url: &Url) -> bool {
        let host = host_of(url).is_some_and(|host| self.covers_host(&host));
        let anonymous = url.username().is_empty() && url.password().is_none();
        host && anonymous
            && url.scheme() == self.scheme
            && url.port_or_known_default() == self.port
            && self.covers_path(url.path())
    }

    pub(crate) fn covers_host(&self, host: &Host<&str>) -> bool {
        match (&self.hosts, host) {
            (Hosts::Any, _) => true,
            (Hosts::Below(suffix), Host::Domain(name)) => name.len() > suffix.len() && name.ends_with(suffix),
            (Hosts::Exactly(granted), host) => granted == host,
            _ => false,
        }
    }

    pub(crate) fn port(&self) -> Option<u16> {
        self.port
    }

    pub(crate) fn is_https(&self) -> bool {
        self.scheme == "https"
    }

    fn covers_path(&self, path: &str) -> bool {
        let Some(rest) = path.strip_prefix(&self.path) else { return false };
        let whole_segments = self.path.ends_with('/') || rest.is_empty() || rest.starts_with('/');
        whole_segments && (self.path == "/" || !may_climb(rest))
    }

    pub(crate) fn is_every_host(&self) -> bool {
        self.hosts == Hosts::Any
    }

    /// Whether the rule names an address, or `localhost`, itself.
    pub(crate) fn names_address(&self) -> bool {
        matches!(&self.hosts, Hosts::Exactly(host) if !matches!(host, Host::Domain(name) if name != "localhost"))
    }

    /// Orders rules so that the one that says most about a URL comes last.
    pub(crate) fn precision(&self) -> (usize, usize) {
        let host = match &self.hosts {
            Hosts::Any => 0,
            Hosts::Below(suffix) => suffix.len(),
            Hosts::Exactly(_) => usize::MAX,
        };
        (host, self.path.len())
    }
}

/// Whether a URL's host is this machine.
pub(crate) fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// Whether an address belongs to the public internet, by IANA's special-purpose registries.
pub(crate) fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let special = matches!(
        address.octets(),
        [0 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [192, 88, 99, _] | [198, 18 | 19, ..]
    );
    !(special || address.is_loopback() || address.is_private() || address.is_link_local() || address.is_documentation())
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let inner = |high: u16, low: u16| is_public_v4(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)));
    match address.segments() {
        // Mapped, NAT64 and 6to4 addresses lead to the IPv4 address inside them.
        [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            inner(high, low)
        }
        [0x2001, 0..=0x1ff | 0xdb8, ..] | [0x3fff, 0..=0xfff, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(rule: &str, url: &str) -> bool {
        UrlRule::parse(rule).unwrap().covers(&Url::parse(url).unwrap())
    }

    #[test]
    fn a_wildcard_covers_subdomains_only() {
        let rule = "https://*.shop.test";
        assert!(covers(rule, "https://a.shop.test/"));
        assert!(covers(rule, "https://A.SHOP.TEST./"));
        assert!(!covers(rule, "https://shop.test/"));
        assert!(!covers(rule, "https://myshop.test/"));
        assert!(!covers(rule, "https://a.shop.test.evil.test/"));
    }

    #[test]
    fn a_prefix_cannot_be_climbed_out_of() {
        for path in ["../admin", "%2e%2e/admin", "..%2fadmin", "..;/admin", "%252e%252e/admin", "x%5c..%5c..%5cadmin"] {
            assert!(!covers("https://a.test/v1/", &format!("https://a.test/v1/{path}")), "{path}");
        }
        assert!(covers("https://a.test/v1/", "https://a.test/v1/group%2Fname?q=../x"));
        assert!(covers("https://a.test/v1/*", "https://a.test/v1/a..b"));
    }

    #[test]
    fn a_prefix_is_whole_segments() {
        assert!(!covers("https://a.test/v1", "https://a.test/v10"));
        assert!(covers("https://a.test/v1", "https://a.test/v1"));
        assert!(covers("https://a.test/v1", "https://a.test/v1/x"));
    }

    #[test]
    fn scheme_port_and_userinfo_count() {
        assert!(covers("https://a.test", "https://a.test:443/x"));
        for url in ["http://a.test/", "https://a.test:8443/", "https://user@a.test/", "https://a.test@b.test/"] {
            assert!(!covers("https://a.test", url), "{url}");
        }
    }

    #[test]
    fn rules_that_would_mislead_are_refused() {
        for rule in [
            "a.test",
            "ftp://a.test",
            "https://u:p@a.test",
            "https://a.test/?x=1",
            "https://a*.test",
            "https://a.test/*/x",
        ] {
            assert!(UrlRule::parse(rule).is_err(), "{rule}");
        }
    }

    #[test]
    fn only_the_public_internet_is_public() {
        let private = "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 224.0.0.1 \
            255.255.255.255 198.18.0.1 :: ::1 fe80::1 fd00:ec2::254 ff02::1 ::ffff:127.0.0.1 64:ff9b::a00:1 2002:7f00:1:: 2001::1";
        for address in private.split_whitespace() {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
        for address in ["1.1.1.1", "172.32.0.1", "2606:4700::1111", "::ffff:8.8.8.8"] {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }
}
