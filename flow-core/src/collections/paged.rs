//! Searching and changing one key's tree.

use std::borrow::Borrow;
use std::ops::{Bound, RangeBounds};

use atomic_refcell::AtomicRefMut;
use smallvec::SmallVec;

use super::node::Node;
use super::{Collection, Element, Header, PageReader, Tree};
use crate::Result;
use crate::function::{Context, collection};

/// One key's [`Tree`], with the rest of its pages at hand.
pub(crate) struct Paged<'cx, K, V, H> {
    pub(crate) tree: AtomicRefMut<'cx, Tree<K, V, H>>,
    pub(super) pages: PageReader<'cx>,
}

/// A search takes `is_before`, which must hold for all keys up to some point and for none after.
impl<'cx, K: Element + Ord + Clone, V: Element, H: Header<K, V>> Paged<'cx, K, V, H> {
    /// The current key's collection in the declared state with this index.
    #[inline]
    pub(crate) fn open(state: usize, cx: &Context<'cx>) -> Result<Self> {
        collection(state, cx).map(|(tree, pages)| Self { tree, pages })
    }

    #[inline]
    pub(crate) fn len(&self) -> u64 {
        self.tree.len
    }

    pub(crate) fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Result<Option<&V>>
    where
        K: Borrow<Q>,
    {
        let mut node = &self.tree.root;
        while !node.is_leaf() {
            node =
                node.children[node.child_at(|least| least.borrow() <= key)].1.read(self.pages)?;
        }
        let found = node.entries.binary_search_by(|(own, _)| own.borrow().cmp(key));
        Ok(found.ok().map(|index| &node.entries[index].1))
    }

    pub(crate) fn get_mut<Q: Ord + ?Sized>(&mut self, key: &Q) -> Result<Option<&mut V>>
    where
        K: Borrow<Q>,
    {
        let mut node = &mut self.tree.root;
        while !node.is_leaf() {
            let index = node.child_at(|least| least.borrow() <= key);
            node = node.children[index].1.change(self.pages)?;
        }
        let found = node.entries.binary_search_by(|(own, _)| own.borrow().cmp(key));
        Ok(found.ok().map(|index| &mut node.entries[index].1))
    }

    #[inline]
    pub(crate) fn get_or_insert_with(&mut self, key: K, new: impl FnOnce() -> V) -> Result<&mut V> {
        self.tree.get_or_insert_with(key, new, self.pages)
    }

    /// Returns the value that it replaces.
    pub(crate) fn insert(&mut self, key: K, value: V) -> Result<Option<V>> {
        let (entries, len) = self.tree.leaf_with_room(&key, self.pages)?;
        Ok(match entries.binary_search_by(|(own, _)| own.cmp(&key)) {
            Ok(index) => Some(std::mem::replace(&mut entries[index].1, value)),
            Err(index) => {
                entries.insert(index, (key, value));
                *len += 1;
                None
            }
        })
    }

    pub(crate) fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Result<Option<V>>
    where
        K: Borrow<Q>,
    {
        let Tree { root, freed, len, .. } = &mut *self.tree;
        let removed = root.remove(key, self.pages, freed)?;
        *len -= u64::from(removed.is_some());
        while root.children.len() == 1 && !H::KEEPS_ENTRIES_APART {
            *root = root.children.remove(0).1.detach(self.pages, freed)?;
        }
        Ok(removed)
    }

    /// Removes the first entry that is not before a point, if it `is_taken`.
    pub(crate) fn pop_from(
        &mut self,
        is_before: impl Fn(&K) -> bool,
        is_taken: impl FnOnce(&K) -> bool,
    ) -> Result<Option<(K, V)>> {
        let first = self.first_from(is_before)?.map(|(key, _)| key);
        let Some(key) = first.filter(|key| is_taken(key)).cloned() else { return Ok(None) };
        Ok(self.remove(&key)?.map(|value| (key, value)))
    }

    pub(crate) fn clear(&mut self) -> Result {
        self.tree.clear(self.pages)
    }

    /// Removes all entries, and gives them in order.
    pub(crate) fn take_all(&mut self) -> Result<Vec<(K, V)>> {
        let mut entries = Vec::new();
        self.tree.drain(self.pages, |key, value| entries.push((key, value)))?;
        Ok(entries)
    }

    #[inline]
    pub(crate) fn first_from(&self, is_before: impl Fn(&K) -> bool) -> Result<Option<(&K, &V)>> {
        match &self.tree.root {
            Node { entries, children, .. } if children.is_empty() => {
                let first = entries.get(entries.partition_point(|(key, _)| is_before(key)));
                Ok(first.map(|(key, value)| (key, value)))
            }
            _ => self.iter_from(is_before).next().transpose(),
        }
    }

    pub(crate) fn last_before(&self, is_before: impl Fn(&K) -> bool) -> Result<Option<(&K, &V)>> {
        self.last_in(&self.tree.root, &is_before)
    }

    fn last_in<'t>(
        &self,
        node: &'t Node<K, V>,
        is_before: &impl Fn(&K) -> bool,
    ) -> Result<Option<(&'t K, &'t V)>> {
        if node.is_leaf() {
            let before = &node.entries[..node.entries.partition_point(|(key, _)| is_before(key))];
            return Ok(before.last().map(|(key, value)| (key, value)));
        }
        // A child's first entries may have been removed, and then the last is in the child before.
        for (_, child) in node.children[..=node.child_at(is_before)].iter().rev() {
            if let Some(found) = self.last_in(child.read(self.pages)?, is_before)? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    pub(crate) fn range(
        &self,
        range: impl RangeBounds<K>,
    ) -> impl Iterator<Item = Result<(&K, &V)>> {
        let rest = (range.start_bound().cloned(), Bound::Unbounded);
        let entries = self.iter_from(move |key| !rest.contains(key));
        entries.take_while(move |entry| entry.as_ref().map_or(true, |(key, _)| range.contains(key)))
    }

    /// The entries from a point on, in order. It ends after an error.
    pub(crate) fn iter_from(
        &self,
        is_before: impl Fn(&K) -> bool,
    ) -> impl Iterator<Item = Result<(&K, &V)>> {
        let start = move |node: &Node<K, V>| match node.is_leaf() {
            true => node.entries.partition_point(|(key, _)| is_before(key)),
            false => node.child_at(&is_before),
        };
        // From the root down, each node with the index of its next item.
        let mut path = SmallVec::<[_; 4]>::from_iter([(&self.tree.root, start(&self.tree.root))]);
        std::iter::from_fn(move || {
            loop {
                let (node, next) = path.last_mut()?;
                let node: &Node<K, V> = node;
                let index = std::mem::replace(next, *next + 1);
                if let Some((key, value)) = node.entries.get(index) {
                    return Some(Ok((key, value)));
                }
                match node.children.get(index).map(|(_, child)| child.read(self.pages)) {
                    Some(Ok(child)) => path.push((child, start(child))),
                    Some(Err(error)) => {
                        path.clear();
                        return Some(Err(error));
                    }
                    None => drop(path.pop()),
                }
            }
        })
    }
}
