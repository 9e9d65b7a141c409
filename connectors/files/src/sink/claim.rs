//! An extended attribute that keeps a run with no data folder from overwriting a folder's output.

use std::path::Path;

use flow_core::{Result, bail};
use rustix::fs::{XattrFlags, getxattr, setxattr};

const NAME: &str = "user.flow.durable";

/// Where the file system has no such attributes, the file goes without.
pub fn claim(path: &Path) {
    if let Err(error) = setxattr(path, NAME, b"", XattrFlags::empty()) {
        tracing::debug!("cannot set {NAME} on {}: {error}", path.display());
    }
}

pub fn check_unclaimed(path: &Path) -> Result {
    let has_rows = path.metadata().is_ok_and(|metadata| metadata.len() > 0);
    if has_rows && getxattr(path, NAME, &mut [0u8; 0]).is_ok() {
        bail!(
            "{} is the output of a run with a data folder, and this run has none; give it that folder, or remove the file",
            path.display()
        );
    }
    Ok(())
}
