//! The running totals that the summary, the metrics and the live page all show.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use flow_core::seam::{Batch, Contract, Counts, Effects, Role};
use flow_core::wording::shorten;
use serde::Serialize;

const RECENT_ERRORS: usize = 5;
const ERROR_LENGTH: usize = 500;

/// The figures of one process, shared between the threads that work and those that report.
#[derive(Clone, Default)]
pub struct Stats(Arc<Mutex<Figures>>);

impl Stats {
    pub fn lock(&self) -> MutexGuard<'_, Figures> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default, Serialize)]
pub struct Figures {
    pub computations: BTreeMap<String, ComputationFigures>,
    /// Messages, by stream.
    pub streams: BTreeMap<String, u64>,
    pub sources: BTreeMap<String, SourceFigures>,
    /// By role, and then by name.
    pub connectors: BTreeMap<&'static str, BTreeMap<String, ConnectorFigures>>,
    pub commits: u64,
    pub commit_seconds: f64,
}

#[derive(Default, Serialize)]
pub struct SourceFigures {
    pub rows: u64,
    pub backlog_bytes: Option<u64>,
}

#[derive(Default, Serialize)]
pub struct ConnectorFigures {
    pub failures: u64,
    pub failures_in_a_row: u64,
    /// The last failure, unless it has worked since.
    pub outage: Option<String>,
}

#[derive(Default, Serialize)]
pub struct ComputationFigures {
    #[serde(skip)]
    id: String,
    pub messages_in: u64,
    pub messages_out: u64,
    pub timers_fired: u64,
    pub timers_set: u64,
    pub late_messages: u64,
    pub dropped_messages: u64,
    pub errors: u64,
    pub retries: u64,
    pub dead_letters: u64,
    pub batches: u64,
    pub batch_seconds: f64,
    pub counters: BTreeMap<&'static str, u64>,
    /// Only the engine knows these three: a companion holds no state, timers or messages.
    pub state_keys: Option<u64>,
    pub pending_timers: Option<u64>,
    pub inbox_messages: Option<u64>,
    pub watermark_lag_seconds: Option<u64>,
    pub recent_errors: VecDeque<String>,
}

/// What some batches of one computation add to its figures, once they are known to count.
#[derive(Clone, Default)]
pub struct Tally {
    pub messages_in: u64,
    pub messages_out: u64,
    timers_fired: u64,
    timers_set: u64,
    late_messages: u64,
    batches: u64,
    time: Duration,
    counts: Counts,
}

impl Tally {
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
        self.batches += 1;
        self.time += time;
        self.counts.merge(&effects.counts);
    }

    #[cfg(feature = "engine")]
    pub fn merge(&mut self, later: &Self) {
        self.messages_in += later.messages_in;
        self.messages_out += later.messages_out;
        self.timers_fired += later.timers_fired;
        self.timers_set += later.timers_set;
        self.late_messages += later.late_messages;
        self.batches += later.batches;
        self.time += later.time;
        self.counts.merge(&later.counts);
    }
}

impl Figures {
    pub fn computation(&mut self, id: &str) -> &mut ComputationFigures {
        let new = || ComputationFigures { id: id.to_owned(), ..Default::default() };
        self.computations.entry(id.to_owned()).or_insert_with(new)
    }

    #[cfg(feature = "engine")]
    pub fn connector(&mut self, role: &'static str, name: &str) -> &mut ConnectorFigures {
        self.connectors.entry(role).or_default().entry(name.to_owned()).or_default()
    }
}

impl ConnectorFigures {
    /// Returns how many there have been in a row.
    #[cfg(feature = "engine")]
    pub fn record_failure(&mut self, cause: &flow_core::Error) -> u64 {
        self.outage = Some(shorten(cause.to_string(), ERROR_LENGTH));
        self.failures += 1;
        self.failures_in_a_row += 1;
        self.failures_in_a_row
    }
}

impl ComputationFigures {
    /// `counters` names the computation's own counters, in the order of declaration.
    pub fn record(&mut self, tally: &Tally, counters: &[&'static str]) {
        self.warn_of(tally);

        self.messages_in += tally.messages_in;
        self.messages_out += tally.messages_out;
        self.timers_fired += tally.timers_fired;
        self.timers_set += tally.timers_set;
        self.late_messages += tally.late_messages;
        self.batches += tally.batches;
        self.batch_seconds += tally.time.as_secs_f64();
        self.dropped_messages += tally.counts.dropped;
        self.retries += tally.counts.retries;
        self.dead_letters += tally.counts.dead_letters;

        for (index, name) in counters.iter().enumerate() {
            let total = self.counters.entry(name).or_default();
            *total = total.saturating_add(tally.counts.counters.get(index).copied().unwrap_or(0));
        }
        if let Some(error) = &tally.counts.last_error {
            self.remember(error);
        }
    }

    /// Speaks when a count of trouble reaches 1, 10, 100 and so on, so that a flood stays a few lines.
    fn warn_of(&self, tally: &Tally) {
        let id = &self.id;
        let counts = &tally.counts;
        let cause =
            |error: &Option<String>| shorten(error.clone().unwrap_or_default(), ERROR_LENGTH);

        if let Some(total) = gains_a_digit(self.dead_letters, counts.dead_letters) {
            tracing::warn!(
                "`{id}` has given up on {total} messages; the last error was {}",
                cause(&counts.last_dead_letter)
            );
        } else if let Some(total) = gains_a_digit(self.retries, counts.retries) {
            tracing::info!(
                "`{id}` has scheduled {total} retries; the last error was {}",
                cause(&counts.last_error)
            );
        }

        if let Some(total) = gains_a_digit(self.dropped_messages, counts.dropped) {
            tracing::warn!(
                "`{id}` has dropped {total} messages that came too late; keep them with `late = \"stream\"`, or raise `out_of_orderness`"
            );
        }

        if self.late_messages == 0 && tally.late_messages > 0 {
            tracing::warn!(
                "`{id}` is getting messages behind its watermark; if the input is not oldest first, sort it, or raise `out_of_orderness`"
            );
        }
    }

    pub fn record_error(&mut self, error: &str) {
        self.errors += 1;
        self.remember(error);
    }

    fn remember(&mut self, error: &str) {
        self.recent_errors.push_front(shorten(error.to_owned(), ERROR_LENGTH));
        self.recent_errors.truncate(RECENT_ERRORS);
    }
}

/// The new total, if it has more digits than the old.
fn gains_a_digit(before: u64, more: u64) -> Option<u64> {
    let total = before + more;
    (total.checked_ilog10() != before.checked_ilog10()).then_some(total)
}
