"""With default flags, no record of a topic is late, skipped or doubled."""

import json
import shutil
import time

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from pipeline import DURABLE, Pipeline, items
from programs import config_of
from servers import BROKER, CLIENT, Topic, unique
from yt import yson

pytestmark = pytest.mark.usefixtures("kafka")

START = 1_714_521_600


def views(seconds):
    return [{"page": "/", "time": START + second} for second in seconds]


def traffic(topic):
    return ["--input", f"views={topic.url}", "--output", "traffic=out.jsonl", *DURABLE]


def views_counted(pipeline):
    return sum(row["views"] for row in pipeline.read("out.jsonl"))


def test_a_partition_that_lags_is_waited_for_between_runs(tmp_path):
    topic = Topic(2)
    topic.send(views(range(3600)), partition=0)
    topic.send(views(range(1800)), partition=1)
    with Pipeline(tmp_path, "traffic") as pipeline:
        pipeline.run(*traffic(topic), "--until-caught-up")
        assert views_counted(pipeline) == 2 * 1740
        topic.send(views(range(1800, 3600)), partition=1)
        pipeline.run(*traffic(topic), "--until-caught-up")
        pipeline.run(*traffic(topic), "--finish")
        assert views_counted(pipeline) == 7200


def test_short_runs_see_a_partition_fall_idle(tmp_path):
    topic = Topic(2)
    topic.send(views(range(3600)), partition=0)
    topic.send(views(range(1800)), partition=1)
    with Pipeline(tmp_path, "hasty_traffic") as pipeline:
        pipeline.run(*traffic(topic), "--until-caught-up")
        time.sleep(2)
        pipeline.run(*traffic(topic), "--until-caught-up")
        assert views_counted(pipeline) == 1800 + 3540


def test_a_transaction_that_is_open_at_the_start_is_waited_for(tmp_path):
    topic = Topic()
    topic.send(views(range(100)))
    producer = Producer(CLIENT | {"transactional.id": unique("producer")})
    producer.init_transactions(60)
    producer.begin_transaction()
    for view in views(range(100, 500)):
        producer.produce(topic.name, json.dumps(view))
    producer.flush(60)
    topic.send(views(range(500, 999)))

    with Pipeline(tmp_path, "traffic") as pipeline:
        process = pipeline.start(*traffic(topic))
        assert process.logged("waiting for a producer's open transaction, which began at offset ") == "100"
        producer.commit_transaction(60)
        process.ended(0)
        assert views_counted(pipeline) == 999


def test_resync_in_the_settings_answers_one_mismatch(sums):
    topic = Topic()
    flags = ["--input", "items=in.jsonl", "--output", f"totals={topic.url}"]
    sums.write("in.jsonl", items("a"))
    sums.run(*flags, "--data-dir", "old")
    sums.start(*flags, *DURABLE).ended(1, "--resync totals")

    (sums.folder / "flow.toml").write_text('[run]\nresync = ["totals"]\n')
    sums.run(*flags, *DURABLE)
    shutil.copytree(sums.folder / "data", sums.folder / "backup")
    sums.write("in.jsonl", items("b" * 100))
    sums.run(*flags, *DURABLE)
    assert len(topic.rows()) == 102

    for folder in ["backup", "new"]:
        sums.start(*flags, "--data-dir", folder).ended(1, "left on")
    assert len(topic.rows()) == 102


def test_a_group_that_another_pipeline_has_moved_on_is_refused(tmp_path):
    topic, group = Topic(), unique("group")
    config = config_of("fixture", "records")
    client = {"resource_class_name": "NYT::NFlow::TKafkaClient", "parameters": {"bootstrap_servers": BROKER}}
    config["spec"]["resources"]["KafkaClient"] = client
    computation = config["spec"]["computations"]["describe"]
    computation["required_resource_ids"]["KafkaClient"] = {"controller": True, "worker": True}
    source = {"source_class_name": "NYT::NFlow::TKafkaSource", "parameters": {"topic": topic.name, "group_id": group}}
    computation["source_streams"] = {"kafka": source}
    (tmp_path / "spec.yson").write_bytes(yson.dumps(config))

    flags = ["--config", "spec.yson", "--output", "described=out.jsonl", *DURABLE]
    with Pipeline(tmp_path, "records") as pipeline:
        topic.send([b"first"] * 2)
        pipeline.run(*flags)
        topic.send([b"second"] * 8)
        other = Consumer(CLIENT | {"group.id": group})
        other.commit(offsets=[TopicPartition(topic.name, 0, 7)], asynchronous=False)
        other.close()

        pipeline.start(*flags).ended(1, f"the group `{group}` is at offset 7", "start at 2", "--resync describe")
        pipeline.run(*flags, "--resync", "describe")
        assert len(pipeline.read("out.jsonl")) == 10
