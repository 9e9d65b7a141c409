//! A computation whose code is in the companion.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use flow_core::assembly::Pipeline;
use flow_core::error::Place;
use flow_core::seam::{Batch, Contract, Effects, Failure};
use flow_core::wording::choices;
use flow_core::yson::{self, Map, Yson};
use flow_core::{Error, Result, bail};

use super::guid::new_guid;
use super::process::{Process, unavailable};
use super::reply;
use super::request::Requests;
use super::resources::Incarnations;
use crate::cluster::protocol::*;
use crate::engine::{Node, Plan, Processor, Unavailable};

/// Each restart of the companion loses its jobs and its resources anew.
const ATTEMPTS: usize = 10;

/// One computation's code, in the companion.
struct Remote {
    incarnations: Arc<Incarnations>,
    contract: Contract,
    requests: Requests,
    /// A job sends one batch at a time, so each thread has its own.
    jobs: Vec<RemoteJob>,
}

struct RemoteJob {
    id: Guid,
    is_put: AtomicBool,
}

/// A processor for each node that has code.
pub fn connect(
    process: Process,
    pipeline: &Pipeline,
    plan: &Plan,
    threads: usize,
) -> Result<Vec<Option<Box<dyn Processor>>>> {
    let known = known_computations(&process)?;
    let incarnations = Arc::new(Incarnations::new(process, pipeline));

    let mut processors: Vec<Option<Box<dyn Processor>>> = Vec::new();
    for node in &plan.nodes {
        if !node.spec.has_code() {
            processors.push(None);
            continue;
        }
        let id = &node.spec.id;
        if known.get(id).is_none() {
            let ids = known.iter().filter_map(|(id, _)| str::from_utf8(id).ok());
            bail!("the companion has no computation `{id}`; {}", choices(id, ids));
        }
        let remote = Remote::new(Arc::clone(&incarnations), pipeline, node, threads)?;
        processors.push(Some(Box::new(remote)));
    }
    Ok(processors)
}

fn known_computations(process: &Process) -> Result<Map> {
    let reply: InfoReply = process.call("CompanionInfo", &(), None)?;
    let info: Yson = yson::from_slice(&reply.payload).at(|| "the companion's description")?;
    Ok(info.get("computations").and_then(Yson::as_map).cloned().unwrap_or_default())
}

impl Remote {
    fn new(
        incarnations: Arc<Incarnations>,
        pipeline: &Pipeline,
        node: &Node,
        threads: usize,
    ) -> Result<Self> {
        let resources = incarnations.references(&node.spec.resources);
        let requests = Requests::new(pipeline, node, resources)
            .at(|| format!("computation `{}`", node.spec.id))?;
        let jobs =
            (0..threads).map(|_| RemoteJob { id: new_guid(), is_put: AtomicBool::new(false) });
        Ok(Self { incarnations, contract: node.contract.clone(), requests, jobs: jobs.collect() })
    }

    fn init_resources(&self) -> Result {
        self.incarnations.init(&self.requests.info.resources).map_err(unavailable)
    }

    fn put(&self, job_id: Guid) -> Result {
        let id = &self.contract.id;
        let request = PutJobRequest {
            request_id: new_guid(),
            job_id,
            computation_id: id.clone(),
            job_info: self.requests.info.clone(),
        };
        let reply: PutJobReply =
            self.incarnations.process.call("PutJob", &request, None).map_err(unavailable)?;
        if reply.status() != ResponseStatus::Ok {
            return Err(unavailable(format!("the companion refused the job of `{id}`")));
        }
        Ok(())
    }

    fn exchange(&self, batch: &Batch<'_>) -> Result<Effects> {
        let job = &self.jobs[rayon::current_thread_index().unwrap_or(0) % self.jobs.len()];
        if !job.is_put.swap(true, Ordering::Relaxed) {
            self.init_resources()?;
            self.put(job.id)?;
        }

        let (request, sent) = self.requests.batch(&self.contract, batch, job.id)?;
        let data = self.send(request, batch.now)?;
        reply::read(&self.contract, batch, &sent, data)
            .at(|| format!("computation `{}`", self.contract.id))
    }

    fn send(&self, mut request: BatchRequest, now: u64) -> Result<BatchData> {
        let id = &self.contract.id;
        for _ in 0..ATTEMPTS {
            request.request_id = new_guid();
            let reply: BatchReply =
                self.incarnations.process.call("ProcessBatch", &request, Some(now))?;
            if reply.request_id != request.request_id {
                return Err(unavailable(
                    "the companion did not echo `request_id`, which would abort a worker",
                ));
            }

            match reply.status() {
                ResponseStatus::Ok => return Ok(reply.data.unwrap_or_default()),
                ResponseStatus::Failed => {
                    bail!("computation `{id}`: the companion reported an error with no text")
                }
                ResponseStatus::JobNotFound => {}
                ResponseStatus::ResourceNotInitialized => self.init_resources()?,
            }
            request.job_info = Some(self.requests.info.clone());
        }
        Err(unavailable(format!("the companion keeps losing the job of `{id}`")))
    }

    fn failure(&self, batch: &Batch<'_>, error: Error) -> Failure {
        let names_its_place = error.to_string().starts_with("computation `");
        if names_its_place || error.downcast_ref::<Unavailable>().is_some() {
            return Failure { input: None, error };
        }
        // Another SDK's text does not say where.
        self.contract.blame(batch, None, error)
    }
}

impl Processor for Remote {
    fn process(&self, batch: &Batch<'_>) -> Result<Effects, Failure> {
        let mut effects = self.exchange(batch).map_err(|error| self.failure(batch, error))?;
        self.contract.settle(batch, &mut effects)?;
        Ok(effects)
    }
}
