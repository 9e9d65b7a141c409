//! Schemas as YSON, in the short (`type`, `required`) and the full (`type_v3`) spelling.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::types::SIMPLE;
use super::{Column, Hints, Opaque, Schema, Type, Wire};
use crate::error::Place;
use crate::row::MAX_COLUMNS;
use crate::wording::choices;
use crate::yson::{Map, Yson};
use crate::{Result, bail};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Spelling {
    Short,
    /// Short, with hints.
    Hinted,
    Full,
}

impl Schema {
    /// Reads a list of columns in either spelling.
    pub fn from_yson(yson: &Yson) -> Result<Self> {
        let items = yson
            .as_list()
            .ok_or("a schema is a list of columns, such as [{name=word; type=string}]")?;
        if items.len() > MAX_COLUMNS {
            bail!("a schema has {MAX_COLUMNS} columns at most");
        }

        let mut names = std::collections::HashSet::new();
        let columns = items.iter().map(|item| {
            let name = item.get("name").and_then(Yson::as_str).ok_or("a column needs a `name`")?;
            if !names.insert(name) {
                bail!("two columns are named `{name}`");
            }
            let ty = column_type(item).at(|| format!("column `{name}`"))?;
            let expression = item.get("expression").and_then(Yson::as_str).map(str::to_owned);
            Ok(Column { name: name.to_owned(), ty, expression, hints: Hints::from_yson(item)? })
        });
        columns.collect()
    }

    /// The shortest spelling, with the columns' [`Hints`], for connectors.
    pub fn to_yson(&self) -> Yson {
        self.spell(Spelling::Hinted)
    }

    /// The shortest spelling, as a person writes it in a spec.
    pub fn to_spec_yson(&self) -> Yson {
        self.spell(Spelling::Short)
    }

    /// The spelling in which a worker sends a schema: every key, and the table's attributes.
    pub fn to_worker_yson(&self) -> Yson {
        let attributes = Map::from_iter([("strict", true), ("unique_keys", false)]);
        Yson::Attributed(attributes, Box::new(self.spell(Spelling::Full)))
    }

    fn spell(&self, spelling: Spelling) -> Yson {
        self.columns.iter().map(|column| spell(column, spelling)).collect()
    }
}

/// With its hints, so that output which waits through a restart is written as it would have been.
impl Serialize for Schema {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_yson().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Schema {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_yson(&Yson::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

fn column_type(column: &Yson) -> Result<Type> {
    if let Some(full) = column.get("type_v3") {
        return parse(full);
    }
    let ty = parse(column.get("type").ok_or("it needs a `type`")?)?;
    let required = column.get("required").map_or(Ok(false), Yson::parse)?;
    Ok(if required { ty } else { ty.nullable() })
}

fn parse(yson: &Yson) -> Result<Type> {
    let name = yson
        .get("type_name")
        .unwrap_or(yson)
        .as_str()
        .ok_or("a type is a name, or a map with `type_name`")?;
    let part = |key: &str| yson.get(key).ok_or_else(|| format!("type `{name}` needs `{key}`"));
    let inner = |key: &str| -> Result<_> { Ok(Box::new(parse(part(key)?)?)) };
    let members = |key: &str| -> Result<Vec<Column>> {
        let members = part(key)?.as_list().ok_or_else(|| format!("`{key}` must be a list"))?.iter();
        members
            .map(|member| {
                let name = member.get("name").and_then(Yson::as_str).unwrap_or_default();
                let ty = parse(member.get("type").ok_or("a member needs a `type`")?)?;
                Ok(Column { hints: Hints::from_yson(member)?, ..Column::new(name, ty) })
            })
            .collect()
    };
    Ok(match name {
        "bool" => Type::Boolean,
        "yson" => Type::Any,
        "optional" => Type::Optional(inner("item")?),
        "list" => Type::List(inner("item")?),
        "tagged" => *inner("item")?,
        "dict" => Type::Dict(inner("key")?, inner("value")?),
        "struct" => Type::Struct(members("members")?),
        "tuple" => {
            Type::Tuple(members("elements")?.into_iter().map(|element| element.ty).collect())
        }
        "decimal" => {
            Type::Decimal { precision: part("precision")?.parse()?, scale: part("scale")?.parse()? }
        }
        _ if let Some(opaque) = Opaque::named(name, yson) => Type::Opaque(Box::new(opaque)),
        _ => match SIMPLE.iter().find(|(simple, _)| *simple == name) {
            Some((_, ty)) => ty.clone(),
            None => bail!(
                "type `{name}` is not supported; {}",
                choices(name, SIMPLE.map(|(name, _)| name))
            ),
        },
    })
}

fn spell(column: &Column, spelling: Spelling) -> Map {
    let in_full = spelling == Spelling::Full;
    let mut map = Map::from_iter([("name", column.name.as_str())]);
    let short = column.ty.required().simple_name();
    if in_full || short.is_some() {
        let fallback = if column.ty.wire() == Wire::String { "string" } else { "any" };
        map.insert("type", short.unwrap_or(fallback));
        if in_full || !column.ty.is_optional() {
            map.insert("required", !column.ty.is_optional());
        }
    }
    if in_full || short.is_none() {
        map.insert("type_v3", spell_type(&column.ty, spelling));
    }
    if let Some(expression) = &column.expression {
        map.insert("expression", expression.as_str());
    }
    if spelling == Spelling::Hinted {
        column.hints.spell(&mut map);
    }
    map
}

fn spell_type(ty: &Type, spelling: Spelling) -> Yson {
    let spell_type = |inner: &Type| spell_type(inner, spelling);
    let named = |name: &str, parts: Vec<(&str, Yson)>| {
        Yson::Map([("type_name", name.into())].into_iter().chain(parts).collect())
    };
    match ty {
        Type::Boolean => "bool".into(),
        Type::Any => "yson".into(),
        Type::Optional(item) => named("optional", vec![("item", spell_type(item))]),
        Type::List(item) => named("list", vec![("item", spell_type(item))]),
        Type::Dict(key, value) => {
            named("dict", vec![("key", spell_type(key)), ("value", spell_type(value))])
        }
        Type::Tuple(items) => {
            let elements = items.iter().map(|item| Map::from_iter([("type", spell_type(item))]));
            named("tuple", vec![("elements", elements.collect())])
        }
        Type::Struct(members) => {
            let member = |member: &Column| {
                let mut map = Map::from_iter([("name", member.name.as_str())]);
                map.insert("type", spell_type(&member.ty));
                if spelling == Spelling::Hinted {
                    member.hints.spell(&mut map);
                }
                map
            };
            named("struct", vec![("members", members.iter().map(member).collect())])
        }
        Type::Decimal { precision, scale } => named(
            "decimal",
            vec![("precision", i64::from(*precision).into()), ("scale", i64::from(*scale).into())],
        ),
        Type::Opaque(opaque) => opaque.spelling.clone(),
        simple => simple.simple_name().unwrap_or_default().into(),
    }
}
