#[cfg(feature = "engine")]
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

#[cfg(feature = "engine")]
use flow_connector_api::{AnySink, AnySource, SinkConnector, SourceConnector};
use flow_core::definition::{
    Component, Components, Computation, Passthrough, RegisteredResource, Registration, Registry,
};
use flow_core::record::Record;

#[cfg(feature = "engine")]
use super::local::MemoryTable;

/// A pipeline's code, and whatever the attributes cannot say about it.
///
/// ```no_run
/// use flow_runtime::prelude::*;
///
/// #[flow_message(streams = ["words"])]
/// struct Word {
///     word: String,
/// }
///
/// #[flow_computation(id = "counter", key = ["word"])]
/// fn count(_: Word, #[state("count")] count: &mut u64) {
///     *count += 1;
/// }
///
/// fn main() -> std::process::ExitCode {
///     App::new().computation::<count>().run()
/// }
/// ```
#[must_use]
pub struct App {
    pub(crate) registry: Registry,
    pub(crate) provided: Components,
    pub(crate) config: Option<String>,
    pub(crate) settings_file: Option<PathBuf>,
    #[cfg(feature = "engine")]
    pub(crate) connectors: Connectors,
}

/// What the builder was given.
#[cfg(feature = "engine")]
#[derive(Default)]
pub struct Connectors {
    pub sources: Vec<(String, AnySource)>,
    pub sinks: BTreeMap<String, AnySink>,
    pub samples: BTreeMap<String, PathBuf>,
    /// By state, each name with its `/`.
    pub tables: BTreeMap<String, MemoryTable>,
}

impl Default for App {
    fn default() -> Self {
        Self::new()
    }
}

impl App {
    /// An application with nothing in it.
    pub fn new() -> Self {
        Self::of(Registry::default())
    }

    /// An application with all that attributes have registered in this binary.
    pub fn scan() -> Self {
        Self::of(Registry::scan())
    }

    fn of(registry: Registry) -> Self {
        let app = Self {
            registry,
            provided: Components::default(),
            config: None,
            settings_file: None,
            #[cfg(feature = "engine")]
            connectors: Connectors::default(),
        };
        app.component::<flow_host::DataDir>()
    }

    fn with(mut self, registration: Registration) -> Self {
        self.registry.add(&registration);
        self
    }

    /// Adds a `#[flow_computation]` struct or function, with its messages and resources.
    pub fn computation<C: Computation>(self) -> Self {
        self.with(Registration::Computation(C::DEFINITION))
    }

    /// Adds a `#[flow_message]` that no computation names, such as that of a passthrough.
    pub fn message<M: Record>(self) -> Self {
        self.with(Registration::Message(M::TYPE))
    }

    /// Adds a `#[flow_resource]` that only the config or another resource names.
    pub fn resource<R: RegisteredResource>(self) -> Self {
        self.with(Registration::Resource(R::DEFINITION))
    }

    /// Adds a `#[flow_component]` or a `#[flow_config]`.
    pub fn component<C: Component>(self) -> Self {
        self.with(Registration::Component(C::DEFINITION))
    }

    /// Gives a ready component or configuration, in place of any that is registered for `T`.
    pub fn provide<T: ?Sized + Send + Sync + 'static>(mut self, component: Arc<T>) -> Self {
        self.provided.insert(component);
        self
    }

    /// Names the passthrough that reads a source into `stream`. By default it is `<stream>_reader`.
    pub fn reader(mut self, id: &str, stream: &str) -> Self {
        self.registry.passthroughs.push(Passthrough {
            id: id.into(),
            from: None,
            to: stream.into(),
            key: Vec::new(),
        });
        self
    }

    /// Adds a computation with no code, which groups `from` by `key` and copies it to `to`.
    pub fn passthrough(mut self, id: &str, from: &str, to: &str, key: &[&str]) -> Self {
        let key = key.iter().map(|&column| column.into()).collect();
        self.registry.passthroughs.push(Passthrough {
            id: id.into(),
            from: Some(from.into()),
            to: to.into(),
            key,
        });
        self
    }

    /// The text of a YSON config, for when there is no `--config`, and for tests.
    pub fn config(self, yson: impl Into<String>) -> Self {
        Self { config: Some(yson.into()), ..self }
    }

    /// The TOML file to read in place of `flow.toml`, for when there is no `--settings`.
    pub fn settings_file(self, path: impl Into<PathBuf>) -> Self {
        Self { settings_file: Some(path.into()), ..self }
    }

    /// Its sources, sinks and tables, in words.
    pub(crate) fn own_connectors(&self) -> Vec<String> {
        #[cfg(feature = "engine")]
        {
            let Connectors { sources, sinks, tables, .. } = &self.connectors;
            let sources = sources.iter().map(|(name, _)| format!("the source of `{name}`"));
            let sinks = sinks.keys().map(|name| format!("the sink of `{name}`"));
            sources
                .chain(sinks)
                .chain(tables.keys().map(|name| format!("the table `{name}`")))
                .collect()
        }
        #[cfg(not(feature = "engine"))]
        Vec::new()
    }

    /// Feeds a source computation, or a stream that has no producer, on the embedded engine.
    ///
    /// `--input` for the same name takes its place.
    #[cfg(feature = "engine")]
    pub fn source(mut self, name: &str, source: impl SourceConnector) -> Self {
        self.connectors.sources.push((name.into(), source.into()));
        self
    }

    /// Takes a stream's messages on the embedded engine. `--output` for the stream takes its place.
    #[cfg(feature = "engine")]
    pub fn sink(mut self, stream: &str, sink: impl SinkConnector) -> Self {
        self.connectors.sinks.insert(stream.into(), sink.into());
        self
    }

    /// Fills an external or joined state on the embedded engine. A row has the key's columns and the
    /// state's. `--table` for the state takes its place.
    #[cfg(feature = "engine")]
    pub fn table<R: Record + Send + Sync + 'static>(
        mut self,
        state: &str,
        rows: impl IntoIterator<Item = R>,
    ) -> Self {
        let name = format!("/{}", state.trim_start_matches('/'));
        self.connectors.tables.insert(name, MemoryTable::new(Vec::from_iter(rows)));
        self
    }

    /// A file for an input, or for a table if `name` starts with `/`, used when a run has no `--input`.
    #[cfg(feature = "engine")]
    pub fn sample(mut self, name: &str, path: impl Into<PathBuf>) -> Self {
        self.connectors.samples.insert(name.into(), path.into());
        self
    }
}
