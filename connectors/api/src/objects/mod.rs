//! Object storage: whole values under keys, in a bucket or in a local folder.

mod folder;
mod waiting;

use std::fmt::Display;
use std::fs::File;

use flow_core::{Result, bail};
pub use folder::FolderObjects;
pub use waiting::Waiting;

/// An object, as a listing has it.
#[derive(Clone, PartialEq)]
pub struct Listed {
    pub key: String,
    pub size: u64,
    /// It differs once the object has been replaced.
    pub version: String,
    /// In Unix seconds.
    pub modified: u64,
}

/// It displays as its URL. An error that is not permanent is an outage, and any call may be repeated.
pub trait Objects: Display + Send + Sync {
    /// The objects below a folder whose keys follow `after`, in the order of their keys.
    fn list(&self, folder: &str, after: &str) -> Result<Vec<Listed>>;

    fn find(&self, key: &str) -> Result<Option<Listed>>;

    fn get(&self, key: &str) -> Result<Option<Vec<u8>>>;

    /// Into a file with no name; `None` if that version is gone.
    fn download(&self, object: &Listed) -> Result<Option<File>>;

    fn put(&self, key: &str, bytes: &[u8]) -> Result;

    /// Puts it unless the key has an object, and says whether it did.
    fn put_if_absent(&self, key: &str, bytes: &[u8]) -> Result<bool>;

    fn copy(&self, from: &str, to: &str) -> Result;

    /// One that is not there is no error.
    fn delete(&self, keys: &[String]) -> Result;

    /// Whether these bytes are the first that the key has had. An earlier attempt that seemed to fail
    /// may have put them, so they must be ones that no other writer would.
    fn create(&self, key: &str, bytes: &[u8]) -> Result<bool> {
        if self.put_if_absent(key, bytes)? {
            return Ok(true);
        }
        Ok(self.get(key)?.ok_or_else(|| format!("`{key}` is being written or removed"))? == bytes)
    }

    /// Refuses a server that would let two writers both believe that they were first.
    fn check_conditional_puts(&self) -> Result {
        let key = format!("_flow/probe-{:016x}", fastrand::u64(..));
        self.put(&key, b"first")?;
        let is_overwritten = self.put_if_absent(&key, b"second")?;
        self.delete(&[key])?;
        if is_overwritten {
            bail!(
                "the server ignores `If-None-Match`, so two writers could overwrite each other; use one that has conditional puts"
            );
        }
        Ok(())
    }
}
