//! All sources, and the choice of which partition to read next.

use std::collections::BTreeMap;

use flow_core::Result;

use super::checkpoints::SourceCheckpoint;
use super::source_task::{Opening, SourceBinding, SourceTask};
use super::source_time::SourceTime;
use crate::commit::input_of;
use crate::plan::Plan;
use crate::store::Commit;

pub struct SourceTasks {
    pub all: Vec<SourceTask>,
    /// No source is read in this run, and none has ended for that.
    pub are_paused: bool,
    /// Counts reads, to take turns by.
    tick: u64,
}

/// A partition, by its source task and its index there.
#[derive(Clone, Copy)]
pub struct Pick {
    pub source_task: usize,
    pub partition: usize,
}

/// Which source is read first: the least.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    /// Tables are filled before what joins them.
    is_after_joined: bool,
    /// Whichever is furthest behind.
    time: u64,
    /// Whichever has waited longest.
    tick: u64,
}

impl SourceTasks {
    pub fn open(
        bindings: Vec<SourceBinding>,
        checkpoints: &BTreeMap<String, SourceCheckpoint>,
        opening: &Opening<'_>,
    ) -> Result<Self> {
        let open = |mut binding: SourceBinding| {
            binding.name = stored_name(&binding, checkpoints, opening.plan);
            let checkpoint = checkpoints.get(&binding.name).cloned().unwrap_or_default();
            SourceTask::open(binding, checkpoint, opening)
        };
        Ok(Self {
            all: bindings.into_iter().map(open).collect::<Result<_>>()?,
            are_paused: false,
            tick: 0,
        })
    }

    /// Whether all that this run will read is in files, and has been looked at.
    pub fn are_foreseen(&self) -> bool {
        !self.are_paused && self.all.iter().all(SourceTask::is_foreseen)
    }

    pub fn receive(&mut self) -> Result {
        for source_task in &mut self.all {
            source_task.receive()?;
        }
        Ok(())
    }

    pub fn have_ended(&self) -> bool {
        !self.are_paused && self.all.iter().all(SourceTask::has_ended)
    }

    pub fn are_read(&self) -> bool {
        self.all.iter().all(SourceTask::is_read)
    }

    /// Moves each source's watermark. An idle one keeps up with the others of its branch, so that
    /// it holds none of them back.
    pub fn advance(&mut self, plan: &Plan, now: u64) {
        for source_task in &mut self.all {
            source_task.advance(now);
        }
        for index in 0..self.all.len() {
            if !self.all[index].time.as_ref().is_some_and(SourceTime::is_idle) {
                continue;
            }
            let branch = plan.topology.branch_of(self.all[index].node);
            let peers = self.of_branch(plan, branch).map(|(_, source_task)| source_task);
            let dated =
                peers.filter(|source_task| plan.nodes[source_task.node].spec.generator.is_some());
            let times = dated
                .filter(|source_task| !source_task.has_ended())
                .filter_map(|source_task| source_task.time.as_ref());
            let (idle, busy): (Vec<_>, Vec<_>) = times.partition(|time| time.is_idle());
            let watermark = |time: &&SourceTime| time.checkpoint.watermark;
            let reached = busy.iter().map(watermark).min().or(idle.iter().map(watermark).max());
            if let Some((time, reached)) = self.all[index].time.as_mut().zip(reached) {
                time.drift_to(reached, now);
            }
        }
    }

    /// Whether no source is in the middle of a transaction or of a sweep.
    pub fn are_between_transactions(&self) -> bool {
        self.all.iter().all(|source_task| self.is_whole(source_task))
    }

    fn is_whole(&self, source_task: &SourceTask) -> bool {
        source_task.sweep.is_none()
            && source_task.transactions.as_ref().is_none_or(|own| self.is_between_transactions(own))
    }

    /// Whether a source is not to be read until others have got further.
    pub fn must_wait(&self, plan: &Plan, source_task: &SourceTask) -> bool {
        if let Some(own) = &source_task.transactions {
            return self.is_ahead(own);
        }
        // A message that came before its table would find no row there.
        let fills = |source_task: &SourceTask| plan.topology.fills_a_lookup(source_task.stream);
        let mut peers = self.of_branch(plan, plan.topology.branch_of(source_task.node));
        !fills(source_task)
            && peers
                .any(|(_, peer)| fills(peer) && !(self.is_whole(peer) && peer.has_caught_up_once()))
    }

    pub fn next_tick(&mut self) -> u64 {
        self.tick += 1;
        self.tick
    }

    fn of_branch<'f>(
        &'f self,
        plan: &'f Plan,
        branch: usize,
    ) -> impl Iterator<Item = (usize, &'f SourceTask)> {
        self.all
            .iter()
            .enumerate()
            .filter(move |(_, source_task)| plan.topology.branch_of(source_task.node) == branch)
    }

    /// The partition of a branch whose bundle is under way.
    pub fn in_bundle(&self, plan: &Plan, branch: usize) -> Option<Pick> {
        self.of_branch(plan, branch).find_map(|(index, source_task)| {
            Some(Pick { source_task: index, partition: source_task.in_bundle()? })
        })
    }

    /// A partition with rows in hand that could not be read again.
    pub fn irreplaceable(&self) -> Option<Pick> {
        let mut source_tasks = self.all.iter().enumerate();
        source_tasks.find_map(|(index, source_task)| {
            Some(Pick { source_task: index, partition: source_task.irreplaceable()? })
        })
    }

    /// The partition of a branch to read next, among the source tasks that are not `passed_over`.
    pub fn pick(
        &self,
        plan: &Plan,
        branch: usize,
        now: u64,
        passed_over: impl Fn(&SourceTask) -> bool,
    ) -> Option<Pick> {
        let candidates =
            self.of_branch(plan, branch).filter(|(_, source_task)| !passed_over(source_task));
        let ranked = candidates.filter_map(|(index, source_task)| {
            let turn = source_task.next_turn(now, self.furthest(source_task, now))?;
            let time = match source_task.bundles {
                Some(_) => turn.time.min(now),
                None if source_task.takes_turns => now,
                None => 0,
            };
            let rank = Rank {
                is_after_joined: !plan.topology.feeds_a_join(source_task.stream),
                time,
                tick: if source_task.takes_turns && time == now { turn.tick } else { 0 },
            };
            Some((rank, Pick { source_task: index, partition: turn.partition }))
        });
        ranked.min_by(|(a, _), (b, _)| a.cmp(b)).map(|(_, pick)| pick)
    }

    /// The watermark past which a source task waits for the others of its group.
    fn furthest(&self, source_task: &SourceTask, now: u64) -> u64 {
        // Input that has an end must get there, though a file that it has read holds the watermark.
        let Some(alignment) = source_task.alignment.as_ref().filter(|_| source_task.takes_turns)
        else {
            return u64::MAX;
        };
        let is_in_group = |other: &&SourceTask| {
            other.alignment.as_ref().is_some_and(|other| other.group == alignment.group)
        };
        let slowest = self.all.iter().filter(is_in_group).map(|other| other.watermark(now)).min();
        slowest.unwrap_or(now).saturating_add(alignment.drift_bound)
    }

    pub fn save(
        &mut self,
        commit: &mut Commit,
        checkpoints: &mut BTreeMap<String, SourceCheckpoint>,
    ) -> Result {
        for source_task in &mut self.all {
            checkpoints.insert(source_task.name.to_string(), source_task.save(commit)?);
        }
        Ok(())
    }
}

/// A config's source is stored under `INPUT/SOURCE`, and one that replaces it under `INPUT`. An input
/// that goes from one to the other keeps its name, or it would read the same partitions again.
fn stored_name(
    binding: &SourceBinding,
    checkpoints: &BTreeMap<String, SourceCheckpoint>,
    plan: &Plan,
) -> String {
    let node = &plan.nodes[binding.node];
    let input = node.source_name();
    let is_own = |name: &&String| input_of(name) == input;
    match (&node.spec.sources[..], &Vec::from_iter(checkpoints.keys().filter(is_own))[..]) {
        ([_], [only]) if *only == input || binding.name == input => (*only).clone(),
        _ => binding.name.clone(),
    }
}
