//! The fields of a group's result, each with what it must keep for a row to be taken out again.

use std::time::Duration;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::Sign;
use super::exact_sum::ExactSum;
use super::ranking::Ranking;
use super::rows::never_given;
use crate::Result;
use crate::accumulators::{Distinct, Max, Mean, Min, Top};
use crate::collections::{Element, Header, Paged, Tree};
use crate::definition::StateDefinition;
use crate::function::Context;
use crate::operators::time_operator::state;
use crate::record::FlowType;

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

macro_rules! extremes {
    ($($name:ident, $from_greatest:literal;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Element + Clone + PartialOrd + for<'a> FlowType<'a>> Aggregate for $name<T> {
            const STATE: StateDefinition = Ranking::<T, $from_greatest>::STATE;

            fn apply(self, sign: Sign, index: usize, cx: &Context<'_>) -> Result {
                let Some(value) = self.get() else { return Ok(()) };
                Ranking::<T, $from_greatest>::open(index, cx)?.apply(value.clone(), sign, 1)
            }

            fn read(index: usize, cx: &Context<'_>) -> Result<Self> {
                let mut extreme = Self::default();
                let ranking = Ranking::<T, $from_greatest>::open(index, cx)?;
                if let Some((value, _)) = ranking.leaders().next().transpose()? {
                    extreme.insert(value.clone());
                }
                Ok(extreme)
            }
        }
    )*};
}

extremes! {
    Min, false;
    Max, true;
}

#[diagnostic::do_not_recommend]
impl<T: Element + Clone + PartialOrd + for<'a> FlowType<'a>, const N: usize> Aggregate
    for Top<T, N>
{
    const STATE: StateDefinition = Ranking::<T, true>::STATE;

    fn apply(self, sign: Sign, index: usize, cx: &Context<'_>) -> Result {
        let mut ranking = Ranking::<T, true>::open(index, cx)?;
        self.get().iter().try_for_each(|value| ranking.apply(value.clone(), sign, N))
    }

    fn read(index: usize, cx: &Context<'_>) -> Result<Self> {
        let mut top = Self::default();
        for leader in Ranking::<T, true>::open(index, cx)?.leaders().take(N) {
            let (value, rows) = leader?;
            for _ in (0..rows).take(N - top.get().len()) {
                top.insert(value.clone());
            }
        }
        Ok(top)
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

#[diagnostic::do_not_recommend]
impl<T: Element + Ord + Clone> Aggregate for Distinct<T> {
    const STATE: StateDefinition = StateDefinition::collection::<Tree<T, u64, Kind>>("");

    fn apply(self, sign: Sign, index: usize, cx: &Context<'_>) -> Result {
        let mut counts = Counts::<T>::open(index, cx)?;
        for value in self.values() {
            let count = counts.get_or_insert_with(value.clone(), || 0)?;
            *count = sign.count(*count).ok_or_else(never_given)?;
            if *count == 0 {
                counts.remove(&value)?;
            }
        }
        Ok(())
    }

    fn read(index: usize, cx: &Context<'_>) -> Result<Self> {
        Ok(Self::of_count(Counts::<T>::open(index, cx)?.len()))
    }
}
