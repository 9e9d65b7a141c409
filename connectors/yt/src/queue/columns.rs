//! Whether a queue's columns fit a stream's. A value that would be misread is refused at the start.

use flow_core::schema::{Column, Schema, Type, Wire};
use flow_core::table::Table;
use flow_core::wording::choices;
use flow_core::{Result, bail};

use crate::rows::mean_the_same;

/// A reader gets these beside the queue's own columns.
const INDEXES: [&str; 2] = ["$tablet_index", "$row_index"];

fn mismatch(ours: &Column, theirs: &Column) -> String {
    format!("`{}` is {} there, and {} here", ours.name, theirs.ty.required(), ours.ty.required())
}

fn refuse(problems: &[String]) -> Result {
    if !problems.is_empty() {
        bail!(
            "its columns do not fit; change the message, or use another queue:\n  - {}",
            problems.join("\n  - ")
        );
    }
    Ok(())
}

/// The columns that a source reads. A table's queue has its edits, as on a cluster.
pub fn read_columns(source: &Schema) -> Schema {
    Table::of_rows(source).map_or_else(|| source.clone(), |table| table.edits())
}

pub fn check_readable(source: &Schema, queue: &Schema) -> Result {
    let is_count =
        |column: &Column| column.ty.range().is_some() && column.ty.time_scale().is_none();
    // Each of those values is checked as it is read.
    let is_convertible = |ours: &Column, theirs: &Column| {
        ours.ty.wire() == Wire::Any
            || theirs.ty.wire() == Wire::Any
            || is_count(ours) && is_count(theirs)
    };

    let own = || source.columns.iter().filter(|column| !INDEXES.contains(&column.name.as_str()));
    let has_any = own().any(|column| queue.column(&column.name).is_some());
    let problems = own().filter_map(|ours| match queue.column(&ours.name) {
        Some(theirs) if mean_the_same(ours, theirs) || is_convertible(ours, theirs) => None,
        Some(theirs) => Some(mismatch(ours, theirs)),
        None if ours.ty.is_optional() && has_any => None,
        None => Some(format!(
            "it has no column `{}`; {}",
            ours.name,
            choices(&ours.name, queue.names())
        )),
    });
    refuse(&Vec::from_iter(problems))
}

/// Each column that is written, as the queue has it, after its position in the stream.
pub fn written_columns(
    stream: &Schema,
    only: Option<&[String]>,
    queue: &Schema,
) -> Result<Vec<(usize, Column)>> {
    let is_written = |column: &Column| {
        !column.name.starts_with('$') && only.is_none_or(|only| only.contains(&column.name))
    };

    let mut written = Vec::new();
    let mut problems = Vec::new();
    for (position, ours) in
        stream.columns.iter().enumerate().filter(|(_, column)| is_written(column))
    {
        match queue.column(&ours.name) {
            Some(theirs) if mean_the_same(ours, theirs) || *theirs.ty.required() == Type::Any => {
                written.push((position, theirs.clone()));
            }
            Some(theirs) => problems.push(mismatch(ours, theirs)),
            None => problems.push(format!(
                "it has no column `{}`; {}",
                ours.name,
                choices(&ours.name, queue.names())
            )),
        }
    }
    let is_unfilled = |theirs: &&Column| {
        !theirs.ty.is_optional() && !stream.column(&theirs.name).is_some_and(is_written)
    };
    let unfilled = queue.columns.iter().filter(is_unfilled);
    problems.extend(
        unfilled.map(|theirs| format!("it requires `{}`, which nothing would fill", theirs.name)),
    );
    refuse(&problems).map(|()| written)
}
