//! What each class of computation needs and forbids.

use super::check::Check;
use crate::spec::{Class, Family, Role, StateKind};
use crate::wording::nearest;

impl Check<'_> {
    fn forbid(&mut self, present: bool, key: &str, what: &str) {
        if present {
            let class = self.computation.class_name.rsplit("::").next().unwrap_or_default();
            self.error(
                key,
                format_args!("{class} takes no {what}; take that out, or use another class"),
            );
        }
    }

    pub(super) fn family(&mut self) {
        let computation = self.computation;
        let Some(Class { family, passthrough }) = computation.class else {
            // Any other class may be compiled into the cluster's own binary.
            if let Some(near) = nearest(&computation.class_name, Class::names()) {
                self.error(
                    "computation_class_name",
                    format_args!("unknown class; did you mean `{near}`?"),
                );
            }
            return;
        };
        let has_state = |kind| computation.states.iter().any(|state| state.kind == kind);
        let is_plain_transform = family == Family::Transform && !passthrough;
        if family.is_source() {
            if computation.sources.is_empty()
                || family == Family::TransformSource && computation.sources.len() > 1
            {
                self.error("source_streams", "it needs exactly one source");
            }
            self.forbid(!computation.inputs.is_empty(), "input_stream_ids", "inputs");
            self.forbid(
                has_state(StateKind::External),
                "external_state_managers",
                "external state",
            );
            let unkeyed = computation
                .states
                .iter()
                .any(|state| state.kind == StateKind::Joined && state.key_override.is_none());
            self.forbid(unkeyed, "external_state_joiners", "joiner without `key_schema_override`");
            self.forbid(
                family == Family::TransformSource && !computation.key.columns.is_empty(),
                "group_by_schema",
                "key",
            );
        } else {
            if computation.inputs.is_empty()
                && (family == Family::SwiftMap || computation.visitors.is_empty())
            {
                self.error("input_stream_ids", "it needs an input");
            }
            self.forbid(!computation.sources.is_empty(), "source_streams", "sources");
            self.forbid(
                computation.generator.is_some(),
                "watermark_strategy/watermark_generator",
                "watermark generator",
            );
            self.forbid(
                computation.alignment.is_some(),
                "watermark_strategy/watermark_alignment",
                "alignment",
            );
        }

        self.forbid(
            !is_plain_transform && !computation.timers.is_empty(),
            "timer_streams",
            "timers",
        );
        self.forbid(
            !is_plain_transform && !computation.ids(&[Role::Visitor]).is_empty(),
            "key_visitor_streams",
            "visitors",
        );
        self.forbid(family == Family::SwiftMap && !computation.sinks.is_empty(), "sinks", "sinks");
        self.forbid(
            computation.is_swift() && !passthrough && !computation.states.is_empty(),
            "parameters",
            "state",
        );
        if !passthrough {
            return;
        }

        let [output] = &computation.outputs[..] else {
            return self.error("output_stream_ids", "a passthrough has exactly one output");
        };
        let Some(to) = self.spec.streams.get(output) else { return };
        for (input, from) in
            computation.inputs.iter().filter_map(|id| Some((id, self.spec.streams.get(id)?)))
        {
            for column in &to.columns {
                let fits = from
                    .column(&column.name)
                    .map_or(column.ty.is_optional(), |given| given.ty.travels_like(&column.ty));
                if !fits {
                    self.error("output_stream_ids", format_args!("`{output}` needs `{}` as {}, which `{input}` does not have; make the schemas agree", column.name, column.ty));
                }
            }
        }
    }
}
