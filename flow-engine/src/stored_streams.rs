//! Reading messages that were stored under an earlier version of a node's streams.

use flow_core::schema::{Projection, Schema};
use flow_core::seam::Role;
use flow_core::{Result, bail};
use serde::{Deserialize, Serialize};

use super::plan::Node;

/// A stream of a node's contract, as it was when a message of it was stored.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredStream {
    pub id: String,
    schema: Option<Schema>,
}

pub fn streams_of(node: &Node) -> Vec<StoredStream> {
    let streams = node.contract.streams.iter();
    streams
        .map(|stream| StoredStream { id: stream.id.clone(), schema: stream.schema.clone() })
        .collect()
}

/// A stored input's stream and payload, as the code has them now.
pub fn convert(node: &Node, old: &StoredStream, payload: &[u8]) -> Result<(usize, Box<[u8]>)> {
    let streams = &node.contract.streams;
    let index = node.contract.stream(&old.id).filter(|&index| {
        streams[index].role != Role::Output
            && streams[index].schema.is_some() == old.schema.is_some()
    });
    let index = index.ok_or("it no longer reads that stream")?;
    let (Some(from), Some(to)) = (&old.schema, &streams[index].schema) else {
        return Ok((index, payload.into()));
    };
    if from == to {
        return Ok((index, payload.into()));
    }
    for column in &to.columns {
        if let Some(stored) =
            from.column(&column.name).filter(|stored| stored.ty.required() != column.ty.required())
        {
            bail!(
                "their column `{}` is {}, and not {}",
                column.name,
                stored.ty.required(),
                column.ty.required()
            );
        }
    }
    let mut row = Vec::new();
    Projection::new(from, to).apply(payload, &mut row)?;
    to.check_row(&row)?;
    Ok((index, row.into()))
}
