//! What `--dead-letter` writes.

use flow_connector_api::Location;
use flow_core::row::{Cell, write_row};
use flow_core::schema::{Column, ReadableRow, Schema, Type};
use flow_core::seam::MessageId;
use flow_host::metrics::Incident;
use serde::{Deserialize, Serialize};

use crate::execute::Reject;
use crate::ingest::Rows;
use crate::plan::Plan;

/// An input that has failed, or a row that a sink cannot deliver.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct DeadLetterRow {
    /// A sink stands for its row's file, and the row's number for its line.
    pub file: Option<String>,
    pub line: Option<u64>,
    /// `None` for a sink's row.
    pub computation: Option<String>,
    pub stream: String,
    /// As JSON.
    pub key: Option<String>,
    /// As JSON; or, for a source's row, as it was read.
    #[serde(with = "serde_bytes")]
    pub row: Option<Vec<u8>>,
    pub cause: String,
    /// That of a CSV or TSV row's file.
    #[serde(with = "serde_bytes")]
    pub header: Option<Vec<u8>>,
    pub message_id: Option<String>,
    pub event_time: Option<u64>,
}

/// Which of a letter's columns are written.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum DeadLetterColumns {
    #[default]
    All,
    /// Those up to `cause`, for a file whose header has no more.
    FirstSeven,
}

impl DeadLetterColumns {
    fn count(self) -> usize {
        if self == Self::All { usize::MAX } else { 7 }
    }

    pub fn schema(self) -> Schema {
        let text = |name| Column::new(name, Type::String.nullable());
        let time = |name| Column::new(name, Type::Datetime.nullable());
        let all = [
            text("file"),
            Column::new("line", Type::Uint64.nullable()),
            text("computation"),
            text("stream"),
            text("key"),
            text("row"),
            text("cause"),
            text("header"),
            text("message_id"),
            time("event_time"),
            time("failed_at"),
        ];
        all.into_iter().take(self.count()).collect()
    }
}

fn text(text: Option<&impl AsRef<[u8]>>) -> Cell<'_> {
    text.map_or(Cell::Null, |text| Cell::String(text.as_ref()))
}

/// A row may claim a time that no date can show, and its letter must still be written.
fn time(seconds: Option<u64>) -> Cell<'static> {
    let fits = |&seconds: &u64| {
        Type::Datetime.range().is_some_and(|range| range.contains(&seconds.into()))
    };
    seconds.filter(fits).map_or(Cell::Null, Cell::Uint)
}

impl DeadLetterRow {
    pub fn of_reject(plan: &Plan, reject: &Reject, location: Option<&Location>) -> Self {
        Self {
            file: location.map(|location| location.file.clone()),
            line: location.map(|location| location.line),
            computation: Some(plan.nodes[reject.node].spec.id.clone()),
            stream: plan.streams[reject.stream].name.clone(),
            key: reject.key.clone(),
            row: reject.row.clone().map(String::into_bytes),
            cause: reject.error.to_string(),
            header: None,
            message_id: Some(MessageId::Number(reject.header.id).to_string()),
            event_time: Some(reject.header.event_time),
        }
    }

    /// The same for one of a source's own rows, which is kept as it was read.
    pub fn of_row(self, plan: &Plan, reject: &Reject, rows: &Rows) -> Self {
        let node = &plan.nodes[reject.node];
        let (row, header) = rows.original(reject.header.origin as usize);
        let key = node
            .is_stateful()
            .then(|| ReadableRow(&node.stored_key(), &rows.partition_key()).to_string());
        Self {
            stream: node.source_name().to_owned(),
            key,
            row: Some(row),
            header,
            event_time: None,
            ..self
        }
    }

    /// As the page and `status` show it.
    pub fn incident(&self, place: Option<String>) -> Incident {
        Incident::now(&self.cause).of(place, self.key.as_deref(), self.row.as_deref())
    }

    pub fn encode(&self, columns: DeadLetterColumns, failed_at: u64) -> Vec<u8> {
        let cells = [
            text(self.file.as_ref()),
            self.line.map_or(Cell::Null, Cell::Uint),
            text(self.computation.as_ref()),
            text(Some(&self.stream)),
            text(self.key.as_ref()),
            text(self.row.as_ref()),
            text(Some(&self.cause)),
            text(self.header.as_ref()),
            text(self.message_id.as_ref()),
            time(self.event_time),
            time(Some(failed_at)),
        ];
        let mut row = Vec::new();
        write_row(&mut row, &cells[..columns.count().min(cells.len())]);
        row
    }
}
