//! Columns that a file's path fills: `#[column(file)]`, and folders such as `country=de`.

use std::path::Path;
use std::sync::Arc;

use flow_core::Result;
use flow_core::error::Place;
use flow_core::record::Encoder;
use flow_core::row::{Cell, Cells, begin_row, write_cell};
use flow_core::schema::{Column, Schema};
use percent_encoding::percent_decode_str;

use super::parser::write_column;

/// What Hive and Spark call the folder of nulls.
const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";

pub struct PathColumns {
    schema: Arc<Schema>,
    /// What the file's own records are read as: those columns are optional in it.
    pub in_file: Arc<Schema>,
    /// By column: its cell, encoded, or why the path's text does not fit it.
    cells: Vec<Option<Result<Vec<u8>, String>>>,
}

/// The value of the innermost folder that is named for a column.
fn folder_value(path: &str, column: &Column) -> Option<Vec<u8>> {
    let folders = Path::new(path).parent()?.iter().rev();
    let mut pairs = folders.filter_map(|folder| folder.to_str()?.split_once('='));
    let (_, value) = pairs.find(|(name, _)| name.eq_ignore_ascii_case(&column.name))?;
    Some(percent_decode_str(value).collect())
}

fn cell_of(path: &str, id: usize, column: &Column) -> Option<Result<Vec<u8>, String>> {
    let text = if column.hints.is_file { path.into() } else { folder_value(path, column)? };
    let mut cell = Vec::new();
    if text == NULL_FOLDER.as_bytes() {
        write_cell(&mut cell, id, Cell::Null);
        return Some(Ok(cell));
    }
    let written = write_column(&text, column, false, &mut Encoder::new(&mut cell, id));
    Some(written.at(|| "its folder's name").map(|()| cell).map_err(|error| error.to_string()))
}

impl PathColumns {
    /// `None` if the path fills no column.
    pub fn of(path: &str, schema: &Arc<Schema>) -> Option<Self> {
        let columns = schema.columns.iter().enumerate();
        let cells = Vec::from_iter(columns.map(|(id, column)| cell_of(path, id, column)));
        if cells.iter().all(Option::is_none) {
            return None;
        }
        let mut in_file = Schema::clone(schema);
        for (column, _) in in_file.columns.iter_mut().zip(&cells).filter(|(_, cell)| cell.is_some())
        {
            column.hints.is_file = true;
            if !column.ty.is_optional() {
                column.ty = column.ty.clone().nullable();
            }
        }
        Some(Self { schema: Arc::clone(schema), in_file: Arc::new(in_file), cells })
    }

    pub fn fills(&self, column: &str) -> bool {
        self.schema.position(column).is_some_and(|id| self.cells[id].is_some())
    }

    /// Appends the whole row for one of [`in_file`](Self::in_file). Its own value wins over a folder's.
    pub fn fill(&self, row: &[u8], out: &mut Vec<u8>) -> Result {
        let start = out.len();
        begin_row(out, self.cells.len());
        let columns = self.schema.columns.iter().zip(&self.cells);
        for (id, ((column, of_path), own)) in columns.zip(Cells::new(row)?).enumerate() {
            match (of_path, own?.1) {
                (Some(cell), own) if own.is_null() || column.hints.is_file => {
                    out.extend_from_slice(cell.as_ref().map_err(String::clone)?);
                }
                (_, own) => write_cell(out, id, own),
            }
        }
        self.schema.check_row(&out[start..])
    }
}
