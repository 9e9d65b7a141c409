use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use flow_connector_api::{AnySource, Part, Progress, Source, SourceBatch, Stored};
use flow_core::Result;
use flow_core::error::Place;
use flow_core::record::Record;

use super::{KILLS, Outage, Trial};

/// A source that gives no row for this long has lost the rest.
const PATIENCE: Duration = Duration::from_secs(60);
const OUTAGE_TIME: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(5);

/// Reads a source through kills, repeated calls, an outage and a restored data folder.
///
/// ```
/// use flow_runtime::connectors::{Progress, Source, SourceBatch};
/// use flow_runtime::prelude::*;
/// use flow_runtime::testing::SourceCheck;
///
/// #[flow_message(streams = ["numbers"])]
/// struct Number {
///     value: u8,
/// }
///
/// /// It skips the position that it is given.
/// struct Forgetful(u8);
///
/// impl Source for Forgetful {
///     fn read(&mut self, _: &str, _: Option<&[u8]>, rows: &mut SourceBatch) -> Result<Progress> {
///         self.0 += 1;
///         rows.push(&Number { value: self.0 }, [self.0])?;
///         Ok(if self.0 < 100 { Progress::More } else { Progress::Finished })
///     }
/// }
///
/// let rows = Vec::from_iter((1..=100).map(|value| Number { value }));
/// let error = SourceCheck::new(|| Forgetful(0)).run(&rows).unwrap_err();
/// assert!(error.to_string().starts_with(r#"after kills: {"value":1} came"#));
/// ```
#[must_use]
pub struct SourceCheck {
    connector: Box<dyn FnMut() -> AnySource>,
    outage: Option<Outage>,
}

/// What has been committed.
#[derive(Clone, Default)]
struct Folder {
    positions: BTreeMap<String, Vec<u8>>,
    notes: BTreeMap<Vec<u8>, Vec<u8>>,
    rows: Vec<Vec<u8>>,
}

/// One run.
struct Reading<'t> {
    trial: &'t mut Trial,
    folder: &'t mut Folder,
    source: Box<dyn Source>,
    finished: HashSet<String>,
}

impl SourceCheck {
    /// `connector` gives a [`SourceConnector`](crate::connectors::SourceConnector) for each run.
    pub fn new<C: Into<AnySource>>(mut connector: impl FnMut() -> C + 'static) -> Self {
        Self { connector: Box::new(move || connector().into()), outage: None }
    }

    /// `set_down` takes the source's server down with `true`, and brings it back with `false`.
    pub fn outage(self, set_down: impl FnMut(bool) + 'static) -> Self {
        Self { outage: Some(Box::new(set_down)), ..self }
    }

    /// `rows` are all that the source has, which must be 100 or more. Each must be committed once.
    ///
    /// From an older backup, a source that [replays](Source::replays) must give the later rows
    /// again, or fail.
    pub fn run<M: Record>(mut self, rows: &[M]) -> Result {
        let mut trial = Trial::new(rows)?;
        let expected = trial.encode(rows)?;
        let mut folder = Folder::default();
        let mut backup = Folder::default();
        for kill in 1..=KILLS {
            let mut reading = self.open(&mut trial, &mut folder)?;
            if let Some(set_down) = self.outage.as_mut().filter(|_| kill == 2) {
                set_down(true);
                let waited = reading.wait_out();
                set_down(false);
                // It may stop the run, as long as it loses nothing.
                if waited.is_err() {
                    continue;
                }
            }
            reading.read_until_killed(kill * expected.len() / (KILLS + 1))?;
            if kill == KILLS / 2 {
                backup = folder.clone();
            }
        }
        let replays = self.open(&mut trial, &mut folder)?.read_all(expected.len())?;
        trial.compare(&folder.rows, &expected).at(|| "after kills")?;

        if !replays {
            return Ok(());
        }
        let restored = self.open(&mut trial, &mut backup);
        match restored.and_then(|mut reading| reading.read_all(expected.len())) {
            Ok(_) => trial.compare(&backup.rows, &expected).at(|| "from a restored data folder"),
            Err(_) => Ok(()),
        }
    }

    fn open<'t>(&mut self, trial: &'t mut Trial, folder: &'t mut Folder) -> Result<Reading<'t>> {
        let mut stored = Stored::default();
        folder.positions.iter().for_each(|(name, position)| stored.set_position(name, position));
        folder.notes.iter().for_each(|(key, value)| stored.push_note(key, value));
        let context = trial.context(Part::Source { is_held_back: Arc::default() });
        let mut source = (self.connector)().open(&context, &stored)?;
        // The last run may have died before it said so, or after.
        for (partition, position) in stored.positions() {
            source.committed(partition, position)?;
        }
        Ok(Reading { trial, folder, source, finished: HashSet::new() })
    }
}

impl Reading<'_> {
    /// Reads each partition once, and commits its rows while the folder has fewer than `most`.
    /// Returns what each has said; `None` once it has left a row uncommitted.
    fn read_around(&mut self, most: usize) -> Result<Option<Vec<Progress>>> {
        let mut said = Vec::new();
        for partition in self.source.partitions()? {
            if self.finished.contains(&partition) {
                continue;
            }
            let room = self.trial.random.usize(1..8);
            let mut batch = SourceBatch::new(Arc::clone(&self.trial.schema), room);
            let position = self.folder.positions.get(&partition).map(Vec::as_slice);
            let progress = self.source.read(&partition, position, &mut batch)?;
            let kept = batch.len().min(most.saturating_sub(self.folder.rows.len()));
            self.commit(&partition, &batch, kept)?;
            if kept < batch.len() {
                return Ok(None);
            }
            if progress == Progress::Finished {
                self.finished.insert(partition);
            }
            said.push(progress);
        }
        Ok(Some(said))
    }

    /// A commit may fall after any row of a batch.
    fn commit(&mut self, partition: &str, batch: &SourceBatch, count: usize) -> Result {
        for (index, row) in batch.decode(0..count).rows().enumerate() {
            self.folder.rows.push(row.ok_or_else(|| batch.error_of(index))?.to_vec());
        }
        for note in batch.notes_of(0..count) {
            match &note.value {
                Some(value) => self.folder.notes.insert(note.key.clone(), value.clone()),
                None => self.folder.notes.remove(&note.key),
            };
        }
        let is_whole = count == batch.len();
        let position = match count.checked_sub(1) {
            _ if is_whole => batch.end_position(),
            last => last.map(|last| batch.position_after(last)),
        };
        let Some(position) = position else { return Ok(()) };
        self.folder.positions.insert(partition.to_owned(), position.clone());
        // Otherwise the kill comes first.
        if is_whole { self.source.committed(partition, &position) } else { Ok(()) }
    }

    /// Reads until `is_done` with what the partitions have said, or until no row can come.
    fn read(&mut self, most: usize, is_done: impl Fn(usize, &[Progress]) -> bool) -> Result {
        let mut heard_at = Instant::now();
        let mut count = self.folder.rows.len();
        while let Some(said) = self.read_around(most)? {
            if self.folder.rows.len() > count {
                count = self.folder.rows.len();
                heard_at = Instant::now();
            } else if said.is_empty() || is_done(count, &said) || heard_at.elapsed() > PATIENCE {
                break;
            } else {
                std::thread::sleep(POLL);
            }
        }
        Ok(())
    }

    fn read_until_killed(mut self, rows: usize) -> Result {
        self.read(rows, |count, _| count >= rows)
    }

    /// Returns whether it replays. It stops at a row too many.
    fn read_all(&mut self, rows: usize) -> Result<bool> {
        let partitions = self.source.partitions()?;
        let replays = partitions.iter().all(|partition| self.source.replays(partition));
        self.read(rows + 1, |count, said| count >= rows && !said.contains(&Progress::More))?;
        Ok(replays)
    }

    fn wait_out(&mut self) -> Result {
        let started = Instant::now();
        let most = self.folder.rows.len() + 5;
        while started.elapsed() < OUTAGE_TIME {
            self.read_around(most)?.ok_or("it had read ahead")?;
            std::thread::sleep(POLL);
        }
        Ok(())
    }
}
