//! Sizes, durations, rates and lists, as people write them.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use serde::de::value::{SeqAccessDeserializer, StrDeserializer};
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// A century, which is as good as no limit and still fits in every clock.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);

/// Parses `64MB`, `64 MiB` or `64Mi`. A bare number has no unit, so it is refused.
pub(crate) fn parse_size(text: &str) -> Result<u64, String> {
    let text = text.trim();
    let has_unit = text.ends_with(|c: char| c.is_ascii_alphabetic());
    let size = text.parse::<bytesize::ByteSize>().ok().filter(|size| has_unit && size.0 < 1 << 60);
    size.map(|size| size.0).ok_or_else(|| format!("{text:?} is not a size; write it with a unit, like \"64 MiB\""))
}

/// Parses `30s`, `1m 30s` or `30d`.
pub(crate) fn parse_duration(text: &str) -> Result<Duration, String> {
    // humantime panics on a sum that is just past u64::MAX seconds. These stay below it even as years.
    let numbers = text.replace(char::is_whitespace, "");
    let sum: f64 = numbers.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse::<f64>().ok()).sum();
    let duration = (sum < 5e11)
        .then(|| humantime::parse_duration(text.trim()).ok())
        .flatten()
        .filter(|d| !d.is_zero() && *d <= LONGEST);
    duration.ok_or_else(|| {
        format!("{text:?} is not a length of time above zero; write it like \"30s\", \"1m 30s\" or \"7d\"")
    })
}

/// Reads a string, and answers a bare number with the spelling that was probably meant.
fn with_unit<'de, D: Deserializer<'de>>(input: D, example: fn(i64) -> String) -> Result<String, D::Error> {
    match toml::Value::deserialize(input)? {
        toml::Value::String(text) => Ok(text),
        toml::Value::Integer(n) => Err(D::Error::custom(format!("{n} has no unit; write \"{}\"", example(n)))),
        other => Err(D::Error::custom(format!("a {} does not fit here; write \"{}\"", other.type_str(), example(10)))),
    }
}

/// A number of bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Size(pub u64);

impl Size {
    pub(crate) fn bytes(self) -> usize {
        usize::try_from(self.0).unwrap_or(usize::MAX)
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let text = with_unit(input, |n| format!("{n} {}", if n < 10_000 { "MiB" } else { "B" }))?;
        parse_size(&text).map(Self).map_err(D::Error::custom)
    }
}

/// An address, or a range of them.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Network(pub ipnet::IpNet);

impl TryFrom<String> for Network {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let range = text.trim().parse().ok().or_else(|| text.trim().parse::<std::net::IpAddr>().ok().map(Into::into));
        range.map(Self).ok_or_else(|| format!("{text:?} is not an address or a range; write it like \"10.0.0.0/8\""))
    }
}

/// A length of time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Time(pub Duration);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        parse_duration(&with_unit(input, |n| format!("{n}s"))?).map(Self).map_err(D::Error::custom)
    }
}

/// So many calls in a period, such as `10/min` or `100/15m`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Rate {
    pub calls: u32,
    pub period: Duration,
}

impl Rate {
    fn parse(text: &str) -> Option<Self> {
        let (calls, period) = text.split_once('/')?;
        let period = parse_duration(period).or_else(|_| parse_duration(&format!("1{}", period.trim()))).ok()?;
        Some(Self { calls: calls.trim().parse().ok().filter(|calls| *calls > 0)?, period })
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.calls, humantime::format_duration(self.period))
    }
}

impl<'de> Deserialize<'de> for Rate {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let text = with_unit(input, |n| format!("{n}/min"))?;
        Self::parse(&text).ok_or_else(|| D::Error::custom(format!("{text:?} is not a rate; write it like \"10/min\"")))
    }
}

/// A list, which may be written as its one item.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct List<T>(pub Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct OneOrMany<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for OneOrMany<T> {
            type Value = Vec<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list of strings, like [\"a\", \"b\"]")
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<Vec<T>, E> {
                if text.contains(',') {
                    return Err(E::custom("a comma inside quotes does not make a list; write [\"a\", \"b\"]"));
                }
                Ok(vec![T::deserialize(StrDeserializer::new(text))?])
            }

            fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(items))
            }
        }

        input.deserialize_any(OneOrMany(PhantomData)).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_at_the_edge_of_what_can_be_counted_is_refused() {
        assert!(parse_duration("18446744073709551615s 1000ms").is_err());
    }

    #[test]
    fn sizes_mean_what_they_say() {
        assert_eq!(parse_size("64MB"), Ok(64_000_000));
        assert_eq!(parse_size("64 MiB"), Ok(64 << 20));
        assert_eq!(parse_size("64Mi"), Ok(64 << 20));
        assert_eq!(parse_size("1.5 gib"), Ok(3 << 29));
        for wrong in ["64", "", "MiB", "-1 MiB", "1,5 GiB", "99999999999 PiB"] {
            assert!(parse_size(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn durations_and_rates_mean_what_they_say() {
        assert_eq!(parse_duration("1m 30s"), Ok(Duration::from_secs(90)));
        assert!(parse_duration("0s").is_err());
        assert_eq!(Rate::parse("10/min"), Some(Rate { calls: 10, period: Duration::from_secs(60) }));
        assert_eq!(Rate::parse("5 / 2h"), Some(Rate { calls: 5, period: Duration::from_secs(7200) }));
        assert_eq!(Rate::parse("0/s"), None);
    }
}
