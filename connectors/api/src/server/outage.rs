//! Waiting for a server that cannot be reached.

use std::fmt;
use std::time::{Duration, Instant};

use flow_core::Result;
use flow_core::retry::RetryPolicy;

use crate::ConnectorContext;

/// How long a run that does not follow its input waits at its start. A wrong address looks the same.
const START_PATIENCE: Duration = Duration::from_secs(30);
const LOOK_FOR_STOP: Duration = Duration::from_millis(20);

/// The run was stopped before it had begun.
#[derive(Debug)]
pub struct Stopped;

impl fmt::Display for Stopped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("stopped while waiting for a server")
    }
}

impl std::error::Error for Stopped {}

pub fn endless_retries() -> Result<RetryPolicy> {
    RetryPolicy::builder()
        .max_attempts(u32::MAX)
        .initial_delay(Duration::from_millis(100))
        .max_delay(Duration::from_secs(5))
        .build()
}

/// Makes the first connection of a run. A permanent error ends the wait at once.
pub fn await_server<T>(
    context: &ConnectorContext,
    connect: impl FnMut() -> Result<T>,
) -> Result<T> {
    wait_for(context, (!context.is_following()).then_some(START_PATIENCE), connect)
}

/// The same for a server that has answered before, which is waited for until the run stops.
pub fn await_in_run<T>(context: &ConnectorContext, call: impl FnMut() -> Result<T>) -> Result<T> {
    wait_for(context, None, call)
}

fn wait_for<T>(
    context: &ConnectorContext,
    patience: Option<Duration>,
    mut connect: impl FnMut() -> Result<T>,
) -> Result<T> {
    let policy = endless_retries()?;
    let started = Instant::now();
    let mut attempts = 0;
    loop {
        let error = match connect() {
            Ok(connected) => {
                context.report_recovery();
                return Ok(connected);
            }
            Err(error) => error,
        };
        attempts += 1;
        if !policy.should_retry(&error, attempts) {
            return Err(error);
        }
        if patience.is_some_and(|patience| started.elapsed() > patience) {
            return Err(
                error.context(format!("no answer in {START_PATIENCE:?}; check the address"))
            );
        }
        context.report_outage(&error);
        let next = Instant::now() + policy.delay_after(attempts);
        while Instant::now() < next {
            if context.is_asked_to_stop() || context.is_stopping() {
                return Err(Stopped.into());
            }
            std::thread::sleep(LOOK_FOR_STOP);
        }
    }
}
