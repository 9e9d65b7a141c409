//! How sources, sinks and tables stand.

use std::time::{Instant, SystemTime};

use flow_core::time::Timestamp;
use serde::{Deserialize, Serialize, Serializer};

/// An instant is shown as the seconds since it, so that a figure ages by itself.
pub fn as_age<S: Serializer>(since: &Option<Instant>, serializer: S) -> Result<S::Ok, S::Error> {
    since.map(|since| since.elapsed().as_secs()).serialize(serializer)
}

#[derive(Default, Serialize)]
pub struct ConnectorMetrics {
    pub failures: u64,
    pub failures_in_a_row: u64,
    /// The last failure, unless it has worked since.
    pub outage: Option<String>,
    #[serde(skip)]
    pub failing_since: Option<Instant>,
    /// When the call to it that is under way began.
    #[serde(rename = "busy_seconds", serialize_with = "as_age")]
    pub busy_since: Option<Instant>,
}

#[derive(Default, Serialize)]
pub struct SourceMetrics {
    /// The id of the computation that reads it.
    pub computation: String,
    pub rows: u64,
    pub activity: Activity,
    #[serde(flatten)]
    pub backlog: Backlog,
    #[serde(flatten)]
    pub slot: SlotFigures,
    /// Those that are furthest behind, of `live_partitions`.
    pub partitions: Vec<PartitionMetrics>,
    pub live_partitions: usize,
    /// The ids of those with the most records that wait, as the source's own thread has found.
    #[serde(skip)]
    pub most_behind: Vec<String>,
    /// A path that it follows and that is not there.
    #[serde(skip)]
    pub missing: Option<(String, Instant)>,
    /// Set while no run has had a row from it.
    #[serde(skip)]
    pub empty_since: Option<Instant>,
    /// Set if a pending timer waits for its watermark.
    #[serde(skip)]
    pub holds_time: bool,
    /// The partition that this then waits for, if there is one.
    #[serde(skip)]
    pub holder: Option<Holder>,
}

/// What the scheduler is doing with a source.
#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    #[default]
    Reading,
    /// No partition has a row for now.
    CaughtUp,
    /// It waits for room in a sink or an inbox, or for another source.
    HeldBack,
    /// It has given its last row of this run.
    Finished,
}

/// What a source or a partition has that is not handled yet, whether or not it has been read ahead.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Backlog {
    #[serde(rename = "backlog_bytes")]
    pub bytes: Option<u64>,
    /// Only a broker's log says.
    #[serde(rename = "backlog_records")]
    pub records: Option<u64>,
    /// The age of the oldest of those records, by its timestamp.
    #[serde(rename = "backlog_seconds")]
    pub seconds: Option<u64>,
}

impl Backlog {
    /// The same with records, the first of which has the timestamp `oldest`.
    pub fn with_records(self, records: u64, oldest: Option<Timestamp>) -> Self {
        let now = Timestamp::from(SystemTime::now());
        let age = oldest.map(|oldest| now.as_secs().saturating_sub(oldest.as_secs()));
        Self { records: Some(records), seconds: if records == 0 { Some(0) } else { age }, ..self }
    }
}

/// Of a PostgreSQL replication slot.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct SlotFigures {
    /// The server's log after the last place that the pipeline has confirmed.
    pub slot_lag_bytes: Option<u64>,
    /// What it keeps its server from removing.
    pub retained_log_bytes: Option<u64>,
}

/// The partition that a watermark waits for.
pub struct Holder {
    pub partition: String,
    pub watermark: Option<u64>,
    /// `None` while it has rows, or may have some that cannot be had.
    pub silent_seconds: Option<u64>,
    /// Whether a producer's transaction keeps its next records from being read.
    pub has_open_transaction: bool,
    /// The time of its last row, if that is more than `max_lead` ahead and so moves no watermark yet.
    pub unconfirmed_time: Option<u64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PartitionMetrics {
    /// As its source names it.
    pub id: String,
    /// As people know it.
    pub name: String,
    pub position: String,
    /// The same, as its source has it.
    #[serde(skip)]
    pub stored_position: Option<Vec<u8>>,
    #[serde(flatten)]
    pub backlog: Backlog,
    /// The clock less the latest event time of its rows.
    pub lag_seconds: Option<u64>,
    pub holds_time: bool,
}

#[derive(Default, Serialize)]
pub struct SinkMetrics {
    pub description: String,
    pub unpublished_rows: u64,
    pub unpublished_bytes: u64,
    /// When the oldest of those rows was committed.
    #[serde(rename = "lag_seconds", serialize_with = "as_age")]
    pub oldest_unpublished: Option<Instant>,
}

impl ConnectorMetrics {
    /// Returns how many there have been in a row.
    pub fn record_failure(&mut self, cause: &flow_core::Error) -> u64 {
        self.outage = Some(flow_core::wording::shorten(cause.to_string(), super::ERROR_LENGTH));
        self.failing_since.get_or_insert_with(Instant::now);
        self.failures += 1;
        self.failures_in_a_row += 1;
        self.failures_in_a_row
    }

    /// Returns whether it was failing.
    pub fn record_success(&mut self) -> bool {
        self.outage = None;
        self.failing_since = None;
        std::mem::take(&mut self.failures_in_a_row) > 0
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ReplicaMetrics {
    pub place: String,
    pub role: ReplicaRole,
    /// The last that the data folder has, or will have once it is restored.
    pub commit: u64,
    /// By this run.
    pub fetched_bytes: u64,
    pub uploaded_bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReplicaRole {
    Restoring,
    Standby,
    Running,
}
