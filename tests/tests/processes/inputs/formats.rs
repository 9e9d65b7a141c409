//! Compressed files, globs, JSON documents, joined exports and rows that are too long.

use flow_tests::{json_lines, sorted_lines};

use super::{FOLDER, gzip, keys, numbers, rows, wait_for};
use crate::{line, sandbox};

fn zstd(text: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(text.as_ref(), 1).unwrap()
}

#[test]
fn packed_files_in_a_folder_are_unpacked() {
    let run = sandbox("sums");
    run.write("in/a.jsonl.gz", [gzip(rows(0..1)), gzip(rows(1..2))].concat());
    run.write("in/b.CSV.GZ", gzip("Key;N\r\n2;1"));
    run.write("in/c.yson.zst", zstd(r#"{key="3";n=1};"#));
    run.write("in/d.json.zst", zstd(r#"[{"key":"4","n":1}]"#));
    run.ok(FOLDER);
    run.ok(FOLDER);
    assert_eq!(numbers(&run), [0, 1, 2, 3, 4]);
}

#[test]
fn a_file_that_cannot_be_read_is_one_error_and_gives_no_rows() {
    let text = rows(0..5000);
    let flipped = |mut packed: Vec<u8>| {
        let middle = packed.len() / 2;
        packed[middle] ^= 4;
        packed
    };
    let cases = [
        ("a.jsonl.gz", gzip(&text)[..4000].to_vec(), "cut short"),
        ("a.jsonl.zst", zstd(&text)[..1000].to_vec(), "cut short"),
        ("a.jsonl.gz", flipped(gzip(&text)), "copy it again"),
        ("a.jsonl.gz", text.clone().into_bytes(), "not compressed as its name says"),
        ("a.jsonl", gzip(&text), "end its name in .gz"),
        ("a.jsonl.xz", b"\xfd7zXZ\0\n\n\x01\n".to_vec(), "decompress it"),
    ];
    for (name, content, cause) in cases {
        let run = sandbox("sums");
        run.write(&format!("in/{name}"), content);
        run.fails(&format!("{FOLDER} --dead-letter bad.jsonl"), 1, &[name, cause]);
        assert_eq!(run.read("out.jsonl") + &run.read("bad.jsonl"), "");

        std::fs::remove_dir_all(run.path("in")).unwrap();
        run.write("in/a.jsonl.gz", gzip(&text));
        run.ok(FOLDER);
        assert_eq!(numbers(&run), Vec::from_iter(0..5000));
    }
}

#[test]
fn a_packed_file_that_is_still_arriving_is_waited_for() {
    let run = sandbox("sums");
    let packed = gzip(rows(1..3000));
    run.write("in/a.jsonl.gz", &packed[..packed.len() / 2]);
    run.write("in/b.jsonl", rows(0..1));
    let _running = run.start(&format!("{FOLDER} --follow"));
    wait_for(&run, 1);
    run.write("in/a.jsonl.gz", &packed);
    wait_for(&run, 3000);
    assert_eq!(numbers(&run), Vec::from_iter(0..3000));
}

#[test]
fn globs_choose_files_at_any_depth() {
    let cases =
        [("in/*/*.jsonl", &[1][..]), ("in/**/*.jsonl", &[0, 1, 2]), ("in/[b-z]/x?.*", &[3])];
    for (glob, expected) in cases {
        let run = sandbox("sums");
        run.write("in/top.jsonl", rows(0..1));
        run.write("in/a/x1.jsonl", rows(1..2));
        run.write("in/a/deep/x2.jsonl", rows(2..3));
        run.write("in/b/x3.csv", "key,n\n3,1\n");
        run.write("in/b/.hidden.jsonl", rows(4..5));
        run.ok(&FOLDER.replace("=in ", &format!("={glob} ")));
        assert_eq!(numbers(&run), expected, "{glob}");
    }
    sandbox("sums").fails("--input items=*.jsonl", 1, &["no file matches *.jsonl"]);
}

#[test]
fn a_json_file_may_be_an_array_or_span_lines() {
    let documents = [
        r#"[{"key":"a]","n":1},{"key":"b","n":1,"more":[{"x":"}"}]}]"#,
        "\u{feff}[\r\n  {\r\n    \"key\": \"a]\",\r\n    \"n\": 1\r\n  },\r\n  {\"key\": \"b\", \"n\": 1}\r\n]\r\n",
        "{\n  \"key\": \"a]\",\n  \"n\": 1\n}\n{\n  \"key\": \"b\",\n  \"n\": 1\n}",
        &(line("a]", 1) + &line("b", 1)),
    ];
    for document in documents {
        let run = sandbox("sums");
        run.write("in/a.json", document);
        run.ok(FOLDER);
        run.ok(FOLDER);
        assert_eq!(keys(&run), ["a]", "b"], "{document}");
    }
}

#[test]
fn an_array_that_is_cut_or_has_a_bad_row_is_read_on_once_mended() {
    let run = sandbox("sums");
    let start = "[\n{\"key\":\"0\",\"n\":1},\n";
    run.write("in/a.json", start);
    run.fails(FOLDER, 1, &["a.json", "cut short"]);
    run.write("in/a.json", format!("{start}7\n]"));
    run.fails(FOLDER, 1, &["a.json, line 3"]);
    run.write("in/a.json", format!("{start}{}]", rows(1..2)));
    run.ok(FOLDER);
    assert_eq!(numbers(&run), [0, 1]);
}

#[test]
fn joined_exports_give_only_their_rows() {
    let run = sandbox("sums");
    run.write("in/a.csv", "\u{feff}key,n\r\n0,1\r\n\u{feff}key,n\r\n1,1\r\nkey,n\r\n2,1\r\n");
    run.write("in/b.jsonl", format!("\u{feff}{}\u{feff}{}", rows(3..4), rows(4..5)));
    run.ok(FOLDER);
    assert_eq!(numbers(&run), [0, 1, 2, 3, 4]);

    run.write("in/c.csv", "\u{feff}key,n\n5,1\n\u{feff}n,key\n1,6\n");
    run.fails(FOLDER, 1, &["c.csv, line 3"]);
}

#[test]
fn a_row_past_the_limit_is_a_dead_letter_that_is_cut_short() {
    let long = "x".repeat(17 << 20);
    let json = format!("{}{{\"key\":\"{long}\",\"n\":1}}\n{}", rows(0..1), rows(1..2));
    let csv = format!("key,n\n0,1\n\"{long}\n\",1\n1,1\n");
    for (name, content, line) in
        [("a.jsonl.zst", zstd(&json), 2), ("a.jsonl", json.into(), 2), ("a.csv", csv.into(), 3)]
    {
        let run = sandbox("sums");
        run.write(&format!("in/{name}"), content);
        run.fails(FOLDER, 1, &[&format!("{name}, line {line}"), "16 MiB"]);
        run.ok(&format!("{FOLDER} --dead-letter bad.jsonl"));
        assert_eq!(numbers(&run), [0, 1]);
        let letters = run.read("bad.jsonl");
        assert!(letters.len() < 2000);
        assert_eq!(json_lines(&letters)[0]["line"], line);
    }
}

#[test]
fn a_table_may_be_packed_or_an_array_or_a_glob() {
    let price = |n| format!(r#"{{"product":"p{n}","price":{n}}}"#);
    let run = sandbox("interop");
    run.write_rows("sales.txt", [3, 5].map(|n| format!("shop{n} p{n} 1010 1")));
    run.write("prices.csv.gz", gzip("product,price\np3,3\np5,5\n"));
    run.write("prices.json", format!("[\n{},\n{}\n]", price(3), price(5)));
    run.write("prices/a/1.jsonl.zst", zstd(price(3)));
    run.write("prices/b/2.jsonl", price(5));
    for table in ["prices.csv.gz", "prices.json", "prices/*/*.jsonl*"] {
        let out = run.ok(&format!("--input parser=sales.txt --table /prices={table}")).out;
        let reports = json_lines(&sorted_lines(&out).join("\n"));
        let closings = reports.iter().filter(|report| report["cause"] == "1100");
        assert_eq!(Vec::from_iter(closings.map(|report| &report["amount"])), [3, 5], "{table}");
    }
}
