//! Accumulators whose column holds less than they do.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

const ONLY_A_RESULT: &str = "an accumulator that was read from a stream is only its result, and cannot go on; run this window on the rows themselves";

/// All that was gathered, or just the result that a stream carried.
///
/// Going on from a result would be wrong: distinct counts do not add up, nor do means.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Summary<W, R> {
    Whole(W),
    Result(R),
}

impl<W: Default, R> Default for Summary<W, R> {
    fn default() -> Self {
        Self::Whole(W::default())
    }
}

impl<W, R: Copy> Summary<W, R> {
    pub fn whole(&self) -> &W {
        let Self::Whole(whole) = self else { panic!("{ONLY_A_RESULT}") };
        whole
    }

    pub fn whole_mut(&mut self) -> &mut W {
        let Self::Whole(whole) = self else { panic!("{ONLY_A_RESULT}") };
        whole
    }

    pub fn result(&self, of: impl FnOnce(&W) -> R) -> R {
        match self {
            Self::Whole(whole) => of(whole),
            Self::Result(result) => *result,
        }
    }
}

impl<W: Serialize, R> Serialize for Summary<W, R> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Whole(whole) => whole.serialize(serializer),
            Self::Result(_) => Err(serde::ser::Error::custom(ONLY_A_RESULT)),
        }
    }
}

impl<'de, W: Deserialize<'de>, R> Deserialize<'de> for Summary<W, R> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        W::deserialize(deserializer).map(Self::Whole)
    }
}

/// Makes a newtype of a [`Summary`] the column of its result.
macro_rules! written_as {
    ([$($generics:tt)*] $accumulator:ty, $result:ty, $method:ident) => {
        impl<'a, $($generics)*> $crate::record::FlowType<'a> for $accumulator {
            fn column_type() -> $crate::schema::Type {
                <$result as $crate::record::FlowType<'a>>::column_type()
            }

            fn decode(cell: $crate::row::Cell<'a>, ty: &$crate::schema::Type) -> $crate::Result<Self> {
                Ok(Self(Summary::Result($crate::record::FlowType::decode(cell, ty)?)))
            }

            fn encode(
                &self,
                ty: &$crate::schema::Type,
                out: &mut $crate::record::Encoder<'_>,
            ) -> $crate::Result {
                $crate::record::FlowType::encode(&self.$method(), ty, out)
            }
        }
    };
}

pub(super) use written_as;
