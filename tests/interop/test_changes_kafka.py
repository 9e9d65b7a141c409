"""Tables in Kafka, and the envelopes that Debezium's own engine writes."""

import json
import subprocess
import threading
from decimal import Decimal

import pytest
from pipeline import DURABLE, Pipeline, eventually
from programs import BUILT, HERE
from servers import POSTGRES_PORT, Topic, control

pytestmark = pytest.mark.usefixtures("kafka")


def account(number, balance):
    return {"id": number, "balance": balance, "note": None}


def compacted(topic):
    """What a compaction would leave."""
    latest = {record.key(): record.value() for record in topic.records()}
    return sorted((json.loads(value) for value in latest.values() if value), key=lambda row: row["id"])


def test_plain_rows_and_tombstones_in_and_out(accounts):
    source = Topic(2)
    sink = Topic(2)
    flags = ["--input", f"accounts={source.url}", "--output", f"copies={sink.url}", *DURABLE]
    for changes in [{1: account(1, 10), 2: account(2, 20), 3: account(3, 30)}, {1: None, 2: account(2, 21), 9: None}]:
        for key, row in changes.items():
            source.send([row], key=str(key))
        accounts.run(*flags)
    assert compacted(sink) == [account(2, 21), account(3, 30)] and len(sink.records()) == 5


@pytest.mark.parametrize("options", ["", "?format=debezium"])
def test_a_tables_topic_is_another_pipelines_input(accounts, options):
    topic = Topic(3)
    for rows in [[account(1, 10), account(2, 20), account(3, 30)], [account(2, 21), account(3, 30)]]:
        (accounts.folder / "in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        accounts.run("--input", "accounts=in.jsonl", "--output", f"copies={topic.url}{options}", *DURABLE)
    accounts.run("--input", f"accounts={topic.url}", "--output", "bank=bank.jsonl")
    assert accounts.read("bank.jsonl")[-1]["after"] == {"all": True, "accounts": 2, "total": 51}


def captured(schema, changes, last_id, **settings):
    """The key and the value of each record that Debezium gives for the table `typed`, up to a row's."""
    control("install", "debezium")
    settings |= {"database.port": POSTGRES_PORT, "table.include.list": f"{schema.name}.typed"}
    command = ["java", "-cp", f"{BUILT.parent}/debezium/*", HERE / "Capture.java"]
    records = []
    with subprocess.Popen([*command, *(f"{key}={value}" for key, value in settings.items())], stdout=subprocess.PIPE) as engine:
        threading.Thread(target=lambda: records.extend(line.rstrip(b"\n").split(b"\t") for line in engine.stdout)).start()
        try:
            eventually(lambda: records or engine.poll() is not None)
            schema.sql(changes)
            eventually(lambda: engine.poll() is not None or f'"id":{last_id}'.encode() in records[-1][0])
            assert engine.poll() is None
        finally:
            engine.kill()
    return records


@pytest.mark.parametrize(
    "settings",
    [{}, {"converter.schemas.enable": "false", "decimal.handling.mode": "string", "time.precision.mode": "isostring"}],
)
def test_what_debezium_writes_is_read_from_a_topic_and_from_a_file(schema, tmp_path, settings):
    columns = "id int, name text, flag bool, ratio float8, price numeric(12, 3), day date, instant timestamptz, tags text[]"
    long_list = "(SELECT array_agg(md5(n::text)) FROM generate_series(1, 300) n)"
    values = "'é', true, 0.25, -1.005, '2024-02-03', '2024-05-01 10:00:00.123456+02'"
    schema.sql(f"""CREATE TABLE typed ({columns}, PRIMARY KEY (id, name));
        INSERT INTO typed VALUES (1, {values}, {long_list}), (2, {values}, '{{a}}'), (3, {values}, NULL)""")
    changes = """UPDATE typed SET price = price * 1000; DELETE FROM typed WHERE id = 3;
        UPDATE typed SET id = 4 WHERE id = 2; INSERT INTO typed VALUES (99, '')"""
    records = captured(schema, changes, 99, **settings)
    topic = Topic(2)
    for key, value in records:
        topic.send([None if value == b"null" else value], key=key)
    (tmp_path / "in.jsonl").write_bytes(b"".join(value + b"\n" for _, value in records))
    with Pipeline(tmp_path, "typed_table") as pipeline:
        for source in (topic.url, "in.jsonl"):
            schema.sql("DROP TABLE IF EXISTS typed_copies; CREATE TABLE typed_copies (LIKE typed INCLUDING ALL)")
            pipeline.run("--input", f"typed={source}", *schema.flags([], ["typed_copies"]))
            assert schema.rows("typed_copies") == schema.rows("typed")
    assert schema.rows("typed")[0][4] == Decimal(-1005)
