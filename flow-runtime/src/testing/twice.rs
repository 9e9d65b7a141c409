use std::sync::Arc;

use flow_core::seam::{Batch, Effects, Failure};
use flow_engine::{Node, Processor};

use crate::pipeline::Local;

/// A cluster recomputes a Swift computation's output, so it must come out the same every time.
struct Twice {
    code: Local,
    id: String,
}

pub fn checked(code: Local, node: &Node) -> Arc<dyn Processor> {
    if node.spec.is_swift() {
        Arc::new(Twice { code, id: node.spec.id.clone() })
    } else {
        Arc::new(code)
    }
}

fn outputs(effects: &Effects) -> impl Iterator<Item = (u32, &[u8], &[u32], u64, bool)> {
    let messages = effects.messages.iter();
    messages.map(|message| {
        (
            message.stream,
            &effects.bytes[message.payload.clone()],
            effects.parents_of(&message.lineage),
            message.event_time,
            message.distribute,
        )
    })
}

impl Processor for Twice {
    fn process(&self, batch: &Batch<'_>) -> Result<Effects, Failure> {
        let first = self.code.process(batch)?;
        let second = self.code.process(batch)?;
        // A batch that was cut short is not kept.
        if second.unhandled.is_some() {
            return Ok(second);
        }
        if first.unhandled.is_some()
            || outputs(&first).eq(outputs(&second)) && first.suffixes == second.suffixes
        {
            return Ok(first);
        }
        let error = format!(
            "computation `{}` is `swift`, but two runs of one batch gave different output; make it deterministic, or take `swift` out",
            self.id
        );
        Err(Failure { input: None, error: flow_engine::Unavailable(error).into() })
    }

    fn is_rowwise(&self) -> bool {
        self.code.is_rowwise()
    }
}
