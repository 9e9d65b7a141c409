//! `#[flow_message]` and `#[derive(FlowType)]`.

mod column;
mod expand;
mod group;
mod parse;
mod window;

use parse::Type;
use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::punctuated::Punctuated;
use syn::{Data, DeriveInput, Error, LitStr, Result, Token};

use self::parse::Shape;
use crate::options::{Options, check_distinct, check_id};
use crate::types::is_named;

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
    // `Merge` skips the fields that a window fills, so it must still see their marks.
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
    let mut options =
        Options::new(options, Span::call_site(), &["streams", "primary_key", "was", "crate"])?;
    let streams = options.list::<LitStr>("streams", "[\"name\"]")?;
    if options.empty_list("primary_key") {
        let fix = "a primary key needs a column; for one row of totals, group by a computed key such as `key = [\"all\" = |_| true]`";
        return Err(Error::new(Span::call_site(), fix));
    }
    let primary_key = options.list::<LitStr>("primary_key", "[\"column\"]")?;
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
    let ty = Type { runtime, was, primary_key, ..Type::parse(input)? };
    check_primary_key(&ty)?;
    Ok((ty, streams))
}

fn check_primary_key(ty: &Type) -> Result<()> {
    let Shape::Struct(fields) = &ty.shape else { return Ok(()) };
    check_distinct(&ty.primary_key, "key column")?;
    let columns = || fields.iter().filter_map(|field| Some((field.column.as_ref()?, field)));
    for name in &ty.primary_key {
        let fix = match columns().find(|(column, _)| column.value() == name.value()) {
            None => format!("`{}` has no column `{}`; a primary key is made of its columns", ty.name, name.value()),
            Some((_, field)) if ["f32", "f64"].iter().any(|float| is_named(&field.ty, float)) => {
                "a primary key cannot be a floating-point number; use an integer, a `Decimal` or text".to_owned()
            }
            Some((_, field)) if field.default.is_some() => "a key that is missing must not pass for another; take `default` off this column".to_owned(),
            Some(_) => continue,
        };
        return Err(Error::new(name.span(), fix));
    }
    if ty.primary_key.is_empty() {
        return Ok(());
    }
    if let Some((name, _)) = columns().find(|(name, _)| name.value().starts_with("flow_")) {
        return Err(Error::new(
            name.span(),
            "a table's changes have columns that begin with `flow_`; rename this one",
        ));
    }
    if let Some(file) = fields.iter().find_map(|field| field.file.as_ref()) {
        return Err(Error::new(
            file.span(),
            "a table's row is the same whichever file has it; take `file` out",
        ));
    }
    match &ty.was {
        Some(was) => Err(Error::new(
            was.span(),
            "a table cannot be renamed in a data folder; keep its name, or start a new folder",
        )),
        None => Ok(()),
    }
}

pub fn derive(item: TokenStream) -> TokenStream {
    match syn::parse2::<DeriveInput>(item) {
        Ok(input) => Type::parse(&input)
            .map_or_else(|error| expand::fallback(&input, &error), |ty| expand::expand(&ty, &[])),
        Err(error) => error.into_compile_error(),
    }
}
