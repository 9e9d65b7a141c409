//! The fields of a message that a window fills.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Attribute, DeriveInput, Error, parse_quote};

use super::derives;
use super::parse::{Field, Shape, Type};

/// Lets a result that can be an accumulator be stored, unless it derives serde's traits itself.
pub fn serde_derives(input: &DeriveInput, ty: &Type) -> Vec<Attribute> {
    let Shape::Struct(fields) = &ty.shape else { return Vec::new() };
    let is_result = ty.lifetime.is_none() && fields.iter().any(|field| field.window.is_some());
    if !is_result
        || !derives(input, "Default")
        || derives(input, "Serialize")
        || derives(input, "Deserialize")
    {
        return Vec::new();
    }
    let runtime = &ty.runtime;
    let path = quote!(#runtime::serde).to_string();
    vec![
        parse_quote!(#[derive(#runtime::serde::Serialize, #runtime::serde::Deserialize)]),
        parse_quote!(#[serde(crate = #path)]),
    ]
}

/// The impl of `WindowResult`.
pub fn result(ty: &Type, fields: &[Field]) -> TokenStream {
    if let Some(lifetime) = &ty.lifetime {
        let fix =
            "a window's result is kept as state, so it cannot borrow; use `String` for `&str`";
        return Error::new(lifetime.span(), fix).into_compile_error();
    }
    if let Some(time) = fields.iter().find_map(|field| field.event_time.as_ref()) {
        let fix = "a window gives its result an event time; take `#[event_time]` out";
        return Error::new(time.span, fix).into_compile_error();
    }

    let mut key = Vec::new();
    let mut tells_final = false;
    let mut fills = Vec::new();
    for Field { ident, ty, column, window, .. } in fields {
        let Some(part) = window else { continue };
        let value = if part == "key" {
            let Some(column) = column else {
                return Error::new(part.span(), "a key is a column; take `skip` out")
                    .into_compile_error();
            };
            key.push(column);
            quote!(__key.get(#column)?)
        } else {
            tells_final |= part == "is_final";
            let value = quote!(__window.#part);
            quote_spanned!(ty.span()=> <#ty as ::core::convert::From<_>>::from(#value))
        };
        fills.push(quote!(self.#ident = #value;));
    }

    let name = &ty.name;
    quote! {
        impl __flow::WindowResult for #name {
            const KEY: &'static [&'static str] = &[#(#key),*];
            const TELLS_FINAL: bool = #tells_final;

            #[allow(clippy::useless_conversion)]
            fn fill(&mut self, __window: __flow::Window, __key: __flow::KeyRow<'_>) -> __flow::Result {
                #(#fills)*
                ::core::result::Result::Ok(())
            }
        }
    }
}
