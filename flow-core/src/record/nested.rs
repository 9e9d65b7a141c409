//! A record inside a column.

use smallvec::{SmallVec, smallvec};

use super::containers::yson_of;
use super::scalars::bytes_of;
use super::{Encoder, Field, Fields, Record};
use crate::row::Cell;
use crate::schema::{Column, Type};
use crate::{Result, yson};

/// The type of a record that is nested in a column.
pub fn struct_type<R: Record>() -> Type {
    Type::Struct(R::TYPE.field_schema().unwrap_or_default().columns)
}

/// Reads a nested record: positional under a struct type, a map by name under `any`.
pub fn decode_struct<'a, R: Record>(cell: Cell<'a>, ty: &Type) -> Result<R::At<'a>> {
    let raw = yson_of(cell, "a struct")?;
    let fields = R::TYPE.fields.unwrap_or_default();
    let mut cells: SmallVec<[Cell<'a>; 8]> = smallvec![Cell::Null; fields.len()];
    let mut store = |name: &[u8], raw| {
        if let Some(field) = fields.iter().position(|field| field.name.as_bytes() == name) {
            cells[field] = Cell::Any(raw);
        }
        Ok(())
    };
    let members = match ty.required() {
        Type::Struct(members) => {
            let mut names = members.iter().map(|member| member.name.as_bytes());
            yson::for_each_item(raw, |item| store(names.next().ok_or("too many members")?, item))?;
            members.as_slice()
        }
        _ => {
            yson::for_each_entry(raw, |key, item| store(&bytes_of(Cell::Any(key))?, item))?;
            &[]
        }
    };
    if members.iter().map(|member| member.name.as_str()).eq(fields.iter().map(|field| field.name)) {
        return R::from_fields(&Fields { cells: &cells, columns: members });
    }

    let column = |field: &Field| {
        members
            .iter()
            .find(|member| member.name == field.name)
            .cloned()
            .unwrap_or_else(|| Column::new(field.name, Type::Any))
    };
    R::from_fields(&Fields { cells: &cells, columns: &Vec::from_iter(fields.iter().map(column)) })
}

/// Writes a nested record.
pub fn encode_struct<R: Record>(record: &R, ty: &Type, out: &mut Encoder<'_>) -> Result {
    let fields = R::TYPE.fields.unwrap_or_default();
    let Type::Struct(members) = ty.required() else {
        let untyped = Column::new("", Type::Any);
        return out.map(ty, |map| {
            for (index, field) in fields.iter().enumerate() {
                map.entry(field.name.as_bytes(), |out| record.encode_field(index, &untyped, out))?;
            }
            Ok(())
        });
    };
    out.list(ty, |list| {
        for member in members {
            list.item(|out| match fields.iter().position(|field| field.name == member.name) {
                Some(index) => record.encode_field(index, member, out),
                None => out.scalar(Cell::Null, &member.ty),
            })?;
        }
        Ok(())
    })
}
