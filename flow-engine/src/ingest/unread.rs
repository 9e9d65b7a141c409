//! The least event time among the rows of a file that have not been handled.

use std::collections::BTreeMap;

/// It is exact between bundles, which is where watermarks move, and it takes a step for each bundle
/// at most.
#[derive(Clone)]
pub struct Unread {
    bundle_rows: u64,
    /// Bundle to time, both rising: the least time in that bundle or a later one.
    steps: BTreeMap<u64, u64>,
    /// How many rows the file is known to have.
    end: u64,
}

impl Unread {
    pub fn new(bundle_rows: u64) -> Self {
        Self { bundle_rows, steps: BTreeMap::new(), end: 0 }
    }

    /// Notes the time of the row with this number, from 0. Rows may be added in any order.
    pub fn add(&mut self, row: u64, time: u64) {
        self.add_to_bundle(row / self.bundle_rows, time);
    }

    fn add_to_bundle(&mut self, bundle: u64, time: u64) {
        if self.steps.range(bundle..).next().is_some_and(|(_, &least)| least <= time) {
            return;
        }
        while let Some((&earlier, _)) =
            self.steps.range(..bundle).next_back().filter(|(_, least)| **least >= time)
        {
            self.steps.remove(&earlier);
        }
        self.steps.insert(bundle, time);
    }

    pub fn extend(&mut self, other: Self) {
        for (bundle, time) in other.steps {
            self.add_to_bundle(bundle, time);
        }
    }

    /// Says how many rows the file has. If it had more, their times count for its last row.
    pub fn end_at(&mut self, end: u64) {
        self.end = end;
        let beyond = self.steps.split_off(&end.div_ceil(self.bundle_rows));
        if let Some((&time, last)) = beyond.values().next().zip(end.checked_sub(1)) {
            self.add(last, time);
        }
    }

    /// Notes that the first `rows` rows have been handled.
    pub fn pass(&mut self, rows: u64) {
        let bundle = if rows < self.end { rows / self.bundle_rows } else { u64::MAX };
        while let Some(first) = self.steps.first_entry().filter(|first| *first.key() < bundle) {
            first.remove();
        }
    }

    pub fn least(&self) -> Option<u64> {
        self.steps.values().next().copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn between_bundles_it_gives_the_least_time_to_come() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let bundle_rows = random.usize(1..8);
            let disorder = random.u64(1..60);
            let times =
                Vec::from_iter((0..random.u64(..60)).map(|row| row + random.u64(..disorder)));
            let mut rows = Vec::from_iter((0..).zip(times.iter().copied()));
            random.shuffle(&mut rows);

            let mut unread = Unread::new(bundle_rows as u64);
            for part in rows.chunks(7) {
                let mut found = Unread::new(bundle_rows as u64);
                part.iter().for_each(|&(row, time)| found.add(row, time));
                unread.extend(found);
            }
            unread.end_at(times.len() as u64);
            for handled in (0..times.len()).step_by(bundle_rows).chain([times.len()]) {
                unread.pass(handled as u64);
                assert_eq!(unread.least(), times[handled..].iter().copied().min(), "seed {seed}");
            }
        }
    }

    #[test]
    fn a_file_that_has_shrunk_is_not_waited_for_past_its_end() {
        let mut unread = Unread::new(10);
        unread.add(5, 70);
        unread.add(95, 30);
        unread.end_at(12);
        unread.pass(10);
        assert_eq!(unread.least(), Some(30));
        unread.pass(12);
        assert_eq!(unread.least(), None);
    }
}
