//! The mistakes that show in a computation's declaration alone.

use syn::{Error, Generics, Result};

use super::Computation;
use super::field::{Origin, Owner, Role};
use crate::options::{check_distinct, check_id};

pub fn not_generic(generics: &Generics) -> Result<()> {
    match generics.params.iter().find(|parameter| !matches!(parameter, syn::GenericParam::Lifetime(_))) {
        Some(parameter) => Err(Error::new_spanned(parameter, "a computation cannot be generic; use concrete types")),
        None => Ok(()),
    }
}

pub fn check(Computation { settings, fields, .. }: &Computation) -> Result<()> {
    let is_source = settings.is("source");
    if let (true, Some(key)) = (is_source, settings.key.first()) {
        return Err(Error::new(key.span(), "a source is keyed by its partition; take `key` out"));
    }
    if let (true, Some(second)) = (is_source, settings.inputs.get(1)) {
        return Err(Error::new_spanned(&second.ty, "a source reads one type of row; keep one"));
    }
    let (mut states, mut streams, mut has_timer) = (Vec::new(), Vec::new(), false);
    streams.extend(settings.inputs.iter().flat_map(|input| &input.streams));
    for field in fields {
        let refusal = match &field.role {
            Role::State(_) | Role::Timer { .. } | Role::Visitor(_) if settings.swift.is_some() => {
                Some("a `swift` computation is recomputed, so it has no state, timers or visitors; take `swift` out")
            }
            Role::Timer { .. } | Role::Visitor(_) if is_source => Some("a source has no timers or visitors; move this to a keyed computation"),
            Role::State(state) if is_source && state.owner == Owner::External => Some("a source cannot write external state; move this to a keyed computation"),
            Role::State(state) if is_source && state.owner == Owner::Joined && state.key.is_empty() => {
                Some("a source has no key to join on; add `key = [\"column\"]`")
            }
            _ => None,
        };
        if let Some(refusal) = refusal {
            return Err(Error::new(field.name.span(), refusal));
        }
        match &field.role {
            Role::State(state) => states.push(&state.name),
            Role::Timer { name, .. } | Role::Visitor(name) | Role::Output { stream: Some(name), .. } => streams.push(name),
            _ => {}
        }
        has_timer |= matches!(field.role, Role::Timer { .. });
        if let Role::Timer { name, from, rearms: false, .. } = &field.role
            && let Some(Origin::Named(own)) = from.iter().find(|origin| matches!(origin, Origin::Named(other) if other.value() == name.value()))
        {
            return Err(Error::new(own.span(), "a timer that sets itself says `rearms`"));
        }
    }
    if let (Some(flag), false) = (&settings.timer_batch, has_timer) {
        return Err(Error::new(flag.span(), "there is no timer to batch; add a `#[timer(\"name\")]` field, or take this out"));
    }
    streams.iter().try_for_each(|name| check_id(name))?;
    check_distinct(states, "state")?;
    check_distinct(streams, "stream")
}
