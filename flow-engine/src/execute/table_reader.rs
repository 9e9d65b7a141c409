//! The reader of a table: from the rows and edits that a source gives, to edits of one key each.

use flow_core::Result;
use flow_core::error::Place;
use flow_core::row::Cells;
use flow_core::seam::Role;
use flow_core::spec::Assigner;
use flow_core::table::{Edit, Op, Table};
use flow_host::metrics::BatchMetrics;
use rayon::prelude::*;

use super::round::{Halt, Reject, Round, RoundOutput, TimeRange, earliest};
use crate::ids::child_id;
use crate::messages::{Delivery, Header, Messages};

struct TableReader<'a> {
    round: Round<'a>,
    node: usize,
    table: &'a Table,
    /// That of the edits, by its index in the plan.
    stream: usize,
    /// With its column's position.
    assigner: Option<(&'a Assigner, usize)>,
}

/// What one delivery has become.
#[derive(Default)]
struct Read {
    edits: Messages,
    rejects: Vec<Reject>,
    /// Of its upserts. A delete's time is the database's, and moves no watermark.
    times: TimeRange,
}

pub fn run(
    round: Round<'_>,
    (index, table): (usize, &Table),
    inputs: &[Delivery],
    output: &mut RoundOutput,
) -> Result<(), Halt> {
    let node = &round.plan.nodes[index];
    let Some((local, _)) = node.contract.streams_in(Role::Output).next() else { return Ok(()) };
    let assigner = node.contract.assigner.as_ref();
    let assigner =
        assigner.and_then(|assigner| Some((assigner, table.row.position(&assigner.column)?)));
    let reader = TableReader { round, node: index, table, stream: node.global[local], assigner };

    let mut batch_metrics = BatchMetrics::default();
    let all = earliest(inputs.par_iter().map(|delivery| reader.read(delivery)).collect())?;
    for (Read { edits, rejects, times }, input) in all.into_iter().zip(inputs) {
        batch_metrics.messages_in += input.messages.len() as u64;
        batch_metrics.messages_out += edits.len() as u64;
        output
            .source_times
            .extend(times.earliest.into_iter().flat_map(|earliest| [earliest, times.latest]));
        output.rejects.extend(rejects);
        output.emitted.push(edits.deliver_to(reader.stream));
    }
    output.tallies.push((index, batch_metrics));
    Ok(())
}

impl TableReader<'_> {
    fn read(&self, from: &Delivery) -> Result<Read, Halt> {
        let count = from.messages.len();
        let edits = Messages::with_capacity(count, from.messages.bytes.len() + 4 * count);
        let mut read = Read { edits, ..Read::default() };
        let fetched = self.round.rows.and_then(|rows| rows.fetched.as_deref());
        for (row, header) in from.messages.iter() {
            let edit = self.table.read_edit(row)?;
            let needs_table =
                edit.op == Op::Sweep || !edit.moved_from.is_empty() && !edit.unchanged.is_empty();
            if needs_table && fetched.is_none() {
                return Err(Halt::NeedsTable(header.origin, row.to_vec()));
            }
            let start = read.edits.bytes.len();
            if let Err(error) =
                self.add(row, edit, fetched.filter(|row| !row.is_empty()), header, &mut read)
            {
                read.edits.bytes.truncate(start);
                let node = &self.round.plan.nodes[self.node];
                let place =
                    format!("stream `{}`: key {}", node.source_name(), self.table.show_key(row));
                let stream = node.global[from.stream];
                let reject = Reject {
                    header: *header,
                    stream,
                    node: self.node,
                    key: None,
                    row: None,
                    error: error.context(place),
                };
                self.round.reject(reject, &mut read.rejects)?;
            }
        }
        Ok(read)
    }

    /// `moved` is the stored row of the key that the edit's row had.
    #[inline]
    fn add(
        &self,
        row: &[u8],
        edit: Edit<'_>,
        moved: Option<&[u8]>,
        header: &Header,
        read: &mut Read,
    ) -> Result {
        let salt = self.round.plan.streams[self.stream].salt;
        let child = |number, event_time| Header {
            event_time,
            id: child_id(header.id, salt, number),
            ..*header
        };
        let event_time = match (edit.op, self.assigner) {
            (Op::Sweep | Op::Skip, _) => return Ok(()),
            (_, None) => header.event_time,
            (Op::Delete, Some(_)) => edit.time.max(self.round.watermarks[self.stream]).max(1),
            (Op::Upsert, Some((assigner, column))) => {
                let time = assigner.read(Cells::at(row, column)?, self.round.now);
                let time = time.at(|| format!("column `{}`", assigner.column))?;
                read.times.extend([time]);
                time
            }
        };
        let edits = &mut read.edits;
        if edit.moved_from.is_empty() {
            self.table.write_edit(row, &edit, &mut edits.bytes)?;
            edits.seal(child(0, event_time));
            return Ok(());
        }
        let mut whole = Vec::new();
        self.table.write_upserted((row, &edit), moved, &mut whole)?;
        self.table.write_delete(edit.moved_from, 0, &mut edits.bytes)?;
        edits.seal(child(0, event_time));
        self.table.write_edit(&whole, &Edit::default(), &mut edits.bytes)?;
        edits.seal(child(1, event_time));
        Ok(())
    }
}
