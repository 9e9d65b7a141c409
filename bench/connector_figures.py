"""The workloads behind the connectors' targets. The servers share the machine with what is measured."""

import functools
import io
import json
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import fastavro
import psycopg
from confluent_kafka import Producer
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from contenders import ROOT, measure
from figures import Figure
from rig import Input, Rig

sys.path.append(str(ROOT / "tests/interop"))
from servers import BROKER, CLIENT, DATABASE, REGISTRY, Topic, control, sql, unique  # noqa: E402

PARTITIONS = 4
CLIENTS = 64


def _ending_in(end: bytes) -> Callable[[bytes], bytes]:
    return lambda line: line.removesuffix(b"}\n") + end


@contextmanager
def _topic_of(data: Input, encode: Callable[[bytes], bytes] = bytes.strip) -> Iterator[Topic]:
    control("start", "kafka")
    topic = Topic(PARTITIONS)
    producer = Producer(CLIENT | {"linger.ms": 50, "enable.idempotence": True, "delivery.report.only.error": True})
    with data.path.open("rb") as lines:
        for number, line in enumerate(lines):
            producer.produce(topic.name, encode(line), partition=number % PARTITIONS)
            if number % 50_000 == 0:
                producer.flush()
    producer.flush()
    try:
        yield topic
    finally:
        topic.delete()


def kafka(rig: Rig) -> list[Figure]:
    data = rig.input("words", 5_000_000)
    with _topic_of(data) as topic:
        loop = measure([rig.tools / "kafka_loop", BROKER, topic.name, PARTITIONS], rig.folder)
        if int(rig.read("stdout")) != data.rows:
            sys.exit("the bare loop has miscounted")
        ours = rig.word_count(topic.url)
    rig.verify_word_count(data.expected)
    return [
        Figure(f"seconds for {data.rows:,} records", ours.seconds),
        Figure("speed against a loop that only counts", loop.seconds / ours.seconds, "at least 0.7"),
        Figure("peak MiB", ours.mebibytes),
    ]


def avro(rig: Rig) -> list[Figure]:
    """The same rows of five fields as JSON and as Avro, of which the word count needs one."""
    control("start", "registry")
    data = rig.input("words", 3_000_000)
    types = {"word": "string", "user": "long", "page": "string", "score": "double", "is_new": "boolean"}
    schema = {"type": "record", "name": "Word", "fields": [{"name": name, "type": own} for name, own in types.items()]}
    framing = b"\0" + SchemaRegistryClient({"url": REGISTRY}).register_schema("words", Schema(json.dumps(schema))).to_bytes(4)
    rest = {"user": 1234567, "page": "/shop/items/1234", "score": 0.25, "is_new": True}
    parsed = fastavro.parse_schema(schema)

    @functools.cache
    def as_avro(line: bytes) -> bytes:
        fastavro.schemaless_writer(body := io.BytesIO(), parsed, json.loads(line) | rest)
        return framing + body.getvalue()

    seconds = []
    json_end = b"," + json.dumps(rest, separators=(",", ":")).encode()[1:]
    encoders: dict[str, Callable[[bytes], bytes]] = {"json": _ending_in(json_end), "avro": as_avro}
    for name, encode in encoders.items():
        options = f"?registry={REGISTRY}" if name == "avro" else ""
        own = rig.within(name)
        with _topic_of(data, encode) as topic:
            seconds.append(own.word_count(topic.url + options).cpu_seconds)
        own.verify_word_count(data.expected)
    return [Figure("CPU seconds for JSON", seconds[0]), Figure("CPU for Avro against that", seconds[1] / seconds[0], "at most 1")]


def _peak(rig: Rig, records: int) -> float:
    data = rig.input("words", records)
    with _topic_of(data, _ending_in(b',"padding":"' + b"x" * 970 + b'"}')) as topic:
        cost = rig.word_count(topic.url)
    rig.verify_word_count(data.expected)
    return cost.mebibytes


def backlog(rig: Rig) -> list[Figure]:
    small = _peak(rig.within("small"), 1_000_000)
    large = _peak(rig.within("large"), 10_000_000)
    return [Figure("peak MiB for 1 GB", small), Figure("peak MiB for 10 GB", large, "the same")]


def postgres(rig: Rig) -> list[Figure]:
    control("start", "postgres")
    data = rig.input("words", 5_000_000)
    table = unique("counts")
    ours = rig.run("alone", "--input", f"words={data.path}", "--output", f"counts={DATABASE}?table={table}")
    (rig.folder / "counts").write_text(
        "".join(f"{word} {count}\n" for word, count in sql(f"SELECT word, sum(count) FROM {table} GROUP BY 1"))
    )
    rig.verify_file("counts", data.expected)

    with psycopg.connect(DATABASE, autocommit=True) as connection:
        with connection.cursor().copy(f"COPY {table} TO STDOUT".encode()) as copy:
            rows = b"".join(map(bytes, copy))
        connection.execute(f"TRUNCATE {table}; CHECKPOINT".encode())
        started = time.perf_counter()
        with connection.cursor().copy(f"COPY {table} FROM STDIN".encode()) as copy:
            copy.write(rows)
        copy_seconds = time.perf_counter() - started
        connection.execute(f"DROP TABLE {table}; CHECKPOINT".encode())
    return [
        Figure(f"seconds for {data.rows:,} rows", ours.seconds),
        Figure("speed against COPY", copy_seconds / ours.seconds, "at least 0.5"),
    ]


def http(rig: Rig) -> list[Figure]:
    data = rig.input("words", 100_000)
    with rig.running("", "--input", "words=http://:0/words", program="word_count") as process:
        while not (address := re.search(r"http://(\S+)/words\n", rig.read("stderr"))):
            rig.check_alive(process)
            time.sleep(0.05)
        command = [str(rig.tools / "bench_posts"), address[1], "/words", str(CLIENTS), str(data.path)]
        rate, slow = map(float, subprocess.check_output(command).split())
    # It was killed, so this shows that every answered row was durable.
    rig.verify_word_count(data.expected)
    return [Figure("durable requests a second", rate, "at least 5,000"), Figure("p99, ms", slow, "under 50")]


WORKLOADS: dict[str, Callable[[Rig], list[Figure]]] = {
    "kafka": kafka,
    "avro": avro,
    "backlog": backlog,
    "postgres": postgres,
    "http": http,
}
