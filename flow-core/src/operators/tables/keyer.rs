//! Giving messages the key of the computation that they go to.
//!
//! A cluster takes a key from a message's columns, so a computed key, or one that two streams have
//! under different names, is added as columns first. An update that moves a row from one key to
//! another becomes a delete for the first and an insert for the second.

use crate::Result;
use crate::definition::Instance;
use crate::error::Place;
use crate::function::{Context, Interceptor, Output};
use crate::operators::{Site, TimeOperator};
use crate::record::{Binding, Encoder, FlowType};
use crate::row::{Cells, begin_row, write_cell};
use crate::schema::{Column, Type};
use crate::table::Table;

/// What `"name" = function` in a key declares.
pub struct ComputedKey {
    /// The column that it makes.
    pub name: &'static str,
    /// The column's type.
    pub ty: fn() -> Type,
    /// Writes its value for a row.
    pub encode: fn(&Binding, &[u8], &Type, &mut Encoder<'_>) -> Result,
}

/// The column type of what a key's function returns.
pub fn key_type<'a, M: 'a, K: FlowType<'a>>(_: impl Fn(&'a M) -> K) -> Type {
    const { assert!(!K::NEEDS_SCALE, "a computed key cannot be a `Decimal`; return its text") };
    K::column_type()
}

/// Calls a key's function, which may be a closure whose argument has no type.
#[inline]
pub fn key_value<'a, M, K>(function: impl Fn(&'a M) -> K, row: &'a M) -> K {
    function(row)
}

/// Where a column of the key comes from.
#[derive(Clone, Copy)]
pub enum KeyPart {
    /// The row's column at this position.
    Column(usize),
    /// A function of the row.
    Computed(&'static ComputedKey),
}

/// What stands before a computation for one of its inputs.
pub struct Keyer {
    /// The whole key. Its first parts are those of `added`.
    pub parts: Vec<KeyPart>,
    /// The columns that a message gets.
    pub added: &'static [Column],
}

impl TimeOperator for Keyer {
    fn describe(&self) -> String {
        "key".to_owned()
    }

    fn bind(&self, site: &Site<'_>) -> Result<Box<dyn Interceptor>> {
        let table = site.inputs[0].record.table();
        Ok(Box::new(Keying { parts: self.parts.clone(), added: self.added, table }))
    }
}

struct Keying {
    parts: Vec<KeyPart>,
    added: &'static [Column],
    table: Option<Table>,
}

impl Interceptor for Keying {
    fn before(&self, _: &Instance, out: &mut Output<'_>, cx: &Context<'_>) -> Result<bool> {
        let (_, input) = cx.input()?;
        let output = cx.scope.bindings.outputs[0].0;
        // A change begins with its row after, or with the row that it deletes.
        let key = self.key_of(input.payload, cx)?;
        if let Some(table) = &self.table
            && table.is_update(input.payload)?
        {
            let change = table.read_change(input.payload)?;
            let key_before = self.key_of(change.before().unwrap_or_default(), cx)?;
            if key_before != key {
                for (rows, key) in
                    [([change.before(), None], key_before), ([None, change.after()], key)]
                {
                    out.emit_row(output, |bytes| {
                        table.write_change(rows, self.added.len(), bytes)?;
                        self.add_key(&key, 2 * table.width() + 1, bytes)
                    })?;
                }
                return Ok(false);
            }
        }
        out.emit_row(output, |bytes| {
            let cells = Cells::new(input.payload)?;
            begin_row(bytes, cells.remaining() + self.added.len());
            bytes.extend_from_slice(cells.rest());
            self.add_key(&key, cells.remaining(), bytes)
        })?;
        Ok(false)
    }
}

impl Keying {
    #[inline]
    fn key_of(&self, row: &[u8], cx: &Context<'_>) -> Result<Vec<u8>> {
        let mut key = Vec::with_capacity(32);
        begin_row(&mut key, self.parts.len());
        for (id, part) in self.parts.iter().enumerate() {
            match part {
                KeyPart::Column(position) => write_cell(&mut key, id, Cells::at(row, *position)?),
                KeyPart::Computed(computed) => {
                    let binding = cx.scope.bindings.inputs[cx.input()?.1.stream as usize].as_ref();
                    let binding = binding.ok_or("the stream has no schema")?;
                    (computed.encode)(
                        binding,
                        row,
                        &self.added[id].ty,
                        &mut Encoder::new(&mut key, id),
                    )
                    .at(|| format!("key column `{}`", computed.name))?;
                }
            }
        }
        Ok(key)
    }

    #[inline]
    fn add_key(&self, key: &[u8], first_id: usize, out: &mut Vec<u8>) -> Result {
        for cell in Cells::new(key)?.take(self.added.len()) {
            let (id, cell) = cell?;
            write_cell(out, first_id + id, cell);
        }
        Ok(())
    }
}
