//! The function form: each argument becomes a field, and the handler passes them on.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, FnArg, Ident, ItemFn, LitStr, Pat, PatType, Result};

use super::attribute::{Input, Settings};
use super::check;
use super::declaration::Computation;
use super::field::{COLLECTIONS, Field, Owner, Role, only_attribute};
use super::time_options::{Kind, Operator};
use crate::options::{Options, scoped};
use crate::types::{behind, inside, is_named, type_arguments, with_lifetime};

/// The handler that a kind of function becomes.
struct Signature {
    function_trait: TokenStream,
    method: TokenStream,
    /// The type of its first argument.
    taken: TokenStream,
    output: TokenStream,
}

impl Signature {
    fn of(settings: &Settings, row: &impl ToTokens) -> Self {
        let one = quote!(__flow::Message<#row>);
        let many = quote!(__flow::Vec<#one>);
        let plain = |function_trait, method, taken| Self {
            function_trait,
            method,
            taken,
            output: quote!(Output),
        };

        if settings.is("source") {
            Self {
                output: quote!(SourceOutput),
                ..plain(quote!(SourceFunction), quote!(on_row), one)
            }
        } else if settings.is("batch") {
            plain(quote!(BatchFunction), quote!(on_batch), many)
        } else if settings.is("per_key") {
            plain(quote!(PerKeyFunction), quote!(on_key), many)
        } else if settings.asyncness.is_some() {
            plain(quote!(AsyncRowFunction), quote!(on_message), one)
        } else {
            plain(quote!(RowFunction), quote!(on_message), one)
        }
    }
}

pub fn desugar(function: &ItemFn, mut settings: Settings) -> Result<(Computation, TokenStream)> {
    check_form(function, &settings)?;
    settings.asyncness = function.sig.asyncness.map(|keyword| keyword.span);
    let call = Call::of(&function.sig, &mut settings)?;
    let handler = handler(&function.sig, &settings, &call);

    let name = &function.sig.ident;
    let visibility = &function.vis;
    let runtime = &settings.runtime;
    let members = call.members.iter().map(|(name, wrapper, ty)| match wrapper {
        Some(wrapper) => quote!(#name: #runtime::#wrapper<#ty>),
        None => quote!(#name: #ty),
    });
    // Types and functions have separate names, so the builder can take the function's as a type.
    let desugared = quote! {
        #[doc(hidden)]
        #[allow(non_camel_case_types)]
        #visibility struct #name { #(#members),* }
        #handler
    };
    Ok((
        Computation {
            name: name.clone(),
            settings,
            fields: call.fields,
            is_function: true,
            table_function: None,
        },
        desugared,
    ))
}

/// Refuses what only the struct form has.
fn check_form(function: &ItemFn, settings: &Settings) -> Result<()> {
    check::not_generic(&function.sig.generics)?;
    if let Some(listed) = settings.inputs.first() {
        return Err(Error::new_spanned(
            &listed.ty,
            "a function's input is its first argument; for several input types, use a struct",
        ));
    }

    if let Some(flag) = settings.asyncness {
        return Err(Error::new(
            flag,
            "a function says this itself; write `async fn`, and take this out",
        ));
    }

    Ok(())
}

/// The method that calls the function.
fn handler(signature: &syn::Signature, settings: &Settings, call: &Call) -> TokenStream {
    let Call { guards, passed, .. } = call;
    let name = &signature.ident;
    let asyncness = &signature.asyncness;
    let awaited = signature.asyncness.map(|_| quote!(.await));
    let row = with_lifetime(&settings.inputs[0].ty, "'__row");
    // An async method refuses a lifetime that its impl does not use.
    let lifetime = quote!(#row).to_string().contains("'__row").then(|| quote!('__row));
    let Signature { function_trait, method, taken, output } = Signature::of(settings, &row);
    let result =
        quote_spanned!(signature.output.span()=> __flow::HandlerResult::into_result(__result));
    let (implemented, method, taken) = match settings.operator {
        Some(Operator { kind: Kind::Join(_), .. }) => {
            (quote!(impl #name), quote!(__on_pair), quote!(__flow::Pair<'_>))
        }
        _ => (quote!(impl<#lifetime> __flow::#function_trait<#row> for #name), method, taken),
    };
    scoped(
        &settings.runtime,
        quote! {
            #implemented {
                #[inline]
                #asyncness fn #method(&self, __message: #taken, __out: &mut __flow::#output<'_>, __cx: &__flow::Context<'_>) -> __flow::Result {
                    #(#guards)*
                    let __result = #name(#(#passed),*)#awaited;
                    #result
                }
            }
        },
    )
}

/// The streams in a message's `#[input(..)]`. `misplaced` is the error for any other attribute.
pub fn named_streams(argument: &PatType, misplaced: &str) -> Result<Vec<LitStr>> {
    match only_attribute(&argument.attrs)? {
        Some(attribute) if attribute.path().is_ident("input") => {
            Ok(Options::of(attribute, &[])?.names())
        }
        Some(attribute) => Err(Error::new_spanned(attribute, misplaced)),
        None => Ok(Vec::new()),
    }
}

/// The input type, and the expression that gives the function its first argument.
fn message(argument: &PatType, settings: &Settings) -> Result<(Input, TokenStream)> {
    let streams =
        named_streams(argument, "the first argument is the message; put this one after it")?;
    let ty = &*argument.ty;
    let (inner, passed) = if settings.is("batch") || settings.is("per_key") {
        let inner = inside(ty, "Vec").and_then(|item| inside(item, "Message"));
        (
            inner.ok_or_else(|| {
                Error::new_spanned(ty, "this kind of function takes `Vec<Message<YourMessage>>`")
            })?,
            quote!(__message),
        )
    } else if let Some(inner) = inside(ty, "Message") {
        (inner, quote!(__message))
    } else if is_named(ty, "Vec") {
        return Err(Error::new_spanned(
            ty,
            "to take many messages at once, add `batch` or `per_key` to the attribute",
        ));
    } else if matches!(ty, syn::Type::Reference(_)) {
        return Err(Error::new_spanned(
            ty,
            "the first argument is the message, by value; take the `&` out",
        ));
    } else {
        (ty, quote!(__message.into_inner()))
    };
    Ok((Input { ty: with_lifetime(inner, "'static"), streams }, passed))
}

/// What is passed for an argument that the handler has itself, if this is one.
fn handler_argument(argument: &PatType, settings: &Settings) -> Result<Option<TokenStream>> {
    let ty = &*argument.ty;
    let own = [
        ("Output", true, quote!(__out)),
        ("SourceOutput", true, quote!(__out)),
        ("Context", false, quote!(__cx)),
    ];
    let Some((name, mutable, passed)) = own.into_iter().find(|(name, ..)| is_named(bare(ty), name))
    else {
        return Ok(None);
    };
    if only_attribute(&argument.attrs)?.is_some() {
        return Ok(None);
    }
    if behind(ty, mutable).is_none() {
        let fix = format!("take it as `&{}{name}`", if mutable { "mut " } else { "" });
        return Err(Error::new_spanned(ty, fix));
    }
    if name == "SourceOutput" && !settings.is("source") {
        let fix = "only a `source` may leave messages undistributed; take `&mut Output`";
        return Err(Error::new_spanned(ty, fix));
    }
    Ok(Some(passed))
}

/// The field that stands for an argument such as `MapMut<'_, K, V>`.
fn collection_field(ty: &syn::Type, runtime: &impl ToTokens) -> Option<syn::Type> {
    let (field, _) = COLLECTIONS.iter().find(|(_, guard)| is_named(ty, guard))?;
    let field = Ident::new(field, ty.span());
    let types = type_arguments(ty);
    Some(syn::parse_quote_spanned!(ty.span()=> #runtime::#field<#(#types),*>))
}

#[derive(Default)]
struct Call {
    fields: Vec<Field>,
    /// Each field's name, and its type as `wrapper<ty>`.
    members: Vec<(Ident, Option<Ident>, syn::Type)>,
    guards: Vec<TokenStream>,
    passed: Vec<TokenStream>,
}

impl Call {
    /// It adds the inputs that it finds to `settings`.
    fn of(signature: &syn::Signature, settings: &mut Settings) -> Result<Self> {
        let arguments = signature.inputs.iter().map(|argument| match argument {
            FnArg::Typed(typed) => Ok(typed),
            FnArg::Receiver(receiver) => Err(Error::new_spanned(
                receiver,
                "put the attribute on the struct, not on its method",
            )),
        });
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        let Some((first, rest)) = arguments.split_first() else {
            return Err(Error::new(
                signature.paren_token.span.join(),
                "the function needs a first argument: its message",
            ));
        };
        let mut call = Self::default();
        let rest = match &mut settings.operator {
            Some(Operator { kind: Kind::Join(join), .. }) => {
                let Some((second, rest)) = rest.split_first() else {
                    let fix = "a join's function takes a row of each side; add the second argument";
                    return Err(Error::new(signature.paren_token.span.join(), fix));
                };
                let left = call.add_side(first, &mut settings.inputs)?;
                let right = call.add_side(second, &mut settings.inputs)?;
                join.optional = [left, right];
                rest
            }
            _ => {
                let (input, message) = message(first, settings)?;
                settings.inputs.push(input);
                call.passed.push(message);
                rest
            }
        };
        for argument in rest {
            call.add(argument, settings)?;
        }

        Ok(call)
    }

    /// Adds the next side of a join. Returns where it is an `Option`, if it is.
    fn add_side(&mut self, argument: &PatType, inputs: &mut Vec<Input>) -> Result<Option<Span>> {
        const FIX: &str = "a join's first two arguments are its rows, each `YourMessage` or `Option<YourMessage>`";
        let streams = named_streams(argument, FIX)?;
        let optional = inside(&argument.ty, "Option");
        let row = optional.unwrap_or(&argument.ty);
        if matches!(row, syn::Type::Reference(_))
            || ["Message", "Stream"].iter().any(|name| is_named(row, name))
        {
            return Err(Error::new_spanned(row, FIX));
        }

        let ty = with_lifetime(row, "'static");
        let side = inputs.len();
        let method = if optional.is_some() { quote!(optional) } else { quote!(required) };
        self.passed.push(quote!(__message.#method::<#ty>(#side, __cx)?));
        inputs.push(Input { ty, streams });
        Ok(optional.map(|_| argument.ty.span()))
    }

    /// Adds an argument that is not an input: what the call passes for it, and the field that holds it.
    fn add(&mut self, argument: &PatType, settings: &Settings) -> Result<()> {
        let ty = &*argument.ty;
        if let Some(passed) = handler_argument(argument, settings)? {
            self.passed.push(passed);
            return Ok(());
        }

        let name = match &*argument.pat {
            Pat::Ident(pattern) => pattern.ident.clone(),
            other => format_ident!("argument_{}", self.passed.len(), span = other.span()),
        };
        let mut role = Role::parse(&name, ty, &argument.attrs)?;
        let collection = collection_field(bare(ty), &settings.runtime);
        if collection.is_some()
            && let Role::State(state) = role
        {
            role = Role::State(state.into_collection(ty)?);
        }
        if let Role::State(_) = role {
            check_state(&name, ty, settings)?;
        }
        let (wrapper, inner, passed) = self.pass(&name, ty, &role, collection.as_ref())?;
        let field = Field::new(&name, inner, role);
        self.members.push((
            name,
            wrapper.map(|wrapper| format_ident!("{wrapper}")),
            field.ty.clone(),
        ));
        self.fields.push(field);
        self.passed.push(passed);
        Ok(())
    }

    /// The wrapper and the type of an argument's field, and the expression that gives the argument.
    fn pass<'t>(
        &mut self,
        name: &Ident,
        ty: &'t syn::Type,
        role: &Role,
        collection: Option<&'t syn::Type>,
    ) -> Result<(Option<&'static str>, &'t syn::Type, TokenStream)> {
        let refuse = |fix: &str| Error::new_spanned(ty, fix);
        let guard = Ident::new(&format!("__guard_{}", self.passed.len()), Span::call_site());
        Ok(match role {
            Role::State(_) if let Some(field) = collection => {
                behind(ty, true).ok_or_else(|| refuse("take a collection by `&mut`"))?;
                self.guards.push(quote!(let mut #guard = self.#name.get(__cx)?;));
                (None, field, quote!(&mut #guard))
            }
            Role::State(state) if state.owner == Owner::Joined => {
                let inner = inside(ty, "Option").and_then(|inner| behind(inner, false));
                self.guards.push(quote!(let #guard = self.#name.get(__cx)?;));
                (Some("Joined"), inner.ok_or_else(|| refuse("joined state is read-only, and a key may have no row; take `Option<&T>`"))?, quote!(#guard.as_ref()))
            }
            Role::State(_) => {
                let value = behind(ty, true).ok_or_else(|| refuse("take state as `&mut T`, or as `&mut Option<T>` to see and cause its absence"))?;
                self.guards.push(quote!(let mut #guard = self.#name.get(__cx)?;));
                match inside(value, "Option") {
                    Some(inner) => (Some("State"), inner, quote!(&mut #guard)),
                    None => (
                        Some("State"),
                        value,
                        quote_spanned!(value.span()=> __flow::or_default::<#value>(&mut #guard)),
                    ),
                }
            }
            Role::Output { .. } => (
                Some("Stream"),
                inside(ty, "Stream")
                    .ok_or_else(|| refuse("take it by value, as `Stream<YourMessage>`"))?,
                quote!(self.#name),
            ),
            Role::Resource(_) => (
                Some("Arc"),
                behind(ty, false).ok_or_else(|| refuse("take a resource as `&YourResource`"))?,
                quote!(&self.#name),
            ),
            Role::Window { .. } => {
                let value =
                    behind(ty, true).ok_or_else(|| refuse("take it as `&mut YourResult`"))?;
                self.guards.push(quote!(let mut #guard = self.#name.get(__cx)?;));
                (Some("Accumulator"), value, quote!(&mut *#guard))
            }
            Role::Counter(_) => (None, ty, quote!(self.#name)),
            Role::Component => {
                let passed = if behind(ty, false).is_some() {
                    quote!(&self.#name)
                } else {
                    quote!(::core::clone::Clone::clone(&self.#name))
                };
                (
                    Some("Arc"),
                    inside(bare(ty), "Arc")
                        .ok_or_else(|| refuse("take a component as `Arc<YourComponent>`"))?,
                    passed,
                )
            }
            Role::Parameter { .. } => match behind(ty, false) {
                Some(inner) => (None, inner, quote!(&self.#name)),
                None => {
                    (None, ty, quote_spanned!(ty.span()=> ::core::clone::Clone::clone(&self.#name)))
                }
            },
            Role::Timer { .. } | Role::Visitor(_) => {
                let fix =
                    "a function has no place for a second handler; make the computation a struct";
                return Err(Error::new(name.span(), fix));
            }
        })
    }
}

/// The type with no reference before it.
fn bare(ty: &syn::Type) -> &syn::Type {
    behind(ty, true).or(behind(ty, false)).unwrap_or(ty)
}

/// Refuses state that a function cannot take.
fn check_state(name: &Ident, ty: &syn::Type, settings: &Settings) -> Result<()> {
    if settings.is("batch") {
        let fix =
            "a batch mixes keys; use `per_key`, or a struct with `state.get(&cx.of(&message))`";
        return Err(Error::new(name.span(), fix));
    }
    if let Some((_, guard)) = COLLECTIONS.iter().find(|(field, _)| is_named(bare(ty), field)) {
        let fix = format!("a function takes its key's collection: `&mut {guard}<..>`");
        return Err(Error::new_spanned(ty, fix));
    }
    Ok(())
}
