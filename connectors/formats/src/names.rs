//! Matching the names in a file to those of columns.

use std::fmt;

use flow_core::schema::Column;
use serde::de::{self, DeserializeSeed};

/// A name as people vary it: `User ID`, `user-id` and `userId` are all `userid`.
pub(super) fn loose(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Whether a record that has none of these columns is a mistake. It is not if its file's path has all.
pub(super) fn needs_a_column(columns: &[Column]) -> bool {
    columns.iter().any(|column| !column.hints.is_file)
}

/// The column that a key names.
pub(super) struct Named {
    pub index: usize,
    /// Or else it does so only in another letter case.
    pub is_exact: bool,
}

/// A key, read as the column that it names.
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
    type Value = Option<Named>;

    #[inline]
    fn deserialize<D: de::Deserializer<'de>>(
        self,
        deserializer: D,
    ) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_bytes(self)
    }
}

impl de::Visitor<'_> for Name<'_> {
    type Value = Option<Named>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a column's name")
    }

    #[inline]
    fn visit_bytes<E>(self, name: &[u8]) -> Result<Self::Value, E> {
        let named =
            |index: usize| Named { index, is_exact: self.columns[index].name.as_bytes() == name };
        Ok(self.find(name).map(named))
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<Self::Value, E> {
        self.visit_bytes(name.as_bytes())
    }
}
