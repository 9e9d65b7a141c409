//! The benchmark's own pipelines. The variable `PIPELINE` chooses one.
//!
//! They use only the first release's API, so that any release can build them as a baseline.

mod slow;
mod traced;
mod words;

use std::process::ExitCode;

use flow_runtime::App;

fn main() -> ExitCode {
    let app = App::new();
    let app = match std::env::var("PIPELINE").unwrap_or_default().as_str() {
        "timers" => app.computation::<words::Later>(),
        "texts" => app.computation::<words::keep>(),
        "calls" => app.computation::<words::call>(),
        "alone" => app.computation::<words::echo>(),
        "beside-async" => app
            .computation::<words::echo>()
            .computation::<slow::wait>()
            .source("drops", slow::Trickle::default()),
        "beside-sink" => app
            .computation::<words::echo>()
            .computation::<slow::pass>()
            .source("drops", slow::Trickle::default())
            .sink("drips", slow::Sluggish),
        "traced" => app.computation::<traced::count>().source("visits", traced::LapsOfEnvironment),
        _ => app,
    };
    app.run()
}

/// The number of the last row before a source's position.
fn row_at(position: Option<&[u8]>) -> flow_runtime::Result<u64> {
    Ok(u64::from_be_bytes(position.map_or(Ok([0; 8]), <[u8; 8]>::try_from)?))
}
