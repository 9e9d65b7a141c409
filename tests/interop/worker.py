"""A worker's side of the protocol, on the official SDK's protobuf stubs, rows and YSON."""

import importlib
import itertools
import os
import socket
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import grpc
from dynamic_tables import SIGNED, UNSIGNED, binary, type_of
from yt.yt.flow.library.python.companion import _proto_compat
from yt.yt.flow.library.python.companion import wire_protocol as wire

_proto_compat.ensure_proto_imports()
pb = importlib.import_module("yt.flow.library.cpp.companion.proto.companion_service_pb2")
stubs = importlib.import_module("yt.flow.library.cpp.companion.proto.companion_service_pb2_grpc")

Kind = wire.ColumnValueType
Cell = tuple[Any, Any]
KINDS = {
    **dict.fromkeys(["string", "utf8", "decimal"], Kind.STRING),
    **dict.fromkeys(SIGNED, Kind.INT64),
    **dict.fromkeys(UNSIGNED, Kind.UINT64),
    "boolean": Kind.BOOLEAN,
}
NOW = 1_700_000_000
_numbers = itertools.count(1)


def guid() -> dict[str, int]:
    return {"first": next(_numbers), "second": 0xABCDEF01_00000002}


def guid_text(value: dict[str, int]) -> str:
    return f"abcdef01-2-0-{value['first']:x}"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def pack(cells: Iterable[Cell]) -> bytes:
    values = [wire.UnversionedValue(position, kind, value) for position, (kind, value) in enumerate(cells)]
    return bytes(wire.WireProtocolWriter().write_unversioned_row(wire.UnversionedRow(values)))


def unpack(row: bytes) -> list[Cell]:
    return [(value.type, value.value) for value in wire.WireProtocolReader(row).read_unversioned_row().values]


def values(row: bytes) -> list[Any]:
    return [value for _, value in unpack(row)]


def encode(schema: Sequence[Any], row: dict[str, Any]) -> bytes:
    """A row of plain columns. A computed column is 0."""
    found = [0 if "expression" in column else row.get(column["name"]) for column in schema]
    return pack(
        (Kind.NULL if value is None else KINDS[type_of(column)], value) for column, value in zip(schema, found, strict=True)
    )


class Companion:
    """A companion's process, for the length of a `with` block."""

    def __init__(self, command: Sequence[str], folder: Path | None = None, **variables: str) -> None:
        self.port, self.monitoring_port, self._log = free_port(), free_port(), tempfile.TemporaryFile("a+")
        config = f'{{port={self.port};monitoring_port={self.monitoring_port};companion_process_count=1;token="hunter2"}}'
        environment = {**os.environ, "YT_FLOW_MODE": "Worker", "YT_FLOW_COMPANION_CONFIG": config, **variables}
        self.process = subprocess.Popen(command, cwd=folder, env=environment, stderr=self._log)
        options = [
            ("grpc.enable_http_proxy", 0),
            ("grpc.initial_reconnect_backoff_ms", 100),
            ("grpc.max_receive_message_length", -1),
        ]
        self.channel = grpc.insecure_channel(f"127.0.0.1:{self.port}", options)
        self._stub = stubs.CompanionServiceStub(self.channel)

    def __enter__(self) -> "Companion":
        return self

    def __exit__(self, *_: object) -> None:
        self.channel.close()
        self.process.kill()
        self.process.wait()

    def log(self) -> str:
        self._log.seek(0)
        return self._log.read()

    def call(self, method: str, timeout: float = 60, **fields: Any) -> Any:
        request = getattr(pb, f"TReq{method}")(**fields)
        reply = getattr(self._stub, method)(request, timeout=timeout, wait_for_ready=True)
        assert reply.IsInitialized(), reply.FindInitializationErrors()
        assert "request_id" not in fields or reply.request_id == request.request_id
        return reply


class Job:
    """One computation of a completed config."""

    def __init__(self, config: Any, computation: str, resources: Sequence[Any] = ()) -> None:
        self.id, self.computation, self.spec = guid(), computation, config["spec"]["computations"][computation]
        names = [*self.spec.get("input_stream_ids", []), *self.spec.get("output_stream_ids", [])]
        self.numbers = {name: 10 + position for position, name in enumerate(names)}
        self.schemas = {name: config["spec"]["streams"][name]["schema"] for name in names}
        streams = [
            {"stream_id": name, "stream_spec_id": self.numbers[name], "schema": binary(self.schemas[name])} for name in names
        ]
        dynamic = config.get("dynamic_spec", {}).get("computations", {}).get(computation, {})
        self.info = {
            "spec": binary(self.spec),
            "dynamic_spec": binary(dynamic),
            "streams": streams,
            "companion_resources": resources,
        }

    def put(self, companion: Companion) -> Any:
        return companion.call("PutJob", request_id=guid(), job_id=self.id, computation_id=self.computation, job_info=self.info)

    def key(self, row: dict[str, Any]) -> bytes:
        return encode(self.spec["group_by_schema"], row)

    def message(self, stream: str, row: dict[str, Any], event_time: int = NOW) -> dict[str, Any]:
        return envelope(self.numbers[stream], encode(self.schemas[stream], row), self.key(row), stream, event_time)

    def request(self, **fields: Any) -> dict[str, Any]:
        return {"request_id": guid(), "job_id": self.id, "computation_id": self.computation, **fields}

    def run(self, companion: Companion, timeout: float = 60, **fields: Any) -> Any:
        """Sends a batch, with the job inline."""
        return companion.call("ProcessBatch", timeout, **self.request(job_info=self.info, **fields))


def envelope(number: int, payload: bytes, key: bytes, stream: str = "s", event_time: int = NOW) -> dict[str, Any]:
    times = {"system_timestamp": NOW, "event_timestamp": event_time}
    message = {"message_id": f"{next(_numbers):016x}-{stream}:0", "stream_spec_id": number, "payload": payload, **times}
    return {"key": key, "message": message}
