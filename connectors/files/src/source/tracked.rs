//! One file that has been read or is to be, as a partition.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use flow_connector_api::{FileFacts, Peeked, Progress, Rest, SourceBatch};
use flow_core::{Error, Result};
use flow_formats::FileFormat;

use super::checkpoint::{FileCheckpoint, Notes, shown};
use super::find::{Found, Role, Stat, live_name, name_of};
use super::peek::{Peeker, Target};
use super::probe::{PATIENCE, Probe};
use super::read::{Columns, Content, LastRow, Request, Stop, has_changed};
use crate::position::Position;

/// What a file is to the log that it may be a part of.
#[derive(Clone, Copy, Default)]
pub struct LogRole {
    /// It can grow, or it has been rotated away and no file with rows has taken its place.
    pub is_open: bool,
    /// An input has its log by its very path.
    pub is_named: bool,
    /// It has taken the place of a file that was rotated away.
    pub is_successor: bool,
}

/// The path that a file was first seen at, which its id begins with.
pub fn first_path(id: &str) -> &Path {
    Path::new(id.rsplit_once('#').map_or(id, |(path, _)| path))
}

/// How long a writer may go on with a file that no input has any more.
const GRACE: Duration = Duration::from_secs(2);
/// How long after its last write a run that catches up takes a last line with no line break.
const PAUSE: Duration = Duration::from_secs(1);
/// A file that was last written longer ago is closed, and left to the listing to watch.
const QUIET: Duration = Duration::from_secs(10);

pub struct Tracked {
    pub id: Arc<str>,
    pub format: FileFormat,
    /// As of the last read, which is ahead of the last commit.
    pub checkpoint: FileCheckpoint,
    pub whereabouts: Whereabouts,
    pub log: LogRole,
    /// The checkpoint has changed since the engine was last given it.
    is_unsaved: bool,
    content: Option<Content>,
    peeker: Option<Box<Peeker>>,
    /// The file as it was when a read last got to its end, and what that read said.
    rest: Option<(Stat, Stop)>,
    /// Since when no input has had it, and it has given no row.
    away_since: Option<Instant>,
    /// It changed while it was being read, so it must be identified again.
    pub is_suspect: bool,
    pub has_finished: bool,
    pub was_missing_at_start: bool,
    has_warned: bool,
}

#[derive(Clone, PartialEq)]
pub enum Whereabouts {
    At(Found),
    /// It is not where an input had it. If it is open, it can still be read to its end.
    Missing,
    /// The file at its path is in doubt.
    Disputed,
    /// It is no part of this run's input.
    Outside,
}

fn io_kind(error: &Error) -> Option<ErrorKind> {
    error.downcast_ref::<io::Error>().map(io::Error::kind)
}

impl Tracked {
    /// A file keeps the format of the name that it was first seen under.
    pub fn new(id: Arc<str>, first_path: &Path, checkpoint: FileCheckpoint) -> Self {
        Self {
            id,
            format: FileFormat::of(first_path),
            rest: checkpoint
                .notes
                .stat
                .filter(|_| checkpoint.notes.is_read)
                .map(|stat| (stat, Stop::End)),
            checkpoint,
            whereabouts: Whereabouts::Outside,
            is_unsaved: false,
            content: None,
            peeker: None,
            log: LogRole::default(),
            away_since: None,
            is_suspect: false,
            has_finished: false,
            was_missing_at_start: false,
            has_warned: false,
        }
    }

    pub fn found(&self) -> Option<&Found> {
        match &self.whereabouts {
            Whereabouts::At(found) => Some(found),
            _ => None,
        }
    }

    pub fn is_open(&self) -> bool {
        self.content.is_some()
    }

    pub fn is_open_and_intact(&self) -> io::Result<bool> {
        self.content.as_ref().map_or(Ok(false), |content| content.file.is_intact())
    }

    /// Whether `found` is known to begin with what was read, without reading that again.
    pub fn is_unchanged_in(&self, found: &Found) -> io::Result<bool> {
        match self.checkpoint.notes.stat.filter(|stat| stat.identity == found.stat.identity) {
            _ if self.is_suspect => Ok(false),
            Some(_) if self.is_open() => self.is_open_and_intact(),
            stat => Ok(stat == Some(found.stat)),
        }
    }

    pub fn close(&mut self) {
        self.content = None;
    }

    /// What closing it would cost: a compressed file is opened again from its start.
    pub fn reopening_cost(&self) -> u64 {
        match self.found() {
            None => u64::MAX,
            Some(found) if found.is_packed() || found.is_binary() => {
                self.checkpoint.position.offset + 1
            }
            Some(_) => 0,
        }
    }

    /// Whether a read would do anything.
    pub fn has_work(&self) -> bool {
        self.is_unsaved
            || match &self.whereabouts {
                Whereabouts::At(found) => self.rest != Some((found.stat, Stop::End)),
                Whereabouts::Missing => !self.checkpoint.notes.is_gone,
                Whereabouts::Disputed | Whereabouts::Outside => false,
            }
    }

    /// Whether it is still where it was last seen, with more than has been read. It needs no listing.
    pub fn has_unread_rows(&self) -> bool {
        let Notes { stat, is_read, .. } = self.checkpoint.notes;
        let now = self.checkpoint.path().metadata().map(|metadata| Stat::of(&metadata));
        stat.zip(now.ok()).is_some_and(|(then, now)| {
            then.identity == now.identity && (!is_read || now.length > then.length)
        })
    }

    pub fn unread_bytes(&self) -> u64 {
        let Some(found) = self.found() else { return 0 };
        let taken = match &self.content {
            _ if self.rest.is_some_and(|(stat, _)| stat.length >= found.stat.length) => u64::MAX,
            Some(content) => content.bytes_taken(),
            None if found.is_packed() || found.is_binary() => 0,
            None => self.checkpoint.position.offset,
        };
        // A position is before its row's line break.
        Some(found.stat.length.saturating_sub(taken)).filter(|&bytes| bytes > 2).unwrap_or(0)
    }

    pub fn edit(&mut self, change: impl FnOnce(&mut FileCheckpoint)) {
        let before = self.checkpoint.clone();
        change(&mut self.checkpoint);
        self.is_unsaved |= self.checkpoint != before;
    }

    /// It has been found, and goes on from `position`.
    pub fn settle(&mut self, found: Found, position: Position) {
        let is_other_inode =
            self.checkpoint.notes.stat.is_none_or(|stat| stat.identity != found.stat.identity);
        if is_other_inode || !self.is_open_and_intact().unwrap_or(false) {
            self.close();
        }
        if is_other_inode {
            self.rest = None;
            self.peeker = None;
        }
        let is_aside = found.role == Role::Aside;
        self.edit(|checkpoint| {
            checkpoint.position = position;
            checkpoint.notes.is_gone = false;
            if is_other_inode {
                checkpoint.notes.stat = Some(found.stat);
                checkpoint.notes.is_read = false;
            }
            // A later run must look for it where an input has it.
            if !is_aside {
                checkpoint.set_path(&found.path);
            }
        });
        self.away_since = is_aside.then(|| self.away_since.unwrap_or_else(Instant::now));
        self.is_suspect = false;
        self.whereabouts = Whereabouts::At(found);
    }

    pub fn lose(&mut self, whereabouts: Whereabouts) {
        // With no row read, nothing would keep its rows from being read from a copy too.
        if !self.checkpoint.has_rows() || !self.is_open_and_intact().unwrap_or(false) {
            self.close();
        }
        let is_missing = whereabouts == Whereabouts::Missing;
        self.away_since = is_missing.then(|| self.away_since.unwrap_or_else(Instant::now));
        self.is_suspect = false;
        self.whereabouts = whereabouts;
    }

    pub fn read(&mut self, probe: &Probe, rows: &mut SourceBatch) -> Result<Progress> {
        let progress = match self.read_on(probe, rows) {
            Ok(progress) => progress,
            Err(error) => {
                self.close();
                self.wait_out(error, probe)?
            }
        };
        if std::mem::take(&mut self.is_unsaved) {
            rows.advance(self.checkpoint.to_bytes());
        }
        let peeker = self.peeker.take().filter(|_| progress == Progress::More);
        self.peeker = peeker.and_then(|peeker| peeker.after_read(rows.len() as u64)).map(Box::new);

        // A finished file is left out of the partitions, and so could hold event time no longer.
        let stays =
            progress == Progress::Finished && self.log.is_open && probe.context.is_following();
        self.has_finished = progress == Progress::Finished && !stays;
        Ok(if stays { Progress::Waiting } else { progress })
    }

    pub fn peek(&mut self, probe: &Probe, rows: &mut SourceBatch) -> Peeked {
        let last_row = self.last_row(probe);
        let found = match &self.whereabouts {
            Whereabouts::At(found) if self.rest.is_none_or(|(stat, _)| stat != found.stat) => found,
            // What is left of it can be had only through the reader that has it open.
            Whereabouts::Missing if self.content.is_some() && self.rest.is_none() => {
                return Peeked { after: 0, rest: Rest::Unknown };
            }
            _ => return Peeked { after: 0, rest: Rest::Nothing },
        };
        let target = Target { probe, found, format: self.format, last_row };
        let peeker = self.peeker.get_or_insert_with(|| Box::new(Peeker::at(&self.checkpoint)));
        peeker.peek(target, &self.checkpoint, rows)
    }

    pub fn facts(&self) -> FileFacts {
        const SECOND: u64 = 1_000_000_000;
        let stat =
            self.found().map(|found| found.stat).or(self.checkpoint.notes.stat).unwrap_or_default();
        let born = Some(stat.identity.born).filter(|&born| born > 0).unwrap_or(stat.modified);
        FileFacts {
            may_grow: self.log.is_open,
            length: stat.length,
            modified: stat.modified.div_ceil(SECOND),
            written_for: stat.modified.saturating_sub(born) / SECOND,
            is_named: self.log.is_named,
            is_successor: self.log.is_successor,
        }
    }

    fn wait_out(&mut self, error: Error, probe: &Probe) -> Result<Progress> {
        let stat = self.found().map(|found| found.stat);
        let is_arriving = probe.context.is_following()
            && stat.is_some_and(|stat| stat.was_written_within(PATIENCE));
        match io_kind(&error) {
            _ if probe.context.is_stopping() => {}
            Some(ErrorKind::NotFound) => self.is_suspect = true,
            Some(ErrorKind::UnexpectedEof) if is_arriving => {
                self.rest = stat.map(|stat| (stat, Stop::Unfinished))
            }
            _ => return Err(error),
        }
        Ok(Progress::More)
    }

    fn read_on(&mut self, probe: &Probe, rows: &mut SourceBatch) -> Result<Progress> {
        let is_following = probe.context.is_following();
        let is_leaving =
            self.away_since.is_some_and(|since| !is_following || since.elapsed() > GRACE);
        let last_row = if is_leaving { LastRow::Whole } else { self.last_row(probe) };
        let at_rest = self.rest.filter(|(stat, stop)| {
            self.found().is_some_and(|found| found.stat == *stat)
                && (*stop == Stop::End || last_row == LastRow::Unfinished && is_following)
                && self.away_since.is_none()
        });
        let stop = match (&self.whereabouts, at_rest) {
            (Whereabouts::Disputed | Whereabouts::Outside, _) => return Ok(Progress::Finished),
            _ if self.is_suspect => return Ok(Progress::More),
            _ if self.is_open() => self.take_rows(probe, last_row, rows)?,
            (Whereabouts::Missing, _) => Stop::End,
            (_, Some((_, stop))) => stop,
            // A byte order mark cannot be told from a single byte.
            (Whereabouts::At(found), _) if is_following && found.stat.length < 2 => {
                self.rest = Some((found.stat, Stop::End));
                Stop::End
            }
            (Whereabouts::At(found), _) => {
                let content = probe.content(found, self.format, &self.checkpoint)?;
                self.content = Some(content.ok_or_else(has_changed)?);
                self.take_rows(probe, last_row, rows)?
            }
        };
        Ok(match stop {
            Stop::Full => Progress::More,
            _ if is_leaving => self.leave(probe)?,
            _ if self.away_since.is_some() => Progress::Waiting,
            _ => self.pause(stop, probe),
        })
    }

    fn last_row(&self, probe: &Probe) -> LastRow {
        let Some(found) = self.found() else { return LastRow::Unfinished };
        let is_finished = !found.grows() && !found.stat.was_written_within(PATIENCE);
        if probe.context.is_following() {
            return if is_finished { LastRow::Whole } else { LastRow::Unfinished };
        }
        if !probe.context.is_catching_up() || is_finished || found.is_packed() {
            return LastRow::Whole;
        }
        let is_log =
            Path::new(live_name(name_of(&found.path))).extension().is_some_and(|it| it == "log");
        if is_log || found.stat.was_written_within(PAUSE) || self.has_grown(found) {
            LastRow::Unfinished
        } else {
            LastRow::LikelyWhole
        }
    }

    fn has_grown(&self, found: &Found) -> bool {
        found.path.metadata().is_ok_and(|now| now.len() > found.stat.length)
    }

    fn take_rows(
        &mut self,
        probe: &Probe,
        last_row: LastRow,
        rows: &mut SourceBatch,
    ) -> Result<Stop> {
        let name: Arc<str> =
            shown(self.found().map_or(self.checkpoint.path(), |found| &found.path)).into();
        let listed =
            self.found().map(|found| found.stat).filter(|_| probe.context.is_catching_up());
        let Some(content) = &mut self.content else { return Ok(Stop::End) };
        // Taken first, so that whatever is added during the read shows as a change.
        let stat =
            listed.map_or_else(|| content.file.file.metadata().map(|it| Stat::of(&it)), Ok)?;

        let mut checkpoint = self.checkpoint.clone();
        checkpoint.notes.stat = Some(stat);
        if self.rest.is_some() {
            content.check_what_was_read(&mut checkpoint, probe.started)?;
        }
        let request = Request {
            name: &name,
            columns: &Columns::new(&name, &probe.schema),
            most: rows.room(),
            last_row,
            threads: probe.context.threads(),
        };
        let stop = content.read(request, &mut checkpoint, rows)?;
        checkpoint.notes.is_read = stop == Stop::End;
        if !checkpoint.position.has_same_content(self.checkpoint.position) {
            self.has_warned = false;
            self.away_since = self.away_since.map(|_| Instant::now());
        }
        self.edit(|old| *old = checkpoint);
        self.rest = (stop != Stop::Full).then_some((stat, stop));
        if let Whereabouts::At(found) = &mut self.whereabouts {
            found.stat = stat;
        }
        Ok(stop)
    }

    /// At the end of a file that stays.
    fn pause(&mut self, stop: Stop, probe: &Probe) -> Progress {
        let Some(Found { stat, .. }) = self.found().cloned() else { return Progress::Finished };
        let grows = self.found().is_some_and(Found::grows);
        let is_following = probe.context.is_following();
        let is_recent = stat.was_written_within(if is_following { QUIET } else { PAUSE });
        if stop == Stop::Unfinished && !is_following && is_recent {
            return Progress::More;
        }
        let may_grow = is_following && (stop == Stop::Unfinished || grows && stat.length >= 2);
        if !may_grow || !is_recent {
            self.close();
        }
        if stop == Stop::Unfinished && !is_recent && !std::mem::replace(&mut self.has_warned, true)
        {
            let name = shown(self.checkpoint.path());
            tracing::warn!(
                "{name} ends in the middle of a row, which is left until the rest or a line break comes"
            );
        }
        if may_grow { Progress::Waiting } else { Progress::Finished }
    }

    /// At the end of a file that no input has any more.
    fn leave(&mut self, probe: &Probe) -> Result<Progress> {
        let notes = &self.checkpoint.notes;
        if !notes.is_gone && !notes.is_read && notes.stat.is_some_and(|stat| stat.length > 0) {
            let problem = format!(
                "{} was deleted or moved away with only its first {} read",
                shown(self.checkpoint.path()),
                self.checkpoint.extent()
            );
            let resync = &probe.resync;
            let resync = if self.was_missing_at_start { resync.clone() } else { resync.spent() };
            match self.checkpoint.has_rows() {
                true => {
                    resync.allow(&format!("{problem}; put it back"), "go on without the rest")?
                }
                // Other programs' temporary files come and go like this.
                false => tracing::warn!("{problem}"),
            }
        }
        self.close();
        self.edit(|checkpoint| checkpoint.notes.is_gone = true);
        self.whereabouts = Whereabouts::Missing;
        Ok(Progress::Finished)
    }
}
