//! A timer that can be moved and cancelled.
//!
//! A cluster's timers can be neither. So the time is kept as state, and a timer that fires before
//! it is set again. Moving a deadline later therefore sets no timer at all.

use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::{Context, Output, State, Timer};
use crate::Result;
use crate::spec::TimeKind;
use crate::time::Timestamp;

/// A field that declares one timer per key, which can be moved and cancelled:
/// `#[timer("name", event_time)]`. It fires in [`TimerFunction`](super::TimerFunction).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deadline(pub(crate) usize);

/// One key's [`Deadline`].
#[derive(Serialize, Deserialize)]
pub struct DeadlineState {
    due: Timestamp,
    /// The trigger of the timer that it counts on.
    armed: Timestamp,
}

/// For [`Fired::is`](super::Fired::is).
impl From<Deadline> for Timer {
    fn from(deadline: Deadline) -> Self {
        Self(deadline.0)
    }
}

impl Deadline {
    /// Makes it fire at `time`, and not when it was to before.
    pub fn set(self, time: Timestamp, out: &mut Output<'_>, cx: &Context<'_>) -> Result {
        let mut state = self.state(cx)?.get(cx)?;
        match &mut *state {
            Some(set) if set.armed <= time => set.due = time,
            other => *other = Some(self.arm(time, out, cx)),
        }
        Ok(())
    }

    /// Keeps it from firing.
    pub fn cancel(self, cx: &Context<'_>) -> Result {
        self.state(cx)?.get(cx)?.take();
        Ok(())
    }

    /// When it is to fire, if it is set.
    pub fn get(self, cx: &Context<'_>) -> Result<Option<Timestamp>> {
        Ok(self.state(cx)?.get(cx)?.as_ref().map(|set| set.due))
    }

    fn state(self, cx: &Context<'_>) -> Result<State<DeadlineState>> {
        let index = cx.scope.bindings.deadlines.get(self.0).copied().flatten();
        Ok(State(index.ok_or("the deadline belongs to another computation")?, PhantomData))
    }

    fn arm(self, due: Timestamp, out: &mut Output<'_>, cx: &Context<'_>) -> DeadlineState {
        let bindings = cx.scope.bindings;
        let clock = bindings.contract.streams[bindings.timers[self.0] as usize].clock;
        let timer = out.set_timer(Timer(self.0), due);
        // Or one that has been moved would still hold the watermark at the message that set it.
        if clock == Some(TimeKind::EventTime) {
            timer.event_time(due);
        }
        DeadlineState { due, armed: due }
    }

    /// Whether the handler is to see the timer that is being handled. Any but a deadline's it is.
    pub(crate) fn is_reached(out: &mut Output<'_>, cx: &Context<'_>) -> Result<bool> {
        let (_, input) = cx.input()?;
        let bindings = cx.scope.bindings;
        let timer = bindings.timers.iter().position(|&stream| stream == input.stream);
        let Some(deadline) = timer.filter(|&timer| bindings.deadlines[timer].is_some()).map(Self)
        else {
            return Ok(true);
        };
        let trigger = Timestamp::from_secs(input.trigger);
        let mut state = deadline.state(cx)?.get(cx)?;
        if state.take_if(|set| set.due <= trigger).is_some() {
            return Ok(true);
        }
        if let Some(set) = state.as_mut().filter(|set| set.armed <= trigger) {
            *set = deadline.arm(set.due, out, cx);
        }
        Ok(false)
    }
}
