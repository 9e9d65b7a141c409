//! Folders that outlast a power cut, and that others cannot read.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Makes the names in a folder durable.
pub fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Makes a folder and those above it. All are synced, as a killed run may have made some.
pub fn create_folder(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    fs::create_dir_all(&path)?;
    for above in path.ancestors().skip(1) {
        match sync_folder(above) {
            // We cannot have made a name in a folder that is closed to us or takes no writes.
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::PermissionDenied
                        | ErrorKind::ReadOnlyFilesystem
                        | ErrorKind::InvalidInput
                ) =>
            {
                break;
            }
            synced => synced?,
        }
    }
    Ok(())
}

/// Those of a folder that only its owner may open.
pub fn owner_only() -> Permissions {
    Permissions::from_mode(0o700)
}

/// Closes a folder to all but its owner. One that is another user's, or whose file system has no
/// permissions, stays as it is.
pub fn make_private(path: &Path) -> io::Result<()> {
    match fs::set_permissions(path, owner_only()) {
        Err(error)
            if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::Unsupported) =>
        {
            Ok(())
        }
        set => set,
    }
}
