//! `#[derive(Merge)]`.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Result, parse_quote};

use crate::options::{Options, scoped};

pub fn derive(item: TokenStream) -> Result<TokenStream> {
    let mut input: DeriveInput = syn::parse2(item)?;
    let Data::Struct(data) = &input.data else {
        let fix = "only a struct's merge can be derived; write `impl Merge` for this type";
        return Err(Error::new(input.ident.span(), fix));
    };
    let mut options = match input.attrs.iter().find(|attribute| attribute.path().is_ident("merge"))
    {
        Some(attribute) => Options::of(attribute, &["crate"])?,
        None => Options::new(TokenStream::new(), Span::call_site(), &[])?,
    };
    let runtime = options.runtime()?;
    options.finish("crate = path")?;

    let mut merges = Vec::new();
    for (field, member) in data.fields.iter().zip(data.fields.members()) {
        if !field.attrs.iter().any(|attribute| attribute.path().is_ident("window")) {
            let ty = &field.ty;
            let merge = quote_spanned!(ty.span()=> <#ty as __flow::Merge>::merge);
            merges.push(quote!(#merge(&mut self.#member, &__other.#member);));
        }
    }

    for parameter in input.generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(__flow::Merge));
    }
    let name = &input.ident;
    let (parameters, arguments, bounds) = input.generics.split_for_impl();
    Ok(scoped(
        &runtime,
        quote! {
            impl #parameters __flow::Merge for #name #arguments #bounds {
                fn merge(&mut self, __other: &Self) {
                    #(#merges)*
                }
            }
        },
    ))
}
