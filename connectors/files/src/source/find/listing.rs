//! The files that a source's inputs have at one moment.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fs::{File, Metadata};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use flow_core::Result;
use flow_formats::{BinaryFormat, Compression, FileFormat};

use super::inputs::{Input, Role};
use super::rotation;
use super::stat::Stat;

#[derive(Clone, PartialEq)]
pub struct Found {
    pub path: PathBuf,
    pub stat: Stat,
    pub role: Role,
    /// The index of the input that has it.
    pub input: usize,
    /// Where its log is written, if it is an earlier part of one.
    pub live: Option<PathBuf>,
    device: u64,
    pub binary: Option<BinaryFormat>,
}

/// Hive and Trino give their files no extension. One that cannot be read says so when its rows are.
pub fn binary_format_of(
    path: &Path,
    open: impl FnOnce() -> std::io::Result<File>,
) -> Option<BinaryFormat> {
    let mut start = [0; 5];
    BinaryFormat::of(path).or_else(|| {
        let has_no_format = FileFormat::named_by(path).is_none() && Compression::of(path).is_none();
        let is_read =
            has_no_format && open().and_then(|file| file.read_exact_at(&mut start, 0)).is_ok();
        BinaryFormat::of_start(&start).filter(|_| is_read)
    })
}

impl Found {
    pub fn new(path: PathBuf, metadata: &Metadata, role: Role, input: usize) -> Self {
        let live = rotation::live_path(&path).filter(|_| role == Role::Rotated);
        let binary = binary_format_of(&path, || File::open(&path));
        Self { path, stat: Stat::of(metadata), role, input, live, device: metadata.dev(), binary }
    }

    pub fn is_packed(&self) -> bool {
        Compression::of(&self.path).is_some()
    }

    pub fn is_binary(&self) -> bool {
        self.binary.is_some()
    }

    /// Whether it is of a kind that rows are appended to.
    pub fn grows(&self) -> bool {
        !self.is_archive() && !self.is_binary()
    }

    /// Whether rows that were read under another name may come to be in it.
    pub fn is_archive(&self) -> bool {
        self.live.is_some() || self.is_packed()
    }
}

/// In the order to read them in: by input and by name, with a log's parts before it, oldest first.
pub fn list(inputs: &[Input]) -> Result<Vec<Found>> {
    let mut files = Vec::new();
    for (input, own) in inputs.iter().enumerate() {
        own.list(&mut |path, metadata, role| files.push(Found::new(path, metadata, role, input)))?;
    }

    // Two inputs, or a link, may give one file twice. Some file systems number no inodes.
    let key = |file: &Found| {
        let identity = file.stat.identity;
        (file.device, identity, (identity.inode == 0).then(|| file.path.clone()))
    };
    let is_extra = |file: &Found| file.role == Role::Rotated;
    let wanted: HashSet<_> = files.iter().filter(|file| !is_extra(file)).map(key).collect();
    let mut seen = HashSet::with_capacity(files.len());
    files.retain(|file| !(is_extra(file) && wanted.contains(&key(file))) && seen.insert(key(file)));

    Ok(with_parts_first(files))
}

fn with_parts_first(mut files: Vec<Found>) -> Vec<Found> {
    let places: HashMap<&Path, usize> =
        files.iter().map(|file| file.path.as_path()).zip(0..).collect();
    let place_of_live = |file: &Found| {
        let lives = [rotation::live_path, rotation::likely_live_path];
        lives.iter().find_map(|live| places.get(live(&file.path)?.as_path()).copied())
    };
    let lives = Vec::from_iter(files.iter().map(place_of_live));
    for (index, live) in lives.iter().enumerate() {
        if let Some(live) = *live {
            files[index].live = Some(files[live].path.clone());
        }
    }

    let mut placed = Vec::from_iter(files.into_iter().zip(lives).enumerate());
    placed.sort_by_key(|(place, (file, live))| match live {
        // Files that are named one by one are read in that order.
        Some(live) if file.role != Role::Named => {
            (*live, file.stat.modified, Reverse(rotation::count(&file.path)))
        }
        None if file.role == Role::Rotated => {
            (0, file.stat.modified, Reverse(rotation::count(&file.path)))
        }
        _ => (*place, u64::MAX, Reverse(0)),
    });
    placed.into_iter().map(|(_, (file, _))| file).collect()
}

/// Each file, as it is.
pub type Fingerprint = Vec<(PathBuf, Stat)>;

/// Tells whether what a path names has changed. An empty or missing file is being replaced, and has none.
pub fn fingerprint(path: &Path) -> Option<Fingerprint> {
    let files = list(&[Input::new(path).ok()?]).ok()?.into_iter();
    let files = files.filter(|file| file.role != Role::Rotated);
    let files = Vec::from_iter(files.map(|file| (file.path, file.stat)));
    files.iter().any(|(_, stat)| stat.length > 0).then_some(files)
}
