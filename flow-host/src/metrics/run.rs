//! The running totals that the summary, the metrics and the live page all show.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use flow_core::definition::Definition;
use flow_core::operators::TimeOperator;
use flow_core::seam::{Batch, Contract, Counts, Effects, FailedAttempt, Role};
use flow_core::wording::counted;
use serde::Serialize;

use super::calls::Calls;
use super::connectors::{ConnectorMetrics, SinkMetrics, SourceMetrics, as_age};
use super::histogram::Histogram;
use super::holdup::Holdup;
use super::incidents::{Incident, Incidents, SetAside};
use super::{ReplicaMetrics, ReplicaRole};
use crate::lock;

/// The metrics of one process, shared between the threads that work and those that report.
#[derive(Clone, Default)]
pub struct Stats {
    metrics: Arc<Mutex<Metrics>>,
    pub calls: Calls,
}

impl Stats {
    pub fn lock(&self) -> MutexGuard<'_, Metrics> {
        lock(&self.metrics)
    }
}

#[derive(Default, Serialize)]
pub struct Metrics {
    pub phase: Phase,
    pub holdups: Vec<Holdup>,
    pub computations: BTreeMap<String, ComputationMetrics>,
    /// Messages, by stream.
    pub streams: BTreeMap<String, u64>,
    pub replica: Option<ReplicaMetrics>,
    pub sources: BTreeMap<String, SourceMetrics>,
    /// By stream.
    pub sinks: BTreeMap<String, SinkMetrics>,
    /// By role, and then by name.
    pub connectors: BTreeMap<&'static str, BTreeMap<String, ConnectorMetrics>>,
    /// By stream, since when one of its subscriptions has had no room.
    #[serde(skip)]
    pub full_subscriptions: BTreeMap<String, Instant>,
    pub commits: Histogram,
    #[serde(skip)]
    pub committing_since: Option<Instant>,
    /// When the engine last set its gauges, which it cannot while it is blocked.
    #[serde(rename = "age_seconds", serialize_with = "as_age")]
    pub gauged_at: Option<Instant>,
}

#[derive(Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case", tag = "name", content = "cause")]
pub enum Phase {
    #[default]
    Starting,
    Running,
    Stopped,
    Failed(String),
}

#[derive(Default, Serialize)]
pub struct ComputationMetrics {
    #[serde(skip)]
    id: String,
    pub messages_in: u64,
    pub messages_out: u64,
    pub timers_fired: u64,
    pub timers_set: u64,
    pub late_messages: u64,
    pub dropped_messages: u64,
    /// The late rows that have gone to the dead letters, or to the data folder's file.
    pub kept_late_messages: u64,
    pub errors: u64,
    pub retries: u64,
    pub dead_letters: u64,
    pub batches: Histogram,
    pub counters: BTreeMap<&'static str, u64>,
    /// As of [`Metrics::gauged_at`], or of a companion's last batch.
    pub watermark_lag_seconds: Option<u64>,
    /// Unlike the counts above, it goes on from the data folder's.
    pub set_aside: SetAside,
    pub last_retry: Option<Incident>,
    /// In a companion, whose worker tries them again.
    pub failed_batches: Incidents,

    // Only the engine knows the rest: a companion holds no state, timers or messages.
    pub state_keys: Option<u64>,
    /// The keys of each state and joined table, but for operators' inner states.
    pub states: BTreeMap<String, u64>,
    pub pending_timers: Option<u64>,
    pub inbox_messages: Option<u64>,
    /// When the oldest of those came.
    #[serde(rename = "inbox_lag_seconds", serialize_with = "as_age")]
    pub oldest_in_inbox: Option<Instant>,
    pub is_inbox_full: bool,
    /// Whether its results wait for room in a sink or another inbox.
    #[serde(skip)]
    pub is_held_back: bool,
    /// How many keys have an open window, and when the next result is due.
    pub window_keys: Option<u64>,
    pub next_window_at: Option<u64>,
}

/// What some batches of one computation add to its metrics, once they are known to count.
#[derive(Clone, Default)]
pub struct BatchMetrics {
    pub messages_in: u64,
    pub messages_out: u64,
    timers_fired: u64,
    timers_set: u64,
    late_messages: u64,
    batches: Histogram,
    counts: Counts,
}

impl BatchMetrics {
    pub fn add(
        &mut self,
        contract: &Contract,
        batch: &Batch<'_>,
        effects: &Effects,
        time: Duration,
    ) {
        for input in &batch.inputs {
            match contract.streams[input.stream as usize].role {
                Role::Timer => self.timers_fired += 1,
                Role::Visitor => {}
                role => {
                    let is_late = role == Role::Input
                        && input.event_time < batch.watermarks[input.stream as usize];
                    self.messages_in += 1;
                    self.late_messages += u64::from(is_late);
                }
            }
        }

        self.messages_out +=
            effects.messages.iter().filter(|message| message.distribute).count() as u64;
        self.timers_set += effects.timers.len() as u64;
        self.batches.observe(time);
        self.counts.merge(&effects.counts);
    }

    pub fn merge(&mut self, later: &Self) {
        self.messages_in += later.messages_in;
        self.messages_out += later.messages_out;
        self.timers_fired += later.timers_fired;
        self.timers_set += later.timers_set;
        self.late_messages += later.late_messages;
        self.batches.merge(&later.batches);
        self.counts.merge(&later.counts);
    }
}

impl Metrics {
    /// How old the gauges are, in seconds. A lag has grown by as much.
    pub fn age(&self) -> u64 {
        self.gauged_at.map_or(0, |at| at.elapsed().as_secs())
    }

    /// What the process is doing, in a word or two.
    pub fn doing(&self) -> &'static str {
        match (&self.phase, self.replica.as_ref().map(|replica| replica.role)) {
            (Phase::Starting, Some(ReplicaRole::Standby)) => "standing by",
            (Phase::Starting, Some(ReplicaRole::Restoring)) => "restoring",
            (Phase::Starting, _) => "starting",
            (Phase::Running, _) => "running",
            (Phase::Stopped | Phase::Failed(_), _) => "stopping",
        }
    }

    /// Why a supervisor should not count on the pipeline; empty if it may.
    pub fn unreadiness(&self) -> Vec<String> {
        let of_phase = match &self.phase {
            Phase::Starting | Phase::Stopped => Some(format!("it is {}", self.doing())),
            Phase::Running => None,
            Phase::Failed(cause) => Some(format!("it has failed: {cause}")),
        };
        let stuck = self.holdups.iter().filter(|holdup| holdup.is_stuck());
        of_phase.into_iter().chain(stuck.map(Holdup::to_string)).collect()
    }

    pub fn computation(&mut self, id: &str) -> &mut ComputationMetrics {
        let new = || ComputationMetrics { id: id.to_owned(), ..Default::default() };
        self.computations.entry(id.to_owned()).or_insert_with(new)
    }

    pub fn connector(&mut self, role: &'static str, name: &str) -> &mut ConnectorMetrics {
        self.connectors.entry(role).or_default().entry(name.to_owned()).or_default()
    }
}

impl ComputationMetrics {
    /// `code` is absent if the computation has none, or has it in another process.
    pub fn record(&mut self, batch_metrics: &BatchMetrics, code: Option<&Definition>) {
        self.warn_of(batch_metrics);
        if code.is_none_or(|code| code.tables.role.follows_watermarks()) {
            self.count_late(batch_metrics.late_messages, code);
        }

        self.messages_in += batch_metrics.messages_in;
        self.messages_out += batch_metrics.messages_out;
        self.timers_fired += batch_metrics.timers_fired;
        self.timers_set += batch_metrics.timers_set;
        self.batches.merge(&batch_metrics.batches);
        self.dropped_messages += batch_metrics.counts.dropped;
        self.retries += batch_metrics.counts.retries;
        self.dead_letters += batch_metrics.counts.dead_letters;

        for (index, name) in code.iter().flat_map(|code| code.counters).enumerate() {
            let total = self.counters.entry(name).or_default();
            *total = total
                .saturating_add(batch_metrics.counts.counters.get(index).copied().unwrap_or(0));
        }
        if let Some(attempt) = &batch_metrics.counts.last_retry {
            self.last_retry = Some(attempt.into());
        }
        self.set_aside.dropped += batch_metrics.counts.dropped;
        let last = batch_metrics.counts.last_dead_letters.iter().map(Incident::from);
        self.set_aside.dead_letters.add_many(batch_metrics.counts.dead_letters, last);
    }

    /// Speaks when a count of trouble reaches 1, 10, 100 and so on, so that a flood stays a few lines.
    fn warn_of(&self, batch_metrics: &BatchMetrics) {
        let id = &self.id;
        let counts = &batch_metrics.counts;
        let cause = |attempt: Option<&FailedAttempt>| {
            attempt.map(|attempt| Incident::from(attempt).cause).unwrap_or_default()
        };

        if let Some(total) = gains_a_digit(self.dead_letters, counts.dead_letters) {
            tracing::warn!(
                "`{id}` has given up on {}; the last error was {}",
                counted(total, "message"),
                cause(counts.last_dead_letters.last())
            );
        } else if let Some(total) = gains_a_digit(self.retries, counts.retries) {
            tracing::info!(
                "`{id}` has scheduled {}; the last error was {}",
                counted(total, "retry"),
                cause(counts.last_retry.as_ref())
            );
        }
    }

    fn count_late(&mut self, messages: u64, code: Option<&Definition>) {
        let expects_them =
            || code.and_then(|code| code.time_operator).is_some_and(TimeOperator::revises);
        if self.late_messages == 0 && messages > 0 && !expects_them() {
            tracing::warn!(
                "`{}` is getting messages behind its watermark; to wait for them, raise `out_of_orderness`",
                self.id
            );
        }
        self.late_messages += messages;
        self.set_aside.late += messages;
    }

    /// A late row has been kept at `place`.
    pub fn record_late(&mut self, incident: Incident, place: &str) {
        if let Some(total) = gains_a_digit(self.kept_late_messages, 1) {
            tracing::warn!("late row {total} of `{}` is kept in {place}: {incident}", self.id);
        }
        self.kept_late_messages += 1;
        self.set_aside.kept_late.add(incident);
    }

    /// A row has gone to the run's dead letters.
    pub fn record_set_aside(&mut self, incident: Incident) {
        if let Some(total) = gains_a_digit(self.errors, 1) {
            tracing::warn!("dead letter {total} of `{}`: {incident}", self.id);
        }
        self.dead_letters += 1;
        self.errors += 1;
        self.set_aside.dead_letters.add(incident);
    }

    /// A companion's batch has failed.
    pub fn record_error(&mut self, incident: Incident) {
        self.errors += 1;
        self.failed_batches.add(incident);
    }
}

/// The new total, if it has more digits than the old.
fn gains_a_digit(before: u64, more: u64) -> Option<u64> {
    let total = before + more;
    (total.checked_ilog10() != before.checked_ilog10()).then_some(total)
}
