//! The calls of a handler that one call of an operator's timer makes.

use super::micros::{self, Micros};
use crate::function::{Context, Output};
use crate::seam::{Delivered, DeliveryFailure, catch_panic};
use crate::wording::shorten;
use crate::{Error, Result};

/// So many make one call, and the timer is then set again.
pub(super) const MOST: usize = 4096;

/// They are numbered, so that the host can have one that fails skipped.
#[derive(Default)]
pub(super) struct Deliveries {
    pub count: u32,
}

impl Deliveries {
    /// Makes the next call, whose output gets the event time `time`.
    #[inline]
    pub fn call(
        &mut self,
        time: Micros,
        (out, cx): (&mut Output<'_>, &Context<'_>),
        handle: impl FnOnce(&mut Output<'_>) -> Result,
        describe: impl FnOnce() -> Result<Delivered>,
    ) -> Result {
        let number = self.count;
        self.count += 1;
        if cx.scope.batch.state.has_set_aside(cx.input()?.1, number) {
            return Ok(());
        }
        let first = out.emitted();
        if let Err(error) = catch_panic(|| handle(out).and_then(|()| out.check())) {
            let delivered = describe()?;
            let cause = format!("{}: {error}", shorten(delivered.row.clone(), 200));
            return Err(Error::new(error.kind(), DeliveryFailure { number, delivered, cause }));
        }
        out.date_from(first, micros::event_time_of(time));
        Ok(())
    }
}
