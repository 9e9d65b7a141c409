//! Naming the input at which a handler is stuck, or has aborted. That is rare, so nothing is prepared
//! for it.

use std::sync::Arc;

use flow_core::schema::ReadableRow;
use flow_core::seam::{MessageId, Role};
use flow_core::wording::shorten;
use flow_host::metrics::{FindInput, FoundInput};

use super::round::Round;
use crate::messages::Delivery;

/// `inputs` are all that the node has in the round.
pub fn input_finder(round: Round<'_>, node: usize, inputs: Arc<[Delivery]>) -> FindInput {
    let plan = Arc::clone(round.plan);
    let rows = round.rows.cloned();
    Box::new(move |mark| {
        let node = &plan.nodes[node];
        let (stream, (payload, header)) =
            inputs.iter().find_map(|Delivery { stream, messages }| {
                let mut all = messages.iter();
                Some((
                    *stream,
                    all.find(|(_, header)| MessageId::Number(header.id).mark() == mark)?,
                ))
            })?;
        let input = &node.contract.streams[stream];
        let key = node.key_of(stream, payload).ok().filter(|_| input.role != Role::Source);
        let row = input.schema.as_ref().map(|schema| ReadableRow(schema, payload).to_string());
        Some(FoundInput {
            key: key.map(|key| node.contract.show_key(&key)),
            row: row.map(|row| shorten(row, 200)),
            location: rows.as_ref().map(|rows| rows.location(header.origin as usize).to_string()),
        })
    })
}
