//! A data folder's contents in the form that a cluster's worker keeps them in.

use std::collections::BTreeMap;

use flow_core::Result;
use flow_core::operators::names;
use flow_core::seam::{MAX_STATE_BYTES, MessageId};
use flow_core::spec::{TimeKind, TimerSpec};
use flow_core::wording::counted;

use super::fit::{Fit, Remark};
use crate::commit::Checkpoint;
use crate::ids::{Id, child_id, hashed_id, name_hash};
use crate::ingest::StoredPartitions;
use crate::plan::{Node, Plan, TablePlan};
use crate::state::{Verification, has_parts, whole_value};
use crate::store::{Snapshot, inbox_table, page_key, page_table, sorting_table, timer_table};
use crate::time::TimerKey;

pub struct Export<'e> {
    pub plan: &'e Plan,
    /// What the folder has and the code does not name, in words. It stays behind.
    pub orphans: Vec<String>,
    stored: &'e dyn Snapshot,
    checkpoint: Checkpoint,
}

pub struct ExportedTimer<'t> {
    /// Its plain columns.
    pub key: &'t [u8],
    pub stream: &'t str,
    pub id: MessageId<'static>,
    pub trigger: u64,
    pub event_time: u64,
}

/// Takes a key and its value, which is `None` if it is more than a cluster holds.
type VisitValue<'v> = dyn FnMut(&[u8], Option<&[u8]>) -> Result + 'v;
type VisitTimer<'v> = dyn FnMut(ExportedTimer<'_>) -> Result + 'v;

impl<'e> Export<'e> {
    /// Refuses a folder that a run of the plan would refuse.
    pub fn open(plan: &'e mut Plan, stored: &'e dyn Snapshot) -> Result<Self> {
        let is_async = |_, node: &Node| node.definition.is_some_and(|code| code.awaits.is_some());
        let Fit { checkpoint, renames, remarks, .. } =
            Fit::of(plan, stored, &is_async, Verification::Once)?;
        if !renames.is_empty() {
            return Err(
                "the code renames something that the data folder has; run it here once first"
                    .into(),
            );
        }
        let orphans = remarks.into_iter().filter_map(|remark| match remark {
            Remark::Warning(warning) => Some(warning),
            Remark::Change(_) => None,
        });
        Ok(Self { plan, orphans: orphans.collect(), stored, checkpoint })
    }

    /// Work that only a run here can finish, or that rules a cluster out, each with its fix.
    pub fn unfinished(&self) -> Result<Vec<String>> {
        const RUN: &str = "run here with --until-caught-up until it ends by itself";
        let Checkpoint { sequences, sources, clock_offset, .. } = &self.checkpoint;
        let mut unfinished = Vec::new();
        for sink in sequences.keys() {
            if let unpublished @ 1.. = self.checkpoint.unpublished_rows(sink) {
                unfinished.push(format!(
                    "the output `{sink}` has {} that may be unpublished; {RUN}",
                    counted(unpublished, "row")
                ));
            }
        }
        for id in self.plan.nodes.iter().map(|node| &node.spec.id) {
            if let waiting @ 1.. =
                self.stored.len(&inbox_table(id))? + self.stored.len(&sorting_table(id))?
            {
                unfinished.push(format!(
                    "`{id}` has yet to handle {}; {RUN}",
                    counted(waiting, "message")
                ));
            }
        }
        for (name, _) in
            sources.iter().filter(|(_, checkpoint)| self.plan.is_paced && checkpoint.is_completed)
        {
            unfinished.push(format!(
                "the input `{name}` has ended for good, and closed all windows; hand over a folder that has only run with --follow or --until-caught-up"
            ));
        }
        if *clock_offset > 0 {
            unfinished.push("its clock was put ahead by --fast-forward; hand over a folder that has kept real time".to_owned());
        }
        Ok(unfinished)
    }

    /// The watermarks of those of a node's inputs for which rows can be late.
    pub fn watermarks(&self, node: &Node) -> BTreeMap<String, u64> {
        let follows_rows =
            |timer: &TimerSpec| timer.kind == TimeKind::EventTime && timer.id != names::REJOIN;
        let inputs = node.spec.inputs.iter().filter(|_| node.spec.timers.iter().any(follows_rows));
        let reached = inputs.map(|stream| (stream.clone(), self.watermark(stream)));
        reached.filter(|(_, seconds)| *seconds > 0).collect()
    }

    fn watermark(&self, stream: &str) -> u64 {
        self.checkpoint.watermarks.get(stream).copied().unwrap_or(0)
    }

    /// The name and the position of each partition that a source has read.
    pub fn positions(&self, node: &Node) -> Result<Vec<(String, Vec<u8>)>> {
        let mut positions = Vec::new();
        for source in self.checkpoint.sources_of(node.source_name()) {
            let checkpoints = StoredPartitions::take(
                &source,
                &mut self.checkpoint.sources[&source].clone(),
                self.stored,
            )?
            .checkpoints;
            positions.extend(
                checkpoints
                    .into_iter()
                    .filter_map(|(name, checkpoint)| Some((name, checkpoint.position?.0))),
            );
        }
        Ok(positions)
    }

    pub fn keys(&self, table: &TablePlan) -> Result<u64> {
        self.stored.len(&table.name)
    }

    /// Visits the values of one of a node's states, but for those that have expired.
    pub fn values(&self, node: &Node, table: &TablePlan, visit: &mut VisitValue<'_>) -> Result {
        let expiry =
            node.expiring_state().filter(|&(state, _)| node.tables[state].name == table.name);
        let reached = self.reached(node);
        let has_parts = has_parts(table, self.stored)?;
        self.stored.scan(&table.name, &[], &mut |key, value| {
            match expiry {
                Some((_, expiry)) if expiry.has_passed(value, reached)? => {}
                _ if has_parts => visit(key, self.whole(table, key, value)?.as_deref())?,
                _ => visit(key, Some(value).filter(|value| value.len() <= MAX_STATE_BYTES))?,
            }
            Ok(true)
        })
    }

    fn reached(&self, node: &Node) -> u64 {
        node.spec.inputs.iter().map(|stream| self.watermark(stream)).min().unwrap_or(0)
    }

    /// It gives up on a large value early, as one may be larger than memory.
    fn whole(&self, table: &TablePlan, key: &[u8], root: &[u8]) -> Result<Option<Vec<u8>>> {
        let pages = page_table(&table.name);
        let mut bytes = root.len();
        let whole = whole_value(table, root, &mut |number| {
            let page = self.stored.get(&pages, &page_key(key, number))?;
            bytes += page.as_ref().map_or(0, Vec::len);
            Ok(page.filter(|_| bytes <= MAX_STATE_BYTES))
        });
        match whole {
            _ if bytes > MAX_STATE_BYTES => Ok(None),
            whole => Ok(Some(whole?).filter(|whole| whole.len() <= MAX_STATE_BYTES)),
        }
    }

    pub fn timers(&self, node: &Node, visit: &mut VisitTimer<'_>) -> Result {
        node.spec.timers.iter().try_for_each(|spec| self.stored_timers(node, spec, visit))?;
        self.expiry_timers(node, visit)
    }

    /// Timers that are equal are stored apart, and side by side. A worker would fire each.
    fn stored_timers(&self, node: &Node, spec: &TimerSpec, visit: &mut VisitTimer<'_>) -> Result {
        let mut give = |(timer, id, event_time): (TimerKey, Id, u64)| {
            let id = MessageId::Number(id);
            visit(ExportedTimer {
                key: &timer.key,
                stream: &spec.id,
                id,
                trigger: timer.trigger,
                event_time,
            })
        };
        let mut last: Option<(TimerKey, Id, u64)> = None;
        self.stored.scan(&timer_table(&node.spec.id, &spec.id), &[], &mut |key, value| {
            let (timer, pending) = TimerKey::decode(key, value, spec.deduplicates)?;
            match &mut last {
                Some((same, _, event_time)) if *same == timer => {
                    *event_time = pending.event_time.min(*event_time)
                }
                _ => {
                    let id = pending.id.unwrap_or_else(|| self.new_id(node, key));
                    last.replace((timer, id, pending.event_time)).map(&mut give).transpose()?;
                }
            }
            Ok(true)
        })?;
        last.map_or(Ok(()), give)
    }

    /// The engine sweeps expired values away. On a cluster each needs a timer for that.
    fn expiry_timers(&self, node: &Node, visit: &mut VisitTimer<'_>) -> Result {
        let Some((state, expiry)) = node.expiring_state() else { return Ok(()) };
        self.values(node, &node.tables[state], &mut |key, value| {
            let Some(value) = value else { return Ok(()) };
            let trigger = expiry.trigger(value)?;
            let id = MessageId::Number(self.new_id(node, key));
            visit(ExportedTimer { key, stream: names::DEDUPE, id, trigger, event_time: trigger })
        })
    }

    /// An id that is the same each time.
    fn new_id(&self, node: &Node, stored_key: &[u8]) -> Id {
        let salt = self.checkpoint.salt.unwrap_or(0) ^ name_hash(&node.spec.id);
        child_id(hashed_id(stored_key), salt, 0)
    }
}
