//! Giving a schema's columns the hints of a type's fields.

use super::{Column, Notation, Schema, Type};
use crate::error::Place;
use crate::zone::Zone;
use crate::{Result, bail};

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
