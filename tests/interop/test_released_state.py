"""Our companion takes over the state and the timers that a release's companion left on a cluster.

To record them: `python test_released_state.py FIXTURE`, with the program `fixture` of that release.
"""

import gzip
import os
import subprocess
import sys

import pytest
from programs import HERE, companion, config_of
from worker import NOW, Companion, Job, binary, values
from yt import yson

RECORDED = HERE.parent / "folders" / "cluster-2.yson.gz"
COMPUTATIONS = ["tumbling", "sliding", "uneven", "daily", "session", "dedupe", "in_order", "left", "full", "as_of", "within"]
START, RECORDED_ROWS, ROWS, BATCH = 1_710_000_000, 3000, 3400, 100


class Partition:
    """What a worker keeps for one computation."""

    def __init__(self, server, job, states=(), timers=(), outputs=()):
        self.server, self.job, self.watermark = server, job, 0
        self.states = {(name, key): value for name, key, value in states}
        self.timers, self.outputs = {*map(tuple, timers)}, [*outputs]

    def saved(self):
        states = [[*place, value] for place, value in sorted(self.states.items())]
        return {"states": states, "timers": sorted(self.timers), "outputs": self.outputs}

    def send(self, first_row, end_row):
        streams = self.job.spec["input_stream_ids"]
        for first in range(first_row, end_row, BATCH):
            self.advance(START + first // 50 - 2)
            messages = []
            for row in range(first, first + BATCH):
                event = {"id": row, "key": row % 7 // 5, "time": START * 1000 + row * 20}
                messages.append(self.job.message(streams[row % len(streams)], event, event["time"] // 1000))
            self.run(messages=messages)

    def advance(self, watermark):
        self.watermark = watermark
        while due := [timer for timer in self.timers if timer[0] <= watermark]:
            self.timers.remove(min(due))
            trigger, stream, key = min(due)
            times = {"system_timestamp": NOW, "event_timestamp": trigger, "trigger_timestamp": trigger}
            self.run(timers=[{"message_id": f"t{trigger}", "stream_id": stream, "key": key, **times}])

    def run(self, messages=(), timers=()):
        keys = {sent["message"]["message_id"].encode(): sent["key"] for sent in messages}
        keys |= {sent["message_id"].encode(): sent["key"] for sent in timers}
        states = {}
        for (name, key), value in self.states.items():
            if key in keys.values():
                states.setdefault(name.decode(), []).append({"key": key, "reset": False, "state": value})
        data = self.job.run(
            self.server,
            messages=messages,
            timers=timers,
            internal_states=[{"name": name, "stateItems": items} for name, items in states.items()],
            watermarks=[{"stream_id": stream, "watermark": self.watermark} for stream in self.job.spec["input_stream_ids"]],
        ).data
        for group in data.output:
            self.outputs += [message.payload for message in group.messages]
            self.timers |= {(timer.trigger_timestamp, timer.stream_id, keys[group.parent_ids[0]]) for timer in group.timers}
        for state in data.internal_states:
            for item in state.stateItems:
                self.states.pop((state.name.encode(), item.key), None)
                if not item.reset:
                    self.states[state.name.encode(), item.key] = item.state


def content(row):
    """A window's list of ids is sorted, as slices may be merged in any order."""
    return repr([sorted(yson.loads(cell)) if isinstance(cell, bytes) else cell for cell in values(row)])


@pytest.mark.parametrize("computation", COMPUTATIONS)
def test_it_finishes_as_if_it_had_begun(computation):
    recorded = yson.loads(gzip.decompress(RECORDED.read_bytes()), encoding=None)[computation.encode()]
    job = Job(config_of("fixture", "operators"), computation)
    with companion(pipeline="operators") as server:
        taken_over = Partition(server, job, recorded[b"states"], recorded[b"timers"], recorded[b"outputs"])
        assert taken_over.states
        taken_over.send(RECORDED_ROWS, ROWS)
        unbroken = Partition(server, job)
        unbroken.send(0, ROWS)
        for partition in (taken_over, unbroken):
            partition.advance(START + 10**6)
    assert len(unbroken.outputs) > 1
    assert sorted(map(content, taken_over.outputs)) == sorted(map(content, unbroken.outputs))
    assert taken_over.states.keys() == unbroken.states.keys()


def record(fixture):
    config = yson.loads(subprocess.check_output([fixture, "spec"], env={**os.environ, "PIPELINE": "operators"}))
    recorded = {}
    with Companion([fixture], PIPELINE="operators", YT_FLOW_MODE="Controller+worker") as server:
        for computation in COMPUTATIONS:
            partition = Partition(server, Job(config, computation))
            partition.send(0, RECORDED_ROWS)
            recorded[computation] = partition.saved()
    RECORDED.write_bytes(gzip.compress(binary(recorded), mtime=0))


if __name__ == "__main__":
    record(sys.argv[1])
