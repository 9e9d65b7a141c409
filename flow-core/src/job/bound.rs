//! A computation's code bound to its contract.

use super::parking::Parking;
use crate::definition::{Definition, Handler, Instance};
use crate::error::Place;
use crate::function::{Context, Output};
use crate::record::Binding;
use crate::seam::slots::{AnySlots, Outcome, Stored};
use crate::seam::{
    Batch, Contract, Effects, Failure, Lineage, Role, StateChange, StateKind, Wiring, catch_panic,
};
use crate::{BoxFuture, Result, bail};

/// An instance of a computation, with all its names resolved. Batches may run on it side by side.
pub struct Job {
    pub(crate) definition: &'static Definition,
    pub(crate) contract: Contract,
    pub(super) instance: Box<Instance>,
    pub(super) sleep: Option<fn(std::time::Duration) -> BoxFuture<'static, ()>>,
    pub(super) parking: Option<Parking>,
    /// The streams that bring messages: inputs, sources, and the timers of parked messages.
    pub(crate) feeds: Vec<usize>,
    /// By stream of the contract.
    routes: Vec<Option<Route>>,
    /// By declared output, timer, visitor and state: the index in the contract.
    pub(crate) outputs: Vec<(u32, Binding)>,
    pub(crate) timers: Vec<u32>,
    pub(crate) visitors: Vec<u32>,
    pub(crate) states: Vec<usize>,
}

struct Route {
    /// Streams with one number share a handler, and so share its batches.
    group: usize,
    handler: Handler,
    binding: Option<Binding>,
}

/// One batch in the hands of a job.
pub(crate) struct Scope<'a> {
    pub job: &'a Job,
    pub batch: &'a Batch<'a>,
    /// By declared state.
    pub states: Vec<(Box<dyn AnySlots>, Option<Binding>)>,
}

impl Job {
    /// Builds the computation and binds its types to the contract's schemas.
    pub fn new(
        definition: &'static Definition,
        contract: Contract,
        wiring: &Wiring,
    ) -> Result<Self> {
        let id = contract.id.clone();
        Self::bind(definition, contract, wiring).at(|| format!("computation `{id}`"))
    }

    fn bind(definition: &'static Definition, contract: Contract, wiring: &Wiring) -> Result<Self> {
        let find = |id: &str, role: Role| match contract.stream(id) {
            Some(index) if contract.streams[index].role == role => Ok(index as u32),
            _ => Err(format!("the code uses `{id}`, which the spec does not list; run `check`")),
        };
        let outputs = definition.outputs.iter().map(|output| {
            let (id, index) = (output.stream(), find(output.stream(), Role::Output)?);
            let schema = contract.streams[index as usize]
                .schema
                .as_ref()
                .ok_or_else(|| format!("stream `{id}` has no schema"))?;
            Ok((index, Binding::writer(output.record, schema).at(|| format!("stream `{id}`"))?))
        });
        let states = definition.states.iter().map(|state| {
            let missing = || {
                format!(
                    "the code uses state `{}`, which the spec does not list; run `check`",
                    state.name
                )
            };
            contract.state(state.name, state.kind).ok_or_else(missing)
        });
        let routes = contract.streams.iter().map(|stream| {
            let plain = |group, handler: Option<Handler>| {
                Ok(handler.map(|handler| Route { group, handler, binding: None }))
            };
            let group = match stream.role {
                Role::Timer => return plain(usize::MAX, definition.on_timer),
                Role::Visitor => return plain(usize::MAX - 1, definition.on_visit),
                Role::Output => None,
                Role::Source => definition.inputs.first().map(|_| 0),
                Role::Input => definition.inputs.iter().position(|input| input.reads(&stream.id)),
            };
            let (Some(group), Some(schema)) = (group, &stream.schema) else {
                return Ok(None);
            };
            let input = &definition.inputs[group];
            let binding =
                Binding::reader(input.record, schema).at(|| format!("stream `{}`", stream.id))?;
            Ok(Some(Route { group, handler: input.handler, binding: Some(binding) }))
        });
        let instance = catch_panic(|| (definition.build)(wiring))?;
        let parking = definition
            .retries
            .map(|retries| Parking::new(retries, &contract, &*instance))
            .transpose()?;
        let feeds = [Role::Input, Role::Source]
            .into_iter()
            .flat_map(|role| contract.streams_in(role))
            .map(|(index, _)| index);
        Ok(Self {
            feeds: feeds.chain(parking.iter().flat_map(Parking::timers)).collect(),
            parking,
            sleep: wiring.sleep,
            routes: routes.collect::<Result<_>>()?,
            outputs: outputs.collect::<Result<_>>()?,
            timers: definition
                .timers
                .iter()
                .map(|timer| find(timer.name, Role::Timer))
                .collect::<Result<_, _>>()?,
            visitors: definition
                .visitors
                .iter()
                .map(|name| find(name, Role::Visitor))
                .collect::<Result<_, _>>()?,
            states: states.collect::<Result<_, _>>()?,
            instance,
            definition,
            contract,
        })
    }

    /// The contract that the job was bound to.
    pub fn contract(&self) -> &Contract {
        &self.contract
    }

    /// What the code declares.
    pub fn definition(&self) -> &'static Definition {
        self.definition
    }

    pub(super) fn handler(&self, stream: u32) -> Result<Handler> {
        Ok(self.routes[stream as usize].as_ref().ok_or("the code has no handler for it")?.handler)
    }

    pub(crate) fn binding(&self, stream: u32) -> Option<&Binding> {
        self.routes[stream as usize].as_ref()?.binding.as_ref()
    }

    /// Runs the handlers over a batch. If any call fails, nothing of the batch takes effect.
    pub async fn process(&self, batch: &Batch<'_>) -> Result<Effects, Failure> {
        if self.definition.awaits.is_some() || self.parking.is_some() {
            let scope =
                self.scope(batch).map_err(|error| self.contract.blame(batch, None, error))?;
            return super::lane::run_all(&scope).await;
        }
        let (mut effects, mut current) = (Effects::default(), None);
        let outcome = catch_panic(|| {
            let scope = self.scope(batch)?;
            self.call_handlers(&scope, &mut effects, &mut current)?;
            current = None;
            scope.save_states(&mut effects)
        });
        outcome.map_err(|error| self.contract.blame(batch, current, error))?;
        self.contract.settle(batch, &mut effects)?;
        Ok(effects)
    }

    fn scope<'a>(&'a self, batch: &'a Batch<'a>) -> Result<Scope<'a>> {
        let states = self.definition.states.iter().zip(&self.states).map(|(state, &index)| {
            let per_input = self.contract.states[index].key_override.is_some();
            let slots =
                (state.slots)(if per_input { batch.inputs.len() } else { batch.keys.len() });
            let binding =
                batch.states[index].schema.map(|schema| state.bind(schema)).transpose()?;
            Ok((slots, binding.flatten()))
        });
        Ok(Scope { job: self, batch, states: states.collect::<Result<_>>()? })
    }

    /// Keeps `current` at the input being handled, so that a failure or a panic can be blamed on it.
    fn call_handlers(
        &self,
        scope: &Scope<'_>,
        effects: &mut Effects,
        current: &mut Option<u32>,
    ) -> Result {
        let inputs = &scope.batch.inputs;
        let mut groups_done = Vec::new();
        for (index, input) in (0..).zip(inputs) {
            *current = Some(index);
            let Some(route) = &self.routes[input.stream as usize] else {
                bail!("the code has no handler for it");
            };
            let (handler, per_key) = match route.handler {
                Handler::Each(handler) => {
                    let cx = Context::new(scope, Some(index));
                    Output::run(self, effects, Lineage::One(index), |out| {
                        handler(&*self.instance, out, &cx)
                    })?;
                    continue;
                }
                Handler::Async(_) => bail!("an async handler needs `async` in the attribute"),
                _ if groups_done.contains(&route.group) => continue,
                Handler::Batch(handler) => (handler, false),
                Handler::PerKey(handler) => (handler, true),
            };
            groups_done.push(route.group);
            let group_of = |member: u32| {
                self.routes[inputs[member as usize].stream as usize]
                    .as_ref()
                    .map(|route| route.group)
            };
            let key_of = |member: &u32| per_key.then(|| inputs[*member as usize].key);
            let mut members = Vec::from_iter(
                (index..inputs.len() as u32)
                    .filter(|&member| group_of(member) == Some(route.group)),
            );
            members.sort_by_key(key_of);
            for members in members.chunk_by(|a, b| key_of(a) == key_of(b)) {
                *current = (members.len() == 1).then_some(members[0]);
                let (cx, lineage) = (
                    Context::new(scope, per_key.then_some(members[0])),
                    effects.lineage(members.iter().copied()),
                );
                Output::run(self, effects, lineage, |out| {
                    handler(&*self.instance, members, out, &cx)
                })?;
            }
        }
        Ok(())
    }
}

impl Scope<'_> {
    /// The value that the batch brought for a declared state.
    #[inline]
    pub fn stored(&self, state: usize, index: usize) -> Stored<'_> {
        Stored {
            binding: self.states[state].1.as_ref(),
            bytes: self.batch.states[self.job.states[state]].get(index),
        }
    }

    fn save_states(&self, effects: &mut Effects) -> Result {
        if !self.states.is_empty() {
            effects.states.reserve(self.batch.keys.len());
            effects.bytes.reserve(self.batch.keys.len() * 48);
        }
        for (state, declared) in self.job.definition.states.iter().enumerate() {
            if declared.kind == StateKind::Joined {
                continue;
            }
            for key in 0..self.batch.keys.len() {
                let (stored, start) = (self.stored(state, key), effects.bytes.len());
                let outcome = self.states[state]
                    .0
                    .save(key, stored, &mut effects.bytes)
                    .at(|| format!("state `{}`", declared.name))?;
                let value = match outcome {
                    Outcome::Untouched => continue,
                    // The protocol has no empty internal state.
                    Outcome::Written
                        if start < effects.bytes.len() || declared.kind != StateKind::Internal =>
                    {
                        Some(start..effects.bytes.len())
                    }
                    _ => None,
                };
                if value.clone().map(|range| &effects.bytes[range]) == stored.bytes {
                    effects.bytes.truncate(start);
                } else {
                    effects.states.push(StateChange {
                        state: self.job.states[state] as u32,
                        key: key as u32,
                        value,
                    });
                }
            }
        }
        Ok(())
    }
}
