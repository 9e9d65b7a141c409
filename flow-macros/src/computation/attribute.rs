//! The options in `#[flow_computation(...)]` itself.

use proc_macro2::{Span, TokenStream};
use syn::parse::{Parse, ParseStream};
use syn::{Error, Expr, Ident, LitInt, LitStr, Result, Token, Type};

use super::table_options::TableOperator;
use super::time_options::{Late, Operator};
use crate::options::{Options, check_distinct, check_id};

pub struct Settings {
    pub id: LitStr,
    pub was: Option<LitStr>,
    pub key: Vec<LitStr>,
    /// Those of them that are functions of the message.
    pub computed: Vec<(LitStr, Expr)>,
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
    pub table_operator: Option<TableOperator>,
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

/// `"column"`, or `"name" = function`.
struct KeyPart {
    name: LitStr,
    function: Option<Expr>,
}

impl Parse for KeyPart {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let name = input.parse()?;
        let function = input.parse::<Option<Token![=]>>()?.map(|_| input.parse()).transpose()?;
        Ok(Self { name, function })
    }
}

impl Settings {
    pub fn parse(tokens: TokenStream) -> Result<Self> {
        const KNOWN: [&str; 26] = [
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
            "map",
            "group",
            "output",
            "same_as",
            "late",
            "crate",
        ];
        let mut options = Options::new(tokens, Span::call_site(), &KNOWN)?;
        let id = options.value::<LitStr>("id", "\"name\"")?;
        let was = options.value::<LitStr>("was", "\"old_name\"")?;
        let has_global_key = options.empty_list("key");
        let parts = options.list::<KeyPart>("key", "[\"column\", \"name\" = function]")?;
        let key = Vec::from_iter(parts.iter().map(|part| part.name.clone()));
        let computed =
            parts.into_iter().filter_map(|part| Some((part.name, part.function?))).collect();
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
        let table_operator = TableOperator::take(&mut options)?;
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
            computed,
            table_operator,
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

    /// The columns of the key that the message has.
    pub fn plain_key(&self) -> impl Iterator<Item = &LitStr> {
        self.key
            .iter()
            .filter(|name| self.computed.iter().all(|(own, _)| own.value() != name.value()))
    }

    pub fn is(&self, kind: &str) -> bool {
        self.kind.as_ref().is_some_and(|given| given == kind)
    }
}
