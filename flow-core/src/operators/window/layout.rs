//! Where windows begin and end.

use std::ops::Range;

use jiff::civil::Weekday;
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
    /// The days, weeks or months of a time zone.
    Calendar { unit: CalendarUnit, zone: &'static str },
    /// Rows that are at most the gap apart.
    Session { gap: Micros },
}

/// What a calendar window spans. A week begins on Monday.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "the names say it")]
pub enum CalendarUnit {
    Day,
    Week,
    Month,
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
            Self::Calendar { unit, zone } => {
                let word = match unit {
                    CalendarUnit::Day => "daily",
                    CalendarUnit::Week => "weekly",
                    CalendarUnit::Month => "monthly",
                };
                format!("{word}({zone}{clock})")
            }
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

/// The day, the week or the month that has `time`.
pub(super) fn calendar_span_at(
    time: Micros,
    unit: CalendarUnit,
    zone: &TimeZone,
) -> Result<Range<Micros>> {
    let start_of = |date: jiff::civil::Date| -> Result<Micros> {
        Ok(zone.to_timestamp(date.into())?.as_microsecond())
    };
    let mut date = zone.to_datetime(jiff::Timestamp::from_microsecond(time)?).date();
    // Clocks that go back just after midnight show the day before for a while.
    if start_of(date.tomorrow()?)? <= time {
        date = date.tomorrow()?;
    }
    let (first, last) = match unit {
        CalendarUnit::Day => (date, date),
        CalendarUnit::Week => {
            let monday = date.tomorrow()?.nth_weekday(-1, Weekday::Monday)?;
            (monday, monday.nth_weekday(1, Weekday::Sunday)?)
        }
        CalendarUnit::Month => (date.first_of_month(), date.last_of_month()),
    };
    Ok(start_of(first)?..start_of(last.tomorrow()?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(unit: CalendarUnit, time: &str) -> [String; 2] {
        let time = time.parse::<jiff::Timestamp>().unwrap().as_microsecond();
        let span = calendar_span_at(time, unit, &TimeZone::get("Europe/Berlin").unwrap()).unwrap();
        [span.start, span.end].map(|at| jiff::Timestamp::from_microsecond(at).unwrap().to_string())
    }

    #[test]
    fn a_week_runs_from_monday_also_where_the_clocks_change() {
        let week = ["2024-03-24T23:00:00Z", "2024-03-31T22:00:00Z"];
        assert_eq!(span(CalendarUnit::Week, "2024-03-24T23:00:00Z"), week);
        assert_eq!(span(CalendarUnit::Week, "2024-03-31T21:59:59Z"), week);
        assert_eq!(span(CalendarUnit::Week, "2024-03-31T22:00:00Z")[0], week[1]);
    }

    #[test]
    fn a_month_is_that_of_the_zone() {
        let february = ["2024-01-31T23:00:00Z", "2024-02-29T23:00:00Z"];
        assert_eq!(span(CalendarUnit::Month, "2024-01-31T23:30:00Z"), february);
        assert_eq!(span(CalendarUnit::Month, "2024-12-31T22:59:59Z")[1], "2024-12-31T23:00:00Z");
    }
}
