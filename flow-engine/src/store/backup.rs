//! A copy of a data folder's last commit, which is a data folder itself.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use flow_core::error::Place;
use flow_core::{Result, bail};
use flow_host::disk;

use super::copy::copy;
use super::folder::{APP, Folder, LATE_FILE, remove_folder};

/// It is safe beside a run. `target` appears only once it is whole. Returns how many entries it has.
pub fn backup(folder: &Path, target: &Path) -> Result<u64> {
    let shown = target.display();
    let whole = std::path::absolute(target)?;
    let (Some(above), Some(name)) = (whole.parent(), whole.file_name()) else {
        bail!("{shown} cannot be a backup; name a new folder");
    };
    let is_free = |entries: io::Result<fs::ReadDir>| match entries {
        Ok(mut entries) => entries.next().is_none(),
        Err(error) => error.kind() == ErrorKind::NotFound,
    };
    if !is_free(fs::read_dir(target)) {
        bail!("{shown} exists, and a backup replaces nothing; name a new folder");
    }
    if whole.ancestors().any(|above| same_file::is_same_file(above, folder).unwrap_or(false)) {
        bail!("{shown} is inside the data folder; name a folder outside it");
    }

    // What a killed backup has left there is written over.
    let partial = above.join(
        [".".into(), name.to_owned(), ".partial-backup".into()].into_iter().collect::<OsString>(),
    );
    let (entries, _lock) =
        Folder::at(folder).read(|stored| Folder::at(&partial).fill(|new| copy(stored, new)))?;
    let finish = || {
        remove_folder(&partial.join(APP))?;
        for own in [APP, LATE_FILE] {
            copy_files(&folder.join(own), &partial.join(own))?;
        }
        disk::sync_folder(&partial)?;
        fs::rename(&partial, &whole)?;
        disk::sync_folder(above)
    };
    finish().at(|| format!("cannot write the backup {shown}"))?;
    Ok(entries)
}

/// The application may remove its files meanwhile.
fn copy_files(from: &Path, to: &Path) -> io::Result<()> {
    let copied = fs::symlink_metadata(from).and_then(|metadata| {
        if metadata.is_symlink() {
            return std::os::unix::fs::symlink(fs::read_link(from)?, to);
        }
        if metadata.is_file() {
            fs::copy(from, to)?;
        } else if metadata.is_dir() {
            fs::create_dir(to)?;
            for entry in fs::read_dir(from)? {
                let name = entry?.file_name();
                copy_files(&from.join(&name), &to.join(name))?;
            }
        } else {
            return Ok(());
        }
        File::open(to)?.sync_all()
    });
    match copied {
        Err(error) if error.kind() == ErrorKind::NotFound && !from.exists() => Ok(()),
        copied => copied,
    }
}
