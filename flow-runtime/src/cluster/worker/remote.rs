//! A computation whose code is in the companion.

use std::sync::{Arc, Mutex};

use flow_core::assembly::Pipeline;
use flow_core::error::Place;
use flow_core::seam::{Batch, Contract, Effects, Failure};
use flow_core::spec::ComputationSpec;
use flow_core::wording::choices;
use flow_core::yson::{self, Map, Yson};
use flow_core::{Error, Result, bail};
use flow_engine::{Node, Plan, Processor, Unavailable};
use flow_host::lock;

use super::guid::new_guid;
use super::process::{Process, unavailable};
use super::reply;
use super::request::Requests;
use super::resources::Incarnations;
use crate::cluster::protocol::*;

/// Each restart of the companion loses its jobs and its resources anew.
const ATTEMPTS: usize = 10;

/// One computation's code, in the companion.
struct Remote {
    incarnations: Arc<Incarnations>,
    contract: Contract,
    requests: Requests,
    /// The one job, which has all the keys.
    job_id: Guid,
    /// Locked for each batch, since a job sends one at a time.
    is_put: Mutex<bool>,
    /// What all the partitions that the config asks for may have pending.
    most_timers: Option<u64>,
}

/// A processor for each node that has code.
pub fn connect(
    process: Process,
    pipeline: &Pipeline,
    plan: &Plan,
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
        let Some(described) = known.get(id) else {
            let ids = known.iter().filter_map(|(id, _)| str::from_utf8(id).ok());
            bail!("the companion has no computation `{id}`; {}", choices(id, ids));
        };
        let takes_ids = described
            .get("supports_function_ids")
            .is_some_and(|flag| flag.parse().unwrap_or(false));
        if node.spec.has_function_ids() && !takes_ids {
            bail!(
                "{}/parameters/function_ids: the companion does not support it, so a worker would fail the job; take it out",
                node.spec.path()
            );
        }
        let remote = Remote::new(Arc::clone(&incarnations), pipeline, node)?;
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
    fn new(incarnations: Arc<Incarnations>, pipeline: &Pipeline, node: &Node) -> Result<Self> {
        let resources = incarnations.references(&node.spec.resources);
        let requests = Requests::new(pipeline, node, resources)
            .at(|| format!("computation `{}`", node.spec.id))?;
        let ComputationSpec { timer_limit, partitions, pages_timers, .. } = node.spec;
        Ok(Self {
            incarnations,
            contract: node.contract.clone(),
            requests,
            job_id: new_guid(),
            is_put: Mutex::default(),
            most_timers: (!pages_timers).then(|| timer_limit.saturating_mul(partitions) as u64),
        })
    }

    fn init_resources(&self) -> Result {
        self.incarnations.init(&self.requests.info.resources).map_err(unavailable)
    }

    fn put(&self) -> Result {
        let id = &self.contract.id;
        let request = PutJobRequest {
            request_id: new_guid(),
            job_id: self.job_id,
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
        let (request, sent) = self.requests.batch(&self.contract, batch, self.job_id)?;
        let data = self.send(request, batch.now)?;
        let effects = reply::read(&self.contract, batch, &sent, data)
            .at(|| format!("computation `{}`", self.contract.id))?;
        check_state_sizes(&self.contract, batch, &effects)?;
        Ok(effects)
    }

    fn send(&self, mut request: BatchRequest, now: u64) -> Result<BatchData> {
        let mut is_put = lock(&self.is_put);
        if !*is_put {
            self.init_resources()?;
            self.put()?;
            *is_put = true;
        }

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
        self.contract.validate(batch, &mut effects)?;
        Ok(effects)
    }

    fn check_timers(&self, pending: u64) -> Result {
        match self.most_timers {
            Some(most) if pending > most => bail!(
                "dynamic_spec/computations/{}: {pending} timers are pending, and a worker fails a job past {most}; \
                 raise `timer_store_count_limit`, or `desired_partition_count` in `parameters`",
                self.contract.id
            ),
            _ => Ok(()),
        }
    }
}
