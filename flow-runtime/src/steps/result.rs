//! A flow's progress, which is also what a store keeps.

use std::time::{Duration, SystemTime};

use flow_core::error::Place;
use flow_core::yson::Yson;
use flow_core::{Error, ErrorKind, Result, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Where a flow stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FlowStatus {
    /// Spawned, and not yet begun.
    Pending,
    /// Under way.
    InProgress,
    /// Every step is confirmed.
    Completed,
    /// A step failed for good, or the store did.
    Failed,
    /// Stopped, with nothing undone. With a store it can be resumed.
    Cancelled,
}

/// Where a step stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepStatus {
    /// It has no receipt yet.
    #[default]
    Pending,
    /// It has a receipt, and is not confirmed.
    Submitted,
    /// It is confirmed.
    Completed,
    /// It failed for good. It keeps its receipt, if it got one.
    Failed,
    /// The service took it back, and it was not redone.
    Reverted,
    /// It was undone, since a later one failed.
    Compensated,
}

/// An error in a form that can be stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Fault {
    kind: ErrorKind,
    text: String,
}

impl Fault {
    pub fn of(error: &Error) -> Self {
        Self { kind: error.kind(), text: error.to_string() }
    }

    fn error(&self) -> Error {
        Error::new(self.kind, self.text.as_str())
    }
}

/// What became of a flow. A failed flow is a result too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FlowResult {
    pub(super) id: String,
    pub(super) status: FlowStatus,
    pub(super) started: SystemTime,
    pub(super) ended: SystemTime,
    pub(super) steps: Vec<FlowStepResult>,
    pub(super) rollbacks: u32,
    /// Set before compensating, so that a resumed flow goes on with that.
    pub(super) fault: Option<Fault>,
}

/// What became of a step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FlowStepResult {
    pub(super) id: String,
    pub(super) status: StepStatus,
    pub(super) receipt: Option<String>,
    pub(super) output: Yson,
    pub(super) inputs: Vec<String>,
    pub(super) fault: Option<Fault>,
    pub(super) attempts: u32,
    pub(super) ended: Option<SystemTime>,
    /// How often it has been redone, and the failed attempts since.
    pub(super) generation: u32,
    pub(super) failures: u32,
    #[serde(rename = "is_settled")]
    pub(super) has_nothing_to_undo: bool,
}

impl FlowResult {
    /// The flow's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Completed, failed or cancelled.
    pub fn status(&self) -> FlowStatus {
        self.status
    }

    /// Whether it completed.
    pub fn is_success(&self) -> bool {
        self.status == FlowStatus::Completed
    }

    /// When it first began. Neither a restart nor resuming changes that.
    pub fn started(&self) -> SystemTime {
        self.started
    }

    /// When it ended.
    pub fn ended(&self) -> SystemTime {
        self.ended
    }

    /// The time between the two.
    pub fn duration(&self) -> Duration {
        self.ended.duration_since(self.started).unwrap_or_default()
    }

    /// The receipts of the steps that have one, in order.
    pub fn receipts(&self) -> Vec<&str> {
        self.steps.iter().filter_map(FlowStepResult::receipt).collect()
    }

    /// Every declared step, reached or not.
    pub fn steps(&self) -> &[FlowStepResult] {
        &self.steps
    }

    /// The step with this id.
    pub fn step(&self, id: &str) -> Option<&FlowStepResult> {
        self.steps.iter().find(|step| step.id == id)
    }

    /// The step that failed the flow.
    pub fn failed_step(&self) -> Option<&FlowStepResult> {
        self.steps
            .iter()
            .find(|step| matches!(step.status, StepStatus::Failed | StepStatus::Reverted))
    }

    /// How many steps are confirmed, and not undone.
    pub fn completed_steps(&self) -> usize {
        self.steps.iter().filter(|step| step.status == StepStatus::Completed).count()
    }

    /// How many steps the flow declares.
    pub fn total_steps(&self) -> usize {
        self.steps.len()
    }

    /// Why it failed.
    pub fn error(&self) -> Option<Error> {
        self.fault.as_ref().map(Fault::error)
    }

    /// Whether running it again does nothing.
    pub(super) fn is_final(&self) -> bool {
        matches!(self.status, FlowStatus::Completed | FlowStatus::Failed)
    }
}

impl FlowStepResult {
    /// The step's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Where it stands.
    pub fn status(&self) -> StepStatus {
        self.status
    }

    /// Its receipt, if it was submitted.
    pub fn receipt(&self) -> Option<&str> {
        self.receipt.as_deref()
    }

    /// Its output. It is an error if it was not submitted, or if that is no `T`.
    pub fn output<T: DeserializeOwned>(&self) -> Result<T> {
        if self.receipt.is_none() {
            bail!("step `{}` was not submitted, so it has no output", self.id);
        }
        self.output.parse().at(|| format!("the output of step `{}`", self.id))
    }

    /// The steps whose outputs it read.
    pub fn inputs(&self) -> &[String] {
        &self.inputs
    }

    /// Why it failed, or why its compensation did.
    pub fn error(&self) -> Option<Error> {
        self.fault.as_ref().map(Fault::error)
    }

    /// How many attempts were made in all.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// When it was confirmed, or failed.
    pub fn ended(&self) -> Option<SystemTime> {
        self.ended
    }
}
