"""Avro against fastavro: random schemas, in a topic and in container files."""

import datetime
import io
import json
import os
import random
import struct
import uuid
from decimal import Decimal

import fastavro
import pytest
from confluent_kafka.schema_registry import Schema
from pipeline import DURABLE, Pipeline, counted, items
from registry import client, framed
from servers import REGISTRY, Topic

CODECS = ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"]
SEEDS = range(int(os.environ.get("FLOW_TEST_SEEDS", "60")))


def single(dice, name):
    """A type, and what makes a value of it: as fastavro takes it, and as our JSON has it."""

    def same(make):
        return lambda: (value := make(), value)

    def bytes_of(size):
        raw = b"\xff" + dice.randbytes(size)
        return raw, list(raw)

    def instant():
        time = datetime.datetime(1900, 1, 1, tzinfo=datetime.UTC) + datetime.timedelta(
            seconds=dice.randrange(2**33), milliseconds=1
        )
        return time, time.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def with_text(make):
        return lambda: (value := make(), str(value))

    decimal = {"logicalType": "decimal", "precision": 20, "scale": 3}
    digits = with_text(lambda: Decimal(dice.randrange(-(10**19), 10**19) >> dice.randrange(60)).scaleb(-3))
    return dice.choice(
        [
            ("boolean", same(lambda: dice.random() < 0.5)),
            ("int", same(lambda: dice.randrange(-(2**31), 2**31) >> dice.randrange(32))),
            ("long", same(lambda: dice.randrange(-(2**63), 2**63) >> dice.randrange(64))),
            ("float", same(lambda: struct.unpack("f", struct.pack("f", dice.gauss(0, 1e6)))[0])),
            ("double", same(lambda: dice.gauss(0, 1e20))),
            ("string", same(lambda: "".join(dice.choices('aé😀"\n', k=dice.choice([0, 3, 200]))))),
            ("bytes", lambda: bytes_of(dice.randrange(5))),
            ({"type": "fixed", "name": name, "size": 4}, lambda: bytes_of(3)),
            ({"type": "enum", "name": name, "symbols": ["A", "B", "C"]}, same(lambda: dice.choice("ABC"))),
            ({"type": "bytes", **decimal}, digits),
            ({"type": "fixed", "name": name, "size": 20, **decimal}, digits),
            ({"type": "string", "logicalType": "uuid"}, with_text(lambda: uuid.UUID(int=dice.getrandbits(128)))),
            ({"type": "int", "logicalType": "date"}, with_text(lambda: instant()[0].date())),
            ({"type": "long", "logicalType": dice.choice(["timestamp-millis", "timestamp-micros"])}, instant),
        ]
    )


def any_type(dice, name, depth, may_be_union=True):
    kind = dice.choice(["single", "array", "map", "record", "record", "union"]) if depth else "single"
    if kind == "single":
        return single(dice, name)
    inner, make = any_type(dice, f"{name}i", depth - 1, kind != "union")

    def split(pairs):
        return tuple({key: pair[half] for key, pair in pairs.items()} for half in (0, 1))

    def some():
        return split({f"k{number}": make() for number in range(dice.randrange(4))})

    if kind == "array":
        return {"type": "array", "items": inner}, lambda: tuple(list(half.values()) for half in some())
    if kind == "map":
        return {"type": "map", "values": inner}, some
    if kind == "union" and may_be_union:
        return dice.sample(["null", inner], 2), lambda: make() if dice.random() < 0.7 else (None, None)
    fields = {f"f{number}": any_type(dice, f"{name}f{number}", depth - 1) for number in range(dice.randrange(1, 5))}
    schema = {"type": "record", "name": name, "fields": [{"name": key, "type": own} for key, (own, _) in fields.items()]}
    return schema, lambda: split({key: make() for key, (_, make) in fields.items()})


def sample(seed):
    """A schema, its records, and their values as we are to print them."""
    dice = random.Random(seed)
    inner, make = any_type(dice, "T", 4)
    schema = {"type": "record", "name": "Row", "fields": [{"name": "any", "type": inner}, {"name": "id", "type": "int"}]}
    pairs = [make() for _ in range(20)]
    return schema, [{"id": seed, "any": value} for value, _ in pairs], [shown for _, shown in pairs]


@pytest.fixture
def kinds(tmp_path):
    with Pipeline(tmp_path, "kinds") as pipeline:
        yield pipeline


def check_samples(process):
    printed = process.printed()
    for seed in SEEDS:
        assert [row["any"] for row in printed if row["id"] == seed] == sample(seed)[2], seed


def test_random_schemas_in_a_topic(kinds, registry):
    topic = Topic()
    values = []
    for seed in SEEDS:
        schema, records, _ = sample(seed)
        number = client().register_schema(f"{topic.name}-{seed}", Schema(json.dumps(schema), "AVRO"))
        for record in records:
            fastavro.schemaless_writer(body := io.BytesIO(), schema, record)
            values.append(framed(number, body.getvalue()))
    topic.send(values)
    check_samples(kinds.run("--input", f"kinds={topic.url}?registry={REGISTRY}"))


def test_random_schemas_in_files_of_every_codec(kinds):
    (kinds.folder / "in").mkdir()
    for seed in SEEDS:
        with (kinds.folder / f"in/{seed}{'.avro' * (seed % 7 > 0)}").open("wb") as file:
            fastavro.writer(file, *sample(seed)[:2], codec=CODECS[seed % len(CODECS)], sync_interval=200)
    check_samples(kinds.run("--input", "kinds=in"))


@pytest.mark.parametrize("output", ["out.avro", "out/part-{n}.avro"])
def test_every_type_is_written_and_read_back(kinds, output):
    row = {"id": 2**63 - 1, "tiny": -8, "signed": -(2**63), "single": 0.5, "double": 1e300, "flag": True, "text": "é"}
    row |= {"bytes": [255, 0], "colour": "dark_blue", "day": "1969-12-31", "second": "2024-05-01T10:00:00Z"}
    row |= {"instant": "2024-05-01T10:00:00.000001Z", "span": "-PT1.5S", "uuid": str(uuid.UUID(int=7)), "list": [1, 65535]}
    row |= {"map": {"a": -1}, "point": {"x": 1, "label": None}, "any": {"a": [1, "b"]}, "type": 9}
    rows = [row, dict.fromkeys(row) | {"id": 1, "type": 7}]
    for own in rows:
        kinds.write("in.jsonl", [own])
        kinds.run("--input", "kinds=in.jsonl", "--output", f"echoed={output}", *DURABLE)
    assert kinds.run("--input", f"kinds={output.split('/')[0]}").printed() == rows
    theirs = [own for path in sorted(kinds.folder.glob("**/*.avro")) for own in fastavro.reader(io.BytesIO(path.read_bytes()))]
    assert theirs[1] == rows[1] and theirs[0]["uuid"] == uuid.UUID(int=7) and theirs[0]["bytes"] == b"\xff\0"
    assert theirs[0]["instant"] == datetime.datetime(2024, 5, 1, 10, 0, 0, 1, datetime.UTC)


def test_a_file_may_grow_by_blocks_and_damage_is_refused(sums):
    schema = {"type": "record", "name": "Item", "fields": [{"name": "key", "type": "string"}, {"name": "n", "type": "int"}]}
    path = sums.folder / "in.avro"
    for _ in range(3):
        with path.open("a+b") as file:
            fastavro.writer(file, schema, items("ab" * 50), codec="snappy", sync_interval=64)
        sums.run("--input", "items=in.avro", "--output", "totals=out.jsonl", *DURABLE)
    assert counted(sums.read("out.jsonl")) == {"a": 150, "b": 150}
    whole = path.read_bytes()
    for damaged in (whole[:-5], whole[:-22] + bytes([whole[-22] ^ 1]) + whole[-21:]):
        path.write_bytes(damaged)
        sums.start("--input", "items=in.avro").ended(1, "in.avro", "damaged")
