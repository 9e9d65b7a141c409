//! Objects as the files of a folder, which may be on another machine.

use std::fmt;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use flow_core::Result;
use flow_core::error::Place;
use flow_host::disk;
use tempfile::NamedTempFile;

use super::{Listed, Objects};

const UNFINISHED: &str = ".flow-unfinished-";

pub struct FolderObjects {
    pub root: PathBuf,
    /// Whether only their owner may read them.
    pub is_private: bool,
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

fn listed(key: String, file: &Metadata) -> Listed {
    let version = format!("{}-{}-{}", file.ino(), file.mtime(), file.mtime_nsec());
    Listed { key, size: file.len(), version, modified: file.mtime().max(0).unsigned_abs() }
}

impl FolderObjects {
    fn at<T>(&self, key: &str, call: impl FnOnce(&Path) -> io::Result<T>) -> Result<T> {
        let path = self.root.join(key);
        call(&path).at(|| path.display())
    }

    /// `place` gives a whole file its name.
    fn write(
        &self,
        key: &str,
        bytes: &[u8],
        place: impl FnOnce(NamedTempFile, &Path) -> io::Result<()>,
    ) -> Result<bool> {
        self.at(key, |path| {
            let folder = path.parent().unwrap_or(&self.root);
            if !folder.is_dir() {
                disk::create_folder(folder)?;
            }
            let mode = fs::Permissions::from_mode(if self.is_private { 0o600 } else { 0o666 });
            let mut file = tempfile::Builder::new()
                .prefix(UNFINISHED)
                .permissions(mode)
                .tempfile_in(folder)?;
            file.write_all(bytes)?;
            file.as_file().sync_all()?;
            match place(file, path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
                placed => placed.and_then(|()| disk::sync_folder(folder)).map(|()| true),
            }
        })
    }

    fn walk(&self, folder: &str, after: &str, found: &mut Vec<Listed>) -> io::Result<()> {
        for entry in unless_missing(fs::read_dir(self.root.join(folder)))?.into_iter().flatten() {
            let entry = entry?;
            let key = Path::new(folder).join(entry.file_name()).to_string_lossy().into_owned();
            if entry.file_type()?.is_dir() {
                self.walk(&key, after, found)?;
            } else if *key > *after && !key.contains(UNFINISHED) {
                found.extend(unless_missing(entry.metadata())?.map(|file| listed(key, &file)));
            }
        }
        Ok(())
    }
}

impl Objects for FolderObjects {
    fn list(&self, folder: &str, after: &str) -> Result<Vec<Listed>> {
        let mut found = Vec::new();
        self.at(folder, |_| self.walk(folder, after, &mut found))?;
        found.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(found)
    }

    fn find(&self, key: &str) -> Result<Option<Listed>> {
        Ok(self
            .at(key, |path| unless_missing(path.metadata()))?
            .map(|file| listed(key.to_owned(), &file)))
    }

    fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        self.at(key, |path| unless_missing(fs::read(path)))
    }

    fn download(&self, object: &Listed) -> Result<Option<File>> {
        let file = self.at(&object.key, |path| unless_missing(File::open(path)))?;
        Ok(file.filter(|file| {
            file.metadata().is_ok_and(|now| listed(object.key.clone(), &now) == *object)
        }))
    }

    fn put(&self, key: &str, bytes: &[u8]) -> Result {
        self.write(key, bytes, |file, path| Ok(file.persist(path).map(drop)?)).map(drop)
    }

    fn put_if_absent(&self, key: &str, bytes: &[u8]) -> Result<bool> {
        self.write(key, bytes, |file, path| Ok(file.persist_noclobber(path).map(drop)?))
    }

    fn copy(&self, from: &str, to: &str) -> Result {
        self.put(to, &self.at(from, |path| fs::read(path))?)
    }

    fn delete(&self, keys: &[String]) -> Result {
        keys.iter().try_for_each(|key| {
            self.at(key, |path| unless_missing(fs::remove_file(path)).map(drop))
        })
    }
}

impl fmt::Display for FolderObjects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.root.display().fmt(f)
    }
}
