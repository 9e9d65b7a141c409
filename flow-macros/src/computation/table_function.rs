//! `map`, `group` and `join = tables`: a pure function of rows, which is called again to take its
//! result back.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::{Error, FnArg, ItemFn, LitStr, PatType, Result, ReturnType, Type};

use super::attribute::{Input, Settings};
use super::check;
use super::declaration::{Computation, TableFunction};
use super::field::only_attribute;
use super::function::named_streams;
use super::table_options::{TableKind, TableOperator};
use crate::options::Options;
use crate::types::{behind, inside, is_named, with_lifetime};

pub fn desugar(function: &ItemFn, mut settings: Settings) -> Result<(Computation, TokenStream)> {
    let operator = settings
        .table_operator
        .as_ref()
        .ok_or_else(|| Error::new(Span::call_site(), "no operator"))?;
    check_is_pure(function, &settings, operator)?;
    let name = &function.sig.ident;
    let arguments = function.sig.inputs.iter().filter_map(|argument| match argument {
        FnArg::Typed(typed) => Some(typed),
        FnArg::Receiver(_) => None,
    });
    let arguments = Vec::from_iter(arguments);
    let wrong_arguments = |form: &str| {
        let fix = format!(
            "under `{}` a result must follow from the rows alone; write it as `fn {name}{form}`",
            operator.word
        );
        Error::new(function.sig.paren_token.span.join(), fix)
    };

    let mut inputs = Vec::new();
    let mut keeps_unmatched = false;
    let (result, call) = match (&operator.kind, &arguments[..]) {
        (TableKind::Map, [row]) => {
            let row = side(row, &mut inputs)?;
            returned(function, quote!(#name(#row)))?
        }
        (TableKind::Join { .. }, [first, second]) => {
            keeps_unmatched = is_named(&second.ty, "Option");
            let rows = [side(first, &mut inputs)?, side(second, &mut inputs)?];
            returned(function, quote!(#name(#(#rows),*)))?
        }
        (TableKind::Group, [row, group]) if let Some(result) = group_result(group)? => {
            let row = side(row, &mut inputs)?;
            let outcome = quote::quote_spanned!(function.sig.output.span()=> __flow::HandlerResult::into_result(__outcome));
            (
                result.clone(),
                quote!(|__pair, __result, __cx| { let __outcome = #name(#row, __result); #outcome }),
            )
        }
        (TableKind::Map, _) => return Err(wrong_arguments("(row: Table) -> Option<Other>")),
        (TableKind::Join { .. }, _) => {
            return Err(wrong_arguments("(first: Table, second: Other) -> Option<Joined>"));
        }
        (TableKind::Group, _) => {
            return Err(wrong_arguments("(row: Table, #[group] result: &mut Totals)"));
        }
    };

    let fingerprint =
        operator.same_as.as_ref().map_or_else(|| fingerprint(function, &settings), LitStr::value);
    let result = with_lifetime(&result, "'static");
    let table_function = Some(TableFunction { result, call, keeps_unmatched, fingerprint });
    settings.inputs = inputs;
    let visibility = &function.vis;
    let marker = quote!(#[doc(hidden)] #[allow(non_camel_case_types)] #visibility struct #name {});
    Ok((
        Computation {
            name: name.clone(),
            settings,
            fields: Vec::new(),
            is_function: true,
            table_function,
        },
        marker,
    ))
}

fn check_is_pure(function: &ItemFn, settings: &Settings, operator: &TableOperator) -> Result<()> {
    check::not_generic(&function.sig.generics)?;
    let word = &operator.word;
    let other_word = settings.operator.as_ref().map(|other| &other.word);
    let flags = settings.kind.iter().chain(&settings.swift).chain(other_word).map(Ident::span);
    let mut others = flags
        .chain(function.sig.asyncness.map(|keyword| keyword.span))
        .chain(settings.asyncness)
        .chain(settings.retry.as_ref().map(Spanned::span))
        .chain(settings.inputs.first().map(|input| input.ty.span()));
    if let Some(span) = others.next() {
        return Err(Error::new(
            span,
            format!("`{word}` excludes this; take it out, or move it to the next computation"),
        ));
    }
    let has_key = !settings.key.is_empty();
    let fix = match operator.kind {
        TableKind::Group if has_key => return Ok(()),
        TableKind::Group => {
            "say what to group by: `key = [\"column\"]`, or for one row of totals `key = [\"all\" = |_| true]`"
        }
        _ if !has_key && !settings.has_global_key => return Ok(()),
        TableKind::Map => "a map keeps the primary key of its rows; take `key` out",
        TableKind::Join { .. } => {
            "name the columns that refer to the second table with `tables(on = [..])`, and take `key` out"
        }
    };
    Err(Error::new(word.span(), fix))
}

/// Adds the next input, and returns the expression that gives its row.
fn side(argument: &PatType, inputs: &mut Vec<Input>) -> Result<TokenStream> {
    const FIX: &str = "take the table's row by value, as `row: YourTable`";
    let streams = named_streams(argument, FIX)?;
    let optional = inside(&argument.ty, "Option");
    if optional.is_some() && inputs.is_empty() {
        let fix = "each result has a first row; take the `Option` off, or swap the two";
        return Err(Error::new_spanned(&argument.ty, fix));
    }
    let row = optional.unwrap_or(&argument.ty);
    if matches!(row, Type::Reference(_))
        || ["Message", "Change"].iter().any(|name| is_named(row, name))
    {
        return Err(Error::new_spanned(row, FIX));
    }
    let ty = with_lifetime(row, "'static");
    let index = inputs.len();
    let method = if optional.is_some() { quote!(optional) } else { quote!(required) };
    let expression = quote!(__pair.#method::<#ty>(#index, __cx)?);
    inputs.push(Input { ty, streams });
    Ok(expression)
}

/// The `T` of `#[group] name: &mut T`.
fn group_result(argument: &PatType) -> Result<Option<&Type>> {
    let Some(attribute) = only_attribute(&argument.attrs)?.filter(|it| it.path().is_ident("group"))
    else {
        return Ok(None);
    };
    Options::of(attribute, &[])?.finish("#[group]")?;
    Ok(behind(&argument.ty, true))
}

/// The type of a function's results, and the closure that hands on what `call` gives.
fn returned(function: &ItemFn, mut call: TokenStream) -> Result<(Type, TokenStream)> {
    let ReturnType::Type(_, ty) = &function.sig.output else {
        let fix = "return the result: a table's row, an `Option` of one to leave some out, or a `Result` of either";
        return Err(Error::new(function.sig.ident.span(), fix));
    };
    let mut ty = &**ty;
    if let Some(inner) = inside(ty, "Result") {
        ty = inner;
        call = quote!(#call?);
    }
    match inside(ty, "Option") {
        Some(inner) => ty = inner,
        None => call = quote!(::core::option::Option::Some(#call)),
    }
    Ok((ty.clone(), quote!(|__pair, __result, __cx| __result.put(#call))))
}

/// FNV-1a of the function's body and of its computed keys, whatever their layout and comments.
fn fingerprint(function: &ItemFn, settings: &Settings) -> String {
    let keys = settings.computed.iter().map(|(_, function)| function.to_token_stream());
    let mut text = String::new();
    write_tokens(keys.chain([function.block.to_token_stream()]).collect(), &mut text);
    let hash = text
        .bytes()
        .fold(0x811C_9DC5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    format!("{hash:08x}")
}

/// How a compiler prints a whole stream of tokens may change, and a formatter moves commas and braces.
fn write_tokens(tokens: TokenStream, text: &mut String) {
    use proc_macro2::{Delimiter, TokenTree};

    for token in tokens {
        match token {
            TokenTree::Punct(comma) if comma.as_char() == ',' => {}
            TokenTree::Group(group) => {
                let is_marked =
                    matches!(group.delimiter(), Delimiter::Parenthesis | Delimiter::Bracket);
                text.extend(is_marked.then_some('('));
                write_tokens(group.stream(), text);
                text.extend(is_marked.then_some(')'));
            }
            other => text.extend([other.to_string(), " ".to_owned()]),
        }
    }
}
