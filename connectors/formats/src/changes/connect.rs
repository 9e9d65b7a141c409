//! Values as Kafka Connect's JSON has them, restated as any other JSON would.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flow_core::schema::{Column, Type, Wire};
use flow_core::{Result, bail, decimal, jiff};
use memchr::memmem::Finder;
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};

/// What Debezium puts for a large value that has not changed.
pub const PLACEHOLDER: &str = "__debezium_unavailable_value";
/// That in JSON: as text, as bytes, and as numbers.
const PLACEHOLDERS: [&str; 3] = [
    PLACEHOLDER,
    "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
    "[95,95,100,101,98,101,122,105,117,109,95,",
];

/// Whether a row may have a placeholder.
#[inline]
pub(super) fn has_placeholder(row: &[u8]) -> bool {
    static FINDERS: LazyLock<[Finder<'_>; 3]> = LazyLock::new(|| PLACEHOLDERS.map(Finder::new));
    FINDERS.iter().any(|finder| finder.find(row).is_some())
}

pub(super) fn is_placeholder(value: &RawValue) -> bool {
    let [text, bytes, numbers] = PLACEHOLDERS;
    let bare = value.get().trim_matches(['[', ']', '"']);
    bare == text || bare == bytes || value.get().starts_with(numbers)
}

/// The schema of a value.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Described {
    #[serde(rename = "type")]
    ty: String,
    /// Its logical type.
    name: String,
    /// Its name in its struct.
    field: String,
    parameters: Parameters,
    fields: Vec<Described>,
    items: Option<Box<Described>>,
}

#[derive(Default, Deserialize)]
struct Parameters {
    scale: Option<String>,
}

impl Described {
    pub fn field(&self, name: &str) -> Option<&Self> {
        self.fields.iter().find(|own| own.field == name)
    }

    /// What Debezium means by a column when it sends no schema, where the column's type tells.
    pub fn assumed_for(column: &Column) -> Option<Self> {
        (*column.ty.required() == Type::String)
            .then(|| Self { ty: "bytes".to_owned(), ..Self::default() })
    }

    /// `None` if the value stands as it is.
    pub fn restate(&self, value: &RawValue, ty: &Type) -> Result<Option<Box<RawValue>>> {
        let json = value.get();
        let number = || serde_json::from_str::<i64>(json);
        let instant = |micros: i64| -> Result<String> {
            Ok(jiff::Timestamp::from_microsecond(micros)?.to_string())
        };
        let is_time = ty.can_hold_time();
        let text = match self.name.rsplit('.').next().unwrap_or_default() {
            _ if json == "null" => return Ok(None),
            "Decimal" if json.starts_with('"') => decimal_text(
                serde_json::from_str(json)?,
                self.parameters.scale.as_deref().unwrap_or("0").parse()?,
            )?,
            "VariableScaleDecimal" => {
                let Scaled { scale, value } = serde_json::from_str(json)?;
                decimal_text(value, scale)?
            }
            "Date" if is_time => {
                instant(number()?.saturating_mul(86_400_000_000))?[..10].to_owned()
            }
            "Timestamp" if is_time => instant(number()?.saturating_mul(1000))?,
            "MicroTimestamp" if is_time => instant(number()?)?,
            "NanoTimestamp" if is_time => instant(number()?.div_euclid(1000))?,
            "MicroDuration" | "MicroTime" if is_time => {
                jiff::SignedDuration::from_micros(number()?).to_string()
            }
            "Time" if is_time => jiff::SignedDuration::from_millis(number()?).to_string(),
            "Json" if matches!(ty.wire(), Wire::Any | Wire::Composite) => {
                return Ok(Some(RawValue::from_string(serde_json::from_str(json)?)?));
            }
            _ if self.ty == "bytes" => {
                return Ok(Some(to_raw_value(
                    &BASE64_STANDARD.decode(serde_json::from_str::<String>(json)?)?,
                )?));
            }
            _ if let (Some(items), Type::List(item)) = (&self.items, ty.required()) => {
                let values = serde_json::from_str::<Vec<Box<RawValue>>>(json)?.into_iter();
                let values = values.map(|value| Ok(items.restate(&value, item)?.unwrap_or(value)));
                return Ok(Some(to_raw_value(&values.collect::<Result<Vec<_>>>()?)?));
            }
            _ => return Ok(None),
        };
        Ok(Some(to_raw_value(&text)?))
    }
}

#[derive(Deserialize)]
struct Scaled {
    scale: i32,
    value: String,
}

/// From the digits as a big-endian integer in two's complement.
fn decimal_text(base64: String, scale: i32) -> Result<String> {
    let bytes = BASE64_STANDARD.decode(base64)?;
    let Some(start) = 16usize.checked_sub(bytes.len()) else {
        bail!("the decimal has over 38 digits")
    };
    let mut wide = [if bytes.first().is_some_and(|first| *first >= 0x80) { 0xFF } else { 0 }; 16];
    wide[start..].copy_from_slice(&bytes);
    let digits = i128::from_be_bytes(wide);
    Ok(match u8::try_from(scale) {
        Ok(scale @ ..=38) => decimal::to_text(digits, scale),
        _ => format!("{digits}e{}", -i64::from(scale)),
    })
}
