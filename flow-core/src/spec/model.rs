//! The parts of a spec that have a meaning here. Times are whole seconds, as on a cluster.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use super::{Class, Family, Role, StateKind};
use crate::schema::Schema;
use crate::yson::{Map, Yson};

/// The parameter that names a computation's window, join or the like. Only people read it.
pub const OPERATOR_PARAMETER: &str = "flow_operator";

/// The key of a config that says, by stream, how far event time had come in a data folder that was
/// handed over. Each computation gets those of its inputs as a parameter of the same name.
pub const HANDED_OVER_WATERMARKS: &str = "handed_over_watermarks";

/// A pipeline.
#[derive(Clone, Default)]
pub struct Spec {
    /// The HTTP proxy of its cluster.
    pub cluster_url: Option<String>,
    /// By id.
    pub computations: BTreeMap<String, ComputationSpec>,
    /// The streams between computations.
    pub streams: BTreeMap<String, Schema>,
    /// By id.
    pub resources: BTreeMap<String, ResourceSpec>,
    /// The ids of the throttlers in the dynamic spec.
    pub throttlers: Vec<String>,
    /// The paths of keys that only tune a cluster.
    pub tuning: Vec<String>,
    /// The paths of keys that change results in ways that only a cluster implements.
    pub cluster_only: Vec<String>,
}

/// A computation, with its part of the dynamic spec.
#[derive(Clone, Default)]
pub struct ComputationSpec {
    /// Its id.
    pub id: String,
    /// Its class as written.
    pub class_name: String,
    /// `None` for a class that is compiled into the cluster's own binary.
    pub class: Option<Class>,
    /// `group_by_schema`.
    pub key: Schema,
    /// Whether the key may start with something other than a hash.
    pub allows_any_key: bool,
    /// The streams that it reads.
    pub inputs: Vec<String>,
    /// The streams that it writes.
    pub outputs: Vec<String>,
    /// `source_streams`.
    pub sources: Vec<Connector>,
    /// `sinks`.
    pub sinks: Vec<Connector>,
    /// `timer_streams`.
    pub timers: Vec<TimerSpec>,
    /// `key_visitor_streams`.
    pub visitors: Vec<VisitorSpec>,
    /// `streams_dependency`, as written.
    pub dependencies: BTreeMap<String, Vec<String>>,
    /// `allow_timer_self_dependency`.
    pub timers_may_rearm: bool,
    /// `allow_batching_with_relaxed_guarantees`.
    pub allows_batching: bool,
    /// Internal states, then managers, then joiners.
    pub states: Vec<StateSpec>,
    /// `state_joiners`, which read another computation's internal state.
    pub state_joiners: Vec<StateJoiner>,
    /// `event_timestamp_assigner`.
    pub assigner: Option<Assigner>,
    /// `watermark_generator`.
    pub generator: Option<Generator>,
    /// `watermark_alignment`.
    pub alignment: Option<Alignment>,
    /// `required_resource_ids`.
    pub resources: Vec<ResourceReference>,
    /// `parameters`.
    pub parameters: Map,
    /// `parameters` of the dynamic spec.
    pub dynamic_parameters: Map,
    /// By input, see [`HANDED_OVER_WATERMARKS`].
    pub least_watermarks: BTreeMap<String, u64>,
    /// The dynamic limits on a batch.
    pub limits: BatchLimits,
    /// `timer_store_count_limit`, which is per partition.
    pub timer_limit: usize,
    /// Whether only the nearest timers count against that.
    pub pages_timers: bool,
    /// The fewest partitions that the dynamic spec asks for.
    pub partitions: usize,
    /// The throttlers of its input rows and of its input bytes.
    pub throttlers: [Option<String>; 2],
}

/// A source or a sink.
#[derive(Clone, Default)]
pub struct Connector {
    /// Its id.
    pub id: String,
    /// Its class; empty where the config is still to give one.
    pub class_name: String,
    /// The streams that a sink reads.
    pub inputs: Vec<String>,
    /// Its static and dynamic parameters together.
    pub parameters: Map,
}

/// The clock that fires a timer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeKind {
    /// The event-time watermark.
    #[default]
    EventTime,
    /// The system-time watermark.
    SystemTime,
    /// The wall clock.
    CurrentTime,
}

impl TimeKind {
    /// Its `time_type` in a config.
    pub fn name(self) -> &'static str {
        match self {
            Self::EventTime => "event_time",
            Self::SystemTime => "system_time",
            Self::CurrentTime => "current_time",
        }
    }
}

/// A timer stream.
#[derive(Clone)]
pub struct TimerSpec {
    /// Its id.
    pub id: String,
    /// Its clock.
    pub kind: TimeKind,
    /// The streams whose watermarks fire it, with delays, if not its dependencies.
    pub watches: Option<Vec<(String, u64)>>,
    /// Whether timers with one key and trigger merge.
    pub deduplicates: bool,
    /// Whether it is recomputed and not stored.
    pub swift: bool,
}

/// A key visitor.
#[derive(Clone)]
pub struct VisitorSpec {
    /// Its id.
    pub id: String,
    /// The internal states to scan.
    pub names: Option<Vec<String>>,
    /// The external states to scan.
    pub external_names: Option<Vec<String>>,
    /// The streams whose end starts the last pass, if not all inputs.
    pub upstream: Option<Vec<String>>,
    /// How often each key is visited.
    pub period: u64,
    /// Whether the visits end when the input does.
    pub finite: bool,
    /// Whether one more pass follows the end of input.
    pub final_pass: bool,
}

/// A state that a companion is sent.
#[derive(Clone)]
pub struct StateSpec {
    /// Its name.
    pub name: String,
    /// Who owns it.
    pub kind: StateKind,
    /// The class of its manager or joiner, where one is written.
    pub class_name: Option<String>,
    /// Its table.
    pub path: Option<String>,
    /// `join_on.key_schema_override`.
    pub key_override: Option<Schema>,
    /// `join_on.key_provider_streams`.
    pub key_providers: Option<Vec<String>>,
    /// `auto_preload`.
    pub preloads: bool,
}

/// An entry of `state_joiners`.
#[derive(Clone)]
pub struct StateJoiner {
    /// Its name.
    pub name: String,
    /// The computation whose state it reads.
    pub computation: String,
    /// `join_on.key_schema_override`.
    pub key_override: Option<Schema>,
}

/// Where a computation's outputs take their event time from.
#[derive(Clone)]
pub struct Assigner {
    /// The column.
    pub column: String,
    /// What the column holds.
    pub format: TimeFormat,
    /// Whether a time in the future is lowered to now.
    pub limit_by_system_time: bool,
}

/// How a column holds event time.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
pub enum TimeFormat {
    /// Unix seconds.
    #[default]
    #[serde(rename = "seconds")]
    Seconds,
    /// Unix milliseconds.
    #[serde(rename = "milli_seconds")]
    Millis,
    /// Text.
    #[serde(rename = "iso8601")]
    Iso8601,
}

/// How a source's watermark follows its rows.
#[derive(Clone, Default)]
pub struct Generator {
    /// How far behind the latest event time it stays.
    pub out_of_orderness: u64,
    /// After how long a silent partition is idle, and what share of them may be.
    pub idle: Option<(Duration, f64)>,
}

/// How a source waits for slower ones.
#[derive(Clone)]
pub struct Alignment {
    /// The sources that it keeps pace with.
    pub group: String,
    /// How far ahead of them it may read.
    pub drift_bound: u64,
    /// Streams that it stays behind, and by how much.
    pub read_delays: Vec<(String, u64)>,
}

/// The limits that the dynamic spec puts on a batch.
#[derive(Clone, Copy, Default)]
pub struct BatchLimits {
    /// `max_rows_per_batch`.
    pub rows: Option<usize>,
    /// `max_bytes_per_batch`.
    pub bytes: Option<usize>,
    /// `max_keys_per_batch`.
    pub keys: Option<usize>,
}

/// A resource, with its part of the dynamic spec.
#[derive(Clone, Default)]
pub struct ResourceSpec {
    /// `resource_class_name`.
    pub class_name: String,
    /// `parameters`.
    pub parameters: Map,
    /// `parameters` of the dynamic spec.
    pub dynamic_parameters: Map,
    /// `dependencies`.
    pub dependencies: Vec<ResourceReference>,
    /// `preload_required`.
    pub preloads: bool,
    /// `always_on`.
    pub always_on: bool,
}

/// The use of a resource by a computation or another resource.
#[derive(Clone)]
pub struct ResourceReference {
    /// The resource.
    pub id: String,
    /// The name that the user's code knows it by.
    pub alias: String,
    /// Whether the controller loads it too.
    pub on_controller: bool,
}

impl Spec {
    /// The computation that writes a stream.
    pub fn producer(&self, stream: &str) -> Option<&ComputationSpec> {
        self.computations
            .values()
            .find(|computation| computation.outputs.iter().any(|id| id == stream))
    }

    /// The computations that read a stream.
    pub fn consumers(&self, stream: &str) -> impl Iterator<Item = &ComputationSpec> {
        self.computations
            .values()
            .filter(move |computation| computation.inputs.iter().any(|id| id == stream))
    }
}

impl Connector {
    /// Its class without the namespaces.
    pub fn short_class(&self) -> &str {
        self.class_name.rsplit("::").next().unwrap_or_default()
    }
}

impl StateSpec {
    /// Whether it is the external state that a joiner reads: by its path, or else by its name.
    pub fn is_joined_as(&self, joined: &Self) -> bool {
        self.kind == StateKind::External
            && match (&self.path, &joined.path) {
                (Some(own), Some(theirs)) => own == theirs,
                _ => self.name == joined.name,
            }
    }

    /// Whether it is the rows of a sorted dynamic table, as with the default manager or joiner.
    pub fn is_in_a_plain_table(&self) -> bool {
        let is_default = |class: &str| class.contains("TSimpleExternalState");
        self.kind != StateKind::Internal && self.class_name.as_deref().is_none_or(is_default)
    }
}

impl ResourceSpec {
    /// The class in the companion, for a resource that lives there.
    pub fn companion_class(&self) -> Option<&str> {
        self.parameters
            .get("companion_resource_class")?
            .as_str()
            .filter(|_| self.class_name == super::RESOURCE_CLASS)
    }
}

impl ComputationSpec {
    /// Its place in the config.
    pub fn path(&self) -> String {
        format!("spec/computations/{}", self.id)
    }

    /// Its window, its join or the like, in the words of its attribute.
    pub fn operator(&self) -> Option<&str> {
        self.parameters.get(OPERATOR_PARAMETER)?.as_str()
    }

    /// Whether it names the functions to run, in place of the one that has its id.
    pub fn has_function_ids(&self) -> bool {
        self.parameters.get("function_ids").is_some_and(|ids| *ids != Yson::Entity)
    }

    /// Whether a companion runs it.
    pub fn has_code(&self) -> bool {
        self.class.is_some_and(|class| !class.passthrough)
    }

    /// Whether it reads sources.
    pub fn is_source(&self) -> bool {
        self.class.map_or(!self.sources.is_empty(), |class| class.family.is_source())
    }

    /// Whether its output is recomputed and not stored.
    pub fn is_swift(&self) -> bool {
        self.class
            .is_some_and(|class| matches!(class.family, Family::SwiftMap | Family::SwiftSource))
    }

    /// All its streams.
    pub fn streams(&self) -> impl Iterator<Item = (&str, Role)> {
        let inputs = self.inputs.iter().map(|id| (id, Role::Input));
        let sources = self.sources.iter().map(|source| (&source.id, Role::Source));
        let timers = self.timers.iter().map(|timer| (&timer.id, Role::Timer));
        let visitors = self.visitors.iter().map(|visitor| (&visitor.id, Role::Visitor));
        let outputs = self.outputs.iter().map(|id| (id, Role::Output));
        inputs
            .chain(sources)
            .chain(timers)
            .chain(visitors)
            .chain(outputs)
            .map(|(id, role)| (id.as_str(), role))
    }

    /// The ids of its streams that have one of `roles`.
    pub fn ids(&self, roles: &[Role]) -> Vec<&str> {
        self.streams().filter(|(_, role)| roles.contains(role)).map(|(id, _)| id).collect()
    }

    /// What the stream is to this computation.
    pub fn role_of(&self, stream: &str) -> Option<Role> {
        self.streams().find(|(id, _)| *id == stream).map(|(_, role)| role)
    }

    /// The streams that may cause `stream`, with the cluster's defaults applied.
    pub fn causes_of(&self, stream: &str) -> Vec<&str> {
        match (self.dependencies.get(stream), self.role_of(stream)) {
            (Some(listed), _) => listed.iter().map(String::as_str).collect(),
            (None, Some(Role::Timer)) => self.ids(&[Role::Input, Role::Source]),
            (None, Some(Role::Output)) => self.ids(&[Role::Input, Role::Source, Role::Timer]),
            _ => Vec::new(),
        }
    }

    /// The streams whose watermarks fire a timer, each with its delay.
    pub fn watched_by<'s>(&'s self, timer: &'s TimerSpec) -> Vec<(&'s str, u64)> {
        match &timer.watches {
            Some(watches) => watches.iter().map(|(id, delay)| (id.as_str(), *delay)).collect(),
            None => self.causes_of(&timer.id).into_iter().map(|id| (id, 0)).collect(),
        }
    }
}
