//! Pairs of rows whose times are close.
//!
//! A pair is delivered when its second row arrives. Whether a row is unmatched is looked up when no
//! partner can come any more, so stored rows never change.

use std::ops::Range;

use super::pair::{LEFT, Pair, PairFunction, RIGHT, shape};
use crate::Result;
use crate::function::{Context, Interceptor, Output};
use crate::operators::deliveries::Deliveries;
use crate::operators::inputs::{InputStream, has_null_key, watermark};
use crate::operators::micros::{self, Micros};
use crate::operators::waiting::{Lane, Row, Timeline, Waiting};
use crate::operators::{Late, Site, TimeOperator};
use crate::seam::Instance;

/// What `join = interval(..)` declares.
#[derive(Clone, Copy)]
pub struct IntervalJoin {
    /// The least that the right row's time may be after the left's.
    pub lower: Micros,
    /// The most.
    pub upper: Micros,
    /// By side, whether a row with no match is delivered alone.
    pub keeps_unmatched: [bool; 2],
    /// What takes the pairs.
    pub function: PairFunction,
    /// See [`TimeOperator::late`].
    pub late: &'static [Late],
}

fn other(side: Lane) -> Lane {
    RIGHT - side
}

impl IntervalJoin {
    fn waiting(&self, site: &Site<'_>) -> Result<Waiting> {
        Waiting::new(site, shape("interval", site), self.late)
    }

    /// How long after a row of `side` its last partner may be.
    fn reach(&self, side: Lane) -> Micros {
        if side == LEFT { self.upper } else { -self.lower }
    }

    fn partner_times(&self, side: Lane, time: Micros) -> Range<Micros> {
        time - self.reach(other(side))..time + self.reach(side) + 1
    }

    /// How far the watermark must pass a row before it has had all its results.
    fn wait(&self, side: Lane) -> Micros {
        self.reach(side).max(0)
    }

    /// The same before it is removed. It may have to show that a row of the other side is matched.
    fn retention(&self, side: Lane) -> Micros {
        match self.keeps_unmatched[other(side)] {
            true => self.wait(side).max(self.reach(side) + self.wait(other(side))),
            false => self.wait(side),
        }
    }
}

impl TimeOperator for IntervalJoin {
    fn describe(&self) -> String {
        format!("interval({}, {})", micros::show(self.lower), micros::show(self.upper))
    }

    fn late(&self) -> Option<&'static [Late]> {
        Some(self.late)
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
        Ok(Box::new(Joiner { join: *self, waiting: self.waiting(site)? }))
    }
}

struct Joiner {
    join: IntervalJoin,
    waiting: Waiting,
}

impl Interceptor for Joiner {
    fn before(&self, instance: &Instance, out: &mut Output<'_>, cx: &Context<'_>) -> Result<bool> {
        match self.waiting.inputs.get(cx.input()?.1.stream) {
            Some(stream) => self.arrive(stream, instance, out, cx)?,
            None => self.settle(instance, out, cx)?,
        }
        Ok(false)
    }
}

impl Joiner {
    fn arrive(
        &self,
        stream: &InputStream,
        instance: &Instance,
        out: &mut Output<'_>,
        cx: &Context<'_>,
    ) -> Result {
        let join = &self.join;
        let (_, input) = cx.input()?;
        let side = stream.declared;
        let time = stream.time_of(input)?;
        let row = Row::of(input);

        let mut rows = self.waiting.open(cx)?;
        if time < watermark(cx).max(rows.head().settled[side]) {
            return stream.set_aside(input, out, cx);
        }
        stream.check(input, cx)?;
        if has_null_key(input, cx)? {
            if join.keeps_unmatched[side] {
                Pair::new(side, row, None).deliver(join.function, time, instance, out, cx)?;
            }
            return Ok(());
        }

        for entry in rows.between(other(side), join.partner_times(side, time)) {
            let (partner_time, value) = entry?;
            let pair = Pair::new(side, row, Some(self.waiting.row(value)?));
            pair.deliver(join.function, time.max(partner_time), instance, out, cx)?;
        }
        if let Some(reached) = self.past_all_partners(side, time, cx).filter(|_| rows.len() > 0) {
            // A file that grows between a kill and the next run may bring one after all.
            let settled = &mut rows.head().settled[other(side)];
            *settled = reached.max(*settled);
            return Ok(());
        }
        self.waiting.keep(&mut rows, (side, time), &[], cx)?;
        rows.head().alarm.set(time + join.wait(side) + 1, time, out);
        Ok(())
    }

    /// The other side's watermark, if that shows that a row of an inner join need not be kept. Where
    /// one side is sparse it is mostly read well ahead, and few rows of the other have to wait.
    fn past_all_partners(&self, side: Lane, time: Micros, cx: &Context<'_>) -> Option<Micros> {
        if self.join.keeps_unmatched.contains(&true) || !cx.scope.batch.state.has_exact_watermarks()
        {
            return None;
        }
        let reached = self.waiting.inputs.watermark_of(other(side), cx);
        (time + self.join.reach(side) < reached).then_some(reached)
    }

    fn settle(&self, instance: &Instance, out: &mut Output<'_>, cx: &Context<'_>) -> Result {
        let join = &self.join;
        let mut rows = self.waiting.open(cx)?;
        let mut reached = rows.head().alarm.ring(cx)?.max(watermark(cx));
        let settled = rows.head().settled;

        let outer_sides = || [LEFT, RIGHT].into_iter().filter(|&side| join.keeps_unmatched[side]);
        for side in outer_sides() {
            let wait = join.wait(side);
            reached = rows.end_of_share(side, settled[side]..reached - wait)? + wait;
        }
        let mut deliveries = Deliveries::default();
        for side in outer_sides() {
            for entry in rows.between(side, settled[side]..reached - join.wait(side)) {
                let (time, value) = entry?;
                if rows.last(other(side), join.partner_times(side, time))?.is_none() {
                    let row = self.waiting.row(value)?;
                    let alone = Pair::new(side, row, None);
                    let handle = |out: &mut Output<'_>| (join.function)(instance, alone, out, cx);
                    deliveries.call(time, (out, cx), handle, || row.describe(time, cx))?;
                }
            }
        }

        let sides = [LEFT, RIGHT];
        rows.head().settled = sides.map(|side| settled[side].max(reached - join.wait(side)));
        rows.remove_before(sides.map(|side| reached - join.retention(side)))?;
        self.arm(&mut rows, out)?;
        rows.forget_if_empty();
        Ok(())
    }

    /// The timer holds the watermark at the first row that may yet be in a result.
    fn arm(&self, rows: &mut Timeline<'_>, out: &mut Output<'_>) -> Result {
        let settled = rows.head().settled;
        let mut next: Option<(Micros, Micros)> = None;
        let mut note = |due: Micros, hold: Micros| {
            next = Some(next.map_or((due, hold), |first| (first.0.min(due), first.1.min(hold))));
        };
        for side in [LEFT, RIGHT] {
            if let Some(time) = rows.first(side, settled[side])? {
                note(time + self.join.wait(side) + 1, time);
            }
            if let Some(time) = rows.first(side, 0)? {
                let due = time + self.join.retention(side) + 1;
                note(due, due);
            }
        }
        if let Some((due, hold)) = next {
            rows.head().alarm.set(due, hold, out);
        }
        Ok(())
    }
}
