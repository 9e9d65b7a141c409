//! Logs that are rotated. `tests/interop` does the same with logrotate itself.

use super::{FOLDER, gzip, keys, numbers, pack, remove, rename, rows, wait_for};
use crate::sandbox;

const LOG: &str = "--input items=in/app.jsonl --output totals=out.jsonl --data-dir data";

#[test]
fn a_log_that_rotates_twice_while_the_run_is_down_is_read_in_order() {
    for arguments in [LOG, FOLDER] {
        let run = sandbox("sums");
        run.write("in/app.jsonl", rows(0..2));
        run.ok(arguments);
        run.append("in/app.jsonl", &rows(2..3));
        rename(&run, "in/app.jsonl", "in/app.jsonl.2");
        pack(&run, "in/app.jsonl.2");
        run.write("in/app.jsonl.1", rows(3..5));
        run.write("in/app.jsonl", rows(5..6));
        run.ok(arguments);
        run.ok(arguments);
        assert_eq!(numbers(&run), [0, 1, 2, 3, 4, 5]);
    }
}

#[test]
fn a_new_log_that_begins_with_the_old_ones_lines_is_read_whole() {
    for arguments in [LOG, FOLDER] {
        let run = sandbox("sums");
        run.write("in/app.jsonl", rows(0..1));
        let running = run.start(&format!("{arguments} --follow"));
        wait_for(&run, 1);
        rename(&run, "in/app.jsonl", "in/app.jsonl.1");
        run.write("in/app.jsonl", rows(0..2));
        wait_for(&run, 3);
        running.stop("TERM");
        run.ok(arguments);
        assert_eq!(numbers(&run), [0, 0, 1]);
    }
}

#[test]
fn parts_from_before_the_first_run_are_read_only_if_the_input_names_them() {
    for (input, expected) in [("app.jsonl", &["1"][..]), ("app.jsonl*", &["0", "1"])] {
        let run = sandbox("sums");
        run.write("in/app.jsonl.1.gz", gzip(rows(0..1)));
        run.write("in/app.jsonl", rows(1..2));
        let said = run.ok(&LOG.replace("app.jsonl", input)).err;
        assert_eq!(said.contains("are not read"), expected.len() == 1, "{said}");
        run.ok(&LOG.replace("app.jsonl", input));
        assert_eq!(keys(&run), expected);
    }
}

#[test]
fn a_file_and_its_packed_copy_are_read_once() {
    let run = sandbox("sums");
    run.write("in/day.jsonl", rows(0..2));
    run.write("in/day.jsonl.gz", gzip(rows(0..2)));
    assert!(run.ok(FOLDER).err.contains("day.jsonl.gz is a compressed copy"));
    assert_eq!(numbers(&run), [0, 1]);
}

#[test]
fn a_copy_is_found_after_a_later_rotation_has_removed_the_log() {
    let run = sandbox("sums");
    run.write("in/app.jsonl", rows(0..2));
    run.ok(FOLDER);
    run.write("in/app.jsonl.2", rows(0..3));
    run.write("in/app.jsonl.1", rows(3..4));
    pack(&run, "in/app.jsonl.1");
    remove(&run, "in/app.jsonl");
    run.ok(FOLDER);
    assert_eq!(numbers(&run), [0, 1, 2, 3]);
}

#[test]
fn an_empty_log_that_was_packed_is_a_copy_of_nothing() {
    let run = sandbox("sums");
    run.write("in/app.jsonl", rows(0..1));
    run.write("in/app.jsonl.1.gz", gzip(""));
    run.ok(FOLDER);
    assert_eq!(numbers(&run), [0]);
}
