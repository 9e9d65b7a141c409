//! Taking cells apart, for the writers of typed formats.

use flow_core::row::Cell;
use flow_core::schema::Type;
use flow_core::{Result, yson};

/// Those of a list, of a struct, or of the pairs of a dict.
pub fn items(cell: Cell<'_>) -> Result<Vec<Cell<'_>>> {
    let mut items = Vec::new();
    yson::for_each_item(cell.yson().ok_or("expected a list")?, |item| {
        items.push(Cell::Any(item));
        Ok(())
    })?;
    Ok(items)
}

/// The type and the value under all options; `None` for a null.
pub fn present<'t, 'c>(ty: &'t Type, cell: Cell<'c>) -> Result<Option<(&'t Type, Cell<'c>)>> {
    match ty {
        Type::Optional(_) if cell.is_null() || cell.yson() == Some(b"#") => Ok(None),
        // An option of an option is a list of one.
        Type::Optional(inner) if inner.is_optional() => {
            present(inner, items(cell)?.pop().unwrap_or(Cell::Null))
        }
        _ => Ok(Some((ty.required(), cell))),
    }
}

/// Calls `take` with a single value as a cell of its own would have it, though it may be nested.
#[inline]
pub fn plain<T>(cell: Cell<'_>, take: impl FnOnce(Cell<'_>) -> Result<T>) -> Result<T> {
    match cell.yson().map(yson::scalar).transpose()? {
        Some(Some(scalar)) => take(Cell::from(&scalar)),
        _ => take(cell),
    }
}

/// A decimal's digits as Java has them: big-endian, in as few bytes as keep the sign.
pub fn twos_complement(unscaled: i128) -> Vec<u8> {
    let sign_bits = if unscaled < 0 { unscaled.leading_ones() } else { unscaled.leading_zeros() };
    unscaled.to_be_bytes()[(sign_bits as usize - 1) / 8..].to_vec()
}
