//! Opening a plan on a store. Whatever can be refused is, before the store gets more
//! than its id.

use std::sync::Arc;

use flow_connector_api::RunFacts;
use flow_core::Result;
use flow_core::seam::Role;
use flow_host::metrics::{BatchMetrics, Stats};

use super::epochs::Epochs;
use super::setup::{Advice, Mode, Setup, Storage, Until};
use super::stages::{Epoch, Stages, Time};
use crate::calls::{Host, Inboxes, StoredInboxes};
use crate::commit::{Checkpoint, Committer};
use crate::dead_letters::Unreplayed;
use crate::execute::Executor;
use crate::folder::{Fit, Remark, Renames};
use crate::ingest::{Opening, SourceTasks};
use crate::plan::{Node, Plan};
use crate::publish::Outputs;
use crate::sort::Sorters;
use crate::state::{States, Tables, Verification, make_values_whole};
use crate::store::{Catalog, Commit, Folder, HandedOver, Snapshot, Store};
use crate::time::{Clock, Timers, Visitor, Watermarks};

pub struct Opened {
    pub store: Arc<Store>,
    pub stages: Stages,
    pub epochs: Epochs,
    pub tables: Tables,
    pub mode: Mode,
    pub dead_letters: Option<Unreplayed>,
}

/// What a store holds, once the plan has been found to fit it.
struct Accepted {
    catalog: Catalog,
    checkpoint: Checkpoint,
    /// The stored checkpoint, with nothing of this run but its id and its renames.
    stored: Checkpoint,
    is_new: bool,
    renames: Renames,
    dead_letters: Option<Unreplayed>,
    salt: u64,
    run: RunFacts,
    source_tasks: SourceTasks,
    inboxes: StoredInboxes,
    sorters: Sorters,
}

pub fn open(mut plan: Plan, mut setup: Setup) -> Result<Opened> {
    let (accepted, store) = open_store(&mut plan, &mut setup)?;
    let Accepted {
        catalog,
        checkpoint,
        stored,
        is_new,
        renames,
        dead_letters,
        salt,
        run,
        source_tasks,
        inboxes,
        sorters,
    } = accepted;
    let Setup { processors, clock, mode, stats, stop, wakeup, .. } = setup;
    let plan = Arc::new(plan);

    // A sink may leave the folder's id somewhere as it opens, so the id must outlast a kill by then.
    if is_new {
        let mut commit = Commit::default();
        commit.put_document(Checkpoint::NAME, &stored)?;
        store.commit(commit)?;
    }
    let mut first = Commit::default();
    first.put_document(Catalog::NAME, &catalog)?;
    if !renames.is_empty() {
        renames.save(store.read(), &mut first)?;
        first.put_document(Checkpoint::NAME, &stored)?;
    }
    if !setup.tables.is_empty() {
        store.commit(std::mem::take(&mut first))?;
    }
    let tables = Tables::load(&plan, &store, &run, setup.tables)?;
    let outputs = Outputs::open(
        &plan,
        setup.destinations,
        (&store, &checkpoint),
        &run,
        (&setup.advice.dead_letter, &wakeup),
        source_tasks.all.iter().any(|source_task| source_task.transactions.is_some()),
    )?;
    if !renames.is_empty() {
        store.commit(std::mem::take(&mut first))?;
    }
    for (node, processor) in plan.nodes.iter().zip(&processors) {
        if processor.as_ref().is_some_and(|processor| !processor.takes_pages()) {
            make_values_whole(node, &store)?;
        }
    }
    let time = open_time(&plan, store.read(), &checkpoint, clock)?;
    let host = Host {
        plan: Arc::clone(&plan),
        clock: time.clock.clone(),
        wakeup: wakeup.clone(),
        stop: Arc::default(),
        skips_failures: outputs.takes_dead_letters(),
        calls: stats.calls.clone(),
    };
    list_metrics(&plan, &checkpoint, &stats);

    let untold_late = checkpoint.untold_late;
    let states = States::open(&plan, &store, setup.threads, &checkpoint.sweeps)?;
    let committer = Committer::start(Arc::clone(&store), stats.clone(), wakeup)?;
    let mut epochs = Epochs::new(Arc::clone(&store), committer, checkpoint, !mode.is_stepped);
    let mut stages = Stages {
        source_tasks,
        inboxes: Inboxes::new(inboxes, &processors, host, &setup.reactor)?,
        sorters,
        executor: Executor::new(processors, states, stats.calls.clone()),
        plan,
        time,
        outputs,
        stats,
        advice: setup.advice,
        salt,
        stop: Some(stop),
        epoch: Epoch::Dirty,
        replayed: Vec::new(),
        untold_late,
    };
    epochs.begin(&mut stages, first)?;
    epochs.finish(&mut stages, true)?;
    stages.outputs.start()?;
    for source_task in &mut stages.source_tasks.all {
        source_task.start()?;
    }
    Ok(Opened { store, stages, epochs, tables, mode, dead_letters })
}

fn open_store(plan: &mut Plan, setup: &mut Setup) -> Result<(Accepted, Arc<Store>)> {
    let storage = std::mem::replace(&mut setup.storage, Storage::Temporary);
    let is_following = setup.mode.until == Until::Stopped;
    let before_run = RunFacts {
        is_following,
        stop: Arc::clone(&setup.stop),
        stats: setup.stats.clone(),
        ..RunFacts::default()
    };
    let is_durable = !matches!(storage, Storage::Temporary);
    let mut accept = |snapshot: &dyn Snapshot| accept(plan, setup, snapshot, is_durable);
    Ok(match storage {
        Storage::Folder(path) => {
            let (accepted, store) = Folder::at(&path).open(accept)?;
            (accepted, Arc::new(store))
        }
        Storage::Replicated(path, replica) => {
            let store = replica.open(&Folder::at(&path), &before_run)?;
            (accept(store.read())?, Arc::new(store))
        }
        Storage::Temporary => (accept(&Store::temporary())?, Arc::new(Store::temporary())),
        Storage::Open(store) => (accept(store.read())?, store),
    })
}

fn accept(
    plan: &mut Plan,
    setup: &mut Setup,
    snapshot: &dyn Snapshot,
    is_durable: bool,
) -> Result<Accepted> {
    HandedOver::refuse(snapshot)?;
    let is_async =
        |node: usize, _: &Node| setup.processors[node].as_ref().is_some_and(|code| code.is_async());
    let Fit { catalog, mut checkpoint, renames, inboxes, sorters, remarks } =
        Fit::of(plan, snapshot, &is_async, Verification::Once)?;
    for remark in remarks {
        match remark {
            Remark::Change(change) => tracing::info!("{change}"),
            Remark::Warning(warning) => tracing::warn!("{warning}"),
        }
    }
    let snapshot: &dyn Snapshot = &renames.over(snapshot);

    let is_new = checkpoint.salt.is_none();
    let salt = *checkpoint.salt.get_or_insert(setup.salt);
    let stored = checkpoint.clone();
    let spell = setup.advice.output;
    setup.destinations.continue_outputs(plan, snapshot, &mut checkpoint.outputs, spell)?;
    let dead_letters =
        setup.replay.take().map(|source| Unreplayed::read(source, snapshot)).transpose()?;
    let until = match dead_letters {
        Some(_) => Until::CaughtUp,
        None => choose_end(setup.mode.until, &mut checkpoint, &setup.advice),
    };
    setup.mode.until = until;
    let run = RunFacts {
        folder_id: format!("{salt:016x}"),
        is_durable,
        is_following: until == Until::Stopped,
        is_catching_up: until == Until::CaughtUp,
        stop: Arc::clone(&setup.stop),
        is_halted: Arc::default(),
        stats: setup.stats.clone(),
        threads: setup.threads,
    };
    let opening = Opening {
        plan,
        snapshot,
        run: &run,
        polls: !setup.mode.is_stepped,
        as_live: setup.mode.as_live,
        positions: setup.positions,
        wakeup: &setup.wakeup,
    };
    let mut source_tasks =
        SourceTasks::open(std::mem::take(&mut setup.sources), &checkpoint.sources, &opening)?;
    source_tasks.are_paused = dead_letters.is_some();
    Ok(Accepted {
        catalog,
        checkpoint,
        stored,
        is_new,
        renames,
        dead_letters,
        salt,
        run,
        source_tasks,
        inboxes,
        sorters,
    })
}

/// How this run ends, given how earlier ones did.
fn choose_end(asked: Until, checkpoint: &mut Checkpoint, advice: &Advice) -> Until {
    let Advice { follow, until_caught_up, finish, .. } = advice;
    let expects_more = checkpoint.has_caught_up || checkpoint.was_following;
    let until = match asked {
        Until::Unsaid if expects_more => {
            tracing::info!(
                "this data folder has run with {follow} or {until_caught_up}, so this run catches up and stops; {finish} ends its input for good"
            );
            Until::CaughtUp
        }
        Until::Unsaid => Until::Finished,
        said => said,
    };
    checkpoint.has_caught_up |= until == Until::CaughtUp;
    checkpoint.was_following |= until == Until::Stopped;
    until
}

fn open_time(
    plan: &Plan,
    snapshot: &dyn Snapshot,
    checkpoint: &Checkpoint,
    clock: Clock,
) -> Result<Time> {
    clock.restore(checkpoint.clock_offset, checkpoint.clock);
    let mut visitors = Vec::new();
    for (index, node) in plan.nodes.iter().enumerate() {
        for visitor in &node.spec.visitors {
            let checkpoint = checkpoint.visitors.get(&node.spec.global_name(&visitor.id)).cloned();
            visitors.push(Visitor::new(index, node, visitor, checkpoint, clock.now()));
        }
    }
    Ok(Time {
        clock,
        watermarks: Watermarks::new(plan, &checkpoint.watermarks),
        timers: Timers::open(plan, snapshot, &checkpoint.timers)?,
        visitors,
    })
}

/// So that what has had no message yet shows as 0, and what earlier runs set aside shows too.
fn list_metrics(plan: &Plan, checkpoint: &Checkpoint, stats: &Stats) {
    let mut metrics = stats.lock();
    for node in &plan.nodes {
        for (_, output) in node.contract.streams_in(Role::Output) {
            metrics.streams.entry(output.id.clone()).or_default();
        }
        let own = metrics.computation(&node.spec.id);
        own.set_aside = checkpoint.set_aside.get(&node.spec.id).cloned().unwrap_or_default();
        own.record(&BatchMetrics::default(), node.definition);
    }
}
