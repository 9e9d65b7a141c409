"""YTsaurus queues as inputs and outputs, on a stand-in for a cluster's HTTP proxy."""

import random
import shutil
import signal
import time
from collections import Counter

import pytest
from cypress import Refused
from dynamic_tables import TABLET_NOT_MOUNTED
from feeding import in_background
from http_proxy import TOKEN, Proxy
from pipeline import DURABLE, Pipeline, counted, items
from programs import EVERY_TYPE, config_of
from queues import BYTES, HOME, TEXT
from yt import yson

ITEMS, TOTALS = {"key": "utf8", "n": "int64"}, {"key": "utf8", "total": "int64"}
KILLS = 200


@pytest.fixture
def route(queues):
    """The flags that take `sums` from a queue to a queue."""
    queues.create("items", ITEMS, partitions=3)
    queues.create("totals", TOTALS, partitions=2)
    source = queues.url("items", consumer=queues.consumer())
    return ["--input", f"items={source}", "--output", f"totals={queues.url('totals', key='key')}", *DURABLE]


def to_partition(index, rows):
    return [row | {"$tablet_index": index} for row in rows]


def test_no_row_is_lost_or_doubled_through_kills_and_lost_replies(queues, sums, route):
    chance, sent, lost = random.Random(1), Counter(), Counter()

    def feed(is_done):
        while not is_done.wait(0.02):
            with queues.proxy.lock:
                queues.cluster.insert_rows(f"{HOME}/items", items(range(10)))
            sent.update(map(str, range(10)))

    def fault(command, _):
        if chance.random() > (0.15 if command == "push_queue_producer" else 0.01):
            return None
        lost[command] += 1
        return chance.choice(["drop", "drop", 503, Refused("Tablet is not mounted", TABLET_NOT_MOUNTED)])

    queues.proxy.fault = fault
    with in_background(feed):
        for kill in range(KILLS):
            before, run = queues.count("totals"), sums.start(*route, "--follow")
            # Most are killed as they write, and the rest as they start.
            if kill % 4:
                run.until(lambda before=before: queues.count("totals") > before)
            time.sleep(chance.random() / 20)
            run.kill()
    sums.run(*route)

    queues.set_down(False)
    assert lost["push_queue_producer"] > 10
    assert counted(queues.rows("totals")) == sent
    assert not sums.mentions(TOKEN)


def test_the_consumer_follows_commits_and_a_trial_leaves_it_alone(queues, sums, route):
    queues.send("items", to_partition(0, items("ab")) + to_partition(2, items("a")))
    assert len(sums.run(*route[:2]).printed()) == 3
    assert queues.consumed("items") == [0, 0, 0]

    run = sums.start(*route, "--follow")
    run.until(lambda: queues.consumed("items") == [2, 0, 1])
    queues.cluster.nodes[f"{HOME}/items"]["tablet_count"] = 4
    queues.send("items", to_partition(3, items("b")))
    run.until(lambda: queues.count("totals") == 4)
    run.stop()
    assert queues.consumed("items") == [2, 0, 1, 1]
    assert "partition home/shop/items/0" in sums.run("status", *DURABLE).output()


def test_what_the_official_client_pushes_is_read(queues, sums, route):
    queue, producer = f"{HOME}/items", f"{HOME}/theirs"
    queues.cluster.create("queue_producer", producer)
    epoch = queues.client.create_queue_producer_session(producer, queue, "theirs")["epoch"]
    for _ in range(2):
        rows = [row | {"$sequence_number": number} for number, row in enumerate(items("aab"))]
        queues.client.push_queue_producer(producer, queue, "theirs", epoch, rows, input_format=TEXT)
    sums.run(*route)
    assert counted(queues.rows("totals")) == {"a": 2, "b": 1}


def test_rows_that_were_trimmed_unread_are_refused(queues, sums, route):
    queues.send("items", to_partition(1, items("a")))
    sums.run(*route)
    queues.send("items", to_partition(1, items("bcd")))
    queues.client.trim_rows(f"{HOME}/items", 1, 3)

    sums.start(*route).ended(1, "partition 1: offsets 1 to 2 were trimmed before they were read", "--resync items")
    sums.run(*route, "--resync", "items")
    assert counted(queues.rows("totals")) == {"a": 1, "d": 1}


def test_a_trim_during_a_run_stops_it(queues, sums, route):
    run = sums.start(*route, "--follow")
    queues.send("items", to_partition(0, items("a")))
    run.until(lambda: queues.count("totals") == 1)
    with queues.proxy.lock:
        queues.cluster.insert_rows(f"{HOME}/items", to_partition(0, items("bc")))
        queues.cluster.trim_rows(f"{HOME}/items", 0, 2)
    run.ended(1, "offsets 1 to 1 were trimmed")


@pytest.mark.parametrize(("name", "types", "said"), [("items", ITEMS, "replaced since"), ("totals", TOTALS, "made again")])
def test_a_queue_that_was_made_again_is_refused(queues, sums, route, name, types, said):
    queues.send("items", to_partition(0, items("a")))
    sums.run(*route)
    queues.client.remove(f"{HOME}/{name}")
    queues.create(name, types, partitions=3)
    queues.send("items", to_partition(0, items("bc")))
    sums.start(*route).ended(1, said, f"--resync {name}")


def test_a_consumer_that_something_else_has_moved_is_refused(queues, sums, route):
    queues.send("items", to_partition(0, items("abc")))
    queues.client.advance_queue_consumer(f"{HOME}/consumer", f"{HOME}/items", 0, 0, 2)
    sums.start(*route).ended(1, "the consumer is at offset 2, and this run would start at 0")
    sums.run(*route, "--resync", "items")
    assert counted(queues.rows("totals")) == {"c": 1}


def test_a_rewind_reads_a_queue_again(queues, sums, route):
    queues.send("items", to_partition(0, items("ab")))
    sums.run(*route)
    sums.run("rewind", "items", "--to", "0=1", *DURABLE)
    sums.run(*route)
    assert counted(queues.rows("totals")) == {"a": 1, "b": 2}


def test_a_newer_copy_fences_an_older_one(queues, sums, route):
    older = sums.start(*route, "--follow")
    queues.send("items", items("a"))
    older.until(lambda: sum(queues.consumed("items")) == 1)
    older.child.send_signal(signal.SIGSTOP)
    shutil.copytree(sums.folder / "data", sums.folder / "copy")

    queues.send("items", items("ab"))
    sums.run(*route[:-1], "copy")
    older.child.send_signal(signal.SIGCONT)
    older.ended(1, "this run is fenced")
    assert counted(queues.rows("totals")) == {"a": 2, "b": 1}


def test_an_outage_is_waited_out_and_a_control_proxy_sends_rows_elsewhere(queues, sums, route):
    with Proxy() as heavy:
        heavy.cypress, heavy.lock, queues.proxy.heavy = queues.cluster, queues.proxy.lock, heavy
        run = sums.start(*route, "--follow")
        run.until(lambda: "create_queue_producer_session" in queues.proxy.commands)
        queues.set_down(True)
        with queues.proxy.lock:
            queues.cluster.insert_rows(f"{HOME}/items", items("ab"))
        run.until(lambda: "waits for its server" in run.said())
        queues.set_down(False)
        run.until(lambda: queues.count("totals") == 2)
        run.stop()
    assert {"pull_queue", "push_queue_producer"} <= set(heavy.commands) - set(queues.proxy.commands)


def test_a_bad_row_is_named_by_its_offset(queues, sums):
    queues.create("items", {"key": "string", "n": "uint64"})
    queues.send("items", [{"key": "a", "n": 1}, {"key": "b", "n": 1 << 63}])
    source = ["--input", f"items={queues.url('items')}"]
    sums.start(*source).ended(1, f"queue `{HOME}/items`, partition 0, offset 1", "column `n`", "out of range")
    assert sums.run(*source, "--dead-letter", "dead.jsonl", *DURABLE).printed() == [{"key": "a", "total": 1}]
    dead = sums.folder / "dead.jsonl"
    dead.write_text(dead.read_text().replace(str(1 << 63), "5"))
    assert sums.run("replay", "dead.jsonl", *DURABLE).printed() == [{"key": "b", "total": 5}]


def test_a_tables_bad_delete_is_replayed_as_a_delete(queues, accounts):
    queues.create("accounts", {"id": "int64", "balance": "uint64", "flow_op": {"type_name": "optional", "item": "utf8"}})
    queues.send("accounts", [{"id": 1, "balance": 5}, {"id": 1, "balance": 1 << 63, "flow_op": "delete"}])
    output = ["--output", "copies=copies.jsonl", *DURABLE]
    accounts.run("--input", f"accounts={queues.url('accounts')}", "--dead-letter", "dead.jsonl", *output)
    dead = accounts.folder / "dead.jsonl"
    dead.write_text(dead.read_text().replace(str(1 << 63), "5"))
    accounts.run("replay", "dead.jsonl", *output)
    assert [change["op"] for change in accounts.read("copies.jsonl")] == ["c", "d"]


@pytest.mark.parametrize(
    ("side", "types", "said"),
    [
        ("input", {"key": "utf8", "m": "int64"}, "it has no column `n`"),
        ("input", {"key": "utf8", "n": "double"}, "`n` is double there, and int64 here"),
        ("input", None, "it does not exist"),
        ("output", TOTALS | {"note": "utf8"}, "it requires `note`"),
        ("output", {"key": "utf8"}, "it has no column `total`"),
    ],
)
def test_a_queue_that_does_not_fit_is_refused_at_the_start(queues, sums, side, types, said):
    if types:
        queues.create("queue", types)
    sums.write("items.jsonl", items("a"))
    ends = {"input": "items=items.jsonl", "output": "totals=-"}
    ends[side] = f"{ends[side].split('=')[0]}={queues.url('queue')}"
    sums.start("--input", ends["input"], "--output", ends["output"]).ended(1, f"the queue {HOME}/queue", said)


def test_a_wrong_token_is_refused_at_once(sums, route):
    sums.start(*route, "--follow", YT_TOKEN="wrong").ended(1, "put a valid token in YT_TOKEN")


def test_every_type_comes_back_as_it_was_sent(queues, tmp_path):
    with Pipeline(tmp_path, "kinds") as kinds:
        schema = config_of("fixture", "kinds")["spec"]["streams"]["echoed"]["schema"]
        queues.table("kinds", list(schema))
        kinds.write("rows.jsonl", [EVERY_TYPE, {"id": 0}])
        kinds.run("--input", "kinds=rows.jsonl", "--output", f"echoed={queues.url('kinds')}")
        nulls = dict.fromkeys(EVERY_TYPE) | {"id": 0, "type": 7}
        assert kinds.run("--input", f"kinds={queues.url('kinds')}").printed() == [EVERY_TYPE, nulls]

    theirs = queues.rows("kinds", BYTES)[0]
    assert (theirs[b"id"], theirs[b"bytes"], theirs[b"day"], theirs[b"point"][0]) == (2**64 - 1, b"\xff", -1, 1)


def test_a_configs_queues_run_here_and_keep_their_offsets_under_a_url(queues, sums, route):
    paths = {"queue_path": f"<cluster=main>{HOME}/items", "consumer_path": f"<cluster=main>{HOME}/consumer"}
    source = {"source_class_name": "NYT::NFlow::TQueueSource", "parameters": paths}
    sink = {"sink_class_name": "NYT::NFlow::TSyncQueueSink", "input_stream_ids": ["totals"]}
    sink["parameters"] = {"queue_path": f"{HOME}/totals"}
    computations = {"reader": {"output_stream_ids": ["items"], "source_streams": {"queue": source}}}
    computations["sum"] = {"sinks": {"queue": sink}}
    config = {"cluster_url": queues.proxy.address, "path": f"{HOME}/pipeline", "spec": {"computations": computations}}
    (sums.folder / "cluster.yson").write_bytes(yson.dumps(config))

    queues.send("items", items("ab"))
    sums.run("--config", "cluster.yson", *DURABLE)
    queues.send("items", items("a"))
    sums.run(*route)
    totals = [(row["key"], row["total"]) for row in queues.rows("totals")]
    assert sorted(totals) == [("a", 1), ("a", 2), ("b", 1)]
