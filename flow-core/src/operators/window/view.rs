//! A key's open windows, with their results so far.

use std::any::Any;
use std::ops::Range;

use serde_json::value::to_raw_value;

use super::sliding::{Sealed, Sliding};
use super::state::{Head, Slice, Windows};
use super::{Accumulate, Window, WindowResult};
use crate::Result;
use crate::function::KeyRow;
use crate::operators::micros::Micros;
use crate::operators::names::SEALED;
use crate::operators::view::{Json, OpenWindow, StoredKey, View, row_json};
use crate::record::Binding;
use crate::yson::{self, Yson};

/// Each sliding window is a merge of all its slices.
const MOST_WINDOWS: usize = 100;

/// Gives the row that a function's accumulator would be emitted as.
pub type ResultView = fn(&mut dyn Any, Window, KeyRow<'_>) -> Result<Json>;

/// A window's span, and what it has gathered.
type Gathered<A> = (Range<Micros>, A);

pub(crate) fn view_result<A: Accumulate + WindowResult>(
    gathered: &mut dyn Any,
    window: Window,
    key: KeyRow<'_>,
) -> Result<Json> {
    let result = gathered.downcast_mut::<A>().ok_or("the accumulator is of another type")?;
    result.fill(window, key)?;
    let schema = A::TYPE.row_schema().ok_or("the result has no columns")?;
    let mut row = Vec::new();
    Binding::writer(A::TYPE, &schema)?.encode(result, None, &mut row)?;
    row_json(&schema, &row)
}

fn view_accumulator<A: Accumulate>(gathered: &A) -> Result<Json> {
    let value: Yson = yson::from_slice(&yson::to_binary(gathered)?)?;
    Ok(to_raw_value(&value)?)
}

pub(super) fn open_windows<A: Accumulate>(
    stored: &StoredKey<'_>,
    key: KeyRow<'_>,
    sliding: Option<&Sliding<A>>,
    result: Option<ResultView>,
) -> Result<View> {
    let (head, slices) = Windows::<A>::decode_whole(stored.value)?;
    let closed_until = closed_until(&head);
    let mut windows = match sliding {
        Some(sliding) => merge_slices(sliding, stored, &slices, closed_until)?,
        None => {
            let open = slices.into_iter().filter(|&(end, _)| end > closed_until);
            open.map(|(end, slice)| (slice.start..end, slice.value)).collect()
        }
    };
    let has_more = windows.len() > MOST_WINDOWS;
    windows.truncate(MOST_WINDOWS);

    let open = windows.into_iter().map(|(span, mut gathered)| {
        let start = jiff::Timestamp::from_microsecond(span.start)?;
        let end = jiff::Timestamp::from_microsecond(span.end)?;
        let so_far = match result {
            Some(view) => view(&mut gathered, Window { start, end, is_final: false }, key)?,
            None => view_accumulator(&gathered)?,
        };
        Ok(OpenWindow { start, end, so_far })
    });
    Ok(View::Windows { window: head.shape.into(), open: open.collect::<Result<_>>()?, has_more })
}

/// The windows that end by this time have closed, though their slices may still be kept.
fn closed_until<A>(head: &Head<A>) -> Micros {
    head.next.map(|next| next - 1).or(head.closed).unwrap_or(Micros::MIN)
}

/// It stops one past the most that are shown.
fn merge_slices<A: Accumulate>(
    sliding: &Sliding<A>,
    stored: &StoredKey<'_>,
    open: &[(Micros, Slice<A>)],
    mut reached: Micros,
) -> Result<Vec<Gathered<A>>> {
    let sealed = (stored.read)(SEALED)?.map(|value| Sealed::<A>::decode_whole(&value));
    let (stacks, sealed) = sealed.transpose()?.unwrap_or_default();
    let sealed = Vec::from_iter(sealed.iter().map(|((end, _), value)| (*end, value)));
    let (front, back) = sealed.split_at(sealed.partition_point(|&(end, _)| end <= stacks.pivot));
    let open = open.iter().map(|(end, slice)| (*end, &slice.value));
    let single = Vec::from_iter(back.iter().copied().chain(open));

    let mut slice_ends = Vec::from_iter(front.iter().chain(&single).map(|&(end, _)| end));
    slice_ends.sort_unstable();
    let mut windows = Vec::new();
    for slice in slice_ends.into_iter().map(|end| sliding.slice_at(end - 1)) {
        while windows.len() <= MOST_WINDOWS
            && let Some(end) = sliding.first_open_end(&slice, reached)
        {
            let span = sliding.window_until(end);
            let is_inside = |&&(own, _): &&(Micros, &A)| span.start < own && own <= span.end;
            // A slice of the front has all the later ones of the front in it.
            let parts = front.iter().find(is_inside).into_iter();
            let parts = parts.chain(single.iter().filter(is_inside));
            let gathered = sliding.merge_all(parts.map(|&(_, value)| value));
            windows.push((span, gathered));
            reached = end;
        }
    }
    Ok(windows)
}
