//! A table's rows as a proxy takes and gives them: YSON maps, each followed by `;`.

use flow_core::error::Place;
use flow_core::record::Encoder;
use flow_core::row::{Cell, Cells, begin_row};
use flow_core::schema::{Column, Schema, Type, Wire};
use flow_core::yson::{self, Format, Scalar, Writer};
use flow_core::{Result, bail};

/// Each row of a reply.
pub fn split(mut reply: &[u8]) -> Result<Vec<&[u8]>> {
    let mut rows = Vec::new();
    while !reply.trim_ascii_start().is_empty() {
        let Some(Ok(end)) = yson::value_end(reply) else {
            return Err("the proxy's reply is cut short, or is not YSON".into());
        };
        let (row, rest) = reply.split_at(end);
        rows.push(row);
        reply = rest.trim_ascii_start().strip_prefix(b";").unwrap_or(rest);
    }
    Ok(rows)
}

/// Calls `each` with the name of each of a row's columns, and with the YSON of its value.
pub fn for_each_column<'r>(
    row: &'r [u8],
    mut each: impl FnMut(&[u8], &'r [u8]) -> Result,
) -> Result {
    yson::for_each_entry(row, |name, value| match yson::scalar(name)? {
        Some(Scalar::String(name)) => each(&name, value),
        _ => bail!("a column's name is not a string"),
    })
}

/// Appends the row of these columns that a proxy's row holds. It is not checked.
pub fn decode(row: &[u8], schema: &Schema, out: &mut Vec<u8>) -> Result {
    let mut values: Vec<&[u8]> = vec![b"#"; schema.columns.len()];
    for_each_column(row, |name, value| {
        if let Some(position) = schema.names().position(|own| own.as_bytes() == name) {
            values[position] = value;
        }
        Ok(())
    })?;

    begin_row(out, values.len());
    for (id, (column, value)) in schema.columns.iter().zip(values).enumerate() {
        decode_value(value, &column.ty, &mut Encoder::new(out, id))
            .at(|| format!("column `{}`", column.name))?;
    }
    Ok(())
}

fn decode_value(value: &[u8], ty: &Type, out: &mut Encoder<'_>) -> Result {
    let Some(scalar) = yson::scalar(value)? else {
        let is_any = ty.wire() == Wire::Any;
        return out.scalar(if is_any { Cell::Any(value) } else { Cell::Composite(value) }, ty);
    };
    match (Cell::from(&scalar), ty.wire()) {
        (cell, Wire::Int | Wire::Uint) if let Some(number) = cell.integer() => {
            out.integer(number, ty.wire() == Wire::Int, ty)
        }
        (cell, _) => out.scalar(cell, ty),
    }
}

/// Appends one row of these names and values.
pub fn encode<'c>(columns: impl IntoIterator<Item = (&'c str, Cell<'c>)>, out: &mut Vec<u8>) {
    out.push(b'{');
    for (name, cell) in columns {
        Writer::new(out, Format::Binary).key(name.as_bytes());
        encode_value(cell, out);
        out.push(b';');
    }
    out.extend_from_slice(b"};");
}

/// A row's cells as one YSON list, which is how Flow's tables hold a key.
pub fn encode_list(row: &[u8]) -> Result<Vec<u8>> {
    let mut list = vec![b'['];
    for cell in Cells::new(row)? {
        encode_value(cell?.1, &mut list);
        list.push(b';');
    }
    list.push(b']');
    Ok(list)
}

fn encode_value(cell: Cell<'_>, out: &mut Vec<u8>) {
    let mut writer = Writer::new(out, Format::Binary);
    match cell {
        Cell::Null => writer.entity(),
        Cell::Int(number) => writer.int(number),
        Cell::Uint(number) => writer.uint(number),
        Cell::Double(number) => writer.double(number),
        Cell::Bool(flag) => writer.bool(flag),
        Cell::String(bytes) => writer.string(bytes),
        Cell::Any(yson) | Cell::Composite(yson) => out.extend_from_slice(yson),
    }
}

/// Whether the values of one column mean the same in another. Nulls and ranges are left to each value.
pub fn mean_the_same(a: &Column, b: &Column) -> bool {
    fn agree(a: &Type, b: &Type) -> bool {
        let a = a.required();
        let b = b.required();
        match (a, b) {
            (Type::List(a), Type::List(b)) => agree(a, b),
            (Type::Dict(key, value), Type::Dict(other_key, other_value)) => {
                agree(key, other_key) && agree(value, other_value)
            }
            (Type::Struct(a), Type::Struct(b)) => {
                a.len() == b.len()
                    && a.iter().zip(b).all(|(a, b)| a.name == b.name && agree(&a.ty, &b.ty))
            }
            _ if a.wire() == Wire::Composite => a == b,
            // A bare number does not say what it counts, so it passes for any unit.
            _ => {
                a.travels_like(b) && a.time_scale().zip(b.time_scale()).is_none_or(|(a, b)| a == b)
            }
        }
    }
    agree(&a.ty, &b.ty)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schema(text: &str) -> Schema {
        yson::from_slice(text.as_bytes()).unwrap()
    }

    #[test]
    fn bytes_signs_and_lists_come_back() -> Result {
        let schema = schema(
            "[{name=b;type=string};{name=u;type=uint64};{name=l;type_v3={type_name=list;item=int64}}]",
        );
        let cells = [Cell::String(b"\xff;}"), Cell::Uint(u64::MAX), Cell::Composite(b"[1;2]")];
        let mut reply = Vec::new();
        for _ in 0..2 {
            encode(schema.names().zip(cells), &mut reply);
        }

        let rows = split(&reply)?;
        assert_eq!(rows.len(), 2);
        let mut row = Vec::new();
        decode(rows[1], &schema, &mut row)?;
        assert_eq!(Cells::collect(&row, 3)?[..], cells);
        assert!(split(&reply[..reply.len() - 3]).is_err());
        Ok(())
    }

    #[test]
    fn another_unit_or_scale_is_another_meaning() {
        let column = |ty: &str| schema(&format!("[{{name=c;type_v3={ty}}}]")).columns.remove(0);
        let decimal = |scale| column(&format!("{{type_name=decimal;precision=18;scale={scale}}}"));
        assert!(mean_the_same(&column("utf8"), &column("string")));
        assert!(mean_the_same(&column("datetime"), &column("uint64")));
        assert!(!mean_the_same(&column("datetime"), &column("timestamp")));
        assert!(!mean_the_same(&decimal(2), &decimal(3)));
    }
}
