//! Files as partitions. Each is known by its content, so it is followed through renames.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use flow_core::error::Place;
use flow_core::{Result, bail};
use same_file::Handle;

use super::reader::Reader;
use super::{Position, input};
use crate::connectors::formats::Format;
use crate::connectors::{Progress, Source, SourceBatch};

/// How long a writer may go on with a file that was rotated away, or a copier with its copy.
const GRACE: Duration = Duration::from_secs(2);

/// The files, folders and pipes that `--input` names for one source.
pub struct FileSource {
    inputs: Vec<PathBuf>,
    follow: bool,
    /// A sample is not mixed into a folder that has read anything else.
    is_sample: bool,
    files: BTreeMap<String, Tracked>,
    pipes: BTreeMap<String, (Arc<str>, Reader)>,
}

struct Tracked {
    path: PathBuf,
    format: Format,
    position: Position,
    open: Option<(Handle, Reader)>,
    status: Status,
    length: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    /// To be looked for.
    Unknown,
    Listed,
    /// No longer among the inputs; read to its end, which is when it has been quiet since then.
    RotatedAway(Instant),
    Gone,
}

fn head_of(path: &Path) -> Vec<u8> {
    let mut head = Vec::new();
    // A file that cannot be read matches nothing here, and is reported when its turn comes.
    let _ = File::open(path)
        .and_then(|file| input::file(file).take(Position::HEAD as u64).read_to_end(&mut head));
    head
}

/// The visible files of a folder and of those in it.
fn walk(folder: &Path, deep: bool, files: &mut Vec<PathBuf>) -> io::Result<()> {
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

impl Tracked {
    /// Opens `path` at the position, if it holds what was read.
    fn open_at(&mut self, path: &Path) -> io::Result<bool> {
        let file = File::open(path)?;
        let handle = Handle::from_file(file.try_clone()?)?;
        let Some(reader) = Reader::resume(input::file(file), self.format, self.position)? else {
            return Ok(false);
        };
        (self.path, self.open) = (path.to_owned(), Some((handle, reader)));
        Ok(true)
    }

    fn is_in_place(&self) -> bool {
        match &self.open {
            Some((handle, _)) => {
                Handle::from_path(&self.path).is_ok_and(|current| current == *handle)
            }
            None => self.position.offset == 0 && self.path.exists(),
        }
    }
}

impl FileSource {
    pub fn new(inputs: Vec<PathBuf>, follow: bool, is_sample: bool) -> Self {
        Self { inputs, follow, is_sample, files: BTreeMap::new(), pipes: BTreeMap::new() }
    }

    /// The files that the inputs name now, in order. A followed one may be missing for a while.
    pub fn list(&self) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for input in self.inputs.iter().filter(|input| input.as_os_str() != "-") {
            let path = std::path::absolute(input)?;
            match fs::metadata(&path) {
                Ok(metadata) if metadata.is_dir() => {
                    walk(&path, true, &mut files).at(|| input.display())?
                }
                Ok(metadata) => files.extend(metadata.is_file().then_some(path)),
                Err(error) if self.follow && error.kind() == ErrorKind::NotFound => {}
                Err(error) => bail!("cannot read {}: {error}", input.display()),
            }
        }
        let mut seen = BTreeSet::new();
        files.retain(|file| seen.insert(file.clone()));
        Ok(files)
    }

    /// Finds each known file again by its content: under its own name, or else under another.
    fn find_known(&mut self, listed: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
        let (mut claimed, mut lost, mut heads) = (BTreeSet::new(), Vec::new(), HashMap::new());
        let is_listed = BTreeSet::from_iter(listed);
        let mut holds = |file: &mut Tracked, path: &Path| -> Result<bool> {
            let head = heads.entry(path.to_owned()).or_insert_with(|| head_of(path));
            Ok(file.position.offset > 0
                && file.position.fits_head(head)
                && file.open_at(path).at(|| path.display())?)
        };
        for file in self.files.values_mut().filter(|file| file.status != Status::Gone) {
            let path = file.path.clone();
            let may_be_there = is_listed.contains(&path) && !claimed.contains(&path);
            if file.status != Status::Unknown && file.is_in_place()
                || may_be_there && holds(file, &path)?
            {
                file.status =
                    if file.status == Status::Unknown { Status::Listed } else { file.status };
                claimed.insert(path);
            } else {
                lost.push(file);
            }
        }
        let mut unexplained = Vec::new();
        for file in lost {
            let (old, mut candidates) = (file.path.clone(), listed.to_vec());
            if let Some(folder) =
                old.parent().filter(|_| file.status != Status::Unknown || is_listed.contains(&old))
            {
                // Rotation keeps a file beside its old name; the folder may also be gone.
                let _ = walk(folder, false, &mut candidates);
            }
            let mut found = false;
            for candidate in candidates.iter().filter(|candidate| !claimed.contains(*candidate)) {
                found = found || holds(file, candidate)?;
            }
            if found {
                file.status = if is_listed.contains(&file.path) {
                    Status::Listed
                } else {
                    Status::RotatedAway(Instant::now())
                };
                claimed.insert(file.path.clone());
            } else if is_listed.contains(&old)
                && file.position.offset > 0
                && !matches!(file.status, Status::RotatedAway(_))
            {
                unexplained.push((old, file));
            } else if !matches!(file.status, Status::RotatedAway(_)) {
                // A deleted file can still be read through its handle.
                file.status = if file.open.is_some() {
                    Status::RotatedAway(Instant::now())
                } else {
                    Status::Gone
                };
            }
        }
        for (path, file) in unexplained {
            if !claimed.contains(&path) {
                bail!(
                    "{} no longer begins with the {} lines that were read from it; restore them, give new data a new file name, or start again with an empty data folder",
                    path.display(),
                    file.position.line_after(&[])
                );
            }
            file.status = Status::Gone;
        }
        Ok(claimed)
    }

    /// Whether a new file may be the copy that precedes truncating a known one.
    fn may_be_a_copy(&self, path: &Path) -> bool {
        let is_fresh = fs::metadata(path)
            .and_then(|metadata| metadata.modified())
            .is_ok_and(|time| time.elapsed().is_ok_and(|age| age < GRACE));
        let head = head_of(path);
        is_fresh
            && self.files.values().any(|file| {
                file.status == Status::Listed
                    && file.position.offset > 0
                    && head_of(&file.path).starts_with(&head)
            })
    }
}

impl Source for FileSource {
    fn open(&mut self, positions: &BTreeMap<String, Vec<u8>>) -> Result {
        for path in self.inputs.clone() {
            let (name, input) = if path.as_os_str() == "-" {
                ("standard input".to_owned(), input::pipe(|| Ok(Box::new(io::stdin()))))
            } else if fs::metadata(&path)
                .is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
            {
                let opened = path.clone();
                (path.display().to_string(), input::pipe(move || Ok(Box::new(File::open(opened)?))))
            } else {
                if !path.exists() && self.follow {
                    tracing::warn!("{} does not exist yet; waiting for it", path.display());
                }
                continue;
            };
            self.pipes
                .insert(format!("<{name}>"), (name.into(), Reader::new(input, Format::of(&path))));
        }
        for (id, position) in positions.iter().filter(|(id, _)| !id.starts_with('<')) {
            let Some(position) = Position::from_bytes(position) else { continue };
            let path = PathBuf::from(id.rsplit_once('#').map_or(id.as_str(), |(path, _)| path));
            self.files.insert(
                id.clone(),
                Tracked {
                    format: Format::of(&path),
                    path,
                    position,
                    open: None,
                    status: Status::Unknown,
                    length: 0,
                },
            );
        }
        if self.is_sample
            && positions.keys().any(|id| {
                !self.inputs.iter().any(|sample| id.starts_with(&*sample.to_string_lossy()))
            })
        {
            bail!("the data folder has read other input, so the sample is not used; pass --input");
        }
        Ok(())
    }

    fn partitions(&mut self) -> Result<Vec<String>> {
        let listed = self.list()?;
        let claimed = self.find_known(&listed)?;
        for path in listed.iter().filter(|path| !claimed.contains(*path)) {
            // A byte order mark cannot be told from a single byte.
            if self.follow
                && (fs::metadata(path).is_ok_and(|metadata| metadata.len() < 2)
                    || self.may_be_a_copy(path))
            {
                continue;
            }
            let id = (1..)
                .map(|n| format!("{}#{n}", path.display()))
                .find(|id| !self.files.contains_key(id))
                .unwrap_or_default();
            let file = Tracked {
                path: path.clone(),
                format: Format::of(path),
                position: Position::default(),
                open: None,
                status: Status::Listed,
                length: 0,
            };
            self.files.insert(id, file);
        }
        let order = HashMap::<_, _>::from_iter(listed.iter().zip(1..));
        let mut live =
            Vec::from_iter(self.files.iter_mut().filter(|(_, file)| file.status != Status::Gone));
        live.sort_by_key(|(_, file)| order.get(&file.path));
        for (_, file) in &mut live {
            file.length = fs::metadata(&file.path).map_or(0, |metadata| metadata.len());
            // A folder of finished files would otherwise use up the process's file handles.
            if !self.follow && file.length == file.position.offset {
                file.open = None;
            }
        }
        Ok(live.into_iter().map(|(id, _)| id).chain(self.pipes.keys()).cloned().collect())
    }

    fn read(
        &mut self,
        partition: &str,
        _: Option<&[u8]>,
        records: &mut SourceBatch,
    ) -> Result<Progress> {
        if let Some((name, reader)) = self.pipes.get_mut(partition) {
            return reader.read(name, false, records);
        }
        let Some(file) = self.files.get_mut(partition).filter(|file| file.status != Status::Gone)
        else {
            return Ok(Progress::Finished);
        };
        let path = file.path.clone();
        let name = std::env::current_dir()
            .ok()
            .and_then(|here| path.strip_prefix(here).ok())
            .unwrap_or(&path)
            .display()
            .to_string();
        if file.open.is_none() && file.status == Status::Listed && file.position.offset == 0 {
            file.open_at(&path).at(|| format!("cannot read {name}"))?;
        }
        let Some((_, reader)) = &mut file.open else {
            return Ok(if self.follow { Progress::Waiting } else { Progress::Finished });
        };
        let may_grow = self.follow
            && !matches!(file.status, Status::RotatedAway(since) if since.elapsed() > GRACE);
        match reader.read(&name.into(), may_grow, records) {
            Err(error)
                if self.follow
                    && error
                        .downcast_ref::<io::Error>()
                        .is_some_and(|error| error.kind() == ErrorKind::InvalidData) =>
            {
                // The next look at the folder finds its copy, or refuses.
                records.spans.clear();
                file.open = None;
                Ok(Progress::Waiting)
            }
            Err(error) => Err(error),
            Ok(progress) => {
                if records.len() > 0 {
                    file.position = reader.position;
                    if let Status::RotatedAway(since) = &mut file.status {
                        *since = Instant::now();
                    }
                }
                if progress == Progress::Finished {
                    (file.open, file.status) = (None, Status::Gone);
                }
                Ok(progress)
            }
        }
    }

    fn backlog(&self) -> Option<u64> {
        let live = self.files.values().filter(|file| file.status != Status::Gone);
        // A position is before its row's line break.
        let unread = live
            .map(|file| file.length.saturating_sub(file.position.offset))
            .filter(|&bytes| bytes > 2);
        self.pipes.is_empty().then(|| unread.sum())
    }
}
