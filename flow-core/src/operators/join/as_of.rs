//! Each left row with the right row that was the latest at its time.

use std::time::Duration;

use super::pair::{LEFT, Pair, PairFunction, RIGHT, shape};
use crate::Result;
use crate::function::{Context, Interceptor, Output};
use crate::operators::deliveries::Deliveries;
use crate::operators::inputs::{InputStream, has_null_key, watermark};
use crate::operators::micros::{self, END_OF_TIME, Micros};
use crate::operators::waiting::{Row, Timeline, Waiting};
use crate::operators::{Late, Site, TimeOperator};
use crate::seam::{Instance, Role};
use crate::table::Table;
use crate::time::MAX_EVENT_TIME;

/// Only the last pass matters.
const VISIT_PERIOD: Duration = Duration::from_secs(3650 * 86_400);

/// What `join = as_of` declares.
#[derive(Clone, Copy)]
pub struct AsOfJoin {
    /// How old a right row may be. With no bound, a key's latest is kept until the input ends.
    pub within: Option<Micros>,
    /// Whether a left row with no match is delivered alone.
    pub keeps_unmatched: bool,
    /// What takes the pairs.
    pub function: PairFunction,
    /// See [`TimeOperator::late`].
    pub late: &'static [Late],
}

impl AsOfJoin {
    fn waiting(&self, site: &Site<'_>) -> Result<Waiting> {
        Waiting::new(site, shape("as-of", site), self.late)
    }

    /// The first time of a right row that a left row at `time` may take.
    fn oldest_for(&self, time: Micros) -> Micros {
        self.within.map_or(0, |within| time - within)
    }
}

impl TimeOperator for AsOfJoin {
    fn describe(&self) -> String {
        match self.within {
            Some(within) => format!("as_of(within = {})", micros::show(within)),
            None => "as_of".to_owned(),
        }
    }

    fn late(&self) -> Option<&'static [Late]> {
        Some(self.late)
    }

    fn visit_period(&self) -> Option<Duration> {
        self.within.is_none().then_some(VISIT_PERIOD)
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
        Ok(Box::new(Joiner {
            join: *self,
            waiting: self.waiting(site)?,
            table: site.inputs[RIGHT].record.table(),
        }))
    }
}

struct Joiner {
    join: AsOfJoin,
    waiting: Waiting,
    /// Present if the right rows are the changes of a table.
    table: Option<Table>,
}

impl Interceptor for Joiner {
    fn before(&self, instance: &Instance, out: &mut Output<'_>, cx: &Context<'_>) -> Result<bool> {
        let (_, input) = cx.input()?;
        let role = cx.scope.bindings.contract.streams[input.stream as usize].role;
        match self.waiting.inputs.get(input.stream) {
            Some(stream) if stream.declared == LEFT => self.keep_left(stream, instance, out, cx)?,
            Some(stream) => self.keep_right(stream, out, cx)?,
            None if role == Role::Timer => self.release(instance, out, cx)?,
            None => self.visit(cx)?,
        }
        Ok(false)
    }
}

impl Joiner {
    fn keep_left(
        &self,
        stream: &InputStream,
        instance: &Instance,
        out: &mut Output<'_>,
        cx: &Context<'_>,
    ) -> Result {
        let (_, input) = cx.input()?;
        let time = stream.time_of(input)?;
        let mut rows = self.waiting.open(cx)?;
        if time < watermark(cx).max(rows.head().floors[LEFT]) {
            return stream.set_aside(input, out, cx);
        }
        stream.check(input, cx)?;
        if !has_null_key(input, cx)? {
            self.waiting.keep(&mut rows, (LEFT, time), &[], cx)?;
            rows.head().alarm.set(time + 1, time, out);
        } else if self.join.keeps_unmatched {
            let alone = Pair::new(LEFT, Row::of(input), None);
            alone.deliver(self.join.function, time, instance, out, cx)?;
        }
        Ok(())
    }

    /// Behind the watermark a right row is late, as published pairs may lack it. It still serves the
    /// left rows to come.
    fn keep_right(&self, stream: &InputStream, out: &mut Output<'_>, cx: &Context<'_>) -> Result {
        let (_, input) = cx.input()?;
        let time = stream.time_of(input)?;
        stream.check(input, cx)?;
        if time < watermark(cx) {
            stream.set_aside(input, out, cx)?;
        }
        let mut rows = self.waiting.open(cx)?;
        let is_superseded = time < rows.head().floors[RIGHT];
        if is_superseded || has_null_key(input, cx)? {
            return Ok(());
        }

        self.waiting.keep(&mut rows, (RIGHT, time), &[], cx)?;
        if let Some(due) = self.next_removal(&rows)? {
            rows.head().alarm.set(due, due.max(watermark(cx)), out);
        }
        Ok(())
    }

    fn release(&self, instance: &Instance, out: &mut Output<'_>, cx: &Context<'_>) -> Result {
        let join = &self.join;
        let mut rows = self.waiting.open(cx)?;
        let reached = rows.head().alarm.ring(cx)?.max(watermark(cx));

        let end = rows.end_of_share(LEFT, 0..reached)?;
        let mut deliveries = Deliveries::default();
        for entry in rows.between(LEFT, 0..end) {
            let (time, value) = entry?;
            let left = self.waiting.row(value)?;
            let right = rows.last(RIGHT, join.oldest_for(time)..time + 1)?;
            let mut right = right.map(|(_, value)| self.waiting.row(value)).transpose()?;
            if let Some((table, row)) = self.table.as_ref().zip(right)
                && table.is_delete(row.payload)?
            {
                right = None;
            }
            if right.is_some() || join.keeps_unmatched {
                let pair = Pair::new(LEFT, left, right);
                let handle = |out: &mut Output<'_>| (join.function)(instance, pair, out, cx);
                deliveries.call(time, (out, cx), handle, || left.describe(time, cx))?;
            }
        }
        let latest = rows.last(RIGHT, 0..end)?.map_or(0, |(time, _)| time);

        rows.remove_before([end, latest.max(join.oldest_for(end))])?;
        self.arm(&mut rows, out)?;
        Self::reclaim(&mut rows)
    }

    /// A host that knows that the input has ended says so by the time of its last visits.
    fn visit(&self, cx: &Context<'_>) -> Result {
        if cx.input()?.1.event_time < MAX_EVENT_TIME {
            return Ok(());
        }
        let mut rows = self.waiting.open(cx)?;
        rows.head().has_ended = true;
        Self::reclaim(&mut rows)
    }

    fn reclaim(rows: &mut Timeline<'_>) -> Result {
        if rows.head().has_ended && rows.first(LEFT, 0)?.is_none() {
            rows.clear()?;
        }
        rows.forget_if_empty();
        Ok(())
    }

    fn arm(&self, rows: &mut Timeline<'_>, out: &mut Output<'_>) -> Result {
        let first_left = rows.first(LEFT, 0)?;
        let due = first_left.map(|time| time + 1).into_iter().chain(self.next_removal(rows)?).min();
        if let Some(due) = due {
            rows.head().alarm.set(due, due.min(first_left.unwrap_or(END_OF_TIME)), out);
        }
        Ok(())
    }

    /// When the first right row is superseded, or too old.
    fn next_removal(&self, rows: &Timeline<'_>) -> Result<Option<Micros>> {
        let Some(first) = rows.first(RIGHT, 0)? else { return Ok(None) };
        // Rounded up, or each right row would leave a timer behind when the next overtakes it.
        let too_old = self.join.within.map(|within| (first / within + 2) * within);
        Ok(rows.first(RIGHT, first + 1)?.into_iter().chain(too_old).min().map(|time| time + 1))
    }
}
