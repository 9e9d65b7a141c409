//! The figures in Prometheus's text format.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use super::figures::{ComputationFigures, Stats};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Read = fn(&ComputationFigures) -> Option<u64>;

const PER_COMPUTATION: [(&str, MetricType, &str, Read); 12] = [
    ("flow_messages_in", MetricType::Counter, "Messages handled.", |own| Some(own.messages_in)),
    ("flow_messages_out", MetricType::Counter, "Messages emitted.", |own| Some(own.messages_out)),
    ("flow_timers_fired", MetricType::Counter, "Timers handled.", |own| Some(own.timers_fired)),
    ("flow_timers_set", MetricType::Counter, "Timers set.", |own| Some(own.timers_set)),
    ("flow_late_messages", MetricType::Counter, "Messages behind their watermark.", |own| {
        Some(own.late_messages)
    }),
    ("flow_errors", MetricType::Counter, "Failures that no retry policy took.", |own| {
        Some(own.errors)
    }),
    ("flow_retries", MetricType::Counter, "Failed attempts that are made again.", |own| {
        Some(own.retries)
    }),
    ("flow_dead_letters", MetricType::Counter, "Messages given up on.", |own| {
        Some(own.dead_letters)
    }),
    ("flow_batches", MetricType::Counter, "Batches processed.", |own| Some(own.batches)),
    ("flow_state_keys", MetricType::Gauge, "Values in state at the last commit.", |own| {
        own.state_keys
    }),
    ("flow_pending_timers", MetricType::Gauge, "Timers that have not fired.", |own| {
        own.pending_timers
    }),
    (
        "flow_watermark_lag_seconds",
        MetricType::Gauge,
        "The clock less the input watermark.",
        |own| own.watermark_lag_seconds,
    ),
];

pub fn render(stats: &Stats) -> String {
    let (mut registry, mut page) = (Registry::default(), String::new());
    registry.register_collector(Box::new(Exported(stats.clone())));
    // Writing to a string cannot fail.
    let _ = text::encode(&mut page, &registry);
    page
}

struct Exported(Stats);

impl fmt::Debug for Exported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Exported")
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
    values.into_iter().try_for_each(|(labels, value)| value.encode(metric.encode_family(&labels)?))
}

impl Collector for Exported {
    fn encode(&self, mut out: DescriptorEncoder<'_>) -> fmt::Result {
        use MetricType::{Counter, Gauge};
        let (figures, out) = (self.0.lock(), &mut out);
        let computations =
            || figures.computations.iter().map(|(id, own)| ([("computation", id.as_str())], own));
        for (name, kind, help, read) in PER_COMPUTATION {
            let values = computations().filter_map(|(labels, own)| Some((labels, read(own)?)));
            match kind {
                Counter => family(
                    out,
                    name,
                    kind,
                    help,
                    values.map(|(labels, value)| (labels, ConstCounter::new(value))),
                )?,
                _ => family(
                    out,
                    name,
                    kind,
                    help,
                    values.map(|(labels, value)| (labels, ConstGauge::new(value))),
                )?,
            }
        }
        family(
            out,
            "flow_batch_seconds",
            Counter,
            "Time spent in batches.",
            computations().map(|(labels, own)| (labels, ConstCounter::new(own.batch_seconds))),
        )?;
        let counters = computations().flat_map(|([computation], own)| {
            own.counters.iter().map(move |(name, &count)| {
                ([computation, ("name", *name)], ConstCounter::new(count))
            })
        });
        family(out, "flow_counter", Counter, "The application's own counters.", counters)?;
        let streams = figures
            .streams
            .iter()
            .map(|(id, &count)| ([("stream", id.as_str())], ConstCounter::new(count)));
        family(out, "flow_stream_messages", Counter, "Messages written to the stream.", streams)?;
        let backlogs = figures.sources.iter().filter_map(|(name, source)| {
            Some(([("source", name.as_str())], ConstGauge::new(source.backlog_bytes?)))
        });
        family(out, "flow_source_backlog_bytes", Gauge, "Input that has not been read.", backlogs)?;
        ConstCounter::new(figures.commits).encode(out.encode_descriptor(
            "flow_commits",
            "Epochs committed.",
            None,
            Counter,
        )?)?;
        ConstCounter::new(figures.commit_seconds).encode(out.encode_descriptor(
            "flow_commit_seconds",
            "Time spent in commits.",
            None,
            Counter,
        )?)
    }
}
