//! The options `window`, `join`, `dedupe`, `in_order` and `late`.

use proc_macro2::{Span, TokenStream};
use syn::parse::{Parse, ParseStream};
use syn::{Error, Ident, LitStr, Result};

use crate::options::{Options, check_zone};

const WINDOWS: &str = "`tumbling(\"1m\")`, `sliding(\"5m\", every = \"1m\")`, `daily(\"Europe/Berlin\")`, `weekly(\"UTC\")`, `monthly(\"UTC\")` or `session(\"30m\")`";
const JOINS: &str = "`interval(\"0s\", \"15m\")`, `as_of`, `as_of(within = \"1d\")`, `tables(on = [\"column\"])` or `lookup(on = [\"column\"])`";

pub struct Operator {
    /// The option's name.
    pub word: Ident,
    pub kind: Kind,
}

pub enum Kind {
    Window(Window),
    Join(Join),
    Dedupe(LitStr),
    InOrder,
}

pub struct Window {
    pub layout: Layout,
    pub offset: Option<LitStr>,
    pub early: Option<LitStr>,
    pub revise: Option<LitStr>,
    pub current_time: Option<Ident>,
}

pub enum Layout {
    Tumbling(LitStr),
    Sliding {
        size: LitStr,
        every: LitStr,
    },
    /// With the name of the runtime's `CalendarUnit`.
    Calendar(&'static str, LitStr),
    Session(LitStr),
}

pub struct Join {
    pub rule: Rule,
    /// By side, where the function takes it as an `Option`.
    pub optional: [Option<Span>; 2],
}

pub enum Rule {
    Interval { lower: LitStr, upper: LitStr },
    AsOf { within: Option<LitStr>, on: Vec<LitStr> },
    Lookup { on: Vec<LitStr> },
}

impl Rule {
    /// Present if its second side is a table: the columns that refer to it, where it names them.
    pub fn reference(&self) -> Option<&[LitStr]> {
        match self {
            Self::Lookup { on } => Some(on),
            Self::AsOf { on, .. } if !on.is_empty() => Some(on),
            _ => None,
        }
    }
}

/// `name`, or `name(options)`.
pub struct Call {
    pub name: Ident,
    options: TokenStream,
}

impl Parse for Call {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let name = input.parse()?;
        if input.is_empty() {
            return Ok(Self { name, options: TokenStream::new() });
        }
        let options;
        syn::parenthesized!(options in input);
        Ok(Self { name, options: options.parse()? })
    }
}

impl Call {
    fn of(word: &Ident, value: Option<TokenStream>, forms: &str) -> Result<Self> {
        let value = value.unwrap_or_default();
        syn::parse2(value).map_err(|_| Error::new(word.span(), format!("set `{word}` to {forms}")))
    }

    pub fn options(&self, known: &[&str]) -> Result<Options> {
        Options::new(self.options.clone(), self.name.span(), known)
    }

    fn refuse(&self, fix: impl std::fmt::Display) -> Error {
        Error::new(self.name.span(), fix)
    }
}

impl Operator {
    pub fn take(options: &mut Options) -> Result<Option<Self>> {
        let mut found = Vec::new();
        if let Some((word, value)) = options.take("window") {
            let kind = Kind::Window(Window::parse(&Call::of(&word, value, WINDOWS)?)?);
            found.push(Self { word, kind });
        }
        if let Some((word, value)) = options.take("join") {
            let rule = Rule::parse(&Call::of(&word, value, JOINS)?)?;
            found.push(Self { word, kind: Kind::Join(Join { rule, optional: [None; 2] }) });
        }
        if let Some(bound) = options.value::<LitStr>("dedupe", "\"1h\"")? {
            found
                .push(Self { word: Ident::new("dedupe", bound.span()), kind: Kind::Dedupe(bound) });
        }
        found.extend(options.flag("in_order")?.map(|word| Self { word, kind: Kind::InOrder }));

        if let [first, second, ..] = &found[..] {
            let fix = format!(
                "`{}` excludes `{}`; give each a computation, with a stream between them",
                second.word, first.word
            );
            return Err(Error::new(second.word.span(), fix));
        }
        Ok(found.pop())
    }
}

impl Window {
    fn parse(call: &Call) -> Result<Self> {
        let name = call.name.to_string();
        let (known, example): (&[&str], _) = match name.as_str() {
            "tumbling" => (&["offset", "early", "revise", "current_time"], "tumbling(\"1m\")"),
            "sliding" => (
                &["every", "offset", "early", "revise", "current_time"],
                "sliding(\"5m\", every = \"1m\")",
            ),
            "daily" => (&["early", "revise", "current_time"], "daily(\"Europe/Berlin\")"),
            "weekly" => (&["early", "revise", "current_time"], "weekly(\"Europe/Berlin\")"),
            "monthly" => (&["early", "revise", "current_time"], "monthly(\"Europe/Berlin\")"),
            "session" => (&["early", "revise", "current_time"], "session(\"30m\")"),
            _ => {
                return Err(
                    call.refuse(format_args!("unknown window `{name}`; expected {WINDOWS}"))
                );
            }
        };
        let incomplete = || call.refuse(format_args!("write it as `{example}`"));

        let mut options = call.options(known)?;
        let first = options.name().ok_or_else(incomplete)?;
        let layout = match name.as_str() {
            "tumbling" => Layout::Tumbling(first),
            "sliding" => {
                let every = options.value("every", "\"1m\"")?.ok_or_else(incomplete)?;
                Layout::Sliding { size: first, every }
            }
            "daily" => check_zone(&first).map(|()| Layout::Calendar("Day", first))?,
            "weekly" => check_zone(&first).map(|()| Layout::Calendar("Week", first))?,
            "monthly" => check_zone(&first).map(|()| Layout::Calendar("Month", first))?,

            _ => Layout::Session(first),
        };
        let window = Self {
            layout,
            offset: options.value("offset", "\"15m\"")?,
            early: options.value("early", "\"10s\"")?,
            revise: options.value("revise", "\"1d\"")?,
            current_time: options.flag("current_time")?,
        };
        if let Some(revise) = &window.revise {
            let fix = match window.layout {
                Layout::Session(_) => Some(
                    "a late row could join two sessions, so they cannot be revised; raise `out_of_orderness`, and take this out",
                ),
                _ if window.current_time.is_some() => {
                    Some("by the clock no row is late; take this out")
                }
                _ => window.early.as_ref().map(|_| "`revise` excludes `early`; keep one"),
            };
            fix.map_or(Ok(()), |fix| Err(Error::new(revise.span(), fix)))?;
        }
        if let (Layout::Sliding { .. }, Some(early)) = (&window.layout, &window.early) {
            let fix = "a sliding window has a new result each `every`; shorten that, and take `early` out";
            return Err(Error::new(early.span(), fix));
        }
        options.finish(example)?;
        Ok(window)
    }
}

impl Rule {
    fn parse(call: &Call) -> Result<Self> {
        if call.name == "lookup" {
            let mut options = call.options(&["on"])?;
            let on = options.list("on", "[\"column\"]")?;
            options.finish("lookup(on = [\"column\"])")?;
            return Ok(Self::Lookup { on });
        }
        if call.name == "as_of" {
            let mut options = call.options(&["within", "on"])?;
            let on = options.list("on", "[\"column\"]")?;
            let within = options.value("within", "\"1d\"")?;
            options.finish("as_of(within = \"1d\")")?;
            return Ok(Self::AsOf { within, on });
        }
        if call.name != "interval" {
            return Err(call.refuse(format_args!("unknown join `{}`; expected {JOINS}", call.name)));
        }
        match <[LitStr; 2]>::try_from(call.options(&[])?.names()) {
            Ok([lower, upper]) => Ok(Self::Interval { lower, upper }),
            Err(_) => Err(call.refuse(
                "give the least and the most that the second row may be after the first: `interval(\"-5m\", \"15m\")`",
            )),
        }
    }
}

/// What `late` says.
pub enum Late {
    /// `drop`, for every input type.
    DropAll(Ident),
    /// One entry for each input type.
    Each(Vec<LateEntry>),
}

pub enum LateEntry {
    Stream(LitStr),
    Drop(Ident),
}

impl Parse for LateEntry {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        if input.peek(LitStr) {
            return Ok(Self::Stream(input.parse()?));
        }
        let word: Ident = input.parse()?;
        if word == "drop" { Ok(Self::Drop(word)) } else { Err(input.error("expected `drop`")) }
    }
}

impl Parse for Late {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        if !input.peek(syn::token::Bracket) {
            return Ok(match input.parse()? {
                LateEntry::Drop(word) => Self::DropAll(word),
                stream => Self::Each(vec![stream]),
            });
        }
        let list;
        syn::bracketed!(list in input);
        Ok(Self::Each(
            list.parse_terminated(LateEntry::parse, syn::Token![,])?.into_iter().collect(),
        ))
    }
}

impl Late {
    pub fn take(options: &mut Options) -> Result<Self> {
        Ok(options.value("late", "\"stream\"` or `late = drop")?.unwrap_or(Self::Each(Vec::new())))
    }

    /// Where to point an error; `None` if the attribute says nothing.
    pub fn span(&self) -> Option<Span> {
        match self {
            Self::DropAll(word) => Some(word.span()),
            Self::Each(entries) => entries.last().map(|last| match last {
                LateEntry::Stream(stream) => stream.span(),
                LateEntry::Drop(word) => word.span(),
            }),
        }
    }

    /// Each stream, with the index of its input type.
    pub fn streams(&self) -> impl Iterator<Item = (usize, &LitStr)> {
        let entries = if let Self::Each(entries) = self { &entries[..] } else { &[] };
        entries.iter().enumerate().filter_map(|(index, entry)| match entry {
            LateEntry::Stream(stream) => Some((index, stream)),
            LateEntry::Drop(_) => None,
        })
    }
}
