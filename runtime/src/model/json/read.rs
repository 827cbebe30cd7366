//! Parsing what others wrote, into a tree that costs what was measured and no more.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::measure::{Excess, Shape, shape};
use crate::model::{Code, Failure, blocking, limits, text};

/// Completes the sentence "it is …".
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("nested more than {} deep", limits::JSON_DEPTH)]
    Deep,
    #[error("made of too many small values for its size")]
    Dense,
    #[error("not valid JSON ({0})")]
    Syntax(serde_json::Error),
}

impl From<Unreadable> for Failure {
    /// The refusal of a caller's message.
    fn from(why: Unreadable) -> Self {
        match why {
            Unreadable::Deep => Self::new(Code::TooLarge, format!("the message is {why}")).advice("Flatten it."),
            Unreadable::Dense => Self::new(Code::TooLarge, format!("the message is {why}"))
                .advice("Send it in parts, or its data as one text."),
            Unreadable::Syntax(error) => Self::new(Code::InvalidInput, "the message is not valid JSON")
                .detail(error)
                .advice("Correct it and send it again."),
        }
    }
}

/// The memory that the trees of one message may take, however many texts it is made of.
pub(crate) struct Allowance(usize);

impl Allowance {
    /// For a message of this size.
    pub(crate) fn of(bytes: usize) -> Self {
        Self(bytes.saturating_mul(limits::JSON_GROWTH).max(limits::JSON_TREE_BYTES))
    }

    pub(crate) fn measure<'a>(&mut self, text: &'a [u8]) -> Result<Measured<'a>, Unreadable> {
        self.measure_within(text, limits::JSON_DEPTH)
    }

    fn measure_within<'a>(&mut self, text: &'a [u8], depth: usize) -> Result<Measured<'a>, Unreadable> {
        let text = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text);
        let shape = blocking::run_if(text.len() > limits::LARGE_JSON_BYTES, || shape(text, depth, self.0));
        let shape =
            shape.map_err(|excess| if excess == Excess::Depth { Unreadable::Deep } else { Unreadable::Dense })?;
        self.0 -= shape.cost;
        Ok(Measured { text, shape })
    }

    pub(crate) fn parse(&mut self, text: &str) -> Result<Value, Unreadable> {
        self.measure(text.as_bytes())?.parse()
    }
}

/// A text that is within the limits.
pub(crate) struct Measured<'a> {
    text: &'a [u8],
    shape: Shape,
}

impl<'a> Measured<'a> {
    pub(crate) fn message(text: &'a [u8]) -> Result<Self, Unreadable> {
        Allowance::of(text.len()).measure(text)
    }

    /// For a value that stands `depth` deep in its message.
    pub(crate) fn part(text: &'a [u8], depth: usize) -> Result<Self, Unreadable> {
        Allowance::of(text.len()).measure_within(text, limits::JSON_DEPTH - depth)
    }

    /// Bytes of the tree that `parse` builds.
    pub(crate) fn cost(&self) -> usize {
        self.shape.cost
    }

    pub(crate) fn parse(self) -> Result<Value, Unreadable> {
        let mut reader = serde_json::Deserializer::from_slice(self.text);
        let build = || {
            let value = Exact(&mut self.shape.lengths.iter()).deserialize(&mut reader)?;
            reader.end().map(|()| value)
        };
        blocking::run_if(self.shape.cost > limits::LARGE_JSON_BYTES, build).map_err(Unreadable::Syntax)
    }
}

/// Builds a value without spare capacity. serde_json's own arrays take up to four times their need.
struct Exact<'a, 'b>(&'a mut std::slice::Iter<'b, u32>);

impl Exact<'_, '_> {
    fn next_length(&mut self) -> usize {
        self.0.next().map_or(0, |length| *length as usize)
    }
}

impl<'de> DeserializeSeed<'de> for Exact<'_, '_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Value, D::Error> {
        reader.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident: $type:ty),*) => {$(
        fn $visit<E>(self, scalar: $type) -> Result<Value, E> {
            Ok(scalar.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Exact<'_, '_> {
    type Value = Value;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("JSON")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut written: A) -> Result<Value, A::Error> {
        let mut items = Vec::with_capacity(self.next_length());
        while let Some(item) = written.next_element_seed(Exact(self.0))? {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut written: A) -> Result<Value, A::Error> {
        let mut members = Map::with_capacity(self.next_length());
        while let Some(key) = written.next_key()? {
            members.insert(key, written.next_value_seed(Exact(self.0))?);
        }
        Ok(Value::Object(members))
    }
}

/// Parses a text that stands alone.
pub(crate) fn parse(text: &str) -> Result<Value, Unreadable> {
    Measured::message(text.as_bytes())?.parse()
}

/// Parses a caller's message.
pub(crate) fn parse_request(text: &[u8]) -> Result<Value, Failure> {
    Ok(Measured::message(text)?.parse()?)
}

/// Parses what the host stored, which was within the limits when it came.
pub(crate) fn parse_stored(text: &[u8]) -> Option<Value> {
    Measured { shape: shape(text, 2 * limits::JSON_DEPTH, usize::MAX).ok()?, text }.parse().ok()
}

/// The id of a request that cannot be parsed, if it is among its first or its last members, so
/// that the client that waits for it gets the refusal. Otherwise null.
pub(crate) fn request_id_of(text: &[u8]) -> Value {
    let end = |part: &[u8]| String::from_utf8_lossy(part).into_owned();
    let start = end(&text[..text.len().min(256)]);
    let end = end(&text[text.len().saturating_sub(256)..]);
    let before_nesting = start.trim_start().strip_prefix('{').and_then(|start| start.split(['{', '[']).next());
    let after_nesting = end.trim_end().strip_suffix('}').and_then(|end| end.rsplit(['}', ']']).next());
    let id_in = |members: &str| {
        let value = members.split_once("\"id\"")?.1.trim_start().strip_prefix(':')?;
        serde_json::from_str::<Value>(value.split([',', '}']).next()?)
            .ok()
            .filter(|id| id.is_string() || id.is_number())
    };
    before_nesting.and_then(id_in).or_else(|| after_nesting.and_then(id_in)).unwrap_or_default()
}

/// The refusal of a message past the size limit.
pub(crate) fn too_large(limit: usize) -> Failure {
    let limit = text::size(limit as u64);
    Failure::new(
        Code::TooLarge,
        format!("the message is larger than {limit}. Send less, or raise `message` under [limits] in toolcell.toml."),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_what_serde_json_reads_without_spare_room() {
        for text in [
            r#"{"a":[1,-2,3.5e300,"é\n",null,true],"b":{"c":[[]]},"b":[{}]}"#,
            "18446744073709551616",
            "[1,]",
            "[1] 2",
            "",
        ] {
            assert_eq!(parse(text).ok(), serde_json::from_str(text).ok(), "{text}");
        }
        assert!(matches!(&parse("[[1]]").unwrap()[0], Value::Array(items) if items.capacity() == 1));
    }

    #[test]
    fn tables_pass_and_what_would_swell_does_not() {
        let passes =
            |row: &str, rows| Measured::message(format!("[{}0]", format!("{row},").repeat(rows)).as_bytes()).is_ok();
        assert!(passes("[1,2,3,4,5,6]", 100_000) && passes(r#"{"id":1,"name":"a","ok":true}"#, 100_000));
        assert!(passes(r#"{"id":123456,"name":"Ada Lovelace","city":"London","total":12.5,"paid":true}"#, 200_000));
        assert!(!passes("[[[[[[[[[[]]]]]]]]]]", 100_000) && !passes("0", 1_000_000));
    }

    #[test]
    fn the_texts_of_one_message_share_one_allowance() {
        let text = format!("[{}0]", "0,".repeat(500_000));
        let mut allowance = Allowance::of(2 * limits::MIB);
        assert!(allowance.measure(text.as_bytes()).is_ok());
        assert!(matches!(allowance.measure(text.as_bytes()), Err(Unreadable::Dense)));
    }
}
