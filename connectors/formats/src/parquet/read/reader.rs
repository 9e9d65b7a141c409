//! Reading on all threads: each takes the next run in turn, and encodes it beside the others.

use std::sync::{Arc, Mutex, PoisonError};

use flow_core::schema::Schema;
use flow_core::{Result, bail};

use super::encode::RunEncoder;
use super::field::find_fields;
use super::leaf::Leaf;
use super::runs::{Run, Runs};
use super::shape;
use crate::parquet::file::ParquetFile;
use crate::{BinaryReader, EncodedRows};

/// A read ends at about this size.
const READ_BYTES: usize = 4 << 20;
/// Fewer rows would not pay for a thread's start.
const ROWS_PER_THREAD: u64 = 2048;

/// Reads a file's rows for a schema.
pub struct ParquetReader {
    runs: Runs,
    encoder: RunEncoder,
    /// One that is too large for a read, and is given a part at a time.
    large: Option<Run>,
}

/// What is left of one read.
struct Share<'r> {
    runs: &'r mut Runs,
    large: &'r mut Option<Run>,
    rows: usize,
    bytes: usize,
    taken: usize,
}

impl Share<'_> {
    /// The next run, with its place in the read.
    fn next(&mut self) -> Result<Option<(usize, Run)>> {
        // So that no thread goes on after a failure.
        let rows = std::mem::take(&mut self.rows);
        if rows == 0 || self.bytes == 0 {
            return Ok(None);
        }
        let Some(run) = self.runs.next(rows as u64)? else { return Ok(None) };
        let bytes = run.leaves.iter().map(Leaf::bytes).sum();
        if bytes > READ_BYTES {
            *self.large = Some(run);
            return Ok(None);
        }
        self.rows = rows - run.rows;
        self.bytes = self.bytes.saturating_sub(bytes);
        self.taken += 1;
        Ok(Some((self.taken, run)))
    }
}

impl ParquetReader {
    /// Goes on after the first `rows_before` rows.
    pub fn open(file: ParquetFile, schema: &Arc<Schema>, rows_before: u64) -> Result<Self> {
        if rows_before > file.row_count {
            bail!("it has {} rows, and {rows_before} were read before", file.row_count);
        }
        let layout = file.footer.file_metadata().schema_descr();
        let fields = find_fields(schema, &shape::columns(layout.root_schema())?)?;
        let mut runs = Runs::new(file, &fields)?;
        runs.skip(rows_before)?;
        Ok(Self { runs, encoder: RunEncoder::new(schema, fields), large: None })
    }

    fn read_runs(&mut self, most: usize, threads: usize) -> Result<EncodedRows> {
        let Self { runs, encoder, large } = self;
        let threads = threads.min((runs.rows_left.min(most as u64) / ROWS_PER_THREAD) as usize);
        let share = Mutex::new(Share { runs, large, rows: most, bytes: READ_BYTES, taken: 0 });
        let next = || share.lock().unwrap_or_else(PoisonError::into_inner).next();
        let work = || -> Result<Vec<(usize, EncodedRows)>> {
            let mut parts = Vec::new();
            while let Some((place, mut run)) = next()? {
                parts.push((place, encoder.encode_run(&mut run, most, usize::MAX)?));
            }
            Ok(parts)
        };

        let mut parts = std::thread::scope(|scope| {
            let spawn =
                |_| std::thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, work);
            let helpers = (1..threads).map(spawn).collect::<Result<Vec<_>, _>>()?;
            let mut parts = work()?;
            for helper in helpers {
                parts.extend(helper.join().map_err(|_| "the Parquet decoder has panicked")??);
            }
            Result::<_>::Ok(parts)
        })?;
        parts.sort_unstable_by_key(|(place, _)| *place);
        Ok(EncodedRows::join(parts.into_iter().map(|(_, rows)| rows).collect()))
    }
}

impl BinaryReader for ParquetReader {
    fn read(&mut self, most: usize, threads: usize) -> Result<EncodedRows> {
        if self.large.is_none() {
            let rows = self.read_runs(most, threads)?;
            if rows.count() > 0 {
                return Ok(rows);
            }
        }
        let Some(run) = &mut self.large else { return Ok(EncodedRows::default()) };
        let rows = self.encoder.encode_run(run, most, READ_BYTES);
        self.large.take_if(|run| run.rows == 0);
        rows
    }
}
