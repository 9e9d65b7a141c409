//! Every attribute, with the dependency renamed and common names shadowed.

use std::sync::Arc;

use streams::{
    FlowType, Merge, flow_component, flow_computation, flow_config, flow_message, flow_resource,
};

struct Result;
struct Option;
struct Box;

#[derive(FlowType)]
#[column(crate = streams)]
struct Text(String);

#[flow_message(streams = ["words"], crate = streams)]
struct Word {
    word: Text,
}

#[flow_config(prefix = "count", crate = streams)]
#[derive(serde::Deserialize)]
struct Config {}

#[flow_component(crate = streams)]
fn step(_: Arc<Config>) -> u64 {
    1
}

#[flow_resource(crate = streams)]
struct Dictionary;

impl streams::Resource for Dictionary {
    fn load(_: &streams::ResourceContext) -> streams::Result<Self> {
        Ok(Self)
    }
}

#[flow_computation(id = "mapper", key = ["word"], retry = streams::RetryPolicy::default(), crate = streams)]
async fn count(
    _: Word,
    step: Arc<u64>,
    #[resource("words")] _words: &Dictionary,
    #[state("count")] count: &mut u64,
) {
    *count += *step;
}

#[flow_message(streams = ["bursts"], crate = streams)]
#[derive(Default, Merge)]
#[merge(crate = streams)]
struct Burst {
    #[window(start)]
    start: streams::Timestamp,
    words: u64,
}

#[flow_computation(id = "bursts", key = [], window = session("1s", current_time), crate = streams)]
fn gather(_: Word, #[window] burst: &mut Burst) {
    burst.words += 1;
}

fn main() -> std::process::ExitCode {
    let _ = (Result, Option, Box);
    streams::run()
}
