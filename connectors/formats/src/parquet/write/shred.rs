//! Taking a row apart into the values and levels of its leaves.

use flow_core::error::Place;
use flow_core::row::{Cell, Cells};
use flow_core::schema::{Schema, Type};
use flow_core::{Result, yson};

use super::layout::for_each_leaf;
use super::leaf::Leaf;
use crate::typed::items;

#[derive(Clone, Copy, Default)]
struct Levels {
    definition: i16,
    /// That of the first value to be written.
    repetition: i16,
    /// How many lists it is in.
    lists: i16,
}

pub(super) fn leaf_count(ty: &Type) -> usize {
    let mut count = 0;
    for_each_leaf(ty, &mut |_| count += 1);
    count
}

/// `leaves` are those of all columns.
pub(super) fn shred_row(schema: &Schema, row: &[u8], mut leaves: &mut [Leaf]) -> Result {
    let mut cells = Cells::new(row)?;
    for column in &schema.columns {
        let cell = cells.next().transpose()?.map_or(Cell::Null, |(_, cell)| cell);
        let (own, rest) = leaves.split_at_mut(leaf_count(&column.ty));
        shred(&column.ty, cell, Levels::default(), own)
            .at(|| format!("column `{}`", column.name))?;
        leaves = rest;
    }
    Ok(())
}

/// A null, or an empty list.
fn absent(at: Levels, leaves: &mut [Leaf]) -> Result {
    for leaf in leaves {
        leaf.push_levels(at.definition, at.repetition);
    }
    Ok(())
}

fn shred(ty: &Type, cell: Cell<'_>, at: Levels, leaves: &mut [Leaf]) -> Result {
    match ty {
        Type::Optional(_) if cell.is_null() || cell.yson() == Some(b"#") => absent(at, leaves),
        // An option of an option is a list of one.
        Type::Optional(inner) if inner.is_optional() => {
            shred(inner, items(cell)?.pop().unwrap_or(Cell::Null), at, leaves)
        }
        Type::Optional(inner) => {
            shred(inner, cell, Levels { definition: at.definition + 1, ..at }, leaves)
        }
        Type::List(item) => {
            repeat(cell, at, leaves, |cell, at, leaves| shred(item, cell, at, leaves))
        }
        Type::Dict(key, value) => {
            repeat(cell, at, leaves, |pair, at, leaves| members([&**key, value], pair, at, leaves))
        }
        Type::Tuple(types) => members(types, cell, at, leaves),
        Type::Struct(all) => members(all.iter().map(|member| &member.ty), cell, at, leaves),
        _ => {
            let leaf = &mut leaves[0];
            leaf.push_levels(at.definition, at.repetition);
            match cell.yson().filter(|_| *ty != Type::Any).map(yson::scalar).transpose()? {
                Some(Some(scalar)) => leaf.push_value(ty, Cell::from(&scalar)),
                _ => leaf.push_value(ty, cell),
            }
        }
    }
}

fn repeat(
    list: Cell<'_>,
    at: Levels,
    leaves: &mut [Leaf],
    shred_item: impl Fn(Cell<'_>, Levels, &mut [Leaf]) -> Result,
) -> Result {
    let items = items(list)?;
    if items.is_empty() {
        return absent(at, leaves);
    }
    let mut inside = Levels { definition: at.definition + 1, lists: at.lists + 1, ..at };
    for item in items {
        shred_item(item, inside, leaves)?;
        inside.repetition = inside.lists;
    }
    Ok(())
}

fn members<'t>(
    types: impl IntoIterator<Item = &'t Type>,
    cell: Cell<'_>,
    at: Levels,
    mut leaves: &mut [Leaf],
) -> Result {
    // Optional members at the end may be left out.
    let mut items = items(cell)?.into_iter();
    for ty in types {
        let (own, rest) = leaves.split_at_mut(leaf_count(ty));
        shred(ty, items.next().unwrap_or(Cell::Null), at, own)?;
        leaves = rest;
    }
    Ok(())
}
