//! The folder around the store: its format's version, and its lock.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use flow_core::error::Place;
use flow_core::{Error, Result, bail};
use redb::{Builder, ConcurrencyMode, DatabaseError, ReadableDatabase, StorageError};

use super::{PAGE_CACHE_BYTES, Snapshot, Store};

const VERSION: u32 = 1;
const FORMAT_PREFIX: &str = "flow data folder, format ";
const FORMAT_FILE: &str = "FORMAT";
const LOCK_FILE: &str = "LOCK";
const STORE_FILE: &str = "store.redb";
const NEW_STORE_FILE: &str = "store.redb.new";

/// A data folder that this process has locked.
pub struct Folder {
    path: PathBuf,
    _lock: File,
}

fn builder(verify: bool) -> Builder {
    let mut builder = Builder::new();
    // Other processes may read, so that `state` works beside a run.
    builder
        .set_cache_size(PAGE_CACHE_BYTES)
        .set_concurrency_mode(ConcurrencyMode::SingleWriter)
        .set_check_integrity_on_open(verify);
    builder
}

fn damaged(path: &Path, why: impl std::fmt::Display) -> Error {
    format!("the data folder {} is damaged: {why}; restore it from a copy, or start again with an empty one", path.display()).into()
}

fn cannot_open(path: &Path, error: DatabaseError) -> Error {
    match error {
        DatabaseError::Storage(StorageError::Io(error))
            if !matches!(
                error.kind(),
                ErrorKind::InvalidData | ErrorKind::UnexpectedEof | ErrorKind::NotFound
            ) =>
        {
            Error::from(error).context(format!("cannot open the data folder {}", path.display()))
        }
        other => damaged(path, other),
    }
}

/// Whether a run has made this a data folder. It is an error if that was a newer release.
fn is_initialised(path: &Path) -> Result<bool> {
    let text = match fs::read(path.join(FORMAT_FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return if path.join(STORE_FILE).exists() {
                Err(damaged(path, "its FORMAT file is missing"))
            } else {
                Ok(false)
            };
        }
        read => read.at(|| format!("cannot open the data folder {}", path.display()))?,
    };
    match String::from_utf8_lossy(&text)
        .trim()
        .strip_prefix(FORMAT_PREFIX)
        .and_then(|version| version.parse().ok())
    {
        Some(VERSION) => Ok(true),
        Some(newer @ VERSION..) => bail!(
            "the data folder {} has format {newer}, and this build reads format {VERSION}; use a newer build",
            path.display()
        ),
        _ => Err(damaged(path, "its FORMAT file is unreadable")),
    }
}

impl Folder {
    fn lock(path: &Path) -> Result<Self> {
        let open = || {
            fs::create_dir_all(path)
                .and_then(|()| File::options().append(true).create(true).open(path.join(LOCK_FILE)))
        };
        let lock = open().at(|| format!("cannot open the data folder {}", path.display()))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), _lock: lock }),
            Err(TryLockError::WouldBlock) => bail!(
                "another process is using the data folder {}; stop it, or use another folder",
                path.display()
            ),
            Err(TryLockError::Error(error)) => {
                bail!("cannot lock the data folder {}: {error}", path.display())
            }
        }
    }

    /// Opens or makes the folder, once `accept` has seen what is in it. A refused folder is not written to.
    pub fn open(path: &Path, accept: impl FnOnce(&Snapshot) -> Result) -> Result<Store> {
        is_initialised(path)?;
        let folder = Self::lock(path)?;
        folder.initialise().at(|| format!("cannot create the data folder {}", path.display()))?;
        folder.read_locked(accept)?;
        let database =
            builder(false).open(path.join(STORE_FILE)).map_err(|error| cannot_open(path, error))?;
        Ok(Store::in_folder(database, path, folder))
    }

    /// Reads the last commit, also beside a run.
    pub fn read<T>(path: &Path, read: impl FnOnce(&Snapshot) -> Result<T>) -> Result<T> {
        if !is_initialised(path)? {
            bail!("{} is not a data folder; pass the --data-dir of a run", path.display());
        }
        match builder(true).open_read_only(path.join(STORE_FILE)) {
            Ok(database) => read(&Snapshot(database.begin_read()?)),
            Err(_) => Self::lock(path)?.read_locked(read),
        }
    }

    fn read_locked<T>(&self, read: impl FnOnce(&Snapshot) -> Result<T>) -> Result<T> {
        let file = self.path.join(STORE_FILE);
        match builder(true).open_read_only(&file) {
            Ok(database) => read(&Snapshot(database.begin_read()?)),
            // The last run was killed, and only a writer can tidy up after it.
            Err(DatabaseError::RepairAborted) => {
                let database =
                    builder(true).open(&file).map_err(|error| cannot_open(&self.path, error))?;
                read(&Snapshot(database.begin_read()?))
            }
            Err(error) => Err(cannot_open(&self.path, error)),
        }
    }

    /// The store gets its name only after FORMAT exists, so a crash here never looks like damage.
    fn initialise(&self) -> Result {
        let (new, sync_folder) = (self.path.join(NEW_STORE_FILE), || {
            if cfg!(unix) { File::open(&self.path)?.sync_all() } else { Ok(()) }
        });
        if !is_initialised(&self.path)? {
            File::create(&new)?;
            builder(false).create(&new)?.close()?;
            let format = self.path.join("FORMAT.new");
            let mut file = File::create(&format)?;
            writeln!(file, "{FORMAT_PREFIX}{VERSION}")?;
            file.sync_all()?;
            fs::rename(format, self.path.join(FORMAT_FILE))?;
            sync_folder()?;
        }
        if new.exists() && !self.path.join(STORE_FILE).exists() {
            fs::rename(new, self.path.join(STORE_FILE))?;
            sync_folder()?;
        }
        Ok(())
    }
}
