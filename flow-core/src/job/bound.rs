//! The job, and its choice of how to run a batch.

use super::in_order::Saving;
use super::{bind, by_key, in_order};
use crate::Result;
use crate::calls::Handlers;
use crate::definition::Definition;
use crate::error::Place;
use crate::function::{Bindings, Scope};
use crate::operators::BoundOperator;
use crate::seam::slots::AnySlots;
use crate::seam::{Batch, Contract, Effects, Failure, Wiring, catch_panic};

/// An instance of a computation, with all its names resolved. Batches may run on it side by side.
pub struct Job {
    definition: &'static Definition,
    bindings: Bindings,
    handlers: Handlers,
    operator: Option<Box<dyn BoundOperator>>,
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
        let instance = catch_panic(|| (definition.build)(wiring))?;
        let operator =
            definition.operator.map(|operator| operator.bind(&contract, &*instance)).transpose()?;
        let routes = contract.streams.iter().map(|stream| bind::route(definition, stream));
        let handlers = Handlers::new(instance, routes.collect(), definition.awaits, wiring.sleep)?;
        let bindings = bind::bindings(definition, contract)?;
        Ok(Self { definition, bindings, handlers, operator })
    }

    /// The contract that the job was bound to.
    pub fn contract(&self) -> &Contract {
        &self.bindings.contract
    }

    /// What the code declares.
    pub fn definition(&self) -> &'static Definition {
        self.definition
    }

    /// Runs the handlers over a batch. If any call fails, nothing of the batch takes effect.
    pub async fn process(&self, batch: &Batch<'_>) -> Result<Effects, Failure> {
        let slots = self.empty_slots(batch);
        let outcome = self.run(batch, &slots).await;

        // What is left in the slots has the user's destructors.
        let dropped = catch_panic(|| {
            drop(slots);
            Ok(())
        });
        let mut effects = outcome?;
        dropped.map_err(|error| self.contract().blame(batch, None, error))?;

        self.contract().settle(batch, &mut effects)?;
        Ok(effects)
    }

    async fn run(
        &self,
        batch: &Batch<'_>,
        slots: &[Box<dyn AnySlots>],
    ) -> Result<Effects, Failure> {
        let scope = self.scope(batch, slots)?;
        if self.runs_by_key() {
            return by_key::run(&scope, &self.handlers, self.operator.as_deref()).await;
        }
        let saves_early = batch.limit.is_some() && !self.definition.sees_batches();
        let saving = if saves_early { Saving::KeyByKey } else { Saving::AtTheEnd };
        in_order::run(&scope, &self.handlers, saving)
    }

    fn runs_by_key(&self) -> bool {
        self.handlers.awaits.is_some() || self.operator.is_some()
    }

    fn empty_slots(&self, batch: &Batch<'_>) -> Vec<Box<dyn AnySlots>> {
        let states = self.definition.states.iter().enumerate();
        let slots = states.map(|(state, declared)| {
            let is_per_input = self.bindings.table(state).key_override.is_some();
            (declared.slots)(if is_per_input { batch.inputs.len() } else { batch.keys.len() })
        });
        slots.collect()
    }

    fn scope<'a>(
        &'a self,
        batch: &'a Batch<'a>,
        slots: &'a [Box<dyn AnySlots>],
    ) -> Result<Scope<'a>, Failure> {
        let states = self.definition.states.iter().zip(&self.bindings.states);
        let rows = states.map(|(declared, &index)| {
            batch.states[index].schema.map_or(Ok(None), |schema| declared.bind(schema))
        });
        let rows = rows.collect::<Result<_>>();
        let rows = rows.map_err(|error| self.contract().blame(batch, None, error))?;
        Ok(Scope { bindings: &self.bindings, batch, slots, rows })
    }
}

/// Hosts spawn batches on runtimes with several threads.
const _: fn(&Job, &Batch<'_>) = |job, batch| {
    fn is_send(_: impl Send) {}
    is_send(job.process(batch));
};
