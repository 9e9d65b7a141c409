//! Finding each message its window, and closing windows in order.

use std::ops::Range;

use jiff::tz::TimeZone;

use super::Accumulate;
use super::layout::{day_at, span_at};
use super::sliding::Sliding;
use super::state::{Closing, Gathered, Windows};
use crate::Result;
use crate::function::{Context, EachFn, Interceptor, Output, StateMut};
use crate::operators::inputs::{InputStream, Inputs, watermark};
use crate::operators::micros::{self, Micros};
use crate::operators::shape;
use crate::operators::time_operator::state;
use crate::seam::Instance;

/// A [`Layout`](super::Layout) in one job.
pub(super) enum Assigner<A> {
    Tumbling { size: Micros, offset: Micros },
    Sliding(Sliding<A>),
    Daily(TimeZone),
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
            self.end_closing(0, out, cx)?;
            self.arm(self.reached(cx), out, cx)?;
        }
        Ok(())
    }
}

impl<A: Accumulate> Windower<A> {
    #[inline]
    fn open<'cx>(&self, cx: &Context<'cx>) -> Result<StateMut<'cx, Windows<A>>> {
        let state = state::<Windows<A>>(0, cx)?;
        if let Some(windows) = &*state {
            shape::check(&windows.shape, &self.shape)?;
        }
        Ok(state)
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
        let mut state = self.open(cx)?;
        let Some((span, mut due)) = self.place(stream, state.as_ref(), time, reached)? else {
            return Ok(false);
        };
        let windows = state.get_or_insert_with(|| Windows::new(&self.shape));
        match self.assigner {
            Assigner::Session { gap, merge } => windows.enter_session(time, gap, merge),
            Assigner::Sliding(_) => {
                windows.enter(span);
                windows.next = Some(windows.next.map_or(due, |next| next.min(due)));
            }
            Assigner::Tumbling { .. } | Assigner::Daily(_) => windows.enter(span),
        }

        if let Some(period) = self.early {
            let slice = &mut windows.open[windows.current];
            let tick = span_at(time.max(reached), period, 0).end;
            let early = slice.early.map_or(tick, |early| early.min(tick));
            slice.early = Some(early);
            due = due.min(early);
        }
        windows.alarm.set(due, due - 1, out);
        Ok(true)
    }

    /// A row's slice, and when its first open window closes.
    #[inline]
    fn place(
        &self,
        stream: &InputStream,
        windows: Option<&Windows<A>>,
        time: Micros,
        reached: Micros,
    ) -> Result<Option<(Range<Micros>, Micros)>> {
        let known = windows.and_then(|windows| windows.span_at(time));
        let span = match (&self.assigner, known) {
            (Assigner::Sliding(sliding), known) => {
                let slice = known.unwrap_or_else(|| sliding.slice_at(time));
                // A published result lacks the row, which nobody would learn if the open ones took it.
                let is_late = !stream.drops_late_rows() && sliding.first_end(&slice) <= reached;
                let end = sliding.first_open_end(&slice, reached).filter(|_| !is_late);
                return Ok(end.map(|end| (slice, end)));
            }
            (&Assigner::Session { gap, .. }, _) => {
                let end =
                    windows.map_or(Some(time + gap), |own| own.session_end(time, gap, reached));
                let Some(end) = end else { return Ok(None) };
                time..end
            }
            (_, Some(known)) => known,
            (&Assigner::Tumbling { size, offset }, None) => span_at(time, size, offset),
            (Assigner::Daily(zone), None) => day_at(time, zone)?,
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
        let Some(trigger) = self.open(cx)?.as_mut().map(|windows| windows.alarm.ring(cx)) else {
            return Ok(false);
        };
        let reached = trigger?.max(self.reached(cx));
        while self.begin_closing(reached, cx)? {
            let Some(handler) = self.on_timer else { return Ok(true) };
            let first = out.emitted();
            handler(instance, out, cx)?;
            self.end_closing(first, out, cx)?;
        }
        self.arm(reached, out, cx)?;
        Ok(false)
    }

    /// When the next result is due, and the slice that it is of if it is an early one.
    fn next_result(&self, windows: &Windows<A>) -> Option<(Micros, Option<usize>)> {
        let end = match self.assigner {
            Assigner::Sliding(_) => windows.next,
            _ => windows.open.first().map(|slice| self.closes_at(slice.end)),
        };
        let slices = if self.early.is_some() { &windows.open[..] } else { &[] };
        let early = slices.iter().enumerate();
        let early = early.filter_map(|(index, slice)| Some((slice.early?, Some(index))));
        end.map(|end| (end, None)).into_iter().chain(early).min()
    }

    /// Makes the next window that is due the closing one, if any is.
    fn begin_closing(&self, reached: Micros, cx: &Context<'_>) -> Result<bool> {
        let mut state = state::<Windows<A>>(0, cx)?;
        let Some(windows) = &mut *state else { return Ok(false) };
        let closing = loop {
            match (self.next_result(windows), &self.assigner) {
                (None, _) => return Ok(false),
                (Some((due, _)), _) if due > reached => return Ok(false),
                (Some((_, Some(index))), _) => {
                    let slice = &mut windows.open[index];
                    slice.early = None;
                    let closes_at = self.closes_at(slice.end);
                    // An early result is of no use beside the final one.
                    if closes_at > reached {
                        let span = slice.start..slice.end;
                        break Closing::new(span, Gathered::SoFar(index), closes_at - 1)?;
                    }
                }
                (Some((end, None)), Assigner::Sliding(sliding)) => {
                    break sliding.close(windows, end, cx)?;
                }
                (Some((due, None)), _) => {
                    let slice = windows.open.remove(0);
                    windows.closed = self.memory().map(|_| slice.end);
                    let gathered = Gathered::Final(slice.value);
                    break Closing::new(slice.start..slice.end, gathered, due - 1)?;
                }
            }
        };
        windows.closing = Some(Box::new(closing));
        Ok(true)
    }

    /// Dates the messages from number `first` on, which the closing window has led to.
    fn end_closing(&self, first: usize, out: &mut Output<'_>, cx: &Context<'_>) -> Result {
        let mut state = state::<Windows<A>>(0, cx)?;
        if let Some(closing) = state.as_mut().and_then(|windows| windows.closing.take()) {
            out.date_from(first, micros::event_time_of(closing.time));
        }
        Ok(())
    }

    /// Sets the timer for the next result, or removes a key that has nothing left to keep.
    fn arm(&self, reached: Micros, out: &mut Output<'_>, cx: &Context<'_>) -> Result {
        let mut state = state::<Windows<A>>(0, cx)?;
        let Some(windows) = &mut *state else { return Ok(()) };
        let forgotten_at = windows.closed.zip(self.memory()).map(|(end, memory)| end + memory);
        let next = self.next_result(windows).map(|(due, _)| due);
        match next.or(forgotten_at.filter(|&time| time > reached)) {
            Some(due) => windows.alarm.set(due, due - 1, out),
            None => *state = None,
        }
        Ok(())
    }
}
