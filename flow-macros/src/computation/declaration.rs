//! A computation as it was written, in either form.

use proc_macro2::TokenStream;
use syn::{Ident, Type};

use super::attribute::Settings;
use super::field::Field;

pub struct Computation {
    pub name: Ident,
    pub settings: Settings,
    pub fields: Vec<Field>,
    pub is_function: bool,
    /// Present under `map`, `group` and `join = tables`.
    pub table_function: Option<TableFunction>,
}

/// What a table function's signature says.
pub struct TableFunction {
    pub result: Type,
    /// A closure that calls it, as the operator takes one.
    pub call: TokenStream,
    /// Whether a join's second row is an `Option`.
    pub keeps_unmatched: bool,
    pub fingerprint: String,
}
