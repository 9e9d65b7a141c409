//! A `Definition` while it is put together.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::{Ident, LitStr};

use crate::options::const_assert;

/// The pieces of a `Definition`, gathered field by field.
#[derive(Default)]
pub struct Parts {
    pub items: Vec<TokenStream>,
    pub outputs: Vec<TokenStream>,
    pub timers: Vec<TokenStream>,
    pub visitors: Vec<TokenStream>,
    pub states: Vec<TokenStream>,
    /// In place of `states`, where a type has the list.
    pub all_states: Option<TokenStream>,
    pub parameters: Vec<TokenStream>,
    pub resources: Vec<TokenStream>,
    pub components: Vec<TokenStream>,
    pub counters: Vec<TokenStream>,
    pub on_timer: Option<TokenStream>,
    pub on_visit: Option<TokenStream>,
}

pub fn option(value: Option<impl ToTokens>) -> TokenStream {
    value.map_or_else(
        || quote!(::core::option::Option::None),
        |value| quote!(::core::option::Option::Some(#value)),
    )
}

/// `name`, reported where `at` is.
pub fn respan(name: &Ident, at: Span) -> Ident {
    let mut name = name.clone();
    name.set_span(name.span().located_at(at));
    name
}

impl Parts {
    pub fn check_streams(&mut self, record: &TokenStream, span: Span, named: &[LitStr], fix: &str) {
        if named.is_empty() {
            let message = format!(
                "this type has several streams, or none, so it is unclear which is meant; {fix}"
            );
            self.items.push(const_assert(span, quote!(#record.streams.len() == 1), &message));
        }

        for stream in named {
            let message = format!(
                "this type is not the message of `{}`; add it to the type's `streams`",
                stream.value()
            );
            self.items.push(const_assert(
                stream.span(),
                quote!(#record.allows_stream(#stream)),
                &message,
            ));
        }
    }
}
