//! A flag or a name that is forgotten, or left on.

use flow_tests::eventually;
use serde_json::json;

use super::{HOUR, TRAFFIC, append_views, await_read, counted};
use crate::{DURABLE, item, line, sandbox, totals};

#[test]
fn a_service_that_is_run_once_without_follow_goes_on_afterwards() {
    let run = sandbox("traffic");
    append_views(&run, "in/a.jsonl", 0..10);
    let running = run.start(&format!("{TRAFFIC} --follow"));
    await_read(&run, 10);
    running.stop("TERM");
    assert!(run.ok(TRAFFIC).err.contains("catches up and stops"));
    assert_eq!(counted(&run), 0);

    append_views(&run, "in/a.jsonl", 10..100);
    let _running = run.start(&format!("{TRAFFIC} --follow"));
    eventually(|| (counted(&run) > 0).then_some(()));
    assert_eq!(counted(&run), 60);
}

#[test]
fn a_run_without_the_usual_output_is_refused_before_it_reads() {
    let run = sandbox("traffic");
    append_views(&run, "in/a.jsonl", 0..100);
    run.ok(&format!("{TRAFFIC} --until-caught-up"));
    append_views(&run, "in/a.jsonl", 100..HOUR);

    let parts = ["`traffic`", "out.jsonl", "--output traffic=/dev/null"];
    assert_eq!(run.fails("--input views=in --data-dir data", 1, &parts).out, "");
    run.ok(TRAFFIC);
    assert_eq!(counted(&run), HOUR - 60);

    run.ok("--input views=in --output traffic=/dev/null --data-dir data");
    run.ok("--input views=in --data-dir data --finish");
}

#[test]
fn a_renamed_input_is_refused_until_it_says_what_it_was() {
    let mut run = sandbox("sums");
    run.write_rows("in.jsonl", [item("a", 1), item("a", 2)]);
    run.ok("--input items=in.jsonl --data-dir data");
    let total = |run: &flow_tests::Sandbox| run.state("sum", "sums")[0]["value"]["total"].clone();

    run.set("PIPELINE", "goods");
    let goods = "--input goods=in.jsonl --data-dir data";
    run.fails(goods, 1, &["`items`", "`goods`", "was = \"items\"", "drop-input items"]);

    run.set("PIPELINE", "former_items");
    run.ok(goods);
    assert_eq!(total(&run), json!(3));

    run.set("PIPELINE", "goods");
    run.append("in.jsonl", &line("a", 4));
    run.ok(goods);
    assert_eq!(total(&run), json!(7));
}

#[test]
fn another_input_takes_the_place_of_one_that_is_dropped() {
    let mut run = sandbox("sums");
    run.write_rows("in.jsonl", [item("a", 1)]);
    run.ok("--input items=in.jsonl --data-dir data");
    run.fails("drop-input items --data-dir data", 1, &["`items`"]);

    run.set("PIPELINE", "goods");
    run.ok("drop-input items --data-dir data");
    run.write_rows("goods.jsonl", [item("a", 10)]);
    run.ok("--input goods=goods.jsonl --data-dir data");
    assert_eq!(run.state("sum", "sums")[0]["value"]["total"], 11);
}

#[test]
fn an_answer_that_is_left_in_the_settings_answers_once() {
    let run = sandbox("sums");
    let replace = |rows: &str| {
        run.write("new.jsonl", rows);
        std::fs::rename(run.path("new.jsonl"), run.path("in/a.jsonl")).unwrap();
    };
    let arguments = DURABLE.replace("in.jsonl", "in");
    run.write("in/a.jsonl", line("a", 1));
    run.ok(&arguments);

    replace(&(line("a", 1) + &line("a", 2)));
    run.fails(&arguments, 1, &["--if-unsure"]);
    run.write("flow.toml", "[run]\nif_unsure = \"new\"\n");
    run.ok(&arguments);
    assert_eq!(totals(&run.read("out.jsonl")), [1, 2, 4]);

    replace(&(line("a", 1) + &line("a", 2) + &line("a", 3)));
    run.fails(&arguments, 1, &["left on"]);
    assert_eq!(totals(&run.read("out.jsonl")), [1, 2, 4]);
}

#[test]
fn a_run_without_the_data_folder_leaves_its_output_alone() {
    let run = sandbox("sums");
    run.write_rows("in.jsonl", [item("a", 1)]);
    run.ok(DURABLE);
    run.write_rows("other.jsonl", [item("a", 5)]);
    run.fails(
        "--input items=other.jsonl --output totals=out.jsonl",
        1,
        &["out.jsonl", "give it that folder"],
    );
    assert_eq!(totals(&run.read("out.jsonl")), [1]);
}
