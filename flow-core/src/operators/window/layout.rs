//! Where windows begin and end.

use std::ops::Range;

use jiff::tz::TimeZone;

use crate::Result;
use crate::operators::micros::{Micros, show};

/// The kind of window, with its sizes.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "the fields are the attribute's words")]
pub enum Layout {
    /// Back to back, from the epoch and the offset.
    Tumbling { size: Micros, offset: Micros },
    /// One begins `every` so often.
    Sliding { size: Micros, every: Micros, offset: Micros },
    /// Calendar days.
    Daily { zone: &'static str },
    /// Rows that are at most the gap apart.
    Session { gap: Micros },
}

impl Layout {
    /// As the attribute has it. Equal layouts give equal text, which is stored.
    pub(super) fn show(self, clock: &str) -> String {
        let show_offset = |offset: Micros, period: Micros| match offset.rem_euclid(period) {
            0 => String::new(),
            offset => format!(", offset = {}", show(offset)),
        };
        match self {
            Self::Tumbling { size, offset } => {
                format!("tumbling({}{}{clock})", show(size), show_offset(offset, size))
            }
            Self::Sliding { size, every, offset } => {
                let offset = show_offset(offset, every);
                format!("sliding({}, every = {}{offset}{clock})", show(size), show(every))
            }
            Self::Daily { zone } => format!("daily({zone}{clock})"),
            Self::Session { gap } => format!("session({}{clock})", show(gap)),
        }
    }
}

/// The span of `size` that has `time`, among those that start at `offset` and its multiples.
#[inline]
pub(super) fn span_at(time: Micros, size: Micros, offset: Micros) -> Range<Micros> {
    let start = time - (time - offset).rem_euclid(size);
    start..start + size
}

/// The calendar day that has `time`.
pub(super) fn day_at(time: Micros, zone: &TimeZone) -> Result<Range<Micros>> {
    let start_of = |date: jiff::civil::Date| -> Result<Micros> {
        Ok(zone.to_timestamp(date.into())?.as_microsecond())
    };
    let mut date = zone.to_datetime(jiff::Timestamp::from_microsecond(time)?).date();
    // Clocks that go back just after midnight show the day before for a while.
    if start_of(date.tomorrow()?)? <= time {
        date = date.tomorrow()?;
    }
    Ok(start_of(date)?..start_of(date.tomorrow()?)?)
}
