//! YSON as a tree.

use std::fmt;

use indexmap::IndexMap;
use serde::de::{self, VariantAccess};
use serde::ser::SerializeStruct;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Format;
use super::marker::ATTRIBUTED;

/// Any YSON value. It displays as one line of text YSON.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Yson {
    /// `#`, YSON's null.
    #[default]
    Entity,
    /// A boolean.
    Bool(bool),
    /// A signed integer.
    Int(i64),
    /// An unsigned integer, such as `1u`.
    Uint(u64),
    /// A floating-point number.
    Double(f64),
    /// A string, which need not be UTF-8.
    String(Vec<u8>),
    /// A list.
    List(Vec<Yson>),
    /// A map.
    Map(Map),
    /// A value with attributes, such as `<strict=%true>[]`.
    Attributed(Map, Box<Yson>),
}

impl Yson {
    /// The value under any attributes.
    pub fn bare(&self) -> &Yson {
        match self {
            Self::Attributed(_, value) => value.bare(),
            value => value,
        }
    }

    /// The entry `key`, if this is a map that has it.
    pub fn get(&self, key: &str) -> Option<&Yson> {
        self.as_map()?.get(key)
    }

    /// The text, if this is a UTF-8 string.
    pub fn as_str(&self) -> Option<&str> {
        match self.bare() {
            Self::String(bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    /// The items, if this is a list.
    pub fn as_list(&self) -> Option<&[Yson]> {
        match self.bare() {
            Self::List(items) => Some(items),
            _ => None,
        }
    }

    /// The entries, if this is a map.
    pub fn as_map(&self) -> Option<&Map> {
        match self.bare() {
            Self::Map(map) => Some(map),
            _ => None,
        }
    }

    /// The entries, to change them, if this is a map.
    pub fn as_map_mut(&mut self) -> Option<&mut Map> {
        match self {
            Self::Attributed(_, value) => value.as_map_mut(),
            Self::Map(map) => Some(map),
            _ => None,
        }
    }

    /// Reads the value as a serde type.
    pub fn parse<T: de::DeserializeOwned>(&self) -> Result<T, super::Error> {
        // A position in the intermediate bytes would mean nothing to the caller.
        super::from_slice(&super::to_binary(self)?)
            .map_err(|error| super::Error::new(error.message()))
    }
}

/// The entries of a YSON map, in the order in which they were written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Map(Box<IndexMap<Vec<u8>, Yson>>);

impl Map {
    /// The value of `key`.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<&Yson> {
        self.0.get(key.as_ref())
    }

    /// The value of `key`, which is `default` first if the map lacks it.
    pub fn get_or_insert(
        &mut self,
        key: impl Into<Vec<u8>>,
        default: impl Into<Yson>,
    ) -> &mut Yson {
        self.0.entry(key.into()).or_insert_with(|| default.into())
    }

    /// Sets `key`. An existing key keeps its place.
    pub fn insert(&mut self, key: impl Into<Vec<u8>>, value: impl Into<Yson>) {
        self.0.insert(key.into(), value.into());
    }

    /// Takes `key` out.
    pub fn remove(&mut self, key: impl AsRef<[u8]>) -> Option<Yson> {
        self.0.shift_remove(key.as_ref())
    }

    /// The entries, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], &Yson)> {
        self.0.iter().map(|(key, value)| (key.as_slice(), value))
    }
}

impl<K: Into<Vec<u8>>, V: Into<Yson>> FromIterator<(K, V)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        Self(Box::new(entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect()))
    }
}

impl<T: Into<Yson>> FromIterator<T> for Yson {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

macro_rules! from {
    ($($from:ty => $variant:ident),*) => {$(
        impl From<$from> for Yson {
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}
from!(bool => Bool, i64 => Int, u64 => Uint, f64 => Double, &str => String, String => String, Map => Map);

impl fmt::Display for Yson {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        match super::append(&mut text, self, Format::Line) {
            Ok(()) => f.write_str(&String::from_utf8_lossy(&text)),
            Err(error) => write!(f, "({error})"),
        }
    }
}

/// Text where it can be, so that other formats show it as text.
struct Bytes<'a>(&'a [u8]);

impl Serialize for Bytes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match str::from_utf8(self.0) {
            Ok(text) => serializer.serialize_str(text),
            Err(_) => serializer.serialize_bytes(self.0),
        }
    }
}

impl Serialize for Map {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(key, value)| (Bytes(key), value)))
    }
}

impl Serialize for Yson {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Entity => serializer.serialize_unit(),
            Self::Bool(value) => value.serialize(serializer),
            Self::Int(value) => value.serialize(serializer),
            Self::Uint(value) => value.serialize(serializer),
            Self::Double(value) => value.serialize(serializer),
            Self::String(bytes) => Bytes(bytes).serialize(serializer),
            Self::List(items) => items.serialize(serializer),
            Self::Map(map) => map.serialize(serializer),
            // Other formats get the spelling that YTsaurus uses in JSON.
            Self::Attributed(attributes, value) => {
                let mut both = serializer.serialize_struct(ATTRIBUTED, 2)?;
                both.serialize_field("$attributes", attributes)?;
                both.serialize_field("$value", value.bare())?;
                both.end()
            }
        }
    }
}

impl<'de> Deserialize<'de> for Yson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(ATTRIBUTED, AnyValue)
    }
}

impl<'de> Deserialize<'de> for Map {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match deserializer.deserialize_map(AnyValue)? {
            Yson::Map(map) => Ok(map),
            _ => Err(de::Error::custom("expected a map")),
        }
    }
}

struct AnyValue;

macro_rules! visit {
    ($($method:ident: $from:ty => $variant:ident),*) => {$(
        fn $method<E>(self, value: $from) -> Result<Yson, E> {
            Ok(Yson::$variant(value.into()))
        }
    )*};
}

impl<'de> de::Visitor<'de> for AnyValue {
    type Value = Yson;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YSON value")
    }

    visit!(
        visit_bool: bool => Bool, visit_i64: i64 => Int, visit_u64: u64 => Uint,
        visit_f64: f64 => Double, visit_str: &str => String, visit_bytes: &[u8] => String
    );

    fn visit_unit<E>(self) -> Result<Yson, E> {
        Ok(Yson::Entity)
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Yson, D::Error> {
        inner.deserialize_any(self)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Yson, A::Error> {
        std::iter::from_fn(|| items.next_element::<Yson>().transpose()).collect()
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut entries: A) -> Result<Yson, A::Error> {
        let mut map = Map::default();
        while let Some(key) = entries.next_key()? {
            let Yson::String(key) = key else {
                return Err(de::Error::custom("a key must be a string"));
            };
            if map.get(&key).is_some() {
                let key = crate::wording::excerpt(&key);
                return Err(de::Error::custom(format_args!("the key {key} occurs twice")));
            }
            map.insert(key, entries.next_value::<Yson>()?);
        }
        Ok(Yson::Map(map))
    }

    /// Our deserializer presents attributes as the tag of an enum.
    fn visit_enum<A: de::EnumAccess<'de>>(self, tagged: A) -> Result<Yson, A::Error> {
        let (attributes, value) = tagged.variant()?;
        Ok(Yson::Attributed(attributes, value.newtype_variant()?))
    }
}
