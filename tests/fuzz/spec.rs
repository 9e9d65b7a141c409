//! Any config is completed against some code, checked and drawn without a panic.
#![no_main]

mod code;

use flow_core::assembly::{Code, Pipeline};
use flow_core::definition::Registry;
use flow_core::seam::Contract;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(config) = flow_core::yson::from_slice(input) else { return };
    let Pipeline { spec, problems, .. } =
        Pipeline::assemble(Some(config), &Registry::scan(), Code::Registered);
    let _ = (spec.mermaid(), problems.into_result());
    for computation in spec.computations.values() {
        let _ = Contract::new(computation, |id| spec.streams.get(id).cloned());
    }
});
