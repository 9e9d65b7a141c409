use std::any::type_name;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use flow_core::definition::Instance;
use flow_core::error::Place;
use flow_core::wording::choices;
use flow_core::yson::Yson;
use flow_core::{Error, ErrorKind, Result, bail};
use flow_host::lock;
use serde::de::DeserializeOwned;

/// What a [`Step`](super::Step) knows of its flow.
pub struct StepContext {
    pub(super) flow_id: String,
    pub(super) key: String,
    pub(super) attempt: u32,
    /// The earlier steps, each with its output if that is known yet.
    pub(super) outputs: Vec<(String, Option<Yson>)>,
    pub(super) components: BTreeMap<String, Arc<Instance>>,
    pub(super) consumed: Mutex<BTreeSet<String>>,
    pub(super) has_no_compensation: AtomicBool,
}

impl StepContext {
    /// The flow's id.
    pub fn flow_id(&self) -> &str {
        &self.flow_id
    }

    /// Made of the flow's id and the step's, and so the same on every attempt and after a crash.
    ///
    /// A compensation has a key of its own, and so has a step that is redone after a revert.
    pub fn idempotency_key(&self) -> &str {
        &self.key
    }

    /// Which attempt this is, from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The output of an earlier step. Reading it makes this step depend on that one.
    pub fn output<T: DeserializeOwned>(&self, step: &str) -> Result<T> {
        match self.outputs.iter().find(|(id, _)| id == step) {
            Some((_, Some(output))) => {
                lock(&self.consumed).insert(step.to_owned());
                let parsed =
                    output.parse().map_err(|error| Error::new(ErrorKind::Permanent, error));
                parsed.at(|| format!("the output of step `{step}`"))
            }
            Some((_, None)) => {
                bail!("step `{step}` has not been sent yet; in batch mode, give it `predict`")
            }
            None => bail!(
                "there is no earlier step `{step}`; {}",
                choices(step, self.outputs.iter().map(|(id, _)| id.as_str()))
            ),
        }
    }

    /// A component of the executor, such as a client or a credential.
    pub fn component<T: ?Sized + Send + Sync + 'static>(&self, name: &str) -> Result<Arc<T>> {
        let Some(component) = self.components.get(name) else {
            bail!(
                "the executor has no component `{name}`; {}",
                choices(name, self.components.keys().map(String::as_str))
            );
        };
        match component.downcast_ref() {
            Some(component) => Ok(Arc::clone(component)),
            None => bail!("the component `{name}` is not a `{}`", type_name::<T>()),
        }
    }

    /// The steps whose outputs have been read.
    pub(super) fn consumed_steps(&self) -> Vec<String> {
        lock(&self.consumed).iter().cloned().collect()
    }

    pub(super) fn note_no_compensation(&self) {
        self.has_no_compensation.store(true, Ordering::Relaxed);
    }
}
