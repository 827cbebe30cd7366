//! Results with several parts, or with images and sound.

use schemars::JsonSchema;
use serde::Serialize;

use crate::__private::provider::{self as wit, Content, Media};
use crate::Result;

/// A result that is built block by block. A tool that returns one has no output schema.
#[derive(Default, Serialize, JsonSchema)]
#[must_use]
pub struct Output {
    #[serde(skip)]
    structured: Option<String>,
    #[serde(skip)]
    content: Vec<Content>,
}

impl Output {
    /// An empty result.
    pub fn new() -> Self {
        Self::default()
    }

    fn with(mut self, block: Content) -> Self {
        self.content.push(block);
        self
    }

    /// Adds text.
    pub fn text(self, text: impl Into<String>) -> Self {
        self.with(Content::Text(text.into()))
    }

    /// Adds an image, such as `image/png`.
    pub fn image(self, mime_type: &str, data: Vec<u8>) -> Self {
        self.with(Content::Image(Media { mime_type: mime_type.into(), data }))
    }

    /// Adds sound, such as `audio/wav`.
    pub fn audio(self, mime_type: &str, data: Vec<u8>) -> Self {
        self.with(Content::Audio(Media { mime_type: mime_type.into(), data }))
    }

    /// Adds another of MCP's content blocks, such as a resource link.
    pub fn block(self, block: &serde_json::Value) -> Self {
        self.with(Content::Other(block.to_string()))
    }

    /// Sets the structured output, which should be an object.
    pub fn structured(self, value: &impl Serialize) -> Result<Self> {
        Ok(self.structured_text(serde_json::to_string(value)?))
    }

    pub(crate) fn structured_text(self, json: String) -> Self {
        Self { structured: Some(json), ..self }
    }

    pub(crate) fn into_wit(self) -> wit::Output {
        wit::Output { structured: self.structured, content: self.content, extras: None }
    }
}
