//! `#[flow_computation]`. A function is first rewritten as the struct that it stands for.

mod attribute;
mod check;
mod declaration;
mod expand;
mod field;
mod function;
mod operator;
mod parts;
mod table_function;
mod table_options;
mod time_options;

use attribute::Settings;
use declaration::Computation;
use field::Field;
use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{Error, Fields, Item, ItemStruct, Result};

pub fn expand(options: TokenStream, item: TokenStream) -> TokenStream {
    let mut item = match syn::parse2::<Item>(item) {
        Ok(item) => item,
        Err(error) => return error.into_compile_error(),
    };
    let generated = generate(options, &item).unwrap_or_else(Error::into_compile_error);
    match &mut item {
        Item::Struct(item) => {
            for field in &mut item.fields {
                field::strip(&mut field.attrs);
            }
        }
        Item::Fn(item) => {
            for input in &mut item.sig.inputs {
                if let syn::FnArg::Typed(argument) = input {
                    field::strip(&mut argument.attrs);
                }
            }
        }
        _ => {}
    }
    quote!(#item #generated)
}

fn generate(options: TokenStream, item: &Item) -> Result<TokenStream> {
    let settings = Settings::parse(options)?;
    let (computation, desugared) = match item {
        Item::Struct(item) => (from_struct(item, settings)?, TokenStream::new()),
        Item::Fn(item) if settings.table_operator.is_some() => {
            table_function::desugar(item, settings)?
        }
        Item::Fn(item) => function::desugar(item, settings)?,
        _ => {
            return Err(Error::new(
                Span::call_site(),
                "`#[flow_computation]` goes on a struct or a function",
            ));
        }
    };
    check::check(&computation)?;
    let definition = expand::definition(&computation);
    Ok(quote!(#desugared #definition))
}

fn from_struct(item: &ItemStruct, settings: Settings) -> Result<Computation> {
    check::not_generic(&item.generics)?;
    if let Some(operator) = &settings.table_operator {
        let fix = format!("`{}` goes on a function of rows; make this one", operator.word);
        return Err(Error::new(operator.word.span(), fix));
    }
    if let Fields::Unnamed(fields) = &item.fields {
        return Err(Error::new_spanned(fields, "give a computation's fields names"));
    }
    let fields = item.fields.iter().filter_map(|field| Some((field.ident.as_ref()?, field)));
    let fields = fields
        .map(|(name, field)| Field::of_struct(name, &field.ty, &field.attrs))
        .collect::<Result<_>>()?;
    Ok(Computation {
        name: item.ident.clone(),
        settings,
        fields,
        is_function: false,
        table_function: None,
    })
}
