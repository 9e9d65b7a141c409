//! Approximate quantiles.

use datasketches::ddsketch::DdSketch;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::ByteBuf;

use super::Merge;
use super::summary::{Summary, written_as};

/// The least of the numbers that `P` percent of them do not exceed, within 1%: the nearest rank.
/// Its column is that value.
///
/// It is a DDSketch. One that is read from a stream has only what [`get`](Self::get) gives; any
/// other use fails the call.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Percentile<const P: u8>(Summary<Sketch, Option<f64>>);

impl<const P: u8> Percentile<P> {
    /// Adds a number. NaN and the infinities are skipped.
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
        assert!((0.0..=1.0).contains(&rank), "a quantile's rank is between 0 and 1");
        let sketch = &self.0.whole().0;
        let count = sketch.total_weight() as f64;
        // The factor keeps 0.07 of 100, which is 7.000000000000001, from rounding up to 8.
        let index = (rank * count * (1.0 - 2.0 * f64::EPSILON)).ceil().max(1.0) - 1.0;
        // The sketch rounds its own rank down, so it is asked for one a little past the index.
        let share = if index == 0.0 { 0.0 } else { ((index + 0.25) / (count - 1.0)).min(1.0) };
        sketch.quantile(share).expect("the share is between 0 and 1")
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
