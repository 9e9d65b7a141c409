use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use flow_connector_api::positions::is_pushed;
use flow_connector_api::url::is_url;
use flow_connector_api::{
    ConnectorContext, PartitionKind, Peeked, Progress, Rest, Source, SourceBatch, SourceConnector,
    Stored,
};
use flow_core::error::Place;
use flow_core::{Result, bail};
use flow_formats::{Compression, FileFormat};

use super::checkpoint::shown;
use super::find::{Input, nanoseconds};
use super::identify::Answers;
use super::known::Known;
use super::probe::Probe;
use super::read::{Columns, LastRow, Request, Stop, Text, TextReader, pipe};
use super::tracked::Whereabouts;

/// How many files are kept open, and how many of those that are costly to open again.
const MOST_OPEN: usize = 64;
const MOST_OPEN_PACKED: usize = 192;
/// Between two looks at files that are in the middle of a rotation.
const LOOK_AGAIN: Duration = Duration::from_millis(25);

/// The files, folders, globs and pipes that `--input` names for one source.
pub struct FileInput {
    paths: Vec<PathBuf>,
    answers: Answers,
    /// A sample is not mixed into a folder that has read anything else.
    is_sample: bool,
}

pub struct FileSource {
    pipes: BTreeMap<String, (Arc<str>, TextReader)>,
    files: Files,
}

struct Files {
    probe: Probe,
    known: Known,
    /// The ids of the open files, from the one that was read longest ago.
    open: Vec<Arc<str>>,
    /// Those that have finished and been left out of the partitions, until they change.
    left_out: HashSet<Arc<str>>,
    forgotten: Vec<String>,
    /// The followed inputs that have not come to exist, by index.
    missing: Vec<usize>,
}

impl FileInput {
    pub fn new(paths: Vec<PathBuf>, is_sample: bool, answers: Answers) -> Self {
        Self { paths, answers, is_sample }
    }

    /// For reading from the start, which leaves no room for doubt about a file.
    pub fn of(path: &Path) -> Self {
        Self::new(vec![path.to_owned()], false, Answers::default())
    }

    /// Whether it names only files that can be read again, and that are the user's own.
    pub(super) fn may_be_copies(&self) -> bool {
        let is_pipe = |path: &PathBuf| path.as_os_str() == "-" || is_special(path);
        !self.is_sample && !self.paths.is_empty() && !self.paths.iter().any(is_pipe)
    }

    pub(super) fn inputs(&self) -> Result<Vec<Input>> {
        self.paths.iter().map(|path| Input::new(path)).collect()
    }
}

fn is_special(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|it| !it.is_file() && !it.is_dir())
}

impl Files {
    fn resume(&mut self, stored: &Stored, is_unfed: bool) -> Result {
        for (id, position) in
            stored.positions().filter(|(id, _)| !is_pushed(id) && !is_url(Path::new(id)))
        {
            self.known.restore(id, position);
        }
        if is_unfed && let Some(file) = self.known.files.iter().find(|file| file.has_unread_rows())
        {
            bail!(
                "{} has rows that have not been read, and this run ends the input; pass --input {}=PATH too",
                shown(file.checkpoint.path()),
                self.probe.context.name()
            );
        }
        if self.probe.context.is_following() {
            self.known.look(&self.probe)?;
        } else {
            self.settle()?;
        }
        for file in &mut self.known.files {
            file.was_missing_at_start = file.whereabouts == Whereabouts::Missing;
        }
        self.check_inputs_exist()
    }

    /// For a run that lists only once: looks until no file is in the middle of a rotation.
    fn settle(&mut self) -> Result {
        self.known.look(&self.probe)?;
        while !self.known.is_settled() && !self.probe.context.is_stopping() {
            std::thread::sleep(LOOK_AGAIN);
            self.known.look(&self.probe)?;
        }
        Ok(())
    }

    fn check_inputs_exist(&mut self) -> Result {
        let context = &self.probe.context;
        for (index, input) in self.known.inputs.iter().enumerate() {
            let given = input.given.display();
            match fs::metadata(&input.root) {
                Ok(_) if !input.is_glob() => {}
                _ if self.known.has_found_any(index)? || context.is_stopping() => {}
                _ if context.is_following() => {
                    tracing::warn!("{given} does not exist yet; waiting for it");
                    self.missing.push(index);
                }
                Ok(_) if context.is_catching_up() => tracing::warn!("no file matches {given}"),
                Ok(_) => bail!("no file matches {given}"),
                Err(error) => return Err(error).at(|| format!("cannot read {given}")),
            }
        }
        self.show_missing();
        Ok(())
    }

    fn show_missing(&self) {
        let first = self.missing.first().map(|&index| &self.known.inputs[index].given);
        self.probe.context.show_missing(first.map(|path| path.display().to_string()));
    }

    /// `has_changed` says whether any file has come or gone.
    fn look_for_missing(&mut self, has_changed: bool) -> Result {
        for index in std::mem::take(&mut self.missing) {
            let input = &self.known.inputs[index];
            let is_there = match input.is_glob() {
                true => has_changed && self.known.has_found_any(index)?,
                false => input.root.exists(),
            };
            self.missing.extend((!is_there).then_some(index));
        }
        self.show_missing();
        Ok(())
    }

    fn partitions(&mut self) -> Result<Vec<String>> {
        let has_changed = self.probe.context.is_following() && self.known.look(&self.probe)?;
        if !self.missing.is_empty() {
            self.look_for_missing(has_changed)?;
        }
        let forgotten = self.known.forget();
        for id in &forgotten {
            self.left_out.remove(id.as_str());
        }
        self.forgotten.extend(forgotten);

        let mut ids = Vec::new();
        let mut has_grown_unseen = false;
        for &index in &self.known.order {
            let file = &mut self.known.files[index];
            // The engine reads on in a finished partition only once it has been left out.
            if std::mem::take(&mut file.has_finished) {
                self.left_out.insert(Arc::clone(&file.id));
                continue;
            }
            let has_work = file.has_work();
            has_grown_unseen |= has_work && !file.is_open();
            let is_wanted = has_work || file.log.is_open;
            if is_wanted {
                self.left_out.remove(&file.id);
            }
            if is_wanted || file.found().is_some() && !self.left_out.contains(&file.id) {
                ids.push(file.id.to_string());
            }
        }
        if has_changed && has_grown_unseen {
            self.probe.context.waker().wake_by_ref();
        }
        Ok(ids)
    }

    fn read(&mut self, id: &str, rows: &mut SourceBatch) -> Result<Progress> {
        let Some(&index) = self.known.by_id.get(id) else { return Ok(Progress::Finished) };
        let mut progress = self.known.files[index].read(&self.probe, rows)?;
        while self.known.files[index].is_suspect
            && !self.probe.context.is_following()
            && !self.probe.context.is_stopping()
        {
            self.settle()?;
            progress = self.known.files[index].read(&self.probe, rows)?;
        }
        let file = &self.known.files[index];
        if file.is_open() {
            self.open.retain(|open| *open != file.id);
            self.open.push(Arc::clone(&file.id));
            self.bound_open_files();
        }
        Ok(progress)
    }

    fn bound_open_files(&mut self) {
        if self.open.len() <= MOST_OPEN {
            return;
        }
        let Known { files, by_id, .. } = &mut self.known;
        self.open.retain(|id| by_id.get(id).is_some_and(|&index| files[index].is_open()));
        let others = self.open.iter().take(self.open.len().saturating_sub(1)).map(|id| by_id[id]);
        let Some(cheapest) = others.min_by_key(|&index| files[index].reopening_cost()) else {
            return;
        };
        let most = if files[cheapest].reopening_cost() == 0 { MOST_OPEN } else { MOST_OPEN_PACKED };
        if self.open.len() > most {
            files[cheapest].close();
        }
    }
}

impl SourceConnector for FileInput {
    type Source = FileSource;

    fn open(self, context: &ConnectorContext, stored: &Stored) -> Result<FileSource> {
        let is_of_sample =
            |id: &str| self.paths.iter().any(|path| id.starts_with(&*path.to_string_lossy()));
        if self.is_sample && !stored.positions().all(|(id, _)| is_of_sample(id)) {
            bail!("the data folder has read other input, so the sample is not used; pass --input");
        }
        let mut pipes = BTreeMap::new();
        let mut inputs = Vec::new();
        for path in &self.paths {
            let compression = Compression::of(path);
            let (name, text) = if path.as_os_str() == "-" {
                ("standard input".to_owned(), pipe(|| Ok(Box::new(io::stdin())), None))
            } else if is_special(path) {
                let opened = path.clone();
                let open = move || Ok(Box::new(File::open(opened)?) as Text);
                (path.display().to_string(), pipe(open, compression))
            } else {
                inputs.push(Input::new(path)?);
                continue;
            };
            pipes.insert(
                format!("<{name}>"),
                (name.into(), TextReader::new(text, FileFormat::of(path))),
            );
        }
        let mut files = Files {
            probe: Probe {
                context: context.clone(),
                schema: Arc::clone(context.columns()),
                resync: self.answers.resync.clone(),
                started: nanoseconds(SystemTime::now()),
            },
            known: Known::new(inputs, self.answers.clone(), context.is_following()),
            open: Vec::new(),
            left_out: HashSet::new(),
            forgotten: Vec::new(),
            missing: Vec::new(),
        };
        files.resume(stored, self.paths.is_empty())?;
        Ok(FileSource { pipes, files })
    }
}

impl Source for FileSource {
    fn partitions(&mut self) -> Result<Vec<String>> {
        let mut ids = self.files.partitions()?;
        ids.extend(self.pipes.keys().cloned());
        Ok(ids)
    }

    fn forgotten(&mut self) -> Vec<String> {
        std::mem::take(&mut self.files.forgotten)
    }

    fn is_bounded(&self) -> bool {
        self.pipes.is_empty() && !self.files.probe.context.is_following()
    }

    fn replays(&self, partition: &str) -> bool {
        !self.pipes.contains_key(partition)
    }

    fn read(&mut self, id: &str, _: Option<&[u8]>, rows: &mut SourceBatch) -> Result<Progress> {
        let Some((name, reader)) = self.pipes.get_mut(id) else { return self.files.read(id, rows) };
        let Probe { context, schema, .. } = &self.files.probe;
        let columns = &Columns::new(name, schema);
        let (block, stop) = reader.read(Request {
            name,
            columns,
            most: rows.room(),
            last_row: LastRow::Whole,
            threads: 1,
        })?;
        if let Some(block) = block {
            rows.push_block(block)?;
        }
        Ok(match stop {
            Stop::End => Progress::Finished,
            // What a pipe has at the start of a run is all that it will have.
            Stop::Unfinished if !context.is_catching_up() => Progress::Waiting,
            _ => Progress::More,
        })
    }

    fn backlog(&self) -> Option<u64> {
        let files = self.files.known.files.iter();
        self.pipes.is_empty().then(|| files.map(|file| file.unread_bytes()).sum())
    }

    fn backlog_of(&self, id: &str) -> Option<u64> {
        let Known { files, by_id, .. } = &self.files.known;
        Some(files[*by_id.get(id)?].unread_bytes())
    }

    fn kind_of(&self, id: &str) -> PartitionKind {
        let Known { files, by_id, .. } = &self.files.known;
        by_id
            .get(id)
            .map_or(PartitionKind::Stream, |&index| PartitionKind::File(files[index].facts()))
    }

    fn peek(&mut self, id: &str, rows: &mut SourceBatch) -> Peeked {
        let Files { probe, known, .. } = &mut self.files;
        match known.by_id.get(id) {
            Some(&index) => known.files[index].peek(probe, rows),
            None => Peeked { after: 0, rest: Rest::Nothing },
        }
    }
}
