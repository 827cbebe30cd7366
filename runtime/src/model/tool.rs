//! What a provider says about itself.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::UriTemplate;
use super::limits;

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

/// What something is to a client. To the gate, each is a tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    #[default]
    Tool,
    Resource {
        uri: UriTemplate,
        mime_type: Option<String>,
    },
    Prompt,
    /// Suggestions for a prompt's arguments or a template's variables.
    Completion {
        of: Box<Role>,
    },
}

/// The kinds of [`Role`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Feature {
    Tool,
    Resource,
    Prompt,
    Completion,
}

impl Feature {
    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Tool => "tool",
            Self::Resource => "resource",
            Self::Prompt => "prompt",
            Self::Completion => "completion",
        }
    }

    /// How the catalog and the audit log name one. No tool's served name has a colon.
    pub(crate) fn key(self, name: &str) -> String {
        match self {
            Self::Tool => name.into(),
            Self::Completion => format!("complete:{name}"),
            feature => format!("{}:{name}", feature.noun()),
        }
    }
}

impl Role {
    pub(crate) fn feature(&self) -> Feature {
        match self {
            Self::Tool => Feature::Tool,
            Self::Resource { .. } => Feature::Resource,
            Self::Prompt => Feature::Prompt,
            Self::Completion { .. } => Feature::Completion,
        }
    }

    pub(crate) fn is_tool(&self) -> bool {
        *self == Self::Tool
    }

    pub(crate) fn template(&self) -> Option<&UriTemplate> {
        if let Self::Resource { uri, .. } = self { Some(uri) } else { None }
    }

    /// Whether it is a resource that the URI may mean.
    pub(crate) fn fits(&self, uri: &str) -> bool {
        uri.len() <= limits::URI_BYTES && self.template().is_some_and(|template| template.values_in(uri).is_some())
    }

    pub(crate) fn key(&self, name: &str) -> String {
        match self {
            Self::Completion { of } => Feature::Completion.key(&of.key(name)),
            role => role.feature().key(name),
        }
    }
}

/// A prompt's argument.
#[derive(Serialize)]
pub(crate) struct Argument {
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    pub required: bool,
}

/// One tool, under the name that its provider gave it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tool {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// As MCP lists them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub icons: Option<Value>,
    /// What an upstream says of it. Nothing here relies on it.
    pub idempotent_hint: Option<bool>,
    pub description: String,
    pub kind: Kind,
    pub destructive: bool,
    pub input_schema: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    /// The author's template for a call in a person's words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record: Option<String>,
    #[serde(default, skip_serializing_if = "Role::is_tool")]
    pub role: Role,
}

impl Tool {
    /// A query that takes any object, and says nothing of itself.
    pub(crate) fn query(name: &str, role: Role) -> Self {
        Self {
            name: name.into(),
            title: None,
            icons: None,
            idempotent_hint: None,
            description: String::new(),
            kind: Kind::Query,
            destructive: false,
            input_schema: json!({"type": "object"}),
            output_schema: None,
            record: None,
            role,
        }
    }

    /// Its arguments become a schema, so that the gate checks them.
    pub(crate) fn prompt(name: &str, arguments: impl Iterator<Item = Argument>) -> Self {
        let mut properties = serde_json::Map::new();
        let mut needed = Vec::new();
        for Argument { name, description, required } in arguments {
            needed.extend(required.then(|| name.clone()));
            properties.insert(name, json!({"type": "string", "description": description}));
        }
        let input_schema =
            json!({"type": "object", "properties": properties, "required": needed, "additionalProperties": false});
        Self { input_schema, ..Self::query(name, Role::Prompt) }
    }

    pub(crate) fn arguments(&self) -> Vec<Argument> {
        let schema = &self.input_schema;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let argument = |(name, property): (&String, &Value)| Argument {
            required: schema["required"].as_array().is_some_and(|needed| needed.iter().any(|needed| needed == name)),
            name: name.clone(),
            description: text(&property["description"]),
        };
        schema["properties"].as_object().into_iter().flatten().map(argument).collect()
    }

    /// The suggestions for a prompt or a template, if it has anything to fill in.
    pub(crate) fn completion(&self) -> Option<Self> {
        let has_blanks = match &self.role {
            Role::Resource { uri, .. } => uri.has_variables(),
            role => *role == Role::Prompt && !self.arguments().is_empty(),
        };
        has_blanks.then(|| Self::query(&self.name, Role::Completion { of: Box::new(self.role.clone()) }))
    }

    /// Such as `tool search`.
    pub(crate) fn label(&self) -> String {
        format!("{} {}", self.role.feature().noun(), self.name)
    }
}

/// A component's answer to `describe`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    pub description: String,
    pub tools: Vec<Tool>,
    #[serde(default)]
    pub needs: Vec<Need>,
    pub resources: Vec<Tool>,
    pub prompts: Vec<Tool>,
    /// Whether it asks for a private `/tmp` in each call.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub scratch: bool,
    /// Whether its runtime finds a path's folder by the text that it starts with, and so needs each name to end in a slash.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub folder_slashes: bool,
    /// What its server would keep in memory between calls, and so loses.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keeps_state: Vec<String>,
    /// Whether it has suggestions for their arguments.
    pub completes: bool,
    /// Whether its tools are plain functions, whose kinds only a policy can tell.
    pub plain: bool,
    /// Each function that cannot be served, with the reason.
    pub skipped: Vec<String>,
}

impl Manifest {
    /// Its tools, resources and prompts.
    pub(crate) fn offered(&self) -> impl Iterator<Item = &Tool> {
        self.tools.iter().chain(&self.resources).chain(&self.prompts)
    }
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
