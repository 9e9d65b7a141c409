//! A computation whose code is in the companion.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use flow_core::error::Place;
use flow_core::seam::{Batch, Contract, Effects, Failure};
use flow_core::spec::Pipeline;
use flow_core::wording::choices;
use flow_core::yson::{self, Yson};
use flow_core::{Result, bail};

use super::guid::new_guid;
use super::process::{Process, unavailable};
use super::reply;
use super::request::Requests;
use super::resources::Incarnations;
use crate::cluster::protocol::*;
use crate::engine::{Node, Plan, Processor, Unavailable};

/// One computation's code, in the companion.
struct Remote {
    incarnations: Arc<Incarnations>,
    contract: Contract,
    requests: Requests,
    /// A job sends one batch at a time, so each thread has its own; and whether it has been put.
    jobs: Vec<(Guid, AtomicBool)>,
}

/// A processor for each node that has code.
pub fn connect(
    process: Process,
    pipeline: &Pipeline,
    plan: &Plan,
    threads: usize,
) -> Result<Vec<Option<Box<dyn Processor>>>> {
    let info: InfoReply = process.call("CompanionInfo", &(), None)?;
    let info: Yson = yson::from_slice(&info.payload).at(|| "the companion's description")?;
    let known = info.get("computations").and_then(Yson::as_map).cloned().unwrap_or_default();
    let incarnations = Arc::new(Incarnations::new(process, pipeline));
    let remote = |node: &Node| {
        let id = &node.spec.id;
        if known.get(id).is_none() {
            bail!(
                "the companion has no computation `{id}`; {}",
                choices(id, known.iter().filter_map(|(id, _)| str::from_utf8(id).ok()))
            );
        }
        let requests = Requests::new(pipeline, node, incarnations.references(&node.spec.resources))
            .at(|| format!("computation `{id}`"))?;
        let jobs = (0..threads).map(|_| (new_guid(), AtomicBool::new(false))).collect();
        Ok(Box::new(Remote {
            incarnations: Arc::clone(&incarnations),
            contract: node.contract.clone(),
            requests,
            jobs,
        }) as Box<dyn Processor>)
    };
    plan.nodes.iter().map(|node| node.spec.has_code().then(|| remote(node)).transpose()).collect()
}

impl Remote {
    fn exchange(&self, batch: &Batch<'_>) -> Result<Effects> {
        let (job_id, is_put) =
            &self.jobs[rayon::current_thread_index().unwrap_or(0) % self.jobs.len()];
        let (process, info) = (&self.incarnations.process, &self.requests.info);
        if !is_put.swap(true, Ordering::Relaxed) {
            self.incarnations.init(&info.resources).map_err(unavailable)?;
            let request = PutJobRequest {
                request_id: new_guid(),
                job_id: *job_id,
                computation_id: self.contract.id.clone(),
                job_info: info.clone(),
            };
            if process.call::<PutJobReply>("PutJob", &request, None).map_err(unavailable)?.status()
                != ResponseStatus::Ok
            {
                return Err(unavailable(format!(
                    "the companion refused the job of `{}`",
                    self.contract.id
                )));
            }
        }
        let (mut request, sent) = self.requests.batch(&self.contract, batch, *job_id)?;
        // Each restart of the companion loses its jobs and its resources anew.
        for _ in 0..10 {
            request.request_id = new_guid();
            let reply: BatchReply = process.call("ProcessBatch", &request, Some(batch.now))?;
            match reply.status() {
                _ if reply.request_id != request.request_id => {
                    return Err(unavailable(
                        "the companion did not echo `request_id`, which would abort a worker",
                    ));
                }
                ResponseStatus::Ok => {
                    return reply::read(
                        &self.contract,
                        batch,
                        &sent,
                        reply.data.unwrap_or_default(),
                    )
                    .at(|| format!("computation `{}`", self.contract.id));
                }
                ResponseStatus::Failed => bail!(
                    "computation `{}`: the companion reported an error with no text",
                    self.contract.id
                ),
                ResponseStatus::JobNotFound => {}
                ResponseStatus::ResourceNotInitialized => {
                    self.incarnations.init(&info.resources).map_err(unavailable)?
                }
            }
            request.job_info = Some(info.clone());
        }
        Err(unavailable(format!("the companion keeps losing the job of `{}`", self.contract.id)))
    }
}

impl Processor for Remote {
    fn process(&self, batch: &Batch<'_>) -> Result<Effects, Failure> {
        let mut effects = self.exchange(batch).map_err(|error| {
            match error.to_string().starts_with("computation `")
                || error.downcast_ref::<Unavailable>().is_some()
            {
                true => Failure { input: None, error },
                // Another SDK's text does not say where.
                false => self.contract.blame(batch, None, error),
            }
        })?;
        self.contract.settle(batch, &mut effects).map(|()| effects)
    }
}
