//! Matching the names in a file to those of columns.

use std::fmt;

use flow_core::schema::Column;
use serde::de::{self, DeserializeSeed};

/// A name as people vary it: `User ID`, `user-id` and `userId` are all `userid`.
pub(super) fn loose(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// A key, read as the index of the column that it names.
pub(super) struct Name<'c> {
    pub columns: &'c [Column],
    /// Keys mostly come in the schema's order.
    pub likely: usize,
}

impl Name<'_> {
    #[inline]
    pub fn find(&self, name: &[u8]) -> Option<usize> {
        let is = |column: &Column| column.name.as_bytes() == name;
        if self.columns.get(self.likely).is_some_and(is) {
            return Some(self.likely);
        }
        let is_but_for_case = |column: &Column| column.name.as_bytes().eq_ignore_ascii_case(name);
        let exact = self.columns.iter().position(is);
        exact.or_else(|| self.columns.iter().position(is_but_for_case))
    }
}

impl<'de> DeserializeSeed<'de> for Name<'_> {
    type Value = Option<usize>;

    #[inline]
    fn deserialize<D: de::Deserializer<'de>>(
        self,
        deserializer: D,
    ) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_bytes(self)
    }
}

impl de::Visitor<'_> for Name<'_> {
    type Value = Option<usize>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a column's name")
    }

    #[inline]
    fn visit_bytes<E>(self, name: &[u8]) -> Result<Self::Value, E> {
        Ok(self.find(name))
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<Self::Value, E> {
        self.visit_bytes(name.as_bytes())
    }
}
