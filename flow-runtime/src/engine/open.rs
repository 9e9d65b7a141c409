//! Opening a pipeline on a store. Whatever can be refused is, before the store is written to.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use flow_core::Result;
use flow_core::seam::Role;

use super::commit::{Checkpoint, DEAD_LETTERS, Epochs, Outbox, Outlet};
use super::schedule::Pace;
use super::sources::Sources;
use super::state::{States, TableFiles, verify};
use super::time::{Clock, Timers, Visitor, Watermarks};
use super::{Engine, Plan, Processor, dead_letter_schema};
use crate::connectors::{Sink, Source};
use crate::monitor::Stats;
use crate::store::{Catalog, Folder, Snapshot, Store};

pub enum Storage {
    Folder(PathBuf),
    Open(Arc<Store>),
}

/// What a plan is run with.
pub struct Setup {
    /// By node; `None` for a passthrough.
    pub processors: Vec<Option<Box<dyn Processor>>>,
    /// By computation.
    pub sources: BTreeMap<String, Box<dyn Source>>,
    /// By stream.
    pub sinks: BTreeMap<String, Box<dyn Sink>>,
    pub dead_letters: Option<Box<dyn Sink>>,
    /// By state.
    pub tables: BTreeMap<String, PathBuf>,
    pub storage: Storage,
    pub clock: Clock,
    /// For a store that has none yet.
    pub salt: u64,
    pub threads: usize,
    pub follow: bool,
    pub fast_forward: bool,
    pub stats: Stats,
}

impl Engine {
    pub fn open(mut plan: Plan, setup: Setup) -> Result<Self> {
        let Setup { processors, mut clock, follow, fast_forward, stats, .. } = setup;
        let (mut sources, mut tables) =
            (Sources::new(&plan, setup.sources, follow)?, TableFiles::new(&plan, &setup.tables)?);
        let (mut catalog, mut checkpoint) = (Catalog::default(), Checkpoint::default());
        let mut accept = |snapshot: &Snapshot| {
            (catalog, checkpoint) =
                (snapshot.document(Catalog::NAME)?, snapshot.document(Checkpoint::NAME)?);
            for orphan in catalog.merge(&plan.catalog_entries(), snapshot)? {
                tracing::warn!(
                    "the data folder has {orphan}, which the code no longer names; it is kept"
                );
            }
            plan.adopt(&catalog);
            verify(&plan, &mut catalog, snapshot)?;
            sources.feeds.iter_mut().try_for_each(|feed| {
                feed.open(checkpoint.sources.get(&feed.name).cloned().unwrap_or_default())
            })
        };
        let store = match setup.storage {
            Storage::Folder(path) => Arc::new(Folder::open(&path, accept)?),
            Storage::Open(store) => accept(&store.snapshot()?).map(|()| store)?,
        };
        let salt = *checkpoint.salt.get_or_insert(setup.salt);
        store.commit(|transaction| {
            transaction
                .put_document(Catalog::NAME, &catalog)
                .and_then(|()| transaction.put_document(Checkpoint::NAME, &checkpoint))
        })?;
        tables.load(&plan, &store)?;

        clock.offset = checkpoint.clock_offset;
        let (snapshot, now) = (store.snapshot()?, clock.now());
        let (mut timers, mut visitors, mut outlets, mut sinks, mut given) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new(), setup.sinks);
        for (index, node) in plan.nodes.iter().enumerate() {
            for timer in &node.spec.timers {
                timers.push(Timers::open(index, node, timer, &snapshot)?);
            }
            let mark = |id: &str| checkpoint.visitors.get(&node.spec.global_name(id)).cloned();
            visitors.extend(
                node.spec
                    .visitors
                    .iter()
                    .map(|visitor| Visitor::new(index, node, visitor, mark(&visitor.id), now)),
            );
            for (local, output) in node.contract.streams_in(Role::Output) {
                stats.lock().streams.entry(output.id.clone()).or_default();
                if let Some(sink) = given.remove_entry(&output.id) {
                    outlets.push(Outlet::new(
                        &output.id,
                        Some(node.global[local]),
                        output.schema.clone().unwrap_or_default(),
                        &checkpoint,
                    ));
                    sinks.push(sink);
                }
            }
            stats
                .lock()
                .computation(&node.spec.id)
                .record(&Default::default(), node.definition.map_or(&[], |code| code.counters));
        }
        if let Some(sink) = setup.dead_letters {
            outlets.push(Outlet::new(DEAD_LETTERS, None, dead_letter_schema(), &checkpoint));
            sinks.push((DEAD_LETTERS.to_owned(), sink));
        }
        let outbox = Outbox::open(sinks, &store)?;
        Ok(Self {
            states: States::new(&plan, setup.threads, &snapshot)?,
            watermarks: Watermarks::new(&plan, &checkpoint.watermarks),
            pace: Pace::new(&plan),
            epochs: Epochs::new(Arc::clone(&store), checkpoint, outlets, outbox, stats.clone())?,
            gauges_due: Instant::now(),
            plan,
            processors,
            tables,
            sources,
            timers,
            visitors,
            clock,
            store,
            salt,
            follow,
            fast_forward,
            stats,
        })
    }
}
