//! Which files some paths name.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use flow_core::error::Place;
use flow_core::{Result, bail};

/// The visible files of a folder and of those in it.
pub fn walk(folder: &Path, deep: bool, files: &mut Vec<PathBuf>) -> io::Result<()> {
    let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with(['.', '_']) || name.ends_with('~') || name.ends_with(".tmp") {
            continue;
        }
        if deep && entry.file_type()?.is_dir() {
            walk(&entry.path(), deep, files)?;
        } else if entry.path().is_file() {
            files.push(entry.path());
        }
    }
    Ok(())
}

/// The files that the inputs name now, in order. A followed one may be missing for a while.
pub fn list(inputs: &[PathBuf], follow: bool) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for input in inputs.iter().filter(|input| input.as_os_str() != "-") {
        let path = std::path::absolute(input)?;
        match fs::metadata(&path) {
            Ok(metadata) if metadata.is_dir() => {
                walk(&path, true, &mut files).at(|| input.display())?
            }
            Ok(metadata) => files.extend(metadata.is_file().then_some(path)),
            Err(error) if follow && error.kind() == ErrorKind::NotFound => {}
            Err(error) => bail!("cannot read {}: {error}", input.display()),
        }
    }
    let mut seen = BTreeSet::new();
    files.retain(|file| seen.insert(file.clone()));
    Ok(files)
}

/// Each file's real path, length and time.
pub type Fingerprint = Vec<(PathBuf, u64, Option<SystemTime>)>;

/// Tells whether a file or a folder has changed. An empty or missing one is being replaced, and has none.
pub fn fingerprint(path: &Path) -> Option<Fingerprint> {
    let look = |file: &PathBuf| {
        let metadata = file.metadata().ok()?;
        Some((file.canonicalize().ok()?, metadata.len(), metadata.modified().ok()))
    };
    let files = Vec::from_iter(list(&[path.to_owned()], true).ok()?.iter().filter_map(look));
    files.iter().any(|(_, length, _)| *length > 0).then_some(files)
}
