//! The rows that a state, or a computation's timers, become in a cluster's table.

use flow_core::Result;
use flow_core::error::Place;
use flow_core::row::{Cell, Cells};
use flow_core::schema::{KeyHasher, ReadableRow, Schema};
use flow_core::seam::MAX_STATE_BYTES;
use flow_core::wording::shorten;
use flow_core::yson::{Format, Writer};
use flow_engine::{Export, Node, TablePlan};
use flow_yt::RichPath;
use flow_yt::rows::encode_list;

/// A row's columns by name. Those of its key come first.
pub type Row<'r> = [(&'r str, Cell<'r>)];

/// Rows that go to one table.
pub struct Rows<'p> {
    pub node: &'p Node,
    pub content: Content<'p>,
    pub table: RichPath,
}

pub enum Content<'p> {
    /// An internal state, which goes to the pipeline's `states`.
    Internal { name: &'p str, stored: &'p TablePlan },
    /// An external state, which goes to the user's table. `columns` are those that the code has.
    External { name: &'p str, stored: &'p TablePlan, columns: Schema },
    /// All of a computation's, which go to the pipeline's `timers`.
    Timers,
}

/// What [`Rows::visit`] finds.
pub enum Found<'f> {
    Row(&'f Row<'f>),
    /// A key, in words, whose value no cell can hold.
    TooLarge(String),
}

impl Rows<'_> {
    pub fn describe(&self) -> String {
        let id = &self.node.spec.id;
        match self.content {
            Content::Internal { name, .. } | Content::External { name, .. } => {
                format!("the state `{name}` of `{id}`")
            }
            Content::Timers => format!("the timers of `{id}`"),
        }
    }

    /// How many of a row's columns are its key.
    pub fn key_width(&self) -> usize {
        match self.content {
            Content::Internal { .. } | Content::Timers => 3,
            Content::External { stored, .. } => stored.key.columns.len(),
        }
    }

    /// The same folder always gives the same rows. Timers are taken to have been set at `time`.
    pub fn visit(
        &self,
        export: &Export<'_>,
        time: u64,
        visit: &mut dyn FnMut(Found<'_>) -> Result,
    ) -> Result {
        let visited = match &self.content {
            Content::Internal { name, stored } => self.visit_internal(export, name, stored, visit),
            Content::External { stored, columns, .. } => {
                self.visit_external(export, stored, columns, visit)
            }
            Content::Timers => self.visit_timers(export, time, visit),
        };
        visited.at(|| self.describe())
    }

    fn too_large(&self, key: &[u8]) -> Found<'static> {
        Found::TooLarge(shorten(ReadableRow(&self.node.contract.key, key).to_string(), 200))
    }

    fn visit_internal(
        &self,
        export: &Export<'_>,
        name: &str,
        stored: &TablePlan,
        visit: &mut dyn FnMut(Found<'_>) -> Result,
    ) -> Result {
        let hasher = KeyHasher::new(&self.node.spec.key)?;
        let name = format!("/{}", name.trim_start_matches('/'));
        export.values(self.node, stored, &mut |key, value| {
            let Some(state) = value.map(state_cell).filter(|state| state.len() <= MAX_STATE_BYTES)
            else {
                return visit(self.too_large(key));
            };
            visit(Found::Row(&[
                ("computation_id", text(&self.node.spec.id)),
                ("key", Cell::Any(&key_cell(&hasher, key)?)),
                ("name", text(&name)),
                ("state", Cell::Any(&state)),
            ]))
        })
    }

    /// The table computes the key's hash itself.
    fn visit_external(
        &self,
        export: &Export<'_>,
        stored: &TablePlan,
        columns: &Schema,
        visit: &mut dyn FnMut(Found<'_>) -> Result,
    ) -> Result {
        let all = stored.columns.clone().unwrap_or_default();
        export.values(self.node, stored, &mut |key, value| {
            let Some(value) = value else { return visit(self.too_large(key)) };
            let key = stored.key.names().zip(Cells::collect(key, stored.key.columns.len())?);
            let values = all.names().zip(Cells::collect(value, all.columns.len())?);
            let values = values.filter(|(name, _)| columns.column(name).is_some());
            visit(Found::Row(&Vec::from_iter(key.chain(values))))
        })
    }

    fn visit_timers(
        &self,
        export: &Export<'_>,
        time: u64,
        visit: &mut dyn FnMut(Found<'_>) -> Result,
    ) -> Result {
        let hasher = KeyHasher::new(&self.node.spec.key)?;
        export.timers(self.node, &mut |timer| {
            visit(Found::Row(&[
                ("computation_id", text(&self.node.spec.id)),
                ("key", Cell::Any(&key_cell(&hasher, timer.key)?)),
                ("message_id", text(&timer.id.to_string())),
                ("stream_id", text(timer.stream)),
                ("system_timestamp", Cell::Uint(time)),
                // A worker takes 0 for no time at all.
                ("event_timestamp", Cell::Uint(timer.event_time.max(1))),
                ("trigger_timestamp", Cell::Uint(timer.trigger)),
            ]))
        })
    }
}

fn text(text: &str) -> Cell<'_> {
    Cell::String(text.as_bytes())
}

/// All the values of `group_by_schema`, the hash included.
fn key_cell(hasher: &KeyHasher, plain: &[u8]) -> Result<Vec<u8>> {
    let mut key = Vec::new();
    hasher.apply(plain, &mut key)?;
    encode_list(&key)
}

/// A worker keeps a companion's bytes in a map.
fn state_cell(value: &[u8]) -> Vec<u8> {
    let mut cell = vec![b'{'];
    let mut writer = Writer::new(&mut cell, Format::Binary);
    writer.key(b"payload");
    writer.string(value);
    cell.push(b'}');
    cell
}
