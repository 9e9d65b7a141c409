//! From a YSON document to its meaning.

use std::cell::RefCell;
use std::time::Duration;

use super::model::*;
use super::node::{Findings, Node};
use super::{Class, Problems, StateKind};
use crate::Result;
use crate::wording::choices;
use crate::yson::{Map, Yson};

/// A worker's default.
const TIMER_LIMIT: usize = 250_000;

pub(crate) fn read(document: &Yson, problems: &mut Problems) -> Spec {
    let findings =
        RefCell::new(Findings { problems: std::mem::take(problems), ..Findings::default() });
    let mut spec = pipeline(&Node::new(document, "", &findings));
    let findings = findings.into_inner();
    *problems = findings.problems;
    spec.tuning = findings.tuning;
    spec.cluster_only = findings.cluster_only;
    spec
}

impl ComputationSpec {
    /// Reads the two specs that a worker sends for one computation.
    pub fn from_yson(id: &str, spec: &Yson, dynamic: &Yson) -> Result<Self> {
        let findings = RefCell::default();
        let spec = computation(
            id,
            &Node::new(spec, "spec", &findings),
            &Node::new(dynamic, "dynamic_spec", &findings),
        );
        findings.into_inner().problems.into_result()?;
        Ok(spec)
    }
}

fn pipeline(root: &Node<'_>) -> Spec {
    let spec = root.key("spec");
    let dynamic = root.key("dynamic_spec");
    let dynamic_computations = dynamic.key("computations");
    let dynamic_resources = dynamic.key("resources");
    let mut read = Spec { cluster_url: root.key("cluster_url").get(), ..Spec::default() };
    for (id, node) in spec.key("computations").entries() {
        read.computations
            .insert(id.clone(), computation(&id, &node, &dynamic_computations.entry(&id)));
    }

    for (id, node) in dynamic_computations.entries() {
        if !read.computations.contains_key(&id) {
            node.warning(format_args!(
                "there is no such computation; {}",
                choices(&id, read.computations.keys().map(String::as_str))
            ));
        }
    }

    for (id, node) in spec.key("streams").entries() {
        let schema = node.key("schema");
        for column in schema.get::<Yson>().as_ref().and_then(Yson::as_list).unwrap_or_default() {
            if column
                .get("sort_order")
                .or(column.get("expression"))
                .is_some_and(|value| *value != Yson::Entity)
            {
                schema.error(
                    "a stream's columns have no `sort_order` or `expression`; take them out",
                );
            }
        }
        read.streams.insert(id, schema.required());
        node.tuning(&["class_name", "migration_function"]);
        node.finish();
    }

    for (id, node) in spec.key("resources").entries() {
        read.resources.insert(id.clone(), resource(&node, &dynamic_resources.entry(&id)));
    }

    read.throttlers = dynamic.key("throttlers").entries().into_iter().map(|(id, _)| id).collect();
    spec.tuning(&["failure_handler", "binary_version", "binary_checksum"]);
    dynamic.tuning(&[
        "job_tracker",
        "job_manager",
        "controller_connector",
        "message_distributor",
        "target_state",
    ]);
    for key in [
        "path",
        "proxy_role",
        "vanilla",
        "set_flow_core_target",
        "abort_on_unrecognized_options",
        "abort_on_specs_parseability_error",
        "address_resolver",
        "clients_cache",
        "direct_controller_commands",
        "logging",
    ] {
        root.key(key);
    }

    root.finish();
    spec.finish();
    dynamic.finish();
    read
}

fn computation(id: &str, node: &Node<'_>, dynamic: &Node<'_>) -> ComputationSpec {
    let class_name: String = node.key("computation_class_name").required();
    let parameters = node.key("parameters");
    let strategy = node.key("watermark_strategy");
    let each = |key| node.key(key).entries().into_iter();
    let connectors = |key, class_key| {
        let dynamic = dynamic.key(key);
        each(key).map(|(id, node)| connector(&node, &dynamic.entry(&id), id, class_key)).collect()
    };
    let dynamic_visitors = dynamic.key("key_visitor_streams");
    let internal = parameters
        .key("internal_states")
        .or_default::<Vec<String>>()
        .into_iter()
        .map(internal_state);
    let managers =
        each("external_state_managers").map(|(name, node)| table(name, &node, StateKind::External));
    let joiners =
        each("external_state_joiners").map(|(name, node)| table(name, &node, StateKind::Joined));
    let spec = ComputationSpec {
        id: id.to_owned(),
        class: Class::named(&class_name),
        class_name,
        key: node.key("group_by_schema").or_default(),
        allows_any_key: node.key("experimental_enable_non_uint_key").or_default(),
        inputs: node.key("input_stream_ids").or_default(),
        outputs: node.key("output_stream_ids").or_default(),
        sources: connectors("source_streams", "source_class_name"),
        sinks: connectors("sinks", "sink_class_name"),
        timers: each("timer_streams").map(|(id, node)| timer(id, &node)).collect(),
        visitors: each("key_visitor_streams")
            .map(|(id, node)| visitor(&node, &dynamic_visitors.entry(&id), id))
            .collect(),
        dependencies: node.key("streams_dependency").or_default(),
        timers_may_rearm: node.key("allow_timer_self_dependency").or_default(),
        allows_batching: parameters.key("allow_batching_with_relaxed_guarantees").or_default(),
        states: internal.chain(managers).chain(joiners).collect(),
        state_joiners: each("state_joiners")
            .map(|(name, node)| state_joiner(name, &node))
            .collect(),
        assigner: assigner(&strategy.key("event_timestamp_assigner")),
        generator: generator(&strategy.key("watermark_generator")),
        alignment: alignment(&strategy.key("watermark_alignment")),
        resources: references(&node.key("required_resource_ids")),
        least_watermarks: parameters.key(HANDED_OVER_WATERMARKS).or_default(),
        parameters: parameters.or_default(),
        dynamic_parameters: dynamic.key("parameters").or_default(),
        limits: BatchLimits {
            rows: dynamic.key("max_rows_per_batch").size(),
            bytes: dynamic.key("max_bytes_per_batch").size(),
            keys: dynamic.key("max_keys_per_batch").size(),
        },
        timer_limit: dynamic.key("timer_store_count_limit").size().unwrap_or(TIMER_LIMIT),
        pages_timers: node.key("timer_store_backend").or_default::<String>() == "paged",
        partitions: ["desired_partition_count", "min_partition_count"]
            .into_iter()
            .find_map(|key| dynamic.key("parameters").key(key).size())
            .unwrap_or(1),
        throttlers: ["input_rows_throttler_id", "input_bytes_throttler_id"]
            .map(|key| dynamic.key(key).get()),
    };
    note_cluster_settings(node, dynamic, &parameters, &strategy);
    node.finish();
    dynamic.finish();
    strategy.finish();
    spec
}

/// Notes the keys of a computation that only a cluster reads, so that they are not taken for typos.
fn note_cluster_settings(
    node: &Node<'_>,
    dynamic: &Node<'_>,
    parameters: &Node<'_>,
    strategy: &Node<'_>,
) {
    node.tuning(&[
        "input_ordering",
        "distribution_ordering",
        "heavy_hitters",
        "pivot_finder",
        "worker_group",
        "use_compact_input_messages",
        "timer_store_backend",
        "timer_page_size",
        "max_local_message_byte_size",
    ]);
    node.cluster_only(&["state_joiners", "process_function_graph"]);
    // A C++ companion finds its code by these.
    node.key("processing_function");
    node.key("processing_function_parameters");
    parameters.tuning(&["processing_mode"]);
    strategy.tuning(&["watermark_percentile"]);
    dynamic.tuning(&[
        "batch_duration",
        "empty_batch_backoff",
        "timer_store_byte_size_limit",
        "state_manager",
        "input_rows_throttler_id",
        "input_bytes_throttler_id",
        "external_state_managers",
        "external_state_joiners",
    ]);
    dynamic.cluster_only(&["skip_if_expression", "draining"]);
    dynamic.key("parameters").tuning(&[
        "desired_partition_count",
        "min_partition_count",
        "max_partition_count",
    ]);
}

fn connector(
    node: &Node<'_>,
    dynamic: &Node<'_>,
    id: String,
    class_key: &'static str,
) -> Connector {
    let parameters = [node, dynamic].map(|node| node.key("parameters").or_default::<Map>());
    let connector = Connector {
        id,
        class_name: node.key(class_key).or_default(),
        inputs: node.key("input_stream_ids").or_default(),
        parameters: parameters
            .iter()
            .flat_map(Map::iter)
            .map(|(key, value)| (key, value.clone()))
            .collect(),
    };
    node.finish();
    connector
}

fn delays(node: &Node<'_>) -> Vec<(String, u64)> {
    node.entries().into_iter().map(|(id, delay)| (id, delay.seconds().unwrap_or(0))).collect()
}

fn timer(id: String, node: &Node<'_>) -> TimerSpec {
    let plain = node.key("streams").get::<Vec<String>>();
    let delayed = node.key("streams_with_delays");
    let timer = TimerSpec {
        id,
        kind: node.key("time_type").or_default(),
        watches: delayed
            .exists()
            .then(|| delays(&delayed))
            .or(plain.map(|ids| ids.into_iter().map(|id| (id, 0)).collect())),
        deduplicates: node.key("deduplicate_equal_timestamps").get().unwrap_or(true),
        swift: node.key("swift").or_default(),
    };
    node.tuning(&["swift"]);
    node.cluster_only(&["delay"]);
    node.finish();
    timer
}

fn visitor(node: &Node<'_>, dynamic: &Node<'_>, id: String) -> VisitorSpec {
    let visitor = VisitorSpec {
        id,
        names: node.key("names").get(),
        external_names: node.key("external_names").get(),
        upstream: node.key("upstream_streams").get(),
        period: dynamic.key("period").seconds().unwrap_or(86_400),
        finite: dynamic.key("finite").get().unwrap_or(true),
        final_pass: dynamic.key("full_final_pass").get().unwrap_or(true),
    };
    node.tuning(&["bucket_count"]);
    node.cluster_only(&["weak_external_names"]);
    dynamic.tuning(&["buffer_row_limit", "max_scan_rows_per_iteration", "background_fill_period"]);
    node.finish();
    dynamic.finish();
    visitor
}

fn internal_state(name: String) -> StateSpec {
    StateSpec {
        name,
        kind: StateKind::Internal,
        class_name: None,
        path: None,
        key_override: None,
        key_providers: None,
        preloads: true,
    }
}

fn table(name: String, node: &Node<'_>, kind: StateKind) -> StateSpec {
    let class_key = if kind == StateKind::Joined {
        "external_state_joiner_class_name"
    } else {
        "external_state_manager_class_name"
    };
    let join_on = node.key("join_on");
    let table = StateSpec {
        name,
        kind,
        class_name: node.key(class_key).get().or(node.key("class_name").get()),
        path: node.key("parameters").key("path").get(),
        key_override: join_on.key("key_schema_override").get(),
        key_providers: join_on.key("key_provider_streams").get(),
        preloads: node.key("auto_preload").get().unwrap_or(true),
    };
    node.tuning(&["client_provider_resource_id", "client_factory_resource_id"]);
    node.finish();
    join_on.finish();
    table
}

fn state_joiner(name: String, node: &Node<'_>) -> StateJoiner {
    let _: String = node.key("state_name").required();
    StateJoiner {
        name,
        computation: node.key("computation_id").required(),
        key_override: node.key("join_on").key("key_schema_override").get(),
    }
}

fn assigner(node: &Node<'_>) -> Option<Assigner> {
    let column = node.key("column").get();
    let format = node.key("format").or_default();
    let limit_by_system_time = node.key("limit_by_system_timestamp").or_default();
    node.finish();
    Some(Assigner { column: column?, format, limit_by_system_time })
}

fn generator(node: &Node<'_>) -> Option<Generator> {
    let idle = node.key("idle_partitions");
    let settings = (
        idle.key("duration").get().unwrap_or(Duration::from_secs(60)),
        idle.key("max_ratio").get().unwrap_or(0.4),
    );
    let out_of_orderness = node.key("out_of_orderness_bound").seconds().unwrap_or(0);
    node.tuning(&["unavailable_partition_groups", "late_data_partitions"]);
    node.cluster_only(&["use_source_watermark"]);
    node.finish();
    idle.finish();
    node.exists().then_some(Generator { out_of_orderness, idle: idle.exists().then_some(settings) })
}

fn alignment(node: &Node<'_>) -> Option<Alignment> {
    let alignment = Alignment {
        group: node.key("group_name").get().unwrap_or_else(|| "default-alignment-group".to_owned()),
        drift_bound: node.key("drift_bound").seconds().unwrap_or(20 * 60),
        read_delays: delays(&node.key("read_delays")),
    };
    node.finish();
    node.exists().then_some(alignment)
}

fn references(node: &Node<'_>) -> Vec<ResourceReference> {
    let reference = |(id, node): (String, Node<'_>)| {
        let alias = node.key("alias").get();
        let on_controller = node.key("controller").get().unwrap_or(true);
        node.key("worker").get::<bool>();
        node.finish();
        ResourceReference { alias: alias.unwrap_or_else(|| id.clone()), id, on_controller }
    };
    node.entries().into_iter().map(reference).collect()
}

fn resource(node: &Node<'_>, dynamic: &Node<'_>) -> ResourceSpec {
    let resource = ResourceSpec {
        class_name: node.key("resource_class_name").required(),
        parameters: node.key("parameters").or_default(),
        dynamic_parameters: dynamic.key("parameters").or_default(),
        dependencies: references(&node.key("dependencies")),
        preloads: node.key("preload_required").or_default(),
        always_on: node.key("always_on").or_default(),
    };
    node.tuning(&["required_capabilities"]);
    node.cluster_only(&["file_providers"]);
    node.finish();
    resource
}
