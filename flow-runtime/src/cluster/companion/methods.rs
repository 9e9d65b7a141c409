//! The seven methods, from a request's bytes to a reply's.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

use bytes::Bytes;
use cpu_time::ThreadTime;
use flow_core::Result;
use flow_core::definition::{Definition, Registry, StateFormat};
use flow_core::error::Place;
use flow_core::operators::released::Upgrades;
use flow_core::seam::{Effects, Limit, Role, StateKind, Wiring};
use flow_core::time::Timestamp;
use flow_core::yson::{self, Map, Yson};
use flow_host::metrics::{BatchMetrics, FindInput, FoundInput, Incident, Stats};
use flow_host::{Loaded, Reactor, lock};
use prost::Message;

use super::job::{Bound, Hosted};
use super::reply;
use super::request::Request;
use super::resends::{Call, Resends};
use super::resources::Resources;
use crate::cluster::protocol::*;

pub struct Companion {
    registry: Registry,
    wiring: Mutex<Wiring>,
    reactor: Arc<Reactor>,
    stats: Stats,
    jobs: Mutex<HashMap<Guid, Arc<Hosted>>>,
    resources: Resources,
    resends: Resends,
    /// Each call in progress holds a clone.
    pub(super) calls: Arc<()>,
}

const OK: i32 = ResponseStatus::Ok as i32;

fn metrics(started: ThreadTime, bytes: usize) -> Metrics {
    Metrics { allocated_bytes: bytes as i64, cpu_time_ns: started.elapsed().as_nanos() as i64 }
}

impl Companion {
    pub fn new(registry: Registry, wiring: Wiring, reactor: Arc<Reactor>, stats: Stats) -> Self {
        for definition in registry.computations.values() {
            stats
                .lock()
                .computation(definition.id)
                .record(&BatchMetrics::default(), Some(definition));
        }
        Self {
            registry,
            wiring: Mutex::new(wiring),
            reactor,
            stats,
            jobs: Mutex::default(),
            resources: Resources::default(),
            resends: Resends::default(),
            calls: Arc::default(),
        }
    }

    /// Lets go of jobs, resources and components, so that each can shut down.
    pub fn release(&self) {
        lock(&self.jobs).clear();
        self.resources.unload_all();
        *lock(&self.wiring) = Wiring::default();
    }

    /// `None` for a method that the service does not have.
    pub fn answer(&self, method: &str, request: Bytes, call: &Call<'_>) -> Result<Option<Vec<u8>>> {
        let reply = match method {
            "ProcessBatch" => self.process_batch(&request, call)?,
            "CompanionInfo" => self.info()?.encode_to_vec(),
            "PutJob" => self.put_job(request, call)?.encode_to_vec(),
            "RemoveJob" => self.remove_job(Message::decode(request)?).encode_to_vec(),
            "ListJobs" => self.list_jobs(Message::decode(request)?).encode_to_vec(),
            "ResourceExecute" => {
                self.resources.execute(&Message::decode(request)?, &self.registry).encode_to_vec()
            }
            "GetJfr" => no_flight_recorder().encode_to_vec(),
            _ => return Ok(None),
        };
        Ok(Some(reply))
    }

    fn process_batch(&self, encoded: &Bytes, call: &Call<'_>) -> Result<Vec<u8>> {
        let started = ThreadTime::try_now()?;
        let request = Request::read(encoded)?;
        let BatchRequest { job_id, request_id, .. } = request.head;

        self.resends.answer((job_id, request_id), call, |limit| {
            let mut reply = Vec::new();
            let status = self.process((encoded, &request), call, limit, &mut reply)? as i32;
            let metrics = metrics(started, encoded.len() + reply.len());
            BatchReply { request_id, job_id, data: None, metrics, status }.encode(&mut reply)?;
            Ok(reply)
        })
    }

    fn info(&self) -> Result<InfoReply> {
        let computations = Map::from_iter(
            self.registry.computations.iter().map(|(&id, definition)| (id, describe(definition))),
        );
        let info = Map::from_iter([
            ("pid", Yson::Int(std::process::id().into())),
            ("computations", computations.into()),
        ]);
        Ok(InfoReply { payload: yson::to_binary(&info)?, status: OK })
    }

    fn put_job(&self, encoded: Bytes, call: &Call<'_>) -> Result<PutJobReply> {
        let started = ThreadTime::try_now()?;
        let size = encoded.len();
        let PutJobRequest { request_id, job_id, computation_id, job_info } =
            Message::decode(encoded)?;

        self.put(job_id, &computation_id, &job_info, call)?;
        Ok(PutJobReply { request_id, job_id, metrics: metrics(started, size), status: OK })
    }

    fn remove_job(&self, request: RemoveJobRequest) -> RemoveJobReply {
        // Dropping a job runs user code, so it outlives the lock.
        let _removed = lock(&self.jobs).remove(&request.job_id);
        RemoveJobReply { request_id: request.request_id, job_id: request.job_id, status: OK }
    }

    fn list_jobs(&self, request: ListJobsRequest) -> ListJobsReply {
        ListJobsReply {
            request_id: request.request_id,
            job_ids: lock(&self.jobs).keys().copied().collect(),
            process_id: std::process::id().into(),
            status: OK,
        }
    }

    /// Registers a job, in place of any with its id. It is bound at once, so that mistakes show early.
    fn put(
        &self,
        id: Guid,
        computation: &str,
        info: &JobInfo,
        call: &Call<'_>,
    ) -> Result<Arc<Hosted>> {
        let definition = self
            .registry
            .computations
            .get(computation)
            .ok_or_else(|| self.registry.unknown_computation(computation))?;
        let wiring = lock(&self.wiring).clone();
        let job =
            Hosted::new(definition, info, wiring).at(|| format!("computation `{computation}`"))?;
        let job = Arc::new(job);

        if let Some(resources) = self.resources.acquire(&job.references) {
            job.bind(&[], &resources)?;
        }
        if !(call.is_cancelled)() {
            let _replaced = lock(&self.jobs).insert(id, Arc::clone(&job));
        }
        Ok(job)
    }

    /// Appends the effects to `reply`, if the status is `Ok`.
    fn process(
        &self,
        (encoded, request): (&Bytes, &Request<'_>),
        call: &Call<'_>,
        limit: &dyn Limit,
        reply: &mut Vec<u8>,
    ) -> Result<ResponseStatus> {
        let head = &request.head;
        let job = match &head.job_info {
            Some(info) => Some(self.put(head.job_id, &head.computation_id, info, call)?),
            None => lock(&self.jobs).get(&head.job_id).cloned(),
        };
        let Some(job) = job else { return Ok(ResponseStatus::JobNotFound) };
        let Some(resources) = self.resources.acquire(&job.references) else {
            return Ok(ResponseStatus::ResourceNotInitialized);
        };

        if let Err(error) = self.run(&job, &resources, (encoded, request), call, limit, reply) {
            self.stats
                .lock()
                .computation(job.definition.id)
                .record_error(Incident::now(&error.to_string()));
            return Err(error);
        }
        Ok(ResponseStatus::Ok)
    }

    fn run(
        &self,
        job: &Hosted,
        resources: &[Arc<Loaded>],
        (encoded, request): (&Bytes, &Request<'_>),
        call: &Call<'_>,
        limit: &dyn Limit,
        reply: &mut Vec<u8>,
    ) -> Result {
        let bound = job.bind(&request.head.streams, resources)?;
        let contract = bound.job.contract();
        let started = Instant::now();

        let watermarks = request.watermarks(contract);
        let now = call.now.unwrap_or_else(|| Timestamp::from(SystemTime::now()).as_secs());
        let batch = request
            .batch(&bound, &watermarks, now)
            .at(|| format!("computation `{}`", contract.id))?;
        let watched =
            self.stats.calls.watch(&contract.id, key_finder(encoded.clone(), Arc::clone(&bound)));
        let upgrades =
            Upgrades::find(contract, &batch).at(|| format!("computation `{}`", contract.id))?;
        let mut batch = upgrades.over(batch);
        batch.budget = Some(call.deadline / 5 * 4);
        batch.limit = job.definition.calls_out().then_some(limit);

        batch.busy = Some(watched.busy());
        let mut effects =
            self.reactor.process(&bound.job, &batch).map_err(|failure| failure.error)?;
        upgrades.add_to(&mut effects);
        contract.refuse_late_rows(&batch, &effects).map_err(|failure| failure.error)?;
        contract.refuse_time_zero(&batch, &effects).map_err(|failure| failure.error)?;
        check_state_sizes(contract, &batch, &effects)?;
        reply::write(&bound, request, &batch, &effects, reply);

        let mut batch_metrics = BatchMetrics::default();
        batch_metrics.add(contract, &batch, &effects, started.elapsed());
        self.record(&bound, &batch_metrics, &effects, watermark_lag(&request.head, now));
        Ok(())
    }

    fn record(
        &self,
        bound: &Bound,
        batch_metrics: &BatchMetrics,
        effects: &Effects,
        watermark_lag: Option<u64>,
    ) {
        let contract = bound.job.contract();
        let mut metrics = self.stats.lock();
        for (index, output) in contract.streams_in(Role::Output) {
            let sent = effects
                .messages
                .iter()
                .filter(|message| message.stream as usize == index && message.distribute);
            *metrics.streams.entry(output.id.clone()).or_default() += sent.count() as u64;
        }

        let own = metrics.computation(&contract.id);
        own.record(batch_metrics, Some(bound.job.definition()));
        own.watermark_lag_seconds = watermark_lag;
    }
}

/// A stuck handler is rare, so the request is read again to name its key.
fn key_finder(encoded: Bytes, bound: Arc<Bound>) -> FindInput {
    Box::new(move |mark| {
        let request = Request::read(&encoded).ok()?;
        let batch = request.batch(&bound, &[], 0).ok()?;
        let input = batch.inputs.iter().find(|input| input.id.mark() == mark)?;
        let key = Some(bound.job.contract().show_key(batch.keys[input.key as usize]));
        Some(FoundInput { key, ..FoundInput::default() })
    })
}

/// In seconds, once every stream has a watermark.
fn watermark_lag(request: &BatchRequest, now: u64) -> Option<u64> {
    let earliest = request.watermarks.iter().map(|stream| stream.watermark).min()?;
    (earliest > 0).then(|| now.saturating_sub(earliest))
}

/// A computation's entry in the reply to `CompanionInfo`.
fn describe(definition: &Definition) -> Map {
    let kind = if definition.family.is_source() { "Source" } else { "Transform" };
    let has_proto = definition.states.iter().any(|state| {
        state.kind != StateKind::Internal && matches!(state.format, StateFormat::Protobuf)
    });
    let formats = ["simple_row"].into_iter().chain(has_proto.then_some("proto"));

    Map::from_iter([
        ("computation_id", Yson::from(definition.id)),
        ("computation_type", kind.into()),
        ("supported_state_formats", formats.collect()),
    ])
}

fn no_flight_recorder() -> JfrReply {
    JfrReply {
        status: ResponseStatus::Failed as i32,
        error_message: Some("a Rust companion has no Java Flight Recorder".into()),
    }
}
