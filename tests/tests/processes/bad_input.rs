use flow_tests::json_lines;
use serde_json::json;

use crate::{DURABLE, item, line, sandbox, totals};

#[test]
fn a_bad_row_stops_the_run_after_those_before_it_and_mending_resumes_it() {
    let cases = [
        (r#"{"key":"a","n":"x"}"#, vec!["column `n`", "\"x\""]),
        (r#"{"key":"a"}"#, vec!["column `n`", "required"]),
        (r#"{"key":"a","n":9223372036854775808}"#, vec!["column `n`", "out of range"]),
        (r#"{"key":"a","#, vec!["cut short"]),
        (r#"{"key":"a","n":-1}"#, vec!["computation `sum`", r#"key {"key":"a"}"#, "minus one"]),
        (r#"{"key":"a","n":-2}"#, vec!["computation `sum`", "panicked at", "minus two"]),
    ];
    for (bad, parts) in cases {
        let run = sandbox("sums");
        let write = |middle: &str| {
            run.write(
                "in.jsonl",
                format!("{}{middle}\n{}", line("a", 1).repeat(700), line("b", 1).repeat(9)),
            )
        };
        write(bad);
        run.fails(
            &format!("{DURABLE} --threads 2"),
            1,
            &[&parts[..], &["in.jsonl, line 701"]].concat(),
        );
        assert_eq!(
            run.state("sum", "sums"),
            [json!({"key": {"key": "a"}, "value": {"total": 700}})]
        );
        write(&item("a", 1).to_string());
        run.ok(DURABLE);
        assert_eq!(totals(&run.read("out.jsonl")), Vec::from_iter((1..=701).chain(1..=9)));
    }
}

#[test]
fn dead_letters_keep_the_row_its_place_and_its_cause_and_nothing_else_of_it() {
    for companion in ["", "--companion SELF"] {
        let run = sandbox("sums");
        run.write(
            "in.jsonl",
            [line("a", 5), "oops\n".into(), line("a", -1), line("a", -2), line("a", 5)].concat(),
        );
        let ended = run.ok(&format!("--input items=in.jsonl --dead-letter dead.jsonl {companion}"));
        assert_eq!(totals(&ended.out), [5, 10]);
        assert!(ended.err.contains("3 failed, and went to dead.jsonl"));
        assert!(ended.err.contains("dead letter 1 of `"), "{}", ended.err);
        let letters = json_lines(&run.read("dead.jsonl"));
        let found = Vec::from_iter(
            letters.iter().map(|letter| json!([letter["file"], letter["line"], letter["row"]])),
        );
        assert_eq!(
            found,
            [
                json!(["in.jsonl", 2, "oops"]),
                json!(["in.jsonl", 3, item("a", -1).to_string()]),
                json!(["in.jsonl", 4, item("a", -2).to_string()])
            ]
        );
        assert!(letters[2]["cause"].as_str().unwrap().contains("minus two"));
    }
}

#[test]
fn the_culprit_in_a_failed_batch_is_found() {
    let run = sandbox("batches");
    run.write_rows("in.jsonl", (0..100).map(|n| item("a", if n == 61 { -1 } else { n })));
    run.fails("--input items=in.jsonl", 1, &["line 62", "minus one"]);
    assert_eq!(
        totals(&run.ok("--input items=in.jsonl --dead-letter dead.jsonl").out).iter().sum::<i64>(),
        99
    );
    assert_eq!(json_lines(&run.read("dead.jsonl"))[0]["line"], 62);
}

#[test]
fn rows_past_the_limits_are_refused() {
    let run = sandbox("kinds");
    run.write("long.jsonl", format!("{{\"id\":1,\"text\":\"{}\"}}\n", "x".repeat(17 << 20)));
    run.fails("--input kinds=long.jsonl", 1, &["long.jsonl, line 1", "16 MiB"]);
    run.write(
        "deep.jsonl",
        format!("{{\"id\":1,\"any\":{}{}}}\n", "[".repeat(100_000), "]".repeat(100_000)),
    );
    run.fails("--input kinds=deep.jsonl", 1, &["deep.jsonl, line 1", "limit"]);
    run.write(
        "deep.yson",
        format!("{{id=1;any={}1{}}};", "[".repeat(100_000), "]".repeat(100_000)),
    );
    run.fails("--input kinds=deep.yson", 1, &["deep.yson, line 1", "128"]);
}

#[test]
fn a_table_row_that_does_not_fit_or_repeats_a_key_is_named() {
    let run = sandbox("interop");
    run.write("sales.txt", "north tea 1010 2\n");
    let arguments = "--input parser=sales.txt --table prices=prices.csv";
    run.write("prices.csv", "product,price\ncake,4\ntea,free\n");
    run.fails(arguments, 1, &["prices.csv, line 3", "`price`"]);
    run.write("prices.csv", "product,price\ntea,4\ntea,5\n");
    let ended = run.ok(arguments);
    assert!(ended.err.contains("prices.csv, line 3: an earlier row has the same key"));
    assert_eq!(json_lines(&ended.out)[0]["amount"], 10);
}
