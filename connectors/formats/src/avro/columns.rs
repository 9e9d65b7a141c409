//! The columns that would hold all of a schema's records.

use flow_core::schema::{Column, Schema, Type};

use super::schema::{AvroSchema, Field, Node};

impl AvroSchema {
    pub fn columns(&self) -> Schema {
        Schema::of_records(self.type_of(self.root, &mut Vec::new()))
    }

    /// `holders` are the types that it is in. One that holds itself has no column type but `any`.
    fn type_of(&self, node: usize, holders: &mut Vec<usize>) -> Type {
        if holders.contains(&node) || holders.len() > Schema::MOST_DERIVED_DEPTH {
            return Type::Any;
        }
        holders.push(node);
        let mut inner = |node: &usize| self.type_of(*node, holders);
        let ty = match &self.nodes[node] {
            Node::Null => Type::Any.nullable(),
            Node::Boolean => Type::Boolean,
            Node::Int(meaning) => meaning.column_type(0).unwrap_or(Type::Int32),
            Node::Long(meaning) => meaning.column_type(0).unwrap_or(Type::Int64),
            Node::Float => Type::Float,
            Node::Double => Type::Double,
            Node::Text(meaning) => meaning.column_type(0).unwrap_or(Type::Utf8),
            Node::Bytes { meaning, precision, .. } => {
                meaning.column_type(*precision).unwrap_or(Type::String)
            }
            Node::BigDecimal | Node::ScaledDecimal => Schema::ANY_DECIMAL,
            Node::Enum(_) => Type::Utf8,
            Node::Array(item) => Type::List(Box::new(inner(item))),
            Node::Map(item) => Type::Dict(Box::new(Type::Utf8), Box::new(inner(item))),
            Node::Union(branches) => {
                let others = Vec::from_iter(
                    branches.iter().filter(|&&own| !matches!(self.nodes[own], Node::Null)),
                );
                let ty = if let [only] = others[..] { inner(only) } else { Type::Any };
                if others.len() < branches.len() { ty.nullable() } else { ty }
            }
            Node::Record(record) => {
                let column = |field: &Field| {
                    let ty = match &field.absent {
                        Some((later, _)) => later.type_of(field.node, &mut Vec::new()),
                        None => inner(&field.node),
                    };
                    Column::new(&field.names[0], ty)
                };
                Type::Struct(record.fields.iter().map(column).collect())
            }
        };
        holders.pop();
        ty
    }
}
