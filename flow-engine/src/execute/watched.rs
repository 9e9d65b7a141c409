//! Naming the key at which a handler is stuck. That is rare, so nothing is prepared for it.

use std::sync::Arc;

use flow_core::seam::{MessageId, Role};
use flow_host::metrics::FindKey;

use crate::messages::Delivery;
use crate::plan::Plan;

/// `inputs` are all that the node has in a round.
pub fn key_finder(plan: Arc<Plan>, node: usize, inputs: Arc<[Delivery]>) -> FindKey {
    Box::new(move |mark| {
        let node = &plan.nodes[node];
        let (stream, payload) = inputs.iter().find_map(|Delivery { stream, messages }| {
            let mut all = messages.iter();
            let (payload, _) =
                all.find(|(_, header)| MessageId::Number(header.id).mark() == mark)?;
            Some((*stream, payload))
        })?;
        let has_key = node.contract.streams[stream].role != Role::Source;
        let key = node.key_of(stream, payload).ok().filter(|_| has_key)?;
        Some(node.contract.show_key(&key))
    })
}
