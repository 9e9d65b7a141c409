//! The columns of a table that has no type yet.

use std::task::Waker;

use flow_connector_api::{ConnectorContext, Part, RunFacts, Url};
use flow_core::Result;
use flow_core::schema::{Column, Schema, Type};

use crate::catalog::Table;
use crate::columns::SqlType;
use crate::database::Database;
use crate::table_name::GivenName;

const PRIMARY_KEY: &str = "SELECT attname::text FROM pg_index, unnest((indkey::int2[])[0:indnkeyatts - 1]) WITH ORDINALITY AS key (number, place), pg_attribute \
    WHERE indrelid = $1 AND indisprimary AND attrelid = indrelid AND attnum = key.number ORDER BY place";

/// With its primary key. Generated columns are left out, as their changes are not sent.
pub fn columns_of(url: &Url) -> Result<Schema> {
    let context = ConnectorContext::new(
        &RunFacts::default(),
        Part::Table,
        "",
        &Default::default(),
        Waker::noop().clone(),
    );
    let connection = Database::new(url)?.connect(&context)?;
    let table = Table::find(&connection, &GivenName::of(url)?)?.ok_or("there is no such table")?;
    let key = connection
        .query(PRIMARY_KEY, &[&table.id])?
        .iter()
        .map(|row| row.try_get(0))
        .collect::<Result<Vec<String>, _>>()?;
    let columns = table.columns.iter().filter(|column| !column.is_generated).map(|found| {
        let ty = column_type(&found.ty);
        let mut column =
            Column::new(&found.name, if found.is_required { ty } else { ty.nullable() });
        column.hints.key_place =
            (0..).zip(&key).find(|(_, name)| **name == found.name).map(|(place, _)| place);
        column
    });
    Ok(columns.collect())
}

fn column_type(ty: &SqlType) -> Type {
    match ty {
        SqlType::Integer(range) if *range.end() <= i16::MAX.into() => Type::Int16,
        SqlType::Integer(range) if *range.end() <= i32::MAX.into() => Type::Int32,
        SqlType::Integer(_) => Type::Int64,
        &SqlType::Numeric(Some((whole, scale)))
            if let (Ok(precision @ ..=38), Ok(scale)) =
                ((whole.max(0) + scale).try_into(), scale.try_into()) =>
        {
            Type::Decimal { precision, scale }
        }
        SqlType::Numeric(_) => Schema::ANY_DECIMAL,
        SqlType::Real => Type::Float,
        SqlType::Double => Type::Double,
        SqlType::Boolean => Type::Boolean,
        SqlType::Text(_) | SqlType::Enum(_) | SqlType::Other => Type::Utf8,
        SqlType::Bytea => Type::String,
        SqlType::Json => Type::Any,
        SqlType::Uuid => Type::Uuid,
        SqlType::Date => Type::Date32,
        SqlType::Timestamp { .. } => Type::Timestamp64,
        SqlType::Interval { .. } => Type::Interval,
        SqlType::Array(item) => Type::List(Box::new(column_type(item))),
    }
}
