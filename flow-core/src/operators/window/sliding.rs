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
use super::state::{Closing, Gathered, OpenWindows};
use crate::Result;
use crate::collections::{Header, Paged, Tree, Untyped};
use crate::function::Context;
use crate::operators::micros::Micros;
use crate::operators::readable::instant;
use crate::yson::{Map, Yson};

/// Among the declared states, it follows the open windows.
const SEALED: usize = 1;
/// Up to this many slices of a closed window stay open. Each row decodes them, so they must be few.
const FEW_SLICES: usize = 2;

/// The end of a slice, and a number: one that gets rows after it is sealed is sealed again.
type Place = (Micros, u32);

/// The slices that were in a closed window and will be in another.
pub type Sealed<A> = Tree<Place, A, Stacks<A>>;
type Queue<'cx, A> = Paged<'cx, Place, A, Stacks<A>>;

#[derive(Default, Serialize, Deserialize)]
pub struct Stacks<A> {
    /// The front has the slices that end by this time.
    pub(in crate::operators) pivot: Micros,
    /// The end of the last slice; 0 if there is none.
    pub(in crate::operators) newest: Micros,
    /// The merge of the back.
    pub(in crate::operators) back: A,
}

impl<A: Accumulate> Header<Place, A> for Stacks<A> {}

pub(in crate::operators) fn readable(stored: Untyped) -> Result<Map> {
    let Stacks::<Yson> { newest, back, .. } = stored.header.parse()?;
    Ok(Map::from_iter([("until", instant(newest)), ("newest_slices", back)]))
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

    /// The end of the last window that has the slice.
    pub fn last_end(&self, slice: &Range<Micros>) -> Micros {
        span_at(slice.start, self.every, self.offset).start + self.size
    }

    pub fn window_until(&self, end: Micros) -> Range<Micros> {
        end - self.size..end
    }

    pub fn merge_all<'a>(&self, parts: impl Iterator<Item = &'a A>) -> A {
        let mut gathered = A::default();
        parts.for_each(|part| (self.merge)(&mut gathered, part));
        gathered
    }

    /// The window that ends at `end`, from slices that all stay open.
    pub fn gather(&self, windows: &OpenWindows<'_, A>, end: Micros) -> Result<Closing<A>> {
        let mut gathered = A::default();
        for entry in windows.range(end - self.size + 1..=end) {
            (self.merge)(&mut gathered, &entry?.1.value);
        }
        Closing::new(self.window_until(end), Gathered::Final(gathered), end - 1)
    }

    #[inline]
    fn end_after(&self, time: Micros) -> Micros {
        span_at(time, self.every, self.offset + self.size).end
    }

    /// Takes out the window that ends at `end`, and finds the next.
    pub fn close(
        &self,
        windows: &mut OpenWindows<'_, A>,
        end: Micros,
        cx: &Context<'_>,
    ) -> Result<Closing<A>> {
        let start = end - self.size;
        let mut queue = Queue::<A>::open(SEALED, cx)?;
        let has_few = windows.range(..=end).nth(FEW_SLICES).transpose()?.is_none();
        let mut gathered = A::default();
        if !has_few || queue.len() > 0 {
            self.seal(windows, &mut queue, end)?;
            self.merge_sealed(&mut queue, start..end, &mut gathered)?;
        }
        // Rows that came behind the watermark cannot join the front, so their slices stay open too.
        for entry in windows.range(start + 1..=end) {
            (self.merge)(&mut gathered, &entry?.1.value);
        }

        let next_start = start + self.every;
        while windows.pop_from(|_| false, |&end| end <= next_start)?.is_some() {}
        let Stacks { pivot, newest, .. } = queue.tree.header;
        windows.tree.header.next = if queue.len() > 0 && newest > next_start {
            while queue.pop_from(|_| false, |&(end, _)| end <= next_start.min(pivot))?.is_some() {}
            Some(end + self.every)
        } else {
            queue.clear()?;
            queue.tree.header = Stacks::default();
            windows.first_slice()?.map(|(_, slice)| self.end_after(slice.start.max(end)))
        };
        Closing::new(start..end, Gathered::Final(gathered), end - 1)
    }

    fn merge_sealed(
        &self,
        queue: &mut Queue<'_, A>,
        window: Range<Micros>,
        into: &mut A,
    ) -> Result {
        let pivot = queue.tree.header.pivot;
        let oldest_in_back = queue.first_from(|&(end, _)| end <= pivot)?;
        if oldest_in_back.is_some_and(|(&(end, _), _)| end <= window.start) {
            self.turn_over(queue, window.clone())?;
        }
        let Stacks { pivot, back, .. } = &queue.tree.header;
        let first = queue.first_from(|&(end, _)| end <= window.start)?;
        if let Some((_, front)) = first.filter(|((end, _), _)| end <= pivot) {
            (self.merge)(into, front);
        }
        (self.merge)(into, back);
        Ok(())
    }

    /// Moves to the back the open slices that are after the front and end by `end`.
    fn seal(
        &self,
        windows: &mut OpenWindows<'_, A>,
        queue: &mut Queue<'_, A>,
        end: Micros,
    ) -> Result {
        let pivot = queue.tree.header.pivot;
        while let Some((end, slice)) = windows.pop_from(|&own| own <= pivot, |&own| own <= end)? {
            let stacks = &mut queue.tree.header;
            (self.merge)(&mut stacks.back, &slice.value);
            stacks.newest = stacks.newest.max(end);
            let last = queue.last_before(|&(own, _)| own <= end)?.map(|(&place, _)| place);
            let number = last.filter(|&(own, _)| own == end).map_or(0, |(_, last)| last + 1);
            queue.insert((end, number), slice.value)?;
        }
        Ok(())
    }

    /// Makes a new front of the back's slices in `window`. The old front is all before those.
    fn turn_over(&self, queue: &mut Queue<'_, A>, window: Range<Micros>) -> Result {
        let mut slices = queue.take_all()?;
        slices.retain(|&((end, _), _)| end > window.start);
        for later in (1..slices.len()).rev() {
            let (before, after) = slices.split_at_mut(later);
            (self.merge)(&mut before[later - 1].1, &after[0].1);
        }
        for (place, merged) in slices {
            queue.insert(place, merged)?;
        }
        let stacks = &mut queue.tree.header;
        stacks.pivot = window.end;
        stacks.back = A::default();
        Ok(())
    }
}
