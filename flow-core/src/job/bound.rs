//! The job, and its choice of how to run a batch.

use super::in_order::Saving;
use super::route::Route;
use super::shared::SharedRows;
use super::{Decoded, bind, by_key, in_order};
use crate::calls::Handlers;
use crate::definition::{Definition, TableRole};
use crate::error::Place;
use crate::function::{Bindings, Scope};
use crate::operators::{BoundOperator, TimeOperator};
use crate::seam::slots::AnySlots;
use crate::seam::{Batch, Contract, Effects, Failure, StateKind, Wiring, catch_panic};
use crate::{Result, bail};

/// An instance of a computation, with all its names resolved. Batches may run on it side by side.
pub struct Job {
    definition: &'static Definition,
    bindings: Bindings,
    /// By stream of the contract.
    routes: Vec<Option<Route>>,
    handlers: Handlers,
    operator: Option<Box<dyn BoundOperator>>,
    shared: SharedRows,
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
        let routes =
            Vec::from_iter(contract.streams.iter().map(|stream| bind::route(definition, stream)));
        let by_stream = routes.iter().map(|route| route.and_then(Route::row_handler)).collect();
        let handlers = Handlers::new(instance, by_stream, definition.awaits, wiring.sleep)?;
        let bindings = bind::bindings(definition, contract)?;
        Ok(Self { definition, bindings, routes, handlers, operator, shared: SharedRows::default() })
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
        let mut slots = self.empty_slots(batch);
        self.shared.lend(&self.bindings, batch, &mut slots);
        let outcome = self.run(batch, &slots).await;
        self.shared.take_back(&self.bindings, batch, &mut slots);

        // What is left in the slots has the user's destructors.
        let dropped = catch_panic(|| {
            drop(slots);
            Ok(())
        });
        let mut effects = outcome?;
        dropped.map_err(|error| self.contract().blame(batch, None, error))?;

        self.contract().validate(batch, &mut effects)?;
        Ok(effects)
    }

    /// Whether [`process_decoded`](Self::process_decoded) may stand in for `process`.
    ///
    /// An undo repeats calls, so they must not reach anything that could remember them.
    pub fn can_keep_decoded(&self) -> bool {
        !self.runs_by_key()
            && !self.definition.sees_batches()
            && self.definition.components.is_empty()
            && self.definition.resources.is_empty()
            && self.definition.states.iter().all(|state| state.kind == StateKind::Internal)
    }

    /// Whether the same inputs always leave the same state, whatever the handlers do.
    pub fn is_state_deterministic(&self) -> bool {
        let Definition { time_operator, states, timers, tables, .. } = self.definition;
        if matches!(tables.role, TableRole::Join | TableRole::Group) {
            return true;
        }
        // The first of each is the operator's.
        time_operator.is_some_and(TimeOperator::keeps_only_inputs)
            && states.len() == 1
            && timers.len() == 1
    }

    /// Runs a batch of one key, whose states stay in `decoded` and are not among the effects.
    ///
    /// A state is read from the batch only if `decoded` does not have it yet. After a failure
    /// `decoded` may be half changed, and must be dropped.
    pub fn process_decoded(
        &self,
        batch: &Batch<'_>,
        decoded: &mut Decoded,
    ) -> Result<Effects, Failure> {
        let misuse = |error| Failure { input: None, error };
        if batch.keys.len() != 1 {
            return Err(misuse("decoded state is for a batch of one key".into()));
        }
        if decoded.slots.is_empty() {
            decoded.slots = self.empty_slots(batch);
        }
        self.check_decoded(decoded).map_err(misuse)?;

        let scope = self.scope(batch, &decoded.slots)?;
        let mut effects =
            in_order::run(&scope, &*self.handlers.instance, &self.routes, Saving::Never)?;
        self.contract().validate(batch, &mut effects)?;
        Ok(effects)
    }

    /// The changes of the states since this was last called. They stay decoded.
    ///
    /// `batch` has that key alone, and needs no input. After an error `decoded` must be dropped.
    pub fn encode_decoded(&self, batch: &Batch<'_>, decoded: &mut Decoded) -> Result<Effects> {
        let mut effects = Effects::default();
        let scope = self.scope(batch, &decoded.slots).map_err(|failure| failure.error)?;
        for state in 0..decoded.slots.len() {
            catch_panic(|| scope.save(state, 0, &mut effects))
                .at(|| format!("computation `{}`", self.contract().id))?;
        }
        Ok(effects)
    }

    fn check_decoded(&self, decoded: &Decoded) -> Result {
        if !self.can_keep_decoded() || decoded.slots.len() != self.definition.states.len() {
            bail!("computation `{}` cannot run on this decoded state", self.contract().id);
        }
        Ok(())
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
        let saving =
            if self.definition.sees_batches() { Saving::AtTheEnd } else { Saving::KeyByKey };
        in_order::run(&scope, &*self.handlers.instance, &self.routes, saving)
    }

    /// Whether each call can be undone alone, which takes whole values.
    pub fn runs_by_key(&self) -> bool {
        self.handlers.awaits.is_some() || self.operator.is_some()
    }

    fn empty_slots(&self, batch: &Batch<'_>) -> Vec<Box<dyn AnySlots>> {
        let states = self.definition.states.iter().enumerate();
        let slots = states.map(|(state, declared)| {
            let table = self.bindings.table(state);
            (declared.slots)(match table.key_override {
                None => batch.keys.len(),
                Some(_) if table.is_shared() => 2,
                Some(_) => batch.inputs.len(),
            })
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
            batch.state.columns(index).map_or(Ok(None), |schema| declared.bind(schema))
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
