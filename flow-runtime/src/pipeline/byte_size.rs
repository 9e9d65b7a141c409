use std::str::FromStr;

use serde::Deserialize;

const UNITS: [(&str, u64); 9] = [
    ("", 1),
    ("k", 1_000),
    ("m", 1_000_000),
    ("g", 1_000_000_000),
    ("t", 1_000_000_000_000),
    ("ki", 1 << 10),
    ("mi", 1 << 20),
    ("gi", 1 << 30),
    ("ti", 1 << 40),
];

/// A count of bytes, written like `4096`, `10MB` or `64MiB`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct ByteSize(pub u64);

impl FromStr for ByteSize {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_ascii_lowercase();
        let text = text.strip_suffix('b').unwrap_or(&text);
        let bytes = UNITS.iter().find_map(|&(unit, bytes)| {
            let count: f64 = text.strip_suffix(unit)?.trim_end().parse().ok()?;
            Some(count * bytes as f64).filter(|bytes| bytes.is_finite() && *bytes >= 1.0)
        });
        bytes.map(|bytes| Self(bytes as u64)).ok_or("expected a size such as 500kB or 64MiB")
    }
}

impl TryFrom<String> for ByteSize {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}
