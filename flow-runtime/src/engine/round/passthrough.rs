//! A computation with no code: columns are copied by name, and event time may be assigned.

use std::sync::Arc;

use flow_core::error::Place;
use flow_core::row::Cells;
use flow_core::schema::ReadableRow;
use flow_core::seam::Role;
use flow_core::{Error, Result};
use rayon::prelude::*;

use super::{Conditions, Halt, Label, Mail, Parcel, Reject, Yield, child_id, earliest};
use crate::monitor::Tally;

pub fn run(
    conditions: Conditions<'_>,
    index: usize,
    inbox: &[Mail],
    produced: &mut Yield,
) -> Result<(), Halt> {
    let node = &conditions.plan.nodes[index];
    let Some((local, output)) = node.contract.streams_in(Role::Output).next() else {
        return Ok(());
    };
    let (stream, schema) = (
        node.global[local],
        output.schema.as_ref().ok_or_else(|| Error::from("the output has no schema"))?,
    );
    let assigner = node
        .contract
        .assigner
        .as_ref()
        .and_then(|assigner| Some((assigner, schema.position(&assigner.column)?)));
    let convert = |(from, parcel): &Mail| {
        let (input, mut rejects) = (&node.contract.streams[*from as usize], Vec::new());
        let (Some(projection), Some(input_schema)) =
            (&node.projections[*from as usize], &input.schema)
        else {
            return Err(Halt::Broken("the input has no schema".into()));
        };
        let is_source = input.role == Role::Source;
        // A reader's rows were parsed into the output's own columns.
        if is_source && assigner.is_none() {
            return Ok((Arc::clone(parcel), rejects));
        }
        let mut converted = Parcel {
            bytes: Vec::with_capacity(parcel.bytes.len()),
            labels: Vec::with_capacity(parcel.labels.len()),
        };
        for (payload, label) in parcel.iter() {
            let start = converted.bytes.len();
            let event_time = projection.apply(payload, &mut converted.bytes).and_then(|()| {
                let row = &converted.bytes[start..];
                if !is_source {
                    schema.check_row(row)?;
                }
                let Some((assigner, column)) = assigner else { return Ok(label.event_time) };
                assigner
                    .read(Cells::at(row, column)?, conditions.now)
                    .at(|| format!("column `{}`", assigner.column))
            });
            match event_time {
                Ok(event_time) => converted.seal(Label {
                    event_time,
                    id: child_id(label.id, conditions.plan.streams[stream].salt, 0),
                    ..*label
                }),
                Err(error) => {
                    converted.bytes.truncate(start);
                    let row = (!is_source).then(|| ReadableRow(input_schema, payload).to_string());
                    let error = error.context(format!("stream `{}`", output.id));
                    conditions.reject(
                        Reject {
                            origin: label.origin,
                            stream: node.global[*from as usize],
                            node: index,
                            key: None,
                            row,
                            error,
                        },
                        &mut rejects,
                    )?;
                }
            }
        }
        Ok((Arc::new(converted), rejects))
    };
    let mut tally = Tally::default();
    tally.messages_in = inbox.iter().map(|(_, parcel)| parcel.labels.len() as u64).sum();
    for (parcel, rejects) in earliest(inbox.par_iter().map(convert).collect())? {
        tally.messages_out += parcel.labels.len() as u64;
        if node.spec.is_source() && assigner.is_some() {
            produced.latest =
                parcel.labels.iter().map(|label| label.event_time).fold(produced.latest, u64::max);
        }
        produced.rejects.extend(rejects);
        produced.mail.push((stream as u32, parcel));
    }
    produced.tallies.push((index, tally));
    Ok(())
}
