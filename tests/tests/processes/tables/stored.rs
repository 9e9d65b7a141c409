//! What `state` prints of tables.

use flow_tests::{Sandbox, json_lines};
use serde_json::{Value, json};

use crate::sandbox;

fn state(run: &Sandbox, name: &str) -> Vec<Value> {
    json_lines(&run.ok(&format!("state {name} --data-dir data")).out)
}

#[test]
fn a_table_and_a_group_are_printed_by_their_columns() {
    let mut run = sandbox("accounts");
    run.write("in.csv", "id,balance\n1,10\n2,20\n");
    run.ok("--input accounts=in.csv --output copies=a.jsonl --output bank=b.jsonl --data-dir data");
    let row = |id, balance| json!({ "key": { "id": id }, "value": { "id": id, "balance": balance, "note": null } });
    assert_eq!(state(&run, "accounts"), [row(1, 10), row(2, 20)]);
    assert_eq!(state(&run, "accounts-table flow-rows"), [row(1, 10), row(2, 20)]);
    let result = json!({ "all": true, "accounts": 2, "total": 30 });
    assert_eq!(state(&run, "summer")[0]["value"], json!({ "rows": 2, "result": result }));
    run.fails("state copier --data-dir data", 1, &["`copier` has no state"]);

    run.set("PIPELINE", "stamps");
    run.fails("state accounts --data-dir data", 1, &["use the one that wrote them"]);
}

#[test]
fn a_join_is_printed_with_all_the_rows_of_each_key() {
    let run = sandbox("tables");
    let person = json!({ "id": 7, "country": "DE", "referrer": null });
    let purchases = Vec::from_iter((0..500).map(|id| json!({ "id": id, "person": 7, "cents": 1 })));
    run.write_rows("people.jsonl", [&person]);
    run.write_rows("purchases.jsonl", &purchases);
    run.write("badges.jsonl", "");
    let inputs =
        ["people", "purchases", "badges"].map(|name| format!("--input {name}={name}.jsonl"));
    run.ok(&format!("{} --data-dir data", inputs.join(" ")));

    let [line] = &mut state(&run, "inner")[..] else { panic!("it has one key") };
    assert_eq!(line["key"], json!({ "id": 7 }));
    assert_eq!(line["value"]["row"], person);
    let rows = line["value"]["referred_to_by"].as_array_mut().unwrap();
    rows.sort_by_key(|row| row["id"].as_i64());
    assert_eq!(*rows, purchases);
}
