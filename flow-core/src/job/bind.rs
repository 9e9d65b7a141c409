//! Resolving what the code declares against a contract.

use super::route::{Group, Route};
use crate::Result;
use crate::definition::{Definition, Handler, StateDefinition, Writes};
use crate::error::Place;
use crate::function::Bindings;
use crate::record::Binding;
use crate::seam::{Contract, LocalStream, Role};

/// The handler of a stream, if the code has one.
pub(super) fn route(definition: &Definition, stream: &LocalStream) -> Option<Route> {
    let or_operator =
        |own: Option<Handler>| own.or(definition.time_operator.map(|_| Handler::NONE));
    match stream.role {
        Role::Timer => {
            Some(Route { group: Group::Timers, handler: or_operator(definition.on_timer)? })
        }
        Role::Visitor => {
            Some(Route { group: Group::Visits, handler: or_operator(definition.on_visit)? })
        }
        Role::Input | Role::Source | Role::Output => {
            let input = declared_input(definition, stream)?;
            Some(Route { group: Group::Input(input), handler: definition.inputs[input].handler })
        }
    }
}

pub(super) fn bindings(definition: &Definition, contract: Contract) -> Result<Bindings> {
    let inputs = contract.streams.iter().map(|stream| bind_input(definition, stream));
    let outputs = definition.outputs.iter().map(|output| bind_output(&contract, output));
    let timers = definition.timers.iter().map(|timer| stream(&contract, timer.name, Role::Timer));
    let visitors = definition.visitors.iter().map(|name| stream(&contract, name, Role::Visitor));
    let states = definition.states.iter().map(|declared| state(&contract, declared));
    let interceptor =
        definition.time_operator.map(|operator| operator.bind(&definition.site(&contract)));
    Ok(Bindings {
        feeds: feeds(definition, &contract)?,
        inputs: inputs.collect::<Result<_>>()?,
        outputs: outputs.collect::<Result<_>>()?,
        timers: timers.collect::<Result<_>>()?,
        visitors: visitors.collect::<Result<_>>()?,
        states: states.collect::<Result<_>>()?,
        deadlines: definition.timers.iter().map(|timer| timer.deadline).collect(),
        interceptor: interceptor.transpose()?,
        contract,
    })
}

/// Which of the declared inputs reads the stream. None does until its schema is known.
fn declared_input(definition: &Definition, stream: &LocalStream) -> Option<usize> {
    stream.schema.as_ref()?;
    match stream.role {
        Role::Source => definition.inputs.first().map(|_| 0),
        Role::Input => definition.inputs.iter().position(|input| input.reads(&stream.id)),
        Role::Timer | Role::Visitor | Role::Output => None,
    }
}

fn feeds(definition: &Definition, contract: &Contract) -> Result<Vec<usize>> {
    let mut feeds = Vec::from_iter(contract.streams_in(Role::Source).map(|(index, _)| index));
    for (index, input) in contract.streams_in(Role::Input) {
        feeds.push(index);
        for timer in definition.deferring_timers(&input.id) {
            feeds.push(stream(contract, &timer, Role::Timer)? as usize);
        }
    }
    Ok(feeds)
}

fn bind_input(definition: &Definition, stream: &LocalStream) -> Result<Option<Binding>> {
    let (Some(input), Some(schema)) = (declared_input(definition, stream), &stream.schema) else {
        return Ok(None);
    };
    let binding = Binding::reader(definition.inputs[input].record, schema);
    binding.map(Some).at(|| format!("stream `{}`", stream.id))
}

fn bind_output(contract: &Contract, output: &Writes) -> Result<(u32, Binding)> {
    let id = output.stream();
    let index = stream(contract, id, Role::Output)?;
    let schema = contract.streams[index as usize].schema.as_ref();
    let schema = schema.ok_or_else(|| format!("stream `{id}` has no schema"))?;
    let binding = Binding::writer(output.record, schema).at(|| format!("stream `{id}`"))?;
    Ok((index, binding))
}

fn stream(contract: &Contract, id: &str, role: Role) -> Result<u32> {
    match contract.stream(id) {
        Some(index) if contract.streams[index].role == role => Ok(index as u32),
        _ => Err(format!("the code uses `{id}`, which the spec does not list; run `check`").into()),
    }
}

fn state(contract: &Contract, declared: &StateDefinition) -> Result<usize> {
    let name = declared.name;
    contract.state(name, declared.kind).ok_or_else(|| {
        format!("the code uses state `{name}`, which the spec does not list; run `check`").into()
    })
}
