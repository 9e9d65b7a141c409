//! A caller's typed values to and from their encodings.

use flow_core::decimal::Number;
use flow_core::definition::StateDefinition;
use flow_core::error::Place;
use flow_core::record::{Binding, Record, Row};
use flow_core::schema::{Schema, Type};
use flow_core::seam::Role;
use flow_core::table::{Edit, Table};
use flow_core::wording::choices;
use flow_core::yson::{self, Yson};
use flow_core::{Result, bail};
use flow_engine::{Node, TablePlan};
use serde::Serialize;

pub fn encode<M: Record>(schema: &Schema, message: &M) -> Result<Vec<u8>> {
    let mut row = Vec::new();
    Binding::writer(M::TYPE, schema)?.encode(message, None, &mut row)?;
    schema.check_row(&row)?;
    Ok(row)
}

/// The delete of a table's row, as its source gives it.
pub fn encode_delete<M: Record>(schema: &Schema, row: &M) -> Result<Vec<u8>> {
    let table = Table::of_rows(schema)
        .ok_or("only a table has deletes; give the message a `primary_key`")?;
    let mut edit = Vec::new();
    table.write_edit(&encode(schema, row)?, &Edit::delete(), &mut edit)?;
    Ok(edit)
}

pub fn encode_key(schema: &Schema, key: impl Serialize) -> Result<Vec<u8>> {
    let values = match yson::from_slice(&yson::to_binary(&key)?)? {
        Yson::List(values) if values.len() == schema.columns.len() => values,
        Yson::Entity if schema.columns.is_empty() => Vec::new(),
        _ if schema.columns.is_empty() => bail!("there is one global key; give `()`"),
        value if schema.columns.len() == 1 => vec![value],
        _ => bail!("the key is {schema}; give a tuple of those"),
    };
    let mut row = Row::default();
    for (column, value) in schema.columns.iter().zip(values) {
        let value =
            key_part(value, &column.ty).at(|| format!("the key: column `{}`", column.name))?;
        row.set(&column.name, value);
    }
    encode(schema, &row).at(|| "the key")
}

/// Serde gives a decimal as its digits, and a [`Row`] takes it as its bytes.
fn key_part(value: Yson, ty: &Type) -> Result<Yson> {
    let Type::Decimal { precision, scale } = *ty.required() else { return Ok(value) };
    let number = match &value {
        Yson::Int(whole) => Some(Number::new((*whole).into(), 0)),
        Yson::Uint(whole) => Some(Number::new((*whole).into(), 0)),
        other => other.as_str().and_then(Number::parse),
    };
    match number {
        Some(number) => Ok(Yson::String(number.to_wire(precision, scale)?.to_vec())),
        None => Ok(value),
    }
}

/// The one stream of `M`.
pub fn stream_of<M: Record>(method: &str) -> Result<&'static str> {
    match M::TYPE.streams {
        [only] => Ok(only),
        [] => bail!("`{}` names no stream of its own; name one with `{method}`", M::TYPE.name),
        _ => bail!("`{}` has several streams; name one with `{method}`", M::TYPE.name),
    }
}

/// The columns of a source's rows.
pub fn source_schema(node: &Node) -> Result<&Schema> {
    let mut sources = node.contract.streams_in(Role::Source);
    Ok(sources.find_map(|(_, source)| source.schema.as_ref()).ok_or("the source has no columns")?)
}

/// A state that the node's code declares, and its index in the contract.
pub fn find_state<'n>(
    node: &'n Node,
    name: &str,
) -> Result<(usize, &'static StateDefinition, &'n TablePlan)> {
    let declared = node.definition.map_or(&[][..], |code| code.states);
    let found = declared
        .iter()
        .find(|state| state.name == name)
        .and_then(|state| Some((node.contract.state(name, state.kind)?, state)));
    let (index, state) = found.ok_or_else(|| {
        format!(
            "`{}` has no state `{name}`; {}",
            node.spec.id,
            choices(name, declared.iter().map(|state| state.name))
        )
    })?;
    Ok((index, state, &node.tables[index]))
}
