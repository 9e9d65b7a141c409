//! Output in parts, each of which appears whole and may then be carried away.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use flow_connector_api::{ConnectorContext, Sink, SinkBatch};
use flow_core::error::Place;
use flow_core::retry::RetryPolicy;
use flow_core::schema::Schema;
use flow_core::time::Timestamp;
use flow_core::{Result, bail};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use super::ledger::{Ledger, PartId};
use super::output_file::{cannot_write, folder_of};
use super::part_format::PartFormat;
use super::staging::{Staging, make_folder};
use super::template::{Day, Template, day_of};

/// Rows of all days wait in memory up to this, so that each file is opened for many.
const BUFFERED_BYTES: usize = 8 << 20;
/// At one more day than this, all open parts end, which bounds the checkpoint.
const MOST_OPEN: usize = 4096;
/// How often a part's folder is made anew, when it is carried away as the part goes in.
const ATTEMPTS: usize = 100;

/// When a part ends.
#[derive(Clone, Copy)]
pub struct Roll {
    /// Its bytes, before they are compressed.
    pub size: u64,
    /// The time since its first row.
    pub age: Duration,
}

impl Default for Roll {
    fn default() -> Self {
        Self { size: 64 << 20, age: Duration::from_secs(60) }
    }
}

pub struct RollingSink {
    template: Template,
    format: PartFormat,
    roll: Roll,
    staging: Staging,
    /// That of the open parts. Rows that an earlier run committed may have another.
    schema: Arc<Schema>,
    open: BTreeMap<Day, OpenPart>,
    buffered: usize,
}

struct OpenPart {
    id: PartId,
    began: Instant,
    /// The bytes before `buffer`.
    written: u64,
    buffer: Vec<u8>,
}

impl OpenPart {
    fn flush(&mut self, staging: &mut Staging) -> Result {
        let buffer = std::mem::take(&mut self.buffer);
        self.written += buffer.len() as u64;
        if buffer.is_empty() { Ok(()) } else { staging.append(self.id, &buffer) }
    }

    fn seal(mut self, staging: &mut Staging) -> Result {
        self.flush(staging)?;
        staging.seal(self.id);
        Ok(())
    }
}

impl RollingSink {
    pub fn open(
        template: Template,
        format: PartFormat,
        roll: Roll,
        context: &ConnectorContext,
        checkpoint: Option<&[u8]>,
    ) -> Result<Self> {
        let mut sink = Self {
            staging: Staging::new(template.prefix(), &template.whole(), context),
            template,
            format,
            roll,
            schema: Arc::default(),
            open: BTreeMap::new(),
            buffered: 0,
        };
        sink.resume(checkpoint)?;
        Ok(sink)
    }

    fn resume(&mut self, checkpoint: Option<&[u8]>) -> Result {
        let saved = Ledger::from_bytes(checkpoint.unwrap_or_default())?;
        if saved.is_none()
            && let Some(part) = self.template.find_part()
        {
            let writer = if self.staging.is_durable { "this data folder" } else { "this run" };
            bail!(
                "{} exists, and {writer} did not write it; move the earlier parts away, or name a new output",
                part.display()
            );
        }
        self.staging.open(saved)?;
        // Their age is not known, and a run that keeps being killed must still finish parts.
        for id in Vec::from_iter(self.staging.ledger.parts.keys().copied()) {
            self.staging.seal(id);
        }
        Ok(())
    }

    fn add(&mut self, day: Day, row: &[u8]) -> Result {
        if self.open.len() == MOST_OPEN && !self.open.contains_key(&day) {
            self.seal_from(Duration::ZERO)?;
        }
        let mut entry = match self.open.entry(day) {
            Entry::Occupied(entry) => entry,
            Entry::Vacant(entry) => entry.insert_entry(OpenPart {
                buffer: self.format.header(&self.schema)?,
                id: self.staging.begin(day)?,
                began: Instant::now(),
                written: 0,
            }),
        };
        let part = entry.get_mut();
        let before = part.buffer.len();
        self.format.stage(&self.schema, row, &mut part.buffer)?;
        self.buffered += part.buffer.len() - before;
        if part.written + part.buffer.len() as u64 >= self.roll.size {
            entry.remove().seal(&mut self.staging)?;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result {
        for part in self.open.values_mut() {
            part.flush(&mut self.staging)?;
        }
        self.buffered = 0;
        Ok(())
    }

    fn seal_from(&mut self, age: Duration) -> Result {
        for (_, part) in self.open.extract_if(.., |_, part| part.began.elapsed() >= age) {
            part.seal(&mut self.staging)?;
        }
        Ok(())
    }
}

impl Sink for RollingSink {
    fn wants_event_times(&self) -> bool {
        self.template.has_date()
    }

    fn publish(&mut self, rows: &SinkBatch) -> Result {
        if rows.schema != self.schema {
            self.seal_from(Duration::ZERO)?;
            self.schema = Arc::clone(&rows.schema);
        }
        self.format.check(rows)?;
        let has_date = self.template.has_date();
        let times = rows.event_times().unwrap_or_default();
        let now = Timestamp::from(SystemTime::now());
        for (index, row) in rows.encoded().enumerate() {
            let day = if has_date { day_of(*times.get(index).unwrap_or(&now)) } else { 0 };
            self.add(day, row?)?;
        }
        if self.buffered >= BUFFERED_BYTES { self.flush() } else { Ok(()) }
    }

    fn end_epoch(&mut self) -> Result {
        self.flush()?;
        self.seal_from(self.roll.age)?;
        self.staging.sync()
    }

    fn idle(&mut self) -> Result {
        self.seal_from(self.roll.age)
    }

    fn checkpoint(&self) -> Result<Vec<u8>> {
        self.staging.ledger.to_bytes()
    }

    fn committed(&mut self, checkpoint: &[u8]) -> Result {
        let due = self.staging.committed(checkpoint)?;
        if self.format.needs_converting() {
            let convert = |staged, out: &File| {
                self.format.convert(staged, out).at(|| cannot_write(&self.template.whole()))
            };
            self.staging.convert(&due, convert)?;
        }
        let is_durable = self.staging.is_durable;
        for part in &due {
            let path = self.template.path(part.number, part.day);
            put_in_place(&self.staging.finished_file(part)?, &path, is_durable)?;
            self.staging.forget(part)?;
        }
        Ok(())
    }

    fn retry_policy(&self) -> Result<RetryPolicy> {
        Ok(RetryPolicy::no_retry())
    }

    fn describe(&self) -> String {
        "parts".to_owned()
    }

    fn close(&mut self) -> Result {
        self.seal_from(Duration::ZERO)
    }
}

fn put_in_place(file: &Path, path: &Path, is_durable: bool) -> Result {
    let attempt = || {
        make_folder(folder_of(path), is_durable)?;
        // Opened first, as by the time of the sync it may have another name.
        let folder = File::open(folder_of(path))?;
        rename_to_new(file, path)?;
        Ok::<_, io::Error>(folder)
    };
    let mut placed = attempt();
    for _ in 1..ATTEMPTS {
        match placed.as_ref().map_err(io::Error::kind) {
            Err(ErrorKind::NotFound | ErrorKind::AlreadyExists) => placed = attempt(),
            _ => break,
        }
    }
    if placed.is_err() && path.exists() {
        bail!("{} is in the way of the next part; move it away, and run again", path.display());
    }
    let folder = placed.at(|| cannot_write(path))?;
    if is_durable { folder.sync_all().at(|| cannot_write(path)) } else { Ok(()) }
}

fn rename_to_new(from: &Path, to: &Path) -> io::Result<()> {
    match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        // Some file systems, such as NFS, cannot check and rename in one step.
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) if to.try_exists()? => {
            Err(ErrorKind::AlreadyExists.into())
        }
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => fs::rename(from, to),
        renamed => Ok(renamed?),
    }
}
