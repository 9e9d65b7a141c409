//! A computation with no code: columns are copied by name, and event time may be assigned.

use flow_core::Result;
use flow_core::error::Place;
use flow_core::row::Cells;
use flow_core::schema::{Projection, ReadableRow, Schema};
use flow_core::seam::Role;
use flow_core::spec::Assigner;
use flow_host::metrics::BatchMetrics;
use rayon::prelude::*;

use super::round::{Halt, Reject, Round, RoundOutput, earliest};
use crate::ids::child_id;
use crate::messages::{Delivery, Header, Messages};
use crate::plan::Node;

struct Passthrough<'a> {
    round: Round<'a>,
    index: usize,
    node: &'a Node,
    /// The output's index in the plan.
    stream: usize,
    schema: &'a Schema,
    /// With its column's position.
    assigner: Option<(&'a Assigner, usize)>,
}

pub fn run(
    round: Round<'_>,
    index: usize,
    inputs: &[Delivery],
    output: &mut RoundOutput,
) -> Result<(), Halt> {
    let node = &round.plan.nodes[index];
    let Some((local, written)) = node.contract.streams_in(Role::Output).next() else {
        return Ok(());
    };
    let Some(schema) = &written.schema else {
        return Err(Halt::Broken("the output has no schema".into()));
    };
    let assigner = node.contract.assigner.as_ref();
    let assigner =
        assigner.and_then(|assigner| Some((assigner, schema.position(&assigner.column)?)));
    let passthrough =
        Passthrough { round, index, node, stream: node.global[local], schema, assigner };

    let converted = inputs.par_iter().map(|delivery| passthrough.convert(delivery));
    let converted = earliest(converted.collect())?;

    let mut batch_metrics = BatchMetrics::default();
    for (delivery, rejects) in converted {
        batch_metrics.messages_in += (delivery.messages.len() + rejects.len()) as u64;
        batch_metrics.messages_out += delivery.messages.len() as u64;
        if node.spec.is_source() && assigner.is_some() {
            let times = delivery.messages.headers.iter().map(|header| header.event_time);
            output.source_times.extend(times);
        }
        output.rejects.extend(rejects);
        output.emitted.push(delivery);
    }
    output.tallies.push((index, batch_metrics));
    Ok(())
}

impl Passthrough<'_> {
    fn convert(&self, from: &Delivery) -> Result<(Delivery, Vec<Reject>), Halt> {
        let input = &self.node.contract.streams[from.stream];
        let (Some(projection), Some(input_schema)) =
            (&self.node.projections[from.stream], &input.schema)
        else {
            return Err(Halt::Broken("the input has no schema".into()));
        };
        let is_source = input.role == Role::Source;
        let mut rejects = Vec::new();
        // A reader's rows were parsed into the output's own columns.
        if is_source && self.assigner.is_none() {
            return Ok((Delivery { stream: self.stream, ..from.clone() }, rejects));
        }

        let written = &self.round.plan.streams[self.stream];
        let mut converted = Messages::with_capacity(from.messages.len(), from.messages.bytes.len());
        for (payload, header) in from.messages.iter() {
            let start = converted.bytes.len();
            match self.copy(projection, payload, is_source, &mut converted.bytes) {
                Ok(assigned) => converted.seal(Header {
                    event_time: assigned.unwrap_or(header.event_time),
                    id: child_id(header.id, written.salt, 0),
                    ..*header
                }),
                Err(error) => {
                    converted.bytes.truncate(start);
                    let reject = Reject {
                        header: *header,
                        stream: self.node.global[from.stream],
                        node: self.index,
                        key: None,
                        row: (!is_source).then(|| ReadableRow(input_schema, payload).to_string()),
                        error: error.context(format!("stream `{}`", written.name)),
                    };
                    self.round.reject(reject, &mut rejects)?;
                }
            }
        }
        Ok((converted.deliver_to(self.stream), rejects))
    }

    /// Appends a row, and returns the event time that it is assigned.
    #[inline]
    fn copy(
        &self,
        projection: &Projection,
        payload: &[u8],
        is_checked: bool,
        out: &mut Vec<u8>,
    ) -> Result<Option<u64>> {
        let start = out.len();
        projection.apply(payload, out)?;
        let row = &out[start..];
        if !is_checked {
            self.schema.check_row(row)?;
        }
        let Some((assigner, column)) = self.assigner else { return Ok(None) };
        let time = assigner.read(Cells::at(row, column)?, self.round.now);
        time.map(Some).at(|| format!("column `{}`", assigner.column))
    }
}
