//! What the attributes record about a user's types, all of it constant.

mod handlers;
mod registry;
mod resource;

use std::any::Any;
use std::marker::PhantomData;

use serde::de::DeserializeOwned;

pub use handlers::{Handler, HandlerResult, Only, Reads, or_default};
pub use registry::{Passthrough, Registration, Registry};
pub use resource::{RegisteredResource, ResourceDefinition};

use crate::error::Place;
use crate::function::{Joined, State, Stream, Timer, Visitor};
use crate::record::{Binding, RecordType};
use crate::schema::Schema;
pub use crate::seam::slots::StateCodec;
use crate::seam::slots::{AnySlots, Stored};
use crate::seam::{StateKind, Wiring, catch_panic};
use crate::spec::{Family, TimeKind};
use crate::yson::Yson;
use crate::Result;

/// A user's value whose type only its own generated code knows.
pub type Instance = dyn Any + Send + Sync;

/// A type or function marked `#[flow_computation]`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a computation", note = "mark it `#[flow_computation(id = \"...\")]`")]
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

/// How a state is stored.
#[derive(Clone, Copy)]
pub enum StateFormat {
    /// Binary YSON.
    Yson,
    /// A protobuf message.
    Protobuf,
    /// Bytes.
    Raw,
    /// A table's row.
    Row(&'static RecordType),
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

    /// A check that stored values still fit the state's type.
    pub fn checker(&self, schema: Option<&Schema>) -> Result<impl Fn(&[u8]) -> Result + use<>> {
        let (binding, slots) = (schema.map(|schema| self.bind(schema)).transpose()?.flatten(), (self.slots)(1));
        Ok(move |bytes: &[u8]| catch_panic(|| slots.reset(0, Stored { binding: binding.as_ref(), bytes: Some(bytes) })))
    }
}

/// Reads a parameter. One that is left out takes its default, or is `None` if it is an `Option`.
pub fn read_parameter<T: DeserializeOwned>(value: Option<&Yson>, default: Option<fn() -> T>) -> Result<T> {
    match (value, default) {
        (Some(value), _) => Ok(value.parse()?),
        (None, Some(default)) => Ok(default()),
        (None, None) => Yson::Entity.parse().map_err(|_| "it is missing; set it in the config, or give the field a `default`".into()),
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

handles!(Stream<M>, State<T>, Joined<T>, Timer, Visitor);
