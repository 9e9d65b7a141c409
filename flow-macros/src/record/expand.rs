//! The impls of `Record` and `FlowType`.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{DeriveInput, Error, Ident, Lifetime, LitStr};

use super::column::{Decimal, check_has_time, check_wide};
use super::parse::{EventTime, Field, Shape, Type};
use super::window;
use crate::options::{check_duration, const_assert, location, scoped};
use crate::types::{inside, is_named};

pub fn expand(ty: &Type, streams: &[LitStr]) -> TokenStream {
    let items = match &ty.shape {
        Shape::Struct(fields) => record(ty, fields, streams),
        Shape::Newtype(inner, decimal) => {
            let function = format_ident!("__codec");
            let codec = ty.codec(&function, inner, false);
            let check = Decimal::check(decimal.as_ref(), &function, inner);
            let column = ty.flow_type(
                quote! {
                    const HOLDS_TIME: bool = __codec().holds_time;
                    const TIME_SCALE: ::core::option::Option<__flow::TimeScale> = __codec().time_scale;
                    const KIND: ::core::option::Option<&'static str> = __codec().kind;
                },
                Decimal::column_type(decimal.as_ref(), &function),
                quote!((__codec().decode)(__cell, __ty).map(Self)),
                quote!((__codec().encode)(&self.0, __ty, __out)),
            );
            quote!(#codec #check #column)
        }
        Shape::Enum(variants) => {
            let (idents, names): (Vec<_>, Vec<_>) = variants.iter().cloned().unzip();
            let indexes = 0..variants.len();
            ty.flow_type(
                quote!(),
                quote!(__flow::Type::Utf8),
                quote!(__flow::decode_variant(__cell, &[#(#names),*]).map(|index| match index {
                    #(#indexes => Self::#idents,)*
                    _ => ::core::unreachable!(),
                })),
                quote!(__flow::FlowType::encode(&match self { #(Self::#idents => #names),* }, __ty, __out)),
            )
        }
    };
    scoped(&ty.runtime, items)
}

impl Type {
    /// The type's own lifetime, or else a fresh one for the row.
    fn row_lifetime(&self) -> Lifetime {
        self.lifetime.clone().unwrap_or_else(|| Lifetime::new("'__row", Span::call_site()))
    }

    fn codec(&self, function: &Ident, field: &syn::Type, as_yson: bool) -> TokenStream {
        let row = self.row_lifetime();
        let kind = Ident::new(if as_yson { "yson" } else { "column" }, field.span());
        let codec = quote_spanned!(field.span()=> __flow::FieldCodec::<#field>::#kind());
        quote! {
            #[inline(always)]
            const fn #function<#row>() -> __flow::FieldCodec<#row, #field> { #codec }
        }
    }

    fn flow_type(
        &self,
        constants: TokenStream,
        column_type: TokenStream,
        decode: TokenStream,
        encode: TokenStream,
    ) -> TokenStream {
        let name = &self.name;
        let own = &self.lifetime;
        let row = self.row_lifetime();
        quote! {
            impl<#row> __flow::FlowType<#row> for #name<#own> {
                #constants

                fn column_type() -> __flow::Type { #column_type }

                fn decode(__cell: __flow::Cell<#row>, __ty: &__flow::Type) -> __flow::Result<Self> { #decode }

                fn encode(&self, __ty: &__flow::Type, __out: &mut __flow::Encoder<'_>) -> __flow::Result { #encode }
            }
        }
    }
}

/// What the fields of a struct add to its `Record`.
#[derive(Default)]
struct Parts {
    /// Codecs and compile-time checks.
    items: Vec<TokenStream>,
    columns: Vec<TokenStream>,
    decoders: Vec<TokenStream>,
    encoders: Vec<TokenStream>,
    event_time: Option<TokenStream>,
}

impl Parts {
    fn of(ty: &Type, fields: &[Field]) -> Self {
        let mut parts = Self::default();
        for field in fields {
            let Field { ident, column, default, .. } = field;
            match column {
                Some(column) => parts.add_column(ty, field, column),
                None => parts.decoders.push(quote!(#ident: #default)),
            }
        }
        parts
    }

    fn add_column(&mut self, ty: &Type, field: &Field, column: &LitStr) {
        let Self { items, columns, decoders, encoders, event_time } = self;
        let Field { ident, ty: field_type, default, .. } = field;
        let index = columns.len();
        let codec = format_ident!("__codec_{index}");
        items.push(ty.codec(&codec, field_type, field.as_yson));
        items.push(Decimal::check(field.decimal.as_ref(), &codec, field_type));
        items.extend(field.notation.as_ref().map(|notation| notation.check(&codec)));
        items.extend(field.zone.as_ref().map(|zone| check_has_time(zone, &codec)));
        items.extend(field.wide.as_ref().map(|wide| check_wide(wide, &codec)));
        columns.push(description(field, column, &codec));
        encoders.push(quote!(#index => (#codec().encode)(&self.#ident, &__column.ty, __out)));
        let read = quote!(__fields.get(#index, #codec())?);
        decoders.push(match default {
            Some(default) => {
                quote!(#ident: if __fields.is_null(#index) { #default } else { #read })
            }
            None => quote!(#ident: #read),
        });
        if let Some(time) = &field.event_time {
            items.push(const_assert(
                field_type.span(),
                quote!(#codec().holds_time),
                "event time is Unix seconds, ISO 8601 text or a time type, and never an `Option`",
            ));
            let durations = time.idle_after.iter().chain(&time.max_lead);
            items.extend(durations.chain([&time.out_of_orderness]).map(check_duration));
            *event_time = Some(time_description(time, column));
        }
    }
}

/// The runtime's `EventTime`.
fn time_description(time: &EventTime, column: &LitStr) -> TokenStream {
    let EventTime { out_of_orderness, millis, .. } = time;
    let max_lead = time.max_lead.as_ref().map_or(quote!(None), |lead| quote!(Some(#lead)));
    let idle_after = time.idle_after.as_ref().map_or(quote!(None), |after| quote!(Some(#after)));
    quote!(__flow::EventTime {
        column: #column,
        millis: #millis,
        out_of_orderness: #out_of_orderness,
        idle_after: ::core::option::Option::#idle_after,
        max_lead: ::core::option::Option::#max_lead,
    })
}

fn record(ty: &Type, fields: &[Field], streams: &[LitStr]) -> TokenStream {
    let name = &ty.name;
    let own = &ty.lifetime;
    let Parts { mut items, columns, decoders, encoders, event_time } = Parts::of(ty, fields);
    let event_time = event_time.map_or(quote!(None), |time| quote!(Some(#time)));
    let (at, any) = own.as_ref().map(|_| (quote!('__at), quote!('static))).unzip();
    let is_window_result = fields.iter().any(|field| field.window.is_some());
    items.extend(is_window_result.then(|| window::result(ty, fields)));
    items.extend(super::group::result(ty, fields));
    let primary_key = &ty.primary_key;
    let tells_final = |field: &&Field| field.window.as_ref().is_some_and(|part| part == "is_final");
    let final_column = fields.iter().find(tells_final).and_then(|field| field.column.as_ref());
    let final_column = final_column.map_or(quote!(None), |column| quote!(Some(#column)));
    let was = ty.was.as_ref().map_or(quote!(None), |was| quote!(Some(#was)));
    let label = name.to_string();
    let location = location(name);
    let nested = ty.flow_type(
        quote!(),
        quote!(__flow::struct_type::<Self>()),
        quote!(__flow::decode_struct::<Self>(__cell, __ty)),
        quote!(__flow::encode_struct(self, __ty, __out)),
    );
    let registration = (!streams.is_empty()).then(|| quote!(__flow::inventory::submit!(__flow::Registration::Message(<#name<#any> as __flow::Record>::TYPE));));
    quote! {
        #(#items)*

        impl<#own> __flow::Record for #name<#own> {
            type At<'__at> = #name<#at>;

            const TYPE: &'static __flow::RecordType = &__flow::RecordType {
                name: #label,
                location: #location,
                streams: &[#(#streams),*],
                was: ::core::option::Option::#was,
                fields: ::core::option::Option::Some(&[#(#columns),*]),
                event_time: ::core::option::Option::#event_time,
                is_window_result: #is_window_result,
                final_column: ::core::option::Option::#final_column,
                primary_key: &[#(#primary_key),*],
                form: __flow::Form::Row,
            };

            #[inline]
            fn from_fields<'__at>(__fields: &__flow::Fields<'__at, '_>) -> __flow::Result<Self::At<'__at>> {
                ::core::result::Result::Ok(#name { #(#decoders),* })
            }

            #[inline]
            fn encode_field(&self, __field: usize, __column: &__flow::Column, __out: &mut __flow::Encoder<'_>) -> __flow::Result {
                match __field {
                    #(#encoders,)*
                    _ => ::core::result::Result::Ok(()),
                }
            }
        }

        #nested
        #registration
    }
}

/// The runtime's `Field`.
fn description(field: &Field, column: &LitStr, codec: &Ident) -> TokenStream {
    let mut column_type = Decimal::column_type(field.decimal.as_ref(), codec);
    if field.wide.is_some() {
        column_type = quote!(__flow::widened(#column_type));
    }
    let is_file = field.file.is_some();
    let has_default = field.default.is_some();
    let from = field.from.as_ref().map_or(quote!(None), |path| quote!(Some(#path)));
    let zone = field.zone.as_ref().map_or(quote!(None), |zone| quote!(Some(#zone)));
    let is_decimal = is_named(inside(&field.ty, "Option").unwrap_or(&field.ty), "Decimal");
    let notation = match field.notation.as_ref().map(|notation| notation.expression()) {
        Some(declared) => quote!(Some(#declared)),
        None if field.as_yson && is_decimal => quote!(Some(__flow::Notation::Digits)),
        None => quote!(None),
    };
    quote! {
        __flow::Field {
            name: #column,
            ty: || #column_type,
            kind: #codec().kind,
            has_default: #has_default,
            from: ::core::option::Option::#from,
            is_file: #is_file,
            notation: || ::core::option::Option::#notation,
            zone: ::core::option::Option::#zone,
        }
    }
}

/// The error, with impls that keep every use of the type from adding one more.
pub fn fallback(input: &DeriveInput, error: &Error) -> TokenStream {
    let name = &input.ident;
    let error = error.to_compile_error();
    if input.generics.params.len() > input.generics.lifetimes().take(1).count() {
        return error;
    }

    let lifetime = input.generics.lifetimes().next().map(|only| only.lifetime.clone());
    let ty = Type {
        name: name.clone(),
        lifetime,
        runtime: quote!(::flow_runtime::__private),
        was: None,
        primary_key: Vec::new(),
        shape: Shape::Enum(Vec::new()),
    };
    let own = &ty.lifetime;
    let never = quote!(::core::unreachable!());
    let at = own.as_ref().map(|_| quote!('__at));
    let nested = ty.flow_type(
        quote!(
            const HOLDS_TIME: bool = true;
        ),
        never.clone(),
        never.clone(),
        never.clone(),
    );
    scoped(
        &ty.runtime,
        quote! {
            impl<#own> __flow::Record for #name<#own> {
                type At<'__at> = #name<#at>;
                const TYPE: &'static __flow::RecordType = #error;
                fn from_fields<'__at>(_: &__flow::Fields<'__at, '_>) -> __flow::Result<Self::At<'__at>> { #never }
                fn encode_field(&self, _: usize, _: &__flow::Column, _: &mut __flow::Encoder<'_>) -> __flow::Result { #never }
            }
            #nested
        },
    )
}
