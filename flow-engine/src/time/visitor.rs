//! Passes over a computation's stored keys.

use std::collections::BTreeSet;

use flow_core::Result;
use flow_core::operators::{is_operator_visitor, visits_at_the_end_of_time};
use flow_core::seam::{Role, StateKind};
use flow_core::spec::{StateSpec, VisitorSpec};
use flow_core::time::MAX_EVENT_TIME;
use serde::{Deserialize, Serialize};

use crate::budget::Budget;
use crate::ids::{child_id, name_hash};
use crate::messages::{CHUNK, Delivery, Header, Messages};
use crate::plan::{Node, Plan};
use crate::state::States;
use crate::store::Blob;

pub struct Visitor {
    pub node: usize,
    /// Its index in the plan.
    pub stream: usize,
    spec: VisitorSpec,
    /// The states that it scans, by index in the contract.
    states: Vec<usize>,
    upstream: Vec<usize>,
    pub checkpoint: VisitorCheckpoint,
    pub budget: Budget,
}

/// A visitor's progress, as the data folder keeps it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct VisitorCheckpoint {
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
        checkpoint: Option<VisitorCheckpoint>,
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
                is_operator_visitor(&spec.id) || !node.is_operator_state(&state.name)
            }
            StateKind::Internal => is_among(&spec.names, state),
            _ => is_among(&spec.external_names, state),
        };
        let inputs = node.contract.streams_in(Role::Input).filter(|(_, input)| {
            spec.upstream.as_ref().is_none_or(|listed| listed.contains(&input.id))
        });
        // A message that was put off is input that has not been handled yet.
        let upstream = inputs
            .flat_map(|(local, input)| [vec![local], node.deferring_timers(&input.id)].concat());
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
            checkpoint: checkpoint.unwrap_or(VisitorCheckpoint {
                next_pass: now.saturating_add(spec.period),
                ..VisitorCheckpoint::default()
            }),
            spec: spec.clone(),
            budget: Budget::starting_at(32),
        }
    }

    /// Whether a pass is under way, after starting one if it is time. `has_ended` is by stream.
    pub fn is_due(&mut self, now: u64, has_ended: impl Fn(usize) -> bool) -> bool {
        let is_final = self.spec.finite && self.upstream.iter().copied().all(has_ended);
        let checkpoint = &mut self.checkpoint;
        if checkpoint.cursor.is_none()
            && !checkpoint.has_ended
            && (is_final || now >= checkpoint.next_pass)
        {
            checkpoint.has_ended = is_final && !self.spec.final_pass;
            checkpoint.cursor = (!checkpoint.has_ended).then(Blob::default);
            checkpoint.passes += 1;
            checkpoint.is_final = is_final;
            checkpoint.next_pass = now.saturating_add(self.spec.period.max(1));
        }
        checkpoint.cursor.is_some()
    }

    /// Whether the pass has visited no key yet.
    pub fn is_at_start(&self) -> bool {
        self.checkpoint.cursor.as_ref().is_some_and(|cursor| cursor.0.is_empty())
    }

    pub fn next_pass(&self) -> Option<u64> {
        (!self.checkpoint.has_ended).then_some(self.checkpoint.next_pass)
    }

    /// More input has come, so the keys are owed another last visit.
    pub fn reopen(&mut self) {
        self.checkpoint.has_ended = false;
        self.checkpoint.is_final = false;
    }

    /// The next stored keys of the pass. The store must show all changes from before its start.
    pub fn next_keys(&self, states: &States) -> Result<Vec<Vec<u8>>> {
        let after = self.checkpoint.cursor.as_ref().map_or(&[][..], |cursor| &cursor.0);
        let mut keys = BTreeSet::new();
        for &state in &self.states {
            let mut left = self.budget.get();
            states.table(self.node, state).scan(after, &mut |key, _| {
                if !states.is_deleted(self.node, state, key) {
                    keys.insert(key.to_vec());
                    left -= 1;
                }
                Ok(left > 0)
            })?;
        }
        Ok(keys.into_iter().take(self.budget.get()).collect())
    }

    /// `salt` is the data folder's.
    pub fn visits(&self, plan: &Plan, keys: &[Vec<u8>], salt: u64, now: u64) -> Vec<Delivery> {
        let is_end_of_time = self.checkpoint.is_final && visits_at_the_end_of_time(&self.spec.id);
        let event_time = if is_end_of_time { MAX_EVENT_TIME } else { now };
        let pack = |keys: &[Vec<u8>]| {
            let mut messages = Messages::default();
            for key in keys {
                let parent = [salt ^ name_hash(key), self.checkpoint.passes];
                let id = child_id(parent, plan.streams[self.stream].salt, 0);
                messages.push(key, Header { event_time, id, ..Header::default() });
            }
            messages.deliver_to(self.stream)
        };
        keys.chunks(CHUNK).map(pack).collect()
    }

    /// Moves on past `last`; with none, the pass is over.
    pub fn visited(&mut self, last: Option<Vec<u8>>) {
        self.checkpoint.has_ended = last.is_none() && self.checkpoint.is_final;
        self.checkpoint.cursor = last.map(Blob);
    }
}
