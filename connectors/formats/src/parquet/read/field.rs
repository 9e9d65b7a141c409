//! Where a file has each of the stream's columns.

use std::ops::Range;

use flow_core::schema::{Column, Schema};
use flow_core::wording::choices;
use flow_core::{Result, bail};

use super::shape::{Kind, Member, Shape, position};
use crate::names::needs_a_column;
use crate::typed::{first_name, is_as_written};

pub(super) struct Field {
    /// The names that lead to it in the file.
    pub path: Vec<String>,
    pub shape: Shape,
    /// Among the file's.
    pub leaves: Range<usize>,
    /// The rest of the column's path, which begins with a key of this map.
    pub keys: Option<String>,
}

/// One for each column; `None` for an optional one that the file lacks.
pub(super) fn find_fields(schema: &Schema, columns: &[Member]) -> Result<Vec<Option<Field>>> {
    let mut fields = Vec::new();
    for column in &schema.columns {
        match find(column, schema, columns)? {
            Some(field) => fields.push(Some(field)),
            None if column.ty.is_optional() => fields.push(None),
            None => {
                let name = column.hints.from.as_ref().unwrap_or(&column.name);
                let names = columns.iter().map(|member| member.name.as_str());
                bail!("it has no column `{name}`; {}", choices(name, names));
            }
        }
    }
    if fields.iter().all(Option::is_none) && needs_a_column(&schema.columns) {
        let names = Vec::from_iter(columns.iter().map(|member| member.name.as_str())).join(", ");
        bail!("it has none of the columns {schema}, only {names}; check that it is the right file");
    }
    Ok(fields)
}

fn find(column: &Column, schema: &Schema, members: &[Member]) -> Result<Option<Field>> {
    let Some(path) = &column.hints.from else { return Ok(named(members, &column.name)) };
    if let Some(field) = descend(members, path) {
        return Ok(Some(field));
    }
    let first = first_name(path);
    let is_nested =
        position(members, first).map(|at| matches!(members[at].shape.kind, Kind::Struct(_)));
    if is_as_written(path, is_nested, &schema.columns) {
        return Ok(named(members, &column.name));
    }
    if is_nested == Some(false) {
        bail!(
            "its `{first}` is no struct or map, so `{path}` cannot be read from it; fix the field's `from`"
        );
    }
    Ok(None)
}

fn named(members: &[Member], name: &str) -> Option<Field> {
    let Member { name, leaves, shape } = members[position(members, name)?].clone();
    Some(Field { path: vec![name], shape, leaves, keys: None })
}

/// The field at a path such as `a.b`. A name may itself have dots, as in input that has been flattened.
fn descend(members: &[Member], path: &str) -> Option<Field> {
    let inside = |(dot, _): (usize, &str)| {
        let outer = named(members, &path[..dot])?;
        let rest = &path[dot + 1..];
        match &outer.shape.kind {
            Kind::Struct(members) => {
                let inner = descend(members, rest)?;
                let start = outer.leaves.start + inner.leaves.start;
                let leaves = start..start + inner.leaves.len();
                Some(Field { path: [outer.path, inner.path].concat(), leaves, ..inner })
            }
            Kind::List { is_map: true, .. } => Some(Field { keys: Some(rest.to_owned()), ..outer }),
            _ => None,
        }
    };
    named(members, path).or_else(|| path.match_indices('.').find_map(inside))
}
