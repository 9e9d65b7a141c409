//! Whether a table that exists can serve, and if not, why.

use flow_core::record::Binding;
use flow_core::schema::{Column, Schema, Type};

use super::table::{Layout, Table, Usage, queue_columns};

/// Each goes on a sentence about the table.
pub fn differences(wanted: &Table, found: &Layout) -> Vec<String> {
    let key = &wanted.layout.key;
    let is_given_whole = !key.columns.is_empty() || !wanted.layout.values.columns.is_empty();
    if is_given_whole && shown(key) != shown(&found.key) {
        return vec![format!("it needs {}, but has {}", shown(key), shown(&found.key))];
    }

    let mut found = found.values.clone();
    let mut differences = Vec::new();
    let mut columns = wanted.layout.values.clone();
    if is_given_whole && key.columns.is_empty() && !matches!(wanted.usage, Usage::System) {
        let [time, _] = queue_columns();
        let is_written = matches!(wanted.usage, Usage::Stream { is_written: true });
        if !is_written && found.column(&time.name).is_none() {
            differences.push(lacks(&time));
        }
        columns.columns.retain(|column| !column.name.starts_with('$'));
        // A source's rows have these too.
        let indexes = ["$tablet_index", "$row_index"];
        found.columns.extend(indexes.map(|name| Column::new(name, Type::Int64.nullable())));
    }

    match wanted.usage {
        Usage::System => differences.extend(by_name(&columns, &found, true, |a, b| a == b)),
        Usage::Stream { is_written } => {
            differences.extend(by_name(&columns, &found, is_written, Type::travels_like));
        }
        Usage::Record { record, is_written } => {
            let bind = if is_written { Binding::writer } else { Binding::reader };
            differences.extend(
                bind(record, &found).err().map(|error| format!("it does not fit: {error}")),
            );
        }
        Usage::Unknown { .. } => {}
    }
    differences
}

/// All that a cluster compares of a key, which is not whether a column is required.
fn shown(key: &Schema) -> String {
    let columns = key.columns.iter().map(|Column { name, ty, expression, .. }| match expression {
        Some(expression) => format!("{name}: {} = {expression}", ty.required()),
        None => format!("{name}: {}", ty.required()),
    });
    match Vec::from_iter(columns).join(", ") {
        none if none.is_empty() => "no key".to_owned(),
        columns => format!("the key ({columns})"),
    }
}

fn lacks(column: &Column) -> String {
    format!("it lacks the column `{}` of type {}", column.name, column.ty.required())
}

fn by_name(
    wanted: &Schema,
    found: &Schema,
    is_written: bool,
    agree: fn(&Type, &Type) -> bool,
) -> Vec<String> {
    let mut differences = Vec::new();
    for column in &wanted.columns {
        let ty = column.ty.required();
        match found.column(&column.name).map(|theirs| theirs.ty.required()) {
            Some(theirs) if agree(ty, theirs) => {}
            Some(theirs) => differences
                .push(format!("it needs `{}` as {ty}, but has it as {theirs}", column.name)),
            None if is_written || !column.ty.is_optional() => differences.push(lacks(column)),
            None => {}
        }
    }
    let unfilled = found.columns.iter().filter(|theirs| {
        is_written && !theirs.ty.is_optional() && wanted.column(&theirs.name).is_none()
    });
    differences.extend(
        unfilled.map(|theirs| format!("it requires `{}`, which nothing would fill", theirs.name)),
    );
    differences
}
