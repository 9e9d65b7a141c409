//! A value as a file or a record has it.

use std::borrow::Cow;

use flow_core::jiff::tz::Offset;
use flow_core::{Result, bail, decimal, jiff, uuid};
use serde::{Serialize, Serializer};

use crate::dates::CYCLE_DAYS;

pub const DAY_NANOS: i128 = 86_400_000_000_000;

pub enum Value<'a> {
    Null,
    Bool(bool),
    Integer(i64),
    Unsigned(u64),
    Float(f32),
    Double(f64),
    /// Text too.
    Bytes(&'a [u8]),
    Json(&'a [u8]),
    Uuid(uuid::Uuid),
    Decimal {
        unscaled: i128,
        scale: u8,
    },
    /// This and the next four count nanoseconds.
    Date(i128),
    Instant(i128),
    /// What the clocks of some zone showed.
    Local(i128),
    TimeOfDay(i128),
    Duration(i128),
    /// With the reason.
    Unreadable(&'static str),
    List(Vec<Value<'a>>),
    /// Each entry is a struct of a key and a value.
    Map(Vec<Value<'a>>),
    Struct(&'a dyn Names, Vec<Value<'a>>),
}

/// What the members of a struct are called.
pub trait Names: Sync {
    /// `None` past the last.
    fn name(&self, index: usize) -> Option<&str>;

    /// Names match in any letter case, as in JSON.
    fn position(&self, name: &str) -> Option<usize> {
        let all = || (0..).map_while(|index| self.name(index));
        all()
            .position(|own| own == name)
            .or_else(|| all().position(|own| own.eq_ignore_ascii_case(name)))
    }
}

impl dyn Names + '_ {
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..).map_while(|index| self.name(index))
    }
}

fn instant(nanos: i128) -> Result<jiff::Timestamp> {
    Ok(jiff::Timestamp::from_nanosecond(nanos).map_err(|_| "the time is past the year 9999")?)
}

pub fn local(nanos: i128) -> Result<jiff::civil::DateTime> {
    Ok(Offset::UTC.to_datetime(instant(nanos)?))
}

/// What `write` makes of a time, which must begin with the year. ISO 8601 gives a long one a sign.
fn in_any_year(nanos: i128, write: impl Fn(jiff::civil::DateTime) -> String) -> Result<String> {
    const CYCLE: i128 = CYCLE_DAYS * DAY_NANOS;
    let clock = local(nanos.rem_euclid(CYCLE))?;
    let text = write(clock);
    Ok(match i128::from(clock.year()) + 400 * nanos.div_euclid(CYCLE) {
        year @ 0..=9999 => format!("{year:04}{}", &text[4..]),
        year => format!("{year:+07}{}", &text[4..]),
    })
}

impl Names for [&str; 2] {
    fn name(&self, index: usize) -> Option<&str> {
        self.get(index).copied()
    }
}

impl Value<'_> {
    /// One of a map.
    pub fn entry(key: Self, value: Self) -> Self {
        Self::Struct(&["key", "value"], vec![key, value])
    }

    /// An empty list in the memory of a struct's, for the next record.
    #[inline]
    #[expect(clippy::unnecessary_filter_map, reason = "it changes the items' lifetime")]
    pub fn into_spare<'b>(self) -> Vec<Value<'b>> {
        let Self::Struct(_, values) = self else { return Vec::new() };
        values.into_iter().filter_map(|_| None).collect()
    }

    /// The key and the value of a map's entry.
    pub fn pair(&self) -> Result<(&Self, &Self)> {
        match self {
            Self::Struct(_, items) if let [key, value] = &items[..] => Ok((key, value)),
            _ => bail!("expected a key and a value, found {}", self.kind()),
        }
    }

    /// The member or the entry with this name.
    pub fn get(&self, name: &str) -> Option<&Self> {
        match self {
            Self::Struct(members, values) => values.get(members.position(name)?),
            Self::Map(entries) => {
                let mut pairs = entries.iter().filter_map(|entry| entry.pair().ok());
                let is_named = |key: &Self| key.text().is_ok_and(|key| *key == *name.as_bytes());
                pairs.find(|(key, _)| is_named(key)).map(|(_, value)| value)
            }
            _ => None,
        }
    }

    /// What is nested in it along a path with dots, which a name may have too.
    pub fn at(&self, path: &str) -> Option<&Self> {
        let mut dots = path.match_indices('.').map(|(dot, _)| dot);
        self.get(path).or_else(|| dots.find_map(|dot| self.get(&path[..dot])?.at(&path[dot + 1..])))
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::List(_) => "a list",
            Self::Map(_) => "a map",
            Self::Struct(..) => "a struct",
            _ => "a single value",
        }
    }

    /// A single value as a text file would have it.
    pub fn text(&self) -> Result<Cow<'_, [u8]>> {
        let text = match *self {
            Self::Bytes(bytes) | Self::Json(bytes) => return Ok(bytes.into()),
            Self::Bool(flag) => flag.to_string(),
            Self::Integer(number) => number.to_string(),
            Self::Unsigned(number) => number.to_string(),
            Self::Float(number) => format!("{number:?}"),
            Self::Double(number) => format!("{number:?}"),
            Self::Uuid(uuid) => uuid.to_string(),
            Self::Decimal { unscaled, scale } => decimal::to_text(unscaled, scale),
            Self::Date(nanos) => in_any_year(nanos, |clock| clock.date().to_string())?,
            Self::Instant(nanos) => in_any_year(nanos, |clock| format!("{clock}Z"))?,
            Self::Local(nanos) => in_any_year(nanos, |clock| clock.to_string())?,
            Self::TimeOfDay(DAY_NANOS) => "24:00:00".to_owned(),
            Self::TimeOfDay(nanos @ 0..DAY_NANOS) => local(nanos)?.time().to_string(),
            Self::TimeOfDay(_) => bail!("the time of day is out of range"),
            Self::Duration(nanos) => {
                let micros = i64::try_from(nanos / 1000).map_err(|_| "the duration is too long")?;
                jiff::SignedDuration::from_micros(micros).to_string()
            }
            Self::Unreadable(reason) => bail!("{reason}"),
            Self::Null | Self::List(_) | Self::Map(_) | Self::Struct(..) => {
                bail!("expected a single value, found {}", self.kind())
            }
        };
        Ok(text.into_bytes().into())
    }

    /// Its text, or else why it has none, for a dead letter.
    fn shown(&self) -> Cow<'_, [u8]> {
        self.text().unwrap_or_else(|error| format!("({error})").into_bytes().into())
    }
}

/// As JSON, for a dead letter.
impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_none(),
            Self::Bool(flag) => flag.serialize(serializer),
            Self::Integer(number) => number.serialize(serializer),
            Self::Unsigned(number) => number.serialize(serializer),
            Self::Float(number) if number.is_finite() => number.serialize(serializer),
            Self::Double(number) if number.is_finite() => number.serialize(serializer),
            Self::Json(text)
                if let Ok(json) = serde_json::from_slice::<serde_json::Value>(text) =>
            {
                json.serialize(serializer)
            }
            Self::List(items) => serializer.collect_seq(items),
            Self::Map(entries) => {
                let pairs = entries.iter().filter_map(|entry| entry.pair().ok());
                let name = |key: &Self| String::from_utf8_lossy(&key.shown()).into_owned();
                serializer.collect_map(pairs.map(|(key, value)| (name(key), value)))
            }
            Self::Struct(members, values) => serializer.collect_map(members.iter().zip(values)),
            other => {
                let bytes = other.shown();
                match str::from_utf8(&bytes) {
                    Ok(text) => serializer.serialize_str(text),
                    Err(_) => serializer.serialize_bytes(&bytes),
                }
            }
        }
    }
}
