//! A key's messages and timers in one order of event time.
//!
//! The computation's timers never reach the host: they wait here beside the messages, so their order
//! is the same on a cluster.

use std::time::Duration;

use super::deliveries::{self, Deliveries};
use super::inputs::{InputStream, watermark};
use super::micros::{self, Micros, SECOND};
use super::waiting::{Lane, Row, Timeline, Waiting};
use super::{Late, Site, TimeOperator, Ttl, names};
use crate::Result;
use crate::function::{Context, EachFn, Interceptor, Output};
use crate::seam::{Delivered, Input, Instance, MessageId, Role};
use crate::spec::TimeKind;

const MESSAGES: Lane = 0;
/// A timer has a hash of its name in place of a number, so that equal ones merge.
const TIMERS: Lane = 1;
/// What stands there for the timer of `ttl`.
const EXPIRY: u64 = u64::MAX;

/// What `in_order` declares.
pub struct InOrder {
    /// See [`TimeOperator::late`].
    pub late: &'static [Late],
    /// Present if some of its states expire.
    pub ttl: Option<Ttl>,
}

impl InOrder {
    fn waiting(&self, site: &Site<'_>) -> Result<Waiting> {
        Waiting::new(site, self.describe(), self.late)
    }
}

impl TimeOperator for InOrder {
    fn describe(&self) -> String {
        "in_order".to_owned()
    }

    fn late(&self) -> Option<&'static [Late]> {
        Some(self.late)
    }

    fn visit_period(&self) -> Option<Duration> {
        self.ttl?.visit_period()
    }

    fn keeps_only_inputs(&self) -> bool {
        true
    }

    fn had_pages(&self) -> bool {
        true
    }

    fn check_state(&self, site: &Site<'_>, stored: &[u8]) -> Result {
        self.waiting(site)?.check_state(stored)
    }

    fn bind(&self, site: &Site<'_>) -> Result<Box<dyn Interceptor>> {
        Ok(Box::new(Sorter {
            waiting: self.waiting(site)?,
            ttl: self.ttl,
            on_timer: site.on_timer,
            own_timer: site.contract.stream(names::ORDER),
        }))
    }
}

/// What a timer stream is stored as, whatever its place in a later version of the code.
fn number_of(stream: u32, cx: &Context<'_>) -> u64 {
    let name = &cx.scope.bindings.contract.streams[stream as usize].id;
    name.bytes().fold(0u32, |hash, byte| hash.wrapping_mul(16_777_619) ^ u32::from(byte)).into()
}

struct Sorter {
    waiting: Waiting,
    ttl: Option<Ttl>,
    on_timer: Option<EachFn>,
    own_timer: Option<usize>,
}

impl Interceptor for Sorter {
    fn before(&self, instance: &Instance, out: &mut Output<'_>, cx: &Context<'_>) -> Result<bool> {
        let (_, input) = cx.input()?;
        let stream = input.stream as usize;
        let mut timeline = self.waiting.open(cx)?;
        match self.waiting.inputs.get(input.stream) {
            Some(stream) => self.keep(stream, &mut timeline, out, cx)?,
            None if self.own_timer == Some(stream) => {
                let release = Release { sorter: self, instance, timeline: &mut timeline, cx };
                release.run(out)?;
            }
            // A replayed dead letter.
            None if cx.scope.bindings.contract.streams[stream].role == Role::Timer => {
                let time = micros::from_secs(input.trigger);
                timeline.insert((TIMERS, time, number_of(input.stream, cx)), Vec::new().into())?;
                timeline.head().alarm.set(time, time, out);
            }
            None => self.expiring(&mut timeline, 0, cx, || Ok(()))?,
        }
        timeline.forget_if_empty();
        Ok(false)
    }
}

impl Sorter {
    fn keep(
        &self,
        stream: &InputStream,
        timeline: &mut Timeline<'_>,
        out: &mut Output<'_>,
        cx: &Context<'_>,
    ) -> Result {
        let (_, input) = cx.input()?;
        let time = stream.time_of(input)?;
        if time < watermark(cx).max(timeline.head().floors[MESSAGES]) {
            return stream.set_aside(input, out, cx);
        }
        stream.check(input, cx)?;
        self.waiting.keep(timeline, (MESSAGES, time), &Row::header_of(input), cx)?;
        timeline.head().alarm.set(time + 1, time, out);
        Ok(())
    }

    /// Makes a call at the event time `time`, with the state that has not expired by then.
    fn expiring(
        &self,
        timeline: &mut Timeline<'_>,
        time: Micros,
        cx: &Context<'_>,
        call: impl FnOnce() -> Result,
    ) -> Result {
        let Some(ttl) = &self.ttl else { return call() };
        let is_by_clock = ttl.clock != TimeKind::EventTime;
        let time = if is_by_clock { micros::from_secs(cx.now().as_secs()) } else { time };
        ttl.hide_expired(time, cx)?;
        call()?;
        // Rounded up to a whole length, or each message would leave an entry behind.
        if let Some(due) = ttl.renew(time, cx)? {
            timeline.insert((TIMERS, ttl.round_up(due), EXPIRY), Vec::new().into())?;
        }
        Ok(())
    }
}

/// One call of the operator's timer.
struct Release<'r, 't, 'cx> {
    sorter: &'r Sorter,
    instance: &'r Instance,
    timeline: &'r mut Timeline<'t>,
    cx: &'r Context<'cx>,
}

impl Release<'_, '_, '_> {
    fn run(mut self, out: &mut Output<'_>) -> Result {
        let reached = self.timeline.head().alarm.ring(self.cx)?.max(watermark(self.cx));
        let mut deliveries = Deliveries::default();
        for _ in 0..deliveries::MOST {
            // A timer comes before the messages of its own time.
            let until = self.timeline.first(MESSAGES, 0)?.map_or(reached, |time| time.min(reached));
            let first_timer = out.timers_set();
            if let Some(((_, time, number), _)) = self.timeline.pop_before(TIMERS, until + 1)? {
                self.fire(time, number, &mut deliveries, out)?;
            } else if let Some(((_, time, _), row)) = self.timeline.pop_before(MESSAGES, reached)? {
                self.deliver(time, &row, &mut deliveries, out)?;
            } else {
                break;
            }
            for timer in out.take_timers(first_timer) {
                let place =
                    (TIMERS, micros::from_secs(timer.trigger), number_of(timer.stream, self.cx));
                self.timeline.insert(place, Vec::new().into())?;
            }
        }

        let message = self.timeline.first(MESSAGES, 0)?.map(|time| (time + 1, time));
        let timer = self.timeline.first(TIMERS, Micros::MIN)?.map(|time| (time, time));
        if let Some((due, hold)) = message.into_iter().chain(timer).min() {
            self.timeline.head().alarm.set(due, hold, out);
        }
        Ok(())
    }

    /// Moves the key's time on. A timer that was set in the past has the time of what set it.
    fn advance_to(&mut self, time: Micros) -> Micros {
        let floor = &mut self.timeline.head().floors[MESSAGES];
        *floor = time.max(*floor);
        *floor
    }

    fn deliver(
        &mut self,
        time: Micros,
        value: &[u8],
        deliveries: &mut Deliveries,
        out: &mut Output<'_>,
    ) -> Result {
        let Self { sorter, instance, cx, .. } = *self;
        self.advance_to(time);
        let row = sorter.waiting.row(value)?;
        let handler = sorter.waiting.inputs.get(row.stream).and_then(|stream| stream.handler);
        let handler = handler.ok_or("the code has no handler for a waiting message")?;
        let (index, own_timer) = cx.input()?;
        let input = row.as_input(own_timer.key, time)?;
        let as_message = Context::standing_in(cx.scope, index, &input);

        let handle = |out: &mut Output<'_>| handler(instance, out, &as_message);
        let call = || deliveries.call(time, (out, cx), handle, || row.describe(time, cx));
        sorter.expiring(self.timeline, time, cx, call)
    }

    fn fire(
        &mut self,
        trigger: Micros,
        number: u64,
        deliveries: &mut Deliveries,
        out: &mut Output<'_>,
    ) -> Result {
        let Self { sorter, instance, cx, .. } = *self;
        let time = self.advance_to(trigger);
        // One that the code no longer has is skipped, as is that of `ttl`.
        let mut timers = cx.scope.bindings.timers.iter().copied();
        let stream = timers.find(|&stream| number_of(stream, cx) == number);
        let Some((handler, stream)) = sorter.on_timer.zip(stream) else {
            return sorter.expiring(self.timeline, time, cx, || Ok(()));
        };
        let (index, own_timer) = cx.input()?;
        let id = format!("{}/{}", own_timer.id, deliveries.count);
        let input = Input {
            stream,
            id: MessageId::Text(id.as_bytes()),
            event_time: micros::event_time_of(time),
            trigger: (trigger / SECOND) as u64,
            ..*own_timer
        };
        let as_timer = Context::standing_in(cx.scope, index, &input);

        let handle = |out: &mut Output<'_>| handler(instance, out, &as_timer);
        let describe = || {
            let row = format!("{{\"trigger\":{}}}", input.trigger);
            Ok(Delivered { stream: input.stream, id: None, event_time: input.event_time, row })
        };
        let call = || deliveries.call(time, (out, cx), handle, describe);
        sorter.expiring(self.timeline, time, cx, call)
    }
}
