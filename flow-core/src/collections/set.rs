//! An ordered set per key.

use std::any::Any;
use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use serde::{Deserialize, Serialize};

use super::{CollectionField, Element, Header, Paged, Tree};
use crate::Result;
use crate::function::Context;

/// A field that declares an ordered set per key: `#[state("name")]`.
///
/// It is kept in pages, as a [`MapState`](super::MapState) is.
pub struct SetState<T>(pub(crate) usize, pub(crate) PhantomData<fn() -> T>);

/// One key's [`SetState`]. A method fails if a page cannot be read, or does not fit its type.
pub struct SetMut<'cx, T>(Paged<'cx, T, (), Kind>);

/// What tells a stored set from another collection.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Set,
}

impl<T: Element + Ord + Clone> SetState<T> {
    /// The current key's set. Changes are written back when the handler succeeds.
    pub fn get<'cx>(&self, cx: &Context<'cx>) -> Result<SetMut<'cx, T>> {
        Paged::open(self.0, cx).map(SetMut)
    }
}

impl<T: Element + Ord + Clone> SetMut<'_, T> {
    /// How many items it has.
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

    /// Whether it has `item`.
    pub fn contains<Q: Ord + ?Sized>(&self, item: &Q) -> Result<bool>
    where
        T: Borrow<Q>,
    {
        Ok(self.0.get(item)?.is_some())
    }

    /// Adds an item, and says whether it is new.
    pub fn insert(&mut self, item: T) -> Result<bool> {
        Ok(!self.contains(&item)? && self.0.insert(item, ())?.is_none())
    }

    /// Takes an item out, and says whether it was there.
    pub fn remove<Q: Ord + ?Sized>(&mut self, item: &Q) -> Result<bool>
    where
        T: Borrow<Q>,
    {
        Ok(self.0.remove(item)?.is_some())
    }

    /// Takes out the least item.
    pub fn pop_first(&mut self) -> Result<Option<T>> {
        Ok(self.0.pop_from(|_| false, |_| true)?.map(|(item, ())| item))
    }

    /// The items in `range`, in order.
    pub fn range(&self, range: impl RangeBounds<T>) -> impl Iterator<Item = Result<&T>> {
        self.0.range(range).map(|entry| entry.map(|(item, ())| item))
    }

    /// All items, in order.
    pub fn iter(&self) -> impl Iterator<Item = Result<&T>> {
        self.range(..)
    }
}

impl<T: Ord + 'static> Header<T, ()> for Kind {
    fn to_plain(entries: Vec<(T, ())>) -> Box<dyn Any> {
        Box::new(BTreeSet::from_iter(entries.into_iter().map(|(item, ())| item)))
    }

    fn from_plain(plain: Box<dyn Any>) -> Option<Vec<(T, ())>> {
        Some(plain.downcast::<BTreeSet<T>>().ok()?.into_iter().map(|item| (item, ())).collect())
    }
}

impl<T> CollectionField for SetState<T> {
    type Root = Tree<T, (), Kind>;
}

impl<T> fmt::Debug for SetState<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(std::any::type_name::<Self>())
    }
}

impl<T: Element + Ord + Clone> fmt::Debug for SetMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SetMut").field("len", &self.len()).finish_non_exhaustive()
    }
}
