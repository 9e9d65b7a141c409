//! Exactly how many different values there are.

use std::any::{Any, TypeId};
use std::borrow::Borrow;
use std::collections::BTreeSet;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Merge;
use super::summary::{Summary, written_as};
use super::text_set::TextSet;

/// The exact number of different values, all of which it keeps. Its column is that number.
///
/// One that is read from a stream has only its [`count`](Self::count); any other use fails the call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent, bound(deserialize = "T: Ord + Deserialize<'de> + 'static"))]
pub struct Distinct<T>(Summary<Values<T>, u64>);

/// A set of `String`s, which is the usual case, has only the first. Either is stored as a list.
#[derive(Clone, Debug)]
struct Values<T> {
    texts: TextSet,
    others: BTreeSet<T>,
}

impl<T> Default for Distinct<T> {
    fn default() -> Self {
        Self(Summary::default())
    }
}

impl<T> Default for Values<T> {
    fn default() -> Self {
        Self { texts: TextSet::default(), others: BTreeSet::new() }
    }
}

/// The value as a `To`, if that is its type. The compiler leaves nothing of it but the answer.
#[inline]
fn cast<From: 'static, To: Copy + 'static>(value: From) -> Option<To> {
    (&value as &dyn Any).downcast_ref().copied()
}

impl<T> Distinct<T> {
    /// Adds a value, which is copied only if it is new.
    #[inline]
    pub fn insert<Q>(&mut self, value: &Q)
    where
        T: Ord + Borrow<Q> + 'static,
        Q: Ord + ToOwned<Owned = T> + ?Sized + 'static,
    {
        type AsText<Q> = fn(&Q) -> &str;
        let of_str = cast::<AsText<str>, AsText<Q>>(|text| text);
        let values = self.0.whole_mut();
        match of_str.or_else(|| cast::<AsText<String>, _>(|text| text)) {
            Some(as_text) => values.texts.insert(as_text(value)),
            None if values.others.contains(value) => {}
            None => _ = values.others.insert(value.to_owned()),
        }
    }

    pub(crate) fn of_count(count: u64) -> Self {
        Self(Summary::Result(count))
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = T>
    where
        T: Clone + 'static,
    {
        let Values { texts, others } = self.0.whole();
        let texts =
            texts.iter().filter_map(|text| (&text.to_owned() as &dyn Any).downcast_ref().cloned());
        texts.chain(others.iter().cloned())
    }

    /// How many different values were added.
    pub fn count(&self) -> u64 {
        self.0.result(|values| (values.texts.len() + values.others.len()) as u64)
    }
}

impl<T: Ord + Clone> Merge for Distinct<T> {
    fn merge(&mut self, other: &Self) {
        let values = self.0.whole_mut();
        values.texts.merge(&other.0.whole().texts);
        values.others.merge(&other.0.whole().others);
    }
}

written_as!([T] Distinct<T>, u64, count);

impl<T: PartialEq> PartialEq for Values<T> {
    fn eq(&self, other: &Self) -> bool {
        self.others == other.others
            && BTreeSet::from_iter(self.texts.iter()) == BTreeSet::from_iter(other.texts.iter())
    }
}

impl<T: Serialize> Serialize for Values<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.others.is_empty() {
            true => to.collect_seq(self.texts.iter()),
            false => self.others.serialize(to),
        }
    }
}

impl<'de, T: Ord + Deserialize<'de> + 'static> Deserialize<'de> for Values<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if TypeId::of::<T>() == TypeId::of::<String>() {
            return Ok(Self { texts: TextSet::deserialize(from)?, ..Self::default() });
        }
        Ok(Self { others: BTreeSet::deserialize(from)?, ..Self::default() })
    }
}
