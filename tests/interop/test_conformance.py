"""The connectors to servers pass the conformance kit, with the server stopped for its outage."""

import json
import os
import subprocess

from http_proxy import TOKEN
from programs import BUILT
from servers import DATABASE, Topic, control, sql, unique


def outage_of(server):
    return lambda is_down: control("kill" if is_down else "start", server)


def check(side, url, set_down, rows=None):
    answers = {"down": lambda: set_down(True), "up": lambda: set_down(False), "rows": rows}
    asked = []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": os.environ | {"YT_TOKEN": TOKEN}}
    try:
        with subprocess.Popen([BUILT / "conformance", side, url], text=True, **pipes) as process:
            for question in map(str.strip, process.stdout):
                asked.append(question)
                print(json.dumps(answers[question]()), file=process.stdin, flush=True)
    finally:
        set_down(False)
    assert process.returncode == 0
    assert asked[:2] == ["down", "up"]


def test_kafka_as_a_source(kafka):
    topic = Topic(2)
    for partition in range(2):
        topic.send(({"n": n} for n in range(partition, 100, 2)), partition=partition)
    check("source", topic.url, outage_of("kafka"))


def test_kafka_as_a_sink(kafka):
    topic = Topic(2)
    check("sink", topic.url, outage_of("kafka"), lambda: [row["n"] for row in topic.rows()])


def test_postgres_as_a_sink(postgres):
    table = unique("table")
    check("sink", f"{DATABASE}?table={table}", outage_of("postgres"), lambda: [n for (n,) in sql(f"SELECT n FROM {table}")])


def test_a_queue_as_a_source(queues):
    queues.create("numbers", {"n": "int64"}, partitions=2)
    queues.send("numbers", [{"n": n, "$tablet_index": n % 2} for n in range(100)])
    check("source", queues.url("numbers", consumer=queues.consumer()), queues.set_down)


def test_a_queue_as_a_sink(queues):
    queues.create("numbers", {"n": "int64"}, partitions=2)
    check("sink", queues.url("numbers"), queues.set_down, lambda: [row["n"] for row in queues.rows("numbers")])
