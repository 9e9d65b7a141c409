//! What is opened, once in each run, to give a source or a sink.

use flow_core::Result;

use super::context::ConnectorContext;
use super::sink::{Sink, short_name};
use super::source::Source;
use super::stored::Stored;

/// The settings of a [`Source`] that has to connect, or to know of the run.
///
/// Any source is its own connector, as any iterator is `IntoIterator`.
pub trait SourceConnector: Send + 'static {
    /// What it opens.
    type Source: Source;

    /// Called once, as a run starts. `check` and a cluster launch never call it.
    fn open(self, context: &ConnectorContext, stored: &Stored) -> Result<Self::Source>;
}

impl<S: Source> SourceConnector for S {
    type Source = Self;

    fn open(self, _: &ConnectorContext, _: &Stored) -> Result<Self> {
        Ok(self)
    }
}

/// The settings of a [`Sink`] that has to connect, or to know of the run.
///
/// Any sink is its own connector, as any iterator is `IntoIterator`.
pub trait SinkConnector: Send + 'static {
    /// What it opens.
    type Sink: Sink;

    /// Called once, as a run starts, with the last [checkpoint](Sink::checkpoint) that was kept.
    /// The rows that follow it are offered next. `check` and a cluster launch never call it.
    fn open(self, context: &ConnectorContext, checkpoint: Option<&[u8]>) -> Result<Self::Sink>;
}

impl<S: Sink> SinkConnector for S {
    type Sink = Self;

    fn open(self, _: &ConnectorContext, _: Option<&[u8]>) -> Result<Self> {
        Ok(self)
    }
}

type OpenSource = dyn FnOnce(&ConnectorContext, &Stored) -> Result<Box<dyn Source>> + Send;
type OpenSink = dyn FnOnce(&ConnectorContext, Option<&[u8]>) -> Result<Box<dyn Sink>> + Send;

/// A [`SourceConnector`] of any type.
pub struct AnySource(Box<OpenSource>);

impl AnySource {
    /// See [`SourceConnector::open`].
    pub fn open(self, context: &ConnectorContext, stored: &Stored) -> Result<Box<dyn Source>> {
        (self.0)(context, stored)
    }
}

impl<C: SourceConnector> From<C> for AnySource {
    fn from(connector: C) -> Self {
        Self(Box::new(|context, stored| Ok(Box::new(connector.open(context, stored)?))))
    }
}

/// A [`SinkConnector`] of any type.
pub struct AnySink {
    /// What messages call it until it is open.
    pub name: &'static str,
    open: Box<OpenSink>,
}

impl AnySink {
    /// One that `open` opens.
    pub fn new<S: Sink>(
        open: impl FnOnce(&ConnectorContext, Option<&[u8]>) -> Result<S> + Send + 'static,
    ) -> Self {
        let open: Box<OpenSink> =
            Box::new(|context, checkpoint| Ok(Box::new(open(context, checkpoint)?)));
        Self { name: short_name::<S>(), open }
    }

    /// See [`SinkConnector::open`].
    pub fn open(
        self,
        context: &ConnectorContext,
        checkpoint: Option<&[u8]>,
    ) -> Result<Box<dyn Sink>> {
        (self.open)(context, checkpoint)
    }
}

impl<C: SinkConnector> From<C> for AnySink {
    fn from(connector: C) -> Self {
        Self::new(|context, checkpoint| connector.open(context, checkpoint))
    }
}
