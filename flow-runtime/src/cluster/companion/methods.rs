//! The seven methods, from a request's bytes to a reply's.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use cpu_time::ThreadTime;
use flow_core::Result;
use flow_core::definition::{Definition, Registry, StateFormat};
use flow_core::error::Place;
use flow_core::seam::{Role, StateKind, Wiring};
use flow_core::time::Timestamp;
use flow_core::yson::{self, Map, Yson};
use prost::Message;

use super::job::{Bound, Hosted};
use super::reply;
use super::request::Request;
use super::resources::Resources;
use crate::cluster::protocol::*;
use crate::host::{Reactor, lock};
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
    reactor: Arc<Reactor>,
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
    pub fn new(registry: Registry, wiring: Wiring, reactor: Arc<Reactor>, stats: Stats) -> Self {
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
                let (request, mut reply) = (Request::read(&request)?, Vec::new());
                let status = self.process(&request, call, &mut reply)? as i32;
                let BatchRequest { request_id, job_id, .. } = request.head;
                BatchReply {
                    request_id,
                    job_id,
                    data: None,
                    metrics: metrics(started, size + reply.len()),
                    status,
                }
                .encode(&mut reply)?;
                reply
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

    /// Appends the effects to `reply`, if the status is `Ok`.
    fn process(
        &self,
        request: &Request<'_>,
        call: &Call<'_>,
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
        let outcome = job
            .bind(&head.streams, &resources)
            .and_then(|bound| self.run(&bound, request, call, reply));
        outcome.inspect_err(|error| {
            self.stats.lock().computation(job.definition.id).record_error(&error.to_string())
        })?;
        Ok(ResponseStatus::Ok)
    }

    fn run(
        &self,
        bound: &Bound,
        request: &Request<'_>,
        call: &Call<'_>,
        reply: &mut Vec<u8>,
    ) -> Result {
        let (contract, started) = (bound.job.contract(), Instant::now());
        let (watermarks, now) = (
            request.watermarks(contract),
            call.now.unwrap_or_else(|| Timestamp::from(SystemTime::now()).as_secs()),
        );
        let mut batch = request
            .batch(bound, &watermarks, now)
            .at(|| format!("computation `{}`", contract.id))?;
        batch.budget = call.deadline.map(|deadline| deadline / 5 * 4);
        let effects = self.reactor.process(&bound.job, &batch).map_err(|failure| failure.error)?;
        reply::write(bound, request, &batch, &effects, reply);

        let mut tally = Tally::default();
        tally.add(contract, &batch, &effects, started.elapsed());
        let mut figures = self.stats.lock();
        for (index, output) in contract.streams_in(Role::Output) {
            let sent = effects
                .messages
                .iter()
                .filter(|message| message.stream as usize == index && message.distribute);
            *figures.streams.entry(output.id.clone()).or_default() += sent.count() as u64;
        }
        let own = figures.computation(&contract.id);
        own.record(&tally, bound.job.definition().counters);
        own.watermark_lag_seconds = request
            .head
            .watermarks
            .iter()
            .map(|stream| stream.watermark)
            .min()
            .filter(|&time| time > 0)
            .map(|time| now.saturating_sub(time));
        Ok(())
    }
}
