//! The inboxes of all async computations.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use flow_core::seam::Role;
use flow_core::spec::TimeKind;
use flow_core::{Result, bail};
use flow_host::Reactor;

use super::call::Host;
use super::inbox::Inbox;
use super::stored::{InboxCheckpoint, Ledger};
use crate::plan::{Node, Plan};
use crate::processor::Processor;
use crate::state::States;
use crate::store::{Commit, Snapshot, inbox_table};
use crate::time::Frontier;

/// What is stored for each async node, by its index.
pub struct StoredInboxes(Vec<(usize, Ledger)>);

pub struct Inboxes {
    pub all: Vec<Inbox>,
    host: Host,
}

impl StoredInboxes {
    /// Refuses inputs that the code could not take.
    pub fn load(
        plan: &Plan,
        is_async: &dyn Fn(usize, &Node) -> bool,
        snapshot: &dyn Snapshot,
        checkpoints: &BTreeMap<String, InboxCheckpoint>,
    ) -> Result<Self> {
        let mut ledgers = Vec::new();
        for (index, node) in plan.nodes.iter().enumerate() {
            let id = &node.spec.id;
            let waiting = snapshot.len(&inbox_table(id))?;
            if is_async(index, node) {
                let checkpoint = checkpoints.get(id).cloned().unwrap_or_default();
                ledgers.push((index, Ledger::load(node, snapshot, &checkpoint)?));
            } else if waiting > 0 {
                bail!(
                    "computation `{id}` has {waiting} inputs waiting for their calls, and is no longer async code in this process; let the old code finish them first"
                );
            }
        }
        Ok(Self(ledgers))
    }
}

impl Inboxes {
    pub fn new(
        stored: StoredInboxes,
        processors: &[Option<Arc<dyn Processor>>],
        host: Host,
        reactor: &Reactor,
    ) -> Result<Self> {
        let mut all = Vec::new();
        for (node, ledger) in stored.0 {
            if let Some(processor) = processors[node].clone() {
                all.push(Inbox::new(&host, node, processor, reactor.handle()?, ledger)?);
            }
        }
        Ok(Self { all, host })
    }

    pub fn of(&self, node: usize) -> Option<&Inbox> {
        self.all.iter().find(|inbox| inbox.node == node)
    }

    /// Whether timers of a node have fired, and wait for their calls.
    pub fn has_timers_of(&self, node: usize) -> bool {
        let streams = &self.host.plan.nodes[node].contract.streams;
        let mut waiting = self.of(node).into_iter().flat_map(Inbox::waiting_streams);
        waiting.any(|stream| streams[stream].clock == Some(TimeKind::EventTime))
    }

    pub fn are_empty(&self) -> bool {
        self.all.iter().all(|inbox| inbox.len() == 0)
    }

    pub fn are_calling(&self) -> bool {
        self.all.iter().any(Inbox::is_calling)
    }

    /// Whether any call is under way, or has finished and not taken effect.
    pub fn are_busy(&self) -> bool {
        self.all.iter().any(|inbox| inbox.is_calling() || !inbox.results.is_empty())
    }

    /// Begins as many calls as there is room for.
    pub fn call(&mut self, states: &mut States) -> Result {
        if self.host.stop.load(Ordering::Relaxed) {
            return Ok(());
        }
        for inbox in &mut self.all {
            inbox.call(&self.host.plan.nodes[inbox.node], states)?;
        }
        Ok(())
    }

    /// Has calls that have not begun handed back, and those under way end after their present input.
    pub fn stop(&self) {
        self.host.stop.store(true, Ordering::Relaxed);
    }

    /// How far a node has come on one of the plan's streams that it reads.
    pub fn frontier(&self, node: usize, stream: usize) -> Frontier {
        let Some(inbox) = self.of(node) else { return Frontier::END };
        let local = self.host.plan.nodes[node].global.iter().position(|&own| own == stream);
        local.map_or(Frontier::END, |local| inbox.frontier(local))
    }

    /// Whether a branch's next rows would overtake calls that they must follow.
    pub fn are_behind(&self, branch: usize) -> bool {
        let topology = &self.host.plan.topology;
        self.all.iter().any(|inbox| {
            inbox.in_order > 0
                && topology.keeps_step(inbox.node)
                && topology.branch_of(inbox.node) == branch
        })
    }

    /// The nodes whose inboxes have no room for something that `stream` may cause.
    pub fn full_after(&self, stream: usize) -> impl Iterator<Item = usize> {
        let plan = &self.host.plan;
        let is_full = move |inbox: &&Inbox| {
            let node = &plan.nodes[inbox.node];
            let mut read = node
                .contract
                .streams
                .iter()
                .enumerate()
                .filter(|(_, own)| own.role != Role::Output);
            read.any(|(local, own)| {
                // A timer that is set enters the inbox only when it fires.
                let enters = match own.role {
                    Role::Input => plan.topology.causes(stream, node.global[local]),
                    _ => stream == node.global[local],
                };
                enters && inbox.is_full_for(node, local)
            })
        };
        self.all.iter().filter(is_full).map(|inbox| inbox.node)
    }

    pub fn save(
        &mut self,
        commit: &mut Commit,
        checkpoints: &mut BTreeMap<String, InboxCheckpoint>,
    ) -> Result {
        for inbox in &mut self.all {
            let node = &self.host.plan.nodes[inbox.node];
            checkpoints.insert(node.spec.id.clone(), inbox.save(node, commit)?);
        }
        Ok(())
    }
}

impl Drop for Inboxes {
    fn drop(&mut self) {
        self.stop();
    }
}
