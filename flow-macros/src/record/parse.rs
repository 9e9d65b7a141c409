//! A user's type, with its `#[column]` and `#[event_time]` options.

use heck::{ToKebabCase, ToLowerCamelCase, ToPascalCase, ToShoutySnakeCase, ToSnakeCase};
use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{
    Attribute, Data, DeriveInput, Error, Fields, GenericParam, Ident, Lifetime, LitStr, Result,
};

use super::column::{Decimal, TimeNotation, take_path, take_zone};
use crate::options::{Options, check_distinct};

pub struct Type {
    pub name: Ident,
    pub lifetime: Option<Lifetime>,
    pub runtime: TokenStream,
    /// Its stream's name before a rename.
    pub was: Option<LitStr>,
    /// Empty unless it is a table.
    pub primary_key: Vec<LitStr>,
    pub shape: Shape,
}

pub enum Shape {
    Struct(Vec<Field>),
    Newtype(Box<syn::Type>, Option<Decimal>),
    Enum(Vec<(Ident, LitStr)>),
}

pub struct Field {
    pub ident: Ident,
    pub ty: syn::Type,
    /// `None` if it is skipped.
    pub column: Option<LitStr>,
    pub default: Option<TokenStream>,
    pub as_yson: bool,
    pub decimal: Option<Decimal>,
    pub notation: Option<TimeNotation>,
    pub zone: Option<LitStr>,
    pub from: Option<LitStr>,
    pub file: Option<Ident>,
    pub wide: Option<Ident>,
    pub event_time: Option<EventTime>,
    /// What a window fills it with: `key`, `start`, `end` or `is_final`.
    pub window: Option<Ident>,
}

pub struct EventTime {
    pub span: Span,
    pub millis: bool,
    pub out_of_orderness: LitStr,
    pub idle_after: Option<LitStr>,
    pub max_lead: Option<LitStr>,
}

const FIELD_OPTIONS: &[&str] = &[
    "rename", "default", "skip", "yson", "decimal", "unit", "format", "zone", "from", "file",
    "wide",
];

type Case = fn(&str) -> String;

const CASES: [(&str, Case); 7] = [
    ("lowercase", str::to_lowercase),
    ("UPPERCASE", str::to_uppercase),
    ("snake_case", str::to_snake_case),
    ("camelCase", str::to_lower_camel_case),
    ("PascalCase", str::to_pascal_case),
    ("kebab-case", str::to_kebab_case),
    ("SCREAMING_SNAKE_CASE", str::to_shouty_snake_case),
];

/// The options of the one attribute with this name, which are empty if there is none.
fn options(
    attributes: &[Attribute],
    name: &str,
    known: &[&str],
) -> Result<(Options, Option<Span>)> {
    let mut found = attributes.iter().filter(|attribute| attribute.path().is_ident(name));
    match (found.next(), found.next()) {
        (_, Some(second)) => {
            Err(Error::new_spanned(second, format!("put all the options in one `#[{name}(...)]`")))
        }
        (Some(only), None) => Ok((Options::of(only, known)?, Some(only.path().span()))),
        (None, None) => Ok((Options::new(TokenStream::new(), Span::call_site(), known)?, None)),
    }
}

impl Type {
    pub fn parse(input: &DeriveInput) -> Result<Self> {
        let mut lifetime = None;
        for parameter in &input.generics.params {
            match parameter {
                GenericParam::Lifetime(only) if lifetime.is_none() => {
                    lifetime = Some(only.lifetime.clone())
                }
                _ => {
                    return Err(Error::new_spanned(
                        parameter,
                        "a schema needs concrete types; keep one lifetime at most, and no other parameter",
                    ));
                }
            }
        }

        let (mut options, _) = options(&input.attrs, "column", &["rename_all", "crate"])?;
        let case = match options.value::<LitStr>("rename_all", "\"snake_case\"")? {
            None => str::to_owned,
            Some(name) => match CASES.iter().find(|(known, _)| *known == name.value()) {
                Some((_, case)) => *case,
                None => {
                    return Err(Error::new(
                        name.span(),
                        format!("expected one of `{}`", CASES.map(|(name, _)| name).join("`, `")),
                    ));
                }
            },
        };
        let runtime = options.runtime()?;
        options.finish("rename_all = \"snake_case\"")?;
        Ok(Self {
            name: input.ident.clone(),
            lifetime,
            runtime,
            was: None,
            primary_key: Vec::new(),
            shape: shape(input, case)?,
        })
    }
}

fn shape(input: &DeriveInput, case: Case) -> Result<Shape> {
    const OTHERWISE: &str =
        "or derive serde's traits and mark the field that holds it `#[column(yson)]`";
    match &input.data {
        Data::Struct(data) => match &data.fields {
            Fields::Named(fields) if !fields.named.is_empty() => {
                let fields = fields
                    .named
                    .iter()
                    .map(|field| Field::parse(field, &input.ident, case))
                    .collect::<Result<Vec<_>>>()?;
                check_distinct(fields.iter().filter_map(|field| field.column.as_ref()), "column")?;
                if let Some(second) =
                    fields.iter().filter_map(|field| field.event_time.as_ref()).nth(1)
                {
                    return Err(Error::new(
                        second.span,
                        "a message has one event time; keep one `#[event_time]`",
                    ));
                }
                Ok(Shape::Struct(fields))
            }
            Fields::Unnamed(fields) if fields.unnamed.len() == 1 => newtype(&fields.unnamed[0]),
            _ => Err(Error::new(
                input.ident.span(),
                format!("columns bind by name; give the struct named fields, {OTHERWISE}"),
            )),
        },
        Data::Enum(data) if !data.variants.is_empty() => {
            let variants = data.variants.iter().map(|variant| {
                if !variant.fields.is_empty() {
                    return Err(Error::new_spanned(
                        &variant.fields,
                        format!(
                            "a column holds only a variant's name; use unit variants, {OTHERWISE}"
                        ),
                    ));
                }
                let (mut options, _) = options(&variant.attrs, "column", &["rename"])?;
                let name = column_name(&mut options, &variant.ident, case)?;
                options.finish("rename = \"name\"")?;
                Ok((variant.ident.clone(), name))
            });
            let variants = variants.collect::<Result<Vec<_>>>()?;
            check_distinct(variants.iter().map(|(_, name)| name), "variant")?;
            Ok(Shape::Enum(variants))
        }
        _ => Err(Error::new(
            input.ident.span(),
            "a column holds a struct, or an enum that has variants",
        )),
    }
}

fn newtype(field: &syn::Field) -> Result<Shape> {
    let (mut options, _) = options(&field.attrs, "column", FIELD_OPTIONS)?;
    if let Some((key, _)) = ["unit", "format", "zone", "from", "file", "wide"]
        .iter()
        .find_map(|name| options.take(name))
    {
        let fix = format!("`{key}` belongs to a column; move it to the field that holds this type");
        return Err(Error::new(key.span(), fix));
    }
    Ok(Shape::Newtype(Box::new(field.ty.clone()), Decimal::take(&mut options)?))
}

fn column_name(options: &mut Options, ident: &Ident, case: Case) -> Result<LitStr> {
    let renamed = options.value("rename", "\"name\"")?;
    Ok(renamed.unwrap_or_else(|| LitStr::new(&case(&ident.unraw().to_string()), ident.span())))
}

/// A mention of `Self` or of the type's own name, other than as the last part of a longer path.
fn find_self(tokens: TokenStream, name: &Ident) -> Option<Span> {
    let mut after_colon = false;
    tokens.into_iter().find_map(|token| {
        let qualified = std::mem::replace(
            &mut after_colon,
            matches!(&token, TokenTree::Punct(punct) if punct.as_char() == ':'),
        );
        match token {
            TokenTree::Ident(ident) if !qualified && (ident == *name || ident == "Self") => {
                Some(ident.span())
            }
            TokenTree::Group(group) => find_self(group.stream(), name),
            _ => None,
        }
    })
}

impl Field {
    fn parse(field: &syn::Field, owner: &Ident, case: Case) -> Result<Self> {
        let ident =
            field.ident.clone().ok_or_else(|| Error::new_spanned(field, "name this field"))?;
        let (mut column, _) = options(&field.attrs, "column", FIELD_OPTIONS)?;
        let name = column_name(&mut column, &ident, case)?;
        let mut default = column.default();
        let special = column.choice(&["yson", "skip"])?;
        let decimal = Decimal::take(&mut column)?;
        let notation = TimeNotation::take(&mut column)?;
        let zone = take_zone(&mut column)?;
        let from = take_path(&mut column)?;
        let file = column.flag("file")?;
        let wide = column.flag("wide")?;
        column.finish("rename = \"name\"")?;
        if let Some(file) = file.as_ref().filter(|_| from.is_some()) {
            return Err(Error::new(file.span(), "`file` excludes `from`; keep one"));
        }
        if let Some(flag) = &special
            && (decimal.is_some()
                || notation.is_some()
                || zone.is_some()
                || file.is_some()
                || wide.is_some()
                || flag == "skip" && from.is_some())
        {
            let fix = format!("`{flag}` leaves the other options with no effect; take it out");
            return Err(Error::new(flag.span(), fix));
        }

        let is = |flag: &str| special.as_ref().is_some_and(|special| special == flag);
        if is("skip") {
            default.get_or_insert_with(|| quote!(::core::default::Default::default()));
        }

        if special.is_none()
            && let Some(span) = find_self(field.ty.to_token_stream(), owner)
        {
            return Err(Error::new(
                span,
                "a schema cannot be recursive; mark the field `#[column(yson)]`",
            ));
        }

        let known = ["out_of_orderness", "idle_after", "max_lead", "millis"];
        let (mut time, span) = options(&field.attrs, "event_time", &known)?;
        let max_lead = time.value("max_lead", "\"1h\"")?;
        let idle_after = time.value("idle_after", "\"1m\"")?;
        let millis = time.flag("millis")?.is_some();
        let bound = time.value("out_of_orderness", "\"10s\"")?;
        time.finish("out_of_orderness = \"10s\"")?;
        if is("skip")
            && let Some(span) = span
        {
            return Err(Error::new(span, "event time is read from a column; take `skip` out"));
        }

        if let Some(wide) = wide.as_ref().filter(|_| span.is_some()) {
            return Err(Error::new(wide.span(), "an event time is after 1970; take `wide` out"));
        }

        const FILLED: [&str; 4] = ["key", "start", "end", "is_final"];
        let (mut filled, marked) = options(&field.attrs, "window", &FILLED)?;
        let window = filled.choice(&FILLED)?;
        filled.finish("#[window(start)]")?;
        if let (Some(span), None) = (marked, &window) {
            let fix =
                format!("say what the window fills it with: one of `{}`", FILLED.join("`, `"));
            return Err(Error::new(span, fix));
        }

        Ok(Self {
            window,
            ident,
            ty: field.ty.clone(),
            column: (!is("skip")).then_some(name),
            default,
            as_yson: is("yson"),
            decimal,
            notation,
            zone,
            from,
            file,
            wide,
            event_time: span.map(|span| EventTime {
                span,
                millis,
                idle_after,
                max_lead,
                out_of_orderness: bound.unwrap_or_else(|| LitStr::new("0s", span)),
            }),
        })
    }
}
