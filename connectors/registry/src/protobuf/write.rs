//! Our columns as a `.proto` file, and rows in its wire format.

use std::collections::BTreeSet;
use std::fmt::Write;

use flow_core::error::Place;
use flow_core::row::{Cell, Cells};
use flow_core::schema::{Column, Schema, TimeScale, Type, Wire};
use flow_core::time::utc_clock;
use flow_core::{Result, bail, decimal, uuid, varint};
use flow_formats::avro::check_name;
use flow_formats::typed::{items, plain, present, twos_complement};

use super::decode::{EIGHT_BYTES, FOUR_BYTES, SIZED, VARINT};
use super::schema::{Kind, Message, ProtoSchema};

const SECOND_MICROS: i128 = 1_000_000;

#[derive(Default)]
pub struct MessageWriter(Vec<FieldWriter>);

struct FieldWriter {
    column: Column,
    number: u32,
    /// For the struct that it is, or has as items or values.
    members: MessageWriter,
}

/// Writes the text. A field keeps the number that it has in the subject's latest version.
struct Declarer<'s> {
    latest: Option<&'s ProtoSchema>,
    imports: BTreeSet<&'static str>,
}

impl<'s> Declarer<'s> {
    fn message(
        &mut self,
        name: &str,
        members: &[Column],
        known: Option<&'s Message>,
    ) -> Result<(String, MessageWriter)> {
        let mut next_number = known.map_or(1, |known| known.next_number);
        let mut text = format!("message {name} {{\n");
        let mut fields = Vec::new();
        for member in members {
            check_name(&member.name)?;
            let before = known
                .and_then(|known| known.fields.iter().find(|field| field.names[0] == member.name));
            let number = before.map_or(next_number, |field| field.number);
            next_number = next_number.max(number + 1);
            let inner = before.and_then(|field| self.message_of(&field.kind));
            let (ty, members) = self
                .field_type(member, inner, &mut text)
                .at(|| format!("column `{}`", member.name))?;
            writeln!(text, "{ty} {} = {number};", member.name)?;
            fields.push(FieldWriter { column: member.clone(), number, members });
        }
        // The numbers of fields that are gone must never be given to others.
        let last = fields.iter().map(|field| field.number).max().unwrap_or(0);
        if last + 1 < next_number {
            writeln!(text, "reserved {};", next_number - 1)?;
        }
        Ok((text + "}\n", MessageWriter(fields)))
    }

    fn message_of(&self, kind: &Kind) -> Option<&'s Message> {
        let Kind::Message(index) = kind else { return None };
        let message = &self.latest?.messages[*index];
        if message.is_map_entry {
            self.message_of(&message.fields.get(1)?.kind)
        } else {
            Some(message)
        }
    }

    /// A message that it needs is declared in `text`.
    fn field_type(
        &mut self,
        member: &Column,
        known: Option<&'s Message>,
        text: &mut String,
    ) -> Result<(String, MessageWriter)> {
        let (before, single, after) = match member.ty.required() {
            Type::List(item) => ("repeated ".to_owned(), &**item, ""),
            Type::Dict(key, value)
                if **key == Type::Utf8
                    || key.range().is_some()
                        && key.time_scale().is_none()
                        && !key.is_optional() =>
            {
                (format!("map<{}, ", self.single_type(key)?), &**value, ">")
            }
            other => (if member.ty.is_optional() { "optional " } else { "" }.to_owned(), other, ""),
        };
        let Type::Struct(members) = single else {
            return Ok((
                format!("{before}{}{after}", self.single_type(single)?),
                MessageWriter::default(),
            ));
        };
        let name = format!("Of_{}", member.name);
        let (declaration, writer) = self.message(&name, members, known)?;
        text.push_str(&declaration);
        Ok((format!("{before}{name}{after}"), writer))
    }

    fn single_type(&mut self, ty: &Type) -> Result<&'static str> {
        let mut imported = |file, name| {
            self.imports.insert(file);
            name
        };
        Ok(match ty {
            Type::Int8 | Type::Int16 | Type::Int32 => "int32",
            Type::Uint8 | Type::Uint16 | Type::Uint32 => "uint32",
            Type::Int64 => "int64",
            Type::Uint64 => "uint64",
            Type::Float => "float",
            Type::Double => "double",
            Type::Boolean => "bool",
            Type::String => "bytes",
            Type::Utf8 | Type::Json | Type::Uuid => "string",
            Type::Decimal { .. } => {
                imported("confluent/type/decimal.proto", ".confluent.type.Decimal")
            }
            Type::Date | Type::Date32 => imported("google/type/date.proto", ".google.type.Date"),
            Type::Interval | Type::Interval64 => {
                imported("google/protobuf/duration.proto", ".google.protobuf.Duration")
            }
            Type::Datetime | Type::Datetime64 | Type::Timestamp | Type::Timestamp64 => {
                imported("google/protobuf/timestamp.proto", ".google.protobuf.Timestamp")
            }
            _ => bail!(
                "Protobuf has no place for {ty} there; put it in a struct, or use `format=avro`"
            ),
        })
    }
}

impl MessageWriter {
    /// Also gives the text of its file.
    pub fn new(
        name: &str,
        columns: &Schema,
        latest: Option<&ProtoSchema>,
    ) -> Result<(String, Self)> {
        let known = latest.and_then(|latest| Some(&latest.messages[*latest.top.first()?]));
        let full_name = known.map_or(name, |known| &known.full_name);
        let (package, name) = full_name.rsplit_once('.').unwrap_or(("", full_name));
        let mut declarer = Declarer { latest, imports: BTreeSet::new() };
        let (message, writer) = declarer.message(name, &columns.columns, known)?;
        let mut text = "syntax = \"proto3\";\n".to_owned();
        text.extend((!package.is_empty()).then(|| format!("package {package};\n")));
        text.extend(declarer.imports.iter().map(|file| format!("import \"{file}\";\n")));
        Ok((text + &message, writer))
    }

    /// Appends the path of the file's first message, and then the row.
    pub fn encode_row(&self, row: &[u8], out: &mut Vec<u8>) -> Result {
        out.push(0);
        self.encode(Cells::collect(row, self.0.len())?, out)
    }

    fn encode(&self, cells: Vec<Cell<'_>>, out: &mut Vec<u8>) -> Result {
        for (field, cell) in self.0.iter().zip(cells) {
            field.encode(cell, out).at(|| format!("column `{}`", field.column.name))?;
        }
        Ok(())
    }
}

impl FieldWriter {
    fn encode(&self, cell: Cell<'_>, out: &mut Vec<u8>) -> Result {
        match present(&self.column.ty, cell)? {
            None => Ok(()),
            Some((Type::List(item), list)) => items(list)?
                .into_iter()
                .try_for_each(|cell| self.value(self.number, item, cell, out)),
            Some((Type::Dict(key, value), pairs)) => {
                items(pairs)?.into_iter().try_for_each(|pair| {
                    let mut entry = Vec::new();
                    for ((number, ty), cell) in [(1, key), (2, value)].into_iter().zip(items(pair)?)
                    {
                        self.value(number, ty, cell, &mut entry)?;
                    }
                    write_sized(self.number, &entry, out);
                    Ok(())
                })
            }
            Some((ty, cell)) => self.value(self.number, ty, cell, out),
        }
    }

    fn value(&self, number: u32, ty: &Type, cell: Cell<'_>, out: &mut Vec<u8>) -> Result {
        if ty.wire() != Wire::Composite {
            return plain(cell, |cell| write_single(number, ty, cell, out));
        }
        let mut message = Vec::new();
        self.members.encode(items(cell)?, &mut message)?;
        write_sized(number, &message, out);
        Ok(())
    }
}

fn write_tag(number: u32, wire: u64, out: &mut Vec<u8>) {
    varint::write(out, u64::from(number) << 3 | wire);
}

fn write_integer(number: u32, value: i128, out: &mut Vec<u8>) {
    write_tag(number, VARINT, out);
    varint::write(out, value as u64);
}

fn write_sized(number: u32, bytes: &[u8], out: &mut Vec<u8>) {
    write_tag(number, SIZED, out);
    varint::write(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// The fields of the well-known message for a date or a time.
fn time_fields(count: i128, scale: TimeScale) -> Result<Vec<i128>> {
    let micros = count * scale.micros();
    Ok(match scale {
        TimeScale::Interval => vec![micros / SECOND_MICROS, micros % SECOND_MICROS * 1000],
        TimeScale::Seconds | TimeScale::Micros => {
            vec![micros.div_euclid(SECOND_MICROS), micros.rem_euclid(SECOND_MICROS) * 1000]
        }
        TimeScale::Days => {
            let date = utc_clock(micros)
                .filter(|date| date.year() > 0)
                .ok_or("Protobuf has only the years 1 to 9999")?;
            vec![date.year().into(), date.month().into(), date.day().into()]
        }
    })
}

fn write_single(number: u32, ty: &Type, cell: Cell<'_>, out: &mut Vec<u8>) -> Result {
    let mut message = Vec::new();
    match (ty, cell, cell.integer()) {
        (_, _, Some(count)) if let Some(scale) = ty.time_scale() => {
            (1..)
                .zip(time_fields(count, scale)?)
                .for_each(|(number, part)| write_integer(number, part, &mut message));
            write_sized(number, &message, out);
        }
        (_, _, Some(value)) => write_integer(number, value, out),
        (_, Cell::Bool(flag), _) => write_integer(number, flag.into(), out),
        (Type::Float, Cell::Double(value), _) => {
            write_tag(number, FOUR_BYTES, out);
            out.extend((value as f32).to_le_bytes());
        }
        (_, Cell::Double(value), _) => {
            write_tag(number, EIGHT_BYTES, out);
            out.extend(value.to_le_bytes());
        }
        (&Type::Decimal { precision, scale }, Cell::String(wire), _) => {
            write_sized(1, &twos_complement(decimal::from_wire(wire, precision)?), &mut message);
            write_integer(2, precision.into(), &mut message);
            write_integer(3, scale.into(), &mut message);
            write_sized(number, &message, out);
        }
        (Type::Uuid, Cell::String(bytes), _) => {
            write_sized(number, uuid::Uuid::from_slice(bytes)?.to_string().as_bytes(), out)
        }
        (_, Cell::String(bytes), _) => write_sized(number, bytes, out),
        _ => bail!("expected {ty}, found {cell}"),
    }
    Ok(())
}
