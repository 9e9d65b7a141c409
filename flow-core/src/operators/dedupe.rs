//! Dropping the repeats of a key.

use std::ops::RangeInclusive;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

use super::alarm::Alarm;
use super::inputs::{Inputs, has_null_key, watermark};
use super::micros::{self, Micros};
use super::time_operator::state;
use super::{Expiry, Late, Site, TimeOperator, names};
use crate::function::{Context, Interceptor, Output};
use crate::seam::Instance;
use crate::{Result, yson};

/// What `dedupe = "1h"` declares.
pub struct Dedupe {
    /// How far from a kept message, either way, a repeat is dropped.
    pub bound: Micros,
    /// See [`TimeOperator::late`].
    pub late: &'static [Late],
}

/// The times of one key's messages that were kept. It is stored as a list, with no alarm if none is set.
#[derive(Default, Deserialize)]
pub struct Sightings {
    /// In order. There are several, as messages run ahead of the watermark.
    #[serde(deserialize_with = "sorted")]
    pub(super) kept: Times,
    #[serde(default)]
    alarm: Alarm,
}

type Times = SmallVec<[Micros; 2]>;

/// Format 2 has them in the order of arrival.
fn sorted<'de, D: Deserializer<'de>>(from: D) -> Result<Times, D::Error> {
    let mut times = Times::deserialize(from)?;
    times.sort_unstable();
    Ok(times)
}

impl Serialize for Sightings {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.alarm.is_set() {
            true => (&self.kept, self.alarm).serialize(to),
            false => (&self.kept,).serialize(to),
        }
    }
}

impl Sightings {
    fn has_any_in(&self, times: RangeInclusive<Micros>) -> bool {
        let first = self.kept.partition_point(|kept| kept < times.start());
        self.kept.get(first).is_some_and(|kept| times.contains(kept))
    }

    fn insert(&mut self, time: Micros) {
        self.kept.insert(self.kept.partition_point(|&kept| kept < time), time);
    }

    fn remove_before(&mut self, time: Micros) {
        self.kept.drain(..self.kept.partition_point(|&kept| kept < time));
    }
}

/// How long a sighting is kept: a row that is the bound behind the watermark may repeat one that is
/// twice that.
fn memory(bound: Micros) -> Micros {
    2 * bound
}

impl TimeOperator for Dedupe {
    fn describe(&self) -> String {
        format!("dedupe({})", micros::show(self.bound))
    }

    fn late(&self) -> Option<&'static [Late]> {
        Some(self.late)
    }

    fn expiry(&self) -> Option<Expiry> {
        let last_use = |stored: &[u8]| -> Result<Micros> {
            Ok(yson::from_slice::<Sightings>(stored)?.kept.last().copied().unwrap_or(0))
        };
        Some(Expiry { lifetime: memory(self.bound) + 1, last_use })
    }

    fn bind(&self, site: &Site<'_>) -> Result<Box<dyn Interceptor>> {
        Ok(Box::new(Deduplicator {
            bound: self.bound,
            inputs: Inputs::new(site, self.late),
            timer: site.contract.stream(names::DEDUPE),
        }))
    }
}

struct Deduplicator {
    bound: Micros,
    inputs: Inputs,
    timer: Option<usize>,
}

impl Interceptor for Deduplicator {
    fn before(&self, _: &Instance, out: &mut Output<'_>, cx: &Context<'_>) -> Result<bool> {
        let (_, input) = cx.input()?;
        if self.timer == Some(input.stream as usize) {
            self.expire(out, cx)?;
            return Ok(false);
        }
        let Some(stream) = self.inputs.get(input.stream) else { return Ok(true) };
        if has_null_key(input, cx)? {
            return Ok(true);
        }

        let time = stream.time_of(input)?;
        let reached = watermark(cx);
        let oldest = reached - memory(self.bound);
        let mut state = state::<Sightings>(0, cx)?;
        let near = oldest.max(time - self.bound)..=time + self.bound;
        if state.as_ref().is_some_and(|sightings| sightings.has_any_in(near)) {
            return Ok(false);
        }

        // It may repeat one that is forgotten.
        if time < reached - self.bound {
            stream.set_aside(input, out, cx)?;
            return Ok(false);
        }
        let sightings = state.get_or_insert_default();
        sightings.remove_before(oldest);
        sightings.insert(time);
        self.arm(sightings, out, cx);
        Ok(true)
    }
}

impl Deduplicator {
    fn expire(&self, out: &mut Output<'_>, cx: &Context<'_>) -> Result {
        let mut state = state::<Sightings>(0, cx)?;
        let Some(sightings) = &mut *state else { return Ok(()) };
        let reached = sightings.alarm.ring(cx)?.max(watermark(cx));
        sightings.remove_before(reached - memory(self.bound));
        self.arm(sightings, out, cx);
        state.take_if(|sightings| sightings.kept.is_empty());
        Ok(())
    }

    /// The timer emits nothing, so it holds the watermark no earlier than it fires.
    fn arm(&self, sightings: &mut Sightings, out: &mut Output<'_>, cx: &Context<'_>) {
        if !cx.scope.batch.state.removes_expired_values()
            && let Some(first) = sightings.kept.first()
        {
            let due = first + memory(self.bound) + 1;
            sightings.alarm.set(due, due, out);
        }
    }
}
