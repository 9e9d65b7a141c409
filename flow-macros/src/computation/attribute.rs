//! The options in `#[flow_computation(...)]` itself.

use proc_macro2::{Span, TokenStream};
use syn::parse::{Parse, ParseStream};
use syn::{Error, Expr, Ident, LitInt, LitStr, Result, Token, Type};

use super::time_options::{Late, Operator};
use crate::options::{Options, check_distinct, check_id};

pub struct Settings {
    pub id: LitStr,
    pub was: Option<LitStr>,
    pub key: Vec<LitStr>,
    /// `key = []`.
    pub has_global_key: bool,
    pub inputs: Vec<Input>,
    /// `source`, `batch` or `per_key`; a row function has none.
    pub kind: Option<Ident>,
    pub swift: Option<Ident>,
    pub timer_batch: Option<Ident>,
    pub asyncness: Option<Span>,
    pub concurrency: Option<LitInt>,
    pub timeout: Option<LitStr>,
    pub rate: Option<LitStr>,
    pub retry: Option<Expr>,
    pub dead_letters: Option<LitStr>,
    pub max_parked: Option<LitInt>,
    pub operator: Option<Operator>,
    pub late: Late,
    pub runtime: TokenStream,
}

/// `Type`, or `Type("stream", ...)`.
pub struct Input {
    pub ty: Type,
    pub streams: Vec<LitStr>,
}

impl Parse for Input {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        // A type's own parser would take the parentheses for those of `Fn(A)`.
        let mut ty = TokenStream::new();
        while !input.is_empty() && !input.peek(Token![,]) && !input.peek(syn::token::Paren) {
            ty.extend([input.parse::<proc_macro2::TokenTree>()?]);
        }
        let mut streams = Vec::new();
        if input.peek(syn::token::Paren) {
            let names;
            syn::parenthesized!(names in input);
            streams.extend(names.parse_terminated(<LitStr as Parse>::parse, Token![,])?);
        }
        Ok(Self { ty: syn::parse2(ty)?, streams })
    }
}

impl Settings {
    pub fn parse(tokens: TokenStream) -> Result<Self> {
        const KNOWN: [&str; 22] = [
            "id",
            "was",
            "key",
            "inputs",
            "source",
            "swift",
            "batch",
            "per_key",
            "timer_batch",
            "async",
            "concurrency",
            "timeout",
            "rate",
            "retry",
            "dead_letters",
            "max_parked",
            "window",
            "join",
            "dedupe",
            "in_order",
            "late",
            "crate",
        ];
        let mut options = Options::new(tokens, Span::call_site(), &KNOWN)?;
        let id = options.value::<LitStr>("id", "\"name\"")?;
        let was = options.value::<LitStr>("was", "\"old_name\"")?;
        let has_global_key = options.empty_list("key");
        let key = options.list("key", "[\"column\"]")?;
        let inputs = options.list("inputs", "[Type, Other(\"stream\")]")?;
        let kind = options.choice(&["source", "batch", "per_key"])?;
        let swift = options.flag("swift")?;
        let timer_batch = options.flag("timer_batch")?;
        let runtime = options.runtime()?;
        let asyncness = options.flag("async")?.map(|flag| flag.span());
        let concurrency = options.value("concurrency", "64")?;
        let timeout = options.value("timeout", "\"5s\"")?;
        let rate = options.value("rate", "\"20/s\"")?;
        let retry = options.value("retry", "RetryPolicy::default()")?;
        let dead_letters = options.value("dead_letters", "\"stream\"")?;
        let max_parked = options.value("max_parked", "1000")?;
        let operator = Operator::take(&mut options)?;
        let late = Late::take(&mut options)?;
        options.finish("id = \"name\"")?;
        let id = id.ok_or_else(|| {
            Error::new(Span::call_site(), "give the computation an id: `id = \"name\"`")
        })?;
        check_id(&id)?;
        was.iter().try_for_each(check_id)?;
        check_distinct(was.iter().chain([&id]), "id")?;
        check_distinct(&key, "key column")?;
        Ok(Self {
            id,
            was,
            key,
            has_global_key,
            inputs,
            kind,
            swift,
            timer_batch,
            asyncness,
            concurrency,
            timeout,
            rate,
            retry,
            dead_letters,
            max_parked,
            operator,
            late,
            runtime,
        })
    }

    pub fn is(&self, kind: &str) -> bool {
        self.kind.as_ref().is_some_and(|given| given == kind)
    }
}
