//! The graph of streams, which must be acyclic even where computations form a loop.

use std::collections::BTreeMap;

use super::{ComputationSpec, Role, Spec, StateKind, TimeKind, TimerSpec};

/// Names, each with those that come before it.
pub struct Graph(pub BTreeMap<String, Vec<String>>);

impl ComputationSpec {
    /// The name of one of its streams in the whole pipeline: `computation/id` for a local one.
    pub fn global_name(&self, stream: &str) -> String {
        match self.role_of(stream) {
            Some(Role::Source | Role::Timer | Role::Visitor) => format!("{}/{stream}", self.id),
            _ => stream.to_owned(),
        }
    }
}

impl Graph {
    /// The streams of `spec` by global name, with their causes. A timer's edge to itself is left out.
    pub fn of_streams(spec: &Spec) -> Self {
        let mut graph = BTreeMap::<_, Vec<_>>::new();
        for computation in spec.computations.values() {
            for (id, role) in computation.streams() {
                let parents = graph.entry(computation.global_name(id)).or_default();
                let causes = computation
                    .causes_of(id)
                    .into_iter()
                    .filter(|cause| *cause != id || role != Role::Timer);
                parents.extend(
                    causes
                        .filter(|cause| computation.role_of(cause).is_some())
                        .map(|cause| computation.global_name(cause)),
                );
                if role == Role::Source
                    && let Some(alignment) = &computation.alignment
                {
                    parents.extend(alignment.read_delays.iter().map(|(stream, _)| stream.clone()));
                }
            }
        }
        Self(graph)
    }

    /// The names, parents first; or else a cycle, in the direction that messages would take.
    pub fn sorted(&self) -> Result<Vec<&str>, Vec<&str>> {
        let mut sorted = indexmap::IndexSet::new();
        let unsorted_parent = |stream: &str, sorted: &indexmap::IndexSet<&str>| {
            self.0
                .get(stream)
                .into_iter()
                .flatten()
                .map(String::as_str)
                .find(|parent| !sorted.contains(parent))
        };
        for start in self.0.keys() {
            let mut path = indexmap::IndexSet::from([start.as_str()]);
            while let Some(&stream) = path.last() {
                match unsorted_parent(stream, &sorted).map(|parent| path.insert_full(parent)) {
                    None => sorted.extend(path.pop()),
                    Some((seen_at, false)) => {
                        return Err(path.into_iter().skip(seen_at).rev().collect());
                    }
                    Some((_, true)) => {}
                }
            }
        }
        Ok(sorted.into_iter().collect())
    }
}

impl Spec {
    /// The pipeline as a Mermaid flowchart.
    pub fn mermaid(&self) -> String {
        // Only entities stand for other characters, so no name can be read as Mermaid's syntax.
        let text = |name: &str| -> String {
            let safe = |c: char| c.is_alphanumeric() || "_-/ ".contains(c);
            name.chars()
                .map(|c| if safe(c) { c.to_string() } else { format!("#{};", u32::from(c)) })
                .collect()
        };
        let node =
            |id: &str| self.computations.keys().position(|known| known == id).unwrap_or_default();
        let mut chart = String::from("flowchart LR\n");
        let mut line = |line: std::fmt::Arguments<'_>| chart += &format!("    {line}\n");
        for (n, computation) in self.computations.values().enumerate() {
            let (open, close) = if computation.is_source() { ("([", "])") } else { ("[", "]") };
            let operator = computation.operator().map(|name| format!("<br>{}", text(name)));
            let label = text(&computation.id) + &operator.unwrap_or_default();
            line(format_args!("c{n}{open}\"{label}\"{close}"));
        }

        for (n, computation) in self.computations.values().enumerate() {
            for (index, stream) in computation.outputs.iter().enumerate() {
                for consumer in self.consumers(stream) {
                    line(format_args!("c{n} -->|\"{}\"| c{}", text(stream), node(&consumer.id)));
                }
                if self.consumers(stream).next().is_none()
                    || computation.sinks.iter().any(|sink| sink.inputs.contains(stream))
                {
                    line(format_args!("c{n} --> c{n}o{index}[/\"{}\"/]", text(stream)));
                }
            }
            // An operator's label stands for its states and timers.
            let is_drawn =
                |name: &str| computation.operator().is_none() || !name.starts_with("flow-");
            for id in
                computation.ids(&[Role::Timer, Role::Visitor]).into_iter().filter(|id| is_drawn(id))
            {
                line(format_args!("c{n} -.->|\"{}\"| c{n}", text(id)));
            }
            for (index, state) in
                computation.states.iter().filter(|state| is_drawn(&state.name)).enumerate()
            {
                let table = format!("c{n}s{index}[(\"{}\")]", text(&state.name));
                match state.kind {
                    StateKind::Joined => line(format_args!("{table} -.-> c{n}")),
                    _ => line(format_args!("c{n} --- {table}")),
                }
            }
        }
        chart
    }
}

/// What is wrong with one of [`Spec::timers_without_event_time`].
pub const NO_EVENT_TIME: &str = "it fires by event time, but no source upstream has a time column; mark a field of the source's message `#[event_time]`, or make the timer `current_time`";

impl Spec {
    /// The event-time timers of `computation` whose sources can give no time but that of reading.
    pub fn timers_without_event_time<'c>(
        &self,
        computation: &'c ComputationSpec,
    ) -> Vec<&'c TimerSpec> {
        let graph = Graph::of_streams(self);
        let timed = self.computations.values().filter(|source| {
            source.is_source() && (source.assigner.is_some() || source.has_code())
        });
        let timed = Vec::from_iter(timed.flat_map(|source| &source.outputs));
        let has_time = |timer: &TimerSpec| {
            let mut upstream = indexmap::IndexSet::<_>::from_iter(
                computation.watched_by(timer).iter().map(|(id, _)| computation.global_name(id)),
            );
            let mut next = 0;
            while let Some(stream) = upstream.get_index(next) {
                upstream.extend(graph.0.get(stream).cloned().unwrap_or_default());
                next += 1;
            }
            upstream.is_empty() || upstream.iter().any(|stream| timed.contains(&stream))
        };
        computation
            .timers
            .iter()
            .filter(|timer| timer.kind == TimeKind::EventTime && !has_time(timer))
            .collect()
    }
}
