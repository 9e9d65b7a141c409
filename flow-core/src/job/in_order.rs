//! Running plain handlers over a batch in its own order. One failure fails it all.

use super::route::{Group, Route};
use crate::definition::Handler;
use crate::function::{Context, GroupFn, Output, Scope};
use crate::seam::{Batch, Effects, Failure, Instance, Lineage, catch_panic};
use crate::{Result, bail};

struct Run<'a> {
    scope: &'a Scope<'a>,
    instance: &'a Instance,
    routes: &'a [Option<Route>],
    effects: Effects,
    /// The input being handled, so that a failure or a panic can be blamed on it.
    current: Option<u32>,
    /// The groups whose handler has had all their inputs.
    finished: Vec<Group>,
    /// By key, its last input, if states are saved right after that. Otherwise empty.
    last_inputs: Vec<u32>,
}

/// When the states of a batch are encoded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Saving {
    AtTheEnd,
    /// Each key's after its last input, so that the batch's limit sees their size, and the next
    /// key reuses their memory.
    KeyByKey,
    /// The caller keeps the decoded values.
    Never,
}

pub(super) fn run(
    scope: &Scope<'_>,
    instance: &Instance,
    routes: &[Option<Route>],
    saving: Saving,
) -> Result<Effects, Failure> {
    let mut run = Run {
        scope,
        instance,
        routes,
        effects: Effects::default(),
        current: None,
        finished: Vec::new(),
        last_inputs: Vec::new(),
    };
    match catch_panic(|| run.call_and_save(saving)) {
        Ok(()) => Ok(run.effects),
        Err(error) => Err(scope.bindings.contract.blame(scope.batch, run.current, error)),
    }
}

fn last_inputs(batch: &Batch<'_>) -> Vec<u32> {
    let mut last_inputs = vec![0; batch.keys.len()];
    for (index, input) in (0..).zip(&batch.inputs) {
        last_inputs[input.key as usize] = index;
    }
    last_inputs
}

impl Run<'_> {
    fn call_and_save(&mut self, saving: Saving) -> Result {
        if self.scope.slots.is_empty() || saving == Saving::Never {
            return self.call_handlers();
        }
        let keys = self.scope.batch.keys.len();
        self.effects.states.reserve(keys);
        self.effects.bytes.reserve(keys * 48);
        if saving == Saving::KeyByKey {
            self.last_inputs = last_inputs(self.scope.batch);
        }

        self.call_handlers()?;

        if saving == Saving::AtTheEnd || self.effects.unhandled.is_some() {
            self.save_remaining()?;
        }
        Ok(())
    }

    fn call_handlers(&mut self) -> Result {
        let Self { scope, instance, routes, .. } = *self;
        for (index, input) in (0..).zip(&scope.batch.inputs) {
            self.current = Some(index);
            let Some(route) = &routes[input.stream as usize] else {
                bail!("the code has no handler for it");
            };
            if self.finished.contains(&route.group) {
                continue;
            }
            if index > 0 && self.is_limit_reached() {
                self.effects.unhandled = Some(index);
                break;
            }

            if let Some(busy) = scope.batch.busy {
                busy.enter(input.id);
            }
            match route.handler {
                Handler::Each(handler) => {
                    let cx = Context::new(scope, Some(index));
                    let is_saved = self.last_inputs.get(input.key as usize) == Some(&index);
                    let ends_key = is_saved || index as usize + 1 == scope.batch.inputs.len();
                    Output::run(scope.bindings, &mut self.effects, Lineage::One(index), |out| {
                        let Some(interceptor) = &scope.bindings.interceptor else {
                            return handler(instance, out, &cx);
                        };
                        if interceptor.before(instance, out, &cx)? {
                            handler(instance, out, &cx)?;
                            interceptor.after(out, &cx)?;
                        }
                        if ends_key { interceptor.end_key(out, &cx) } else { Ok(()) }
                    })?;
                    if is_saved {
                        self.save_and_unload(input.key as usize)?;
                    }
                }
                Handler::Batch(handler) => {
                    let members = self.take_group(route.group);
                    self.call_group(handler, &members, None)?;
                }
                Handler::PerKey(handler) => {
                    self.call_per_key(handler, route.group, index)?;
                    if self.effects.unhandled.is_some() {
                        break;
                    }
                }
                Handler::Async(_) => bail!("an async handler needs `async` in the attribute"),
            }
        }
        Ok(())
    }

    #[inline]
    fn is_limit_reached(&self) -> bool {
        self.scope.batch.limit.is_some_and(|limit| limit.is_reached(self.effects.size()))
    }

    fn group_of(&self, index: u32) -> Option<Group> {
        let stream = self.scope.batch.inputs[index as usize].stream;
        self.routes[stream as usize].map(|route| route.group)
    }

    /// The inputs of a group, which counts as finished from now on.
    fn take_group(&mut self, group: Group) -> Vec<u32> {
        self.finished.push(group);
        let all = 0..self.scope.batch.inputs.len() as u32;
        all.filter(|&index| self.group_of(index) == Some(group)).collect()
    }

    /// `first` is the group's first input.
    fn call_per_key(&mut self, handler: GroupFn, group: Group, first: u32) -> Result {
        let inputs = &self.scope.batch.inputs;
        let key_of = |member: &u32| inputs[*member as usize].key;
        let mut members = self.take_group(group);
        members.sort_by_key(key_of);

        let mut handled = 0;
        for of_key in members.chunk_by(|a, b| key_of(a) == key_of(b)) {
            if handled > 0 && self.is_limit_reached() {
                let of_other_group = (first..inputs.len() as u32).find(|&index| {
                    self.group_of(index).is_none_or(|group| !self.finished.contains(&group))
                });
                let of_this_group = members[handled..].iter().copied();
                self.effects.unhandled = of_this_group.chain(of_other_group).min();
                break;
            }
            self.call_group(handler, of_key, Some(of_key[0]))?;
            handled += of_key.len();
        }
        Ok(())
    }

    /// `keyed_by` is the input whose key the context has.
    fn call_group(&mut self, handler: GroupFn, members: &[u32], keyed_by: Option<u32>) -> Result {
        self.current = (members.len() == 1).then_some(members[0]);
        let cx = Context::new(self.scope, keyed_by);
        let lineage = self.effects.lineage(members.iter().copied());
        Output::run(self.scope.bindings, &mut self.effects, lineage, |out| {
            handler(self.instance, members, out, &cx)
        })
    }

    #[inline]
    fn save_and_unload(&mut self, key: usize) -> Result {
        // Any of the key's inputs may have left a value that cannot be encoded.
        self.current = None;
        for state in self.scope.bindings.own_states() {
            self.scope.save(state, key, &mut self.effects)?;
            self.scope.slots[state].unload(key)?;
        }
        Ok(())
    }

    fn save_remaining(&mut self) -> Result {
        self.current = None;
        for state in self.scope.bindings.own_states() {
            for key in 0..self.scope.batch.keys.len() {
                self.scope.save(state, key, &mut self.effects)?;
            }
        }
        Ok(())
    }
}
