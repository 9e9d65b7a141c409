//! Event time with the fraction of a second that a message's header lacks.

use super::micros::{self, Micros, SECOND};
use crate::Result;
use crate::record::RecordType;
use crate::row::{Cell, Cells};
use crate::schema::{Schema, TimeScale, Wire};
use crate::time::parse_instant;

/// The column of a stream's event time, if that can be finer than seconds.
#[derive(Clone, Copy, Default)]
pub struct FineTime(Option<usize>);

impl FineTime {
    /// For messages of this type, in a stream with these columns.
    pub fn of(record: &RecordType, schema: &Schema) -> Self {
        Self(record.event_time.as_ref().and_then(|time| {
            let position = schema.position(time.column)?;
            let ty = &schema.columns[position].ty;
            let is_millis = time.millis && ty.time_scale() != Some(TimeScale::Seconds);
            (is_millis || ty.wire() == Wire::String).then_some(position)
        }))
    }

    /// The time of a message whose header has `event_time`.
    #[inline]
    pub fn read(self, payload: &[u8], event_time: u64) -> Result<Micros> {
        let whole = micros::from_secs(event_time);
        let Some(position) = self.0 else { return Ok(whole) };
        let fine = match Cells::at(payload, position)? {
            Cell::String(text) => parse_instant(text).map(|time| time.as_microsecond()),
            cell => cell.integer().and_then(|millis| Micros::try_from(millis * 1000).ok()),
        };
        // A config may take event time from another column, and watermarks then follow that one.
        Ok(fine.filter(|fine| (whole..whole + SECOND).contains(fine)).unwrap_or(whole))
    }
}
