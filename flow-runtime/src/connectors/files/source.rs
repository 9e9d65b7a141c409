//! Files as partitions. Each is known by its content, so it is followed through renames.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use flow_core::error::Place;
use flow_core::schema::Schema;
use flow_core::{Result, bail};
use same_file::Handle;

use super::input;
use super::listing::{list, walk};
use super::position::{Position, Stamp};
use super::reader::Reader;
use crate::connectors::context::ConnectorContext;
use crate::connectors::formats::Format;
use crate::connectors::source::{Progress, Source};
use crate::connectors::source_batch::SourceBatch;

/// How long a writer may go on with a file that was rotated away, or a copier with its copy.
const GRACE: Duration = Duration::from_secs(2);

/// The files, folders and pipes that `--input` names for one source.
pub struct FileSource {
    inputs: Vec<PathBuf>,
    follow: bool,
    schema: Schema,
    /// A sample is not mixed into a folder that has read anything else.
    is_sample: bool,
    files: BTreeMap<String, Tracked>,
    pipes: BTreeMap<String, (Arc<str>, Reader)>,
}

struct Tracked {
    path: PathBuf,
    format: Format,
    position: Position,
    /// Its seal is newer than the one that the engine has.
    is_resealed: bool,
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

impl Tracked {
    /// Opens `path` at the position, if it holds what was read.
    fn open_at(&mut self, path: &Path) -> io::Result<bool> {
        let file = File::open(path)?;
        let handle = Handle::from_file(file.try_clone()?)?;
        let stamp = Stamp::of(&file)?;
        let Some(reader) = Reader::resume(file, self.format, self.position)? else {
            return Ok(false);
        };
        // A file that had to be read from its start need not be again.
        let position = reader.cursor.sealed(Some(stamp));
        self.is_resealed |= position.offset > 0 && position != self.position;
        self.position = position;
        self.path = path.to_owned();
        self.open = Some((handle, reader));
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
    pub fn new(inputs: Vec<PathBuf>, is_sample: bool) -> Self {
        Self {
            inputs,
            follow: false,
            schema: Schema::default(),
            is_sample,
            files: BTreeMap::new(),
            pipes: BTreeMap::new(),
        }
    }

    /// Finds each known file again by its content: under its own name, or else under another.
    fn find_known(&mut self, listed: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
        let mut claimed = BTreeSet::new();
        let mut lost = Vec::new();
        let mut heads = HashMap::new();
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
            let old = file.path.clone();
            let mut candidates = listed.to_vec();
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
    fn attach(&mut self, context: &ConnectorContext) -> Result {
        self.follow = context.is_following();
        self.schema = Schema::from_yson(&context.schema())?;
        Ok(())
    }

    fn replays(&self, partition: &str) -> bool {
        !self.pipes.contains_key(partition)
    }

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
            let Some((position, [])) = Position::from_bytes(position) else { continue };
            let path = PathBuf::from(id.rsplit_once('#').map_or(id.as_str(), |(path, _)| path));
            self.files.insert(
                id.clone(),
                Tracked {
                    format: Format::of(&path),
                    path,
                    position,
                    is_resealed: false,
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
        let listed = list(&self.inputs, self.follow)?;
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
                is_resealed: false,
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
            let (block, progress) = reader.read(name, &self.schema, records.room(), false)?;
            if let Some(block) = block {
                records.push_block(block)?;
            }
            return Ok(progress);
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
        if std::mem::take(&mut file.is_resealed) {
            records.advance(file.position.to_bytes());
        }
        let Some((handle, reader)) = &mut file.open else {
            return Ok(if self.follow { Progress::Waiting } else { Progress::Finished });
        };
        let may_grow = self.follow
            && !matches!(file.status, Status::RotatedAway(since) if since.elapsed() > GRACE);
        match reader.read(&name.into(), &self.schema, records.room(), may_grow) {
            Err(error)
                if self.follow
                    && error
                        .downcast_ref::<io::Error>()
                        .is_some_and(|error| error.kind() == ErrorKind::InvalidData) =>
            {
                // The next look at the folder finds its copy, or refuses.
                file.open = None;
                Ok(Progress::Waiting)
            }
            Err(error) => Err(error),
            Ok((block, progress)) => {
                if let Some(mut block) = block {
                    block.stamp = Some(Stamp::of(handle.as_file())?);
                    file.position = block.end.sealed(block.stamp);
                    records.push_block(block)?;
                    if let Status::RotatedAway(since) = &mut file.status {
                        *since = Instant::now();
                    }
                }
                if progress == Progress::Finished {
                    file.open = None;
                    file.status = Status::Gone;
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
