"""The connectors to servers pass the conformance kit, with the server stopped for its outage."""

import json
import subprocess

from programs import BUILT
from servers import DATABASE, Topic, control, sql, unique


def check(side, url, server, rows=None):
    answers = {"down": lambda: control("kill", server), "up": lambda: control("start", server), "rows": rows}
    asked = []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    try:
        with subprocess.Popen([BUILT / "conformance", side, url], text=True, **pipes) as process:
            for question in map(str.strip, process.stdout):
                asked.append(question)
                print(json.dumps(answers[question]()), file=process.stdin, flush=True)
    finally:
        control("start", server)
    assert process.returncode == 0
    assert asked[:2] == ["down", "up"]


def test_kafka_as_a_source(kafka):
    topic = Topic(2)
    for partition in range(2):
        topic.send(({"n": n} for n in range(partition, 100, 2)), partition=partition)
    check("source", topic.url, "kafka")


def test_kafka_as_a_sink(kafka):
    topic = Topic(2)
    check("sink", topic.url, "kafka", lambda: [row["n"] for row in topic.rows()])


def test_postgres_as_a_sink(postgres):
    table = unique("table")
    check("sink", f"{DATABASE}?table={table}", "postgres", lambda: [n for (n,) in sql(f"SELECT n FROM {table}")])
