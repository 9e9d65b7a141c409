"""No row is lost or doubled through kills, outages and lost replies. FLOW_TEST_KILLS sets the number of kills."""

import http.client
import json
import os
import random
import socket
import time
from contextlib import suppress

import pytest
from commit_proxy import CommitProxy, kafka_commits, postgres_commits
from feeding import fed_topic, in_background
from pipeline import DURABLE, counted
from servers import POSTGRES_PORT, PROXIED_BROKER, Topic, control, sql, unique

KILLS = int(os.environ.get("FLOW_TEST_KILLS", 12))


class ToKafka:
    server = "kafka"

    def __init__(self):
        self.topic = Topic(3)
        self.proxy = CommitProxy(PROXIED_BROKER[0], kafka_commits, PROXIED_BROKER[1])
        self.url = f"kafka://127.0.0.1:{self.proxy.port}/{self.topic.name}?key=key"

    def rows(self):
        return self.topic.rows()


class ToPostgres:
    server = "postgres"

    def __init__(self):
        self.table = unique("totals")
        sql(f"CREATE TABLE {self.table} (arrival bigserial, key text, total bigint)")
        self.proxy = CommitProxy(POSTGRES_PORT, postgres_commits)
        self.url = f"postgres://flow@127.0.0.1:{self.proxy.port}/flow?table={self.table}&sslmode=disable"

    def rows(self):
        return [{"key": key, "total": total} for key, total in sql(f"SELECT key, total FROM {self.table} ORDER BY arrival")]


@pytest.fixture(params=[ToKafka, ToPostgres])
def output(request, kafka, postgres):
    made = request.param()
    with made.proxy:
        yield made


def test_kills_around_the_commit(sums, output):
    chance = random.Random(1)
    with fed_topic() as (topic, sent):
        flags = ["--input", f"items={topic.url}", "--output", f"totals={output.url}", *DURABLE]
        for moment in (["before", "after", None] * KILLS)[:KILLS]:
            process = sums.start(*flags, "--follow")
            time.sleep(chance.uniform(0, 0.8))
            if moment:
                struck = output.proxy.strike(moment, process.child.kill)
                assert struck.wait(120), process.said()
            process.kill()
    sums.run(*flags, "--until-caught-up")
    assert counted(output.rows()) == sent


def test_connections_that_are_cut_around_the_commit(sums, output):
    with fed_topic() as (topic, sent):
        flags = ["--input", f"items={topic.url}", "--output", f"totals={output.url}", *DURABLE]
        process = sums.start(*flags, "--follow")
        for moment in ["after", "before"] * max(2, KILLS // 10):
            process.until(output.proxy.strike(moment).is_set)
    process.until(lambda: counted(output.rows()) == sent)
    process.stop()


def test_a_server_that_is_killed_and_started_again(sums, output):
    with fed_topic() as (topic, sent):
        flags = ["--input", f"items={topic.url}", "--output", f"totals={output.url}", *DURABLE]
        process = sums.start(*flags, "--follow", "--listen", "0")
        up = (
            'flow_connector_up{role="source",name="items"}'
            if output.server == "kafka"
            else 'flow_connector_up{role="sink",name="totals"}'
        )
        for moment in (["after", "before"] * KILLS)[: max(1, KILLS // 50)]:
            process.until(output.proxy.strike(moment, lambda: control("kill", output.server)).is_set)
            try:
                process.until(lambda: process.metric(up) == 0)
            finally:
                control("start", output.server)
            process.until(lambda: process.metric(up) == 1)
    process.until(lambda: counted(output.rows()) == sent)
    process.stop()


def test_kills_between_http_and_a_file(sums):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = ["--input", f"items=http://127.0.0.1:{port}/items", "--output", "totals=out.jsonl", *DURABLE]
    answered, abandoned = {}, {}

    def post(key, size):
        with suppress(OSError, http.client.HTTPException):
            connection = http.client.HTTPConnection("127.0.0.1", port)
            connection.request("POST", "/items", (json.dumps({"key": key, "n": 1}) + "\n") * size, {"Idempotency-Key": key})
            return connection.getresponse().status == 200
        return False

    def client(name, sizes, tries_again):
        def work(is_done):
            chance = random.Random(name)
            while not is_done.wait(0.01):
                key, size = f"{name}-{chance.getrandbits(64)}", chance.choice(sizes)
                while not (is_taken := post(key, size)) and tries_again:
                    time.sleep(0.01)
                (answered if is_taken else abandoned)[key] = size

        return work

    chance = random.Random(1)
    # The large bodies take several rounds, so that commits and kills fall inside them.
    with in_background(client("a", [1], True), client("b", [1, 50, 5000], True), client("c", [3, 5000], False)):
        for _ in range(KILLS):
            process = sums.start(*flags)
            process.logged("takes rows at ")
            time.sleep(chance.uniform(0, 0.3))
            process.kill()
        process = sums.start(*flags)
    process.stop()
    sums.run(*flags, "--until-caught-up")

    totals = counted(sums.read("out.jsonl"))
    assert len(answered) > KILLS
    assert totals == answered | {key: size for key, size in abandoned.items() if key in totals}
