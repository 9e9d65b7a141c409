//! Any request is refused, or gets a reply that prost can read. The companion's own files are used.
#![no_main]
#![expect(dead_code, reason = "only the path of a batch is taken")]

mod code;
#[path = "../../flow-runtime/src/cluster/companion/job.rs"]
mod job;
#[path = "../../flow-runtime/src/cluster/companion/keys.rs"]
mod keys;
#[expect(unused_imports, reason = "the transport is left out")]
#[path = "../../flow-runtime/src/cluster/protocol/mod.rs"]
mod protocol;
#[path = "../../flow-runtime/src/cluster/companion/reply.rs"]
mod reply;
#[path = "../../flow-runtime/src/cluster/companion/request.rs"]
mod request;

mod cluster {
    pub(crate) use crate::protocol;
}

mod host {

    pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
        mutex.lock().unwrap()
    }
}

use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};

use flow_core::assembly::{Code, Pipeline};
use flow_core::definition::{Computation, Registry};
use flow_core::yson::to_binary;
use job::Hosted;
use prost::Message;
use protocol::{BatchReply, JobInfo, Stream};

static JOB: LazyLock<Hosted> = LazyLock::new(|| {
    let Pipeline { document, spec, .. } =
        Pipeline::assemble(None, &Registry::scan(), Code::Registered);
    let own = document.get("spec").and_then(|spec| spec.get("computations")?.get("c")).unwrap();
    let streams = (0..).zip(&spec.streams).map(|(stream_spec_id, (id, schema))| Stream {
        stream_id: id.clone(),
        stream_spec_id,
        schema: to_binary(schema).unwrap(),
    });
    let info = JobInfo {
        spec: to_binary(own).unwrap().into(),
        dynamic_spec: "{}".into(),
        streams: streams.collect(),
        resources: Vec::new(),
    };
    Hosted::new(code::Sample::DEFINITION, &info, Default::default()).unwrap()
});

fn answer(input: &[u8]) -> flow_core::Result {
    let request = request::Request::read(input)?;
    let bound = JOB.bind(&request.head.streams, &[])?;
    let watermarks = request.watermarks(bound.job.contract());
    let batch = request.batch(&bound, &watermarks, 1)?;

    let Poll::Ready(effects) =
        std::pin::pin!(bound.job.process(&batch)).poll(&mut Context::from_waker(Waker::noop()))
    else {
        unreachable!()
    };
    let effects = effects.map_err(|failure| failure.error)?;

    let mut encoded = Vec::new();
    reply::write(&bound, &request, &batch, &effects, &mut encoded);
    BatchReply::decode(&encoded[..]).unwrap();
    Ok(())
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| assert!(
    !answer(input).is_err_and(|error| error.to_string().contains("panicked at"))
));
