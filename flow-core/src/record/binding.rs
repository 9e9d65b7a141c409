//! Fields to columns, by name, resolved once per schema.

use super::{Encoder, Fields, Record, RecordType};
use crate::error::Place;
use crate::row::{Cell, Cells, MAX_ROW_BYTES, begin_row, write_cell};
use crate::schema::{Column, Schema};
use crate::table::Table;
use crate::wording::nearest;
use crate::{Result, bail};

/// Which column each field of a record reads and writes.
#[derive(Debug)]
pub struct Binding {
    schema: Schema,
    field_of_column: Vec<Option<usize>>,
    /// The column as each field sees it; one that the schema lacks is always null.
    columns: Vec<Column>,
}

impl Binding {
    /// Binds for reading. Columns that no field names are skipped.
    pub fn reader(record: &RecordType, schema: &Schema) -> Result<Self> {
        let Some(fields) = record.field_schema() else {
            let field_of_column = (0..schema.columns.len()).map(Some).collect();
            return Ok(Self {
                schema: schema.clone(),
                field_of_column,
                columns: schema.columns.clone(),
            });
        };
        let mut columns = Vec::new();
        for field in &fields.columns {
            let name = &field.name;
            let owner = record.name;
            match schema.column(name) {
                Some(column) if field.ty.binds_to(&column.ty) => columns.push(column.clone()),
                Some(column) => bail!(
                    "column `{name}` is {}, but `{owner}` has it as {}; change one of them",
                    column.ty.required(),
                    field.ty.required()
                ),
                None if field.ty.is_optional() => columns.push(field.clone()),
                None => return Err(missing_column(record, name, schema)),
            }
        }

        let field_of_column = schema.names().map(|name| fields.position(name)).collect();
        Ok(Self { schema: schema.clone(), field_of_column, columns })
    }

    /// The same for code that is given a stream's messages one by one, and so must see a table's deletes.
    pub fn of_messages(record: &RecordType, schema: &Schema) -> Result<Self> {
        if Table::width_of_changes(schema).is_some()
            && record.fields.is_some()
            && !record.is_change()
        {
            bail!("the stream has a table's changes; read them as `Change<{}>`", record.name);
        }
        Self::reader(record, schema)
    }

    /// Binds for writing too: no field may be lost, and no required column left null.
    pub fn writer(record: &RecordType, schema: &Schema) -> Result<Self> {
        let binding = Self::reader(record, schema)?;
        if let Some(lost) =
            binding.columns.iter().find(|field| schema.column(&field.name).is_none())
        {
            return Err(missing_column(record, &lost.name, schema));
        }
        for (column, field) in schema.columns.iter().zip(&binding.field_of_column) {
            if field.is_none() && !column.ty.is_optional() {
                bail!(
                    "column `{}` is required, but `{}` has no such field; add it",
                    column.name,
                    record.name
                );
            }
        }
        Ok(binding)
    }

    /// Reads a row.
    #[inline]
    pub fn decode<'a, R: Record>(&self, row: &'a [u8]) -> Result<R::At<'a>> {
        const INLINE: usize = 8;
        let mut inline = [Cell::Null; INLINE];
        let mut spilled = Vec::new();
        let width = if R::TYPE.fields.is_some() { R::TYPE.width() } else { self.columns.len() };
        let mut wide;
        let cells: &mut [Cell<'a>] = if width <= INLINE {
            &mut inline[..width]
        } else if width <= 8 * INLINE {
            wide = [Cell::Null; 8 * INLINE];
            &mut wide[..width]
        } else {
            spilled.resize(width, Cell::Null);
            &mut spilled
        };
        for cell in Cells::new(row)? {
            let (id, cell) = cell?;
            if let Some(&Some(field)) = self.field_of_column.get(id) {
                cells[field] = cell;
            }
        }
        R::from_fields(&Fields { cells, columns: &self.columns })
    }

    /// Appends a row. Columns that no field names are copied from `base`, or else are null.
    #[inline]
    pub fn encode<R: Record>(&self, record: &R, base: Option<&[u8]>, out: &mut Vec<u8>) -> Result {
        self.encode_checked(record, base, out).map(drop)
    }

    /// The same, and says whether the row is known to pass [`Schema::check_row`].
    #[inline]
    pub(crate) fn encode_checked<R: Record>(
        &self,
        record: &R,
        base: Option<&[u8]>,
        out: &mut Vec<u8>,
    ) -> Result<bool> {
        record.check_columns(&self.schema)?;
        let start = out.len();
        let mut fits = true;
        begin_row(out, self.field_of_column.len());
        for (id, (column, field)) in
            self.schema.columns.iter().zip(&self.field_of_column).enumerate()
        {
            match (*field, base) {
                (Some(field), _) => {
                    let mut encoder = Encoder::new(out, id);
                    record
                        .encode_field(field, column, &mut encoder)
                        .at(|| format!("column `{}`", column.name))?;
                    fits &= encoder.fits;
                }
                (None, Some(base)) => {
                    write_cell(out, id, Cells::at(base, id)?);
                    fits = false;
                }
                (None, None) => {
                    write_cell(out, id, Cell::Null);
                    fits &= column.ty.is_optional();
                }
            }
        }
        Ok(fits && out.len() - start <= MAX_ROW_BYTES)
    }
}

fn missing_column(record: &RecordType, name: &str, schema: &Schema) -> crate::Error {
    let fix = match nearest(name, schema.names()) {
        Some(near) => format!("did you mean `{near}`?"),
        None => "add it to the schema, or take the field out".to_owned(),
    };
    format!("`{}` has the field `{name}`, but there is no such column; {fix}", record.name).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::FlowType;
    use crate::schema::Type;

    /// Whether the value is known to fit a column of this type. If so, it must pass the check.
    fn is_known_to_fit<'a>(value: &impl FlowType<'a>, ty: &Type) -> bool {
        let mut row = Vec::new();
        begin_row(&mut row, 1);
        let mut encoder = Encoder::new(&mut row, 0);
        let fits = value.encode(ty, &mut encoder).is_ok() && encoder.fits;
        assert!(!fits || ty.check(Cells::at(&row, 0).unwrap()).is_ok(), "{ty}: {row:?}");
        fits
    }

    #[test]
    fn only_a_cell_that_passes_the_check_is_known_to_fit() {
        use Type::*;
        let types = [
            Uint8, Uint64, Int8, Int64, Date, Float, Double, Boolean, String, Utf8, Json, Uuid, Any,
        ];
        let vouching = |is_known_to_fit: &dyn Fn(&Type) -> bool| {
            let all = types.iter().flat_map(|ty| [ty.clone(), ty.clone().nullable()]);
            Vec::from_iter(all.filter(|ty| is_known_to_fit(ty) && !ty.is_optional()))
        };
        assert_eq!(vouching(&|ty| is_known_to_fit(&256u64, ty)), [Uint64, Int64, Date]);
        assert_eq!(vouching(&|ty| is_known_to_fit(&u64::MAX, ty)), [Uint64]);
        assert_eq!(vouching(&|ty| is_known_to_fit(&-1i64, ty)), [Int8, Int64]);
        assert_eq!(vouching(&|ty| is_known_to_fit(&1e300, ty)), [Double]);
        assert_eq!(vouching(&|ty| is_known_to_fit(&true, ty)), [Boolean]);
        assert_eq!(vouching(&|ty| is_known_to_fit(&Some("é"), ty)), [String, Utf8]);
        assert_eq!(vouching(&|ty| is_known_to_fit(&&b"\xFF"[..], ty)), [String]);
        assert_eq!(vouching(&|ty| is_known_to_fit(&None::<u8>, ty)), []);
    }
}
