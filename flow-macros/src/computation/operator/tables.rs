//! What a computation has to do with tables: its role, its computed keys, and the mistakes that show
//! only in its types.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::LitStr;
use syn::spanned::Spanned;

use crate::computation::attribute::Settings;
use crate::computation::declaration::{Computation, TableFunction};
use crate::computation::parts::{Parts, option};
use crate::computation::table_options::{TableKind, TableOperator};
use crate::computation::time_options::{Join, Kind, Operator, Rule};
use crate::options::const_assert;
use crate::types::inside;

/// The runtime's `TableUse`.
pub fn table_use(computation: &Computation, inputs: &[Ident], parts: &mut Parts) -> TokenStream {
    let settings = &computation.settings;
    let rule = match &settings.operator {
        Some(Operator { kind: Kind::Join(Join { rule, .. }), .. }) => Some(rule),
        _ => None,
    };
    // Each with the first of its inputs that are tables.
    let (role, first_table) = match (settings.table_operator.as_ref().map(|own| &own.kind), rule) {
        (Some(TableKind::Map), _) => (quote!(Map), 0),
        (Some(TableKind::Group), _) => (quote!(Group), 0),
        (Some(TableKind::Join { .. }), _) => (quote!(Join), 0),
        (None, Some(Rule::Lookup { .. })) => (quote!(Lookup), 1),
        (None, Some(rule)) if rule.reference().is_some() => (quote!(AsOf), 1),
        (None, _) => (quote!(Handler), inputs.len()),
    };
    for (index, input) in inputs.iter().enumerate() {
        let span =
            settings.inputs.get(index).map_or(computation.name.span(), |input| input.ty.span());
        let (is_right, fix) = match rule {
            _ if index >= first_table => (
                quote!(#input.record.is_table() && !#input.record.is_change()),
                "this must be a table's row; give the message a `primary_key`",
            ),
            Some(_) => (
                quote!(!#input.record.is_table() || #input.record.is_change()),
                "this is a table; join two with `join = tables`, or look it up as the second row of `lookup(on = [..])` or `as_of(on = [..])`",
            ),
            None => (
                quote!(#input.record.is_table() == #input.record.is_change()),
                "take a table as `Change<T>`, or use `map` or `group`; a message with no `primary_key` has no changes",
            ),
        };
        parts.items.push(const_assert(span, is_right, fix));
    }

    let on = match (
        settings.table_operator.as_ref().map(|own| &own.kind),
        rule.and_then(Rule::reference),
        inputs,
    ) {
        (Some(TableKind::Join { on }), _, [first, second]) => {
            reference(on, first, (first, second), parts)
        }
        (None, Some(on), [first, second]) => reference(on, second, (first, second), parts),
        _ => quote!(&[]),
    };
    let fingerprint =
        computation.table_function.as_ref().map_or("", |function| &function.fingerprint);
    let computed = computed_keys(settings, inputs, parts);
    quote!(__flow::TableUse {
        role: __flow::TableRole::#role,
        fingerprint: #fingerprint,
        on: #on,
        computed: &[#(#computed),*],
    })
}

/// The first input's columns that hold the second's primary key: `on`, or else those that the primary
/// key of `default` names.
fn reference(
    on: &[LitStr],
    default: &Ident,
    (first, second): (&Ident, &Ident),
    parts: &mut Parts,
) -> TokenStream {
    let columns =
        if on.is_empty() { quote!(#default.record.primary_key) } else { quote!(&[#(#on),*]) };
    parts.items.push(const_assert(
        on.first().map_or(Span::call_site(), LitStr::span),
        quote!(!#default.record.is_table() || !#second.record.is_table() || #first.record.refers_to(#columns, #second.record)),
        "write `on = [..]` with the first row's columns that hold the second's primary key, in its order and with its types",
    ));
    columns
}

fn computed_keys(settings: &Settings, inputs: &[Ident], parts: &mut Parts) -> Vec<TokenStream> {
    let ([input], [constant]) = (&settings.inputs[..], inputs) else { return Vec::new() };
    let row = inside(&input.ty, "Change").unwrap_or(&input.ty);
    let keys = settings.computed.iter().map(|(name, function)| {
        let fix = "the message has a column of this name; give the computed one another";
        parts.items.push(const_assert(
            name.span(),
            quote!(!#constant.record.has_column(#name)),
            fix,
        ));
        let ty = quote_spanned!(function.span()=> __flow::key_type::<#row, _>(#function));
        quote!(__flow::ComputedKey {
            name: #name,
            ty: || #ty,
            encode: |__binding, __row, __ty, __out| {
                let __row = __binding.decode::<#row>(__row)?;
                __flow::FlowType::encode(&__flow::key_value(#function, &__row), __ty, __out)
            },
        })
    });
    keys.collect()
}

/// The constant of `map`, `group` or `join = tables`, with its output and its states.
pub fn operator(
    settings: &Settings,
    (operator, function): (&TableOperator, &TableFunction),
    first: &Ident,
    parts: &mut Parts,
) -> TokenStream {
    let TableFunction { result, call, keeps_unmatched, fingerprint } = function;
    let span = result.span();
    if let TableKind::Group = operator.kind {
        let group = quote_spanned!(span=> __flow::GroupType::<#result>::of());
        let key = &settings.key;
        parts.items.push(quote!(const __GROUP: __flow::GroupType<#result> = #group;));
        parts.items.push(quote!(
            const __RESULT: &__flow::RecordType = __GROUP.record;
        ));
        let fix = "a group has one result; give this the columns of `key` as its `primary_key`";
        parts.items.push(const_assert(span, quote!(__RESULT.has_primary_key(&[#(#key),*])), fix));
        parts.all_states = Some(quote!(__GROUP.states));
    } else {
        let record = quote_spanned!(span=> <__flow::Change<#result> as __flow::Record>::TYPE);
        parts.items.push(quote!(const __RESULT: &__flow::RecordType = #record;));
        let fix = "a result keeps the primary key of its first row; give this type those columns as its `primary_key`";
        let keeps_key = quote!(!#first.record.is_table() || __RESULT.primary_key.len() == #first.record.primary_key.len());
        parts.items.push(const_assert(span, keeps_key, fix));
    }
    parts.check_streams(
        &quote!(__RESULT),
        span,
        operator.output.as_slice(),
        "name it: `output = \"stream\"`",
    );
    let named = option(operator.output.as_ref());
    parts.outputs.push(quote!(__flow::Writes { record: __RESULT, named: #named, from: &[] }));

    let mapping =
        quote!(__flow::Mapping { result: <#result as __flow::Record>::TYPE, function: #call });
    match operator.kind {
        TableKind::Map => quote!(&#mapping),
        TableKind::Group => {
            quote!(&__flow::Grouping { result: __GROUP, add: #call, fingerprint: #fingerprint })
        }
        TableKind::Join { .. } => {
            parts.states.push(quote!(__flow::TableJoin::STATE));
            parts.timers.push(quote!(__flow::TimerDefinition::of_operator(
                __flow::names::REJOIN,
                __flow::TimeKind::CurrentTime
            )));
            quote!(&__flow::TableJoin { mapping: #mapping, keeps_unmatched: #keeps_unmatched, fingerprint: #fingerprint })
        }
    }
}
