//! A file that only grows, and that is known again in a later run.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use flow_connector_api::disk;
use flow_core::error::Place;
use flow_core::{Error, Result, bail};
use same_file::Handle;

use super::claim::{check_unclaimed, claim};
use super::ledger::Ledger;
use crate::cursor::Cursor;
use crate::position::{Position, Stamp};

pub struct OutputFile {
    path: PathBuf,
    is_durable: bool,
    file: Option<Handle>,
    /// The end of what the engine knows to be written.
    published: Cursor,
    /// More than that after a crash, when the rest is the start of what will be published next.
    length: u64,
}

pub fn changed(path: &Path) -> Error {
    format!(
        "{} is not as this pipeline left it; restore it, or name a new output file",
        path.display()
    )
    .into()
}

pub fn not_ours(path: &Path) -> Error {
    format!(
        "{} exists, and this data folder did not write it; remove it, or name a new output file",
        path.display()
    )
    .into()
}

pub fn other_columns(path: &Path) -> Error {
    format!("{} has other columns than the stream has now; name a new output file", path.display())
        .into()
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write to {}", path.display())
}

/// The folder that has `path`.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

impl OutputFile {
    pub fn new(path: &Path, is_durable: bool) -> Self {
        Self {
            path: path.to_owned(),
            is_durable,
            file: None,
            published: Cursor::default(),
            length: 0,
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where the next bytes go.
    pub fn offset(&self) -> u64 {
        self.published.position.offset
    }

    /// Whether a killed run has left bytes there.
    pub fn has_leftover(&self) -> bool {
        self.length > self.offset()
    }

    fn absolute(&self) -> Vec<u8> {
        std::path::absolute(&self.path).unwrap_or_default().into_os_string().into_encoded_bytes()
    }

    /// Returns whether it goes on from `checkpoint`, which may be that of another output.
    pub fn open(&mut self, checkpoint: Option<&[u8]>) -> Result<bool> {
        let checkpoint = Ledger::pass_over(checkpoint)?;
        let length = fs::metadata(&self.path).map_or(0, |metadata| metadata.len());
        // Under another name, it may be the same file in a moved folder.
        let saved = checkpoint
            .and_then(Position::from_bytes)
            .filter(|(saved, path)| *path == self.absolute() || length > 0 && saved.offset > 0);
        match saved {
            Some((saved, _)) => self.published = self.resume(saved)?,
            None if self.is_durable && length > 0 => return Err(not_ours(&self.path)),
            None => check_unclaimed(&self.path)?,
        }
        let file = self.create().at(|| cannot_write(&self.path))?;
        self.length = file.metadata()?.len();
        self.file = Some(Handle::from_file(file)?);
        Ok(saved.is_some())
    }

    /// Finds the end of what an earlier run published.
    fn resume(&self, saved: Position) -> Result<Cursor> {
        if saved.offset == 0 {
            return Ok(Cursor::default());
        }
        let file = match File::open(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Err(changed(&self.path)),
            file => file.at(|| self.path.display())?,
        };
        match Cursor::jump(&file, 0, saved)? {
            Some(cursor) => Ok(cursor),
            None => Cursor::walk(&file, saved)?.ok_or_else(|| changed(&self.path)),
        }
    }

    fn create(&self) -> io::Result<File> {
        let folder = folder_of(&self.path);
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(!self.is_durable);
        if !self.is_durable {
            fs::create_dir_all(folder)?;
            return options.open(&self.path);
        }
        disk::create_folder(folder)?;
        let file = options.open(&self.path)?;
        claim(&self.path);
        disk::sync_folder(folder)?;
        Ok(file)
    }

    /// The file, unless someone else has replaced it or written to it.
    pub fn file(&self) -> Result<&File> {
        let is_unchanged = |handle: &&Handle| {
            Handle::from_path(&self.path).is_ok_and(|now| now == **handle)
                && handle.as_file().metadata().is_ok_and(|now| now.len() == self.length)
        };
        Ok(self.file.as_ref().filter(is_unchanged).ok_or_else(|| changed(&self.path))?.as_file())
    }

    /// Writes the next bytes, after checking any that a killed run has left in their place.
    pub fn append(&mut self, bytes: &[u8]) -> Result {
        let mut found = vec![0; bytes.len().min((self.length - self.offset()) as usize)];
        self.file()?.read_exact_at(&mut found, self.offset())?;
        // A power cut may leave zeros where a write was not yet synced.
        if found.iter().zip(bytes).any(|(found, wanted)| found != wanted && *found != 0) {
            return Err(changed(&self.path));
        }

        // After a failed sync, the system may show bytes that the disk lacks, so all are written.
        self.write_ahead(bytes)?;
        self.published.advance(bytes);
        Ok(())
    }

    /// Writes the next bytes, and does not yet count them as published.
    pub fn write_ahead(&mut self, bytes: &[u8]) -> Result {
        let Some(handle) = &self.file else { bail!("{} is not open", self.path.display()) };
        handle.as_file().write_all_at(bytes, self.offset()).at(|| cannot_write(&self.path))?;
        self.length = self.length.max(self.offset() + bytes.len() as u64);
        Ok(())
    }

    /// Removes what a killed run has left past the published bytes.
    pub fn cut_leftover(&mut self) -> Result {
        self.file()?.set_len(self.offset()).at(|| cannot_write(&self.path))?;
        self.length = self.offset();
        // Else a power cut could mix the old bytes with the new.
        self.sync()
    }

    pub fn sync(&self) -> Result {
        match self.file.as_ref().filter(|_| self.is_durable) {
            Some(file) => file.as_file().sync_data().at(|| cannot_write(&self.path)),
            None => Ok(()),
        }
    }

    pub fn checkpoint(&self) -> Result<Vec<u8>> {
        let stamp = self.file.as_ref().map(|file| Stamp::of(file.as_file())).transpose()?;
        Ok([self.published.sealed(stamp).to_bytes(), self.absolute()].concat())
    }
}
