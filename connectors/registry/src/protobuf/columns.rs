//! The columns that would hold all of a schema's first message.

use flow_core::Result;
use flow_core::schema::{Column, Schema, Type};
use prost_types::field_descriptor_proto::Type as Declared;

use super::schema::{Field, Kind, ProtoSchema};

impl ProtoSchema {
    pub fn columns(&self) -> Result<Schema> {
        let first = *self.top.first().ok_or("it has no message")?;
        Ok(Schema::of_records(self.message_type(first, &mut Vec::new())))
    }

    /// `holders` are the messages that it is in. One that holds itself has no column type but `any`.
    fn message_type(&self, index: usize, holders: &mut Vec<usize>) -> Type {
        let message = &self.messages[index];
        if let Some(ty) = message.well_known.and_then(|known| known.column_type()) {
            return ty;
        }
        if holders.contains(&index) || holders.len() > Schema::MOST_DERIVED_DEPTH {
            return Type::Any;
        }
        holders.push(index);
        let members = Vec::from_iter(
            message
                .fields
                .iter()
                .map(|field| Column::new(&field.names[0], self.field_type(field, holders))),
        );
        holders.pop();
        match &members[..] {
            [] => Type::Any,
            [only] if message.well_known.is_some() => only.ty.clone(),
            [key, value] if message.is_map_entry => {
                Type::Dict(Box::new(key.ty.clone()), Box::new(value.ty.clone()))
            }
            _ => Type::Struct(members),
        }
    }

    fn field_type(&self, field: &Field, holders: &mut Vec<usize>) -> Type {
        use Declared::*;
        let ty = match field.kind {
            Kind::Message(index) => self.message_type(index, holders),
            Kind::Enum(_) | Kind::Scalar(String) => Type::Utf8,
            Kind::Scalar(Bytes) => Type::String,
            Kind::Scalar(Bool) => Type::Boolean,
            Kind::Scalar(Float) => Type::Float,
            Kind::Scalar(Double) => Type::Double,
            Kind::Scalar(Int32 | Sint32 | Sfixed32) => Type::Int32,
            Kind::Scalar(Uint32 | Fixed32) => Type::Uint32,
            Kind::Scalar(Uint64 | Fixed64) => Type::Uint64,
            Kind::Scalar(_) => Type::Int64,
        };
        match ty {
            Type::Dict(..) => ty,
            _ if field.is_repeated => Type::List(Box::new(ty)),
            _ if field.has_presence => ty.nullable(),
            _ => ty,
        }
    }
}
