//! What a provider says about itself.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What a call may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Query,
    Action,
    Job,
}

impl Kind {
    pub(crate) fn writes(self) -> bool {
        self != Self::Query
    }

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Query => "query",
            Self::Action => "action",
            Self::Job => "job",
        }
    }
}

/// One tool, under the name that its provider gave it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tool {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    pub description: String,
    pub kind: Kind,
    pub destructive: bool,
    pub input_schema: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    /// The author's template for a call in a person's words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record: Option<String>,
}

/// A component's answer to `describe`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    pub description: String,
    pub tools: Vec<Tool>,
    #[serde(default)]
    pub needs: Vec<Need>,
}

/// Something that a component asks for. Asking grants nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Need {
    #[serde(flatten)]
    pub wanted: Wanted,
    #[serde(default)]
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub(crate) enum Wanted {
    Folder {
        guest: String,
        #[serde(default)]
        write: bool,
    },
    Url {
        url: String,
        #[serde(default)]
        methods: Vec<String>,
        /// Values name the secrets that they need as `${NAME}`.
        #[serde(default)]
        headers: std::collections::BTreeMap<String, String>,
    },
    /// A value that the guest reads from its environment.
    Secret {
        name: String,
    },
    Keyvalue,
}
