//! The timestamps of the records that are fetched and not yet committed, for the lag in time.

use std::collections::VecDeque;

use flow_core::time::Timestamp;

/// Each entry is the first offset of some records in a row that have one second.
#[derive(Default)]
pub struct Timestamps(VecDeque<(i64, Timestamp)>);

impl Timestamps {
    /// Notes a record that follows all before it.
    #[inline]
    pub fn push(&mut self, offset: i64, millis: Option<i64>) {
        let Some(Ok(millis)) = millis.map(u64::try_from) else { return };
        let time = Timestamp::from_secs(millis / 1000);
        if self.0.back().is_none_or(|&(_, last)| last != time) {
            self.0.push_back((offset, time));
        }
    }

    /// That of the record at `offset`, or of the first one if all are later.
    pub fn at(&self, offset: i64) -> Option<Timestamp> {
        self.0.get(self.index_of(offset)).map(|&(_, time)| time)
    }

    /// Forgets the records before `offset`.
    pub fn forget_before(&mut self, offset: i64) {
        self.0.drain(..self.index_of(offset));
    }

    fn index_of(&self, offset: i64) -> usize {
        self.0.partition_point(|&(first, _)| first <= offset).saturating_sub(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_keeps_its_second_until_it_is_committed() {
        let mut times = Timestamps::default();
        for (offset, millis) in [(5, 1000), (6, 1999), (7, 9000), (8, 3000)] {
            times.push(offset, Some(millis));
        }
        let seconds = |times: &Timestamps, offset| times.at(offset).map(Timestamp::as_secs);
        assert_eq!([0, 6, 7, 8].map(|offset| seconds(&times, offset)), [1, 1, 9, 3].map(Some));
        times.forget_before(7);
        assert_eq!(seconds(&times, 7), Some(9));
        assert_eq!(times.0.len(), 2);
    }
}
