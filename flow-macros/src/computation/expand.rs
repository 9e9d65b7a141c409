//! The constant `Definition` of a computation, and the checks that need its types.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Ident, LitStr, Type};

use super::attribute::Settings;
use super::declaration::Computation;
use super::field::{Field, Origin, Owner, Role, State};
use super::operator;
use super::parts::{Parts, option, respan};
use super::table_options::TableKind;
use super::time_options::{Kind, Operator};
use crate::options::{check_duration, const_assert, location, scoped};

fn record_type(ty: &Type) -> TokenStream {
    quote_spanned!(ty.span()=> <#ty as __flow::Record>::TYPE)
}

pub fn definition(computation: &Computation) -> TokenStream {
    let Computation { name, settings, fields, .. } = computation;
    let mut parts = Parts::default();
    let inputs = parts.inputs(computation);
    let time_operator = option(operator::expand(computation, &inputs, &mut parts));
    let tables = operator::table_use(computation, &inputs, &mut parts);
    let values = Vec::from_iter(fields.iter().map(|field| parts.field(field, computation)));
    let names = fields.iter().map(|field| &field.name);
    let is_map =
        settings.table_operator.as_ref().is_some_and(|own| matches!(own.kind, TableKind::Map));
    let family = match (settings.is("source"), settings.swift.is_some()) {
        (false, false) if is_map => quote!(SwiftMap),
        (false, false) => quote!(Transform),
        (false, true) => quote!(SwiftMap),
        (true, false) => quote!(TransformSource),
        (true, true) => quote!(SwiftSource),
    };
    let awaits = option(parts.awaits(settings));
    let retries = option(parts.retries(computation));
    let Parts {
        items,
        outputs,
        timers,
        visitors,
        states,
        all_states,
        parameters,
        resources,
        components,
        counters,
        on_timer,
        on_visit,
    } = parts;
    let states = all_states.unwrap_or_else(|| quote!(&[#(#states),*]));
    let id = &settings.id;
    let was = option(settings.was.as_ref());
    let key = &settings.key;
    let has_global_key = settings.has_global_key;
    let location = location(name);
    let on_timer = option(on_timer);
    let on_visit = option(on_visit);
    scoped(
        &settings.runtime,
        quote! {
            #(#items)*

            impl __flow::Computation for #name {
                const DEFINITION: &'static __flow::Definition = &__flow::Definition {
                    id: #id,
                    was: #was,
                    location: #location,
                    version: ::core::option_env!("CARGO_PKG_VERSION"),
                    family: __flow::Family::#family,
                    key: &[#(#key),*],
                    has_global_key: #has_global_key,
                    inputs: &[#(#inputs),*],
                    outputs: &[#(#outputs),*],
                    timers: &[#(#timers),*],
                    visitors: &[#(#visitors),*],
                    states: #states,
                    parameters: &[#(#parameters),*],
                    resources: &[#(#resources),*],
                    components: &[#(#components),*],
                    counters: &[#(#counters),*],
                    awaits: #awaits,
                    operator: #retries,
                    time_operator: #time_operator,
                    tables: #tables,
                    on_timer: #on_timer,
                    on_visit: #on_visit,
                    build: |__wiring| ::core::result::Result::Ok(__flow::Box::new(#name { #(#names: #values),* })),
                };
            }

            __flow::inventory::submit!(__flow::Registration::Computation(<#name as __flow::Computation>::DEFINITION));
        },
    )
}

impl Parts {
    fn awaits(&mut self, settings: &Settings) -> Option<TokenStream> {
        settings.asyncness?;
        let concurrency =
            settings.concurrency.as_ref().map_or(quote!(64), ToTokens::to_token_stream);
        let timeout =
            settings.timeout.clone().unwrap_or_else(|| LitStr::new("5s", Span::call_site()));
        self.items.push(check_duration(&timeout));

        let rate = match &settings.rate {
            Some(rate) => {
                self.items.push(const_assert(
                    rate.span(),
                    quote!(__flow::Rate::parse(#rate).is_some()),
                    "expected a whole number of calls per period, such as \"20/s\", \"100/m\" or \"5/10s\"",
                ));
                quote!(__flow::Rate::parse(#rate))
            }
            None => quote!(::core::option::Option::None),
        };
        Some(quote!(__flow::Awaits {
            rate: #rate,
            concurrency: #concurrency,
            timeout: match __flow::parse_duration(#timeout) {
                ::core::option::Option::Some(timeout) => timeout,
                ::core::option::Option::None => ::core::time::Duration::ZERO,
            },
        }))
    }

    fn retries(
        &mut self,
        Computation { name, settings, fields, .. }: &Computation,
    ) -> Option<TokenStream> {
        let policy = settings.retry.as_ref()?;
        let max_parked =
            settings.max_parked.as_ref().map_or(quote!(1000), ToTokens::to_token_stream);
        let dead_letters = option(settings.dead_letters.as_ref().map(|stream| {
            self.outputs.push(quote!(__flow::Writes {
                record: <__flow::DeadLetter as __flow::Record>::TYPE,
                named: ::core::option::Option::Some(#stream),
                from: &[],
            }));
            self.outputs.len() - 1
        }));
        let names = fields.iter().map(|field| &field.name);
        let policy = quote_spanned!(policy.span()=> __flow::IntoPolicy::into_policy(#policy));
        // The expression sees the fields by name, so a policy can come from configuration.
        Some(quote!(&__flow::Retries {
            policy: |__instance| {
                #[allow(unused_variables)]
                let #name { #(#names),* } = __flow::this::<#name>(__instance)?;
                #policy
            },
            max_parked: #max_parked,
            dead_letters: #dead_letters,
        }))
    }

    /// Declares a constant per input, and returns their names.
    fn inputs(&mut self, Computation { name, settings, fields, .. }: &Computation) -> Vec<Ident> {
        let row = match settings.operator {
            Some(Operator { kind: Kind::Join(_), .. }) => "joined",
            _ if settings.table_operator.is_some() => "joined",
            _ if settings.asyncness.is_some() => "awaited",
            _ => "row",
        };
        let kind = settings.kind.as_ref().map_or_else(|| row.to_owned(), Ident::to_string);
        let mut inputs = Vec::from_iter(
            settings.inputs.iter().map(|input| (Some(&input.ty), &input.streams[..])),
        );
        if inputs.is_empty() {
            inputs.push((None, &[]));
        }

        let joined_keys = fields.iter().flat_map(|field| {
            if let Role::State(state) = &field.role { &state.key[..] } else { &[] }
        });
        let keys = Vec::from_iter(settings.plain_key().chain(joined_keys));
        let declare = |(index, (ty, streams)): (usize, (Option<&Type>, &[LitStr]))| {
            let constant = format_ident!("__INPUT_{index}");
            let span = ty.map_or(name.span(), Spanned::span);
            let method = Ident::new(&kind, span);
            let this = respan(name, span);
            let value = match ty {
                Some(ty) => {
                    quote_spanned!(span=> __flow::Only::<#this, #ty>::#method(&[#(#streams),*]))
                }
                None => {
                    let infer = format_ident!("only_{kind}", span = span);
                    quote_spanned!(span=> __flow::Only::<#this, _>::#infer())
                }
            };
            self.items.push(quote!(const #constant: __flow::Reads = #value;));
            let label = ty.map_or_else(
                || "the input".to_owned(),
                |ty| {
                    format!(
                        "`{}`",
                        ty.to_token_stream().to_string().split(" <").next().unwrap_or_default()
                    )
                },
            );
            for key in &keys {
                let message = format!(
                    "{label} has no column `{}`; a key is made of the message's columns",
                    key.value()
                );
                self.items.push(const_assert(
                    key.span(),
                    quote!(#constant.record.has_column(#key)),
                    &message,
                ));
            }
            if !settings.is("source") {
                let fix = "name it: `inputs = [Type(\"stream\")]` on a struct, `#[input(\"stream\")]` on an argument";
                self.check_streams(&quote!(#constant.record), span, streams, fix);
            }
            constant
        };
        inputs.into_iter().enumerate().map(declare).collect()
    }

    /// Declares the field, and returns the expression that fills it.
    fn field(
        &mut self,
        Field { name: field, ty, role }: &Field,
        computation: &Computation,
    ) -> TokenStream {
        let span = ty.span();
        let this = respan(&computation.name, field.span());
        let (list, declaration) = match role {
            Role::State(state) => {
                let declaration = self.state(state, ty);
                (&mut self.states, declaration)
            }
            Role::Output { stream, from } => {
                let declaration = self.output(ty, stream.as_ref(), from);
                (&mut self.outputs, declaration)
            }
            Role::Timer { name, kind, rearms, from, is_deadline } => {
                let deadline = option(is_deadline.then(|| {
                    let state = format!("flow-deadline-{}", name.value());
                    self.states.push(quote!(__flow::StateDefinition::deadline(#state)));
                    self.states.len() - 1
                }));
                let handler =
                    match (&computation.settings.timer_batch, computation.settings.asyncness) {
                        (Some(_), _) => "timer_batch",
                        (_, Some(_)) => "timer_awaited",
                        _ => "timer",
                    };
                let handler = Ident::new(handler, field.span());
                self.on_timer.get_or_insert(
                    quote_spanned!(field.span()=> __flow::Handler::#handler::<#this>()),
                );
                let kind = kind.as_ref().map_or_else(|| "event_time".to_owned(), Ident::to_string);
                let kind = format_ident!("{}", heck::AsPascalCase(kind).to_string());
                let from = origins(from);
                (
                    &mut self.timers,
                    quote!(__flow::TimerDefinition { name: #name, kind: __flow::TimeKind::#kind, rearms: #rearms, from: &[#(#from),*], deadline: #deadline }),
                )
            }
            Role::Visitor(name) => {
                self.on_visit.get_or_insert(
                    quote_spanned!(field.span()=> __flow::Handler::visit::<#this>()),
                );
                (&mut self.visitors, quote!(#name))
            }
            Role::Parameter { name, dynamic, default } => {
                let read = format_ident!("__parameter_{}", self.parameters.len());
                let default = option(default.as_ref().map(|value| quote!(|| #value)));
                let body = quote_spanned!(span=> __flow::read_parameter::<#ty>(__value, #default));
                self.items.push(quote!(fn #read(__value: ::core::option::Option<&__flow::Yson>) -> __flow::Result<#ty> { #body }));
                self.parameters.push(quote!(__flow::Parameter { name: #name, dynamic: #dynamic, check: |value| #read(value).map(|_| ()) }));
                return quote!(__wiring.parameter(#name, #dynamic, #read)?);
            }
            Role::Window { .. } => return quote!(__flow::Handle::nth(0)),
            Role::Counter(name) => (&mut self.counters, quote!(#name)),
            Role::Component => {
                self.components.push(quote_spanned!(span=> __flow::ComponentType::of::<#ty>()));
                return quote_spanned!(Span::call_site().located_at(span)=> __wiring.components.get::<#ty>()?);
            }
            Role::Resource(alias) => {
                let definition =
                    quote_spanned!(span=> <#ty as __flow::RegisteredResource>::DEFINITION);
                self.resources.push(quote!((#alias, #definition)));
                return quote!(__wiring.resource(#alias)?);
            }
        };
        let index = list.len();
        list.push(declaration);
        quote!(__flow::Handle::nth(#index))
    }

    fn output(&mut self, ty: &Type, stream: Option<&LitStr>, from: &[Origin]) -> TokenStream {
        let span = ty.span();
        let constant = format_ident!("__OUTPUT_{}", self.outputs.len());
        let record = record_type(ty);
        let from = origins(from);
        self.items.push(quote!(const #constant: &__flow::RecordType = #record;));
        let fix = "write a table through `Stream<YourTable>`, with `out.emit` for an upsert and `out.delete`";
        self.items.push(const_assert(span, quote!(!#constant.is_change()), fix));
        self.check_streams(
            &quote!(#constant),
            span,
            stream.map_or(&[], std::slice::from_ref),
            "name it: `#[output(\"stream\")]`",
        );
        let stream = option(stream);
        quote!(__flow::Writes { record: #constant, named: #stream, from: &[#(#from),*] })
    }

    fn state(
        &mut self,
        State { name, was, owner, format, key, has_global_key, is_collection, .. }: &State,
        ty: &Type,
    ) -> TokenStream {
        let constant = format_ident!("__STATE_{}", self.states.len());
        let span = ty.span();
        let (ty, default) = match owner {
            _ if *is_collection => {
                (quote_spanned!(span=> <#ty as __flow::CollectionField>::Root), "collection")
            }
            Owner::Internal => (ty.to_token_stream(), "yson"),
            Owner::External | Owner::Joined => (ty.to_token_stream(), "row"),
        };
        let codec = format
            .clone()
            .map_or_else(|| Ident::new(default, span), |format| respan(&format, span));
        let value = quote_spanned!(span=> __flow::StateCodec::<#ty>::#codec());
        self.items.push(quote!(const #constant: __flow::StateCodec<#ty> = #value;));
        let kind = match owner {
            Owner::Internal => quote!(Internal),
            Owner::External => quote!(External),
            Owner::Joined => quote!(Joined),
        };
        let was = option(was.as_ref());
        quote!(__flow::StateDefinition {
            name: #name,
            was: #was,
            kind: __flow::StateKind::#kind,
            format: #constant.format,
            key: &[#(#key),*],
            has_global_key: #has_global_key,
            slots: |count| #constant.slots(count),
        })
    }
}

fn origins(from: &[Origin]) -> Vec<TokenStream> {
    Vec::from_iter(from.iter().map(|origin| match origin {
        Origin::Named(name) => quote!(__flow::Origin::Named(#name)),
        Origin::Type(ty) => {
            let record = record_type(ty);
            quote!(__flow::Origin::Type(#record))
        }
    }))
}
