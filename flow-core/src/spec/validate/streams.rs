//! Streams, their dependencies and their time.

use super::check::{Check, check_id};
use crate::schema::Wire;
use crate::spec::{NO_EVENT_TIME, Problems, Role, TimeFormat, TimeKind};
use crate::wording::{choices, nearest};

const ALL: [Role; 5] = [Role::Input, Role::Source, Role::Timer, Role::Visitor, Role::Output];

impl Check<'_> {
    pub(super) fn streams(&mut self) {
        let spec = self.spec;
        let computation = self.computation;
        let ids = computation.ids(&ALL);
        for (index, (id, role)) in computation.streams().enumerate() {
            let key = match role {
                Role::Input => "input_stream_ids",
                Role::Output => "output_stream_ids",
                Role::Source => "source_streams",
                Role::Timer => "timer_streams",
                Role::Visitor => "key_visitor_streams",
            };
            check_id(id, &format!("{}/{key}", computation.path()), self.problems);
            if ids[..index].contains(&id) {
                self.error(key, format_args!("`{id}` names two of its streams, and a computation cannot read its own output; rename one"));
            }
            match (role, spec.streams.contains_key(id), spec.producer(id)) {
                (Role::Input | Role::Output, false, _) => {
                    let fix = match nearest(id, spec.streams.keys().map(String::as_str)) {
                        Some(near) => format!("did you mean `{near}`?"),
                        None => format!(
                            "give it a `#[flow_message]` type or an entry in `streams`, or pass --schema {id}=FILE"
                        ),
                    };
                    self.error(key, format_args!("stream `{id}` has no schema; {fix}"));
                }
                (Role::Input, _, None) => {
                    self.error(key, format_args!("nothing writes `{id}`; add a reader for it"))
                }
                (Role::Output, _, Some(first)) if first.id != computation.id => {
                    self.error(key, format_args!("`{}` writes `{id}` too, and a stream has one producer; give each its own", first.id));
                }
                (Role::Timer | Role::Visitor, true, _) => {
                    self.error(key, format_args!("`{id}` is also in `streams`; rename one"))
                }
                _ => {}
            }
        }

        for sink in &computation.sinks {
            let key = format!("sinks/{}", sink.id);
            check_id(&sink.id, &format!("{}/{key}", computation.path()), self.problems);
            self.expect_among(
                key,
                &sink.inputs,
                &computation.ids(&[Role::Output]),
                "an output of this computation",
            );
        }
    }

    pub(super) fn dependencies(&mut self) {
        let computation = self.computation;
        let caused = computation.ids(&[Role::Timer, Role::Visitor, Role::Output]);
        self.expect_among(
            "streams_dependency",
            computation.dependencies.keys(),
            &caused,
            "an output, a timer or a visitor",
        );
        for (id, causes) in &computation.dependencies {
            let key = format!("streams_dependency/{id}");
            self.expect_among(&key, causes, &computation.ids(&ALL), "one of its streams");
            if computation.role_of(id) != Some(Role::Timer) {
                continue;
            }
            if causes.contains(id) && !computation.timers_may_rearm {
                self.error(
                    &key,
                    "a timer may depend on itself only with `allow_timer_self_dependency = %true`",
                );
            }
            if let Some(output) = causes.iter().find(|cause| computation.outputs.contains(cause)) {
                self.error(
                    &key,
                    format_args!("a timer cannot depend on the output `{output}`; take it out"),
                );
            }
        }
    }

    pub(super) fn time(&mut self) {
        let spec = self.spec;
        let computation = self.computation;
        for timer in &computation.timers {
            let key = format!("timer_streams/{}", timer.id);
            let watched = timer.watches.iter().flatten().map(|(id, _)| id);
            self.expect_among(&key, watched, &computation.ids(&ALL), "one of its streams");
            if timer.kind != TimeKind::CurrentTime
                && computation.watched_by(timer).iter().any(|(id, _)| *id == timer.id)
            {
                self.error(&key, "it watches its own watermark, so it would never fire; list the inputs in `streams`");
            }
            if timer.swift && timer.deduplicates {
                self.error(&key, "a `swift` timer needs `deduplicate_equal_timestamps = %false`");
            }
        }

        // A cluster's own sources stamp each row with the time that it was written.
        let has_cluster_source = spec
            .computations
            .values()
            .flat_map(|other| &other.sources)
            .any(|source| !source.class_name.is_empty());
        for timer in spec.timers_without_event_time(computation) {
            let report = if has_cluster_source { Problems::warning } else { Problems::error };
            report(
                self.problems,
                format!("{}/timer_streams/{}", computation.path(), timer.id),
                NO_EVENT_TIME,
            );
        }

        if let Some(alignment) = &computation.alignment {
            let streams = Vec::from_iter(spec.streams.keys().map(String::as_str));
            let delayed = alignment.read_delays.iter().map(|(id, _)| id);
            self.expect_among(
                "watermark_strategy/watermark_alignment/read_delays",
                delayed,
                &streams,
                "a stream",
            );
        }

        let Some(assigner) = &computation.assigner else { return };
        for (id, schema) in
            computation.outputs.iter().filter_map(|id| Some((id, spec.streams.get(id)?)))
        {
            let key = "watermark_strategy/event_timestamp_assigner";
            let name = &assigner.column;
            match (schema.column(name).map(|column| column.ty.wire()), assigner.format) {
                (Some(Wire::String), TimeFormat::Iso8601) | (Some(Wire::Int | Wire::Uint), TimeFormat::Seconds | TimeFormat::Millis) => {}
                (Some(_), _) => self.error(key, format_args!("column `{name}` of `{id}` does not fit the `format`: text is `iso8601`, an integer `seconds` or `milli_seconds`")),
                (None, _) => {
                    let fix = choices(name, schema.names());
                    self.error(key, format_args!("all outputs take event time from one column, and `{id}` has no `{name}`; add it, or {fix}"));
                }
            }
        }
    }
}
