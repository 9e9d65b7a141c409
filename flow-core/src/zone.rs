//! Times that are written with no offset.

use std::str::FromStr;

use jiff::civil::{DateTime, Time};
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use crate::wording::excerpt;

/// The time zone of times that are written with no offset.
#[derive(Clone, Debug, PartialEq)]
pub struct Zone {
    name: String,
    rules: TimeZone,
}

/// Reads an IANA name, or an offset such as `+02:00`.
impl FromStr for Zone {
    type Err = crate::Error;

    fn from_str(name: &str) -> crate::Result<Self> {
        // POSIX rules would be read too, and in those `UTC+2` is west of Greenwich.
        let rules = match name.starts_with(['+', '-']) {
            true => DateTimeParser::new().parse_time_zone(name),
            false => TimeZone::get(name),
        };
        let rules = rules.map_err(|_| {
            let name = excerpt(name.as_bytes());
            format!("there is no time zone {name}; give an IANA name such as Europe/Berlin, or an offset such as +02:00")
        })?;
        Ok(Self { name: name.to_owned(), rules })
    }
}

impl Zone {
    /// As it was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What its clocks show at a moment.
    pub fn local(&self, instant: jiff::Timestamp) -> jiff::ZonedDateTime {
        instant.to_zoned_datetime(self.rules.clone())
    }

    /// The moment at which the clocks of `zone`, or else of UTC, show `local`. There must be just one.
    pub fn instant_of(local: DateTime, zone: Option<&Self>) -> crate::Result<jiff::Timestamp> {
        let Some(Self { name, rules }) = zone else { return Ok(Offset::UTC.to_timestamp(local)?) };
        let found = rules.to_ambiguous_timestamp(local);
        let problem = match found.offset() {
            AmbiguousOffset::Unambiguous { .. } => return Ok(found.compatible()?),
            // A date stands for the first moment of its day.
            _ if local.time() == Time::midnight() => return Ok(found.compatible()?),
            AmbiguousOffset::Fold { .. } => "comes twice",
            AmbiguousOffset::Gap { .. } => "does not exist",
        };
        Err(format!(
            "{local} {problem} in {name}, where the clocks change; write it with its offset"
        )
        .into())
    }
}
