//! Settings to serde. The wanted type decides how a text is read, and no error repeats a value.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Expected, IntoDeserializer, Unexpected, Visitor};
use serde_json::Value;

use super::secret::Secret;
use super::setting::{Setting, variable_of};
use crate::time::parse_duration;
use crate::wording::choices;

type Values = BTreeMap<String, Setting>;

#[derive(Debug)]
struct Error {
    message: String,
    missing: Option<&'static str>,
    is_placed: bool,
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl de::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self { message: message.to_string(), missing: None, is_placed: false }
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::custom(format_args!("expected {expected}"))
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(_: &str, expected: &'static [&'static str]) -> Self {
        Self::custom(format_args!("expected one of `{}`", expected.join("`, `")))
    }

    fn missing_field(field: &'static str) -> Self {
        Self { missing: Some(field), ..Self::custom("") }
    }
}

pub(super) fn read<T: DeserializeOwned>(
    values: &Values,
    prefix: &str,
) -> crate::Result<(T, BTreeSet<String>)> {
    let secrets = RefCell::default();
    let root =
        Node { key: prefix.to_owned(), values: values.clone(), origin: None, secrets: &secrets };
    let value = root.clone().placing(T::deserialize)?;
    Ok((value, secrets.take()))
}

/// A key, with the settings at and under it.
#[derive(Clone)]
struct Node<'s> {
    key: String,
    values: Values,
    /// Inside a list, the setting that holds the list.
    origin: Option<String>,
    secrets: &'s RefCell<BTreeSet<String>>,
}

impl Node<'_> {
    fn text(&self) -> Option<&str> {
        self.values.get(&self.key).map(|setting| setting.text.as_str())
    }

    fn children(&self) -> BTreeMap<String, Self> {
        let (prefix, mut children) = (format!("{}.", self.key), BTreeMap::new());
        for (key, setting) in &self.values {
            if let Some(name) = key.strip_prefix(&prefix).and_then(|rest| rest.split('.').next()) {
                let child = || Self {
                    key: format!("{prefix}{name}"),
                    values: Values::new(),
                    origin: self.origin.clone(),
                    secrets: self.secrets,
                };
                children
                    .entry(name.to_owned())
                    .or_insert_with(child)
                    .values
                    .insert(key.clone(), setting.clone());
            }
        }
        children
    }

    fn item(&self, index: usize, value: Value) -> Self {
        fn flatten(key: String, value: Value, source: &str, into: &mut Values) {
            let text = match value {
                Value::Object(map) => {
                    return map.into_iter().for_each(|(name, value)| {
                        flatten(format!("{key}.{name}"), value, source, into)
                    });
                }
                Value::String(text) => text,
                other => other.to_string(),
            };
            into.insert(key, Setting { text, source: source.to_owned() });
        }
        let (key, mut values) = (format!("{}[{index}]", self.key), Values::new());
        flatten(key.clone(), value, self.source().unwrap_or("the configuration"), &mut values);
        Self {
            key,
            values,
            origin: self.origin.clone().or(Some(self.key.clone())),
            secrets: self.secrets,
        }
    }

    fn source(&self) -> Option<&str> {
        self.values
            .iter()
            .find(|(key, _)| key.starts_with(&self.key))
            .map(|(_, setting)| setting.source.as_str())
    }

    /// Gives an error this key and its source, unless a deeper key has.
    fn placing<T>(self, read: impl FnOnce(Self) -> Result<T, Error>) -> Result<T, Error> {
        let (key, source) =
            (self.key.clone(), self.source().unwrap_or("the configuration").to_owned());
        read(self).map_err(|error| {
            let message = match error {
                Error { is_placed: true, message, .. } => message,
                Error { missing: Some(field), .. } => {
                    let variable = variable_of(&format!("{key}.{field}"));
                    format!("`{key}.{field}` is not set; export {variable}, or unless it is a secret, put it in flow.toml")
                }
                Error { message, .. } => format!("{source}: `{key}`: {message}"),
            };
            Error { message, missing: None, is_placed: true }
        })
    }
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
        self.value
            .take()
            .ok_or_else(|| <Error as de::Error>::custom("a value was read before its key"))?
            .placing(|node| seed.deserialize(node))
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
            self.secrets
                .borrow_mut()
                .insert(self.origin.clone().unwrap_or_else(|| self.key.clone()));
        }
        visitor.visit_newtype_struct(self)
    }

    /// Text that is not a JSON list is a list of one.
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let Some(text) = self.text() else { return self.deserialize_map(visitor) };
        let items: Vec<Value> = serde_json::from_str(text).unwrap_or_else(|_| vec![text.into()]);
        SeqDeserializer::new(
            items.into_iter().enumerate().map(|(index, item)| self.item(index, item)),
        )
        .deserialize_any(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.text().is_some() {
            return Err(de::Error::custom("expected a table of keys"));
        }
        visitor.visit_map(Entries { children: self.children().into_iter(), value: None })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if let ("Duration", ["secs", "nanos"], Some(text)) = (name, fields, self.text()) {
            let duration = parse_duration(text).ok_or_else(|| {
                <Error as de::Error>::custom(
                    "expected a duration such as \"500ms\", \"10s\" or \"1h\"",
                )
            })?;
            let parts = [("secs", duration.as_secs()), ("nanos", duration.subsec_nanos().into())];
            return visitor.visit_map(MapDeserializer::new(parts.into_iter()));
        }
        match self.children().into_iter().find(|(name, _)| !fields.contains(&name.as_str())) {
            Some((name, stranger)) => stranger.placing(|_| {
                Err(de::Error::custom(format_args!(
                    "there is no such key; {}",
                    choices(&name, fields.iter().copied())
                )))
            }),
            None => self.deserialize_map(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let Some(text) = self.text() else {
            let entries = Entries { children: self.children().into_iter(), value: None };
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
