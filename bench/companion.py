"""A companion's CPU time per message over gRPC, and its start-up, beside the official Python SDK's."""

import random
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from contenders import BUILT, ROOT
from worker import Companion, Job, pb, values
from workloads import zipf_words
from yt import yson

ROWS = 1000
METHOD = "/NYT.NFlow.NProto.NCompanion.CompanionService/ProcessBatch"
TWIN = [sys.executable, str(ROOT / "tests/interop/twin.py")]


def _rows(computation: str, rng: random.Random) -> tuple[str, list[dict[str, Any]]]:
    if computation == "mapper":
        return "words", [{"word": f"w{number}"} for number in zipf_words(rng, ROWS)]
    return "request", [{"request_id": rng.getrandbits(63), "key": rng.getrandbits(64), "request": "r" * 64} for _ in range(ROWS)]


def _cpu_seconds(process: int) -> float:
    return sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{process}/task").glob("*/schedstat")) / 1e9


def _measure(command: list[str], job: Job) -> tuple[float, float, object]:
    """Milliseconds to the first reply, nanoseconds per message, and what the batches gave."""
    rng, requests, started = random.Random(1), [], time.perf_counter()
    with Companion(command) as companion:
        while True:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", companion.port)) == 0:
                    break
            time.sleep(0.001)
        companion.call("CompanionInfo")
        start_up = time.perf_counter() - started
        for _ in range(10):
            stream, rows = _rows(job.computation, rng)
            messages = [job.message(stream, row) for row in rows]
            states = job.run(companion, messages=messages).data.internal_states
            requests.append(pb.TReqProcessBatch(**job.request(messages=messages, internal_states=states)).SerializeToString())
        send, costs = companion.channel.unary_unary(METHOD), []
        for _ in range(3):
            before, sent = _cpu_seconds(companion.process.pid), 0
            while (spent := _cpu_seconds(companion.process.pid) - before) < 1:
                replies = [send(request) for request in requests]
                sent += ROWS * len(requests)
            costs.append(spent / sent * 1e9)
    data = pb.TRspProcessBatch.FromString(replies[-1]).data
    outputs = sorted(values(message.payload) for group in data.output for message in group.messages)
    counts = sorted(
        yson.loads(item.state).get("count", 0) for state in data.internal_states for item in state.stateItems if item.state
    )
    return start_up * 1000, statistics.median(costs), (outputs, [count for count in counts if count])


def compare() -> None:
    print("\n| companion | ns per message | Python SDK | ratio | ms to first reply | Python SDK |\n|---|---|---|---|---|---|")
    for program, computation in [("word_count", "mapper"), ("retryable_async_request", "processor")]:
        job = Job(yson.loads(subprocess.check_output([BUILT / program, "spec"])), computation)
        (our_start, our_cost, our_result), (start, cost, result) = _measure([str(BUILT / program)], job), _measure(TWIN, job)
        if our_result != result:
            sys.exit(f"{program}: the two companions disagree")
        print(
            f"| {program} | {our_cost:,.0f} | {cost:,.0f} | {cost / our_cost:.0f}x | {our_start:.0f} | {start:.0f} |", flush=True
        )
