use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use flow_core::Result;
use rayon::prelude::*;

use super::cache::{Cache, Stored};
use super::filter::{Coverage, KeyFilter};
use super::small_table::SmallTable;
use super::sweep::{Sweep, SweepCheckpoint};
use crate::plan::{Node, Owner, Plan};
use crate::store::{Changes, Commit, Snapshot, Store, Table, page_table};

/// Rounds wait for a commit while the caches take more than this.
const CACHE_BYTES: usize = 128 << 20;
/// With fewer keys than this, reading the store for each new one costs less than a filter.
const KEYS_WORTH_A_FILTER: usize = 100_000;
/// How many keys are scanned for the filter between two rounds.
const SCAN_KEYS: usize = 100_000;

/// The state of all nodes.
pub struct States {
    plan: Arc<Plan>,
    store: Arc<Store>,
    nodes: Vec<NodeState>,
    hasher: foldhash::quality::RandomState,
    filter: Option<KeyFilter>,
    /// The caches' size when the last commit began, less what has been evicted since.
    sent_bytes: usize,
}

struct NodeState {
    /// By shard.
    caches: Vec<Cache>,
    /// By state.
    tables: Vec<Table>,
    page_tables: Vec<Table>,
    coverage: Coverage,
    /// By state. Present for some of those that are filled from outside.
    small_tables: Vec<Option<SmallTable>>,
    sweep: Option<Sweep>,
    /// Whether the commit that is under way has values of it.
    is_committing: bool,
}

impl NodeState {
    fn open(
        node: &Node,
        store: &Store,
        threads: usize,
        sweeps: &BTreeMap<String, SweepCheckpoint>,
    ) -> Result<Self> {
        let is_own = Vec::from_iter(node.tables.iter().map(|table| table.owner == Owner::Itself));
        // One shard makes the limit on concurrent calls exact, and they wait rather than compute.
        let awaits = node.definition.is_some_and(|code| code.awaits.is_some());
        let shards = if awaits { 1 } else { threads };
        let is_empty = stored_keys(node, store)?.unwrap_or(0) == 0;
        Ok(Self {
            caches: (0..shards).map(|_| Cache::new(is_own.clone())).collect(),
            tables: node
                .tables
                .iter()
                .map(|table| store.table(&table.name))
                .collect::<Result<_>>()?,
            page_tables: node
                .tables
                .iter()
                .map(|table| store.table(&page_table(&table.name)))
                .collect::<Result<_>>()?,
            coverage: if is_empty { Coverage::Complete } else { Coverage::Unknown },
            small_tables: small_tables(node, store)?,
            sweep: sweep_of(node, sweeps),
            is_committing: false,
        })
    }

    fn changed(&self) -> usize {
        self.caches.iter().map(Cache::changed).sum()
    }

    /// Deletes expired values, if it is time. `stored` counts the keys of a state's table.
    fn sweep(
        &mut self,
        stored: impl FnOnce(usize) -> Result<u64>,
        hasher: &impl BuildHasher,
        changes: &mut [Changes],
    ) -> Result {
        let changed = self.changed();
        let Self { caches, tables, sweep: Some(sweep), .. } = self else { return Ok(()) };
        if !sweep.take_turn_of_caches() {
            return Ok(());
        }
        let cached = caches.par_iter_mut().map(|cache| cache.expire(sweep)).sum::<Result<u64>>()?;
        let state = sweep.state;
        if cached >= stored(state)? {
            sweep.skip_table();
        } else if sweep.is_table_due() {
            sweep.next_slice(&tables[state], changed, &mut changes[state], |key| {
                let hash = hasher.hash_one(key);
                caches[shard_of(hash, caches.len())].find(hash, key).is_some()
            })?;
        }
        Ok(())
    }
}

fn sweep_of(node: &Node, checkpoints: &BTreeMap<String, SweepCheckpoint>) -> Option<Sweep> {
    let (state, expiry) = node.expiring_state()?;
    Some(Sweep::new(state, expiry, checkpoints.get(&node.spec.id).cloned().unwrap_or_default()))
}

/// The shard of a key. The caches index by the hash's lowest and highest bits, so this takes others.
#[inline]
pub fn shard_of(hash: u64, shards: usize) -> usize {
    (((hash >> 24) & 0xFFFF_FFFF) as usize * shards) >> 32
}

/// How many values a node had at the last commit; `None` if it has no state.
fn stored_keys(node: &Node, store: &Store) -> Result<Option<u64>> {
    let own = node.tables.iter().filter(|table| table.owner == Owner::Itself);
    let count = own.map(|table| store.len(&table.name)).sum::<Result<u64>>()?;
    Ok(node.is_stateful().then_some(count))
}

fn small_tables(node: &Node, store: &Store) -> Result<Vec<Option<SmallTable>>> {
    let tables = node.tables.iter().map(|table| match table.owner {
        Owner::Outside => SmallTable::read(store, &table.name),
        _ => Ok(None),
    });
    tables.collect()
}

impl States {
    pub fn open(
        plan: &Arc<Plan>,
        store: &Arc<Store>,
        threads: usize,
        sweeps: &BTreeMap<String, SweepCheckpoint>,
    ) -> Result<Self> {
        let open = |node| NodeState::open(node, store, threads, sweeps);
        Ok(Self {
            nodes: plan.nodes.iter().map(open).collect::<Result<_>>()?,
            plan: Arc::clone(plan),
            store: Arc::clone(store),
            hasher: Default::default(),
            filter: None,
            sent_bytes: 0,
        })
    }

    /// A node's joined tables have been replaced in the store.
    pub fn reread_tables(&mut self, node: usize) -> Result {
        self.nodes[node].small_tables = small_tables(&self.plan.nodes[node], &self.store)?;
        Ok(())
    }

    #[inline]
    pub fn hash(&self, key: &[u8]) -> u64 {
        self.hasher.hash_one(key)
    }

    /// What [`hash`](Self::hash) uses.
    pub fn hasher(&self) -> foldhash::quality::RandomState {
        self.hasher.clone()
    }

    pub fn shard_count(&self, node: usize) -> usize {
        self.nodes[node].caches.len()
    }

    /// A node's caches, and what they load from.
    pub fn shards(&mut self, node: usize) -> (&mut [Cache], Stored<'_>) {
        let NodeState { caches, tables, page_tables, coverage, sweep, .. } = &mut self.nodes[node];
        let is_covered = *coverage == Coverage::Complete;
        let filter = self.filter.as_ref().filter(|_| self.plan.nodes[node].is_stateful());
        (caches, Stored { node, tables, page_tables, is_covered, filter, sweep: sweep.as_ref() })
    }

    /// The cache that has a key, and the key's entry there.
    pub fn load(&mut self, node: usize, key: &[u8]) -> Result<(&mut Cache, u32)> {
        let hash = self.hash(key);
        let (caches, stored) = self.shards(node);
        let cache = &mut caches[shard_of(hash, caches.len())];
        let entry = cache.load(cache.guess(hash, stored), hash, key, stored)?;
        Ok((cache, entry))
    }

    pub fn table(&self, node: usize, state: usize) -> &Table {
        &self.nodes[node].tables[state]
    }

    pub fn stored_keys(&self, node: usize) -> Result<Option<u64>> {
        stored_keys(&self.plan.nodes[node], &self.store)
    }

    pub fn keys_by_state(&self, node: usize) -> Result<BTreeMap<String, u64>> {
        let states = self.plan.nodes[node].shown_states();
        states.map(|(name, table)| Ok((name.to_owned(), self.store.len(&table.name)?))).collect()
    }

    pub fn stored_keys_of(&self, node: usize, state: usize) -> Result<u64> {
        self.store.len(&self.plan.nodes[node].tables[state].name)
    }

    /// Whether a round has deleted a key's value since the last commit.
    pub fn is_deleted(&self, node: usize, state: usize, key: &[u8]) -> bool {
        self.cached(node, state, key) == Some(None)
    }

    /// A key's value if the cache of the state's writer knows it, which may be that there is none.
    fn cached(&self, node: usize, state: usize, key: &[u8]) -> Option<Option<&[u8]>> {
        let (writer, written) = match self.plan.nodes[node].tables[state].owner {
            Owner::Itself => (node, state),
            Owner::Node(writer, written) => (writer, written),
            Owner::Outside => return Some(self.nodes[node].small_tables[state].as_ref()?.get(key)),
        };
        let hash = self.hash(key);
        let NodeState { caches, tables, page_tables, coverage, .. } = &self.nodes[writer];
        let cache = &caches[shard_of(hash, caches.len())];
        if let Some(entry) = cache.find(hash, key) {
            return Some(cache.value(entry, written));
        }
        let is_covered = *coverage == Coverage::Complete;
        let filter = self.filter.as_ref();
        let stored = Stored { node: writer, tables, page_tables, is_covered, filter, sweep: None };
        (!stored.may_have(hash)).then_some(None)
    }

    /// Appends the current value of a joined state for an input, and says whether there is one.
    pub fn join(
        &self,
        node: usize,
        state: usize,
        input: Joining<'_>,
        out: &mut Vec<u8>,
    ) -> Result<bool> {
        let key = match self.plan.nodes[node].tables[state].lookups.as_ref() {
            None => input.key,
            Some(by_stream) => {
                let Some(projection) = &by_stream[input.stream] else { return Ok(false) };
                input.scratch.clear();
                projection.apply(input.payload, input.scratch)?;
                input.scratch
            }
        };
        let append = |value: &[u8]| out.extend_from_slice(value);
        match self.cached(node, state, key) {
            Some(value) => Ok(value.map(append).is_some()),
            None => Ok(self.table(node, state).get(key, append)?.is_some()),
        }
    }

    fn caches(&self) -> impl Iterator<Item = &Cache> {
        self.nodes.iter().flat_map(|node| &node.caches)
    }

    fn size(&self) -> usize {
        self.caches().map(Cache::size).sum()
    }

    pub fn is_full(&self) -> bool {
        self.size() > CACHE_BYTES
    }

    /// Whether the next commit should begin now, to end before the caches are full.
    pub fn is_filling(&self) -> bool {
        self.size().saturating_sub(self.sent_bytes) > CACHE_BYTES * 2 / 5
    }

    pub fn keep_round(&mut self) {
        for cache in self.nodes.iter_mut().flat_map(|node| &mut node.caches) {
            cache.keep_round();
        }
    }

    pub fn undo_round(&mut self) {
        for cache in self.nodes.iter_mut().flat_map(|node| &mut node.caches) {
            cache.undo_round();
        }
    }

    /// Notes the time up to which the timers of a node's operator are due.
    pub fn advance(&mut self, node: usize, reached: u64) {
        if let Some(sweep) = &mut self.nodes[node].sweep {
            sweep.advance(reached);
        }
    }

    /// Whether expired values call for a commit, which removes them.
    pub fn is_sweep_due(&self) -> bool {
        self.nodes.iter().enumerate().any(|(node, own)| {
            let Some(sweep) = &own.sweep else { return false };
            let is_empty = || self.stored_keys_of(node, sweep.state).is_ok_and(|keys| keys == 0);
            sweep.is_table_due() && (own.changed() > 0 || own.is_committing || !is_empty())
        })
    }

    /// Adds all that changed since the last call. The commit of that must have ended.
    pub fn save(
        &mut self,
        commit: &mut Commit,
        sweeps: &mut BTreeMap<String, SweepCheckpoint>,
    ) -> Result {
        for (node, state) in self.plan.nodes.iter().zip(&mut self.nodes) {
            let by_state = || Vec::from_iter(node.tables.iter().map(|_| Changes::default()));
            let mut values = by_state();
            let mut pages = by_state();
            let stored = |state: usize| self.store.len(&node.tables[state].name);
            state.sweep(stored, &self.hasher, &mut values)?;
            sweeps.extend(
                state.sweep.iter().map(|sweep| (node.spec.id.clone(), sweep.checkpoint.clone())),
            );
            state.is_committing = state.changed() > 0;
            for cache in &mut state.caches {
                cache.take_changes(&mut values);
                cache.pages.send(&mut pages);
            }
            for ((table, values), pages) in node.tables.iter().zip(values).zip(pages) {
                if !values.is_empty() {
                    *commit.table(&table.name) = values;
                }
                if !pages.is_empty() {
                    *commit.table(&page_table(&table.name)) = pages;
                }
            }
        }
        self.sent_bytes = self.size();
        Ok(())
    }

    /// Makes room, now that the store shows all that it was sent.
    pub fn committed(&mut self) {
        let before = self.size();
        for node in &mut self.nodes {
            node.is_committing = false;
            node.sweep.iter_mut().for_each(Sweep::committed);
            node.caches.par_iter_mut().for_each(|cache| {
                cache.pages.committed();
                cache.drop_deleted();
            });
        }
        self.evict();
        self.sent_bytes = self.sent_bytes.saturating_sub(before - self.size());
    }

    fn evict(&mut self) {
        let size = self.size();
        if size <= CACHE_BYTES * 3 / 5 {
            return;
        }
        if self.filter.is_none()
            && self.caches().map(Cache::len).sum::<usize>() > KEYS_WORTH_A_FILTER
        {
            self.filter = Some(KeyFilter::new());
        }
        let filter = self.filter.as_ref();
        for (index, node) in self.nodes.iter_mut().enumerate() {
            if filter.is_none() && self.plan.nodes[index].is_stateful() {
                node.coverage = Coverage::Unknown;
            }
            node.caches.par_iter_mut().for_each(|cache| {
                let share = cache.size() as f64 / size as f64;
                let spare = (share * (CACHE_BYTES / 2) as f64) as usize;
                let dropped = cache.evict(spare);
                if let Some(filter) = filter {
                    filter.add_all(index, &dropped);
                }
            });
        }
    }

    /// Fills the filter a little further for each node whose reads in vain have cost more than that
    /// will. A key that the scan misses is in a cache, which adds it when it drops it.
    pub fn tend_filter(&mut self) -> Result {
        for node in 0..self.nodes.len() {
            let wasted: u64 = self.nodes[node].caches.iter().map(|cache| cache.wasted_reads).sum();
            if wasted < KEYS_WORTH_A_FILTER as u64 {
                continue;
            }
            let stored = self.stored_keys(node)?.unwrap_or(0);
            match self.nodes[node].coverage.clone() {
                Coverage::Growing { state, after } => self.scan(node, state, after)?,
                _ if stored > KeyFilter::MOST_KEYS => {}
                Coverage::Unknown if wasted > stored / 16 => self.scan(node, 0, Vec::new())?,
                // Keys that were deleted long ago have filled it.
                Coverage::Complete if wasted > stored.max(KeyFilter::MOST_KEYS / 50) => {
                    self.filter = None;
                    for (state, node) in self.nodes.iter_mut().zip(&self.plan.nodes) {
                        if node.is_stateful() {
                            state.coverage = Coverage::Unknown;
                        }
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn scan(&mut self, node: usize, state: usize, after: Vec<u8>) -> Result {
        let filter = self.filter.get_or_insert_with(KeyFilter::new);
        let Some(table) = self.plan.nodes[node].tables.get(state) else {
            self.nodes[node].coverage = Coverage::Complete;
            for cache in &mut self.nodes[node].caches {
                cache.wasted_reads = 0;
            }
            return Ok(());
        };
        let mut coverage = Coverage::Growing { state: state + 1, after: Vec::new() };
        if table.owner == Owner::Itself {
            let mut hashes = Vec::new();
            self.store.scan(&table.name, &after, &mut |key, _| {
                hashes.push(self.hasher.hash_one(key));
                if hashes.len() == SCAN_KEYS {
                    coverage = Coverage::Growing { state, after: key.to_vec() };
                }
                Ok(hashes.len() < SCAN_KEYS)
            })?;
            filter.add_all(node, &hashes);
        }
        self.nodes[node].coverage = coverage;
        Ok(())
    }
}

/// An input for which a joined state is looked up.
pub struct Joining<'a> {
    /// Its index in the node's contract.
    pub stream: usize,
    pub key: &'a [u8],
    pub payload: &'a [u8],
    /// Room for the table's own key.
    pub scratch: &'a mut Vec<u8>,
}
