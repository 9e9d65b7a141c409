//! The metrics in Prometheus's text format.

use std::fmt;

use flow_host::metrics::{
    ComputationMetrics, Histogram, Metrics, PartitionMetrics, ReplicaRole, SinkMetrics,
    SourceMetrics, Stats,
};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{
    DescriptorEncoder, EncodeMetric, MetricEncoder, NoLabelSet, text,
};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A metric that has a value for each computation, source or partition.
struct Metric<Of, T> {
    name: &'static str,
    help: &'static str,
    read: fn(&Of) -> T,
}

const COUNTERS: &[Metric<ComputationMetrics, u64>] = &[
    Metric { name: "flow_messages_in", help: "Messages handled.", read: |own| own.messages_in },
    Metric { name: "flow_messages_out", help: "Messages emitted.", read: |own| own.messages_out },
    Metric { name: "flow_timers_fired", help: "Timers handled.", read: |own| own.timers_fired },
    Metric { name: "flow_timers_set", help: "Timers set.", read: |own| own.timers_set },
    Metric {
        name: "flow_late_messages",
        help: "Messages behind their watermark.",
        read: |own| own.late_messages,
    },
    Metric {
        name: "flow_dropped_messages",
        help: "Messages that came too late for an operator with `late = drop`.",
        read: |own| own.dropped_messages,
    },
    Metric {
        name: "flow_kept_late_messages",
        help: "Messages that came too late for an operator, and were kept as dead letters.",
        read: |own| own.kept_late_messages,
    },
    Metric {
        name: "flow_errors",
        help: "Failures that no retry policy took.",
        read: |own| own.errors,
    },
    Metric {
        name: "flow_retries",
        help: "Failed attempts that are made again.",
        read: |own| own.retries,
    },
    Metric {
        name: "flow_dead_letters",
        help: "Messages given up on.",
        read: |own| own.dead_letters,
    },
    Metric { name: "flow_batches", help: "Batches processed.", read: |own| own.batches.count() },
];

/// A gauge is left out where this process does not know it.
const GAUGES: &[Metric<ComputationMetrics, Option<u64>>] = &[
    Metric {
        name: "flow_state_keys",
        help: "Values in state at the last commit.",
        read: |own| own.state_keys,
    },
    Metric {
        name: "flow_pending_timers",
        help: "Timers that have not fired.",
        read: |own| own.pending_timers,
    },
    Metric {
        name: "flow_inbox_messages",
        help: "Messages and timers that wait for an async call.",
        read: |own| own.inbox_messages,
    },
    Metric {
        name: "flow_window_keys",
        help: "Keys with an open window at the last commit.",
        read: |own| own.window_keys,
    },
];

const SOURCE_GAUGES: &[Metric<SourceMetrics, Option<u64>>] = &[
    Metric {
        name: "flow_source_backlog_bytes",
        help: "Input that has not been handled.",
        read: |own| own.backlog.bytes,
    },
    Metric {
        name: "flow_source_backlog_records",
        help: "Records of a topic that have not been handled.",
        read: |own| own.backlog.records,
    },
    Metric {
        name: "flow_source_backlog_seconds",
        help: "The age of the oldest of them.",
        read: |own| own.backlog.seconds,
    },
    Metric {
        name: "flow_source_slot_lag_bytes",
        help: "The server's log that its replication slot has not confirmed.",
        read: |own| own.slot.slot_lag_bytes,
    },
    Metric {
        name: "flow_source_retained_log_bytes",
        help: "The server's log that its replication slot holds.",
        read: |own| own.slot.retained_log_bytes,
    },
];

const PARTITION_GAUGES: &[Metric<PartitionMetrics, Option<u64>>] = &[
    Metric {
        name: "flow_partition_backlog_bytes",
        help: "Input that has not been handled.",
        read: |own| own.backlog.bytes,
    },
    Metric {
        name: "flow_partition_backlog_records",
        help: "Records that have not been handled.",
        read: |own| own.backlog.records,
    },
    Metric {
        name: "flow_partition_backlog_seconds",
        help: "The age of the oldest of them.",
        read: |own| own.backlog.seconds,
    },
];

pub fn render(stats: &Stats) -> Result<String, fmt::Error> {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(Exported(stats.clone())));

    let mut page = String::new();
    text::encode(&mut page, &registry)?;
    Ok(page)
}

struct Exported(Stats);

impl fmt::Debug for Exported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Exported")
    }
}

impl Collector for Exported {
    fn encode(&self, mut out: DescriptorEncoder<'_>) -> fmt::Result {
        let metrics = self.0.lock();
        encode_computations(&mut out, &metrics)?;
        encode_streams(&mut out, &metrics)?;
        encode_sources(&mut out, &metrics)?;
        encode_connectors(&mut out, &metrics)?;
        encode_partitions(&mut out, &metrics)?;
        encode_sinks(&mut out, &metrics)?;
        encode_replica(&mut out, &metrics)?;
        encode_holdups(&mut out, &metrics)?;
        encode_commits(&mut out, &metrics)
    }
}

fn encode_computations(out: &mut DescriptorEncoder<'_>, metrics: &Metrics) -> fmt::Result {
    let labelled =
        || metrics.computations.iter().map(|(id, own)| (("computation", id.as_str()), own));

    for Metric { name, help, read } in COUNTERS {
        let values = labelled().map(|(label, own)| ([label], ConstCounter::new(read(own))));
        family(out, name, Counter, help, values)?;
    }
    for Metric { name, help, read } in GAUGES {
        let values =
            labelled().filter_map(|(label, own)| Some(([label], ConstGauge::new(read(own)?))));
        family(out, name, Gauge, help, values)?;
    }

    let lags = labelled().filter_map(|(label, own)| {
        Some(([label], ConstGauge::new(own.watermark_lag_seconds? + metrics.age())))
    });
    family(out, "flow_watermark_lag_seconds", Gauge, "The clock less the input watermark.", lags)?;

    let seconds = labelled()
        .map(|(label, own)| ([label], ConstCounter::new(own.batches.total.as_secs_f64())));
    family(out, "flow_batch_seconds", Counter, "Time spent in batches.", seconds)?;
    let times = labelled().map(|(label, own)| ([label], Buckets(&own.batches)));
    family(
        out,
        "flow_handler_duration_seconds",
        MetricType::Histogram,
        "The handlers' time per batch.",
        times,
    )?;

    let mut counters = Vec::new();
    for (label, own) in labelled() {
        for (&name, &count) in &own.counters {
            counters.push(([label, ("name", name)], ConstCounter::new(count)));
        }
    }
    family(out, "flow_counter", Counter, "The application's own counters.", counters)
}

fn encode_streams(out: &mut DescriptorEncoder<'_>, metrics: &Metrics) -> fmt::Result {
    let messages = metrics
        .streams
        .iter()
        .map(|(id, &count)| ([("stream", id.as_str())], ConstCounter::new(count)));
    family(out, "flow_stream_messages", Counter, "Messages written to the stream.", messages)
}

fn encode_sources(out: &mut DescriptorEncoder<'_>, metrics: &Metrics) -> fmt::Result {
    for Metric { name, help, read } in SOURCE_GAUGES {
        let values = metrics.sources.iter().filter_map(|(source, own)| {
            Some(([("source", source.as_str())], ConstGauge::new(read(own)?)))
        });
        family(out, name, Gauge, help, values)?;
    }
    Ok(())
}

fn encode_connectors(out: &mut DescriptorEncoder<'_>, metrics: &Metrics) -> fmt::Result {
    let labelled = || {
        metrics.connectors.iter().flat_map(|(&role, by_name)| {
            by_name.iter().map(move |(name, own)| ([("role", role), ("name", name.as_str())], own))
        })
    };
    let up =
        labelled().map(|(labels, own)| (labels, ConstGauge::new(u64::from(own.outage.is_none()))));
    family(out, "flow_connector_up", Gauge, "0 while it waits out a failure.", up)?;

    let failures = labelled().map(|(labels, own)| (labels, ConstCounter::new(own.failures)));
    family(out, "flow_connector_failures", Counter, "Attempts that have failed.", failures)
}

fn encode_partitions(out: &mut DescriptorEncoder<'_>, metrics: &Metrics) -> fmt::Result {
    let labelled = || {
        metrics.sources.iter().flat_map(|(source, own)| {
            let partitions = own.partitions.iter();
            partitions.map(move |own| {
                ([("source", source.as_str()), ("partition", own.id.as_str())], own)
            })
        })
    };
    for Metric { name, help, read } in PARTITION_GAUGES {
        let values =
            labelled().filter_map(|(labels, own)| Some((labels, ConstGauge::new(read(own)?))));
        family(out, name, Gauge, help, values)?;
    }

    let lags = labelled().filter_map(|(labels, own)| {
        Some((labels, ConstGauge::new(own.lag_seconds? + metrics.age())))
    });
    family(out, "flow_partition_lag_seconds", Gauge, "The clock less its latest event time.", lags)
}

fn encode_sinks(out: &mut DescriptorEncoder<'_>, metrics: &Metrics) -> fmt::Result {
    let labelled =
        || metrics.sinks.iter().map(|(stream, own)| ([("stream", stream.as_str())], own));
    let rows = labelled().map(|(labels, own)| (labels, ConstGauge::new(own.unpublished_rows)));
    family(out, "flow_sink_backlog_rows", Gauge, "Rows that wait to be published.", rows)?;

    let lag =
        |own: &SinkMetrics| own.oldest_unpublished.map_or(0, |since| since.elapsed().as_secs());
    let lags = labelled().map(|(labels, own)| (labels, ConstGauge::new(lag(own))));
    family(out, "flow_sink_lag_seconds", Gauge, "How long the oldest of them has waited.", lags)
}

fn encode_replica(out: &mut DescriptorEncoder<'_>, metrics: &Metrics) -> fmt::Result {
    let Some(replica) = &metrics.replica else { return Ok(()) };
    let standby =
        out.encode_descriptor("flow_standby", "1 while another copy runs.", None, Gauge)?;
    ConstGauge::new(u64::from(replica.role == ReplicaRole::Standby)).encode(standby)?;
    let commit = out.encode_descriptor(
        "flow_replica_commit",
        "The replica's commit that the data folder has.",
        None,
        Gauge,
    )?;
    ConstGauge::new(replica.commit).encode(commit)?;
    let uploaded = out.encode_descriptor(
        "flow_replica_uploaded_bytes",
        "Written to the replica.",
        None,
        Counter,
    )?;
    ConstCounter::new(replica.uploaded_bytes).encode(uploaded)
}

fn encode_holdups(out: &mut DescriptorEncoder<'_>, metrics: &Metrics) -> fmt::Result {
    let holdups = metrics.holdups.iter().map(|holdup| {
        (
            [("kind", holdup.kind.name()), ("name", holdup.name.as_str())],
            ConstGauge::new(holdup.seconds),
        )
    });
    family(out, "flow_holdup_seconds", Gauge, "How long it has held the pipeline back.", holdups)?;

    let ready = out.encode_descriptor("flow_ready", "0 while /ready fails.", None, Gauge)?;
    ConstGauge::new(u64::from(metrics.unreadiness().is_empty())).encode(ready)?;
    let age = out.encode_descriptor(
        "flow_gauges_age_seconds",
        "Since the engine last set its gauges.",
        None,
        Gauge,
    )?;
    ConstGauge::new(metrics.age()).encode(age)
}

fn encode_commits(out: &mut DescriptorEncoder<'_>, metrics: &Metrics) -> fmt::Result {
    let commits = out.encode_descriptor("flow_commits", "Epochs committed.", None, Counter)?;
    ConstCounter::new(metrics.commits.count()).encode(commits)?;

    let seconds =
        out.encode_descriptor("flow_commit_seconds", "Time spent in commits.", None, Counter)?;
    ConstCounter::new(metrics.commits.total.as_secs_f64()).encode(seconds)?;

    let name = "flow_commit_duration_seconds";
    let times = out.encode_descriptor(name, "The time per commit.", None, MetricType::Histogram)?;
    Buckets(&metrics.commits).encode(times)
}

struct Buckets<'a>(&'a Histogram);

impl EncodeMetric for Buckets<'_> {
    fn encode(&self, mut out: MetricEncoder<'_>) -> fmt::Result {
        out.encode_histogram::<NoLabelSet>(
            self.0.total.as_secs_f64(),
            self.0.count(),
            &self.0.buckets(),
            None,
        )
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Histogram
    }
}

fn family<'l, const N: usize>(
    out: &mut DescriptorEncoder<'_>,
    name: &str,
    kind: MetricType,
    help: &str,
    values: impl IntoIterator<Item = ([(&'l str, &'l str); N], impl EncodeMetric)>,
) -> fmt::Result {
    let mut metric = out.encode_descriptor(name, help, None, kind)?;
    for (labels, value) in values {
        // The crate writes a label as it is, and a file's name may hold anything.
        let escape =
            |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        value.encode(metric.encode_family(&labels.map(|(name, text)| (name, escape(text))))?)?;
    }
    Ok(())
}
