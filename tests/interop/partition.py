"""A worker's loop for one job under a backlog, with the limits that a worker holds it to.

Unlike our own engine, a worker gives timers no precedence: each batch has up to `max_rows_per_batch`
messages and as many due timers, however many more are due.
"""

import time
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import Any

import grpc
from worker import NOW, Companion, Job, values

CELL_BYTES = 16 << 20
SENDINGS = 30


class Partition:
    def __init__(self, companion: Companion, job: Job, rows: int, deadline: float = 60, timer_limit: int = 250_000) -> None:
        self.companion, self.job, self.rows, self.deadline, self.timer_limit = companion, job, rows, deadline, timer_limit
        self.states: dict[str, dict[bytes, bytes]] = defaultdict(dict)
        self.timers: set[tuple[int, bytes, bytes]] = set()
        self.output: dict[str, list[list[Any]]] = defaultdict(list)
        self.watermark = 0
        self.resends = 0
        # After each batch.
        self.pending: list[int] = []
        job.put(companion)

    def read(self, backlog: Iterable[dict[str, Any]]) -> None:
        """The watermark follows the messages, which are in order."""
        messages = iter(backlog)
        while batch := list(islice(messages, self.rows)):
            self._run(batch)
            self.watermark = batch[-1]["message"]["event_timestamp"]

    def wait_for_retries(self) -> None:
        while self.timers:
            time.sleep(0.05)
            self._run([])

    def _is_due(self, trigger: int, stream: bytes) -> bool:
        by_clock = self.job.spec["timer_streams"][stream.decode()].get("time_type") == "current_time"
        return trigger <= (time.time() if by_clock else self.watermark)

    def _run(self, messages: list[dict[str, Any]]) -> None:
        due = sorted(timer for timer in self.timers if self._is_due(*timer[:2]))[: self.rows]
        if not due and not messages:
            return
        data = self._send(self._request(messages, due))
        self.timers.difference_update(due)

        keys = {message["message"]["message_id"].encode(): message["key"] for message in messages}
        keys.update({f"t{number}".encode(): key for number, (_, _, key) in enumerate(due)})
        streams = {number: name for name, number in self.job.numbers.items()}
        for group in data.output:
            self.timers.update((timer.trigger_timestamp, timer.stream_id, keys[group.parent_ids[0]]) for timer in group.timers)
            for message in group.messages:
                self.output[streams[message.stream_spec_id]].append(values(message.payload))
        for state in data.internal_states:
            for item in state.stateItems:
                assert len(item.state) <= CELL_BYTES, state.name
                self.states[state.name][item.key] = b"" if item.reset else item.state

        self.pending.append(len(self.timers))
        assert len(self.timers) <= self.timer_limit

    def _request(self, messages: list[dict[str, Any]], due: list[tuple[int, bytes, bytes]]) -> dict[str, Any]:
        timers = [
            {
                "message_id": f"t{number}",
                "stream_id": stream,
                "key": key,
                "trigger_timestamp": trigger,
                "system_timestamp": NOW,
                "event_timestamp": NOW,
            }
            for number, (trigger, stream, key) in enumerate(due)
        ]
        keys = {entry["key"] for entry in messages + timers}
        states = [
            {"name": name, "stateItems": [{"key": key, "reset": False, "state": stored[key]} for key in keys if stored.get(key)]}
            for name, stored in self.states.items()
        ]
        watermarks = [{"stream_id": stream, "watermark": self.watermark} for stream in self.job.spec["input_stream_ids"]]
        return self.job.request(messages=messages, timers=timers, internal_states=states, watermarks=watermarks)

    def _send(self, request: dict[str, Any]) -> Any:
        for _ in range(SENDINGS):
            try:
                return self.companion.call("ProcessBatch", self.deadline, **request).data
            except grpc.RpcError as error:
                assert error.code() in (grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.CANCELLED), error.details()
                self.resends += 1
        raise AssertionError(f"the batch outlasted {SENDINGS} deadlines")
