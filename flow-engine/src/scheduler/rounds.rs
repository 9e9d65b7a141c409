//! A round of each kind: choosing its work, running it, and keeping or undoing it.

use flow_core::seam::Role;
use flow_core::{Result, bail};

use super::attempt::{Attempt, Cost, round};
use super::epochs::Epochs;
use super::stages::{Origins, Stages, reached};
use super::table_edits;
use crate::execute::{Halt, Round, RoundLimit, RoundOutput};
use crate::ingest::{Handled, Pick, Rows, SourceTask};
use crate::time::Group;

/// A round of a branch's rows.
pub fn rows(stages: &mut Stages, branch: usize, now: u64) -> Result<Attempt> {
    let in_bundle = stages.source_tasks.in_bundle(&stages.plan, branch);
    if in_bundle.is_none() && stages.inboxes.are_behind(branch) {
        return Ok(Attempt::HeldBack);
    }
    // Where the order of sources decides results, all wait for one that is held back.
    let is_passed_over = |source_task: &SourceTask| {
        stages.source_tasks.must_wait(&stages.plan, source_task)
            || !stages.plan.is_paced
                && source_task.takes_turns
                && !stages.plan.topology.feeds_a_join(source_task.stream)
                && stages.is_held_back(source_task.stream)
    };
    match in_bundle.or_else(|| stages.source_tasks.pick(&stages.plan, branch, now, is_passed_over))
    {
        Some(pick) if stages.is_held_back(stages.source_tasks.all[pick.source_task].stream) => {
            Ok(Attempt::HeldBack)
        }
        Some(pick) => rows_of(stages, pick, now),
        None if stages.source_tasks.pick(&stages.plan, branch, now, |_| false).is_some() => {
            Ok(Attempt::HeldBack)
        }
        None => Ok(Attempt::Nothing),
    }
}

/// A round of one partition's rows. If one fails, those before it still take effect.
pub fn rows_of(stages: &mut Stages, pick: Pick, now: u64) -> Result<Attempt> {
    let source_task = &mut stages.source_tasks.all[pick.source_task];
    let Some(mut rows) = source_task.rows(pick.partition) else { return Ok(Attempt::Reading) };
    if rows.count == 0 {
        source_task.end_chunk(pick.partition, false, now)?;
        return Ok(Attempt::Worked);
    }
    if source_task.is_completed {
        bail!(
            "{}: an earlier run reached the end of `{}` and moved event time to the present, so these rows would all be late; \
             start with an empty data folder, and use {} or {} if more input is to come",
            rows.location(0),
            source_task.name,
            stages.advice.until_caught_up,
            stages.advice.follow
        );
    }

    let mut failure = None;
    while rows.count > 0 {
        let (ran, cost) = run_rows(stages, &rows, now);
        if let Err(Halt::Rejected(reject)) = ran {
            failure = Some(reject.error.context(rows.location(reject.header.origin as usize)));
            // Running the earlier rows again would repeat their calls.
            let calls_out = stages.plan.nodes[reject.node].calls_out();
            rows.count = if calls_out { 0 } else { reject.header.origin as usize };
            continue;
        }
        match ran {
            Err(Halt::NeedsTable(0, edit)) => {
                failure = None;
                rows.fetched = table_edits::fetch(stages, pick.source_task, &edit)?;
                if rows.fetched.is_none() {
                    return Ok(Attempt::Worked);
                }
                rows.count = 1;
                continue;
            }
            Err(Halt::NeedsTable(origin, _)) => {
                // A later row that failed will fail again, in its turn.
                failure = None;
                rows.count = origin as usize;
                continue;
            }
            _ => {}
        }
        let budget = &mut stages.source_tasks.all[pick.source_task].budget;
        match cost.charge(budget, rows.count, ran, Origins::Rows(&rows))? {
            Some(output) => keep_rows(stages, pick, &rows, output, now)?,
            None => return Ok(Attempt::Worked),
        }
        break;
    }
    if let Some(error) = failure {
        return Err(error);
    }
    stages.source_tasks.all[pick.source_task].end_chunk(pick.partition, true, now)?;
    Ok(Attempt::Worked)
}

fn run_rows(stages: &mut Stages, rows: &Rows, now: u64) -> (Result<RoundOutput, Halt>, Cost) {
    // Rows that cannot be read again are handled before the stop anyway.
    let limit = RoundLimit::new(stages.stop.as_deref().filter(|_| rows.replays), rows.count);
    let partition = rows.partition_key();
    let round = Round { partition: &partition, rows: Some(rows), ..round!(stages, now, &limit) };
    let ran =
        stages.executor.run(round, |_, output| rows.parse(round, stages.salt, &mut output.rejects));
    (ran, Cost::of(&limit))
}

fn keep_rows(
    stages: &mut Stages,
    pick: Pick,
    rows: &Rows,
    mut output: RoundOutput,
    now: u64,
) -> Result {
    let tick = stages.source_tasks.next_tick();
    let source_task = &mut stages.source_tasks.all[pick.source_task];
    let handled = Handled { plan: &stages.plan, output: &output, tick, now };
    source_task.handled(pick.partition, rows.count, handled);
    stages.stats.lock().sources.entry(source_task.name.to_string()).or_default().rows +=
        rows.count as u64;
    for visitor in &mut stages.time.visitors {
        visitor.reopen();
    }
    stages.time.timers.set_all(std::mem::take(&mut output.timers));
    stages.keep(output, Origins::Rows(rows))
}

/// The node that has the first of a branch's due timers of one kind, and whether they are held back.
fn first_due(
    stages: &Stages,
    branch: usize,
    by_event_time: bool,
    now: u64,
) -> Option<(Group, bool)> {
    let Stages { plan, time, inboxes, .. } = stages;
    let due = time.timers.with_due(|queue| reached(&time.watermarks, inboxes, queue, now));
    let due = due.filter(|queue| {
        plan.topology.branch_of(queue.node) == branch
            && Group::of(queue).by_event_time == by_event_time
    });
    // The clock's timers have no order to keep, so those that have room go first.
    let queue = due
        .min_by_key(|queue| (!by_event_time && stages.is_held_back(queue.stream), queue.stream))?;
    Some((Group::of(queue), stages.is_held_back(queue.stream)))
}

/// A round of a branch's event-time timers. They fire only between bundles of rows.
pub fn event_timers(stages: &mut Stages, branch: usize, now: u64) -> Result<Attempt> {
    let node = match stages.time.timers.in_bundle(&stages.plan, branch) {
        Some(node) => node,
        None if stages.source_tasks.in_bundle(&stages.plan, branch).is_some() => {
            return Ok(Attempt::Nothing);
        }
        None => {
            let Some((group, _)) = first_due(stages, branch, true, now) else {
                return Ok(Attempt::Nothing);
            };
            let Stages { plan, time, inboxes, .. } = stages;
            if plan.nodes[group.node].chains_timers && inboxes.has_timers_of(group.node) {
                return Ok(Attempt::HeldBack);
            }
            let reached = |queue: &_| reached(&time.watermarks, inboxes, queue, now);
            time.timers.begin_bundle(plan, group, reached);
            group.node
        }
    };
    let group = Group { node, by_event_time: true };
    let mut queues = stages.time.timers.queues.iter().filter(|queue| Group::of(queue) == group);
    if stages.stop.is_some() && queues.any(|queue| stages.is_held_back(queue.stream)) {
        return Ok(Attempt::HeldBack);
    }
    fire(stages, group, now)
}

/// A round of a branch's timers that the clock fires.
pub fn clock_timers(stages: &mut Stages, branch: usize, now: u64) -> Result<Attempt> {
    match first_due(stages, branch, false, now) {
        None => Ok(Attempt::Nothing),
        Some((_, true)) => Ok(Attempt::HeldBack),
        Some((group, false)) => fire(stages, group, now),
    }
}

fn fire(stages: &mut Stages, group: Group, now: u64) -> Result<Attempt> {
    let Stages { plan, time, inboxes, salt, .. } = stages;
    let mut firing = time
        .timers
        .select(plan, group, *salt, |queue| reached(&time.watermarks, inboxes, queue, now));
    if firing.len() == 0 {
        return Ok(Attempt::Worked);
    }
    let limit = RoundLimit::new(stages.stop.as_deref(), firing.len());
    let deliveries = std::mem::take(&mut firing.deliveries);
    let ran = stages.executor.run(round!(stages, now, &limit), |_, _| Ok(deliveries));

    let origins = if group.by_event_time { Origins::EventTimers } else { Origins::Clock };
    let budget = stages.time.timers.budget(&stages.plan, group);
    if let Some(mut output) = Cost::of(&limit).charge(budget, firing.len(), ran, origins)? {
        stages.time.timers.fired(&firing, std::mem::take(&mut output.timers));
        stages.keep(output, origins)?;
    }
    Ok(Attempt::Worked)
}

/// A round of a branch's visits.
pub fn visits(
    stages: &mut Stages,
    epochs: &mut Epochs,
    branch: usize,
    now: u64,
) -> Result<Attempt> {
    let Stages { plan, time, inboxes, .. } = stages;
    let due = time.visitors.iter_mut().position(|visitor| {
        let node = visitor.node;
        let has_ended =
            |stream| time.watermarks.ended[stream] && inboxes.frontier(node, stream).has_ended;
        plan.topology.branch_of(node) == branch && visitor.is_due(now, has_ended)
    });
    let Some(index) = due else { return Ok(Attempt::Nothing) };
    if stages.is_held_back(stages.time.visitors[index].stream) {
        return Ok(Attempt::HeldBack);
    }
    if stages.time.visitors[index].is_at_start() {
        epochs.flush(stages)?;
    }

    let visitor = &stages.time.visitors[index];
    let mut keys = visitor.next_keys(&stages.executor.states)?;
    let deliveries = visitor.visits(&stages.plan, &keys, stages.salt, now);
    let limit = RoundLimit::new(stages.stop.as_deref(), keys.len());
    let ran = stages.executor.run(round!(stages, now, &limit), |_, _| Ok(deliveries));

    let visitor = &mut stages.time.visitors[index];
    if let Some(mut output) =
        Cost::of(&limit).charge(&mut visitor.budget, keys.len(), ran, Origins::Clock)?
    {
        visitor.visited(keys.pop());
        stages.time.timers.set_all(std::mem::take(&mut output.timers));
        stages.keep(output, Origins::Clock)?;
    }
    Ok(Attempt::Worked)
}

/// Whether an async node's results have no room. A full inbox that leads back to it does not
/// count, or the two would wait for each other.
pub fn are_results_held_back(stages: &Stages, node: usize) -> bool {
    let plan = &stages.plan;
    let streams_in = |node: usize, role: Role| {
        let node = &plan.nodes[node];
        node.contract.streams_in(role).map(|(local, _)| node.global[local])
    };
    let leads_back = |from: usize| {
        streams_in(from, Role::Output).any(|output| {
            streams_in(node, Role::Input).any(|input| plan.topology.causes(output, input))
        })
    };
    streams_in(node, Role::Output).any(|stream| {
        stages.outputs.hold_back(plan, stream)
            || stages.inboxes.full_after(stream).any(|full| !leads_back(full))
    })
}

/// A round that begins with the effects of the first `count` finished calls of an inbox.
pub fn results(stages: &mut Stages, index: usize, count: usize, now: u64) -> Result<Attempt> {
    let inbox = &mut stages.inboxes.all[index];
    let causes = inbox.results.causes(count);
    let origins = Origins::Calls(&causes);
    // Undoing it for a stop would have the calls made again.
    let limit = RoundLimit::new(None, count);
    let round = round!(stages, now, &limit);
    let ran = stages.executor.run(round, |states, output| {
        inbox.results.apply(count, inbox.node, round, states, output)?;
        Ok(Vec::new())
    });
    if let Some(mut output) =
        Cost::of(&limit).charge(&mut inbox.budget, causes.len(), ran, origins)?
    {
        inbox.release(&stages.plan.nodes[inbox.node], count);
        stages.time.timers.set_all(std::mem::take(&mut output.timers));
        stages.keep(output, origins)?;
    }
    Ok(Attempt::Worked)
}
