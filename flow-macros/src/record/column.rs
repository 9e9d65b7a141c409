//! The options of `#[column]` that say how a value is held: `decimal`, `unit`, `format`, `zone`,
//! `from` and `wide`.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::parse::{ParseStream, Parser};
use syn::spanned::Spanned;
use syn::{Error, Ident, LitInt, LitStr, Result, Token};

use crate::options::{Options, check_zone, const_assert};

/// The most digits that the runtime reads from a decimal.
const MOST_DIGITS: u8 = 38;
const UNITS: [(&str, &str); 4] =
    [("s", "Seconds"), ("ms", "Millis"), ("us", "Micros"), ("ns", "Nanos")];

pub struct Decimal {
    span: Span,
    precision: u8,
    scale: u8,
}

pub enum TimeNotation {
    /// The variant of `TimeUnit`.
    Unit(Ident),
    Format(LitStr),
}

impl Decimal {
    pub fn take(options: &mut Options) -> Result<Option<Self>> {
        let Some((key, value)) = options.take("decimal") else { return Ok(None) };
        let span = key.span();
        let pair = |input: ParseStream<'_>| {
            let numbers;
            syn::parenthesized!(numbers in input);
            let precision = numbers.parse::<LitInt>()?.base10_parse()?;
            numbers.parse::<Token![,]>()?;
            let scale = numbers.parse::<LitInt>()?.base10_parse()?;
            Ok(Self { span, precision, scale })
        };
        match pair.parse2(value.unwrap_or_default()) {
            Ok(decimal) if decimal.is_valid() => Ok(Some(decimal)),
            _ => Err(Error::new(
                span,
                format!(
                    "write it as `decimal(18, 2)`: 1 to {MOST_DIGITS} digits in all, then how many of those follow the point"
                ),
            )),
        }
    }

    fn is_valid(&self) -> bool {
        (1..=MOST_DIGITS).contains(&self.precision) && self.scale <= self.precision
    }

    /// The column type of the field that `codec` is for, as an expression.
    pub fn column_type(declared: Option<&Self>, codec: &Ident) -> TokenStream {
        match declared {
            Some(Self { precision, scale, .. }) => {
                quote!(__flow::with_decimal((#codec().ty)(), #precision, #scale))
            }
            None => quote!((#codec().ty)()),
        }
    }

    /// A check that the option is there just if the field holds a `Decimal`.
    pub fn check(declared: Option<&Self>, codec: &Ident, field: &syn::Type) -> TokenStream {
        match declared {
            Some(decimal) => const_assert(
                decimal.span,
                quote!(#codec().needs_scale),
                "`decimal` is for a `Decimal`, also in an `Option`, a list or a map; change the field's type, or take it out",
            ),
            None => const_assert(
                field.span(),
                quote!(!#codec().needs_scale),
                "a `Decimal` needs its digits in all and after the point; mark the field `#[column(decimal(18, 2))]`",
            ),
        }
    }
}

impl TimeNotation {
    pub fn take(options: &mut Options) -> Result<Option<Self>> {
        let unit = options.value::<LitStr>("unit", "\"ms\"")?;
        let format = options.value::<LitStr>("format", "\"%d.%m.%Y %H:%M\"")?;
        match (unit, format) {
            (Some(_), Some(format)) => {
                Err(Error::new(format.span(), "`format` excludes `unit`; keep one"))
            }
            (Some(unit), None) => match UNITS.iter().find(|(name, _)| *name == unit.value()) {
                Some((_, variant)) => Ok(Some(Self::Unit(Ident::new(variant, unit.span())))),
                None => Err(Error::new(
                    unit.span(),
                    format!("expected one of `{}`", UNITS.map(|(name, _)| name).join("`, `")),
                )),
            },
            (None, format) => Ok(format.map(Self::Format)),
        }
    }

    /// The runtime's `Notation`, as an expression.
    pub fn expression(&self) -> TokenStream {
        match self {
            Self::Unit(unit) => quote!(__flow::Notation::Unit(__flow::TimeUnit::#unit)),
            Self::Format(format) => {
                quote!(__flow::Notation::Format(::core::convert::From::from(#format)))
            }
        }
    }

    /// A check that the field holds a time.
    pub fn check(&self, codec: &Ident) -> TokenStream {
        match self {
            Self::Unit(unit) => const_assert(
                unit.span(),
                quote!(#codec().time_scale.is_some()),
                "`unit` is for a time or a duration; make the field one, such as `Timestamp`, or take it out",
            ),
            Self::Format(format) => const_assert(
                format.span(),
                quote!(#codec().is_on_calendar()),
                "`format` is for a date or a time; make the field one, such as `Timestamp`, or take it out",
            ),
        }
    }
}

/// The path in `from = "a.b"`.
pub fn take_path(options: &mut Options) -> Result<Option<LitStr>> {
    match options.value::<LitStr>("from", "\"outer.inner\"")? {
        Some(path) if path.value().split('.').any(str::is_empty) => {
            Err(Error::new(path.span(), "a path is names with a dot between them: `outer.inner`"))
        }
        path => Ok(path),
    }
}

/// The name in `zone = "Europe/Berlin"`.
pub fn take_zone(options: &mut Options) -> Result<Option<LitStr>> {
    let zone = options.value::<LitStr>("zone", "\"Europe/Berlin\"")?;
    zone.iter().try_for_each(check_zone)?;
    Ok(zone)
}

/// A check that the field with this `zone` holds a time.
pub fn check_has_time(zone: &LitStr, codec: &Ident) -> TokenStream {
    const_assert(
        zone.span(),
        quote!(#codec().is_on_calendar()),
        "`zone` is for a time; make the field one, such as `Timestamp`, or take it out",
    )
}

/// A check that the field with this `wide` holds a time or a duration.
pub fn check_wide(wide: &Ident, codec: &Ident) -> TokenStream {
    const_assert(
        wide.span(),
        quote!(#codec().time_scale.is_some()),
        "`wide` is for a time or a duration; make the field one, such as `jiff::Timestamp`, or take it out",
    )
}
