//! A file's bytes as text, and back. Nothing is guessed: it is UTF-8, unless its byte order mark or the caller says otherwise.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use toolcell_guest::{Failure, Result};
use unicode_normalization::{UnicodeNormalization, is_nfc};

/// The largest file that is searched or edited.
pub(crate) const FILE_BYTES: u64 = 16 << 20;

pub(crate) fn named(label: Option<&str>) -> Result<&'static Encoding> {
    let unknown = || Failure::new("unknown_encoding", "`encoding` is a name such as windows-1252 or shift_jis");
    label.map_or(Ok(UTF_8), |label| Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(unknown))
}

pub(crate) fn not_in(encoding: &'static Encoding) -> Failure {
    let message = format!("the file is not {}; pass its `encoding`, such as windows-1252", encoding.name());
    Failure::new("wrong_encoding", message)
}

pub(crate) fn is_binary(bytes: &[u8]) -> bool {
    memchr::memchr(0, &bytes[..bytes.len().min(8_192)]).is_some()
}

pub(crate) fn binary() -> Failure {
    Failure::new("binary", "the file is not text")
}

/// In the Unicode form that keyboards type.
pub(crate) fn composed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || is_nfc(text) { text.into() } else { text.nfc().collect::<String>().into() }
}

pub(crate) struct Text<'a> {
    pub text: Cow<'a, str>,
    encoding: &'static Encoding,
    mark: &'a [u8],
}

impl<'a> Text<'a> {
    pub(crate) fn decode(bytes: &'a [u8], given: &'static Encoding) -> Result<Self> {
        let (encoding, mark_length) = Encoding::for_bom(bytes).unwrap_or((given, 0));
        let (mark, rest) = bytes.split_at(mark_length);
        if encoding.is_ascii_compatible() && is_binary(rest) {
            return Err(binary());
        }
        let text = encoding.decode_without_bom_handling_and_without_replacement(rest);
        Ok(Self { text: text.ok_or_else(|| not_in(encoding))?, encoding, mark })
    }

    /// Another text, as this one was stored.
    pub(crate) fn encode(&self, text: &str) -> Result<Vec<u8>> {
        let mut bytes = self.mark.to_vec();
        if self.encoding == UTF_16LE {
            bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
        } else if self.encoding == UTF_16BE {
            bytes.extend(text.encode_utf16().flat_map(u16::to_be_bytes));
        } else if let (encoded, _, false) = self.encoding.encode(text) {
            bytes.extend_from_slice(&encoded);
        } else {
            let message = format!("the new text has a character that {} lacks", self.encoding.name());
            return Err(Failure::new("wrong_encoding", message));
        }
        Ok(bytes)
    }
}
