//! Finding each message its window, and closing windows in order.

use std::ops::Range;

use jiff::tz::TimeZone;

use super::layout::{calendar_span_at, span_at};
use super::sliding::Sliding;
use super::state::{Closing, Gathered, Head, OpenWindows};
use super::{Accumulate, CalendarUnit};
use crate::Result;
use crate::function::{Context, EachFn, Interceptor, Output};
use crate::operators::deliveries::{self, Deliveries};
use crate::operators::inputs::{InputStream, Inputs, watermark};
use crate::operators::micros::{self, Micros};
use crate::operators::shape;
use crate::seam::{Delivered, Instance};
use crate::yson::{self, Yson};

/// A [`Layout`](super::Layout) in one job.
pub(super) enum Assigner<A> {
    Tumbling { size: Micros, offset: Micros },
    Sliding(Sliding<A>),
    Calendar(CalendarUnit, TimeZone),
    Session { gap: Micros, merge: fn(&mut A, &A) },
}

pub(super) struct Windower<A> {
    pub assigner: Assigner<A>,
    pub shape: String,
    pub follows_clock: bool,
    pub early: Option<Micros>,
    pub inputs: Inputs,
    /// With none, a timer closes one window, and the host calls the handler for it.
    pub on_timer: Option<EachFn>,
}

impl<A: Accumulate> Interceptor for Windower<A> {
    fn before(&self, instance: &Instance, out: &mut Output<'_>, cx: &Context<'_>) -> Result<bool> {
        let (_, input) = cx.input()?;
        let Some(stream) = self.inputs.get(input.stream) else {
            return self.on_timer(instance, out, cx);
        };
        if stream.is_early_result(input)? {
            return Ok(false);
        }
        let is_in_time = self.assign(stream, out, cx)?;
        if !is_in_time {
            stream.set_aside(input, out, cx)?;
        }
        Ok(is_in_time)
    }

    fn after(&self, out: &mut Output<'_>, cx: &Context<'_>) -> Result {
        if self.inputs.get(cx.input()?.1.stream).is_none() {
            if let Some(closing) = self.open(cx)?.tree.header.closing.take() {
                out.date_from(0, micros::event_time_of(closing.time));
            }
            self.arm(self.reached(cx), out, cx)?;
        }
        Ok(())
    }
}

impl<A: Accumulate> Windower<A> {
    #[inline]
    pub fn open<'cx>(&self, cx: &Context<'cx>) -> Result<OpenWindows<'cx, A>> {
        let windows = OpenWindows::open(0, cx)?;
        if !windows.tree.header.shape.is_empty() {
            shape::check(&windows.tree.header.shape, &self.shape)?;
        }
        Ok(windows)
    }

    /// The time that windows close by.
    #[inline]
    fn reached(&self, cx: &Context<'_>) -> Micros {
        if self.follows_clock { micros::from_secs(cx.now().as_secs()) } else { watermark(cx) }
    }

    /// When a window that ends at `end` closes. A row at a session's very end still joins it.
    fn closes_at(&self, end: Micros) -> Micros {
        end + Micros::from(matches!(self.assigner, Assigner::Session { .. }))
    }

    /// For how long after its end a window must be remembered, to tell which rows are late.
    fn memory(&self) -> Option<Micros> {
        match self.assigner {
            Assigner::Session { gap, .. } if !self.follows_clock => Some(gap + 1),
            _ => None,
        }
    }

    /// Makes the message's slice the current one; `false` if it is late.
    #[inline]
    fn assign(&self, stream: &InputStream, out: &mut Output<'_>, cx: &Context<'_>) -> Result<bool> {
        let reached = self.reached(cx);
        let time = if self.follows_clock { reached } else { stream.time_of(cx.input()?.1)? };
        let mut windows = self.open(cx)?;
        let Some((span, mut due)) = self.place(stream, &windows, time, reached)? else {
            return Ok(false);
        };
        let slice = match self.assigner {
            Assigner::Session { merge, .. } => windows.enter_session(span, merge)?,
            _ => windows.enter(span)?,
        };
        if let Some(period) = self.early {
            let tick = span_at(time.max(reached), period, 0).end;
            due = due.min(*slice.early.insert(slice.early.map_or(tick, |early| early.min(tick))));
        }

        let head = &mut windows.tree.header;
        if head.shape.is_empty() {
            head.shape = self.shape.as_str().into();
        }
        if let Assigner::Sliding(_) = self.assigner {
            head.next = Some(head.next.map_or(due, |next| next.min(due)));
        }
        head.alarm.set(due, due - 1, out);
        Ok(true)
    }

    /// A row's slice, and when its first open window closes.
    #[inline]
    fn place(
        &self,
        stream: &InputStream,
        windows: &OpenWindows<'_, A>,
        time: Micros,
        reached: Micros,
    ) -> Result<Option<(Range<Micros>, Micros)>> {
        let known = windows.span_at(time)?;
        let span = match (&self.assigner, known) {
            (Assigner::Sliding(sliding), known) => {
                let slice = known.unwrap_or_else(|| sliding.slice_at(time));
                // A published result lacks the row, which nobody would learn if the open ones took it.
                let is_late = !stream.drops_late_rows() && sliding.first_end(&slice) <= reached;
                let end = sliding.first_open_end(&slice, reached).filter(|_| !is_late);
                return Ok(end.map(|end| (slice, end)));
            }
            (&Assigner::Session { gap, .. }, _) => {
                let Some(end) = windows.session_end(time, gap, reached)? else { return Ok(None) };
                time..end
            }
            (_, Some(known)) => known,
            (&Assigner::Tumbling { size, offset }, None) => span_at(time, size, offset),
            (Assigner::Calendar(unit, zone), None) => calendar_span_at(time, *unit, zone)?,
        };
        let due = self.closes_at(span.end);
        Ok((due > reached).then_some((span, due)))
    }

    fn on_timer(
        &self,
        instance: &Instance,
        out: &mut Output<'_>,
        cx: &Context<'_>,
    ) -> Result<bool> {
        let reached = self.open(cx)?.tree.header.alarm.ring(cx)?.max(self.reached(cx));
        let mut deliveries = Deliveries::default();
        while (deliveries.count as usize) < deliveries::MOST
            && let Some(time) = self.begin_closing(reached, cx)?
        {
            let Some(handler) = self.on_timer else { return Ok(true) };
            let handle = |out: &mut Output<'_>| handler(instance, out, cx);
            deliveries.call(time, (out, cx), handle, || self.describe_closing(time, cx))?;
            self.open(cx)?.tree.header.closing = None;
        }
        self.arm(reached, out, cx)?;
        Ok(false)
    }

    #[cold]
    pub fn describe_closing(&self, time: Micros, cx: &Context<'_>) -> Result<Delivered> {
        let mut windows = self.open(cx)?;
        let (window, gathered) = windows.closing()?;
        let value: Yson = yson::from_slice(&yson::to_binary(gathered)?)?;
        let row = serde_json::json!({ "start": window.start, "end": window.end, "value": value });
        Ok(Delivered {
            stream: cx.input()?.1.stream,
            id: None,
            event_time: micros::event_time_of(time),
            row: row.to_string(),
        })
    }

    /// When the next result is due. Slices do not overlap, so a later
    /// one can have none before the first has closed.
    fn next_result(&self, windows: &OpenWindows<'_, A>) -> Result<Option<Micros>> {
        if let Assigner::Sliding(_) = self.assigner {
            return Ok(windows.tree.header.next);
        }
        let first = windows.first_slice()?;
        Ok(first.map(|(end, slice)| self.closes_at(end).min(slice.early.unwrap_or(Micros::MAX))))
    }

    /// Makes the next window that is due the closing one, and gives the time of its result.
    fn begin_closing(&self, reached: Micros, cx: &Context<'_>) -> Result<Option<Micros>> {
        let mut windows = self.open(cx)?;
        let Some(due) = self.next_result(&windows)?.filter(|&due| due <= reached) else {
            return Ok(None);
        };
        let closing = match (&self.assigner, windows.first_slice()?) {
            (Assigner::Sliding(sliding), _) => sliding.close(&mut windows, due, cx)?,
            (_, Some((end, _))) => self.close_first(&mut windows, end, reached)?,
            (_, None) => return Ok(None),
        };
        Ok(Some(windows.tree.header.closing.insert(Box::new(closing)).time))
    }

    /// The result of the slice that ends at `end`. An early one is of no use beside the final one.
    fn close_first(
        &self,
        windows: &mut OpenWindows<'_, A>,
        end: Micros,
        reached: Micros,
    ) -> Result<Closing<A>> {
        const GONE: &str = "an open window is missing";
        let time = self.closes_at(end) - 1;
        if time >= reached {
            let slice = windows.get_mut(&end)?.ok_or(GONE)?;
            slice.early = None;
            return Closing::new(slice.start..end, Gathered::SoFar(end), time);
        }
        let slice = windows.remove(&end)?.ok_or(GONE)?;
        windows.tree.header.closed = self.memory().map(|_| end);
        Closing::new(slice.start..end, Gathered::Final(slice.value), time)
    }

    /// Sets the timer for the next result, or removes a key that has nothing left to keep.
    fn arm(&self, reached: Micros, out: &mut Output<'_>, cx: &Context<'_>) -> Result {
        let mut windows = self.open(cx)?;
        let next = self.next_result(&windows)?;
        let head = &mut windows.tree.header;
        let forgotten_at = head.closed.zip(self.memory()).map(|(end, memory)| end + memory);
        match next.or(forgotten_at.filter(|&time| time > reached)) {
            Some(due) => head.alarm.set(due, due - 1, out),
            None => *head = Head::default(),
        }
        Ok(())
    }
}
