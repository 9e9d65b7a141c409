//! One value of an operator's state, with no knowledge of the accumulator's type.

use serde::Deserialize;

use super::runs::{Pages, Runs};
use crate::Result;
use crate::operators::alarm::Alarm;
use crate::operators::micros::Micros;
use crate::operators::names::{JOIN, ORDER, SEALED, WINDOW};
use crate::operators::{Sealed, WaitingRows, Windows, waiting, window};
use crate::yson::{self, Yson};

/// Whether a value of the state with this name is of the older kind. A collection's root is a list,
/// and that of windows begins with another.
pub fn is_released(name: &str, value: &[u8]) -> bool {
    match name {
        WINDOW => !value.starts_with(b"[["),
        SEALED | JOIN | ORDER => !value.starts_with(b"["),
        _ => false,
    }
}

/// Such a value as a whole collection. All but that of [`WINDOW`] take in the key's pages.
pub fn upgrade(name: &str, value: &[u8], pages: Pages<'_>) -> Result<Option<Vec<u8>>> {
    match name {
        WINDOW => windows(value),
        SEALED => sealed(value, pages),
        _ => waiting_rows(value, pages),
    }
}

fn windows(value: &[u8]) -> Result<Option<Vec<u8>>> {
    let (shape, alarm, next, closed, open): (_, _, _, _, Vec<(Micros, _, _, Yson)>) =
        yson::from_slice(value)?;
    let mut head = window::Head::default();
    head.shape = shape;
    head.alarm = alarm;
    head.next = next;
    head.closed = closed;
    let open = open.into_iter();
    let slices =
        open.map(|(start, end, early, value)| (end, window::Slice { start, early, value }));
    Windows::encode_whole(head, slices)
}

fn sealed(value: &[u8], pages: Pages<'_>) -> Result<Option<Vec<u8>>> {
    #[derive(Deserialize)]
    struct Stored {
        pivot: Micros,
        newest: Micros,
        back: Yson,
        stacks: Runs,
    }

    let Stored { pivot, newest, back, stacks } = yson::from_slice(value)?;
    let slices = (0..).zip(stacks.entries(pages)?);
    let slices =
        slices.map(|(number, (_, end, value))| Ok(((end, number), yson::from_slice(&value)?)));
    Sealed::encode_whole(
        window::Stacks { pivot, newest, back },
        slices.collect::<Result<Vec<_>>>()?,
    )
}

fn waiting_rows(value: &[u8], pages: Pages<'_>) -> Result<Option<Vec<u8>>> {
    #[derive(Deserialize)]
    struct Stored {
        shape: String,
        columns: String,
        alarm: Alarm,
        settled: [Micros; 2],
        #[serde(default)]
        has_ended: bool,
        rows: Runs,
    }

    let Stored { shape, columns, alarm, settled, has_ended, rows } = yson::from_slice(value)?;
    let entries = rows.entries(pages)?;
    let next_number = entries.len() as u64;
    let head = waiting::Head {
        shape,
        columns: waiting::Description::Text(columns),
        alarm,
        floors: rows.floors,
        settled,
        has_ended,
        next_number,
    };
    let numbered = (0..).zip(entries);
    WaitingRows::encode_whole(
        head,
        numbered.map(|(number, (lane, time, row))| ((lane, time, number), row.into())),
    )
}
