//! Where a flow's progress outlives its process.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use flow_core::error::Place;
use flow_core::row::{Cell, farm_hash};
use flow_core::{Result, bail};
use flow_host::lock;

/// Keeps a record per flow. The executor calls it on a thread where it may block.
pub trait FlowStore: Send + Sync + 'static {
    /// A flow's record, if there is one.
    fn load(&self, id: &str) -> Result<Option<Vec<u8>>>;

    /// Replaces a flow's record, whole or not at all, and durably before it returns.
    fn save(&self, id: &str, record: &[u8]) -> Result;

    /// Forgets a flow. Finished flows are kept until then, so that running one again does nothing.
    fn remove(&self, id: &str) -> Result;

    /// The ids of all flows.
    fn ids(&self) -> Result<Vec<String>>;
}

/// A store that lasts as long as the process.
#[derive(Debug, Default)]
pub struct MemoryStore(Mutex<BTreeMap<String, Vec<u8>>>);

impl FlowStore for MemoryStore {
    fn load(&self, id: &str) -> Result<Option<Vec<u8>>> {
        Ok(lock(&self.0).get(id).cloned())
    }

    fn save(&self, id: &str, record: &[u8]) -> Result {
        lock(&self.0).insert(id.to_owned(), record.to_vec());
        Ok(())
    }

    fn remove(&self, id: &str) -> Result {
        lock(&self.0).remove(id);
        Ok(())
    }

    fn ids(&self) -> Result<Vec<String>> {
        Ok(lock(&self.0).keys().cloned().collect())
    }
}

/// A durable store: a folder with a file per flow.
///
/// A file is named by a hash of the id. It holds the id as a JSON string, a line break, and the record.
#[derive(Debug)]
pub struct FileStore(PathBuf);

impl FileStore {
    /// Opens the folder, making it if need be.
    pub fn open(folder: impl Into<PathBuf>) -> Result<Self> {
        let folder = folder.into();
        fs::create_dir_all(&folder).at(|| folder.display())?;
        Ok(Self(folder))
    }

    fn path(&self, id: &str) -> Result<PathBuf> {
        let reversed = Vec::from_iter(id.bytes().rev());
        let high = farm_hash(&[Cell::String(id.as_bytes())])?;
        let low = farm_hash(&[Cell::String(&reversed), Cell::Null])?;
        Ok(self.0.join(format!("{high:016x}{low:016x}.flow")))
    }

    fn replace(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
        file.write_all(bytes)?;
        file.as_file().sync_data()?;
        file.persist(path)?;
        File::open(&self.0)?.sync_all()
    }
}

/// A file's id and record.
fn read(path: &Path) -> Result<Option<(String, Vec<u8>)>> {
    let mut bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        bytes => bytes.at(|| path.display())?,
    };

    let record_start = bytes.iter().position(|&byte| byte == b'\n').map_or(0, |end| end + 1);
    let record = bytes.split_off(record_start);
    let id = serde_json::from_slice(&bytes).at(|| format!("{} is damaged", path.display()))?;
    Ok(Some((id, record)))
}

impl FlowStore for FileStore {
    fn load(&self, id: &str) -> Result<Option<Vec<u8>>> {
        let path = self.path(id)?;
        match read(&path)? {
            Some((other, _)) if other != id => {
                bail!("{} belongs to flow `{other}`; move it away", path.display())
            }
            found => Ok(found.map(|(_, record)| record)),
        }
    }

    fn save(&self, id: &str, record: &[u8]) -> Result {
        let path = self.path(id)?;
        let bytes = [&serde_json::to_vec(id)?[..], b"\n", record].concat();
        self.replace(&path, &bytes).at(|| format!("cannot write {}", path.display()))
    }

    fn remove(&self, id: &str) -> Result {
        match fs::remove_file(self.path(id)?) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn ids(&self) -> Result<Vec<String>> {
        let mut ids = Vec::new();
        for entry in fs::read_dir(&self.0).at(|| self.0.display())? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "flow") {
                ids.extend(read(&path)?.map(|(id, _)| id));
            }
        }
        ids.sort();
        Ok(ids)
    }
}
