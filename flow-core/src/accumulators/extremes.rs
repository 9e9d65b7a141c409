//! The least and the greatest value.

use serde::{Deserialize, Serialize};

use super::Merge;
use crate::Result;
use crate::record::{Encoder, FlowType};
use crate::row::Cell;
use crate::schema::{TimeScale, Type};

macro_rules! extremes {
    ($($name:ident, $word:literal, $beats:ident;)*) => {$(
        #[doc = concat!("The ", $word, " value. Its column is that value, or null.")]
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name<T>(Option<T>);

        impl<T> Default for $name<T> {
            fn default() -> Self {
                Self(None)
            }
        }

        impl<T: PartialOrd> $name<T> {
            /// Adds a value. One that has no order, as NaN has none, is skipped.
            pub fn insert(&mut self, value: T) {
                if self.is_beaten_by(&value) {
                    self.0 = Some(value);
                }
            }

            #[doc = concat!("The ", $word, " value; `None` if nothing was added.")]
            pub fn get(&self) -> Option<&T> {
                self.0.as_ref()
            }

            fn is_beaten_by(&self, value: &T) -> bool {
                match &self.0 {
                    Some(best) => value.$beats(best),
                    None => value.partial_cmp(value).is_some(),
                }
            }
        }

        impl<T: PartialOrd + Clone> Merge for $name<T> {
            fn merge(&mut self, other: &Self) {
                if other.get().is_some_and(|value| self.is_beaten_by(value)) {
                    self.0.clone_from(&other.0);
                }
            }
        }

        impl<'a, T: FlowType<'a>> FlowType<'a> for $name<T> {
            const NEEDS_SCALE: bool = T::NEEDS_SCALE;
            const TIME_SCALE: Option<TimeScale> = T::TIME_SCALE;

            fn column_type() -> Type {
                Option::<T>::column_type()
            }

            fn decode(cell: Cell<'a>, ty: &Type) -> Result<Self> {
                FlowType::decode(cell, ty).map(Self)
            }

            fn encode(&self, ty: &Type, out: &mut Encoder<'_>) -> Result {
                self.0.encode(ty, out)
            }
        }
    )*};
}

extremes! {
    Min, "least", lt;
    Max, "greatest", gt;
}
