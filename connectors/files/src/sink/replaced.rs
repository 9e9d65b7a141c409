//! Output to one Parquet or Avro file, exactly once.
//!
//! A run stages its rows as one part, and at its end replaces the file with
//! one that has the old rows and the new. Its metadata says how many parts have gone into it.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flow_connector_api::{ConnectorContext, Sink, SinkBatch, disk};
use flow_core::error::Place;
use flow_core::retry::RetryPolicy;
use flow_core::schema::Schema;
use flow_core::{Result, bail};
use flow_formats::{Codec, Preamble};

use super::claim::{check_unclaimed, claim};
use super::ledger::{Ledger, PartId};
use super::output_file::{cannot_write, changed, folder_of, not_ours, other_columns};
use super::staged_rows;
use super::staging::Staging;

/// The metadata's key for who wrote the file, and of how many parts.
const ORIGIN: &str = "flow.origin";

pub struct ReplacedSink {
    path: PathBuf,
    codec: &'static dyn Codec,
    schema: Schema,
    staging: Staging,
    open: Option<PartId>,
}

impl ReplacedSink {
    pub fn open(
        path: &Path,
        codec: &'static dyn Codec,
        context: &ConnectorContext,
        checkpoint: Option<&[u8]>,
    ) -> Result<Self> {
        let schema = Schema::clone(context.columns());
        let mut staging = Staging::new(folder_of(path), path, context);
        staging.ledger.columns = schema.to_string();
        let mut sink = Self { path: path.to_owned(), codec, schema, staging, open: None };
        sink.resume(checkpoint)?;
        Ok(sink)
    }

    fn resume(&mut self, checkpoint: Option<&[u8]>) -> Result {
        let saved = Ledger::from_bytes(checkpoint.unwrap_or_default())?;
        let own = &self.staging.ledger;
        let is_renamed = saved.as_ref().is_some_and(|saved| saved.output != own.output);
        let has_other_columns = saved.as_ref().is_some_and(|saved| saved.columns != own.columns);
        if has_other_columns && saved.as_ref().is_some_and(|saved| !saved.parts.is_empty()) {
            bail!(
                "the last run left unfinished rows for another output than {} with these columns; run once more as it was",
                self.path.display()
            );
        }
        self.staging.open(saved)?;

        let ledger = &mut self.staging.ledger;
        if is_renamed && ledger.parts.is_empty() && !self.path.exists() {
            ledger.next_number = 0;
        }
        self.open = ledger.parts.iter().find(|(_, part)| part.number.is_none()).map(|(id, _)| *id);
        let sealed = ledger.parts.values().filter_map(|part| part.number);
        let parts_in_file = sealed.min().unwrap_or(ledger.next_number);
        if self.earlier(parts_in_file)?.is_some() && has_other_columns {
            return Err(other_columns(&self.path));
        }
        Ok(())
    }

    fn origin(&self, parts: u64) -> String {
        format!("{} {parts}", self.staging.id)
    }

    /// The file, which must be made of this many parts.
    fn earlier(&self, parts: u64) -> Result<Option<Arc<File>>> {
        if parts == 0 {
            return match fs::metadata(&self.path) {
                Ok(found) if found.is_dir() => bail!(
                    "{} is a folder; name a file, or parts such as {0}/part-{{n}}.parquet",
                    self.path.display()
                ),
                Ok(found) if found.len() > 0 && self.staging.is_durable => {
                    Err(not_ours(&self.path))
                }
                _ => check_unclaimed(&self.path).map(|()| None),
            };
        }
        let file = match File::open(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Err(changed(&self.path)),
            file => file.at(|| self.path.display())?,
        };
        let file = Arc::new(file);
        let whole = self.codec.open(Arc::clone(&file)).at(|| changed(&self.path))?;
        if whole.note(ORIGIN) == Some(&self.origin(parts)) {
            Ok(Some(file))
        } else {
            Err(changed(&self.path))
        }
    }

    fn open_part(&mut self) -> Result<PartId> {
        if let Some(id) = self.open {
            return Ok(id);
        }
        let id = self.staging.begin(0)?;
        self.staging.append(id, &staged_rows::header(self.codec, &self.schema)?)?;
        Ok(*self.open.insert(id))
    }

    fn replace_with(&self, file: &Path) -> Result {
        fs::rename(file, &self.path).at(|| cannot_write(&self.path))?;
        if self.staging.is_durable {
            claim(&self.path);
            disk::sync_folder(folder_of(&self.path)).at(|| cannot_write(&self.path))?;
        }
        Ok(())
    }
}

impl Sink for ReplacedSink {
    fn publish(&mut self, rows: &SinkBatch) -> Result {
        if *rows.schema != self.schema {
            bail!(
                "rows that an earlier run committed have other columns than {} is to have; write them to parts, such as out/part-{{n}}.parquet",
                self.path.display()
            );
        }
        self.codec.check_rows(&self.schema, &mut rows.encoded())?;
        let mut staged = Vec::new();
        for row in rows.encoded() {
            staged_rows::stage(row?, &mut staged);
        }
        let id = self.open_part()?;
        self.staging.append(id, &staged)
    }

    fn end_epoch(&mut self) -> Result {
        self.staging.sync()
    }

    fn checkpoint(&self) -> Result<Vec<u8>> {
        self.staging.ledger.to_bytes()
    }

    fn committed(&mut self, checkpoint: &[u8]) -> Result {
        for part in self.staging.committed(checkpoint)? {
            let earlier = self.earlier(part.number)?;
            self.staging.convert(std::slice::from_ref(&part), |staged, out| {
                let note = Some((ORIGIN, self.origin(part.number + 1)));
                let written = staged_rows::convert(
                    self.codec,
                    staged,
                    out,
                    Preamble { note, earlier: earlier.clone() },
                );
                written.at(|| cannot_write(&self.path))
            })?;
            self.replace_with(&self.staging.finished_file(&part)?)?;
            self.staging.forget(&part)?;
        }
        Ok(())
    }

    fn retry_policy(&self) -> Result<RetryPolicy> {
        Ok(RetryPolicy::no_retry())
    }

    fn describe(&self) -> String {
        "file".to_owned()
    }

    fn close(&mut self) -> Result {
        // With no rows at all there is still a file, which has the columns.
        if self.open.is_some() || self.staging.ledger.next_number == 0 {
            let id = self.open_part()?;
            self.staging.seal(id);
        }
        self.staging.sync()
    }
}
