"""Kills that take the data folder with them, and takeovers. FLOW_TEST_KILLS and FLOW_TEST_TAKEOVERS set their numbers."""

import http.client
import json
import os
import random
import re
import shlex
import shutil
import signal
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest
from feeding import fed_topic, in_background
from lake import delta_totals
from pipeline import Pipeline, counted
from programs import HERE
from servers import DATABASE, sql, unique

KILLS = int(os.environ.get("FLOW_TEST_KILLS", 6))
TAKEOVERS = int(os.environ.get("FLOW_TEST_TAKEOVERS", 2))
MANUAL = HERE.parents[1] / "docs/operating.md"
SEED = int(os.environ.get("FLOW_TEST_SEED", 1))


class KafkaToPostgres:
    """The two-copy set-up of the manual, with our servers for its own."""

    def __init__(self, prefix):
        self.prefix = prefix
        self.table = unique("totals")
        sql(f"CREATE TABLE {self.table} (arrival bigserial, key text, total bigint)")

    @contextmanager
    def fed(self):
        written = re.search(r"^APP (--input items=.*?--standby)$", MANUAL.read_text(), re.M | re.S)
        with fed_topic() as (topic, self.sent):
            command = written[1].replace("\\\n", "").replace("kafka://localhost:9092/items", topic.url)
            command = command.replace("postgres://app@localhost/shop?table=totals", f"{DATABASE}?table={self.table}")
            self.flags = shlex.split(command.replace("s3://BUCKET/totals", f"{self.prefix.url}/{self.table}"))
            yield

    def await_progress(self, process):
        before = len(self.rows())
        process.until(lambda: time.sleep(0.1) or len(self.rows()) > before)

    def rows(self):
        return [{"key": key, "total": total} for key, total in sql(f"SELECT key, total FROM {self.table} ORDER BY arrival")]


class HttpToDelta:
    """A request is sent until it is answered, to whichever copy has last been seen to listen."""

    def __init__(self, prefix):
        self.table = f"delta+{prefix.url}/table"
        self.flags = ["--input", "items=http://:0/items", "--output", f"totals={self.table}", "--roll-age", "200ms"]
        self.flags += ["--data-dir", "data", "--follow", "--replica", f"{prefix.url}/replica", "--standby"]
        self.url = None
        self.sent = {}

    def post(self, key, size):
        with suppress(OSError, http.client.HTTPException):
            body = (json.dumps({"key": key, "n": 1}) + "\n") * size
            urllib.request.urlopen(urllib.request.Request(self.url, body.encode(), {"Idempotency-Key": key}), timeout=2).close()
            return True

    def send(self, is_done):
        while not is_done.wait(0.02):
            key, size = unique("key"), 1 + len(self.sent) % 7
            while not (self.url and self.post(key, size)):
                time.sleep(0.05)
            self.sent[key] = size

    def fed(self):
        return in_background(self.send)

    def await_progress(self, process):
        self.url = process.logged("takes rows at ")
        before = len(self.sent)
        process.until(lambda: len(self.sent) > before + 1)

    def rows(self):
        return delta_totals(self.table)


def without(flags, *names):
    return [flag for flag in flags if flag not in names]


def through_kills(route, machine, _):
    chance = random.Random(SEED)
    with route.fed():
        for number in range(KILLS + 1):
            process = machine.start(*without(route.flags, "--standby"))
            # Some kills fall within the restore.
            if number % 4 != 3 or number == KILLS:
                route.await_progress(process)
            if number < KILLS:
                time.sleep(chance.uniform(0, 0.5))
                process.kill()
                shutil.rmtree(machine.folder / "data", ignore_errors=True)
    return process


def through_takeovers(route, *machines):
    chance = random.Random(SEED)
    with route.fed():
        running = machines[0].start(*route.flags)
        route.await_progress(running)
        for number in range(1, TAKEOVERS + 1):
            standby = machines[number % 2].start(*route.flags)
            standby.logged("standing by, as another copy is running")
            time.sleep(chance.uniform(0, 1))
            is_paused = (number + SEED) % 2
            running.child.send_signal(signal.SIGSTOP if is_paused else signal.SIGKILL)
            silent_since = time.monotonic()
            standby.logged("this one takes over")
            print(f"taken over after {time.monotonic() - silent_since:.1f} s")
            if chance.random() < 0.5:
                route.await_progress(standby)
            else:
                standby.until(lambda standby=standby: (standby.log.parent / "data/STATUS").exists())
            running.child.send_signal(signal.SIGCONT)
            running.ended(1, "fenced") if is_paused else running.ended(-signal.SIGKILL)
            (running.log.parent / "data/STATUS").unlink(missing_ok=True)
            running = standby
            route.await_progress(running)
    return running


@pytest.mark.parametrize("history", [through_kills, through_takeovers])
def test_no_row_is_lost_or_doubled(tmp_path, prefix, kafka, postgres, history):
    def check(route):
        folders = [tmp_path / type(route).__name__ / name for name in "abc"]
        for folder in folders:
            folder.mkdir(parents=True)
        with Pipeline(folders[0], "sums") as a, Pipeline(folders[1], "sums") as b, Pipeline(folders[2], "sums") as last:
            history(route, a, b).kill()
            last.run(*without(route.flags, "--follow", "--standby"), "--until-caught-up")
        assert counted(route.rows()) == route.sent

    # Takeovers are mostly silence, so both routes go at once.
    with ThreadPoolExecutor() as pool:
        list(pool.map(check, [KafkaToPostgres(prefix), HttpToDelta(prefix)]))
