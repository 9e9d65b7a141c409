//! Everything that a computation declares.

use super::{ComponentType, Handler, Parameter, Reads, ResourceDefinition, StateDefinition};
use crate::Result;
use crate::calls::Awaits;
use crate::operators::{
    InputType, Late, Operator, Site, StoredKey, TimeOperator, View, is_operator_state,
};
use crate::record::RecordType;
use crate::seam::{Contract, Instance, StateKind, Wiring};
use crate::spec::{Family, TimeKind};

/// A type or function marked `#[flow_computation]`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a computation",
    note = "mark it `#[flow_computation(id = \"...\")]`"
)]
pub trait Computation {
    #[doc(hidden)]
    const DEFINITION: &'static Definition;
}

/// Everything that a computation touches.
#[derive(Clone, Copy)]
pub struct Definition {
    /// Its id in the spec.
    pub id: &'static str,
    /// The id that a data folder may have it under.
    pub was: Option<&'static str>,
    /// The file and line of its declaration.
    pub location: &'static str,
    /// The version of the package that declares it.
    pub version: Option<&'static str>,
    /// The class that it takes unless the config gives one.
    pub family: Family,
    /// Its key columns; empty if they are left to the config, or if it has one global key.
    pub key: &'static [&'static str],
    /// Whether all its messages share one key.
    pub has_global_key: bool,
    /// One per input type.
    pub inputs: &'static [Reads],
    /// One per `Stream` field.
    pub outputs: &'static [Writes],
    /// One per `Timer` field.
    pub timers: &'static [TimerDefinition],
    /// The names of the `Visitor` fields.
    pub visitors: &'static [&'static str],
    /// One per `State` or `Joined` field.
    pub states: &'static [StateDefinition],
    /// One per `#[parameter]` field.
    pub parameters: &'static [Parameter],
    /// The alias and type of each `#[resource]` field.
    pub resources: &'static [(&'static str, &'static ResourceDefinition)],
    /// The type of each injected field.
    pub components: &'static [ComponentType],
    /// The names of the `Counter` fields.
    pub counters: &'static [&'static str],
    /// Present if its handlers await.
    pub awaits: Option<Awaits>,
    /// What wraps its handlers, if anything does.
    pub operator: Option<&'static dyn Operator>,
    /// Its window, its join or the like. Its states and timer are among those above.
    pub time_operator: Option<&'static dyn TimeOperator>,
    /// What it has to do with tables.
    pub tables: super::TableUse,
    /// Present if it has timers.
    pub on_timer: Option<Handler>,
    /// Present if it has visitors.
    pub on_visit: Option<Handler>,
    /// Fills its fields.
    pub build: fn(&Wiring) -> Result<Box<Instance>>,
}

/// An output.
#[derive(Clone, Copy)]
pub struct Writes {
    /// The type of its messages.
    pub record: &'static RecordType,
    /// Its stream, where the type does not decide that.
    pub named: Option<&'static str>,
    /// What may cause it; empty for the cluster's default.
    pub from: &'static [Origin],
}

/// An entry of `from = [...]`.
#[derive(Clone, Copy)]
pub enum Origin {
    /// Every input stream of this type.
    Type(&'static RecordType),
    /// An input, a timer or a visitor.
    Named(&'static str),
}

/// A timer stream.
#[derive(Clone, Copy)]
pub struct TimerDefinition {
    /// Its id.
    pub name: &'static str,
    /// The clock that fires it.
    pub kind: TimeKind,
    /// Whether its handler may set it again.
    pub rearms: bool,
    /// What may set it; empty for the cluster's default.
    pub from: &'static [Origin],
    /// For a `Deadline`, the declared state that has its time.
    pub deadline: Option<usize>,
}

impl Definition {
    /// Whether any handler sees where batches begin and end.
    pub fn sees_batches(&self) -> bool {
        let mut handlers = self.inputs.iter().map(|input| input.handler).chain(self.on_timer);
        handlers.any(|handler| matches!(handler, Handler::Batch(_) | Handler::PerKey(_)))
    }

    /// Whether its calls act outside the pipeline, and so should not be repeated needlessly.
    pub fn calls_out(&self) -> bool {
        self.awaits.is_some() || self.operator.is_some_and(Operator::calls_out)
    }

    /// One of its states.
    pub fn state(&self, name: &str, kind: StateKind) -> Option<&'static StateDefinition> {
        self.states.iter().find(|state| (state.name, state.kind) == (name, kind))
    }

    /// The internal states that operators own, which hold YSON.
    pub fn operator_states(&self) -> impl Iterator<Item = &'static str> {
        let declared = self.states.iter().map(|state| state.name);
        let own = declared.filter(|name| self.time_operator.is_some() && is_operator_state(name));
        self.operator.map_or(&[][..], Operator::states).iter().copied().chain(own)
    }

    /// What a time operator is bound to.
    pub(crate) fn site<'c>(&self, contract: &'c Contract) -> Site<'c> {
        let inputs = self.inputs.iter().map(|input| InputType {
            streams: input.streams(),
            record: input.record,
            check: input.check,
            handler: input.handler.each(),
        });
        let on_timer = self.on_timer.and_then(Handler::each).filter(|_| !self.calls_out());
        Site { contract, inputs: inputs.collect(), on_timer }
    }

    /// Checks that a stored value of an operator's state still fits. An error gives the fix.
    pub fn check_operator_state(&self, state: &str, contract: &Contract, stored: &[u8]) -> Result {
        let site = self.site(contract);
        match (self.operator, self.time_operator) {
            (Some(operator), _) if operator.states().contains(&state) => {
                operator.check_state(state, &site.inputs, contract, stored)
            }
            (_, Some(operator)) if self.is_first_state(state) => {
                operator.check_state(&site, stored)
            }
            _ => Ok(()),
        }
    }

    /// See [`TimeOperator::view`]. `None` for any state but that operator's first.
    pub fn view(
        &self,
        state: &str,
        contract: &Contract,
        stored: &StoredKey<'_>,
    ) -> Result<Option<View>> {
        match self.time_operator {
            Some(operator) if self.is_first_state(state) => {
                operator.view(&self.site(contract), stored)
            }
            _ => Ok(None),
        }
    }

    fn is_first_state(&self, state: &str) -> bool {
        self.states.first().is_some_and(|first| first.name == state)
    }

    /// Whether the stream takes the rows that are too late for its time operator.
    pub fn is_late_output(&self, stream: &str) -> bool {
        let late = self.time_operator.and_then(TimeOperator::late).unwrap_or_default();
        self.output_streams().take(Late::streams_among(late)).any(|(id, _)| id == stream)
    }

    /// Whether a row can be late for it that its attribute says nothing of.
    pub fn leaves_late_rows(&self) -> bool {
        let late = self.time_operator.and_then(TimeOperator::late);
        late.is_some_and(|late| late.len() < self.inputs.len())
    }

    /// The timers that stand for the messages of `input` which an operator has put off.
    pub fn deferring_timers(&self, input: &str) -> Vec<String> {
        let timers = self.operator.iter().flat_map(|operator| operator.deferring_timers(input));
        timers.map(|timer| timer.name).collect()
    }

    /// The streams that it reads, each with its type. A source reads none.
    pub fn input_streams(&self) -> impl Iterator<Item = (&'static str, &'static RecordType)> {
        let inputs = if self.family.is_source() { &[] } else { self.inputs };
        inputs.iter().flat_map(|input| input.streams().iter().map(|&stream| (stream, input.record)))
    }

    /// The streams that it writes, each with its type.
    pub fn output_streams(&self) -> impl Iterator<Item = (&'static str, &'static RecordType)> {
        self.outputs.iter().map(|output| (output.stream(), output.record))
    }
}

impl Writes {
    /// The stream's id.
    pub fn stream(&self) -> &'static str {
        self.named.or(self.record.streams.first().copied()).unwrap_or_default()
    }
}
