//! An ordered map per key.

use std::any::Any;
use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use serde::{Deserialize, Serialize};

use super::{CollectionField, Element, Header, Paged, Tree};
use crate::Result;
use crate::function::Context;

/// A field that declares an ordered map per key: `#[state("name")]`.
///
/// Unlike a `State<BTreeMap<K, V>>`, it is read and written a page at a time, so it may be far larger
/// than memory. The order of `K` must not change while entries are stored.
pub struct MapState<K, V>(pub(crate) usize, pub(crate) PhantomData<fn() -> (K, V)>);

/// One key's [`MapState`]. A method fails if a page cannot be read, or does not fit its types.
pub struct MapMut<'cx, K, V>(Paged<'cx, K, V, Kind>);

/// What tells a stored map from another collection.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Map,
}

impl<K: Element + Ord + Clone, V: Element> MapState<K, V> {
    /// The current key's map. Changes are written back when the handler succeeds.
    pub fn get<'cx>(&self, cx: &Context<'cx>) -> Result<MapMut<'cx, K, V>> {
        Paged::open(self.0, cx).map(MapMut)
    }
}

impl<K: Element + Ord + Clone, V: Element> MapMut<'_, K, V> {
    /// How many entries it has.
    pub fn len(&self) -> u64 {
        self.0.len()
    }

    /// Whether it has none. A key whose collection is empty is not stored.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Removes all of them.
    pub fn clear(&mut self) -> Result {
        self.0.clear()
    }

    /// The value under `key`.
    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Result<Option<&V>>
    where
        K: Borrow<Q>,
    {
        self.0.get(key)
    }

    /// The same, to change.
    pub fn get_mut<Q: Ord + ?Sized>(&mut self, key: &Q) -> Result<Option<&mut V>>
    where
        K: Borrow<Q>,
    {
        self.0.get_mut(key)
    }

    /// The same, which starts at its default.
    pub fn get_or_insert_default(&mut self, key: K) -> Result<&mut V>
    where
        V: Default,
    {
        self.0.get_or_insert_with(key, V::default)
    }

    /// Sets the value under `key`, and returns the one that it replaces.
    pub fn insert(&mut self, key: K, value: V) -> Result<Option<V>> {
        self.0.insert(key, value)
    }

    /// Takes out the value under `key`.
    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Result<Option<V>>
    where
        K: Borrow<Q>,
    {
        self.0.remove(key)
    }

    /// The entry with the least key.
    pub fn first(&self) -> Result<Option<(&K, &V)>> {
        self.0.first_from(|_| false)
    }

    /// The entry with the greatest key.
    pub fn last(&self) -> Result<Option<(&K, &V)>> {
        self.0.last_before(|_| true)
    }

    /// Takes out the entry with the least key.
    pub fn pop_first(&mut self) -> Result<Option<(K, V)>> {
        self.0.pop_from(|_| false, |_| true)
    }

    /// The entries whose keys are in `range`, in order.
    pub fn range(&self, range: impl RangeBounds<K>) -> impl Iterator<Item = Result<(&K, &V)>> {
        self.0.range(range)
    }

    /// All entries, in order.
    pub fn iter(&self) -> impl Iterator<Item = Result<(&K, &V)>> {
        self.0.range(..)
    }
}

impl<K: Ord + 'static, V: 'static> Header<K, V> for Kind {
    fn to_plain(entries: Vec<(K, V)>) -> Box<dyn Any> {
        Box::new(BTreeMap::from_iter(entries))
    }

    fn from_plain(plain: Box<dyn Any>) -> Option<Vec<(K, V)>> {
        Some(Vec::from_iter(*plain.downcast::<BTreeMap<K, V>>().ok()?))
    }
}

impl<K, V> CollectionField for MapState<K, V> {
    type Root = Tree<K, V, Kind>;
}

impl<K, V> fmt::Debug for MapState<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(std::any::type_name::<Self>())
    }
}

impl<K: Element + Ord + Clone, V: Element> fmt::Debug for MapMut<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MapMut").field("len", &self.len()).finish_non_exhaustive()
    }
}
