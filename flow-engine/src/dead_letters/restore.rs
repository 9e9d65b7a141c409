//! From a dead letter back to the input that it was.

use std::path::Path;
use std::sync::Arc;

use flow_core::error::Place;
use flow_core::record::{Binding, Record, Row};
use flow_core::row::{Cell, write_row};
use flow_core::schema::{Schema, Type, Wire};
use flow_core::seam::Role;
use flow_core::wording::choices;
use flow_core::yson::Yson;
use flow_core::{Result, bail};
use flow_formats::{
    ChangeColumns, Dialect, FileFormat, Header as FileHeader, PathColumns, RowParser,
};

use super::letter::DeadLetterRow;
use super::read::Posted;
use crate::ids::parse_id;
use crate::messages::Header;
use crate::plan::{Node, Plan};

/// Who alone is given a letter. Streams are by their index in the plan.
#[derive(Clone, PartialEq)]
pub enum Addressee {
    /// `partition` is the key of a source's rows.
    Node {
        node: usize,
        stream: usize,
        partition: Vec<u8>,
    },
    Sink {
        stream: usize,
    },
}

pub struct Restored {
    pub to: Addressee,
    pub payload: Vec<u8>,
    pub header: Header,
}

pub fn restore(plan: &Plan, posted: &Posted, now: u64) -> Result<Restored> {
    let letter = &posted.letter;
    let mut header = Header {
        // An outside service then sees the id that it saw when the input failed.
        id: letter.message_id.as_deref().map_or(posted.identity, parse_id),
        event_time: letter.event_time.unwrap_or(now),
        ..Header::default()
    };
    let Some(computation) = &letter.computation else { return for_sink(plan, letter, header) };

    let renamed = plan
        .nodes
        .iter()
        .position(|node| node.definition.is_some_and(|code| code.was == Some(computation)));
    let index = renamed.map_or_else(|| plan.node(computation), Ok)?;
    let node = &plan.nodes[index];
    let local = stream_of(node, &letter.stream)?;
    let input = &node.contract.streams[local];
    let mut partition = Vec::new();
    let payload = match (input.role, &input.schema) {
        (Role::Source, Some(schema)) => {
            partition = partition_of(node, letter)?;
            of_source(letter, schema)?
        }
        (_, Some(schema)) => {
            let payload = match &posted.message {
                Some(message) => encode(schema, message).at(|| "its `message`")?,
                None => parse(schema, &Dialect::JsonMessage, letter.row.as_deref())?,
            };
            if letter.event_time.is_none() {
                header.event_time =
                    plan.event_time_in(node.global[local], &payload, now).unwrap_or(now);
            }
            payload
        }
        (role, None) => {
            header.trigger = if role == Role::Timer { trigger_of(posted)? } else { 0 };
            let key = letter.key.as_ref().map(String::as_bytes);
            parse(&node.contract.key, &Dialect::JsonMessage, key).at(|| "its `key`")?
        }
    };
    let to = Addressee::Node { node: index, stream: node.global[local], partition };
    Ok(Restored { to, payload, header })
}

fn for_sink(plan: &Plan, letter: &DeadLetterRow, header: Header) -> Result<Restored> {
    let found = plan.streams.iter().enumerate().find_map(|(index, stream)| {
        let writer = &plan.nodes[stream.writer].contract;
        let local = writer.stream(&letter.stream).filter(|_| stream.name == letter.stream)?;
        Some((index, writer.streams[local].schema.as_ref()?))
    });
    let (stream, schema) =
        found.ok_or_else(|| format!("there is no stream `{}`", letter.stream))?;
    let payload = parse(schema, &Dialect::JsonMessage, letter.row.as_deref())?;
    Ok(Restored { to: Addressee::Sink { stream }, payload, header })
}

/// Its index in the node's contract. A timer's name may have its computation's before it.
fn stream_of(node: &Node, name: &str) -> Result<usize> {
    let read = || {
        node.contract.streams.iter().enumerate().filter(|(_, stream)| stream.role != Role::Output)
    };
    let own_name = name.rsplit('/').next().unwrap_or(name);
    let found = read().find(|(_, stream)| stream.id == own_name || stream.role == Role::Source);
    found.map(|(index, _)| index).ok_or_else(|| {
        let known = choices(own_name, read().map(|(_, stream)| stream.id.as_str()));
        format!("`{}` does not read `{name}`; {known}", node.spec.id).into()
    })
}

fn partition_of(node: &Node, letter: &DeadLetterRow) -> Result<Vec<u8>> {
    match &letter.key {
        Some(key) => parse(&node.stored_key(), &Dialect::JsonMessage, Some(key.as_bytes()))
            .at(|| "its `key`"),
        None if node.is_stateful() => {
            bail!(
                "`{}` keeps state by partition; give the letter a `key` such as {{\"partition\":\"0\"}}",
                node.spec.id
            )
        }
        None => {
            let mut key = Vec::new();
            write_row(&mut key, &[Cell::String(b"")]);
            Ok(key)
        }
    }
}

/// Its file's path fills what it did when the row was first read.
fn of_source(letter: &DeadLetterRow, schema: &Schema) -> Result<Vec<u8>> {
    let read = |schema| parse(schema, &dialect_of(letter, schema)?, letter.row.as_deref());
    let file = letter.file.as_deref();
    let Some(path) = file.and_then(|file| PathColumns::of(file, &Arc::new(schema.clone()))) else {
        return read(schema);
    };
    let mut row = Vec::new();
    path.fill(&read(&path.in_file)?, &mut row)?;
    Ok(row)
}

fn dialect_of(letter: &DeadLetterRow, schema: &Schema) -> Result<Dialect> {
    let format = FileFormat::of(Path::new(letter.file.as_deref().unwrap_or_default()));
    let row = letter.row.as_deref().unwrap_or_default();
    let is_json =
        || row.starts_with(b"{") && serde_json::from_slice::<serde::de::IgnoredAny>(row).is_ok();
    match (&letter.header, format) {
        (_, FileFormat::Text) => Dialect::text(schema),
        _ if is_json() => Ok(Dialect::JsonMessage),
        (Some(header), _) => {
            // The row is the sample that tells how numbers are written.
            let found =
                FileHeader::find(&[header, &b"\n"[..], row].concat(), format, schema, true)?;
            Ok(Dialect::Delimited(found.ok_or("its `header` is empty")?.0))
        }
        (None, FileFormat::Csv | FileFormat::Tsv) => {
            bail!(
                "its `row` cannot be read without its file's header; add that as `header`, or write the row as JSON"
            )
        }
        (None, FileFormat::Yson) => Ok(Dialect::Yson),
        _ if flow_core::yson::from_slice::<flow_core::yson::Map>(row).is_ok() => Ok(Dialect::Yson),
        _ => Ok(Dialect::JsonMessage),
    }
}

fn parse(schema: &Schema, dialect: &Dialect, text: Option<&[u8]>) -> Result<Vec<u8>> {
    let mut row = Vec::new();
    let text = text.ok_or("it has nothing to replay")?;
    match ChangeColumns::of(schema) {
        Some(table) => table.parser().parse(dialect, text, &mut row)?,
        None => RowParser::new(schema).parse(dialect, text, &mut row)?,
    }
    Ok(row)
}

fn trigger_of(posted: &Posted) -> Result<u64> {
    let in_row = || serde_json::from_slice::<Yson>(posted.letter.row.as_ref()?).ok();
    let fields = posted.message.clone().or_else(in_row);
    Ok(fields
        .as_ref()
        .and_then(|fields| fields.get("trigger"))
        .ok_or("it has no `trigger`")?
        .parse()?)
}

/// `message` has the columns as YTsaurus holds them.
fn encode(schema: &Schema, message: &Yson) -> Result<Vec<u8>> {
    let mut columns = Row::default();
    for column in &schema.columns {
        if let Some(value) = message.get(&column.name) {
            columns.set(&column.name, with_bytes(value, &column.ty));
        }
    }
    let mut row = Vec::new();
    Binding::writer(Row::TYPE, schema)?.encode(&columns, None, &mut row)?;
    schema.check_row(&row)?;
    Ok(row)
}

/// JSON has bytes that are no text as a list of numbers.
fn with_bytes(value: &Yson, ty: &Type) -> Yson {
    let Yson::List(items) = value else { return value.clone() };
    let each = |types: &mut dyn Iterator<Item = &Type>| {
        items.iter().zip(types).map(|(item, ty)| with_bytes(item, ty)).collect()
    };
    match ty.required() {
        Type::List(item) => each(&mut std::iter::repeat(&**item)),
        option @ Type::Optional(_) => each(&mut std::iter::repeat(option)),
        Type::Tuple(types) => each(&mut types.iter()),
        Type::Struct(members) => each(&mut members.iter().map(|member| &member.ty)),
        Type::Dict(key, value) => {
            each(&mut std::iter::repeat(&Type::Tuple(vec![(**key).clone(), (**value).clone()])))
        }
        other if other.wire() == Wire::String => {
            value.parse().map_or_else(|_| value.clone(), Yson::String)
        }
        _ => value.clone(),
    }
}
