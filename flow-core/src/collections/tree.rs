//! An ordered map in pages. Its root is stored as `[header; length; next page; entries; children]`.

use std::any::Any;

use serde::{Deserialize, Deserializer};

use super::node::{Child, Entries, Freed, Node, Size};
use super::{Element, PageReader, PageWriter};
use crate::{Result, yson};

/// What a tree has beside its entries.
pub trait Header<K, V>: Element + Default {
    /// Whether the root never has entries, so that a change of the header alone costs little.
    const KEEPS_ENTRIES_APART: bool = false;

    /// Whether a tree that has no entries is then no state at all.
    fn is_vacant(&self) -> bool {
        true
    }

    /// The entries as the collection that tests see.
    fn to_plain(entries: Vec<(K, V)>) -> Box<dyn Any>
    where
        (K, V): 'static,
    {
        Box::new(entries)
    }

    /// The reverse, or `None` for a value of another type.
    fn from_plain(_plain: Box<dyn Any>) -> Option<Vec<(K, V)>> {
        None
    }
}

/// A [`Tree`] whose types the caller does not know.
pub trait Collection {
    /// Whether it is no state at all.
    fn is_vacant(&self) -> bool;

    /// Removes all its entries.
    fn clear(&mut self, pages: PageReader<'_>) -> Result;

    /// Notes how long its root is as bytes.
    fn note_size(&mut self, bytes: usize);

    /// Appends the pages that have changed, and then the root, unless it is vacant. Says which.
    fn encode(&mut self, out: &mut PageWriter<'_>) -> Result<bool>;

    /// See [`Header::to_plain`].
    fn take_plain(&mut self, pages: PageReader<'_>) -> Result<Box<dyn Any>>;

    /// See [`Header::from_plain`].
    fn put_plain(&mut self, plain: Box<dyn Any>) -> Result;

    /// Decodes a page, and names the fields that its types skip.
    fn check_page(page: &[u8]) -> Result<Vec<String>>
    where
        Self: Sized;
}

/// The part of a collection that has been decoded.
///
/// A full page is split on the way down to an insertion, and an empty one is dropped. Pages are
/// never merged, so the height is the logarithm of the greatest size since it was last empty.
pub struct Tree<K, V, H> {
    pub(crate) header: H,
    pub(super) len: u64,
    next_page: u64,
    pub(super) root: Node<K, V>,
    pub(super) freed: Freed,
}

impl<K, V, H: Default> Default for Tree<K, V, H> {
    fn default() -> Self {
        Self { header: H::default(), len: 0, next_page: 0, root: Node::default(), freed: vec![] }
    }
}

impl<'de, K: Element, V: Element, H: Element> Deserialize<'de> for Tree<K, V, H> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let (header, len, next_page, entries, children) = Deserialize::deserialize(from)?;
        let root = Node { entries, children, size: Size::default() };
        Ok(Self { header, len, next_page, root, freed: Vec::new() })
    }
}

impl<K: Element + Ord + Clone, V: Element, H: Header<K, V>> Tree<K, V, H> {
    /// A whole value with these entries.
    pub(crate) fn encode_whole(
        header: H,
        entries: impl IntoIterator<Item = (K, V)>,
    ) -> Result<Option<Vec<u8>>> {
        let mut tree = Self { header, ..Self::default() };
        for (key, value) in entries {
            tree.get_or_insert_with(key, || value, PageReader::default())?;
        }
        let mut bytes = Vec::new();
        Ok(tree.encode(&mut PageWriter::whole(&mut bytes))?.then_some(bytes))
    }

    /// The header and the entries of a whole value.
    pub(crate) fn decode_whole(value: &[u8]) -> Result<(H, Vec<(K, V)>)> {
        let mut tree: Self = yson::from_slice(value)?;
        let mut entries = Vec::new();
        tree.drain(PageReader::default(), |key, value| entries.push((key, value)))?;
        Ok((tree.header, entries))
    }

    #[inline]
    pub(super) fn get_or_insert_with(
        &mut self,
        key: K,
        new: impl FnOnce() -> V,
        pages: PageReader<'_>,
    ) -> Result<&mut V> {
        let (entries, len) = self.leaf_with_room(&key, pages)?;
        let index = entries.binary_search_by(|(own, _)| own.cmp(&key)).unwrap_or_else(|index| {
            entries.insert(index, (key, new()));
            *len += 1;
            index
        });
        Ok(&mut entries[index].1)
    }

    /// The leaf that a key belongs in, and the tree's length.
    #[inline]
    pub(super) fn leaf_with_room(
        &mut self,
        key: &K,
        pages: PageReader<'_>,
    ) -> Result<(&mut Entries<K, V>, &mut u64)> {
        if H::KEEPS_ENTRIES_APART && self.root.is_leaf() {
            let leaf = Child::new(std::mem::take(&mut self.root));
            self.root.children.push((key.clone(), leaf));
        } else if self.root.is_full() {
            let mut lower = std::mem::take(&mut self.root);
            let upper = lower.split();
            self.root.children = vec![(lower.least_key().clone(), Child::new(lower)), upper];
        }
        let mut node = &mut self.root;
        while !node.is_leaf() {
            let mut index = node.child_at(|least| least <= key);
            let child = node.children[index].1.change(pages)?;
            if child.is_full() {
                let upper = child.split();
                let is_in_upper = upper.0 <= *key;
                node.children.insert(index + 1, upper);
                index += usize::from(is_in_upper);
            }
            node = node.children[index].1.change(pages)?;
        }
        Ok((&mut node.entries, &mut self.len))
    }

    /// The value of a key that has been reached for writing since the tree was last encoded.
    #[inline]
    pub(crate) fn reached_mut(&mut self, key: &K) -> Option<&mut V> {
        let mut node = &mut self.root;
        while !node.is_leaf() {
            let index = node.child_at(|least| least <= key);
            node = node.children[index].1.changed()?;
        }
        let index = node.entries.binary_search_by(|(own, _)| own.cmp(key)).ok()?;
        Some(&mut node.entries[index].1)
    }

    pub(super) fn drain(&mut self, pages: PageReader<'_>, mut take: impl FnMut(K, V)) -> Result {
        self.len = 0;
        self.root.drain(pages, &mut self.freed, &mut take)
    }
}

impl<K: Element + Ord + Clone, V: Element, H: Header<K, V>> Collection for Tree<K, V, H> {
    fn is_vacant(&self) -> bool {
        self.len == 0 && self.header.is_vacant()
    }

    fn clear(&mut self, pages: PageReader<'_>) -> Result {
        self.drain(pages, |_, _| {})
    }

    fn note_size(&mut self, bytes: usize) {
        self.root.size = Size::of(bytes);
    }

    fn encode(&mut self, out: &mut PageWriter<'_>) -> Result<bool> {
        for (number, length) in self.freed.drain(..) {
            out.change(number, Some(length), None);
        }
        if self.is_vacant() {
            return Ok(false);
        }
        self.root.encode_children(&mut self.next_page, out)?;
        out.start = out.bytes.len();
        let Self { header, len, next_page, root: Node { entries, children, .. }, .. } = &*self;
        yson::append_exactly(out.bytes, &(header, len, next_page, entries, children))?;
        self.note_size(out.bytes.len() - out.start);
        Ok(true)
    }

    fn take_plain(&mut self, pages: PageReader<'_>) -> Result<Box<dyn Any>> {
        let mut entries = Vec::new();
        self.drain(pages, |key, value| entries.push((key, value)))?;
        Ok(H::to_plain(entries))
    }

    fn put_plain(&mut self, plain: Box<dyn Any>) -> Result {
        for (key, value) in H::from_plain(plain).ok_or("an operator's state cannot be set")? {
            self.get_or_insert_with(key, || value, PageReader::default())?;
        }
        Ok(())
    }

    fn check_page(page: &[u8]) -> Result<Vec<String>> {
        yson::unread_fields::<Node<K, V>>(page)
    }
}
