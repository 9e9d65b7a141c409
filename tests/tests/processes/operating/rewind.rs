use serde_json::json;

use super::{assert_has, values, visit};
use crate::{DURABLE, item, line, sandbox, totals};

#[test]
fn rows_are_read_again_from_the_start_or_a_line_and_count_again() {
    let run = sandbox("sums");
    let flags = "--input items=in --output totals=out.jsonl --data-dir data";
    run.write("in/a.csv", "A title\nkey,n\na,1\na,10\na,100\n");
    run.write_rows("in/b.jsonl", [item("b", 1)]);
    run.ok(flags);
    let sums = || values(&run, "sum", "sums");

    run.fails("rewind items --data-dir data --to 4", 1, &["has 2 partitions; name one"]);
    run.fails(
        "rewind items --data-dir data --to in/b.jsonl=1 --to in/a.csv=9",
        1,
        &["in/a.csv: it ends before line 9"],
    );
    run.fails("rewind items --data-dir data --to in/c.csv=1", 1, &["no partition `in/c.csv`"]);
    run.fails("rewind items --data-dir data --to soon", 2, &["a position is `start`"]);
    run.fails("rewind itmes --data-dir data", 1, &["`items`"]);
    let said = run.ok("rewind items --data-dir data --to in/a.csv=4").out;
    assert_has(&said, &["in/a.csv was after 5 lines, and is after 3 lines", "will count again"]);
    run.ok(flags);
    assert_eq!(sums(), json!([{ "total": 221 }, { "total": 1 }]));

    run.ok("rewind items --data-dir data");
    run.ok(flags);
    run.ok(flags);
    assert_eq!(sums(), json!([{ "total": 332 }, { "total": 2 }]));
}

#[test]
fn with_its_state_dropped_too_a_pipeline_counts_afresh() {
    let run = sandbox("sums");
    run.write("in.jsonl", line("a", 1) + &line("b", 2));
    run.ok(DURABLE);
    run.fails("drop-state sum sum --data-dir data", 1, &["no state or timer `sum`", "`sums`"]);
    assert_eq!(
        run.ok("drop-state sum sums --data-dir data").out,
        "dropped the state `sums` of `sum`, with 2 keys\n"
    );
    run.ok("rewind items --data-dir data");
    run.ok(DURABLE);
    assert_eq!(totals(&run.read("out.jsonl")), [1, 2, 1, 2]);
}

#[test]
fn an_operators_state_goes_with_its_timers_and_ended_event_time_is_not_rewound() {
    let run = sandbox("visits");
    let flags = "--input visits=in.jsonl --output per_minute=minutes.jsonl --output per_second=seconds.jsonl --data-dir data";
    run.write_rows("in.jsonl", [visit("a", 610)]);
    run.ok(&format!("{flags} --until-caught-up"));
    let said = run.ok("drop-state by_minute flow-window --data-dir data").out;
    assert_has(
        &said,
        &[
            "the state `flow-window` of `by_minute`, with 1 key",
            "the timer `flow-window` of `by_minute`, with 1 pending",
        ],
    );
    run.ok(&format!("{flags} --finish"));
    assert_eq!(
        [run.read("minutes.jsonl").lines().count(), run.read("seconds.jsonl").lines().count()],
        [0, 1]
    );
    run.fails("rewind visits --data-dir data", 1, &["would be late"]);
}

#[test]
fn a_pipe_cannot_be_rewound() {
    let run = sandbox("sums");
    let mut running = run.start("--input items=- --data-dir data");
    running.type_in(&line("a", 1));
    assert_eq!(running.wait().code, Some(0));
    run.fails("rewind items --data-dir data", 1, &["standard input gives its rows only once"]);
}
