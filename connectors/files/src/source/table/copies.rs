//! Files of plain rows as a table, which has what they hold.
//!
//! Rows that are added to the last file, and files that are added after it, are read on. After any other
//! change all are read again as a new copy, which ends with a sweep of the rows that it did not have.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use flow_connector_api::{
    ConnectorContext, Decoded, Decoder, Encoded, Format, Part, Progress, RawRows, Records,
    RunFacts, Source, SourceBatch, SourceConnector, Stored,
};
use flow_core::schema::Schema;
use flow_core::table::{Edit, Op, Table};
use flow_core::{Result, bail};
use serde::{Deserialize, Serialize};

use super::content::{Checksums, Prefix, files_of};
use crate::source::FileInput;
use crate::source::file_source::FileSource;
use crate::source::find::{Found, Input};

pub const PARTITION: &str = "files";

/// A file that was written this lately may be half saved.
const SETTLE: Duration = Duration::from_secs(1);
const LOOK_AGAIN: Duration = Duration::from_millis(100);
/// Checksums take at most one part in this many of the time.
const IDLE_SHARE: u32 = 10;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(tag = "kind", rename = "copies")]
struct Position {
    /// See [`Edit::copy`].
    copy: u64,
    needs_sweep: bool,
    /// How many files are before the current one, and their checksum.
    files: usize,
    before: u64,
    /// What the current one had when it was last looked at, and how many of its rows have been read.
    prefix: Prefix,
    rows: u64,
}

impl Position {
    fn encode(&self) -> Vec<u8> {
        // Numbers cannot fail to serialize.
        serde_json::to_vec(self).unwrap_or_default()
    }
}

pub struct Copies {
    inputs: Vec<Input>,
    context: ConnectorContext,
    table: Arc<Table>,
    position: Option<Position>,
    checksums: Checksums,
    /// The files as the pass under way, or the last, found them; empty if another is due anyway.
    files: Vec<Found>,
    reading: Option<Reading>,
    passes: u64,
    next_look: Instant,
}

/// The current file.
struct Reading {
    source: FileSource,
    partitions: Vec<String>,
    /// How many of its rows are still to be skipped.
    skip: u64,
    /// Whether a last line with no end is left for a later pass.
    is_growing: bool,
}

fn are_same(a: &[Found], b: &[Found]) -> bool {
    a.iter().map(|file| (&file.path, file.stat)).eq(b.iter().map(|file| (&file.path, file.stat)))
}

impl Copies {
    pub fn open(inputs: Vec<Input>, context: &ConnectorContext, stored: &Stored) -> Result<Self> {
        Ok(Self {
            inputs,
            context: context.clone(),
            table: Arc::new(Table::of_rows(context.columns()).ok_or("the rows are no table's")?),
            position: stored.position(PARTITION).map(serde_json::from_slice).transpose()?,
            checksums: Checksums::default(),
            files: Vec::new(),
            reading: None,
            passes: 0,
            next_look: Instant::now(),
        })
    }

    fn is_unsettled(&self, file: &Found) -> bool {
        (self.context.is_following() || self.context.is_catching_up())
            && file.stat.was_written_within(SETTLE)
    }

    /// Whether the files begin with all that has been read.
    fn go_on_from(&mut self, position: &Position, files: &[Found]) -> Result<bool> {
        let Some((before, [current, ..])) = files.split_at_checked(position.files) else {
            return Ok(false);
        };
        self.checksums.keep_only(files);
        let may_grow = position.prefix.ends_a_line && current.grows();
        Ok(before.iter().try_fold(0, |sum, file| self.checksums.chain(sum, file))?
            == position.before
            && (may_grow || current.stat.length == position.prefix.length)
            && Prefix::of(current, position.prefix.length)?[0] == position.prefix)
    }

    /// Begins a pass, if there is anything to read.
    fn look(&mut self) -> Result {
        let started = Instant::now();
        let files = files_of(&self.inputs)?;
        let is_lacking = |index: usize| !self.inputs[index].root.exists();
        let lacking = (0..self.inputs.len()).find(|&index| is_lacking(index) || files.is_empty());
        let lacking = lacking.map(|index| self.inputs[index].given.display().to_string());
        if let Some(path) = lacking.as_ref().filter(|_| !self.context.is_following()) {
            bail!("there is no file {path}");
        }
        self.context.show_missing(lacking.clone());
        // A file that is gone may be on its way to being replaced.
        if lacking.is_none() && !are_same(&files, &self.files) {
            let last = self.position;
            let known = match last {
                Some(position) if self.go_on_from(&position, &files)? => Some(position),
                _ => None,
            };
            let is_half_saved =
                self.context.is_following() && files.iter().any(|file| self.is_unsettled(file));
            if known.is_some() || self.position.is_none() || !is_half_saved {
                let needs_sweep = self.position.is_some();
                let new =
                    || Position { copy: fastrand::u64(1..), needs_sweep, ..Position::default() };
                self.files = files;
                self.begin_file(known.unwrap_or_else(new))?;
            }
        }
        self.next_look = Instant::now() + LOOK_AGAIN.max(started.elapsed() * IDLE_SHARE);
        Ok(())
    }

    fn begin_file(&mut self, position: Position) -> Result {
        let file = &self.files[position.files];
        let is_growing =
            position.files + 1 == self.files.len() && file.grows() && self.is_unsettled(file);
        let prefix = Prefix::of(file, u64::MAX)?[usize::from(is_growing)];
        let run = RunFacts {
            is_catching_up: is_growing,
            threads: self.context.threads(),
            ..RunFacts::default()
        };
        let waker = std::task::Waker::noop().clone();
        let context = ConnectorContext::new(
            &run,
            Part::Table,
            self.context.name(),
            self.context.columns(),
            waker,
        );
        let mut source = FileInput::of(&file.path).open(&context, &Stored::default())?;
        self.reading = Some(Reading {
            partitions: source.partitions()?,
            source,
            skip: position.rows,
            is_growing,
        });
        self.position = Some(Position { prefix, ..position });
        Ok(())
    }

    /// Adds rows of the current file. Says whether it has more.
    fn read_file(&mut self, reading: &mut Reading, rows: &mut SourceBatch) -> Result<bool> {
        let (Some(partition), Some(position)) = (reading.partitions.first(), &mut self.position)
        else {
            return Ok(false);
        };
        let mut read = SourceBatch::new(Arc::clone(self.context.columns()), rows.room());
        if reading.source.read(partition, None, &mut read)? != Progress::More {
            reading.partitions.remove(0);
        }
        let Some((block, causes)) = read.into_block() else { return Ok(true) };
        let skip = reading.skip.min(block.count() as u64);
        reading.skip -= skip;
        let format = Copied {
            inner: block.decoder().clone(),
            table: Arc::clone(&self.table),
            copy: position.copy,
        };
        let block = CopiedRows {
            block,
            causes,
            skip: skip as usize,
            start: *position,
            decoder: Decoder::new(format),
        };
        if block.count() > 0 {
            position.rows += block.count() as u64;
            rows.push_block(block)?;
        }
        Ok(true)
    }

    /// Follows the last row of a file. Says whether the table is now whole.
    fn end_file(&mut self, was_growing: bool, rows: &mut SourceBatch) -> Result<bool> {
        let Some(mut position) = self.position else { return Ok(false) };
        if position.files + 1 < self.files.len() {
            let before = self.checksums.chain(position.before, &self.files[position.files])?;
            self.begin_file(Position { files: position.files + 1, before, rows: 0, ..position })?;
            return Ok(false);
        }
        let files = files_of(&self.inputs)?;
        if was_growing || !are_same(&files, &self.files) {
            self.files.clear();
            if !self.go_on_from(&position, &files)? {
                return Ok(false);
            }
            // Rows may have been read that were added during the pass.
            position.prefix =
                Prefix::of(&files[position.files], u64::MAX)?[usize::from(was_growing)];
        }
        if std::mem::take(&mut position.needs_sweep) {
            let mut sweep = Vec::new();
            self.table.write_rowless(Op::Sweep, position.copy, &mut sweep)?;
            rows.push_raw(&sweep, &Decoder::new(Encoded { is_checked: true }), position.encode())?;
        }
        rows.advance(position.encode());
        self.position = Some(position);
        Ok(true)
    }

    fn read_on(&mut self, rows: &mut SourceBatch) -> Result<Progress> {
        let is_following = self.context.is_following();
        if self.reading.is_none() && (!is_following || Instant::now() >= self.next_look) {
            self.look()?;
        }
        let Some(mut reading) = self.reading.take() else {
            // With its files gone, the table stays as the last whole pass left it.
            if self.passes == 0 && self.position.is_some_and(|position| !position.needs_sweep) {
                self.passes += 1;
                rows.end_transaction(self.passes);
            }
            return Ok(Progress::Waiting);
        };
        while rows.len() == 0 && self.read_file(&mut reading, rows)? {}
        if rows.len() > 0 {
            self.reading = Some(reading);
            return Ok(Progress::More);
        }
        if !self.end_file(reading.is_growing, rows)? {
            return Ok(Progress::Stalled);
        }
        self.passes += 1;
        rows.end_transaction(self.passes);
        Ok(if is_following { Progress::Waiting } else { Progress::Finished })
    }
}

impl Source for Copies {
    fn partitions(&mut self) -> Result<Vec<String>> {
        Ok(vec![PARTITION.to_owned()])
    }

    fn is_bounded(&self) -> bool {
        !self.context.is_following()
    }

    /// Other rows may come in the place of these, but those then replace them.
    fn replays(&self, _: &str) -> bool {
        true
    }

    fn transaction_group(&self) -> Option<String> {
        Some(format!("the files of {}", self.context.name()))
    }

    fn read(&mut self, _: &str, _: Option<&[u8]>, rows: &mut SourceBatch) -> Result<Progress> {
        loop {
            match self.read_on(rows) {
                // A file that is replaced while it is read may fail in any way.
                Err(_)
                    if !self.files.is_empty()
                        && !are_same(&files_of(&self.inputs)?, &self.files) =>
                {
                    self.files.clear();
                    return Ok(Progress::Stalled);
                }
                Ok(Progress::Stalled) if self.reading.is_some() => {}
                outcome => return outcome,
            }
        }
    }
}

/// A file's own format, with each row marked as one of a copy.
struct Copied {
    inner: Decoder,
    table: Arc<Table>,
    copy: u64,
}

impl Format for Copied {
    fn decode(&self, records: Records<'_>) -> Decoded {
        self.inner.format().decode(records).map(|row, out| {
            let edit = self.table.read_edit(row)?;
            let copy = if edit.op == Op::Upsert { self.copy } else { edit.copy };
            self.table.write_edit(row, &Edit { copy, ..edit }, out)
        })
    }

    fn header(&self) -> Option<&[u8]> {
        self.inner.format().header()
    }

    fn shown(&self, record: &[u8], columns: &Schema) -> Vec<u8> {
        self.inner.format().shown(record, columns)
    }
}

/// A block of a file, less its first rows.
struct CopiedRows {
    block: Box<dyn RawRows>,
    causes: BTreeMap<usize, String>,
    skip: usize,
    start: Position,
    decoder: Decoder,
}

impl RawRows for CopiedRows {
    fn decoder(&self) -> &Decoder {
        &self.decoder
    }

    fn count(&self) -> usize {
        self.block.count() - self.skip
    }

    fn row(&self, index: usize) -> &[u8] {
        self.block.row(self.skip + index)
    }

    fn position_after(&self, index: usize) -> Vec<u8> {
        Position { rows: self.start.rows + index as u64 + 1, ..self.start }.encode()
    }

    fn file_and_line(&self, index: usize) -> Option<(&str, u64)> {
        self.block.file_and_line(self.skip + index)
    }

    fn take_causes(&mut self) -> BTreeMap<usize, String> {
        self.causes
            .split_off(&self.skip)
            .into_iter()
            .map(|(index, cause)| (index - self.skip, cause))
            .collect()
    }
}
