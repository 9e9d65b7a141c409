//! What files hold, as checksums.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use flow_core::Result;
use flow_core::error::Place;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_64_with_seed};

use crate::source::find::{Found, Input, Role, Stat, list};

/// In the order in which they are read.
pub fn files_of(inputs: &[Input]) -> Result<Vec<Found>> {
    Ok(list(inputs)?.into_iter().filter(|found| found.role != Role::Rotated).collect())
}

/// The first bytes of a file.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Prefix {
    pub length: u64,
    checksum: u64,
    /// Whether rows that are added leave those in it as they are.
    pub ends_a_line: bool,
}

impl Prefix {
    /// Up to `most` bytes; and the same less a last line that has no end.
    pub fn of(file: &Found, most: u64) -> Result<[Self; 2]> {
        let read = || -> std::io::Result<_> {
            let mut text = BufReader::with_capacity(256 << 10, File::open(&file.path)?.take(most));
            let mut hasher = Xxh3::new();
            let mut length = 0;
            let mut lines = Self { ends_a_line: true, ..Self::default() };
            while let bytes @ [_, ..] = text.fill_buf()? {
                let (whole, rest) =
                    bytes.split_at(memchr::memrchr(b'\n', bytes).map_or(0, |at| at + 1));
                if !whole.is_empty() {
                    hasher.update(whole);
                    lines = Self {
                        length: length + whole.len() as u64,
                        checksum: hasher.digest(),
                        ends_a_line: true,
                    };
                }
                hasher.update(rest);
                let count = bytes.len();
                length += count as u64;
                text.consume(count);
            }
            let all = Self { length, checksum: hasher.digest(), ends_a_line: false };
            Ok([if lines.length == length { lines } else { all }, lines])
        };
        read().at(|| format!("cannot read {}", file.path.display()))
    }
}

/// The checksums of whole files, each as of when it had some length and time.
#[derive(Default)]
pub struct Checksums(HashMap<PathBuf, (Stat, u64)>);

impl Checksums {
    /// One that has been worked out for the files before it, with this file's path and bytes.
    pub fn chain(&mut self, before: u64, file: &Found) -> Result<u64> {
        let known = self.0.get(&file.path).filter(|(stat, _)| *stat == file.stat);
        let checksum = match known {
            Some(&(_, checksum)) => checksum,
            None => Prefix::of(file, u64::MAX)?[0].checksum,
        };
        self.0.insert(file.path.clone(), (file.stat, checksum));
        Ok(xxh3_64_with_seed(file.path.as_os_str().as_bytes(), before.rotate_left(1) ^ checksum))
    }

    pub fn keep_only(&mut self, files: &[Found]) {
        self.0 = files.iter().filter_map(|file| self.0.remove_entry(&file.path)).collect();
    }
}
