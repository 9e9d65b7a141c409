//! The ways in which files write a value, above all a time.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::Offset;

use crate::decimal::Number;
use crate::wording::excerpt;
use crate::zone::Zone;
use crate::{Result, bail};

/// How files write a value, where the column's type does not tell.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Notation {
    /// A time as a number of these, which may have a fraction.
    Unit(TimeUnit),
    /// A time as text, in this `strptime` format.
    Format(String),
    /// A time with no declared unit, in a column of text.
    Time,
    /// A decimal in an `any` column, where only text keeps its digits.
    Digits,
}

impl Notation {
    /// Refuses a format in which a time that is written would not be read.
    pub(super) fn check(&self) -> Result {
        const SAMPLE: Timestamp = Timestamp::constant(1_714_215_000, 0);
        let Self::Format(format) = self else { return Ok(()) };

        let written = strtime::format(format, SAMPLE).map_err(crate::Error::from);
        if let Err(error) = written.and_then(|text| FormattedTime::parse_in(format, &text, None)) {
            bail!(
                "times cannot be read in the format {format:?} ({error}); give it a year, a month and a day, and `%z` for any zone"
            );
        }
        Ok(())
    }
}

/// What a number in a time column counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum TimeUnit {
    Seconds,
    Millis,
    Micros,
    Nanos,
}

impl TimeUnit {
    /// The nanoseconds in one.
    pub fn nanos(self) -> i64 {
        match self {
            Self::Seconds => 1_000_000_000,
            Self::Millis => 1_000_000,
            Self::Micros => 1_000,
            Self::Nanos => 1,
        }
    }

    /// The whole microseconds in `count` of these; `None` if they are too many.
    pub fn to_micros(self, count: Number) -> Option<i64> {
        count.floor(self.nanos().ilog10())?.div_euclid(1_000).try_into().ok()
    }

    /// How many of these there are in `micros`, exactly.
    pub fn count(self, micros: i64) -> Number {
        Number::new(i128::from(micros) * 1_000, self.nanos().ilog10())
    }
}

/// A time that was read in a [`Notation::Format`].
pub struct FormattedTime {
    /// The moment.
    pub instant: Timestamp,
    /// The day as it is written, whatever the offset.
    pub date: Date,
}

impl FormattedTime {
    /// Reads text in a `strptime` format. If it has neither an offset nor a zone, it is in `zone`.
    pub fn parse(format: &str, text: &str, zone: Option<&Zone>) -> Result<Self> {
        match Self::parse_in(format, text, zone) {
            Ok(time) => Ok(time),
            Err(error) => bail!(
                "{} is not a time in the format {format:?} ({error}); fix it, or the field's `format`",
                excerpt(text.as_bytes())
            ),
        }
    }

    fn parse_in(format: &str, text: &str, zone: Option<&Zone>) -> Result<Self> {
        let parts = BrokenDownTime::parse(format, text)?;
        if let Some(instant) = parts.timestamp() {
            return Ok(Self { instant, date: Offset::UTC.to_datetime(instant).date() });
        }

        let local = parts.to_datetime()?;
        let instant = match (parts.offset(), parts.iana_time_zone()) {
            (Some(offset), _) => offset.to_timestamp(local)?,
            (None, Some(name)) => Zone::instant_of(local, Some(&name.parse()?))?,
            (None, None) => Zone::instant_of(local, zone)?,
        };
        Ok(Self { instant, date: local.date() })
    }
}
