//! The least event time of a stream's pending timers, without keeping them all in memory.

use std::collections::BTreeMap;

use flow_core::Result;

use crate::store::{Changes, Snapshot};

const MOST_STEPS: usize = 64 << 10;

/// Trigger to event time, both rising: the least event time of all timers due then or later.
#[derive(Default)]
pub struct Holds {
    steps: BTreeMap<u64, u64>,
    /// The triggers whose steps have changed since the last commit, each with whether it had one.
    changed: BTreeMap<u64, bool>,
}

impl Holds {
    /// No timer is due before `first_trigger`.
    pub fn load(snapshot: &dyn Snapshot, table: &str, first_trigger: u64) -> Result<Self> {
        let mut steps = BTreeMap::new();
        snapshot.scan(
            table,
            &first_trigger.saturating_sub(1).to_be_bytes(),
            &mut |key, value| {
                steps.insert(
                    u64::from_be_bytes(key.try_into()?),
                    u64::from_be_bytes(value.try_into()?),
                );
                Ok(true)
            },
        )?;
        Ok(Self { steps, changed: BTreeMap::new() })
    }

    pub fn least(&self) -> Option<u64> {
        self.steps.values().next().copied()
    }

    fn set(&mut self, trigger: u64, event_time: Option<u64>) {
        let old = match event_time {
            Some(event_time) => self.steps.insert(trigger, event_time),
            None => self.steps.remove(&trigger),
        };
        self.changed.entry(trigger).or_insert(old.is_some());
    }

    pub fn add(&mut self, trigger: u64, event_time: u64) {
        if self.steps.range(trigger..).next().is_some_and(|(_, &held)| held <= event_time) {
            return;
        }
        while let Some((&earlier, _)) =
            self.steps.range(..=trigger).next_back().filter(|(_, held)| **held >= event_time)
        {
            self.set(earlier, None);
        }
        self.set(trigger, Some(event_time));
        if self.steps.len() > MOST_STEPS {
            self.coarsen();
        }
    }

    /// Merges steps that are close in event time, which holds the watermark back a little longer.
    fn coarsen(&mut self) {
        let steps = Vec::from_iter(self.steps.iter().map(|(&trigger, &time)| (trigger, time)));
        let span = steps[steps.len() - 1].1 - steps[0].1;
        let grain = span.div_ceil(MOST_STEPS as u64 / 2).max(1);
        for close in steps.chunk_by(|a, b| a.1 / grain == b.1 / grain) {
            if let [earlier @ .., (last, _)] = close
                && let Some(&(_, least)) = earlier.first()
            {
                self.set(*last, Some(least));
                for &(trigger, _) in earlier {
                    self.set(trigger, None);
                }
            }
        }
    }

    /// All timers before `next_trigger` have fired; with `None`, all have.
    pub fn release(&mut self, next_trigger: Option<u64>) {
        while let Some(&first) = self.steps.keys().next()
            && next_trigger.is_none_or(|next| first < next)
        {
            self.set(first, None);
        }
    }

    pub fn save(&mut self, changes: &mut Changes) {
        for (trigger, was_stored) in std::mem::take(&mut self.changed) {
            let value = self.steps.get(&trigger).map(|time| time.to_be_bytes());
            if was_stored || value.is_some() {
                let old_length = was_stored.then_some(size_of::<u64>());
                changes.replace(&trigger.to_be_bytes(), old_length, value.as_ref().map(|v| &v[..]));
            }
        }
    }
}
