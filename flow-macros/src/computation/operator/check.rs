//! What cannot go with an operator.

use syn::{Error, Ident, Result};

use crate::computation::attribute::Settings;
use crate::computation::declaration::Computation;
use crate::computation::field::{Field, Role, State, Ttl};
use crate::computation::time_options::{Join, Kind, Late, Operator, Rule, Window};

pub fn check(computation @ Computation { settings, fields, .. }: &Computation) -> Result<()> {
    check_accumulators(settings, fields)?;
    check_ttl(settings, fields)?;
    let Some(operator) = &settings.operator else {
        return settings.late.span().map_or(Ok(()), |span| {
            let fix = "only `window`, `join`, `dedupe` and `in_order` find rows late; add one, or take this out";
            Err(Error::new(span, fix))
        });
    };

    check_kind(settings, &operator.word.to_string())?;
    check_late(settings, operator)?;
    if let Kind::Join(join) = &operator.kind {
        check_join(computation, &operator.word, join)?;
    }
    if let Kind::Window(Window { revise: Some(revise), .. }) = &operator.kind
        && (settings.asyncness.is_some() || settings.retry.is_some())
    {
        let fix = "`revise` excludes `async` and `retry`; take the result's changes in the next computation, and make the call there";
        return Err(Error::new(revise.span(), fix));
    }
    if matches!(operator.kind, Kind::Join(_) | Kind::InOrder)
        && (settings.asyncness.is_some() || settings.retry.is_some())
    {
        let word = &operator.word;
        let fix = format!(
            "`{word}` excludes `async` and `retry`; emit from here, and make the call in the next computation"
        );
        return Err(Error::new(word.span(), fix));
    }
    if !matches!(operator.kind, Kind::Dedupe(_)) {
        for field in fields {
            check_field(field, operator)?;
        }
    }
    Ok(())
}

fn check_kind(settings: &Settings, what: &str) -> Result<()> {
    match settings.kind.iter().chain(&settings.swift).chain(&settings.timer_batch).next() {
        Some(flag) => {
            let fix = format!("only a keyed row function can have `{what}`; take `{flag}` out");
            Err(Error::new(flag.span(), fix))
        }
        None => Ok(()),
    }
}

fn check_accumulators(settings: &Settings, fields: &[Field]) -> Result<()> {
    let mut marked = fields.iter().filter(|field| matches!(field.role, Role::Window { .. }));
    let window =
        settings.operator.as_ref().filter(|operator| matches!(operator.kind, Kind::Window(_)));
    let (span, fix) = match (window, marked.next(), marked.next()) {
        (None, Some(field), _) => (
            field.name.span(),
            "say which window: add `window = tumbling(\"1m\")` to the computation's attribute",
        ),
        (Some(window), None, _) => (
            window.word.span(),
            "a window needs an accumulator; add an argument `#[window] result: &mut YourResult`, or a field `#[window] name: Accumulator<T>`",
        ),
        (_, _, Some(second)) => (
            second.name.span(),
            "a window has one accumulator; make these the fields of one struct",
        ),
        _ => return Ok(()),
    };
    Err(Error::new(span, fix))
}

fn check_ttl(settings: &Settings, fields: &[Field]) -> Result<()> {
    let mut all = fields.iter().filter_map(|field| match &field.role {
        Role::State(State { ttl, .. }) => ttl.as_ref(),
        _ => None,
    });
    let Some(first) = all.next() else { return Ok(()) };
    check_kind(settings, "ttl")?;
    let operator = settings.operator.as_ref();
    if let Some(Operator { word, .. }) = operator.filter(|own| !matches!(own.kind, Kind::InOrder)) {
        let fix = format!("`ttl` excludes `{word}`; keep this state in the next computation");
        return Err(Error::new(first.length.span(), fix));
    }
    match all.find(|other| other.by_event_time != first.by_event_time) {
        Some(Ttl { length, .. }) => {
            let fix =
                "a computation's states expire by one clock; say `event_time` on all, or on none";
            Err(Error::new(length.span(), fix))
        }
        None => Ok(()),
    }
}

fn check_late(settings: &Settings, operator: &Operator) -> Result<()> {
    let Some(span) = settings.late.span() else { return Ok(()) };
    let fix = match (&operator.kind, &settings.late) {
        (Kind::Window(window), _) if window.current_time.is_some() => {
            "by the clock no row is late; take this out"
        }
        (Kind::Join(Join { rule: Rule::Lookup { .. }, .. }), _) => {
            "no row is late for a lookup; take this out"
        }
        (_, Late::DropAll(_)) => return Ok(()),
        (_, Late::Each(entries)) if entries.len() == settings.inputs.len().max(1) => return Ok(()),
        // Its second side is reference data, whose late rows most leave to the host.
        (Kind::Join(Join { rule: Rule::AsOf { .. }, .. }), Late::Each(entries))
            if entries.len() == 1 =>
        {
            return Ok(());
        }
        _ => "give each input type a stream or `drop`, in their order: `late = [\"late_a\", drop]`",
    };
    Err(Error::new(span, fix))
}

fn check_join(computation: &Computation, word: &Ident, join: &Join) -> Result<()> {
    if !computation.is_function {
        return Err(Error::new(
            word.span(),
            "a join is a function, whose first two arguments are its rows",
        ));
    }
    let settings = &computation.settings;
    if join.rule.reference().is_some() && (!settings.key.is_empty() || settings.has_global_key) {
        return Err(Error::new(
            word.span(),
            "`on` names the columns that refer to the table; take `key` out",
        ));
    }
    match (&join.rule, join.optional[0]) {
        (Rule::Lookup { .. }, Some(span)) => {
            Err(Error::new(span, "a lookup always has its first row; take the `Option` off"))
        }
        (Rule::AsOf { .. }, Some(span)) => {
            Err(Error::new(span, "an as-of join always has its first row; take the `Option` off"))
        }
        _ => Ok(()),
    }
}

/// The operator's timer calls the handlers, so it is the only one, and may cause any output.
fn check_field(field: &Field, Operator { word, kind }: &Operator) -> Result<()> {
    let fix = match &field.role {
        Role::Timer { kind: clock, from, .. } if matches!(kind, Kind::InOrder) => {
            match clock.as_ref().filter(|clock| *clock != "event_time") {
                Some(clock) => format!(
                    "under `{word}` timers go by event time; move this `{clock}` one to the next computation"
                ),
                None if from.is_empty() => return Ok(()),
                None => format!("under `{word}` any input may set any timer; take `from` out"),
            }
        }
        Role::Visitor(_) if matches!(kind, Kind::InOrder) => {
            format!("`{word}` excludes visitors of your own; move this to the next computation")
        }
        Role::Timer { .. } | Role::Visitor(_) => {
            format!(
                "`{word}` excludes timers and visitors of your own; move this to the next computation"
            )
        }
        Role::Output { from, .. } if !from.is_empty() => {
            format!("under `{word}` any input may cause any output; take `from` out")
        }
        Role::State(state) if state.has_own_key() && !matches!(kind, Kind::Window(_)) => format!(
            "under `{word}` a message comes from a timer, which cannot join on other columns; take `key` out, or join in another computation"
        ),
        _ => return Ok(()),
    };
    Err(Error::new(field.name.span(), fix))
}
