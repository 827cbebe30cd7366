//! A typed function as a tool: schemas from its types, and JSON in and out.

use std::any::{Any, TypeId};

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::__private::provider as wit;
use crate::{Failure, Need, Output, Result};

pub trait Tool {
    fn name(&self) -> &str;
    fn describe(&self) -> wit::Tool;
    fn invoke(&self, input: &str) -> Result<Output>;
}

pub struct Function<I, O> {
    pub name: &'static str,
    pub description: &'static str,
    pub kind: wit::Kind,
    pub destructive: bool,
    pub title: &'static str,
    pub record: &'static str,
    pub run: fn(I) -> Result<O>,
}

fn schema_of<T: JsonSchema>(settings: SchemaSettings) -> Value {
    // Formats such as `uint32` are not JSON Schema's, and make some clients complain.
    let drop_number_formats = RecursiveTransform(|schema: &mut Schema| {
        let format = schema.get("format").and_then(Value::as_str).unwrap_or_default();
        if ["int", "uint", "float", "double"].iter().any(|number| format.starts_with(number)) {
            schema.remove("format");
        }
    });
    let settings = settings.with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    let mut schema = settings.with_transform(drop_number_formats).into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.to_value()
}

/// The schema of a value that is always an object, as MCP needs its root to be.
fn object_schema<T: JsonSchema>() -> Option<Value> {
    has_object_schema::<T>().then(|| schema_of::<T>(SchemaSettings::draft2020_12().for_serialize()))
}

// What holds any other value. A doc comment here would become the schema's description.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Wrapped<T> {
    result: T,
}

impl<I: DeserializeOwned + JsonSchema, O: Serialize + JsonSchema + 'static> Tool for Function<I, O> {
    fn name(&self) -> &str {
        self.name
    }

    fn describe(&self) -> wit::Tool {
        let unstructured = [TypeId::of::<String>(), TypeId::of::<&str>(), TypeId::of::<()>(), TypeId::of::<Output>()]
            .contains(&TypeId::of::<O>());
        let output_schema = if unstructured { None } else { object_schema::<O>().or_else(object_schema::<Wrapped<O>>) };
        let extras = [("title", self.title), ("record", self.record)].into_iter().filter(|(_, text)| !text.is_empty());
        wit::Tool {
            name: self.name.into(),
            description: self.description.into(),
            kind: self.kind,
            destructive: self.destructive,
            input_schema: schema_of::<I>(SchemaSettings::draft2020_12()).to_string(),
            output_schema: output_schema.map(|schema| schema.to_string()),
            extras: Some(Value::from_iter(extras).to_string()),
        }
    }

    fn invoke(&self, input: &str) -> Result<Output> {
        let input = serde_json::from_str(input)
            .or_else(|_| serde_json::from_value(whole_numbers(serde_json::from_str(input)?)))
            .map_err(|error| Failure::new("invalid_input", error.to_string()))?;
        let mut returned = (self.run)(input)?;
        let any: &mut dyn Any = &mut returned;
        if let Some(text) = any.downcast_mut::<String>() {
            Ok(Output::new().text(std::mem::take(text)))
        } else if let Some(text) = any.downcast_ref::<&str>() {
            Ok(Output::new().text(*text))
        } else if let Some(output) = any.downcast_mut::<Output>() {
            Ok(std::mem::take(output))
        } else if any.is::<()>() {
            Ok(Output::new().text("Done."))
        } else {
            // Only an object can have an object's schema, which saves building it for other values.
            let text = serde_json::to_string(&returned)?;
            let is_root = text.starts_with('{') && has_object_schema::<O>();
            Ok(Output::new().structured_text(if is_root { text } else { format!("{{\"result\":{text}}}") }))
        }
    }
}

fn has_object_schema<T: JsonSchema>() -> bool {
    let mut generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
    T::json_schema(&mut generator).get("type").is_some_and(|kind| kind == "object")
}

pub fn describe(
    (name, version): (&str, &str),
    description: &str,
    tools: &[&dyn Tool],
    needs: &[Need],
) -> wit::Manifest {
    let (scratch, needs): (Vec<_>, Vec<_>) = needs.iter().partition(|need| need.is_scratch());
    wit::Manifest {
        description: description.into(),
        tools: tools.iter().map(|tool| tool.describe()).collect(),
        extras: Some(
            json!({"name": name, "version": version, "needs": needs, "scratch": !scratch.is_empty()}).to_string(),
        ),
    }
}

pub fn invoke(tools: &[&dyn Tool], name: &str, input: &str) -> std::result::Result<wit::Output, wit::Failure> {
    let tool = tools
        .iter()
        .find(|tool| tool.name() == name)
        .ok_or_else(|| Failure::new("unknown_tool", format!("there is no tool {name}")));
    tool.and_then(|tool| tool.invoke(input)).map(Output::into_wit).map_err(Failure::into_wit)
}

/// JSON Schema counts `1.0` as an integer, and serde does not.
fn whole_numbers(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(whole_numbers).collect(),
        Value::Object(map) => map.into_iter().map(|(key, value)| (key, whole_numbers(value))).collect(),
        value => match value.as_f64() {
            Some(number) if value.is_f64() && number.fract() == 0.0 && number.abs() < 9e15 => (number as i64).into(),
            _ => value,
        },
    }
}
