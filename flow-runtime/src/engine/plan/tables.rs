//! Where each state is stored, and with which columns.

use std::collections::BTreeMap;

use flow_core::definition::StateFormat;
use flow_core::error::Place;
use flow_core::operators::is_operator_state;
use flow_core::schema::{Column, Projection, Schema};
use flow_core::seam::StateKind;
use flow_core::spec::StateSpec;
use flow_core::{Result, bail};

use super::{Node, Plan};
use crate::store::{Catalog, ComputationEntry, Encoding, StateEntry, state_table};

pub struct TablePlan {
    /// Its name in the store.
    pub name: String,
    pub owner: Owner,
    pub encoding: Encoding,
    /// For state that is a row.
    pub columns: Option<Schema>,
    /// The plain columns that it is looked up by.
    pub key: Schema,
    /// With a key of its own: by stream of the contract, from a message to that key.
    pub lookups: Option<Vec<Option<Projection>>>,
}

/// Who writes a table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Itself,
    /// That node, as that state.
    Node(usize, usize),
    /// `--table`.
    File,
}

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

/// The external state that a joiner reads: the one with its path, or else the one with its name.
fn writer_of(joined: &StateSpec, nodes: &[Node]) -> Result<Option<(usize, usize)>> {
    let is_it = |state: &StateSpec| match (&state.path, &joined.path) {
        (Some(theirs), Some(ours)) => theirs == ours,
        _ => state.name == joined.name,
    };
    let mut writers = nodes.iter().enumerate().filter_map(|(index, node)| {
        Some((
            index,
            node.spec
                .states
                .iter()
                .position(|state| state.kind == StateKind::External && is_it(state))?,
        ))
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
                let (writer, wires) = (&nodes[index], |key: &Schema| {
                    Vec::from_iter(key.columns.iter().map(|column| column.ty.wire()))
                });
                if wires(&writer.contract.key) != wires(&key) {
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
                format!("joined/{}/{}", node.spec.id, state.name),
                Owner::File,
                format(node, state, &key, schemas)?,
            ),
        },
        _ => (
            state_table(&node.spec.id, &state.name),
            Owner::Itself,
            format(node, state, &key, schemas)?,
        ),
    };
    Ok(TablePlan { name, owner, encoding, columns, key, lookups })
}

fn format(
    node: &Node,
    state: &StateSpec,
    key: &Schema,
    schemas: &BTreeMap<String, Schema>,
) -> Result<(Encoding, Option<Schema>)> {
    let declared = node.definition.and_then(|code| {
        code.states
            .iter()
            .find(|declared| (declared.name, declared.kind) == (state.name.as_str(), state.kind))
    });
    let inferred = match (declared.map(|declared| declared.format), state.kind) {
        (Some(StateFormat::Yson), _) => return Ok((Encoding::Yson, None)),
        (Some(StateFormat::Protobuf), _) => return Ok((Encoding::Protobuf, None)),
        (Some(StateFormat::Raw), _) => return Ok((Encoding::Raw, None)),
        (None, StateKind::Internal) => {
            return Ok((
                if is_operator_state(&state.name) { Encoding::Yson } else { Encoding::Opaque },
                None,
            ));
        }
        (Some(StateFormat::Row(record)), _) => record.field_schema(),
        (None, _) => node.definition.map(|_| Schema::default()),
    };
    let Some(schema) = schemas.get(&state.name).cloned().or(inferred) else {
        bail!("no Rust type gives the table's columns; pass --schema {}=FILE", state.name);
    };
    // An absent row is one of nulls, so no column is required.
    let values =
        schema.plain().columns.into_iter().filter(|column| key.column(&column.name).is_none());
    Ok((
        Encoding::Row,
        Some(values.map(|column| Column::new(column.name, column.ty.nullable())).collect()),
    ))
}

impl Plan {
    /// What the pipeline keeps in a data folder.
    pub fn catalog_entries(&self) -> BTreeMap<String, ComputationEntry> {
        let entry = |node: &Node| {
            let own = node
                .spec
                .states
                .iter()
                .zip(&node.tables)
                .filter(|(_, table)| table.owner == Owner::Itself);
            ComputationEntry {
                key: node.stored_key(),
                states: own
                    .map(|(state, table)| {
                        (
                            state.name.clone(),
                            StateEntry { encoding: table.encoding, columns: table.columns.clone() },
                        )
                    })
                    .collect(),
                timers: node.spec.timers.iter().map(|timer| timer.id.clone()).collect(),
            }
        };
        self.nodes.iter().map(|node| (node.spec.id.clone(), entry(node))).collect()
    }

    /// Takes the order of columns that stored rows have.
    pub fn adopt(&mut self, catalog: &Catalog) {
        for (id, computation) in &catalog.computations {
            for (state, entry) in &computation.states {
                let name = state_table(id, state);
                for table in self
                    .nodes
                    .iter_mut()
                    .flat_map(|node| &mut node.tables)
                    .filter(|table| table.name == name)
                {
                    table.columns = entry.columns.clone();
                }
            }
        }
    }
}
