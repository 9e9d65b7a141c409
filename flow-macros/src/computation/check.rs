//! The mistakes that show in a computation's declaration alone.

use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::{Error, Generics, Result};

use super::attribute::Settings;
use super::declaration::Computation;
use super::field::{Origin, Owner, Role};
use super::operator;
use crate::options::{check_distinct, check_id};

pub fn not_generic(generics: &Generics) -> Result<()> {
    match generics
        .params
        .iter()
        .find(|parameter| !matches!(parameter, syn::GenericParam::Lifetime(_)))
    {
        Some(parameter) => Err(Error::new_spanned(
            parameter,
            "a computation cannot be generic; use concrete types",
        )),
        None => Ok(()),
    }
}

/// The options for calling outside services.
fn check_calls(settings: &Settings) -> Result<()> {
    let awaits = settings.asyncness.is_some();
    let retries = settings.retry.is_some();

    let mut other_kinds = settings.kind.iter().chain(&settings.swift).chain(&settings.timer_batch);
    if (awaits || retries)
        && let Some(flag) = other_kinds.next()
    {
        let what = if awaits { "be `async`" } else { "have a `retry` policy" };
        return Err(Error::new(
            flag.span(),
            format!(
                "only a keyed row function can {what}; take `{flag}` out, or move the call to such a computation"
            ),
        ));
    }

    let for_async =
        span(&settings.concurrency).or(span(&settings.timeout)).or(span(&settings.rate));
    if !awaits && let Some(span) = for_async {
        return Err(Error::new(
            span,
            "this limits async handlers; make the function `async`, or add `async` to a struct's attribute",
        ));
    }

    let for_retries = span(&settings.max_parked).or(span(&settings.dead_letters));
    if !retries && let Some(span) = for_retries {
        return Err(Error::new(span, "this needs a policy; add `retry = RetryPolicy::default()`"));
    }

    for limit in settings.concurrency.iter().chain(&settings.max_parked) {
        if !matches!(limit.base10_parse(), Ok(1usize..)) {
            return Err(Error::new(limit.span(), "make it 1 or more"));
        }
    }
    Ok(())
}

fn span(option: &Option<impl Spanned>) -> Option<Span> {
    option.as_ref().map(Spanned::span)
}

pub fn check(computation @ Computation { settings, fields, .. }: &Computation) -> Result<()> {
    check_calls(settings)?;
    operator::check(computation)?;
    let is_source = settings.is("source");
    if is_source && let Some(key) = settings.key.first() {
        return Err(Error::new(key.span(), "a source is keyed by its partition; take `key` out"));
    }

    if is_source && settings.has_global_key {
        return Err(Error::new(
            Span::call_site(),
            "a source is keyed by its partition; take `key` out",
        ));
    }

    if is_source && let Some(second) = settings.inputs.get(1) {
        return Err(Error::new_spanned(&second.ty, "a source reads one type of row; keep one"));
    }

    if let Some((name, _)) = settings.computed.first().filter(|_| settings.inputs.len() != 1) {
        let fix = "a computed key is a function of one type of message; give a struct `inputs = [YourMessage]`, or compute it in the computation before";
        return Err(Error::new(name.span(), fix));
    }
    let mut states = Vec::new();
    let mut streams = Vec::new();
    let mut has_timer = false;
    streams.extend(settings.inputs.iter().flat_map(|input| &input.streams));
    streams.extend(&settings.dead_letters);
    streams.extend(settings.late.streams().map(|(_, stream)| stream));
    for field in fields {
        let refusal = match &field.role {
            Role::State(_) | Role::Timer { .. } | Role::Visitor(_) if settings.swift.is_some() => {
                Some(
                    "a `swift` computation is recomputed, so it has no state, timers or visitors; take `swift` out",
                )
            }
            Role::Timer { is_deadline: true, .. } if settings.timer_batch.is_some() => {
                Some("a `Deadline` fires alone; take `timer_batch` out, or make this a `Timer`")
            }
            Role::Timer { .. } | Role::Visitor(_) if is_source => {
                Some("a source has no timers or visitors; move this to a keyed computation")
            }
            Role::State(state) if is_source && state.owner == Owner::External => {
                Some("a source cannot write external state; move this to a keyed computation")
            }
            Role::State(state)
                if is_source && state.owner == Owner::Joined && !state.has_own_key() =>
            {
                Some("a source has no key to join on; add `key = [\"column\"]`")
            }
            Role::State(state) if settings.retry.is_some() && state.has_own_key() => Some(
                "a retried message comes back under a timer, which cannot join on other columns; take `key` out, or join in an earlier computation",
            ),
            _ => None,
        };
        if let Some(refusal) = refusal {
            return Err(Error::new(field.name.span(), refusal));
        }
        match &field.role {
            Role::State(state) => states.push(&state.name),
            Role::Timer { name, .. }
            | Role::Visitor(name)
            | Role::Output { stream: Some(name), .. } => streams.push(name),
            _ => {}
        }
        has_timer |= matches!(field.role, Role::Timer { .. });
        if let Role::Timer { name, from, rearms: false, .. } = &field.role
            && let Some(Origin::Named(own)) = from.iter().find(
                |origin| matches!(origin, Origin::Named(other) if other.value() == name.value()),
            )
        {
            return Err(Error::new(own.span(), "a timer that sets itself says `rearms`"));
        }
    }

    if !has_timer && let Some(flag) = &settings.timer_batch {
        return Err(Error::new(
            flag.span(),
            "there is no timer to batch; add a `#[timer(\"name\")]` field, or take this out",
        ));
    }

    for name in &streams {
        check_id(name)?;
    }

    check_distinct(states, "state")?;
    check_distinct(streams, "stream")
}
