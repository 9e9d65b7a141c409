//! `#[flow_message]` and `#[derive(FlowType)]`.

mod column;
mod expand;
mod parse;
mod window;

use parse::Type;
use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::punctuated::Punctuated;
use syn::{Data, DeriveInput, Error, LitStr, Result, Token};

use crate::options::{Options, check_distinct, check_id};

pub fn message(options: TokenStream, item: TokenStream) -> TokenStream {
    let Ok(mut input) = syn::parse2::<DeriveInput>(item.clone()) else {
        let error =
            Error::new(Span::call_site(), "`#[flow_message]` goes on a struct with named fields")
                .into_compile_error();
        return quote!(#item #error);
    };
    let generated = match parse_message(options, &input) {
        Ok((ty, streams)) => {
            input.attrs.extend(window::serde_derives(&input, &ty));
            expand::expand(&ty, &streams)
        }
        Err(error) => expand::fallback(&input, &error),
    };
    // `Merge` passes over the fields that a window fills, so it must still see their marks.
    let merges = derives(&input, "Merge");
    let is_ours = |attribute: &syn::Attribute| {
        let path = attribute.path();
        path.is_ident("column") || path.is_ident("event_time") || path.is_ident("window") && !merges
    };
    input.attrs.retain(|attribute| !is_ours(attribute));
    if let Data::Struct(data) = &mut input.data {
        for field in &mut data.fields {
            field.attrs.retain(|attribute| !is_ours(attribute));
        }
    }
    quote!(#input #generated)
}

/// Whether a `#[derive]` below the attribute has this name.
fn derives(input: &DeriveInput, name: &str) -> bool {
    let lists = input.attrs.iter().filter(|attribute| attribute.path().is_ident("derive"));
    let lists = lists.flat_map(|list| {
        list.parse_args_with(Punctuated::<syn::Path, Token![,]>::parse_terminated)
    });
    lists.flatten().any(|path| path.segments.last().is_some_and(|last| last.ident == name))
}

fn parse_message(options: TokenStream, input: &DeriveInput) -> Result<(Type, Vec<LitStr>)> {
    const EXAMPLE: &str = "streams = [\"name\"]";
    let mut options = Options::new(options, Span::call_site(), &["streams", "was", "crate"])?;
    let streams = options.list::<LitStr>("streams", "[\"name\"]")?;
    let was = options.value::<LitStr>("was", "\"old\"")?;
    let runtime = options.runtime()?;
    options.finish(EXAMPLE)?;
    if streams.is_empty() {
        let fix = format!(
            "name the message's streams: `{EXAMPLE}`; for a type with none, use `#[derive(FlowType)]`"
        );
        return Err(Error::new(Span::call_site(), fix));
    }

    for stream in streams.iter().chain(&was) {
        check_id(stream)?;
    }

    check_distinct(streams.iter().chain(&was), "stream")?;
    if let Some(was) = was.as_ref().filter(|_| streams.len() > 1) {
        let fix = "`was` renames one stream; give that stream a type of its own";
        return Err(Error::new(was.span(), fix));
    }
    if !matches!(&input.data, Data::Struct(data) if matches!(data.fields, syn::Fields::Named(_))) {
        return Err(Error::new(
            input.ident.span(),
            "a message is a struct with named fields, one per column; wrap this type in one",
        ));
    }
    Ok((Type { runtime, was, ..Type::parse(input)? }, streams))
}

pub fn derive(item: TokenStream) -> TokenStream {
    match syn::parse2::<DeriveInput>(item) {
        Ok(input) => Type::parse(&input)
            .map_or_else(|error| expand::fallback(&input, &error), |ty| expand::expand(&ty, &[])),
        Err(error) => error.into_compile_error(),
    }
}
