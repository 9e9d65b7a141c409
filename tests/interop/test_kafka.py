"""Kafka in and out, with Confluent's client on the other side."""

import json
import time

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AlterConfigOpType as Operation
from confluent_kafka.admin import ConfigEntry, ConfigResource, NewPartitions
from pipeline import DURABLE, Pipeline, counted, items
from programs import config_of
from servers import BROKER, CERTIFICATE, CLIENT, PASSWORD, SECURE_BROKER, Topic, unique
from yt import yson

pytestmark = pytest.mark.usefixtures("kafka")


def keys(process):
    return "".join(row["key"] for row in process.printed())


def group_offsets(group, topic):
    consumer = Consumer(CLIENT | {"group.id": group})
    found = consumer.committed([TopicPartition(topic.name, index) for index in range(topic.partitions)], 60)
    consumer.close()
    return [partition.offset for partition in found]


def test_only_committed_records_are_read_and_the_group_shows_no_lag(sums):
    topic, group = Topic(), unique("group")
    producer = Producer(CLIENT | {"transactional.id": unique("producer")})
    producer.init_transactions()
    for written, end in [
        ("ab", producer.commit_transaction),
        ("x", producer.abort_transaction),
        ("c", producer.commit_transaction),
    ]:
        producer.begin_transaction()
        for row in items(written):
            producer.produce(topic.name, json.dumps(row))
        producer.flush()
        end()
    # Its marker is written after the commit returns.
    while len(topic.records()) < 3:
        time.sleep(0.01)

    flags = ["--input", f"items={topic.url}?group={group}", *DURABLE]
    assert keys(sums.run(*flags)) == "abc"
    assert group_offsets(group, topic) == [7]
    topic.send(items("d"))
    assert keys(sums.run(*flags)) == "d"


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_packed_batches_are_read(sums, codec):
    topic = Topic(2, compression_type=codec)
    topic.send(items("ab" * 500))
    assert counted(sums.run("--input", f"items={topic.url}").printed()) == {"a": 500, "b": 500}


def test_latest_skips_what_is_there_but_not_a_new_partition(sums):
    topic = Topic()
    topic.send(items("x"))
    flags = ["--input", f"items={topic.url}?start=latest", *DURABLE]
    assert keys(sums.run(*flags, "--until-caught-up")) == ""
    topic.send(items("a"))
    process = sums.start(*flags, "--follow")
    process.until(lambda: keys(process) == "a")

    topic.admin.create_partitions([NewPartitions(topic.name, 2)])[topic.name].result()
    process.until(lambda: len(topic.admin.list_topics(topic.name).topics[topic.name].partitions) == 2)
    topic.send(items("b"), partition=1)
    process.until(lambda: keys(process) == "ab")
    process.stop()


def test_each_partition_has_its_own_watermark(tmp_path):
    topic = Topic(2)
    for partition, start in enumerate([1_700_003_000, 1_700_000_000]):
        topic.send(({"key": "k", "time": start + index // 10} for index in range(5000)), partition=partition)
    with Pipeline(tmp_path, "leading") as pipeline:
        verdicts = pipeline.run("--input", f"readings={topic.url}").printed()
    assert len(verdicts) == 10_000
    assert not any(verdict["is_late"] for verdict in verdicts)
    assert max(verdict["watermark"] for verdict in verdicts) == 1_700_000_494, "the earlier one may get more"


def test_a_records_parts_fill_columns(tmp_path):
    topic = Topic(2)
    headers = [("a", b"1"), ("b", b"2"), ("a", b"3")]
    topic.send([{"flag": True, "text": "from the value"}], key="7", partition=1, timestamp=1_700_000_000_123, headers=headers)
    topic.send([None], key="8", partition=1, timestamp=1_700_000_001_000)
    bound = "key=id&partition=tiny&offset=signed&timestamp=instant&headers=map"
    with Pipeline(tmp_path, "kinds") as pipeline:
        skipping = pipeline.run("--input", f"kinds={topic.url}?{bound}")
        rows = pipeline.run("--input", f"kinds={topic.url}?{bound}&tombstones=null").printed()
    given = [{name: value for name, value in row.items() if value is not None and name != "type"} for row in rows]
    first = {"id": 7, "tiny": 1, "signed": 0, "flag": True, "text": "from the value", "map": {"a": 3, "b": 2}}
    assert given == [
        first | {"instant": "2023-11-14T22:13:20.123Z"},
        {"id": 8, "tiny": 1, "signed": 1, "instant": "2023-11-14T22:13:21Z", "map": {}},
    ]
    assert skipping.printed() == rows[:1]
    assert "no value are skipped" in skipping.said()


def test_an_undecodable_record_is_a_bad_row_with_its_place(sums):
    topic = Topic(2)
    topic.send([*items("a"), b"\0\0\0\0\1avro", b"", *items("b")], partition=1)
    flags = ["--input", f"items={topic.url}", *DURABLE]
    stopped = sums.start(*flags).ended(1, f"topic `{topic.name}`, partition 1, offset 1", "registry=URL")
    assert keys(stopped) + keys(sums.run(*flags, "--dead-letter", "dead.jsonl")) == "ab"
    place = f"topic `{topic.name}`, partition 1"
    assert [(letter["file"], letter["line"]) for letter in sums.read("dead.jsonl")] == [(place, 1), (place, 2)]

    sums.start("--input", f"items={topic.url}?key=key").ended(1, "offset 0", "column `key`")


def test_records_that_were_deleted_unread_are_refused(sums):
    topic = Topic()
    topic.send(items("a"))
    flags = ["--input", f"items={topic.url}", *DURABLE]
    sums.run(*flags)
    topic.send(items("xyb"))
    for deleted in topic.admin.delete_records([TopicPartition(topic.name, 0, 3)]).values():
        deleted.result()
    sums.start(*flags).ended(1, "partition 0: offsets 1 to 2 were deleted", "--resync items")
    assert keys(sums.run(*flags, "--resync", "items")) == "b"
    assert keys(sums.run(*flags)) == ""


@pytest.mark.parametrize("written", ["x", "xy", "xyz"])
def test_a_topic_that_was_made_again_is_refused(sums, written):
    topic = Topic(2)
    topic.send(items("ab"), partition=0)
    flags = ["--input", f"items={topic.url}", *DURABLE]
    sums.run(*flags)
    topic.delete()
    topic.create(1 if written == "xyz" else 2)
    topic.send(items(written), partition=0)
    assert keys(sums.start(*flags).ended(1, "replaced", "--resync items")) == ""
    assert keys(sums.run(*flags, "--resync", "items")) == written
    assert keys(sums.run(*flags)) == ""


def test_keys_land_where_javas_client_puts_them(sums):
    # Their murmur2 hashes, from the tests of Apache Kafka.
    hashes = {"21": -973932308, "foobar": -790332482, "a-little-bit-long-string": -985981536, "abc": 479470107}
    topic = Topic(7)
    sums.write("in.jsonl", items(hashes))
    sums.run("--input", "items=in.jsonl", "--output", f"totals={topic.url}?key=key")
    found = {record.key().decode(): record.partition() for record in topic.records()}
    assert found == {key: (value & 0x7FFFFFFF) % 7 for key, value in hashes.items()}


@pytest.mark.parametrize(
    ("format", "value"), [("json", b'{"key":"a","total":1}'), ("yson", b'{"key"="a";"total"=1;}'), ("raw", b"1")]
)
def test_each_format_is_written(sums, format, value):
    topic = Topic()
    sums.write("in.jsonl", items("a"))
    sums.run("--input", "items=in.jsonl", "--output", f"totals={topic.url}?key=key&format={format}")
    [record] = topic.records()
    assert record.key() == b"a"
    assert yson.loads(record.value()) == yson.loads(value) if format == "yson" else record.value() == value


@pytest.mark.parametrize(("options", "value"), [("format=yson", b"{key=a;n=1}"), ("format=raw&key=key", b"1")])
def test_each_format_is_read(sums, options, value):
    topic = Topic()
    topic.send([value], key="a")
    assert sums.run("--input", f"items={topic.url}?{options}").printed() == [{"key": "a", "total": 1}]


@pytest.mark.parametrize("way_on", ["dead letter", "higher limit"])
def test_a_row_that_is_too_large_can_be_got_past(sums, way_on):
    topic, large = Topic(max_message_bytes="5000"), "x" * 6000
    sums.write("in.jsonl", items(["a", large, "b"]))
    flags = ["--input", "items=in.jsonl", "--output", f"totals={topic.url}", *DURABLE]
    sums.start(*flags).ended(1, "row 1: it is too large", "max.message.bytes", "--dead-letter")
    if way_on == "higher limit":
        higher = ConfigEntry("max.message.bytes", "9000", incremental_operation=Operation.SET)
        for altered in topic.admin.incremental_alter_configs(
            [ConfigResource("topic", topic.name, incremental_configs=[higher])]
        ).values():
            altered.result()
        time.sleep(0.5)
    for _ in range(2):
        sums.run(*flags, "--dead-letter", "dead.jsonl")
    is_set_aside = way_on == "dead letter"
    assert [row["key"] for row in topic.rows()] == (["a", "b"] if is_set_aside else ["a", large, "b"])
    assert [json.loads(letter["row"])["key"] for letter in sums.read("dead.jsonl")] == [large] * is_set_aside


def test_a_missing_topic_is_a_prompt_error(sums):
    sums.write("in.jsonl", items("a"))
    missing = f"kafka://{BROKER}/missing"
    sums.start("--input", f"items={missing}", "--follow").ended(1, "there is no topic `missing`")
    sums.start("--input", "items=in.jsonl", "--output", f"totals={missing}", "--follow").ended(1, "there is no topic `missing`")


def test_a_broker_that_is_down_at_the_start_is_waited_for_until_a_signal(sums):
    process = sums.start("--input", "items=kafka://127.0.0.1:19096/any", "--follow")
    process.until(lambda: "waits for its server" in process.said() and "refused" in process.said())
    process.stop()


def secure(sums, mechanism, trusted=CERTIFICATE):
    settings = {"security.protocol": "SASL_SSL", "sasl.mechanism": mechanism, "sasl.username": "flow"}
    settings |= {"ssl.ca.location": trusted} if trusted else {}
    (sums.folder / "flow.toml").write_text("[kafka]\n" + "".join(f'"{key}" = "{value}"\n' for key, value in settings.items()))


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_tls_and_sasl(sums, mechanism):
    source, sink = Topic(), Topic()
    source.send(items("a"))
    secure(sums, mechanism)
    flags = ["--input", f"items=kafka://{SECURE_BROKER}/{source.name}", "--output", f"totals=kafka://{SECURE_BROKER}/{sink.name}"]
    sums.run(*flags, *DURABLE, "--set", "log.level=debug", FLOW_KAFKA__SASL__PASSWORD=PASSWORD)
    assert sink.rows() == [{"key": "a", "total": 1}]
    sums.start(*flags, "--follow", FLOW_KAFKA__SASL__PASSWORD=f"not-{PASSWORD}").ended(1, "user and password")
    assert not sums.mentions(PASSWORD)


def test_a_broker_that_is_not_trusted_and_a_mistyped_key_are_prompt_errors(sums):
    secure(sums, "PLAIN", trusted=None)
    flags = ["--input", f"items=kafka://{SECURE_BROKER}/any", "--follow"]
    sums.start(*flags, FLOW_KAFKA__SASL__PASSWORD=PASSWORD).ended(1, "certificate")
    sums.start(*flags, FLOW_KAFKA__SASL__PASWORD=PASSWORD).ended(2, "sasl.pasword")
    sums.start(*flags, "--set", "kafka.isolation.level=read_uncommitted").ended(2, "sets `isolation.level` itself")
    assert not sums.mentions(PASSWORD)


def test_a_clusters_config_runs_with_its_own_source_and_sink(tmp_path):
    source, sink, group = Topic(2), Topic(), unique("group")
    source.send([b"skipped"], partition=0)
    source.send([b"text", None], key="k", partition=1, timestamp=1_700_000_000_999)

    config = config_of("fixture", "records")
    client = {"bootstrap_servers": SECURE_BROKER, "security_protocol": "SASL_SSL", "ssl_ca_location": str(CERTIFICATE)}
    client |= {"sasl_mechanism": "SCRAM-SHA-512", "sasl_username": "flow", "extra_config": {"compression.type": "lz4"}}
    config["spec"]["resources"]["KafkaClient"] = {"resource_class_name": "NYT::NFlow::TKafkaClient", "parameters": client}
    computation = config["spec"]["computations"]["describe"]
    computation["required_resource_ids"]["KafkaClient"] = {"controller": True, "worker": True}
    reading = {"topic": source.name, "group_id": group, "partition_filter": [[1, 2]], "finite": True}
    computation["source_streams"] = {"kafka": {"source_class_name": "NYT::NFlow::TKafkaSource", "parameters": reading}}
    writing = {"topic": sink.name, "key_column": "key", "message_id_header": "id"}
    computation["sinks"] = {
        "kafka": {"sink_class_name": "NYT::NFlow::TKafkaSink", "input_stream_ids": ["described"], "parameters": writing}
    }
    (tmp_path / "spec.yson").write_bytes(yson.dumps(config))

    with Pipeline(tmp_path, "records") as pipeline:
        pipeline.start("--config", "spec.yson").ended(1, "KAFKA_SASL_PASSWORD")
        pipeline.run("--config", "spec.yson", *DURABLE, KAFKA_SASL_PASSWORD=PASSWORD)
        assert group_offsets(group, source)[1] == 2
        # Another pipeline in that group would skip what this one has read.
        other = ["--config", "spec.yson", "--output", "described=-", "--data-dir", "other"]
        pipeline.start(*other, KAFKA_SASL_PASSWORD=PASSWORD).ended(1, f"the group `{group}` is at offset 2", "`group_id`")
        # Rows from a stand-in stay out of the topic.
        pipeline.write("in.jsonl", [{"partition": 0, "offset": 0, "sub_offset": 0}])
        assert len(pipeline.run("--config", "spec.yson", "--input", "describe=in.jsonl").printed()) == 1
    records = sink.records()
    assert [(record.key(), record.value()) for record in records] == [
        (b"k", b'1/0/0 at Some(1700000000): Some("text")'),
        (b"k", b"1/1/0 at Some(1700000000): None"),
    ]
    assert len({dict(record.headers())["id"] for record in records}) == 2


def test_a_partition_is_rewound_to_an_offset_or_to_what_is_left_of_it(sums):
    topic = Topic(2)
    topic.send(items("abc"), partition=0)
    topic.send(items("d"), partition=1)
    flags = ["--input", f"items={topic.url}", "--output", "totals=out.jsonl", *DURABLE]
    sums.run(*flags)
    sums.run("rewind", "items", "--to", "0=2", *DURABLE)
    sums.run(*flags)
    assert counted(sums.read("out.jsonl")) == {"a": 1, "b": 1, "c": 2, "d": 1}

    (deleted,) = topic.admin.delete_records([TopicPartition(topic.name, 0, 1)]).values()
    deleted.result()
    sums.run("rewind", "items", *DURABLE)
    sums.run(*flags)
    assert counted(sums.read("out.jsonl")) == {"a": 1, "b": 2, "c": 3, "d": 2}
