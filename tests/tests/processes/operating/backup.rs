use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use flow_tests::{eventually, sorted_lines};

use super::status;
use crate::{DURABLE, line, sandbox, totals};

#[test]
fn fifty_backups_under_load_each_resume_to_the_right_state() {
    let run = sandbox("sums");
    run.write("in.jsonl", line("a", 1));
    let running = run.start(&format!("{DURABLE} --follow"));
    eventually(|| (!run.read("out.jsonl").is_empty()).then_some(()));

    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut random = fastrand::Rng::with_seed(1);
            while !is_done.load(Ordering::Relaxed) {
                let rows = (0..10).map(|_| line(&random.u32(..500).to_string(), random.i64(0..9)));
                run.append("in.jsonl", &String::from_iter(rows));
                std::thread::sleep(Duration::from_millis(4));
            }
        });
        let mut random = fastrand::Rng::with_seed(2);
        let made = Vec::from_iter((0..50).map(|number| {
            std::thread::sleep(Duration::from_millis(random.u64(..40)));
            run.run(&format!("backup backups/{number} --data-dir data"))
        }));
        is_done.store(true, Ordering::Relaxed);
        assert!(made.iter().all(|ended| ended.code == Some(0)), "{made:?}");
    });
    running.stop("KILL");
    run.ok(DURABLE);

    let state =
        |folder: &str| sorted_lines(&run.ok(&format!("state sum sums --data-dir {folder}")).out);
    let (expected, output) = (state("data"), run.read("out.jsonl"));
    assert!(state("backups/0") != state("backups/49"));
    for number in 0..50 {
        let folder = format!("backups/{number}");
        run.ok(&format!("--input items=in.jsonl --output totals=out.jsonl --data-dir {folder}"));
        assert!(state(&folder) == expected && run.read("out.jsonl") == output, "{folder}");
    }
}

#[test]
fn a_backup_has_the_applications_files_and_replaces_nothing() {
    let run = sandbox("sums");
    run.write("in.jsonl", line("a", 1));
    run.fails("backup copy --data-dir data", 1, &["data is not a data folder"]);
    run.ok(DURABLE);
    run.write("data/app/notes/one", "kept");
    // As a killed backup leaves it.
    run.write(".copy.partial-backup/store.new/current", "torn");
    run.ok("backup copy --data-dir data");
    assert_eq!(run.read("copy/app/notes/one"), "kept");
    assert!(!run.path(".copy.partial-backup").exists());
    run.fails("backup copy --data-dir data", 1, &["copy exists"]);
    run.fails("backup data/app/copy --data-dir data", 1, &["inside the data folder"]);
    assert_eq!(status(&run)["computations"]["sum"]["states"]["sums"], 1);
}

#[test]
fn output_since_a_backup_is_never_doubled_or_overwritten_unasked() {
    for (output, refusal) in [
        ("out.jsonl", "not as this pipeline left it"),
        ("out/part-{n}.jsonl", "part-00000001.jsonl"),
    ] {
        let run = sandbox("sums");
        let flags = |folder: &str| {
            format!("--input items=in.jsonl --output totals={output} --data-dir {folder}")
        };
        run.write("in.jsonl", line("a", 1));
        run.ok(&flags("data"));
        run.ok("backup copy --data-dir data");
        run.append("in.jsonl", &line("a", 2));
        run.ok(&flags("data"));

        run.write("in.jsonl", line("a", 1) + &line("a", 5));
        run.fails(&flags("copy"), 1, &[refusal]);
        let written = ["out.jsonl", "out/part-00000000.jsonl", "out/part-00000001.jsonl"]
            .map(|name| run.read(name));
        assert_eq!(totals(&written.concat()), [1, 3]);
    }
}
