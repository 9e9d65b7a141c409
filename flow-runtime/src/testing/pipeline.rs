use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use flow_core::assembly::Code;
use flow_core::definition::TableRole;
use flow_core::record::{Binding, Record};
use flow_core::schema::Schema;
use flow_core::spec::Spec;
use flow_core::table::Table;
use flow_core::time::Timestamp;
use flow_core::wording::choices;
use flow_core::{Result, bail};
use flow_engine::store::Store;
use flow_engine::{Clock, Scheduler, Step};
use serde::Serialize;

use super::contents::contents;
use super::memory::Queue;
use super::rig::{self, COMPONENTS_HINT, START};
use super::twice;
use crate::App;
use crate::pipeline::{Host, Running, TestRig, launch, plan, values};

/// How often [`TestPipeline::finish`] moves the clock before it takes a timer to be endless.
const MOST_JUMPS: usize = 10_000;

/// A whole pipeline on the embedded engine, in memory and on a virtual clock.
///
/// The test takes the place of every source and sink, unless it is made
/// [with connectors](Self::with_connectors). Tables come from [`App::table`] or [`App::sample`]. What has
/// been sent is processed when the test next looks, or moves the clock.
///
/// ```
/// use flow_runtime::prelude::*;
/// use flow_runtime::testing::TestPipeline;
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
/// let mut pipeline = TestPipeline::new(App::new().computation::<count>())?;
/// pipeline.send(&Word { word: "flow".into() })?;
/// pipeline.crash_and_restart()?;
/// assert_eq!(pipeline.state::<u64>("counter", "count", "flow")?, Some(1));
/// # Ok::<(), Error>(())
/// ```
pub struct TestPipeline {
    /// It works on threads of its own, so a test may itself be async.
    running: Option<Running>,
    app: Recipe,
    /// Its own sinks have been closed.
    is_closed: bool,
    spec: Spec,
    store: Arc<Store>,
    clock: Clock,
    /// By source computation.
    inputs: BTreeMap<String, Queue>,
    /// By stream.
    outputs: BTreeMap<String, Queue>,
}

/// What each start takes its application from.
enum Recipe {
    /// All of it but its sources and sinks.
    Copied(Box<App>),
    Built(Box<dyn FnMut() -> App + Send + Sync>),
}

impl Recipe {
    fn app(&mut self) -> App {
        let mut app = match self {
            Self::Built(build) => build(),
            Self::Copied(original) => {
                let mut app = App::new();
                app.registry = original.registry.clone();
                app.provided = original.provided.clone();
                app.config = original.config.clone();
                app.connectors.samples = original.connectors.samples.clone();
                app.connectors.tables = original.connectors.tables.clone();
                app
            }
        };
        app.connectors.samples.retain(|name, _| name.starts_with('/'));
        app
    }
}

impl TestPipeline {
    /// Checks the application, builds its components, and starts it.
    pub fn new(app: App) -> Result<Self> {
        Self::of(Recipe::Copied(Box::new(app)))
    }

    /// As [`new`](Self::new), but the application's own [sources](App::source) and
    /// [sinks](App::sink) run, and the test takes the place of the rest.
    ///
    /// `build` is called again after each crash, which drops them unclosed. What stands for their
    /// server must outlive them, so keep it in an `Arc`. A crash comes before a sink's last rows are
    /// known to be published, so it is offered them again.
    pub fn with_connectors(build: impl FnMut() -> App + Send + Sync + 'static) -> Result<Self> {
        Self::of(Recipe::Built(Box::new(build)))
    }

    fn of(mut recipe: Recipe) -> Result<Self> {
        let configured = rig::configured(recipe.app());
        let pipeline = configured.assemble(Code::Registered)?;
        pipeline.problems.into_result()?;
        let app = configured.app;
        let plan = plan(&pipeline.spec, &app.registry, BTreeMap::new())?;
        let computations = || pipeline.spec.computations.values();
        let sources = computations().filter(|computation| computation.is_source());
        let streams = computations().flat_map(|computation| &computation.outputs);
        let mut test = Self {
            running: None,
            store: Arc::new(Store::temporary()),
            clock: Clock::stopped_at(START),
            inputs: sources.map(|source| (source.id.clone(), Queue::default())).collect(),
            outputs: streams.map(|stream| (stream.clone(), Queue::default())).collect(),
            spec: pipeline.spec,
            app: recipe,
            is_closed: false,
        };
        for (name, _) in &app.connectors.sources {
            test.inputs.remove(&plan.source(name)?.spec.id);
        }
        test.outputs.retain(|stream, _| !app.connectors.sinks.contains_key(stream));
        test.start(app)?;
        Ok(test)
    }

    fn start(&mut self, mut app: App) -> Result {
        for (id, queue) in &self.inputs {
            app = app.source(id, queue.clone());
        }
        for (stream, queue) in &self.outputs {
            app = app.sink(stream, queue.clone());
        }
        self.is_closed = false;
        let rig = TestRig {
            store: Arc::clone(&self.store),
            clock: self.clock.clone(),
            wrap: twice::checked,
            components_hint: COMPONENTS_HINT,
        };
        self.running = Some(launch(rig::configured(app), Host::Test(rig))?);
        Ok(())
    }

    fn running(&self) -> Result<&Running> {
        Ok(self.running.as_ref().ok_or("the pipeline failed to restart")?)
    }

    /// Does all that needs neither input nor time.
    fn caught_up(&self) -> Result<&Running> {
        self.command(|engine| engine.catch_up().map(drop))?;
        self.running()
    }

    fn command(&self, work: impl FnOnce(&mut Scheduler) -> Result + Send + 'static) -> Result {
        if self.is_closed { Ok(()) } else { self.running()?.command(work) }
    }

    /// Sends a message to its type's one stream, which must have no producer but a reader.
    pub fn send<M: Record>(&mut self, message: &M) -> Result {
        self.send_to(values::stream_of::<M>("send_to")?, message)
    }

    /// Sends a row to a source, named as for `--input`.
    pub fn send_to<M: Record>(&mut self, name: &str, row: &M) -> Result {
        self.push(name, |schema| values::encode(schema, row))
    }

    /// Deletes the row that has the primary key of `row`, from its type's one table.
    /// [`send`](Self::send) inserts or updates one.
    pub fn delete<M: Record>(&mut self, row: &M) -> Result {
        self.delete_from(values::stream_of::<M>("delete_from")?, row)
    }

    /// The same for a table that is named as for `--input`.
    pub fn delete_from<M: Record>(&mut self, name: &str, row: &M) -> Result {
        self.push(name, |schema| values::encode_delete(schema, row))
    }

    fn push(&mut self, name: &str, encode: impl FnOnce(&Schema) -> Result<Vec<u8>>) -> Result {
        let plan = Arc::clone(&self.running()?.plan);
        let node = plan.source(name)?;
        // A table is read before what looks it up, and a test means the order in which it sends.
        let has_lookups = plan.nodes.iter().any(|node| node.table_role() == TableRole::Lookup);
        if has_lookups && node.edited.is_some() {
            self.caught_up()?;
        }
        let queue = self.inputs.get(&node.spec.id).ok_or_else(|| {
            format!("`{name}` has the application's own source; give the row to that")
        })?;
        queue.push(encode(values::source_schema(node)?)?)
    }

    /// The virtual clock.
    pub fn now(&self) -> Timestamp {
        Timestamp::from_secs(self.clock.now())
    }

    /// Processes what has been sent, then moves the clock, firing each timer at its own time.
    ///
    /// Event time follows the messages, not the clock: send a later one, or see
    /// [`advance_watermark`](Self::advance_watermark).
    pub fn advance(&mut self, time: Duration) -> Result {
        let target = (self.now() + time).as_secs();
        self.command(move |engine| {
            while engine.catch_up()? != Step::Done && engine.clock().now() < target {
                let next =
                    engine.next_wake().into_iter().chain(engine.next_pass()).fold(target, u64::min);
                engine.clock().jump_to(next);
            }
            engine.clock().jump_to(target);
            Ok(())
        })
    }

    /// Processes what has been sent, then moves every source's watermark to `time`. Windows that end
    /// by then close, and earlier messages are late from then on.
    ///
    /// No watermark passes the clock, so that is first [advanced](Self::advance) if it is behind.
    pub fn advance_watermark(&mut self, time: Timestamp) -> Result {
        self.advance(Duration::from_secs(time.as_secs().saturating_sub(self.clock.now())))?;
        self.command(move |engine| {
            engine.raise_watermarks(time.as_secs());
            engine.catch_up().map(drop)
        })
    }

    /// Ends the input, and moves the clock until no timer is left. The application's own sources
    /// must finish too, and its own sinks are then closed.
    pub fn finish(&mut self) -> Result {
        for queue in self.inputs.values() {
            queue.close();
        }
        let closes = matches!(self.app, Recipe::Built(_));
        self.command(move |engine| {
            for _ in 0..MOST_JUMPS {
                if engine.catch_up()? == Step::Done {
                    return if closes { engine.shut_down(Ok(())) } else { Ok(()) };
                }
                let Some(next) = engine.next_wake() else { break };
                engine.clock().jump_to(next);
            }
            bail!("the pipeline does not end: a timer or a visitor goes on for ever, or a source does; use `advance`")
        })?;
        self.is_closed = closes;
        Ok(())
    }

    /// Loses all that is not committed, as SIGKILL would in the middle of work, and starts again.
    pub fn crash_and_restart(&mut self) -> Result {
        self.command(|engine| engine.begin_work().map(drop))?;
        self.stop()?;
        let app = self.app.app();
        self.start(app)
    }

    fn stop(&mut self) -> Result {
        self.running.take().map_or(Ok(()), |mut running| running.join())
    }

    /// Every message so far of the type's one stream. Those of a table `T` are `Change<T>`.
    pub fn output<M: for<'a> Record<At<'a> = M>>(&mut self) -> Result<Vec<M>> {
        self.output_of(values::stream_of::<M>("output_of")?)
    }

    /// Every message so far of a stream.
    pub fn output_of<M: for<'a> Record<At<'a> = M>>(&mut self, stream: &str) -> Result<Vec<M>> {
        let (schema, rows) = self.rows_of(stream)?;
        let binding = Binding::of_messages(M::TYPE, schema)?;
        rows.iter().map(|row| binding.decode::<M>(row)).collect()
    }

    /// The rows that the type's one table has now, in the order of their primary keys.
    pub fn table<M: for<'a> Record<At<'a> = M>>(&mut self) -> Result<Vec<M>> {
        self.table_of(values::stream_of::<M>("table_of")?)
    }

    /// The same for the table with this name.
    pub fn table_of<M: for<'a> Record<At<'a> = M>>(&mut self, name: &str) -> Result<Vec<M>> {
        let (schema, changes) = self.rows_of(name)?;
        let table = Table::of_changes(schema)
            .ok_or_else(|| format!("`{name}` has no `primary_key`; use `output`"))?;
        let binding = Binding::reader(M::TYPE, &table.row)?;
        contents(&table, &changes)?.iter().map(|row| binding.decode::<M>(row)).collect()
    }

    fn rows_of(&mut self, stream: &str) -> Result<(&Schema, Vec<Vec<u8>>)> {
        self.caught_up()?;
        if self.spec.producer(stream).is_some() && !self.outputs.contains_key(stream) {
            bail!("`{stream}` goes to the application's own sink; look there");
        }
        let (Some(queue), Some(schema)) = (self.outputs.get(stream), self.spec.streams.get(stream))
        else {
            bail!(
                "there is no stream `{stream}`; {}",
                choices(stream, self.outputs.keys().map(String::as_str))
            );
        };
        Ok((schema, queue.rows()))
    }

    /// One key's state, as the type that the computation declares.
    pub fn state<T: 'static>(
        &mut self,
        computation: &str,
        state: &str,
        key: impl Serialize,
    ) -> Result<Option<T>> {
        self.caught_up()?.state(computation, state, key)?.get()
    }

    /// How many keys a state has.
    pub fn key_count(&mut self, computation: &str, state: &str) -> Result<u64> {
        let Running { plan, store, .. } = self.caught_up()?;
        let (_, _, table) = values::find_state(&plan.nodes[plan.node(computation)?], state)?;
        store.read(|snapshot| snapshot.len(&table.name))
    }
}

impl Drop for TestPipeline {
    fn drop(&mut self) {
        if let Err(error) = self.stop() {
            tracing::error!("{error}");
        }
    }
}
