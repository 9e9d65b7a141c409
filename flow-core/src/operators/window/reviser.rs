//! Windows that are kept for a while after they close, so that a late row updates their result.
//!
//! Slices stay in the key's tree until no window of theirs can be revised. The head's `closed` is the
//! end of the last window that has had its first result.

use std::ops::Range;

use super::Accumulate;
use super::layout::{calendar_span_at, span_at};
use super::state::{Closing, Gathered, Head, OpenWindows};
use super::windower::{Assigner, Windower};
use crate::definition::Instance;
use crate::function::{Context, Interceptor, Output};
use crate::operators::deliveries::{self, Deliveries};
use crate::operators::inputs::{InputStream, watermark};
use crate::operators::micros::{self, Micros};
use crate::{Result, bail};

pub(super) struct Reviser<A> {
    pub windower: Windower<A>,
    /// For how long after its end a window takes rows.
    pub kept_for: Micros,
}

impl<A: Accumulate> Interceptor for Reviser<A> {
    fn before(&self, instance: &Instance, out: &mut Output<'_>, cx: &Context<'_>) -> Result<bool> {
        let (_, input) = cx.input()?;
        match self.windower.inputs.get(input.stream) {
            Some(stream) if stream.is_early_result(input)? => {}
            Some(stream) => self.add(stream, instance, out, cx)?,
            None => self.close_due(instance, out, cx)?,
        }
        Ok(false)
    }
}

impl<A: Accumulate> Reviser<A> {
    fn slice_at(&self, time: Micros) -> Result<Range<Micros>> {
        Ok(match &self.windower.assigner {
            &Assigner::Tumbling { size, offset } => span_at(time, size, offset),
            Assigner::Sliding(sliding) => sliding.slice_at(time),
            Assigner::Calendar(unit, zone) => calendar_span_at(time, *unit, zone)?,
            Assigner::Session { .. } => bail!("a session cannot be revised"),
        })
    }

    /// The end of the first window that has the slice and ends after `time`.
    fn end_after(&self, slice: &Range<Micros>, time: Micros) -> Option<Micros> {
        match &self.windower.assigner {
            Assigner::Sliding(sliding) => sliding.first_open_end(slice, time),
            _ => Some(slice.end).filter(|&end| end > time),
        }
    }

    /// When no window that has the slice can be revised any more.
    fn expiry_of(&self, slice: &Range<Micros>) -> Micros {
        self.kept_for
            + match &self.windower.assigner {
                Assigner::Sliding(sliding) => sliding.last_end(slice),
                _ => slice.end,
            }
    }

    fn add(
        &self,
        stream: &InputStream,
        instance: &Instance,
        out: &mut Output<'_>,
        cx: &Context<'_>,
    ) -> Result {
        let (_, input) = cx.input()?;
        let slice = self.slice_at(stream.time_of(input)?)?;
        let mut end = self.end_after(&slice, Micros::MIN);
        if end.is_none_or(|end| end + self.kept_for <= watermark(cx)) {
            return stream.set_aside(input, out, cx);
        }
        let mut windows = self.windower.open(cx)?;
        windows.enter(slice.clone())?;
        if windows.tree.header.shape.is_empty() {
            windows.tree.header.shape = self.windower.shape.as_str().into();
        }
        let closed = windows.tree.header.closed;
        drop(windows);
        stream.handler.ok_or("a window that is revised cannot await")?(instance, out, cx)?;

        while let Some(revised) = end.filter(|&end| Some(end) <= closed) {
            let first = out.emitted();
            self.give_result(revised, instance, out, cx)?;
            self.windower.open(cx)?.tree.header.closing = None;
            out.date_from(first, micros::event_time_of(revised - 1));
            end = self.end_after(&slice, revised);
        }
        let due = end.unwrap_or_else(|| self.expiry_of(&slice));
        self.windower.open(cx)?.tree.header.alarm.set(due, due - 1, out);
        Ok(())
    }

    /// Calls the handler of results for the window that ends at `end`.
    fn give_result(
        &self,
        end: Micros,
        instance: &Instance,
        out: &mut Output<'_>,
        cx: &Context<'_>,
    ) -> Result {
        let mut windows = self.windower.open(cx)?;
        let closing = match &self.windower.assigner {
            Assigner::Sliding(sliding) => sliding.gather(&windows, end)?,
            _ => Closing::new(self.slice_at(end - 1)?, Gathered::Kept(end), end - 1)?,
        };
        windows.tree.header.closing = Some(Box::new(closing));
        drop(windows);
        self.windower.on_timer.ok_or("a window that is revised cannot be retried")?(
            instance, out, cx,
        )
    }

    /// The end of the first window that has a row, and has had no result.
    fn next_end(&self, windows: &OpenWindows<'_, A>) -> Result<Option<Micros>> {
        let closed = windows.tree.header.closed.unwrap_or(Micros::MIN);
        let is_closed = |&end: &Micros| match &self.windower.assigner {
            Assigner::Sliding(sliding) => {
                self.end_after(&sliding.slice_at(end - 1), closed).is_none()
            }
            _ => end <= closed,
        };
        let first = windows.first_from(is_closed)?;
        Ok(first.and_then(|(&end, slice)| self.end_after(&(slice.start..end), closed)))
    }

    fn close_due(&self, instance: &Instance, out: &mut Output<'_>, cx: &Context<'_>) -> Result {
        let reached = self.windower.open(cx)?.tree.header.alarm.ring(cx)?.max(watermark(cx));
        let mut deliveries = Deliveries::default();
        let next = loop {
            let next = self.next_end(&self.windower.open(cx)?)?;
            let is_due =
                |&end: &Micros| end <= reached && (deliveries.count as usize) < deliveries::MOST;
            let Some(end) = next.filter(is_due) else { break next };
            let handle = |out: &mut Output<'_>| self.give_result(end, instance, out, cx);
            deliveries
                .call(end - 1, (out, cx), handle, || self.windower.describe_closing(end - 1, cx))?;
            let mut windows = self.windower.open(cx)?;
            windows.tree.header.closing = None;
            windows.tree.header.closed = Some(end);
        };

        let mut windows = self.windower.open(cx)?;
        let expiry = loop {
            let first = windows
                .first_slice()?
                .map(|(end, slice)| (end, self.expiry_of(&(slice.start..end))));
            match first {
                Some((end, expiry))
                    if expiry <= reached && next.is_none_or(|next| next > reached) =>
                {
                    windows.remove(&end)?;
                }
                _ => break first.map(|(_, expiry)| expiry),
            }
        };
        match next.into_iter().chain(expiry).min() {
            Some(due) => windows.tree.header.alarm.set(due, due - 1, out),
            None => windows.tree.header = Head::default(),
        }
        Ok(())
    }
}
