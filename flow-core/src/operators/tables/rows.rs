//! Encoded rows as operators keep them, and the changes that they emit.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

use crate::function::{Context, Output};
use crate::operators::Site;
use crate::operators::view::{Json, row_json};
use crate::record::RecordType;
use crate::row::{Cell, farm_hash};
use crate::table::Table;
use crate::{Result, bail};

/// A row or a key, stored as one string.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bytes(SmallVec<[u8; 40]>);

impl From<&[u8]> for Bytes {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        Self(SmallVec::from_slice(bytes))
    }
}

impl std::ops::Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(self)
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        serde_bytes::deserialize::<std::borrow::Cow<'de, [u8]>, _>(from)
            .map(|bytes| Self::from(&*bytes))
    }
}

/// The rows of one primary key, from the oldest. There are two while an insert is ahead of a delete.
#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Versions(SmallVec<[Bytes; 1]>);

impl Versions {
    pub fn latest(&self) -> Option<&Bytes> {
        self.0.last()
    }

    pub fn view_latest(&self, table: &Table) -> Result<Option<Json>> {
        self.latest().map(|row| row_json(&table.row, row)).transpose()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Bytes> {
        self.0.iter()
    }

    pub fn apply(&mut self, before: Option<&[u8]>, after: Option<&[u8]>) -> Result {
        if let Some(before) = before {
            let index = self.0.iter().position(|row| **row == *before).ok_or_else(never_given)?;
            self.0.remove(index);
        }
        self.0.extend(after.map(Bytes::from));
        Ok(())
    }
}

#[cold]
pub(super) fn never_given() -> crate::Error {
    const PROBLEM: &str = "a change takes back a row that was never given. A table's function must give the same \
        result for the same rows; if one has changed, start again with empty state";
    crate::Error::new(crate::ErrorKind::Permanent, PROBLEM)
}

/// Tells the columns and the code that a key's state was written by from any others. A data folder
/// refuses those at its start, but a cluster has no other place for it.
#[derive(Clone, Copy)]
pub(super) struct Shape(pub u32);

impl Shape {
    pub fn of<'t>(code: &str, tables: impl IntoIterator<Item = &'t Table>) -> Result<Self> {
        let text =
            tables.into_iter().fold(code.to_owned(), |text, table| text + &table.row.to_string());
        // Three bytes of a variable-length integer, and never that of an empty state.
        Ok(Self((farm_hash(&[Cell::String(text.as_bytes())])? % ((1 << 21) - 1)) as u32 + 1))
    }

    #[inline]
    pub fn check(self, stored: u32) -> Result {
        if stored != 0 && stored != self.0 {
            bail!(
                "its state was made by other code, or from other columns; change those back, or start again with empty state"
            );
        }
        Ok(())
    }
}

pub(super) fn table_of(record: &RecordType) -> Result<Table> {
    Ok(record.table().ok_or_else(|| format!("`{}` has no `primary_key`", record.name))?)
}

/// The table that a declared input reads, with the index of its one stream in the contract.
pub(super) fn input_table(site: &Site<'_>, declared: usize) -> Result<(Table, u32)> {
    Ok((table_of(site.inputs[declared].record)?, input_stream(site, declared)?))
}

pub(super) fn input_stream(site: &Site<'_>, declared: usize) -> Result<u32> {
    match site.inputs[declared].streams {
        [only] if let Some(index) = site.contract.stream(only) => Ok(index as u32),
        _ => bail!("it reads one stream of `{}`; name one", site.inputs[declared].record.name),
    }
}

/// Emits the change from one row to another on the first output, unless they are the same.
#[inline]
pub(super) fn emit_change(
    table: &Table,
    rows: [Option<&[u8]>; 2],
    out: &mut Output<'_>,
    cx: &Context<'_>,
) -> Result {
    if rows[0] == rows[1] {
        return Ok(());
    }
    out.emit_row(cx.scope.bindings.outputs[0].0, |bytes| table.write_change(rows, 0, bytes))
}
