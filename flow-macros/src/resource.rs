//! `#[flow_resource]`.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{DeriveInput, Error, LitStr, Result};

use crate::options::{Options, location, scoped};

pub fn generate(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let item: DeriveInput = syn::parse2(item).map_err(|error| {
        Error::new(error.span(), "`#[flow_resource]` goes on a struct or an enum")
    })?;
    if !item.generics.params.is_empty() {
        return Err(Error::new_spanned(
            &item.generics,
            "a resource cannot be generic; wrap it in a concrete type",
        ));
    }

    let mut options = Options::new(options, Span::call_site(), &["class", "crate"])?;
    let name = &item.ident;
    let runtime = options.runtime()?;
    let class = options
        .value::<LitStr>("class", "\"name\"")?
        .map_or_else(|| name.to_string(), |class| class.value());
    options.finish("class = \"name\"")?;
    let location = location(name);
    let definition =
        quote_spanned!(name.span()=> __flow::ResourceDefinition::of::<#name>(#class, #location));
    Ok(scoped(
        &runtime,
        quote! {
            impl __flow::RegisteredResource for #name {
                const DEFINITION: &'static __flow::ResourceDefinition = &#definition;
            }
            __flow::inventory::submit!(__flow::Registration::Resource(<#name as __flow::RegisteredResource>::DEFINITION));
        },
    ))
}
