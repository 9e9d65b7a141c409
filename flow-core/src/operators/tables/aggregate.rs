//! The fields of a group's result, each with what it must keep for a row to be taken out again.

use std::cmp::Ordering;
use std::time::Duration;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::Sign;
use super::exact_sum::ExactSum;
use super::rows::never_given;
use crate::accumulators::{Distinct, Max, Mean, Min, Top};
use crate::collections::{Element, Header, Paged, Tree};
use crate::definition::StateDefinition;
use crate::function::Context;
use crate::operators::time_operator::state;
use crate::record::FlowType;
use crate::{Result, yson};

/// A field that a row can be taken out of again. Its state is absent once all rows have been.
#[diagnostic::on_unimplemented(
    message = "a row cannot be taken back out of `{Self}`",
    label = "a group's result must follow updates and deletes",
    note = "make each field outside the `primary_key` a number, a `Duration`, `Min`, `Max`, `Mean`, `Distinct` or `Top`"
)]
pub trait Aggregate: Sized {
    /// Its state, with no name.
    const STATE: StateDefinition;

    /// Adds what one row has given to the declared state with this index, or takes it out.
    fn apply(self, sign: Sign, state: usize, cx: &Context<'_>) -> Result;

    /// Its value, from that state.
    fn read(state: usize, cx: &Context<'_>) -> Result<Self>;
}

macro_rules! exact_sums {
    ($($number:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Aggregate for $number {
            const STATE: StateDefinition = StateDefinition::of::<Self>("");

            #[inline]
            fn apply(self, sign: Sign, index: usize, cx: &Context<'_>) -> Result {
                let mut state = state::<Self>(index, cx)?;
                let old = state.unwrap_or_default();
                let new = if sign == Sign::Add { old.checked_add(self) } else { old.checked_sub(self) };
                let new = new.ok_or("a sum overflows; give it a wider type")?;
                *state = Some(new).filter(|&sum| sum != Self::default());
                Ok(())
            }

            fn read(index: usize, cx: &Context<'_>) -> Result<Self> {
                Ok(state::<Self>(index, cx)?.unwrap_or_default())
            }
        }
    )*};
}

exact_sums!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, Decimal, Duration);

macro_rules! float_sums {
    ($($number:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Aggregate for $number {
            const STATE: StateDefinition = StateDefinition::of::<ExactSum>("");

            fn apply(self, sign: Sign, index: usize, cx: &Context<'_>) -> Result {
                let mut state = state::<ExactSum>(index, cx)?;
                state.get_or_insert_default().apply(self.into(), sign)?;
                state.take_if(|sum| sum.is_zero());
                Ok(())
            }

            fn read(index: usize, cx: &Context<'_>) -> Result<Self> {
                Ok(state::<ExactSum>(index, cx)?.as_ref().map_or(0.0, ExactSum::get) as Self)
            }
        }
    )*};
}

float_sums!(f32, f64);

#[diagnostic::do_not_recommend]
impl Aggregate for Mean {
    const STATE: StateDefinition = StateDefinition::of::<(ExactSum, u64)>("");

    fn apply(self, sign: Sign, index: usize, cx: &Context<'_>) -> Result {
        let (part, numbers) = self.sum_and_count();
        let mut state = state::<(ExactSum, u64)>(index, cx)?;
        let (sum, count) = state.get_or_insert_default();
        sum.apply(part, sign)?;
        let new =
            if sign == Sign::Add { count.checked_add(numbers) } else { count.checked_sub(numbers) };
        *count = new.ok_or_else(never_given)?;
        state.take_if(|(_, count)| *count == 0);
        Ok(())
    }

    fn read(index: usize, cx: &Context<'_>) -> Result<Self> {
        let state = state::<(ExactSum, u64)>(index, cx)?;
        Ok(state.as_ref().map_or_else(Self::default, |(sum, count)| Self::of(sum.get(), *count)))
    }
}

/// What tells stored counts from another collection.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    #[default]
    Counts,
}

impl<K> Header<K, u64> for Kind {}

/// How many rows have each value.
type Counts<'cx, K> = Paged<'cx, K, u64, Kind>;

const fn counts_of<K: Element + Ord + Clone>() -> StateDefinition {
    StateDefinition::collection::<Tree<K, u64, Kind>>("")
}

fn count<K: Element + Ord + Clone>(
    values: impl IntoIterator<Item = K>,
    sign: Sign,
    index: usize,
    cx: &Context<'_>,
) -> Result {
    let mut counts = Counts::<K>::open(index, cx)?;
    for value in values {
        let count = counts.get_or_insert_with(value.clone(), || 0)?;
        *count = sign.count(*count).ok_or_else(never_given)?;
        if *count == 0 {
            counts.remove(&value)?;
        }
    }
    Ok(())
}

/// What `Min`, `Max` and `Top` hold. They skip a value that has no order.
trait Rank: Element + Clone + PartialOrd + for<'a> FlowType<'a> {}

impl<T: Element + Clone + PartialOrd + for<'a> FlowType<'a>> Rank for T {}

#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
struct Ranked<T>(T);

impl<T: Rank> Ord for Ranked<T> {
    /// A struct may be ordered by some of its fields. Those that tie must still go one by one.
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let is_plain = T::KIND.is_some() || T::NEEDS_SCALE || T::TIME_SCALE.is_some();
        match self.0.partial_cmp(&other.0).unwrap_or(Ordering::Equal) {
            Ordering::Equal if !is_plain => {
                yson::to_binary(&self.0).ok().cmp(&yson::to_binary(&other.0).ok())
            }
            order => order,
        }
    }
}

impl<T: Rank> PartialOrd for Ranked<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T: Rank> PartialEq for Ranked<T> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<T: Rank> Eq for Ranked<T> {}

macro_rules! extremes {
    ($($name:ident, $find:ident($is_before:literal);)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Element + Clone + PartialOrd + for<'a> FlowType<'a>> Aggregate for $name<T> {
            const STATE: StateDefinition = counts_of::<Ranked<T>>();

            fn apply(self, sign: Sign, index: usize, cx: &Context<'_>) -> Result {
                count(self.get().cloned().map(Ranked), sign, index, cx)
            }

            fn read(index: usize, cx: &Context<'_>) -> Result<Self> {
                let mut extreme = Self::default();
                if let Some((value, _)) = Counts::<Ranked<T>>::open(index, cx)?.$find(|_| $is_before)? {
                    extreme.insert(value.0.clone());
                }
                Ok(extreme)
            }
        }
    )*};
}

extremes! {
    Min, first_from(false);
    Max, last_before(true);
}

#[diagnostic::do_not_recommend]
impl<T: Element + Clone + PartialOrd + for<'a> FlowType<'a>, const N: usize> Aggregate
    for Top<T, N>
{
    const STATE: StateDefinition = counts_of::<Ranked<T>>();

    fn apply(self, sign: Sign, index: usize, cx: &Context<'_>) -> Result {
        count(self.get().iter().cloned().map(Ranked), sign, index, cx)
    }

    fn read(index: usize, cx: &Context<'_>) -> Result<Self> {
        let counts = Counts::<Ranked<T>>::open(index, cx)?;
        let mut top = Self::default();
        let mut last = None;
        while top.get().len() < N
            && let Some((value, &rows)) =
                counts.last_before(|own| last.is_none_or(|last| own < last))?
        {
            for _ in 0..rows.min(N as u64) {
                top.insert(value.0.clone());
            }
            last = Some(value);
        }
        Ok(top)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Element + Ord + Clone> Aggregate for Distinct<T> {
    const STATE: StateDefinition = counts_of::<T>();

    fn apply(self, sign: Sign, index: usize, cx: &Context<'_>) -> Result {
        count(self.values(), sign, index, cx)
    }

    fn read(index: usize, cx: &Context<'_>) -> Result<Self> {
        Ok(Self::of_count(Counts::<T>::open(index, cx)?.len()))
    }
}
