//! Dropping the repeats of a key.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::alarm::Alarm;
use super::inputs::{Inputs, has_null_key, watermark};
use super::micros::{self, Micros};
use super::time_operator::state;
use super::{Late, Site, TimeOperator, names};
use crate::Result;
use crate::function::{Context, Interceptor, Output};
use crate::seam::Instance;

/// What `dedupe = "1h"` declares.
pub struct Dedupe {
    /// How far from a kept message, either way, a repeat is dropped.
    pub bound: Micros,
    /// See [`TimeOperator::late`].
    pub late: &'static [Late],
}

/// The times of one key's messages that were kept.
#[derive(Default, Serialize, Deserialize)]
pub struct Sightings {
    /// Several, as messages run ahead of the watermark.
    pub(super) kept: SmallVec<[Micros; 2]>,
    alarm: Alarm,
}

impl TimeOperator for Dedupe {
    fn describe(&self) -> String {
        format!("dedupe({})", micros::show(self.bound))
    }

    fn late(&self) -> Option<&'static [Late]> {
        Some(self.late)
    }

    /// The times of sightings mean the same under any bound.
    fn check_state(&self, _: &Site<'_>, _: &[u8]) -> Result {
        Ok(())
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
        let oldest = reached - self.memory();
        let mut state = state::<Sightings>(0, cx)?;
        let is_repeated = |&kept: &Micros| kept >= oldest && (time - kept).abs() <= self.bound;
        if state.as_ref().is_some_and(|sightings| sightings.kept.iter().any(is_repeated)) {
            return Ok(false);
        }

        // It may repeat one that is forgotten.
        if time < reached - self.bound {
            stream.set_aside(input, out, cx)?;
            return Ok(false);
        }
        let sightings = state.get_or_insert_default();
        sightings.kept.push(time);
        self.arm(sightings, out);
        Ok(true)
    }
}

impl Deduplicator {
    /// How long a sighting is kept: a row that is the bound behind the watermark may repeat one that
    /// is twice that.
    fn memory(&self) -> Micros {
        2 * self.bound
    }

    fn expire(&self, out: &mut Output<'_>, cx: &Context<'_>) -> Result {
        let mut state = state::<Sightings>(0, cx)?;
        let Some(sightings) = &mut *state else { return Ok(()) };
        let oldest = sightings.alarm.ring(cx)?.max(watermark(cx)) - self.memory();
        sightings.kept.retain(|kept| *kept >= oldest);
        self.arm(sightings, out);
        state.take_if(|sightings| sightings.kept.is_empty());
        Ok(())
    }

    /// The timer emits nothing, so it holds the watermark no earlier than it fires.
    fn arm(&self, sightings: &mut Sightings, out: &mut Output<'_>) {
        if let Some(first) = sightings.kept.iter().min() {
            let due = first + self.memory() + 1;
            sightings.alarm.set(due, due, out);
        }
    }
}
