//! Sliding windows, at a cost per row and per result that does not follow the number of slices.
//!
//! A row touches only the open slices. When a window closes, its slices are sealed into a queue
//! that is made of two stacks. The back one has single slices, and one merge of them all. The front
//! one has each slice merged with all after it. A result is so the merge of two values, and the
//! back becomes the front once in a window's length. A key with few slices needs no queue.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Accumulate;
use super::layout::span_at;
use super::state::{Closing, Gathered, Windows};
use crate::Result;
use crate::error::Place;
use crate::function::Context;
use crate::operators::micros::{END_OF_TIME, Micros};
use crate::operators::names::PAGES;
use crate::operators::readable::instant;
use crate::operators::time_operator::state;
use crate::operators::waiting::{Lane, Timeline};
use crate::yson::{self, Map, Yson};

/// Among the declared states, it follows the open windows and the pages.
const SEALED: usize = 1 + PAGES.len();
const FRONT: Lane = 0;
const BACK: Lane = 1;
/// Up to this many slices of a closed window stay open. Each row decodes them, so they must be few.
const FEW_SLICES: usize = 2;

/// The slices that were in a closed window and will be in another.
#[derive(Default, Serialize, Deserialize)]
pub struct Sealed<A> {
    /// The front has the slices that end by this time.
    pivot: Micros,
    /// The end of the last slice.
    newest: Micros,
    /// The merge of the back.
    back: A,
    /// Each value under the end of its slice.
    stacks: Timeline,
}

impl Sealed<Yson> {
    pub(in crate::operators) fn readable(self) -> Map {
        Map::from_iter([("until", instant(self.newest)), ("newest_slices", self.back)])
    }
}

pub(super) struct Sliding<A> {
    size: Micros,
    every: Micros,
    offset: Micros,
    /// Of a slice.
    width: Micros,
    merge: fn(&mut A, &A),
}

fn greatest_common_divisor(a: Micros, b: Micros) -> Micros {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

fn decode<A: Accumulate>(value: &[u8]) -> Result<A> {
    yson::from_slice(value).at(|| "a stored slice does not fit its type")
}

impl<A: Accumulate> Sliding<A> {
    pub fn new(size: Micros, every: Micros, offset: Micros, merge: fn(&mut A, &A)) -> Self {
        Self { size, every, offset, width: greatest_common_divisor(size, every), merge }
    }

    #[inline]
    pub fn slice_at(&self, time: Micros) -> Range<Micros> {
        span_at(time, self.width, self.offset)
    }

    /// The end of the first window that has the slice.
    #[inline]
    pub fn first_end(&self, slice: &Range<Micros>) -> Micros {
        self.end_after(slice.start)
    }

    /// The end of the first window that ends after `reached` and has the slice.
    #[inline]
    pub fn first_open_end(&self, slice: &Range<Micros>, reached: Micros) -> Option<Micros> {
        let end = self.end_after(slice.start.max(reached));
        (end - self.size <= slice.start).then_some(end)
    }

    #[inline]
    fn end_after(&self, time: Micros) -> Micros {
        span_at(time, self.every, self.offset + self.size).end
    }

    /// Takes out the window that ends at `end`, and finds the next.
    pub fn close(
        &self,
        windows: &mut Windows<A>,
        end: Micros,
        cx: &Context<'_>,
    ) -> Result<Closing<A>> {
        let start = end - self.size;
        let mut state = state::<Sealed<A>>(SEALED, cx)?;
        let has_few = windows.open.get(FEW_SLICES).is_none_or(|slice| slice.end > end);
        let mut gathered = if has_few && state.is_none() {
            A::default()
        } else {
            let sealed = state.get_or_insert_default();
            self.seal(windows, sealed, end, cx)?;
            self.merge_sealed(sealed, start..end, cx)?
        };
        // Rows that came behind the watermark cannot join the front, so their slices stay open too.
        for slice in windows.open.iter().filter(|slice| start < slice.end && slice.end <= end) {
            (self.merge)(&mut gathered, &slice.value);
        }

        let next_start = start + self.every;
        windows.open.retain(|slice| slice.end > next_start);
        if let Some(sealed) = state.as_mut().filter(|sealed| sealed.newest > next_start) {
            sealed.stacks.remove_before([next_start + 1, 0], cx)?;
            windows.next = Some(end + self.every);
        } else {
            if let Some(mut sealed) = state.take() {
                sealed.stacks.clear(cx)?;
            }
            windows.next = windows.open.first().map(|slice| self.end_after(slice.start.max(end)));
        }
        Closing::new(start..end, Gathered::Final(gathered), end - 1)
    }

    fn merge_sealed(
        &self,
        sealed: &mut Sealed<A>,
        window: Range<Micros>,
        cx: &Context<'_>,
    ) -> Result<A> {
        let Range { start, end } = window;
        if sealed.stacks.read(cx)?.first(BACK, 0)?.is_some_and(|oldest| oldest <= start) {
            self.turn_over(sealed, window, cx)?;
        }
        let mut merged = match sealed.stacks.read(cx)?.range(FRONT, start + 1..end + 1)?.next() {
            Some(entry) => decode(entry?.1)?,
            None => A::default(),
        };
        (self.merge)(&mut merged, &sealed.back);
        Ok(merged)
    }

    /// Moves to the back the open slices that are after the front and end by `end`.
    fn seal(
        &self,
        windows: &mut Windows<A>,
        sealed: &mut Sealed<A>,
        end: Micros,
        cx: &Context<'_>,
    ) -> Result {
        let first = windows.open.partition_point(|slice| slice.end <= sealed.pivot);
        let last = windows.open.partition_point(|slice| slice.end <= end);
        for slice in windows.open.drain(first.min(last)..last) {
            sealed.stacks.insert(BACK, slice.end, &yson::to_binary(&slice.value)?, cx)?;
            (self.merge)(&mut sealed.back, &slice.value);
            sealed.newest = sealed.newest.max(slice.end);
        }
        Ok(())
    }

    /// Makes a new front of the back's slices in `window`. The old front is all before those.
    fn turn_over(&self, sealed: &mut Sealed<A>, window: Range<Micros>, cx: &Context<'_>) -> Result {
        let stacks = sealed.stacks.read(cx)?;
        let back = stacks.range(BACK, window.start + 1..END_OF_TIME)?;
        let back = back.collect::<Result<Vec<_>>>()?;

        let mut front = Vec::with_capacity(back.len());
        let mut merged = A::default();
        for of_one_slice in back.chunk_by(|a, b| a.0 == b.0).rev() {
            for (_, value) in of_one_slice {
                (self.merge)(&mut merged, &decode(value)?);
            }
            front.push((of_one_slice[0].0, yson::to_binary(&merged)?));
        }
        drop(stacks);

        sealed.stacks.clear(cx)?;
        for (end, value) in front.iter().rev() {
            sealed.stacks.insert(FRONT, *end, value, cx)?;
        }
        sealed.pivot = window.end;
        sealed.back = A::default();
        Ok(())
    }
}
