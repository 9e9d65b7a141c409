//! `#[flow_component]` and `#[flow_config]`.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{
    Error, FnArg, Generics, Ident, Item, ItemFn, ItemStruct, LitStr, Path, Result, ReturnType, Type,
};

use crate::options::{Options, location, scoped};
use crate::types::inside;

/// What is needed to make a component, and the expression that makes its `Arc`.
struct Factory {
    name: Ident,
    provides: TokenStream,
    needs: Vec<Type>,
    make: TokenStream,
    /// A function's stand-in as a type, which the builder takes.
    marker: Option<TokenStream>,
}

fn not_generic(generics: &Generics) -> Result<()> {
    match generics.params.is_empty() {
        true => Ok(()),
        false => {
            Err(Error::new_spanned(generics, "a component cannot be generic; use concrete types"))
        }
    }
}

fn dependencies<'t>(types: impl Iterator<Item = &'t Type>, fix: &str) -> Result<Vec<Type>> {
    types.map(|ty| inside(ty, "Arc").cloned().ok_or_else(|| Error::new_spanned(ty, fix))).collect()
}

fn of_struct(item: &ItemStruct) -> Result<Factory> {
    not_generic(&item.generics)?;
    let fix = "a component's fields are other components, each an `Arc`; to fill this one yourself, put the attribute on a function that returns the struct";
    let needs = dependencies(item.fields.iter().map(|field| &field.ty), fix)?;
    let name = &item.ident;
    let members = item.fields.members();
    let make = quote!(__flow::Arc::new(#name { #(#members: __components.get::<#needs>()?),* }));
    Ok(Factory { name: name.clone(), provides: quote!(#name), needs, make, marker: None })
}

fn of_function(function: &ItemFn) -> Result<Factory> {
    let signature = &function.sig;
    let name = &function.sig.ident;
    let visibility = &function.vis;
    not_generic(&signature.generics)?;
    let arguments = signature.inputs.iter().map(|argument| match argument {
        FnArg::Typed(typed) => &*typed.ty,
        FnArg::Receiver(receiver) => &*receiver.ty,
    });
    let needs = dependencies(
        arguments,
        "a factory's arguments are other components; take this one as `Arc<T>`",
    )?;
    let ReturnType::Type(_, returned) = &signature.output else {
        return Err(Error::new(
            name.span(),
            "a factory returns its component: `T`, `Arc<dyn Trait>`, or a `Result` of either",
        ));
    };
    let awaited = signature.asyncness.map(|_| quote!(.await));
    let tried = inside(returned, "Result").map(|_| quote!(?));
    let value = inside(returned, "Result").unwrap_or(returned);
    let call = quote!(#name(#(__components.get::<#needs>()?),*) #awaited #tried);
    let (provides, make) = match inside(value, "Arc") {
        Some(inner) => (inner, call),
        None => (value, quote!(__flow::Arc::new(#call))),
    };
    let marker = quote!(#[doc(hidden)] #[allow(non_camel_case_types)] #visibility struct #name {});
    Ok(Factory {
        name: name.clone(),
        provides: quote!(#provides),
        needs,
        make,
        marker: Some(marker),
    })
}

fn register(
    runtime: &TokenStream,
    name: &Ident,
    provides: &TokenStream,
    needs: &[Type],
    recipe: TokenStream,
    shutdown: TokenStream,
) -> TokenStream {
    let location = location(name);
    let provides = quote_spanned!(provides.span()=> __flow::ComponentType::of::<#provides>());
    scoped(
        runtime,
        quote! {
            impl __flow::Component for #name {
                const DEFINITION: &'static __flow::ComponentDefinition = &__flow::ComponentDefinition {
                    provides: #provides,
                    needs: &[#(__flow::ComponentType::of::<#needs>()),*],
                    location: #location,
                    recipe: __flow::Recipe::#recipe,
                    shutdown: ::core::option::Option::#shutdown,
                };
            }
            __flow::inventory::submit!(__flow::Registration::Component(<#name as __flow::Component>::DEFINITION));
        },
    )
}

pub fn component(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let mut options = Options::new(options, Span::call_site(), &["shutdown", "crate"])?;
    let shutdown = options.value::<Path>("shutdown", "async_function")?;
    let runtime = options.runtime()?;
    options.finish("#[flow_component]")?;
    let Factory { name, provides, needs, make, marker } = match syn::parse2(item)? {
        Item::Struct(item) => of_struct(&item)?,
        Item::Fn(item) => of_function(&item)?,
        _ => {
            return Err(Error::new(
                Span::call_site(),
                "`#[flow_component]` goes on a struct or a function",
            ));
        }
    };
    let recipe = quote!(Factory(|__components| __flow::Box::pin(async move {
        let __component: __flow::Arc<#provides> = #make;
        ::core::result::Result::Ok(__flow::Box::new(__component) as __flow::Box<__flow::Instance>)
    })));
    let shutdown = shutdown.map_or(quote!(None), |function| {
        quote!(Some(|__components| __flow::Box::pin(async move {
            __flow::HandlerResult::into_result(#function(&*__components.get::<#provides>()?).await)
        })))
    });
    let registration = register(&runtime, &name, &provides, &needs, recipe, shutdown);
    Ok(quote!(#marker #registration))
}

pub fn config(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let mut options = Options::new(options, Span::call_site(), &["prefix", "crate"])?;
    let prefix = options.value::<LitStr>("prefix", "\"name\"")?;
    let runtime = options.runtime()?;
    options.finish("prefix = \"name\"")?;
    let prefix = prefix.ok_or_else(|| {
        Error::new(Span::call_site(), "name the section that it reads: `prefix = \"name\"`")
    })?;
    let is_word = |word: &str| {
        !word.is_empty()
            && word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
    };
    if !prefix.value().split('.').all(is_word)
        || matches!(prefix.value().split('.').next(), Some("run" | "log" | "companion" | "profile"))
    {
        return Err(Error::new(
            prefix.span(),
            "a prefix is lower-case words with dots between; `run`, `log`, `companion` and `profile` are taken",
        ));
    }

    let item: ItemStruct = syn::parse2(item)
        .map_err(|_| Error::new(Span::call_site(), "`#[flow_config]` goes on a struct"))?;
    not_generic(&item.generics)?;
    let name = &item.ident;
    let recipe = quote_spanned!(name.span()=> Config(#prefix, __flow::read_config::<#name>));
    Ok(register(&runtime, name, &quote!(#name), &[], recipe, quote!(None)))
}
