//! One live timer for a key, however many rows it has.

use serde::{Deserialize, Serialize};

use super::micros::{self, Micros};
use crate::Result;
use crate::function::{Context, Output, Timer};
use crate::time::Timestamp;

/// The trigger and the event time of the timer that a key counts on. A trigger of 0 means none.
///
/// Timers cannot be cancelled. One that was overtaken by an earlier one finds nothing due.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Alarm(u64, u64);

impl Alarm {
    pub fn is_set(self) -> bool {
        self.0 > 0
    }

    /// Sees to it that a timer fires once time reaches `due`, and holds the watermark at `hold`.
    #[inline]
    pub fn set(&mut self, due: Micros, hold: Micros, out: &mut Output<'_>) {
        let mut trigger = micros::trigger_for(due);
        let mut event_time = micros::event_time_of(hold);
        if let Self(set @ 1.., held) = *self {
            if set <= trigger && held <= event_time {
                return;
            }
            trigger = trigger.min(set);
            event_time = event_time.min(held);
        }
        *self = Self(trigger, event_time);
        out.set_timer(Timer(0), Timestamp::from_secs(trigger))
            .event_time(Timestamp::from_secs(event_time));
    }

    /// Notes the timer that is being handled, and returns its trigger.
    pub fn ring(&mut self, cx: &Context<'_>) -> Result<Micros> {
        let trigger = cx.input()?.1.trigger;
        if trigger >= self.0 {
            *self = Self::default();
        }
        Ok(micros::from_secs(trigger))
    }
}
