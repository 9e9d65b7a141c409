//! Why nothing is coming out. The page, `status`, the log, the metrics and `/ready` all show this
//! one answer.

use std::time::{Duration, Instant};

use flow_core::time::Timestamp;
use flow_core::wording::{counted, span};

use super::calls::LongCall;
use super::connectors::{Activity, ConnectorMetrics, Holder, SinkMetrics, SourceMetrics};
pub use super::holdup::{Holdup, Kind};
use super::run::{ComputationMetrics, Metrics, Phase};

/// The gravest come first. Most things count only once they have lasted `patience`.
pub fn find(metrics: &Metrics, long_calls: &[LongCall], patience: Duration) -> Vec<Holdup> {
    let mut search = Search { found: Vec::new(), patience, gauged_at: metrics.gauged_at };
    for call in long_calls {
        search.handler(call);
    }
    let mut replicas = metrics.connectors.get("replica").into_iter().flat_map(|all| all.values());
    let waits_for_replica = replicas.any(|replica| replica.outage.is_some());
    if let Some(time) = search.lasting(metrics.committing_since).filter(|_| !waits_for_replica) {
        let suspect = if metrics.replica.is_some() {
            "the data folder's disk, and at the replica"
        } else {
            "the data folder's disk"
        };
        let message =
            format!("a commit has not ended in {}; look at {suspect}", span(time.as_secs()));
        search.add(Kind::Commit, "", time, true, message);
    }
    for (&role, connectors) in &metrics.connectors {
        for (name, own) in connectors {
            search.connector(role, name, own, metrics.sinks.get(name).filter(|_| role == "sink"));
        }
    }
    if metrics.phase == Phase::Running && !search.is_engine_blocked() {
        search.gauges(metrics);
    }
    search.found.sort_by_key(|holdup| (!holdup.is_stuck, holdup.kind));
    search.found
}

/// A sink's name in a sentence, and the words for its rows that wait.
fn sink_and_rows(stream: &str, sink: &SinkMetrics) -> (String, String) {
    (
        format!("the sink of `{stream}` ({})", sink.description),
        format!(", with {} waiting", counted(sink.unpublished_rows, "row")),
    )
}

struct Search {
    found: Vec<Holdup>,
    patience: Duration,
    gauged_at: Option<Instant>,
}

impl Search {
    /// The engine's gauges then stand still, and all that waits is waiting for the same thing.
    fn is_engine_blocked(&self) -> bool {
        self.found
            .iter()
            .any(|own| matches!(own.kind, Kind::Handler | Kind::Commit | Kind::Replica))
    }

    fn has(&self, kind: Kind, name: &str) -> bool {
        self.found.iter().any(|known| known.kind == kind && known.name == name)
    }

    /// What only the engine's gauges tell of.
    fn gauges(&mut self, metrics: &Metrics) {
        for (stream, own) in &metrics.sinks {
            if let Some(time) = self.lasting_in_gauges(own.oldest_unpublished) {
                let (what, waiting) = sink_and_rows(stream, own);
                let message = format!("{what} is {} behind{waiting}", span(time.as_secs()));
                self.add(Kind::Sink, stream, time, false, message);
            }
        }
        for (id, own) in metrics.computations.iter().filter(|(_, own)| !own.is_held_back) {
            self.inbox(id, own);
        }
        for (stream, &since) in &metrics.full_subscriptions {
            if let Some(time) = self.lasting_in_gauges(Some(since)) {
                let message = format!(
                    "a subscriber to `{stream}` has been too far behind for {}; read it, or drop it",
                    span(time.as_secs())
                );
                self.add(Kind::Subscriber, stream, time, true, message);
            }
        }
        for (name, own) in &metrics.sources {
            // One that fails may well have rows.
            if !self.has(Kind::Source, name) {
                self.input(name, own);
            }
        }
    }

    /// It may have ended since the gauges were set, so the time since then does not count.
    fn lasting_in_gauges(&self, since: Option<Instant>) -> Option<Duration> {
        let time = self.gauged_at?.saturating_duration_since(since?);
        (time >= self.patience).then_some(time)
    }

    fn lasting(&self, since: Option<Instant>) -> Option<Duration> {
        since.map(|since| since.elapsed()).filter(|&time| time >= self.patience)
    }

    /// The first of a kind and a name stands for the rest.
    fn add(&mut self, kind: Kind, name: &str, time: Duration, is_stuck: bool, message: String) {
        if !self.has(kind, name) {
            self.found.push(Holdup {
                kind,
                name: name.to_owned(),
                seconds: time.as_secs(),
                is_stuck,
                message,
            });
        }
    }

    fn handler(&mut self, LongCall { computation, key, time }: &LongCall) {
        let key = key.as_ref().map(|key| format!(" on the key {key}")).unwrap_or_default();
        let message = format!(
            "the handler of `{computation}` has kept its thread for {}{key}; it loops, or blocks where no `timeout` can end it",
            span(time.as_secs())
        );
        self.add(Kind::Handler, computation, *time, true, message);
    }

    fn connector(
        &mut self,
        role: &str,
        name: &str,
        own: &ConnectorMetrics,
        sink: Option<&SinkMetrics>,
    ) {
        let kind = match role {
            "sink" => Kind::Sink,
            "source" => Kind::Source,
            "replica" => Kind::Replica,
            _ => Kind::Table,
        };
        let (what, waiting) = match sink {
            Some(sink) => sink_and_rows(name, sink),
            None => (format!("the {role} `{name}`"), String::new()),
        };

        if let Some((cause, since)) = own.outage.as_ref().zip(own.failing_since) {
            let time = since.elapsed();
            let message =
                format!("{what} has been failing for {}{waiting}: {cause}", span(time.as_secs()));
            // A table keeps its old rows.
            self.add(kind, name, time, time >= self.patience && kind != Kind::Table, message);
        } else if let Some(time) = self.lasting(own.busy_since) {
            let message = format!("{what} has been blocked for {}{waiting}", span(time.as_secs()));
            self.add(kind, name, time, true, message);
        }
    }

    fn inbox(&mut self, id: &str, own: &ComputationMetrics) {
        let Some(time) = self.lasting_in_gauges(own.oldest_in_inbox) else { return };
        let waiting = counted(own.inbox_messages.unwrap_or(0), "message");
        let effect =
            if own.is_inbox_full { ", and its full inbox holds its sources back" } else { "" };
        let message = format!(
            "the calls of `{id}` are {} behind, with {waiting} waiting{effect}; look at its service, `concurrency` and `rate`",
            span(time.as_secs())
        );
        self.add(Kind::Inbox, id, time, false, message);
    }

    fn input(&mut self, name: &str, own: &SourceMetrics) {
        if let Some((path, since)) = &own.missing {
            let message = format!("the input `{name}` waits for {path}, which does not exist");
            self.add(Kind::Input, name, since.elapsed(), false, message);
        } else if let Some(time) = self.lasting_in_gauges(own.empty_since) {
            if own.activity == Activity::CaughtUp {
                let effect = if own.holds_time { ", which holds event time back" } else { "" };
                let message = format!("the input `{name}` has had no row yet{effect}");
                self.add(Kind::Input, name, time, false, message);
            }
        } else if let Some(holder) = &own.holder {
            self.event_time(name, holder);
        }
    }

    fn event_time(&mut self, name: &str, holder: &Holder) {
        let silence = holder.silent_seconds.map(Duration::from_secs);
        let Some(time) = silence.filter(|&time| time >= self.patience) else { return };
        let at = holder.watermark.map(|time| format!(" at {}", Timestamp::from_secs(time)));
        let (state, advice) = match holder.unconfirmed_time {
            _ if holder.has_open_transaction => {
                ("has an open transaction".to_owned(), "look at its producer")
            }
            Some(time) => (
                format!(
                    "has jumped to {}, and waits for more rows to agree",
                    Timestamp::from_secs(time)
                ),
                "if its rows are often that far apart, raise `max_lead` in `#[event_time]`",
            ),
            None => (
                "is silent".to_owned(),
                "to move on without it, set `#[event_time(idle_after = \"1m\")]`",
            ),
        };
        let message = format!(
            "{} of `{name}` {state}, which holds event time back{}; {advice}",
            holder.partition,
            at.unwrap_or_default()
        );
        self.add(Kind::EventTime, name, time, false, message);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATIENCE: Duration = Duration::from_secs(10);

    /// A sink and an inbox whose rows had `waited` when the gauges were set.
    fn waiting_for(waited: Duration, gauges_age: Duration) -> Metrics {
        let gauged_at = Instant::now() - gauges_age;
        let mut metrics =
            Metrics { phase: Phase::Running, gauged_at: Some(gauged_at), ..Metrics::default() };
        metrics.sinks.entry("totals".into()).or_default().oldest_unpublished =
            Some(gauged_at - waited);
        metrics.computation("ask").oldest_in_inbox = Some(gauged_at - waited);
        metrics
    }

    fn kinds(metrics: &Metrics) -> Vec<Kind> {
        find(metrics, &[], PATIENCE).iter().map(|holdup| holdup.kind).collect()
    }

    #[test]
    fn a_wait_does_not_grow_while_the_engine_cannot_see_its_end() {
        assert_eq!(kinds(&waiting_for(PATIENCE, Duration::ZERO)), [Kind::Sink, Kind::Inbox]);
        assert_eq!(kinds(&waiting_for(Duration::ZERO, PATIENCE)), []);
    }

    #[test]
    fn nothing_is_blamed_that_waits_for_a_commit() {
        let mut metrics = waiting_for(PATIENCE, Duration::ZERO);
        metrics.committing_since = Some(Instant::now() - PATIENCE);
        assert_eq!(kinds(&metrics), [Kind::Commit]);
    }

    #[test]
    fn a_service_is_not_blamed_while_its_results_have_no_room() {
        let mut metrics = waiting_for(PATIENCE, Duration::ZERO);
        metrics.computation("ask").is_held_back = true;
        assert_eq!(kinds(&metrics), [Kind::Sink]);
    }
}
