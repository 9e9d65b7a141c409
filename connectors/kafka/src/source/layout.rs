//! Which part of a record each column takes.

use std::sync::Arc;

use flow_connector_api::{Decoder, Encoded};
use flow_core::error::Place;
use flow_core::record::{Encoder, FlowType};
use flow_core::row::{Cell, Cells, begin_row, write_cell};
use flow_core::schema::{Column, Notation, Schema, Type};
use flow_core::table::{Op, Table};
use flow_core::yson::{Map, Yson};
use flow_core::{Result, bail, jiff};
use flow_formats::{ChangeColumns, ChangeParser, Dialect, RowParser, write_column};
use rdkafka::Message;
use rdkafka::message::BorrowedMessage;
use serde::de::IgnoredAny;

use crate::native;

#[derive(Clone, Copy)]
pub enum ValueFormat {
    Json,
    Yson,
    /// The bytes are one column.
    Raw,
}

/// A part of a record that fills a column by itself.
#[derive(Clone, Copy)]
pub enum Field {
    Key,
    Value,
    /// As a map. Of several with one name, the last counts.
    Headers,
    Partition,
    Offset,
    /// The timestamp, in this unit if its column is a plain number.
    Millis,
    Seconds,
    Zero,
    Null,
}

pub struct Layout {
    schema: Schema,
    /// By column; `None` for those that are decoded from the value.
    fields: Vec<Option<Field>>,
    in_value: Schema,
    /// Present if the rows are a table's.
    table: Option<ChangeColumns>,
    dialect: Arc<Dialect>,
    /// For what a block holds: values if it is plain, or else encoded rows.
    pub decoder: Decoder,
}

pub struct Parsers<'l> {
    value: RowParser<'l>,
    changes: Option<ChangeParser<'l>>,
}

/// The record's key is the primary key: a JSON object, or the value of its one column.
fn write_tombstone(
    record: &BorrowedMessage<'_>,
    table: &Table,
    changes: &mut ChangeParser<'_>,
    out: &mut Vec<u8>,
) -> Result {
    let key = record
        .key()
        .ok_or("a record with no value deletes the row of its key, and this has no key")?;
    let time =
        record.timestamp().to_millis().map_or(0, |millis| millis.max(0).unsigned_abs() / 1000);
    let is_object = key.starts_with(b"{") && serde_json::from_slice::<IgnoredAny>(key).is_ok();
    let ([position], false) = (&table.key[..], is_object) else {
        return changes.parse_delete(key, time, out).at(|| "the key of a record with no value");
    };
    let unquoted = serde_json::from_slice::<String>(key);
    let mut row = Vec::new();
    begin_row(&mut row, 1);
    let text = unquoted.as_ref().map_or(key, String::as_bytes);
    write_column(text, &table.row.columns[*position], false, &mut Encoder::new(&mut row, 0))
        .at(|| "the key of a record with no value")?;
    let start = out.len();
    table.write_delete(&row, time, out)?;
    table.check_edit(&out[start..])
}

impl Layout {
    pub fn new(schema: &Schema, fields: Vec<Option<Field>>, format: ValueFormat) -> Result<Self> {
        let columns = schema.columns.iter().zip(&fields);
        let in_value = columns.filter(|(_, field)| field.is_none()).map(|(column, _)| column);
        let in_value = Schema::from_iter(in_value.cloned());
        let dialect = Arc::new(match format {
            ValueFormat::Json => Dialect::JsonMessage,
            ValueFormat::Yson => Dialect::Yson,
            ValueFormat::Raw => Dialect::text(&in_value).map_err(|_| {
                format!("`format=raw` fills one column, but the rows have {in_value}; parse the bytes in a `source` computation")
            })?,
        });
        let table = ChangeColumns::of(schema);
        let decoder = match table.is_none() && fields.iter().all(Option::is_none) {
            true => Arc::clone(&dialect).into(),
            false => Decoder::new(Encoded { is_checked: true }),
        };
        Ok(Self { schema: schema.clone(), fields, in_value, table, dialect, decoder })
    }

    /// Whether the value is the whole row, which the engine can then decode on all its threads.
    pub fn is_plain(&self) -> bool {
        self.table.is_none() && self.is_all_in_value()
    }

    fn is_all_in_value(&self) -> bool {
        self.in_value.columns.len() == self.fields.len()
    }

    pub fn parsers(&self) -> Parsers<'_> {
        Parsers {
            value: RowParser::new(&self.in_value),
            changes: self.table.as_ref().map(ChangeColumns::parser),
        }
    }

    /// Appends a record's row, or its edit of a table. Only a topic with one partition `is_in_order`.
    pub fn encode(
        &self,
        record: &BorrowedMessage<'_>,
        parsers: &mut Parsers<'_>,
        is_in_order: bool,
        out: &mut Vec<u8>,
    ) -> Result {
        let start = out.len();
        match (self.table.as_ref().zip(parsers.changes.as_mut()), record.payload()) {
            (Some((columns, changes)), None) => {
                write_tombstone(record, &columns.table, changes, out)
            }
            (Some((columns, changes)), Some(value)) if self.is_all_in_value() => {
                changes.parse(&self.dialect, value, out)?;
                if !is_in_order && columns.table.read_edit(&out[start..])?.op == Op::Sweep {
                    bail!(
                        "a truncation has no order with the changes in the topic's other partitions; delete the rows one by one, or use one partition"
                    );
                }
                Ok(())
            }
            _ => self.encode_fields(record, &mut parsers.value, out),
        }
    }

    fn encode_fields(
        &self,
        record: &BorrowedMessage<'_>,
        parser: &mut RowParser<'_>,
        out: &mut Vec<u8>,
    ) -> Result {
        let mut decoded = Vec::new();
        match record.payload().filter(|_| !self.in_value.columns.is_empty()) {
            Some(value) => parser.parse(&self.dialect, value, &mut decoded)?,
            None => begin_row(&mut decoded, 0),
        }
        let mut cells = Cells::new(&decoded)?;

        let start = out.len();
        begin_row(out, self.fields.len());
        for (id, (column, field)) in self.schema.columns.iter().zip(&self.fields).enumerate() {
            match field {
                Some(field) => field.write(record, column, id, out)?,
                None => write_cell(
                    out,
                    id,
                    cells.next().transpose()?.map_or(Cell::Null, |(_, cell)| cell),
                ),
            }
        }
        self.schema.check_row(&out[start..])
    }
}

impl Field {
    fn write(
        self,
        record: &BorrowedMessage<'_>,
        column: &Column,
        id: usize,
        out: &mut Vec<u8>,
    ) -> Result {
        let millis = || record.timestamp().to_millis();
        let mut text = |text: Option<&[u8]>| {
            let mut encoder = Encoder::new(out, id);
            match text {
                Some(text) => write_column(text, column, false, &mut encoder),
                None => encoder.scalar(Cell::Null, &column.ty),
            }
        };
        let number = match self {
            Self::Key => return text(record.key()),
            Self::Value => return text(record.payload()),
            Self::Headers => return text(Some(&serde_json::to_vec(&headers(record)?)?)),
            Self::Millis | Self::Seconds
                if is_time(column)
                    && let Some(millis) = millis() =>
            {
                let time = jiff::Timestamp::from_millisecond(millis)?;
                return time
                    .encode(&column.ty, &mut Encoder::new(out, id))
                    .at(|| format!("column `{}`", column.name));
            }
            Self::Millis => millis(),
            Self::Seconds => millis().map(|millis| millis / 1000),
            Self::Partition => Some(record.partition().into()),
            Self::Offset => Some(record.offset()),
            Self::Zero => Some(0),
            Self::Null => None,
        };
        text(number.map(|number| number.to_string()).as_ref().map(String::as_bytes))
    }
}

fn is_time(column: &Column) -> bool {
    let is_time_as_text = matches!(column.ty.required(), Type::String | Type::Utf8)
        && !matches!(column.hints.notation, None | Some(Notation::Digits));
    column.ty.time_scale().is_some() || is_time_as_text
}

fn headers(record: &BorrowedMessage<'_>) -> Result<Yson> {
    let mut map = Map::default();
    for (name, value) in native::headers(record) {
        let name = name
            .to_str()
            .map_err(|_| "a header's name is not UTF-8; read the topic without `headers=`")?;
        map.insert(name, value.map_or(Yson::Entity, |value| Yson::String(value.to_vec())));
    }
    Ok(Yson::Map(map))
}
