//! Filling in a config from the code. What the config says is kept.

use std::collections::BTreeSet;

use super::Code;
use super::entry::{Entry, set_default};
use super::handed_over::add_watermarks;
use super::operators::{add_operator, declare_time_operator};
use crate::definition::{Definition, Origin, Passthrough, Registry, TableRole};
use crate::operators::{is_operator_state, is_operator_visitor};
use crate::schema::{Column, Schema, Type, Wire, expression};
use crate::spec::{
    COMPANION_MANAGER, Class, ComputationSpec, Family, MANAGER_CLASS, Problems, RESOURCE_CLASS,
    Spec, StateKind, TimeKind, read, section,
};
use crate::yson::{Map, Yson};

pub(super) fn complete(
    config: Option<Yson>,
    registry: &Registry,
    code: Code,
    problems: &mut Problems,
) -> Yson {
    // Each step looks at what the last one left. Mistakes are reported from the final reading.
    let view = |document: &Yson| read(document, &mut Problems::default());
    let mut document = config.unwrap_or_default();
    let given = view(&document);
    let is_configured = !given.computations.is_empty();
    for definition in registry.computations.values() {
        if is_configured && !given.computations.contains_key(definition.id) {
            problems.warning(
                "spec/computations",
                format_args!("`{}` is in the code but not here, so it is added", definition.id),
            );
        }
        declare(&mut Entry(&mut document, definition.id), definition);
    }

    let with_code = view(&document);
    for passthrough in registry
        .passthroughs
        .iter()
        .filter(|passthrough| with_code.producer(&passthrough.to).is_none())
    {
        declare_passthrough(&mut document, passthrough);
    }

    add_readers(&view(&document), registry, &mut document);
    add_schemas(&view(&document), registry, &mut document);
    let spec = view(&document);
    for computation in spec.computations.values() {
        let mut entry = Entry(&mut document, &computation.id);
        add_keys(&mut entry, computation, &spec, registry);
        add_event_time(&mut entry, computation, registry);
        let definition = registry.computations.get(computation.id.as_str());
        if let Some(operator) = definition.and_then(|definition| definition.operator) {
            add_operator(&mut entry, computation, operator);
        }
    }

    add_resources(&spec, registry, code, &mut document, problems);
    add_watermarks(&spec, &mut document, problems);
    document
}

fn declare(entry: &mut Entry<'_>, definition: &Definition) {
    entry.default(
        &[],
        "computation_class_name",
        Class { family: definition.family, passthrough: false }.name(),
    );
    if definition.family.is_source() {
        add_source(entry);
    }

    entry.include(&[], "input_stream_ids", definition.input_streams().map(|(id, _)| id));
    entry.include(&[], "output_stream_ids", definition.output_streams().map(|(id, _)| id));
    let inputs = || definition.input_streams().map(|(id, _)| id);
    let named = |from: &[Origin]| -> Vec<&str> {
        let streams = from.iter().flat_map(|origin| match origin {
            Origin::Named(name) => vec![*name],
            Origin::Type(record) => definition
                .input_streams()
                .filter(|(_, read)| read.is(record))
                .map(|(id, _)| id)
                .collect(),
        });
        streams.collect()
    };
    for output in definition.outputs.iter().filter(|output| !output.from.is_empty()) {
        entry.default(
            &["streams_dependency"],
            output.stream(),
            Yson::from_iter(named(output.from)),
        );
    }

    for timer in definition.timers {
        let path = ["timer_streams", timer.name];
        entry.edit(&path, |map| {
            // A timer stream that the config has is left whole, since its silence means event time.
            if map.iter().len() == 0 && timer.kind != TimeKind::EventTime {
                map.insert("time_type", timer.kind.name());
            }
        });
        let mut causes = if timer.from.is_empty() { inputs().collect() } else { named(timer.from) };
        if timer.rearms {
            if timer.kind != TimeKind::CurrentTime {
                // It would otherwise watch its own watermark, which it holds back.
                entry.default(&path, "streams", Yson::from_iter(causes.iter().copied()));
            }
            causes.insert(0, timer.name);
            entry.default(&[], "allow_timer_self_dependency", true);
        }
        if timer.rearms || !timer.from.is_empty() {
            entry.default(&["streams_dependency"], timer.name, Yson::from_iter(causes));
        }
    }

    if let Some(operator) = definition.time_operator {
        declare_time_operator(entry, definition, operator);
    }

    for visitor in definition.visitors {
        entry.edit(&["key_visitor_streams", visitor], |_| {});
        let tables = definition.states.iter().filter(|state| state.kind == StateKind::External);
        let mut internal =
            definition.states.iter().filter(|state| state.kind == StateKind::Internal);
        if !is_operator_visitor(visitor) && internal.all(|state| is_operator_state(state.name)) {
            entry.default(
                &["key_visitor_streams", visitor],
                "external_names",
                Yson::from_iter(tables.map(|state| state.name)),
            );
        }
    }

    for state in definition.states {
        match state.kind {
            StateKind::Internal => entry.include(&["parameters"], "internal_states", [state.name]),
            StateKind::External => entry.edit(&["external_state_managers", state.name], |_| {}),
            StateKind::Joined => entry.edit(&["external_state_joiners", state.name], |_| {}),
        }
    }
}

/// Gives a source computation a source, whose class the config or `--input` is to supply.
fn add_source(entry: &mut Entry<'_>) {
    entry.edit(&["source_streams"], |sources| {
        if sources.iter().len() == 0 {
            sources.insert("source", Map::default());
        }
    });
}

fn declare_passthrough(document: &mut Yson, passthrough: &Passthrough) {
    let mut entry = Entry(document, &passthrough.id);
    let family = if passthrough.from.is_some() { Family::SwiftMap } else { Family::SwiftSource };
    entry.default(&[], "computation_class_name", Class { family, passthrough: true }.name());
    entry.include(&[], "input_stream_ids", passthrough.from.as_deref());
    entry.include(&[], "output_stream_ids", [passthrough.to.as_str()]);
    if passthrough.from.is_none() {
        add_source(&mut entry);
    }
}

/// A stream that the code reads and nothing writes gets a reader named after it.
fn add_readers(spec: &Spec, registry: &Registry, document: &mut Yson) {
    for computation in
        spec.computations.values().filter(|computation| computation.class_name.is_empty())
    {
        if !computation.sources.is_empty() && !computation.outputs.is_empty() {
            let class = Class { family: Family::SwiftSource, passthrough: true };
            Entry(document, &computation.id).default(&[], "computation_class_name", class.name());
        }
    }

    let read =
        BTreeSet::from_iter(spec.computations.values().flat_map(|computation| &computation.inputs));
    let is_used = |stream: &str| {
        registry.record_of(stream).is_some()
            || registry
                .computations
                .values()
                .any(|code| code.input_streams().any(|(id, _)| id == stream))
    };
    for stream in
        read.into_iter().filter(|stream| spec.producer(stream).is_none() && is_used(stream))
    {
        declare_passthrough(
            document,
            &Passthrough {
                id: format!("{stream}_reader"),
                from: None,
                to: stream.clone(),
                key: Vec::new(),
            },
        );
    }
}

fn add_schemas(spec: &Spec, registry: &Registry, document: &mut Yson) {
    let used = spec
        .computations
        .values()
        .flat_map(|computation| computation.inputs.iter().chain(&computation.outputs));
    for stream in BTreeSet::from_iter(used) {
        let Some(mut schema) = registry.record_of(stream).and_then(|record| record.schema()) else {
            continue;
        };
        // A key column must have the type of the stream's, so a key in the config decides it.
        let keys =
            Vec::from_iter(spec.consumers(stream).flat_map(|consumer| &consumer.key.columns));
        for column in &mut schema.columns {
            if let Some(key) =
                keys.iter().find(|key| key.name == column.name && column.ty.binds_to(&key.ty))
            {
                let ty = key.ty.required().clone();
                column.ty = if column.ty.is_optional() { ty.nullable() } else { ty };
            }
        }
        set_default(document, &["spec", "streams", stream], "schema", schema.to_spec_yson());
    }
}

/// A hash, then the named columns with the types that they have in `schemas`.
fn key_schema(names: &[&str], schemas: &[Schema]) -> Option<Yson> {
    let hash_name =
        std::iter::successors(Some("hash".to_owned()), |name| Some(format!("key_{name}")))
            .find(|name| !names.contains(&name.as_str()))?;
    let hash = Column {
        expression: Some(expression::hash_of(names)),
        ..Column::new(hash_name, Type::Uint64)
    };
    let columns = names.iter().map(|name| {
        let mut found = schemas.iter().filter_map(|schema| schema.column(name));
        found.clone().find(|column| column.ty.is_optional()).or(found.next()).cloned()
    });
    [Some(hash)]
        .into_iter()
        .chain(columns)
        .collect::<Option<Schema>>()
        .filter(|_| !names.is_empty())
        .map(|key| key.to_spec_yson())
}

/// A cluster's key must start with a `uint64`, so this one has a constant and nothing else.
fn global_key() -> Yson {
    let hash = Column { expression: Some("0u".to_owned()), ..Column::new("hash", Type::Uint64) };
    Schema::from_iter([hash]).to_spec_yson()
}

fn add_keys(
    entry: &mut Entry<'_>,
    computation: &ComputationSpec,
    spec: &Spec,
    registry: &Registry,
) {
    let definition = registry.computations.get(computation.id.as_str());
    let passthrough =
        registry.passthroughs.iter().find(|passthrough| passthrough.id == computation.id);
    let mut schemas =
        Vec::from_iter(computation.inputs.iter().filter_map(|id| spec.streams.get(id).cloned()));
    if computation.is_source() {
        schemas
            .extend(definition.and_then(|definition| definition.inputs.first()?.record.schema()));
    }

    let names = match (definition, passthrough) {
        (Some(definition), _) => definition.key.to_vec(),
        (None, Some(passthrough)) => passthrough.key.iter().map(String::as_str).collect(),
        (None, None) => return,
    };
    if definition.is_some_and(|definition| definition.has_global_key) {
        entry.default(&[], "group_by_schema", global_key());
    } else if let Some(key) = key_schema(&names, &schemas) {
        entry.default(&[], "group_by_schema", key);
    }

    for state in definition.iter().flat_map(|definition| definition.states) {
        if let Some(key) =
            state.has_global_key.then(global_key).or_else(|| key_schema(state.key, &schemas))
        {
            let path = ["external_state_joiners", state.name, "join_on"];
            entry.default(&path, "key_schema_override", key);
            // A timer has no payload to take the key from.
            if !computation.timers.is_empty() || !computation.visitors.is_empty() {
                entry.default(
                    &path,
                    "key_provider_streams",
                    Yson::from_iter(computation.inputs.iter().map(String::as_str)),
                );
            }
        }
    }
}

fn add_event_time(entry: &mut Entry<'_>, computation: &ComputationSpec, registry: &Registry) {
    // Late rows keep the time that they came with.
    let definition = registry.computations.get(computation.id.as_str());
    // So do changes, as a delete has no time of its own.
    let role = definition.map(|code| code.tables.role);
    if role.is_some_and(|role| role.writes_changes() || role == TableRole::Keyer) {
        return;
    }
    let is_late = |stream: &str| definition.is_some_and(|code| code.is_late_output(stream));
    let outputs = computation.outputs.iter().filter(|stream| !is_late(stream));
    let mut records = outputs.filter_map(|stream| registry.record_of(stream));
    let Some((record, time)) =
        records.find_map(|record| Some((record, record.event_time.as_ref()?)))
    else {
        return;
    };
    if computation.assigner.is_none() {
        let is_text = record.schema().is_some_and(|schema| {
            schema.column(time.column).is_some_and(|column| column.ty.wire() == Wire::String)
        });
        let path = ["watermark_strategy", "event_timestamp_assigner"];
        entry.default(&path, "column", time.column);
        if is_text || time.millis {
            entry.default(&path, "format", if is_text { "iso8601" } else { "milli_seconds" });
        }
    }

    if computation.is_source() {
        entry.default(
            &["watermark_strategy", "watermark_generator"],
            "out_of_orderness_bound",
            time.out_of_orderness,
        );
        if let Some(duration) = time.idle_after {
            let idle = Map::from_iter([
                ("duration", Yson::from(duration)),
                ("max_ratio", Yson::Double(1.0)),
            ]);
            entry.default(&["watermark_strategy", "watermark_generator"], "idle_partitions", idle);
        }
    }
}

fn on_worker_only() -> Map {
    Map::from_iter([("worker", true), ("controller", false)])
}

fn add_resources(
    spec: &Spec,
    registry: &Registry,
    code: Code,
    document: &mut Yson,
    problems: &mut Problems,
) {
    let is_manager = |class: &str| {
        class.starts_with("NYT::NFlow::NCompanion::") && class.ends_with("CompanionManager")
    };
    let manager = spec.resources.iter().find(|(_, resource)| is_manager(&resource.class_name));
    let manager_id = manager.map_or(COMPANION_MANAGER, |(id, _)| id);
    let require_manager = |references: &mut Map| {
        let mut reference = on_worker_only();
        if manager_id != COMPANION_MANAGER {
            reference.insert("alias", COMPANION_MANAGER);
        }
        references.get_or_insert(manager_id, reference);
    };
    let mut hosted = BTreeSet::from_iter(
        spec.resources
            .iter()
            .filter(|(_, resource)| resource.class_name == RESOURCE_CLASS)
            .map(|(id, _)| id.as_str()),
    );
    for computation in spec.computations.values().filter(|computation| computation.has_code()) {
        Entry(document, &computation.id).edit(&["required_resource_ids"], require_manager);
        for &(alias, resource) in registry
            .computations
            .get(computation.id.as_str())
            .map_or(&[][..], |code| code.resources)
        {
            let id = computation
                .resources
                .iter()
                .find(|reference| reference.alias == alias)
                .map_or(alias, |reference| &reference.id);
            Entry(document, &computation.id).default(
                &["required_resource_ids"],
                id,
                on_worker_only(),
            );
            set_default(
                document,
                &["spec", "resources", id],
                "resource_class_name",
                RESOURCE_CLASS,
            );
            set_default(
                document,
                &["spec", "resources", id, "parameters"],
                "companion_resource_class",
                resource.class,
            );
            hosted.insert(id);
        }
    }

    for id in hosted {
        section(document, &["spec", "resources", id, "dependencies"], require_manager);
    }

    if !spec.computations.values().any(ComputationSpec::has_code) {
        return;
    }

    let path = ["spec", "resources", manager_id];
    set_default(document, &path, "resource_class_name", MANAGER_CLASS);
    if code == Code::Registered
        && manager.is_some_and(|(_, manager)| manager.class_name.ends_with("TJavaCompanionManager"))
    {
        problems.warning(
            path.join("/"),
            "the Java companion manager is replaced with the generic one, which runs this binary",
        );
        section(document, &path, |map| map.insert("resource_class_name", MANAGER_CLASS));
        section(document, &[&path[..], &["parameters"]].concat(), |parameters| {
            for key in ["jdk_bin_path", "main_class", "classpath"] {
                parameters.remove(key);
            }
        });
    }
}
