"""A pipeline's first run on a stand-in cluster. It starts from nothing but the cluster's tables.

States and timers are found by the keys that a worker would compute, and sources start at their consumers.
Watermarks start at 0, as a new pipeline's do.
"""

import graphlib
import itertools
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import farmhash
from dynamic_tables import Cluster, Row, binary, type_of
from worker import KINDS, NOW, Cell, Companion, Job, Kind, envelope, pack, unpack
from yt import yson

BATCH = 200
WORD, MIX = (1 << 64) - 1, 0x9DDFEA08EB382D69


def fingerprint(word: int) -> int:
    for shift in [44, 41]:
        word = word * MIX & WORD
        word ^= word >> shift
    return word * MIX & WORD


def farm_hash(values: Sequence[Any]) -> int:
    """That of the query language, over Google's own code for strings."""
    combined = 0xDEADC0DE
    for value in values:
        own = farmhash.Fingerprint64(value) if isinstance(value, bytes) else fingerprint((value or 0) & WORD)
        mixed = (combined ^ own) * MIX & WORD
        combined = fingerprint(own ^ mixed ^ mixed >> 47)
    return combined ^ len(values)


def key_of(schema: Sequence[Any], row: Row) -> list[Any]:
    def value(column: Any) -> Any:
        if "expression" not in column:
            own = row.get(column["name"])
            return yson.YsonUint64(own) if KINDS[type_of(column)] == Kind.UINT64 and own is not None else own
        hashed = re.fullmatch(r"farm_hash\((.*)\)", column["expression"])
        return yson.YsonUint64(farm_hash([row.get(name.strip(" []")) for name in hashed[1].split(",")]) if hashed else 0)

    return [value(column) for column in schema]


def cells(schema: Sequence[Any], values: Iterable[Any]) -> list[Cell]:
    pairs = zip(schema, values, strict=True)
    return [(Kind.NULL if value is None else KINDS[type_of(column)], value) for column, value in pairs]


def plain_path(path: Any) -> str:
    return "//" + str(path).split("//", 1)[1]


@dataclass
class Message:
    row: Row
    event_time: int


class ClusterRun:
    def __init__(self, cluster: Cluster, config: Any, companion: Companion) -> None:
        self.cluster, self.config, self.companion = cluster, config, companion
        self.specs, self.states = config["spec"]["computations"], f"{config['path']}/states"
        self.jobs = {name: Job(config, name) for name, spec in self.specs.items() if "source_streams" not in spec}
        self.inboxes: dict[str, list[tuple[str, Message]]] = defaultdict(list)
        self.watermarks: dict[str, int] = defaultdict(int)
        # By computation and input. A watermark reaches a reader only after the messages that came before it.
        self.seen: dict[str, dict[str, int]] = defaultdict(dict)
        self.timers: dict[str, list[Row]] = defaultdict(list)
        self._ids = itertools.count()
        for timer in cluster.select_rows(f"* from [{config['path']}/timers]"):
            self.timers[timer["computation_id"].decode()].append(timer)

        writers = {stream: name for name, spec in self.specs.items() for stream in spec.get("output_stream_ids", [])}
        parents = {name: [writers[stream] for stream in job.spec["input_stream_ids"]] for name, job in self.jobs.items()}
        self.order = [name for name in graphlib.TopologicalSorter(parents).static_order() if name in self.jobs]

    def finish(self) -> None:
        """Reads the queues to their ends, and lets event time end."""
        sources = [self._read(spec) for name, spec in self.specs.items() if name not in self.jobs]
        for _ in itertools.zip_longest(*sources):
            for name in self.order:
                self._work(name)
        assert not any(self.timers.values())

    def _read(self, spec: Any) -> Iterable[None]:
        """Each step gives a batch of each partition."""
        (source,), (stream,) = spec["source_streams"].values(), spec["output_stream_ids"]
        queue, consumer = (plain_path(source["parameters"][name]) for name in ["queue_path", "consumer_path"])
        bound = spec.get("watermark_strategy", {}).get("watermark_generator", {}).get("out_of_orderness_bound", "0s")
        partitions = range(self.cluster.get(f"{queue}/@tablet_count", True))
        offsets, latest = [self.cluster.consumed(consumer, queue, index) for index in partitions], [0 for _ in partitions]

        while any(pulled := [self.cluster.pull_queue(queue, index, offsets[index], BATCH) for index in partitions]):
            for index, rows in enumerate(pulled):
                offsets[index] += len(rows)
                for row in rows:
                    latest[index] = max(latest[index], self._emit(spec, stream, row, NOW))
            self.watermarks[stream] = max(self.watermarks[stream], min(latest) - int(bound.removesuffix("s")))
            yield
        self.watermarks[stream] = int(time.time())
        yield

    def _emit(self, spec: Any, stream: str, row: Row, event_time: int) -> int:
        if assigner := spec.get("watermark_strategy", {}).get("event_timestamp_assigner"):
            event_time = int(datetime.fromisoformat(row[assigner["column"]].decode()).timestamp())
        for name, job in self.jobs.items():
            if stream in job.spec["input_stream_ids"]:
                self.inboxes[name].append((stream, Message(row, event_time)))
        for sink in spec.get("sinks", {}).values():
            if stream in sink["input_stream_ids"]:
                self.cluster.insert_rows(plain_path(sink["parameters"]["queue_path"]), [row | {"$tablet_index": 0}])
        return event_time

    def _work(self, name: str) -> None:
        job, timers = self.jobs[name], self.timers[name]
        if messages := self.inboxes.pop(name, []):
            self._call(job, messages, [])
        self.seen[name] = {stream: self.watermarks[stream] for stream in job.spec["input_stream_ids"]}
        reached = min(self.seen[name].values())

        def is_due(timer: Row) -> bool:
            by_clock = job.spec["timer_streams"][timer["stream_id"].decode()].get("time_type") == "current_time"
            return bool(by_clock or timer["trigger_timestamp"] <= reached)

        while due := sorted(filter(is_due, timers), key=lambda timer: timer["trigger_timestamp"]):
            timers[:] = itertools.filterfalse(is_due, timers)
            self._call(job, [], due)
        for stream in job.spec.get("output_stream_ids", []):
            held = min([reached, *(timer["event_timestamp"] for timer in timers)])
            self.watermarks[stream] = max(self.watermarks[stream], held)

    def _call(self, job: Job, messages: list[tuple[str, Message]], timers: list[Row]) -> None:
        key_schema = job.spec["group_by_schema"]
        # By message id, each input's key and event time.
        inputs = {timer["message_id"]: (list(timer["key"]), timer["event_timestamp"]) for timer in timers}
        assert len(inputs) == len(timers)
        sent = []
        for stream, message in messages:
            key, schema = key_of(key_schema, message.row), job.schemas[stream]
            payload = pack(cells(schema, (message.row.get(column["name"]) for column in schema)))
            sent.append(envelope(job.numbers[stream], payload, pack(cells(key_schema, key)), stream, message.event_time))
            inputs[sent[-1]["message"]["message_id"].encode()] = key, message.event_time

        keys = {pack(cells(key_schema, key)): key for key, _ in inputs.values()}
        fields = ["message_id", "stream_id", "trigger_timestamp", "system_timestamp", "event_timestamp"]
        reply = job.run(
            self.companion,
            messages=sent,
            timers=[{"key": pack(cells(key_schema, timer["key"]))} | {name: timer[name] for name in fields} for timer in timers],
            internal_states=[self._load(job, name, keys) for name in job.spec.get("parameters", {}).get("internal_states", [])],
            watermarks=[{"stream_id": stream, "watermark": seconds} for stream, seconds in self.seen[job.computation].items()],
        ).data

        for state in reply.internal_states:
            for item in state.stateItems:
                row = self._place(job, state.name, keys[item.key]) | {"state": None if item.reset else {"payload": item.state}}
                self.cluster.insert_rows(self.states, [row])
        for group in reply.output:
            self._take(job, group, [inputs[parent] for parent in group.parent_ids])

    def _place(self, job: Job, name: str, key: list[Any]) -> Row:
        return {"computation_id": job.computation, "key": key, "name": f"/{name}"}

    def _load(self, job: Job, name: str, keys: dict[bytes, list[Any]]) -> dict[str, Any]:
        rows = self.cluster.lookup_rows(self.states, [self._place(job, name, key) for key in keys.values()], True)
        stored = [(key, row["state"]) for key, row in zip(keys, rows, strict=True) if row and row["state"]]
        return {"name": name, "stateItems": [{"key": key, "reset": False, "state": state[b"payload"]} for key, state in stored]}

    def _take(self, job: Job, group: Any, parents: list[tuple[list[Any], int]]) -> None:
        streams, inherited = {number: name for name, number in job.numbers.items()}, min(time for _, time in parents)
        for message in group.messages:
            stream = streams[message.stream_spec_id]
            values = [value.encode() if isinstance(value, str) else value for _, value in unpack(message.payload)]
            row = dict(zip((column["name"] for column in job.schemas[stream]), values, strict=True))
            self._emit(job.spec, stream, row, message.event_timestamp or inherited)

        def identity(timer: Row) -> bytes:
            return binary([timer["key"], timer["stream_id"], int(timer["trigger_timestamp"])])

        pending = self.timers[job.computation]
        for timer in group.timers:
            new = {"key": parents[0][0], "stream_id": timer.stream_id, "trigger_timestamp": timer.trigger_timestamp}
            new |= {"message_id": f"t{next(self._ids)}".encode(), "system_timestamp": NOW}
            new |= {"event_timestamp": timer.event_timestamp or inherited}
            equal = (old for old in pending if old["trigger_timestamp"] == timer.trigger_timestamp)
            if old := next((old for old in equal if identity(old) == identity(new)), None):
                old["event_timestamp"] = min(old["event_timestamp"], new["event_timestamp"])
            else:
                pending.append(new)
