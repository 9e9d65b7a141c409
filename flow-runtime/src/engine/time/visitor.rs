//! Passes over a computation's stored keys.

use std::collections::BTreeSet;

use flow_core::Result;
use flow_core::operators::{is_operator_state, possible_deferring_timers};
use flow_core::seam::{Role, StateKind};
use flow_core::spec::{StateSpec, VisitorSpec};
use serde::{Deserialize, Serialize};

use crate::engine::plan::Node;
use crate::store::{Blob, Table};

pub struct Visitor {
    pub node: usize,
    /// Its index in the plan.
    pub stream: usize,
    spec: VisitorSpec,
    /// The states that it scans, by index in the contract.
    states: Vec<usize>,
    upstream: Vec<usize>,
    pub mark: VisitorMark,
}

/// A visitor's progress, as the data folder keeps it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct VisitorMark {
    /// How many passes have begun.
    pub passes: u64,
    next_pass: u64,
    /// During a pass, the last key visited; empty before the first.
    cursor: Option<Blob>,
    is_final: bool,
    pub has_ended: bool,
}

impl Visitor {
    pub fn new(
        index: usize,
        node: &Node,
        spec: &VisitorSpec,
        mark: Option<VisitorMark>,
        now: u64,
    ) -> Self {
        let is_among = |names: &Option<Vec<String>>, state: &StateSpec| {
            names
                .iter()
                .flatten()
                .any(|name| name.trim_start_matches('/') == state.name.trim_start_matches('/'))
        };
        let is_scanned = |state: &StateSpec| match state.kind {
            StateKind::Internal if spec.names.is_none() && spec.external_names.is_none() => {
                !is_operator_state(&state.name)
            }
            StateKind::Internal => is_among(&spec.names, state),
            _ => is_among(&spec.external_names, state),
        };
        let inputs = node.contract.streams_in(Role::Input).filter(|(_, input)| {
            spec.upstream.as_ref().is_none_or(|listed| listed.contains(&input.id))
        });
        // A deferred message is input that has not been handled yet.
        let upstream = inputs.flat_map(|(local, input)| {
            let timers = possible_deferring_timers(&input.id).into_iter();
            timers.filter_map(|timer| node.contract.stream(&timer)).chain([local])
        });
        Self {
            node: index,
            stream: node.global[node.contract.stream(&spec.id).unwrap_or_default()],
            states: node
                .spec
                .states
                .iter()
                .enumerate()
                .filter(|(_, state)| is_scanned(state))
                .map(|(index, _)| index)
                .collect(),
            upstream: upstream.map(|local| node.global[local]).collect(),
            mark: mark.unwrap_or(VisitorMark {
                next_pass: now.saturating_add(spec.period),
                ..VisitorMark::default()
            }),
            spec: spec.clone(),
        }
    }

    /// Whether a pass is under way, after starting one if it is time. `ended` is by stream.
    pub fn is_due(&mut self, now: u64, ended: &[bool]) -> bool {
        let (mark, is_final) =
            (&mut self.mark, self.spec.finite && self.upstream.iter().all(|&stream| ended[stream]));
        if mark.cursor.is_none() && !mark.has_ended && (is_final || now >= mark.next_pass) {
            mark.has_ended = is_final && !self.spec.final_pass;
            mark.cursor = (!mark.has_ended).then(Blob::default);
            (mark.passes, mark.is_final, mark.next_pass) =
                (mark.passes + 1, is_final, now.saturating_add(self.spec.period.max(1)));
        }
        mark.cursor.is_some()
    }

    pub fn next_pass(&self) -> Option<u64> {
        (!self.mark.has_ended).then_some(self.mark.next_pass)
    }

    /// More input has come, so the keys are owed another last visit.
    pub fn reopen(&mut self) {
        (self.mark.has_ended, self.mark.is_final) = (false, false);
    }

    /// The next keys of the pass. `tables` must show all changes.
    pub fn next_keys(&self, tables: &[Table], count: usize) -> Result<Vec<Vec<u8>>> {
        let mut keys = BTreeSet::new();
        for &state in &self.states {
            let mut left = count;
            tables[state].scan(
                self.mark.cursor.as_ref().map(|cursor| cursor.0.as_slice()),
                |key, _| {
                    keys.insert(key.to_vec());
                    left -= 1;
                    Ok(left > 0)
                },
            )?;
        }
        Ok(keys.into_iter().take(count).collect())
    }

    /// Moves on past `last`; with none, the pass is over.
    pub fn visited(&mut self, last: Option<Vec<u8>>) {
        self.mark.has_ended = last.is_none() && self.mark.is_final;
        self.mark.cursor = last.map(Blob);
    }
}
