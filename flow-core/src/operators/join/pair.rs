//! What a join gives its function.

use crate::Result;
use crate::function::{Context, Output};
use crate::operators::Site;
use crate::operators::micros::{self, Micros};
use crate::operators::waiting::{Lane, Row};
use crate::record::Record;
use crate::seam::Instance;

/// A side is its place among the function's arguments, and the lane of its rows.
pub(super) const LEFT: Lane = 0;
pub(super) const RIGHT: Lane = 1;

/// Calls a join's function.
pub type PairFunction = fn(&Instance, Pair<'_>, &mut Output<'_>, &Context<'_>) -> Result;

/// A row of each side, or of one that found no match.
#[derive(Clone, Copy)]
pub struct Pair<'a>([Option<Row<'a>>; 2]);

impl<'a> Pair<'a> {
    pub(super) fn new(side: Lane, own: Row<'a>, other: Option<Row<'a>>) -> Self {
        Self(if side == LEFT { [Some(own), other] } else { [other, Some(own)] })
    }

    /// Each is its stream's index in the contract, and its payload.
    #[inline]
    pub(in crate::operators) fn of_rows(
        first: (u32, &'a [u8]),
        second: Option<(u32, &'a [u8])>,
    ) -> Self {
        Self(
            [Some(first), second].map(|row| row.map(|(stream, payload)| Row::new(stream, payload))),
        )
    }

    /// The row of a side that may have none.
    pub fn optional<M: Record>(self, side: usize, cx: &Context<'_>) -> Result<Option<M::At<'a>>> {
        let Some(row) = self.0[side] else { return Ok(None) };
        let binding = cx.scope.bindings.inputs[row.stream as usize].as_ref();
        binding.ok_or("the stream has no schema")?.decode::<M>(row.payload).map(Some)
    }

    /// The row of a side that always has one.
    pub fn required<M: Record>(self, side: usize, cx: &Context<'_>) -> Result<M::At<'a>> {
        Ok(self.optional::<M>(side, cx)?.ok_or("a side of the join has no row")?)
    }

    /// Calls `function` for a row that has just come. Its output gets the event time `time`.
    pub(super) fn deliver(
        self,
        function: PairFunction,
        time: Micros,
        instance: &Instance,
        out: &mut Output<'_>,
        cx: &Context<'_>,
    ) -> Result {
        let first = out.emitted();
        function(instance, self, out, cx)?;
        out.date_from(first, micros::event_time_of(time));
        Ok(())
    }
}

/// Which streams are on which side decides what stored rows mean. Bounds do not.
pub(super) fn shape(kind: &str, site: &Site<'_>) -> String {
    let sides = Vec::from_iter(site.inputs.iter().map(|side| side.streams.join("+")));
    format!("{kind} join of {}", sides.join(" with "))
}
