//! The edits of a table that concern more than their own key, and so cannot be left to its shards.

use flow_core::Result;
use flow_core::seam::Role;
use flow_core::table::{Edit, Op, StoredRow, Table};

use super::attempt::{Attempt, Cost, round};
use super::epochs::Epochs;
use super::stages::{Origins, Stages};
use crate::execute::{Round, RoundLimit};
use crate::ids::name_hash;
use crate::ingest::Sweep;
use crate::messages::{Header, Messages};
use crate::plan::Plan;

/// One round of a sweep looks at so many stored rows at most.
const MOST_SCANNED: usize = 200_000;
const MOST_BYTES: usize = 4 << 20;

/// What a source's reader writes to.
struct Edited<'p> {
    table: &'p Table,
    /// That of its edits, by its index in the plan.
    stream: usize,
    /// The node that keeps its rows.
    keeper: usize,
}

impl<'p> Edited<'p> {
    fn by(plan: &'p Plan, reader: usize) -> Result<Self> {
        let node = &plan.nodes[reader];
        let find = || {
            let stream = node.global[node.contract.streams_in(Role::Output).next()?.0];
            Some(Self {
                table: node.edited.as_ref()?,
                stream,
                keeper: plan.streams[stream].readers.first()?.0,
            })
        };
        Ok(find().ok_or("the source is no table's")?)
    }
}

/// What a source task's next row needs of its table, as [`Rows::fetched`](crate::ingest::Rows::fetched) has
/// it; `None` if a sweep must run first.
pub fn fetch(stages: &mut Stages, source_task: usize, edit: &[u8]) -> Result<Option<Vec<u8>>> {
    let source_task = &mut stages.source_tasks.all[source_task];
    let Edited { table, keeper, .. } = Edited::by(&stages.plan, source_task.node)?;
    let edit = table.read_edit(edit)?;
    if edit.op == Op::Sweep {
        if source_task.sweep.take_if(|sweep| sweep.is_done).is_some() {
            return Ok(Some(Vec::new()));
        }
        source_task.sweep = Some(Sweep { copy: edit.copy, after: None, is_done: false });
        return Ok(None);
    }
    // More such rows are likely, and each would undo the reading of a whole round.
    source_task.budget.start_over();
    let (cache, entry) = stages.executor.states.load(keeper, edit.moved_from)?;
    let stored = cache.value(entry, 0).map(StoredRow::decode).transpose()?;
    Ok(Some(stored.map_or_else(Vec::new, |stored| stored.row.to_vec())))
}

/// A round of a sweep in this branch. Nothing of it is stored but its deletes, as it can start over.
pub fn sweep(stages: &mut Stages, epochs: &mut Epochs, branch: usize, now: u64) -> Result<Attempt> {
    let plan = std::sync::Arc::clone(&stages.plan);
    let due = stages.source_tasks.all.iter().enumerate().find_map(|(index, source_task)| {
        let sweep = source_task.sweep.as_ref().filter(|sweep| {
            !sweep.is_done && plan.topology.branch_of(source_task.node) == branch
        })?;
        Some((index, sweep.copy, sweep.after.clone()))
    });
    let Some((index, copy, after)) = due else { return Ok(Attempt::Nothing) };
    let edited = Edited::by(&plan, stages.source_tasks.all[index].node)?;
    if stages.stop.is_some() && stages.is_held_back(edited.stream) {
        return Ok(Attempt::HeldBack);
    }
    if after.is_none() {
        epochs.flush(stages)?;
    }

    let source_task = &stages.source_tasks.all[index];
    let event_time = source_task.watermark(now).max(1);
    let most = source_task.budget.get();
    let mut deletes = Messages::default();
    let mut last = None;
    let mut scanned = 0;
    stages.executor.states.table(edited.keeper, 0).scan(
        after.as_deref().unwrap_or_default(),
        &mut |key, value| {
            let stored = StoredRow::decode(value)?;
            if copy == 0 || stored.copy != copy {
                edited.table.write_edit(stored.row, &Edit::delete(), &mut deletes.bytes)?;
                let id = [name_hash(key) ^ copy, name_hash(value)];
                deletes.seal(Header {
                    origin: deletes.len() as u32,
                    event_time,
                    id,
                    ..Header::default()
                });
            }
            scanned += 1;
            let goes_on =
                scanned < MOST_SCANNED && deletes.len() < most && deletes.bytes.len() < MOST_BYTES;
            last = (!goes_on).then(|| key.to_vec());
            Ok(goes_on)
        },
    )?;

    let count = deletes.len();
    let limit = RoundLimit::new(stages.stop.as_deref(), count);
    let deliveries = Vec::from_iter((count > 0).then(|| deletes.deliver_to(edited.stream)));
    let ran = stages.executor.run(round!(stages, now, &limit), |_, _| Ok(deliveries));
    let source_task = &mut stages.source_tasks.all[index];
    if let Some(mut output) =
        Cost::of(&limit).charge(&mut source_task.budget, count, ran, Origins::Clock)?
    {
        source_task.sweep = Some(Sweep { copy, is_done: last.is_none(), after: last });
        stages.time.timers.set_all(std::mem::take(&mut output.timers));
        stages.keep(output, Origins::Clock)?;
    }
    Ok(Attempt::Worked)
}
