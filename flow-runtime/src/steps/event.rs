use std::time::Duration;

/// What a [listener](super::FlowExecutor::listener) is told.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FlowEvent {
    /// The flow has begun, or has been resumed.
    Started,
    /// All steps are confirmed.
    Completed,
    /// The flow has failed, and its compensations have run.
    Failed,
    /// The flow was cancelled.
    Cancelled,
    /// After a revert, the flow checks its steps again from the first.
    Restarting,
    /// The step is being prepared.
    StepStarted,
    /// An attempt has failed, and another follows after this delay.
    StepRetrying(Duration),
    /// The last allowed attempt has failed, with an error that would otherwise be retried.
    StepRetriesExhausted,
    /// The service has taken the request.
    StepSubmitted,
    /// The step has reached this level of confirmation.
    StepAccepted(u32),
    /// The step is confirmed.
    StepCompleted,
    /// The service has taken the step back.
    StepReverted,
    /// The step will be sent anew, under a new key.
    StepRedoing,
    /// The step has failed for good.
    StepFailed,
    /// The step has been undone.
    StepCompensated,
}
