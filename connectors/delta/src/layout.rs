//! How rows of some columns go into a table: which are partitions, which are in its files, and which are new.

use std::sync::Arc;

use flow_core::error::Place;
use flow_core::record::Encoder;
use flow_core::row::{Cell, Cells, begin_row};
use flow_core::schema::{Column, ReadableCell, Schema, Type};
use flow_core::wording::{choices, list};
use flow_core::{Result, bail};
use serde_json::{Value as Json, json};

use crate::types::{column_of, convert, field_json, fits, stored};

/// A row's value for each partition column, as the log has it.
pub type Partition = Vec<Option<String>>;

pub struct Layout {
    pub rows: Arc<Schema>,
    pub in_files: Part,
    pub partitions: Part,
    /// Present if the table's `metaData` must become this first.
    pub new_metadata: Option<Json>,
}

/// Some columns as the table has them, and where the rows have each.
#[derive(Default)]
pub struct Part {
    pub columns: Schema,
    places: Vec<usize>,
}

/// That of a new table.
pub fn metadata(rows: &Schema, partitions: &[String], now: i64) -> Json {
    let fields = rows
        .columns
        .iter()
        .map(|column| field_json(&Column::new(&column.name, stored(&column.ty))));
    json!({
        "id": flow_core::uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).as_uuid(),
        "format": { "provider": "parquet", "options": {} },
        "schemaString": json!({ "type": "struct", "fields": Vec::from_iter(fields) }).to_string(),
        "partitionColumns": partitions,
        "configuration": {},
        "createdTime": now,
    })
}

/// Where the rows have a table's column. Delta's names match in any letter case.
fn place_of(rows: &Schema, name: &Json) -> Option<usize> {
    rows.names().position(|own| name.as_str().is_some_and(|name| own.eq_ignore_ascii_case(name)))
}

/// Adds the optional columns that `fields` lacks, and names the required ones, which cannot be added.
fn add_new_columns(rows: &Schema, fields: &mut Vec<Json>) -> Vec<String> {
    let mut misfits = Vec::new();
    for (index, column) in rows.columns.iter().enumerate() {
        if fields.iter().any(|field| place_of(rows, &field["name"]) == Some(index)) {
            continue;
        }
        if column.ty.is_optional() {
            fields.push(field_json(&Column::new(&column.name, stored(&column.ty))));
        } else {
            misfits.push(format!(
                "it has no column `{}`, and only one that is an `Option` is added",
                column.name
            ));
        }
    }
    misfits
}

impl Layout {
    /// Names every column that does not fit.
    pub fn new(rows: &Arc<Schema>, metadata: &Json) -> Result<Self> {
        let mut schema: Json =
            serde_json::from_str(metadata["schemaString"].as_str().unwrap_or_default())
                .at(|| "its schema")?;
        let fields = schema["fields"].as_array_mut().ok_or("its schema has no fields")?;
        let known = fields.len();
        let mut misfits = add_new_columns(rows, fields);
        let partitioned = metadata["partitionColumns"].as_array().map_or(&[][..], Vec::as_slice);
        if let Some(name) =
            partitioned.iter().find(|name| place_of(rows, name).is_none()).and_then(Json::as_str)
        {
            bail!(
                "the rows have no column `{name}` to partition by; {}",
                choices(name, rows.names())
            );
        }
        let mut layout = Self {
            rows: Arc::clone(rows),
            in_files: Part::default(),
            partitions: Part::default(),
            new_metadata: None,
        };
        misfits.extend(fields.iter().filter_map(|field| layout.place(field, partitioned).err()));
        if !misfits.is_empty() {
            bail!("the table does not fit: {}; alter it, or name another", misfits.join("; "));
        }
        layout.check_partitions()?;
        if fields.len() > known {
            layout.new_metadata.insert(metadata.clone())["schemaString"] =
                schema.to_string().into();
        }
        Ok(layout)
    }

    /// Notes where one of the table's fields is filled from, or says why it cannot be.
    fn place(&mut self, field: &Json, partitioned: &[Json]) -> Result<(), String> {
        let name = field["name"].as_str().unwrap_or_default();
        let Some(place) = place_of(&self.rows, &field["name"]) else {
            let is_nullable = field["nullable"] == true;
            return if is_nullable {
                Ok(())
            } else {
                Err(format!("`{name}` needs a value, and the rows have no such column"))
            };
        };
        let ours = &self.rows.columns[place].ty;
        let Some(column) = column_of(field).filter(|column| fits(&stored(ours), &column.ty)) else {
            return Err(format!("`{name}` is {}, which does not hold {ours}", field["type"]));
        };
        let part = if partitioned.contains(&field["name"]) {
            &mut self.partitions
        } else {
            &mut self.in_files
        };
        part.columns.columns.push(column);
        part.places.push(place);
        Ok(())
    }

    fn check_partitions(&self) -> Result {
        let is_unfit = |ty: &Type| {
            ty.range().is_none()
                && !matches!(ty.required(), Type::Utf8 | Type::Boolean | Type::Decimal { .. })
        };
        let unfit = Vec::from_iter(
            self.partitions
                .columns
                .columns
                .iter()
                .filter(|column| is_unfit(&column.ty))
                .map(|column| &column.name),
        );
        if !unfit.is_empty() || self.in_files.places.is_empty() {
            bail!(
                "a table is partitioned by text, an integer, a date or a flag, and needs another column too; it has {}",
                list(self.partitions.columns.names())
            );
        }
        Ok(())
    }

    /// A row's partition, and the row as a file has it. An error says why the table cannot take it.
    pub fn split(&self, row: &[u8]) -> Result<(Partition, Vec<u8>)> {
        let cells = Cells::collect(row, self.rows.columns.len())?;
        let values = self.partitions.row_of(&self.rows, &cells)?;
        let text = |(column, cell): (&Column, Result<(usize, Cell<'_>)>)| {
            partition_text(&column.ty, cell?.1).at(|| format!("column `{}`", column.name))
        };
        let partition = self
            .partitions
            .columns
            .columns
            .iter()
            .zip(Cells::new(&values)?)
            .map(text)
            .collect::<Result<_>>()?;
        Ok((partition, self.in_files.row_of(&self.rows, &cells)?))
    }
}

impl Part {
    fn row_of(&self, rows: &Schema, cells: &[Cell<'_>]) -> Result<Vec<u8>> {
        let mut row = Vec::new();
        begin_row(&mut row, self.places.len());
        for (id, (column, &place)) in self.columns.columns.iter().zip(&self.places).enumerate() {
            convert(
                cells[place],
                &rows.columns[place].ty,
                &column.ty,
                &mut Encoder::new(&mut row, id),
            )
            .at(|| format!("column `{}`", column.name))?;
        }
        self.columns.check_row(&row).map(|()| row)
    }
}

fn partition_text(ty: &Type, cell: Cell<'_>) -> Result<Option<String>> {
    let json = serde_json::to_string(&ReadableCell(ty, cell))?;
    Ok(match cell {
        Cell::Null => None,
        Cell::String([]) => bail!(
            "Delta would read an empty partition value as null; give it some text, or make it `None`"
        ),
        _ => Some(serde_json::from_str(&json).unwrap_or(json)),
    })
}
