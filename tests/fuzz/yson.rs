//! Whatever is read can be written, in both forms, and read again as the same.
#![no_main]

use flow_core::yson::{Yson, from_slice, to_binary, to_text, value_end};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = value_end(input);
    let Ok(document) = from_slice::<Yson>(input).map_err(|error| error.to_string()) else { return };
    let text = to_text(&document).unwrap();
    for again in [to_binary(&document).unwrap(), text.clone().into_bytes()] {
        assert_eq!(to_text(&from_slice::<Yson>(&again).unwrap()).unwrap(), text);
    }
});
