//! The columns that would hold all of a file.

use flow_core::Result;
use flow_core::schema::{Column, Schema, Type};
use parquet::basic::{ConvertedType, Type as Physical};
use parquet::schema::types::ColumnDescriptor;

use super::shape::{self, Kind, Member, Shape};
use crate::parquet::durations;
use crate::parquet::file::ParquetFile;
use crate::typed::Meaning;

pub fn columns_of(file: &ParquetFile) -> Result<Schema> {
    let layout = file.footer.file_metadata().schema_descr();
    let leaves = layout.columns().iter().zip(durations::units(file));
    let mut leaves = leaves.map(|(leaf, unit)| leaf_type(leaf, Meaning::of(leaf, unit)));
    Ok(Schema { columns: members(&shape::columns(layout.root_schema())?, 0, &mut leaves) })
}

fn members(all: &[Member], defined: i16, leaves: &mut impl Iterator<Item = Type>) -> Vec<Column> {
    all.iter()
        .map(|member| Column::new(&member.name, type_of(&member.shape, defined, leaves)))
        .collect()
}

/// `defined` is the level at which what holds it is there.
fn type_of(shape: &Shape, defined: i16, leaves: &mut impl Iterator<Item = Type>) -> Type {
    let ty = match &shape.kind {
        Kind::Leaf => leaves.next().unwrap_or(Type::Any),
        Kind::Struct(all) => Type::Struct(members(all, shape.defined, leaves)),
        Kind::List { item, is_map, .. } => match type_of(item, shape.defined + 1, leaves) {
            Type::Struct(ref pair) if *is_map && let [key, value] = &pair[..] => {
                Type::Dict(Box::new(key.ty.clone()), Box::new(value.ty.clone()))
            }
            item => Type::List(Box::new(item)),
        },
    };
    if shape.defined > defined { ty.nullable() } else { ty }
}

fn leaf_type(leaf: &ColumnDescriptor, meaning: Meaning) -> Type {
    meaning.column_type(leaf.type_precision()).unwrap_or(match leaf.physical_type() {
        Physical::BOOLEAN => Type::Boolean,
        Physical::INT32 => Type::Int32,
        Physical::INT64 => Type::Int64,
        Physical::INT96 => Type::Timestamp64,
        Physical::FLOAT => Type::Float,
        Physical::DOUBLE => Type::Double,
        _ if matches!(leaf.converted_type(), ConvertedType::UTF8 | ConvertedType::ENUM) => {
            Type::Utf8
        }
        _ => Type::String,
    })
}
