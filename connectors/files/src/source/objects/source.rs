//! Reading objects, each from its checkpoint, and noticing those that are replaced or removed.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use flow_connector_api::objects::{Listed, Waiting};
use flow_connector_api::{
    ConnectorContext, FileFacts, PartitionKind, Peeked, Progress, Rest, Source, SourceBatch,
    SourceConnector, Stored,
};
use flow_core::error::Place;
use flow_core::schema::Schema;
use flow_core::table::Table;
use flow_core::{Result, bail};
use flow_formats::{BinaryFormat, Compression, FileFormat};

use super::copies::Copies;
use super::input::{LISTING_PERIOD, ObjectInput};
use crate::source::checkpoint::FileCheckpoint;
use crate::source::find::binary_format_of;
use crate::source::read::{Columns, Content, LastRow, Request, Stop, Watched};

/// Listing takes at most one part in this many of the time.
const LISTING_SHARE: u32 = 20;

pub struct ObjectSource {
    input: ObjectInput,
    context: ConnectorContext,
    copies: Copies,
    /// By URL. One that has been read stays, so that it is known if it comes back.
    known: BTreeMap<String, Object>,
    /// Those that have an open reader.
    open: Vec<String>,
    forgotten: Vec<String>,
    next_listing: Instant,
}

#[derive(Default)]
struct Object {
    /// `None` while the input does not have it.
    listed: Option<Listed>,
    reader: Reader,
    /// One that runs ahead, by so many rows.
    peeker: Option<(Reader, u64)>,
    /// The engine reads on in a finished partition only once it has been left out.
    has_finished: bool,
}

#[derive(Default)]
struct Reader {
    checkpoint: FileCheckpoint,
    content: Option<Content>,
}

/// Why a read has given nothing.
enum Missed {
    Gone,
    /// It does not begin with what was read.
    Replaced,
}

impl Reader {
    fn at(checkpoint: FileCheckpoint) -> Self {
        Self { checkpoint, content: None }
    }
}

impl Object {
    fn unread(&self) -> Option<&Listed> {
        let notes = &self.reader.checkpoint.notes;
        self.listed
            .as_ref()
            .filter(|listed| !notes.is_read || notes.version.as_ref() != Some(&listed.version))
    }
}

impl SourceConnector for ObjectInput {
    type Source = ObjectSource;

    fn open(self, context: &ConnectorContext, stored: &Stored) -> Result<ObjectSource> {
        let bucket = self.url_of("");
        let own = stored
            .positions()
            .filter(|(url, _)| url.strip_prefix(&bucket).is_some_and(|key| self.keys.has_key(key)));
        let object = |(url, position): (&str, _)| {
            let checkpoint = FileCheckpoint::from_bytes(position, Path::new(url))
                .ok_or_else(|| format!("the position in {url} is damaged"))?;
            Ok((url.to_owned(), Object { reader: Reader::at(checkpoint), ..Object::default() }))
        };
        let mut source = ObjectSource {
            known: own.map(object).collect::<Result<_>>()?,
            copies: Copies::new(Waiting::open(Arc::clone(&self.objects), context)?),
            input: self,
            context: context.clone(),
            open: Vec::new(),
            forgotten: Vec::new(),
            next_listing: Instant::now(),
        };
        source.list()?;
        Ok(source)
    }
}

impl ObjectSource {
    fn list(&mut self) -> Result {
        let started = Instant::now();
        let found = self.input.list(&self.copies.objects).at(|| &self.input.objects)?;
        self.next_listing = Instant::now() + LISTING_PERIOD.max(started.elapsed() * LISTING_SHARE);
        let lacking =
            found.is_empty().then(|| self.input.url_of(&self.input.keys.given.to_string_lossy()));
        if let Some(url) = lacking.as_ref().filter(|_| {
            self.known.is_empty() && !self.context.is_following() && !self.context.is_catching_up()
        }) {
            bail!("no object matches {url}");
        }
        self.context.show_missing(lacking.filter(|_| self.known.is_empty()));
        self.known.values_mut().for_each(|object| object.listed = None);
        for listed in found {
            let url = self.input.url_of(&listed.key);
            let new = || Object {
                reader: Reader::at(FileCheckpoint::at(Path::new(&url))),
                ..Object::default()
            };
            self.known.entry(url.clone()).or_insert_with(new).listed = Some(listed);
        }
        self.check_removed()
    }

    fn check_removed(&mut self) -> Result {
        let is_table = Table::of_rows(self.context.columns()).is_some();
        let matters = |object: &Object| {
            object.reader.checkpoint.has_rows()
                && (is_table || !object.reader.checkpoint.notes.is_read)
        };
        for (url, object) in
            self.known.extract_if(.., |_, object| object.listed.is_none() && matters(object))
        {
            let problem = match is_table {
                true => {
                    format!("{url} was removed, and its rows would stay in the table; put it back")
                }
                false => format!(
                    "{url} was removed with only its first {} read; put it back",
                    object.reader.checkpoint.extent()
                ),
            };
            self.input.resync.allow(&problem, "go on without it")?;
            self.forgotten.push(url);
        }
        Ok(())
    }

    /// Adds the rows after a reader's checkpoint. `narrow` has the only columns that are needed.
    fn take_rows(
        &mut self,
        url: &str,
        reader: &mut Reader,
        narrow: &Arc<Schema>,
        rows: &mut SourceBatch,
    ) -> Result<Result<Stop, Missed>> {
        let Some(listed) = self.known.get(url).and_then(|object| object.listed.as_ref()) else {
            return Ok(Err(Missed::Gone));
        };
        let later = self.known.range::<str, _>((Bound::Excluded(url), Bound::Unbounded));
        let Some(file) =
            self.copies.get(listed, later.filter_map(|(_, object)| object.unread()))?
        else {
            return Ok(Err(Missed::Gone));
        };
        let key = Path::new(&listed.key);
        let binary = binary_format_of(key, || file.try_clone());
        let is_same_version = reader.checkpoint.notes.version.as_ref() == Some(&listed.version);
        let content = match (reader.content.take().filter(|_| is_same_version), binary) {
            (Some(content), _) => Some(content),
            (None, binary) => {
                let watched =
                    Watched::new(file.try_clone()?, Compression::of(key), u64::MAX, &self.context);
                // A new copy may have the inode of an old one, so all that was read is compared.
                reader.checkpoint.position.seal = None;
                self.open.push(url.to_owned());
                match binary {
                    Some(format) => Content::of_binary(watched, format, &reader.checkpoint),
                    None => Content::of_text(watched, FileFormat::of(key), &reader.checkpoint),
                }
                .at(|| url)?
            }
        };
        let Some(content) = content else { return Ok(Err(Missed::Replaced)) };
        reader.checkpoint.notes.version = Some(listed.version.clone());
        let columns = &Columns::new(
            url,
            if binary == Some(BinaryFormat::Parquet) { narrow } else { self.context.columns() },
        );
        let request = Request {
            name: &url.into(),
            columns,
            most: rows.room(),
            last_row: LastRow::Whole,
            threads: self.context.threads(),
        };
        let stop = reader.content.insert(content).read(request, &mut reader.checkpoint, rows)?;
        reader.checkpoint.notes.is_read = stop != Stop::Full;
        reader.content.take_if(|_| stop != Stop::Full);
        self.close_readers_of_lost_copies();
        Ok(Ok(stop))
    }

    fn close_readers_of_lost_copies(&mut self) {
        self.open.sort_unstable();
        self.open.dedup();
        self.open.retain(|url| {
            let Some(object) = self.known.get_mut(url) else { return false };
            let is_held = object.listed.as_ref().is_some_and(|listed| self.copies.has(listed));
            if !is_held {
                object.reader.content = None;
                object.peeker.iter_mut().for_each(|(peeker, _)| peeker.content = None);
            }
            is_held
        });
    }
}

impl Source for ObjectSource {
    fn partitions(&mut self) -> Result<Vec<String>> {
        if self.context.is_following() && Instant::now() >= self.next_listing {
            self.list()?;
        }
        let unread = self.known.iter_mut().filter_map(|(url, object)| {
            (!std::mem::take(&mut object.has_finished) && object.unread().is_some())
                .then(|| url.clone())
        });
        Ok(unread.collect())
    }

    fn forgotten(&mut self) -> Vec<String> {
        std::mem::take(&mut self.forgotten)
    }

    fn is_bounded(&self) -> bool {
        !self.context.is_following()
    }

    fn replays(&self, _: &str) -> bool {
        true
    }

    fn read(&mut self, url: &str, _: Option<&[u8]>, rows: &mut SourceBatch) -> Result<Progress> {
        let Some(object) = self.known.get_mut(url).filter(|object| object.unread().is_some())
        else {
            return Ok(Progress::Finished);
        };
        let mut reader = Reader {
            checkpoint: object.reader.checkpoint.clone(),
            content: object.reader.content.take(),
        };
        let stop = match self.take_rows(url, &mut reader, &Arc::clone(self.context.columns()), rows)
        {
            Err(_) if self.context.is_stopping() => return Ok(Progress::More),
            Err(error) => return Err(error),
            Ok(Ok(stop)) => stop,
            Ok(Err(Missed::Gone)) => return self.list().map(|()| Progress::More),
            Ok(Err(Missed::Replaced)) => {
                let problem = format!(
                    "{url} was replaced after its first {} had been read; give new rows a key of their own",
                    reader.checkpoint.extent()
                );
                self.input.resync.allow(&problem, "read it from its start")?;
                reader = Reader::at(FileCheckpoint::at(Path::new(url)));
                Stop::Full
            }
        };
        rows.advance(reader.checkpoint.to_bytes());
        let Some(object) = self.known.get_mut(url) else { return Ok(Progress::Finished) };
        let is_ahead = |(peeker, ahead): (Reader, u64)| {
            let ahead = ahead.checked_sub(rows.len() as u64)?;
            (stop == Stop::Full
                && peeker.checkpoint.notes.version == reader.checkpoint.notes.version)
                .then_some((peeker, ahead))
        };
        object.peeker = object.peeker.take().and_then(is_ahead);
        object.reader = reader;
        object.has_finished = stop != Stop::Full;
        if let Some(listed) = object.listed.as_ref().filter(|_| object.has_finished) {
            self.copies.release(&listed.key);
        }
        Ok(if object.has_finished { Progress::Finished } else { Progress::More })
    }

    fn backlog(&self) -> Option<u64> {
        Some(self.known.keys().filter_map(|url| self.backlog_of(url)).sum())
    }

    fn backlog_of(&self, url: &str) -> Option<u64> {
        let object = self.known.get(url)?;
        let taken = object.reader.content.as_ref().map_or(0, Content::bytes_taken);
        Some(object.unread().map_or(0, |listed| listed.size.saturating_sub(taken)))
    }

    fn kind_of(&self, url: &str) -> PartitionKind {
        let listed = self.known.get(url).and_then(|object| object.listed.as_ref());
        let (length, modified) = listed.map_or((0, 0), |listed| (listed.size, listed.modified));
        PartitionKind::File(FileFacts {
            may_grow: false,
            length,
            modified,
            written_for: 0,
            is_named: false,
            is_successor: false,
        })
    }

    fn peek(&mut self, url: &str, rows: &mut SourceBatch) -> Peeked {
        let Some(object) = self.known.get_mut(url) else {
            return Peeked { after: 0, rest: Rest::Nothing };
        };
        let (mut peeker, after) = object
            .peeker
            .take()
            .unwrap_or_else(|| (Reader::at(object.reader.checkpoint.clone()), 0));
        let notes = &peeker.checkpoint.notes;
        let is_at_end = object
            .unread()
            .is_none_or(|listed| notes.is_read && notes.version.as_ref() == Some(&listed.version));
        let rest = match (!is_at_end)
            .then(|| self.take_rows(url, &mut peeker, &Arc::clone(rows.schema()), rows))
        {
            Some(Ok(Ok(Stop::Full))) => Rest::More,
            Some(Ok(Ok(_))) | None => Rest::Nothing,
            // A read that gets there will say why.
            Some(_) => Rest::Unknown,
        };
        if let Some(object) = self.known.get_mut(url) {
            object.peeker = Some((peeker, after + rows.len() as u64));
        }
        Peeked { after, rest }
    }
}
