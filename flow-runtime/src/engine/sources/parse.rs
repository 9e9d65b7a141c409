//! Records to parcels, on all threads.

use std::sync::Arc;

use rayon::prelude::*;

use super::Feed;
use crate::connectors::SourceBatch;
use crate::connectors::formats::RowParser;
use crate::engine::round::{Conditions, Halt, Label, Mail, PARCEL, Parcel, Reject, earliest};

/// The first `count` records, with the ids that follow `first_id`, and those that were set aside.
pub fn parse(
    conditions: Conditions<'_>,
    feed: &Feed,
    records: &SourceBatch,
    count: usize,
    first_id: [u64; 2],
) -> Result<(Vec<Mail>, Vec<Reject>), Halt> {
    let (stream, node, name) = (feed.stream, feed.node, &feed.name);
    let what = if conditions.plan.nodes[node].spec.has_code() { "source" } else { "stream" };
    let parse_part = |part: usize| {
        let (rows, mut rejects) = (part * PARCEL..count.min((part + 1) * PARCEL), Vec::new());
        let mut parcel = Parcel {
            bytes: Vec::with_capacity(records.size() / records.len() * rows.len()),
            labels: Vec::with_capacity(rows.len()),
        };
        let mut parser = RowParser::new(records.schema());
        for row in rows {
            let (start, origin) = (parcel.bytes.len(), row as u32);
            match records.parse(row, &mut parser, &mut parcel.bytes) {
                Ok(()) => parcel.seal(Label {
                    origin,
                    event_time: conditions.now,
                    id: [first_id[0], first_id[1] + row as u64],
                    ..Label::default()
                }),
                Err(error) => {
                    parcel.bytes.truncate(start);
                    let error = error.context(format!("{what} `{name}`"));
                    conditions.reject(
                        Reject { origin, stream, node, key: None, row: None, error },
                        &mut rejects,
                    )?;
                }
            }
        }
        Ok(((stream as u32, Arc::new(parcel)), rejects))
    };
    let (mail, rejects): (_, Vec<_>) =
        earliest((0..count.div_ceil(PARCEL)).into_par_iter().map(parse_part).collect())?
            .into_iter()
            .unzip();
    Ok((mail, rejects.into_iter().flatten().collect()))
}
