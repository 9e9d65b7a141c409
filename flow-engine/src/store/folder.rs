//! The folder around the store: its format's version, and its lock.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use flow_core::error::Place;
use flow_core::{Error, Result, bail};
use flow_host::disk;

use super::changes::Commit;
use super::copy::copy;
use super::damage::damaged;
use super::database::Store;
use super::format2::{self, Converted};
use super::snapshot::Snapshot;
use super::tree::Tree;
use super::{HandedOver, format1};

const FORMAT_PREFIX: &str = "flow data folder, format ";
const FORMAT_FILE: &str = "FORMAT";
const LOCK_FILE: &str = "LOCK";
const STORE: &str = "store";
/// A store gets its name only after FORMAT names it, so a kill before that never looks like damage.
const NEW_STORE: &str = "store.new";
/// A store while it is restored from a replica, and the one that it then replaces.
const RESTORING: &str = "store.restoring";
const FORMER_STORE: &str = "store.former";
/// Exists while the store is being inspected.
const VIEW: &str = "store.view";
/// The application's own files.
pub const APP: &str = "app";
/// The late rows of runs that take no dead letters.
pub const LATE_FILE: &str = "late.jsonl";
/// `status` holds the lock for a moment, to see whether anything else does.
const LOCK_PATIENCE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq)]
enum Format {
    One,
    Two,
    Three,
}

/// A data folder, or the place for one.
pub struct Folder {
    path: PathBuf,
    /// What errors call it.
    name: String,
}

impl Folder {
    pub fn at(path: &Path) -> Self {
        Self { path: path.to_owned(), name: format!("the data folder {}", path.display()) }
    }

    /// Opens, makes or migrates the folder, once `accept` has seen what is in it. A folder that is
    /// refused is left as it was.
    pub fn open<T>(&self, accept: impl FnOnce(&dyn Snapshot) -> Result<T>) -> Result<(T, Store)> {
        let (accepted, store) = self.open_as_it_is(accept)?;
        store.reclaim()?;
        Ok((accepted, store))
    }

    /// The same with no commit to a folder of this format, which would put it ahead of its replica.
    pub(super) fn open_as_it_is<T>(
        &self,
        accept: impl FnOnce(&dyn Snapshot) -> Result<T>,
    ) -> Result<(T, Store)> {
        // What is no data folder of ours gets no lock file either.
        self.format()?;
        let lock = self.lock()?;
        let format = self.format()?;
        let accepted = match format {
            None => {
                let accepted = accept(&Store::temporary())?;
                self.create(|_| Ok(()))?;
                accepted
            }
            Some(Format::One) => format1::read(
                &self.path,
                &self.name,
                || Ok(()),
                |old| {
                    let accepted = accept(old)?;
                    tracing::info!("{}", self.conversion());
                    self.create(|new| copy(old, new))?;
                    Ok(accepted)
                },
            )?,
            Some(Format::Two) => accept(&Converted(&self.inspect()?))?,
            Some(Format::Three) => accept(&self.inspect()?)?,
        };
        self.finish_creating().at(|| self.cannot_write())?;
        let store = Store::on(Tree::open(&self.path.join(STORE), &self.name)?, Some(lock))?;
        if format == Some(Format::Two) {
            tracing::info!("{}", self.conversion());
            format2::convert(&store)?;
            let written = self.write_format().and_then(|()| disk::sync_folder(&self.path));
            written.at(|| self.cannot_write())?;
        }
        Ok((accepted, store))
    }

    /// Fills a new store, and only then puts it in the place of `old`.
    pub(super) fn replace(&self, old: &mut Store, fill: impl FnOnce(&Store) -> Result) -> Result {
        let [restoring, new, store, former] =
            [RESTORING, NEW_STORE, STORE, FORMER_STORE].map(|name| self.path.join(name));
        [&restoring, &new, &former]
            .into_iter()
            .try_for_each(|stale| remove_folder(stale))
            .at(|| self.cannot_write())?;
        let tree = Tree::open(&restoring, &self.name)?;
        disk::make_private(&restoring).at(|| self.cannot_write())?;
        fill(&Store::on(tree, None)?)?;

        let lock = std::mem::replace(old, Store::temporary()).lock.take();
        let swap = || {
            fs::rename(&restoring, &new)?;
            disk::sync_folder(&self.path)?;
            fs::rename(&store, &former)?;
            self.finish_creating()?;
            remove_folder(&former)
        };
        swap().at(|| self.cannot_write())?;
        *old = Store::on(Tree::open(&store, &self.name)?, lock)?;
        Ok(())
    }

    /// Makes one commit to a folder that exists and is not in use. If `change` fails, none is made.
    pub fn change<T>(
        &self,
        change: impl FnOnce(&dyn Snapshot, &mut Commit) -> Result<T>,
    ) -> Result<T> {
        self.check_exists()?;
        let mut commit = Commit::default();
        let (said, store) = self.open(|stored| {
            HandedOver::refuse(stored)?;
            change(stored, &mut commit)
        })?;
        store.commit(commit)?;
        store.reclaim()?;
        Ok(said)
    }

    /// Makes a folder with a new store, in place of any that it has. The lock is the caller's to hold.
    pub(super) fn fill<T>(&self, fill: impl FnOnce(&Store) -> Result<T>) -> Result<(T, File)> {
        let lock = self.lock()?;
        let filled = self.create(fill)?;
        self.finish_creating().at(|| self.cannot_write())?;
        Ok((filled, lock))
    }

    /// Whether a run has made this a data folder.
    pub fn exists(&self) -> Result<bool> {
        Ok(self.format()?.is_some())
    }

    pub fn check_exists(&self) -> Result {
        if self.exists()? { Ok(()) } else { Err(self.is_none()) }
    }

    fn is_none(&self) -> Error {
        format!(
            "{} is not a data folder; pass the --data-dir of a run that has started",
            self.path.display()
        )
        .into()
    }

    /// What [`open`](Self::open) would do before all else.
    pub fn first_change(&self) -> Result<Option<String>> {
        Ok(match self.format()? {
            None => Some(format!("{} is made", self.name)),
            Some(Format::One | Format::Two) => Some(self.conversion()),
            Some(Format::Three) => None,
        })
    }

    fn conversion(&self) -> String {
        format!("{} is converted to format 3, which older builds cannot read", self.name)
    }

    /// Whether a process has it open.
    pub fn is_in_use(&self) -> Result<bool> {
        match File::open(self.path.join(LOCK_FILE)).map(|lock| lock.try_lock_shared()) {
            Ok(Ok(())) => Ok(false),
            Ok(Err(TryLockError::WouldBlock)) => Ok(true),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) | Ok(Err(TryLockError::Error(error))) => {
                Err(error).at(|| self.cannot_open())
            }
        }
    }

    /// Reads the last commit, also beside a run.
    pub fn read<T>(&self, read: impl FnOnce(&dyn Snapshot) -> Result<T>) -> Result<T> {
        match self.format()? {
            None => Err(self.is_none()),
            Some(Format::One) => {
                format1::read(&self.path, &self.name, || self.lock(), |old| read(old))
            }
            Some(format) => {
                let path = self.store_path();
                let tree = match Tree::snapshot(&path, &self.name) {
                    // A run has just given the store its name.
                    Err(_) if path != self.store_path() => {
                        Tree::snapshot(&self.store_path(), &self.name)
                    }
                    tree => tree,
                };
                let store = Store::on(tree?, None)?;
                if format == Format::Two { read(&Converted(&store)) } else { read(&store) }
            }
        }
    }

    fn cannot_open(&self) -> String {
        format!("cannot open {}", self.name)
    }

    fn cannot_write(&self) -> String {
        format!("cannot write to {}", self.name)
    }

    /// `None` if no run has made this a data folder. It is an error if a newer release did.
    fn format(&self) -> Result<Option<Format>> {
        let has_store = [STORE, format1::FILE].iter().any(|name| self.path.join(name).exists());
        let text = match fs::read(self.path.join(FORMAT_FILE)) {
            Err(error) if error.kind() == ErrorKind::NotFound && has_store => {
                return Err(damaged(&self.name, "its FORMAT file is missing"));
            }
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.at(|| self.cannot_open())?,
        };
        let text = String::from_utf8_lossy(&text);
        match text.trim().strip_prefix(FORMAT_PREFIX).and_then(|number| number.parse().ok()) {
            Some(1u32) => Ok(Some(Format::One)),
            Some(2) => Ok(Some(Format::Two)),
            Some(3) => Ok(Some(Format::Three)),
            Some(newer @ 4..) => bail!(
                "{} has format {newer}, and this build reads formats 1 to 3; use a newer build",
                self.name
            ),
            _ => Err(damaged(&self.name, "its FORMAT file is unreadable")),
        }
    }

    fn lock(&self) -> Result<File> {
        disk::create_folder(&self.path).at(|| self.cannot_open())?;
        // One that has other things in it may be shared, so there only the store is closed.
        if fs::read_dir(&self.path).at(|| self.cannot_open())?.next().is_none() {
            disk::make_private(&self.path).at(|| self.cannot_open())?;
        }
        let lock = File::options().append(true).create(true).open(self.path.join(LOCK_FILE));
        let lock = lock.at(|| self.cannot_open())?;
        let started = Instant::now();
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(lock),
                Err(TryLockError::WouldBlock) if started.elapsed() < LOCK_PATIENCE => {
                    std::thread::sleep(LOCK_PATIENCE / 10)
                }
                Err(TryLockError::WouldBlock) => {
                    bail!("another process is using {}; stop it, or use another folder", self.name)
                }
                Err(TryLockError::Error(error)) => bail!("cannot lock {}: {error}", self.name),
            }
        }
    }

    fn store_path(&self) -> PathBuf {
        let new = self.path.join(NEW_STORE);
        if new.exists() && !self.path.join(STORE).exists() { new } else { self.path.join(STORE) }
    }

    fn inspect(&self) -> Result<Store> {
        remove_folder(&self.path.join(VIEW)).at(|| self.cannot_write())?;
        let mut view = tempfile::Builder::new();
        let view =
            view.prefix(VIEW).rand_bytes(0).permissions(disk::owner_only()).tempdir_in(&self.path);
        let view = view.at(|| self.cannot_write())?;
        Store::on(Tree::inspect(&self.store_path(), &self.name, view)?, None)
    }

    /// Makes a whole store, and only then makes FORMAT say so.
    fn create<T>(&self, fill: impl FnOnce(&Store) -> Result<T>) -> Result<T> {
        let new = self.path.join(NEW_STORE);
        // An older folder may have been restored over a newer one.
        for stale in [&new, &self.path.join(STORE)] {
            remove_folder(stale).at(|| self.cannot_write())?;
        }
        let tree = Tree::open(&new, &self.name)?;
        disk::make_private(&new).at(|| self.cannot_write())?;
        let filled = fill(&Store::on(tree, None)?)?;
        self.write_format().at(|| self.cannot_write())?;
        Ok(filled)
    }

    fn write_format(&self) -> io::Result<()> {
        let new = self.path.join("FORMAT.new");
        let mut file = File::create(&new)?;
        writeln!(file, "{FORMAT_PREFIX}3")?;
        file.sync_all()?;
        disk::sync_folder(&self.path)?;
        fs::rename(new, self.path.join(FORMAT_FILE))
    }

    /// Also after a kill, which may have left the last steps undone or unsynced.
    fn finish_creating(&self) -> io::Result<()> {
        let store = self.path.join(STORE);
        if !store.exists() {
            disk::sync_folder(&self.path)?;
            fs::rename(self.path.join(NEW_STORE), &store)?;
        }
        disk::sync_folder(&self.path)?;
        disk::sync_folder(&store)?;
        match fs::remove_file(self.path.join(format1::FILE)) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }
}

pub(super) fn remove_folder(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => Ok(()),
    }
}
