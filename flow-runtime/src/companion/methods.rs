//! The seven methods, from a request's bytes to a reply's.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use cpu_time::ThreadTime;
use flow_core::Result;
use flow_core::definition::{Definition, Registry, StateFormat};
use flow_core::error::Place;
use flow_core::seam::{StateKind, Wiring};
use flow_core::time::Timestamp;
use flow_core::yson::{self, Map, Yson};
use prost::Message;
use tokio::runtime::Handle;

use super::job::{Bound, Hosted};
use super::protocol::*;
use super::resources::Resources;
use super::{reply, request};
use crate::host::lock;
use crate::monitor::{Stats, Tally};

/// What the transport knows of one call.
pub struct Call<'a> {
    pub now: Option<u64>,
    pub deadline: Option<Duration>,
    pub is_cancelled: &'a dyn Fn() -> bool,
}

pub struct Companion {
    registry: Registry,
    wiring: Mutex<Wiring>,
    reactor: Handle,
    stats: Stats,
    jobs: Mutex<HashMap<Guid, Arc<Hosted>>>,
    resources: Resources,
    /// Each call in progress holds a clone.
    pub(super) calls: Arc<()>,
}

const OK: i32 = ResponseStatus::Ok as i32;

fn metrics(started: ThreadTime, bytes: usize) -> Metrics {
    Metrics { allocated_bytes: bytes as i64, cpu_time_ns: started.elapsed().as_nanos() as i64 }
}

impl Companion {
    pub fn new(registry: Registry, wiring: Wiring, reactor: Handle, stats: Stats) -> Self {
        for definition in registry.computations.values() {
            stats.lock().computation(definition.id).record(&Tally::default(), definition.counters);
        }
        Self {
            registry,
            wiring: Mutex::new(wiring),
            reactor,
            stats,
            jobs: Mutex::default(),
            resources: Resources::default(),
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
        let (started, size) = (ThreadTime::try_now()?, request.len());
        Ok(Some(match method {
            "ProcessBatch" => {
                self.process(&BatchRequest::decode(request)?, call, started, size)?.encode_to_vec()
            }
            "CompanionInfo" => {
                InfoReply { payload: yson::to_binary(&self.info())?, status: OK }.encode_to_vec()
            }
            "PutJob" => {
                let PutJobRequest { request_id, job_id, computation_id, job_info } =
                    Message::decode(request)?;
                self.put(job_id, &computation_id, &job_info, call)?;
                PutJobReply { request_id, job_id, metrics: metrics(started, size), status: OK }
                    .encode_to_vec()
            }
            "RemoveJob" => {
                let RemoveJobRequest { request_id, job_id } = Message::decode(request)?;
                let _removed = lock(&self.jobs).remove(&job_id);
                RemoveJobReply { request_id, job_id, status: OK }.encode_to_vec()
            }
            "ListJobs" => {
                let (request_id, job_ids) = (
                    ListJobsRequest::decode(request)?.request_id,
                    lock(&self.jobs).keys().copied().collect(),
                );
                ListJobsReply {
                    request_id,
                    job_ids,
                    process_id: std::process::id().into(),
                    status: OK,
                }
                .encode_to_vec()
            }
            "ResourceExecute" => self
                .resources
                .execute(&ResourceRequest::decode(request)?, &self.registry)
                .encode_to_vec(),
            "GetJfr" => JfrReply {
                status: ResponseStatus::Failed as i32,
                error_message: Some("a Rust companion has no Java Flight Recorder".into()),
            }
            .encode_to_vec(),
            _ => return Ok(None),
        }))
    }

    fn info(&self) -> Map {
        let describe = |definition: &Definition| {
            let tables =
                || definition.states.iter().filter(|state| state.kind != StateKind::Internal);
            let has_proto = tables().any(|state| matches!(state.format, StateFormat::Protobuf));
            Map::from_iter([
                ("computation_id", Yson::from(definition.id)),
                (
                    "computation_type",
                    if definition.family.is_source() { "Source" } else { "Transform" }.into(),
                ),
                (
                    "supported_state_formats",
                    ["simple_row"].into_iter().chain(has_proto.then_some("proto")).collect(),
                ),
            ])
        };
        let computations = Map::from_iter(
            self.registry.computations.iter().map(|(&id, definition)| (id, describe(definition))),
        );
        Map::from_iter([
            ("pid", Yson::Int(std::process::id().into())),
            ("computations", computations.into()),
        ])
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
        let job = Arc::new(
            Hosted::new(definition, info, wiring).at(|| format!("computation `{computation}`"))?,
        );
        if let Some(resources) = self.resources.acquire(&job.references) {
            job.bind(&[], &resources)?;
        }
        if !(call.is_cancelled)() {
            let _replaced = lock(&self.jobs).insert(id, Arc::clone(&job));
        }
        Ok(job)
    }

    fn process(
        &self,
        request: &BatchRequest,
        call: &Call<'_>,
        started: ThreadTime,
        size: usize,
    ) -> Result<BatchReply> {
        let job = match &request.job_info {
            Some(info) => Some(self.put(request.job_id, &request.computation_id, info, call)?),
            None => lock(&self.jobs).get(&request.job_id).cloned(),
        };
        let (status, data) = match job.map(|job| (self.resources.acquire(&job.references), job)) {
            None => (ResponseStatus::JobNotFound, None),
            Some((None, _)) => (ResponseStatus::ResourceNotInitialized, None),
            Some((Some(resources), job)) => {
                let data = job
                    .bind(&request.streams, &resources)
                    .and_then(|bound| self.run(&bound, request, call));
                (
                    ResponseStatus::Ok,
                    Some(data.inspect_err(|error| {
                        self.stats
                            .lock()
                            .computation(job.definition.id)
                            .record_error(&error.to_string())
                    })?),
                )
            }
        };
        Ok(BatchReply {
            request_id: request.request_id,
            job_id: request.job_id,
            data,
            metrics: metrics(started, size),
            status: status as i32,
        })
    }

    fn run(&self, bound: &Bound, request: &BatchRequest, call: &Call<'_>) -> Result<BatchData> {
        let (contract, started) = (bound.job.contract(), Instant::now());
        let place = || format!("computation `{}`", contract.id);
        let context = request::Context::read(bound, request).at(place)?;
        let now = call.now.unwrap_or_else(|| Timestamp::from(SystemTime::now()).as_secs());
        let mut batch = context.batch(bound, request, now).at(place)?;
        batch.budget = call.deadline.map(|deadline| deadline / 5 * 4);
        let effects =
            self.reactor.block_on(bound.job.process(&batch)).map_err(|failure| failure.error)?;

        let mut tally = Tally::default();
        tally.add(contract, &batch, &effects, started.elapsed());
        let mut figures = self.stats.lock();
        for run in effects.messages.chunk_by(|a, b| a.stream == b.stream) {
            *figures
                .streams
                .entry(contract.streams[run[0].stream as usize].id.clone())
                .or_default() += run.iter().filter(|message| message.distribute).count() as u64;
        }
        let own = figures.computation(&contract.id);
        own.record(&tally, bound.job.definition().counters);
        own.watermark_lag_seconds = request
            .watermarks
            .iter()
            .map(|stream| stream.watermark)
            .min()
            .filter(|&time| time > 0)
            .map(|time| now.saturating_sub(time));
        drop(figures);
        reply::write(bound, request, &batch, effects)
    }
}
