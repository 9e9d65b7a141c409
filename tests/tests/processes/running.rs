use flow_tests::{Running, json_lines, sorted_lines};
use serde_json::json;

use crate::{DURABLE, item, line, sandbox, totals};

#[test]
fn output_and_its_order_are_the_same_on_any_number_of_threads() {
    let run = sandbox("sums");
    run.write_rows("in.jsonl", (1..5000).map(|n| item(&format!("k{}", n % 97), n)));
    let mut sums = [0; 97];
    let expected = Vec::from_iter((1..5000).map(|n| {
        sums[n as usize % 97] += n;
        sums[n as usize % 97]
    }));
    for threads in [1, 2, 5] {
        let ended = run.ok(&format!("--input items=in.jsonl --threads {threads}"));
        assert_eq!(totals(&ended.out), expected);
        assert!(
            ended.err.contains("read 4,999 rows") && ended.err.contains("totals  4,999 rows"),
            "{}",
            ended.err
        );
    }
    assert_eq!(std::fs::read_dir(run.path("")).unwrap().count(), 1, "nothing is left behind");
}

#[test]
fn a_second_run_reads_only_what_is_new() {
    let run = sandbox("sums");
    run.write_rows("in.jsonl", [item("a", 1), item("b", 2)]);
    run.ok(DURABLE);
    run.ok(DURABLE);
    run.append("in.jsonl", &(line("a", 10) + &line("b", 0)));
    run.ok(&format!("run {DURABLE} --threads 3"));
    assert_eq!(totals(&run.read("out.jsonl")), [1, 2, 11, 2]);
    assert_eq!(run.state("sum", "sums"), [json!({"key": {"key": "a"}, "value": {"total": 11}})]);
}

#[test]
fn a_folder_is_read_in_the_order_of_its_names_and_formats_may_mix() {
    let run = sandbox("sums");
    run.write("in/2.csv", "n;key\r\n10;a\r\n");
    run.write("in/1.jsonl", line("a", 1));
    run.write("in/3/4.yson", "{key=a;n=100};");
    run.write("in/.hidden", "not a row");
    assert_eq!(totals(&run.ok("--input items_reader=in").out), [1, 11, 111]);
}

#[test]
fn standard_input_is_a_source() {
    let mut running = sandbox("sums").start("--input items=-");
    running.type_in(&(line("a", 1) + &line("a", 2)));
    assert_eq!(totals(&running.wait().out), [1, 3]);
}

#[test]
fn a_closed_output_pipe_ends_the_run_quietly() {
    let run = sandbox("sums");
    run.write_rows("in.jsonl", (1..50_000).map(|n| item("a", n)));
    let script = format!(
        "('{}' --input items=in.jsonl; echo status $? >&2) | head -n 1",
        env!("CARGO_BIN_EXE_fixture")
    );
    let ended = Running::of(
        std::process::Command::new("sh")
            .args(["-c", &script])
            .current_dir(run.path(""))
            .env("PIPELINE", "sums"),
    )
    .wait();
    assert_eq!((totals(&ended.out), ended.err.as_str()), (vec![1], "status 0\n"));
}

#[test]
fn a_cycle_with_timers_ends_with_every_answer() {
    let run = sandbox("cycle");
    run.write_rows("in.jsonl", (1..=100).map(|n| item("a", n)));
    run.ok(&format!("{DURABLE} --fast-forward"));
    assert_eq!(run.state("asker", "sums")[0]["value"], 5050);
    assert!(run.state("answerer", "waiting").is_empty());
}

#[test]
fn batches_keep_to_the_dynamic_limits() {
    let run = sandbox("batches");
    run.write_rows("in.jsonl", (0..10).map(|n| item(&format!("k{}", n / 2), n)));
    for (limit, sizes) in [
        ("max_rows_per_batch=4", vec![4, 4, 2]),
        ("max_keys_per_batch=3", vec![6, 4]),
        ("max_bytes_per_batch=1", vec![1; 10]),
    ] {
        run.write(
            "spec.yson",
            format!("{{dynamic_spec={{computations={{batches={{{limit}}}}}}}}}"),
        );
        assert_eq!(
            totals(&run.ok("--input items=in.jsonl --threads 1 --config spec.yson").out),
            sizes,
            "{limit}"
        );
    }
}

#[test]
fn the_random_source_repeats_itself_and_has_state_per_partition() {
    let run = sandbox("random");
    let source = "source_class_name=\"NYT::NFlow::TRandomSource\"; parameters={finite=true; partition_count=2; partition_message_count=50}";
    run.write(
        "spec.yson",
        format!("{{spec={{computations={{measure={{source_streams={{random={{{source}}}}}}}}}}}}}"),
    );
    let first = run.ok("--config spec.yson --data-dir data").out;
    assert_eq!(sorted_lines(&first), sorted_lines(&run.ok("--config spec.yson").out));
    assert_eq!(json_lines(&first).len(), 100);
    assert_eq!(
        run.state("measure", "rows"),
        ["0", "1"].map(|name| json!({"key": {"partition": name}, "value": 50}))
    );
}

#[test]
fn a_users_sink_gets_committed_rows_again_after_it_failed() {
    let run = sandbox("plumbing");
    run.write("broken", "");
    run.fails("--data-dir data", 1, &["the ledger is broken"]);
    std::fs::remove_file(run.path("broken")).unwrap();
    run.ok("--data-dir data");
    let ledger = run.read("ledger");
    assert!(
        ledger.lines().map(|row| row.split(' ').next().unwrap().parse::<u32>().unwrap()).eq(0..200)
    );
    assert!(ledger.contains(" a 5050\n") && ledger.contains(" b 5050\n"));
    run.ok("");
    assert_eq!((run.read("committed-a"), run.read("committed-b")), ("100".into(), "100".into()));
}

#[test]
fn visits_joins_and_resources_work_in_process_and_through_a_companion() {
    for companion in ["", "--companion SELF"] {
        let run = sandbox("interop");
        run.write("sales.txt", "north tea 1010 2\rnorth cake 1020 1\r\n  \nsouth tea 1030 0\n");
        run.write("prices.csv", "product,price\ntea,30\n");
        run.write("spec.yson", "{spec={resources={tax={parameters={rate=5}}}}; dynamic_spec={computations={pricer={parameters={discount=1}}}}}");
        let arguments = format!(
            "--config spec.yson --input parser=sales.txt --table prices=prices.csv --data-dir data {companion}"
        );
        let ended = run.ok(&arguments);
        let report =
            |cause: &str, amount: i64| json!({"shop": "north", "cause": cause, "amount": amount});
        assert_eq!(json_lines(&ended.out), [report("1100", 69), report("audit", 2)]);
        assert_eq!(
            (ended.err.matches("tax loaded").count(), ended.err.matches("tax unloaded").count()),
            (1, 1)
        );
        assert_eq!(run.state("records", "/largest")[0]["value"], "\u{8}@");
        assert_eq!(run.ok(&arguments).out, "", "the last visit is not repeated");
    }
}

#[test]
fn a_table_from_a_pipe_is_joined_in_full() {
    // More than a pipe or a read buffer holds.
    let rows =
        String::from_iter((1..=8000).map(|n| format!("{{\"product\":\"p{n}\",\"price\":{n}}}\n")));
    let run = sandbox("interop");
    run.write_rows("sales.txt", [1, 4000, 8000].map(|n| format!("shop{n} p{n} 1010 1")));
    run.write("prices.jsonl", &rows);
    let arguments = |table| format!("--input parser=sales.txt --table /prices={table}");
    let expected = sorted_lines(&run.ok(&arguments("prices.jsonl")).out);
    let reports = json_lines(&expected.join("\n"));
    let closings = reports.iter().filter(|report| report["cause"] == "1100");
    assert_eq!(Vec::from_iter(closings.map(|report| &report["amount"])), [1, 4000, 8000]);

    let mut running = run.start(&arguments("-"));
    running.type_in(&rows);
    let ended = running.wait();
    assert_eq!((ended.code, sorted_lines(&ended.out)), (Some(0), expected), "{}", ended.err);
}

#[test]
fn a_table_seeds_external_state_once() {
    let run = sandbox("interop");
    run.write("sales.txt", "north tea 1010 2\n");
    run.write("prices.csv", "product,price\n");
    run.write("revenue.csv", "shop,revenue\nnorth,1000\n");
    for _ in 0..2 {
        run.ok("--input parser=sales.txt --table /prices=prices.csv --table /revenue=revenue.csv --data-dir data");
        assert_eq!(run.state("books", "/revenue")[0]["value"]["revenue"], 1002);
    }
    run.fails("--input parser=sales.txt", 1, &["--table /prices=PATH"]);
}
