//! The cluster's own sources and sinks, as far as a typo in them can be seen from here.

use flow_core::spec::{Connector, Problems};
use flow_core::wording::nearest;

/// Each class by its last name, with the parameters that it needs.
const KNOWN: [(&str, &[&str]); 10] = [
    ("TQueueSource", &["queue_path", "consumer_path"]),
    ("TKafkaSource", &["topic", "group_id"]),
    ("TRandomSource", &[]),
    ("TSyncQueueSink", &["queue_path"]),
    ("TAsyncQueueSink", &["queue_path", "producer_path"]),
    ("TSyncSink", &["table_path"]),
    ("TArrivalOrderTableSink", &["table_ttl"]),
    ("TKafkaSink", &["topic"]),
    ("TAtLeastOnceKafkaSink", &["topic"]),
    ("TAsyncHttpSink", &[]),
];

/// These are warnings: a `flow_server` may be newer than this list, or have classes of its own.
pub fn check(connector: &Connector, path: &str, problems: &mut Problems) {
    let class = connector.class_name.rsplit("::").next().unwrap_or_default();
    let Some((_, needed)) = KNOWN.iter().find(|(known, _)| *known == class) else {
        if let Some(near) = nearest(class, KNOWN.map(|(known, _)| known)) {
            problems.warning(
                path,
                format_args!("the class `{class}` is not a known one; did you mean `{near}`?"),
            );
        }
        return;
    };

    for name in needed.iter().filter(|name| connector.parameters.get(name).is_none()) {
        let given = connector.parameters.iter().filter_map(|(key, _)| str::from_utf8(key).ok());
        let fix = match nearest(name, given.filter(|key| !needed.contains(key))) {
            Some(typo) => format!("is `{typo}` a typo?"),
            None => "add it".to_owned(),
        };
        problems.warning(
            format_args!("{path}/parameters"),
            format_args!("a {class} needs `{name}`; {fix}"),
        );
    }
}
