//! What a field declares of how files hold it.

use super::{Column, Notation, Schema, TimeUnit, Type};
use crate::error::Place;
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

impl Schema {
    /// Takes the hints of the fields that have its columns' names, at any depth.
    ///
    /// One that cannot be followed is an error.
    pub fn adopt_hints(&mut self, fields: &Schema) -> Result {
        adopt(&mut self.columns, &fields.columns)
    }

    /// Gives `zone` to the columns that declare none, at any depth.
    pub fn assume_zone(&mut self, zone: &Zone) {
        assume_zone(&mut self.columns, zone);
    }
}

fn assume_zone(columns: &mut [Column], zone: &Zone) {
    for column in columns {
        column.hints.zone.get_or_insert_with(|| zone.clone());
        let mut ty = &mut column.ty;
        while let Type::Optional(inner) | Type::List(inner) | Type::Dict(_, inner) = ty {
            ty = inner;
        }
        if let Type::Struct(members) = ty {
            assume_zone(members, zone);
        }
    }
}

fn adopt(columns: &mut [Column], fields: &[Column]) -> Result {
    for column in columns {
        if let Some(field) = fields.iter().find(|field| field.name == column.name) {
            column.hints = field.hints.clone();
            adopt_inside(&mut column.ty, &field.ty, field.hints.notation.as_ref())
                .at(|| format!("column `{}`", column.name))?;
        }
    }
    Ok(())
}

fn adopt_inside(column: &mut Type, field: &Type, notation: Option<&Notation>) -> Result {
    match (column, field) {
        (Type::Optional(column), field) => adopt_inside(column, field, notation),
        (column, Type::Optional(field)) => adopt_inside(column, field, notation),
        (Type::List(column), Type::List(field)) | (Type::Dict(_, column), Type::Dict(_, field)) => {
            adopt_inside(column, field, notation)
        }
        (Type::Struct(members), Type::Struct(fields)) => adopt(members, fields),
        (column, field) => match notation {
            Some(notation @ (Notation::Unit(_) | Notation::Format(_))) => {
                if !column.can_hold_time() {
                    bail!(
                        "its field has a `unit` or a `format`, but the schema has it as {column}; make that {field}"
                    );
                }
                notation.check()
            }
            _ => Ok(()),
        },
    }
}
