use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;

use flow_core::schema::Schema;
use flow_core::yson::Yson;

/// What a [`Source`](super::Source) or a [`Sink`](super::Sink) is told of the run.
#[derive(Clone)]
pub struct ConnectorContext {
    run: RunFacts,
    name: String,
    schema: Arc<Schema>,
    waker: Waker,
}

/// What is the same for all connectors of a run.
#[derive(Clone)]
pub(crate) struct RunFacts {
    pub folder_id: String,
    pub is_durable: bool,
    pub is_following: bool,
    pub is_catching_up: bool,
    /// Set once no more rows are wanted.
    pub is_halted: Arc<AtomicBool>,
}

impl ConnectorContext {
    pub(crate) fn new(run: &RunFacts, name: &str, schema: &Arc<Schema>, waker: Waker) -> Self {
        Self { run: run.clone(), name: name.to_owned(), schema: Arc::clone(schema), waker }
    }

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

    /// The name of the source, or of the sink's stream.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The rows' columns, as a YTsaurus table schema.
    ///
    /// A column whose field says how files hold it also has `hints`: a map with the path `from`,
    /// and a time's `format`, or its unit as `notation`.
    pub fn schema(&self) -> Yson {
        self.schema.to_yson()
    }

    /// Waking it has a waiting source read, or an idle sink called, at once and not at the next poll.
    pub fn waker(&self) -> &Waker {
        &self.waker
    }
}
