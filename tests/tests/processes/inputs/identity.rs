//! Which file is which.

use std::fs;
use std::process::Command;

use flow_tests::Sandbox;

use super::{FOLDER, keys, numbers, remove, rename, rows, wait_for};
use crate::{DURABLE, line, sandbox};

const JANUARY: &str = "key,n\nrent,500\n";
const FEBRUARY: &str = "key,n\nrent,500\nfood,7\n";

fn with_input(path: &str) -> String {
    FOLDER.replace("=in ", &format!("={path} "))
}

fn after_january() -> Sandbox {
    let run = sandbox("sums");
    run.write("in/jan.csv", JANUARY);
    run.ok(&with_input("in/jan.csv"));
    run
}

#[test]
fn another_file_that_begins_alike_is_read_whole() {
    for input in ["in/feb.csv", "in"] {
        let run = after_january();
        run.write("in/feb.csv", FEBRUARY);
        run.ok(&with_input(input));
        assert_eq!(keys(&run), ["rent", "rent", "food"]);
    }
}

#[test]
fn that_is_said_if_the_first_is_gone() {
    let run = after_january();
    remove(&run, "in/jan.csv");
    run.write("in/feb.csv", FEBRUARY);
    let said = run.ok(&with_input("in/feb.csv")).err;
    assert!(said.contains("jan.csv") && said.contains("read whole"), "{said}");
    assert_eq!(keys(&run), ["rent", "rent", "food"]);
}

#[test]
fn what_may_be_a_copy_stops_the_run_until_the_user_decides() {
    for (answer, expected) in [("new", &["rent", "rent"][..]), ("same", &["rent"])] {
        let run = after_january();
        run.write("in/feb.csv", JANUARY);
        remove(&run, "in/jan.csv");
        run.fails(FOLDER, 1, &["feb.csv", "jan.csv", "--if-unsure same", "--if-unsure new"]);
        run.ok(&format!("{FOLDER} --if-unsure {answer}"));
        run.ok(FOLDER);
        assert_eq!(keys(&run), expected);
    }
}

#[test]
fn a_renamed_file_is_read_on() {
    let run = after_january();
    rename(&run, "in/jan.csv", "in/first.csv");
    run.append("in/first.csv", "food,7\n");
    run.ok(FOLDER);
    assert_eq!(keys(&run), ["rent", "food"]);
}

#[test]
fn a_folder_that_moved_to_another_disk_is_not_read_again() {
    for flags in ["-a", "-r"] {
        let run = sandbox("sums");
        run.write("in/1.jsonl", rows(0..2));
        run.write("in/2.jsonl", rows(2..4));
        run.ok(FOLDER);
        let mut copy = Command::new("cp");
        assert!(
            copy.arg(flags).arg(run.path("in")).arg(run.path("far")).status().unwrap().success()
        );
        fs::remove_dir_all(run.path("in")).unwrap();
        run.write("far/3.jsonl", rows(4..5));
        run.ok(&with_input("far"));
        assert_eq!(numbers(&run), [0, 1, 2, 3, 4]);
    }
}

#[test]
fn a_drop_folder_may_use_a_name_again() {
    let run = sandbox("sums");
    for day in 0..3 {
        run.write("in/export.jsonl", rows(2 * day..2 * day + 2));
        run.ok(FOLDER);
        remove(&run, "in/export.jsonl");
    }
    let _running = run.start(&format!("{FOLDER} --follow"));
    for day in 3..6 {
        run.write("in/export.jsonl", rows(2 * day..2 * day + 2));
        wait_for(&run, 2 * day as usize + 2);
        remove(&run, "in/export.jsonl");
    }
    assert_eq!(numbers(&run), Vec::from_iter(0..12));
}

#[test]
fn a_bad_row_may_be_mended_in_place_or_by_an_editor_that_renames() {
    for saved_as in ["in.jsonl", "in.jsonl.tmp"] {
        let run = sandbox("sums");
        run.write("in.jsonl", rows(0..2) + "{oops\n" + &rows(3..4));
        run.fails(DURABLE, 1, &["in.jsonl, line 3"]);
        run.write(saved_as, rows(0..4));
        rename(&run, saved_as, "in.jsonl");
        run.ok(DURABLE);
        assert_eq!(numbers(&run), [0, 1, 2, 3]);
    }
}

#[test]
fn an_edit_of_rows_that_were_read_stops_the_run() {
    for saved_as in ["in.jsonl", "in.jsonl.tmp"] {
        let run = sandbox("sums");
        run.write("in.jsonl", rows(0..3));
        run.ok(DURABLE);
        run.write(saved_as, rows(0..1) + &line("edited", 1) + &rows(2..4));
        rename(&run, saved_as, "in.jsonl");
        run.fails(DURABLE, 1, &["in.jsonl no longer begins with the 3 lines"]);
        assert_eq!(numbers(&run), [0, 1, 2]);
    }
}

#[test]
fn files_that_share_a_long_header_are_read_as_they_grow() {
    let header = format!("key,n,{}\n", "x".repeat(498));
    let run = sandbox("sums");
    run.write("in/monday.csv", format!("{header}0,1,\n"));
    let _running = run.start(&format!("{FOLDER} --follow"));
    wait_for(&run, 1);
    run.write("in/tuesday.csv", &header);
    for number in 1..4 {
        run.append("in/tuesday.csv", &format!("{number},1,\n"));
        wait_for(&run, number + 1);
    }
    assert_eq!(numbers(&run), [0, 1, 2, 3]);
}

#[test]
fn a_file_that_two_inputs_name_is_read_once() {
    let run = sandbox("sums");
    run.write("in/1.jsonl", rows(0..2));
    std::os::unix::fs::symlink("1.jsonl", run.path("in/latest.jsonl")).unwrap();
    run.ok(&format!("{FOLDER} --input items=in/*.jsonl"));
    assert_eq!(numbers(&run), [0, 1]);
}
