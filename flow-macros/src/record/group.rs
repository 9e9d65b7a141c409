//! A table as the result of a group.

use proc_macro2::TokenStream;
use quote::quote;

use super::parse::{Field, Type};

/// The impl of `GroupResult`. Most tables are no such result, so its bounds are under a `for`, which
/// leaves them to be checked where a group uses it.
pub fn result(ty: &Type, fields: &[Field]) -> Option<TokenStream> {
    if ty.primary_key.is_empty() || ty.lifetime.is_some() {
        return None;
    }
    let mut bounds = Vec::new();
    let mut states = Vec::new();
    let mut applied = Vec::new();
    let mut read = Vec::new();
    for Field { ident, ty: field_type, column, default, .. } in fields {
        let Some(column) = column else {
            read.push(quote!(#ident: #default));
            continue;
        };
        if ty.primary_key.iter().any(|key| key.value() == column.value()) {
            read.push(quote!(#ident: __cx.key(#column)?));
            continue;
        }
        let name = format!("flow-group-{}", column.value());
        states.push(quote!(__flow::StateDefinition::aggregate::<#field_type>(#name)));
        let index = states.len();
        bounds.push(quote!(for<'__any> #field_type: __flow::Aggregate));
        applied.push(quote!(__flow::Aggregate::apply(self.#ident, __sign, #index, __cx)?;));
        read.push(quote!(#ident: __flow::Aggregate::read(#index, __cx)?));
    }
    let name = &ty.name;
    Some(quote! {
        impl __flow::GroupResult for #name where for<'__any> #name: ::core::default::Default, #(#bounds),* {
            const STATES: &'static [__flow::StateDefinition] = &[__flow::StateDefinition::GROUP, #(#states),*];

            #[inline]
            fn apply(self, __sign: __flow::Sign, __cx: &__flow::Context<'_>) -> __flow::Result {
                #(#applied)*
                ::core::result::Result::Ok(())
            }

            fn read(__cx: &__flow::Context<'_>) -> __flow::Result<Self> {
                ::core::result::Result::Ok(Self { #(#read),* })
            }
        }
    })
}
