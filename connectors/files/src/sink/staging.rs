//! The hidden folder in which an output's files grow until they are whole.
//!
//! A part's rows are appended to `ID.rows`. Once a checkpoint that has it sealed is kept, that is
//! converted to `ID.ready` and removed, and `ID.ready` is renamed into its place. So which of the
//! two exist says how far a killed run got, and nothing depends on where the part went afterwards.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use flow_connector_api::{ConnectorContext, disk};
use flow_core::error::Place;
use flow_core::{Error, Result};
use xxhash_rust::xxh3::xxh3_64;

use super::ledger::{Ledger, Part, PartId};
use super::output_file::cannot_write;
use super::template::Day;

const DURABLE: &str = ".flow-parts-";
/// Without a data folder nothing can finish a killed run's parts, so the next run removes them.
const TEMPORARY: &str = ".flow-temporary-";
/// Locked by its run. Where it is missing, someone has taken the folder's files.
const MARKER: &str = "KEEP";
/// Made by a person, to go on without the parts whose files are missing.
const LOST: &str = "LOST";

pub struct Staging {
    /// Where the hidden folder is.
    parent: PathBuf,
    /// Of this data folder and stream.
    pub id: String,
    pub is_durable: bool,
    pub ledger: Ledger,
    marker: Option<File>,
    unsynced: BTreeSet<PartId>,
    has_new_files: bool,
    /// Whether the kept checkpoint may have parts, which a next run would look for.
    is_needed: bool,
}

/// A sealed part that no run will write again.
pub struct Due {
    id: PartId,
    pub number: u64,
    pub day: Day,
}

impl Staging {
    /// For the path or template `output`, which is below the folder `parent`.
    pub fn new(parent: &Path, output: &Path, context: &ConnectorContext) -> Self {
        let stream = xxh3_64(context.name().as_bytes()) as u32;
        let absolute = std::path::absolute(output).unwrap_or_else(|_| output.to_owned());
        let ledger = Ledger {
            output: absolute.display().to_string(),
            name: output.strip_prefix(parent).unwrap_or(output).display().to_string(),
            ..Ledger::default()
        };
        Self {
            parent: if parent.as_os_str().is_empty() { Path::new(".") } else { parent }.to_owned(),
            id: format!("{}-{stream:08x}", context.folder_id()),
            is_durable: context.is_durable(),
            ledger,
            marker: None,
            unsynced: BTreeSet::new(),
            has_new_files: false,
            is_needed: false,
        }
    }

    fn folder(&self) -> PathBuf {
        self.parent.join([if self.is_durable { DURABLE } else { TEMPORARY }, &self.id].concat())
    }

    fn rows(&self, id: PartId) -> PathBuf {
        self.folder().join(format!("{id}.rows"))
    }

    fn ready(&self, id: PartId) -> PathBuf {
        self.folder().join(format!("{id}.ready"))
    }

    fn has_marker(&self) -> Result<bool> {
        let marker = self.folder().join(MARKER);
        marker.try_exists().at(|| marker.display())
    }

    fn disturbed(&self) -> Error {
        format!(
            "{folder} had the unfinished parts of {}, and is not as this pipeline left it; restore it, or to go on without the rows that it lacks, make the empty file {folder}/{LOST}",
            self.ledger.output,
            folder = self.folder().display(),
        )
        .into()
    }

    /// Takes the folder back to where `saved` has it.
    pub fn open(&mut self, saved: Option<Ledger>) -> Result {
        if let Some(saved) = saved {
            if saved.name != self.ledger.name
                || saved.output != self.ledger.output && !self.has_marker()?
            {
                saved.check_finished()?;
            }
            self.ledger.next_id = saved.next_id;
            self.ledger.next_number = saved.next_number;
            self.ledger.parts = saved.parts;
        }
        self.is_needed = !self.ledger.parts.is_empty();
        if self.folder().join(LOST).exists() {
            self.give_up_lost_parts()?;
        }
        self.create_folder()?;
        if !self.is_durable {
            self.remove_abandoned().at(|| self.parent.display())?;
        }

        let mut kept = BTreeSet::from([self.folder().join(MARKER)]);
        for (id, part) in std::mem::take(&mut self.ledger.parts) {
            if let Some(file) = self.recover(id, part)? {
                kept.insert(file);
                self.ledger.parts.insert(id, part);
            }
        }
        for entry in fs::read_dir(self.folder()).at(|| self.folder().display().to_string())? {
            let path = entry?.path();
            if !kept.contains(&path) {
                fs::remove_file(&path).at(|| path.display())?;
            }
        }
        // The killed run may not have synced its last removals and renames.
        self.sync_folder()
    }

    fn give_up_lost_parts(&mut self) -> Result {
        for (id, part) in std::mem::take(&mut self.ledger.parts) {
            let is_whole = fs::metadata(self.rows(id)).is_ok_and(|rows| rows.len() >= part.length);
            if is_whole || !self.rows(id).exists() && self.ready(id).exists() {
                self.ledger.parts.insert(id, part);
            } else {
                tracing::warn!(
                    "giving up a part of {} that had {} bytes",
                    self.ledger.output,
                    part.length
                );
            }
        }
        File::create(self.folder().join(MARKER)).map(drop).at(|| cannot_write(&self.folder()))
    }

    /// The file that has a part's rows; `None` if the part has gone to its place.
    fn recover(&self, id: PartId, part: Part) -> Result<Option<PathBuf>> {
        let rows = self.rows(id);
        let file = match File::options().write(true).open(&rows) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                part.number.ok_or_else(|| self.disturbed())?;
                let ready = self.ready(id);
                return Ok(ready.try_exists()?.then_some(ready));
            }
            file => file.at(|| cannot_write(&rows))?,
        };
        let length = file.metadata()?.len();
        if length < part.length {
            return Err(self.disturbed());
        }
        if length > part.length {
            file.set_len(part.length).at(|| cannot_write(&rows))?;
            file.sync_data().at(|| cannot_write(&rows))?;
        }
        Ok(Some(rows))
    }

    /// While it has no parts, the folder may be taken away.
    fn create_folder(&mut self) -> Result {
        let has_marker = self.has_marker()?;
        if has_marker && self.marker.is_some() {
            return Ok(());
        }
        if !has_marker && !self.ledger.parts.is_empty() {
            return Err(self.disturbed());
        }
        let folder = self.folder();
        make_folder(&folder, self.is_durable).at(|| cannot_write(&folder))?;
        let marker = File::create(folder.join(MARKER)).at(|| cannot_write(&folder))?;
        if !self.is_durable {
            marker.lock().at(|| cannot_write(&folder))?;
        }
        self.marker = Some(marker);
        self.sync_folder()
    }

    fn remove_abandoned(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.parent)? {
            let entry = entry?;
            let is_abandoned = entry.file_name().to_string_lossy().starts_with(TEMPORARY)
                && entry.path() != self.folder()
                && File::open(entry.path().join(MARKER))
                    .is_ok_and(|marker| marker.try_lock().is_ok());
            if is_abandoned && let Err(error) = fs::remove_dir_all(entry.path()) {
                tracing::warn!(
                    "cannot remove {}, which a killed run left: {error}",
                    entry.path().display()
                );
            }
        }
        Ok(())
    }

    fn sync_folder(&self) -> Result {
        let folder = self.folder();
        if self.is_durable {
            disk::sync_folder(&folder).at(|| cannot_write(&folder))
        } else {
            Ok(())
        }
    }

    /// Begins an empty part.
    pub fn begin(&mut self, day: Day) -> Result<PartId> {
        self.create_folder()?;
        let id = self.ledger.next_id;
        let rows = self.rows(id);
        File::create(&rows).at(|| cannot_write(&rows))?;
        self.ledger.next_id += 1;
        self.ledger.parts.insert(id, Part { day, length: 0, number: None });
        self.has_new_files = true;
        Ok(id)
    }

    /// No file stays open between calls, as there may be a part for each of thousands of days.
    fn open_rows(&self, id: PartId) -> Result<File> {
        let rows = self.rows(id);
        let file = match File::options().read(true).append(true).open(&rows) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Err(self.disturbed()),
            file => file.at(|| cannot_write(&rows))?,
        };
        let length = self.ledger.parts.get(&id).map(|part| part.length);
        if Some(file.metadata()?.len()) == length { Ok(file) } else { Err(self.disturbed()) }
    }

    pub fn append(&mut self, id: PartId, bytes: &[u8]) -> Result {
        self.open_rows(id)?.write_all(bytes).at(|| cannot_write(&self.rows(id)))?;
        self.ledger.parts.entry(id).and_modify(|part| part.length += bytes.len() as u64);
        if self.is_durable {
            self.unsynced.insert(id);
        }
        Ok(())
    }

    pub fn seal(&mut self, id: PartId) {
        if let Some(part) = self.ledger.parts.get_mut(&id).filter(|part| part.number.is_none()) {
            part.number = Some(self.ledger.next_number);
            self.ledger.next_number += 1;
        }
    }

    /// Must come before a checkpoint that has new parts or rows.
    pub fn sync(&mut self) -> Result {
        for id in std::mem::take(&mut self.unsynced) {
            self.open_rows(id)?.sync_data().at(|| cannot_write(&self.rows(id)))?;
        }
        if std::mem::take(&mut self.has_new_files) { self.sync_folder() } else { Ok(()) }
    }

    /// Takes note of a kept checkpoint. Returns the parts that it has sealed, by their numbers.
    pub fn committed(&mut self, checkpoint: &[u8]) -> Result<Vec<Due>> {
        let kept = Ledger::from_bytes(checkpoint)?.unwrap_or_default();
        self.is_needed = !kept.parts.is_empty();
        let parts = self.ledger.parts.iter();
        let mut due = Vec::from_iter(parts.filter_map(|(&id, part)| {
            let number = part.number.filter(|&number| number < kept.next_number)?;
            Some(Due { id, number, day: part.day })
        }));
        due.sort_by_key(|due| due.number);
        Ok(due)
    }

    /// Has `write` make each part's finished file from its rows, unless a killed run has.
    pub fn convert(&self, due: &[Due], mut write: impl FnMut(File, &File) -> Result) -> Result {
        let mut converted = Vec::new();
        for &Due { id, .. } in due {
            let ready = self.ready(id);
            if !self.rows(id).try_exists()? && ready.try_exists()? {
                continue;
            }
            let rows = self.open_rows(id)?;
            let file = File::create(&ready).at(|| cannot_write(&ready))?;
            write(rows, &file)?;
            if self.is_durable {
                file.sync_data().at(|| cannot_write(&ready))?;
            }
            converted.push(self.rows(id));
        }
        if converted.is_empty() {
            return Ok(());
        }
        self.sync_folder()?;
        for rows in converted {
            fs::remove_file(&rows).at(|| rows.display())?;
        }
        self.sync_folder()
    }

    /// The file to rename into a part's place, which is its rows if they were not converted.
    pub fn finished_file(&self, due: &Due) -> Result<PathBuf> {
        let ready = self.ready(due.id);
        if ready.try_exists()? {
            return Ok(ready);
        }
        self.open_rows(due.id)?;
        Ok(self.rows(due.id))
    }

    /// Its finished file has gone to its place.
    pub fn forget(&mut self, due: &Due) -> Result {
        self.ledger.parts.remove(&due.id);
        self.sync_folder()
    }
}

/// Removes the folder if no run will look for anything in it.
impl Drop for Staging {
    fn drop(&mut self) {
        if self.marker.is_some()
            && (!self.is_durable || !self.is_needed && self.ledger.parts.is_empty())
            && let Err(error) = fs::remove_dir_all(self.folder())
            && error.kind() != ErrorKind::NotFound
        {
            tracing::warn!("cannot remove {}: {error}", self.folder().display());
        }
    }
}

pub fn make_folder(folder: &Path, is_durable: bool) -> io::Result<()> {
    if is_durable { disk::create_folder(folder) } else { fs::create_dir_all(folder) }
}
