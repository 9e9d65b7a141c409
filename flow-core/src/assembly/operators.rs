//! What operators add to a config.

use super::entry::{Entry, set_default};
use crate::definition::Definition;
use crate::operators::{Operator, TimeOperator, released};
use crate::spec::{ComputationSpec, OPERATOR_PARAMETER, TimeKind};

/// Adds an operator's states and timers. A timer may cause what the input that it defers may.
pub fn add_operator(entry: &mut Entry<'_>, computation: &ComputationSpec, operator: &dyn Operator) {
    const DEPENDENCY: &[&str] = &["streams_dependency"];
    let deferring = Vec::from_iter(computation.inputs.iter().flat_map(|input| {
        operator.deferring_timers(input).into_iter().map(move |timer| (input.as_str(), timer))
    }));
    let timers_of = |causes: &[&str]| {
        let deferred = deferring.iter().filter(|(input, _)| causes.contains(input));
        Vec::from_iter(deferred.map(|(_, timer)| timer.name.as_str()))
    };

    entry.include(&["parameters"], "internal_states", operator.states().iter().copied());
    if operator.rearms_timers() || !deferring.is_empty() {
        entry.edit(&[], |map| map.insert("allow_timer_self_dependency", true));
    }

    for (input, timer) in &deferring {
        entry.default(&["timer_streams", &timer.name], "time_type", timer.kind.name());
        entry.include(DEPENDENCY, &timer.name, [timer.name.as_str(), input]);
    }

    for output in &computation.outputs {
        if computation.dependencies.contains_key(output) {
            entry.include(DEPENDENCY, output, timers_of(&computation.causes_of(output)));
        }
    }

    for timer in &computation.timers {
        if deferring.iter().any(|(_, own)| own.name == timer.id) {
            continue;
        }
        let mut causes = computation.causes_of(&timer.id);
        causes.extend(timers_of(&causes));
        if operator.rearms_timers() {
            causes.push(&timer.id);
        }
        entry.include(DEPENDENCY, &timer.id, causes);

        if timer.kind != TimeKind::CurrentTime {
            let mut watched =
                Vec::from_iter(computation.watched_by(timer).into_iter().map(|(id, _)| id));
            watched.extend(timers_of(&watched));
            entry.include(&["timer_streams", &timer.id], "streams", watched);
        }
    }
}

/// Names a time operator, and completes its timer or visitor, which is the first that is declared.
pub fn declare_time_operator(
    entry: &mut Entry<'_>,
    definition: &Definition,
    operator: &dyn TimeOperator,
) {
    entry.edit(&["parameters"], |map| map.insert(OPERATOR_PARAMETER, operator.describe()));
    if operator.had_pages() {
        entry.include(&["parameters"], "internal_states", released::PAGES);
    }

    if let (Some(period), Some(name)) = (operator.visit_period(), definition.visitors.first()) {
        let Entry(document, id) = entry;
        let path = ["dynamic_spec", "computations", id, "key_visitor_streams", name];
        set_default(document, &path, "period", format!("{}s", period.as_secs()));
    } else if operator.follows_every_call()
        && let [own, others @ ..] = definition.timers
    {
        let causes =
            others.iter().map(|timer| timer.name).chain(definition.visitors.iter().copied());
        entry.include(&["streams_dependency"], own.name, causes);
    }
}
