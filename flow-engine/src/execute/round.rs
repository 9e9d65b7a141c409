//! What goes into a round, and what comes out.

use std::sync::Arc;

use flow_core::Error;
use flow_core::schema::ReadableRow;
use flow_core::seam::{LateRow, Role};
use flow_host::metrics::BatchMetrics;

use super::limit::RoundLimit;
use crate::ids::{Id, parse_id};
use crate::ingest::Rows;
use crate::messages::{Delivery, Header, Key};
use crate::plan::Plan;

/// An input of a batch.
pub struct Parent<'a> {
    pub header: Header,
    /// Its place among all the node's inputs.
    pub order: u32,
    pub key: &'a [u8],
}

/// What stays the same throughout a round.
#[derive(Clone, Copy)]
pub struct Round<'a> {
    pub plan: &'a Arc<Plan>,
    /// By stream of the plan.
    pub watermarks: &'a [u64],
    /// See [`Backend::has_exact_watermarks`](flow_core::seam::Backend::has_exact_watermarks).
    pub has_exact_watermarks: bool,
    pub now: u64,
    /// The key of a source's rows.
    pub partition: &'a [u8],
    /// Those rows, if the round begins with some.
    pub rows: Option<&'a Rows>,
    /// The node that alone is given the first messages, if not all that read them are.
    pub only_reader: Option<usize>,
    /// The nodes whose messages wait to be sorted, unless the round begins with them.
    pub sorted_nodes: &'a [usize],
    /// Whether a failed message is set aside, and does not stop the round.
    pub skips_failures: bool,
    /// The same for a late row that its computation leaves to the engine.
    pub keeps_late_rows: bool,
    pub limit: &'a RoundLimit<'a>,
}

/// What a round has produced. None of it counts until the round is kept.
#[derive(Default)]
pub struct RoundOutput {
    /// What nodes emitted, by stream of the plan.
    pub emitted: Vec<Delivery>,
    /// By async node, the inputs for its inbox.
    pub deferred: Vec<(usize, Vec<Delivery>)>,
    /// By node, the messages for its sorter.
    pub unsorted: Vec<(usize, Vec<Delivery>)>,
    pub timers: Vec<TimerRequest>,
    pub rejects: Vec<Reject>,
    pub late: Vec<Late>,
    /// Each with its node.
    pub tallies: Vec<(usize, BatchMetrics)>,
    /// Of what a source emitted, distributed or not.
    pub source_times: TimeRange,
    /// The origin and the event time of each message that it left undistributed.
    pub undistributed: Vec<(u32, u64)>,
}

/// The least and the greatest of some event times.
#[derive(Clone, Copy, Default)]
pub struct TimeRange {
    pub earliest: Option<u64>,
    /// 0 if there are none.
    pub latest: u64,
}

impl Extend<u64> for TimeRange {
    fn extend<I: IntoIterator<Item = u64>>(&mut self, times: I) {
        for time in times {
            self.earliest = Some(self.earliest.map_or(time, |earliest| earliest.min(time)));
            self.latest = self.latest.max(time);
        }
    }
}

/// A timer that a handler has set.
pub struct TimerRequest {
    /// Its index in the plan.
    pub stream: usize,
    pub key: Key,
    pub trigger: u64,
    pub event_time: u64,
    pub id: Id,
    pub origin: u32,
    pub(super) order: u32,
}

/// A row, message or timer that failed.
pub struct Reject {
    pub header: Header,
    /// Its stream's index in the plan.
    pub stream: usize,
    pub node: usize,
    /// As JSON. Both are `None` for a source's row, which is kept as it was read.
    pub key: Option<String>,
    pub row: Option<String>,
    pub error: Error,
}

/// A row that came after its results.
pub struct Late {
    pub reject: Reject,
    /// How far the watermark had passed it.
    pub seconds: u64,
}

/// Why a round was cut short.
pub enum Halt {
    Rejected(Box<Reject>),
    /// It reached its limit.
    Overran,
    /// The row with this origin, which is this edit, needs the table as the rows before it leave it.
    NeedsTable(u32, Vec<u8>),
    Broken(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Broken(error)
    }
}

impl Round<'_> {
    pub fn reject(&self, reject: Reject, set_aside: &mut Vec<Reject>) -> Result<(), Halt> {
        if !self.skips_failures || !self.plan.may_set_aside(reject.node, reject.stream) {
            return Err(Halt::Rejected(Box::new(reject)));
        }
        set_aside.push(reject);
        Ok(())
    }

    /// Takes a late row of `node`, whose input in the batch was `parent`.
    pub fn late(&self, node: usize, row: &LateRow, parent: &Parent<'_>) -> Result<Late, Halt> {
        let header = Header { id: parse_id(&row.id), event_time: row.event_time, ..parent.header };
        let reject = |error| {
            let input = (node, row.stream as usize);
            Reject::of_input(self.plan, input, parent.key, (&row.payload, &header), error)
        };
        if !self.keeps_late_rows {
            let place = format!("computation `{}`", self.plan.nodes[node].spec.id);
            let error =
                format!("{} (a run with a data folder keeps such rows there)", row.refusal());
            return Err(Halt::Rejected(Box::new(reject(Error::from(error).context(place)))));
        }
        let seconds = row.watermark.saturating_sub(row.event_time);
        Ok(Late { reject: reject(row.cause().into()), seconds })
    }
}

impl RoundOutput {
    /// The event times of what a source's node has emitted, in the order of its rows.
    pub fn event_times_of(&self, plan: &Plan, node: usize) -> Vec<u64> {
        let own = self.emitted.iter().filter(|sent| plan.streams[sent.stream].writer == node);
        let headers = own.flat_map(|sent| &sent.messages.headers);
        let mut times = Vec::from_iter(headers.map(|header| (header.origin, header.event_time)));
        times.extend(&self.undistributed);
        times.sort_by_key(|&(origin, _)| origin);
        times.into_iter().map(|(_, time)| time).collect()
    }
}

impl Reject {
    /// An input of a node with code. `stream` is its index in that node's contract.
    pub fn of_input(
        plan: &Plan,
        (node, stream): (usize, usize),
        key: &[u8],
        (payload, header): (&[u8], &Header),
        error: Error,
    ) -> Self {
        let contract = &plan.nodes[node].contract;
        let input = &contract.streams[stream];
        let row = match (input.role, &input.schema) {
            (Role::Input, Some(schema)) => Some(ReadableRow(schema, payload).to_string()),
            (Role::Timer, _) => Some(format!("{{\"trigger\":{}}}", header.trigger)),
            _ => None,
        };
        Self {
            header: *header,
            stream: plan.nodes[node].global[stream],
            node,
            key: (input.role != Role::Source).then(|| contract.key_json(key)),
            row,
            error,
        }
    }
}

/// The results of parallel work; or else the halt that one thread alone would have met first.
pub fn earliest<T>(results: Vec<Result<T, Halt>>) -> Result<Vec<T>, Halt> {
    let mut done = Vec::with_capacity(results.len());
    let mut halts = Vec::new();
    for result in results {
        match result {
            Ok(value) => done.push(value),
            Err(halt) => halts.push(halt),
        }
    }
    // A shard that overran may have had an earlier row to reject.
    let rank = |halt: &Halt| match halt {
        Halt::Broken(_) => None,
        Halt::Overran => Some(None),
        Halt::Rejected(reject) => Some(Some(reject.header.origin)),
        Halt::NeedsTable(origin, _) => Some(Some(*origin)),
    };
    halts.into_iter().min_by_key(rank).map_or(Ok(done), Err)
}
