//! A data folder of format 2 with open windows and waiting rows. `tests/folders/operators.sh` makes it.

use std::path::Path;
use std::time::Duration;

use flow_tests::{Sandbox, json_lines};

use super::histories::{moments, sorted};
use super::model::{self, Event};
use crate::sandbox;

const STREAMS: &str = "tumbling after_window sliding uneven daily session unique after_dedupe \
    in_order ttl left full after_join as_of within";
const STORED_ROWS: usize = 3000;

fn events() -> Vec<Event> {
    Vec::from_iter((0..3400).map(|row| Event {
        id: row * 2 + u64::from(row % 40 == 0),
        key: Some(row % 7 / 5),
        time: 1_710_000_000_000 + row as i64 * 20,
        watermark: 0,
    }))
}

/// With the arguments that finish it.
fn unpacked() -> (Sandbox, String) {
    let run = sandbox("operators");
    run.unpack(Path::new(env!("CARGO_MANIFEST_DIR")).join("folders/operators-2.tar.gz"));
    let rest = events().into_iter().skip(STORED_ROWS).map(|event| format!("{}\n", event.row()));
    run.write("rest.jsonl", String::from_iter(rest));
    let outputs = STREAMS.split(' ').map(|stream| format!(" --output {stream}={stream}.jsonl"));
    let outputs = String::from_iter(outputs);
    (run, format!("--input events=rest.jsonl --data-dir data --finish{outputs}"))
}

fn assert_finished(run: &Sandbox) {
    let mut expected = model::outputs(&events(), &moments(0).0);
    for stream in STREAMS.split(' ') {
        let found = sorted(json_lines(&run.read(&format!("{stream}.jsonl"))));
        assert!(found == sorted(expected.remove(stream).unwrap()), "`{stream}`");
    }
    assert_eq!(run.read("data/FORMAT"), "flow data folder, format 3\n");
    assert!(!run.ok("status --data-dir data").out.contains("flow-page"));
    assert!(run.state("full", "flow-join").is_empty());
}

#[test]
fn it_is_read_as_it_is_and_converted_by_a_run() {
    let (run, arguments) = unpacked();
    let waiting = &run.state("in_order", "flow-order")[0]["value"]["waiting"];
    assert!(waiting.as_array().unwrap().len() > 70);
    assert!(run.ok("check --data-dir data").out.contains("is converted to format 3"));
    run.ok("backup copy --data-dir data");
    assert_eq!(run.read("data/FORMAT"), "flow data folder, format 2\n");
    let state_of = |folder| run.ok(&format!("state full flow-join --data-dir {folder}")).out;
    assert_eq!(state_of("copy"), state_of("data"));

    run.ok(&arguments);
    assert_finished(&run);
}

#[test]
fn kills_around_its_conversion_do_no_harm() {
    let (run, arguments) = unpacked();
    for delay in 0..12 {
        let running = run.start(&arguments);
        if run.read("data/FORMAT").contains('2') {
            running.logged("is converted to format 3");
        }
        std::thread::sleep(Duration::from_millis(delay * 3));
        running.stop("KILL");
    }
    run.ok(&format!("{arguments} --companion SELF"));
    assert_finished(&run);
}
