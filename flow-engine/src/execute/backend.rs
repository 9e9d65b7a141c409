//! A shard's state, as a batch borrows it.

use std::sync::atomic::{AtomicUsize, Ordering};

use flow_core::Result;
use flow_core::schema::Schema;
use flow_core::seam::{Backend, Input, MessageId};

use super::limit::RoundLimit;
use super::route::Routed;
use crate::ids::Id;
use crate::messages::Header;
use crate::plan::{Node, Owner};
use crate::state::{Cache, Stored};

/// An input, and its key's entry in the cache.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub from: &'a Routed<'a>,
    pub index: u32,
    pub entry: u32,
}

impl<'a> Item<'a> {
    pub fn header(self) -> &'a Header {
        &self.from.messages.headers[self.index as usize]
    }

    pub fn payload(self) -> &'a [u8] {
        self.from.messages.payload(self.index as usize)
    }

    fn joined(self, state: usize) -> Option<&'a [u8]> {
        self.from.joined[state][self.index as usize].clone().map(|range| &self.from.bytes[range])
    }
}

#[derive(Clone, Copy)]
pub struct ShardBackend<'a> {
    pub node: &'a Node,
    pub cache: &'a Cache,
    pub stored: Stored<'a>,
    /// By key of the batch, its entry in the cache.
    pub entries: &'a [u32],
    /// The batch's inputs, and the first of each key. They have the rows that are joined.
    pub items: &'a [Item<'a>],
    pub firsts: &'a [Item<'a>],
    pub keeps_pages: bool,
    pub has_exact_watermarks: bool,
    /// The deliveries that have failed in this round, each with its timer.
    pub set_aside: &'a foldhash::HashSet<(Id, u32)>,
    /// The size of the pages that have been read.
    pub read_bytes: &'a AtomicUsize,
    pub limit: &'a RoundLimit<'a>,
}

impl Backend for ShardBackend<'_> {
    fn columns(&self, state: usize) -> Option<&Schema> {
        self.node.tables[state].columns.as_ref()
    }

    #[inline]
    fn value(&self, state: usize, index: usize) -> Option<&[u8]> {
        let table = &self.node.tables[state];
        match (table.owner, &table.lookups) {
            (Owner::Itself, _) => self.cache.value(self.entries[index], state),
            (_, None) => self.firsts[index].joined(state),
            (_, Some(_)) => self.items[index].joined(state),
        }
    }

    fn keeps_pages(&self) -> bool {
        self.keeps_pages
    }

    fn page(&self, state: usize, key: usize, number: u64) -> Result<Option<Vec<u8>>> {
        let page = self.cache.page((self.entries[key], state), number, self.stored)?;
        let size = page.as_ref().map_or(0, Vec::len);
        self.read_bytes.fetch_add(size, Ordering::Relaxed);
        self.limit.add(size);
        Ok(page)
    }

    fn input_descriptions(&self, state: usize) -> &[String] {
        &self.node.tables[state].input_descriptions
    }

    fn removes_expired_values(&self) -> bool {
        true
    }

    fn has_exact_watermarks(&self) -> bool {
        self.has_exact_watermarks
    }

    fn has_set_aside(&self, timer: &Input<'_>, delivery: u32) -> bool {
        let MessageId::Number(id) = timer.id else { return false };
        !self.set_aside.is_empty() && self.set_aside.contains(&(id, delivery))
    }
}
