use std::time::Duration;

use serde::Deserialize;

use crate::{Error, ErrorKind, Result, bail};

/// How the wait grows from one attempt to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Backoff {
    /// 1, 1, 1, 1 times the initial delay.
    Fixed,
    /// 1, 2, 3, 4 times.
    Linear,
    /// 1, 2, 4, 8 times.
    #[default]
    Exponential,
}

/// Which errors are retried, how often, and after how long.
///
/// In configuration it is a table with the names of the [builder](RetryPolicyBuilder)'s methods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "RetryPolicyBuilder")]
pub struct RetryPolicy(RetryPolicyBuilder);

/// Makes a [`RetryPolicy`].
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct RetryPolicyBuilder {
    max_attempts: u32,
    backoff: Backoff,
    initial_delay: Duration,
    max_delay: Duration,
    retry_on_timeout: bool,
    retry_on_network_error: bool,
    jitter: f64,
}

impl Default for RetryPolicyBuilder {
    fn default() -> Self {
        Self {
            max_attempts: 3,
            backoff: Backoff::Exponential,
            initial_delay: Duration::from_secs(1),
            max_delay: Duration::from_secs(30),
            retry_on_timeout: true,
            retry_on_network_error: true,
            jitter: 0.0,
        }
    }
}

impl RetryPolicyBuilder {
    /// How many attempts in all, the first included. The default is 3.
    pub fn max_attempts(self, max_attempts: u32) -> Self {
        Self { max_attempts, ..self }
    }

    /// How the wait grows. The default is exponentially.
    pub fn backoff(self, backoff: Backoff) -> Self {
        Self { backoff, ..self }
    }

    /// The wait after the first attempt. The default is 1 s.
    pub fn initial_delay(self, initial_delay: Duration) -> Self {
        Self { initial_delay, ..self }
    }

    /// The longest wait. The default is 30 s.
    pub fn max_delay(self, max_delay: Duration) -> Self {
        Self { max_delay, ..self }
    }

    /// Whether to retry after [`ErrorKind::Timeout`]. The default is yes.
    pub fn retry_on_timeout(self, retry_on_timeout: bool) -> Self {
        Self { retry_on_timeout, ..self }
    }

    /// Whether to retry after [`ErrorKind::Network`]. The default is yes.
    pub fn retry_on_network_error(self, retry_on_network_error: bool) -> Self {
        Self { retry_on_network_error, ..self }
    }

    /// Shortens each wait at random by up to this share of it, from 0 (the default) to 1.
    pub fn jitter(self, jitter: f64) -> Self {
        Self { jitter, ..self }
    }

    /// The policy, unless its settings contradict each other.
    pub fn build(self) -> Result<RetryPolicy> {
        let Self { initial_delay, max_delay, jitter, .. } = self;
        if self.max_attempts == 0 {
            bail!("`max_attempts` is 0; the first attempt counts, so make it 1 or more");
        }
        if initial_delay > max_delay {
            bail!(
                "`initial_delay` is {initial_delay:?}, past `max_delay` of {max_delay:?}; raise `max_delay`"
            );
        }
        if !(0.0..=1.0).contains(&jitter) {
            bail!("`jitter` is {jitter}; make it a share from 0 to 1");
        }
        Ok(RetryPolicy(self))
    }
}

impl TryFrom<RetryPolicyBuilder> for RetryPolicy {
    type Error = Error;

    fn try_from(builder: RetryPolicyBuilder) -> Result<Self> {
        builder.build()
    }
}

impl RetryPolicy {
    /// Starts from the defaults: 3 attempts, 1 s doubling up to 30 s.
    pub fn builder() -> RetryPolicyBuilder {
        RetryPolicyBuilder::default()
    }

    /// One attempt.
    pub fn no_retry() -> Self {
        Self(Self::builder().max_attempts(1))
    }

    /// How many attempts there are in all.
    pub fn max_attempts(&self) -> u32 {
        self.0.max_attempts
    }

    /// The wait after the failure of `attempt`, which counts from 1.
    pub fn delay_after(&self, attempt: u32) -> Duration {
        let attempt = attempt.max(1);
        let factor = match self.0.backoff {
            Backoff::Fixed => 1,
            Backoff::Linear => attempt.into(),
            Backoff::Exponential => 2u128.saturating_pow(attempt - 1),
        };
        let nanos =
            self.0.initial_delay.as_nanos().saturating_mul(factor).min(self.0.max_delay.as_nanos());
        let cut = (nanos as f64 * self.0.jitter * fastrand::f64()) as u128;
        Duration::from_nanos_u128(nanos.saturating_sub(cut))
    }

    /// Whether another attempt follows once `attempt` has failed with `error`.
    pub fn should_retry(&self, error: &Error, attempt: u32) -> bool {
        let may_pass = match error.kind() {
            ErrorKind::Timeout => self.0.retry_on_timeout,
            ErrorKind::Network => self.0.retry_on_network_error,
            ErrorKind::Transient => true,
            ErrorKind::Permanent | ErrorKind::ConfirmationTimeout => false,
        };
        may_pass && attempt < self.0.max_attempts
    }
}
