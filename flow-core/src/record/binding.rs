//! Fields to columns, by name, resolved once per schema.

use smallvec::{SmallVec, smallvec};

use super::containers::yson_of;
use super::scalars::bytes_of;
use super::{Encoder, Field, FieldCodec, Record, RecordType};
use crate::error::Place;
use crate::row::{Cell, Cells, begin_row, write_cell};
use crate::schema::{Column, Schema, Type};
use crate::wording::nearest;
use crate::{Result, bail, yson};

/// Which column each field of a record reads and writes.
#[derive(Debug)]
pub struct Binding {
    schema: Schema,
    field_of_column: Vec<Option<usize>>,
    /// The column as each field sees it; one that the schema lacks is always null.
    columns: Vec<Column>,
}

impl Binding {
    /// Binds for reading. Columns that no field names are passed over.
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
            let (name, owner) = (&field.name, record.name);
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
        let (mut inline, mut spilled) = ([Cell::Null; INLINE], Vec::new());
        let width = R::TYPE.fields.map_or(self.columns.len(), <[Field]>::len);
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
        record.check_columns(&self.schema)?;
        begin_row(out, self.field_of_column.len());
        for (id, (column, field)) in
            self.schema.columns.iter().zip(&self.field_of_column).enumerate()
        {
            match (*field, base) {
                (Some(field), _) => {
                    record
                        .encode_field(field, column, &mut Encoder::new(out, id))
                        .at(|| format!("column `{}`", column.name))?;
                }
                (None, Some(base)) => write_cell(out, id, Cells::at(base, id)?),
                (None, None) => write_cell(out, id, Cell::Null),
            }
        }
        Ok(())
    }
}

fn missing_column(record: &RecordType, name: &str, schema: &Schema) -> crate::Error {
    let fix = match nearest(name, schema.names()) {
        Some(near) => format!("did you mean `{near}`?"),
        None => "add it to the schema, or take the field out".to_owned(),
    };
    format!("`{}` has the field `{name}`, but there is no such column; {fix}", record.name).into()
}

/// The cells of a row or a struct, in the order of a record's fields.
pub struct Fields<'a, 'r> {
    cells: &'r [Cell<'a>],
    columns: &'r [Column],
}

impl<'a, 'r> Fields<'a, 'r> {
    /// Reads one field.
    #[inline(always)]
    pub fn get<T>(&self, field: usize, codec: FieldCodec<'a, T>) -> Result<T> {
        let column = &self.columns[field];
        (codec.decode)(self.cells[field], &column.ty).at(|| format!("column `{}`", column.name))
    }

    /// Whether a field has no value.
    #[inline]
    pub fn is_null(&self, field: usize) -> bool {
        self.cells[field].is_null()
    }

    pub(super) fn columns(&self) -> &'r [Column] {
        self.columns
    }
}

/// The type of a record that is nested in a column.
pub fn struct_type<R: Record>() -> Type {
    Type::Struct(R::TYPE.field_schema().unwrap_or_default().columns)
}

/// Reads a nested record: positional under a struct type, a map by name under `any`.
pub fn decode_struct<'a, R: Record>(cell: Cell<'a>, ty: &Type) -> Result<R::At<'a>> {
    let (raw, fields) = (yson_of(cell, "a struct")?, R::TYPE.fields.unwrap_or_default());
    let mut cells: SmallVec<[Cell<'a>; 8]> = smallvec![Cell::Null; fields.len()];
    let mut store = |name: &[u8], raw| {
        if let Some(field) = fields.iter().position(|field| field.name.as_bytes() == name) {
            cells[field] = Cell::Any(raw);
        }
        Ok(())
    };
    let members = match ty.required() {
        Type::Struct(members) => {
            let mut names = members.iter().map(|member| member.name.as_bytes());
            yson::for_each_item(raw, |item| store(names.next().ok_or("too many members")?, item))?;
            members.as_slice()
        }
        _ => {
            yson::for_each_entry(raw, |key, item| store(&bytes_of(Cell::Any(key))?, item))?;
            &[]
        }
    };
    if members.iter().map(|member| member.name.as_str()).eq(fields.iter().map(|field| field.name)) {
        return R::from_fields(&Fields { cells: &cells, columns: members });
    }
    let column = |field: &Field| {
        members
            .iter()
            .find(|member| member.name == field.name)
            .cloned()
            .unwrap_or_else(|| Column::new(field.name, Type::Any))
    };
    R::from_fields(&Fields { cells: &cells, columns: &Vec::from_iter(fields.iter().map(column)) })
}

/// Writes a nested record.
pub fn encode_struct<R: Record>(record: &R, ty: &Type, out: &mut Encoder<'_>) -> Result {
    let fields = R::TYPE.fields.unwrap_or_default();
    let Type::Struct(members) = ty.required() else {
        let untyped = Column::new("", Type::Any);
        return out.map(ty, |map| {
            let mut fields = fields.iter().enumerate();
            fields.try_for_each(|(index, field)| {
                map.entry(field.name.as_bytes(), |out| record.encode_field(index, &untyped, out))
            })
        });
    };
    out.list(ty, |list| {
        members.iter().try_for_each(|member| {
            list.item(|out| match fields.iter().position(|field| field.name == member.name) {
                Some(index) => record.encode_field(index, member, out),
                None => out.scalar(Cell::Null, &member.ty),
            })
        })
    })
}
