//! Keyed state: a write-back cache per thread, over the last commit.

mod cache;
mod files;
mod filter;
mod verify;

use std::hash::BuildHasher;

pub use cache::Cache;
pub use files::TableFiles;
use filter::KeyFilter;
use flow_core::Result;
pub use verify::verify;

use super::plan::{Node, Owner, Plan};
use crate::store::{Changes, Snapshot, Table};

pub struct States {
    /// By node, then by shard.
    pub caches: Vec<Vec<Cache>>,
    /// By node, then by state: the last commit.
    pub tables: Vec<Vec<Table>>,
    hasher: foldhash::quality::RandomState,
    is_own: Vec<Vec<bool>>,
}

/// The shard of a key. The caches index by the hash's lowest and highest bits, so this takes others.
#[inline]
pub fn shard_of(hash: u64, shards: usize) -> usize {
    (((hash >> 24) & 0xFFFF_FFFF) as usize * shards) >> 32
}

impl States {
    pub fn new(plan: &Plan, threads: usize, snapshot: &Snapshot) -> Result<Self> {
        let is_own = |node: &Node| {
            Vec::from_iter(node.tables.iter().map(|table| table.owner == Owner::Itself))
        };
        let mut states = Self {
            caches: Vec::new(),
            tables: Vec::new(),
            hasher: Default::default(),
            is_own: plan.nodes.iter().map(is_own).collect(),
        };
        states.read_from(plan, snapshot)?;
        for (index, node) in plan.nodes.iter().enumerate() {
            // One shard makes the limit on concurrent calls exact, and they wait rather than compute.
            let shards =
                if node.definition.is_some_and(|code| code.awaits.is_some()) { 1 } else { threads };
            let is_empty = states.stored_keys(index).unwrap_or(0) == 0;
            let filter =
                || if is_empty { KeyFilter::sized_for(0, shards) } else { KeyFilter::default() };
            states.caches.push(
                (0..shards).map(|_| Cache::new(states.is_own[index].clone(), filter())).collect(),
            );
        }
        Ok(states)
    }

    pub fn read_from(&mut self, plan: &Plan, snapshot: &Snapshot) -> Result {
        let tables =
            |node: &Node| node.tables.iter().map(|table| snapshot.table(&table.name)).collect();
        self.tables = plan.nodes.iter().map(tables).collect::<Result<_>>()?;
        Ok(())
    }

    /// Replaces the filters that let too many reads through. A key that the last commit lacks is
    /// still in a cache, which adds it when it drops it.
    pub fn renew_filters(&mut self) -> Result {
        for node in 0..self.caches.len() {
            let wasted = self.caches[node].iter().map(|cache| cache.filter.wasted_reads).sum();
            let Some(stored) =
                self.stored_keys(node).filter(|&stored| KeyFilter::is_worth_a_scan(wasted, stored))
            else {
                continue;
            };
            let shards = self.caches[node].len();
            let mut filters =
                Vec::from_iter((0..shards).map(|_| KeyFilter::sized_for(stored, shards)));
            for table in self.own_tables(node) {
                table.scan(None, |key, _| {
                    let hash = self.hash(key);
                    filters[shard_of(hash, shards)].add(hash);
                    Ok(true)
                })?;
            }
            self.caches[node]
                .iter_mut()
                .zip(filters)
                .for_each(|(cache, filter)| cache.filter = filter);
        }
        Ok(())
    }

    fn own_tables(&self, node: usize) -> impl Iterator<Item = &Table> {
        self.tables[node]
            .iter()
            .zip(&self.is_own[node])
            .filter_map(|(table, is_own)| is_own.then_some(table))
    }

    #[inline]
    pub fn hash(&self, key: &[u8]) -> u64 {
        self.hasher.hash_one(key)
    }

    /// How many values a node had at the last commit; `None` if it has no state.
    pub fn stored_keys(&self, node: usize) -> Option<u64> {
        self.own_tables(node)
            .map(|table| table.len().unwrap_or(u64::MAX))
            .reduce(u64::saturating_add)
    }

    /// Appends the current value of a joined state, and says whether there is one.
    pub fn look_up(
        &self,
        (node, state): (usize, usize),
        owner: Owner,
        key: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<bool> {
        if let Owner::Node(writer, written) = owner {
            let (hash, caches) = (self.hash(key), &self.caches[writer]);
            if let Some(value) = caches[shard_of(hash, caches.len())].peek(hash, key, written) {
                return Ok(value.inspect(|value| out.extend_from_slice(value)).is_some());
            }
        }
        Ok(self.tables[node][state].get(key, |value| out.extend_from_slice(value))?.is_some())
    }

    pub fn all(&mut self) -> impl Iterator<Item = &mut Cache> {
        self.caches.iter_mut().flatten()
    }

    pub fn size(&self) -> usize {
        self.caches.iter().flatten().map(Cache::size).sum()
    }

    /// Everything that changed since the last call.
    pub fn take_changes(&mut self, plan: &Plan) -> Vec<Changes> {
        let mut all = Vec::new();
        for (node, caches) in plan.nodes.iter().zip(&mut self.caches) {
            let mut changes =
                Vec::from_iter(node.tables.iter().map(|table| Changes::new(table.name.clone())));
            caches.iter_mut().for_each(|cache| cache.take_changes(&mut changes));
            all.extend(changes);
        }
        all
    }
}
