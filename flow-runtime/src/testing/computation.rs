use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use flow_core::assembly::Code;
use flow_core::definition::{Computation, Definition};
use flow_core::operators::is_operator_timer;
use flow_core::record::{Binding, Record};
use flow_core::row::Cells;
use flow_core::seam::{Batch, Contract, Effects, Input, MessageId, Role, StateRows, WholeValues};
use flow_core::time::Timestamp;
use flow_core::wording::choices;
use flow_core::{Result, bail};
use flow_engine::{Node, Plan, Processor};
use flow_host::Container;
use serde::Serialize;

use super::rig::{self, COMPONENTS_HINT, START};
use super::twice;
use crate::App;
use crate::pipeline::{self, Binder, Configured, values};

/// One computation, with its state in memory. Each call is one batch, and timers fire only when told.
///
/// ```
/// use flow_runtime::prelude::*;
/// use flow_runtime::testing::TestComputation;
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
/// let mut counter = TestComputation::new::<count>(App::new())?;
/// counter.set_state("count", "flow", 41u64)?;
/// counter.send(&Word { word: "flow".into() })?;
/// assert_eq!(counter.state::<u64>("count", "flow")?, Some(42));
/// # Ok::<(), Error>(())
/// ```
pub struct TestComputation {
    /// All work happens on its one thread, so a test may itself be async.
    pool: rayon::ThreadPool,
    running: Option<(Arc<dyn Processor>, Container)>,
    plan: Plan,
    index: usize,
    /// By state of the contract.
    states: Vec<HashMap<Vec<u8>, Vec<u8>>>,
    watermarks: Vec<u64>,
    /// The pending timers of its window, its join or the like: trigger, key and stream.
    alarms: BTreeSet<(u64, Vec<u8>, usize)>,
    now: u64,
    sent: u64,
}

/// What one batch emitted and set.
pub struct Outcome {
    contract: Contract,
    effects: Effects,
}

/// A timer that a handler set.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScheduledTimer {
    /// The name in its attribute.
    pub name: String,
    /// When it is due.
    pub trigger: Timestamp,
    /// Its event time, inherited or given.
    pub event_time: Timestamp,
}

/// An input, with its key and payload encoded.
struct Sent {
    stream: usize,
    key: Vec<u8>,
    payload: Vec<u8>,
    event_time: u64,
    trigger: u64,
}

fn find_stream(contract: &Contract, id: &str, role: Role) -> Result<usize> {
    let found =
        contract.streams_in(role).find(|(_, stream)| stream.id == id).map(|(index, _)| index);
    let known = contract.streams_in(role).map(|(_, stream)| stream.id.as_str());
    Ok(found.ok_or_else(|| {
        format!(
            "`{}` has no {} `{id}`; {}",
            contract.id,
            format!("{role:?}").to_lowercase(),
            choices(id, known)
        )
    })?)
}

impl TestComputation {
    /// Starts `C`. The application gives its components and its config, and may be empty.
    pub fn new<C: Computation>(app: App) -> Result<Self> {
        let id = C::DEFINITION.id;
        let configured = rig::configured(app.computation::<C>());
        let assembled = configured.assemble(Code::Registered)?;
        assembled.problems.into_result()?;
        let Configured { app: App { registry, provided, .. }, mut settings, .. } = configured;
        let plan = pipeline::plan(&assembled.spec, &registry, BTreeMap::new())?;
        let index = plan.node(id)?;
        let node = &plan.nodes[index];
        let streams = |code: &Definition| {
            Vec::from_iter(code.input_streams().chain(code.output_streams()).map(|(id, _)| id))
        };
        if node.definition.is_some_and(|code| streams(code) != streams(C::DEFINITION)) {
            bail!(
                "`{id}` runs as several computations, for its tables or its key; use `TestPipeline`"
            );
        }

        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
        let running = pool.install(|| -> Result<_> {
            let container =
                Container::build(&registry, &provided, Some(id), &mut settings, Arc::default())
                    .map_err(|error| format!("{error} ({COMPONENTS_HINT})"))?;
            let code = Binder::new(&assembled.spec, &registry, &container).bind(node)?;
            Ok(code.map(|code| (twice::checked(code, node), container)))
        })?;
        Ok(Self {
            pool,
            running,
            states: vec![HashMap::new(); node.tables.len()],
            watermarks: vec![0; node.global.len()],
            alarms: BTreeSet::new(),
            plan,
            index,
            now: START,
            sent: 0,
        })
    }

    fn node(&self) -> &Node {
        &self.plan.nodes[self.index]
    }

    /// The clock, which is also the event time of a message that has no `#[event_time]` field.
    pub fn now(&self) -> Timestamp {
        Timestamp::from_secs(self.now)
    }

    /// Sets the clock.
    pub fn set_now(&mut self, now: Timestamp) {
        self.now = now.as_secs();
    }

    /// Sets the watermark of every stream. It starts at 0.
    pub fn set_watermark(&mut self, watermark: Timestamp) {
        self.watermarks.fill(watermark.as_secs());
    }

    /// Sets the watermark of one input.
    pub fn set_watermark_of(&mut self, stream: &str, watermark: Timestamp) -> Result {
        let stream = find_stream(&self.node().contract, stream, Role::Input)?;
        self.watermarks[stream] = watermark.as_secs();
        Ok(())
    }

    /// Gives a key a value in an internal, external or joined state.
    pub fn set_state<T: 'static>(&mut self, state: &str, key: impl Serialize, value: T) -> Result {
        let (index, declared, table) = values::find_state(self.node(), state)?;
        let key = values::encode_key(&table.key, key)?;
        let value = declared.encode(table.columns.as_ref(), value)?;
        self.store(index, key, value);
        Ok(())
    }

    fn store(&mut self, state: usize, key: Vec<u8>, value: Option<Vec<u8>>) {
        match value {
            Some(value) => self.states[state].insert(key, value),
            None => self.states[state].remove(&key),
        };
    }

    /// A key's value, as the type that the computation declares. A source's one key is `"0"`.
    pub fn state<T: 'static>(&self, state: &str, key: impl Serialize) -> Result<Option<T>> {
        let (index, declared, table) = values::find_state(self.node(), state)?;
        declared.decode(
            table.columns.as_ref(),
            self.states[index].get(&values::encode_key(&table.key, key)?).map(Vec::as_slice),
        )
    }

    /// Handles one message of the type's one stream, or one row of a source.
    pub fn send<M: Record>(&mut self, message: &M) -> Result<Outcome> {
        let source = self.node().spec.sources.first().map(|source| source.id.clone());
        let stream = source.as_deref().map_or_else(|| values::stream_of::<M>("send_batch"), Ok)?;
        self.send_batch(stream, std::slice::from_ref(message))
    }

    /// Handles several messages of a stream as one batch.
    pub fn send_batch<M: Record>(&mut self, stream: &str, messages: &[M]) -> Result<Outcome> {
        let node = self.node();
        let stream = if node.spec.is_source() {
            0
        } else {
            find_stream(&node.contract, stream, Role::Input)?
        };
        let schema =
            node.contract.streams[stream].schema.as_ref().ok_or("the stream has no columns")?;
        let assigner = self.plan.nodes[self.plan.streams[node.global[stream]].writer]
            .spec
            .assigner
            .as_ref()
            .filter(|_| !node.spec.is_source());
        let encode = |message: &M| {
            let payload = values::encode(schema, message)?;
            let mut key = Vec::new();
            match node.projections[stream].as_ref().filter(|_| !node.spec.is_source()) {
                Some(projection) => projection.apply(&payload, &mut key)?,
                None => key = values::encode_key(&node.stored_key(), "0")?,
            }
            let event_time = match assigner
                .and_then(|assigner| Some((assigner, schema.position(&assigner.column)?)))
            {
                Some((assigner, column)) => {
                    assigner.read(Cells::at(&payload, column)?, self.now)?
                }
                None => self.now,
            };
            Ok(Sent { stream, key, payload, event_time, trigger: 0 })
        };
        let sent = messages.iter().map(encode).collect::<Result<Vec<_>>>()?;
        self.process(&sent)
    }

    /// Handles a timer of a key, as if it had been set for `trigger`.
    pub fn fire(
        &mut self,
        timer: &str,
        key: impl Serialize,
        trigger: Timestamp,
    ) -> Result<Outcome> {
        self.wake(Role::Timer, timer, key, trigger.as_secs())
    }

    /// Moves the watermark to `time`, and the clock too if that is behind.
    ///
    /// Windows close, waiting rows are released and state expires as they would in a pipeline.
    /// The computation's own timers still fire only when told.
    pub fn advance_to(&mut self, time: Timestamp) -> Result<Outcome> {
        self.set_watermark(time);
        self.now = self.now.max(time.as_secs());
        let mut effects = Effects::default();
        while self.alarms.first().is_some_and(|(trigger, ..)| *trigger <= time.as_secs())
            && let Some((trigger, key, stream)) = self.alarms.pop_first()
        {
            let timer = Sent { stream, key, payload: Vec::new(), event_time: trigger, trigger };
            effects.append(self.process(&[timer])?.effects);
        }
        Ok(Outcome { contract: self.node().contract.clone(), effects })
    }

    /// Handles a visit to a key.
    pub fn visit(&mut self, visitor: &str, key: impl Serialize) -> Result<Outcome> {
        self.wake(Role::Visitor, visitor, key, self.now)
    }

    fn wake(
        &mut self,
        role: Role,
        stream: &str,
        key: impl Serialize,
        trigger: u64,
    ) -> Result<Outcome> {
        let contract = &self.node().contract;
        let stream = find_stream(contract, stream, role)?;
        let key = values::encode_key(&contract.key, key)?;
        self.process(&[Sent {
            stream,
            key,
            payload: Vec::new(),
            event_time: trigger.min(self.now),
            trigger,
        }])
    }

    fn process(&mut self, sent: &[Sent]) -> Result<Outcome> {
        let node = self.node();
        let mut keys = Vec::new();
        let mut inputs = Vec::new();
        for (number, input) in (self.sent..).zip(sent) {
            let key = keys.iter().position(|&key| key == input.key).unwrap_or(keys.len());
            keys.extend((key == keys.len()).then_some(input.key.as_slice()));
            inputs.push(Input {
                stream: input.stream as u32,
                key: key as u32,
                id: MessageId::Number([0, number]),
                event_time: input.event_time,
                system_time: self.now,
                trigger: input.trigger,
                payload: &input.payload,
            });
        }
        let states = node.tables.iter().zip(&self.states).map(|(table, stored)| {
            let joined = |input: &Sent, projections: &[Option<flow_core::schema::Projection>]| {
                let mut key = Vec::new();
                projections[input.stream].as_ref()?.apply(&input.payload, &mut key).ok()?;
                stored.get(&key).map(Vec::as_slice)
            };
            let values = match &table.lookups {
                Some(projections) => sent.iter().map(|input| joined(input, projections)).collect(),
                None => keys.iter().map(|&key| stored.get(key).map(Vec::as_slice)).collect(),
            };
            StateRows { schema: table.columns.as_ref(), values }
        });
        let batch = Batch {
            state: Box::new(WholeValues(states.collect())),
            keys: keys.clone(),
            inputs,
            watermarks: &self.watermarks,
            now: self.now,
            budget: None,
            busy: None,
            skips_failures: false,
            limit: None,
        };
        let (code, _) = self.running.as_ref().ok_or("the computation has no code")?;
        let effects =
            self.pool.install(|| code.process(&batch)).map_err(|failure| failure.error)?;
        let contract = node.contract.clone();
        contract.refuse_late_rows(&batch, &effects).map_err(|failure| failure.error)?;
        drop(batch);
        for change in &effects.states {
            self.store(
                change.state as usize,
                keys[change.key as usize].to_vec(),
                change.value.clone().map(|range| effects.bytes[range].to_vec()),
            );
        }
        for timer in &effects.timers {
            let stream = timer.stream as usize;
            if is_operator_timer(&contract.streams[stream]) {
                let key = sent[timer.inherited.parent as usize].key.clone();
                self.alarms.insert((timer.trigger, key, stream));
            }
        }
        self.sent += sent.len() as u64;
        Ok(Outcome { contract, effects })
    }
}

impl Drop for TestComputation {
    fn drop(&mut self) {
        let running = self.running.take();
        self.pool.install(|| drop(running));
    }
}

impl Outcome {
    /// The messages on the type's one stream.
    pub fn output<M: Record>(&self) -> Result<Vec<M::At<'_>>> {
        self.output_of::<M>(values::stream_of::<M>("output_of")?)
    }

    /// The messages on a stream.
    pub fn output_of<M: Record>(&self, stream: &str) -> Result<Vec<M::At<'_>>> {
        let stream = find_stream(&self.contract, stream, Role::Output)?;
        let binding = Binding::of_messages(
            M::TYPE,
            self.contract.streams[stream].schema.as_ref().ok_or("the stream has no columns")?,
        )?;
        let messages = self
            .effects
            .messages
            .iter()
            .filter(|message| message.stream as usize == stream && message.distribute);
        messages
            .map(|message| binding.decode::<M>(&self.effects.bytes[message.payload.clone()]))
            .collect()
    }

    /// The timers, in the order of setting.
    pub fn timers(&self) -> Vec<ScheduledTimer> {
        let timers = self.effects.timers.iter().map(|timer| ScheduledTimer {
            name: self.contract.streams[timer.stream as usize].id.clone(),
            trigger: Timestamp::from_secs(timer.trigger),
            event_time: Timestamp::from_secs(timer.inherited.event_time),
        });
        timers.collect()
    }
}

impl std::fmt::Debug for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Outcome")
            .field("messages", &self.effects.messages.len())
            .field("timers", &self.timers())
            .finish()
    }
}
