//! A place in a config that knows its path, so that every complaint can say where.

use std::cell::RefCell;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::Problems;
use crate::wording::nearest;
use crate::yson::{Map, Yson};

/// What reading a config finds besides its meaning.
#[derive(Default)]
pub(super) struct Findings {
    pub problems: Problems,
    pub tuning: Vec<String>,
    pub cluster_only: Vec<String>,
}

pub(super) struct Node<'a> {
    value: Option<&'a Yson>,
    pub path: String,
    /// The keys that were asked for; the others are unknown.
    asked: RefCell<Vec<&'static str>>,
    findings: &'a RefCell<Findings>,
}

impl<'a> Node<'a> {
    pub fn new(value: &'a Yson, path: &str, findings: &'a RefCell<Findings>) -> Self {
        Self { value: Some(value), path: path.to_owned(), asked: RefCell::default(), findings }
    }

    pub fn exists(&self) -> bool {
        self.value.is_some()
    }

    pub fn error(&self, message: impl std::fmt::Display) {
        self.findings.borrow_mut().problems.error(&self.path, message);
    }

    pub fn warning(&self, message: impl std::fmt::Display) {
        self.findings.borrow_mut().problems.warning(&self.path, message);
    }

    fn as_map(&self) -> Option<&'a Map> {
        let map = self.value?.as_map();
        if map.is_none() {
            self.error("expected a map, such as {key = value}");
        }
        map
    }

    /// The child under a name that the user chose.
    pub fn entry(&self, key: &str) -> Self {
        let value =
            self.as_map().and_then(|map| map.get(key)).filter(|value| **value != Yson::Entity);
        let key = if key.contains('/') { format!("\"{key}\"") } else { key.to_owned() };
        let path = if self.path.is_empty() { key } else { format!("{}/{key}", self.path) };
        Self { value, path, asked: RefCell::default(), findings: self.findings }
    }

    /// The child under a key of the format.
    pub fn key(&self, key: &'static str) -> Self {
        self.asked.borrow_mut().push(key);
        self.entry(key)
    }

    pub fn entries(&self) -> Vec<(String, Self)> {
        let keys = self
            .as_map()
            .into_iter()
            .flat_map(Map::iter)
            .map(|(key, _)| String::from_utf8_lossy(key));
        keys.map(|key| (key.to_string(), self.entry(&key))).collect()
    }

    /// The value, if there is one and it fits.
    pub fn get<T: DeserializeOwned>(&self) -> Option<T> {
        self.value?.parse().map_err(|error| self.error(error)).ok()
    }

    pub fn or_default<T: DeserializeOwned + Default>(&self) -> T {
        self.get().unwrap_or_default()
    }

    pub fn required<T: DeserializeOwned + Default>(&self) -> T {
        if !self.exists() {
            self.error("it is missing; add it");
        }
        self.or_default()
    }

    pub fn seconds(&self) -> Option<u64> {
        self.get::<Duration>().map(|duration| duration.as_secs())
    }

    /// A positive count, which may be written as `"10K"`.
    pub fn size(&self) -> Option<usize> {
        let size = match self.value?.as_str() {
            None => Some(self.get()?),
            Some(text) => {
                let (digits, suffix) =
                    text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
                let units = [
                    ("", 1),
                    ("K", 1000),
                    ("M", 1_000_000),
                    ("G", 1_000_000_000),
                    ("Ki", 1 << 10),
                    ("Mi", 1 << 20),
                    ("Gi", 1 << 30),
                ];
                let unit =
                    units.iter().find(|(name, _)| *name == suffix.trim().trim_end_matches('B'));
                unit.and_then(|(_, unit)| digits.parse::<usize>().ok()?.checked_mul(*unit))
            }
        };
        let size = size.filter(|&size| size > 0);
        if size.is_none() {
            self.error(r#"expected a positive size, such as 1000 or "10K""#);
        }
        size
    }

    /// Whether it is there and says more than "nothing".
    fn is_set(&self) -> bool {
        self.value.is_some_and(|value| match value.bare() {
            Yson::Map(map) => map.iter().len() > 0,
            Yson::List(items) => !items.is_empty(),
            other => other.parse().unwrap_or(true),
        })
    }

    /// Notes the keys that only tune a cluster.
    pub fn tuning(&self, keys: &[&'static str]) {
        let set = Vec::from_iter(
            keys.iter().map(|key| self.key(key)).filter(Node::is_set).map(|node| node.path),
        );
        self.findings.borrow_mut().tuning.extend(set);
    }

    /// Notes the keys whose effect only a cluster has.
    pub fn cluster_only(&self, keys: &[&'static str]) {
        let set = Vec::from_iter(
            keys.iter().map(|key| self.key(key)).filter(Node::is_set).map(|node| node.path),
        );
        self.findings.borrow_mut().cluster_only.extend(set);
    }

    /// Remarks on the keys that nobody asked for. A cluster ignores them in silence.
    pub fn finish(&self) {
        let asked = self.asked.borrow();
        for (key, node) in self.entries().iter().filter(|(key, _)| !asked.contains(&key.as_str())) {
            match nearest(key, asked.iter().copied()) {
                Some(near) => node.warning(format_args!("unknown key; did you mean `{near}`?")),
                None => node.warning("unknown key; it is kept, and has no effect on one machine"),
            }
        }
    }
}
