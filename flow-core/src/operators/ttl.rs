//! State that expires.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::alarm::Alarm;
use super::inputs::{Inputs, watermark};
use super::micros::{self, Micros};
use super::time_operator::state;
use super::{Site, TimeOperator, names, shape};
use crate::Result;
use crate::function::{Context, Interceptor, Output};
use crate::seam::Instance;
use crate::spec::TimeKind;

const SHORTEST_PERIOD: Duration = Duration::from_secs(60);
const LONGEST_PERIOD: Duration = Duration::from_secs(86_400);

/// What `ttl` on a computation's states declares.
///
/// By event time, a timer reclaims a key. By the clock a visitor does, as a timer would keep a run
/// from ending until all had expired.
#[derive(Clone, Copy)]
pub struct Ttl {
    /// The index of its own state among the declared ones.
    pub own: usize,
    /// The index of each such state among the declared ones, and how long a write lasts.
    pub states: &'static [(usize, Micros)],
    /// The old name and the new one of each that has `was`.
    pub renamed: &'static [(&'static str, &'static str)],
    /// The time that they follow.
    pub clock: TimeKind,
}

/// When one key's values expire. It is kept beside them, so they may have any encoding.
#[derive(Serialize, Deserialize)]
pub struct Expiries {
    shape: String,
    /// By the state's name.
    pub(super) at: BTreeMap<String, Micros>,
    alarm: Alarm,
}

impl Ttl {
    fn shape(&self) -> &'static str {
        if self.clock == TimeKind::EventTime { "ttl, event_time" } else { "ttl" }
    }

    /// The first multiple of the shortest length that is not before `time`.
    pub(super) fn round_up(&self, time: Micros) -> Micros {
        let length = self.states.iter().map(|&(_, ttl)| ttl).min().unwrap_or(1);
        (time + length - 1) / length * length
    }

    /// Deletes the values that have expired by `time`.
    pub(super) fn hide_expired(&self, time: Micros, cx: &Context<'_>) -> Result {
        let mut state = state::<Expiries>(self.own, cx)?;
        for &(old, new) in self.renamed {
            if let Some(&at) = state.as_ref().and_then(|expiries| expiries.at.get(old))
                && let Some(expiries) = &mut *state
            {
                expiries.at.remove(old);
                expiries.at.insert(new.to_owned(), at);
            }
        }
        let Some(expiries) = &*state else { return Ok(()) };
        shape::check(&expiries.shape, self.shape())?;

        let key = cx.input()?.1.key as usize;
        for &(index, _) in self.states {
            if expiries.at.get(&cx.scope.bindings.table(index).name).is_some_and(|&at| at <= time) {
                cx.scope.slots[index].clear(key, cx.scope.stored(index, key))?;
            }
        }
        Ok(())
    }

    /// Dates the values that were written, and those from before the state had a `ttl`. Returns
    /// when a timer is next needed.
    pub(super) fn renew(&self, time: Micros, cx: &Context<'_>) -> Result<Option<Micros>> {
        let key = cx.input()?.1.key as usize;
        let mut state = state::<Expiries>(self.own, cx)?;
        let expiries = state.get_or_insert_with(|| Expiries {
            shape: self.shape().to_owned(),
            at: BTreeMap::new(),
            alarm: Alarm::default(),
        });

        let name_of = |index| &cx.scope.bindings.table(index).name;
        expiries.at.retain(|name, _| self.states.iter().any(|own| name_of(own.0) == name));
        for &(index, ttl) in self.states {
            let slots = &cx.scope.slots[index];
            let is_written = slots.note_change(key)?;
            if !slots.is_present(key, cx.scope.stored(index, key))? {
                expiries.at.remove(name_of(index));
            } else if let Some(at) = expiries.at.get_mut(name_of(index)) {
                *at = if is_written { (time + ttl).max(*at) } else { *at };
            } else {
                expiries.at.insert(name_of(index).clone(), time + ttl);
            }
        }

        let first = expiries.at.values().min().copied();
        state.take_if(|_| first.is_none());
        Ok(first.filter(|_| self.clock == TimeKind::EventTime))
    }
}

impl TimeOperator for Ttl {
    fn describe(&self) -> String {
        let lengths = Vec::from_iter(self.states.iter().map(|&(_, ttl)| micros::show(ttl)));
        let clock = if self.clock == TimeKind::EventTime { ", event_time" } else { "" };
        format!("ttl({}{clock})", lengths.join(", "))
    }

    fn follows_every_call(&self) -> bool {
        true
    }

    fn visit_period(&self) -> Option<Duration> {
        let shortest = self.states.iter().map(|&(_, ttl)| ttl.unsigned_abs()).min()?;
        let period = Duration::from_micros(shortest).clamp(SHORTEST_PERIOD, LONGEST_PERIOD);
        (self.clock != TimeKind::EventTime).then_some(period)
    }

    fn check_state(&self, _: &Site<'_>, stored: &[u8]) -> Result {
        shape::check_stored(stored, self.shape())
    }

    fn bind(&self, site: &Site<'_>) -> Result<Box<dyn Interceptor>> {
        let own_stream = site.contract.stream(names::TTL);
        Ok(Box::new(Expirer { ttl: *self, inputs: Inputs::new(site, &[]), own_stream }))
    }
}

struct Expirer {
    ttl: Ttl,
    inputs: Inputs,
    own_stream: Option<usize>,
}

impl Expirer {
    fn time(&self, cx: &Context<'_>) -> Result<Micros> {
        if self.ttl.clock != TimeKind::EventTime {
            return Ok(micros::from_secs(cx.now().as_secs()));
        }
        let (_, input) = cx.input()?;
        let clock = cx.scope.bindings.contract.streams[input.stream as usize].clock;
        Ok(match self.inputs.get(input.stream) {
            Some(stream) => stream.time_of(input)?.max(watermark(cx)),
            // The watermark may have leapt past both this timer and an expiry that follows it.
            None if clock == Some(TimeKind::EventTime) => micros::from_secs(input.trigger),
            None => watermark(cx),
        })
    }

    fn renew(&self, out: &mut Output<'_>, cx: &Context<'_>) -> Result {
        if let Some(due) = self.ttl.renew(self.time(cx)?, cx)?
            && let Some(expiries) = &mut *state::<Expiries>(self.ttl.own, cx)?
        {
            expiries.alarm.set(due, due, out);
        }
        Ok(())
    }
}

impl Interceptor for Expirer {
    fn before(&self, _: &Instance, out: &mut Output<'_>, cx: &Context<'_>) -> Result<bool> {
        self.ttl.hide_expired(self.time(cx)?, cx)?;
        if self.own_stream != Some(cx.input()?.1.stream as usize) {
            return Ok(true);
        }
        if let Some(expiries) = &mut *state::<Expiries>(self.ttl.own, cx)? {
            expiries.alarm.ring(cx)?;
        }
        self.renew(out, cx)?;
        Ok(false)
    }

    fn after(&self, out: &mut Output<'_>, cx: &Context<'_>) -> Result {
        self.renew(out, cx)
    }
}
