//! Settings to serde. The wanted type decides how a text is read.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Error as _, IntoDeserializer, Visitor};
use serde_json::Value;

use super::error::Error;
use super::secret::Secret;
use super::setting::Setting;
use crate::time::parse_duration;
use crate::wording::choices;

type Values = BTreeMap<String, Setting>;

/// What all the nodes of one reading share.
#[derive(Default)]
pub(super) struct Reading {
    /// The keys that were read as secrets.
    pub secrets: RefCell<BTreeSet<String>>,
    /// Keys that are not set, and are offered to the type all the same, to learn what it takes
    /// them for. A secret is then empty.
    pub unset: BTreeSet<String>,
}

impl Reading {
    pub fn read<T: DeserializeOwned>(&self, values: &Values, prefix: &str) -> Result<T, Error> {
        let key = prefix.to_owned();
        Node { key, values: values.clone(), list_key: None, reading: self }.placing(T::deserialize)
    }
}

/// A key, with the settings at and under it.
struct Node<'s> {
    key: String,
    values: Values,
    /// Inside a list, the key of the setting that holds the list.
    list_key: Option<String>,
    reading: &'s Reading,
}

impl Node<'_> {
    fn text(&self) -> Option<&str> {
        self.values.get(&self.key).map(|setting| setting.text.as_str())
    }

    fn children(&self) -> BTreeMap<String, Self> {
        let prefix = format!("{}.", self.key);
        let mut children = BTreeMap::new();
        let set = self.values.iter().map(|(key, setting)| (key, Some(setting)));
        for (key, setting) in set.chain(self.reading.unset.iter().map(|key| (key, None))) {
            let Some(rest) = key.strip_prefix(&prefix) else { continue };
            let name = rest.split_once('.').map_or(rest, |(name, _)| name);
            let child = children.entry(name.to_owned()).or_insert_with(|| Self {
                key: format!("{prefix}{name}"),
                values: Values::new(),
                list_key: self.list_key.clone(),
                reading: self.reading,
            });
            child.values.extend(setting.map(|setting| (key.clone(), setting.clone())));
        }
        children
    }

    fn item(&self, index: usize, value: Value) -> Self {
        let key = format!("{}[{index}]", self.key);
        let mut values = Values::new();
        flatten(key.clone(), value, self.source(), &mut values);
        Self { key, values, list_key: Some(self.setting_key()), reading: self.reading }
    }

    /// The key by which a layer sets this node.
    fn setting_key(&self) -> String {
        self.list_key.as_ref().unwrap_or(&self.key).clone()
    }

    fn source(&self) -> &str {
        let first = self.values.iter().find(|(key, _)| key.starts_with(&self.key));
        first.map_or("the configuration", |(_, setting)| &setting.source)
    }

    /// Gives an error this key and its source, unless a deeper key has.
    fn placing<T>(self, read: impl FnOnce(Self) -> Result<T, Error>) -> Result<T, Error> {
        let key = self.key.clone();
        let source = self.source().to_owned();
        read(self).map_err(|error| error.placed(&key, &source))
    }
}

fn flatten(key: String, value: Value, source: &str, into: &mut Values) {
    let text = match value {
        Value::Object(map) => {
            for (name, value) in map {
                flatten(format!("{key}.{name}"), value, source, into);
            }
            return;
        }
        Value::String(text) => text,
        other => other.to_string(),
    };
    into.insert(key, Setting { text, source: source.to_owned() });
}

/// Shows the text to `Duration`'s own visitor, as the struct that it expects.
fn visit_duration<'de, V: Visitor<'de>>(text: &str, visitor: V) -> Result<V::Value, Error> {
    let Some(duration) = parse_duration(text) else {
        return Err(Error::custom("expected a duration such as \"500ms\", \"10s\" or \"1h\""));
    };
    let parts = [("secs", duration.as_secs()), ("nanos", duration.subsec_nanos().into())];
    visitor.visit_map(MapDeserializer::new(parts.into_iter()))
}

impl<'de> IntoDeserializer<'de, Error> for Node<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// A node's children, each of which places its own errors.
struct Entries<'s> {
    children: std::collections::btree_map::IntoIter<String, Node<'s>>,
    value: Option<Node<'s>>,
}

impl<'s> Entries<'s> {
    fn of(node: &Node<'s>) -> Self {
        Self { children: node.children().into_iter(), value: None }
    }
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Error;

    fn next_key_seed<K: de::DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Error> {
        let Some((name, node)) = self.children.next() else { return Ok(None) };
        self.value = Some(node);
        seed.deserialize(name.into_deserializer()).map(Some)
    }

    fn next_value_seed<V: de::DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        let node =
            self.value.take().ok_or_else(|| Error::custom("a value was read before its key"))?;
        node.placing(|node| seed.deserialize(node))
    }
}

impl<'de> de::Deserializer<'de> for Node<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let Some(text) = self.text() else { return self.deserialize_map(visitor) };
        match serde_json::from_str(&text.to_lowercase()) {
            Ok(Value::Bool(value)) => visitor.visit_bool(value),
            Ok(Value::Array(_)) => self.deserialize_seq(visitor),
            Ok(Value::Number(number)) => match (number.as_u64(), number.as_i64()) {
                (Some(number), _) => visitor.visit_u64(number),
                (_, Some(number)) => visitor.visit_i64(number),
                _ => visitor.visit_f64(number.as_f64().unwrap_or_default()),
            },
            _ => visitor.visit_str(text),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.text() {
            Some(text) => visitor.visit_str(text),
            None => self.deserialize_map(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        if name == Secret::NAME {
            self.reading.secrets.borrow_mut().insert(self.setting_key());
            if self.reading.unset.contains(&self.key) {
                return visitor.visit_newtype_struct("".into_deserializer());
            }
        }
        visitor.visit_newtype_struct(self)
    }

    /// Text that is not a JSON list is a list of one.
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let Some(text) = self.text() else { return self.deserialize_map(visitor) };
        let items: Vec<Value> = serde_json::from_str(text).unwrap_or_else(|_| vec![text.into()]);
        let nodes = items.into_iter().enumerate().map(|(index, item)| self.item(index, item));
        SeqDeserializer::new(nodes).deserialize_any(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.text().is_some() {
            return Err(Error::custom("expected a table of keys"));
        }
        visitor.visit_map(Entries::of(&self))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if let ("Duration", ["secs", "nanos"], Some(text)) = (name, fields, self.text()) {
            return visit_duration(text, visitor);
        }

        for (name, child) in self.children() {
            if !fields.contains(&name.as_str()) {
                let choices = choices(&name, fields.iter().copied());
                let error = Error::Invalid(format!("there is no such key; {choices}"));
                return Err(error.placed(&child.key, child.source()));
            }
        }
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let Some(text) = self.text() else {
            let entries = Entries::of(&self);
            return visitor.visit_enum(de::value::MapAccessDeserializer::new(entries));
        };
        let exact = variants.iter().find(|variant| **variant == text);
        let variant = exact.or(variants.iter().find(|variant| variant.eq_ignore_ascii_case(text)));
        visitor.visit_enum(variant.copied().unwrap_or(text).into_deserializer())
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 bytes byte_buf unit unit_struct tuple
        tuple_struct identifier ignored_any
    }
}
