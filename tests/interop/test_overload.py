"""A backlog slows a job down. It sheds no healthy message, and piles up neither timers nor state."""

import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from partition import Partition
from programs import companion, config_of
from worker import NOW, Job, type_of


@contextmanager
def enricher(status, timer_limit=250_000, **limits):
    """`http_enrich` on a service whose status depends on how many calls came before."""
    calls = []

    class Service(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            calls.append(int(body.split()[0]))
            self.send_response(status(len(calls) - 1))
            self.end_headers()
            self.wfile.write(body.split()[0])

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 256

    config = config_of("http_enrich")
    config["dynamic_spec"]["computations"]["enricher"]["timer_store_count_limit"] = timer_limit
    with Server(("127.0.0.1", 0), Service) as service:
        threading.Thread(target=service.serve_forever, daemon=True).start()
        settings = {"FLOW_SERVICE__URL": f"http://127.0.0.1:{service.server_port}", "FLOW_SERVICE__RETRY__BACKOFF": "fixed"}
        with companion("http_enrich", **settings) as server:
            yield Partition(server, Job(config, "enricher"), timer_limit=timer_limit, **limits), calls
        service.shutdown()


def requests(partition, count, key=lambda _: 1, padding=0):
    rows = ({"request_id": key(number), "request": f"{number} {'x' * padding}"} for number in range(count))
    return (partition.job.message("request", row) for row in rows)


def answered(partition):
    return [number for _, number in partition.output["response"]]


def test_batches_that_outlast_their_deadline_are_answered_whole_and_run_once():
    def slow(_):
        time.sleep(0.004)
        return 200

    with enricher(slow, rows=400, deadline=1) as (partition, calls):
        partition.read(requests(partition, 1200))
    assert answered(partition) == calls == list(range(1200))
    assert partition.resends >= 3 and partition.pending == [0, 0, 0]


@pytest.mark.parametrize(("count", "padding"), [(1500, 0), (24, 1 << 20)])
def test_one_failure_of_a_busy_key_sheds_nothing_and_overfills_no_cell(count, padding):
    with enricher(lambda before: 200 if before else 503, rows=count) as (partition, _):
        partition.read(requests(partition, count, padding=padding))
        partition.wait_for_retries()
    assert answered(partition) == list(range(count)) and not partition.output["failed"]


def test_an_outage_with_many_keys_piles_up_no_timers():
    with enricher(lambda _: 503, rows=64, timer_limit=150) as (partition, calls):
        partition.read(requests(partition, 256, key=lambda number: number))
        partition.wait_for_retries()
    attempts = [column["name"] for column in partition.job.schemas["failed"]].index("attempts")
    assert sorted(calls) == sorted([*range(256)] * 3)
    assert [letter[attempts] for letter in partition.output["failed"]] == [3] * 256


def fresh_row(schema, number, time):
    """Every row has a key of its own, which takes the most timers."""
    by_type = {"datetime": time, "timestamp": time * 10**6, "decimal": (2**63 + 1).to_bytes(8, "big")}
    texts = {"time": datetime.fromtimestamp(time, UTC).isoformat()}
    return {
        column["name"]: texts.get(column["name"], f"k{number}") if kind in ("string", "utf8") else by_type.get(kind, number)
        for column, kind in zip(schema, map(type_of, schema), strict=True)
    }


@pytest.mark.parametrize("program", ["page_stats", "payments", "sessions"])
def test_timers_keep_up_with_a_backlog(program):
    config = config_of(program)
    timed = [name for name, computation in config["spec"]["computations"].items() if "timer_streams" in computation]
    assert timed
    with companion(program) as server:
        for name in timed:
            partition = Partition(server, job := Job(config, name), rows=100)
            streams = job.spec["input_stream_ids"]
            inputs = ((streams[number % len(streams)], number, NOW + number * 30) for number in range(2400))
            partition.read(job.message(stream, fresh_row(job.schemas[stream], n, time), time) for stream, n, time in inputs)
            assert 0 < max(partition.pending[12:]) <= max(partition.pending[:12]) * 1.1, (name, partition.pending)
