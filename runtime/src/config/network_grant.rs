//! `[[network]]`: a URL prefix, its methods, and the headers that the host adds.

use std::collections::BTreeMap;

use http::{HeaderMap, HeaderName, HeaderValue, Method};
use toml::Spanned;

use super::Diagnostic;
use super::policy::Expander;
use super::policy_file::WrittenNetwork;
use super::url_rule::UrlRule;
use crate::model::Secrets;

/// What becomes of a request once its caller has been given private data.
#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum AfterPrivate {
    Ask,
    Allow,
    Deny,
}

#[derive(Debug, PartialEq)]
pub(crate) struct NetworkGrant {
    /// The URL as the policy has it, with variables not filled in, so that it can be shown.
    pub written: String,
    pub rule: UrlRule,
    pub methods: Vec<Method>,
    pub headers: HeaderMap,
    /// What the headers hold that a response must not pass on to the guest.
    pub secrets: Secrets,
    /// Whether the host may be at an address that is not public.
    pub private: bool,
    /// Whether a query may use every method, for APIs that read with POST.
    pub queries: bool,
    pub after_private: AfterPrivate,
}

impl NetworkGrant {
    /// CONNECT would be a raw socket, and TRACE would echo the secret headers.
    pub(crate) const GRANTABLE: [Method; 7] =
        [Method::GET, Method::HEAD, Method::POST, Method::PUT, Method::PATCH, Method::DELETE, Method::OPTIONS];

    pub(super) fn resolve(written: &WrittenNetwork, values: &mut Expander<'_>) -> Result<Self, Diagnostic> {
        let document = values.document;
        let at_url = |error| document.at(written.url.span(), error);
        let rule = UrlRule::parse(&values.expand(&written.url)?.0).map_err(at_url)?;
        if rule.is_every_host() && !written.headers.is_empty() {
            return Err(at_url(
                Diagnostic::new("a grant for every host cannot carry headers: any server could read them")
                    .help("put the headers in a grant that names its host"),
            ));
        }
        let methods = match &written.methods {
            None => vec![Method::GET, Method::HEAD],
            Some(names) => {
                let methods = names.get_ref().0.iter().map(|name| Self::method(name));
                methods.collect::<Result<_, _>>().map_err(|error| document.at(names.span(), error))?
            }
        };
        let (headers, secrets) = resolve_headers(&written.headers, values)?;
        let private = written.private || rule.names_address();
        let usual = if rule.is_every_host() { AfterPrivate::Ask } else { AfterPrivate::Allow };
        Ok(Self {
            written: written.url.get_ref().clone(),
            rule,
            methods,
            headers,
            secrets,
            private,
            queries: written.queries,
            after_private: written.after_private.unwrap_or(usual),
        })
    }

    /// Lets an installer download from an address that the user has set, which may be on their own network.
    pub(crate) fn for_download(url: &str, authorization: Option<&str>) -> Result<Self, Diagnostic> {
        let mut headers = HeaderMap::new();
        let mut secrets = Secrets::default();
        if let Some(authorization) = authorization {
            let value = HeaderValue::try_from(authorization)
                .map_err(|_| Diagnostic::new("the registry's token is malformed"))?;
            headers.insert(http::header::AUTHORIZATION, value);
            secrets.add(authorization.split_whitespace().last().unwrap_or_default());
        }
        let rule = UrlRule::parse(url)?;
        let methods = vec![Method::GET, Method::HEAD];
        Ok(Self {
            written: url.into(),
            private: rule.names_one_host(),
            rule,
            methods,
            headers,
            secrets,
            queries: false,
            after_private: AfterPrivate::Allow,
        })
    }

    pub(crate) fn method(name: &str) -> Result<Method, Diagnostic> {
        Self::GRANTABLE.into_iter().find(|method| method.as_str().eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
            Diagnostic::new(format!("the method {name:?} cannot be granted"))
                .help("the methods are GET, HEAD, POST, PUT, PATCH, DELETE and OPTIONS")
        })
    }
}

/// The headers, and the secrets in them: every variable, and every value of a header whose name
/// marks it as a credential.
pub(super) fn resolve_headers(
    written: &BTreeMap<String, Spanned<String>>,
    values: &mut Expander<'_>,
) -> Result<(HeaderMap, Secrets), Diagnostic> {
    let mut headers = HeaderMap::new();
    let mut secrets = Secrets::default();
    for (name, value) in written {
        let document = values.document;
        let wrong = |message: String| document.at(value.span(), Diagnostic::new(message));
        let (text, found) = values.expand(value)?;
        let key = HeaderName::try_from(name).map_err(|_| wrong(format!("{name:?} is not a header's name")))?;
        let mut header = HeaderValue::try_from(text.trim())
            .map_err(|_| wrong(format!("the value of {name} has a line break or a control character")))?;
        header.set_sensitive(true);
        found.iter().for_each(|secret| secrets.add(secret.trim()));
        if is_credential(name) {
            secrets.add(text.split_whitespace().last().unwrap_or_default());
        }
        headers.insert(key, header);
    }
    Ok((headers, secrets))
}

/// Whether the name of a header, a variable or a flag marks its value as a credential.
pub(crate) fn is_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["auth", "cookie", "key", "token", "secret", "passw", "credential"].iter().any(|word| name.contains(word))
        || name.ends_with("_pat")
}
