//! Reading a file of either kind of dead letter, and telling which have been replayed.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use flow_connector_api::{AnySource, Location, RunFacts, drain};
use flow_core::error::Place;
use flow_core::record::{Binding, Record};
use flow_core::schema::{Column, Schema, Type};
use flow_core::time::Timestamp;
use flow_core::yson::{self, Yson};
use flow_core::{Result, bail};
use flow_formats::{FileFormat, unescape_formula};
use flow_macros::FlowType;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::letter::DeadLetterRow;
use crate::spool::Spool;
use crate::store::Snapshot;

/// What the derive expands to.
mod __private {
    pub use flow_core::Result;
    pub use flow_core::record::*;
    pub use flow_core::row::Cell;
    pub use flow_core::schema::{Column, Type};
}

/// The table that has the identity of each letter that has been replayed.
pub const REPLAYED: &str = "replayed";

/// The columns of both kinds: those of [`DeadLetterRow`], and those of a retry's `DeadLetter`.
#[derive(FlowType)]
#[column(crate = self)]
struct Either {
    file: Option<String>,
    line: Option<u64>,
    computation: Option<String>,
    stream: String,
    key: Option<String>,
    row: Option<Vec<u8>>,
    message: Option<Yson>,
    cause: String,
    header: Option<Vec<u8>>,
    message_id: Option<String>,
    event_time: Option<Timestamp>,
    failed_at: Option<Timestamp>,
}

/// A letter on its way back.
#[derive(Serialize, Deserialize)]
pub struct Posted {
    pub letter: DeadLetterRow,
    /// A retry's letter has this in place of a row.
    pub message: Option<Yson>,
    /// Where the letter itself is.
    pub location: Location,
    pub identity: [u64; 2],
}

/// The letters of a file that no earlier replay has taken.
pub struct Unreplayed {
    spool: Spool,
    /// How many the file has besides.
    pub repeats: u64,
    pub last_failure: u64,
}

impl Either {
    /// A letter with an id and a time may be fixed, and is still the same one. Any other is known
    /// only by what it says, and by how many `earlier` ones say the same.
    fn identity(&self, earlier: &mut foldhash::HashMap<u128, u64>) -> Result<u128> {
        let Self { computation, stream, message_id, failed_at, .. } = self;
        if let Some(id_and_time) = message_id.as_ref().zip(failed_at.map(Timestamp::as_secs)) {
            return Ok(xxh3_128(&yson::to_binary(&(computation, stream, id_and_time))?));
        }
        let Self { file, line, key, row, message, .. } = self;
        let content =
            xxh3_128(&yson::to_binary(&(computation, stream, file, line, key, row, message))?);
        let count = earlier.entry(content).or_default();
        *count += 1;
        Ok(xxh3_128(&[&content.to_be_bytes()[..], &count.to_be_bytes()].concat()))
    }

    fn into_letter(self) -> (DeadLetterRow, Option<Yson>) {
        let Self {
            file,
            line,
            computation,
            stream,
            key,
            row,
            message,
            cause,
            header,
            message_id,
            ..
        } = self;
        let event_time = self.event_time.map(Timestamp::as_secs);
        (
            DeadLetterRow {
                file,
                line,
                computation,
                stream,
                key,
                row,
                cause,
                header,
                message_id,
                event_time,
            },
            message,
        )
    }
}

fn columns() -> Result<Schema> {
    let schema = Either::TYPE.schema().ok_or("a dead letter has no columns")?;
    // Each kind has its own precision, and this one takes both.
    let widen = |column: Column| match column.ty.time_scale() {
        Some(_) => Column::new(&column.name, Type::Timestamp.nullable()),
        None => column,
    };
    Ok(schema.columns.into_iter().map(widen).collect())
}

impl Unreplayed {
    /// Reads all of them first: letters that fail again may be appended to their file.
    pub fn read(source: AnySource, snapshot: &dyn Snapshot) -> Result<Self> {
        let schema = Arc::new(columns()?);
        let binding = Binding::reader(Either::TYPE, &schema)?;
        let mut dead_letters = Self { spool: Spool::new(), repeats: 0, last_failure: 0 };
        let mut earlier = foldhash::HashMap::default();
        let mut seen = HashSet::new();

        drain(source, (&RunFacts::default(), ""), &schema, |drained| {
            let location = drained.location();
            let either = drained.row().and_then(|row| binding.decode::<Either>(row));
            let mut either = either.at(|| format!("{location}: this is no dead letter"))?;
            if matches!(
                FileFormat::of(Path::new(&location.file)),
                FileFormat::Csv | FileFormat::Tsv
            ) {
                for text in either.row.iter_mut().chain(&mut either.header) {
                    *text = unescape_formula(text).to_vec();
                }
            }
            if either.row.is_none() && either.message.is_none() && either.key.is_none() {
                bail!("{location}: this is no dead letter: it has neither `row` nor `message`");
            }

            let identity = either.identity(&mut earlier)?;
            dead_letters.last_failure =
                dead_letters.last_failure.max(either.failed_at.map_or(0, Timestamp::as_secs));
            if !seen.insert(identity) || snapshot.get(REPLAYED, &identity.to_be_bytes())?.is_some()
            {
                dead_letters.repeats += 1;
                return Ok(ControlFlow::Continue(()));
            }
            let (letter, message) = either.into_letter();
            let identity = [(identity >> 64) as u64, identity as u64];
            dead_letters
                .spool
                .push(&yson::to_binary(&Posted { letter, message, location, identity })?, None)?;
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(dead_letters)
    }

    pub fn for_each(self, mut take: impl FnMut(Posted) -> Result) -> Result {
        self.spool.replay(|posted, _| take(yson::from_slice(posted)?))
    }
}

impl Posted {
    /// Its key in [`REPLAYED`].
    pub fn stored_key(&self) -> Vec<u8> {
        self.identity.map(u64::to_be_bytes).concat()
    }

    /// The letter as `--dead-letter` can hold it.
    pub fn letter_with_row(&self) -> Result<DeadLetterRow> {
        let row = self.message.as_ref().map(serde_json::to_vec).transpose()?;
        Ok(DeadLetterRow { row: row.or(self.letter.row.clone()), ..self.letter.clone() })
    }
}
