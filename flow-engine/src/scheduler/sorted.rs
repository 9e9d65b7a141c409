//! Rounds that begin with messages which have waited to be sorted.

use flow_core::{Error, Result};

use super::attempt::{Attempt, Cost, round};
use super::epochs::Epochs;
use super::stages::{Origins, Stages};
use crate::execute::{Halt, Round, RoundLimit};
use crate::messages::{CHUNK, Delivery, Header, Messages};
use crate::plan::Plan;
use crate::sort::{Queued, Sorter};

/// A round of a branch's messages that no earlier one can follow. They go between bundles of rows.
/// If one fails, those before it still take effect.
pub fn sorted(
    stages: &mut Stages,
    epochs: &mut Epochs,
    branch: usize,
    is_durable: bool,
    now: u64,
) -> Result<Attempt> {
    let is_due =
        |sorter: &Sorter| stages.plan.topology.branch_of(sorter.node) == branch && sorter.is_due();
    let due = stages.sorters.all.iter().position(is_due);
    let Some(index) = due.filter(|_| stages.source_tasks.in_bundle(&stages.plan, branch).is_none())
    else {
        return Ok(Attempt::Nothing);
    };
    let sorter = &stages.sorters.all[index];
    let node = sorter.node;
    if stages.inboxes.are_behind(branch)
        || sorter.inputs.iter().any(|&stream| stages.is_held_back(stream))
    {
        return Ok(Attempt::HeldBack);
    }
    if sorter.queue.needs_refill() {
        epochs.refill_sorter(stages, index)?;
        return Ok(Attempt::Worked);
    }

    let mut count = sorter.budget.get();
    let mut failure = None;
    while count > 0 {
        let sorter = &mut stages.sorters.all[index];
        let due = Vec::from_iter(sorter.queue.before(sorter.floor).take(count));
        count = due.len();
        let limit = RoundLimit::new(stages.stop.as_deref(), count);
        let round = Round { only_reader: Some(node), ..round!(stages, now, &limit) };
        let ran = stages.executor.run(round, |_, _| Ok(deliveries(round.plan, node, &due)));
        if let Err(Halt::Rejected(reject)) = ran {
            let origin = reject.header.origin as usize;
            let error = due[origin].location.iter().fold(reject.error, Error::context);
            failure = Some(match is_durable {
                true => stages.advice.about_stored_input(&error),
                false => error,
            });
            // Running the earlier ones again would repeat their calls.
            count = if stages.plan.nodes[reject.node].calls_out() { 0 } else { origin };
            continue;
        }
        let kept = Cost::of(&limit).charge(&mut sorter.budget, count, ran, Origins::Clock)?;
        let Some(mut output) = kept else { return Ok(Attempt::Worked) };
        let taken = sorter.queue.take(count);
        stages.time.timers.set_all(std::mem::take(&mut output.timers));
        stages.keep(output, Origins::Sorted(&taken))?;
        break;
    }
    failure.map_or(Ok(Attempt::Worked), Err)
}

fn deliveries(plan: &Plan, node: usize, due: &[&Queued]) -> Vec<Delivery> {
    let mut origins = 0..;
    let runs = due.chunk_by(|a, b| a.stream == b.stream).flat_map(|run| run.chunks(CHUNK));
    Vec::from_iter(runs.map(|run| {
        let mut messages = Messages::with_capacity(run.len(), 0);
        for (Queued { id, event_time, payload, .. }, origin) in run.iter().zip(&mut origins) {
            let header = Header { origin, id: *id, event_time: *event_time, ..Header::default() };
            messages.push(payload, header);
        }
        messages.deliver_to(plan.nodes[node].global[run[0].stream])
    }))
}
