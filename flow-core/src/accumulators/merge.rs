//! Putting two accumulators together.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, Hash};
use std::time::Duration;

use rust_decimal::Decimal;

/// An accumulator that can take in another. Sliding windows and sessions need that.
///
/// Parts are merged in any order and any grouping, and a default value must change nothing.
///
/// | Type | Merges by |
/// |---|---|
/// | Integers, floats, `Decimal`, `Duration` | sum, so they serve as counts and sums |
/// | `bool` | or |
/// | `Option<T>` | `T`'s merge, where both have a value |
/// | `Vec<T>` | appending, in no promised order |
/// | Sets; maps | union; the merge of each key's values |
/// | A struct with `#[derive(Merge)]` | each field, but those marked `#[window(..)]` |
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be merged",
    label = "sliding windows and sessions merge their accumulators",
    note = "add `#[derive(Merge)]` to a struct; for a field, use `Min`, `Max` or another accumulator, or mark a column of the key `#[window(key)]`"
)]
pub trait Merge {
    /// Adds to this all that `other` has gathered.
    fn merge(&mut self, other: &Self);
}

macro_rules! checked_sums {
    ($($number:ty),*) => {$(
        /// # Panics
        ///
        /// If the sum overflows, also in a release build. That fails the call.
        impl Merge for $number {
            #[inline]
            fn merge(&mut self, other: &Self) {
                *self = self.checked_add(*other).expect("a sum overflows; give it a wider type");
            }
        }
    )*};
}

checked_sums!(i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize, Decimal, Duration);

impl Merge for f32 {
    fn merge(&mut self, other: &Self) {
        *self += other;
    }
}

impl Merge for f64 {
    fn merge(&mut self, other: &Self) {
        *self += other;
    }
}

impl Merge for bool {
    fn merge(&mut self, other: &Self) {
        *self |= other;
    }
}

impl<T: Merge + Default> Merge for Option<T> {
    fn merge(&mut self, other: &Self) {
        if let Some(other) = other {
            self.get_or_insert_default().merge(other);
        }
    }
}

impl<T: Clone> Merge for Vec<T> {
    fn merge(&mut self, other: &Self) {
        self.extend_from_slice(other);
    }
}

impl<T: Ord + Clone> Merge for BTreeSet<T> {
    fn merge(&mut self, other: &Self) {
        for value in other {
            if !self.contains(value) {
                self.insert(value.clone());
            }
        }
    }
}

impl<T: Eq + Hash + Clone, S: BuildHasher> Merge for HashSet<T, S> {
    fn merge(&mut self, other: &Self) {
        self.extend(other.iter().cloned());
    }
}

impl<K: Ord + Clone, V: Merge + Default> Merge for BTreeMap<K, V> {
    fn merge(&mut self, other: &Self) {
        for (key, value) in other {
            self.entry(key.clone()).or_default().merge(value);
        }
    }
}

impl<K: Eq + Hash + Clone, V: Merge + Default, S: BuildHasher> Merge for HashMap<K, V, S> {
    fn merge(&mut self, other: &Self) {
        for (key, value) in other {
            self.entry(key.clone()).or_default().merge(value);
        }
    }
}
