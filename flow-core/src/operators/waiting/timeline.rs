//! Two lists of values by time, in one collection.

use std::ops::Range;

use serde::{Deserialize, Serialize, Serializer};
use serde_bytes::ByteBuf;

use super::Description;
use crate::Result;
use crate::collections::{Header, Paged, Tree};
use crate::operators::alarm::Alarm;
use crate::operators::deliveries;
use crate::operators::micros::Micros;

/// Which of a timeline's two lists: 0 or 1.
pub type Lane = usize;

/// A lane, a time, and a number that keeps values of one time in the order of insertion.
type Place = (Lane, Micros, u64);

/// One key's waiting messages.
pub type WaitingRows = Tree<Place, ByteBuf, Head>;
pub(in crate::operators) type Timeline<'cx> = Paged<'cx, Place, ByteBuf, Head>;

/// It is stored as a list, so the order of the fields is a stored format.
#[derive(Default, Deserialize)]
pub struct Head {
    pub(in crate::operators) shape: String,
    pub(in crate::operators) columns: Description,
    pub(in crate::operators) alarm: Alarm,
    /// By lane, the time before which values have been removed.
    pub(in crate::operators) floors: [Micros; 2],
    /// By lane, the time before which rows have had all their results, though they may be kept.
    pub(in crate::operators) settled: [Micros; 2],
    /// No more input will come.
    pub(in crate::operators) has_ended: bool,
    pub(in crate::operators) next_number: u64,
}

impl Serialize for Head {
    fn serialize<S: Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
        let Self { shape, columns, alarm, floors, settled, has_ended, next_number } = self;
        (shape, columns, alarm, floors, settled, has_ended, next_number).serialize(to)
    }
}

impl Header<Place, ByteBuf> for Head {}

impl Timeline<'_> {
    pub fn head(&mut self) -> &mut Head {
        &mut self.tree.header
    }

    pub fn push(&mut self, lane: Lane, time: Micros, value: Vec<u8>) -> Result {
        let number = self.head().next_number;
        self.head().next_number += 1;
        self.insert((lane, time, number), value.into()).map(drop)
    }

    pub fn between(
        &self,
        lane: Lane,
        times: Range<Micros>,
    ) -> impl Iterator<Item = Result<(Micros, &[u8])>> {
        let entries = self.range((lane, times.start, 0)..(lane, times.end, 0));
        entries.map(|entry| entry.map(|(&(_, time, _), value)| (time, &value[..])))
    }

    /// The time of the first value at or after `from`.
    pub fn first(&self, lane: Lane, from: Micros) -> Result<Option<Micros>> {
        let first = self.first_from(|&place| place < (lane, from, 0))?;
        Ok(first.and_then(|(&(own, time, _), _)| (own == lane).then_some(time)))
    }

    /// The last value within `times`.
    pub fn last(&self, lane: Lane, times: Range<Micros>) -> Result<Option<(Micros, &[u8])>> {
        let last = self.last_before(|&place| place < (lane, times.end, 0))?;
        let last = last.filter(|&(&place, _)| place >= (lane, times.start, 0));
        Ok(last.map(|(&(_, time, _), value)| (time, &value[..])))
    }

    /// The end of `times`, or an earlier one that leaves few enough values for one call.
    pub fn end_of_share(&self, lane: Lane, times: Range<Micros>) -> Result<Micros> {
        let last = self.between(lane, times.clone()).nth(deliveries::MOST).transpose()?;
        Ok(last.map_or(times.end, |(time, _)| time + 1))
    }

    /// Takes out a lane's first value, if that is before `time`. It comes with its time and number.
    pub fn pop_before(&mut self, lane: Lane, time: Micros) -> Result<Option<(Place, ByteBuf)>> {
        self.pop_from(|&(own, ..)| own < lane, |&place| place < (lane, time, 0))
    }

    /// Removes each lane's values before a time.
    pub fn remove_before(&mut self, times: [Micros; 2]) -> Result {
        for (lane, time) in times.into_iter().enumerate() {
            let floor = &mut self.head().floors[lane];
            *floor = time.max(*floor);
            while self.pop_before(lane, time)?.is_some() {}
        }
        Ok(())
    }

    /// A key with no values is not stored, so one that stays decoded must forget as much.
    pub fn forget_if_empty(&mut self) {
        if self.len() == 0 {
            *self.head() = Head::default();
        }
    }
}
