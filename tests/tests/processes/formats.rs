use flow_tests::json_lines;
use serde_json::json;

use crate::{item, sandbox, totals};

#[test]
fn every_type_comes_back_unchanged_from_every_format() {
    let run = sandbox("kinds");
    let full = json!({
        "id": u64::MAX, "tiny": -128, "signed": i64::MIN, "single": 0.1, "double": 1.0000000000000002e-300, "flag": false,
        "text": " =é,\"q\"\t\\\n;", "bytes": "plain", "colour": "dark_blue", "day": "1969-12-31", "second": "2024-05-01T09:00:05Z",
        "instant": "2024-05-01T09:00:05.000001Z", "span": "PT1H0.5S", "uuid": "67e55044-10b1-426f-9247-bb680e5fe0c8",
        "list": [1, 65535], "map": {"a": -1}, "point": {"x": 1, "label": null}, "any": {"deep": [true, 1.5, "x", null]}, "type": 3,
    });
    run.write_rows("in.jsonl", [full.clone(), json!({"id": 0, "text": ""})]);
    let direct = run.ok("--input kinds=in.jsonl").out;
    let rows = json_lines(&direct);
    assert_eq!(rows[0], full);
    assert_eq!(json!([rows[1]["text"], rows[1]["bytes"], rows[1]["type"]]), json!(["", null, 7]));
    assert_eq!(run.ok("--input kinds=in.jsonl --companion SELF").out, direct);
    for format in ["csv", "tsv", "yson", "jsonl"] {
        run.ok(&format!("--input kinds=in.jsonl --output echoed=copy.{format}"));
        assert_eq!(run.ok(&format!("--input kinds=copy.{format}")).out, direct, "{format}");
    }
}

#[test]
fn bytes_that_are_not_text_survive() {
    let run = sandbox("kinds");
    run.write("in.yson", r#"{id=1u; bytes="\xff\x00a"};"#);
    run.ok("--input kinds=in.yson --output echoed=direct.yson");
    assert!(run.read("direct.yson").to_lowercase().contains(r"\xff"));
    for format in ["jsonl", "csv"] {
        run.ok(&format!("--input kinds=in.yson --output echoed=copy.{format}"));
        run.ok(&format!("--input kinds=copy.{format} --output echoed=back.yson"));
        assert_eq!(run.read("back.yson"), run.read("direct.yson"), "{format}");
    }
}

#[test]
fn a_first_cell_keeps_the_zeros_or_byte_order_mark_that_it_begins_with() {
    let run = sandbox("sums");
    let keys = ["\0\0", "\0a", "\u{feff}a"];
    run.write_rows("in.jsonl", keys.map(|key| item(key, 1)));
    run.ok("--input items=in.jsonl --output totals=out.csv");
    run.write("back.csv", run.read("out.csv").replacen("total", "n", 1));

    let rows = json_lines(&run.ok("--input items=back.csv").out);
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["key"])), keys);
}

#[test]
fn files_as_people_save_them_read_like_clean_ones() {
    let utf16 = Vec::from_iter(
        "\u{feff}key\tn\r\na\t1\r\na\t2000\r\n".encode_utf16().flat_map(u16::to_le_bytes),
    );
    let files: [(&str, &[u8]); 8] = [
        ("a.csv", "\u{feff}Key,N\r\na,1\r\n\r\n,\r\na,2000".as_bytes()),
        ("b.csv", b"Monthly items\n\nn;key;note\n1;a;x\n2000;a;\"y;z\"\n"),
        ("c.csv", b"key , n\ra, 1\ra,2000.0\r"),
        ("d.CSV", b"sep=|\nkey|n\na|1\nkey|n\na|2000\n"),
        ("e.tsv", &utf16),
        ("f.jsonl", b"\n{\"KEY\":\"a\",\"n\":\"1\",\"other\":[]}\r\n\n{\"n\":2e3,\"key\":\"a\"}"),
        ("padded.csv", b"n, key\n1, a\n2000,   a \n"),
        ("g.yson", b"{key=a;n=1};\n{\n  key=\"a\";\n  n=2000u;\n}\n"),
    ];
    let run = sandbox("sums");
    for (name, content) in files {
        run.write(name, content);
        assert_eq!(totals(&run.ok(&format!("--input items={name}")).out), [1, 2001], "{name}");
    }
}

#[test]
fn what_is_ambiguous_or_missing_is_named() {
    let run = sandbox("kinds");
    run.write("day.csv", "id,day\n1,01/02/2024\n");
    run.fails(
        "--input kinds=day.csv",
        1,
        &["day.csv, line 2", "column `day`", "2024-02-01 or 2024-01-02"],
    );
    run.write("header.csv", "di,day\n1,2024-02-01\n");
    run.fails("--input kinds=header.csv", 1, &["header.csv", "`id`"]);
    run.write("short.csv", "text,id\na,1\nTotal\n");
    run.fails("--input kinds=short.csv", 1, &["short.csv, line 3", "ends before column `id`"]);
    run.write("array.jsonl", "[\n{\"id\": 1}\n]\n");
    run.fails("--input kinds=array.jsonl", 1, &["array.jsonl, line 1", "found an array"]);
    run.fails("--input kinds=absent.csv", 1, &["cannot read absent.csv"]);
}

#[test]
fn formulas_are_escaped_on_request_and_an_empty_table_has_its_header() {
    let run = sandbox("sums");
    run.write_rows("in.jsonl", [item("=1+1", -5)]);
    run.ok("--input items=in.jsonl --output totals=out.csv --escape-formulas");
    assert_eq!(run.read("out.csv"), "key,total\n'=1+1,-5\n");
    run.write("in.jsonl", "");
    run.ok("--input items=in.jsonl --output totals=out.csv");
    assert_eq!(run.read("out.csv"), "key,total\n");
}
