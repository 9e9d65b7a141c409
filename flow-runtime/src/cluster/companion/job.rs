//! A job that a worker has put here.

use std::sync::{Arc, Mutex, Weak};

use flow_core::definition::Definition;
use flow_core::error::Place;
use flow_core::job::Job;
use flow_core::schema::Schema;
use flow_core::seam::{Contract, Wiring};
use flow_core::spec::ComputationSpec;
use flow_core::{Result, bail, yson};
use flow_host::{Loaded, lock};

use crate::cluster::protocol::{JobInfo, Reference, Stream};

pub struct Hosted {
    pub definition: &'static Definition,
    pub references: Vec<Reference>,
    spec: ComputationSpec,
    streams: Vec<Stream>,
    wiring: Wiring,
    /// The last binding, which nearly every batch can use again.
    bound: Mutex<Option<Arc<Bound>>>,
}

/// The code, bound to some streams and to some instances of its resources.
pub struct Bound {
    pub job: Job,
    /// By stream of the contract, its number on the wire.
    pub spec_ids: Vec<Option<i64>>,
    streams: Vec<Stream>,
    /// Weak, so that an idle job does not keep a retired resource loaded.
    resources: Vec<Weak<Loaded>>,
}

impl Bound {
    fn is_to(&self, streams: &[Stream], resources: &[Arc<Loaded>]) -> bool {
        self.streams == streams
            && self.resources.iter().map(Weak::as_ptr).eq(resources.iter().map(Arc::as_ptr))
    }
}

impl Hosted {
    pub fn new(definition: &'static Definition, info: &JobInfo, wiring: Wiring) -> Result<Self> {
        let spec = yson::from_slice(&info.spec).at(|| "spec")?;
        let dynamic = yson::from_slice(&info.dynamic_spec).at(|| "dynamic spec")?;
        let spec = ComputationSpec::from_yson(definition.id, &spec, &dynamic)?;
        if spec.is_source() != definition.family.is_source() {
            bail!(
                "its class {} does not fit the code at {}; run `check`",
                spec.class_name,
                definition.location
            );
        }

        let wiring = Wiring {
            parameters: spec.parameters.clone(),
            dynamic_parameters: spec.dynamic_parameters.clone(),
            ..wiring
        };
        Ok(Self {
            definition,
            references: info.resources.iter().map(Reference::from).collect(),
            spec,
            streams: info.streams.clone(),
            wiring,
            bound: Mutex::default(),
        })
    }

    /// A source's batch brings `streams` of its own. `resources` go with [`Self::references`].
    pub fn bind(&self, streams: &[Stream], resources: &[Arc<Loaded>]) -> Result<Arc<Bound>> {
        let streams = if streams.is_empty() { &self.streams } else { streams };
        let last = lock(&self.bound).clone();
        if let Some(bound) = last.filter(|bound| bound.is_to(streams, resources)) {
            return Ok(bound);
        }

        let bound = Arc::new(self.bind_anew(streams, resources)?);
        *lock(&self.bound) = Some(Arc::clone(&bound));
        Ok(bound)
    }

    fn bind_anew(&self, streams: &[Stream], resources: &[Arc<Loaded>]) -> Result<Bound> {
        let read = |stream: &Stream| {
            yson::from_slice::<Schema>(&stream.schema)
                .at(|| format!("computation `{}`, schema of `{}`", self.spec.id, stream.stream_id))
        };
        let schemas = streams.iter().map(read).collect::<Result<Vec<_>>>()?;
        let position = |id: &str| streams.iter().position(|stream| stream.stream_id == id);
        let contract = Contract::new(&self.spec, |id| position(id).map(|at| schemas[at].clone()))?;
        let spec_ids = contract
            .streams
            .iter()
            .map(|stream| position(&stream.id).map(|at| streams[at].stream_spec_id))
            .collect();

        let aliased = self.references.iter().zip(resources).filter_map(|(reference, loaded)| {
            Some((reference.alias.clone()?, Arc::clone(&loaded.instance)))
        });
        let wiring = Wiring { resources: aliased.collect(), ..self.wiring.clone() };

        Ok(Bound {
            job: Job::new(self.definition, contract, &wiring)?,
            spec_ids,
            streams: streams.to_vec(),
            resources: resources.iter().map(Arc::downgrade).collect(),
        })
    }
}
