//! The few greatest values.

use serde::{Deserialize, Serialize};

use super::Merge;
use crate::Result;
use crate::record::{Encoder, FlowType};
use crate::row::Cell;
use crate::schema::{TimeScale, Type};

/// The `N` greatest values. Its column is their list, from the greatest.
///
/// Rank by a tuple, with `std::cmp::Reverse` around any part that should ascend.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Top<T, const N: usize>(Vec<T>);

impl<T, const N: usize> Default for Top<T, N> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: PartialOrd, const N: usize> Top<T, N> {
    /// Adds a value. One that has no order, as NaN has none, is skipped.
    pub fn insert(&mut self, value: T) {
        let rank = self.0.partition_point(|kept| *kept >= value);
        if rank < N && value.partial_cmp(&value).is_some() {
            self.0.insert(rank, value);
            self.0.truncate(N);
        }
    }

    /// The values, from the greatest.
    pub fn get(&self) -> &[T] {
        &self.0[..self.0.len().min(N)]
    }
}

impl<T: PartialOrd + Clone, const N: usize> Merge for Top<T, N> {
    fn merge(&mut self, other: &Self) {
        for value in other.get() {
            self.insert(value.clone());
        }
    }
}

impl<'a, T: FlowType<'a>, const N: usize> FlowType<'a> for Top<T, N> {
    const NEEDS_SCALE: bool = T::NEEDS_SCALE;
    const TIME_SCALE: Option<TimeScale> = T::TIME_SCALE;

    fn column_type() -> Type {
        Vec::<T>::column_type()
    }

    fn decode(cell: Cell<'a>, ty: &Type) -> Result<Self> {
        FlowType::decode(cell, ty).map(Self)
    }

    fn encode(&self, ty: &Type, out: &mut Encoder<'_>) -> Result {
        self.0.encode(ty, out)
    }
}
