//! What follows a batch that has failed. It has left no trace, so any part of it may run again.

use flow_core::seam::{DeliveryFailure, Failure};

use crate::processor::Unavailable;

/// What is known beside the failure itself.
#[derive(Clone, Copy)]
pub struct FailedBatch {
    pub inputs: usize,
    /// Whether its code reaches outside, so that its calls should not be repeated needlessly.
    pub calls_out: bool,
    /// Whether the run takes dead letters.
    pub skips_failures: bool,
}

#[derive(Debug, PartialEq)]
pub enum Recovery {
    /// The code cannot be reached, so no input is to blame.
    GiveUp,
    /// The run stops at the input that the failure names.
    StopAtCulprit,
    /// One thing that the timer at this index delivers becomes a dead letter, and the timer runs again.
    SkipDelivery(usize),
    /// The first input is to blame, and those after it go on.
    RejectFirst,
    /// So many inputs run by themselves first. That brings the culprit to the front, sooner or later.
    Narrow(usize),
}

impl Recovery {
    pub fn after(failure: &Failure, batch: FailedBatch) -> Self {
        if failure.error.downcast_ref::<Unavailable>().is_some() {
            return Self::GiveUp;
        }
        let is_delivery = failure.error.downcast_ref::<DeliveryFailure>().is_some();
        match failure.input.map(|culprit| culprit as usize) {
            Some(timer) if is_delivery && batch.skips_failures => Self::SkipDelivery(timer),
            Some(_) if batch.calls_out && !batch.skips_failures => Self::StopAtCulprit,
            Some(0) => Self::RejectFirst,
            _ if batch.inputs == 1 => Self::RejectFirst,
            Some(culprit) => Self::Narrow(culprit),
            None => Self::Narrow(batch.inputs / 2),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BATCH: FailedBatch = FailedBatch { inputs: 10, calls_out: false, skips_failures: false };

    fn after(input: Option<u32>, batch: FailedBatch) -> Recovery {
        Recovery::after(&Failure { input, error: "it failed".into() }, batch)
    }

    #[test]
    fn a_batch_is_narrowed_until_its_culprit_is_first() {
        assert_eq!(after(Some(7), BATCH), Recovery::Narrow(7));
        assert_eq!(after(None, BATCH), Recovery::Narrow(5));
        assert_eq!(after(Some(0), BATCH), Recovery::RejectFirst);
        assert_eq!(after(None, FailedBatch { inputs: 1, ..BATCH }), Recovery::RejectFirst);
    }

    #[test]
    fn calls_to_the_outside_are_not_repeated_for_a_run_that_stops_anyway() {
        let calling = FailedBatch { calls_out: true, ..BATCH };
        assert_eq!(after(Some(7), calling), Recovery::StopAtCulprit);
        assert_eq!(
            after(Some(7), FailedBatch { skips_failures: true, ..calling }),
            Recovery::Narrow(7)
        );
    }
}
