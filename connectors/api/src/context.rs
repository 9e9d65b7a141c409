use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Instant;

use flow_core::schema::Schema;
use flow_core::seam::catch_panic;
use flow_core::yson::Yson;
use flow_core::{Error, Result, bail};
use flow_host::lock;
use flow_host::metrics::Stats;

/// What a [`Source`](super::Source) or a [`Sink`](super::Sink) is told of the run.
#[derive(Clone)]
pub struct ConnectorContext {
    run: RunFacts,
    part: Part,
    name: String,
    schema: Arc<Schema>,
    waker: Waker,
}

/// What is the same for all connectors of a run.
#[derive(Clone, Default)]
pub struct RunFacts {
    pub folder_id: String,
    pub is_durable: bool,
    pub is_following: bool,
    pub is_catching_up: bool,
    /// Set once the user has asked for a stop.
    pub stop: Arc<AtomicBool>,
    /// Set once no more rows are wanted.
    pub is_halted: Arc<AtomicBool>,
    pub stats: Stats,
    /// How many the engine has.
    pub threads: usize,
}

/// What a connector is to the pipeline.
#[derive(Clone)]
pub enum Part {
    Source { is_held_back: Arc<AtomicBool> },
    Sink { committed_rows: u64, rejects: Rejects },
    Table,
    Replica,
}

/// What becomes of rows that a sink cannot deliver.
#[derive(Clone)]
pub enum Rejects {
    /// They become dead letters. Each cause is under its row's sequence number.
    Taken(Arc<Mutex<BTreeMap<u64, String>>>),
    /// They stop the run, with this advice.
    Refused(String),
}

impl Part {
    fn role(&self) -> &'static str {
        match self {
            Self::Source { .. } => "source",
            Self::Sink { .. } => "sink",
            Self::Table => "table",
            Self::Replica => "replica",
        }
    }
}

impl ConnectorContext {
    /// The data folder's random id. Positions, checkpoints and sequence numbers have a meaning
    /// only under it. A run with no data folder has a new one each time.
    pub fn folder_id(&self) -> &str {
        &self.run.folder_id
    }

    /// Whether commits outlast the process. If not, a source must not let go of committed rows.
    pub fn is_durable(&self) -> bool {
        self.run.is_durable
    }

    /// Whether the run waits for more input, rather than ending where the input does now.
    pub fn is_following(&self) -> bool {
        self.run.is_following
    }

    /// Whether the run takes the input that there is at its start, and leaves the rest to a later
    /// one. A source should then say that it [waits](super::Progress::Waiting) once it has given that.
    pub fn is_catching_up(&self) -> bool {
        self.run.is_catching_up
    }

    /// Whether the run is winding down. A source's read that takes long may then return with no rows.
    pub fn is_stopping(&self) -> bool {
        self.run.is_halted.load(Ordering::Relaxed)
    }

    /// Whether a source's rows would only wait, as a sink or an async computation is far behind.
    pub fn is_held_back(&self) -> bool {
        matches!(&self.part, Part::Source { is_held_back } if is_held_back.load(Ordering::Relaxed))
    }

    /// How many threads the run may use, for a source that decodes its rows itself.
    pub fn threads(&self) -> usize {
        self.run.threads.max(1)
    }

    /// The name of the source, or of the sink's stream.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The rows' columns, as a YTsaurus table schema.
    ///
    /// A column whose field says how files hold it also has `hints`: a map with the path `from`,
    /// and a time's `zone` and `format`, or its unit as `notation`.
    pub fn schema(&self) -> Yson {
        self.schema.to_yson()
    }

    /// Waking it has a waiting source read, or an idle sink called, at once and not at the next poll.
    pub fn waker(&self) -> &Waker {
        &self.waker
    }

    /// How many rows earlier runs have committed for a sink.
    ///
    /// If its destination has had more under this folder's id, the folder is an older backup. The
    /// rows that now get those numbers may be others, so they must not be skipped.
    pub fn committed_rows(&self) -> u64 {
        match self.part {
            Part::Sink { committed_rows, .. } => committed_rows,
            _ => 0,
        }
    }

    /// Makes a dead letter of a row that a sink is publishing and can never deliver. If the run
    /// takes no dead letters, it returns the error to stop with.
    ///
    /// Call it whenever the row is offered, also among those that are skipped as delivered.
    pub fn reject(&self, sequence: u64, cause: impl Into<Error>) -> Result {
        let cause = cause.into();
        match &self.part {
            Part::Sink { rejects: Rejects::Taken(causes), .. } => {
                lock(causes).insert(sequence, cause.to_string());
                Ok(())
            }
            Part::Sink { rejects: Rejects::Refused(advice), .. } => {
                bail!("row {sequence}: {cause} ({advice})")
            }
            _ => bail!("only a sink rejects rows; a source has `SourceBatch::push_bad`"),
        }
    }

    /// Shows in the log and the metrics that an attempt to reach a server has failed. The engine
    /// does so itself for a sink's errors.
    pub fn report_outage(&self, cause: &Error) {
        if self.count_failure(cause).is_power_of_two() {
            tracing::warn!(
                "the {} `{}` waits for its server: {cause}",
                self.part.role(),
                self.name
            );
        }
    }

    /// Shows in `status` and the metrics how many bytes of log a server keeps for this source.
    pub fn report_retained_log(&self, bytes: u64) {
        self.run
            .stats
            .lock()
            .sources
            .entry(self.name.clone())
            .or_default()
            .slot
            .retained_log_bytes = Some(bytes);
    }

    /// Shows how many bytes of its server's log follow the place that this source has confirmed.
    #[doc(hidden)]
    pub fn report_slot_lag(&self, bytes: u64) {
        self.run.stats.lock().sources.entry(self.name.clone()).or_default().slot.slot_lag_bytes =
            Some(bytes);
    }

    /// Ends an [outage](Self::report_outage), if there is one.
    pub fn report_recovery(&self) {
        let was_failing =
            self.run.stats.lock().connector(self.part.role(), &self.name).record_success();
        if was_failing {
            tracing::info!("the {} `{}` works again", self.part.role(), self.name);
        }
    }
}

/// The engine's side.
impl ConnectorContext {
    #[doc(hidden)]
    pub fn new(run: &RunFacts, part: Part, name: &str, schema: &Arc<Schema>, waker: Waker) -> Self {
        run.stats.lock().connector(part.role(), name);
        Self { run: run.clone(), part, name: name.to_owned(), schema: Arc::clone(schema), waker }
    }

    /// The same, for a source that is to end where its input does now, whatever the run does.
    #[doc(hidden)]
    pub fn finishing(&self) -> Self {
        Self {
            run: RunFacts { is_following: false, is_catching_up: false, ..self.run.clone() },
            ..self.clone()
        }
    }

    #[doc(hidden)]
    pub fn columns(&self) -> &Arc<Schema> {
        &self.schema
    }

    /// Whether the user has asked for a stop, which may be before the run has begun.
    #[doc(hidden)]
    pub fn is_asked_to_stop(&self) -> bool {
        self.run.stop.load(Ordering::Relaxed)
    }

    /// Calls the connector, so that the metrics show it if it does not return.
    #[doc(hidden)]
    pub fn call<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        let set = |since| {
            self.run.stats.lock().connector(self.part.role(), &self.name).busy_since = since
        };
        set(Some(Instant::now()));
        let outcome = catch_panic(call);
        set(None);
        outcome
    }

    /// Shows a path that a source waits for, or that there is none.
    #[doc(hidden)]
    pub fn show_missing(&self, path: Option<String>) {
        if let Part::Source { .. } = self.part {
            let mut metrics = self.run.stats.lock();
            let missing = &mut metrics.sources.entry(self.name.clone()).or_default().missing;
            let since = missing.take().map_or_else(Instant::now, |(_, since)| since);
            *missing = path.map(|path| (path, since));
        }
    }

    /// Returns how many failures there have been in a row.
    #[doc(hidden)]
    pub fn count_failure(&self, cause: &Error) -> u64 {
        self.run.stats.lock().connector(self.part.role(), &self.name).record_failure(cause)
    }

    /// The causes of the rows that were rejected since the last call.
    #[doc(hidden)]
    pub fn take_rejects(&self) -> BTreeMap<u64, String> {
        match &self.part {
            Part::Sink { rejects: Rejects::Taken(causes), .. } => std::mem::take(&mut lock(causes)),
            _ => BTreeMap::new(),
        }
    }
}
