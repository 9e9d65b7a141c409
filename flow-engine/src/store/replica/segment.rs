//! The entries of some commits, as objects. It is a stored format.

use flow_connector_api::objects::{Listed, Objects};
use flow_core::{Error, ErrorKind, Result, bail, varint, yson};
use lsm_tree::Slice;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use crate::store::space::KeySpace;
use crate::store::tree::Entry;

pub const LOG: &str = "log";
pub const CHUNKS: &str = "chunks";
/// It follows the key of the directory, and no table has it.
pub const POSITION_KEY: &[u8] = &[0, 0, 1];
const FORMAT: u32 = 1;
const CHUNK_BYTES: usize = 8 << 20;
/// How many chunks travel at once.
const CHUNKS_AT_ONCE: usize = 4;

/// Where a store stands among the commits of its replica. Each commit has it as an entry.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Position {
    /// Random, and the same for all commits that follow from one first one.
    pub lineage: u64,
    pub number: u64,
    /// Random, which tells it from a commit of that number by a copy that had been taken over from.
    pub id: u64,
    /// The store has had a commit since, which the replica has not.
    pub is_ahead: bool,
    /// About how much a restore reads beside the last base.
    pub log_bytes: u64,
}

/// The commits of a segment, which its key says. A base begins at 0.
#[derive(Clone, Copy, PartialEq)]
pub struct Span {
    pub first: u64,
    pub last: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Segment {
    format: u32,
    pub lineage: u64,
    /// Those of its commits, after that of the one before them. A whole store has only its last.
    pub ids: Vec<u64>,
    /// Present if it has all entries: the commit by which any that were newer have been made.
    pub whole_at: Option<u64>,
    /// What its chunks' keys begin with, and how many there are.
    pub prefix: String,
    pub chunks: usize,
    /// The entries after those.
    #[serde(with = "serde_bytes")]
    tail: Vec<u8>,
}

pub fn damaged(why: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::Permanent,
        format!(
            "it is damaged: {why}; use a backup, or a data folder that is whole with a new replica"
        ),
    )
}

impl Position {
    pub fn next(self) -> Self {
        let lineage = if self.number == 0 { fastrand::u64(..) } else { self.lineage };
        Self { lineage, number: self.number + 1, id: fastrand::u64(..), is_ahead: false, ..self }
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        Ok(yson::from_slice(bytes)?)
    }

    pub fn entry(self) -> Entry {
        // Numbers cannot fail to serialize.
        (POSITION_KEY.into(), Some(yson::to_binary(&self).unwrap_or_default().into()))
    }
}

impl Span {
    pub fn of(number: u64) -> Self {
        Self { first: number, last: number }
    }

    pub fn key(self) -> String {
        format!("{LOG}/{:020}-{:020}", self.last, self.first)
    }

    /// Those that end at `last` or later, in the order of their ends.
    pub fn list(objects: &dyn Objects, last: u64) -> Result<Vec<Self>> {
        let span = |object: &Listed| {
            let (last, first) = object.key.strip_prefix(LOG)?.strip_prefix('/')?.split_once('-')?;
            Some(Self { first: first.parse().ok()?, last: last.parse().ok()? })
        };
        Ok(objects.list(LOG, &format!("{LOG}/{last:020}"))?.iter().filter_map(span).collect())
    }

    /// The fewest of `all` that lead on from a commit, as far as any do.
    pub fn chain(all: &[Self], mut number: u64) -> Vec<Self> {
        let mut by_first = Vec::from_iter(all.iter().copied().filter(|span| span.first > 0));
        by_first.sort_by_key(|span| span.first);
        let mut rest = by_first.into_iter().peekable();
        let mut chain = Vec::new();
        while let Some(next) = std::iter::from_fn(|| rest.next_if(|span| span.first <= number + 1))
            .max_by_key(|span| span.last)
        {
            if next.last > number {
                number = next.last;
                chain.push(next);
            }
        }
        chain
    }
}

/// The checksum also covers the key, so that no object passes for another.
fn sealed(key: &str, mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(xxh3_128_with_seed(&bytes, xxh3_64(key.as_bytes())).to_le_bytes());
    bytes
}

/// `None` if it is gone.
fn fetch(objects: &dyn Objects, key: &str) -> Result<Option<Vec<u8>>> {
    let Some(mut bytes) = objects.get(key)? else { return Ok(None) };
    let checksum = bytes.split_off(bytes.len().saturating_sub(16));
    match checksum == xxh3_128_with_seed(&bytes, xxh3_64(key.as_bytes())).to_le_bytes() {
        true => Ok(Some(bytes)),
        false => Err(damaged(format!("`{key}` does not match its checksum"))),
    }
}

pub fn in_parallel<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    call: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(items.into_iter().map(|item| scope.spawn(|| call(item))));
        threads
            .into_iter()
            .map(|thread| thread.join().map_err(|_| "a transfer has panicked")?)
            .collect()
    })
}

/// An object that a listing had, and that was removed before it was fetched.
#[derive(Debug)]
pub struct Gone(pub String);

impl std::fmt::Display for Gone {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "`{}` is missing", self.0)
    }
}

impl std::error::Error for Gone {}

fn decode(bytes: Vec<u8>) -> impl Iterator<Item = Result<Entry>> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let mut rest = bytes.get(offset..).filter(|rest| !rest.is_empty())?;
        let mut part = || match varint::read(&mut rest)?.checked_sub(1) {
            Some(length) => {
                rest.split_off(..usize::try_from(length).ok()?).map(|part| Some(Slice::from(part)))
            }
            None => Some(None),
        };
        let entry = part().flatten().zip(part());
        offset = bytes.len() - rest.len();
        Some(entry.ok_or_else(|| damaged("an entry is cut short")))
    })
}

impl Segment {
    pub fn read(objects: &dyn Objects, span: Span) -> Result<Self> {
        let bytes = fetch(objects, &span.key())?.ok_or_else(|| Gone(span.key()))?;
        let segment: Self = yson::from_slice(&bytes).map_err(damaged)?;
        if segment.format > FORMAT {
            bail!("a newer release has written it; use that");
        }
        Ok(segment)
    }

    /// In the order of their keys. `progress` is told the size of each part as it arrives.
    pub fn entries<'s>(
        self,
        objects: &'s dyn Objects,
        progress: &'s dyn Fn(usize),
    ) -> impl Iterator<Item = Result<Entry>> + 's {
        let Self { prefix, chunks, tail, .. } = self;
        let groups = (0..chunks).step_by(CHUNKS_AT_ONCE).map(move |first| {
            let keys =
                (first..chunks.min(first + CHUNKS_AT_ONCE)).map(|index| format!("{prefix}{index}"));
            in_parallel(keys, |key| Ok(fetch(objects, &key)?.ok_or(Gone(key))?))
        });
        groups.chain([Ok(vec![tail])]).flat_map(move |group| {
            let (parts, error) =
                group.map_or_else(|error| (Vec::new(), Some(Err(error))), |parts| (parts, None));
            parts
                .into_iter()
                .inspect(move |part| progress(part.len()))
                .flat_map(decode)
                .chain(error)
        })
    }
}

/// Takes entries in the order of their keys.
pub struct SegmentWriter<'o> {
    objects: &'o dyn Objects,
    span: Span,
    pub segment: Segment,
    /// Chunks that are yet to be put, with their keys.
    full: Vec<(String, Vec<u8>)>,
    pub bytes: u64,
}

impl<'o> SegmentWriter<'o> {
    pub fn new(objects: &'o dyn Objects, span: Span, lineage: u64, ids: Vec<u64>) -> Self {
        let prefix = format!("{CHUNKS}/{:020}-{:016x}-", span.last, fastrand::u64(..));
        Self {
            objects,
            span,
            segment: Segment { format: FORMAT, lineage, ids, prefix, ..Segment::default() },
            full: Vec::new(),
            bytes: 0,
        }
    }

    #[inline]
    pub fn push(&mut self, key: &[u8], value: Option<&[u8]>) -> Result {
        let Segment { tail, chunks, prefix, .. } = &mut self.segment;
        for part in [Some(key), value] {
            varint::write(tail, part.map_or(0, |part| part.len() as u64 + 1));
            tail.extend_from_slice(part.unwrap_or_default());
        }
        self.bytes += (key.len() + value.map_or(0, <[u8]>::len) + 2) as u64;
        if tail.len() >= CHUNK_BYTES {
            self.full.push((format!("{prefix}{chunks}"), std::mem::take(tail)));
            *chunks += 1;
        }
        if self.full.len() == CHUNKS_AT_ONCE { self.put_chunks() } else { Ok(()) }
    }

    /// Adds all entries of a store, each as of some moment of the call, and with `position` for its own.
    /// No scan is held open while a chunk travels, as that would keep merged files on the disk.
    pub fn push_all(
        &mut self,
        space: &KeySpace,
        position: Position,
        go_on: impl Fn() -> Result,
    ) -> Result {
        let mut position = Some(position.entry());
        let mut start = Some(vec![0]);
        while let Some(from) = start.take() {
            go_on()?;
            let mut part = Vec::new();
            let mut bytes = 0;
            space.scan(&from, &[0xFF, 0xFF], &mut |key, value| {
                part.extend(position.take_if(|_| key >= POSITION_KEY));
                part.extend((key != POSITION_KEY).then(|| (key.into(), Some(value.into()))));
                bytes += key.len() + value.len() + size_of::<Entry>();
                start = (bytes >= CHUNK_BYTES).then(|| [key, &[0]].concat());
                Ok(start.is_none())
            })?;
            part.extend(position.take_if(|_| start.is_none()));
            part.iter().try_for_each(|(key, value)| self.push(key, value.as_deref()))?;
        }
        Ok(())
    }

    fn put_chunks(&mut self) -> Result {
        let objects = self.objects;
        in_parallel(std::mem::take(&mut self.full), |(key, bytes)| {
            objects.put(&key, &sealed(&key, bytes))
        })
        .map(drop)
    }

    /// Returns whether its span was free.
    pub fn finish(mut self) -> Result<bool> {
        self.put_chunks()?;
        let key = self.span.key();
        self.objects.create(&key, &sealed(&key, yson::to_binary(&self.segment)?))
    }
}

/// Writes a commit that has all of a store which nothing changes meanwhile. Returns whether its number was free.
pub fn write_whole(objects: &dyn Objects, space: &KeySpace, position: Position) -> Result<bool> {
    let mut writer =
        SegmentWriter::new(objects, Span::of(position.number), position.lineage, vec![position.id]);
    writer.segment.whole_at = Some(position.number);
    writer.push_all(space, position, || Ok(()))?;
    writer.finish()
}
