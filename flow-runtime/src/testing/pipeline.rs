use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use flow_core::assembly::Code;
use flow_core::record::{Binding, Record};
use flow_core::spec::Spec;
use flow_core::time::Timestamp;
use flow_core::wording::choices;
use flow_core::{Result, bail};
use serde::Serialize;

use super::memory::Queue;
use super::rig::{self, COMPONENTS_HINT, START};
use super::twice;
use crate::App;
use crate::engine::{Clock, Scheduler, Step};
use crate::pipeline::{Host, Running, TestRig, launch, values};
use crate::store::Store;

/// How often [`TestPipeline::finish`] moves the clock before it takes a timer to be endless.
const MOST_JUMPS: usize = 10_000;

/// A whole pipeline on the embedded engine, in memory and on a virtual clock.
///
/// The test takes the place of every source and sink. Tables come from [`App::sample`]. What has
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
    app: App,
    spec: Spec,
    store: Arc<Store>,
    clock: Clock,
    /// By source computation.
    inputs: BTreeMap<String, Queue>,
    /// By stream.
    outputs: BTreeMap<String, Queue>,
}

impl TestPipeline {
    /// Checks the application, builds its components, and starts it.
    pub fn new(app: App) -> Result<Self> {
        let configured = rig::configured(app);
        let pipeline = configured.assemble(Code::Registered)?;
        pipeline.problems.into_result()?;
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
            app: configured.app,
        };
        test.start()?;
        Ok(test)
    }

    fn start(&mut self) -> Result {
        let mut app = App::new();
        app.registry = self.app.registry.clone();
        app.provided = self.app.provided.clone();
        app.config = self.app.config.clone();
        for (name, path) in
            self.app.connectors.samples.iter().filter(|(name, _)| name.starts_with('/'))
        {
            app = app.sample(name, path);
        }
        for (id, queue) in &self.inputs {
            app = app.source(id, queue.clone());
        }
        for (stream, queue) in &self.outputs {
            app = app.sink(stream, queue.clone());
        }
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
        self.running()?.command(Scheduler::catch_up)?;
        self.running()
    }

    /// Sends a message to its type's one stream, which must have no producer but a reader.
    pub fn send<M: Record>(&mut self, message: &M) -> Result {
        self.send_to(values::stream_of::<M>("send_to")?, message)
    }

    /// Sends a row to a source, named as for `--input`.
    pub fn send_to<M: Record>(&mut self, name: &str, row: &M) -> Result {
        let node = self.running()?.plan.source(name)?;
        self.inputs[&node.spec.id].push(values::encode(values::source_schema(node)?, row)?)
    }

    /// The virtual clock.
    pub fn now(&self) -> Timestamp {
        Timestamp::from_secs(self.clock.now())
    }

    /// Processes what has been sent, then moves the clock, firing each timer at its own time.
    ///
    /// Event time follows the messages, not the clock: send a later one, or [`finish`](Self::finish).
    pub fn advance(&mut self, time: Duration) -> Result {
        let target = (self.now() + time).as_secs();
        self.running()?.command(move |engine| {
            while engine.catch_up()? != Step::Done && engine.clock().now() < target {
                let next =
                    engine.next_wake().into_iter().chain(engine.next_pass()).fold(target, u64::min);
                engine.clock().jump_to(next);
            }
            engine.clock().jump_to(target);
            Ok(())
        })
    }

    /// Ends the input, and moves the clock until no timer is left.
    pub fn finish(&mut self) -> Result {
        for queue in self.inputs.values() {
            queue.close();
        }
        self.running()?.command(|engine| {
            for _ in 0..MOST_JUMPS {
                if engine.catch_up()? == Step::Done {
                    return Ok(());
                }
                let Some(next) = engine.next_wake() else { break };
                engine.clock().jump_to(next);
            }
            bail!("the pipeline does not end: a timer or a visitor goes on for ever; use `advance`")
        })
    }

    /// Loses all that is not committed, as SIGKILL would in the middle of work, and starts again.
    pub fn crash_and_restart(&mut self) -> Result {
        self.running()?.command(Scheduler::begin_work)?;
        self.stop()?;
        self.start()
    }

    fn stop(&mut self) -> Result {
        self.running.take().map_or(Ok(()), |mut running| running.join())
    }

    /// Every message so far of the type's one stream.
    pub fn output<M: for<'a> Record<At<'a> = M>>(&mut self) -> Result<Vec<M>> {
        self.output_of(values::stream_of::<M>("output_of")?)
    }

    /// Every message so far of a stream.
    pub fn output_of<M: for<'a> Record<At<'a> = M>>(&mut self, stream: &str) -> Result<Vec<M>> {
        self.caught_up()?;
        let (Some(queue), Some(schema)) = (self.outputs.get(stream), self.spec.streams.get(stream))
        else {
            bail!(
                "there is no stream `{stream}`; {}",
                choices(stream, self.outputs.keys().map(String::as_str))
            );
        };
        let binding = Binding::reader(M::TYPE, schema)?;
        queue.rows().iter().map(|row| binding.decode::<M>(row)).collect()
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
