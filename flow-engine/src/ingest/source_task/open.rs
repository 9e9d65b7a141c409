//! Opening a source at its stored checkpoints.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use flow_connector_api::positions::Positions;
use flow_connector_api::{AnySource, ConnectorContext, Part, RunFacts, Stored};
use flow_core::Result;
use flow_core::schema::Schema;
use flow_core::seam::catch_panic;

use super::SourceTask;
use super::timing::Timing;
use crate::budget::Budget;
use crate::ingest::checkpoints::{PartitionCheckpoints, SourceCheckpoint};
use crate::ingest::cut_over::{self, CutOver, CutOverCheckpoint};
use crate::ingest::partitions::Partitions;
use crate::ingest::reader::Reader;
use crate::ingest::reading::{self, Reading};
use crate::ingest::source_time::SourceTime;
use crate::ingest::transactions::Transactions;
use crate::plan::Plan;
use crate::store::Snapshot;
use crate::wakeup::Wakeup;

/// A source stream, by its node and its index in that node's contract, and what feeds it.
pub struct SourceBinding {
    /// What the data folder calls it.
    pub name: String,
    pub node: usize,
    pub stream: usize,
    pub source: AnySource,
    pub cut_over: Option<CutOver>,
}

/// What all sources are opened with.
pub struct Opening<'a> {
    pub plan: &'a Plan,
    pub snapshot: &'a dyn Snapshot,
    pub run: &'a RunFacts,
    /// See [`Reading::polls`].
    pub polls: bool,
    /// Whether the watermark may pass rows of files that it has not come to.
    pub as_live: bool,
    pub positions: &'static dyn Positions,
    pub wakeup: &'a Wakeup,
}

impl SourceTask {
    /// Opens the source, and reads nothing yet.
    pub fn open(
        binding: SourceBinding,
        checkpoint: SourceCheckpoint,
        opening: &Opening<'_>,
    ) -> Result<Self> {
        let SourceBinding { name, node: index, stream, source, cut_over } = binding;
        let node = &opening.plan.nodes[index];
        let reader = Reader::new();
        let schema: Arc<Schema> =
            Arc::new(node.contract.streams[stream].schema.clone().unwrap_or_default());
        let is_held_back = Arc::<AtomicBool>::default();
        let part = Part::Source { is_held_back: Arc::clone(&is_held_back) };
        let context = ConnectorContext::new(opening.run, part, &name, &schema, reader.waker());
        let mut stored = Stored::default();
        let (checkpoints, saved) = PartitionCheckpoints::load(
            &name,
            checkpoint.partitions,
            opening.snapshot,
            &mut stored,
        )?;
        let has_had_rows = saved.values().any(|checkpoint| checkpoint.rows > 0);
        let cut = CutOverCheckpoint::agreed(
            checkpoint.cut_over,
            cut_over.as_ref().map(|given| given.time),
            has_had_rows,
            &name,
        )?;
        let history = cut_over
            .filter(|_| cut.is_some_and(|cut| !cut.is_history_read))
            .map(|given| given.history);
        let mut source = catch_panic(|| cut_over::open(source, history, &context, &stored))?;
        let listed = reading::list(&mut *source)?;
        let is_endless = catch_panic(|| Ok(!source.is_bounded()))?;

        let takes_turns = opening.run.is_following || is_endless;
        let timing = Timing::of(node, opening.plan, opening.as_live);
        let mut time = checkpoint.time;
        time.furthest = saved.values().map(|own| own.watermark).fold(time.furthest, u64::max);
        let look_ahead = timing.look_ahead(&schema, &saved, opening.run.threads);
        let cut_over = match cut {
            Some(cut) => Some((cut, timing.cut_over_column(&schema, &name)?)),
            None => None,
        };
        let mut code = opening.plan.nodes.iter().filter_map(|node| node.definition);

        let mut source_task = Self {
            name: name.as_str().into(),
            node: index,
            stream: node.global[stream],
            alignment: node.spec.alignment.clone(),
            budget: Budget::first(code.any(|code| code.sees_batches())),
            takes_turns,
            bundles: timing.bundles,
            is_completed: checkpoint.is_completed,
            replays: true,
            time: timing.generator.clone().map(|own| SourceTime::new(own, time)),
            max_lead: node.max_lead,
            foresight: timing.foresight(look_ahead.is_some()),
            transactions: catch_panic(|| Ok(source.transaction_group()))?.map(Transactions::new),
            sweep: None,
            is_held_back,
            run: opening.run.clone(),
            partitions: Partitions::new(
                timing.order(takes_turns),
                timing.out_of_orderness(),
                cut.map_or(0, |cut| cut.time),
            ),
            positions: opening.positions,
            checkpoints,
            reader,
            unstarted: Some(Reading {
                context,
                source,
                schema,
                positions: stored
                    .positions()
                    .map(|(name, at)| (name.into(), at.to_vec()))
                    .collect(),
                listed: listed.clone(),
                look_ahead,
                relists: opening.run.is_following,
                polls: opening.polls,
                is_catching_up: opening.run.is_catching_up,
                stats: opening.run.stats.clone(),
                wakeup: opening.wakeup.clone(),
            }),
            is_halted: false,
            saved_holder: None,
            has_had_rows,
            cut_over,
        };
        for (name, checkpoint) in saved {
            source_task.partitions.add(name.into(), checkpoint);
        }
        source_task.relist(listed);
        Ok(source_task)
    }
}
