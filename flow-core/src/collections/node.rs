//! One page of a tree. It is stored as `[entries; children]`, of which one is empty.

use std::borrow::Borrow;
use std::fmt;
use std::sync::OnceLock;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use smallvec::SmallVec;

use super::{Element, PageReader, PageWriter};
use crate::error::Place as _;
use crate::{Result, yson};

/// Unit tests reach several levels with few entries.
const MOST_ITEMS: usize = if cfg!(test) { 4 } else { 64 };
/// A leaf that was encoded larger is split when it is next written, unless it has one entry.
const MOST_BYTES: usize = 8 << 10;

pub(super) type Entries<K, V> = SmallVec<[(K, V); 1]>;
/// Each child has the keys from its own up to the next child's. The first also has all below.
pub(super) type Children<K, V> = Vec<(K, Child<K, V>)>;

/// A leaf has entries, and a branch has children. Only a root may have neither.
pub(super) struct Node<K, V> {
    pub entries: Entries<K, V>,
    pub children: Children<K, V>,
    pub size: Size,
}

/// What a node was last encoded to.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    stored: usize,
    /// Less what it has lost since.
    pub estimate: usize,
}

pub(super) struct Child<K, V> {
    place: Place,
    node: OnceLock<Box<Node<K, V>>>,
    is_changed: bool,
}

enum Place {
    Nowhere,
    /// The host keeps it, under this number.
    Apart(u64),
    /// Its bytes are in its parent's.
    Inside(Box<[u8]>),
}

/// The number and the length of each page that is no longer in its tree.
pub(super) type Freed = Vec<(u64, usize)>;

impl Size {
    pub fn of(bytes: usize) -> Self {
        Self { stored: bytes, estimate: bytes }
    }
}

impl<K, V> Default for Node<K, V> {
    fn default() -> Self {
        Self { entries: SmallVec::new(), children: Vec::new(), size: Size::default() }
    }
}

impl<K: Element + Ord + Clone, V: Element> Node<K, V> {
    #[inline]
    pub fn is_leaf(&self) -> bool {
        self.children.is_empty()
    }

    /// The last child whose key `is_before` the one that is sought, or else the first.
    #[inline]
    pub fn child_at(&self, is_before: impl Fn(&K) -> bool) -> usize {
        self.children[1..].partition_point(|(key, _)| is_before(key))
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        let Self { entries, children, size } = self;
        entries.len().max(children.len()) >= MOST_ITEMS
            || entries.len() > 1 && size.estimate > MOST_BYTES
    }

    /// Gives up its upper half, which comes with its least key.
    pub fn split(&mut self) -> (K, Child<K, V>) {
        let Self { entries, children, size } = self;
        size.estimate /= 2;
        let upper = Self {
            entries: entries.drain(entries.len() / 2..).collect(),
            children: children.split_off(children.len() / 2),
            size: Size { stored: 0, ..*size },
        };
        (upper.least_key().clone(), Child::new(upper))
    }

    /// It must not be empty.
    pub fn least_key(&self) -> &K {
        if self.is_leaf() { &self.entries[0].0 } else { &self.children[0].0 }
    }

    pub fn remove<Q: Ord + ?Sized>(
        &mut self,
        key: &Q,
        pages: PageReader<'_>,
        freed: &mut Freed,
    ) -> Result<Option<V>>
    where
        K: Borrow<Q>,
    {
        if self.is_leaf() {
            let Self { entries, size, .. } = self;
            let found = entries.binary_search_by(|(own, _)| own.borrow().cmp(key)).ok();
            return Ok(found.map(|index| {
                size.estimate -= size.estimate / entries.len();
                entries.remove(index).1
            }));
        }
        let index = self.child_at(|least| least.borrow() <= key);
        let child = self.children[index].1.change(pages)?;
        let removed = child.remove(key, pages, freed)?;
        if child.entries.is_empty() && child.is_leaf() {
            self.children.remove(index).1.detach(pages, freed)?;
        }
        Ok(removed)
    }

    /// Gives each entry to `take`, in order, and leaves none.
    pub fn drain(
        &mut self,
        pages: PageReader<'_>,
        freed: &mut Freed,
        take: &mut impl FnMut(K, V),
    ) -> Result {
        let Self { entries, children, .. } = std::mem::take(self);
        for (key, value) in entries {
            take(key, value);
        }
        for (_, child) in children {
            child.detach(pages, freed)?.drain(pages, freed, take)?;
        }
        Ok(())
    }

    /// Encodes the pages under it that have changed, so that it can be encoded itself.
    pub fn encode_children(&mut self, next_page: &mut u64, out: &mut PageWriter<'_>) -> Result {
        self.children.iter_mut().try_for_each(|(_, child)| child.encode(next_page, out))
    }
}

impl<K: Element + Ord + Clone, V: Element> Child<K, V> {
    pub fn new(node: Node<K, V>) -> Self {
        Self { place: Place::Nowhere, node: OnceLock::from(Box::new(node)), is_changed: true }
    }

    #[inline]
    pub fn read(&self, pages: PageReader<'_>) -> Result<&Node<K, V>> {
        if let Some(node) = self.node.get() {
            return Ok(node);
        }
        let node = self.decode(pages)?;
        Ok(self.node.get_or_init(|| node))
    }

    #[inline]
    pub fn change(&mut self, pages: PageReader<'_>) -> Result<&mut Node<K, V>> {
        self.read(pages)?;
        self.is_changed = true;
        Ok(self.node.get_mut().ok_or("a page has not been read")?)
    }

    /// `None` unless it has been changed since it was last encoded.
    #[inline]
    pub fn changed(&mut self) -> Option<&mut Node<K, V>> {
        self.node.get_mut().filter(|_| self.is_changed).map(|node| &mut **node)
    }

    fn decode(&self, pages: PageReader<'_>) -> Result<Box<Node<K, V>>> {
        let bytes = match &self.place {
            Place::Apart(number) => &pages.read(*number)?[..],
            Place::Inside(bytes) => bytes,
            Place::Nowhere => &[],
        };
        let mut node: Box<Node<K, V>> =
            yson::from_slice(bytes).at(|| "a stored page does not fit its type")?;
        node.size = Size::of(bytes.len());
        Ok(node)
    }

    /// Takes its node out of the page that has it.
    pub fn detach(mut self, pages: PageReader<'_>, freed: &mut Freed) -> Result<Node<K, V>> {
        let node = self.node.take().map_or_else(|| self.decode(pages), Ok)?;
        if let Place::Apart(number) = self.place {
            freed.push((number, node.size.stored));
        }
        Ok(*node)
    }

    fn encode(&mut self, next_page: &mut u64, out: &mut PageWriter<'_>) -> Result {
        let mut old_length = None;
        let start;
        match (self.node.get_mut().filter(|_| self.is_changed), &self.place) {
            (Some(node), place) => {
                node.encode_children(next_page, out)?;
                start = out.bytes.len();
                yson::append_exactly(out.bytes, &(&node.entries, &node.children))?;
                old_length = matches!(place, Place::Apart(_)).then_some(node.size.stored);
                node.size = Size::of(out.bytes.len() - start);
            }
            (None, Place::Inside(bytes)) if out.keeps_pages() => {
                start = out.bytes.len();
                out.bytes.extend_from_slice(bytes);
            }
            (None, _) => return Ok(()),
        }
        self.is_changed = false;

        if !out.keeps_pages() {
            self.place = Place::Inside(out.bytes.drain(start..).as_slice().into());
            return Ok(());
        }
        let number = match self.place {
            Place::Apart(number) => number,
            _ => std::mem::replace(next_page, *next_page + 1),
        };
        self.place = Place::Apart(number);
        out.change(number, old_length, Some(start..out.bytes.len()));
        Ok(())
    }
}

impl<'de, K: Element, V: Element> Deserialize<'de> for Node<K, V> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let (entries, children) = Deserialize::deserialize(from)?;
        Ok(Self { entries, children, size: Size::default() })
    }
}

impl<K, V> Serialize for Child<K, V> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match &self.place {
            Place::Apart(number) => to.serialize_u64(*number),
            Place::Inside(bytes) => to.serialize_bytes(bytes),
            Place::Nowhere => Err(serde::ser::Error::custom("a page has not been encoded")),
        }
    }
}

impl<'de, K, V> Deserialize<'de> for Child<K, V> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let place = from.deserialize_any(PlaceVisitor)?;
        Ok(Self { place, node: OnceLock::new(), is_changed: false })
    }
}

struct PlaceVisitor;

impl de::Visitor<'_> for PlaceVisitor {
    type Value = Place;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a page, or its number")
    }

    fn visit_u64<E>(self, number: u64) -> Result<Place, E> {
        Ok(Place::Apart(number))
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Place, E> {
        Ok(Place::Inside(bytes.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Place, E> {
        Ok(Place::Inside(text.as_bytes().into()))
    }
}
