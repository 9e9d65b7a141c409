//! What the crate leaves to its users: opening a tree without changing it, and checking its files.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use flow_core::Result;
use lsm_tree::file::{CURRENT_VERSION_FILE, TABLES_FOLDER};
use lsm_tree::{AbstractTree, AnyTree};
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::open::cannot_read;
use crate::store::damage::damaged;

/// How much of the newest data is checked on opening. The rest is checked as it is read.
const CHECKED_BYTES: u64 = 64 << 20;

/// The file that names the tree's version. Each commit and each merge replaces it.
pub fn current(tree: &Path) -> io::Result<Vec<u8>> {
    fs::read(tree.join(CURRENT_VERSION_FILE))
}

/// Fills the empty folder `view` with a tree that has links for tables. Opening that one tidies up
/// only the links, so it is safe beside a run, and leaves a refused folder as it was.
pub fn link(tree: &Path, view: &Path, name: &str) -> Result {
    let unreadable = |error| cannot_read(name, error);
    let current = current(tree).map_err(unreadable)?;
    let parts = current.split_first_chunk().and_then(|(id, rest)| Some((id, rest.first_chunk()?)));
    let (id, checksum) = parts.ok_or_else(|| damaged(name, "its version is cut short"))?;
    let version_file = format!("v{}", u64::from_le_bytes(*id));
    let version = fs::read(tree.join(&version_file)).map_err(unreadable)?;
    if xxh3_128(&version) != u128::from_le_bytes(*checksum) {
        return Err(damaged(name, "its list of files does not match its checksum"));
    }

    let tables = std::path::absolute(tree.join(TABLES_FOLDER))?;
    let listing = fs::read_dir(&tables).map_err(unreadable)?;
    let fill = || -> io::Result<()> {
        fs::write(view.join(CURRENT_VERSION_FILE), &current)?;
        fs::write(view.join(version_file), version)?;
        fs::create_dir(view.join(TABLES_FOLDER))?;
        for table in listing {
            let table = table?;
            // One that a run is writing is no part of the version. Any other will be missed.
            if !has_sound_contents(&table.path())? {
                continue;
            }
            let link = view.join(TABLES_FOLDER).join(table.file_name());
            std::os::unix::fs::symlink(table.path(), link)?;
        }
        Ok(())
    };
    fill().map_err(|error| flow_core::Error::from(error).context(cannot_write_to(view)))
}

/// Checks a file's table of contents, whose length the crate allocates before it checks it.
fn has_sound_contents(table: &Path) -> io::Result<bool> {
    const MOST_BYTES: u64 = 4096;
    let file = match File::open(table) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        file => file?,
    };
    let length = file.metadata()?.len();
    let start = length.saturating_sub(MOST_BYTES);
    let mut end = vec![0; (length - start) as usize];
    file.read_exact_at(&mut end, start)?;

    // The file ends with the contents' checksum, offset and length.
    let check = || {
        let (rest, length) = end.split_last_chunk()?;
        let (rest, offset) = rest.split_last_chunk()?;
        let checksum = u128::from_le_bytes(*rest.last_chunk()?);
        let from = rest.get(u64::from_le_bytes(*offset).checked_sub(start)? as usize..)?;
        Some(xxh3_128(from.get(..u64::from_le_bytes(*length) as usize)?) == checksum)
    };
    Ok(check() == Some(true))
}

pub fn cannot_write_to(folder: &Path) -> String {
    format!("cannot write to {}", folder.display())
}

struct Checksum(Xxh3);

impl Write for Checksum {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Checks whole files, the newest first, so that a small store's damage shows before any write.
pub fn check_newest(tree: &AnyTree, name: &str) -> Result {
    let mut left = CHECKED_BYTES;
    for table in tree.current_version().iter_tables() {
        let Some(rest) = left.checked_sub(table.metadata.file_size) else { break };
        left = rest;

        let mut checksum = Checksum(Xxh3::new());
        File::open(&*table.path)
            .and_then(|file| {
                io::copy(&mut io::BufReader::with_capacity(1 << 16, file), &mut checksum)
            })
            .map_err(|error| cannot_read(name, error))?;
        if checksum.0.digest128() != table.checksum().into_u128() {
            return Err(damaged(
                name,
                format!("its file {} does not match its checksum", table.id()),
            ));
        }
    }
    Ok(())
}

/// A kill while the version was being replaced leaves the new one's file behind.
pub fn remove_unfinished(tree: &Path) -> io::Result<()> {
    for entry in fs::read_dir(tree)? {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().starts_with(b".tmp") {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
