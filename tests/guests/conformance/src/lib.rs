//! What the official MCP conformance suite asks of a server, when it is served as the capability `test`.

use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};
use toolcell_guest::{Failure, Messages, Output, Result, caller, capability, progress, prompt, resource, tool};

/// The suite checks the form of media, and does not decode them.
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n";
const PNG_BASE64: &str = "iVBORw0KGgo=";
const PAUSE: Duration = Duration::from_millis(60);

fn embedded(uri: &str, mime_type: &str, text: &str) -> Value {
    json!({"type": "resource", "resource": {"uri": uri, "mimeType": mime_type, "text": text}})
}

/// Returns text.
#[tool(query)]
fn simple_text() -> &'static str {
    "This is a simple text response for testing."
}

/// Returns an image.
#[tool(query)]
fn image_content() -> Output {
    Output::new().image("image/png", PNG.into())
}

/// Returns sound.
#[tool(query)]
fn audio_content() -> Output {
    Output::new().audio("audio/wav", b"RIFF\x04\0\0\0WAVE".into())
}

/// Returns a resource.
#[tool(query)]
fn embedded_resource() -> Output {
    Output::new().block(&embedded("test://embedded-resource", "text/plain", "This is an embedded resource content."))
}

/// Returns one block of each kind.
#[tool(query)]
fn multiple_content_types() -> Output {
    let resource = embedded("test://mixed-content-resource", "application/json", "{}");
    Output::new().text("Several kinds:").image("image/png", PNG.into()).block(&resource)
}

/// Fails.
#[tool(query)]
fn error_handling() -> Result<()> {
    Err(Failure::new("on_purpose", "this tool always fails"))
}

/// Reports its progress.
#[tool(query)]
fn tool_with_progress() {
    for done in [0.0, 50.0, 100.0] {
        progress(done, Some(100.0), None);
        sleep(PAUSE);
    }
}

/// Prints three lines.
#[tool(query)]
fn tool_with_logging() {
    for line in ["started", "working", "done"] {
        println!("{line}");
        sleep(PAUSE);
    }
}

/// Prints a line.
#[tool(query)]
fn logging_tool() {
    println!("a line");
}

/// Answers without asking the user anything, as every guest does.
#[tool(query)]
fn streaming_elicitation() {}

/// Asks the test to change the list of tools, which no guest can do itself.
#[tool(action)]
fn trigger_tool_change() -> Result<()> {
    Ok(std::fs::write("/changes/tools", "")?)
}

/// Asks the same for the list of prompts.
#[tool(action)]
fn trigger_prompt_change() -> Result<()> {
    Ok(std::fs::write("/changes/prompts", "")?)
}

/// Fixed text.
#[resource(uri = "test://static-text", mime_type = "text/plain", title = "Text")]
fn static_text() -> &'static str {
    "This is the content of the static text resource."
}

/// Fixed bytes.
#[resource(uri = "test://static-binary", mime_type = "image/png")]
fn static_binary() -> Vec<u8> {
    PNG.into()
}

/// Something to subscribe to: its reader's account.
#[resource(uri = "test://watched-resource")]
fn watched() -> String {
    caller().account.unwrap_or_default()
}

fn suggest(argument: &str, typed: &str) -> Vec<String> {
    (0..150).map(|n| format!("{argument}-{n}")).filter(|value| value.starts_with(typed)).collect()
}

/// Data by its id. The ids `none`, `spin` and `write` misbehave.
#[resource(uri = "test://template/{id}/data", mime_type = "application/json", complete = suggest)]
fn template(id: String) -> Result<String> {
    match id.as_str() {
        "none" => return Err(Failure::new("not_found", "no such id")),
        "spin" => while std::hint::black_box(true) {},
        "write" => std::fs::write("/data/written", "")?,
        _ => {}
    }
    Ok(json!({"id": id}).to_string())
}

/// Also fits the template.
#[resource(uri = "test://template/narrow/data")]
fn narrow() -> &'static str {
    "narrow"
}

/// Takes nothing.
#[prompt]
fn simple_prompt() -> &'static str {
    "This is a simple prompt for testing."
}

/// Repeats its arguments.
#[prompt(complete = suggest)]
fn prompt_with_arguments(
    /// The first.
    arg1: String,
    arg2: Option<String>,
) -> Messages {
    Messages::new().user(format!("arg1={arg1}")).assistant(format!("arg2={}", arg2.unwrap_or_default()))
}

/// Embeds a resource.
#[prompt]
fn prompt_with_embedded_resource(#[serde(rename = "resourceUri")] uri: String) -> Messages {
    Messages::new().user(embedded(&uri, "text/plain", "Embedded text.")).user("Read the resource above.")
}

/// Shows an image.
#[prompt]
fn prompt_with_image() -> Messages {
    Messages::new()
        .user(json!({"type": "image", "data": PNG_BASE64, "mimeType": "image/png"}))
        .user("Describe the image above.")
}

capability! {
    description: "The conformance suite's fixture",
    tools: [
        simple_text, image_content, audio_content, embedded_resource, multiple_content_types, error_handling,
        tool_with_progress, tool_with_logging, logging_tool, streaming_elicitation, trigger_tool_change, trigger_prompt_change,
    ],
    resources: [static_text, static_binary, watched, template, narrow],
    prompts: [simple_prompt, prompt_with_arguments, prompt_with_embedded_resource, prompt_with_image],
}
