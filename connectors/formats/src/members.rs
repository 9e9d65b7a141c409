//! A map in JSON or YSON to a struct, whose cell is a list of its members.

use flow_core::error::Place;
use flow_core::record::Encoder;
use flow_core::row::Cell;
use flow_core::schema::{Column, Type};
use flow_core::yson::{self, Yson};
use flow_core::{Result, bail};
use serde::de::{self, Error as _, IgnoredAny};
use serde_json::value::RawValue;

use super::names::{Name, Named};
use super::paths::Entries;
use super::syntax::Syntax;
use super::values::Value;

/// A null in YSON.
const ENTITY: &[u8] = b"#";

fn given_twice(member: &Column) -> String {
    format!("its member `{}` is given twice; keep one", member.name)
}

impl Value<'_, '_> {
    pub(super) fn members<'de, A: de::MapAccess<'de>>(
        self,
        mut entries: A,
        members: &[Column],
    ) -> Result<(), A::Error> {
        let mut values = vec![ENTITY.to_vec(); members.len()];
        let mut is_filled = vec![false; members.len()];
        // Each counts only if no key has its member's very name.
        let mut in_other_case = Vec::new();
        while let Some(found) = entries.next_key_seed(Name { columns: members, likely: 0 })? {
            match found {
                Some(Named { index, is_exact: true }) => {
                    if std::mem::replace(&mut is_filled[index], true) {
                        return Err(A::Error::custom(given_twice(&members[index])));
                    }
                    values[index].clear();
                    let out = &mut Encoder::nested(&mut values[index]);
                    entries.next_value_seed(Value::of(&members[index], out, self.syntax))?;
                }
                Some(Named { index, .. }) => {
                    let raw = match self.syntax {
                        Syntax::Json => {
                            entries.next_value::<&RawValue>()?.get().as_bytes().to_vec()
                        }
                        Syntax::Yson => yson::to_binary(&entries.next_value::<Yson>()?)
                            .map_err(A::Error::custom)?,
                    };
                    in_other_case.push((index, raw));
                }
                None => _ = entries.next_value::<IgnoredAny>()?,
            }
        }
        in_other_case.retain(|(index, _)| !is_filled[*index]);
        for (index, raw) in in_other_case {
            if std::mem::replace(&mut is_filled[index], true) {
                return Err(A::Error::custom(given_twice(&members[index])));
            }
            values[index].clear();
            let out = &mut Encoder::nested(&mut values[index]);
            Value::of(&members[index], out, self.syntax).read(&raw).map_err(A::Error::custom)?;
        }
        self.write_members(members, &values).map_err(A::Error::custom)
    }

    pub(super) fn members_by_path(self, raw: &[u8], members: &[Column]) -> Result {
        let Some(entries) = Entries::of_value(raw, self.syntax)? else {
            // A list has the members by position.
            let mut members = members.to_vec();
            for member in &mut members {
                member.hints.from = None;
            }
            return Value { ty: &Type::Struct(members), ..self }.read(raw);
        };

        let mut values = Vec::new();
        for member in members {
            let place = || format!("member `{}`", member.name);
            let value = values.push_mut(Vec::new());
            match entries.value_of(member, members).at(place)? {
                Some(raw) => {
                    Value::of(member, &mut Encoder::nested(value), self.syntax)
                        .read(raw)
                        .at(place)?;
                }
                None => value.extend_from_slice(ENTITY),
            }
        }
        self.write_members(members, &values)
    }

    fn write_members(self, members: &[Column], values: &[Vec<u8>]) -> Result {
        for (member, value) in members.iter().zip(values) {
            if value == ENTITY && !member.ty.is_optional() {
                bail!("its member `{}` needs a value", member.name);
            }
        }

        self.out.list(self.ty, |list| {
            for value in values {
                list.item(|out| out.scalar(Cell::Any(value), &Type::Any))?;
            }
            Ok(())
        })
    }
}
