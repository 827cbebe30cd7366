//! Typed functions as resources and prompts.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::__private::extensions::{completions, prompts, resources};
use crate::{Failure, Result};

/// What a resource returns: text, or bytes.
pub struct Body(resources::Body);

impl From<String> for Body {
    fn from(text: String) -> Self {
        Self(resources::Body::Text(text))
    }
}

impl From<&str> for Body {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Vec<u8>> for Body {
    fn from(bytes: Vec<u8>) -> Self {
        Self(resources::Body::Blob(bytes))
    }
}

/// What a prompt returns. A string becomes one message from the user.
#[derive(Default)]
#[must_use]
pub struct Messages(Vec<prompts::Message>);

impl Messages {
    /// No messages yet.
    pub fn new() -> Self {
        Self::default()
    }

    fn with(mut self, role: prompts::Role, content: Value) -> Self {
        let block = if content.is_string() { json!({"type": "text", "text": content}) } else { content };
        self.0.push(prompts::Message { role, content: block.to_string() });
        self
    }

    /// Adds the user's text, or one of MCP's content blocks.
    pub fn user(self, content: impl Into<Value>) -> Self {
        self.with(prompts::Role::User, content.into())
    }

    /// Adds the assistant's text, or one of MCP's content blocks.
    pub fn assistant(self, content: impl Into<Value>) -> Self {
        self.with(prompts::Role::Assistant, content.into())
    }
}

impl From<String> for Messages {
    fn from(text: String) -> Self {
        Self::new().user(text)
    }
}

impl From<&str> for Messages {
    fn from(text: &str) -> Self {
        Self::new().user(text)
    }
}

/// A resource or a prompt, as its attribute makes it.
pub struct Entry<T> {
    pub name: &'static str,
    pub description: &'static str,
    pub title: &'static str,
    pub uri: &'static str,
    pub mime_type: &'static str,
    pub schema: fn() -> Value,
    pub run: fn(&str) -> Result<T>,
    pub complete: fn(&str, &str) -> Vec<String>,
}

pub fn parameters<I: JsonSchema>() -> Value {
    schemars::schema_for!(I).to_value()
}

pub fn arguments<I: DeserializeOwned>(text: &str) -> Result<I> {
    serde_json::from_str(text).map_err(|error| Failure::new("invalid_input", error.to_string()))
}

impl<T> Entry<T> {
    fn extras(&self) -> Option<String> {
        (!self.title.is_empty()).then(|| json!({"title": self.title}).to_string())
    }
}

fn run<T>(entries: &[Entry<T>], name: &str, input: &str) -> std::result::Result<T, (String, String)> {
    let entry = entries
        .iter()
        .find(|entry| entry.name == name)
        .ok_or_else(|| Failure::new("not_found", format!("there is no {name}")));
    entry
        .and_then(|entry| (entry.run)(input))
        .map_err(Failure::into_wit)
        .map_err(|failure| (failure.code, failure.message))
}

pub fn describe_resources(entries: &[Entry<Body>]) -> Vec<resources::Entry> {
    let describe = |entry: &Entry<Body>| resources::Entry {
        name: entry.name.into(),
        description: entry.description.into(),
        uri: entry.uri.into(),
        mime_type: (!entry.mime_type.is_empty()).then(|| entry.mime_type.into()),
        extras: entry.extras(),
    };
    entries.iter().map(describe).collect()
}

pub fn read(entries: &[Entry<Body>], name: &str, variables: &str) -> Result<resources::Body, resources::Failure> {
    run(entries, name, variables).map(|body| body.0).map_err(|(code, message)| resources::Failure { code, message })
}

pub fn describe_prompts(entries: &[Entry<Messages>]) -> Vec<prompts::Entry> {
    let describe = |entry: &Entry<Messages>| {
        let schema = (entry.schema)();
        let argument = |(name, property): (&String, &Value)| prompts::Argument {
            name: name.clone(),
            description: property["description"].as_str().unwrap_or_default().into(),
            required: schema["required"].as_array().is_some_and(|needed| needed.iter().any(|needed| needed == name)),
        };
        let arguments = schema["properties"].as_object().into_iter().flatten().map(argument).collect();
        prompts::Entry {
            name: entry.name.into(),
            description: entry.description.into(),
            arguments,
            extras: entry.extras(),
        }
    };
    entries.iter().map(describe).collect()
}

pub fn render(
    entries: &[Entry<Messages>],
    name: &str,
    arguments: &str,
) -> Result<Vec<prompts::Message>, prompts::Failure> {
    run(entries, name, arguments)
        .map(|messages| messages.0)
        .map_err(|(code, message)| prompts::Failure { code, message })
}

pub fn complete(
    resources: &[Entry<Body>],
    prompts: &[Entry<Messages>],
    target: &completions::Target,
    argument: &str,
    typed: &str,
) -> Vec<String> {
    let complete = match target {
        completions::Target::Template(name) => {
            resources.iter().find(|entry| entry.name == name).map(|entry| entry.complete)
        }
        completions::Target::Prompt(name) => {
            prompts.iter().find(|entry| entry.name == name).map(|entry| entry.complete)
        }
    };
    complete.map(|complete| complete(argument, typed)).unwrap_or_default()
}
