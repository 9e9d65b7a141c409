//! What the attributes record about a user's types, all of it constant.

mod component;
mod handlers;
mod registry;
mod resource;

use std::any::Any;
use std::marker::PhantomData;

use serde::de::DeserializeOwned;

pub use component::{Component, ComponentDefinition, ComponentType, Recipe, read_config};
pub use handlers::{HandlerResult, IntoPolicy, Only, or_default, this};
pub use registry::{Passthrough, Registration, Registry};
pub use resource::{RegisteredResource, ResourceDefinition};

use crate::Result;
pub use crate::calls::{Awaits, Rate};
use crate::error::Place;
use crate::function::{Counter, Joined, State, Stream, Timer, Visitor};
pub use crate::function::{Handler, Reads};
use crate::operators::Operator;
use crate::record::{Binding, RecordType};
use crate::schema::Schema;
use crate::seam::slots::{AnySlots, Outcome, Slots, Stored};
pub use crate::seam::slots::{StateCodec, StateFormat};
pub use crate::seam::{Components, Instance};
use crate::seam::{Contract, StateKind, Wiring, catch_panic};
use crate::spec::{Family, TimeKind};
use crate::yson::Yson;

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
pub struct Definition {
    /// Its id in the spec.
    pub id: &'static str,
    /// The file and line of its declaration.
    pub location: &'static str,
    /// The class that it takes unless the config gives one.
    pub family: Family,
    /// Its key columns; empty if they are left to the config.
    pub key: &'static [&'static str],
    /// One per input type.
    pub inputs: &'static [Reads],
    /// One per [`Stream`] field.
    pub outputs: &'static [Writes],
    /// One per [`Timer`] field.
    pub timers: &'static [TimerDefinition],
    /// The names of the [`Visitor`] fields.
    pub visitors: &'static [&'static str],
    /// One per [`State`] or [`Joined`] field.
    pub states: &'static [StateDefinition],
    /// One per `#[parameter]` field.
    pub parameters: &'static [Parameter],
    /// The alias and type of each `#[resource]` field.
    pub resources: &'static [(&'static str, &'static ResourceDefinition)],
    /// The type of each injected field.
    pub components: &'static [ComponentType],
    /// The names of the [`Counter`] fields.
    pub counters: &'static [&'static str],
    /// Present if its handlers await.
    pub awaits: Option<Awaits>,
    /// What wraps its handlers, if anything does.
    pub operator: Option<&'static dyn Operator>,
    /// Present if it has timers.
    pub on_timer: Option<Handler>,
    /// Present if it has visitors.
    pub on_visit: Option<Handler>,
    /// Fills its fields.
    pub build: fn(&Wiring) -> Result<Box<Instance>>,
}

/// An output.
pub struct Writes {
    /// The type of its messages.
    pub record: &'static RecordType,
    /// Its stream, where the type does not settle that.
    pub named: Option<&'static str>,
    /// What may cause it; empty for the cluster's default.
    pub from: &'static [Origin],
}

/// An entry of `from = [...]`.
pub enum Origin {
    /// Every input stream of this type.
    Type(&'static RecordType),
    /// An input, a timer or a visitor.
    Named(&'static str),
}

/// A timer stream.
pub struct TimerDefinition {
    /// Its id.
    pub name: &'static str,
    /// The clock that fires it.
    pub kind: TimeKind,
    /// Whether its handler may set it again.
    pub rearms: bool,
    /// What may set it; empty for the cluster's default.
    pub from: &'static [Origin],
}

/// A state.
pub struct StateDefinition {
    /// Its name in the spec.
    pub name: &'static str,
    /// Who owns it.
    pub kind: StateKind,
    /// How it is stored.
    pub format: StateFormat,
    /// For joined state, the message's columns to look up by; empty for the computation's key.
    pub key: &'static [&'static str],
    /// Makes its slots for one batch.
    pub slots: fn(usize) -> Box<dyn AnySlots>,
}

/// A parameter.
pub struct Parameter {
    /// Its key in `parameters`.
    pub name: &'static str,
    /// Whether it is in the dynamic spec.
    pub dynamic: bool,
    /// Tries a value, or its absence, without building the computation.
    pub check: fn(Option<&Yson>) -> Result,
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

    /// Whether it puts off the calls that a batch has no time for.
    pub fn keeps_to_budget(&self) -> bool {
        self.operator.is_some_and(Operator::keeps_to_budget)
    }

    /// The internal states that operators own, which hold YSON.
    pub fn operator_states(&self) -> &'static [&'static str] {
        self.operator.map_or(&[], Operator::states)
    }

    /// Checks that a stored value of an operator's state still fits. An error gives the fix.
    pub fn check_operator_state(&self, state: &str, contract: &Contract, stored: &[u8]) -> Result {
        match self.operator.filter(|operator| operator.states().contains(&state)) {
            Some(operator) => operator.check_state(state, self.inputs, contract, stored),
            None => Err(format!("no operator of `{}` owns state `{state}`", self.id).into()),
        }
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

impl StateDefinition {
    /// Binds a row's type to its table.
    pub fn bind(&self, schema: &Schema) -> Result<Option<Binding>> {
        let StateFormat::Row(record) = self.format else {
            return Ok(None);
        };
        let bind = if self.kind == StateKind::Joined { Binding::reader } else { Binding::writer };
        bind(record, schema).map(Some).at(|| format!("state `{}`", self.name))
    }

    /// Reads a stored value as the state's own type, which `T` must be.
    pub fn decode<T: 'static>(
        &self,
        schema: Option<&Schema>,
        bytes: Option<&[u8]>,
    ) -> Result<Option<T>> {
        self.with_slot(schema, bytes, |slots: &Slots<T>, _, stored| {
            Ok(slots.write(0, stored)?.value.take())
        })
    }

    /// The bytes that `value` is stored as; `None` if that makes it absent.
    pub fn encode<T: 'static>(&self, schema: Option<&Schema>, value: T) -> Result<Option<Vec<u8>>> {
        self.with_slot(schema, None, |slots: &Slots<T>, untyped, stored| {
            let mut slot = slots.write(0, stored)?;
            (slot.value, slot.changed) = (Some(value), true);
            drop(slot);
            let mut bytes = Vec::new();
            Ok(matches!(untyped.save(0, stored, &mut bytes)?, Outcome::Written).then_some(bytes))
        })
    }

    fn with_slot<T: 'static, R>(
        &self,
        schema: Option<&Schema>,
        bytes: Option<&[u8]>,
        open: impl FnOnce(&Slots<T>, &dyn AnySlots, Stored<'_>) -> Result<R>,
    ) -> Result<R> {
        let (binding, slots) =
            (schema.map(|schema| self.bind(schema)).transpose()?.flatten(), (self.slots)(1));
        let typed = (&*slots as &dyn Any).downcast_ref().ok_or_else(|| {
            format!("state `{}` is not a `{}`", self.name, std::any::type_name::<T>())
        })?;
        open(typed, &*slots, Stored { binding: binding.as_ref(), bytes })
    }

    /// A check that stored values still fit the state's type.
    pub fn checker(&self, schema: Option<&Schema>) -> Result<impl Fn(&[u8]) -> Result + use<>> {
        let (binding, slots) =
            (schema.map(|schema| self.bind(schema)).transpose()?.flatten(), (self.slots)(1));
        Ok(move |bytes: &[u8]| {
            catch_panic(|| slots.reset(0, Stored { binding: binding.as_ref(), bytes: Some(bytes) }))
        })
    }
}

/// Reads a parameter. One that is left out takes its default, or is `None` if it is an `Option`.
pub fn read_parameter<T: DeserializeOwned>(
    value: Option<&Yson>,
    default: Option<fn() -> T>,
) -> Result<T> {
    match (value, default) {
        (Some(value), _) => Ok(value.parse()?),
        (None, Some(default)) => Ok(default()),
        (None, None) => Yson::Entity.parse().map_err(|_| {
            "it is missing; set it in the config, or give the field a `default`".into()
        }),
    }
}

/// A field that stands for the n-th declaration of its kind.
pub trait Handle {
    /// The handle of declaration number `index`.
    fn nth(index: usize) -> Self;
}

macro_rules! handles {
    ($($handle:ident $(<$generic:ident>)?),*) => {$(
        impl$(<$generic>)? Handle for $handle$(<$generic>)? {
            fn nth(index: usize) -> Self {
                Self(index $(, PhantomData::<fn() -> $generic>)?)
            }
        }
    )*};
}

handles!(Stream<M>, State<T>, Joined<T>, Timer, Visitor, Counter);
