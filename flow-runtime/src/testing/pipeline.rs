use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use flow_core::assembly::Code;
use flow_core::record::{Binding, Record};
use flow_core::seam::Role;
use flow_core::spec::Spec;
use flow_core::time::Timestamp;
use flow_core::wording::choices;
use flow_core::{Result, bail};
use serde::Serialize;

use super::memory::Queue;
use super::{START, components, rows, twice};
use crate::App;
use crate::connectors::{Sink, Source};
use crate::engine::{Binder, Clock, Engine, Plan, Setup, Step, Storage};
use crate::host::Container;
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
    /// All work happens on its one thread, so a test may itself be async.
    pool: rayon::ThreadPool,
    running: Option<(Engine, Container)>,
    app: App,
    spec: Spec,
    store: Arc<Store>,
    now: u64,
    /// By source computation.
    inputs: BTreeMap<String, Queue>,
    /// By stream.
    outputs: BTreeMap<String, Queue>,
}

impl TestPipeline {
    /// Checks the application, builds its components, and starts it.
    pub fn new(app: App) -> Result<Self> {
        flow_core::seam::install_panic_hook();
        let pipeline = app.pipeline(None, Code::Registered)?;
        pipeline.problems.into_result()?;
        let computations = || pipeline.spec.computations.values();
        let mut test = Self {
            pool: rayon::ThreadPoolBuilder::new().num_threads(1).build()?,
            running: None,
            store: Arc::new(Store::on(
                redb::backends::InMemoryBackend::new(),
                "the test's store".into(),
                true,
            )?),
            now: START,
            inputs: computations()
                .filter(|computation| computation.is_source())
                .map(|source| (source.id.clone(), Queue::default()))
                .collect(),
            outputs: computations()
                .flat_map(|computation| &computation.outputs)
                .map(|stream| (stream.clone(), Queue::default()))
                .collect(),
            spec: pipeline.spec,
            app,
        };
        test.start().map(|()| test)
    }

    fn start(&mut self) -> Result {
        let Self {
            app: App { registry, provided, connectors, .. },
            spec,
            inputs,
            outputs,
            store,
            now,
            ..
        } = self;
        let tables = connectors.sample_tables();
        self.running = Some(self.pool.install(|| -> Result<_> {
            let container = components::build(registry, provided, None)?;
            let (plan, mut binder) = (
                Plan::new(spec, registry, &BTreeMap::new())?,
                Binder::new(spec, registry, &container),
            );
            let setup = Setup {
                processors: plan
                    .nodes
                    .iter()
                    .map(|node| Ok(binder.bind(node)?.map(|code| twice::checked(code, node))))
                    .collect::<Result<_>>()?,
                sources: inputs
                    .iter()
                    .map(|(id, queue)| (id.clone(), Box::new(queue.clone()) as Box<dyn Source>))
                    .collect(),
                sinks: outputs
                    .iter()
                    .map(|(id, queue)| (id.clone(), Box::new(queue.clone()) as Box<dyn Sink>))
                    .collect(),
                dead_letters: None,
                tables,
                storage: Storage::Open(Arc::clone(store)),
                clock: Clock::stopped_at(START),
                salt: 0,
                threads: 1,
                follow: false,
                fast_forward: false,
                stats: Default::default(),
            };
            drop(binder);
            let mut engine = Engine::open(plan, setup)?;
            engine.clock().jump_to(*now);
            Ok((engine, container))
        })?);
        Ok(())
    }

    fn with_engine<T: Send>(
        &mut self,
        work: impl FnOnce(&mut Engine) -> Result<T> + Send,
    ) -> Result<T> {
        let (engine, _) = self.running.as_mut().ok_or("the pipeline failed to restart")?;
        let outcome = self.pool.install(|| work(engine));
        self.now = engine.clock().now();
        outcome
    }

    fn plan(&self) -> Result<&Plan> {
        Ok(self.running.as_ref().ok_or("the pipeline failed to restart")?.0.plan())
    }

    /// Sends a message to its type's one stream, which must have no producer but a reader.
    pub fn send<M: Record>(&mut self, message: &M) -> Result {
        self.send_to(rows::stream_of::<M>("send_to")?, message)
    }

    /// Sends a row to a source, named as for `--input`.
    pub fn send_to<M: Record>(&mut self, name: &str, row: &M) -> Result {
        let node = self.plan()?.source(name)?;
        let schema = node
            .contract
            .streams_in(Role::Source)
            .find_map(|(_, source)| source.schema.as_ref())
            .ok_or("the source has no columns")?;
        self.inputs[&node.spec.id].push(rows::encode(schema, row)?)
    }

    /// The virtual clock.
    pub fn now(&self) -> Timestamp {
        Timestamp::from_secs(self.now)
    }

    /// Processes what has been sent, then moves the clock, firing each timer at its own time.
    ///
    /// Event time follows the messages, not the clock: send a later one, or [`finish`](Self::finish).
    pub fn advance(&mut self, time: Duration) -> Result {
        let target = (self.now() + time).as_secs();
        self.with_engine(|engine| {
            while settle(engine)? != Step::Done && engine.clock().now() < target {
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
        self.inputs.values().for_each(Queue::close);
        self.with_engine(|engine| {
            for _ in 0..MOST_JUMPS {
                if settle(engine)? == Step::Done {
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
        self.with_engine(|engine| {
            engine.wake_sources();
            engine.step()
        })?;
        self.stop();
        self.start()
    }

    fn stop(&mut self) {
        let running = self.running.take();
        self.pool.install(|| drop(running));
    }

    /// Every message so far of the type's one stream.
    pub fn output<M: for<'a> Record<At<'a> = M>>(&mut self) -> Result<Vec<M>> {
        self.output_of(rows::stream_of::<M>("output_of")?)
    }

    /// Every message so far of a stream.
    pub fn output_of<M: for<'a> Record<At<'a> = M>>(&mut self, stream: &str) -> Result<Vec<M>> {
        self.with_engine(settle)?;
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
        self.with_engine(settle)?;
        let plan = self.plan()?;
        let (_, declared, table) = rows::find_state(&plan.nodes[plan.node(computation)?], state)?;
        let value = self
            .store
            .snapshot()?
            .table(&table.name)?
            .get(&rows::encode_key(&table.key, key)?, <[u8]>::to_vec)?;
        declared.decode(table.columns.as_ref(), value.as_deref())
    }

    /// How many keys a state has.
    pub fn key_count(&mut self, computation: &str, state: &str) -> Result<u64> {
        self.with_engine(settle)?;
        let plan = self.plan()?;
        self.store
            .snapshot()?
            .table(&rows::find_state(&plan.nodes[plan.node(computation)?], state)?.2.name)?
            .len()
    }
}

impl Drop for TestPipeline {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Does all that needs neither input nor time, and commits it.
fn settle(engine: &mut Engine) -> Result<Step> {
    engine.wake_sources();
    loop {
        match engine.step()? {
            Step::Worked => {}
            step => return engine.flush().map(|()| step),
        }
    }
}
