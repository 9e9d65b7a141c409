use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// What a file keeps through a rename. The device is left out, as its number may change at a boot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub inode: u64,
    /// A new file often gets the inode of one that was just deleted. 0 where it is not recorded.
    pub born: u64,
}

/// A file at one moment. Times are in Unix nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stat {
    pub identity: Identity,
    pub length: u64,
    pub modified: u64,
}

pub fn nanoseconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}

impl Stat {
    pub fn of(metadata: &Metadata) -> Self {
        let time = |time: io::Result<SystemTime>| time.map_or(0, nanoseconds);
        Self {
            identity: Identity { inode: metadata.ino(), born: time(metadata.created()) },
            length: metadata.len(),
            modified: time(metadata.modified()),
        }
    }

    pub fn was_written_within(self, time: Duration) -> bool {
        u128::from(nanoseconds(SystemTime::now()).abs_diff(self.modified)) < time.as_nanos()
    }
}
