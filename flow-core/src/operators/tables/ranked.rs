//! A total order for the values of `Min`, `Max` and `Top`.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::collections::Element;
use crate::record::FlowType;
use crate::yson;

/// What they hold. They skip a value that has no order.
pub trait Rank: Element + Clone + PartialOrd + for<'a> FlowType<'a> {}

impl<T: Element + Clone + PartialOrd + for<'a> FlowType<'a>> Rank for T {}

/// The one that leads is the least.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Ranked<T, const FROM_GREATEST: bool>(pub T);

impl<T: Rank, const FROM_GREATEST: bool> Ord for Ranked<T, FROM_GREATEST> {
    /// A struct may be ordered by some of its fields. Those that tie must still go one by one.
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let is_plain = T::KIND.is_some() || T::NEEDS_SCALE || T::TIME_SCALE.is_some();
        let order = match self.0.partial_cmp(&other.0).unwrap_or(Ordering::Equal) {
            Ordering::Equal if !is_plain => {
                yson::to_binary(&self.0).ok().cmp(&yson::to_binary(&other.0).ok())
            }
            order => order,
        };
        if FROM_GREATEST { order.reverse() } else { order }
    }
}

impl<T: Rank, const FROM_GREATEST: bool> PartialOrd for Ranked<T, FROM_GREATEST> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T: Rank, const FROM_GREATEST: bool> PartialEq for Ranked<T, FROM_GREATEST> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<T: Rank, const FROM_GREATEST: bool> Eq for Ranked<T, FROM_GREATEST> {}
