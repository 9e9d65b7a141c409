//! A table's log: its versions, and what they add up to.

use std::collections::BTreeMap;

use flow_connector_api::objects::{Listed, Objects};
use flow_core::error::Place;
use flow_core::{Result, bail};
use serde_json::{Map, Value as Json};

use crate::checkpoint;

pub const FOLDER: &str = "_delta_log";

/// A table as of one version. Actions stay JSON, as a checkpoint must keep what others have written.
#[derive(Default)]
pub struct Snapshot {
    /// The number that the next version will have.
    pub next: u64,
    pub protocol: Json,
    pub metadata: Json,
    /// By application.
    pub transactions: BTreeMap<String, Json>,
    /// Present if they are wanted: by path and deletion vector, each file's last `add` or `remove`.
    pub files: Option<BTreeMap<String, Json>>,
}

pub fn key_of(version: u64, ending: &str) -> String {
    format!("{FOLDER}/{version:020}{ending}")
}

/// Its version, and what follows that in its name.
fn parts(object: &Listed) -> Option<(u64, &str)> {
    let (version, ending) =
        object.key.strip_prefix(FOLDER)?.strip_prefix('/')?.split_at_checked(20)?;
    Some((version.parse().ok()?, ending))
}

/// The newest that has all its parts, with its version.
fn last_checkpoint(listing: &[Listed]) -> Option<(u64, Vec<&Listed>)> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for object in listing {
        let Some((version, ending)) = parts(object) else { continue };
        let count = match ending.split('.').collect::<Vec<_>>()[..] {
            ["", "checkpoint", "parquet"] => Some(1),
            ["", "checkpoint", _, count, "parquet"] => count.parse().ok(),
            _ => None,
        };
        count
            .into_iter()
            .for_each(|count: usize| found.entry((version, count)).or_default().push(object));
    }
    found
        .into_iter()
        .rfind(|((_, count), parts)| parts.len() == *count)
        .map(|((version, _), parts)| (version, parts))
}

impl Snapshot {
    pub fn exists(&self) -> bool {
        self.next > 0
    }

    pub fn setting(&self, name: &str) -> Option<&str> {
        self.metadata["configuration"][name].as_str()
    }

    /// Takes in the versions that have been added. The last known one is listed too, so that a table
    /// whose log was cleaned up or removed is read anew.
    pub fn refresh(&mut self, objects: &dyn Objects) -> Result {
        let known = self.next.checked_sub(1);
        let mut listing =
            objects.list(FOLDER, &known.map(|version| key_of(version, "")).unwrap_or_default())?;
        if !known.is_some_and(|known| {
            listing.iter().any(|object| parts(object) == Some((known, ".json")))
        }) {
            if known.is_some() {
                listing = objects.list(FOLDER, "")?;
            }
            *self = Self { files: self.files.as_ref().map(|_| BTreeMap::new()), ..Self::default() };
            if let Some((version, all)) = last_checkpoint(&listing) {
                for part in all {
                    checkpoint::read(objects, part, self.files.is_some(), |action| {
                        self.apply(action)
                    })
                    .at(|| &part.key)?;
                }
                self.next = version + 1;
            }
        }
        for (version, _) in
            listing.iter().filter_map(parts).filter(|&(_, ending)| ending == ".json")
        {
            if version >= self.next {
                self.read_version(objects, version)?;
            }
        }
        Ok(())
    }

    fn read_version(&mut self, objects: &dyn Objects, version: u64) -> Result {
        // A listing may skip one that is being written.
        while self.next <= version {
            let key = key_of(self.next, ".json");
            let Some(text) = objects.get(&key)? else {
                bail!(
                    "its log lacks {key}, and has no checkpoint of a kind that is read here to stand for it"
                );
            };
            self.apply_version(&text).at(|| key)?;
        }
        Ok(())
    }

    pub fn apply_version(&mut self, text: &[u8]) -> Result {
        for action in serde_json::Deserializer::from_slice(text).into_iter() {
            self.apply(
                action.map_err(|error| {
                    flow_core::Error::new(flow_core::ErrorKind::Permanent, error)
                })?,
            );
        }
        self.next += 1;
        Ok(())
    }

    pub fn apply(&mut self, action: Map<String, Json>) {
        for (kind, body) in action.into_iter().filter(|(_, body)| !body.is_null()) {
            match (kind.as_str(), &mut self.files) {
                ("protocol", _) => self.protocol = body,
                ("metaData", _) => self.metadata = body,
                ("txn", _) => {
                    _ = self
                        .transactions
                        .insert(body["appId"].as_str().unwrap_or_default().to_owned(), body)
                }
                ("add" | "remove", Some(files)) => {
                    let vector = &body["deletionVector"];
                    let id = format!(
                        "{} {} {}",
                        body["path"], vector["pathOrInlineDv"], vector["offset"]
                    );
                    files.insert(id, Json::from_iter([(kind, body)]));
                }
                _ => {}
            }
        }
    }
}
