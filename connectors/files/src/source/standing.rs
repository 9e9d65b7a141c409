//! A file's stored position, as people read it and move it.

use std::ops::ControlFlow;
use std::sync::Arc;

use flow_connector_api::positions::{Described, Target};
use flow_connector_api::url::is_url;
use flow_connector_api::{RunFacts, drain};
use flow_core::schema::Schema;
use flow_core::{Result, bail};

use super::checkpoint::{FileCheckpoint, Notes, shown};
use super::file_source::FileInput;
use super::tracked::first_path;

/// `None` if the partition is no file.
fn mark_of(partition: &str, position: Option<&[u8]>) -> Option<FileCheckpoint> {
    let path = Some(first_path(partition)).filter(|path| path.is_absolute() || is_url(path))?;
    position.map_or_else(
        || Some(FileCheckpoint::at(path)),
        |position| FileCheckpoint::from_bytes(position, path),
    )
}

pub fn describe(partition: &str, position: Option<&[u8]>) -> Option<Described> {
    let checkpoint = mark_of(partition, position)?;
    let gone = if checkpoint.notes.is_gone { ", and gone" } else { "" };
    let position = if checkpoint.has_rows() {
        format!("after {}{gone}", checkpoint.extent())
    } else {
        "at the start".to_owned()
    };
    Some(Described { name: shown(checkpoint.path()), position })
}

pub fn moved(
    partition: &str,
    position: &[u8],
    target: &Target,
    schema: &Schema,
) -> Result<Vec<u8>> {
    let old = mark_of(partition, Some(position)).ok_or("it is no file")?;
    let mut new = match *target {
        // There is nothing to read again, and it must be known if it comes back.
        Target::Start if old.notes.is_gone => return Ok(position.to_vec()),
        Target::Start => FileCheckpoint::at(old.path()),
        Target::Number(_) if is_url(old.path()) => {
            bail!("an object is read again from its `start`")
        }
        Target::Number(line) => before_line(&old, line, schema)?,
        Target::Bytes(_) | Target::Time(_) => bail!("give it a line, or `start`"),
    };
    new.notes = Notes { rotated_before: old.notes.rotated_before, is_read: false, ..new.notes };
    Ok(new.to_bytes())
}

/// A position has checksums of all before it, so the file is read up to there.
fn before_line(old: &FileCheckpoint, line: u64, schema: &Schema) -> Result<FileCheckpoint> {
    let path = old.path();
    let mut position = None;
    let mut next_line = 1;
    drain(
        FileInput::of(path).into(),
        (&RunFacts::default(), ""),
        &Arc::new(schema.clone()),
        |row| {
            next_line = row.location().line;
            if next_line >= line {
                return Ok(ControlFlow::Break(()));
            }
            position = Some(row.position_after());
            next_line += 1;
            Ok(ControlFlow::Continue(()))
        },
    )?;
    if next_line < line {
        bail!("it ends before line {line}");
    }
    Ok(position
        .and_then(|position| FileCheckpoint::from_bytes(&position, path))
        .unwrap_or_else(|| FileCheckpoint::at(path)))
}
