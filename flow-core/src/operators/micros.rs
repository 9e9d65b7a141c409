//! Operators compare times to the microsecond, though timers and watermarks have whole seconds.

use crate::time::{MAX_EVENT_TIME, parse_duration};

/// A moment since the start of 1970, or a length of time.
pub type Micros = i64;

pub(super) const SECOND: Micros = 1_000_000;
/// No length is greater, so sums of a few times and lengths cannot overflow.
const CENTURY: Micros = 36_525 * 86_400 * SECOND;
/// Later than any time that an operator works out.
pub(super) const END_OF_TIME: Micros = 10 * CENTURY;

/// Reads a duration of at most a century, which may have a `-` before it.
///
/// It is `const` so that a duration in an attribute is checked by the compiler.
pub const fn parse_micros(text: &str) -> Option<Micros> {
    let (sign, digits) = match text.as_bytes() {
        [b'-', ..] => (-1, text.split_at(1).1),
        _ => (1, text),
    };
    match parse_duration(digits) {
        Some(length) if length.as_micros() <= CENTURY as u128 => {
            Some(sign * length.as_micros() as Micros)
        }
        _ => None,
    }
}

#[inline]
pub(super) fn from_secs(seconds: u64) -> Micros {
    seconds.min((END_OF_TIME / SECOND) as u64) as Micros * SECOND
}

/// The first trigger that is not before `time`.
#[inline]
pub(super) fn trigger_for(time: Micros) -> u64 {
    (time.max(1) as u64).div_ceil(SECOND as u64)
}

/// The valid event time that is nearest to the second which `time` falls in.
#[inline]
pub(super) fn event_time_of(time: Micros) -> u64 {
    ((time / SECOND).max(1) as u64).min(MAX_EVENT_TIME)
}

/// A length as an attribute would have it, in the greatest unit that is exact.
pub(super) fn show(length: Micros) -> String {
    let units = [("d", 86_400), ("h", 3600), ("m", 60), ("s", 1)];
    match units.iter().find(|(_, seconds)| length != 0 && length % (seconds * SECOND) == 0) {
        Some((unit, seconds)) => format!("{}{unit}", length / (seconds * SECOND)),
        None => format!("{}s", length as f64 / SECOND as f64),
    }
}
