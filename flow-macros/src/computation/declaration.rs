//! A computation as it was written, in either form.

use syn::Ident;

use super::attribute::Settings;
use super::field::Field;
use super::table_function::TableFunction;

pub struct Computation {
    pub name: Ident,
    pub settings: Settings,
    pub fields: Vec<Field>,
    pub is_function: bool,
    /// Present under `map`, `group` and `join = tables`.
    pub table_function: Option<TableFunction>,
}
