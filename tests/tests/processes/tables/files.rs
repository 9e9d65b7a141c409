//! Tables from files and to them.

use flow_tests::{Sandbox, eventually, json_lines};
use serde_json::{Value, json};

use super::contents;
use crate::sandbox;

const OUTPUTS: &str = "--output copies=out.jsonl --data-dir data";

fn copying(input: &str) -> String {
    format!("--input accounts={input} {OUTPUTS}")
}

fn account(id: i64, balance: i64) -> Value {
    json!({ "id": id, "balance": balance, "note": null })
}

fn copies(run: &Sandbox) -> Vec<Value> {
    contents(&run.read("out.jsonl"), "id")
}

#[test]
fn a_file_that_is_saved_anew_gives_only_what_differs() {
    let run = sandbox("accounts_copied");
    run.write("in.csv", "id,balance\n1,10\n2,20\n3,30\n");
    run.ok(&copying("in.csv"));
    run.write("in.csv", "Balance;ID\r\n30;3\r\n40;4\r\n11;1\r\n");
    run.ok(&copying("in.csv"));
    run.ok(&copying("in.csv"));
    assert_eq!(copies(&run), [account(1, 11), account(3, 30), account(4, 40)]);
    assert_eq!(run.read("out.jsonl").lines().count(), 6);

    run.append("in.csv", "41;4\r\n");
    run.ok(&copying("in.csv"));
    assert_eq!(copies(&run), [account(1, 11), account(3, 30), account(4, 41)]);
    std::fs::remove_file(run.path("in.csv")).unwrap();
    run.fails(&copying("in.csv"), 1, &["in.csv"]);
    assert_eq!(copies(&run).len(), 3);
}

#[test]
fn a_service_follows_the_files_of_a_folder() {
    let run = sandbox("accounts_copied");
    run.write_rows("in/a.jsonl", [account(1, 10), account(2, 20)]);
    run.write_rows("in/b.jsonl", [account(3, 30)]);
    let running = run.start(&format!("{} --follow", copying("in")));
    let becomes = |rows: &[Value]| eventually(|| (copies(&run) == rows).then_some(()));
    becomes(&[account(1, 10), account(2, 20), account(3, 30)]);
    run.write_rows("in/a.jsonl", [account(2, 21)]);
    becomes(&[account(2, 21), account(3, 30)]);
    std::fs::remove_file(run.path("in/b.jsonl")).unwrap();
    becomes(&[account(2, 21)]);
    assert_eq!(running.stop("TERM").code, Some(0));
}

#[test]
fn envelopes_may_be_wrapped_repeated_or_partial() {
    let run = sandbox("accounts_copied");
    let noted = |id, balance, note| json!({ "id": id, "balance": balance, "note": note });
    let unchanged = "__debezium_unavailable_value";
    run.write_rows("in.jsonl", [
        json!({ "op": "r", "after": noted(1, 10, "long") }),
        json!({ "schema": { "type": "struct", "fields": [] }, "payload": { "op": "c", "after": account(2, 20) } }),
        json!({ "op": "u", "before": account(2, 20), "after": account(2, 21) }),
        json!({ "op": "u", "before": account(2, 20), "after": account(2, 21) }),
        json!({ "op": "u", "after": noted(1, 11, unchanged) }),
        json!({ "op": "u", "before": { "id": 1 }, "after": noted(5, 11, unchanged) }),
        json!({ "op": "c", "after": account(3, 30) }),
        json!({ "op": "d", "before": { "id": 3 } }),
        json!(null),
        json!({ "op": "d", "before": { "id": 3 } }),
        json!({ "op": "m", "source": {} }),
    ]);
    run.ok(&copying("in.jsonl"));
    assert_eq!(copies(&run), [account(2, 21), noted(5, 11, "long")]);
}

#[test]
fn a_tables_output_is_another_pipelines_input() {
    let run = sandbox("accounts_copied");
    for rows in [&[account(1, 10), account(2, 20)][..], &[account(2, 21)]] {
        run.write_rows("in.jsonl", rows);
        run.ok(&copying("in.jsonl"));
    }
    assert_eq!(contents(&run.ok("--input accounts=out.jsonl").out, "id"), [account(2, 21)]);
    run.fails("--input accounts=in.jsonl --output copies=out.csv", 2, &["table", ".jsonl"]);
}

#[test]
fn a_change_that_does_not_fit_is_a_bad_row_with_its_key() {
    let run = sandbox("accounts_copied");
    let rows = [account(1, 10), json!({ "id": 7, "balance": "much" }), account(2, 20)];
    run.write_rows("in.jsonl", rows.map(|row| json!({ "op": "c", "after": row })));
    run.fails(&copying("in.jsonl"), 1, &["accounts", "line 2", r#"{"id":7}"#, "balance"]);
    run.ok(&format!("{} --dead-letter dead.jsonl", copying("in.jsonl")));
    assert_eq!(copies(&run), [account(1, 10), account(2, 20)]);
    assert_eq!(json_lines(&run.read("dead.jsonl")).len(), 1);
}

#[test]
fn code_that_would_miss_rows_or_take_back_others_is_refused() {
    let mut run = sandbox("accounts_copied");
    run.write_rows("in.jsonl", [account(1, 10)]);
    run.ok(&copying("in.jsonl"));
    run.set("PIPELINE", "accounts");
    run.fails(&copying("in.jsonl"), 1, &["`summer` is new", "`accounts`"]);

    let arguments = "--input accounts=in.jsonl --data-dir other";
    run.ok(arguments);
    run.fails(
        &format!("{arguments} --output bank=bank.jsonl"),
        1,
        &["would lack the rows", "--resync bank"],
    );
    run.set("PIPELINE", "accounts_doubled");
    run.fails(arguments, 1, &["the function of `summer` has changed", "same_as"]);
}
