//! An operator's constant, with its states, its timer and its outputs.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Ident, LitStr, Type};

use crate::computation::declaration::Computation;
use crate::computation::field::{Field, Role, State, WindowResult};
use crate::computation::parts::{Parts, option, respan};
use crate::computation::time_options::{Join, Kind, Late, LateEntry, Layout, Rule, Window};
use crate::options::const_assert;

struct Expansion<'a> {
    computation: &'a Computation,
    /// The constant of each input type.
    inputs: &'a [Ident],
    parts: &'a mut Parts,
}

/// The expression of the time operator. `parts` has only the inputs yet, so its own come first.
pub fn expand(
    computation: &Computation,
    inputs: &[Ident],
    parts: &mut Parts,
) -> Option<TokenStream> {
    let settings = &computation.settings;
    if let Some(function) =
        settings.table_operator.as_ref().zip(computation.table_function.as_ref())
    {
        return Some(super::tables::operator(settings, function, inputs.first()?, parts));
    }
    for (index, stream) in settings.late.streams() {
        let input = inputs.get(index)?;
        parts.outputs.push(quote!(__flow::Writes {
            record: #input.record,
            named: ::core::option::Option::Some(#stream),
            from: &[],
        }));
    }

    let late = &late_entries(&settings.late, inputs.len());
    let mut expansion = Expansion { computation, inputs, parts };
    let Some(operator) = &settings.operator else {
        return expansion.ttl().map(|ttl| quote!(&#ttl));
    };
    let span = operator.word.span();
    let is_timeless = match &operator.kind {
        Kind::Window(window) => window.current_time.is_some(),
        Kind::Join(join) => matches!(join.rule, Rule::Lookup { .. }),
        Kind::Dedupe(_) | Kind::InOrder => false,
    };
    if !is_timeless {
        expansion.need_event_time(span);
    }
    Some(match &operator.kind {
        Kind::Window(window) => expansion.window(window, late)?,
        Kind::Join(join) => expansion.join(join, late),
        Kind::Dedupe(bound) => {
            let bound = expansion.length(bound);
            expansion.states(quote!(DEDUPE), 1);
            expansion.timer(quote!(DEDUPE), quote!(EventTime));
            quote!(&__flow::Dedupe { bound: #bound, late: #late })
        }
        Kind::InOrder => {
            expansion.states(quote!(ORDER), 1);
            expansion.timer(quote!(ORDER), quote!(EventTime));
            let ttl = option(expansion.ttl());
            quote!(&__flow::InOrder { late: #late, ttl: #ttl })
        }
    })
}

/// The runtime's `&[Late]`, for so many input types.
fn late_entries(late: &Late, inputs: usize) -> TokenStream {
    let entries = match late {
        Late::DropAll(_) => vec![quote!(Drop); inputs],
        Late::Each(entries) => Vec::from_iter(entries.iter().map(|entry| match entry {
            LateEntry::Stream(_) => quote!(Stream),
            LateEntry::Drop(_) => quote!(Drop),
        })),
    };
    quote!(&[#(__flow::Late::#entries),*])
}

/// The microseconds of a text that is checked elsewhere.
fn micros(text: &LitStr) -> TokenStream {
    quote!(match __flow::parse_micros(#text) {
        ::core::option::Option::Some(micros) => micros,
        ::core::option::Option::None => 1,
    })
}

impl Expansion<'_> {
    fn assert(&mut self, span: Span, condition: TokenStream, message: &str) {
        self.parts.items.push(const_assert(span, condition, message));
    }

    /// The microseconds of a duration that must be over zero.
    fn length(&mut self, text: &LitStr) -> TokenStream {
        let is_valid = quote!(
            ::core::matches!(__flow::parse_micros(#text), ::core::option::Option::Some(1..))
        );
        self.assert(
            text.span(),
            is_valid,
            "expected a duration over zero, such as \"10s\", \"5m\" or \"1h\"",
        );
        micros(text)
    }

    /// The microseconds of a duration that may have a sign.
    fn shift(&mut self, text: &LitStr) -> TokenStream {
        let is_valid = quote!(__flow::parse_micros(#text).is_some());
        self.assert(
            text.span(),
            is_valid,
            "expected a duration such as \"0s\", \"15m\" or \"-1h\"",
        );
        micros(text)
    }

    /// Declares the first `count` of an operator's states.
    fn states(&mut self, all: TokenStream, count: usize) {
        let all = quote_spanned!(all.span()=> &__flow::StateDefinition::#all);
        self.parts.items.push(quote!(const __OPERATOR_STATES: &[__flow::StateDefinition] = #all;));
        self.parts.states.extend((0..count).map(|index| quote!(__OPERATOR_STATES[#index])));
    }

    fn timer(&mut self, name: TokenStream, clock: TokenStream) {
        let timer = quote!(__flow::TimerDefinition::of_operator(__flow::names::#name, __flow::TimeKind::#clock));
        self.parts.timers.push(timer);
    }

    fn need_event_time(&mut self, span: Span) {
        let types = &self.computation.settings.inputs;
        for (index, input) in self.inputs.iter().enumerate() {
            self.assert(
                types.get(index).map_or(span, |input| input.ty.span()),
                quote!(#input.record.has_event_time()),
                "this goes by event time, but the input has none; mark the message's time field `#[event_time]`",
            );
        }
    }

    fn window(&mut self, window: &Window, late: &TokenStream) -> Option<TokenStream> {
        let Computation { name, settings, fields, .. } = self.computation;
        let (field, ty, result) =
            fields.iter().find_map(|Field { name, ty, role }| match role {
                Role::Window { result } => Some((name, ty, result)),
                _ => None,
            })?;
        let span = ty.span();

        let offset = window.offset.as_ref().map_or(quote!(0), |offset| self.shift(offset));
        let layout = self.layout(&window.layout, &offset);
        let early = option(window.early.as_ref().map(|period| self.length(period)));
        let revise = option(window.revise.as_ref().map(|period| self.length(period)));
        let clock =
            if window.current_time.is_some() { quote!(CurrentTime) } else { quote!(EventTime) };
        let merge = match window.layout {
            Layout::Sliding { .. } | Layout::Session(_) => {
                quote_spanned!(span=> __flow::Windowing::<#ty>::merge())
            }
            Layout::Tumbling(_) | Layout::Calendar(..) => quote!(::core::option::Option::None),
        };
        let view = option(result.as_ref().map(|_| quote!(__RESULT.view)));
        self.parts.items.push(quote!(const __WINDOW: __flow::Windowing<#ty> = __flow::Windowing {
            layout: __flow::Layout::#layout,
            clock: __flow::TimeKind::#clock,
            early: #early,
            revise: #revise,
            merge: #merge,
            result: #view,
            late: #late,
        };));

        let count = if matches!(window.layout, Layout::Sliding { .. }) { 2 } else { 1 };
        self.states(quote_spanned!(span=> window::<#ty>()), count);
        self.timer(quote!(WINDOW), clock);

        for Field { ty, .. } in
            fields.iter().filter(|field| matches!(field.role, Role::Output { .. }))
        {
            let fix = "a window gives its output an event time, and a column's would make it late; take `#[event_time]` out, and mark a field `#[window(start)]` if a window is to follow";
            self.assert(ty.span(), quote!(<#ty as __flow::Record>::TYPE.event_time.is_none()), fix);
        }

        if window.revise.is_some() {
            let outputs = fields.iter().filter(|field| matches!(field.role, Role::Output { .. }));
            for ty in outputs.map(|field| &field.ty).chain(result.as_ref().map(|_| ty)) {
                let fix = "a result that is revised replaces the last one, so it is a table; add `primary_key = [..]` with the key's columns and the window's start";
                self.assert(ty.span(), quote!(<#ty as __flow::Record>::TYPE.is_table()), fix);
            }
        }
        let this = respan(name, field.span());
        self.parts.on_timer = Some(match result {
            Some(result) => self.emit_result(ty, result, window),
            None if settings.asyncness.is_some() => {
                quote_spanned!(field.span()=> __flow::Handler::close_awaited::<#this, #ty>())
            }
            None => quote_spanned!(field.span()=> __flow::Handler::close::<#this, #ty>()),
        });
        Some(quote_spanned!(span=> &__WINDOW))
    }

    fn layout(&mut self, layout: &Layout, offset: &TokenStream) -> TokenStream {
        match layout {
            Layout::Tumbling(size) => {
                let size = self.length(size);
                quote!(Tumbling { size: #size, offset: #offset })
            }
            Layout::Sliding { size, every: text } => {
                let size = self.length(size);
                let every = self.length(text);
                let fix = "rows would fall between the windows; make `every` at most the size, which comes first";
                self.assert(text.span(), quote!(#every <= #size), fix);
                quote!(Sliding { size: #size, every: #every, offset: #offset })
            }
            Layout::Calendar(unit, zone) => {
                let unit = format_ident!("{unit}");
                quote!(Calendar { unit: __flow::CalendarUnit::#unit, zone: #zone })
            }
            Layout::Session(gap) => {
                let gap = self.length(gap);
                quote!(Session { gap: #gap })
            }
        }
    }

    /// Declares a function's accumulator as an output, and returns the handler that emits it.
    fn emit_result(&mut self, ty: &Type, result: &WindowResult, window: &Window) -> TokenStream {
        let span = ty.span();
        let index = self.parts.outputs.len();
        let value = quote_spanned!(span=> __flow::ResultType::of::<#ty, #index>());
        self.parts.items.push(quote!(const __RESULT: __flow::ResultType = #value;));
        let named = result.stream.as_slice();
        self.parts.check_streams(
            &quote!(__RESULT.record),
            span,
            named,
            "name it: `#[window(\"stream\")]`",
        );

        let key = &self.computation.settings.key;
        for column in key {
            let fix = format!(
                "the result's `{}` would stay at its default; mark the field `#[window(key)]`",
                column.value()
            );
            let is_filled = quote!(!__RESULT.record.has_column(#column) || __flow::is_among(#column, __RESULT.key));
            self.assert(span, is_filled, &fix);
        }
        if !key.is_empty() || self.computation.settings.has_global_key {
            let fix = "a field that is marked `#[window(key)]` is not in this computation's `key`; give both one name";
            self.assert(span, quote!(__RESULT.has_key_among(&[#(#key),*])), fix);
        }
        if let Some(early) = &window.early {
            let fix = "readers could not tell early results from final ones; add a field `#[window(is_final)] is_final: bool` to the result";
            self.assert(early.span(), quote!(__RESULT.tells_final), fix);
        }

        let stream = option(result.stream.as_ref());
        self.parts
            .outputs
            .push(quote!(__flow::Writes { record: __RESULT.record, named: #stream, from: &[] }));
        quote!(__RESULT.emit)
    }

    fn join(&mut self, join: &Join, late: &TokenStream) -> TokenStream {
        let Computation { name, settings, .. } = self.computation;
        if let [left, right] = self.inputs {
            for column in &settings.key {
                let fix = format!(
                    "the two sides have `{}` as different types; give both fields one",
                    column.value()
                );
                self.assert(
                    column.span(),
                    quote!(#left.record.agrees_on(#column, #right.record, #column)),
                    &fix,
                );
            }
        }
        if let Rule::Lookup { .. } = join.rule {
            self.parts.states.push(quote!(__flow::Lookup::STATE));
        } else {
            self.states(quote!(JOIN), 1);
            self.timer(quote!(JOIN), quote!(EventTime));
        }

        let function = quote!(|__instance, __pair, __out, __cx| {
            __flow::this::<#name>(__instance)?.__on_pair(__pair, __out, __cx)
        });
        // A side's rows are delivered alone if the other side is optional.
        let [keeps_right, keeps_left] = join.optional.map(|optional| optional.is_some());
        match &join.rule {
            Rule::Interval { lower, upper: text } => {
                let lower = self.shift(lower);
                let upper = self.shift(text);
                self.assert(
                    text.span(),
                    quote!(#lower <= #upper),
                    "nothing would match; put the lesser bound first",
                );
                quote!(&__flow::IntervalJoin {
                    lower: #lower,
                    upper: #upper,
                    keeps_unmatched: [#keeps_left, #keeps_right],
                    function: #function,
                    late: #late,
                })
            }
            Rule::Lookup { .. } => {
                quote!(&__flow::Lookup { keeps_unmatched: #keeps_left, function: #function })
            }
            Rule::AsOf { within, .. } => {
                if within.is_none() {
                    self.parts.visitors.push(quote!(__flow::names::JOIN_END));
                }
                let within = option(within.as_ref().map(|within| self.length(within)));
                quote!(&__flow::AsOfJoin {
                    within: #within,
                    keeps_unmatched: #keeps_left,
                    function: #function,
                    late: #late,
                })
            }
        }
    }

    fn ttl(&mut self) -> Option<TokenStream> {
        let states = self.computation.fields.iter().filter_map(|field| match &field.role {
            Role::State(state) => Some(state.ttl.as_ref()),
            Role::Timer { is_deadline: true, .. } => Some(None),
            _ => None,
        });
        // Its own state comes before these, and after that of `in_order`.
        let own = self.parts.states.len();
        let expiring = (own + 1..).zip(states).filter_map(|(index, ttl)| Some((index, ttl?)));
        let expiring = Vec::from_iter(expiring);
        let (_, first) = expiring.first()?;

        self.parts.states.push(quote!(__flow::StateDefinition::TTL[0]));
        let clock =
            format_ident!("{}", if first.by_event_time { "EventTime" } else { "CurrentTime" });
        if !first.by_event_time {
            self.parts.visitors.push(quote!(__flow::names::TTL));
        } else if own == 0 {
            self.need_event_time(first.length.span());
            self.timer(quote!(TTL), quote!(EventTime));
        }
        let states = Vec::from_iter(expiring.iter().map(|(index, ttl)| {
            let length = self.length(&ttl.length);
            quote!((#index, #length))
        }));
        let renamed = self.computation.fields.iter().filter_map(|field| match &field.role {
            Role::State(State { name, was: Some(was), ttl: Some(_), .. }) => {
                Some(quote!((#was, #name)))
            }
            _ => None,
        });
        Some(
            quote!(__flow::Ttl { own: #own, states: &[#(#states),*], renamed: &[#(#renamed),*], clock: __flow::TimeKind::#clock }),
        )
    }
}
