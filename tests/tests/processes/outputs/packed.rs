use std::fs;

use super::{Killer, unpacked};
use crate::{line, sandbox};

const FIRST: &str = "key,total\na,1\n";

fn arguments(output: &str) -> String {
    format!("--input items=in.jsonl --output totals={output} --data-dir data")
}

#[test]
fn later_runs_add_to_a_packed_file() {
    for name in ["out.csv.gz", "out.csv.zst"] {
        let run = sandbox("sums");
        run.write("in.jsonl", "");
        run.ok(&arguments(name));
        assert_eq!(unpacked(&run.path(name)), "key,total\n");

        for n in [1, 2] {
            run.append("in.jsonl", &line("a", n));
            run.ok(&arguments(name));
        }
        assert_eq!(unpacked(&run.path(name)), "key,total\na,1\na,3\n");

        // A run with no data folder replaces a file.
        let packed = std::fs::read(run.path(name)).unwrap();
        let name = &name.replace("out", "copy");
        run.write(name, packed);
        run.ok(&format!("--input items=in.jsonl --output totals={name}"));
        assert_eq!(unpacked(&run.path(name)), "key,total\na,1\na,3\n");
    }
}

#[test]
fn a_file_of_no_rows_is_valid() {
    let run = sandbox("sums");
    run.write("in.jsonl", "");
    for name in ["out.jsonl.gz", "out.jsonl.zst"] {
        run.ok(&format!("--input items=in.jsonl --output totals={name}"));
        assert_eq!(unpacked(&run.path(name)), "");
    }
}

/// The data folder is put back to before a run, as if that was killed before it noted its output.
#[test]
fn what_a_killed_run_wrote_is_kept_if_whole_and_cut_off_if_torn() {
    for name in ["out.csv.gz", "out.csv.zst"] {
        for lost_bytes in [0, 1, 9, 15] {
            let run = sandbox("sums");
            run.write("in.jsonl", line("a", 1));
            run.ok(&arguments(name));
            let mut copy = std::process::Command::new("cp");
            assert!(
                copy.arg("-a")
                    .args([run.path("data"), run.path("old")])
                    .status()
                    .unwrap()
                    .success()
            );
            run.append("in.jsonl", &line("a", 2));
            run.ok(&arguments(name));

            fs::remove_dir_all(run.path("data")).unwrap();
            fs::rename(run.path("old"), run.path("data")).unwrap();
            let whole = fs::read(run.path(name)).unwrap();
            run.write(name, &whole[..whole.len() - lost_bytes]);
            run.append("in.jsonl", &line("a", 3));
            run.ok(&arguments(name));
            assert_eq!(unpacked(&run.path(name)), format!("{FIRST}a,3\na,6\n"), "{name}");
        }
    }
}

#[test]
fn a_packed_file_that_someone_changed_is_refused() {
    let run = sandbox("sums");
    run.write("in.jsonl", line("a", 1));
    run.ok(&arguments("out.csv.gz"));
    assert_eq!(unpacked(&run.path("out.csv.gz")), FIRST);

    let once = fs::read(run.path("out.csv.gz")).unwrap();
    run.append("in.jsonl", &line("a", 2));
    for changed in [once.repeat(2), [&once[..], b"a note"].concat(), once[..10].to_vec()] {
        run.write("out.csv.gz", &changed);
        run.fails(&arguments("out.csv.gz"), 1, &["out.csv.gz is not as this pipeline left it"]);
        assert_eq!(fs::read(run.path("out.csv.gz")).unwrap(), changed);
    }
}

#[test]
fn packed_files_survive_kills() {
    let mut killer = Killer::new();
    for name in ["out.jsonl.gz", "out.jsonl.zst"].iter().cycle() {
        let run = Killer::sandbox();
        killer.finish(&run, &format!("--output totals={name}"), || {});
        assert!(unpacked(&run.path(name)) == killer.expected, "{name} differs");
        if killer.kills_left == 0 && name.ends_with("zst") {
            break;
        }
    }
}
