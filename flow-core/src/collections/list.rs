//! A list per key. Its items are under consecutive numbers.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::{CollectionField, Element, Header, Paged, Tree};
use crate::Result;
use crate::function::Context;

/// A field that declares a list per key: `#[state("name")]`. It serves as a log, a queue or a stack.
///
/// It is kept in pages, as a [`MapState`](super::MapState) is.
pub struct ListState<T>(pub(crate) usize, pub(crate) PhantomData<fn() -> T>);

/// One key's [`ListState`]. A method fails if a page cannot be read, or does not fit its type.
pub struct ListMut<'cx, T>(Paged<'cx, u64, T, Kind>);

/// What tells a stored list from another collection.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    List,
}

impl<T: Element> ListState<T> {
    /// The current key's list. Changes are written back when the handler succeeds.
    pub fn get<'cx>(&self, cx: &Context<'cx>) -> Result<ListMut<'cx, T>> {
        Paged::open(self.0, cx).map(ListMut)
    }
}

impl<T: Element> ListMut<'_, T> {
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

    /// The item at `index`, from 0.
    pub fn get(&self, index: u64) -> Result<Option<&T>> {
        self.0.get(&(self.end()? - self.len()).saturating_add(index))
    }

    /// Adds an item at the end.
    pub fn push(&mut self, item: T) -> Result {
        self.0.insert(self.end()?, item).map(drop)
    }

    /// Takes out the last item.
    pub fn pop(&mut self) -> Result<Option<T>> {
        self.0.remove(&self.end()?.saturating_sub(1))
    }

    /// Takes out the first item.
    pub fn pop_front(&mut self) -> Result<Option<T>> {
        Ok(self.0.pop_from(|_| false, |_| true)?.map(|(_, item)| item))
    }

    /// Takes out all items.
    pub fn take_all(&mut self) -> Result<Vec<T>> {
        Ok(self.0.take_all()?.into_iter().map(|(_, item)| item).collect())
    }

    /// All items, from the first.
    pub fn iter(&self) -> impl Iterator<Item = Result<&T>> {
        self.0.range(..).map(|entry| entry.map(|(_, item)| item))
    }

    /// The number after that of the last item.
    fn end(&self) -> Result<u64> {
        Ok(self.0.last_before(|_| true)?.map_or(0, |(last, _)| last + 1))
    }
}

impl<T: 'static> Header<u64, T> for Kind {
    fn to_plain(entries: Vec<(u64, T)>) -> Box<dyn Any> {
        Box::new(Vec::from_iter(entries.into_iter().map(|(_, item)| item)))
    }

    fn from_plain(plain: Box<dyn Any>) -> Option<Vec<(u64, T)>> {
        Some((0..).zip(*plain.downcast::<Vec<T>>().ok()?).collect())
    }
}

impl<T> CollectionField for ListState<T> {
    type Root = Tree<u64, T, Kind>;
}

impl<T> fmt::Debug for ListState<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(std::any::type_name::<Self>())
    }
}

impl<T: Element> fmt::Debug for ListMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ListMut").field("len", &self.len()).finish_non_exhaustive()
    }
}
