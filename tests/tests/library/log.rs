//! What the log says of retries.

use std::fs;

use flow_runtime::prelude::*;
use flow_runtime::testing::TestPipeline;

use crate::{Item, item};

#[flow_computation(id = "poster", key = ["key"], retry = RetryPolicy::default(), dead_letters = "dead")]
fn poster(item: Item) -> Result {
    match item.n {
        400 => Err(Error::new(ErrorKind::Permanent, "HTTP 400")),
        status => Err(format!("HTTP {status}").into()),
    }
}

#[test]
fn giving_up_is_logged_with_its_own_error() -> Result {
    // The engine logs from threads of its own, so the subscriber is the whole process's.
    let log = tempfile::NamedTempFile::new()?;
    tracing_subscriber::fmt().with_writer(Arc::new(log.reopen()?)).try_init()?;

    let mut pipeline = TestPipeline::new(App::new().computation::<poster>())?;
    for (key, status) in [("a", 503), ("b", 400), ("c", 503)] {
        pipeline.send(&item(key, status))?;
    }
    pipeline.finish()?;

    let log = fs::read_to_string(log.path())?;
    let line = log.lines().find(|line| line.contains("`poster` has given up on 1 "));
    assert!(line.is_some_and(|line| line.ends_with("HTTP 400")), "{log}");
    Ok(())
}
