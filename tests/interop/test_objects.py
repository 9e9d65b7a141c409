"""Inputs, tables and outputs in S3."""

import gzip
import io
import json
import random
import time

import pyarrow.parquet
import pytest
from feeding import fed_topic
from pipeline import DURABLE, Pipeline, counted, items
from programs import HERE
from s3_proxy import LOST_ANSWER
from servers import PASSWORD


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def parts(prefix):
    return [json.loads(line) for key in prefix.keys("out/part") for line in prefix.get(key).splitlines()]


def test_every_format_is_read_once_whenever_it_appears(sums, prefix):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(items("p")), parquet := io.BytesIO())
    prefix.put("in/m/a.jsonl.gz", gzip.compress(lines(items("g" * 5000))))
    prefix.put("in/m/b c.csv", b"key;n\r\nc;1\r\n")
    prefix.put("in/n.parquet", parquet.getvalue())
    prefix.put("in/_SUCCESS", b"done")
    flags = ["--input", f"items={prefix.url}/in", "--output", "totals=out.jsonl", *DURABLE]
    sums.run(*flags)
    process = sums.start(*flags, "--follow")
    prefix.put("in/a-earlier.jsonl", lines(items("e")))
    process.until(lambda: counted(sums.read("out.jsonl")) == {"g": 5000, "c": 1, "p": 1, "e": 1})
    process.stop()
    assert counted(sums.run("--input", f"items={prefix.url}/in/**/*.gz").printed()) == {"g": 5000}
    assert "key: Option<String>" in sums.run("schema", f"{prefix.url}/in/n.parquet").log.with_suffix(".out").read_text()
    assert sums.mentions(PASSWORD) == []


def test_an_object_that_is_replaced_is_read_on_or_refused(sums, prefix):
    flags = ["--input", f"items={prefix.url}/in.jsonl", *DURABLE]
    for keys, new in [("a", "a"), ("a", ""), ("ab", "b")]:
        prefix.put("in.jsonl", lines(items(keys)))
        assert [row["key"] for row in sums.run(*flags).printed()] == [*new]
    prefix.put("in.jsonl", lines(items("xyz")))
    sums.start(*flags).ended(1, "in.jsonl was replaced", "--resync items")
    assert len(sums.run(*flags, "--resync", "items").printed()) == 3


def test_objects_in_any_order_have_no_late_rows(tmp_path, prefix):
    sample = HERE.parents[1] / "examples/samples/views.csv"
    header, *rows = sample.read_text().splitlines()
    for number, own in enumerate([rows[len(rows) // 2 :], rows[: len(rows) // 2]]):
        prefix.put(f"{number}.csv", "\n".join([header, *reversed(own)]).encode())
    with Pipeline(tmp_path, "", "page_stats") as pipeline:
        here, there = (sorted(map(str, pipeline.run("--input", f"views={path}").printed())) for path in (sample, prefix.url))
    assert here and there == here


def test_a_table_dead_letters_and_a_backup(sums, prefix):
    prefix.put("kinds.jsonl", lines([{"id": 1, "text": "one", "type": 7}]))
    sums.write("ids.jsonl", [{"id": 1}])
    [found] = sums.run("--input", "ids=ids.jsonl", "--table", f"/kinds={prefix.url}/kinds.jsonl", PIPELINE="looked_up").printed()
    assert found["values"]["text"] == "one"

    sums.write("in.jsonl", [*items("a"), {"key": "a", "n": "one"}])
    sums.run("--input", "items=in.jsonl", "--dead-letter", prefix.url + "/dead/{n}.jsonl", *DURABLE)
    letter = json.loads(prefix.get("dead/00000000.jsonl"))
    prefix.put("dead/00000000.jsonl", lines([letter | {"row": '{"key": "a", "n": 1}'}]))
    dead = ["--dead-letter", prefix.url + "/dead/{n}.jsonl"]
    assert sums.run("replay", f"{prefix.url}/dead", *dead, *DURABLE).printed() == [{"key": "a", "total": 2}]

    sums.run("backup", f"{prefix.url}/monday", *DURABLE)
    sums.write("in.jsonl", items("a"))
    restored = sums.run("--input", "items=in.jsonl", *dead, "--data-dir", "new", "--replica", f"{prefix.url}/monday")
    assert restored.printed() == [{"key": "a", "total": 3}]


def test_parts_are_exact_through_kills_throttling_and_lost_answers(sums, prefix, s3_proxy, kafka):
    chance = random.Random(1)
    s3_proxy.fault = lambda _: chance.choice([None] * 18 + ["SlowDown", LOST_ANSWER])
    with fed_topic() as (topic, sent):
        flags = ["--input", f"items={topic.url}", "--output", f"totals={prefix.url}/out/part-{{n}}.jsonl", *DURABLE]
        for _ in range(5):
            before = len(prefix.keys("out/part"))
            process = sums.start(*flags, "--follow", "--roll-age", "100ms")
            process.until(lambda before=before: len(prefix.keys("out/part")) > before)
            time.sleep(chance.uniform(0, 0.3))
            process.kill()
    sums.run(*flags, "--until-caught-up")
    assert counted(parts(prefix)) == sent
    sums.start(*flags[:-1], "other").ended(1, "this data folder did not write it")


@pytest.mark.parametrize("option", ["--input=items={}/in", "--output=totals={}/{{n}}.csv", "--replica={}"])
def test_a_missing_bucket_or_a_wrong_key_is_refused_at_the_start(sums, prefix, option):
    sums.write("in.jsonl", items("a"))
    flags = ["--input=items=in.jsonl", "--follow", *DURABLE][option.startswith("--input") :]
    sums.start(*flags, option.format("s3://missing")).ended(1, "s3://missing", "no such bucket")
    sums.start(*flags, option.format(prefix.url), AWS_SECRET_ACCESS_KEY="hunter2").ended(1, "AWS_SECRET_ACCESS_KEY")
    assert sums.mentions("hunter2") == []
