//! Approximate quantiles.

use datasketches::ddsketch::DdSketch;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::ByteBuf;

use super::Merge;
use super::summary::{Summary, written_as};

/// The value that `P` percent of the numbers do not exceed, within 1%. Its column is that value.
///
/// It is a DDSketch. One that is read from a stream has only what [`get`](Self::get) gives; any
/// other use fails the call.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Percentile<const P: u8>(Summary<Sketch, Option<f64>>);

impl<const P: u8> Percentile<P> {
    /// Adds a number. NaN and the infinities are passed over.
    pub fn insert(&mut self, number: f64) {
        self.0.whole_mut().0.update(number);
    }

    /// The percentile; `None` if nothing was added.
    pub fn get(&self) -> Option<f64> {
        const { assert!(P <= 100, "a percentile is at most 100") };
        self.0.result(|_| self.quantile(f64::from(P) / 100.0))
    }

    /// Any other quantile of the same numbers, such as 0.999; `None` if nothing was added.
    ///
    /// # Panics
    ///
    /// If `rank` is not between 0 and 1.
    pub fn quantile(&self, rank: f64) -> Option<f64> {
        self.0.whole().0.quantile(rank).expect("a quantile's rank is between 0 and 1")
    }
}

impl<const P: u8> Merge for Percentile<P> {
    fn merge(&mut self, other: &Self) {
        self.0.whole_mut().0.merge(&other.0.whole().0).expect("all sketches have one accuracy");
    }
}

written_as!([const P: u8] Percentile<P>, Option<f64>, get);

#[derive(Clone, Debug)]
struct Sketch(DdSketch);

impl Default for Sketch {
    fn default() -> Self {
        const ACCURACY: f64 = 0.01;
        Self(DdSketch::new(ACCURACY).expect("the accuracy is one that the sketch allows"))
    }
}

impl Serialize for Sketch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0.serialize())
    }
}

impl<'de> Deserialize<'de> for Sketch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = ByteBuf::deserialize(deserializer)?;
        DdSketch::deserialize(&bytes).map(Self).map_err(D::Error::custom)
    }
}
