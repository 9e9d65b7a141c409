//! What has been synced: each file's bytes and each folder's entries, by inode.
//!
//! It is kept in files beside the disk, so that it outlasts a killed process and carries over to
//! the next. Whatever it mentions is pinned by a link, so no inode comes to mean another file.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::DISK;

/// What a name in a folder leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub inode: u64,
    pub is_folder: bool,
}

pub(crate) type Entries = BTreeMap<String, Entry>;

/// A file or a folder as it stood when a sync began.
pub struct Synced {
    /// Whose it is.
    pub inode: u64,
    bytes: Vec<u8>,
}

/// The synced side of a disk. One thread at a time may use it.
pub struct Shadow {
    /// The folder that it is the shadow of.
    pub disk: PathBuf,
    folder: PathBuf,
}

impl Shadow {
    /// The shadow of the disk in this working folder.
    pub fn within(working_folder: &Path) -> Self {
        Self { disk: working_folder.join(DISK), folder: working_folder.join("shadow") }
    }

    /// Starts anew, with all that is on the disk taken as synced.
    pub fn reset(&self) -> io::Result<()> {
        if self.folder.exists() {
            fs::remove_dir_all(&self.folder)?;
        }
        fs::create_dir(&self.folder)?;
        self.sync_tree(&self.disk)
    }

    fn sync_tree(&self, path: &Path) -> io::Result<()> {
        if path.is_dir() {
            for entry in fs::read_dir(path)? {
                self.sync_tree(&entry?.path())?;
            }
        }
        self.keep(&self.capture(path)?)
    }

    /// Begins a sync. What is written after this is no part of it.
    pub fn capture(&self, path: &Path) -> io::Result<Synced> {
        let entry = self.pin(path)?;
        let bytes =
            if entry.is_folder { serde_json::to_vec(&self.list(path)?)? } else { fs::read(path)? };
        Ok(Synced { inode: entry.inode, bytes })
    }

    /// Ends a sync, in one move, as the process may exit under a background thread.
    pub fn keep(&self, synced: &Synced) -> io::Result<()> {
        let draft = self.folder.join("draft");
        fs::write(&draft, &synced.bytes)?;
        fs::rename(draft, self.record(synced.inode))
    }

    /// Stands in for `rmdir`: a folder cannot be pinned by a link, so it is moved out of sight.
    pub fn remove_folder(&self, path: &Path) -> io::Result<()> {
        if fs::read_dir(path)?.next().is_some() {
            return Err(io::Error::from_raw_os_error(libc::ENOTEMPTY));
        }
        fs::rename(path, self.pinned(fs::metadata(path)?.ino()))
    }

    /// The bytes that the file now at `path` had at its last sync; none until its name is synced too.
    pub fn synced_bytes(&self, path: &Path) -> Vec<u8> {
        let inode = |path: &Path| fs::metadata(path).ok().map(|found| found.ino());
        let synced_inode = |path: &Path| {
            let entries = self.entries(inode(path.parent()?)?);
            Some(entries.get(path.file_name()?.to_str()?)?.inode)
        };
        let mut names = path.ancestors().take_while(|name| *name != self.disk);
        let is_named = names.all(|name| synced_inode(name) == inode(name));
        inode(path).filter(|_| is_named).map(|file| self.bytes(file)).unwrap_or_default()
    }

    pub(crate) fn bytes(&self, inode: u64) -> Vec<u8> {
        fs::read(self.record(inode)).unwrap_or_default()
    }

    pub(crate) fn entries(&self, inode: u64) -> Entries {
        serde_json::from_slice(&self.bytes(inode)).unwrap_or_default()
    }

    /// Where a file is found whether or not it still has a name on the disk.
    pub(crate) fn pinned(&self, inode: u64) -> PathBuf {
        self.folder.join(format!("{inode}.pin"))
    }

    fn record(&self, inode: u64) -> PathBuf {
        self.folder.join(format!("{inode}.synced"))
    }

    /// A folder's entries now. Some crates rename by a bare system call, which no lock of ours
    /// holds back, so it lists until two listings agree.
    pub(crate) fn list(&self, folder: &Path) -> io::Result<Entries> {
        let mut previous = None;
        loop {
            match self.list_once(folder) {
                Ok(entries) if previous.as_ref() == Some(&entries) => return Ok(entries),
                Ok(entries) => previous = Some(entries),
                Err(error) if error.kind() == ErrorKind::NotFound && folder.exists() => {}
                Err(error) => return Err(error),
            }
        }
    }

    fn list_once(&self, folder: &Path) -> io::Result<Entries> {
        let mut entries = Entries::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            entries.insert(entry.file_name().display().to_string(), self.pin(&entry.path())?);
        }
        Ok(entries)
    }

    fn pin(&self, path: &Path) -> io::Result<Entry> {
        let found = fs::metadata(path)?;
        let entry = Entry { inode: found.ino(), is_folder: found.is_dir() };
        let pinned = self.pinned(entry.inode);
        if entry.is_folder || pinned.exists() {
            return Ok(entry);
        }
        fs::hard_link(path, &pinned)?;
        if fs::metadata(&pinned)?.ino() == entry.inode {
            return Ok(entry);
        }
        // It was replaced in between.
        fs::remove_file(pinned)?;
        self.pin(path)
    }
}
