//! Where each state is stored, and with which columns.

use std::collections::BTreeMap;

use flow_core::definition::StateFormat;
use flow_core::error::Place;
use flow_core::operators::describe_inputs;
use flow_core::schema::{Column, Projection, Schema};
use flow_core::seam::StateKind;
use flow_core::spec::StateSpec;
use flow_core::{Result, bail};

use super::node::{MissingSchema, Node, Owner, TablePlan};
use crate::store::{Encoding, joined_table, state_table};

pub fn resolve(nodes: &mut [Node], schemas: &BTreeMap<String, Schema>) -> Result {
    for index in 0..nodes.len() {
        let node = &nodes[index];
        let tables = node.spec.states.iter().map(|state| {
            table(node, state, nodes, schemas)
                .at(|| format!("computation `{}`, state `{}`", node.spec.id, state.name))
        });
        nodes[index].tables = tables.collect::<Result<_>>()?;
    }
    Ok(())
}

/// The external state that a joiner reads, if the pipeline writes it.
fn writer_of(joined: &StateSpec, nodes: &[Node]) -> Result<Option<(usize, usize)>> {
    let mut writers = nodes.iter().enumerate().filter_map(|(index, node)| {
        Some((index, node.spec.states.iter().position(|state| state.is_joined_as(joined))?))
    });
    match (writers.next(), writers.next()) {
        (Some((a, _)), Some((b, _))) => bail!(
            "both `{}` and `{}` write a table of that name; rename one",
            nodes[a].spec.id,
            nodes[b].spec.id
        ),
        (writer, _) => Ok(writer),
    }
}

fn table(
    node: &Node,
    state: &StateSpec,
    nodes: &[Node],
    schemas: &BTreeMap<String, Schema>,
) -> Result<TablePlan> {
    let key = state.key_override.as_ref().map_or_else(|| node.stored_key(), Schema::plain);
    let provides_key =
        |id: &String| state.key_providers.as_ref().is_none_or(|providers| providers.contains(id));
    let lookups = state.key_override.as_ref().map(|_| {
        let streams = node.contract.streams.iter();
        streams
            .map(|stream| {
                stream
                    .schema
                    .as_ref()
                    .filter(|_| provides_key(&stream.id))
                    .map(|schema| Projection::new(schema, &key))
            })
            .collect()
    });
    let (name, owner, (encoding, columns)) = match state.kind {
        StateKind::Joined => match writer_of(state, nodes)? {
            Some((index, written)) => {
                let writer = &nodes[index];
                let stored = &writer.contract.key.columns;
                let agree = stored.len() == key.columns.len()
                    && stored.iter().zip(&key.columns).all(|(a, b)| a.ty.travels_like(&b.ty));
                if !agree {
                    bail!(
                        "it is looked up by {key}, but `{}` writes it under {}; make the types agree",
                        writer.spec.id,
                        writer.contract.key
                    );
                }
                let theirs = &writer.spec.states[written];
                (
                    state_table(&writer.spec.id, &theirs.name),
                    Owner::Node(index, written),
                    format(writer, theirs, &writer.contract.key, schemas)?,
                )
            }
            None => (
                joined_table(&node.spec.id, &state.name),
                Owner::Outside,
                format(node, state, &key, schemas)?,
            ),
        },
        _ => (
            state_table(&node.spec.id, &state.name),
            Owner::Itself,
            format(node, state, &key, schemas)?,
        ),
    };
    let described = node.definition.map(|_| describe_inputs(&node.contract, &state.name));
    let input_descriptions = Vec::from_iter(described.transpose()?.flatten());
    Ok(TablePlan { name, owner, encoding, columns, input_descriptions, key, lookups })
}

fn format(
    node: &Node,
    state: &StateSpec,
    key: &Schema,
    schemas: &BTreeMap<String, Schema>,
) -> Result<(Encoding, Option<Schema>)> {
    let declared = node.definition.and_then(|code| code.state(&state.name, state.kind));
    let inferred = match (declared.map(|declared| declared.format), state.kind) {
        (Some(StateFormat::Yson), _) => return Ok((Encoding::Yson, None)),
        (Some(StateFormat::Collection), _) => return Ok((Encoding::Collection, None)),
        (Some(StateFormat::Protobuf), _) => return Ok((Encoding::Protobuf, None)),
        (Some(StateFormat::Raw), _) => return Ok((Encoding::Raw, None)),
        (None, StateKind::Internal) if node.is_operator_state(&state.name) => {
            return Ok((Encoding::Yson, None));
        }
        (None, StateKind::Internal) => return Ok((Encoding::Opaque, None)),
        (Some(StateFormat::Row(record)), _) => record.field_schema(),
        (None, _) => node.definition.map(|_| Schema::default()),
    };
    let Some(schema) = schemas.get(&state.name).cloned().or(inferred) else {
        return Err(MissingSchema(state.name.clone()).into());
    };
    // An absent row is one of nulls, so no column is required.
    let values =
        schema.plain().columns.into_iter().filter(|column| key.column(&column.name).is_none());
    Ok((
        Encoding::Row,
        Some(values.map(|column| Column::new(column.name, column.ty.nullable())).collect()),
    ))
}
