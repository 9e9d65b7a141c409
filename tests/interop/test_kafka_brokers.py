"""Kafka with followers that lag, slow and damaging links, and topics that are made again."""

import contextlib
import json
import socket
import struct
import time

import pytest
from commit_proxy import CommitProxy
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic
from pipeline import DURABLE, Pipeline, items
from servers import BROKER, CLIENT, PROXIED_BROKER, Topic, control, unique

pytestmark = pytest.mark.usefixtures("kafka")


@pytest.fixture
def peers():
    """The links to each of three brokers from the other two."""
    with contextlib.ExitStack() as stack:
        links = [stack.enter_context(CommitProxy(19110 + node, port=19120 + node)) for node in (1, 2, 3)]
        stack.callback(control, "kill", "replicas")
        control("start", "replicas")
        yield links


@pytest.fixture
def link():
    with CommitProxy(PROXIED_BROKER[0], port=PROXIED_BROKER[1]) as proxy:
        yield proxy


def through_link(topic):
    return f"kafka://127.0.0.1:{PROXIED_BROKER[1]}/{topic.name}"


def test_a_follower_that_lags_is_not_asked_where_a_topic_ends(sums, peers):
    admin = AdminClient({"bootstrap.servers": "127.0.0.1:19101", "log_level": 0})
    topics = [NewTopic("totals", 1, replica_assignment=[[1, 2, 3]])]
    topics.append(NewTopic("own.progress", 1, replica_assignment=[[1, 2, 3]], config={"cleanup.policy": "compact"}))
    for created in admin.create_topics(topics).values():
        created.result()
    url = "kafka://127.0.0.1:19101/totals"
    flags = ["--input", "items=in.jsonl", "--output", f"totals={url}?id=own", *DURABLE, "--set", "kafka.client.rack=2"]
    sums.write("in.jsonl", items("a"))
    sums.run(*flags)

    peers[0].answers = lambda data: time.sleep(1) or data
    for _ in range(2):
        sums.write("in.jsonl", items("a"))
        sums.run(*flags)
    read = sums.run("--input", f"items={url}?offset=n", "--set", "kafka.client.rack=2")
    assert [row["key"] for row in read.printed()] == ["a"] * 3


def test_a_topic_is_known_by_its_id_where_no_record_tells(sums):
    topic = Topic()
    topic.send(items("abc"))
    flags = ["--input", f"items={topic.url}", *DURABLE]
    sums.run(*flags)
    topic.delete()
    topic.create(1)
    producer = Producer(CLIENT | {"transactional.id": unique("producer")})
    producer.init_transactions()
    # The first marker comes to lie where the last record was.
    for written in ["vw", "xyz"]:
        producer.begin_transaction()
        for row in items(written):
            producer.produce(topic.name, json.dumps(row))
        producer.commit_transaction()
    assert not sums.start(*flags).ended(1, "replaced", "--resync items").printed()
    assert "".join(row["key"] for row in sums.run(*flags, "--resync", "items").printed()) == "vwxyz"


def test_an_output_topic_that_was_made_again_is_refused(sums):
    topic = Topic()
    flags = ["--input", "items=in.jsonl", "--output", f"totals={topic.url}", *DURABLE]
    sums.write("in.jsonl", items("a"))
    sums.run(*flags)
    topic.delete()
    topic.create(1)
    sums.write("in.jsonl", items("b"))
    sums.start(*flags).ended(1, "made again", "--resync totals")
    sums.run(*flags, "--resync", "totals")
    sums.run(*flags)
    assert topic.rows() == [{"key": "b", "total": 1}]


def test_transactions_shrink_to_what_a_slow_link_carries(sums, link):
    topic = Topic()
    link.requests = lambda data: time.sleep(len(data) / (256 << 10)) or data
    sums.write("in.jsonl", items(f"{number:01000}" for number in range(1200)))
    flags = ["--input", "items=in.jsonl", "--output", f"totals={through_link(topic)}", *DURABLE]
    assert "attempt 1 failed" in sums.run(*flags, "--set", "kafka.transaction.timeout.ms=3000").said()
    assert sorted(int(row["key"]) for row in topic.rows()) == list(range(1200))


def test_a_record_that_is_damaged_on_its_way_is_no_row(sums, link):
    topic = Topic()
    topic.send(items(["sound"]))
    link.answers = lambda data: data.replace(b"sound", b"found")
    assert not sums.start("--input", f"items={through_link(topic)}").ended(1, "damaged").printed()


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


def send_with_header(topic, value, name):
    """By hand, as clients take only text for a header's name. Each length is below 64, so one byte."""

    def sized(data):
        return bytes([2 * len(data)]) + data

    record = sized(b"\0\0\0\1" + sized(value) + b"\2" + sized(name) + sized(b"1"))
    now = int(time.time() * 1000)
    checked = struct.pack(">hiqqqhii", 0, 0, now, now, -1, -1, -1, 1) + record
    batch = struct.pack(">qiibI", 0, len(checked) + 9, -1, 2, crc32c(checked)) + checked
    head = struct.pack(">hhihhhiih", 0, 3, 1, -1, -1, -1, 5000, 1, len(topic.name)) + topic.name.encode()
    request = head + struct.pack(">iii", 1, 0, len(batch)) + batch
    host, port = BROKER.split(":")
    with socket.create_connection((host, int(port))) as connection:
        connection.sendall(struct.pack(">i", len(request)) + request)
        connection.recv(1024)


def test_a_header_whose_name_is_no_text_makes_a_bad_row(tmp_path):
    topic = Topic()
    topic.send([{"id": 1}])
    send_with_header(topic, b'{"id":2}', b"\xff")
    topic.send([{"id": 3}])
    with Pipeline(tmp_path, "kinds") as pipeline:
        ended = pipeline.run("--input", f"kinds={topic.url}?headers=map", "--dead-letter", "dead.jsonl")
        assert [row["id"] for row in ended.printed()] == [1, 3]
        assert "panicked" not in ended.said()
        assert "not UTF-8" in pipeline.read("dead.jsonl")[0]["cause"]


def test_the_groups_offsets_follow_each_commit(sums):
    topic, group = Topic(), unique("group")
    consumer = Consumer(CLIENT | {"group.id": group})
    process = sums.start("--input", f"items={topic.url}?group={group}", *DURABLE, "--follow")
    for count in (1, 2, 3):
        topic.send(items("a"))
        process.until(lambda count=count: consumer.committed([TopicPartition(topic.name, 0)], 60)[0].offset == count)
    process.stop()
    consumer.close()


def test_a_progress_topic_that_would_forget_is_refused(sums):
    topic, name = Topic(), unique("sink")
    topic.admin.create_topics([NewTopic(f"{name}.progress", 1, 1)])[f"{name}.progress"].result()
    sums.write("in.jsonl", items("a"))
    sums.start("--input", "items=in.jsonl", "--output", f"totals={topic.url}?id={name}").ended(1, "`cleanup.policy`")
