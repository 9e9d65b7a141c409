//! About how many different values there are.

use std::hash::{Hash, Hasher};

use datasketches::hll::{HllSketch, HllType, HllUnion};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::ByteBuf;

use super::summary::{Summary, written_as};
use super::{Merge, StableHash};

/// About the number of different values, in at most 4 KiB. Its column is that number.
///
/// It is a HyperLogLog sketch with a standard error of 1.6%. One that is read from a stream has
/// only its [`count`](Self::count); any other use fails the call.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ApproxDistinct(Summary<Sketch, u64>);

impl ApproxDistinct {
    /// Adds a value.
    pub fn insert(&mut self, value: impl StableHash) {
        self.0.whole_mut().0.update_value(Stable(value));
    }

    /// The estimate, which does not depend on the order of adding.
    pub fn count(&self) -> u64 {
        self.0.result(|sketch| sketch.0.composite_estimate().round() as u64)
    }
}

impl Merge for ApproxDistinct {
    fn merge(&mut self, other: &Self) {
        self.0.whole_mut().0.update(&other.0.whole().0.to_sketch(HllType::Hll8));
    }
}

written_as!([] ApproxDistinct, u64, count);

#[derive(Clone, Debug)]
struct Sketch(HllUnion);

impl Default for Sketch {
    fn default() -> Self {
        const LOG_BUCKETS: u8 = 12;
        Self(HllUnion::new(LOG_BUCKETS).expect("the size is one that the sketch allows"))
    }
}

impl Serialize for Sketch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0.serialize(HllType::Hll8))
    }
}

impl<'de> Deserialize<'de> for Sketch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = ByteBuf::deserialize(deserializer)?;
        let mut sketch = Self::default();
        sketch.0.update(&HllSketch::deserialize(&bytes).map_err(D::Error::custom)?);
        Ok(sketch)
    }
}

struct Stable<T>(T);

impl<T: StableHash> Hash for Stable<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.write_bytes(&mut |bytes| state.write(bytes));
    }
}
