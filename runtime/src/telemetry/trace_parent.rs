//! W3C Trace Context's `traceparent`.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct TraceParent {
    pub trace: [u8; 16],
    pub span: [u8; 8],
    pub sampled: bool,
}

fn bytes<const N: usize>(text: &str) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    (hex::decode_to_slice(text, &mut bytes).is_ok() && !text.contains(|c: char| c.is_ascii_uppercase()))
        .then_some(bytes)
}

impl std::fmt::Display for TraceParent {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "00-{}-{}-{:02x}", hex::encode(self.trace), hex::encode(self.span), u8::from(self.sampled))
    }
}

impl TraceParent {
    /// A new span, in the parent's trace or in a new one.
    pub(crate) fn below(parent: Option<Self>) -> Self {
        let span = rand::random();
        parent.map_or_else(|| Self { trace: rand::random(), span, sampled: true }, |parent| Self { span, ..parent })
    }

    /// One that is malformed is ignored, as the standard asks.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut fields = text.trim().split('-');
        let [version] = bytes(fields.next()?)?;
        let trace = bytes(fields.next()?)?;
        let span = bytes(fields.next()?)?;
        let [flags] = bytes(fields.next()?)?;
        let is_valid =
            version != 0xff && (version > 0 || fields.next().is_none()) && trace != [0; 16] && span != [0; 8];
        is_valid.then_some(Self { trace, span, sampled: flags & 1 == 1 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_well_formed_parent_is_continued() {
        let good = format!("00-{}-{}-01", "ab".repeat(16), "0c".repeat(8));
        assert_eq!(TraceParent::parse(&good), Some(TraceParent { trace: [0xab; 16], span: [0x0c; 8], sampled: true }));
        for wrong in [
            good.to_uppercase(),
            good.replace("ab", "00"),
            format!("{good}-00"),
            good.replacen("00", "ff", 1),
            good[1..].into(),
        ] {
            assert_eq!(TraceParent::parse(&wrong), None, "{wrong}");
        }
    }
}
