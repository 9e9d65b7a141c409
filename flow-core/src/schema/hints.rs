//! What a field declares of how files hold it.

use super::{Notation, TimeUnit};
use crate::yson::{Map, Yson};
use crate::zone::Zone;
use crate::{Result, bail};

/// How files and other raw rows hold a column.
///
/// Hints say nothing of the rows themselves, so no spec has them, and two columns that differ only
/// in them are equal.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Hints {
    /// The nested field that it is read from, with a dot between names.
    pub from: Option<String>,
    /// How its value is written; in a list or a dict, each value.
    pub notation: Option<Notation>,
    /// Of its times that have no offset, if not UTC.
    pub zone: Option<Zone>,
    /// Whether the path of its file fills it.
    pub is_file: bool,
    /// Its place in the primary key, if the rows are those of a table.
    pub key_place: Option<u8>,
}

/// The notations that a single word names.
const NAMED: [(&str, Notation); 6] = [
    ("s", Notation::Unit(TimeUnit::Seconds)),
    ("ms", Notation::Unit(TimeUnit::Millis)),
    ("us", Notation::Unit(TimeUnit::Micros)),
    ("ns", Notation::Unit(TimeUnit::Nanos)),
    ("time", Notation::Time),
    ("digits", Notation::Digits),
];

/// Where a column's map has them.
const KEY: &str = "hints";

impl Hints {
    /// Those of a value whose field declares nothing.
    pub fn none() -> &'static Self {
        static NONE: Hints =
            Hints { from: None, notation: None, zone: None, is_file: false, key_place: None };
        &NONE
    }

    /// Reads those of a column or a member.
    pub(super) fn from_yson(column: &Yson) -> Result<Self> {
        let text = |key| column.get(KEY)?.get(key)?.as_str();
        let notation = match (text("format"), text("notation")) {
            (Some(format), _) => Some(Notation::Format(format.to_owned())),
            (None, Some(name)) => match NAMED.iter().find(|(known, _)| *known == name) {
                Some((_, notation)) => Some(notation.clone()),
                None => bail!("there is no notation `{name}`; take `{KEY}` out"),
            },
            (None, None) => None,
        };
        let zone = text("zone").map(str::parse).transpose()?;
        let is_file = column.get(KEY).is_some_and(|hints| hints.get("file").is_some());
        let key_place = column.get(KEY).and_then(|hints| hints.get("primary_key"));
        let key_place = key_place.map(Yson::parse).transpose()?;
        Ok(Self { from: text("from").map(str::to_owned), notation, zone, is_file, key_place })
    }

    /// Adds them to the map of a column or a member.
    pub(super) fn spell(&self, column: &mut Map) {
        let mut map = Map::default();
        if let Some(from) = &self.from {
            map.insert("from", from.as_str());
        }
        if let Some(Notation::Format(format)) = &self.notation {
            map.insert("format", format.as_str());
        }
        if let Some((name, _)) = NAMED.iter().find(|(_, it)| Some(it) == self.notation.as_ref()) {
            map.insert("notation", *name);
        }
        if let Some(zone) = &self.zone {
            map.insert("zone", zone.name());
        }
        if self.is_file {
            map.insert("file", true);
        }
        if let Some(place) = self.key_place {
            map.insert("primary_key", u64::from(place));
        }
        if map.iter().len() > 0 {
            column.insert(KEY, map);
        }
    }
}
