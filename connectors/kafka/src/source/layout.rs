//! Which part of a record each column takes.

use std::sync::Arc;

use flow_connector_api::{ConnectorContext, Decoder, Encoded};
use flow_core::error::Place;
use flow_core::record::{Encoder, FlowType};
use flow_core::row::{Cell, Cells, begin_row, write_cell};
use flow_core::schema::{Column, Notation, Schema, Type};
use flow_core::table::{Op, Table};
use flow_core::yson::{Map, Yson};
use flow_core::{Result, bail, jiff};
use flow_formats::{ChangeColumns, ChangeParser, Dialect, RowParser, write_column};
use flow_registry::{Decoding, is_framed};
use rdkafka::Message;
use rdkafka::message::BorrowedMessage;
use serde::de::IgnoredAny;

use super::registered::{Parts, Registered};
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
    pub registered: Option<Registered>,
    /// For what a block holds: values if it is plain, or else encoded rows.
    pub decoder: Decoder,
}

pub struct Parsers<'l> {
    value: RowParser<'l>,
    changes: Option<ChangeParser<'l>>,
    framed: Decoding<'l>,
}

fn seconds_of(record: &BorrowedMessage<'_>) -> u64 {
    record.timestamp().to_millis().map_or(0, |millis| millis.max(0).unsigned_abs() / 1000)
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
    let time = seconds_of(record);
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
        let mut in_value = Schema::from_iter(in_value.cloned());
        if fields.iter().any(Option::is_some) {
            // A part of a table's row is no edit of it.
            in_value.columns.iter_mut().for_each(|column| column.hints.key_place = None);
        }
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
        Ok(Self {
            schema: schema.clone(),
            fields,
            in_value,
            table,
            dialect,
            registered: None,
            decoder,
        })
    }

    /// The same, for values in a registry's framing.
    pub fn registered(mut self, registered: Registered) -> Self {
        if self.is_plain() {
            self.decoder = Arc::clone(&registered.values).into();
        }
        Self { registered: Some(registered), ..self }
    }

    /// Gets what it takes to decode a record. The inner error makes that a bad row.
    #[inline]
    pub fn prepare(&self, parts: &mut Parts<'_>, context: &ConnectorContext) -> Result<Result> {
        let Some(registered) = &self.registered else {
            let lacks_registry = self.dialect.is_json()
                && !self.in_value.columns.is_empty()
                && parts.value.as_deref().is_some_and(is_framed);
            return Ok(if lacks_registry {
                Err("it begins with a schema's id; add `?registry=URL`".into())
            } else {
                Ok(())
            });
        };
        let is_delete = self.table.is_some() && parts.value.is_none();
        registered.fetch(
            parts,
            is_delete || self.fields.iter().any(|field| matches!(field, Some(Field::Key))),
            context,
        )
    }

    /// A bad record's value, as its dead letter has it.
    pub fn shown(&self, parts: &Parts<'_>) -> Vec<u8> {
        let value = parts.value.as_deref().unwrap_or_default();
        let json =
            self.registered.as_ref().and_then(|registered| registered.values.json_of(value).ok());
        json.unwrap_or_else(|| value.to_vec())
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
            framed: Decoding::new(
                &self.in_value,
                self.table.as_ref().filter(|_| self.is_all_in_value()).map(ChangeColumns::parser),
            ),
        }
    }

    /// Appends a record's row, or its edit of a table. Only a topic with one partition `is_in_order`.
    pub fn encode(
        &self,
        parts: &Parts<'_>,
        parsers: &mut Parsers<'_>,
        is_in_order: bool,
        out: &mut Vec<u8>,
    ) -> Result {
        let Some((columns, changes)) = self.table.as_ref().zip(parsers.changes.as_mut()) else {
            return self.encode_fields(parts, parsers, out);
        };
        let start = out.len();
        match (&parts.value, &self.registered, &parts.framed_key) {
            (None, Some(registered), Some(key)) => {
                let deleted = parsers.framed.write_delete(
                    &registered.keys,
                    key,
                    seconds_of(parts.record),
                    out,
                );
                deleted.at(|| "the key of a record with no value")?
            }
            (None, ..) => write_tombstone(parts.record, &columns.table, changes, out)?,
            _ if !self.is_all_in_value() => self.encode_fields(parts, parsers, out)?,
            (Some(value), Some(registered), _) => {
                parsers.framed.write(&registered.values, value, out)?
            }
            (Some(value), None, _) => changes.parse(&self.dialect, value, out)?,
        }
        if !is_in_order && columns.table.read_edit(&out[start..])?.op == Op::Sweep {
            bail!(
                "a truncation has no order with the changes in the topic's other partitions; delete the rows one by one, or use one partition"
            );
        }
        Ok(())
    }

    fn encode_fields(
        &self,
        parts: &Parts<'_>,
        parsers: &mut Parsers<'_>,
        out: &mut Vec<u8>,
    ) -> Result {
        let record = parts.record;
        let mut decoded = Vec::new();
        match (parts.value.as_ref().filter(|_| !self.in_value.columns.is_empty()), &self.registered)
        {
            (Some(value), Some(registered)) => {
                parsers.framed.write(&registered.values, value, &mut decoded)?
            }
            (Some(value), None) => parsers.value.parse(&self.dialect, value, &mut decoded)?,
            (None, _) => begin_row(&mut decoded, 0),
        }
        let mut cells = Cells::new(&decoded)?;

        let start = out.len();
        begin_row(out, self.fields.len());
        for (id, (column, field)) in self.schema.columns.iter().zip(&self.fields).enumerate() {
            match field {
                Some(Field::Key)
                    if let Some((registered, key)) =
                        self.registered.as_ref().zip(parts.framed_key.as_ref()) =>
                {
                    write_column(
                        &registered.keys.text_of(key).at(|| "its key")?,
                        column,
                        false,
                        &mut Encoder::new(out, id),
                    )?
                }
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
