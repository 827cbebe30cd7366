//! What a guest returns, checked and turned into the shared model.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};

use super::bindings::provider as wit;
use crate::model::Secrets;
use crate::model::json::{Allowance, Unreadable};
use crate::model::{Code, Failure, Kind, Manifest, Need, Outcome, Output, Role, Tool, limits, text};

/// An `extras` field. Keys that the host does not know are ignored.
pub(super) fn extras(written: Option<&str>, allowance: &mut Allowance) -> Result<Map<String, Value>, String> {
    match written.map(|text| allowance.parse(text)).transpose().map_err(|why| format!("its extras are {why}"))? {
        None => Ok(Map::new()),
        Some(Value::Object(extras)) => Ok(extras),
        Some(_) => Err("its extras are not a JSON object".into()),
    }
}

pub(super) fn short_text(extras: &Map<String, Value>, key: &str) -> Option<String> {
    extras.get(key)?.as_str().map(|text| text::brief(text, limits::KIB).into_owned())
}

pub(super) fn description(text: String) -> Result<String, String> {
    if text.len() > limits::DESCRIPTION_BYTES {
        return Err(format!("its description is longer than {}", text::size(limits::DESCRIPTION_BYTES as u64)));
    }
    Ok(text)
}

pub(super) fn manifest(written: wit::Manifest, allowance: &mut Allowance) -> Result<Manifest, String> {
    if written.tools.len() > limits::TOOLS {
        return Err(format!("it lists more than {} tools", limits::TOOLS));
    }
    let extras = extras(written.extras.as_deref(), allowance)?;
    let tools = written.tools.into_iter().map(|written| {
        let name = text::one_line(text::cut(&written.name, 80)).into_owned();
        tool(written, allowance).map_err(|why| format!("tool `{name}`: {why}"))
    });
    let kept = extras.get("keeps_state").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
    Ok(Manifest {
        name: short_text(&extras, "name"),
        version: short_text(&extras, "version"),
        description: description(written.description)?,
        tools: tools.collect::<Result<_, _>>()?,
        needs: needs(&extras)?,
        scratch: extras.get("scratch") == Some(&Value::Bool(true)),
        folder_slashes: extras.get("folder_slashes") == Some(&Value::Bool(true)),
        keeps_state: kept
            .take(limits::NEEDS)
            .map(|name| text::one_line(text::cut(name, limits::NAME_BYTES)).into())
            .collect(),
        ..Manifest::default()
    })
}

/// A kind of need that a later release knows is passed over, like any unknown extra.
fn needs(extras: &Map<String, Value>) -> Result<Vec<Need>, String> {
    let written = extras.get("needs").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
    if written.len() > limits::NEEDS || written.iter().any(|need| need.to_string().len() > 4 * limits::KIB) {
        return Err(format!("it may list {} needs of 4 KiB each", limits::NEEDS));
    }
    let known =
        written.iter().filter(|need| matches!(need["kind"].as_str(), Some("folder" | "url" | "secret" | "keyvalue")));
    known
        .map(|need| {
            serde_json::from_value(need.clone()).map_err(|error| format!("one of its needs is malformed: {error}"))
        })
        .collect()
}

pub(super) fn check_name(name: &str) -> Result<(), String> {
    let fits = (1..=limits::NAME_BYTES).contains(&name.len());
    fits.then_some(()).ok_or_else(|| format!("its name must have 1 to {} bytes", limits::NAME_BYTES))
}

fn tool(written: wit::Tool, allowance: &mut Allowance) -> Result<Tool, String> {
    check_name(&written.name)?;
    let extras = extras(written.extras.as_deref(), allowance)?;
    let mut schema =
        |text: &str, which: &str| match allowance.parse(text).map_err(|why| format!("its {which} schema is {why}"))? {
            schema @ Value::Object(_) => Ok(schema),
            _ => Err(format!("its {which} schema is not a JSON object")),
        };
    let input_schema = schema(&written.input_schema, "input")?;
    if input_schema["type"].as_str().is_some_and(|kind| kind != "object") {
        return Err("its input schema must describe an object".into());
    }
    Ok(Tool {
        name: written.name,
        role: Role::Tool,
        title: short_text(&extras, "title"),
        icons: None,
        idempotent_hint: None,
        record: short_text(&extras, "record"),
        description: description(written.description)?,
        kind: match written.kind {
            wit::Kind::Query => Kind::Query,
            wit::Kind::Action => Kind::Action,
            wit::Kind::Job => Kind::Job,
        },
        destructive: written.destructive,
        input_schema,
        output_schema: written.output_schema.map(|text| schema(&text, "output")).transpose()?,
    })
}

pub(super) fn invalid(why: &str) -> Failure {
    Failure::new(
        Code::InvalidOutput,
        format!("the tool returned a malformed result: {why}. This is a fault in the tool."),
    )
}

pub(super) fn unreadable(part: &str, why: Unreadable) -> Failure {
    match why {
        Unreadable::Dense => Failure::output_too_dense(),
        why => invalid(&format!("{part} is {why}")),
    }
}

/// The gate refuses a result past `limit`, so its trees get no more room than one within it.
pub(super) fn outcome(returned: Result<wit::Output, wit::Failure>, limit: usize, secrets: &Secrets) -> Outcome {
    let output = returned.map_err(|written| failure(written, secrets))?;
    let sizes = output.content.iter().map(|block| match block {
        wit::Content::Text(text) | wit::Content::Other(text) => text.len(),
        wit::Content::Image(media) | wit::Content::Audio(media) => media.data.len() + media.mime_type.len(),
    });
    let size = sizes.sum::<usize>() + output.structured.as_ref().map_or(0, String::len);
    if output.content.len() > limits::CONTENT_BLOCKS {
        let message =
            format!("the tool's result has more than {} content blocks. Ask for less.", limits::CONTENT_BLOCKS);
        return Err(Failure::new(Code::OutputTooLarge, message));
    }
    let mut allowance = Allowance::of(size.min(limit));
    let structured = output.structured.as_deref().map(|text| allowance.parse(text)).transpose();
    Ok(Output {
        structured: structured.map_err(|why| unreadable("its structured output", why))?,
        content: output.content.into_iter().map(|content| block(content, &mut allowance)).collect::<Result<_, _>>()?,
    })
}

fn block(content: wit::Content, allowance: &mut Allowance) -> Result<Value, Failure> {
    let media = |kind: &str, media: wit::Media| json!({"type": kind, "mimeType": media.mime_type, "data": BASE64_STANDARD.encode(media.data)});
    Ok(match content {
        wit::Content::Text(text) => Output::text_block(text),
        wit::Content::Image(image) => media("image", image),
        wit::Content::Audio(audio) => media("audio", audio),
        wit::Content::Other(text) => {
            let block = allowance.parse(&text).map_err(|why| unreadable("a content block", why))?;
            Output::check_block(&block).map_err(invalid)?;
            block
        }
    })
}

pub(super) fn failure(written: wit::Failure, secrets: &Secrets) -> Failure {
    let small = written.extras.as_deref().filter(|extras| extras.len() <= 4 * limits::MESSAGE_BYTES);
    let mut extras = extras(small, &mut Allowance::of(0)).unwrap_or_default();
    Failure {
        // The code is audited.
        tool_code: Some(text::cut(&secrets.redact(&written.code), 64).to_owned()),
        details: extras.remove("details").map(Box::new),
        retryable: extras.get("retryable").and_then(Value::as_bool),
        ..Failure::new(Code::ToolError, text::brief(&written.message, limits::MESSAGE_BYTES))
    }
}
