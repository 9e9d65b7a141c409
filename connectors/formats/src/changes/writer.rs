//! A change as Debezium's envelope, with no schema and no source.

use flow_core::Result;
use flow_core::row::Cells;
use flow_core::schema::Column;
use flow_core::table::Table;

/// `columns` are those of one row.
pub fn write_envelope(columns: &[Column], change: &[u8], out: &mut Vec<u8>) -> Result {
    let change = Table::halves(columns.len(), change)?;
    out.extend_from_slice(match (change.before(), change.after()) {
        (None, _) => br#"{"op":"c","before":"#,
        (_, None) => br#"{"op":"d","before":"#,
        _ => br#"{"op":"u","before":"#,
    });
    write_row(columns, change.before(), out)?;
    out.extend_from_slice(br#","after":"#);
    write_row(columns, change.after(), out)?;
    out.push(b'}');
    Ok(())
}

fn write_row(columns: &[Column], row: Option<&[u8]>, out: &mut Vec<u8>) -> Result {
    let Some(row) = row else {
        out.extend_from_slice(b"null");
        return Ok(());
    };
    for (index, (column, cell)) in columns.iter().zip(Cells::new(row)?).enumerate() {
        out.push(if index == 0 { b'{' } else { b',' });
        serde_json::to_writer(&mut *out, &column.name)?;
        out.push(b':');
        serde_json::to_writer(&mut *out, &column.readable(cell?.1))?;
    }
    out.push(b'}');
    Ok(())
}
