use std::fs;

use flow_tests::{Sandbox, eventually, json_lines};
use serde_json::json;

use super::{Killer, carry_away, entries, is_hidden, parts, unpacked};
use crate::{item, line, sandbox, totals};

const ROLLING: &str = "--input items=in.jsonl --output totals=out/{n}.jsonl --data-dir data";

fn names(run: &Sandbox) -> Vec<String> {
    let folder = run.path("out");
    let name =
        |part: &std::path::PathBuf| part.strip_prefix(&folder).unwrap().display().to_string();
    parts(&folder).iter().map(name).collect()
}

/// Kills a run once it has committed a row of a part that is still open.
fn kill_with_an_open_part(run: &Sandbox) {
    run.write("in.jsonl", line("a", 1));
    let running = run.start(&format!("{ROLLING} --follow"));
    let staged = || entries(&run.path("out")).pop().map(|folder| folder.join("0.rows"));
    eventually(|| staged().filter(|file| file.metadata().is_ok_and(|file| file.len() > 0)));
    // The commits of two more rows have the checkpoint with the first.
    for rows in [2, 3] {
        run.append("in.jsonl", &line("a", 1));
        eventually(|| (fs::read_to_string(staged()?).ok()?.lines().count() == rows).then_some(()));
    }
    running.stop("KILL");
}

#[test]
fn parts_end_at_their_size_and_each_has_a_header() {
    let run = sandbox("sums");
    run.write_rows("in.jsonl", (0..5).map(|_| item("a", 1)));
    run.write("flow.toml", "[run]\nroll_size = 18");
    run.ok("--input items=in.jsonl --output totals=out/part-{n}.csv.zst");
    let texts = Vec::from_iter(entries(&run.path("out")).iter().map(|part| unpacked(part)));
    assert_eq!(texts, ["key,total\na,1\na,2\n", "key,total\na,3\na,4\n", "key,total\na,5\n"]);
    assert_eq!(names(&run)[2], "part-00000002.csv.zst");
}

#[test]
fn a_quiet_part_ends_at_its_age() {
    let run = sandbox("sums");
    run.write("in.jsonl", line("a", 1));
    run.write("flow.toml", "[run]\nroll_age = \"100ms\"");
    for arguments in [ROLLING, "--input items=in.jsonl --output totals=out/{n}.jsonl"] {
        let running = run.start(&format!("{arguments} --follow"));
        let part = eventually(|| parts(&run.path("out")).pop());
        assert_eq!(totals(&unpacked(&part)), [1]);
        fs::remove_file(part).unwrap();
        assert_eq!(running.stop("TERM").code, Some(0));
        assert!(entries(&run.path("out")).is_empty());
    }
}

#[test]
fn a_part_goes_to_the_day_of_its_event_time() {
    let run = sandbox("windows");
    let day = 86_400;
    run.write_rows(
        "in.jsonl",
        [1000, 1001, day + 1000, 3 * day + 1000].map(|time| json!({"key": "a", "time": time})),
    );
    let expected = run.ok("--input readings=in.jsonl").out;
    run.ok("--input readings=in.jsonl --output windows=out/{date}/{n}.jsonl.gz --data-dir data");
    assert_eq!(
        names(&run),
        [
            "1970-01-01/00000000.jsonl.gz",
            "1970-01-02/00000001.jsonl.gz",
            "1970-01-04/00000002.jsonl.gz"
        ]
    );
    let rows = String::from_iter(parts(&run.path("out")).iter().map(|part| unpacked(part)));
    assert_eq!(json_lines(&rows), json_lines(&expected));
}

#[test]
fn numbers_go_on_after_the_whole_folder_is_taken() {
    let run = sandbox("sums");
    run.write("in.jsonl", line("a", 1));
    run.ok(ROLLING);
    fs::remove_dir_all(run.path("out")).unwrap();
    run.ok(ROLLING);
    assert!(entries(&run.path("out")).is_empty());

    run.append("in.jsonl", &line("a", 2));
    run.ok(ROLLING);
    assert_eq!(names(&run), ["00000001.jsonl"]);
    assert_eq!(totals(&run.read("out/00000001.jsonl")), [3]);
}

#[test]
fn no_file_is_overwritten() {
    let run = sandbox("sums");
    run.write("in.jsonl", line("a", 1));
    run.ok(ROLLING);
    run.fails(&ROLLING.replace("dir data", "dir other"), 1, &["00000000.jsonl exists"]);

    run.write("out/00000001.jsonl", "theirs");
    run.append("in.jsonl", &line("a", 2));
    run.fails(ROLLING, 1, &["00000001.jsonl is in the way"]);
    assert_eq!(run.read("out/00000001.jsonl"), "theirs");
    fs::remove_file(run.path("out/00000001.jsonl")).unwrap();
    run.ok(ROLLING);
    assert_eq!(totals(&run.read("out/00000001.jsonl")), [3]);
}

#[test]
fn unfinished_parts_are_never_given_up() {
    let run = sandbox("sums");
    kill_with_an_open_part(&run);
    for other in ["other/{n}.jsonl", "out/{n}.csv", "out.jsonl", "-"] {
        run.fails(&ROLLING.replace("out/{n}.jsonl", other), 1, &["left unfinished rows"]);
    }

    let staging = entries(&run.path("out")).into_iter().find(|path| is_hidden(path)).unwrap();
    fs::rename(&staging, run.path("taken")).unwrap();
    run.fails(ROLLING, 1, &["is not as this pipeline left it"]);
    fs::rename(run.path("taken"), &staging).unwrap();
    run.ok(ROLLING);
    let rows = String::from_iter(entries(&run.path("out")).iter().map(|part| unpacked(part)));
    assert_eq!(totals(&rows), [1, 2, 3]);
}

#[test]
fn a_person_can_give_up_parts_that_are_lost() {
    let run = sandbox("sums");
    kill_with_an_open_part(&run);
    let staging = entries(&run.path("out")).pop().unwrap();
    fs::remove_dir_all(&staging).unwrap();
    run.fails(ROLLING, 1, &["make the empty file", "/LOST"]);

    run.write(staging.join("LOST").to_str().unwrap(), "");
    run.append("in.jsonl", &line("a", 10));
    assert!(run.ok(ROLLING).err.contains("giving up a part"));
    let rows = String::from_iter(entries(&run.path("out")).iter().map(|part| unpacked(part)));
    assert_eq!(totals(&rows).last(), Some(&13));
}

#[test]
fn mistaken_templates_are_refused() {
    let run = sandbox("sums");
    run.write("in/a.jsonl", line("a", 1));
    let mistakes = [
        ("out/{date}.jsonl", "needs {n} too"),
        ("out/{hour}-{n}.jsonl", "no placeholder {hour}"),
        ("in/{date}/{n}.jsonl", "is inside, the input"),
        ("out/{n}.jsonl --roll-size big", "such as 500kB"),
    ];
    for (output, advice) in mistakes {
        run.fails(&format!("--input items=in --output totals={output}"), 2, &[advice]);
    }
}

#[test]
fn parts_that_are_carried_away_during_kills_hold_each_row_once() {
    let mut killer = Killer::new();
    for extension in ["jsonl", "jsonl.gz"].iter().cycle() {
        let run = Killer::sandbox();
        let flags = format!("--output totals=out/{{date}}/{{n}}.{extension} --roll-size 50kB");
        killer.finish(&run, &flags, || carry_away(&run));

        let rows = String::from_iter(parts(&run.path("taken")).iter().map(|part| unpacked(part)));
        assert!(rows == killer.expected, "the parts in {extension} differ");
        assert!(!entries(&run.path("out")).iter().any(|path| is_hidden(path)));
        if killer.kills_left == 0 && extension.ends_with("gz") {
            break;
        }
    }
}
