//! Flow's notion of time, and durations as a spec writes them.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use jiff::civil::DateTime;
use serde::{Deserialize, Serialize};

use crate::utc_text;
use crate::wording::excerpt;
use crate::zone::Zone;

/// A moment in whole Unix seconds, the resolution of every event time, timer and watermark.
///
/// Adding or subtracting a [`Duration`] rounds it up to whole seconds, and saturates. With serde it
/// is the number of seconds.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Timestamp(u64);

/// The latest event time that a cluster accepts, late in the year 2099.
pub const MAX_EVENT_TIME: u64 = 4_102_434_000;

impl Timestamp {
    /// The moment `seconds` after the start of 1970, UTC.
    pub const fn from_secs(seconds: u64) -> Self {
        Self(seconds)
    }

    /// Seconds since the start of 1970, UTC.
    pub const fn as_secs(self) -> u64 {
        self.0
    }
}

fn whole_seconds(duration: Duration) -> u64 {
    duration.as_secs().saturating_add((duration.subsec_nanos() > 0).into())
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(whole_seconds(duration)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(whole_seconds(duration)))
    }
}

/// The time from `earlier` to this moment; zero if `earlier` is later.
impl Sub for Timestamp {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_secs(self.0.saturating_sub(earlier.0))
    }
}

/// Reads an ISO 8601 date and time. One that has neither an offset nor a zone is UTC.
impl FromStr for Timestamp {
    type Err = crate::Error;

    fn from_str(text: &str) -> crate::Result<Self> {
        let instant = parse_instant(text).filter(|instant| instant.as_second() >= 0);
        Ok(instant.map(Self::from).ok_or_else(|| {
            format!("{} is not an ISO 8601 date and time after 1970", excerpt(text.as_bytes()))
        })?)
    }
}

/// Saturates in the year 9999.
impl From<Timestamp> for jiff::Timestamp {
    fn from(time: Timestamp) -> Self {
        Self::from_second(time.0.try_into().unwrap_or(i64::MAX)).unwrap_or(Self::MAX)
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self(time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_secs()))
    }
}

impl From<jiff::Timestamp> for Timestamp {
    fn from(time: jiff::Timestamp) -> Self {
        Self(time.as_second().try_into().unwrap_or(0))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match utc_clock(i128::from(self.0) * 1_000_000) {
            Some(clock) => write!(f, "{clock}Z"),
            None => self.0.fmt(f),
        }
    }
}

/// Reads `100ms`, `1.5s`, `10m`, `1h` or `1d`. A bare number is seconds.
///
/// It is `const` so that a duration in an attribute is checked by the compiler.
pub const fn parse_duration(text: &str) -> Option<Duration> {
    let mut rest = text.as_bytes().trim_ascii();
    let mut number = 0u128;
    let mut scale = 1u128;
    let mut digits = 0;
    let mut in_fraction = false;
    loop {
        match rest {
            [digit @ b'0'..=b'9', tail @ ..] if digits < 20 => {
                number = number * 10 + (*digit - b'0') as u128;
                scale *= if in_fraction { 10 } else { 1 };
                digits += 1;
                rest = tail;
            }
            [b'.', tail @ ..] if !in_fraction => {
                in_fraction = true;
                rest = tail;
            }
            _ => break,
        }
    }

    let unit: u128 = match rest.trim_ascii() {
        b"us" => 1,
        b"ms" => 1_000,
        b"s" | b"" => 1_000_000,
        b"m" => 60_000_000,
        b"h" => 3_600_000_000,
        b"d" => 86_400_000_000,
        b"w" => 604_800_000_000,
        _ => return None,
    };
    let micros = number * unit / scale;
    if digits == 0 || micros > u64::MAX as u128 {
        return None;
    }
    Some(Duration::from_micros(micros as u64))
}

/// Reads an ISO 8601 date and time. One that has neither an offset nor a zone is UTC.
#[inline]
pub fn parse_instant(text: impl AsRef<[u8]>) -> Option<jiff::Timestamp> {
    let text = text.as_ref();
    utc_text::parse(text).or_else(|| parse_instant_in(str::from_utf8(text).ok()?, None).ok()?)
}

/// The same, but one that has neither is in `zone`. `None` if the text is not ISO 8601.
pub fn parse_instant_in(text: &str, zone: Option<&Zone>) -> crate::Result<Option<jiff::Timestamp>> {
    if let Some(instant) = utc_text::parse(text.as_bytes()).or_else(|| text.parse().ok()) {
        return Ok(Some(instant));
    }
    let Ok(local) = text.parse::<DateTime>() else { return Ok(None) };
    // The other things that brackets may have are of the form `key=value`.
    let mut notes = text.split('[').skip(1).map(|note| note.trim_matches(['!', ']']));
    let named = notes.find(|note| !note.contains('=')).map(str::parse::<Zone>).transpose()?;
    Zone::instant_of(local, named.as_ref().or(zone)).map(Some)
}

const EPOCH: DateTime = jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0);

/// What clocks show in UTC so many microseconds after the start of 1970. Unlike a `jiff::Timestamp`,
/// it reaches the end of the year 9999.
pub fn utc_clock(micros: i128) -> Option<DateTime> {
    EPOCH.checked_add(jiff::SignedDuration::from_micros(micros.try_into().ok()?)).ok()
}
