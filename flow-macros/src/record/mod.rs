//! `#[flow_message]` and `#[derive(FlowType)]`.

mod column;
mod expand;
mod parse;

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{Data, DeriveInput, Error, LitStr, Result};

use crate::options::{Options, check_distinct, check_id};
use parse::Type;

pub fn message(options: TokenStream, item: TokenStream) -> TokenStream {
    let Ok(mut input) = syn::parse2::<DeriveInput>(item.clone()) else {
        let error =
            Error::new(Span::call_site(), "`#[flow_message]` goes on a struct with named fields")
                .into_compile_error();
        return quote!(#item #error);
    };
    let generated = parse_message(options, &input).map_or_else(
        |error| expand::fallback(&input, &error),
        |(ty, streams)| expand::expand(&ty, &streams),
    );
    let is_ours = |attribute: &syn::Attribute| {
        attribute.path().is_ident("column") || attribute.path().is_ident("event_time")
    };
    input.attrs.retain(|attribute| !is_ours(attribute));
    if let Data::Struct(data) = &mut input.data {
        for field in &mut data.fields {
            field.attrs.retain(|attribute| !is_ours(attribute));
        }
    }
    quote!(#input #generated)
}

fn parse_message(options: TokenStream, input: &DeriveInput) -> Result<(Type, Vec<LitStr>)> {
    const EXAMPLE: &str = "streams = [\"name\"]";
    let mut options = Options::new(options, Span::call_site(), &["streams", "crate"])?;
    let streams = options.list::<LitStr>("streams", "[\"name\"]")?;
    let runtime = options.runtime()?;
    options.finish(EXAMPLE)?;
    if streams.is_empty() {
        let fix = format!(
            "name the message's streams: `{EXAMPLE}`; for a type with none, use `#[derive(FlowType)]`"
        );
        return Err(Error::new(Span::call_site(), fix));
    }

    for stream in &streams {
        check_id(stream)?;
    }

    check_distinct(&streams, "stream")?;
    if !matches!(&input.data, Data::Struct(data) if matches!(data.fields, syn::Fields::Named(_))) {
        return Err(Error::new(
            input.ident.span(),
            "a message is a struct with named fields, one per column; wrap this type in one",
        ));
    }
    Ok((Type { runtime, ..Type::parse(input)? }, streams))
}

pub fn derive(item: TokenStream) -> TokenStream {
    match syn::parse2::<DeriveInput>(item) {
        Ok(input) => Type::parse(&input)
            .map_or_else(|error| expand::fallback(&input, &error), |ty| expand::expand(&ty, &[])),
        Err(error) => error.into_compile_error(),
    }
}
