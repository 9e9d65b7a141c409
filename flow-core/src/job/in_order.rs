//! Running plain handlers over a batch in its own order. One failure fails it all.

use crate::calls::{Group, Handlers};
use crate::function::{Context, GroupFn, Handler, Output, Scope};
use crate::seam::slots::Outcome;
use crate::seam::{Effects, Failure, Lineage, StateChange, catch_panic};
use crate::{Result, bail};

struct Run<'a> {
    scope: &'a Scope<'a>,
    handlers: &'a Handlers,
    effects: Effects,
    /// The input being handled, so that a failure or a panic can be blamed on it.
    current: Option<u32>,
    /// The groups whose handler has had all their inputs.
    finished: Vec<Group>,
}

pub(super) fn run(scope: &Scope<'_>, handlers: &Handlers) -> Result<Effects, Failure> {
    let mut run =
        Run { scope, handlers, effects: Effects::default(), current: None, finished: Vec::new() };
    let outcome = catch_panic(|| {
        run.call_handlers()?;
        run.save_states()
    });
    match outcome {
        Ok(()) => Ok(run.effects),
        Err(error) => Err(scope.bindings.contract.blame(scope.batch, run.current, error)),
    }
}

impl Run<'_> {
    fn call_handlers(&mut self) -> Result {
        let Self { scope, handlers, .. } = *self;
        for (index, input) in (0..).zip(&scope.batch.inputs) {
            self.current = Some(index);
            let route = handlers.route(input.stream)?;
            match route.handler {
                Handler::Each(handler) => {
                    let cx = Context::new(scope, Some(index));
                    Output::run(scope.bindings, &mut self.effects, Lineage::One(index), |out| {
                        handler(&*handlers.instance, out, &cx)
                    })?;
                }
                Handler::Async(_) => bail!("an async handler needs `async` in the attribute"),
                _ if self.finished.contains(&route.group) => {}
                Handler::Batch(handler) => {
                    let members = self.take_group(route.group);
                    self.call_group(handler, &members, None)?;
                }
                Handler::PerKey(handler) => self.call_per_key(handler, route.group)?,
            }
        }
        Ok(())
    }

    fn group_of(&self, index: u32) -> Option<Group> {
        let stream = self.scope.batch.inputs[index as usize].stream;
        self.handlers.routes[stream as usize].map(|route| route.group)
    }

    /// The inputs of a group, which counts as finished from now on.
    fn take_group(&mut self, group: Group) -> Vec<u32> {
        self.finished.push(group);
        let all = 0..self.scope.batch.inputs.len() as u32;
        all.filter(|&index| self.group_of(index) == Some(group)).collect()
    }

    fn call_per_key(&mut self, handler: GroupFn, group: Group) -> Result {
        let inputs = &self.scope.batch.inputs;
        let key_of = |member: &u32| inputs[*member as usize].key;
        let mut members = self.take_group(group);
        members.sort_by_key(key_of);

        for of_key in members.chunk_by(|a, b| key_of(a) == key_of(b)) {
            self.call_group(handler, of_key, Some(of_key[0]))?;
        }
        Ok(())
    }

    /// `keyed_by` is the input whose key the context has.
    fn call_group(&mut self, handler: GroupFn, members: &[u32], keyed_by: Option<u32>) -> Result {
        self.current = (members.len() == 1).then_some(members[0]);
        let cx = Context::new(self.scope, keyed_by);
        let lineage = self.effects.lineage(members.iter().copied());
        Output::run(self.scope.bindings, &mut self.effects, lineage, |out| {
            handler(&*self.handlers.instance, members, out, &cx)
        })
    }

    fn save_states(&mut self) -> Result {
        self.current = None;
        let keys = self.scope.batch.keys.len();
        if !self.scope.slots.is_empty() {
            self.effects.states.reserve(keys);
            self.effects.bytes.reserve(keys * 48);
        }
        for state in self.scope.bindings.own_states() {
            for key in 0..keys {
                self.save_state(state, key)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn save_state(&mut self, state: usize, key: usize) -> Result {
        let bytes = &mut self.effects.bytes;
        let start = bytes.len();
        let value = match self.scope.save(state, key, bytes)? {
            Outcome::Untouched => return Ok(()),
            Outcome::Cleared => None,
            Outcome::Written => Some(start..bytes.len()),
        };

        if value.clone().map(|range| &bytes[range]) == self.scope.stored(state, key).bytes {
            bytes.truncate(start);
        } else {
            let state = self.scope.bindings.states[state] as u32;
            self.effects.states.push(StateChange { state, key: key as u32, value });
        }
        Ok(())
    }
}
