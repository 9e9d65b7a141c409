//! Holding a spec to the code.

use super::Code;
use crate::definition::{Definition, Origin, Registry, StateFormat};
use crate::operators::{is_operator_state, released};
use crate::record::{Binding, Form, RecordType};
use crate::spec::{
    ComputationSpec, HANDED_OVER_WATERMARKS, OPERATOR_PARAMETER, Problems, Role, Spec,
};
use crate::wording::{choices, list, nearest};

pub(super) fn conform(spec: &Spec, registry: &Registry, code: Code, problems: &mut Problems) {
    if spec.computations.is_empty() {
        problems.error(
            "",
            "there are no computations; mark a function `#[flow_computation(id = \"...\")]`, or pass --config (one \
             in another crate is found only if that crate is linked: add `use that_crate as _;`)",
        );
    }

    for computation in spec.computations.values() {
        match registry.computations.get(computation.id.as_str()) {
            Some(definition) => {
                check_class(computation, definition, problems);
                check_streams(computation, definition, (spec, registry), problems);
                check_reference(computation, definition, problems);
                check_keys(computation, definition, spec, problems);
                check_timers(computation, definition, problems);
                check_states(computation, definition, problems);
                check_parameters(computation, definition, problems);
            }
            None if code == Code::Registered
                && (computation.has_code() || computation.class_name.is_empty()) =>
            {
                problems.error(computation.path(), registry.unknown_computation(&computation.id));
            }
            None => {}
        }
        let definition = registry.computations.get(computation.id.as_str());
        for &(alias, wanted) in definition.map_or(&[][..], |definition| definition.resources) {
            let id = computation
                .resources
                .iter()
                .find(|reference| reference.alias == alias)
                .map(|reference| &reference.id);
            if id.and_then(|id| spec.resources.get(id)?.companion_class()) != Some(wanted.class) {
                let path = format!("{}/required_resource_ids", computation.path());
                problems.error(
                    path,
                    format_args!(
                        "the code takes `{alias}` as a `{}`; point it at a resource of that class",
                        wanted.class
                    ),
                );
            }
        }
    }

    for (id, resource) in spec.resources.iter().filter(|_| code == Code::Registered) {
        if let Some(class) =
            resource.companion_class().filter(|class| !registry.resources.contains_key(class))
        {
            let fix = choices(class, registry.resources.keys().copied());
            problems.error(
                format_args!("spec/resources/{id}/parameters/companion_resource_class"),
                format_args!("no `#[flow_resource]` has the class `{class}`; {fix}"),
            );
        }
    }
}

fn check_class(computation: &ComputationSpec, definition: &Definition, problems: &mut Problems) {
    let path = format!("{}/computation_class_name", computation.path());
    let at = definition.location;
    match computation.class {
        Some(class)
            if !class.passthrough && class.family.is_source() == definition.family.is_source() => {}
        Some(class) if !class.passthrough => {
            let (code, spec) =
                if class.family.is_source() { ("no source", "one") } else { ("a source", "none") };
            problems.error(path, format_args!("the code at {at} is {code}, but this class is {spec}; change one, or leave the class out"));
        }
        _ => problems.error(
            path,
            format_args!("this class would never call the code at {at}; leave the class out"),
        ),
    }

    if computation.has_function_ids() {
        problems.error(
            format_args!("{}/parameters/function_ids", computation.path()),
            format_args!(
                "this SDK runs only the code at {at}, so a worker would fail the job; take it out"
            ),
        );
    }

    if computation.is_swift() && !definition.states.is_empty() {
        problems.error(computation.path(), format_args!("a Swift computation has no state, but the code at {at} declares some; leave the class out"));
    }
}

/// The compiler tells only plain types apart.
fn check_reference(
    computation: &ComputationSpec,
    definition: &Definition,
    problems: &mut Problems,
) {
    let [first, second] = definition.inputs else { return };
    let Some((row, table)) = first.record.row_schema().zip(second.record.table()) else { return };
    for (name, key) in definition.tables.on.iter().zip(table.key_schema().columns) {
        if let Some(own) = row.column(name).filter(|own| own.ty.required() != key.ty.required()) {
            problems.error(
                computation.path(),
                format_args!(
                    "`{name}` of `{}` is {}, and `{}` of `{}` is {}; give both fields one type",
                    first.record.name,
                    own.ty.required(),
                    key.name,
                    second.record.name,
                    key.ty.required()
                ),
            );
        }
    }
}

fn check_streams(
    computation: &ComputationSpec,
    definition: &Definition,
    (spec, registry): (&Spec, &Registry),
    problems: &mut Problems,
) {
    let path = computation.path();
    let handled = Vec::from_iter(definition.input_streams().map(|(id, _)| id));
    for id in computation.inputs.iter().filter(|id| !handled.contains(&id.as_str())) {
        problems.error(
            format_args!("{path}/input_stream_ids"),
            format_args!(
                "the code has no handler for `{id}`; {}",
                choices(id, handled.iter().copied())
            ),
        );
    }

    for (index, id) in handled.iter().enumerate() {
        if handled[..index].contains(id) {
            problems.error(&path, format_args!("two of its input types read `{id}`; keep one"));
        }
    }

    let written = Vec::from_iter(definition.output_streams().map(|(id, _)| id));
    for id in computation.outputs.iter().filter(|id| !written.contains(&id.as_str())) {
        problems.warning(
            format_args!("{path}/output_stream_ids"),
            format_args!("the code never writes `{id}`; {}", choices(id, written.iter().copied())),
        );
    }

    let reads = definition.input_streams().map(|(id, record)| (id, record, false));
    for (id, record, writes) in
        reads.chain(definition.output_streams().map(|(id, record)| (id, record, true)))
    {
        let has_own_columns = record.is_table() || matches!(record.form, Form::Keyed(_));
        if let Some(wanted) =
            registry.record_of(id).filter(|_| has_own_columns).and_then(RecordType::schema)
            && spec.streams.get(id).is_some_and(|schema| *schema != wanted)
        {
            let problem = "the columns of a table follow from its type; leave the schema and the keys of its readers out";
            problems.error(format_args!("spec/streams/{id}/schema"), problem);
        }
        let bind = if writes { Binding::writer } else { Binding::reader };
        if let Some(Err(error)) = spec.streams.get(id).map(|schema| bind(record, schema)) {
            problems.error(format_args!("spec/streams/{id}/schema"), error);
        }
    }

    let origins = definition
        .outputs
        .iter()
        .flat_map(|output| output.from)
        .chain(definition.timers.iter().flat_map(|timer| timer.from));
    for origin in origins {
        if let Origin::Type(record) = origin
            && !definition.inputs.iter().any(|input| input.record.is(record))
        {
            problems.error(
                &path,
                format_args!(
                    "`from` at {} names `{}`, which is not one of its inputs",
                    definition.location, record.name
                ),
            );
        }
    }
}

fn check_keys(
    computation: &ComputationSpec,
    definition: &Definition,
    spec: &Spec,
    problems: &mut Problems,
) {
    let path = format!("{}/group_by_schema", computation.path());
    let plain = computation.key.plain();
    let same = plain.columns.len() == definition.key.len()
        && definition.key.iter().all(|name| plain.column(name).is_some());
    if !definition.key.is_empty() && !plain.columns.is_empty() && !same {
        let ours = list(definition.key);
        let theirs = list(plain.names());
        problems.error(&path, format_args!("it groups by {theirs}, but the code at {} by {ours}; change one, or leave this out", definition.location));
    }

    if definition.has_global_key && !plain.columns.is_empty() {
        let theirs = list(plain.names());
        problems.error(&path, format_args!("it groups by {theirs}, but the code at {} has one global key; change one, or leave this out", definition.location));
    }

    // The compiler has checked typed inputs; an untyped one has only its schema.
    for name in definition.key.iter().chain(definition.states.iter().flat_map(|state| state.key)) {
        for (id, schema) in
            computation.inputs.iter().filter_map(|id| Some((id, spec.streams.get(id)?)))
        {
            if schema.column(name).is_none() {
                problems.error(
                    &path,
                    format_args!(
                        "stream `{id}` has no key column `{name}`; {}",
                        choices(name, schema.names())
                    ),
                );
            }
        }
    }
}

fn check_timers(computation: &ComputationSpec, definition: &Definition, problems: &mut Problems) {
    let path = computation.path();
    let deferring =
        Vec::from_iter(computation.inputs.iter().flat_map(|id| definition.deferring_timers(id)));
    for timer in computation.timers.iter().filter(|timer| !deferring.contains(&timer.id)) {
        let path = format!("{path}/timer_streams/{}", timer.id);
        match definition.timers.iter().find(|declared| declared.name == timer.id) {
            None => {
                let fix =
                    choices(&timer.id, definition.timers.iter().map(|declared| declared.name));
                problems.error(
                    path,
                    format_args!("the code has no such timer, so nothing would handle it; {fix}"),
                );
            }
            Some(declared) if declared.kind != timer.kind => {
                let kind = declared.kind.name();
                problems.error(
                    path,
                    format_args!("the code has it as `{kind}`; set `time_type` to that"),
                );
            }
            Some(declared)
                if declared.rearms
                    && !computation.causes_of(&timer.id).contains(&declared.name) =>
            {
                problems.error(
                    path,
                    "the code says `rearms`; list the timer among its own `streams_dependency`",
                );
            }
            Some(_) => {}
        }
    }

    for id in
        computation.ids(&[Role::Visitor]).into_iter().filter(|id| !definition.visitors.contains(id))
    {
        let fix = choices(id, definition.visitors.iter().copied());
        problems.error(
            format_args!("{path}/key_visitor_streams/{id}"),
            format_args!("the code has no such visitor, so nothing would handle it; {fix}"),
        );
    }
}

fn check_states(computation: &ComputationSpec, definition: &Definition, problems: &mut Problems) {
    let is_reserved = |name: &str| is_operator_state(name) || released::PAGES.contains(&name);
    for state in computation.states.iter().filter(|state| !is_reserved(&state.name)) {
        let declared = definition.states.iter().filter(|declared| declared.kind == state.kind);
        let names = declared.clone().map(|declared| declared.name);
        let Some(declared) = declared.clone().find(|declared| declared.name == state.name) else {
            let message = format!(
                "the code does not use state `{}`; {}",
                state.name,
                choices(&state.name, names.clone())
            );
            // A near miss would start the pipeline with empty state under the right name.
            match nearest(&state.name, names) {
                Some(_) => problems.error(computation.path(), message),
                None => problems.warning(computation.path(), message),
            }
            continue;
        };
        let plain = state.key_override.as_ref().map(|key| key.plain());
        if !declared.key.is_empty()
            && plain.is_some_and(|plain| !plain.names().eq(declared.key.iter().copied()))
        {
            problems.error(
                computation.path(),
                format_args!(
                    "the code joins `{}` on {}; make `key_schema_override` the same",
                    state.name,
                    list(declared.key)
                ),
            );
        }
        let key = state.key_override.as_ref().unwrap_or(&computation.key);
        if let StateFormat::Row(record) = declared.format
            && let Some(field) = record
                .fields
                .unwrap_or_default()
                .iter()
                .find(|field| key.column(field.name).is_some())
        {
            let message = format!(
                "`{}` is in the key of `{}`, and state holds only the other columns; take it out of `{}`",
                field.name, state.name, record.name
            );
            problems.error(computation.path(), message);
        }
    }
}

fn check_parameters(
    computation: &ComputationSpec,
    definition: &Definition,
    problems: &mut Problems,
) {
    for parameter in definition.parameters {
        let (root, given, other) = match parameter.dynamic {
            true => ("dynamic_spec", &computation.dynamic_parameters, &computation.parameters),
            false => ("spec", &computation.parameters, &computation.dynamic_parameters),
        };
        let path = format!("{root}/computations/{}/parameters", computation.id);
        let name = parameter.name;
        let value = given.get(parameter.name);
        let keys = given.iter().filter_map(|(key, _)| str::from_utf8(key).ok());
        let keys = keys.filter(|key| ![OPERATOR_PARAMETER, HANDED_OVER_WATERMARKS].contains(key));
        let strangers =
            keys.filter(|key| !definition.parameters.iter().any(|known| known.name == *key));
        if value.is_none()
            && let Some(typo) = nearest(name, strangers)
        {
            problems.error(
                format_args!("{path}/{typo}"),
                format_args!("the code has no such parameter; did you mean `{name}`?"),
            );
        } else if value.is_none() && other.get(name).is_some() {
            problems.error(
                format_args!("{path}/{name}"),
                format_args!("the code reads it from `{root}`; move it there"),
            );
        } else if let Err(error) = (parameter.check)(value) {
            problems.error(format_args!("{path}/{name}"), error);
        }
    }
}
