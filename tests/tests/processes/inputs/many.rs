//! More files than can be open at once.

use std::fs;
use std::process::Command;

use flow_tests::{Running, Sandbox};

use super::{FOLDER, gzip, numbers, rename, rows, wait_for};
use crate::sandbox;

fn start_limited(run: &Sandbox, arguments: &str) -> Running {
    let script = format!("ulimit -n 256 && exec \"$0\" {arguments}");
    let mut shell = Command::new("sh");
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_fixture")]);
    Running::of(shell.current_dir(run.path("")).env("PIPELINE", "sums"))
}

#[test]
fn a_renamed_folder_of_many_files_is_not_read_again() {
    let run = sandbox("sums");
    for number in 0..600 {
        run.write(&format!("in/{number:03}.jsonl"), rows(number..number + 1));
    }
    let ended = start_limited(&run, FOLDER).wait();
    assert_eq!(ended.code, Some(0), "{}", ended.err);

    rename(&run, "in", "moved");
    let moved = FOLDER.replace("=in ", "=moved ");
    let ended = start_limited(&run, &moved).wait();
    assert_eq!(ended.code, Some(0), "{}", ended.err);

    let running = start_limited(&run, &format!("{moved} --follow"));
    for number in 0..600 {
        run.append(&format!("moved/{number:03}.jsonl"), &rows(600 + number..601 + number));
    }
    run.write("moved/last.jsonl.gz", gzip(rows(1200..1201)));
    wait_for(&run, 1201);
    assert_eq!(running.stop("TERM").code, Some(0));
    let mut read = numbers(&run);
    read.sort_unstable();
    assert_eq!(read, Vec::from_iter(0..1201));
}

#[test]
fn files_that_are_gone_are_forgotten() {
    let run = sandbox("sums");
    run.write("in/kept.jsonl", rows(0..1));
    for round in 0..3 {
        let first = 1 + 1200 * round;
        for number in first..first + 1200 {
            run.write(&format!("in/day/{}.jsonl", number - first), rows(number..number + 1));
        }
        run.ok(FOLDER);
        fs::remove_dir_all(run.path("in/day")).unwrap();
        run.ok(FOLDER);
    }
    run.ok(FOLDER);
    let mut read = numbers(&run);
    read.sort_unstable();
    assert_eq!(read, Vec::from_iter(0..3601));

    // A file that is remembered is pointed out when its like comes again; one that is not, is not.
    run.write("in/day/0.jsonl", rows(1..2));
    run.write("in/day/1199.jsonl", rows(3600..3601));
    let said = run.ok(FOLDER).err;
    assert!(said.contains("1199.jsonl") && !said.contains("/0.jsonl"), "{said}");
}
