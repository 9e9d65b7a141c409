"""From Kafka to Kafka, exactly once: CPU beside Kafka Streams, and latency. The broker shares the machine."""

import json
import os
import random
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from contenders import ROOT, STREAMS, java
from figures import Figure
from rig import Rig

sys.path.append(str(ROOT / "tests/interop"))
from servers import BROKER, CLIENT, Topic, control  # noqa: E402

PARTITIONS = 4
KEYS = 10_000
FIRST_TIME = 1_700_000_040
PATIENCE_SECONDS = 600

Counts = Counter[tuple[str, int]]


@contextmanager
def _topics() -> Iterator[tuple[Topic, Topic, Consumer]]:
    """An input, an output, and a reader of what is committed to that."""
    control("start", "kafka")
    source, sink = Topic(PARTITIONS), Topic(PARTITIONS)
    reading = {"group.id": "bench", "isolation.level": "read_committed", "enable.auto.commit": False, "fetch.wait.max.ms": 10}
    consumer = Consumer(CLIENT | reading)
    consumer.assign([TopicPartition(sink.name, index, OFFSET_BEGINNING) for index in range(PARTITIONS)])
    try:
        yield source, sink, consumer
    finally:
        consumer.close()
        source.delete()
        sink.delete()


def _received(consumer: Consumer, seconds: float) -> list[Any]:
    return [json.loads(message.value() or b"") for message in consumer.consume(10_000, seconds) if not message.error()]


def _send_visits(topic: Topic, rows: int, first_time: int) -> Counts:
    """5,000 to a second, and then one for each partition that closes their windows."""
    producer = Producer(CLIENT | {"linger.ms": 50, "enable.idempotence": True, "delivery.report.only.error": True})
    dice, expected = random.Random(1), Counts()
    for row in range(rows):
        key, second = dice.randrange(KEYS), first_time + row // 5000
        producer.produce(topic.name, b'{"key":"%d","time":%d}' % (key, second), b"%d" % key, partition=key % PARTITIONS)
        expected[str(key), second // 60 * 60] += 1
        if row % 50_000 == 0:
            producer.flush()
    for index in range(PARTITIONS):
        end = b"end-%d" % index
        producer.produce(topic.name, b'{"key":"%b","time":%d}' % (end, first_time + rows // 5000 + 120), end, partition=index)
    producer.flush()
    return expected


def _await_windows(consumer: Consumer, expected: Counts) -> None:
    found, deadline = Counts(), time.monotonic() + PATIENCE_SECONDS
    while len(found) < len(expected) and time.monotonic() < deadline:
        for row in _received(consumer, 0.05):
            if not row["key"].startswith("end"):
                found[row["key"], int(datetime.fromisoformat(row["start"]).timestamp())] += row["visits"]
    if found != expected:
        sys.exit(f"{len(found)} windows came of {len(expected)}, or their counts are wrong")


def _cpu_seconds(process: subprocess.Popen[bytes]) -> float:
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _cpu_of(rig: Rig, command: Callable[[Topic, Topic], list[str]]) -> float:
    """It has started and given results before the count begins. It is paused while the backlog is written."""
    with _topics() as (source, sink, consumer):
        environment = os.environ | {"PIPELINE": "windows"}
        with subprocess.Popen(command(source, sink), cwd=rig.folder, env=environment, stderr=subprocess.DEVNULL) as process:
            try:
                _await_windows(consumer, _send_visits(source, 50_000, FIRST_TIME))
                time.sleep(2)
                subprocess.run(["kill", "-STOP", str(process.pid)], check=True)
                expected = _send_visits(source, int(5_000_000 * rig.scale), FIRST_TIME + 600)
                before = _cpu_seconds(process)
                subprocess.run(["kill", "-CONT", str(process.pid)], check=True)
                _await_windows(consumer, expected)
                return _cpu_seconds(process) - before
            finally:
                process.kill()


def _flags(source: Topic, sink: Topic) -> list[str]:
    return ["--input", f"visits={source.url}", "--output", f"results={sink.url}?key=key", "--follow"]


def streams(rig: Rig) -> list[Figure]:
    ours = _cpu_of(rig, lambda source, sink: [str(rig.build / "bench_kafka"), *_flags(source, sink), "--data-dir", "data"])
    theirs = _cpu_of(rig, lambda source, sink: [*java(STREAMS), "StreamsJobs", BROKER, source.name, sink.name])
    return [
        Figure("our CPU seconds", ours),
        Figure("those of Kafka Streams", theirs),
        Figure("ratio", theirs / ours, "at least 3"),
    ]


def latency(rig: Rig) -> list[Figure]:
    rate, warm_up, seconds = 10_000, 15, 15 + 20 * rig.scale
    with _topics() as (source, sink, consumer), rig.running("numbers", *_flags(source, sink), program="bench_kafka") as process:
        producer = Producer(CLIENT | {"linger.ms": 5, "delivery.report.only.error": True})
        started, sent, total = time.monotonic(), 0, int(rate * seconds)
        numbers, delays = Counter[str](), []
        while numbers.total() < total:
            rig.check_alive(process)
            while sent < min(total, (time.monotonic() - started) * rate):
                row = b'{"key":"%d","sent":%f}' % (sent % 100, time.monotonic())
                producer.produce(source.name, row, partition=sent % PARTITIONS)
                sent += 1
            producer.poll(0)
            for result in _received(consumer, 0.002):
                numbers[result["key"]] += 1
                if result["number"] != numbers[result["key"]]:
                    sys.exit(f"a row was lost or doubled before {result}")
                if result["sent"] > started + warm_up:
                    delays.append(1000 * (time.monotonic() - result["sent"]))
    return [
        Figure("ms from produce to read_committed, median", statistics.median(delays)),
        Figure("p99", statistics.quantiles(delays, n=100)[-1], "under 100"),
    ]


WORKLOADS: dict[str, Callable[[Rig], list[Figure]]] = {"streams": streams, "latency": latency}
