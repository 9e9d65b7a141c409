"""The official SDK's stubs drive our companion."""

import signal
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
from programs import companion, config_of
from worker import NOW, Job, Kind, binary, encode, envelope, guid, pack, pb, unpack, values
from yt import yson

SALE = {"shop": "north", "product": "tea", "time": 1010, "amount": 2}


@pytest.fixture
def server():
    with companion() as running:
        yield running


def job(computation):
    return Job(config_of("fixture", "interop"), computation)


def test_info_jobs_health_and_a_clean_exit(server):
    info = yson.loads(server.call("CompanionInfo").payload)
    assert info["pid"] == server.process.pid
    assert info["computations"]["parser"]["computation_type"] == "Source"
    assert info["computations"]["records"]["supported_state_formats"] == ["simple_row", "proto"]
    books = job("books")
    assert server.call("ProcessBatch", **books.request()).status == pb.RS_JOB_NOT_FOUND
    assert books.put(server).metrics.cpu_time_ns > 0
    assert len(server.call("ListJobs", request_id=guid()).job_ids) == 1
    assert server.call("RemoveJob", request_id=guid(), job_id=books.id).status == pb.RS_OK
    assert not server.call("ListJobs", request_id=guid()).job_ids
    assert server.call("GetJfr").status == pb.RS_ERROR
    assert server.channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\x08\x01"
    server.process.send_signal(signal.SIGTERM)
    assert server.process.wait(30) == 0
    assert f"127.0.0.1:{server.port}" in server.log() and "hunter2" not in server.log()


def test_a_source_answers_in_the_numbers_of_each_request(server):
    parser = job("parser")
    for source, output, before in [(0, 1, []), (1, 0, [{"name": "$row_index", "type": "int64"}])]:
        schema = [*before, {"name": "line", "type": "string"}]
        streams = [
            {"stream_id": "source", "stream_spec_id": source, "schema": binary(schema)},
            {"stream_id": "sales", "stream_spec_id": output, "schema": binary(parser.schemas["sales"])},
        ]
        rows = [envelope(source, encode(schema, {"line": line}), b"opaque") for line in ["a b 5 1", "a b 6 0"]]
        sent, held = parser.run(server, streams=streams, messages=rows).data.output
        assert (sent.messages[0].stream_spec_id, values(sent.messages[0].payload)) == (output, [b"a", b"b", 5, 1])
        assert sent.parent_ids == [rows[0]["message"]["message_id"].encode()]
        assert (sent.message_id_suffixes[0].mode, list(sent.distribute), list(held.distribute)) == (1, [], [False])


def test_timers_then_messages_then_visits_with_both_kinds_of_state(server):
    books, table = job("books"), [{"name": "note", "type": "string"}, {"name": "revenue", "type": "int64"}]
    key = books.key(SALE)
    wakeup = {"system_timestamp": NOW, "event_timestamp": NOW, "key": key}
    row = {"key": key, "reset": False, "state": encode(table, {"note": "kept", "revenue": 40})}
    data = books.run(
        server,
        timers=[{**wakeup, "message_id": "t", "stream_id": b"closing", "trigger_timestamp": 1000}],
        messages=[books.message("priced", SALE)],
        visits=[{**wakeup, "message_id": "v", "stream_id": b"audit"}],
        internal_states=[{"name": "tally", "stateItems": [{"key": key, "reset": False, "state": b"{sales=6}"}]}],
        external_states=[{"name": "/revenue", "schema": binary(table), "stateItems": [row]}],
    ).data
    reports = [(group.parent_ids, values(message.payload)) for group in data.output for message in group.messages]
    assert reports == [([b"t"], [b"north", b"1000", 40]), ([b"v"], [b"north", b"audit", 7])]
    assert [(timer.stream_id, timer.trigger_timestamp) for group in data.output for timer in group.timers] == [(b"closing", 1100)]
    assert data.internal_states[0].stateItems[0].reset
    assert values(data.external_states[0].stateItems[0].state) == [b"kept", 42]


def test_a_protobuf_table_has_its_format_echoed(server):
    records = job("records")
    state = {"name": "/largest", "format": 1, "proto_type": "shop.Largest"}
    (changed,) = records.run(server, messages=[records.message("priced", SALE)], external_states=[state]).data.external_states
    assert (changed.format, changed.proto_type, changed.stateItems[0].state) == (1, "shop.Largest", b"\x08\x02")


def test_every_column_type_has_the_wire_type_that_a_worker_demands():
    nested = [[1, yson.YsonUint64(2)][1:], [["a", -1]], [1, "label"]]
    cells = [
        *[(Kind.UINT64, 2**64 - 1), (Kind.INT64, -128), (Kind.INT64, -(2**63)), (Kind.DOUBLE, 0.5), (Kind.DOUBLE, 1e-300)],
        *[(Kind.BOOLEAN, True), (Kind.STRING, "é".encode()), (Kind.STRING, b"\xff\x00"), (Kind.STRING, b"red")],
        *[
            (Kind.INT64, -1),
            (Kind.UINT64, NOW),
            (Kind.UINT64, NOW * 10**6 + 1),
            (Kind.INT64, -5),
            (Kind.STRING, bytes(range(16))),
        ],
        *[(Kind.COMPOSITE, binary(value)) for value in nested],
        *[(Kind.ANY, binary(yson.to_yson_type(5, attributes={"a": "b"}))), (Kind.UINT64, 3)],
    ]
    echo = Job(config_of("fixture", "kinds"), "echo")
    with companion(pipeline="kinds") as server:
        reply = echo.run(server, messages=[envelope(echo.numbers["kinds"], pack(cells), echo.key({"id": 1}))])
    assert unpack(reply.data.output[0].messages[0].payload) == cells


def test_failures_are_short_and_placed_and_the_metrics_are_exact():
    sums = Job(config_of("fixture", "sums"), "sum")
    with companion(pipeline="sums") as server, ThreadPoolExecutor(4) as pool:
        for n, cause in [(-1, "minus one"), (-2, "minus two")]:
            with pytest.raises(grpc.RpcError) as caught:
                sums.run(server, messages=[sums.message("items", {"key": key, "n": n}) for key in ["é" * 9000, "b"]])
            text = caught.value.details()
            assert caught.value.code() == grpc.StatusCode.INTERNAL and len(text.encode()) <= 2048
            assert text.startswith('computation `sum`, stream `items`, key {"key":"é') and text.endswith(cause)
        batch = [sums.message("items", {"key": "a", "n": 2})] * 5
        replies = list(pool.map(lambda _: sums.run(server, messages=batch).data, range(8)))
        assert all(reply == replies[0] for reply in replies)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        metrics = opener.open(f"http://127.0.0.1:{server.monitoring_port}/metrics").read().decode().splitlines()
        spack = {"Accept": "application/x-solomon-spack"}
        with pytest.raises(urllib.error.HTTPError, match="406"):
            opener.open(urllib.request.Request(f"http://127.0.0.1:{server.monitoring_port}/metrics", headers=spack))
    for name, count in [("messages_in", 40), ("messages_out", 40), ("errors", 2)]:
        assert f'flow_{name}_total{{computation="sum"}} {count}' in metrics
    assert 'flow_counter_total{computation="sum",name="added"} 80' in metrics


def test_async_handlers_get_no_more_threads_than_the_job_has_cores():
    with companion("http_enrich", YT_FLOW_CPU_LIMIT="0.5") as server:
        server.call("CompanionInfo")
        names = [path.read_text() for path in Path(f"/proc/{server.process.pid}/task").glob("*/comm")]
    assert names.count("flow-async\n") == 1


def test_a_batch_that_hangs_holds_up_no_other_call(tmp_path):
    (tmp_path / "hang").touch()
    untie = Job(config_of("fixture", "knots"), "untie")
    with companion(pipeline="knots", folder=tmp_path) as server, ThreadPoolExecutor() as pool:

        def send(key):
            return untie.run(server, 20, messages=[untie.message("items", {"key": key, "n": 1})]).status

        # A call that comes alone runs on the thread that serves the connections.
        server.call("CompanionInfo")
        time.sleep(1.5)
        knot = pool.submit(send, "knot")
        time.sleep(1)
        assert [send("a") for _ in range(20)] == [pb.RS_OK] * 20
        assert server.channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=20) == b"\x08\x01"
        assert not knot.done()
        (tmp_path / "hang").unlink()
        assert knot.result() == pb.RS_OK
