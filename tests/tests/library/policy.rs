use std::io;

use flow_runtime::prelude::*;

use crate::assert_fails;

fn seconds(policy: RetryPolicy, attempts: impl IntoIterator<Item = u32>) -> Vec<u64> {
    attempts.into_iter().map(|attempt| policy.delay_after(attempt).as_secs()).collect()
}

#[test]
fn delays_follow_the_backoff_up_to_the_cap() -> Result {
    assert_eq!(
        (RetryPolicy::default().max_attempts(), RetryPolicy::no_retry().max_attempts()),
        (3, 1)
    );
    assert_eq!(seconds(RetryPolicy::default(), 0..=7), [1, 1, 2, 4, 8, 16, 30, 30]);
    assert_eq!(
        seconds(RetryPolicy::builder().backoff(Backoff::Fixed).build()?, 1..=4),
        [1, 1, 1, 1]
    );
    assert_eq!(
        seconds(RetryPolicy::builder().backoff(Backoff::Linear).build()?, 1..=4),
        [1, 2, 3, 4]
    );
    let custom = RetryPolicy::builder()
        .initial_delay(Duration::from_secs(3))
        .max_delay(Duration::from_secs(7));
    assert_eq!(seconds(custom.build()?, 1..=3), [3, 6, 7]);
    Ok(())
}

#[test]
fn delays_never_overflow() -> Result {
    assert_eq!(seconds(RetryPolicy::default(), [55, 62, 64, 65, 129, u32::MAX]), [30; 6]);
    let endless =
        RetryPolicy::builder().initial_delay(Duration::MAX).max_delay(Duration::MAX).build()?;
    assert_eq!(endless.delay_after(u32::MAX), Duration::MAX);
    Ok(())
}

#[test]
fn jitter_only_shortens() -> Result {
    let policy = RetryPolicy::builder().jitter(0.5).build()?;
    let delays = Vec::from_iter((0..200).map(|_| policy.delay_after(3).as_millis()));
    assert!(
        delays.iter().all(|delay| (2000..=4000).contains(delay))
            && delays.iter().any(|&delay| delay < 3000)
    );
    Ok(())
}

#[test]
fn contradictory_settings_are_refused_also_from_a_config() -> Result {
    assert_fails(RetryPolicy::builder().max_attempts(0).build(), &["max_attempts"]);
    assert_fails(
        RetryPolicy::builder().initial_delay(Duration::from_secs(31)).build(),
        &["max_delay"],
    );
    assert_fails(RetryPolicy::builder().jitter(f64::NAN).build(), &["jitter"]);
    let read =
        |text: &str| Ok::<RetryPolicy, Error>(flow_runtime::yson::from_slice(text.as_bytes())?);
    assert_eq!(seconds(read("{backoff=linear; initial_delay=\"2s\"}")?, 1..=3), [2, 4, 6]);
    assert_fails(read("{max_attempts=0}"), &["1 or more"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn errors_are_classified_by_type_and_each_flag_has_its_effect() -> Result {
    let elapsed = || async {
        Error::from(
            tokio::time::timeout(Duration::from_secs(1), std::future::pending::<()>())
                .await
                .unwrap_err(),
        )
    };
    let errors = [
        elapsed().await,
        io::Error::new(io::ErrorKind::TimedOut, "invalid").into(),
        io::Error::other(io::Error::from(io::ErrorKind::ConnectionReset)).into(),
        Error::new(ErrorKind::Transient, "bad request").context("somewhere"),
        "timeout on the network connection".into(),
        Error::new(ErrorKind::ConfirmationTimeout, "timeout"),
        io::Error::new(io::ErrorKind::PermissionDenied, "timed out").into(),
    ];
    let retried = |policy: RetryPolicy| {
        errors.each_ref().map(|error| u8::from(policy.should_retry(error, 1)))
    };
    assert_eq!(retried(RetryPolicy::default()), [1, 1, 1, 1, 1, 0, 0]);
    assert_eq!(
        retried(RetryPolicy::builder().retry_on_timeout(false).build()?),
        [0, 0, 1, 1, 1, 0, 0]
    );
    assert_eq!(
        retried(RetryPolicy::builder().retry_on_network_error(false).build()?),
        [1, 1, 0, 1, 1, 0, 0]
    );
    assert_eq!(retried(RetryPolicy::no_retry()), [0; 7]);
    Ok(())
}
