//! The cluster's own sources and sinks, as far as a mistake in them can be seen from here.
//!
//! What rests on these lists is a warning: a `flow_server` may be newer, or have classes of its own.

use flow_core::spec::{ComputationSpec, Connector, Problems, Spec};
use flow_core::wording::nearest;
use flow_yt::RichPath;

const KAFKA_CLIENT: &str = "KafkaClient";

/// Each class by its last name, with the parameters that it needs.
type Classes = &'static [(&'static str, &'static [&'static str])];

const SOURCES: Classes = &[
    ("TQueueSource", &["queue_path", "consumer_path"]),
    ("TKafkaSource", &["topic", "group_id"]),
    ("TRandomSource", &[]),
    ("TSource", &[]),
];

const SINKS: Classes = &[
    ("TSyncQueueSink", &["queue_path"]),
    ("TAsyncQueueSink", &["queue_path", "producer_path"]),
    ("TAsyncMultiClusterQueueSink", &["queue_path", "producer_path"]),
    ("TSyncSink", &["table_path"]),
    ("TAsyncSink", &["table_path"]),
    ("TArrivalOrderTableSink", &["table_ttl"]),
    ("TKafkaSink", &["topic"]),
    ("TAtLeastOnceKafkaSink", &["topic"]),
    ("TAsyncHttpSink", &[]),
];

pub fn check(spec: &Spec, computation: &ComputationSpec, problems: &mut Problems) {
    for (list, key, connectors, classes) in [
        ("source_streams", "source_class_name", &computation.sources, SOURCES),
        ("sinks", "sink_class_name", &computation.sinks, SINKS),
    ] {
        for connector in connectors {
            let path = format!("{}/{list}/{}", computation.path(), connector.id);
            if connector.class_name.is_empty() {
                let fix = "and that class's `parameters`; add them";
                problems.error(path, format_args!("on a cluster it needs `{key}` {fix}"));
                continue;
            }
            let mut check = Check { connector, path, problems };
            if let Some(needed) = check.class(classes) {
                check.parameters(needed);
                check.clusters();
                check.streams();
                check.kafka_client(spec, computation);
            }
        }
    }
}

struct Check<'a> {
    connector: &'a Connector,
    path: String,
    problems: &'a mut Problems,
}

impl Check<'_> {
    fn warn(&mut self, below: &str, message: String) {
        self.problems.warning(format_args!("{}{below}", self.path), message);
    }

    fn refuse(&mut self, below: &str, message: String) {
        self.problems.error(format_args!("{}{below}", self.path), message);
    }

    /// The parameters that it needs, if it is a known one.
    fn class(&mut self, classes: Classes) -> Option<&'static [&'static str]> {
        let class = self.connector.short_class();
        let has_namespace = self.connector.class_name != class;
        let known = classes.iter().find(|(known, _)| *known == class);
        let fix = match (known, nearest(class, classes.iter().map(|&(known, _)| known))) {
            (Some((_, needed)), _) if has_namespace => return Some(needed),
            (Some(_), _) => "write its whole name, which starts with `NYT::NFlow::`".to_owned(),
            (None, Some(near)) => format!("did you mean `{near}`?"),
            (None, None) if has_namespace => return None,
            (None, None) => "files, PostgreSQL and HTTP inputs exist only on one machine, so use a queue, a table or Kafka".to_owned(),
        };
        self.warn("", format!("the class `{class}` is not a known one; {fix}"));
        None
    }

    fn parameters(&mut self, needed: &[&str]) {
        let Connector { parameters, .. } = self.connector;
        let class = self.connector.short_class();
        for name in needed.iter().filter(|name| parameters.get(name).is_none()) {
            let given = parameters.iter().filter_map(|(key, _)| str::from_utf8(key).ok());
            let fix = match nearest(name, given.filter(|key| !needed.contains(key))) {
                Some(typo) => format!("is `{typo}` a typo?"),
                None => "add it".to_owned(),
            };
            self.warn("/parameters", format!("a {class} needs `{name}`; {fix}"));
        }
    }

    fn clusters(&mut self) {
        let class = self.connector.short_class();
        let names = match class {
            "TQueueSource" => ["queue_path", "consumer_path"],
            "TAsyncQueueSink" => ["queue_path", "producer_path"],
            _ => return,
        };
        let mut clusters = Vec::new();
        for name in names {
            let problem = match self.connector.parameters.get(name).map(RichPath::read) {
                None => continue,
                Some(Ok(RichPath { cluster: Some(cluster), .. })) => {
                    clusters.push(cluster);
                    continue;
                }
                Some(Ok(path)) => {
                    format!("a {class} needs the cluster here; write \"<cluster=NAME>{path}\"")
                }
                Some(Err(error)) => error.to_string(),
            };
            self.refuse(&format!("/parameters/{name}"), problem);
        }
        if let ("TAsyncQueueSink", [queue, producer]) = (class, &clusters[..])
            && queue != producer
        {
            let problem = format!("the queue is on `{queue}` and its producer on `{producer}`");
            self.refuse("/parameters", format!("{problem}; put them on one cluster"));
        }
    }

    fn streams(&mut self) {
        let class = self.connector.short_class();
        let count = self.connector.inputs.len();
        if count != 1 && (class.ends_with("QueueSink") || class.ends_with("KafkaSink")) {
            let problem = format!("a {class} takes one stream, and this has {count}");
            self.refuse("/input_stream_ids", format!("{problem}; give each stream a sink"));
        }
    }

    fn kafka_client(&mut self, spec: &Spec, computation: &ComputationSpec) {
        if !self.connector.short_class().contains("Kafka") {
            return;
        }
        let reference = computation.resources.iter().find(|used| used.alias == KAFKA_CLIENT);
        let client = reference
            .filter(|used| used.on_controller)
            .and_then(|used| spec.resources.get(&used.id));
        if client.is_none_or(|client| client.parameters.get("bootstrap_servers").is_none()) {
            self.warn("", format!(
                "it needs the resource `{KAFKA_CLIENT}`, a `NYT::NFlow::TKafkaClient` with `bootstrap_servers`; \
                 add that, and list it in `required_resource_ids` for the worker and the controller"
            ));
        }
    }
}
