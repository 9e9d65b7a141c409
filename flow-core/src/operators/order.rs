//! A key's messages in the order of their event times.

use super::inputs::{InputStream, schema_of, watermark};
use super::micros::Micros;
use super::waiting::{Lane, Row, Waiting};
use super::{Late, Site, TimeOperator};
use crate::Result;
use crate::function::{Context, Interceptor, Output};
use crate::schema::ReadableRow;
use crate::seam::{Instance, catch_panic};
use crate::wording::shorten;

const LANE: Lane = 0;

/// What `in_order` declares.
pub struct InOrder {
    /// See [`TimeOperator::late`].
    pub late: &'static [Late],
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

    fn check_state(&self, site: &Site<'_>, stored: &[u8]) -> Result {
        self.waiting(site)?.check_state(stored)
    }

    fn bind(&self, site: &Site<'_>) -> Result<Box<dyn Interceptor>> {
        Ok(Box::new(Sorter(self.waiting(site)?)))
    }
}

struct Sorter(Waiting);

impl Interceptor for Sorter {
    fn before(&self, instance: &Instance, out: &mut Output<'_>, cx: &Context<'_>) -> Result<bool> {
        match self.0.inputs.get(cx.input()?.1.stream) {
            Some(stream) => self.keep(stream, out, cx)?,
            None => self.release(instance, out, cx)?,
        }
        Ok(false)
    }
}

impl Sorter {
    fn keep(&self, stream: &InputStream, out: &mut Output<'_>, cx: &Context<'_>) -> Result {
        let (_, input) = cx.input()?;
        let time = stream.time_of(input)?;
        let mut state = self.0.open(cx)?;
        let released = state.as_ref().map_or(0, |waiting| waiting.rows.floor(LANE));
        if time < watermark(cx).max(released) {
            return stream.set_aside(input, out, cx);
        }
        stream.check(input, cx)?;

        let waiting = state.get_or_insert_with(|| self.0.empty());
        self.0.keep(&mut waiting.rows, (LANE, time), &Row::header_of(input), cx)?;
        waiting.alarm.set(time + 1, time, out);
        Ok(())
    }

    fn release(&self, instance: &Instance, out: &mut Output<'_>, cx: &Context<'_>) -> Result {
        let mut state = self.0.open(cx)?;
        let Some(waiting) = &mut *state else { return Ok(()) };
        let reached = waiting.alarm.ring(cx)?.max(watermark(cx));

        let rows = waiting.rows.read(cx)?;
        let end = reached.min(rows.end_of_share(LANE, 0)?);
        for entry in rows.range(LANE, 0..end)? {
            let (time, value) = entry?;
            self.deliver(self.0.row(value)?, time, instance, out, cx)?;
        }
        let next = rows.first(LANE, end)?;
        drop(rows);

        waiting.rows.remove_before([end, 0], cx)?;
        match next {
            Some(time) => waiting.alarm.set(time + 1, time, out),
            None => *state = None,
        }
        Ok(())
    }

    fn deliver(
        &self,
        row: Row<'_>,
        time: Micros,
        instance: &Instance,
        out: &mut Output<'_>,
        cx: &Context<'_>,
    ) -> Result {
        let (index, timer) = cx.input()?;
        let input = row.as_input(timer.key, time)?;
        let handler = self.0.inputs.get(row.stream).and_then(|stream| stream.handler);
        let handler = handler.ok_or("the code has no handler for a waiting message")?;

        let first = out.emitted();
        let as_message = Context::standing_in(cx.scope, index, &input);
        if let Err(error) = catch_panic(|| handler(instance, out, &as_message)) {
            let message = ReadableRow(schema_of(row.stream, cx)?, row.payload).to_string();
            return Err(error.context(format_args!("message {}", shorten(message, 200))));
        }
        out.date_from(first, input.event_time);
        Ok(())
    }
}
